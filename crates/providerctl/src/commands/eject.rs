//! Implements `providerctl eject`.

use diagnostics::Result;
use host::LossPolicy;

use crate::{Exit, applying::ApplyOptions, context::Context};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  providerctl eject --diff     Review each entry that no longer calls providerctl
  providerctl undo             Manage the files again")]
pub(crate) struct Args {
    /// Eject even if a sandbox, a tool filter or a guard hook works only with providerctl
    #[arg(long)]
    accept_loss: bool,
    #[command(flatten)]
    options: ApplyOptions,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let workspace = context.open_workspace()?;
    let planner_options = args.options.plan.to_planner_options(context);
    let policy = if args.accept_loss { LossPolicy::Accept } else { LossPolicy::Refuse };
    let exit = args.options.apply_with_retry(context, &workspace, |observer| {
        host::plan_eject(&workspace, &planner_options, policy, observer)
    })?;
    if host::stop_watching(&workspace)? {
        super::watch::notify_daemon(&workspace)?;
    }
    Ok(exit)
}
