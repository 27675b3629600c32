//! Implements `providerctl events`.

use daemon::Client;
use diagnostics::{Error, ErrorKind, Result};

use crate::{Exit, context::Context, render};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  providerctl events\n  providerctl events --json     Print one JSON document per line"
)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args, context: &Context) -> Result<Exit> {
    let client = Client::connect(&context.resolve_dirs()?).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, "the daemon is not running")
            .hint("start it with `providerctl daemon start`")
    })?;
    for event in client.subscribe()? {
        let event = event?;
        if !context.ui.print_item(&event, |buf| render::watch::write_event(buf, &event)) {
            break;
        }
    }
    Ok(Exit::Success)
}
