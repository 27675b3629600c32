//! Converts a command line, a URL or JSON that defines a server to the table `[mcp.NAME]` of a
//! manifest.
//!
//! The input may contain secrets, so no error quotes a value, and no type implements `Debug`.

mod command_line;
mod registry;
mod relative_paths;
mod runner;
mod server_json;
mod snippet;

use diagnostics::{Diagnostic, Error, Result};
use package::{Name, secret::Variables};
use serde_json::{Map, Value, json};

pub use self::{
    command_line::DefinitionOptions,
    registry::{RegistryListing, fetch_definition, search_registry},
    runner::convert_runner,
    snippet::parse_definitions,
};

/// Maximum size of a snippet or a registry record, in bytes.
pub const MAX_DEFINITION_BYTES: u64 = 1 << 20;

/// A server parsed from the user's input. Its strings are templates, in which `${NAME}` is a
/// reference.
pub struct ServerDefinition {
    /// The name that the input suggests.
    pub name: Option<Name>,
    /// Problems that do not prevent adding the server.
    pub warnings: Vec<Diagnostic>,
    endpoint: Endpoint,
    /// The environment of a local server, or the headers of a remote one.
    entries: Vec<(String, String)>,
    /// Further keys of the table, none of which contains a secret.
    settings: Map<String, Value>,
    /// The values of the variables that the input declares as secret.
    declared_secrets: Vec<(String, String)>,
}

enum Endpoint {
    /// A program and its arguments.
    Local(Vec<String>),
    /// A URL.
    Remote(String),
}

/// The transport that a user requests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TransportKind {
    /// The standard streams of a local process.
    Stdio,
    /// Streamable HTTP.
    Http,
    /// The legacy server-sent events.
    Sse,
}

impl ServerDefinition {
    fn new(endpoint: Endpoint) -> Self {
        let (name, warnings, entries, settings, declared_secrets) = Default::default();
        Self { name, warnings, endpoint, entries, settings, declared_secrets }
    }

    /// Creates a remote server. Without `transport`, a path that ends in `/sse` selects SSE.
    fn new_remote(url: String, transport: Option<TransportKind>) -> Self {
        let path = url.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
        let is_sse = transport.map_or(path.ends_with("/sse"), |kind| kind == TransportKind::Sse);
        let mut definition = Self::new(Endpoint::Remote(url));
        if is_sse {
            definition.settings.insert("transport".into(), "sse".into());
        }
        definition
    }

    /// Sets the environment variable or header `name`.
    fn set_entry(&mut self, name: String, value: String) {
        let is_header = matches!(self.endpoint, Endpoint::Remote(_));
        self.entries.retain(|(other, _)| {
            if is_header { !other.eq_ignore_ascii_case(&name) } else { *other != name }
        });
        self.entries.push((name, value));
    }

    /// Returns the endpoint and the variables or headers, with their secrets, for a comparison.
    pub fn to_json(&self) -> Value {
        let entries = Value::from_iter(self.entries.iter().cloned());
        match &self.endpoint {
            Endpoint::Local(argv) => json!({ "command": argv, "env": entries }),
            Endpoint::Remote(url) => json!({ "url": url, "headers": entries }),
        }
    }

    /// Returns the table of the server `name`, and moves each literal secret to `secrets`.
    pub fn into_table(self, name: &Name, secrets: &mut Variables) -> Map<String, Value> {
        for (variable, value) in self.declared_secrets {
            secrets.insert(variable, value);
        }
        let (mut server, entries_key) = match &self.endpoint {
            Endpoint::Local(argv) => match argv.split_first() {
                Some((command, args @ [_, ..])) => {
                    (json!({ "command": command, "args": args }), "env")
                }
                _ => (json!({ "command": argv.concat() }), "env"),
            },
            Endpoint::Remote(url) => (json!({ "url": url }), "headers"),
        };
        if !self.entries.is_empty() {
            server[entries_key] = Value::from_iter(self.entries);
        }
        secrets.create_replacer(name.as_str()).replace_in_server(&mut server);
        let mut table = server.as_object_mut().map(std::mem::take).unwrap_or_default();
        table.extend(self.settings);
        table
    }
}

/// Formats a string, number or boolean as text. `key` names it in the error.
fn format_scalar(key: &str, value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(Error::new_invalid(format!("`{key}` has a value that is not a string"))),
    }
}
