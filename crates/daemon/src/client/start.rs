//! Starts the daemon in the background.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use serde::Deserialize;
use workspace::Dirs;

use super::Client;
use crate::files::get_log_path;

/// The `--json` output of a failed command.
#[derive(Deserialize)]
struct ErrorOutput {
    error: Error,
}

/// Starts this executable as the daemon, and waits until it responds.
pub fn start_daemon(dirs: &Dirs, policy_files: &[PathBuf]) -> Result<Client> {
    let executable = env::current_exe().path_context("find", "providerctl")?;
    let mut command = build_run_command(&executable, policy_files);
    command.args(["--detach", "--json"]);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut daemon = command.spawn().path_context("run", &executable)?;
    loop {
        // The child may have lost a race with another daemon; either daemon is acceptable.
        let has_exited = daemon.try_wait().path_context("wait for", &executable)?.is_some();
        if let Some(client) = Client::connect(dirs) {
            return Ok(client);
        }
        if has_exited {
            break;
        }
        thread::sleep(Duration::from_millis(2));
    }
    let output = daemon.wait_with_output().path_context("wait for", &executable)?;
    let create_fallback_error = |_| {
        Error::new(ErrorKind::Io, format!("the daemon exited during startup ({})", output.status))
            .hint(format!("see `{}`", get_log_path(dirs).display()))
    };
    Err(serde_json::from_slice(&output.stdout)
        .map_or_else(create_fallback_error, |parsed: ErrorOutput| parsed.error))
}

/// Builds the command that runs `executable` as the daemon, with `--policy` for `policy_files`.
pub(crate) fn build_run_command(executable: &Path, policy_files: &[PathBuf]) -> Command {
    let mut command = Command::new(executable);
    command.args(["daemon", "run"]);
    for path in policy_files {
        command.arg("--policy").arg(path);
    }
    command
}
