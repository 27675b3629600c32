//! Starts threads.

use std::thread::{self, JoinHandle};

use diagnostics::{IoContext, Result};

/// Starts a thread. Unlike `thread::spawn`, returns an error at the process limit.
pub(crate) fn spawn_thread(run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    thread::Builder::new().spawn(run).path_context("start", "a thread")
}
