//! Queries and changes the current process: its executable, umask and session.

use std::{
    io,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::Path,
    process::Command,
};

use diagnostics::{IoContext, Result};
use providerctl_fs::get_current_executable;
use rustix::fs::Mode;

/// Returns this executable's build ID, from metadata: hashing would take longer than an apply.
pub(crate) fn get_build_id() -> Result<String> {
    read_build_id(get_current_executable())
}

pub(crate) fn read_build_id(path: &Path) -> Result<String> {
    let metadata = path.metadata().path_context("inspect", path)?;
    Ok(format!(
        "{:x}-{:x}-{:x}.{:x}",
        metadata.ino(),
        metadata.len(),
        metadata.mtime(),
        metadata.mtime_nsec()
    ))
}

/// Returns the process umask. No other thread may create files during the call.
pub fn get_umask() -> u32 {
    let mask = rustix::process::umask(Mode::RWXG | Mode::RWXO);
    rustix::process::umask(mask);
    mask.bits() as _
}

/// Sets the process umask.
pub fn set_umask(mask: u32) {
    rustix::process::umask(Mode::from_bits_truncate(mask as _));
}

/// Replaces this process with `command`. Returns only on failure.
pub(crate) fn exec(command: &mut Command) -> io::Error {
    command.exec()
}

/// Starts a new session, so that signals from the parent's terminal do not reach this process.
pub fn detach() -> Result<()> {
    rustix::process::setsid().map(drop).path_context("detach from", "the terminal")
}
