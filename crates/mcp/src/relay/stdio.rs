//! Relays between the standard streams and a server, in `mcp run`.
//!
//! Each stream has one reader thread, which handles its messages under the relay's lock, and one
//! writer thread. The main thread connects to the server, since that can block.

use std::{
    io::{self, BufReader, Write},
    path::PathBuf,
    sync::{
        Arc, Mutex,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::Duration,
};

use diagnostics::{Result, lock};
use package::ToolFilter;

use super::{
    DRAIN_TIMEOUT,
    cache::ResponseCache,
    filter::{Decision, check_client_message, remove_excluded_tools},
    framing::{Frame, FrameReader},
    message::{INVALID_REQUEST, Id, Message, Output},
    outbox::Outbox,
    pool::{DISCONNECTED, attach_to_pool},
    process::{Exit, LaunchRequest, ServerObserver, ServerProcess},
    session::{ROOTS_DELAY, Session},
    sys::{Socket, is_stdin_closed},
};
use crate::{Caller, McpServer, Values, deadline::Deadline, threads::spawn_thread};

/// Interval at which a reader that waits for the server checks whether the client has exited.
const HANGUP_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Time allowed for a server to exit. Its watchdog kills it within this time.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// The relay options that the command line supplies.
pub struct RelayOptions<'a> {
    /// Path of providerctl.
    pub executable: PathBuf,
    /// The umask that the server gets.
    pub umask: u32,
    /// `true` to start a process immediately, even if the server is lazy or shared.
    pub is_standalone: bool,
    /// Connects to the daemon's [`ServerPool`](crate::ServerPool), if the daemon is running.
    pub connect_to_pool: &'a dyn Fn() -> Option<Socket>,
}

/// The state that the threads share.
struct Relay {
    filter: ToolFilter,
    /// `None` for a server that is only filtered, whose process lasts as long as the relay.
    session: Option<Session>,
    client: Outbox,
    /// The input of the current connection, which also identifies that connection.
    server: Option<Outbox>,
    is_input_closed: bool,
    has_failed: bool,
    events: Sender<Event>,
}

/// A request to the main thread.
enum Event {
    Connect(Outbox),
    Disconnect,
    StartTimer,
    /// The relay may have finished.
    Progress,
}

/// The observer of one connection.
struct ConnectionObserver {
    relay: Arc<Mutex<Relay>>,
    input: Outbox,
    /// Dropped after the server's exit.
    _exit_guard: Sender<()>,
}

