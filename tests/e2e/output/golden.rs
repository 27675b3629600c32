//! Snapshot tests of the output of the commands and the daemon.
//!
//! The `*_json` snapshots pin the documented interface: a change may add members, and may not
//! rename or remove one. They contain no prose, which the `*_text` snapshots pin instead.

mod commands;
mod daemon_api;
mod transcript;
mod wire_names;
