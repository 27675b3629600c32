//! Opens directories without following symlinks.

use std::{
    ffi::OsStr,
    io,
    os::fd::{AsFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{CWD, OFlags},
    io::Errno,
};

use super::{Dir, DirLookup};

/// The flags that open a directory for lookups. With `O_PATH`, it need not be readable.
pub(crate) const SEARCH_FLAGS: OFlags =
    OFlags::DIRECTORY.union(OFlags::CLOEXEC).union(cfg_select! {
        target_os = "linux" => { OFlags::PATH }
        _ => { OFlags::RDONLY }
    });

impl Dir {
    /// Opens the directory at the absolute `path`, following no symlink in any component.
    pub fn open_nofollow(path: &Path) -> io::Result<DirLookup> {
        Self::open_nofollow_at(CWD, path)
    }

    /// Opens the subdirectory `name`, unless it is a symlink.
    pub fn open_child(&self, name: &OsStr) -> io::Result<DirLookup> {
        Self::open_nofollow_at(self.0.as_fd(), name.as_ref())
    }
}

/// Classifies the `result` of an open that fails with `ELOOP` on a symlink.
pub(crate) fn classify_open(result: Result<OwnedFd, Errno>) -> io::Result<DirLookup> {
    match result {
        Ok(fd) => Ok(DirLookup::Directory(Dir(fd))),
        Err(Errno::NOENT) => Ok(DirLookup::Missing),
        Err(Errno::NOTDIR) => Ok(DirLookup::File),
        Err(Errno::LOOP) => Ok(DirLookup::Symlink),
        Err(cause) => Err(cause.into()),
    }
}

/// Opens the directory `path` relative to `start`, with one `openat` per component.
#[cfg(not(target_os = "macos"))]
pub(crate) fn open_by_component(
    start: std::os::fd::BorrowedFd<'_>,
    path: &Path,
) -> io::Result<DirLookup> {
    use rustix::fs::{AtFlags, FileType, Mode, openat, statat};

    let mut current: Option<Dir> = None;
    for name in path {
        let parent = current.as_ref().map_or(start, |dir| dir.0.as_fd());
        let is_symlink = || {
            statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)
                .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_symlink())
        };
        match classify_open(openat(parent, name, SEARCH_FLAGS | OFlags::NOFOLLOW, Mode::empty()))? {
            DirLookup::Directory(child) => current = Some(child),
            // With `O_DIRECTORY`, a symlink also fails with `ENOTDIR`.
            DirLookup::File if is_symlink() => return Ok(DirLookup::Symlink),
            lookup => return Ok(lookup),
        }
    }
    Ok(current.map_or(DirLookup::Missing, DirLookup::Directory))
}
