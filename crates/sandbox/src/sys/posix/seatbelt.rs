//! Runs a program under Seatbelt, the sandbox of macOS, once a self-test has passed.

use std::{
    io,
    path::Path,
    process::{Command, Stdio},
    sync::LazyLock,
};

use super::profile::render_profile;
use crate::{Confinement, Error, IsolationLevel};

const LAUNCHER: &str = "/usr/bin/sandbox-exec";

/// The program of the self-test, and a file that every user can read outside a sandbox.
const PROBE_PROGRAM: &str = "/bin/cat";
const PROBE_FILE: &str = "/bin/ls";

/// Builds a command that runs `program` under `confinement`.
pub(super) fn wrap_program(program: &Path, confinement: &Confinement) -> Result<Command, Error> {
    check_available()?;
    let fail_unsupported = |missing, reason| {
        Err(Error::Unavailable { missing, reason, cause: io::ErrorKind::Unsupported.into() })
    };
    if confinement.stops_at_exec {
        return fail_unsupported(IsolationLevel::Process, "cannot stop a process at `exec`");
    }
    if confinement.level == IsolationLevel::Subpaths {
        return fail_unsupported(IsolationLevel::Subpaths, "has no mount namespaces");
    }
    build_launcher(program, confinement).map_err(Error::with_action("build the Seatbelt profile"))
}

/// Fails unless the self-test passes. The test runs once per process.
pub(super) fn check_available() -> Result<(), Error> {
    static OUTCOME: LazyLock<Result<(), String>> =
        LazyLock::new(|| run_self_test().map_err(|cause| cause.to_string()));
    OUTCOME.clone().map_err(|cause| Error::Unavailable {
        missing: IsolationLevel::Process,
        reason: "has no working Seatbelt sandbox",
        cause: io::Error::other(cause),
    })
}

/// Checks that a confined process can read a file with a grant, and cannot read it without a grant.
fn run_self_test() -> io::Result<()> {
    let can_read = |confinement: &Confinement| {
        let mut command = build_launcher(PROBE_PROGRAM.as_ref(), confinement)?;
        command.arg(PROBE_FILE).env_clear().current_dir("/");
        command.stdin(Stdio::null()).output().map(|output| !output.stdout.is_empty())
    };
    let mut confinement = Confinement::new(IsolationLevel::Paths);
    if can_read(confinement.allow_libraries().execute(PROBE_PROGRAM))? {
        return Err(io::Error::other(format!("a probe read `{PROBE_FILE}` without a grant")));
    }
    if !can_read(confinement.read(PROBE_FILE))? {
        return Err(io::Error::other(format!(
            "a probe could not read `{PROBE_FILE}` with a grant"
        )));
    }
    Ok(())
}

fn build_launcher(program: &Path, confinement: &Confinement) -> io::Result<Command> {
    // Seatbelt matches real paths, and `/etc`, `/tmp` and `/var` are symlinks.
    let profile = render_profile(confinement, |path| path.canonicalize().ok())?;
    let mut command = Command::new(LAUNCHER);
    command.arg("-p").arg(profile).arg("--").arg(program);
    Ok(command)
}
