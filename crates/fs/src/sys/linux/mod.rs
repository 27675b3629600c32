//! Implements the operations that POSIX lacks.

mod attributes;
#[cfg(not(feature = "posix"))]
mod dir;
#[cfg(not(feature = "posix"))]
mod directory_lock;
mod metadata;
mod writers;

use std::{fs, io};

use rustix::time::{ClockId, clock_gettime};

#[cfg(not(feature = "posix"))]
pub use self::directory_lock::DirectoryLock;
pub use self::{metadata::copy_metadata, writers::is_open_for_writing};
use crate::Time;

/// Returns a path of the running executable, which is the same build even after an upgrade.
#[cfg(not(feature = "posix"))]
pub fn get_current_executable() -> &'static std::path::Path {
    "/proc/self/exe".as_ref()
}

/// The path that [`read_boot_id`] reads, for error messages and sandbox rules.
pub const BOOT_ID_PATH: &str = "/proc/sys/kernel/random/boot_id";

/// Returns the kernel's boot ID. Data that was never synced is valid only within one boot.
pub fn read_boot_id() -> io::Result<String> {
    Ok(fs::read_to_string(BOOT_ID_PATH)?.trim().to_owned())
}

/// Returns the earliest timestamp that a file written now could get.
pub(crate) fn read_file_clock() -> Time {
    let now = clock_gettime(ClockId::RealtimeCoarse);
    Time::from_parts(now.tv_sec, now.tv_nsec)
}
