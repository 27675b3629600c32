//! Implements `providerctl completions`.

use clap::CommandFactory;
use clap_complete::Shell;
use diagnostics::Result;
use serde_json::json;

use super::Cli;
use crate::{Exit, context::Context};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  providerctl completions bash > ~/.local/share/bash-completion/completions/providerctl"
)]
pub(crate) struct Args {
    /// The shell to generate completions for
    shell: Shell,
}

pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "providerctl", &mut script);
    let script = String::from_utf8_lossy(&script);
    context.ui.print_result(&json!({ "script": script }), |buf| buf.push_block("", &script));
    Ok(Exit::Success)
}
