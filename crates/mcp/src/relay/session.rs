//! Keeps one client's session alive while its server is not running, and across restarts.
//!
//! The session is a state machine without I/O, except for its cache. The caller must connect when
//! [`Session::is_connected`] becomes `true`, and call [`Session::disconnect`] when that fails.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    mem,
    time::Duration,
};

use protocol::Digest;
use serde_json::json;

use super::{
    cache::{ResponseCache, get_outcome_text},
    era::{ClientProfile, Connection, Era},
    json::Json,
    message::{
        ACKNOWLEDGED, DISCOVER, INITIALIZE, INTERNAL_ERROR, Id, IdGenerator, LIST_KINDS,
        LIST_ROOTS, LISTEN, Message, Notification, Outcome, Output, Request, Response,
        SET_LOG_LEVEL, SUBSCRIPTION_ID_PATH, UNSUBSCRIBE, format_listen_key, get_list_kind,
    },
    settings::Settings,
};

/// Time for a server to receive and load the roots, which it does not acknowledge.
pub(super) const ROOTS_DELAY: Duration = Duration::from_millis(100);

pub(super) struct Session {
    /// The responses of earlier sessions, if the server is lazy.
    cache: Option<ResponseCache>,
    profile: Option<ClientProfile>,
    connection: Option<Connection>,
    /// `true` once the connection has sent a request that can change the lists.
    has_sent_call: bool,
    ids: IdGenerator,
    /// The requests that the server has not answered.
    pending_requests: HashMap<Id, PendingRequest>,
    /// The server's requests that the client has not answered.
    server_requests: HashSet<Id>,
    /// The handshake and the lists as they were sent to the client, by cache key.
    known_responses: BTreeMap<String, (Request, Digest)>,
    settings: Settings,
    subscriptions: HashMap<Id, Subscription>,
    startup: Option<Startup>,
}

/// A start of the server in the middle of a session. A server that is configured by its client's
/// roots would fail a call that arrives before them.
#[derive(Default)]
struct Startup {
    /// The client's requests and notifications, which wait until the session's state is restored.
    deferred_messages: Vec<Message>,
    has_requested_roots: bool,
    is_timer_started: bool,
}

struct PendingRequest {
    sender: Sender,
    /// The request, if it is the handshake or a list.
    cacheable_request: Option<Request>,
    /// `true` if the response does not depend on a call of this session.
    is_reusable: bool,
}

/// The recipient that waits for the response to a request.
#[derive(Clone, Copy, PartialEq)]
enum Sender {
    Client,
    /// The relay, which restores the session's state after a start of the server.
    Relay,
}

/// An open `subscriptions/listen` request.
struct Subscription {
    request: Request,
    is_acknowledged: bool,
}

impl Session {
    pub(super) fn new(cache: Option<ResponseCache>) -> Self {
        Self {
            cache,
            profile: None,
            connection: None,
            has_sent_call: false,
            ids: IdGenerator::new("session"),
            pending_requests: HashMap::new(),
            server_requests: HashSet::new(),
            known_responses: BTreeMap::new(),
            settings: Settings::default(),
            subscriptions: HashMap::new(),
            startup: None,
        }
    }

    pub(super) fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    /// Stops reading and writing the cache.
    pub(super) fn discard_cache(&mut self) {
        self.cache = None;
    }

    /// Returns `true` if the client has no pending request.
    pub(super) fn is_idle(&self) -> bool {
        self.pending_requests.values().all(|pending| pending.sender == Sender::Relay)
    }

    /// Returns `true` if `message` starts a different session, which needs a new connection.
    pub(super) fn is_new_handshake(&self, message: &Message) -> bool {
        let (Message::Request(request), Some(profile)) = (message, &self.profile) else {
            return false;
        };
        let is_probe = profile.era == Era::Stateless && !self.has_sent_call;
        (request.method == INITIALIZE || (is_probe && request.method == DISCOVER))
            && ClientProfile::from_request(request) != *profile
    }

    /// Returns to the state before the client's first request.
    pub(super) fn reset(&mut self, output: &mut Output) {
        self.disconnect("the client repeated the handshake", output);
        *self = Self::new(self.cache.take());
    }

    pub(super) fn handle_client_message(&mut self, message: Message, output: &mut Output) {
        match message {
            Message::Request(request) => return self.handle_request(request, output),
            Message::Response(ref response) if !self.server_requests.remove(&response.id) => return,
            Message::Response(_) => {}
            Message::Notification(ref notification) => {
                if let Some(id) = notification.get_cancelled_id() {
                    self.pending_requests.remove(&id);
                    self.subscriptions.remove(&id);
                }
            }
        }
        self.send_to_server(message, output);
    }

    pub(super) fn handle_server_message(&mut self, message: Message, output: &mut Output) {
        self.drive_connection(output, |connection, step| {
            connection.handle_server_message(message, step);
        });
        // A server that refused the handshake is restarted on demand, since the refusal may be
        // transient.
        if self.connection.as_ref().is_some_and(Connection::is_refused) {
            self.disconnect("the server refused the handshake", output);
        }
        if let Some(startup) = &mut self.startup
            && self.pending_requests.values().all(|pending| pending.sender == Sender::Client)
        {
            if !startup.has_requested_roots {
                return self.finish_startup(output);
            }
            output.starts_timer = !mem::replace(&mut startup.is_timer_started, true);
        }
    }

