//! Inspects processes through `/proc`.

use std::{fs, io, path::Path};

use rustix::process::{Pid, getpid, set_child_subreaper};

use super::process_tree::parse_pid;

/// Makes a process whose parent exits remain a descendant of this one.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// Lists every running process with its parent.
pub(super) fn list_processes() -> impl Iterator<Item = (Pid, Pid)> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        let pid = parse_pid(entry.file_name().to_str()?)?;
        Some((pid, parse_parent(&read_process_file(pid, "stat")?)?))
    })
}

/// Sums the bytes that `pids` have read and written.
pub(super) fn sample_progress(pids: &[Pid]) -> Option<u64> {
    let reports: String = pids.iter().filter_map(|&pid| read_process_file(pid, "io")).collect();
    let counters = reports
        .lines()
        .filter_map(|line| line.strip_prefix("rchar: ").or(line.strip_prefix("wchar: ")));
    counters.filter_map(|counter| counter.parse().ok()).reduce(u64::wrapping_add)
}

/// Returns `true` if one of `pids` has `/dev/tty` open, as git and ssh do only during a prompt.
pub(super) fn is_prompting(pids: &[Pid]) -> bool {
    let directories = pids.iter().filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok());
    let mut files = directories.flatten().flatten().filter_map(|fd| fd.path().read_link().ok());
    files.any(|file| file == Path::new("/dev/tty"))
}

fn read_process_file(pid: Pid, name: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{pid}/{name}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Parses `PID (NAME) STATE PARENT ...`. Returns `None` for a process that has exited.
fn parse_parent(stat: &str) -> Option<Pid> {
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
    parse_pid(fields.next()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parent_is_parsed_for_running_processes_only() {
        let cases =
            [("9 (git) S 7 9", 7), ("9 (a) S 1 (b) R 8 9", 8), ("9 (git) Z 7 9", 0), ("", 0)];
        for (stat, expected) in cases {
            assert_eq!(parse_parent(stat), Pid::from_raw(expected), "{stat}");
        }
    }
}
