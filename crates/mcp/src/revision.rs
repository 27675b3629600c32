//! Names the MCP revisions that providerctl implements, and the parts of their handshakes.
//!
//! A client sends `initialize` first, and `server/discover` if that fails. A stateless server
//! refuses `initialize` immediately, whereas an older server may ignore `server/discover`, or exit
//! on it.

use serde_json::{Value, json};

/// The newest revision that starts with `initialize`.
pub(crate) const SESSION_REVISION: &str = "2025-11-25";

/// The revision in which each request states its version, and `server/discover` replaces
/// `initialize`.
pub(crate) const STATELESS_REVISION: &str = "2026-07-28";

/// The keys of `_meta` in which a stateless request describes its client.
pub(crate) const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub(crate) const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
pub(crate) const CLIENT_INFO_KEY: &str = "io.modelcontextprotocol/clientInfo";

/// Returns `true` if only a stateless server returns the error `code`. Such an error of
/// `server/discover` names the cause of a failed handshake; otherwise the error of `initialize`
/// does.
pub(crate) fn is_stateless_error(code: i64) -> bool {
    (-32022..=-32020).contains(&code)
}

pub(crate) fn build_initialize_params(revision: &str, capabilities: &Value, info: &Value) -> Value {
    json!({ "protocolVersion": revision, "capabilities": capabilities, "clientInfo": info })
}

pub(crate) fn build_client_info() -> Value {
    json!({ "name": "providerctl", "version": env!("CARGO_PKG_VERSION") })
}
