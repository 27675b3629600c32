//! Relays the messages of a local server that is lazy, shared or has a tool filter, and in `bridge`
//! those of a remote server.
//!
//! ```text
//!            mcp run                       daemon, if shared
//! harness - filter - session - era - [pool - multiplexer] - process - server
//! ```

mod bridge;
mod cache;
mod era;
mod filter;
mod framing;
mod identity;
mod json;
mod message;
mod multiplexer;
mod outbox;
mod pool;
mod process;
mod session;
mod settings;
mod stderr_log;
mod stdio;
mod sys;

use std::time::Duration;

pub use pool::{ServerPool, SharedProcess};
pub use stdio::RelayOptions;
pub use sys::Socket;

/// Time allowed for the responses to open requests after the client has closed its output.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
