//! Errors from starting or supervising a confined process.

use std::{fmt, io, time::Duration};

use crate::IsolationLevel;

/// An error from starting or supervising a confined process.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system cannot enforce the confinement. None of the program has run.
    #[error("this system {reason} ({cause})")]
    Unavailable {
        /// The lowest isolation level that is unavailable.
        missing: IsolationLevel,
        /// The missing feature, phrased to follow "this system".
        reason: &'static str,
        /// The operating system error.
        cause: io::Error,
    },
    /// A system call failed.
    #[error("cannot {action}: {cause}")]
    System {
        /// The operation that failed.
        action: &'static str,
        /// The operating system error.
        cause: io::Error,
    },
    /// The process exceeded its timeout, and was killed.
    #[error("it did not finish within {0:?}, and was stopped")]
    TimedOut(Duration),
    /// The caller requested that the process be killed.
    #[error("it was interrupted")]
    Interrupted,
    /// The process exceeded an output limit, and was killed.
    #[error("it printed more than {max_bytes} bytes on {stream}, and was stopped")]
    OutputLimitExceeded {
        /// The stream that exceeded its limit.
        stream: Stream,
        /// The limit in bytes.
        max_bytes: usize,
    },
}

impl Error {
    /// Returns a `map_err` adapter that reports a failure of `action`.
    pub(crate) fn with_action<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| Self::System { action, cause: cause.into() }
    }
}

/// An output stream of a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        })
    }
}
