//! Performs the MCP handshake with a server as a harness would, and lists its tools.

mod handshake;
mod http;
mod stdio;

use std::{process::Command, time::Duration};

use diagnostics::{Error, ErrorKind, Result};
use package::Transport;
use serde::{Deserialize, Serialize};

use crate::{Caller, McpServer, Values, deadline::Deadline};

/// Maximum number of bytes read from one stream of a server.
const MAX_STREAM_BYTES: u64 = 32 << 20;

/// Options for checking a server.
pub struct CheckOptions<'a> {
    /// Command that starts a local server exactly as a harness's config does.
    pub launcher: Command,
    /// Timeout for the whole check.
    pub timeout: Duration,
    /// The process whose environment selects the proxy and the root certificates.
    pub caller: &'a Caller,
}

/// The result of a successful check.
#[derive(Debug)]
pub enum CheckOutcome {
    /// The server completed the handshake.
    Connected(HandshakeResult),
    /// The server requires an OAuth sign-in, which each harness performs itself.
    RequiresOAuth,
}

/// The identity and tools that a server reports.
#[derive(Debug, Serialize)]
pub struct HandshakeResult {
    /// Server name and version.
    pub title: String,
    /// MCP version that the server selected.
    pub protocol_version: String,
    /// Tools that the server offers.
    pub tools: Vec<Tool>,
}

/// One tool of a server.
#[derive(Debug, Serialize, Deserialize)]
pub struct Tool {
    /// Name by which the model calls the tool.
    pub name: String,
    /// Description of the tool.
    pub description: Option<String>,
}

impl McpServer<'_> {
    /// Performs the handshake and lists the tools. All secrets are redacted from the result.
    pub fn check(&self, values: &Values, options: CheckOptions) -> Result<CheckOutcome> {
        let outcome = match &self.approved.server.transport {
            Transport::Stdio { .. } => {
                stdio::check_server(options.launcher, values, Deadline::after(options.timeout))
                    .map(CheckOutcome::Connected)
            }
            Transport::Http { url, headers, sse } => {
                http::HttpChannel::new(url, headers, values, &options)
                    .and_then(|channel| channel.check_server(*sse))
            }
        };
        let mut outcome = outcome.map_err(|error| values.redact_error(error))?;
        let CheckOutcome::Connected(handshake) = &mut outcome else { return Ok(outcome) };
        let tool_texts = handshake
            .tools
            .iter_mut()
            .flat_map(|tool| [&mut tool.name].into_iter().chain(&mut tool.description));
        for text in tool_texts.chain([&mut handshake.title, &mut handshake.protocol_version]) {
            *text = values.redact(text);
        }
        Ok(outcome)
    }
}

fn create_size_error() -> Error {
    create_io_error(format!("the server sent over {} MiB", MAX_STREAM_BYTES >> 20))
}

fn create_io_error(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Io, message)
}
