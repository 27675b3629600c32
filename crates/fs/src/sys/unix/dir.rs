//! Provides a directory handle, for operations that a rename of its path must not redirect.

use std::{
    ffi::{OsStr, OsString},
    fs::{File, Metadata},
    io,
    os::fd::OwnedFd,
    path::Path,
};

use rustix::{
    fs::{self, Access, AtFlags, Mode, OFlags, RenameFlags},
    io::Errno,
};

use super::{path_from_bytes, stat::convert_stat};
use crate::{FileType, Stat};

/// The flags for reading a path that may be a FIFO, on which a blocking open would hang.
const READ_FLAGS: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

/// An open directory. Path arguments are relative to the directory.
#[derive(Debug)]
pub struct Dir(pub(crate) OwnedFd);

/// Mount identity. A rename between two directories requires equal values.
#[derive(Debug, PartialEq, Eq, Clone, Copy)]
pub struct MountId {
    /// The kernel's number of the mount, which distinguishes bind mounts of one device.
    pub(crate) id: Option<u64>,
    /// Device number, which distinguishes subvolumes of one mount.
    pub(crate) device: u64,
}

/// The result of opening a path as a directory.
#[derive(Debug)]
pub enum DirLookup<D = Dir> {
    /// The path is a directory.
    Directory(D),
    /// The path does not exist.
    Missing,
    /// The path or one of its ancestors is a file.
    File,
    /// The path or one of its ancestors is a symlink.
    Symlink,
}

impl<D> DirLookup<D> {
    /// Applies `convert` to the directory, if the path is one.
    pub fn map<T>(self, convert: impl FnOnce(D) -> T) -> DirLookup<T> {
        match self {
            Self::Directory(dir) => DirLookup::Directory(convert(dir)),
            Self::Missing => DirLookup::Missing,
            Self::File => DirLookup::File,
            Self::Symlink => DirLookup::Symlink,
        }
    }

    /// Returns the directory, if the path is one.
    pub fn into_dir(self) -> Option<D> {
        match self {
            Self::Directory(dir) => Some(dir),
            _ => None,
        }
    }
}

/// The result of opening a path as a file.
#[derive(Debug)]
pub enum FileLookup {
    /// The path is a regular file.
    File(File, Metadata),
    /// The path does not exist.
    Missing,
    /// The path is a directory.
    Directory,
    /// The path is a symlink or a special file.
    Other,
}

impl Dir {
    /// Opens `path`, following symlinks. If it is not a directory, the other methods fail.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(fs::open(path, READ_FLAGS, Mode::empty())?))
    }

    /// Returns the stat of `path`, following symlinks.
    pub fn stat(&self, path: &str) -> io::Result<Stat> {
        Ok(convert_stat(&fs::statat(&self.0, path, AtFlags::empty())?))
    }

    /// Returns the stat of `path`, without following a symlink in its last component.
    pub fn lstat(&self, path: &str) -> io::Result<Stat> {
        Ok(convert_stat(&fs::statat(&self.0, path, AtFlags::SYMLINK_NOFOLLOW)?))
    }

    /// Opens `path` for reading. Fails on a symlink in its last component, and never blocks.
    pub fn open_file(&self, path: impl AsRef<Path>) -> io::Result<File> {
        Ok(fs::openat(&self.0, path.as_ref(), READ_FLAGS | OFlags::NOFOLLOW, Mode::empty())?.into())
    }

    /// Opens `name` like [`Dir::open_file`], and classifies anything but a regular file.
    pub fn lookup_file(&self, name: &OsStr) -> io::Result<FileLookup> {
        let file = match fs::openat(&self.0, name, READ_FLAGS | OFlags::NOFOLLOW, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(FileLookup::Missing),
            Err(Errno::LOOP | Errno::NXIO) => return Ok(FileLookup::Other),
            fd => File::from(fd?),
        };
        Ok(match file.metadata()? {
            metadata if metadata.is_file() => FileLookup::File(file, metadata),
            metadata if metadata.is_dir() => FileLookup::Directory,
            _ => FileLookup::Other,
        })
    }

    /// Lists the directory `path` in unspecified order, without `.` and `..`.
    pub fn list(&self, path: &str) -> io::Result<Vec<(OsString, FileType)>> {
        let mut entries = Vec::new();
        for entry in fs::Dir::new(self.open_file(path)?)? {
            let entry = entry?;
            let name = path_from_bytes(entry.file_name().to_bytes()).as_os_str();
            if name != "." && name != ".." {
                entries.push((name.to_owned(), super::stat::convert_file_type(entry.file_type())));
            }
        }
        Ok(entries)
    }

    /// Fails if this process may not add entries to the directory.
    pub fn check_writable(&self) -> io::Result<()> {
        Ok(fs::accessat(&self.0, c".", Access::WRITE_OK | Access::EXEC_OK, AtFlags::empty())?)
    }

    /// Creates the file `name`, which must not exist, with `mode` masked by the umask.
    pub fn create_file(&self, name: &OsStr, mode: u32) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(fs::openat(&self.0, name, flags, Mode::from_raw_mode(mode as _))?.into())
    }

    /// Creates the subdirectory `name`, which must not exist, with `mode` masked by the umask.
    pub fn create_dir(&self, name: &OsStr, mode: u32) -> io::Result<()> {
        Ok(fs::mkdirat(&self.0, name, Mode::from_raw_mode(mode as _))?)
    }

    /// Deletes the file `name`.
    pub fn remove_file(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::unlinkat(&self.0, name, AtFlags::empty())?)
    }

    /// Deletes the empty subdirectory `name`.
    pub fn remove_dir(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::unlinkat(&self.0, name, AtFlags::REMOVEDIR)?)
    }

    /// Renames `from` in `source` to `name` in this directory, replacing any existing entry.
    pub fn rename(&self, name: &OsStr, source: &Dir, from: &OsStr) -> io::Result<()> {
        Ok(fs::renameat(&source.0, from, &self.0, name)?)
    }

    /// Renames like [`Dir::rename`], but fails with `AlreadyExists` if `name` exists.
    pub fn rename_noreplace(&self, name: &OsStr, source: &Dir, from: &OsStr) -> io::Result<()> {
        // This is `renameat2` on Linux, and `renameatx_np` on macOS.
        match fs::renameat_with(&source.0, from, &self.0, name, RenameFlags::NOREPLACE) {
            // Network file systems lack the flag, and some containers deny the system call.
            Err(Errno::INVAL | Errno::NOTSUP | Errno::NOSYS | Errno::PERM) => {
                match fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW) {
                    Ok(_) => Err(Errno::EXIST.into()),
                    Err(_) => self.rename(name, source, from),
                }
            }
            result => Ok(result?),
        }
    }
}
