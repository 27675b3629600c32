//! Multiplexes several clients onto one server, as a state machine without I/O.
//!
//! Each request gets a number that is unique at the server, which also replaces its progress token
//! and subscription ID. The clients translate between eras, so all of them use the server's era.

mod attribution;
mod settings;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    time::Instant,
};

use serde_json::json;

use self::attribution::{DeferredRequest, DelayedRequest};
use super::{
    json::Json,
    message::{
        CALL_TOOL, INITIALIZE, INITIALIZED, INTERNAL_ERROR, Id, LISTEN, LOG_MESSAGE,
        METHOD_NOT_FOUND, Message, Notification, Outcome, PROGRESS, PROGRESS_TOKEN_PATH,
        RESOURCE_UPDATED, Request, Response, SET_LOG_LEVEL, SUBSCRIBE, SUBSCRIPTION_ID_PATH,
        UNSUBSCRIBE, get_list_kind, is_log_enabled,
    },
};
use crate::revision::{SESSION_REVISION, build_client_info};

pub(super) type ClientId = u64;

/// The ID of a request at the server.
type CallNumber = u64;

const HANDSHAKE_NUMBER: CallNumber = 0;

const RELATED_TASK_PATH: &[&str] = &["_meta", "io.modelcontextprotocol/related-task", "taskId"];

#[derive(Default)]
pub(super) struct Multiplexer {
    clients: BTreeMap<ClientId, Client>,
    last_client_id: ClientId,
    handshake: Handshake,
    calls: BTreeMap<CallNumber, Call>,
    last_call_number: CallNumber,
    /// The cancelled calls that may still be running, each with the time when it is presumed ended.
    cancelled_calls: BTreeMap<CallNumber, (ClientId, Instant)>,
    /// The recipient of each unanswered request from the server.
    server_requests: HashMap<Id, ClientId>,
    /// The client whose call created each task, by the task's ID.
    task_owners: HashMap<String, ClientId>,
    /// The client that last reported a change of its roots.
    roots_source: Option<ClientId>,
    deferred_requests: Vec<DeferredRequest>,
    delayed_requests: VecDeque<DelayedRequest>,
    /// The tools whose last call ended without a request from the server.
    noninteractive_tools: HashSet<String>,
    /// The messages to send, each to a client or else to the server.
    output: VecDeque<(Option<ClientId>, Message)>,
}

#[derive(Default)]
struct Client {
    /// The parameters of the client's `initialize`.
    profile: Json,
    log_level: Option<String>,
    subscribed_uris: BTreeSet<String>,
}

#[derive(Default)]
enum Handshake {
    #[default]
    Unsent,
    /// The handshake was sent, and these requests wait for its result.
    Pending(Vec<(ClientId, Id)>),
    /// The handshake has completed with this result.
    Complete(Json),
}

/// A client's request that the server has not answered.
struct Call {
    client: ClientId,
    id: Id,
    progress_token: Option<Json>,
    kind: CallKind,
    start_time: Instant,
    /// `true` if the server has sent a request since the start.
    has_server_request: bool,
}

#[derive(PartialEq)]
enum CallKind {
    Tool(String),
    Subscription,
    /// A list or a setting, which causes no other message.
    Passive,
    Other,
}

impl Multiplexer {
    pub(super) fn add_client(&mut self) -> ClientId {
        self.last_client_id += 1;
        self.clients.insert(self.last_client_id, Client::default());
        self.last_client_id
    }

    /// Cancels every open request from or to `client`.
    pub(super) fn remove_client(&mut self, client: ClientId, now: Instant) {
        let Some(removed_client) = self.clients.remove(&client) else { return };
        self.delayed_requests.retain(|delayed| delayed.client != client);
        self.task_owners.retain(|_, owner| *owner != client);
        self.cancel_calls(|call| call.client == client, now);
        for (id, _) in self.server_requests.extract_if(|_, recipient| *recipient == client) {
            let error = Message::new_error(id, INTERNAL_ERROR, "the client disconnected");
            self.output.push_back((None, error));
        }
        self.release_subscriptions(removed_client);
        self.resume_waiting_requests(now);
    }

    pub(super) fn pop_output(&mut self) -> Option<(Option<ClientId>, Message)> {
        self.output.pop_front()
    }

