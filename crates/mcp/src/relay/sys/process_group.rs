//! Terminates a server's processes, even if the process that started them is killed.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Child, ChildStdin, Command, Stdio},
};

use sandbox::process::{kill_process_group, set_process_group};

/// Waits for the end of its input, and then sends SIGTERM and SIGKILL, as MCP specifies for a
/// shutdown.
const WATCHDOG_SCRIPT: &str = "trap '' TERM; read line; \
    command -p sleep 1; kill -s TERM 0; command -p sleep 2; kill -s KILL 0";

/// A process group whose leader is a watchdog. Dropping it kills the group immediately.
///
/// The watchdog is a shell, which needs a fraction of the memory of another providerctl process.
pub(crate) struct ProcessGroup(Child);

impl ProcessGroup {
    /// Creates a group. Closing the returned pipe, as an exit does, terminates the group within
    /// three seconds.
    pub(crate) fn create() -> io::Result<(Self, Option<ChildStdin>)> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", WATCHDOG_SCRIPT]).env_clear().current_dir("/");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut watchdog = set_process_group(&mut command).spawn()?;
        let pipe = watchdog.stdin.take();
        Ok((Self(watchdog), pipe))
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }

    /// Starts `command` as a member of the group.
    pub(crate) fn spawn_member(&self, command: &mut Command) -> io::Result<Child> {
        command.process_group(self.id().cast_signed()).spawn()
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // The group may have exited already.
        let _ = kill_process_group(self.id());
        let _ = self.0.wait();
    }
}
