//! Runs the shared servers in the daemon: one process for each identity, while it has clients.
//!
//! A client sends a [`LaunchRequest`] on one line, and receives one byte if the pool accepts it.
//! The connection then carries MCP, and closes when the server exits.

use std::{
    collections::{BTreeMap, HashMap},
    io::{BufRead, BufReader, Read, Write},
    path::PathBuf,
    sync::{Arc, Condvar, Mutex, PoisonError, Weak},
    time::{Duration, Instant},
};

use diagnostics::{Result, lock};
use package::Name;
use protocol::Digest;

use super::{
    framing::{Frame, FrameReader},
    json::Json,
    message::Message,
    multiplexer::{ClientId, Multiplexer},
    outbox::Outbox,
    process::{Exit, LaunchRequest, ServerObserver, ServerProcess},
    sys::{Sink, Socket},
};
use crate::threads::spawn_thread;

/// Version of the attach handshake. A client of another version is refused, and runs its server
/// itself.
const PROTOCOL_VERSION: u32 = 1;
const ACCEPTANCE_BYTE: [u8; 1] = *b"\n";

/// The last notification of a connection, whose `params` is the reason.
pub(super) const DISCONNECTED: &str = "providerctl/disconnected";

/// Timeout for each read and write of the attach handshake.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_LAUNCH_REQUEST_BYTES: u64 = 16 << 20;

/// Limits above which a client that does not read is disconnected until its next request.
const MAX_BACKLOG_BYTES: usize = 64 << 20;
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// The shared servers of a daemon.
pub struct ServerPool {
    executable: PathBuf,
    idle_timeout: Duration,
    /// The servers by identity. Only a server's threads own it, so its entry expires on exit.
    servers: Mutex<HashMap<Digest, Weak<SharedServer>>>,
}

/// The state of a running shared server.
pub struct SharedProcess {
    /// Root of the server's workspace.
    pub workspace: PathBuf,
    /// Name of the server.
    pub name: Name,
    /// ID of the server's process.
    pub pid: u32,
    /// ID of the process group that contains the server and its descendants.
    pub group_id: u32,
    /// Number of attached sessions.
    pub client_count: usize,
}

struct SharedServer {
    workspace: PathBuf,
    name: Name,
    input: Outbox,
    state: Mutex<ServerState>,
    /// Signalled when a timeout may have to be scheduled, or the server has stopped.
    changed: Condvar,
}

#[derive(Default)]
struct ServerState {
    /// `None` once the server is stopping.
    process: Option<ServerProcess>,
    multiplexer: Multiplexer,
    clients: BTreeMap<ClientId, Outbox>,
    idle_since: Option<Instant>,
}

/// Sends `request` to the pool at `socket`. Returns `None` if the pool does not accept it.
pub(super) fn attach_to_pool(
    socket: &mut Socket,
    request: &LaunchRequest,
) -> Option<impl Sink + use<>> {
    let mut writer = socket.create_writer();
    socket.set_timeouts(Some(ATTACH_TIMEOUT), Some(ATTACH_TIMEOUT)).ok()?;
    let line = format!("{}\n", Json::new(&(PROTOCOL_VERSION, request)).as_str());
    writer.write_all(line.as_bytes()).ok()?;
    socket.read_exact(&mut [0; ACCEPTANCE_BYTE.len()]).ok()?;
    socket.set_timeouts(None, None).ok()?;
    Some(writer)
}

impl ServerPool {
    /// Creates a pool that starts servers through providerctl's `executable`, and stops each one
    /// after `idle_timeout` without a client.
    pub fn new(executable: PathBuf, idle_timeout: Duration) -> Self {
        Self { executable, idle_timeout, servers: Mutex::default() }
    }

    /// Serves the client at `socket`, and blocks until it disconnects.
    pub fn serve_client(&self, socket: Socket) -> Result<()> {
        let (mut writer, mut reader) = (socket.create_writer(), BufReader::new(socket));
        let Some(request) = read_launch_request(&mut reader) else { return Ok(()) };
        let outbox = Outbox::default();
        let (server, client) = self.attach_client(&request, &outbox)?;
        drop(request);
        // If the client has disconnected, the first read fails.
        let _ = writer.write_all(&ACCEPTANCE_BYTE);
        let result = outbox.start_writer(writer).map(|_| {
            for frame in FrameReader::new(reader) {
                match frame {
                    Frame::Message(message) => server.update_state(|state| {
                        state.multiplexer.handle_client_message(client, message, Instant::now());
                    }),
                    Frame::Oversized(error) => outbox.push(&error),
                    Frame::Invalid { .. } => {}
                }
                server.input.wait_for_capacity();
            }
        });
        server.update_state(|state| state.remove_client(client));
        result
    }

    /// Lists the running servers, ordered by workspace and name.
    pub fn list_processes(&self) -> Vec<SharedProcess> {
        let describe_server = |server: Arc<SharedServer>| {
            let state = lock(&server.state);
            state.process.as_ref().map(|process| SharedProcess {
                workspace: server.workspace.clone(),
                name: server.name.clone(),
                pid: process.pid,
                group_id: process.group_id,
                client_count: state.clients.len(),
            })
        };
        let mut processes: Vec<_> =
            self.list_servers().into_iter().filter_map(describe_server).collect();
        processes
            .sort_by_key(|process| (process.workspace.clone(), process.name.clone(), process.pid));
        processes
    }

