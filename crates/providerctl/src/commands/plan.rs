//! Implements `providerctl plan`.

use std::path::PathBuf;

use diagnostics::Result;
use host::{PlannerOptions, SavedPlan};
use workspace::Workspace;

use crate::{
    Exit,
    applying::PlanOptions,
    context::Context,
    recursive::RecursiveOption,
    render::{self, PlanOutput},
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  providerctl plan --diff\n  providerctl plan --out plan.json && providerctl apply plan.json"
)]
pub(crate) struct Args {
    /// Save the plan, for `apply FILE`
    #[arg(long, value_name = "FILE", conflicts_with = "recursive")]
    out: Option<PathBuf>,
    /// Exit with 3 if anything would change
    #[arg(long)]
    check: bool,
    /// Fail if the lockfile would change
    #[arg(long)]
    locked: bool,
    #[command(flatten)]
    recursive: RecursiveOption,
    #[command(flatten)]
    options: PlanOptions,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    args.recursive.run(context, |workspace| plan_workspace(&args, workspace, context))
}

fn plan_workspace(args: &Args, workspace: &Workspace, context: &Context) -> Result<Exit> {
    let planner_options =
        PlannerOptions { locked: args.locked, ..args.options.to_planner_options(context) };
    let plan = host::plan_manifest(workspace, &planner_options, &context.ui.new_progress())?;
    if let Some(out) = &args.out {
        SavedPlan::write(&plan, &planner_options, out)?;
    }
    let output = PlanOutput::new(&plan, args.options.diff)?;
    context.ui.print_summary(&output, |buf| {
        args.options.write_plan(buf, &output, context);
        match &args.out {
            _ if args.options.markdown => {}
            Some(out) => buf.push_hint(format_args!(
                "run `providerctl apply {}` to apply exactly this plan",
                out.display()
            )),
            None => render::write_next_step(buf, &plan.report, workspace.scope),
        }
    });
    Ok(if args.check && plan.report.has_differences() { Exit::Differences } else { Exit::Success })
}
