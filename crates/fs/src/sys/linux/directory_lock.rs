//! Implements a reader-writer directory lock that creates no file and is independent of `flock`.
//!
//! Providers take `flock` on directories while the host holds this lock, so the host uses open file
//! description locks. A directory cannot be opened for writing and therefore takes only shared
//! locks. Each process takes a shared lock on the byte for its mode, and then tests for conflicting
//! holders: of two concurrent processes, at least one detects the other.

#![expect(unsafe_code, reason = "open file description locks have no safe wrapper")]

use std::{fs::File, io, mem, os::fd::AsRawFd, path::Path};

use libc::{F_OFD_GETLK, F_OFD_SETLK, F_RDLCK, F_UNLCK, F_WRLCK, c_int};

use crate::lock_mode::{LockMode, back_off};

/// A lock that is released on drop, or when its process exits.
#[derive(Debug)]
pub struct DirectoryLock(File);

impl DirectoryLock {
    /// Locks `directory`, calling `on_wait` before each backoff. An error from `on_wait` aborts.
    pub fn acquire(
        directory: &Path,
        mode: LockMode,
        mut on_wait: impl FnMut() -> io::Result<()>,
    ) -> io::Result<Self> {
        let lock = Self(File::open(directory)?);
        loop {
            lock.call_fcntl(F_OFD_SETLK, F_RDLCK, mode)?;
            if !lock.has_other_holder(LockMode::Exclusive)? {
                break;
            }
            lock.call_fcntl(F_OFD_SETLK, F_UNLCK, mode)?;
            back_off(&mut on_wait)?;
        }
        // New readers back off while this lock is held, so they cannot starve a writer.
        while mode == LockMode::Exclusive && lock.has_other_holder(LockMode::Shared)? {
            back_off(&mut on_wait)?;
        }
        Ok(lock)
    }

    fn has_other_holder(&self, mode: LockMode) -> io::Result<bool> {
        Ok(self.call_fcntl(F_OFD_GETLK, F_WRLCK, mode)? != F_UNLCK)
    }

    /// Runs `command` on the byte of `mode`, and returns the lock type that the kernel reports.
    fn call_fcntl(&self, command: c_int, lock_type: c_int, mode: LockMode) -> io::Result<c_int> {
        // SAFETY: `flock` has only integer fields, for which zero is valid.
        let mut range: libc::flock = unsafe { mem::zeroed() };
        (range.l_type, range.l_start, range.l_len) = (lock_type as _, mode as _, 1);
        // SAFETY: the descriptor is open, and both commands take a pointer to one `flock`.
        match unsafe { libc::fcntl(self.0.as_raw_fd(), command, &raw mut range) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(range.l_type.into()),
        }
    }
}
