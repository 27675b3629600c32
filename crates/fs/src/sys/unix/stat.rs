//! Converts Unix file metadata to portable types.

use std::{fs::Metadata, io, os::unix::fs::MetadataExt, path::Path};

use rustix::fs;

use crate::{FileId, FileType, Stat, Time};

impl Stat {
    /// Returns the stat of `path`, following symlinks.
    pub fn read(path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(convert_stat(&fs::stat(path.as_ref())?))
    }

    /// Returns the stat of `path`, without following a symlink in its last component.
    pub fn read_nofollow(path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(convert_stat(&fs::lstat(path.as_ref())?))
    }

    /// Returns the file type.
    pub fn file_type(&self) -> FileType {
        convert_file_type(fs::FileType::from_raw_mode(self.mode as _))
    }
}

impl From<&Metadata> for Stat {
    fn from(metadata: &Metadata) -> Self {
        Self {
            len: metadata.len(),
            modified: Time::from_parts(metadata.mtime(), metadata.mtime_nsec()),
            changed: Time::from_parts(metadata.ctime(), metadata.ctime_nsec()),
            inode: metadata.ino(),
            mode: metadata.mode(),
        }
    }
}

impl From<&Metadata> for FileId {
    fn from(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

/// Returns the permission bits, including the setuid, setgid and sticky bits.
pub fn get_mode(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o7777
}

/// Returns `true` if the owner may execute the file.
pub fn is_executable(metadata: &Metadata) -> bool {
    Stat::from(metadata).is_executable()
}

/// Returns the number of hard links.
pub fn get_link_count(metadata: &Metadata) -> u64 {
    metadata.nlink()
}

pub(super) fn convert_stat(stat: &fs::Stat) -> Stat {
    Stat {
        len: stat.st_size as u64,
        modified: Time::from_parts(stat.st_mtime, stat.st_mtime_nsec as _),
        changed: Time::from_parts(stat.st_ctime, stat.st_ctime_nsec as _),
        inode: stat.st_ino,
        mode: stat.st_mode as _,
    }
}

pub(super) fn convert_file_type(file_type: fs::FileType) -> FileType {
    match file_type {
        fs::FileType::RegularFile => FileType::RegularFile,
        fs::FileType::Directory => FileType::Directory,
        fs::FileType::Symlink => FileType::Symlink,
        fs::FileType::Unknown => FileType::Unknown,
        _ => FileType::Special,
    }
}
