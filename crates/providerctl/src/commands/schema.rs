//! Implements `providerctl schema`.

use diagnostics::Result;
use workspace::Manifest;

use crate::{Exit, context::Context};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl schema > providerctl.schema.json")]
pub(crate) struct Args {
    /// Print the OpenRPC document of the daemon's API instead of the manifest's JSON Schema
    #[arg(long)]
    api: bool,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    if args.api {
        context.ui.print_as_json(&daemon::generate_schema());
    } else {
        context.ui.print_as_json(&Manifest::generate_schema());
    }
    Ok(Exit::Success)
}
