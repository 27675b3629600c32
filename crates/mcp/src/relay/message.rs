//! Defines JSON-RPC messages, and the names that MCP gives to their parts.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::json::Json;

pub(super) const INVALID_REQUEST: i32 = -32600;
pub(super) const METHOD_NOT_FOUND: i32 = -32601;
pub(super) const INVALID_PARAMS: i32 = -32602;
pub(super) const INTERNAL_ERROR: i32 = -32603;

pub(super) const INITIALIZE: &str = "initialize";
pub(super) const INITIALIZED: &str = "notifications/initialized";
pub(super) const DISCOVER: &str = "server/discover";
pub(super) const CANCELLED: &str = "notifications/cancelled";
pub(super) const PROGRESS: &str = "notifications/progress";
pub(super) const LOG_MESSAGE: &str = "notifications/message";
pub(super) const SET_LOG_LEVEL: &str = "logging/setLevel";
pub(super) const LISTEN: &str = "subscriptions/listen";
pub(super) const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
pub(super) const SUBSCRIBE: &str = "resources/subscribe";
pub(super) const UNSUBSCRIBE: &str = "resources/unsubscribe";
pub(super) const RESOURCE_UPDATED: &str = "notifications/resources/updated";
pub(super) const LIST_ROOTS: &str = "roots/list";
pub(super) const CALL_TOOL: &str = "tools/call";

pub(super) const PROGRESS_TOKEN_PATH: &[&str] = &["_meta", "progressToken"];
pub(super) const SUBSCRIPTION_ID_PATH: &[&str] =
    &["_meta", "io.modelcontextprotocol/subscriptionId"];

/// The capabilities of a server that have lists.
pub(super) const LIST_KINDS: [&str; 3] = ["tools", "prompts", "resources"];

/// The ID of a request: a string or a number.
pub(super) type Id = Value;

#[derive(Clone, Debug)]
pub(super) enum Message {
    Request(Request),
    Notification(Notification),
    Response(Response),
}

#[derive(Clone, Debug)]
pub(super) struct Request {
    pub(super) id: Id,
    pub(super) method: String,
    pub(super) params: Json,
}

#[derive(Clone, Debug)]
pub(super) struct Notification {
    pub(super) method: String,
    pub(super) params: Json,
}

#[derive(Clone, Debug)]
pub(super) struct Response {
    pub(super) id: Id,
    pub(super) outcome: Outcome,
}

/// The `result` or the `error` of a response.
pub(super) type Outcome = Result<Json, Json>;

/// The messages that a state machine sends in one step.
#[derive(Default)]
pub(super) struct Output {
    pub(super) to_client: Vec<Message>,
    pub(super) to_server: Vec<Message>,
    pub(super) starts_timer: bool,
}

/// A source of IDs for the relay's own requests, which do not collide with a peer's IDs.
pub(super) struct IdGenerator {
    prefix: &'static str,
    id_count: u64,
}

#[derive(Deserialize)]
struct IncomingMembers {
    id: Option<Id>,
    method: Option<String>,
    params: Option<Json>,
    result: Option<Json>,
    error: Option<Json>,
}

#[derive(Default, Serialize)]
struct OutgoingMembers<'a> {
    jsonrpc: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<&'a Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Json>,
}

impl Message {
    pub(super) fn new_request(id: Id, method: &str, params: impl Into<Json>) -> Self {
        Self::Request(Request { id, method: method.to_owned(), params: params.into() })
    }

    pub(super) fn new_notification(method: &str, params: impl Into<Json>) -> Self {
        Self::Notification(Notification { method: method.to_owned(), params: params.into() })
    }

    pub(super) fn new_response(id: Id, outcome: Outcome) -> Self {
        Self::Response(Response { id, outcome })
    }

    pub(super) fn new_empty_result(id: Id) -> Self {
        Self::new_response(id, Ok(json!({}).into()))
    }

    pub(super) fn new_error(id: Id, code: i32, message: &str) -> Self {
        Self::new_response(id, Err(json!({ "code": code, "message": message }).into()))
    }

    pub(super) fn new_cancellation(id: &Id) -> Self {
        Self::new_notification(CANCELLED, json!({ "requestId": id }))
    }

