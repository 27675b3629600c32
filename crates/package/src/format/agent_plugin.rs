//! Reads Agent Plugins 1.0.0: a `plugin.json`, skills one level deep, and an `mcp.json`.

use diagnostics::Diagnostic;

use super::{find_manifest, plugin, read_metadata, validation::is_identifier};
use crate::{
    Body, Component, LoadError, Piece, Template, Transport,
    collect::{PackageScope, skills},
    parse::server::{self, Expansion},
    syntax::{Document, Node},
    tree::join,
};

const MANIFEST_FILE: &str = "plugin.json";
const SERVERS_FILE: &str = "mcp.json";
const SCHEMA_URL_PREFIX: &str = "https://agent-plugins.org/schemas/";

const KNOWN_KEYS: &[&str] = &[
    "$schema",
    "name",
    "version",
    "description",
    "author",
    "homepage",
    "repository",
    "license",
    "keywords",
    "extensions",
];

/// Returns `true` for an Agent Plugin. A Claude Code manifest supports more features, so it takes
/// precedence.
pub(super) fn detect(scope: &PackageScope<'_>) -> bool {
    let has_schema_url = |document: Document| {
        document.root().get_str("$schema").is_some_and(|url| url.starts_with(SCHEMA_URL_PREFIX))
    };
    find_manifest(scope, MANIFEST_FILE).is_some_and(|path| path == MANIFEST_FILE)
        && scope.files.read_json(MANIFEST_FILE).is_ok_and(has_schema_url)
}

pub(crate) fn read(scope: &mut PackageScope<'_>) -> Result<(), LoadError> {
    let manifest = scope.files.read_json(MANIFEST_FILE)?;
    let root = manifest.root();
    check_version(root.require("$schema")?)?;
    let name = root.require("name")?;
    if !is_valid_name(name.as_str()?) {
        let error = name.error(format!("`{}` is not a valid plugin name", name.as_str()?));
        return Err(error
            .hint("use up to 64 of `a-z`, `0-9`, and single `.` or `-` between them")
            .into());
    }
    read_metadata(scope, &manifest);
    scope.package.diagnostics.extend(root.check_manifest_keys(KNOWN_KEYS, &[]));
    let subdirs = scope.files.list("skills")?.into_iter().filter(|entry| entry.is_dir);
    let dirs: Vec<_> = subdirs.map(|entry| join("skills", &entry.name)).collect();
    skills::add_skills(scope, &dirs);
    for extension in root.get("extensions").map(Node::entries).transpose()?.unwrap_or_default() {
        if !plugin::add_listed_components(scope, extension) {
            scope.report(extension.to_unsupported_remark());
        }
    }
    for dir in ["agents", "commands", "hooks"] {
        if scope.files.is_dir(dir) && root.get("extensions").is_none() {
            scope.report_unsupported_content(
                dir,
                "anything but skills and MCP servers in an Agent Plugin",
            );
        }
    }
    if scope.files.is_file(SERVERS_FILE) {
        let result = add_servers(scope);
        scope.ok_or_report(result);
    } else if scope.files.is_file(".mcp.json") {
        plugin::add_servers(scope, ".mcp.json");
    }
    Ok(())
}

fn check_version(schema: Node<'_>) -> Result<(), Diagnostic> {
    let url = schema.as_str()?;
    match url.strip_prefix(SCHEMA_URL_PREFIX) {
        Some(rest) if rest.starts_with("1.") => Ok(()),
        _ => {
            Err(schema
                .error(format!("only version 1 of Agent Plugins is supported, not `{url:.80}`")))
        }
    }
}

/// Returns `true` if `name` is at most 64 characters of lower-case words joined by `.` or `-`.
pub(super) fn is_valid_name(name: &str) -> bool {
    let is_lower = is_identifier(name, ".-") && !name.contains(char::is_uppercase);
    let has_double_separator = name.contains("--") || name.contains("..");
    name.len() <= 64 && is_lower && !name.ends_with(['.', '-']) && !has_double_separator
}

fn add_servers(scope: &mut PackageScope<'_>) -> Result<(), Diagnostic> {
    let file = scope.files.read_json(SERVERS_FILE)?;
    check_version(file.root().require("$schema")?)?;
    for node in file.root().require("mcpServers")?.entries()? {
        scope.add_server(SERVERS_FILE, node, read_server(node));
    }
    Ok(())
}

fn read_server(node: Node<'_>) -> Result<Component, Diagnostic> {
    node.require("type")?;
    let mut component = server::read(node, Expansion::AgentPlugin)?;
    let Body::Mcp(server) = &mut component.body else { return Ok(component) };
    match &mut server.transport {
        Transport::Http { .. } => check_url(node.require("url")?)?,
        Transport::Stdio { command, env, cwd, .. } => {
            *command = parse_command(node.require("command")?)?;
            *cwd = Some(node.get("cwd").map_or(Ok(Template(vec![Piece::PackageRoot])), parse_cwd)?);
            for (name, piece) in
                [("PLUGIN_ROOT", Piece::PackageRoot), ("PLUGIN_DATA", Piece::PackageData)]
            {
                env.retain(|(key, _)| key != name);
                env.push((name.to_owned(), Template(vec![piece])));
            }
        }
    }
    Ok(component)
}

fn check_url(node: Node<'_>) -> Result<(), Diagnostic> {
    let url = url::Url::parse(node.as_str()?).map_err(|error| node.error(error.to_string()))?;
    let is_loopback = match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    };
    let is_secure = url.scheme() == "https" || is_loopback;
    is_secure
        .then_some(())
        .ok_or_else(|| node.error("`url` must use `https`, unless its host is a loopback address"))
}

/// Parses a bare command name or a `./path` in the plugin, without expanding variables.
fn parse_command(node: Node<'_>) -> Result<Template, Diagnostic> {
    match node.as_str()? {
        name if !name.contains('/') => Ok(Template::literal(name)),
        path if path.starts_with("./") => resolve_in_root(node, &path[1..]),
        _ => Err(node.error("`command` must be a bare name, or a path that starts with `./`")),
    }
}

fn parse_cwd(node: Node<'_>) -> Result<Template, Diagnostic> {
    let text = node.as_str()?;
    match text.strip_prefix('.').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        Some(rest) => resolve_in_root(node, rest),
        None if text.starts_with("${PLUGIN_") && !has_parent_segment(text) => {
            Ok(server::expand(text, Expansion::AgentPlugin))
        }
        None => {
            Err(node.error("`cwd` must stay inside `./`, `${PLUGIN_ROOT}` or `${PLUGIN_DATA}`"))
        }
    }
}

fn resolve_in_root(node: Node<'_>, rest: &str) -> Result<Template, Diagnostic> {
    if has_parent_segment(rest) {
        return Err(node.error(format!("`{}` resolves outside the plugin", node.key)));
    }
    Ok(Template(vec![Piece::PackageRoot, Piece::Literal(rest.to_owned())]))
}

fn has_parent_segment(path: &str) -> bool {
    path.split('/').any(|segment| segment == "..")
}
