//! Renders an MCP server's entry, with secrets as references and literal text unexpanded.

use package::{LaunchOptions, OAuthClient, Piece, Server, Template, Transport, Variable};
use serde_json::{Map, Value};

use super::{RenderContext, Skip, standalone_server};
use crate::{Inherits, References, Scope, ServerDialect};

/// The program that starts servers which a harness cannot start itself.
pub const LAUNCHER: &str = "providerctl";

/// Variables that the launcher needs to find the approvals and the keyring.
const LAUNCHER_VARIABLES: [&str; 6] = [
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
];

/// A server's value in a harness's map of servers.
pub(crate) struct Definition {
    pub(crate) fields: Map<String, Value>,
    /// `true` if the entry calls the launcher.
    pub(crate) uses_launcher: bool,
}

/// The command line and environment of a local server, in the harness's syntax.
#[derive(Default)]
struct LocalServer {
    argv: Vec<String>,
    env: Map<String, Value>,
    inherited_vars: Vec<String>,
}

pub(crate) fn render_server(
    server: &Server,
    require_launcher: bool,
    context: &mut RenderContext,
) -> Result<Definition, Skip> {
    let dialect = &context.layout.dialect.server;
    if server.options.disabled && dialect.options.enabled.is_none() {
        return Err(Skip::new("would enable it, although its package disables it"));
    }
    let require_launcher = require_launcher || server.options.requires_launcher;
    match &server.transport {
        Transport::Stdio { command, args, env, cwd } => {
            let iter_argv = || std::iter::once(command).chain(args);
            let is_plain = !require_launcher
                && server.confinement.is_none()
                && server.options.launch == LaunchOptions::default()
                && cwd.is_none()
                && context.root.is_none();
            let direct_transport =
                is_plain.then(|| build_direct_server(iter_argv(), env, dialect)).flatten();
            let direct_transport = direct_transport.or_else(|| {
                context
                    .is_standalone
                    .then(|| build_standalone_server(server, env, cwd.as_ref(), context))
            });
            let uses_launcher = direct_transport.is_none();
            let local_transport = direct_transport.unwrap_or_else(|| {
                build_launcher_call(
                    iter_argv().chain(env.iter().map(|(_, value)| value)).chain(cwd),
                    context,
                )
            });
            Ok(Definition { fields: local_transport.into_fields(dialect), uses_launcher })
        }
        Transport::Http { url, headers, .. }
            if needs_bridge(server, dialect) && !context.is_standalone =>
        {
            let templates = headers.iter().map(|(_, value)| value).chain([url]);
            let fields = build_launcher_call(templates, context).into_fields(dialect);
            Ok(Definition { fields, uses_launcher: true })
        }
        Transport::Http { url, headers, sse } => {
            if needs_bridge(server, dialect) {
                record_lost_secret_sources(server, context);
            }
            let fields = render_remote_server(url, headers, *sse, context)?;
            Ok(Definition { fields, uses_launcher: false })
        }
    }
}

/// Builds the local `server`, which would otherwise start through the launcher.
fn build_standalone_server(
    server: &Server,
    env: &[(String, Template)],
    cwd: Option<&Template>,
    context: &mut RenderContext,
) -> LocalServer {
    record_lost_secret_sources(server, context);
    let argv = standalone_server::build_argv(server, context);
    let is_plain = cwd.is_none() && context.root.is_none();
    let direct_transport =
        is_plain.then(|| build_direct_server(argv.iter(), env, &context.layout.dialect.server));
    direct_transport.flatten().unwrap_or_else(|| {
        let templates = argv.iter().chain(env.iter().map(|(_, value)| value)).chain(cwd);
        let local_transport = build_launcher_call(templates, context);
        let argv = standalone_server::build_shell_command(&argv, env, cwd, context);
        LocalServer { argv, ..local_transport }
    })
}

/// Returns `true` if the entry `definition` is shell text that replaces the launcher.
pub(crate) fn is_standalone_script(definition: &Value) -> bool {
    let script = definition["args"][1].as_str().unwrap_or_default();
    definition["command"] == "sh" && script.starts_with("eval ") && script.contains("exec \"$''@\"")
}

fn record_lost_secret_sources(server: &Server, context: &mut RenderContext) {
    for piece in server.iter_pieces() {
        if let Piece::Variable(Variable { name, secret: true, .. }) = piece {
            context.record_loss(format!(
                "takes `{name}` only from the environment without providerctl"
            ));
        }
    }
}

/// Returns `true` if the harness must connect to the remote `server` through the launcher.
fn needs_bridge(server: &Server, dialect: &ServerDialect) -> bool {
    // A secret could corrupt the config, as in `build_direct_server`. The launcher cannot perform
    // an OAuth sign-in.
    let is_unsafe = dialect.references == References::BraceEnv
        && server.iter_pieces().any(is_secret)
        && server.options.oauth == OAuthClient::default();
    server.options.requires_launcher || is_unsafe
}

