//! Implements `providerctl undo`.

use diagnostics::Result;

use crate::{Exit, applying::ApplyOptions, context::Context};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  providerctl undo\n  providerctl undo 7     If generation 7 was an undo, reapply the reverted changes"
)]
pub(crate) struct Args {
    /// The generation number from `log` [default: the newest that has not been undone]
    generation: Option<u64>,
    #[command(flatten)]
    options: ApplyOptions,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let ejected_workspace = match context.options.global {
        true => None,
        false => host::find_ejected_project(&context.load_machine()?, &context.current_dir()?),
    };
    let workspace = ejected_workspace.map_or_else(|| context.open_workspace(), Ok)?;
    let on_conflict = args.options.plan.to_planner_options(context).on_conflict;
    args.options.apply_with_retry(context, &workspace, |observer| {
        host::plan_undo(&workspace, args.generation, on_conflict, observer)
    })
}
