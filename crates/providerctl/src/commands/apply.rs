//! Implements `providerctl apply`.

use std::path::PathBuf;

use diagnostics::Result;
use host::{PlannerOptions, SavedPlan};

use crate::{Exit, applying::ApplyOptions, context::Context, recursive::RecursiveOption};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  providerctl apply\n  providerctl apply --yes --locked")]
pub(crate) struct Args {
    /// A plan file from `plan --out`: apply it without prompting, or fail if it is stale
    #[arg(conflicts_with = "recursive")]
    file: Option<PathBuf>,
    /// Fail if the lockfile would change
    #[arg(long)]
    locked: bool,
    #[command(flatten)]
    recursive: RecursiveOption,
    #[command(flatten)]
    options: ApplyOptions,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let planner_options =
        PlannerOptions { locked: args.locked, ..args.options.plan.to_planner_options(context) };
    let Some(file) = args.file else {
        return args
            .recursive
            .run(context, |workspace| args.options.apply(context, workspace, &planner_options));
    };
    let workspace = context.open_workspace()?;
    let saved_plan = SavedPlan::read(&file)?;
    let approved_options = ApplyOptions { yes: true, ..args.options };
    approved_options.apply_with_retry(context, &workspace, |observer| {
        saved_plan.replan_and_verify(&workspace, &planner_options, observer)
    })
}
