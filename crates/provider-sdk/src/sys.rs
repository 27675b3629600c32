//! Calls the operating system for the operations that `providerctl_fs` lacks.

use std::{io, process::Command};

/// Replaces this process with `command`. Returns only on failure.
#[cfg(unix)]
pub(crate) fn replace_process(command: &mut Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(command)
}