    /// Sends the deferred messages. Must be called [`ROOTS_DELAY`] after a step starts the timer.
    pub(super) fn finish_startup(&mut self, output: &mut Output) {
        for message in self.startup.take().unwrap_or_default().deferred_messages {
            self.send_to_server(message, output);
        }
    }

    /// Fails each open request with `reason`. The next request that needs the server reconnects.
    pub(super) fn disconnect(&mut self, reason: &str, output: &mut Output) {
        (self.connection, self.startup, self.has_sent_call) = (None, None, false);
        let requests =
            self.pending_requests.drain().filter(|(_, pending)| pending.sender == Sender::Client);
        let subscriptions =
            self.subscriptions.extract_if(|_, subscription| !subscription.is_acknowledged);
        let ids = requests.map(|(id, _)| id).chain(subscriptions.map(|(id, _)| id));
        output.to_client.extend(ids.map(|id| Message::new_error(id, INTERNAL_ERROR, reason)));
        let obsolete_ids = self.server_requests.drain();
        output.to_client.extend(obsolete_ids.map(|id| Message::new_cancellation(&id)));
    }

    fn handle_request(&mut self, request: Request, output: &mut Output) {
        if self.profile.is_none() && request.method != "ping" {
            let profile = self.profile.insert(ClientProfile::from_request(&request));
            self.cache.iter_mut().for_each(|cache| cache.select_profile(profile));
        }
        let is_answered = !self.is_connected() && self.answer_without_server(&request, output);
        if !is_answered && !self.is_connected() {
            self.connect(output);
        }
        self.settings.record_request(&request);
        if request.method == LISTEN {
            let subscription =
                Subscription { request: request.clone(), is_acknowledged: is_answered };
            self.subscriptions.insert(request.id.clone(), subscription);
        }
        if !is_answered {
            self.send_request(request, Sender::Client, output);
        }
    }

    /// Answers `request` and returns `true`, unless the response requires the server.
    fn answer_without_server(&mut self, request: &Request, output: &mut Output) -> bool {
        let id = request.id.clone();
        let response = match request.method.as_str() {
            "ping" | SET_LOG_LEVEL | UNSUBSCRIBE => Some(Message::new_empty_result(id)),
            LISTEN => acknowledge_list_subscription(request),
            _ => {
                let cache_entry = build_cache_key(request).zip(self.cache.as_ref());
                let outcome = cache_entry.and_then(|(key, cache)| cache.get(&key).cloned());
                outcome.map(|outcome| {
                    self.record_known_response(request, &outcome);
                    Message::new_response(id, outcome)
                })
            }
        };
        response.map(|response| output.to_client.push(response)).is_some()
    }

    /// Opens a connection, restores the session's state, and requests the client's known lists
    /// again.
    fn connect(&mut self, output: &mut Output) {
        self.connection = self.profile.clone().map(|profile| Connection::open(profile, output));
        let known_requests = self.known_responses.values().map(|(request, _)| request);
        let requests: Vec<_> =
            known_requests.chain(self.settings.iter_requests()).cloned().collect();
        for request in requests {
            let id = self.ids.generate_id();
            self.send_request(Request { id, ..request }, Sender::Relay, output);
        }
        let subscriptions: Vec<_> =
            self.subscriptions.values().map(|subscription| subscription.request.clone()).collect();
        subscriptions
            .into_iter()
            .for_each(|request| self.send_request(request, Sender::Relay, output));
        let has_roots = self.profile.as_ref().is_some_and(ClientProfile::has_roots);
        self.startup = (has_roots && !self.pending_requests.is_empty()).then(Startup::default);
    }

    fn send_request(&mut self, request: Request, sender: Sender, output: &mut Output) {
        let cacheable_request = build_cache_key(&request).map(|_| request.clone());
        let is_passive = ["ping", SET_LOG_LEVEL, LISTEN].contains(&request.method.as_str());
        self.has_sent_call |=
            sender == Sender::Client && cacheable_request.is_none() && !is_passive;
        if request.method != LISTEN {
            let pending_request =
                PendingRequest { sender, cacheable_request, is_reusable: !self.has_sent_call };
            self.pending_requests.insert(request.id.clone(), pending_request);
        }
        self.send_to_server(Message::Request(request), output);
    }

    fn send_to_server(&mut self, message: Message, output: &mut Output) {
        if let Some(startup) = &mut self.startup
            && !matches!(message, Message::Response(_))
        {
            return startup.deferred_messages.push(message);
        }
        self.drive_connection(output, |connection, step| {
            connection.handle_client_message(message, step);
        });
    }

