//! Implements the methods of [`Dir`] that use `openat2` and `statx`. Kernels before 5.8, and the
//! seccomp profiles of some containers, lack those calls.

use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd},
    path::Path,
};

use rustix::{
    fs::{self, AtFlags, Mode, ResolveFlags, StatxFlags},
    io::Errno,
};

use crate::sys::unix::{
    Dir, DirLookup, MountId,
    lookup::{SEARCH_FLAGS, classify_open, open_by_component},
};

impl Dir {
    /// Opens the directory `path` relative to `start`, following no symlink in any component.
    pub(crate) fn open_nofollow_at(start: BorrowedFd<'_>, path: &Path) -> io::Result<DirLookup> {
        match fs::openat2(start, path, SEARCH_FLAGS, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Err(Errno::NOSYS | Errno::PERM) => open_by_component(start, path),
            result => classify_open(result),
        }
    }

    /// Returns the identity of the mount that contains the directory.
    pub fn get_mount_id(&self) -> io::Result<MountId> {
        match fs::statx(&self.0, c"", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID) {
            Ok(stat) if stat.stx_mask & StatxFlags::MNT_ID.bits() != 0 => {
                let device = fs::makedev(stat.stx_dev_major, stat.stx_dev_minor);
                Ok(MountId { id: Some(stat.stx_mnt_id), device })
            }
            _ => Ok(MountId { id: self.read_mount_number(), device: fs::fstat(&self.0)?.st_dev }),
        }
    }

    fn read_mount_number(&self) -> Option<u64> {
        let path = format!("/proc/self/fdinfo/{}", self.0.as_raw_fd());
        let fd_info = std::fs::read_to_string(path).ok()?;
        fd_info.lines().find_map(|line| line.strip_prefix("mnt_id:"))?.trim().parse().ok()
    }
}
