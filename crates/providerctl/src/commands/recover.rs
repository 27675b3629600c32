//! Implements `providerctl recover`.

use diagnostics::Result;
use host::{Recovery, RecoveryOutcome};

use crate::{Exit, context::Context, render};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl recover")]
pub(crate) struct Args {
    /// If the apply cannot be completed, record its partial result and close it
    #[arg(long)]
    abandon: bool,
    /// Accepted for symmetry with `apply`: recovery never prompts
    #[arg(short, long, hide = true)]
    yes: bool,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let workspace = context.open_workspace()?;
    let recovery = match args.abandon {
        true => host::abandon_interrupted_apply(&workspace, &context.ui.new_progress())?,
        false => host::recover_workspace(&workspace, &context.ui.new_progress())?,
    };
    context.ui.print_summary(&recovery, |buf| match recovery == Recovery::default() {
        true => buf.push_line("nothing to recover"),
        false => render::write_recovery(buf, &recovery),
    });
    Ok(match &recovery.interrupted {
        Some(RecoveryOutcome::Committed(outcome) | RecoveryOutcome::Abandoned(outcome))
            if !outcome.skip_warnings.is_empty() =>
        {
            Exit::Partial
        }
        _ => Exit::Success,
    })
}
