//! Runs git or npm under a supervisor process, which terminates a fetch that stalls or is orphaned.
//!
//! A fetch is a tree of processes that must stay in the terminal's foreground process group to
//! prompt for credentials. The tree therefore cannot be killed as a group, and only a separate
//! process can kill it after providerctl itself has received SIGKILL.

use std::{
    env,
    ffi::OsString,
    io,
    process::{self, Command, ExitCode, Output, Stdio},
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use diagnostics::Diagnostic;

use super::{FetchError, create_spawn_error};
use crate::sys::{self, ProcessTree};

/// The first argument of a supervisor. The parent's process id and the command follow.
const SUPERVISOR_ARGUMENT: &str = "--supervise-fetch";

const TIMEOUT_VARIABLE: &str = "PROVIDERCTL_FETCH_TIMEOUT";
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(60);

const POLL_INTERVAL: Duration = Duration::from_millis(20);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(500);

/// Time between SIGTERM and SIGKILL, in which the processes can restore the terminal.
const TERMINATION_TIMEOUT: Duration = Duration::from_millis(500);

/// The exit codes of `timeout` and of shells for the same conditions.
const EXIT_TIMED_OUT: u8 = 124;
const EXIT_NOT_STARTED: u8 = 127;

/// `true` if this executable calls [`init_fetch_supervisor`], and so can be its own supervisor.
static IS_AVAILABLE: AtomicBool = AtomicBool::new(false);

/// Enables the supervision of fetches. Must be called at the start of `main`.
///
/// Returns an exit code if this process was started as a supervisor and has finished.
pub fn init_fetch_supervisor() -> Option<ExitCode> {
    IS_AVAILABLE.store(true, Ordering::Relaxed);
    let mut args = env::args_os().skip(1);
    args.next().filter(|argument| argument == SUPERVISOR_ARGUMENT)?;
    let parent_pid = args.next()?.to_str()?.parse().ok()?;
    let exit_code = supervise_command(parent_pid, args.next()?, args).unwrap_or_else(|error| {
        eprintln!("{error}");
        EXIT_NOT_STARTED
    });
    Some(exit_code.into())
}

/// Runs `command` to completion with `input`, and captures its output.
pub(super) fn capture_output(command: &mut Command, input: Stdio) -> Result<Output, FetchError> {
    let idle_timeout = read_idle_timeout().map_err(FetchError::Rejected)?;
    let output = if IS_AVAILABLE.load(Ordering::Relaxed) {
        wrap_command(command).stdin(input).output()
    } else {
        command.stdin(input).output()
    };
    let output = output.map_err(|error| create_spawn_error(command, &error))?;
    match output.status.code().and_then(|code| u8::try_from(code).ok()) {
        Some(EXIT_NOT_STARTED) => Err(create_spawn_error(
            command,
            &io::Error::other(String::from_utf8_lossy(&output.stderr).trim()),
        )),
        Some(EXIT_TIMED_OUT) => {
            let (program, seconds) = (command.get_program().display(), idle_timeout.as_secs());
            let message = format!("`{program}` timed out: it transferred no data for {seconds} s");
            let hint = format!("check the connection, or set `{TIMEOUT_VARIABLE}` to more seconds");
            Err(FetchError::Unavailable(Diagnostic::error(message).hint(hint)))
        }
        _ => Ok(output),
    }
}

fn read_idle_timeout() -> Result<Duration, Diagnostic> {
    let value = env::var_os(TIMEOUT_VARIABLE).filter(|value| !value.is_empty());
    let Some(value) = value else { return Ok(DEFAULT_IDLE_TIMEOUT) };
    let seconds = value.to_string_lossy().trim().parse().ok().filter(|&seconds| seconds > 0);
    seconds.map(Duration::from_secs).ok_or_else(|| {
        Diagnostic::error(format!("`{TIMEOUT_VARIABLE}` is `{}`", value.display()))
            .hint("set it to a positive whole number of seconds")
    })
}

/// Builds the command that starts this executable as the supervisor of `command`.
fn wrap_command(command: &Command) -> Command {
    let mut supervisor = providerctl_fs::create_self_command();
    supervisor.arg(SUPERVISOR_ARGUMENT).arg(process::id().to_string());
    supervisor.arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => supervisor.env(name, value),
            None => supervisor.env_remove(name),
        };
    }
    if let Some(directory) = command.get_current_dir() {
        supervisor.current_dir(directory);
    }
    supervisor
}

/// Runs `program` until it exits, stalls, or outlives the process `parent_pid`. Returns the exit
/// code.
fn supervise_command(
    parent_pid: u32,
    program: OsString,
    args: impl Iterator<Item = OsString>,
) -> io::Result<u8> {
    let idle_timeout = read_idle_timeout().unwrap_or(DEFAULT_IDLE_TIMEOUT);
    let is_signalled = sys::catch_termination_signals()?;
    sys::adopt_orphans()?;
    let mut child = Command::new(program).args(args).spawn()?;
    let (sender, exit_status) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(child.wait()))?;

    let mut idle_timer = IdleTimer::new();
    let exit_code = loop {
        let status = exit_status.recv_timeout(POLL_INTERVAL).ok().transpose()?;
        if is_signalled.load(Ordering::Relaxed) || sys::get_parent_pid() != parent_pid {
            break 1;
        }
        match status.map(|status| status.code()) {
            // Remaining processes are intentional: a credential cache, or a shared ssh connection.
            Some(Some(code)) => return Ok(code as u8),
            Some(None) => break 1,
            None if idle_timer.measure_idle_time() >= idle_timeout => break EXIT_TIMED_OUT,
            None => {}
        }
    };
    terminate_descendants();
    Ok(exit_code)
}

fn terminate_descendants() {
    let start_time = Instant::now();
    let mut tree = ProcessTree::find_descendants();
    tree.terminate();
    while !tree.is_empty() && start_time.elapsed() < TERMINATION_TIMEOUT * 4 {
        thread::sleep(POLL_INTERVAL);
        tree = tree.refresh();
        if start_time.elapsed() > TERMINATION_TIMEOUT {
            tree.kill();
        }
    }
}

/// The time for which the descendants have neither transferred data nor prompted the user.
struct IdleTimer {
    sampled_at: Instant,
    progress: Option<u64>,
    idle_time: Duration,
}

impl IdleTimer {
    fn new() -> Self {
        Self { sampled_at: Instant::now(), progress: None, idle_time: Duration::ZERO }
    }

    fn measure_idle_time(&mut self) -> Duration {
        if self.sampled_at.elapsed() >= SAMPLE_INTERVAL {
            let tree = ProcessTree::find_descendants();
            let progress = tree.sample_progress();
            let is_idle = progress.is_some_and(|sample| self.progress == Some(sample))
                && !tree.is_prompting();
            // Counting samples excludes the time for which the job was suspended with Ctrl-Z.
            let idle_time = if is_idle { self.idle_time + SAMPLE_INTERVAL } else { Duration::ZERO };
            *self = Self { sampled_at: Instant::now(), progress, idle_time };
        }
        self.idle_time
    }
}