fn build_direct_server<'a>(
    argv: impl Iterator<Item = &'a Template>,
    env: &[(String, Template)],
    dialect: &ServerDialect,
) -> Option<LocalServer> {
    let references = dialect.references;
    // `{env:V}` is substituted before the config is parsed, so a `"` or `\` in a secret would corrupt it.
    let substitutes_unescaped = references == References::BraceEnv;
    let render_value = |template: &Template| {
        render_template(template, references)
            .filter(|_| !(substitutes_unescaped && template.0.iter().any(is_secret)))
    };
    let render_argument = |template: &Template| match references {
        // The harness that expands only values also expands a leading `~` in arguments.
        References::ValuesOnly => {
            render_template(template, References::Literal).filter(|text| !text.starts_with('~'))
        }
        _ => render_value(template),
    };
    let argv = argv.map(render_argument).collect::<Option<_>>()?;
    let avoids_references = substitutes_unescaped || references == References::Literal;
    let mut local_server = LocalServer { argv, ..LocalServer::default() };
    for (key, value) in env {
        let is_passed_through = as_single_variable(&value.0) == Some(key);
        if is_passed_through && avoids_references && dialect.inherits == Inherits::All {
            continue;
        }
        if is_passed_through && references == References::ByName {
            local_server.inherited_vars.push(key.clone());
        } else {
            let value = render_value(value).filter(|_| is_inert(key, references))?;
            local_server.env.insert(key.clone(), value.into());
        }
    }
    Some(local_server)
}

fn build_launcher_call<'a>(
    templates: impl Iterator<Item = &'a Template>,
    context: &mut RenderContext,
) -> LocalServer {
    let dialect = &context.layout.dialect.server;
    let scope_flag = (context.scope == Scope::User).then_some("--global");
    let argv =
        [LAUNCHER, "mcp", "run"].into_iter().chain(scope_flag).chain([context.name.as_str()]);
    let mut local_server =
        LocalServer { argv: argv.map(str::to_owned).collect(), ..LocalServer::default() };
    let mut names: Vec<&str> = match dialect.inherits {
        Inherits::All => return local_server,
        Inherits::NoSecrets => Vec::new(),
        Inherits::Basics if context.is_standalone => Vec::new(),
        Inherits::Basics => LAUNCHER_VARIABLES.into(),
    };
    names.extend(templates.flat_map(|template| &template.0).filter_map(|piece| match piece {
        Piece::Variable(variable) => Some(variable.name.as_str()),
        _ => None,
    }));
    names.sort_unstable();
    names.dedup();
    for name in names {
        if dialect.references == References::ByName {
            local_server.inherited_vars.push(name.into());
        } else if let Some(reference) = format_optional_reference(name, dialect.references) {
            local_server.env.insert(name.into(), reference.into());
        } else if context.is_standalone {
            context.record_loss(format!("cannot pass `{name}` to a server without providerctl"));
        } else if !LAUNCHER_VARIABLES.contains(&name) {
            context.record_loss(format!(
                "passes no variable to a server, so store `{name}` with `{LAUNCHER} secret set`"
            ));
        }
    }
    local_server
}

/// Formats a reference to `name` that expands to an empty string if the variable is unset.
fn format_optional_reference(name: &str, references: References) -> Option<String> {
    let default = (references == References::Braced).then(String::new);
    format_reference(&Variable { default, ..Variable::secret(name) }, references)
}

impl LocalServer {
    fn into_fields(self, dialect: &ServerDialect) -> Map<String, Value> {
        let mut fields = new_typed_map(dialect, dialect.stdio_type.as_deref());
        if dialect.command_list {
            fields.insert("command".into(), self.argv.into());
        } else {
            let mut argv = self.argv.into_iter();
            fields.insert("command".into(), argv.next().into());
            fields.insert("args".into(), argv.collect());
        }
        insert_map(&mut fields, &dialect.env_key, self.env);
        if !self.inherited_vars.is_empty() {
            fields.insert("env_vars".into(), self.inherited_vars.into());
        }
        fields
    }
}

fn render_remote_server(
    url: &Template,
    headers: &[(String, Template)],
    is_sse: bool,
    context: &mut RenderContext,
) -> Result<Map<String, Value>, Skip> {
    let dialect = &context.layout.dialect.server;
    if is_sse && dialect.sse_type.is_none() {
        return Err(Skip::new("cannot reach a server that uses server-sent events"));
    }
    let mut fields = new_typed_map(
        dialect,
        if is_sse { &dialect.sse_type } else { &dialect.http_type }.as_deref(),
    );
    let references = dialect.references;
    let url_references =
        if references == References::ValuesOnly { References::Literal } else { references };
    let url_key = dialect.sse_url_key.as_ref().filter(|_| is_sse).unwrap_or(&dialect.url_key);
    fields.insert(
        url_key.clone(),
        render_remote_value(url, url_references, "its URL", context)?.into(),
    );
    let (mut rendered_headers, mut header_variables) = (Map::new(), Map::new());
    for (name, value) in headers {
        let is_by_name = dialect.references == References::ByName;
        if let Some((key, variable)) =
            dialect.get_bearer_key().zip(find_bearer_variable(name, value))
        {
            fields.insert(key.into(), variable.as_str().into());
        } else if let Some(variable) = as_single_variable(&value.0).filter(|_| is_by_name) {
            header_variables.insert(name.clone(), variable.as_str().into());
        } else {
            let part = format!("the header `{name}`");
            render_remote_value(&Template::literal(name), references, &part, context)?;
            rendered_headers.insert(
                name.clone(),
                render_remote_value(value, references, &part, context)?.into(),
            );
        }
    }
    insert_map(&mut fields, &dialect.headers_key, rendered_headers);
    insert_map(&mut fields, "env_http_headers", header_variables);
    Ok(fields)
}

