//! Implements `providerctl gc`.

use diagnostics::Result;
use host::{GarbageKind, GcMode, GcReport};
use serde::Serialize;

use crate::{Exit, context::Context};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  providerctl gc --dry-run\n  providerctl gc")]
pub(crate) struct Args {
    /// Show what would be freed, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Accepted for symmetry with `apply`: nothing that is in use is deleted, so `gc` never prompts
    #[arg(short, long, hide = true)]
    yes: bool,
}

#[derive(Serialize)]
struct GcOutput {
    dry_run: bool,
    bytes: u64,
    #[serde(flatten)]
    report: GcReport,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let mode = if args.dry_run { GcMode::DryRun } else { GcMode::Full };
    let report = host::collect_garbage(&context.load_machine()?, mode, &context.ui.new_progress())?;
    report.warnings.iter().for_each(|warning| context.ui.warn(warning));
    let bytes = report.items.iter().map(|item| item.bytes).sum();
    let output = GcOutput { dry_run: args.dry_run, bytes, report };
    context.ui.print_summary(&output, |buf| {
        for item in &output.report.items {
            let subject = match item.kind {
                GarbageKind::Source => "unused source",
                GarbageKind::Project => "state of the deleted project",
                GarbageKind::Duplicates => "duplicates in the history of",
            };
            buf.push_line(format!(
                "{:>10}  {subject} {}",
                format_size(item.bytes),
                item.path.display()
            ));
        }
        buf.push_line(match (output.report.items.is_empty(), args.dry_run) {
            (true, _) => "nothing to free".to_owned(),
            (false, true) => format!("would free {}", format_size(bytes)),
            (false, false) => format!("freed {}", format_size(bytes)),
        });
    });
    Ok(Exit::Success)
}

fn format_size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes.div_ceil(1 << 10)),
        _ => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
    }
}
