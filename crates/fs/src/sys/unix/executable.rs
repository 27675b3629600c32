//! Builds the command that starts another process of the running executable.

use std::{os::unix::process::CommandExt, process::Command};

/// Creates a command that runs [`get_current_executable`](crate::get_current_executable).
pub fn create_self_command() -> Command {
    let mut command = Command::new(crate::get_current_executable());
    command.arg0("providerctl");
    command
}
