//! Detects the highest isolation level that this system supports, by attempting each.

use std::time::Duration;

use crate::{Command, Confinement, Error, IsolationLevel, Limits, sys};

/// The sandbox features that this system supports.
#[derive(Debug)]
pub struct Support {
    /// The highest isolation level that works, if any.
    pub level: Option<IsolationLevel>,
    /// The reason why the next higher level is unavailable.
    pub error: Option<Error>,
    /// The version of the mechanism that confines files, Landlock on Linux, if it is usable.
    pub backend_version: Option<u32>,
}

impl Support {
    /// Describes how to make the next higher level available, if the user can.
    pub fn get_fix_hint(&self) -> Option<&'static str> {
        let Some(Error::Unavailable { missing, .. }) = self.error else { return None };
        Some(sys::get_fix_hint(missing))
    }

    /// Returns `true` if a process that may spawn children cannot send signals out of the sandbox.
    pub fn confines_signals(&self) -> bool {
        self.backend_version.is_some_and(sys::can_confine_signals)
    }
}

/// Tries each isolation level in a child that runs no program. Takes about a millisecond.
pub fn probe_support() -> Support {
    let mut support =
        Support { level: None, error: None, backend_version: sys::query_backend_version().ok() };
    for level in [IsolationLevel::Subpaths, IsolationLevel::Paths, IsolationLevel::Process] {
        let limits =
            Limits { timeout: Duration::from_secs(5), max_stdout_bytes: 0, max_stderr_bytes: 0 };
        // A directory cannot be executed, so an `execve` error means that all other steps
        // succeeded.
        match Command::new("/").run(&Confinement::new(level), &limits) {
            Err(error @ Error::Unavailable { .. }) => support.error = Some(error),
            _ => return Support { level: Some(level), ..support },
        }
    }
    support
}
