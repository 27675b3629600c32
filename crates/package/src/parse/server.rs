//! Reads MCP servers in the JSON schema that Claude Code and most other harnesses share.

use std::path::Path;

use diagnostics::Diagnostic;
use protocol::RelPath;

use super::{server_options, slugify_name, to_text};
use crate::{
    Body, Component, Name, Piece, Plugin, Server, Template, Transport, Variable, secret,
    syntax::Node, tree::SourceDir,
};

/// The `${...}` references that a format expands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expansion {
    /// `${NAME}`, `${NAME:-default}`, `${user_config.KEY}` and the plugin's two directories.
    Claude,
    /// The references of Claude Code, and `${{ secrets.NAME }}`.
    Copilot,
    /// `${NAME}`, `${NAME:-default}`, `${extensionPath}`, `${workspacePath}` and `${/}`.
    Gemini,
    /// Only `${PLUGIN_ROOT}` and `${PLUGIN_DATA}`.
    AgentPlugin,
    /// No references.
    None,
}

impl Expansion {
    /// Returns the harness that the format belongs to.
    fn get_harness(self) -> Option<&'static str> {
        match self {
            Self::Claude => Some("claude-code"),
            Self::Copilot => Some("copilot"),
            Self::Gemini => Some("gemini"),
            Self::AgentPlugin | Self::None => None,
        }
    }
}

/// Variables that contain paths or session settings, and so are not secrets.
const PUBLIC_VARIABLES: &[&str] =
    &["HOME", "PATH", "PWD", "USER", "LANG", "TMPDIR", "CLAUDE_PROJECT_DIR"];

/// Lists the servers in `servers`: a map by name, at the top level or under `mcpServers`.
pub(crate) fn list_entries(servers: Node<'_>) -> Result<Vec<Node<'_>>, Diagnostic> {
    let is_server = |node: &Node<'_>| node.get("command").or(node.get("url")).is_some();
    let wrapper =
        servers.get("mcpServers").or(servers.get("servers").filter(|node| !is_server(node)));
    let mut entries = wrapper.unwrap_or(servers).entries()?;
    entries.retain(|node| node.key != "$schema");
    Ok(entries)
}

/// Reads the server `node`, which is named by its key.
pub(crate) fn read(node: Node<'_>, expansion: Expansion) -> Result<Component, Diagnostic> {
    node.entries()?;
    let mut remarks = Vec::new();
    let name = Name::new(node.key).or_else(|_| slugify_name(node.key, node, &mut remarks))?;
    let kind = node.get("type").map(Node::as_str).transpose()?;
    let default_kind =
        if node.get("url").or(node.get("httpUrl")).is_some() { "http" } else { "stdio" };
    let (transport, transport_keys): (_, &[&str]) = match kind.unwrap_or(default_kind) {
        "stdio" | "local" => (read_stdio(node, expansion)?, &["command", "args", "env", "cwd"]),
        "http" | "streamable-http" | "streamableHttp" | "sse" => (
            read_http(node, kind == Some("sse"), expansion)?,
            &["url", "httpUrl", "headers", "oauth", "headersHelper"],
        ),
        other => {
            let error =
                node.require("type")?.error(format!("the transport `{other}` is not supported"));
            return Err(error.hint("use `stdio`, `http` or `sse`"));
        }
    };
    let tools = server_options::read_filter(node)?;
    let options =
        server_options::read(node, transport_keys, expansion.get_harness(), &mut remarks)?;
    let server = Server { tools, options, ..Server::new(transport) };
    Ok(Component { remarks, ..Component::new(name, Body::Mcp(Box::new(server))) })
}

/// Splits the command line of a server in the package `files`, and rejects a literal secret.
pub(crate) fn normalize_and_check_server(
    component: &mut Component,
    files: &SourceDir,
) -> Result<(), Diagnostic> {
    let Body::Mcp(server) = &mut component.body else { return Ok(()) };
    server.split_command(|path| match path.0.as_slice() {
        [Piece::Literal(path)] if Path::new(path).is_absolute() => Path::new(path).is_file(),
        [Piece::Literal(path)] | [Piece::PackageRoot, Piece::Literal(path)] => {
            let path = path.trim_start_matches("./").trim_start_matches('/');
            RelPath::new(path).is_ok() && files.is_file(path)
        }
        _ => false,
    })?;
    secret::check_server(component.name.as_str(), server)
}

fn read_stdio(node: Node<'_>, expansion: Expansion) -> Result<Transport, Diagnostic> {
    let command = node.require("command").map_err(|error| error.hint("set `command` or `url`"))?;
    if command.as_str()?.trim().is_empty() {
        return Err(command.error("`command` is empty"));
    }
    let args = node.get("args").map(Node::items).transpose()?.unwrap_or_default();
    let is_variable = |key: &str| !key.is_empty() && !key.contains(['=', '\0']);
    Ok(Transport::Stdio {
        command: read_template(command, expansion)?,
        args: args
            .into_iter()
            .map(|arg| read_template(arg, expansion))
            .collect::<Result<_, _>>()?,
        env: read_pairs(node.get("env"), is_variable, expansion)?,
        cwd: node.get("cwd").map(|cwd| read_template(cwd, expansion)).transpose()?,
    })
}

fn read_http(node: Node<'_>, sse: bool, expansion: Expansion) -> Result<Transport, Diagnostic> {
    let expansion = if expansion == Expansion::AgentPlugin { Expansion::None } else { expansion };
    let url_node = node.get("httpUrl").map_or_else(|| node.require("url"), Ok)?;
    let url = read_template(url_node, expansion)?;
    let is_valid = match url.0.as_slice() {
        [Piece::Literal(text)] => url::Url::parse(text).is_ok() && text.starts_with("http"),
        [Piece::Literal(start), ..] => start.starts_with("http"),
        pieces => !pieces.is_empty(),
    };
    if !is_valid {
        return Err(url_node.error("`url` is not an `http` or `https` address"));
    }
    let is_token =
        |key: &str| !key.is_empty() && key.bytes().all(|b| b.is_ascii_graphic() && b != b':');
    let headers = read_pairs(node.get("headers"), is_token, expansion)?;
    let has_newline =
        |value: &Node<'_>| value.as_str().is_ok_and(|text| text.contains(['\r', '\n']));
    let values = node.get("headers").map(Node::entries).transpose()?.unwrap_or_default();
    match values.into_iter().find(has_newline) {
        Some(value) => Err(value.error("a header cannot contain a line break")),
        None => Ok(Transport::Http { url, headers, sse }),
    }
}

fn read_pairs(
    node: Option<Node<'_>>,
    is_key: impl Fn(&str) -> bool,
    expansion: Expansion,
) -> Result<Vec<(String, Template)>, Diagnostic> {
    let parse_pair = |member: Node<'_>| match is_key(member.key) {
        true => Ok((member.key.to_owned(), read_template(member, expansion)?)),
        false => Err(member.error(format!("`{}` cannot be used as a name here", member.key))),
    };
    node.map(Node::entries).transpose()?.unwrap_or_default().into_iter().map(parse_pair).collect()
}