    /// Initiates the shutdown of every server, and fails the open requests.
    pub fn stop_servers(&self) {
        self.list_servers().iter().for_each(|server| server.stop("the daemon is stopping"));
    }

    /// Returns `true` if every server has exited.
    pub fn is_empty(&self) -> bool {
        self.list_servers().is_empty()
    }

    fn list_servers(&self) -> Vec<Arc<SharedServer>> {
        lock(&self.servers).values().filter_map(Weak::upgrade).collect()
    }

    fn attach_client(
        &self,
        request: &LaunchRequest,
        outbox: &Outbox,
    ) -> Result<(Arc<SharedServer>, ClientId)> {
        let mut servers = lock(&self.servers);
        servers.retain(|_, server| server.strong_count() > 0);
        if let Some(server) = servers.get(&request.identity).and_then(Weak::upgrade) {
            let mut state = lock(&server.state);
            if state.process.is_some() {
                return Ok((server.clone(), state.add_client(outbox)));
            }
        }
        let server = Arc::new(SharedServer {
            workspace: request.workspace.clone(),
            name: request.name.clone(),
            input: Outbox::default(),
            state: Mutex::default(),
            changed: Condvar::new(),
        });
        // The lock delays the server's exit until it has a client to report it to.
        let mut state = lock(&server.state);
        let process =
            ServerProcess::spawn(request, &self.executable, &server.input, server.clone())?;
        let (timer_server, idle_timeout) = (server.clone(), self.idle_timeout);
        spawn_thread(move || timer_server.handle_timeouts(idle_timeout))?;
        state.process = Some(process);
        servers.insert(request.identity, Arc::downgrade(&server));
        Ok((server.clone(), state.add_client(outbox)))
    }
}

fn read_launch_request(reader: &mut BufReader<Socket>) -> Option<LaunchRequest> {
    reader.get_ref().set_timeouts(Some(ATTACH_TIMEOUT), Some(WRITE_TIMEOUT)).ok()?;
    let mut line = String::new();
    reader.take(MAX_LAUNCH_REQUEST_BYTES).read_line(&mut line).ok()?;
    reader.get_ref().set_timeouts(None, Some(WRITE_TIMEOUT)).ok()?;
    let (version, request): (u32, _) = serde_json::from_str(&line).ok()?;
    (version == PROTOCOL_VERSION).then_some(request)
}

impl SharedServer {
    fn update_state(&self, update: impl FnOnce(&mut ServerState)) {
        let mut state = lock(&self.state);
        update(&mut state);
        state.send_output(&self.input);
        if state.clients.is_empty() || state.multiplexer.find_next_deadline().is_some() {
            self.changed.notify_all();
        }
    }

    /// Disconnects the clients, which fail their open requests with `reason`, and terminates the
    /// process.
    fn stop(&self, reason: &str) {
        self.update_state(|state| {
            for outbox in std::mem::take(&mut state.clients).into_values() {
                outbox.push(&Message::new_notification(DISCONNECTED, Json::new(reason)));
                outbox.close();
            }
            state.process = None;
        });
    }

    /// Runs the multiplexer's timeouts, and stops the server after `idle_timeout` without a client.
    fn handle_timeouts(&self, idle_timeout: Duration) {
        let mut state = lock(&self.state);
        while state.process.is_some() {
            let now = Instant::now();
            state.multiplexer.resume_waiting_requests(now);
            state.send_output(&self.input);
            let idle_time = state.idle_since.map(|since| now.saturating_duration_since(since));
            if idle_time.is_some_and(|idle_time| idle_time >= idle_timeout) {
                return state.process = None;
            }
            let deadline = state.multiplexer.find_next_deadline();
            let timeouts = [
                idle_time.map(|idle_time| idle_timeout - idle_time),
                deadline.map(|deadline| deadline.saturating_duration_since(now)),
            ];
            let timeout = timeouts.into_iter().flatten().min().unwrap_or(Duration::MAX);
            let wait_result = self.changed.wait_timeout(state, timeout);
            state = wait_result.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl ServerObserver for Arc<SharedServer> {
    fn handle_message(&self, message: Message) {
        self.update_state(|state| state.multiplexer.handle_server_message(message, Instant::now()));
    }

    fn handle_exit(&self, exit: Exit) {
        self.stop(&exit.description);
    }
}

impl ServerState {
    fn add_client(&mut self, outbox: &Outbox) -> ClientId {
        let client = self.multiplexer.add_client();
        self.clients.insert(client, outbox.clone());
        self.idle_since = None;
        client
    }

    fn remove_client(&mut self, client: ClientId) {
        let Some(outbox) = self.clients.remove(&client) else { return };
        outbox.abort();
        let now = Instant::now();
        self.multiplexer.remove_client(client, now);
        self.idle_since = self.clients.is_empty().then_some(now);
    }

    fn send_output(&mut self, server: &Outbox) {
        while let Some((recipient, message)) = self.multiplexer.pop_output() {
            let Some(client) = recipient else {
                server.push(&message);
                continue;
            };
            match self.clients.get(&client) {
                Some(outbox) if outbox.count_queued_bytes() > MAX_BACKLOG_BYTES => {
                    self.remove_client(client);
                }
                Some(outbox) => outbox.push(&message),
                None => {}
            }
        }
    }
}