    pub(super) fn handle_client_message(
        &mut self,
        client: ClientId,
        message: Message,
        now: Instant,
    ) {
        match message {
            _ if !self.clients.contains_key(&client) => {}
            Message::Request(request) => self.handle_client_request(client, request, now),
            Message::Response(response) => {
                if self.server_requests.get(&response.id) == Some(&client) {
                    self.server_requests.remove(&response.id);
                    self.send_to_server(Message::Response(response));
                }
            }
            Message::Notification(notification) => match notification.get_cancelled_id() {
                Some(id) => {
                    self.delayed_requests
                        .retain(|delayed| delayed.client != client || delayed.request.id != id);
                    self.cancel_calls(|call| call.client == client && call.id == id, now);
                }
                None if notification.method == INITIALIZED => {}
                None => {
                    if notification.get_changed_list() == Some("roots") {
                        self.roots_source = Some(client);
                    }
                    self.send_to_server(Message::Notification(notification));
                }
            },
        }
        self.resume_waiting_requests(now);
    }

    pub(super) fn handle_server_message(&mut self, message: Message, now: Instant) {
        match message {
            Message::Response(response) => self.route_response(response),
            Message::Notification(notification) => self.route_notification(notification),
            Message::Request(request) => self.defer_server_request(request, now),
        }
        self.resume_waiting_requests(now);
    }

    fn handle_client_request(&mut self, client: ClientId, mut request: Request, now: Instant) {
        match request.method.as_str() {
            INITIALIZE => return self.initialize_client(client, request),
            "tasks/list" => {
                let message = "a shared server does not list tasks, as other sessions own some";
                let error = Message::new_error(request.id, METHOD_NOT_FOUND, message);
                return self.send_to_client(client, error);
            }
            SET_LOG_LEVEL => self.merge_log_level(client, &mut request),
            SUBSCRIBE | UNSUBSCRIBE if !self.update_subscription(client, &request) => {
                return self.send_to_client(client, Message::new_empty_result(request.id));
            }
            _ => {}
        }
        let kind = CallKind::from_request(&request);
        self.delayed_requests.push_back(DelayedRequest {
            client,
            request,
            kind,
            receive_time: now,
        });
    }

    fn initialize_client(&mut self, client: ClientId, Request { id, params, .. }: Request) {
        self.clients.entry(client).or_default().profile = params;
        match &mut self.handshake {
            Handshake::Pending(waiting_requests) => waiting_requests.push((client, id)),
            Handshake::Complete(result) => {
                let outcome = Ok(result.clone());
                self.answer_handshake(client, id, outcome);
            }
            Handshake::Unsent => {
                self.handshake = Handshake::Pending(vec![(client, id)]);
                // Later clients are unknown, so this declares every capability that can be routed
                // to a client.
                let capabilities =
                    json!({ "roots": { "listChanged": true }, "sampling": {}, "elicitation": {} });
                let params = json!({
                    "protocolVersion": SESSION_REVISION,
                    "capabilities": capabilities,
                    "clientInfo": build_client_info(),
                });
                self.send_to_server(Message::new_request(
                    HANDSHAKE_NUMBER.into(),
                    INITIALIZE,
                    params,
                ));
            }
        }
    }

    fn complete_handshake(&mut self, mut outcome: Outcome) {
        let Handshake::Pending(waiting_requests) = &mut self.handshake else { return };
        let waiting_requests = std::mem::take(waiting_requests);
        if let Ok(result) = &mut outcome {
            result.remove(&["capabilities", "tasks", "list"]);
            self.send_to_server(Message::new_notification(INITIALIZED, Json::default()));
        }
        for (client, id) in waiting_requests {
            self.answer_handshake(client, id, outcome.clone());
        }
        // A failure may be transient, so the next client repeats the handshake.
        self.handshake = outcome.map_or(Handshake::Unsent, Handshake::Complete);
    }

    /// Sends `outcome` with a revision that is no newer than the one that `client` offered.
    fn answer_handshake(&mut self, client: ClientId, id: Id, mut outcome: Outcome) {
        const VERSION: &[&str] = &["protocolVersion"];
        let offered_revision =
            self.clients.get(&client).and_then(|client| client.profile.get(VERSION));
        if let (Ok(result), Some::<String>(offered_revision)) = (&mut outcome, offered_revision)
            && result.get::<String>(VERSION).is_some_and(|selected| selected > offered_revision)
        {
            result.set(VERSION, &offered_revision);
        }
        self.send_to_client(client, Message::new_response(id, outcome));
    }

    fn start_call(&mut self, delayed: DelayedRequest, now: Instant) {
        let DelayedRequest { client, request: Request { id, method, mut params }, kind, .. } =
            delayed;
        self.last_call_number += 1;
        let progress_token = params.get(PROGRESS_TOKEN_PATH);
        if progress_token.is_some() {
            params.set(PROGRESS_TOKEN_PATH, &self.last_call_number);
        }
        let call =
            Call { client, id, progress_token, kind, start_time: now, has_server_request: false };
        self.calls.insert(self.last_call_number, call);
        self.send_to_server(Message::new_request(self.last_call_number.into(), &method, params));
    }

