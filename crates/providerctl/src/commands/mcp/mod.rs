//! Implements `providerctl mcp`.

mod add;
mod check;
mod list;
mod logs;
mod operands;
mod registry;
mod run;
mod secret_offer;
mod session;

use diagnostics::Result;
use package::{HostRule, Name, Permissions};
use workspace::ManifestEdit;

use self::session::Session;
pub(super) use self::{registry::RegistryOption, secret_offer::SecretOffer};
use crate::{
    Exit,
    applying::{ApplyOptions, LayerOption},
    context::Context,
    render,
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl mcp check tracker")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    /// Read secrets from the environment only
    #[arg(long, global = true)]
    no_keyring: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a server from a command line, a URL, JSON or the MCP Registry, and install it
    Add(Box<add::Args>),
    /// List the servers, each with its origin, confinement and shared processes
    #[command(alias = "ls", after_help = "Example:\n  providerctl mcp list --json")]
    List,
    /// Show the standard error of a lazy, shared or filtered server
    Logs(logs::Args),
    /// Remove servers from the manifest, and uninstall them
    #[command(alias = "rm", after_help = "Example:\n  providerctl mcp remove tracker")]
    Remove {
        /// The server names
        #[arg(value_name = "NAME", required = true)]
        names: Vec<Name>,
        #[command(flatten)]
        layer: LayerOption,
        #[command(flatten)]
        options: ApplyOptions,
    },
    /// Run a server, confined to its permissions; harness configurations call this command
    #[command(after_help = "Example:\n  providerctl mcp run tracker")]
    Run(run::Args),
    /// Connect to servers as a harness would, and list their tools
    #[command(after_help = "Example:\n  providerctl mcp check tracker --timeout 5")]
    Check(check::Args),
}

impl Args {
    pub(crate) fn edits_manifest(&self) -> bool {
        matches!(self.action, Action::Add(_) | Action::Remove { .. })
    }
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let caller = context.build_caller()?;
    let session = Session { context, caller, uses_keyring: !args.no_keyring };
    match args.action {
        Action::Add(args) => add::run(*args, context, &session.caller, session.uses_keyring),
        Action::List => list::run(context),
        Action::Logs(args) => logs::run(args, context),
        Action::Remove { names, layer, options } => {
            let workspace = context.open_workspace()?;
            let edit = ManifestEdit::RemoveServers(names);
            let planner_options = layer.add_edit(edit, options.plan.to_planner_options(context));
            options.apply(context, &workspace, &planner_options)
        }
        Action::Run(args) => run::run(args, &session),
        Action::Check(args) => check::run(args, &session),
    }
}

fn describe_access(
    is_remote: bool,
    confined_to: Option<&Permissions>,
    hosts: Option<&[HostRule]>,
) -> String {
    let access = match confined_to {
        None if is_remote => "remote".to_owned(),
        None => "unconfined".to_owned(),
        Some(permissions) if permissions.is_empty() => "confined with no permissions".to_owned(),
        Some(permissions) => format!("confined to {}", render::join(permissions.iter())),
    };
    match hosts {
        None | Some([]) => access,
        Some(rules) => format!("{access}, can connect only to {}", render::join(rules)),
    }
}
