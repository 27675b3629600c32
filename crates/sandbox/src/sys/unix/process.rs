//! Replaces, groups and signals processes.

use std::{io, os::unix::process::CommandExt, process::Command};

use rustix::{
    io::Errno,
    process::{self, Pid, Signal},
};

/// Replaces this process with `command`, unconfined. Returns only on failure.
pub fn replace_process(command: &mut Command) -> io::Error {
    command.exec()
}

/// Makes the child of `command` the leader of a new process group.
pub fn set_process_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Kills every process of the group whose leader is `pid`. The leader must not be reaped yet.
pub fn kill_process_group(pid: u32) -> io::Result<()> {
    Ok(process::kill_process_group(to_pid(pid).ok_or(Errno::SRCH)?, Signal::KILL)?)
}

/// Returns `true` if the process `pid` exists, even if it belongs to another user.
pub fn is_process_running(pid: u32) -> bool {
    to_pid(pid).is_some_and(|pid| process::test_kill_process(pid) != Err(Errno::SRCH))
}

fn to_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?)
}
