//! The subcommands, in `--help` order, which `help` divides into groups. Each has a module with
//! `Args` and `run`.

mod add;
mod apply;
mod automation;
mod catalog;
mod completions;
mod daemon;
mod disable;
mod doctor;
mod eject;
mod events;
mod gc;
mod hook;
mod import;
mod init;
mod key;
mod launch;
mod list;
mod log;
mod mcp;
mod migrate;
mod outdated;
mod patch;
mod plan;
mod provider;
mod query;
mod recover;
mod remove;
mod schema;
mod search;
mod secret;
mod show;
mod sign;
mod software;
mod status;
mod trust;
mod undo;
mod update;
mod validate;
mod verify;
mod watch;
mod why;

use diagnostics::Result;

use crate::{Exit, context::Context, logging, options::GlobalOptions, thread_pool};

const EXAMPLES: &str = "Examples:
  providerctl add owner/repo     Install a package into this project's harnesses
  providerctl plan               Show the pending changes
  providerctl undo               Revert the last change";

/// Keeps the skills, MCP servers, agents and commands of AI coding harnesses in the state that one manifest describes.
#[derive(clap::Parser)]
#[command(name = "providerctl", bin_name = "providerctl", version, after_help = EXAMPLES, max_term_width = 110)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub options: GlobalOptions,
}

// Only the arguments of the selected command are built, so the descriptions are here. Shared
// options have plain comments, because clap would use a doc comment as the command's description.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Add packages to the manifest, and install them
    #[command(alias = "install")]
    Add(add::Args),
    /// Find skills and other components in your sources and marketplaces, or servers in the MCP Registry
    Search(search::Args),
    /// Remove packages, servers, entries or components from the manifest, and uninstall them
    #[command(aliases = ["uninstall", "rm"])]
    Remove(remove::Args),
    /// Uninstall packages, entries or components, but keep them pinned
    #[command(
        after_help = "Examples:\n  providerctl disable review\n  providerctl disable skill:pdf mcp:tracker"
    )]
    Disable(disable::Args),
    /// Reinstall disabled packages, entries or components
    #[command(after_help = "Example:\n  providerctl enable skill:pdf")]
    Enable(disable::Args),
    /// Update packages to the latest content of their sources
    #[command(alias = "upgrade")]
    Update(update::Args),
    /// Show the current, newest allowed and newest version of each package
    Outdated(outdated::Args),
    /// List the installed components
    #[command(alias = "ls")]
    List(list::Args),
    /// Show each package, and each entry that has drifted or is pending
    Status(status::Args),
    /// Show the changes that `apply` would make
    Plan(plan::Args),
    /// Apply the manifest to the harnesses
    #[command(alias = "sync")]
    Apply(apply::Args),
    /// Revert the last generation: its files, its entries, and its changes to the manifest and the lockfile
    Undo(undo::Args),
    /// Save your edits to an installed component, for every harness and across updates
    Patch(patch::Args),
    /// Add, list, remove and check MCP servers
    Mcp(mcp::Args),
    /// Write a manifest with the harnesses found in the repository and on this machine
    Init(init::Args),
    /// Create a package from the existing components of your harnesses
    Import(import::Args),
    /// Migrate what `skills`, APM, kasetto or Claude Code has installed, with its sources and pins
    Migrate(migrate::Args),
    /// Search a marketplace or catalog
    Catalog(catalog::Args),
    /// Make the outputs independent of providerctl, and delete the manifest and the lockfile
    Eject(eject::Args),
    /// Store the secrets of MCP servers in the desktop keyring
    Secret(secret::Args),
    /// Show the details of a package, an entry, a component or a base
    #[command(alias = "info")]
    Show(show::Args),
    /// Show which package owns a path
    Why(why::Args),
    /// Show the history of applies, newest first
    Log(log::Args),
    /// Check the sandbox, the harnesses and their trust settings, secrets and the daemon, and suggest fixes
    Doctor(doctor::Args),
    /// Complete or roll back an interrupted apply, as every writing command does first
    Recover(recover::Args),
    /// Free the cache and state that no lockfile, approval or generation needs
    Gc(gc::Args),
    /// Watch this workspace for drift, and for changes to its manifest, lockfile and sources
    Watch(watch::Args),
    /// Stop watching this workspace
    Unwatch(watch::UnwatchArgs),
    /// Stream the daemon's events for all workspaces
    Events(events::Args),
    /// Run the background service that watches workspaces and serves the API
    Daemon(daemon::Args),
    /// Check a package of any format, and report every problem
    Validate(validate::Args),
    /// Generate, export and list signing keys
    Key(key::Args),
    /// Sign a package: a plugin manifest inline, any other in `providerctl.sig`
    Sign(sign::Args),
    /// Verify that a package is unmodified and signed by a trusted key
    Verify(verify::Args),
    /// Manage trusted and revoked public keys
    Trust(trust::Args),
    /// Register, inspect and test third-party providers
    Provider(provider::Args),
    /// Install, update or remove a harness's program, through a registered provider
    Software(software::Args),
    /// Start a harness's program, through a registered provider
    Launch(launch::Args),
    /// Render an entry of the OpenHands automation catalog
    Automation(automation::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
    /// Print the schema of the manifest or of the daemon's API, for editors
    Schema(schema::Args),
    /// Adapt a hook to the harness that runs it
    #[command(hide = true)]
    Hook(hook::Args),
}

