//! Decides which of a confined program's operations the broker performs.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use crate::{Confinement, ReadScope, WriteScope};

/// The scopes that the broker serves. At least one is present, and both have the same root.
pub(super) struct Access {
    pub root: PathBuf,
    pub read_scope: Option<ReadScope>,
    pub write_scope: Option<WriteScope>,
    /// The hidden files that the program has created. It may rename them, as it must with the
    /// temporary file of an atomic write.
    created_files: HashSet<PathBuf>,
}

impl Access {
    /// Returns the scopes of `confinement`, or `None` if it has no scope.
    pub(super) fn new(confinement: &Confinement) -> Option<Self> {
        let (read_scope, write_scope) =
            (confinement.read_scope.clone(), confinement.write_scope.clone());
        let read_root = read_scope.as_ref().map(|scope| &scope.root);
        let root = read_root.or(write_scope.as_ref().map(|scope| &scope.root))?.clone();
        Some(Self { root, read_scope, write_scope, created_files: HashSet::new() })
    }

    pub(super) fn is_hidden(&self, path: &Path) -> bool {
        self.read_scope.as_ref().is_some_and(|scope| scope.is_hidden(path))
    }

    pub(super) fn is_writable(&self, path: &Path) -> bool {
        self.write_scope.as_ref().is_some_and(|scope| scope.is_writable(path))
    }

    pub(super) fn is_replaceable(&self, path: &Path) -> bool {
        self.write_scope.as_ref().is_some_and(|scope| scope.is_replaceable(path))
    }

    pub(super) fn is_exempt(&self, path: &Path) -> bool {
        self.write_scope.as_ref().is_some_and(|scope| scope.is_exempt(path))
    }

    /// Records that the program has created the file at `path`.
    pub(super) fn record_creation(&mut self, path: &Path) {
        if self.is_hidden(path) {
            self.created_files.insert(path.to_owned());
        }
    }

    /// Records that the program has renamed or deleted `path`.
    pub(super) fn record_removal(&mut self, path: &Path) {
        self.created_files.remove(path);
    }

    /// Returns `true` if another name for the file or directory at `path` could expose a hidden
    /// file. A directory that cannot be listed is assumed to contain a hidden file.
    pub(super) fn may_expose_file(&self, path: &Path) -> bool {
        let Some(scope) = &self.read_scope else { return false };
        let Ok(metadata) = path.symlink_metadata() else { return false };
        let mut pending_paths = vec![(path.to_owned(), metadata.is_dir())];
        while let Some((path, is_directory)) = pending_paths.pop() {
            if is_directory {
                let Ok(entries) = fs::read_dir(path) else { return true };
                pending_paths.extend(entries.flatten().map(|entry| {
                    (entry.path(), entry.file_type().is_ok_and(|file_type| file_type.is_dir()))
                }));
            } else if scope.is_hidden(&path) && !self.created_files.contains(&path) {
                return true;
            }
        }
        false
    }
}