fn read_template(node: Node<'_>, expansion: Expansion) -> Result<Template, Diagnostic> {
    if node.value.is_number() || node.value.is_boolean() {
        return Ok(Template::literal(to_text(node.value)));
    }
    match node.as_str()? {
        text if text.contains('\0') => Err(node.error("the text contains a NUL character")),
        text => Ok(expand(text, expansion)),
    }
}

impl Template {
    /// Parses manifest text: `${NAME}` and `${NAME:-default}` are references, and `$${` is a literal `${`.
    ///
    /// Returns `None` if a `${` starts no valid reference.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut template, mut rest) = (Self::default(), text);
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                template.push(Piece::Literal(format!("{before}${{")));
                rest = after;
                continue;
            }
            let (inner, after) = after.split_once('}').filter(|pair| !pair.0.contains("${"))?;
            if !before.is_empty() {
                template.push(Piece::Literal(before.to_owned()));
            }
            template.push(match inner.split_once(":-") {
                Some((name, default)) => parse_variable(name, Some(default))?,
                None => parse_variable(inner.strip_prefix("env:").unwrap_or(inner), None)?,
            });
            rest = after;
        }
        if !rest.is_empty() || template.0.is_empty() {
            template.push(Piece::Literal(rest.to_owned()));
        }
        Some(template)
    }
}

/// Splits `text` at the references that `expansion` expands.
pub(crate) fn expand(text: &str, expansion: Expansion) -> Template {
    let mut parts = text.split("${");
    let (mut pieces, mut literal) = (Vec::new(), parts.next().unwrap_or_default().to_owned());
    for part in parts {
        let closing_delimiter = if part.starts_with('{') { "}}" } else { "}" };
        match part
            .split_once(closing_delimiter)
            .and_then(|(inner, rest)| Some((parse_reference(inner, expansion)?, rest)))
        {
            Some((Piece::Literal(text), rest)) => literal.extend([text.as_str(), rest]),
            Some((piece, rest)) => {
                pieces.push(Piece::Literal(std::mem::replace(&mut literal, rest.to_owned())));
                pieces.push(piece);
            }
            None => literal.extend(["${", part]),
        }
    }
    pieces.push(Piece::Literal(literal));
    if pieces.len() > 1 {
        pieces.retain(|piece| !matches!(piece, Piece::Literal(text) if text.is_empty()));
    }
    Template(pieces)
}

fn parse_reference(inner: &str, expansion: Expansion) -> Option<Piece> {
    match (expansion, inner) {
        (Expansion::None, _) => None,
        (_, "PLUGIN_ROOT") => Some(Piece::PackageRoot),
        (_, "PLUGIN_DATA") => Some(Piece::PackageData),
        (Expansion::AgentPlugin, _) => None,
        (Expansion::Gemini, "extensionPath") => Some(Piece::PackageRoot),
        (Expansion::Gemini, "workspacePath") => parse_variable("PWD", Some(".")),
        (Expansion::Gemini, "/" | "pathSeparator") => Some(Piece::Literal("/".into())),
        (_, "CLAUDE_PLUGIN_ROOT") => Some(Piece::PackageRoot),
        (_, "CLAUDE_PLUGIN_DATA") => Some(Piece::PackageData),
        (Expansion::Copilot, _) if inner.starts_with('{') => {
            parse_variable(inner[1..].trim().split_once('.')?.1, None)
        }
        _ => match (inner.strip_prefix("user_config."), inner.split_once(":-")) {
            (Some(key), _) => parse_variable(&Plugin::format_option_variable(key), None),
            (None, Some(("CLAUDE_PLUGIN_ROOT", _))) => Some(Piece::PackageRoot),
            (None, Some((name, default))) => parse_variable(name, Some(default)),
            (None, None) => parse_variable(inner.strip_prefix("env:").unwrap_or(inner), None),
        },
    }
}

fn parse_variable(name: &str, default: Option<&str>) -> Option<Piece> {
    let variable = Variable {
        name: name.to_owned(),
        default: default.map(str::to_owned),
        secret: !PUBLIC_VARIABLES.contains(&name),
    };
    Variable::is_name(name).then_some(Piece::Variable(variable))
}