impl McpServer<'_> {
    /// Returns `true` if the server starts only for a request that has no cached response.
    pub fn is_lazy(&self) -> bool {
        self.approved.server.options.launch.lazy
    }

    /// Returns `true` if sessions share the server's process while the daemon is running.
    pub fn is_shared(&self) -> bool {
        self.approved.server.options.launch.shared
    }

    /// Returns `true` if the server is local, and is lazy, shared or has a tool filter.
    pub fn needs_relay(&self) -> bool {
        self.has_local_filter() || self.is_lazy() || self.is_shared()
    }

    /// Returns `true` if the server is local and the model may use only some of its tools.
    pub fn has_local_filter(&self) -> bool {
        !self.is_remote() && self.approved.server.tools != ToolFilter::All
    }

    /// Relays messages until the client disconnects. Returns `false` if the server's last process
    /// failed.
    pub fn relay_messages(
        &self,
        caller: &Caller,
        values: &Values,
        options: &RelayOptions,
    ) -> Result<bool> {
        let cache = self.is_lazy().then(|| {
            let key = self.compute_cache_key(self.compute_identity(caller, values), caller);
            ResponseCache::new(self.private_dir().join("lists"), key, &values.to_secrets())
        });
        let has_session = !options.is_standalone && (self.is_lazy() || self.is_shared());
        let (sender, events) = mpsc::channel();
        let mut relay = Relay {
            filter: self.approved.server.tools.clone(),
            session: has_session.then(|| Session::new(cache)),
            client: Outbox::default(),
            server: None,
            is_input_closed: false,
            has_failed: false,
            events: sender,
        };
        if relay.session.is_none() {
            relay.open_connection();
        }
        let client = relay.client.clone();
        let writer = client.start_writer(io::stdout())?;
        let relay = Arc::new(Mutex::new(relay));
        let reader_relay = relay.clone();
        spawn_thread(move || read_client_messages(&reader_relay))?;

        let (exit_guard, servers_exited) = mpsc::channel();
        handle_events(&relay, &events, |input| {
            let observer = ConnectionObserver {
                relay: relay.clone(),
                input: input.clone(),
                _exit_guard: exit_guard.clone(),
            };
            self.connect(caller, values, options, observer)
        });
        let is_success = !lock(&relay).has_failed;
        lock(&relay).close_connection();
        drop(exit_guard);
        let _ = servers_exited.recv_timeout(EXIT_TIMEOUT);
        client.close();
        let _ = writer.join();
        Ok(is_success)
    }

    /// Attaches to the daemon's process of the server, or else starts one and returns it.
    fn connect(
        &self,
        caller: &Caller,
        values: &Values,
        options: &RelayOptions,
        observer: ConnectionObserver,
    ) -> Result<Option<ServerProcess>> {
        // An apply or a revocation may have occurred since the session started.
        let server = Self::load(self.workspace, &self.name)?;
        if server.approved != self.approved {
            let mut relay = lock(&observer.relay);
            relay.filter = server.approved.server.tools.clone();
            relay.session.iter_mut().for_each(Session::discard_cache);
        }
        let values = server.resolve_values(caller, |_| Ok(values.to_secrets()))?;
        let request = LaunchRequest {
            identity: server.compute_identity(caller, &values),
            workspace: self.workspace.root.clone(),
            scope: self.workspace.scope,
            name: self.name.clone(),
            dir: server.get_base_dir(caller).to_owned(),
            env: caller.env.clone().into_iter().collect(),
            secrets: values.to_secrets(),
            umask: options.umask,
            log_path: server.log_path(),
        };
        let input = observer.input.clone();
        let socket =
            (server.is_shared() && !options.is_standalone).then(options.connect_to_pool).flatten();
        let attach_socket = |mut socket| Some((attach_to_pool(&mut socket, &request)?, socket));
        let Some((writer, socket)) = socket.and_then(attach_socket) else {
            return ServerProcess::spawn(&request, &options.executable, &input, observer).map(Some);
        };
        input.start_writer(writer)?;
        let default_reason = format!("the daemon, which ran server `{}`, disconnected", self.name);
        spawn_thread(move || {
            let description = read_pool_messages(socket, &observer).unwrap_or(default_reason);
            observer.handle_exit(Exit { is_success: false, description });
        })?;
        Ok(None)
    }
}

/// Opens and closes the connections that `relay` requests, until it has finished.
fn handle_events(
    relay: &Mutex<Relay>,
    events: &Receiver<Event>,
    connect: impl Fn(&Outbox) -> Result<Option<ServerProcess>>,
) {
    let (mut process, mut drain_deadline) = (None, None);
    while let Ok(event) =
        events.recv_timeout(drain_deadline.map_or(Duration::MAX, Deadline::remaining))
    {
        match event {
            Event::Connect(input) => match connect(&input) {
                Ok(new_process) => process = new_process,
                Err(error) => {
                    let _ = writeln!(io::stderr(), "error: {error}");
                    let exit = Exit { is_success: false, description: error.to_string() };
                    lock(relay).handle_exit(&input, &exit);
                }
            },
            Event::Disconnect => drop(process.take()),
            Event::StartTimer => {
                thread::sleep(ROOTS_DELAY);
                lock(relay).run_step(Session::finish_startup);
            }
            Event::Progress => {}
        }
        let relay = lock(relay);
        if relay.has_finished() {
            return;
        }
        if relay.is_input_closed {
            drain_deadline.get_or_insert_with(|| Deadline::after(DRAIN_TIMEOUT));
        }
    }
}

/// Passes the messages of `socket` to `observer`. Returns the pool's reason for disconnecting.
fn read_pool_messages(socket: Socket, observer: &ConnectionObserver) -> Option<String> {
    for frame in FrameReader::new(BufReader::new(socket)) {
        match frame {
            Frame::Message(Message::Notification(notification))
                if notification.method == DISCONNECTED =>
            {
                return notification.params.get(&[]);
            }
            Frame::Message(message) => observer.handle_message(message),
            Frame::Oversized(error) => observer.input.push(&error),
            Frame::Invalid { .. } => {}
        }
    }
    None
}

