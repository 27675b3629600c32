//! Implements `providerctl migrate`.

use std::{collections::BTreeMap, mem};

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use host::{ForeignTool, Migration, MigrationOptions, RegistryServer};
use package::{Name, secret::Variables};

use super::{
    init::detect_harnesses,
    mcp::{RegistryOption, SecretOffer},
};
use crate::{
    Exit, applying::ApplyOptions, context::Context, render, sys::directories, ui::StyledText,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  providerctl migrate
  providerctl migrate --global --from claude-code")]
pub(crate) struct Args {
    /// Migrate from only these tools
    #[arg(
        long,
        value_enum,
        value_name = "TOOLS",
        value_delimiter = ',',
        default_value = "skills,apm,kasetto,claude-code"
    )]
    from: Vec<Tool>,
    /// Do not migrate these packages, skills, plugins or servers
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    exclude: Vec<String>,
    #[command(flatten)]
    registry: RegistryOption,
    #[command(flatten)]
    options: ApplyOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Tool {
    Skills,
    Apm,
    Kasetto,
    ClaudeCode,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let workspace = context.open_workspace()?;
    let base_options = args.options.plan.to_planner_options(context);
    let tools: Vec<_> = args.from.iter().map(|tool| tool.to_foreign_tool()).collect();
    let data_home = &directories::resolve_data_home()?;
    let caller = &context.build_caller()?;
    let offline = base_options.offline;
    let fetch_server = &|server: &RegistryServer| {
        if offline {
            let message = "`--offline` forbids a request to the registry";
            return Err(Error::new_invalid(message));
        }
        let base_url = server.registry_url.as_deref().unwrap_or(args.registry.get_base_url(caller));
        mcp::fetch_definition(base_url, &server.reference, &server.options, caller)
    };
    let options = MigrationOptions {
        tools: &tools,
        excluded: &args.exclude,
        data_home,
        offline,
        fetch_server,
    };
    let mut migration = host::prepare_migration(&workspace, options, &context.ui.new_progress())?;
    migration.warnings.iter().for_each(|warning| context.ui.warn(warning));

    let (mut secrets, mut servers) = (Variables::default(), BTreeMap::new());
    for (name, definition) in mem::take(&mut migration.servers) {
        definition.warnings.iter().for_each(|warning| context.ui.warn(warning));
        servers.insert(name.clone(), definition.into_table(&name, &mut secrets));
    }
    let offer = SecretOffer { context, caller, is_approved: args.options.yes, uses_keyring: true };
    let mut pending_secrets = offer.collect_secrets(&workspace, &mut servers, &secrets)?;
    let skipped_servers = pending_secrets.remove_incomplete_servers(&mut servers);
    for (server, variable) in &skipped_servers {
        migration.skip_server(server);
        context.ui.warn(&create_skip_warning(server, variable));
    }
    if !skipped_servers.is_empty() && migration.is_empty() && !workspace.has_any_manifest() {
        return Err(Error::new(ErrorKind::NotFound, "found nothing else to migrate"));
    }
    context.ui.print_info(|buf| write_summary(buf, &migration));
    let has_foreign_manifest =
        migration.files.iter().any(|(tool, _)| *tool != ForeignTool::ClaudeCode);

    let detect_defaults = || detect_harnesses(&workspace, context);
    let planner_options =
        migration.into_planner_options(&workspace, servers, detect_defaults, base_options);
    let exit = args.options.apply(context, &workspace, &planner_options).map_err(|error| {
        match error.kind {
            ErrorKind::Conflict => error.hint(
                "to keep an edited file and still follow upstream, pass `--on-conflict keep`, then run `providerctl patch NAME`",
            ),
            _ => error,
        }
    })?;
    pending_secrets
        .store_secrets(context)
        .map_err(|error| error.hint("`providerctl undo` restores the entry with its token"))?;
    context.ui.print_info(|buf| {
        if has_foreign_manifest {
            buf.push_hint("the other tool's manifest and lockfile are unchanged; delete them when you no longer need that tool");
        }
    });
    Ok(exit)
}

/// Writes the files that `migration` reads, and the names that it adds.
fn write_summary(buf: &mut StyledText, migration: &Migration) {
    for (_, file) in &migration.files {
        buf.push("migrating from ").push_path(file).end_line();
    }
    // The plan omits a package whose files need no change.
    if let packages @ [_, ..] = &migration.list_packages()[..] {
        buf.push_line(format_args!("new packages: {}", render::join(packages)));
    }
    if let names @ [_, ..] = &migration.list_personal_names()[..] {
        buf.push_line(format_args!("private, in providerctl.local.toml: {}", render::join(names)));
    }
}

/// Creates the warning for a `server` that would lose the value of its secret `variable`.
fn create_skip_warning(server: &Name, variable: &str) -> Diagnostic {
    let message = format!(
        "`{server}` is not migrated, and its entry is unchanged: it has a token that is stored nowhere else"
    );
    Diagnostic::warning(message).hint(format!(
        "migrate on a terminal to store the token in your keyring, or export it as `{variable}` and migrate again"
    ))
}

impl Tool {
    fn to_foreign_tool(self) -> ForeignTool {
        match self {
            Self::Skills => ForeignTool::Skills,
            Self::Apm => ForeignTool::Apm,
            Self::Kasetto => ForeignTool::Kasetto,
            Self::ClaudeCode => ForeignTool::ClaudeCode,
        }
    }
}
