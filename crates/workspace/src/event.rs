//! Defines the progress events that the host reports to its caller.

use serde::{Deserialize, Serialize};

/// A step of a long-running operation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Event {
    /// Another command holds the workspace lock.
    Waiting,
    /// A source is being fetched.
    Fetching {
        /// Description of the operation and its source.
        detail: String,
    },
    /// A file is being downloaded.
    Downloading {
        /// Number of bytes received.
        #[serde(rename = "done")]
        received_bytes: u64,
        /// Total number of bytes.
        #[serde(rename = "total")]
        total_bytes: u64,
    },
    /// An interrupted apply is being committed or aborted.
    Recovering,
    /// Providers are staging their changes.
    Preparing,
    /// Providers are publishing their changes.
    Committing,
}

/// A receiver of progress events that can request cancellation.
pub trait Observer: Sync {
    /// Handles the event of one step.
    fn handle_event(&self, _event: Event) {}

    /// Returns freed heap memory to the system. Called while providers prepare a large transaction.
    fn release_free_memory(&self) {}

    /// Marks the start of writes that must be committed or aborted. After this call, the observer
    /// must report cancellation through [`is_cancelled`](Self::is_cancelled) instead of ending the
    /// process.
    fn enter_critical_section(&self) {}

    /// Returns `true` to cancel. Polled wherever the operation can stop with nothing changed.
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// The observer that ignores every event.
impl Observer for () {}
