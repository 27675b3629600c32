//! Starts processes through `std`, and confines them with Seatbelt where its self-test passes.

mod profile;
mod seatbelt;

use std::{
    convert::Infallible,
    ffi::OsStr,
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{ffi::OsStrExt, process::CommandExt},
    },
    process::{Command, ExitStatus},
};

use rustix::process::{Pid, setsid};

use super::unix::child::Child;
use crate::{Confinement, Error, IsolationLevel, invocation::Invocation};

/// Returns once the child has executed its program, with `streams` as its standard streams.
pub(crate) fn spawn_confined(
    invocation: &Invocation<'_>,
    confinement: &Confinement,
    [stdin, stdout, stderr]: [OwnedFd; 3],
) -> Result<Child, Error> {
    let mut command = build_command(invocation, confinement)?;
    // SAFETY: `setsid` is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
    let child = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn();
    Ok(Child::new(
        Pid::from_child(&child.map_err(Error::with_action("execute the program"))?),
        None,
    ))
}

/// Executes the program in this process, under `confinement`.
pub(crate) fn exec_confined(
    invocation: &Invocation<'_>,
    confinement: &Confinement,
) -> Result<Infallible, Error> {
    Err(Error::with_action("execute the program")(build_command(invocation, confinement)?.exec()))
}

fn build_command(invocation: &Invocation<'_>, confinement: &Confinement) -> Result<Command, Error> {
    let mut command = match seatbelt::wrap_program(&invocation.program, confinement) {
        Err(_) if confinement.is_best_effort => Command::new(&invocation.program),
        result => result?,
    };
    command.args(&invocation.args).current_dir(&invocation.dir).env_clear();
    for entry in &invocation.env {
        let mut parts = entry.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        command.env(parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    }
    if let Some(fd) = invocation.inherited_file.map(AsRawFd::as_raw_fd) {
        // SAFETY: `fcntl` is async-signal-safe, and `invocation` borrows the file until the start.
        unsafe {
            command.pre_exec(move || match libc::fcntl(fd, libc::F_SETFD, 0) {
                -1 => Err(io::Error::last_os_error()),
                _ => Ok(()),
            })
        };
    }
    Ok(command)
}

/// Returns the version of the Seatbelt profile language, or an error if Seatbelt is unusable.
pub(crate) fn query_backend_version() -> Result<u32, Error> {
    seatbelt::check_available().map(|()| 1)
}

/// Returns `true`, because every profile limits signals to the processes of its own sandbox.
pub(crate) fn can_confine_signals(_version: u32) -> bool {
    true
}

/// Recommends Linux, because no setting makes a missing level available.
pub(crate) fn get_fix_hint(_missing: IsolationLevel) -> &'static str {
    "use Linux 5.19 or later for full confinement"
}

/// Returns `false`, because this back end refuses a confinement with [`Confinement::stop_at_exec`].
pub fn was_stopped_at_exec(_status: ExitStatus) -> bool {
    false
}
