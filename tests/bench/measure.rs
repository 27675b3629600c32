//! Times whole processes, and samples their memory.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use providerctl_tests::daemon::Daemon;
use serde_json::Value;

/// Returns the path of the installed program `name`.
pub(crate) fn find_peer(name: &str) -> PathBuf {
    Path::new(&env::var_os("PROVIDERCTL_PEERS").expect("PROVIDERCTL_PEERS is not set"))
        .join("bin")
        .join(name)
}

/// Syncs the disk, then returns the run time of `command` in milliseconds. Panics if it fails.
pub(crate) fn time_command(command: &mut Command) -> f64 {
    rustix::fs::sync();
    time_unsynced(command)
}

/// Times `command` like [`time_command`], but without syncing the disk first.
pub(crate) fn time_unsynced(command: &mut Command) -> f64 {
    let (status, elapsed) = time_fn(|| command.stdout(Stdio::null()).status().unwrap());
    assert!(status.success(), "{command:?}: {status}");
    elapsed
}

/// Times each of `commands`, in an order shuffled per `round` to avoid ordering bias.
pub(crate) fn time_interleaved<const N: usize>(
    round: usize,
    mut commands: [Command; N],
) -> [f64; N] {
    let mut order: [_; N] = std::array::from_fn(|index| index);
    fastrand::Rng::with_seed(round as u64).shuffle(&mut order);
    let mut times = [0.0; N];
    order.into_iter().for_each(|index| times[index] = time_command(&mut commands[index]));
    times
}

/// Syncs the disk, then calls `method`. Returns the result and the duration in milliseconds.
pub(crate) fn time_call(daemon: &Daemon, method: &str, params: Value) -> (Value, f64) {
    rustix::fs::sync();
    time_fn(|| daemon.connect().call_ok(method, params))
}

/// Runs `task` and returns its result and its duration in milliseconds.
pub(crate) fn time_fn<T>(task: impl FnOnce() -> T) -> (T, f64) {
    let start_time = Instant::now();
    (task(), start_time.elapsed().as_secs_f64() * 1e3)
}

/// Returns the median of each value that `run_round` returns, after one warm-up round.
pub(crate) fn measure_medians<const N: usize>(
    round_count: usize,
    run_round: impl FnMut(usize) -> [f64; N],
) -> [f64; N] {
    let samples: Vec<_> = (0..=round_count).map(run_round).collect();
    std::array::from_fn(|column| {
        let mut values: Vec<_> = samples[1..].iter().map(|sample| sample[column]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    })
}

/// Returns the peak memory, in MiB, of `command` and its children. Shared pages count once.
pub(crate) fn measure_peak_memory(command: &mut Command) -> f64 {
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let mut peak_kib = 0;
    while child.try_wait().unwrap().is_none() {
        peak_kib = peak_kib.max(read_memory_kib(&child.id().to_string(), "Pss:"));
    }
    assert!(child.wait().unwrap().success());
    peak_kib as f64 / 1024.0
}

/// Sums `field` of `smaps_rollup`, such as `Pss:`, over the process `pid` and its descendants.
pub(crate) fn read_memory_kib(pid: &str, field: &str) -> u64 {
    let read_text = |path: PathBuf| fs::read_to_string(path).unwrap_or_default();
    let process = Path::new("/proc").join(pid);
    let rollup = read_text(process.join("smaps_rollup"));
    let own_kib = rollup
        .lines()
        .find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB")?.parse().ok());
    let tasks = fs::read_dir(process.join("task")).into_iter().flatten().flatten();
    let children: String = tasks.map(|task| read_text(task.path().join("children"))).collect();
    // Until it calls `exec`, a child reports its parent's memory as its own.
    let read_cmdline = |pid: &str| read_text(Path::new("/proc").join(pid).join("cmdline"));
    let executed_children =
        children.split_whitespace().filter(|child| read_cmdline(child) != read_cmdline(pid));
    own_kib.unwrap_or(0) + executed_children.map(|child| read_memory_kib(child, field)).sum::<u64>()
}

/// Prints the header of a Markdown table.
pub(crate) fn print_header(headings: &[&str]) {
    println!("| {} |\n|---|{}", headings.join(" | "), "--:|".repeat(headings.len() - 1));
}

/// Prints one row of a Markdown table.
pub(crate) fn print_row(label: &str, values: &[f64]) {
    let cells: Vec<_> = values
        .iter()
        .map(|value| {
            format!("{value:.*}", if *value < 10.0 { 2 } else { usize::from(*value < 100.0) })
        })
        .collect();
    println!("| {label} | {} |", cells.join(" | "));
}
