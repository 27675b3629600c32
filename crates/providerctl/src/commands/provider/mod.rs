//! Implements `providerctl provider`: the registry, authoring tools and the built-in provider.

mod add;
mod call;
mod check;
mod info;
mod run_options;
mod serve;
mod sign;

use diagnostics::Result;
use package::Name;
use provider_client::{BUILT_IN_ID, Grant, RegisteredProvider};
use serde_json::json;

use crate::{Exit, context::Context};
pub(super) use call::render_plan;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  providerctl provider add ./claude-setup-system --digest sha256:HEX"
)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Add(add::Args),
    /// List the registered providers
    #[command(after_help = "Example:\n  providerctl provider list")]
    List,
    /// Show a provider's declaration, and how it was verified
    #[command(after_help = "Example:\n  providerctl provider info acme-provider")]
    Info {
        /// The provider id
        id: Name,
    },
    /// Unregister a provider, keeping the files that it installed
    #[command(after_help = "Example:\n  providerctl provider remove acme-provider")]
    Remove {
        /// The provider id
        id: Name,
    },
    /// Set what a provider may access on a system that cannot confine it fully
    #[command(after_help = "Example:\n  providerctl provider grant acme-provider whole-target")]
    Grant {
        /// The provider id
        id: Name,
        /// The access level; `full` revokes an earlier grant
        #[arg(value_parser = run_options::build_grant_parser())]
        grant: Grant,
    },
    Call(call::Args),
    Check(check::Args),
    Sign(sign::Args),
    Serve(serve::Args),
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    match args.action {
        Action::Add(args) => add::run(args, context),
        Action::List => info::list_providers(context),
        Action::Info { id } => info::print_info(&id, context),
        Action::Remove { id } => remove_provider(&id, context),
        Action::Grant { id, grant } => set_grant(&id, grant, context),
        Action::Call(args) => call::run(args, context),
        Action::Check(args) => check::run(args, context),
        Action::Sign(args) => sign::run(args, context),
        Action::Serve(args) => Ok(serve::run(args)),
    }
}

fn remove_provider(id: &Name, context: &Context) -> Result<Exit> {
    RegisteredProvider::remove(&context.resolve_dirs()?, id)?;
    context.ui.print_summary(&json!({ "removed": id }), |buf| {
        buf.push_line(format!("removed provider `{id}`"));
        buf.push_hint("remove it from `[providers]` in your manifests; the built-in provider then manages its files");
    });
    Ok(Exit::Success)
}

fn set_grant(id: &Name, grant: Grant, context: &Context) -> Result<Exit> {
    let dirs = context.resolve_dirs()?;
    if id.as_str() == BUILT_IN_ID {
        context.ui.print_summary(&json!({ "id": id, "grant": grant }), |buf| {
            buf.push_line("the built-in providers need no grant");
        });
        return Ok(Exit::Success);
    }
    RegisteredProvider::load(&dirs, id)?;
    grant.save(&dirs, id.as_str())?;
    context.ui.print_summary(&json!({ "id": id, "grant": grant }), |buf| {
        buf.push_line(format!("`{id}` can access {}", grant.describe_access()));
    });
    Ok(Exit::Success)
}
