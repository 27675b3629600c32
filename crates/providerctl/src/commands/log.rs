//! Implements `providerctl log`.

use diagnostics::{Diagnostic, Result};
use host::{Cause, ChangeCounts, Generation, GenerationList, History};
use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;

use crate::{
    Exit,
    context::Context,
    ui::{BOLD, DIM, WARN},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl log -n 5")]
pub(crate) struct Args {
    /// Show at most this many generations
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<usize>,
}

#[derive(Serialize)]
struct LogEntry<'a> {
    number: u64,
    time: String,
    cause: &'a Cause,
    summary: ChangeCounts,
    displaced: bool,
    undone: bool,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let list = History::open(&context.open_workspace()?).list_generations()?;
    let GenerationList { generations, corrupt } = &list;
    for number in corrupt {
        let message = format!("generation {number} is corrupt, and cannot be shown or undone");
        context.ui.warn(&Diagnostic::warning(message));
    }
    let undone_numbers = list.find_undone_numbers();
    let iter_visible = || generations.iter().take(args.limit.unwrap_or(usize::MAX));
    let get_time =
        |entry: &Generation| Timestamp::from_nanosecond(entry.time.0.into()).unwrap_or_default();
    let entries = iter_visible().map(|entry| LogEntry {
        number: entry.number,
        time: format!("{:.0}", get_time(entry)),
        cause: &entry.cause,
        summary: entry.counts,
        displaced: entry.overwrote_user_content,
        undone: undone_numbers.contains(&entry.number),
    });
    context.ui.print_result(
        &serde_json::json!({ "generations": entries.collect::<Vec<_>>() }),
        |buf| {
            if generations.is_empty() && corrupt.is_empty() {
                buf.push_line("nothing has been applied here");
            }
            let zone = TimeZone::system();
            for generation in iter_visible() {
                let cause = match &generation.cause {
                    Cause::Command(command) => command.clone(),
                    Cause::Undo(number) => format!("undo {number}"),
                    Cause::Repair => "repair after a restart".to_owned(),
                };
                let ChangeCounts { add, change, remove } = generation.counts;
                buf.push_styled(BOLD, format_args!("{:>4}  ", generation.number));
                buf.push_styled(
                    DIM,
                    zone.to_datetime(get_time(generation)).strftime("%Y-%m-%d %H:%M"),
                );
                buf.push(format_args!("  {cause:24} +{add} ~{change} -{remove}"));
                if generation.overwrote_user_content {
                    buf.push_styled(WARN, "  overwrote user changes");
                }
                let is_undone = undone_numbers.contains(&generation.number);
                buf.push_line(if is_undone { "  (undone)" } else { "" });
            }
        },
    );
    Ok(Exit::Success)
}
