//! Measures the memory of process groups.

use std::collections::HashMap;

/// Returns the resident memory of each process group, in bytes.
pub(crate) fn measure_process_groups() -> HashMap<u32, u64> {
    let mut groups = HashMap::new();
    for (group_id, kibibytes) in list_processes().unwrap_or_default() {
        *groups.entry(group_id).or_default() += kibibytes << 10;
    }
    groups
}

/// Lists the group ID and the resident KiB of each process.
#[cfg(all(target_os = "linux", not(feature = "posix")))]
fn list_processes() -> std::io::Result<Vec<(u32, u64)>> {
    let read_process = |entry: std::fs::DirEntry| {
        entry.file_name().to_str()?.parse::<u32>().ok()?;
        let status = std::fs::read(entry.path().join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let get_field = |name: &str| {
            status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next())
        };
        Some((get_field("NSpgid:")?.parse().ok()?, get_field("VmRSS:")?.parse().ok()?))
    };
    Ok(std::fs::read_dir("/proc")?.flatten().filter_map(read_process).collect())
}

/// Lists the group ID and the resident KiB of each process.
#[cfg(any(not(target_os = "linux"), feature = "posix"))]
fn list_processes() -> std::io::Result<Vec<(u32, u64)>> {
    let output =
        std::process::Command::new("ps").args(["-A", "-o", "pgid=", "-o", "rss="]).output()?;
    let parse_line = |line: &str| {
        let (group_id, kibibytes) = line.trim().split_once(' ')?;
        Some((group_id.parse().ok()?, kibibytes.trim().parse().ok()?))
    };
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(parse_line).collect())
}
