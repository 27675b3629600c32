//! Records which paths of a source have been read into a component or a manifest.

use std::ops::Bound;

use diagnostics::lock;

use super::SourceDir;

impl SourceDir {
    /// Records that the file `path`, or everything under the directory `path`, is used.
    pub(crate) fn mark_used(&self, path: &str) {
        if let Ok(path) = self.normalize(path) {
            let real_path = self.tree.resolve(&path).ok();
            lock(&self.tree.used_paths).extend(real_path.into_iter().chain([path]));
        }
    }

    /// Returns `true` if `path` itself, or the target of that symlink, was marked as used.
    pub(crate) fn is_used(&self, path: &str) -> bool {
        let Ok(path) = self.normalize(path) else { return false };
        let contains_path = |path: &str| lock(&self.tree.used_paths).contains(path);
        contains_path(&path)
            || self.tree.resolve(&path).is_ok_and(|real_path| contains_path(&real_path))
    }

    /// Returns `true` if a path below the directory `dir` was marked as used.
    pub(crate) fn contains_used_path(&self, dir: &str) -> bool {
        let Ok(prefix) = self.normalize(dir).map(|dir| dir + "/") else { return false };
        let used_paths = lock(&self.tree.used_paths);
        let mut following_paths =
            used_paths.range::<str, _>((Bound::Excluded(&*prefix), Bound::Unbounded));
        following_paths.next().is_some_and(|path| path.starts_with(&prefix))
    }
}
