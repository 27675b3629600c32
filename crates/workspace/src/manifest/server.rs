//! Parses and validates `[mcp.NAME]`, a server that the manifest defines.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU16,
    path::PathBuf,
};

use diagnostics::Diagnostic;
use package::{
    Ecosystem, HostRule, LaunchOptions, Name, OAuthClient, Permissions, Piece, Server,
    ServerOptions, ServerPackage, Template, ToolFilter, Transport, Variable,
    secret::{self, ServerField},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::toml_file::TomlFile;

/// One MCP server. It has exactly one of `command`, `npm`, `pypi` and `url`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[serde(expecting = "a table with `command`, `npm`, `pypi` or `url`")]
pub struct ServerSpec {
    /// The program to start, optionally with arguments. It never passes through a shell.
    command: Option<String>,
    /// The npm package of the program, with an optional `@RANGE`. The lockfile pins it with its dependencies.
    npm: Option<String>,
    /// The PyPI package of the program, with optional extras and version specifiers. The lockfile pins it with its dependencies.
    pypi: Option<String>,
    /// The program to start, if the `npm` or `pypi` package has several.
    bin: Option<String>,
    /// The packages in the tree of `npm` that may run their install scripts, confined.
    pub install_scripts: BTreeSet<String>,
    /// The program's arguments. `${NAME}` refers to an environment variable; `$${` is a literal `${`.
    args: Vec<String>,
    /// The program's environment. Values can contain references, as in `args`.
    env: BTreeMap<String, String>,
    /// Environment variables that the server receives by reference. Their values are never written.
    secrets: Vec<String>,
    /// When present, even empty, the server runs confined to these permissions.
    #[schemars(with = "Option<Vec<super::schema::Permission>>")]
    permissions: Option<Permissions>,
    /// When present, even empty, the server runs confined, and can connect only to these hosts: `NAME`, `*.DOMAIN` or an address, with an optional `:PORT`.
    #[schemars(with = "Option<Vec<String>>")]
    hosts: Option<Vec<HostRule>>,
    /// `true` if a base sets `hosts`.
    #[serde(skip)]
    pub(super) inherits_hosts: bool,
    /// Start the server at the first call. Defaults to `true` with `npm` and `pypi`.
    lazy: Option<bool>,
    /// Run one process, in the daemon, for every harness and session.
    shared: bool,
    /// The program's working directory. It can contain references, as in `args`.
    cwd: Option<String>,
    /// The URL of a remote server. It can contain references, as in `args`.
    url: Option<String>,
    /// The environment variable that holds the remote server's bearer token.
    bearer: Option<String>,
    /// Headers for the remote server. Values can contain references, as in `args`.
    headers: BTreeMap<String, String>,
    /// Headers for the remote server, each with the environment variable that holds its value.
    secret_headers: BTreeMap<String, String>,
    /// The transport. Defaults to `stdio` with `command`, and to `http` with `url`.
    transport: Option<TransportKind>,
    /// The OAuth client of the remote server.
    oauth: Option<OAuthSpec>,
    /// The timeout of a tool call, in seconds.
    #[schemars(range(min = 1))]
    timeout: Option<u32>,
    /// The only tools that the model may use. In a name, `*` matches any text.
    tools: Option<Vec<String>>,
    /// The tools that the model may not use.
    exclude_tools: Vec<String>,
    /// Reach the server through `providerctl mcp run`, which also reads secrets from the keyring and from `[secrets]`.
    launcher: bool,
    /// Install the server into only these of the manifest's harnesses.
    #[schemars(with = "Option<Vec<super::schema::Harness>>")]
    pub harnesses: Option<Vec<Name>>,
    /// The manifest's directory, against which a relative `command` is resolved.
    #[serde(skip)]
    pub(super) base_directory: PathBuf,
}

/// The transport of an MCP server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum TransportKind {
    /// The standard streams of a local process.
    Stdio,
    /// Streamable HTTP.
    #[serde(alias = "streamable-http")]
    Http,
    /// The legacy server-sent events.
    Sse,
}

/// The OAuth client with which a harness signs in to a remote server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct OAuthSpec {
    /// The ID of a client that is registered with the authorization server.
    #[serde(alias = "clientId")]
    client_id: Option<String>,
    /// The scopes to request.
    scopes: Vec<String>,
    /// The loopback port of the redirect URI.
    #[serde(alias = "callbackPort")]
    callback_port: Option<NonZeroU16>,
}

