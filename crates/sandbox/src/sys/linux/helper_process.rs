//! Forks the helper processes of a confined program, and reads their replies.

use std::{
    io::{self, Read},
    os::unix::net::UnixStream,
    panic::{self, AssertUnwindSafe},
};

use rustix::process::{self, Pid, WaitOptions};

use super::errno::check_errno;

pub(super) fn read_integer(channel: &mut UnixStream) -> io::Result<i32> {
    let mut bytes = [0; 4];
    channel.read_exact(&mut bytes)?;
    Ok(i32::from_ne_bytes(bytes))
}

/// Runs `task` in an orphaned grandchild, so that the program has no unexpected child process.
pub(super) fn spawn_detached(task: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    // SAFETY: the process has a single thread, so its copy holds no lock of another thread.
    let fork_process = || check_errno(unsafe { libc::fork() }).map(|pid| Pid::from_raw(pid as i32));
    let Some(child) = fork_process()? else {
        if let Ok(None) = fork_process() {
            // A failure closes the channel, or fails the calls that are routed to this process.
            let _ = panic::catch_unwind(AssertUnwindSafe(task));
        }
        // SAFETY: the call takes no pointer, and keeps the copy from returning to the caller's
        // code.
        unsafe { libc::_exit(0) }
    };
    // `waitpid` fails only if `SIGCHLD` is ignored, and then the kernel reaps the child.
    let _ = rustix::io::retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty()));
    Ok(())
}

/// Reads the outcome of a helper's setup, which is zero or an error number.
pub(super) fn read_outcome(channel: &mut UnixStream) -> io::Result<()> {
    match read_integer(channel)? {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}
