//! Implements `providerctl launch`.

use std::ffi::OsString;

use diagnostics::{IoContext, Result};
use package::Name;
use provider_client::Software;

use crate::{Exit, context::Context};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl launch opencode -- --version")]
pub(crate) struct Args {
    /// The harness id
    harness: Name,
    /// The provider, if several are registered for the harness
    #[arg(long, value_name = "ID")]
    provider: Option<Name>,
    /// Arguments for the program
    #[arg(last = true)]
    args: Vec<OsString>,
}

/// Replaces this process with the program, which inherits the terminal, signals and exit status.
pub(crate) fn run(args: Args, context: &Context) -> Result<Exit> {
    let machine = context.load_machine()?;
    let software = Software::resolve(&machine, &args.harness, args.provider.as_ref())?;
    let mut command = software.build_launch_command(&machine.homes, args.args)?;
    Err(sandbox::process::replace_process(&mut command))
        .path_context("start", command.get_program())
}