    fn route_response(&mut self, Response { id, mut outcome }: Response) {
        // A server that cannot parse the handshake's ID responds with a null ID.
        let number = id.as_u64().unwrap_or(HANDSHAKE_NUMBER);
        if number == HANDSHAKE_NUMBER {
            return self.complete_handshake(outcome);
        }
        self.cancelled_calls.remove(&number);
        let Some(call) = self.calls.remove(&number) else { return };
        let task_id = outcome.as_ref().ok().and_then(|result| result.get(&["task", "taskId"]));
        self.task_owners.extend(task_id.map(|id| (id, call.client)));
        match (call.kind, &mut outcome) {
            (CallKind::Subscription, Ok(result)) => result.set(SUBSCRIPTION_ID_PATH, &call.id),
            (CallKind::Tool(name), _) if call.has_server_request => {
                self.noninteractive_tools.remove(&name);
            }
            (CallKind::Tool(name), Ok(_)) => _ = self.noninteractive_tools.insert(name),
            _ => {}
        }
        self.send_to_client(call.client, Message::new_response(call.id, outcome));
    }

    fn route_notification(&mut self, mut notification: Notification) {
        let find_call = |number: Option<CallNumber>| self.calls.get(&number?);
        let mut recipients = Vec::new();
        if let Some(id) = notification.get_cancelled_id() {
            self.deferred_requests.retain(|deferred| deferred.request.id != id);
            if let Some(client) = self.server_requests.remove(&id) {
                recipients.push(client);
            } else if let Some(number) = id.as_u64()
                && let Some(call) = find_call(Some(number))
                && call.kind == CallKind::Subscription
            {
                notification.params.set(&["requestId"], &call.id);
                recipients.push(call.client);
                self.calls.remove(&number);
            }
        } else if notification.params.contains(SUBSCRIPTION_ID_PATH) {
            let Some(call) = find_call(notification.params.get(SUBSCRIPTION_ID_PATH)) else {
                return;
            };
            notification.params.set(SUBSCRIPTION_ID_PATH, &call.id);
            recipients.push(call.client);
        } else if notification.method == PROGRESS {
            let Some(call) = find_call(notification.params.get(&["progressToken"])) else { return };
            let Some(token) = &call.progress_token else { return };
            notification.params.set(&["progressToken"], token);
            recipients.push(call.client);
        } else {
            recipients = self.select_recipients(&notification);
        }
        for client in recipients {
            self.send_to_client(client, Message::Notification(notification.clone()));
        }
    }

    /// Selects the clients for a `notification` that names no request.
    fn select_recipients(&self, notification: &Notification) -> Vec<ClientId> {
        let callers = self.list_callers(&self.list_active_calls());
        let is_task_status = notification.method == "notifications/tasks/status";
        let task_id: Option<String> =
            notification.params.get(if is_task_status { &["taskId"] } else { RELATED_TASK_PATH });
        let is_recipient = |id: &ClientId, client: &Client| {
            let is_owner = match &task_id {
                // A task's notification can precede the response that contains its ID.
                Some(task_id) => {
                    self.last_client_id == 1 || self.task_owners.get(task_id) == Some(id)
                }
                // A notification during a call may refer to that call.
                None => callers.iter().all(|caller| caller == id),
            };
            match notification.method.as_str() {
                _ if notification.get_changed_list().is_some() => true,
                RESOURCE_UPDATED => {
                    client.subscribed_uris.iter().any(|uri| notification.is_about_resource(uri))
                }
                LOG_MESSAGE => {
                    let level = client.log_level.as_deref().unwrap_or_default();
                    is_owner && is_log_enabled(level, notification)
                }
                _ => is_owner,
            }
        };
        let recipients = self.clients.iter().filter(|(id, client)| is_recipient(id, client));
        recipients.map(|(id, _)| *id).collect()
    }

    fn send_to_client(&mut self, client: ClientId, message: Message) {
        self.output.push_back((Some(client), message));
    }

    fn send_to_server(&mut self, message: Message) {
        self.output.push_back((None, message));
    }
}

impl CallKind {
    fn from_request(Request { method, params, .. }: &Request) -> Self {
        match method.as_str() {
            CALL_TOOL => Self::Tool(params.get(&["name"]).unwrap_or_default()),
            LISTEN => Self::Subscription,
            "ping" | SET_LOG_LEVEL => Self::Passive,
            _ if get_list_kind(method).is_some() => Self::Passive,
            _ => Self::Other,
        }
    }
}
