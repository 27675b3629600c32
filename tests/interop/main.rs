//! Tests the binary with real harnesses and providers.
//!
//! `tests/interop/install DIR` installs them, and `PROVIDERCTL_PEERS=DIR` selects that directory.

#![allow(clippy::unwrap_used, reason = "a test should panic if its setup fails")]

mod conformance;
mod context_cost;
mod daemon;
mod first_use;
mod formats;
mod harnesses;
mod hooks;
mod hosts;
mod import;
mod layouts;
mod locked_servers;
mod mcp;
mod monorepos;
mod npm;
mod openssl;
mod plugins;
mod privileges;
mod providers;
mod shared_servers;
mod support;
mod team;
mod tool_calls;
