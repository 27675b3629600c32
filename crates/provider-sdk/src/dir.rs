//! Wraps a directory handle that never follows symlinks, and reports errors as refusals with paths.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use diagnostics::IoContext;
use providerctl_fs::{self as fs, BOOT_ID_PATH};
pub(crate) use providerctl_fs::{FileLookup, MountId};

use crate::error::{Result, create_stale_error};

/// A directory opened without following symlinks.
pub(crate) struct Dir {
    pub(crate) handle: fs::Dir,
    path: PathBuf,
}

/// The result of opening a path as a directory.
pub(crate) type DirLookup = fs::DirLookup<Dir>;

impl Dir {
    /// Opens the directory at the absolute `path`.
    pub(crate) fn open_nofollow(path: &Path) -> Result<DirLookup> {
        Self::attach_path(fs::Dir::open_nofollow(path), path.to_owned())
    }

    /// Opens the subdirectory `name`.
    pub(crate) fn open_child(&self, name: &OsStr) -> Result<DirLookup> {
        Self::attach_path(self.handle.open_child(name), self.path.join(name))
    }

    fn attach_path(lookup: io::Result<fs::DirLookup>, path: PathBuf) -> Result<DirLookup> {
        Ok(lookup.path_context("open", &path)?.map(|handle| Self { handle, path }))
    }

    /// Opens the directory at `path`, or else its nearest existing ancestor.
    pub(crate) fn open_nearest_existing_dir(path: &Path) -> Result<Self> {
        for ancestor in path.ancestors() {
            if let DirLookup::Directory(dir) = Self::open_nofollow(ancestor)? {
                return Ok(dir);
            }
        }
        Err(create_stale_error(path, "is not an absolute path"))
    }

    /// Opens the directory at `path`, creating it and its ancestors if missing.
    pub(crate) fn create_all(path: &Path) -> Result<Self> {
        let nearest = Self::open_nearest_existing_dir(path)?;
        let mut missing_components = path.iter().skip(nearest.path.iter().count());
        missing_components.try_fold(nearest, |dir, name| dir.create_dir(name, 0o777))
    }

    /// Opens the subdirectory `name`, creating it if missing.
    pub(crate) fn create_dir(&self, name: &OsStr, mode: u32) -> Result<Self> {
        self.ensure_dir(name, mode).and_then(|()| self.open_existing_subdir(name))
    }

    /// Creates the subdirectory `name`, unless an entry of that name exists.
    pub(crate) fn ensure_dir(&self, name: &OsStr, mode: u32) -> Result<()> {
        match self.handle.create_dir(name, mode) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
            result => Ok(result.path_context("create", self.join(name))?),
        }
    }

    /// Opens the subdirectory `name`, which must exist.
    pub(crate) fn open_existing_subdir(&self, name: &OsStr) -> Result<Self> {
        self.open_child(name)?
            .into_dir()
            .ok_or_else(|| create_stale_error(&self.join(name), "is not a directory"))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn join(&self, name: &OsStr) -> PathBuf {
        self.path.join(name)
    }

    pub(crate) fn get_mount_id(&self) -> Result<MountId> {
        Ok(self.handle.get_mount_id().path_context("stat", &self.path)?)
    }

    /// Fails if the directory's entries cannot be modified.
    pub(crate) fn check_writable(&self) -> Result<()> {
        Ok(self
            .handle
            .check_writable()
            .and_then(|()| self.handle.check_entries_removable())
            .path_context("write in", &self.path)?)
    }

    /// Fails if a rename cannot replace `name`, for example a mount point or an immutable file.
    pub(crate) fn check_replaceable(&self, name: &OsStr) -> Result<()> {
        Ok(self.handle.check_replaceable(name).path_context("replace", self.join(name))?)
    }

    /// Opens the directory itself, for `flock` or `fsync`.
    pub(crate) fn open_handle(&self) -> Result<File> {
        Ok(self.handle.open_file(".").path_context("open", &self.path)?)
    }

    /// Opens the file `name` for reading.
    pub(crate) fn open(&self, name: &OsStr) -> Result<FileLookup> {
        Ok(self.handle.lookup_file(name).path_context("read", self.join(name))?)
    }

    /// Deletes the file `name`. Returns `true` if it existed.
    pub(crate) fn remove_file(&self, name: &OsStr) -> Result<bool> {
        match self.handle.remove_file(name) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
            result => Ok(result.map(|()| true).path_context("remove", self.join(name))?),
        }
    }

    /// Deletes the subdirectory `name` if it is empty. Returns `true` if it was deleted.
    pub(crate) fn remove_if_empty(&self, name: &OsStr) -> bool {
        self.handle.remove_dir(name).is_ok()
    }

    /// Renames `from` in `source` to `name` in this directory, replacing any existing entry.
    pub(crate) fn replace(&self, name: &OsStr, source: &Dir, from: &OsStr) -> Result<()> {
        Ok(self
            .handle
            .rename(name, &source.handle, from)
            .path_context("replace", self.join(name))?)
    }

    /// Renames `from` in `source` to `name` in this directory. Returns `false` if `name` exists.
    pub(crate) fn rename_noreplace(
        &self,
        name: &OsStr,
        source: &Dir,
        from: &OsStr,
    ) -> Result<bool> {
        match self.handle.rename_noreplace(name, &source.handle, from) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(false),
            result => Ok(result.map(|()| true).path_context("create", self.join(name))?),
        }
    }
}

/// Splits an absolute `path` other than `/` into its parent and file name.
pub(crate) fn split_path(path: &Path) -> (&Path, &OsStr) {
    (path.parent().unwrap_or(path), path.file_name().unwrap_or_default())
}

/// Returns the kernel's boot ID. Data that was never synced is valid only within one boot.
pub(crate) fn read_boot_id() -> Result<String> {
    Ok(fs::read_boot_id().path_context("read", BOOT_ID_PATH)?)
}
