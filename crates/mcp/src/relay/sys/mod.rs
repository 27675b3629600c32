//! Contains the relay's calls to the operating system.

mod process_group;
mod stream;

pub(super) use process_group::ProcessGroup;
pub use stream::Socket;
pub(super) use stream::{Sink, is_stdin_closed};
