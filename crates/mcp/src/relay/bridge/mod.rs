//! Connects a harness's standard streams to a remote server, so that the harness needs no secret.

mod stream;

use std::{
    io::{self, Write},
    sync::{Arc, Mutex, OnceLock, mpsc},
    time::Duration,
};

use diagnostics::{Error, ErrorKind, Result, lock};
use package::Transport;
use ureq::{
    Body,
    http::{HeaderName, HeaderValue, Method, Response, StatusCode},
};

use self::stream::{ResumingStream, StreamKind};
use super::{
    DRAIN_TIMEOUT,
    framing::{Frame, FrameReader},
    json::Json,
    message::{
        INITIALIZE, INITIALIZED, INTERNAL_ERROR, INVALID_REQUEST, Id, IdGenerator, LISTEN, Message,
        Notification, Request,
    },
    settings::Settings,
};
use crate::{
    Caller, McpServer, Values,
    remote::{
        Connection, METHOD_HEADER, Messages, SESSION_HEADER, VERSION_HEADER, is_event_stream,
        parse_events, parse_messages,
    },
    revision::VERSION_KEY,
    threads::spawn_thread,
};

const NAME_HEADER: HeaderName = HeaderName::from_static("mcp-name");

/// Time allowed for the server to confirm the end of the session.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

struct Bridge {
    /// The connection. The session ID and the negotiated revision are added to its headers.
    connection: Mutex<Connection>,
    /// The harness's `initialize`, with which an expired session is replaced.
    initialize_request: OnceLock<Message>,
    settings: Mutex<Settings>,
    values: Values,
    /// `true` if all responses arrive on one event stream instead of in the HTTP responses.
    has_stream: bool,
}

impl McpServer<'_> {
    /// Forwards messages between the standard streams and the remote server, until either closes.
    pub fn bridge_messages(&self, caller: &Caller, values: Values) -> Result<()> {
        let Transport::Http { url, headers, sse } = &self.approved.server.transport else {
            return Err(Error::new_invalid(format!("`{}` is not remote", self.name)));
        };
        let redact_error = |error| values.redact_error(error);
        let mut connection =
            Connection::new(url, headers, &values, caller, None).map_err(redact_error)?;
        let (sender, outcome) = mpsc::channel();
        if *sse {
            let response = connection.send_request(&Method::GET, "").map_err(redact_error)?;
            if !response.status().is_success() {
                return Err(to_status_error(response.status()));
            }
            let mut events = parse_events(response.into_body());
            connection.read_endpoint(&mut events).map_err(redact_error)?;
            let sender = sender.clone();
            spawn_thread(move || {
                print_events(events);
                // No further response can arrive, so the harness must be disconnected.
                let message = "the server closed its event stream, or sent an oversized event";
                let _ = sender.send(Err(Error::new(ErrorKind::Io, message)));
            })?;
        }
        let bridge = Bridge {
            connection: Mutex::new(connection),
            initialize_request: OnceLock::new(),
            settings: Mutex::default(),
            values,
            has_stream: *sse,
        };
        spawn_thread(move || _ = sender.send(Arc::new(bridge).forward_stdin()))?;
        outcome.recv().unwrap_or(Ok(()))
    }
}

impl Bridge {
    fn forward_stdin(self: Arc<Self>) -> Result<()> {
        // The channel disconnects when every request has ended.
        let (request_guard, requests_ended) = mpsc::channel::<()>();
        for frame in FrameReader::new(io::stdin().lock()) {
            match frame {
                // Notifications and the handshake keep their order. Other requests run concurrently.
                Frame::Message(Message::Request(request)) if request.method != INITIALIZE => {
                    lock(&self.settings).record_request(&request);
                    // A subscription never completes, so it is not awaited.
                    let guard = (request.method != LISTEN).then(|| request_guard.clone());
                    let bridge = Arc::clone(&self);
                    spawn_thread(move || {
                        bridge.forward_message(&Message::Request(request));
                        drop(guard);
                    })?;
                }
                Frame::Message(message) => self.forward_message(&message),
                Frame::Oversized(error) => print_message(&error),
                Frame::Invalid { reason, .. } => {
                    print_message(&Message::new_error(Id::Null, INVALID_REQUEST, &reason));
                }
            }
        }
        drop(request_guard);
        let _ = requests_ended.recv_timeout(DRAIN_TIMEOUT);
        let (sender, session_closed) = mpsc::channel();
        spawn_thread(move || {
            lock(&self.connection).close_session();
            let _ = sender.send(());
        })?;
        let _ = session_closed.recv_timeout(CLOSE_TIMEOUT);
        Ok(())
    }

    /// Sends `message`. A request that fails gets an error response.
    fn forward_message(&self, message: &Message) {
        if let (Err(error), Message::Request(request)) = (self.post_message(message), message) {
            let text = self.values.redact_error(error).to_string();
            print_message(&Message::new_error(request.id.clone(), INTERNAL_ERROR, &text));
        }
    }