fn read_client_messages(relay: &Mutex<Relay>) {
    for frame in FrameReader::new(io::stdin().lock()) {
        let mut relay = lock(relay);
        match frame {
            Frame::Message(message) => relay.handle_client_message(message),
            Frame::Oversized(error) => relay.client.push(&error),
            Frame::Invalid { reason, .. } => {
                relay.client.push(&Message::new_error(Id::Null, INVALID_REQUEST, &reason));
            }
        }
        let server = relay.server.clone();
        drop(relay);
        // The unread input of a closed pipe is bounded, so it needs no backpressure.
        while let Some(server) = server.as_ref().filter(|server| server.is_full())
            && !is_stdin_closed()
        {
            server.wait_for_capacity_or_timeout(HANGUP_POLL_INTERVAL);
        }
    }
    lock(relay).close_input();
}

impl Relay {
    fn handle_client_message(&mut self, message: Message) {
        let message = match check_client_message(&self.filter, message) {
            Decision::Forward(message) => message,
            Decision::Reject(error) => return self.client.push(&error),
            Decision::Discard => return,
        };
        match &self.session {
            None => return self.send_to_server(&message),
            Some(session) if session.is_new_handshake(&message) => self.run_step(Session::reset),
            Some(_) => {}
        }
        self.run_step(|session, output| session.handle_client_message(message, output));
    }

    fn handle_server_message(&mut self, message: Message) {
        match self.session {
            None => self.send_to_client(message),
            Some(_) => {
                self.run_step(|session, output| session.handle_server_message(message, output))
            }
        }
    }

    fn handle_exit(&mut self, input: &Outbox, exit: &Exit) {
        if self.server.as_ref() == Some(input) {
            self.has_failed =
                !exit.is_success && !self.session.as_ref().is_some_and(Session::is_idle);
            self.run_step(|session, output| session.disconnect(&exit.description, output));
            self.close_connection();
        }
    }

    fn close_input(&mut self) {
        self.is_input_closed = true;
        if self.session.is_none() {
            self.server.iter().for_each(Outbox::close);
        }
        let _ = self.events.send(Event::Progress);
    }

    fn has_finished(&self) -> bool {
        match &self.session {
            Some(session) => self.is_input_closed && session.is_idle(),
            None => self.server.is_none(),
        }
    }

    /// Runs `step` on the session, if there is one, and sends its output.
    fn run_step(&mut self, step: impl FnOnce(&mut Session, &mut Output)) {
        let Some(session) = &mut self.session else { return };
        let mut output = Output::default();
        step(session, &mut output);
        if session.is_connected() {
            self.open_connection();
        } else {
            self.close_connection();
        }
        // The filter may have changed while a call waited for the server's start.
        let mut rejections = Vec::new();
        for message in output.to_server {
            match check_client_message(&self.filter, message) {
                Decision::Forward(message) => self.send_to_server(&message),
                Decision::Reject(error) => rejections.push(error),
                Decision::Discard => {}
            }
        }
        output.to_client.into_iter().for_each(|message| self.send_to_client(message));
        rejections.into_iter().for_each(|error| self.handle_server_message(error));
        if output.starts_timer {
            let _ = self.events.send(Event::StartTimer);
        }
        if self.is_input_closed {
            let _ = self.events.send(Event::Progress);
        }
    }

    fn send_to_server(&self, message: &Message) {
        self.server.iter().for_each(|server| server.push(message));
    }

    fn send_to_client(&self, mut message: Message) {
        remove_excluded_tools(&self.filter, &mut message);
        self.client.push(&message);
    }

    /// Requests a connection to the server, unless one exists.
    fn open_connection(&mut self) {
        if self.server.is_none() {
            self.has_failed = false;
            let _ = self.events.send(Event::Connect(self.server.insert(Outbox::default()).clone()));
        }
    }

    fn close_connection(&mut self) {
        if let Some(input) = self.server.take() {
            input.close();
            let _ = self.events.send(Event::Disconnect);
        }
    }
}

impl ServerObserver for ConnectionObserver {
    fn handle_message(&self, message: Message) {
        let mut relay = lock(&self.relay);
        if relay.server.as_ref() == Some(&self.input) {
            relay.handle_server_message(message);
        }
        let client = relay.client.clone();
        drop(relay);
        client.wait_for_capacity();
    }

    fn handle_log_line(&self, line: &str) {
        // Harnesses show or record a server's stderr.
        let _ = io::stderr().write_all(line.as_bytes());
    }

    fn handle_exit(&self, exit: Exit) {
        lock(&self.relay).handle_exit(&self.input, &exit);
    }
}
