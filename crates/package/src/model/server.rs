//! MCP servers, in a harness-neutral form.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer, ser::SerializeStruct};
use wildmatch::WildMatchPattern;

use crate::{LaunchOptions, Native, Permissions};

/// An MCP server.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Server {
    /// The transport used to connect to the server.
    pub transport: Transport,
    /// The tools that the model may use. Counts as a restriction.
    pub tools: ToolFilter,
    /// The sandbox permissions. If present, even empty, a local server runs in a sandbox.
    pub confinement: Option<Permissions>,
    /// The optional settings.
    #[serde(default)]
    pub options: ServerOptions,
}

/// The optional settings of a [`Server`], for which each harness has its own keys.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerOptions {
    /// The timeout of a tool call, in milliseconds.
    pub timeout_ms: Option<u64>,
    /// The OAuth client of a remote server.
    pub oauth: OAuthClient,
    /// The shell command that prints a remote server's headers as a JSON object.
    pub headers_helper: Option<String>,
    /// `true` if no harness may start the server or connect to it.
    pub disabled: bool,
    /// `true` if harnesses must reach the server through `mcp run`, which has more sources of secrets.
    pub requires_launcher: bool,
    /// The settings that `mcp run` implements.
    pub launch: LaunchOptions,
    /// The fields with no harness-neutral meaning.
    pub native: Option<Native>,
}

impl ServerOptions {
    /// The lowest timeout in a package. Claude Code ignores a lower timeout, which is usually a
    /// number of seconds for another client.
    pub const MIN_TIMEOUT_MS: u64 = 1000;
}

/// The settings of an OAuth client. The default uses the harness's defaults.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OAuthClient {
    /// The ID of a client that is registered with the authorization server.
    pub client_id: Option<String>,
    /// The scopes to request.
    pub scopes: Vec<String>,
    /// The loopback port of the redirect URI.
    pub callback_port: Option<u16>,
}

/// The transport of a [`Server`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Transport {
    /// A local process that communicates over its standard streams.
    Stdio {
        /// The program, which is never run through a shell.
        command: Template,
        /// The arguments.
        args: Vec<Template>,
        /// The environment. A secret passed under its own name is a single [`Piece::Variable`].
        env: Vec<(String, Template)>,
        /// The working directory.
        cwd: Option<Template>,
    },
    /// A remote endpoint.
    Http {
        /// The endpoint URL.
        url: Template,
        /// The headers to send.
        headers: Vec<(String, Template)>,
        /// `true` if the endpoint uses the legacy server-sent-events transport.
        sse: bool,
    },
}

/// The filter on the tools that a server exposes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum ToolFilter {
    /// All tools.
    #[default]
    All,
    /// Only the listed tools; an empty list allows no tool.
    Only(Vec<String>),
    /// All tools except the listed tools.
    Except(Vec<String>),
}

/// Text in a server's definition, with references that are expanded when the server starts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Template(pub Vec<Piece>);

/// One part of a [`Template`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Piece {
    /// Text that no harness may expand.
    Literal(String),
    /// The value of an environment variable, passed by reference.
    Variable(Variable),
    /// The directory of the component's package.
    PackageRoot,
    /// A directory in which the package stores data between runs.
    PackageData,
}

/// A reference to an environment variable.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    /// The name: letters, digits and `_`.
    pub name: String,
    /// The value used if the variable is unset. `None` makes the variable required.
    pub default: Option<String>,
    /// `true` if the value may be a secret, which is assumed unless the package declares otherwise.
    pub secret: bool,
}

impl Server {
    /// Creates an unconfined server with all tools and no options.
    pub fn new(transport: Transport) -> Self {
        let options = ServerOptions::default();
        Self { transport, tools: ToolFilter::All, confinement: None, options }
    }
}

/// Omits default `options` from JSON, which approvals hash. A positional format needs every field.
impl Serialize for Server {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { transport, tools, confinement, options } = self;
        let has_options = !serializer.is_human_readable() || *options != ServerOptions::default();
        let mut fields = serializer.serialize_struct("Server", 3 + usize::from(has_options))?;
        fields.serialize_field("transport", transport)?;
        fields.serialize_field("tools", tools)?;
        fields.serialize_field("confinement", confinement)?;
        if has_options {
            fields.serialize_field("options", options)?;
        }
        fields.end()
    }
}

impl ToolFilter {
    /// Returns `true` if the model may use `tool`. In a listed name, `*` matches any text.
    pub fn allows(&self, tool: &str) -> bool {
        let is_listed = |names: &[String]| {
            names.iter().any(|name| WildMatchPattern::<'*', '\0'>::new(name).matches(tool))
        };
        match self {
            Self::All => true,
            Self::Only(names) => is_listed(names),
            Self::Except(names) => !is_listed(names),
        }
    }
}

impl Template {
    /// Creates a template with no references.
    pub fn literal(text: impl Into<String>) -> Self {
        Self(vec![Piece::Literal(text.into())])
    }

    /// Appends `piece`, and joins adjacent literals.
    pub(crate) fn push(&mut self, piece: Piece) {
        match (self.0.last_mut(), piece) {
            (Some(Piece::Literal(text)), Piece::Literal(more)) => text.push_str(&more),
            (_, piece) => self.0.push(piece),
        }
    }
}

/// Formats the template with its references unexpanded.
impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| match piece {
            Piece::Literal(text) => f.write_str(text),
            Piece::Variable(variable) => match variable.default.as_deref() {
                None | Some("") => write!(f, "${{{}}}", variable.name),
                Some(default) => write!(f, "${{{}:-{default}}}", variable.name),
            },
            Piece::PackageRoot => f.write_str("${PLUGIN_ROOT}"),
            Piece::PackageData => f.write_str("${PLUGIN_DATA}"),
        })
    }
}

impl Variable {
    /// Returns `true` if `name` is a valid shell variable name.
    pub fn is_name(name: &str) -> bool {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
    }

    /// Creates a required secret variable.
    pub fn secret(name: impl Into<String>) -> Self {
        Self { name: name.into(), default: None, secret: true }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_any_text() {
        for (pattern, tool, expected) in [
            ("find", "find", true),
            ("find", "find_all", false),
            ("delete_*", "delete_row", true),
            ("*_row", "delete_rows", false),
            ("a*b*c", "a-b-c", true),
            ("a*b*c", "a-c", false),
            ("a*a", "a", false),
            ("*", "", true),
        ] {
            let filter = ToolFilter::Only(vec![pattern.into()]);
            assert_eq!(filter.allows(tool), expected, "{pattern} on {tool}");
        }
    }
}