/// A check's result, its key, and its failure message, in which `KEY` is replaced by the key.
type Rule = (bool, &'static str, &'static str);

impl ServerSpec {
    /// Validates the server `name` of the manifest `file`. No problem quotes a secret.
    pub(super) fn validate(&self, name: &Name, file: &TomlFile) -> Vec<Diagnostic> {
        let create_diagnostic = |keys: &[&str], message| {
            file.create_diagnostic(&[&["mcp", name.as_str()], keys].concat(), message)
        };
        let rules = self.check_transport().into_iter().chain(self.check_values());
        let mut problems: Vec<_> = (rules.filter(|(is_valid, ..)| !is_valid))
            .map(|(_, key, message)| create_diagnostic(&[key], message.replace("KEY", key)))
            .collect();
        let locate_problem =
            |key: &str, problem| file.locate_problem(&["mcp", name.as_str(), key], problem);
        if let Some(package) = self.to_package()
            && let Err(problem) = package.check()
        {
            problems.push(locate_problem(&package.ecosystem.to_string(), problem));
        }
        for key in self.find_tokens_in_names() {
            let line = match key {
                "bearer" => "bearer = \"API_TOKEN\"",
                "secrets" => "secrets = [\"API_TOKEN\"]",
                _ => "HEADER = \"API_TOKEN\"",
            };
            let message = format!(
                "`{key}` of server `{name}` contains a literal secret in place of a variable's name"
            );
            let hint =
                format!("write `{line}` instead, and export `API_TOKEN` where the harness starts");
            problems.push(create_diagnostic(&[key], message).hint(hint));
        }
        for key in self.find_malformed_references() {
            let message = format!("`{key}` has a `${{` that starts no valid reference");
            let hint = "write `${NAME}` or `${NAME:-default}`, or `$${` for a literal `${`";
            problems.push(create_diagnostic(&[key], message).hint(hint));
        }
        // The messages below quote names, which must be known to be valid first.
        if !problems.is_empty() {
            return problems;
        }
        let mut server = self.to_unsplit_server();
        for leak in secret::find_leaks_in_server(name.as_str(), &server) {
            let keys: &[&str] = match &leak.field {
                ServerField::Command => &["command"],
                ServerField::Argument(_) => &["args"],
                ServerField::Env(key) => &["env", key],
                ServerField::Url => &["url"],
                ServerField::Header(key) => &["headers", key],
            };
            let hint =
                leak.format_hint(|key, value| format!("{} = {value}", toml_edit::Key::new(key)));
            problems.push(create_diagnostic(keys, leak.format_message(name.as_str())).hint(hint));
        }
        if let Err(problem) = self.split_command(&mut server) {
            problems.push(locate_problem("command", problem));
        }
        problems
    }