impl Command {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        // The daemon writes a separate log.
        if context.options.is_logging_enabled() && !matches!(self, Self::Daemon(_)) {
            logging::init_stage_log();
        }
        match &self {
            // `mcp run` confines its own process, which must have one thread.
            Self::Mcp(args) if !args.edits_manifest() => thread_pool::use_current_thread(),
            // A harness waits for the adapter at every tool call.
            Self::Hook(_) => {}
            // The server only waits for its workers, which start their own pools.
            Self::Daemon(args) if !args.is_worker() => {}
            _ => {
                thread_pool::start_global_pool();
                // A worker builds the layouts while this thread opens the workspace.
                rayon::spawn(|| harness::list_builtin_writers().for_each(drop));
            }
        }
        match self {
            Self::Init(args) => init::run(args, context),
            Self::Import(args) => import::run(args, context),
            Self::Migrate(args) => migrate::run(args, context),
            Self::Add(args) => add::run(args, context),
            Self::Search(args) => search::run(args, context),
            Self::Remove(args) => remove::run(args, context),
            Self::Disable(args) => disable::run(args, true, context),
            Self::Enable(args) => disable::run(args, false, context),
            Self::Update(args) => update::run(args, context),
            Self::Outdated(args) => outdated::run(args, context),
            Self::Plan(args) => plan::run(args, context),
            Self::Apply(args) => apply::run(args, context),
            Self::Status(args) => status::run(args, context),
            Self::List(args) => list::run(args, context),
            Self::Show(args) => show::run(args, context),
            Self::Why(args) => why::run(args, context),
            Self::Log(args) => log::run(args, context),
            Self::Undo(args) => undo::run(args, context),
            Self::Recover(args) => recover::run(args, context),
            Self::Patch(args) => patch::run(args, context),
            Self::Eject(args) => eject::run(args, context),
            Self::Gc(args) => gc::run(args, context),
            Self::Doctor(args) => doctor::run(args, context),
            Self::Catalog(args) => catalog::run(args, context),
            Self::Mcp(args) => mcp::run(args, context),
            Self::Secret(args) => secret::run(args, context),
            Self::Watch(args) => watch::run(args, context),
            Self::Unwatch(args) => watch::unwatch(args, context),
            Self::Events(args) => events::run(args, context),
            Self::Daemon(args) => daemon::run(args, context),
            Self::Validate(args) => validate::run(args, context),
            Self::Key(args) => key::run(args, context),
            Self::Sign(args) => sign::run(args, context),
            Self::Verify(args) => verify::run(args, context),
            Self::Trust(args) => trust::run(args, context),
            Self::Provider(args) => provider::run(args, context),
            Self::Software(args) => software::run(args, context),
            Self::Launch(args) => launch::run(args, context),
            Self::Automation(args) => automation::run(args, context),
            Self::Completions(args) => completions::run(args, context),
            Self::Hook(args) => hook::run(args),
            Self::Schema(args) => schema::run(args, context),
        }
    }
}