/// Renders a remote server's `template`. The harness connects to it directly, so an
/// unsupported reference is replaced by its default.
fn render_remote_value(
    template: &Template,
    references: References,
    part: &str,
    context: &mut RenderContext,
) -> Result<String, Skip> {
    let mut pieces = template.0.clone();
    for piece in &mut pieces {
        let Piece::Variable(variable) = piece else { continue };
        if format_reference(variable, references).is_some() {
            continue;
        }
        let name = &variable.name;
        let Some(default) = variable.default.take() else {
            return Err(Skip::new(format!("cannot refer to `{name}` in {part}")));
        };
        // These references expand to an empty string when unset, which equals an empty default.
        if default.is_empty() && format_reference(variable, references).is_some() {
            continue;
        }
        context.record_loss(format!("always uses the default of `{name}` in {part}"));
        *piece = Piece::Literal(default);
    }
    render_template(&Template(pieces), references)
        .ok_or_else(|| Skip::new(format!("would expand the plain text of {part}")))
}

/// Renders `template`, or returns `None` if the harness would interpret the result differently.
fn render_template(template: &Template, references: References) -> Option<String> {
    let (mut text, mut literal_text) = (String::new(), String::new());
    for piece in &template.0 {
        match piece {
            Piece::Literal(part) => {
                text.push_str(part);
                literal_text.push_str(part);
            }
            // A backslash or dollar before a reference would change its meaning.
            Piece::Variable(_) if text.ends_with(['\\', '$']) => return None,
            Piece::Variable(variable) => {
                text.push_str(&format_reference(variable, references)?);
                literal_text.push(' ');
            }
            Piece::PackageRoot | Piece::PackageData => return None,
        }
    }
    is_inert(&literal_text, references).then_some(text)
}

fn format_reference(variable: &Variable, references: References) -> Option<String> {
    let name = &variable.name;
    match (references, &variable.default) {
        (References::Braced | References::Shell, None) => Some(format!("${{{name}}}")),
        (References::Braced | References::Shell, Some(default)) => {
            (!default.contains(['$', '{', '}'])).then(|| format!("${{{name}:-{default}}}"))
        }
        (References::ShellWithoutDefaults | References::ValuesOnly, None) => {
            Some(format!("${{{name}}}"))
        }
        (References::DollarEnv, None) => Some(format!("${{env:{name}}}")),
        (References::BraceEnv, None) => Some(format!("{{env:{name}}}")),
        _ => None,
    }
}

pub(super) fn is_inert(text: &str, references: References) -> bool {
    let starts_name =
        |rest: &str| rest.starts_with(|c: char| c.is_alphanumeric() || "_{".contains(c));
    match references {
        References::Braced | References::DollarEnv => !text.contains("${"),
        References::Shell | References::ShellWithoutDefaults => {
            !text.split('$').skip(1).any(starts_name)
        }
        References::ValuesOnly => {
            let has_escape = text.contains("$$") || text.contains("$!");
            !text.starts_with('!') && !has_escape && is_inert(text, References::Shell)
        }
        References::Unknown => {
            is_inert(text, References::Shell) && is_inert(text, References::BraceEnv)
        }
        References::BraceEnv => !text.contains("{env:") && !text.contains("{file:"),
        References::ByName | References::Literal => true,
    }
}

fn is_secret(piece: &Piece) -> bool {
    matches!(piece, Piece::Variable(variable) if variable.secret)
}

/// Returns the variable name if `pieces` is exactly one variable without a default.
fn as_single_variable(pieces: &[Piece]) -> Option<&String> {
    match pieces {
        [Piece::Variable(Variable { name, default: None, .. })] => Some(name),
        _ => None,
    }
}

fn find_bearer_variable<'a>(header: &str, value: &'a Template) -> Option<&'a String> {
    let (Piece::Literal(scheme), token) = value.0.split_first()? else { return None };
    as_single_variable(token)
        .filter(|_| header.eq_ignore_ascii_case("authorization") && scheme == "Bearer ")
}

fn new_typed_map(dialect: &ServerDialect, kind: Option<&str>) -> Map<String, Value> {
    kind.map(|kind| (dialect.type_key.clone(), kind.into())).into_iter().collect()
}

fn insert_map(fields: &mut Map<String, Value>, key: &str, map: Map<String, Value>) {
    if !map.is_empty() {
        fields.insert(key.into(), map.into());
    }
}