    /// Finds the keys that take variable names but contain a token.
    fn find_tokens_in_names(&self) -> impl Iterator<Item = &'static str> {
        let names = (self.bearer.iter().map(|name| ("bearer", name)))
            .chain(self.secrets.iter().map(|name| ("secrets", name)))
            .chain(self.secret_headers.values().map(|name| ("secret-headers", name)));
        names.filter(|(_, name)| secret::resembles_token(name)).map(|(key, _)| key)
    }

    /// Finds the keys whose text is not a valid [`Template`].
    fn find_malformed_references(&self) -> impl Iterator<Item = &'static str> {
        let texts = (self.command.iter().map(|text| ("command", text)))
            .chain(self.args.iter().map(|text| ("args", text)))
            .chain(self.env.values().map(|text| ("env", text)))
            .chain(self.cwd.iter().map(|text| ("cwd", text)))
            .chain(self.url.iter().map(|text| ("url", text)))
            .chain(self.headers.values().map(|text| ("headers", text)));
        texts.filter(|(_, text)| Template::parse(text).is_none()).map(|(key, _)| key)
    }

    /// Checks that the keys that are set belong to one transport.
    fn check_transport(&self) -> [Rule; 17] {
        let program_count = [&self.command, &self.npm, &self.pypi].into_iter().flatten().count();
        let check_local_key = |key, is_unset: bool| {
            (is_unset || self.url.is_none(), key, "`KEY` is valid with `command`, not with `url`")
        };
        let check_remote_key = |key, is_unset: bool| {
            (is_unset || program_count == 0, key, "`KEY` is valid with `url`, not with `command`")
        };
        let has_one_transport = program_count + usize::from(self.url.is_some()) == 1;
        [
            (
                has_one_transport,
                "",
                "a server needs exactly one of `command`, `npm`, `pypi` and `url`",
            ),
            (self.command.as_deref().map(str::trim) != Some(""), "command", "`KEY` is empty"),
            (
                self.bin.is_none() || self.to_package().is_some(),
                "bin",
                "`KEY` requires `npm` or `pypi`",
            ),
            (
                self.install_scripts.is_empty() || self.npm.is_some(),
                "install-scripts",
                "`KEY` requires `npm`",
            ),
            check_local_key("args", self.args.is_empty()),
            check_local_key("env", self.env.is_empty()),
            check_local_key("secrets", self.secrets.is_empty()),
            check_local_key("permissions", self.permissions.is_none()),
            check_local_key("hosts", self.hosts.is_none()),
            check_local_key("lazy", self.lazy != Some(true)),
            check_local_key("shared", !self.shared),
            check_local_key("cwd", self.cwd.is_none()),
            (
                self.transport
                    .is_none_or(|kind| (kind == TransportKind::Stdio) == self.url.is_none()),
                "transport",
                "`KEY` must be `stdio` with `command`, and `http` or `sse` with `url`",
            ),
            check_remote_key("oauth", self.oauth.is_none()),
            check_remote_key("bearer", self.bearer.is_none()),
            check_remote_key("headers", self.headers.is_empty()),
            check_remote_key("secret-headers", self.secret_headers.is_empty()),
        ]
    }

    /// Checks the value of each key.
    fn check_values(&self) -> [Rule; 12] {
        let name_message = "`KEY` takes names of environment variables: letters, digits and `_`";
        let address_message = "`KEY` is not an `https://` or `http://` address";
        let header_message = "`KEY` has a name or value that HTTP does not allow";
        let is_name = |name: &String| Variable::is_name(name);
        let is_disjoint = !self.secrets.iter().any(|name| self.env.contains_key(name));
        let mut texts =
            self.command.iter().chain(&self.args).chain(self.env.values()).chain(&self.cwd);
        [
            (
                !self.launcher || self.oauth.is_none(),
                "oauth",
                "`KEY` cannot be combined with `launcher`: only a harness signs in",
            ),
            (self.timeout != Some(0), "timeout", "`KEY` must be at least 1 second"),
            (
                self.tools.is_none() || self.exclude_tools.is_empty(),
                "exclude-tools",
                "`KEY` cannot be combined with `tools`: remove those tools from `tools` instead",
            ),
            (self.env.keys().all(is_name), "env", name_message),
            (self.secrets.iter().all(is_name), "secrets", name_message),
            (self.bearer.iter().all(is_name), "bearer", name_message),
            (self.secret_headers.values().all(is_name), "secret-headers", name_message),
            (is_disjoint, "secrets", "a name is in both `env` and `KEY`"),
            (self.url.as_deref().is_none_or(is_http_url), "url", address_message),
            (self.headers.iter().all(is_header), "headers", header_message),
            (self.secret_headers.iter().all(is_header), "secret-headers", header_message),
            (
                !texts.any(|text| text.contains('\0')),
                "",
                "a program's arguments and environment cannot contain a NUL character",
            ),
        ]
    }

    /// Sets `launcher` if the server references a variable for which `has_command` returns `true`.
    pub(super) fn infer_launcher(&mut self, has_command: impl Fn(&str) -> bool) {
        let is_match = |piece: &Piece| matches!(piece, Piece::Variable(variable) if has_command(&variable.name));
        self.launcher |=
            self.oauth.is_none() && self.to_unsplit_server().iter_pieces().any(is_match);
    }

    /// Converts a server that has passed [`validate`](Self::validate).
    pub fn to_server(&self) -> Server {
        let mut server = self.to_unsplit_server();
        // `validate` has reported a command that cannot be split.
        let _ = self.split_command(&mut server);
        if let (Some(package), Transport::Stdio { command, .. }) =
            (&server.options.launch.package, &mut server.transport)
        {
            *command = Template::literal(package.to_string());
        }
        server
    }

    fn split_command(&self, server: &mut Server) -> Result<(), Diagnostic> {
        server.split_command(|path| self.base_directory.join(path.to_string()).is_file())
    }

    fn to_unsplit_server(&self) -> Server {
        let create_secret = |name: &String| Piece::Variable(Variable::secret(name));
        let parse_template =
            |text: &String| Template::parse(text).unwrap_or_else(|| Template::literal(text));
        let parse_path = |text: &String| match text.strip_prefix("~/") {
            Some(rest) => parse_template(&format!("${{HOME}}/{rest}")),
            None => parse_template(text),
        };
        let parse_entry = |(name, value): (&String, &String)| (name.clone(), parse_template(value));
        let transport = match &self.url {
            Some(url) => {
                let bearer = self.bearer.iter().map(|name| {
                    (
                        "Authorization".to_owned(),
                        Template(vec![Piece::Literal("Bearer ".into()), create_secret(name)]),
                    )
                });
                let secrets = self
                    .secret_headers
                    .iter()
                    .map(|(key, name)| (key.clone(), Template(vec![create_secret(name)])));
                let headers =
                    bearer.chain(self.headers.iter().map(parse_entry)).chain(secrets).collect();
                let sse = self.transport == Some(TransportKind::Sse);
                Transport::Http { url: parse_template(url), headers, sse }
            }
            None => {
                let secrets = self
                    .secrets
                    .iter()
                    .map(|name| (name.clone(), Template(vec![create_secret(name)])));
                Transport::Stdio {
                    command: self.command.as_ref().map(parse_path).unwrap_or_default(),
                    args: self.args.iter().map(parse_template).collect(),
                    env: self.env.iter().map(parse_entry).chain(secrets).collect(),
                    cwd: self.cwd.as_ref().map(parse_path),
                }
            }
        };
        let tools = match &self.tools {
            Some(tools) => ToolFilter::Only(tools.clone()),
            None if self.exclude_tools.is_empty() => ToolFilter::All,
            None => ToolFilter::Except(self.exclude_tools.clone()),
        };
        let OAuthSpec { client_id, scopes, callback_port } = self.oauth.clone().unwrap_or_default();
        let options = ServerOptions {
            timeout_ms: self.timeout.map(|seconds| u64::from(seconds) * 1000),
            oauth: OAuthClient { client_id, scopes, callback_port: callback_port.map(u16::from) },
            requires_launcher: self.launcher,
            launch: self.to_launch_options(),
            ..ServerOptions::default()
        };
        let confinement =
            self.permissions.clone().or_else(|| self.hosts.is_some().then(Permissions::new));
        Server { transport, tools, confinement, options }
    }

    fn to_launch_options(&self) -> LaunchOptions {
        let package = self.to_package();
        let lazy = self.lazy.unwrap_or(package.is_some());
        LaunchOptions {
            package,
            pin: None,
            hosts: self.hosts.clone(),
            inherits_hosts: self.inherits_hosts,
            lazy,
            shared: self.shared,
        }
    }

    /// Returns the registry package of a locked server.
    pub fn to_package(&self) -> Option<ServerPackage> {
        let requirements = [(Ecosystem::Npm, &self.npm), (Ecosystem::Pypi, &self.pypi)];
        requirements.into_iter().find_map(|(ecosystem, requirement)| {
            let requirement = requirement.as_deref()?.trim().to_owned();
            Some(ServerPackage { ecosystem, requirement, bin: self.bin.clone() })
        })
    }
}

/// Returns `true` if `text` is an HTTP URL, or can be one after its references are expanded.
fn is_http_url(text: &str) -> bool {
    match Template::parse(text).unwrap_or_default().0.as_slice() {
        [Piece::Literal(url)] => {
            url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
        }
        [Piece::Literal(start), ..] => {
            start.starts_with("https://") || start.starts_with("http://")
        }
        _ => true,
    }
}

fn is_header((name, value): (&String, &String)) -> bool {
    ureq::http::HeaderName::try_from(name).is_ok()
        && ureq::http::HeaderValue::try_from(value).is_ok()
}
