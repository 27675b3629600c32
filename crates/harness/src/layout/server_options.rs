//! The keys under which a harness reads the optional settings of an MCP server.

use serde::{Deserialize, Serialize};

/// The keys of a server's optional settings. The harness lacks a setting whose key is omitted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerOptionKeys {
    /// The key of the timeout of a tool call.
    pub timeout: Option<TimeoutKey>,
    /// The key of the flag that disables a server if it is `false`.
    pub enabled: Option<String>,
    /// The key of the shell command that prints a remote server's headers.
    pub headers_helper: Option<String>,
    /// The format of a remote server's OAuth client.
    pub oauth: Option<OAuthFormat>,
}

/// The key of a timeout, by its unit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeoutKey {
    /// A number of milliseconds.
    Milliseconds(String),
    /// A number of seconds.
    Seconds(String),
}

impl TimeoutKey {
    /// Returns the key, and the number of milliseconds in its unit.
    pub(crate) fn get_key_and_scale(&self) -> (&str, f64) {
        match self {
            Self::Milliseconds(key) => (key, 1.0),
            Self::Seconds(key) => (key, 1000.0),
        }
    }
}

/// The format of an OAuth client.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OAuthFormat {
    /// `oauth` with `clientId`, `callbackPort` and a string `scopes`.
    Claude,
    /// `oauth` with `client_id` and `callback_port`, beside a list `scopes`.
    Codex,
    /// `oauth` with `enabled`, `clientId`, `redirectUri` and a list `scopes`.
    Gemini,
    /// `oauth` with `clientId`, `callbackPort` and a string `scope`.
    OpenCode,
    /// `oauthClientId`, with no other setting.
    Copilot,
}

impl ServerOptionKeys {
    /// Creates the keys of a harness that has `timeout` in milliseconds, and `oauth`.
    pub(crate) fn with_oauth(oauth: OAuthFormat) -> Self {
        let timeout = Some(TimeoutKey::Milliseconds("timeout".into()));
        Self { timeout, oauth: Some(oauth), ..Self::default() }
    }
}