    /// Parses `line`. The error describes why `line` is not a valid message.
    pub(super) fn parse(line: &str) -> Result<Self, String> {
        if !line.trim_start().starts_with('{') {
            return Err("a message must be one JSON object".to_owned());
        }
        let IncomingMembers { id, method, params, result, error } =
            serde_json::from_str(line).map_err(|cause| cause.to_string())?;
        let params = params.unwrap_or_default();
        Ok(match (id, method, error) {
            (Some(id), Some(method), _) => Self::Request(Request { id, method, params }),
            (None, Some(method), _) => Self::Notification(Notification { method, params }),
            (id, None, Some(error)) => Self::new_response(id.unwrap_or_default(), Err(error)),
            (Some(id), None, None) => Self::new_response(id, Ok(result.unwrap_or_default())),
            (None, None, None) => return Err("a message needs an `id` or a `method`".to_owned()),
        })
    }

    pub(super) fn to_line(&self) -> Vec<u8> {
        let mut members = OutgoingMembers { jsonrpc: "2.0", ..OutgoingMembers::default() };
        match self {
            Self::Request(Request { id, method, params }) => {
                (members.id, members.method, members.params) =
                    (Some(id), Some(method.as_str()), Some(params));
            }
            Self::Notification(Notification { method, params }) => {
                (members.method, members.params) = (Some(method.as_str()), Some(params));
            }
            Self::Response(Response { id, outcome }) => {
                (members.id, members.result, members.error) =
                    (Some(id), outcome.as_ref().ok(), outcome.as_ref().err());
            }
        }
        members.params.take_if(|params| params.is_null());
        let mut line = serde_json::to_vec(&members).unwrap_or_default();
        // In JSON a line break is whitespace, and some servers split their input at a carriage return.
        line.retain(|byte| !matches!(byte, b'\r' | b'\n'));
        line.push(b'\n');
        line
    }
}

impl Notification {
    /// Returns the ID of the request that this notification cancels, if it is a cancellation.
    pub(super) fn get_cancelled_id(&self) -> Option<Id> {
        (self.method == CANCELLED).then(|| self.params.get(&["requestId"])).flatten()
    }

    /// Returns the element of [`LIST_KINDS`] whose change this notification reports, if any.
    pub(super) fn get_changed_list(&self) -> Option<&str> {
        self.method.strip_prefix("notifications/")?.strip_suffix("/list_changed")
    }

    /// Returns `true` if this notification names the resource `uri`, or one beneath it.
    pub(super) fn is_about_resource(&self, uri: &str) -> bool {
        let updated_uri = self.params.get::<String>(&["uri"]).unwrap_or_default();
        updated_uri.strip_prefix(uri).is_some_and(|rest| {
            rest.is_empty() || uri.ends_with('/') || rest.starts_with(['/', '#', '?'])
        })
    }

    /// Returns a copy for the stream that the `subscriptions/listen` request `id` opened.
    pub(super) fn to_subscription_message(&self, id: &Id) -> Message {
        let mut params = self.params.clone();
        params.set(SUBSCRIPTION_ID_PATH, id);
        Message::new_notification(&self.method, params)
    }
}

impl IdGenerator {
    pub(super) fn new(prefix: &'static str) -> Self {
        Self { prefix, id_count: 0 }
    }

    pub(super) fn generate_id(&mut self) -> Id {
        self.id_count += 1;
        format!("providerctl-{}-{}", self.prefix, self.id_count).into()
    }
}

/// Returns the element of [`LIST_KINDS`] that `method` lists, if any.
pub(super) fn get_list_kind(method: &str) -> Option<&'static str> {
    match method {
        "tools/list" => Some("tools"),
        "prompts/list" => Some("prompts"),
        "resources/list" | "resources/templates/list" => Some("resources"),
        _ => None,
    }
}

/// Returns the capability that a client needs in order to answer a server's request for `method`.
pub(super) fn get_client_capability(method: &str) -> &str {
    method.split('/').next().unwrap_or(method)
}

/// Returns the key with which `subscriptions/listen` selects changes to the list `kind`.
pub(super) fn format_listen_key(kind: &str) -> String {
    format!("{kind}ListChanged")
}

/// Returns the severity of the log level `name`. An unknown level is less severe than any other.
pub(super) fn get_log_severity(name: &str) -> Option<usize> {
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]
        .iter()
        .position(|level| *level == name)
}

/// Returns `true` if a client that has requested `level` receives the log message `notification`.
pub(super) fn is_log_enabled(level: &str, notification: &Notification) -> bool {
    let actual = notification.params.get::<String>(&["level"]).unwrap_or_default();
    get_log_severity(&actual) >= get_log_severity(level)
}
