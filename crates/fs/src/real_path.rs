//! Resolves the symlinks in paths that may not exist.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use crate::durable;

/// Resolves every symlink in `path`, even if its last components do not exist.
pub fn resolve_path(path: &Path) -> io::Result<PathBuf> {
    if let Some(real_path) = durable::ignore_not_found(fs::canonicalize(path))? {
        return Ok(real_path);
    }
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::NotFound.into());
    };
    match fs::read_link(path) {
        Ok(destination) => resolve_path(&parent.join(destination)),
        Err(_) => Ok(resolve_path(parent)?.join(name)),
    }
}

/// A cache that resolves paths with common parent directories in one system call each.
#[derive(Default)]
pub struct RealPathCache(HashMap<OsString, PathBuf>);

impl RealPathCache {
    /// Resolves `path` like [`resolve_path`], but returns it unchanged if resolution fails.
    pub fn resolve(&mut self, path: &Path) -> PathBuf {
        let parts = path.parent().zip(path.file_name());
        // With a trailing slash, a symlink would be reported as its destination directory.
        let Some((directory, name)) = parts.filter(|_| !path.components().as_path().is_symlink())
        else {
            return resolve_path(path).unwrap_or_else(|_| path.to_owned());
        };
        if !self.0.contains_key(directory.as_os_str()) {
            let real_path = self.resolve(directory);
            self.0.insert(directory.into(), real_path);
        }
        self.0[directory.as_os_str()].join(name)
    }
}