    /// Runs `step` on the connection, if there is one, and processes its messages to the client.
    fn drive_connection(
        &mut self,
        output: &mut Output,
        step: impl FnOnce(&mut Connection, &mut Output),
    ) {
        let Some(connection) = &mut self.connection else { return };
        let mut messages = Output::default();
        step(connection, &mut messages);
        output.to_server.append(&mut messages.to_server);
        for message in messages.to_client {
            match message {
                Message::Response(response) => self.handle_response(response, output),
                Message::Notification(notification) => {
                    self.handle_notification(notification, output)
                }
                Message::Request(request) => {
                    if let Some(startup) = &mut self.startup {
                        startup.has_requested_roots |= request.method == LIST_ROOTS;
                    }
                    self.server_requests.insert(request.id.clone());
                    output.to_client.push(Message::Request(request));
                }
            }
        }
    }

    fn handle_notification(&mut self, notification: Notification, output: &mut Output) {
        if let Some(id) = notification.get_cancelled_id() {
            self.server_requests.remove(&id);
            self.subscriptions.remove(&id);
        }
        if notification.method == ACKNOWLEDGED {
            let id = notification.params.get::<Id>(SUBSCRIPTION_ID_PATH).unwrap_or_default();
            match self.subscriptions.get_mut(&id) {
                Some(subscription) if !subscription.is_acknowledged => {
                    subscription.is_acknowledged = true
                }
                _ => return,
            }
        }
        output.to_client.push(Message::Notification(notification));
    }

    fn handle_response(&mut self, Response { id, mut outcome }: Response, output: &mut Output) {
        if let Some(subscription) = self.subscriptions.get(&id) {
            // A server without subscriptions does not end a subscription that the relay
            // acknowledged on its behalf.
            if outcome.is_ok() || !subscription.is_acknowledged {
                self.subscriptions.remove(&id);
                output.to_client.push(Message::new_response(id, outcome));
            }
            return;
        }
        let Some(pending) = self.pending_requests.remove(&id) else { return };
        if let Some(request) = &pending.cacheable_request {
            let list_kind = get_list_kind(&request.method);
            if let (None, Ok(handshake)) = (list_kind, &mut outcome) {
                announce_list_changes(handshake);
            }
            if let Some((cache, key)) = self.cache.as_mut().zip(build_cache_key(request))
                && pending.is_reusable
            {
                cache.update(&key, &outcome);
            }
            let has_changed = self.record_known_response(request, &outcome);
            if let Some(kind) = list_kind.filter(|_| has_changed && pending.sender == Sender::Relay)
            {
                self.notify_list_change(kind, output);
            }
        }
        if pending.sender == Sender::Client {
            output.to_client.push(Message::new_response(id, outcome));
        }
    }

    /// Records `outcome` for `request`. Returns `true` if it differs from the previous outcome.
    fn record_known_response(&mut self, request: &Request, outcome: &Outcome) -> bool {
        let digest = Digest::of(get_outcome_text(outcome));
        let key = build_cache_key(request).unwrap_or_default();
        let previous = self.known_responses.insert(key, (request.clone(), digest));
        previous.is_some_and(|(_, previous)| previous != digest)
    }

    fn notify_list_change(&self, kind: &str, output: &mut Output) {
        let method = format!("notifications/{kind}/list_changed");
        let notification = Notification { method, params: Json::default() };
        if self.profile.as_ref().is_some_and(|profile| profile.era == Era::Session) {
            return output.to_client.push(Message::Notification(notification));
        }
        for (id, Subscription { request, is_acknowledged }) in &self.subscriptions {
            let selection = request.params.get(&["notifications", &format_listen_key(kind)]);
            if *is_acknowledged && selection == Some(true) {
                output.to_client.push(notification.to_subscription_message(id));
            }
        }
    }
}

/// Returns the key of the response to `request`, if it is the handshake or a list.
fn build_cache_key(Request { method, params, .. }: &Request) -> Option<String> {
    if method == INITIALIZE || method == DISCOVER {
        return Some(method.clone());
    }
    get_list_kind(method)?;
    let mut arguments = params.get::<BTreeMap<String, Json>>(&[]).unwrap_or_default();
    arguments.remove("_meta");
    Some(format!("{method} {}", Json::new(&arguments).as_str()))
}

/// Declares in `handshake` that each list can change, as it can whenever the server starts.
fn announce_list_changes(handshake: &mut Json) {
    for kind in LIST_KINDS {
        if handshake.contains(&["capabilities", kind]) {
            handshake.set(&["capabilities", kind, "listChanged"], &true);
        }
    }
}

/// Builds the acknowledgment of the `subscriptions/listen` in `request`, if it selects only lists.
fn acknowledge_list_subscription(request: &Request) -> Option<Message> {
    let mut filter = request.params.get::<serde_json::Map<_, _>>(&["notifications"])?;
    filter.retain(|_, selection| *selection != json!([]));
    let list_keys = LIST_KINDS.map(format_listen_key);
    let params = json!({ "notifications": filter }).into();
    let acknowledgment = Notification { method: ACKNOWLEDGED.to_owned(), params };
    let has_only_lists = filter.keys().all(|key| list_keys.contains(key));
    has_only_lists.then(|| acknowledgment.to_subscription_message(&request.id))
}
