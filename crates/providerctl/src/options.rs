//! The options that every command accepts.

use std::path::PathBuf;

use clap::ArgAction;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Global options")]
pub(crate) struct GlobalOptions {
    /// Run as if started in DIR
    #[arg(short = 'C', global = true, value_name = "DIR")]
    pub directory: Option<PathBuf>,
    /// Use the user manifest and harness home directories instead of the project's
    #[arg(short, long, global = true)]
    pub global: bool,
    /// Also enforce this policy file
    #[arg(long, global = true, value_name = "FILE")]
    pub policy: Vec<PathBuf>,
    /// Print one JSON document, errors included
    #[arg(long, global = true)]
    pub json: bool,
    /// Print only errors and requested output
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Print more detail; with -vv, also log each stage to stderr
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
}

impl GlobalOptions {
    /// Returns `true` if `-vv` requests the stage log.
    pub(crate) fn is_logging_enabled(&self) -> bool {
        self.verbose > 1
    }
}
