//! Implements `providerctl mcp add`.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
};

use diagnostics::{Diagnostic, Error, ErrorKind, IoContext, Result, join_quoted};
use harness::Scope;
use mcp::{Caller, DefinitionOptions, MAX_DEFINITION_BYTES, ServerDefinition, TransportKind};
use package::{Name, secret::Variables};
use serde_json::{Map, Value, json};
use workspace::{ManifestEdit, Workspace};

use super::{RegistryOption, operands::Operands, secret_offer::SecretOffer};
use crate::{
    Exit,
    applying::{ApplyOptions, LayerOption},
    commands::init::detect_harnesses,
    context::Context,
};

/// The tables of servers in the manifest, by name.
type ServerTables = BTreeMap<Name, Map<String, Value>>;

// The values that may contain a secret are plain strings, because a usage error would echo them.
#[derive(clap::Args)]
#[command(override_usage = "providerctl mcp add [OPTIONS] NAME -- COMMAND...
       providerctl mcp add [OPTIONS] NAME URL
       providerctl mcp add [OPTIONS] [NAME] --from-json TEXT|FILE|-
       providerctl mcp add [OPTIONS] [NAME] REGISTRY_NAME")]
#[command(after_help = "Examples:
  providerctl mcp add tracker -e TRACKER_TOKEN=... -- npx -y @example/tracker-mcp
  providerctl mcp add docs https://docs.example.com/mcp -H 'Authorization: Bearer ...'
  providerctl mcp add --from-json server.json
  providerctl mcp add com.example/tracker")]
