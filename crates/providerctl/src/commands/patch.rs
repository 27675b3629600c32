//! Implements `providerctl patch`.

use diagnostics::Result;
use host::{PatchEdit, PlannerOptions};

use crate::{Exit, applying::ApplyOptions, context::Context};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  providerctl patch pdf              After editing .claude/skills/pdf/SKILL.md
  providerctl patch --remove pdf     Restore the package's unpatched version")]
pub(crate) struct Args {
    /// Components, as `NAME` or `KIND:NAME`, or packages
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    /// Delete the patches instead of saving edits
    #[arg(long)]
    remove: bool,
    #[command(flatten)]
    options: ApplyOptions,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let edit =
        if args.remove { PatchEdit::Remove(args.names) } else { PatchEdit::Save(args.names) };
    let planner_options =
        PlannerOptions { patch: Some(edit), ..args.options.plan.to_planner_options(context) };
    args.options.apply(context, &context.open_workspace()?, &planner_options)
}
