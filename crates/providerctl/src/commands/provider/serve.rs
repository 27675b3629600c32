//! Implements `providerctl provider serve`. Without options, it is handled before argument parsing.

use std::{ffi::OsString, process::ExitCode};

use crate::{Exit, builtin};

/// Run the built-in provider of a harness, using protocol v3
#[derive(clap::Args)]
#[command(after_help = "Example:\n  providerctl provider serve claude-code provider-info")]
pub(super) struct Args {
    /// A built-in harness, `agents`, or the path of a layout file
    harness: String,
    /// A command of the protocol, and its flags
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

pub(super) fn run(args: Args) -> Exit {
    let is_success = builtin::serve_harness(&args.harness, args.args) == ExitCode::SUCCESS;
    if is_success { Exit::Success } else { Exit::Failed }
}