    fn post_message(&self, message: &Message) -> Result<()> {
        let mut connection = lock(&self.connection).clone();
        let mut response = send_message(&connection, message)?;
        if response.status() == StatusCode::NOT_FOUND
            && let Some(session) = connection.client.headers.get(SESSION_HEADER)
        {
            connection = self.renew_session(session)?;
            response = send_message(&connection, message)?;
        }
        match message {
            Message::Request(request) => {
                if request.method == INITIALIZE {
                    self.initialize_request.get_or_init(|| message.clone());
                    connection.join_session(&response);
                    lock(&self.connection).join_session(&response);
                }
                if self.has_stream && response.status().is_success() {
                    return Ok(());
                }
                self.print_response(request, &connection, response)
            }
            Message::Notification(Notification { method, .. })
                if method == INITIALIZED && !self.has_stream =>
            {
                listen_for_notifications(connection)
            }
            _ => Ok(()),
        }
    }

    /// Prints the messages of `response`, up to the response to `request`.
    fn print_response(
        &self,
        request: &Request,
        connection: &Connection,
        response: Response<Body>,
    ) -> Result<()> {
        let status = response.status();
        let texts: Messages = if is_event_stream(&response) {
            let body = response.into_body();
            Box::new(ResumingStream::new(connection.clone(), body, StreamKind::Response))
        } else {
            parse_messages(response.into_body())
        };
        for text in texts {
            let text = text.map_err(|cause| connection.convert_error(cause))?;
            let Ok(message) = Message::parse(&text) else { continue };
            match &message {
                Message::Response(reply) if reply.id == request.id => {
                    if let (INITIALIZE, Ok(result)) = (request.method.as_str(), &reply.outcome) {
                        let version = [(VERSION_HEADER, result.get(&["protocolVersion"]))];
                        lock(&self.connection).client.headers.extend(to_headers(version));
                    }
                    print_message(&message);
                    return Ok(());
                }
                _ if status.is_success() => print_message(&message),
                _ => {}
            }
        }
        Err(to_status_error(status))
    }

    /// Returns the connection with a session other than `expired_session`. A harness cannot repeat
    /// the handshake itself, because a session over stdio never expires.
    fn renew_session(&self, expired_session: &HeaderValue) -> Result<Connection> {
        let mut current_connection = lock(&self.connection);
        let mut connection = current_connection.clone();
        let is_expired =
            connection.client.headers.remove(SESSION_HEADER).as_ref() == Some(expired_session);
        if let Some(request) = self.initialize_request.get().filter(|_| is_expired) {
            let response = send_message(&connection, request)?;
            if !response.status().is_success() {
                return Err(to_status_error(response.status()));
            }
            connection.join_session(&response);
            skip_first_message(response);
            send_message(&connection, &Message::new_notification(INITIALIZED, Json::default()))?;
            listen_for_notifications(connection.clone())?;
            let mut ids = IdGenerator::new("bridge");
            let settings: Vec<_> = lock(&self.settings).iter_requests().cloned().collect();
            for request in settings {
                let request = Message::Request(Request { id: ids.generate_id(), ..request });
                skip_first_message(send_message(&connection, &request)?);
            }
            *current_connection = connection;
        }
        Ok(current_connection.clone())
    }
}

/// Posts `message`, with the headers that describe it.
fn send_message(connection: &Connection, message: &Message) -> Result<Response<Body>> {
    let mut connection = connection.clone();
    if let Message::Request(Request { method, params, .. })
    | Message::Notification(Notification { method, params }) = message
    {
        connection.client.headers.extend(to_headers([
            (METHOD_HEADER, Some(method.clone())),
            (NAME_HEADER, params.get(&["uri"]).or_else(|| params.get(&["name"]))),
            (VERSION_HEADER, params.get(&["_meta", VERSION_KEY])),
        ]));
    }
    connection.send_request(&Method::POST, &String::from_utf8_lossy(&message.to_line()))
}

/// Waits for the first message of `response`, which the next request must follow, and discards it.
fn skip_first_message(response: Response<Body>) {
    parse_messages(response.into_body()).map_while(Result::ok).find(|text| !text.is_empty());
}

/// Prints the server's stream of notifications on another thread. A server need not offer one.
fn listen_for_notifications(mut connection: Connection) -> Result<()> {
    let listen = move || {
        if let Ok(response) = connection.send_request(&Method::GET, "")
            && is_event_stream(&response)
        {
            let body = response.into_body();
            print_events(ResumingStream::new(connection, body, StreamKind::Notifications));
        }
    };
    spawn_thread(listen).map(drop)
}

/// Converts each of `values` that is a valid header value.
fn to_headers<const N: usize>(
    values: [(HeaderName, Option<String>); N],
) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
    values.into_iter().filter_map(|(name, value)| Some((name, value?.try_into().ok()?)))
}

fn to_status_error(status: StatusCode) -> Error {
    Error::new(ErrorKind::Io, format!("the server returned HTTP {status} and no MCP response"))
}

fn print_events(events: impl Iterator<Item = io::Result<String>>) {
    let messages = events.map_while(Result::ok).filter_map(|text| Message::parse(&text).ok());
    messages.for_each(|message| print_message(&message));
}

fn print_message(message: &Message) {
    // If the harness has exited, stdin closes too.
    let _ = io::stdout().lock().write_all(&message.to_line());
}
