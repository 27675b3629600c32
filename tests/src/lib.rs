//! Support library for end-to-end tests: runs the binary in a temporary home and project.

#![allow(clippy::unwrap_used, reason = "a failed test setup should panic")]

pub mod claude_plugin;
mod command_output;
pub mod daemon;
pub mod faulty;
pub mod formats;
pub mod mcp_client;
mod test_env;
mod tool_call;
mod tree;

pub use command_output::CommandOutput;
pub use test_env::{TestEnv, format_skill};
pub use tool_call::ToolCall;
pub use tree::{Node, Tree};

/// The exit code of a process terminated at a fail point.
pub const KILLED_EXIT_CODE: i32 = 137;

/// The address that `mock-model` listens on.
pub const MOCK_ADDRESS: &str = "127.0.0.1:8642";

/// Creates a [`TestEnv`] for the binary under test, or for `PROVIDERCTL_BIN` if it is set.
#[macro_export]
macro_rules! test_env {
    () => {
        $crate::TestEnv::new(
            ::std::env::var_os("PROVIDERCTL_BIN")
                .unwrap_or(env!("CARGO_BIN_EXE_providerctl-under-test").into()),
        )
    };
}
