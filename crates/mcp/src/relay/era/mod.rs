//! Performs the handshake with a server, and presents it to a client in the client's protocol era.
//!
//! A revision of the *session* era starts with `initialize`, and lets the server send requests. In
//! the *stateless* era, each request states its version, and the server requests input in a result.

mod session_server;
mod stateless_server;

use std::mem;

use serde::Serialize;
use serde_json::{Value, json};

use self::{session_server::SessionServer, stateless_server::StatelessServer};
use super::{
    json::Json,
    message::{
        DISCOVER, INITIALIZE, INITIALIZED, METHOD_NOT_FOUND, Message, Outcome, Output, Request,
        Response,
    },
};
use crate::revision::{
    CAPABILITIES_KEY, CLIENT_INFO_KEY, SESSION_REVISION, STATELESS_REVISION, VERSION_KEY,
    build_client_info, build_initialize_params, is_stateless_error,
};

const VERSION_PATH: &[&str] = &["_meta", VERSION_KEY];
const CLIENT_CAPABILITIES_PATH: &[&str] = &["_meta", CAPABILITIES_KEY];
const CLIENT_INFO_PATH: &[&str] = &["_meta", CLIENT_INFO_KEY];
const SERVER_INFO_PATH: &[&str] = &["_meta", "io.modelcontextprotocol/serverInfo"];
const LOG_LEVEL_PATH: &[&str] = &["_meta", "io.modelcontextprotocol/logLevel"];

const UNSUPPORTED_VERSION_CODE: i32 = -32022;
const HANDSHAKE_ID: &str = "providerctl-handshake";
const DISCOVERY_ID: &str = "providerctl-discovery";

#[derive(Clone, Copy, PartialEq, Serialize)]
pub(super) enum Era {
    Session,
    Stateless,
}

/// The client properties that a server receives in the handshake.
#[derive(Clone, PartialEq, Serialize)]
pub(super) struct ClientProfile {
    pub(super) era: Era,
    version: String,
    capabilities: Value,
    info: Value,
}

/// One connection to a server.
pub(super) struct Connection {
    profile: ClientProfile,
    state: State,
}

enum State {
    Handshake {
        /// The client's messages that arrived during the handshake.
        queue: Vec<Message>,
        /// The server's error for `initialize`, after which `server/discover` is sent.
        initialize_error: Option<Json>,
    },
    Ready {
        /// The response to the client's own handshake request.
        handshake: Outcome,
        translation: Translation,
    },
    /// The server refused both handshakes, and the client gets this error for each request.
    Refused(Json),
}

enum Translation {
    None,
    ToSession(Box<SessionServer>),
    ToStateless(Box<StatelessServer>),
}

impl ClientProfile {
    /// Reads the profile from the client's `initialize`, or from any other first request.
    pub(super) fn from_request(Request { method, params, .. }: &Request) -> Self {
        let (era, [version, capabilities, info]): (_, [&[&str]; 3]) =
            if method != INITIALIZE && (method == DISCOVER || params.contains(VERSION_PATH)) {
                (Era::Stateless, [VERSION_PATH, CLIENT_CAPABILITIES_PATH, CLIENT_INFO_PATH])
            } else {
                (Era::Session, [&["protocolVersion"], &["capabilities"], &["clientInfo"]])
            };
        let default_version =
            if era == Era::Session { SESSION_REVISION } else { STATELESS_REVISION };
        Self {
            era,
            version: params.get(version).unwrap_or_else(|| default_version.to_owned()),
            capabilities: params.get(capabilities).unwrap_or_else(|| json!({})),
            info: params.get(info).unwrap_or_else(build_client_info),
        }
    }

    pub(super) fn has_roots(&self) -> bool {
        self.capabilities.get("roots").is_some()
    }

    /// Returns the older of the client's revision and [`SESSION_REVISION`].
    fn get_session_version(&self) -> &str {
        self.version.as_str().min(SESSION_REVISION)
    }

    /// Adds the profile to the `params` of a request to a stateless server.
    fn add_metadata(&self, params: &mut Json) {
        params.set(VERSION_PATH, STATELESS_REVISION);
        params.set(CLIENT_CAPABILITIES_PATH, &self.capabilities);
        params.set(CLIENT_INFO_PATH, &self.info);
    }
}

impl Connection {
    /// Starts the handshake.
    pub(super) fn open(profile: ClientProfile, output: &mut Output) -> Self {
        let params = build_initialize_params(
            profile.get_session_version(),
            &profile.capabilities,
            &profile.info,
        );
        output.to_server.push(Message::new_request(HANDSHAKE_ID.into(), INITIALIZE, params));
        Self { profile, state: State::Handshake { queue: Vec::new(), initialize_error: None } }
    }

    pub(super) fn is_refused(&self) -> bool {
        matches!(self.state, State::Refused(_))
    }

