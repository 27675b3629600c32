//! Converts the errors of system calls.

use std::io;

use rustix::io::Errno;

use crate::{Error, IsolationLevel};

impl Error {
    /// Returns a `map_err` adapter that reports the level `missing` as unavailable.
    pub(super) fn to_unavailable_error(missing: IsolationLevel) -> impl FnOnce(Errno) -> Self {
        let reason = match missing {
            IsolationLevel::Process => "has no seccomp filters",
            IsolationLevel::Paths => "has no Landlock of version 2 (Linux 5.19) or later",
            IsolationLevel::Subpaths => "does not let users create a mount namespace",
        };
        move |cause| Self::Unavailable { missing, reason, cause: cause.into() }
    }
}

/// Converts the `result` of a C library call that returns -1 on failure.
pub(super) fn check_errno(result: impl Into<i64>) -> Result<i64, Errno> {
    match result.into() {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        value => Ok(value),
    }
}
