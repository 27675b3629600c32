//! Owns a child process, and detects its exit without reaping it.

use std::{
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    process::ExitStatus,
};

use rustix::{
    io::{Errno, retry_on_intr},
    process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions},
};

/// A running child, which leads its own process group. Dropping it kills the group.
pub(crate) struct Child {
    pid: Pid,
    /// A descriptor that becomes readable when the child exits, if the system has pidfds.
    pub(super) exit_fd: Option<OwnedFd>,
    is_reaped: bool,
}

impl Child {
    pub(crate) fn new(pid: Pid, exit_fd: Option<OwnedFd>) -> Self {
        Self { pid, exit_fd, is_reaped: false }
    }

    pub(super) fn has_exited(&self) -> Result<bool, Errno> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(retry_on_intr(|| process::waitid(WaitId::Pid(self.pid), options))?.is_some())
    }

    /// Kills the remaining processes of the group, and returns the exit status of its leader.
    pub(super) fn kill_and_wait(mut self) -> Result<ExitStatus, Errno> {
        self.reap()
    }

    fn reap(&mut self) -> Result<ExitStatus, Errno> {
        self.is_reaped = true;
        // The leader's PID cannot be reused until it is reaped, so no unrelated process is
        // signalled. The calls fail only if the group has no process.
        let _ = process::kill_process_group(self.pid, Signal::KILL);
        let _ = process::kill_process(self.pid, Signal::KILL);
        let wait_result = retry_on_intr(|| process::waitpid(Some(self.pid), WaitOptions::empty()))?;
        let (_, status) = wait_result.ok_or(Errno::CHILD)?;
        Ok(ExitStatus::from_raw(status.as_raw()))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.is_reaped {
            let _ = self.reap();
        }
    }
}
