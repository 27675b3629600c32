//! The `providerctl` command line: a file per command, all rendering, and the built-in provider.

mod applying;
mod builtin;
mod cli;
mod commands;
mod context;
mod help;
mod logging;
mod name_argument;
mod options;
mod recursive;
mod render;
mod stored_secrets;
mod sys;
mod thread_pool;
mod ui;

use std::{
    panic,
    process::{self, ExitCode},
};

/// The exit status of a Rust program whose main thread unwinds.
const PANIC_EXIT_CODE: i32 = 101;

#[global_allocator]
static ALLOCATOR: sandbox::ExitOnFailure = sandbox::ExitOnFailure;

/// The exit status of a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    /// The command failed or was refused, and changed nothing.
    Failed = 1,
    Usage = 2,
    /// `--check` found differences.
    Differences = 3,
    /// The plan was applied, except for an entry that was edited concurrently.
    Partial = 4,
}

/// Runs the command specified by the process arguments.
pub fn main() -> ExitCode {
    sandbox::configure_allocator();
    if cfg!(panic = "abort") {
        exit_after_panic();
    }
    builtin::serve_if_requested()
        .or_else(package::init_fetch_supervisor)
        .unwrap_or_else(|| ExitCode::from(cli::run() as u8))
}

/// Makes a panic exit the process, because the core dump of an abort could contain secrets.
fn exit_after_panic() {
    let print_panic = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        print_panic(info);
        process::exit(PANIC_EXIT_CODE);
    }));
}
