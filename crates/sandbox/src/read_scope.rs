//! A directory tree that is readable except for some files, whether or not those exist yet.

use std::{
    fmt::Debug,
    path::{Path, PathBuf},
    sync::Arc,
};

/// Decides which files of a [`ReadScope`] are hidden. The method runs in a helper process.
pub trait FileFilter: Debug + Send + Sync {
    /// Returns `true` if the file at the real `path`, which is beneath the root, must not be read.
    fn is_hidden(&self, path: &Path) -> bool;
}

/// A readable directory tree and its exceptions. Every directory in it can be listed.
#[derive(Debug, Clone)]
pub struct ReadScope {
    /// The real path of the tree.
    pub root: PathBuf,
    /// The filter that selects the exceptions.
    pub filter: Arc<dyn FileFilter>,
}

impl ReadScope {
    /// Returns `true` if the real `path` is in the tree, and a file there must not be read.
    pub fn is_hidden(&self, path: &Path) -> bool {
        path.starts_with(&self.root) && self.filter.is_hidden(path)
    }
}
