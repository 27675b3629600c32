//! Starts a server as a child process, and reports its messages and its exit.

use std::{
    ffi::OsString,
    io::BufReader,
    path::{Path, PathBuf},
    process::{ChildStdin, Command, Stdio},
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use diagnostics::{IoContext, Result, lock};
use harness::Scope;
use package::Name;
use protocol::Digest;
use serde::{Deserialize, Serialize};

use super::{
    framing::{Frame, FrameReader},
    message::Message,
    outbox::Outbox,
    stderr_log::StderrLog,
    sys::ProcessGroup,
};
use crate::{Secrets, threads::spawn_thread};

/// Time to wait for the output of a server that has exited. A process outside the server's process
/// group can keep the pipes open.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(2);

/// The parameters for starting a server for one caller. Contains secrets, so it is not `Debug`.
#[derive(Serialize, Deserialize)]
pub(super) struct LaunchRequest {
    /// The digest that must be equal for two callers to share a process.
    pub(super) identity: Digest,
    pub(super) workspace: PathBuf,
    pub(super) scope: Scope,
    pub(super) name: Name,
    pub(super) dir: PathBuf,
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) secrets: Secrets,
    pub(super) umask: u32,
    pub(super) log_path: PathBuf,
}

/// A receiver of a server's messages, log lines and exit. Its methods are called on several
/// threads.
pub(super) trait ServerObserver: Send + Sync + 'static {
    fn handle_message(&self, message: Message);

    /// Receives a line of the server's log.
    fn handle_log_line(&self, _line: &str) {}

    /// Receives the end of the connection, once, after the last message.
    fn handle_exit(&self, exit: Exit);
}

/// The end of a connection to a server.
pub(super) struct Exit {
    pub(super) is_success: bool,
    /// The error message for the requests that have no response.
    pub(super) description: String,
}

/// A running server. Dropping it closes the server's input, and then terminates its processes.
pub(super) struct ServerProcess {
    pub(super) pid: u32,
    pub(super) group_id: u32,
    input: Outbox,
    watchdog_pipe: Arc<Mutex<Option<ChildStdin>>>,
}

impl LaunchRequest {
    /// Builds the command that checks the approval and the policy, and then executes the server.
    fn build_command(&self, executable: &Path) -> Command {
        let mut command = Command::new(executable);
        command.args(["mcp", "run", "--no-keyring", "--direct"]);
        command.arg(format!("--umask={}", self.umask));
        command.args((self.scope == Scope::User).then_some("--global")).arg(self.name.as_str());
        command.current_dir(&self.dir).env_clear().envs(self.env.iter().cloned());
        command.envs(&self.secrets);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

impl ServerProcess {
    /// Starts the server through providerctl's `executable`, and writes `input` to it.
    pub(super) fn spawn(
        request: &LaunchRequest,
        executable: &Path,
        input: &Outbox,
        observer: impl ServerObserver,
    ) -> Result<Self> {
        let (group, watchdog_pipe) = ProcessGroup::create().path_context("start", "/bin/sh")?;
        request.dir.metadata().path_context("enter", &request.dir)?;
        let mut command = request.build_command(executable);
        let mut child = group.spawn_member(&mut command).path_context("start", executable)?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three streams are piped");
        };
        let process = Self {
            pid: child.id(),
            group_id: group.id(),
            input: input.clone(),
            watchdog_pipe: Arc::new(Mutex::new(watchdog_pipe)),
        };
        let log = StderrLog::new(&request.log_path, &request.secrets);
        let context = Arc::new((observer, log, Mutex::<Duration>::default()));
        // The channel disconnects when both reader threads have ended.
        let (reader_guard, readers_ended) = mpsc::channel::<()>();

        let (thread_context, name) = (context.clone(), request.name.clone());
        spawn_thread(move || {
            let (observer, log, delivery_time) = &*thread_context;
            let status = child.wait();
            drop(group);
            wait_for_readers(&readers_ended, delivery_time);
            let is_success = status.as_ref().is_ok_and(|status| status.success());
            let status = status.map_or_else(|error| error.to_string(), |code| code.to_string());
            let description = format!("server `{name}` exited ({status})\n{}", log.format_tail());
            observer.handle_exit(Exit { is_success, description: description.trim_end().into() });
        })?;

        let (thread_context, guard) = (context.clone(), reader_guard.clone());
        spawn_thread(move || {
            let (observer, log, _) = &*thread_context;
            log.record_stream(BufReader::new(stderr), |line| observer.handle_log_line(line));
            drop(guard);
        })?;

        let (server_input, watchdog_pipe) = (input.clone(), process.watchdog_pipe.clone());
        spawn_thread(move || {
            let (observer, log, delivery_time) = &*context;
            for frame in FrameReader::new(BufReader::new(stdout)) {
                match frame {
                    Frame::Message(message) => {
                        let (mut total_time, start_time) = (lock(delivery_time), Instant::now());
                        observer.handle_message(message);
                        *total_time += start_time.elapsed();
                    }
                    Frame::Oversized(error) => server_input.push(&error),
                    Frame::Invalid { text, .. } => {
                        observer.handle_log_line(&log.record_line(&text))
                    }
                }
            }
            // A server that has closed its stdout cannot respond to any request.
            lock(&watchdog_pipe).take();
            drop(reader_guard);
        })?;
        input.start_writer(stdin)?;
        Ok(process)
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.input.close();
        lock(&self.watchdog_pipe).take();
    }
}

/// Waits until `readers_ended` disconnects, for at most [`OUTPUT_TIMEOUT`] plus the time spent in
/// delivering messages, which blocks while the client does not read.
///
/// `delivery_time` is the total of that time, and is locked during each delivery.
fn wait_for_readers(readers_ended: &Receiver<()>, delivery_time: &Mutex<Duration>) {
    let (mut previous_time, mut timeout) = (*lock(delivery_time), OUTPUT_TIMEOUT);
    while !timeout.is_zero()
        && readers_ended.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout)
    {
        let total_time = *lock(delivery_time);
        (timeout, previous_time) = (total_time - previous_time, total_time);
    }
}
