//! Inspects processes through `ps`, which reports neither transferred bytes nor open files.

use std::{
    hash::{DefaultHasher, Hasher},
    io,
    process::{Command, Stdio},
};

use rustix::process::Pid;

use super::process_tree::parse_pid;

/// Does nothing, because POSIX always reparents an orphan to the init process.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

/// Lists every running process with its parent.
pub(super) fn list_processes() -> Vec<(Pid, Pid)> {
    let mut command = Command::new("/bin/ps");
    command.args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "state="]).stdout(Stdio::piped());
    let Ok(child) = command.spawn() else { return Vec::new() };
    let ps_pid = Pid::from_child(&child);
    let stdout = child.wait_with_output().map(|output| output.stdout).unwrap_or_default();
    let text = String::from_utf8_lossy(&stdout);
    text.lines().filter_map(parse_line).filter(|&(pid, _)| pid != ps_pid).collect()
}

/// Parses `PID PARENT STATE`. Returns `None` for a process that has exited.
fn parse_line(line: &str) -> Option<(Pid, Pid)> {
    let mut fields = line.split_whitespace();
    let pids = (parse_pid(fields.next()?)?, parse_pid(fields.next()?)?);
    (!fields.next()?.starts_with('Z')).then_some(pids)
}

/// Hashes the ids and CPU times of `pids`. macOS reports hundredths of a second, which any transfer
/// consumes long before the timeout.
pub(super) fn sample_progress(pids: &[Pid]) -> Option<u64> {
    let pids: Vec<_> = pids.iter().map(Pid::to_string).collect();
    let mut command = Command::new("/bin/ps");
    command.args(["-o", "pid=", "-o", "time=", "-p", &pids.join(",")]);
    let mut hasher = DefaultHasher::new();
    hasher.write(&command.output().ok()?.stdout);
    Some(hasher.finish())
}

pub(super) fn is_prompting(_pids: &[Pid]) -> bool {
    false
}
