//! Connects the command line to the daemon with blocking I/O, so that no async runtime starts.

mod start;

use std::{
    io::{self, BufRead, BufReader, Write},
    time::Duration,
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use host::{Outcome, Plan};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;
use workspace::{Dirs, Observer, Workspace};

pub use self::start::start_daemon;
use crate::{
    files,
    sys::{process, socket::ClientStream},
    wire::{
        model::{
            Event, HandoverParams, Hello, ProcessList, Progress, ServerProcessInfo, WatchInfo,
            WorkspaceInfo, WorkspaceList,
        },
        rpc::{self, Call, ErrorCode, Json, RpcError},
    },
};
pub(crate) use start::build_run_command;

/// Timeout for the `hello` response. A slower daemon is treated as not running.
const HELLO_TIMEOUT: Duration = Duration::from_secs(2);

/// Interval between checks for Ctrl-C.
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A connection to the user's daemon.
pub struct Client {
    /// The daemon's `hello` response.
    pub hello: Hello,
    connection: RpcConnection,
}

struct RpcConnection(BufReader<ClientStream>);

/// A response or a notification.
#[derive(Deserialize)]
struct IncomingMessage {
    params: Option<Json>,
    result: Option<Json>,
    error: Option<RpcError>,
}

/// Applies `plan` through the daemon if one of the same build is running, or else in this process.
pub fn apply(plan: Plan, observer: &dyn Observer) -> Result<Outcome> {
    let dirs = &plan.workspace().machine.dirs;
    let client = (!plan.is_empty()).then(|| Client::connect(dirs)).flatten();
    match client
        .filter(Client::is_same_build)
        .and_then(|client| client.delegate_apply(&plan, observer))
    {
        Some(result) => result,
        None => host::apply(plan, observer),
    }
}

/// Connects to the daemon's shared servers. Returns `None` if no daemon is running.
pub fn connect_to_pool(dirs: &Dirs) -> Option<mcp::Socket> {
    ClientStream::connect(&files::get_pool_socket_path(dirs)).map(ClientStream::into_mcp_socket)
}

impl Client {
    /// Connects to the daemon. Returns `None` if none is running or it does not respond.
    pub fn connect(dirs: &Dirs) -> Option<Self> {
        let stream = ClientStream::connect(&files::get_socket_path(dirs))?;
        let mut connection = RpcConnection(BufReader::new(stream));
        connection.set_timeout(Some(HELLO_TIMEOUT)).ok()?;
        let hello = connection.call("hello", json!({})).ok()?;
        connection.set_timeout(None).ok()?;
        Some(Self { hello, connection })
    }

    /// Returns `true` if the daemon runs the same executable as this process.
    pub fn is_same_build(&self) -> bool {
        process::get_build_id().is_ok_and(|build| build == self.hello.build)
    }

    /// Lists the workspaces known to the daemon.
    pub fn list_workspaces(&mut self) -> Result<Vec<WorkspaceInfo>> {
        self.connection.call("workspaces", json!({})).map(|list: WorkspaceList| list.workspaces)
    }

    /// Lists the shared servers' processes. A daemon of another build may lack the method.
    pub fn list_servers(&mut self) -> Result<Vec<ServerProcessInfo>> {
        let list =
            self.connection.call("processes", json!({})).map(|list: ProcessList| list.processes);
        list.or_else(|error| if self.is_same_build() { Err(error) } else { Ok(Vec::new()) })
    }

    /// Makes the daemon reload the watch config of `workspace`, and waits for the first inspection.
    pub fn refresh_watch(&mut self, workspace: &Workspace) -> Result<Option<WatchInfo>> {
        let info: WorkspaceInfo =
            self.connection.call("refresh", json!({ "workspace": workspace.root }))?;
        Ok(info.watch)
    }

    /// Stops the daemon, and waits until its jobs have finished or been cancelled.
    pub fn stop(mut self, dirs: &Dirs) -> Result<()> {
        self.connection.call::<Json>("stop", json!({}))?;
        drop(self.connection);
        wait_for_exit(dirs, self.hello.pid)
    }

    /// Streams events until the daemon exits, starting with the status of each watched workspace.
    pub fn subscribe(mut self) -> Result<impl Iterator<Item = Result<Event>>> {
        self.connection.call::<Json>("subscribe", json!({}))?;
        let lines = self.connection.0.lines().map_while(io::Result::ok);
        let messages = lines.map(|line| rpc::parse::<IncomingMessage>(&line));
        let params =
            messages.filter_map(|message| message.map(|message| message.params).transpose());
        Ok(params.map(|params| rpc::parse(params?.get())))
    }

    /// Sends `plan` to the daemon. Returns `None` if nothing changed and the caller must apply it.
    fn delegate_apply(mut self, plan: &Plan, observer: &dyn Observer) -> Option<Result<Outcome>> {
        let workspace = plan.workspace();
        let dir = files::get_plans_dir(&workspace.machine.dirs);
        let mut file = tempfile::NamedTempFile::new_in(dir).ok()?;
        file.write_all(&plan.to_bytes().ok()?).ok()?;
        let handover = HandoverParams {
            build: self.hello.build,
            workspace: workspace.root.clone(),
            file: file.path().to_owned(),
            umask: process::get_umask(),
        };
        let _span = tracing::debug_span!("apply_in_daemon", pid = self.hello.pid).entered();
        observer.enter_critical_section();
        if observer.is_cancelled() {
            return None;
        }
        self.connection.set_timeout(Some(CANCEL_POLL_INTERVAL)).ok()?;
        self.connection.send(Some(1), "hand_over", handover).ok()?;
        match self.connection.wait_for_response(observer) {
            Ok(Ok(result)) => Some(rpc::parse(result.get())),
            // The daemon cancelled the job because it is shutting down; the user did not.
            Ok(Err(error)) if error.is_cancellation() && !observer.is_cancelled() => None,
            Ok(Err(error)) if error.code == ErrorCode::Unavailable as i32 => None,
            Ok(Err(error)) => Some(Err(error.into_error())),
            Err(error) => Some(Err(error.hint(
                "run `providerctl recover`; `providerctl log` then shows whether the plan was applied",
            ))),
        }
    }
}

impl RpcConnection {
    fn set_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.0.get_ref().set_read_timeout(timeout)
    }

    fn send(&mut self, id: Option<u32>, method: &str, params: impl Serialize) -> Result<()> {
        let line = rpc::to_line(&Call::new(id, method, params))?;
        self.0.get_mut().write_all(line.as_bytes()).path_context("write to", "the daemon")
    }

    fn call<T: DeserializeOwned>(&mut self, method: &str, params: impl Serialize) -> Result<T> {
        self.send(Some(1), method, params)?;
        let mut line = String::new();
        self.0
            .read_line(&mut line)
            .ok()
            .filter(|len| *len > 0)
            .ok_or_else(create_disconnect_error)?;
        let result = rpc::parse::<IncomingMessage>(&line)?
            .into_result()
            .ok_or_else(create_disconnect_error)?;
        rpc::parse(result.map_err(RpcError::into_error)?.get())
    }

    /// Forwards progress to `observer` and cancellation to the daemon until the response arrives.
    fn wait_for_response(&mut self, observer: &dyn Observer) -> Result<Result<Json, RpcError>> {
        let (mut line, mut is_cancelled) = (Vec::new(), false);
        loop {
            match self.0.read_until(b'\n', &mut line) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Ok(_) if line.ends_with(b"\n") => {
                    let message: IncomingMessage = rpc::parse(&String::from_utf8_lossy(&line))?;
                    if let Some(params) = &message.params {
                        observer.handle_event(rpc::parse::<Progress>(params.get())?.step);
                    } else if let Some(result) = message.into_result() {
                        return Ok(result);
                    }
                    line.clear();
                }
                _ => return Err(create_disconnect_error()),
            }
            if !is_cancelled && observer.is_cancelled() {
                // If the daemon has stopped reading, its response is already in transit.
                let _ = self.send(None, "cancel", json!({}));
                is_cancelled = true;
            }
        }
    }
}

impl IncomingMessage {
    fn into_result(self) -> Option<Result<Json, RpcError>> {
        self.error.map(Err).or(self.result.map(Ok))
    }
}

impl RpcError {
    fn is_cancellation(&self) -> bool {
        self.data.as_ref().is_some_and(|error| error.kind == ErrorKind::Cancelled)
    }

    fn into_error(self) -> Error {
        let message = format!("the daemon refused: {}", self.message);
        self.data.unwrap_or_else(|| Error::new(ErrorKind::Refused, message))
    }
}

/// Waits until the daemon with process ID `pid` has released its lock.
fn wait_for_exit(dirs: &Dirs, pid: u32) -> Result<()> {
    let replaced_error = Error::new(ErrorKind::Overtaken, "another daemon has started meanwhile");
    let result = files::acquire_lock(dirs, || match Client::connect(dirs) {
        Some(client) if client.hello.pid != pid => Err(replaced_error.clone()),
        _ => Ok(()),
    });
    result.map(drop).or_else(|error| if error == replaced_error { Ok(()) } else { Err(error) })
}

fn create_disconnect_error() -> Error {
    Error::new(ErrorKind::Io, "the daemon disconnected before responding")
}
