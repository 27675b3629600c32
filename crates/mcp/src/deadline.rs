//! Shares one timeout among several blocking calls.

use std::time::{Duration, Instant};

use diagnostics::{Error, ErrorKind};

/// A timeout that has started.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    start_time: Instant,
    timeout: Duration,
}

impl Deadline {
    pub(crate) fn after(timeout: Duration) -> Self {
        Self { start_time: Instant::now(), timeout }
    }

    pub(crate) fn remaining(self) -> Duration {
        self.timeout.saturating_sub(self.start_time.elapsed())
    }

    pub(crate) fn to_timeout_error(self) -> Error {
        Error::new(ErrorKind::Io, format!("the server did not respond within {:?}", self.timeout))
    }
}
