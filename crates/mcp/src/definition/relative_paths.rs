//! Rewrites the relative paths of a command line for a server that starts in another directory.

use std::path::{Component, Path, PathBuf};

use super::{Endpoint, ServerDefinition};
use crate::program::is_code;

impl ServerDefinition {
    /// Rewrites each word of the command that is a path relative to `current_dir`. A path inside
    /// `project_root`, where a project's server starts, stays relative. Any other path becomes
    /// absolute.
    pub fn rebase_paths(&mut self, current_dir: &Path, project_root: Option<&Path>) {
        let Endpoint::Local(words) = &mut self.endpoint else { return };
        if project_root == Some(current_dir) {
            return;
        }
        for word in words.iter_mut().filter(|word| is_relative_path(word, current_dir)) {
            let path = join_lexically(current_dir, Path::new(word));
            let path = match project_root.and_then(|root| path.strip_prefix(root).ok()) {
                Some(path_in_project) => Path::new(".").join(path_in_project),
                None => path,
            };
            if let Some(text) = path.to_str() {
                *word = text.replace("${", "$${");
            }
        }
    }
}

/// Returns `true` if `word` is written as a path or a script, and exists in `directory`. `.` is not
/// such a path: it refers to the server's own working directory.
fn is_relative_path(word: &str, directory: &Path) -> bool {
    let path = Path::new(word);
    if path.is_absolute() || path == Path::new(".") {
        return false;
    }
    match word.contains('/') || word == ".." {
        true => directory.join(path).exists(),
        false => is_code(path) && directory.join(path).is_file(),
    }
}

/// Joins `path` to the real path `directory`. Resolves no symlink, because the interpreter of a
/// virtual environment is a symlink.
fn join_lexically(directory: &Path, path: &Path) -> PathBuf {
    let mut joined_path = directory.to_owned();
    let mut components = path.components().filter(|part| *part != Component::CurDir).peekable();
    while components.next_if_eq(&Component::ParentDir).is_some() {
        joined_path.pop();
    }
    joined_path.extend(components);
    joined_path
}