pub(super) struct Args {
    #[command(flatten)]
    operands: Operands,
    /// The program that runs the server, and its arguments
    #[arg(last = true, conflicts_with = "from_json")]
    command: Vec<String>,
    /// Read a README's snippet or a `server.json` from this text, this file, or `-` for standard input
    #[arg(long, value_name = "TEXT|FILE|-")]
    from_json: Option<String>,
    /// Set an environment variable, or an input of a `server.json`; without `=VALUE`, pass it by reference
    #[arg(short, long = "env", value_name = "KEY=VALUE")]
    env: Vec<String>,
    /// Send this header to a remote server
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// The transport [default: inferred]
    #[arg(short, long, value_enum)]
    transport: Option<TransportOption>,
    #[command(flatten)]
    registry: RegistryOption,
    /// Install the server into only these harnesses
    #[arg(long = "harness", value_name = "HARNESSES", value_delimiter = ',')]
    harnesses: Vec<Name>,
    /// Keep an `npx` or `uvx` command, instead of pinning its package in the lockfile
    #[arg(long)]
    no_lock: bool,
    /// Start a local server at its first call, instead of with each session
    #[arg(long)]
    lazy: bool,
    /// Run one process of a local server, in the daemon, for all sessions
    #[arg(long)]
    shared: bool,
    /// Choose the manifest as `claude mcp add` does, instead of with `--local` or `--global`
    #[arg(short, long, value_enum, conflicts_with_all = ["is_local", "global"])]
    scope: Option<ScopeOption>,
    #[command(flatten)]
    layer: LayerOption,
    #[command(flatten)]
    options: ApplyOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum TransportOption {
    Stdio,
    #[value(alias = "streamable-http")]
    Http,
    Sse,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ScopeOption {
    /// The personal manifest of the project
    Local,
    /// The project's manifest
    Project,
    /// The user-scope manifest
    User,
}

pub(super) fn run(
    mut args: Args,
    context: &Context,
    caller: &Caller,
    uses_keyring: bool,
) -> Result<Exit> {
    args.layer.is_local |= args.scope == Some(ScopeOption::Local);
    let workspace = match args.scope {
        Some(ScopeOption::User) => context.open_user_workspace()?,
        _ => context.open_workspace()?,
    };
    args.harnesses =
        provider_client::layouts::resolve_aliases(&workspace.machine.dirs, args.harnesses)?;
    let mut secrets = Variables::default();
    let mut servers = BTreeMap::new();
    for (name, definition) in args.read_definitions(&workspace, context, caller)? {
        definition.warnings.iter().for_each(|warning| context.ui.warn(warning));
        let mut table = definition.into_table(&name, &mut secrets);
        if workspace.has_manifest() && !args.harnesses.is_empty() {
            table.insert("harnesses".into(), json!(args.harnesses));
        }
        for (key, is_set) in [("lazy", args.lazy), ("shared", args.shared)] {
            table.extend(is_set.then(|| (key.to_owned(), true.into())));
        }
        if servers.insert(name.clone(), table).is_some() {
            return Err(Error::new_invalid(format!("the JSON has two servers named `{name}`")));
        }
    }
    let harnesses = match workspace.has_manifest() {
        true => Vec::new(),
        false if args.harnesses.is_empty() => detect_harnesses(&workspace, context),
        false => args.harnesses,
    };
    let offer = SecretOffer { context, caller, is_approved: args.options.yes, uses_keyring };
    let pending_secrets = offer.collect_secrets(&workspace, &mut servers, &secrets)?;
    let locked_tables =
        if args.no_lock { ServerTables::new() } else { convert_runners(&servers, &workspace) };
    let locked_tables = RefCell::new(locked_tables);
    let exit = args.options.apply_with_retry(context, &workspace, |observer| {
        loop {
            let servers =
                servers.clone().into_iter().chain(locked_tables.borrow().clone()).collect();
            let edit = ManifestEdit::AddServers { servers, harnesses: harnesses.clone() };
            let planner_options =
                args.layer.add_edit(edit, args.options.plan.to_planner_options(context));
            match host::plan_manifest(&workspace, &planner_options, observer) {
                Err(error)
                    if remove_unlockable_servers(
                        &mut locked_tables.borrow_mut(),
                        &error,
                        context,
                    ) => {}
                result => return result,
            }
        }
    })?;
    pending_secrets.store_secrets(context).map(|()| exit)
}

/// Returns the locked form of each of `servers` that `npx` or `uvx` starts. A server that the
/// manifest already has as a command is omitted, so that adding it again changes nothing.
fn convert_runners(servers: &ServerTables, workspace: &Workspace) -> ServerTables {
    let existing_servers =
        workspace.load_manifest().map(|file| file.manifest.mcp).unwrap_or_default();
    (servers.iter())
        .filter(|(name, _)| {
            existing_servers.get(*name).is_none_or(|spec| spec.to_package().is_some())
        })
        .filter_map(|(name, table)| {
            Some((name.clone(), mcp::convert_runner(table, &workspace.root)?))
        })
        .collect()
}

/// Removes from `locked_tables`, with a warning, each server that `error` reports as impossible to
/// lock. Returns `true` if it removed a server.
fn remove_unlockable_servers(
    locked_tables: &mut ServerTables,
    error: &Error,
    context: &Context,
) -> bool {
    let server_count = locked_tables.len();
    locked_tables.retain(|name, _| {
        let is_cause = |problem: &&Diagnostic| {
            error.kind == ErrorKind::Invalid
                && problem.message.starts_with(&format!("server `{name}`: "))
        };
        let Some(problem) = error.problems.iter().find(is_cause) else { return true };
        let warning = problem.clone().into_warning();
        context.ui.warn(&warning.hint("the command is added as it was given, so it is not pinned"));
        false
    });
    locked_tables.len() < server_count
}

impl Args {
    fn read_definitions(
        &self,
        workspace: &Workspace,
        context: &Context,
        caller: &Caller,
    ) -> Result<Vec<(Name, ServerDefinition)>> {
        let transport = self.transport.map(|option| match option {
            TransportOption::Stdio => TransportKind::Stdio,
            TransportOption::Http => TransportKind::Http,
            TransportOption::Sse => TransportKind::Sse,
        });
        let options = DefinitionOptions::parse(&self.env, &self.headers, transport)?;
        let (name, operands) = match self.operands.words.split_first() {
            Some((first, rest)) if !first.contains('/') => (Some(parse_name(first)?), rest),
            _ => (None, &self.operands.words[..]),
        };
        let definitions = match (&self.from_json, operands, &self.command[..]) {
            (Some(source), [], _) => mcp::parse_definitions(&read_json(source)?, &options)?,
            (None, [reference], []) if is_registry_name(reference) => {
                if self.options.plan.to_planner_options(context).offline {
                    return Err(Error::new_invalid(
                        "`--offline` forbids a request to the registry",
                    ));
                }
                let base_url = self.registry.get_base_url(caller);
                vec![mcp::fetch_definition(base_url, reference, &options, caller)?]
            }
            (None, [], words @ [_, ..]) | (None, words @ [_, ..], []) => {
                let mut definition = options.build_definition(words.to_vec())?;
                self.operands.check_contiguous()?;
                let project_root = (workspace.scope == Scope::Project).then_some(&*workspace.root);
                definition.rebase_paths(&caller.dir, project_root);
                vec![definition]
            }
            _ => {
                return Err(Error::new_invalid("a server needs exactly one command, URL or JSON")
                    .hint("write `NAME -- COMMAND...`, `NAME URL` or `--from-json TEXT`")
                    .hint("repeat `-e` or `-H` before each variable or header"));
            }
        };
        assign_names(name, definitions)
    }
}

/// Pairs each definition with its name. `name` renames a single definition, or selects among
/// several.
fn assign_names(
    name: Option<Name>,
    mut definitions: Vec<ServerDefinition>,
) -> Result<Vec<(Name, ServerDefinition)>> {
    if let Some(name) = name.as_ref().filter(|_| definitions.len() > 1) {
        let names = join_quoted(definitions.iter().filter_map(|server| server.name.as_ref()));
        definitions.retain(|definition| definition.name.as_ref() == Some(name));
        if definitions.is_empty() {
            return Err(Error::new_invalid(format!(
                "the JSON has no server `{name}`, only {names}"
            )));
        }
    }
    let assign_name =
        |definition: ServerDefinition| match name.as_ref().or(definition.name.as_ref()) {
            Some(name) => Ok((name.clone(), definition)),
            None => {
                Err(Error::new_invalid("the server has no name")
                    .hint("pass the name after `mcp add`"))
            }
        };
    definitions.into_iter().map(assign_name).collect()
}

/// Parses `text`. The error omits it, because it may be a secret passed by mistake.
fn parse_name(text: &str) -> Result<Name> {
    let is_plausible = !text.contains(['=', '{']) && !package::secret::resembles_token(text);
    let name = Name::new_or_slugify(text).filter(|_| is_plausible);
    name.ok_or_else(|| {
        Error::new_invalid("the first argument is not a server name")
            .hint("pass JSON with `--from-json`, and a variable with `-e KEY=VALUE`")
    })
}

/// Returns `true` if `text` is `NAMESPACE/NAME`, whose namespace is a reversed domain name.
fn is_registry_name(text: &str) -> bool {
    text.split_once('/').is_some_and(|(namespace, name)| {
        let is_label = |label: &str| {
            !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        namespace.contains('.') && namespace.split('.').all(is_label) && !name.contains(['/', '?'])
    })
}

/// Reads the JSON from `source`: the text itself, a file, or standard input.
fn read_json(source: &str) -> Result<String> {
    let (reader, label): (Box<dyn Read>, _) = match source {
        "-" => (Box::new(io::stdin()), "standard input"),
        text if text.contains(['{', '"', '\n']) => return Ok(text.to_owned()),
        path => (Box::new(File::open(path).path_context("read", path)?), path),
    };
    let text =
        io::read_to_string(reader.take(MAX_DEFINITION_BYTES + 1)).path_context("read", label)?;
    if text.len() as u64 > MAX_DEFINITION_BYTES {
        return Err(Error::new_invalid("the JSON is longer than 1 MiB"));
    }
    Ok(text)
}
