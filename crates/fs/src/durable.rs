//! Reads and writes the host's own files, so that a crash leaves the old content or the new.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use diagnostics::{IoContext, Result};
use tempfile::NamedTempFile;

use crate::{Dir, copy_metadata, replace_file, resume_replacement, sys};

/// Converts a "not found" error in `result` to `None`.
pub fn ignore_not_found<T, E: Into<io::Error>>(result: Result<T, E>) -> io::Result<Option<T>> {
    match result.map_err(Into::into) {
        Ok(value) => Ok(Some(value)),
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// Reads the file at `path`, if it exists.
pub fn read_file(path: &Path) -> Result<Option<Vec<u8>>> {
    ignore_not_found(fs::read(path)).path_context("read", path)
}

/// Deletes a file, if it exists.
pub fn remove_file(path: &Path) -> Result<()> {
    ignore_not_found(fs::remove_file(path)).path_context("remove", path).map(drop)
}

/// Creates a directory and its parents.
pub fn create_dirs(path: &Path) -> Result<()> {
    fs::create_dir_all(path).path_context("create", path)
}

/// Lists the entries of the directory `path`, if it exists.
pub fn list_dir(path: &Path) -> Result<Vec<PathBuf>> {
    let entries = ignore_not_found(fs::read_dir(path)).path_context("list", path)?;
    entries
        .into_iter()
        .flatten()
        .map(|entry| Ok(entry.path_context("list", path)?.path()))
        .collect()
}

/// Creates the directory `path` and its parents with mode 0700.
pub fn create_private_dir(path: &Path) -> Result<()> {
    sys::create_dirs_with_mode(path, 0o700).path_context("create", path)
}

/// Creates or truncates a file that only the user can read.
pub fn create_private_file(path: &Path) -> Result<File> {
    sys::build_write_options(0o600)
        .create(true)
        .truncate(true)
        .open(path)
        .path_context("create", path)
}

/// Writes a private file that has no reader yet, and returns it for the caller to sync.
pub fn write_unsynced(path: &Path, bytes: &[u8]) -> Result<File> {
    let mut file = create_private_file(path)?;
    file.write_all(bytes).path_context("write", path).map(|()| file)
}

/// Replaces a private cache file atomically. A power failure may corrupt the file.
pub fn replace_unsynced(path: &Path, bytes: &[u8]) -> Result<()> {
    write_unsynced(&get_staged_path(path), bytes)?;
    publish_file(path)
}

/// Appends `bytes` to the private log at `path`, after rotating it if it would exceed `max_len`.
pub fn append_to_log(path: &Path, bytes: &[u8], max_len: u64) -> io::Result<()> {
    if path.metadata().is_ok_and(|metadata| metadata.len() + bytes.len() as u64 > max_len) {
        ignore_not_found(fs::rename(path, get_rotated_path(path)))?;
    }
    sys::build_write_options(0o600).append(true).create(true).open(path)?.write_all(bytes)
}

/// Returns the path to which [`append_to_log`] moves the log at `path`.
pub fn get_rotated_path(path: &Path) -> PathBuf {
    path.with_added_extension("old")
}

/// Deletes the directory `path` recursively, if it exists.
pub fn remove_dir_all(path: &Path) -> Result<()> {
    ignore_not_found(fs::remove_dir_all(path)).path_context("remove", path).map(drop)
}

/// Deletes the file, symlink or directory tree at `path`, if it exists.
pub fn remove_path(path: &Path) -> Result<()> {
    let is_directory = path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
    if is_directory { remove_dir_all(path) } else { remove_file(path) }
}

/// Replaces a private file atomically and durably, creating its directory if necessary.
pub fn replace_private_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let directory = path.parent().unwrap_or(path);
    create_private_dir(directory)?;
    write_temp_file(directory, bytes)
        .path_context("write", path)?
        .persist(path)
        .path_context("write", path)?;
    fsync(directory)
}

/// Writes `bytes` to a temporary file in `directory`, created with mode 0600, and syncs it.
pub fn write_temp_file(directory: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    Ok(file)
}

/// Writes and syncs the replacement for `path`, at the path that [`get_staged_path`] returns.
/// Copies the mode, ACL and attributes of the existing file, or else uses `mode` minus the umask.
pub fn stage_file(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let staged_path = get_staged_path(path);
    remove_file(&staged_path)?;
    let write_replacement = || {
        let mut file = sys::create_new_file(&staged_path, mode)?;
        if let Some(old_file) = ignore_not_found(File::open(path))? {
            copy_metadata(&old_file, &file, sys::get_mode(&old_file.metadata()?))?;
        }
        file.write_all(bytes)?;
        file.sync_data()
    };
    write_replacement().path_context("write", path)
}

/// Renames the file that [`stage_file`] wrote to `path`.
pub fn publish_file(path: &Path) -> Result<()> {
    fs::rename(get_staged_path(path), path).path_context("replace", path)
}

/// Publishes like [`publish_file`], but keeps hard links. Call [`resume_publish`] first.
pub fn publish_keeping_links(path: &Path) -> Result<()> {
    let (staged_path, name) = (get_staged_path(path), path.file_name().unwrap_or_default());
    Dir::open(path.parent().unwrap_or(path))
        .and_then(|directory| {
            replace_file(&directory, staged_path.file_name().unwrap_or_default(), name)
        })
        .path_context("replace", path)
}

/// Completes an interrupted [`publish_keeping_links`] of `path`, if any.
pub fn resume_publish(path: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or_default();
    let directory = Dir::open(path.parent().unwrap_or(path));
    let resume_result = directory.and_then(|directory| resume_replacement(&directory, name));
    ignore_not_found(resume_result).path_context("replace", path).map(drop)
}

/// Returns the path at which [`stage_file`] writes the replacement for `path`.
pub fn get_staged_path(path: &Path) -> PathBuf {
    path.with_added_extension("staged")
}

/// Syncs the file, or the entries of the directory, at `path` to disk.
pub fn fsync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).path_context("flush", path)
}
