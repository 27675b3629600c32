//! Implements the operations that POSIX lacks, on macOS.
//!
//! `File::sync_all` and `File::sync_data` already use `F_FULLFSYNC`.

#![expect(unsafe_code, reason = "`sysctlbyname` and `fcopyfile` have no safe wrapper")]

use std::{
    ffi::{CStr, OsStr},
    fs::{File, Permissions},
    io,
    os::{
        fd::{AsRawFd, BorrowedFd},
        unix::fs::{MetadataExt, PermissionsExt, fchown},
    },
    path::Path,
    ptr,
};

use rustix::fs::{AtFlags, Mode, OFlags, fstat, openat, statat};

use super::unix::lookup::{SEARCH_FLAGS, classify_open};
use crate::{Dir, DirLookup, Time};

/// The kernel variable that [`read_boot_id`] reads, for error messages.
pub const BOOT_ID_PATH: &str = "kern.bootsessionuuid";

const APPEND_FLAGS: u32 = libc::UF_APPEND | libc::SF_APPEND;
const IMMUTABLE_FLAGS: u32 = libc::UF_IMMUTABLE | libc::SF_IMMUTABLE;

/// Returns the kernel's boot ID. Data that was never synced is valid only within one boot.
pub fn read_boot_id() -> io::Result<String> {
    let mut buffer = [0u8; 64];
    let (name, mut length) = (c"kern.bootsessionuuid".as_ptr(), buffer.len());
    // SAFETY: `name` is a C string, and `buffer` is writable for `length` bytes.
    check_status(unsafe {
        libc::sysctlbyname(name, buffer.as_mut_ptr().cast(), &raw mut length, ptr::null_mut(), 0)
    })?;
    let id = CStr::from_bytes_until_nul(&buffer).map_err(io::Error::other)?;
    Ok(id.to_string_lossy().into_owned())
}

/// Returns the earliest timestamp that a file written now could get.
pub(crate) fn read_file_clock() -> Time {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Realtime);
    Time::from_parts(now.tv_sec, now.tv_nsec)
}

/// Returns `false`, because macOS has no call that finds a file's writers without scanning every
/// process. Callers still detect a write by the file's stat.
pub fn is_open_for_writing(_file: &File) -> bool {
    false
}

/// Copies the ACL and extended attributes of `source` to `destination` and sets the permission bits
/// `mode`. Also copies the owner and group where this process may set them.
pub fn copy_metadata(source: &File, destination: &File, mode: u32) -> io::Result<()> {
    let metadata = source.metadata()?;
    let _ = fchown(destination, Some(metadata.uid()), Some(metadata.gid()))
        .or_else(|_| fchown(destination, None, Some(metadata.gid())));
    let flags = libc::COPYFILE_ACL | libc::COPYFILE_XATTR;
    // SAFETY: both descriptors are open, and the state may be null.
    let result = check_status(unsafe {
        libc::fcopyfile(source.as_raw_fd(), destination.as_raw_fd(), ptr::null_mut(), flags)
    });
    match result {
        Err(cause) if cause.raw_os_error() != Some(libc::ENOTSUP) => Err(cause),
        _ => destination.set_permissions(Permissions::from_mode(mode)),
    }
}

impl Dir {
    /// Opens the directory `path` relative to `start`, following no symlink in any component.
    /// Unlike one `openat` per component, a single call needs no read permission on the ancestors.
    pub(crate) fn open_nofollow_at(start: BorrowedFd<'_>, path: &Path) -> io::Result<DirLookup> {
        let flags = SEARCH_FLAGS | OFlags::from_bits_retain(libc::O_NOFOLLOW_ANY as _);
        match classify_open(openat(start, path, flags, Mode::empty()))? {
            // With `O_DIRECTORY`, a symlink in the last component may fail with `ENOTDIR`.
            DirLookup::File
                if statat(start, path, AtFlags::SYMLINK_NOFOLLOW)
                    .is_ok_and(|stat| stat.st_mode & libc::S_IFMT == libc::S_IFLNK) =>
            {
                Ok(DirLookup::Symlink)
            }
            lookup => Ok(lookup),
        }
    }

    /// Describes the flag that prevents removing entries of the directory, if it has one.
    pub(crate) fn find_directory_restriction(&self) -> Option<&'static str> {
        (fstat(&self.0).ok()?.st_flags & APPEND_FLAGS != 0)
            .then_some("the directory is append-only; clear the flag with `chflags nouappnd`")
    }

    /// Describes the flag that prevents replacing the file `name`, if it has one.
    pub(crate) fn find_file_restriction(&self, name: &OsStr) -> Option<&'static str> {
        let flags = statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).ok()?.st_flags;
        if flags & IMMUTABLE_FLAGS != 0 {
            return Some("it is locked; clear the flag with `chflags nouchg`");
        }
        (flags & APPEND_FLAGS != 0)
            .then_some("it is append-only; clear the flag with `chflags nouappnd`")
    }
}

fn check_status(status: libc::c_int) -> io::Result<()> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
