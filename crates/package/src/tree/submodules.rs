//! Recognizes git submodules whose files are not in the source.

use std::{collections::BTreeSet, fs, path::Path};

use diagnostics::Diagnostic;
use protocol::RelPath;

use super::{Origin, SourceDir, Tree, limits::MAX_PARSED_LEN};

/// Returns the submodules that `.gitmodules` lists and that have no directory or an empty one.
pub(super) fn find_unpopulated_submodules(root: &Path) -> BTreeSet<String> {
    let file = root.join(".gitmodules");
    if !file.symlink_metadata().is_ok_and(|meta| meta.is_file() && meta.len() <= MAX_PARSED_LEN) {
        return BTreeSet::new();
    }
    let text = fs::read_to_string(file).unwrap_or_default();
    let settings = text.lines().filter_map(|line| line.split_once('='));
    settings
        .filter(|(key, _)| key.trim().eq_ignore_ascii_case("path"))
        .filter_map(|(_, value)| RelPath::new(value.trim().trim_matches('"')).ok())
        .filter(|path| {
            let directory = root.join(path);
            !directory.exists() || fs::read_dir(directory).is_ok_and(|mut dir| dir.next().is_none())
        })
        .map(|path| path.to_string())
        .collect()
}

impl Tree {
    /// Returns the entries of the directory `real_path` that are or contain a submodule.
    ///
    /// An npm tarball, and a cache written by version 0.1.0, have no directory for a submodule, so
    /// the tree emulates an empty directory.
    pub(super) fn list_virtual_directories<'a>(
        &'a self,
        real_path: &str,
    ) -> impl Iterator<Item = &'a str> {
        let prefix = if real_path.is_empty() { String::new() } else { format!("{real_path}/") };
        let paths =
            self.submodules.range(prefix.clone()..).filter(|_| self.origin == Origin::Fetched);
        paths.map_while(move |path| path.strip_prefix(&prefix)?.split('/').next())
    }

    pub(super) fn is_virtual_directory(&self, real_path: &str) -> bool {
        self.origin == Origin::Fetched
            && (self.submodules.contains(real_path)
                || self.list_virtual_directories(real_path).next().is_some())
    }
}

impl SourceDir {
    /// Fails if `real_path`, an empty directory, is a submodule.
    pub(super) fn reject_submodule(&self, real_path: &str) -> Result<(), Diagnostic> {
        let path = self.root().join(real_path);
        let is_submodule = match self.tree.origin {
            // Fetching creates an empty directory for a submodule only.
            Origin::Fetched => !real_path.is_empty(),
            Origin::Local => self.get_git_index(&path).map_or_else(
                || self.tree.submodules.contains(real_path),
                |index| index.submodules.contains(&path),
            ),
            Origin::Unfiltered => false,
        };
        if !is_submodule {
            return Ok(());
        }
        let message = "the directory is a git submodule, and its files are not in the source";
        Err(self.tree.error(real_path, message).hint(
            "run `git submodule update --init --recursive` in a clone of the repository, and use the clone as a `path` source",
        ))
    }
}