    pub(super) fn handle_client_message(&mut self, message: Message, output: &mut Output) {
        let handshake_method = if self.profile.era == Era::Session { INITIALIZE } else { DISCOVER };
        match (&mut self.state, message) {
            (State::Handshake { queue, .. }, message) => queue.push(message),
            (State::Refused(error), Message::Request(Request { id, .. })) => {
                output.to_client.push(Message::new_response(id, Err(error.clone())));
            }
            (State::Refused(_), _) => {}
            (_, Message::Notification(notification)) if notification.method == INITIALIZED => {}
            (State::Ready { handshake, .. }, Message::Request(request))
                if request.method == handshake_method =>
            {
                output.to_client.push(Message::new_response(request.id, handshake.clone()));
            }
            (State::Ready { translation, .. }, message) => match translation {
                Translation::None => output.to_server.push(message),
                Translation::ToSession(server) => server.handle_client_message(message, output),
                Translation::ToStateless(server) => server.handle_client_message(message, output),
            },
        }
    }

    pub(super) fn handle_server_message(&mut self, message: Message, output: &mut Output) {
        match (&mut self.state, message) {
            (
                State::Handshake { queue, initialize_error },
                Message::Response(Response { outcome, .. }),
            ) => {
                let state = match (outcome, initialize_error.take()) {
                    (Ok(result), None) => accept_session(&self.profile, result, output),
                    (Ok(result), Some(_)) => accept_stateless_server(&self.profile, result, output),
                    (Err(error), None) => {
                        *initialize_error = Some(error);
                        let mut params = Json::default();
                        self.profile.add_metadata(&mut params);
                        let request = Message::new_request(DISCOVERY_ID.into(), DISCOVER, params);
                        return output.to_server.push(request);
                    }
                    (Err(error), Some(initialize_error)) => {
                        let is_stateless = error.get(&["code"]).is_some_and(is_stateless_error);
                        State::Refused(if is_stateless { error } else { initialize_error })
                    }
                };
                let queue = mem::take(queue);
                self.state = state;
                queue.into_iter().for_each(|message| self.handle_client_message(message, output));
            }
            (State::Handshake { .. }, Message::Request(request)) => {
                // Before the handshake, a server may only send `ping`.
                output.to_server.push(Message::new_empty_result(request.id));
            }
            (State::Handshake { .. } | State::Refused(_), _) => {}
            (State::Ready { translation, .. }, message) => match translation {
                Translation::None => output.to_client.push(message),
                Translation::ToSession(server) => server.handle_server_message(message, output),
                Translation::ToStateless(server) => server.handle_server_message(message, output),
            },
        }
    }
}

/// Completes the handshake with the `result` of `initialize`.
fn accept_session(profile: &ClientProfile, result: Json, output: &mut Output) -> State {
    output.to_server.push(Message::new_notification(INITIALIZED, Json::default()));
    match profile.era {
        Era::Session => State::Ready { handshake: Ok(result), translation: Translation::None },
        Era::Stateless => State::Ready {
            handshake: check_version(&profile.version)
                .and_then(|()| check_translation(profile))
                .map(|()| session_server::build_discover_result(&result)),
            translation: Translation::ToSession(SessionServer::new(&result).into()),
        },
    }
}

/// Completes the handshake with the `result` of `server/discover`.
fn accept_stateless_server(profile: &ClientProfile, result: Json, output: &mut Output) -> State {
    match profile.era {
        Era::Stateless => State::Ready { handshake: Ok(result), translation: Translation::None },
        Era::Session => State::Ready {
            handshake: Ok(stateless_server::build_initialize_result(profile, &result)),
            translation: Translation::ToStateless(
                StatelessServer::new(profile, &result, output).into(),
            ),
        },
    }
}

/// Fails unless `version` is the stateless revision that the translation implements.
fn check_version(version: &str) -> Result<(), Json> {
    if version == STATELESS_REVISION {
        return Ok(());
    }
    let data = json!({ "supported": [STATELESS_REVISION], "requested": version });
    let message = format!("MCP revision `{version}` is not supported");
    Err(json!({ "code": UNSUPPORTED_VERSION_CODE, "message": message, "data": data }).into())
}

/// Fails if the client would lose a feature in translation, so that it falls back to `initialize`.
///
/// A server requests roots when it starts, but a stateless client accepts requests only during a
/// call.
fn check_translation(profile: &ClientProfile) -> Result<(), Json> {
    let error = json!({ "code": METHOD_NOT_FOUND, "message": "this server expects `initialize`" });
    if profile.has_roots() { Err(error.into()) } else { Ok(()) }
}

/// Copies the member at `source_path` of `source`, if it exists, to `path` of `target`.
fn copy_member(source: &Json, source_path: &[&str], target: &mut Json, path: &[&str]) {
    if let Some(member) = source.get::<Json>(source_path) {
        target.set(path, &member);
    }
}
