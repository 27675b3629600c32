//! Presents a server of the session era to a stateless client.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use providerctl_fs::Time;
use serde_json::json;

use super::{
    CLIENT_CAPABILITIES_PATH, CLIENT_INFO_PATH, LOG_LEVEL_PATH, SERVER_INFO_PATH, VERSION_PATH,
    check_version, copy_member,
};
use crate::{
    relay::{
        json::Json,
        message::{
            ACKNOWLEDGED, CALL_TOOL, INTERNAL_ERROR, INVALID_PARAMS, Id, IdGenerator, LIST_KINDS,
            LISTEN, LOG_MESSAGE, METHOD_NOT_FOUND, Message, Notification, Outcome, Output,
            PROGRESS, PROGRESS_TOKEN_PATH, RESOURCE_UPDATED, Request, Response, SET_LOG_LEVEL,
            SUBSCRIBE, SUBSCRIPTION_ID_PATH, UNSUBSCRIBE, format_listen_key, get_client_capability,
            get_list_kind, get_log_severity, is_log_enabled,
        },
    },
    revision::STATELESS_REVISION,
};

const READ_RESOURCE: &str = "resources/read";

/// The methods whose result may request input.
const INTERACTIVE_METHODS: [&str; 3] = [CALL_TOOL, "prompts/get", READ_RESOURCE];

/// Maximum number of calls that wait for the client's input. A client abandons such a call without
/// a message, so beyond this number the oldest call is cancelled.
const MAX_SUSPENDED_CALLS: usize = 256;

pub(super) struct SessionServer {
    can_subscribe: bool,
    can_log: bool,
    /// The severity of the last log level that was sent to the server.
    log_severity: Option<usize>,
    ids: IdGenerator,
    /// The start of each `requestState`, which differs for each connection, so that input for a
    /// call of a crashed server reaches no other call.
    state_prefix: String,
    /// The client's unfinished calls, by their ID at the server, which ends their `requestState`.
    calls: BTreeMap<u64, Call>,
    call_count: u64,
    /// The filter of each subscription.
    subscriptions: HashMap<Id, Json>,
}

struct Call {
    method: String,
    /// The `_meta` of the latest round, as an object with that one member.
    metadata: Json,
    /// The client's open request; `None` while the client collects input.
    client_id: Option<Id>,
    /// The server's requests that the client has not answered, by the text of their ID.
    inputs: BTreeMap<String, Request>,
    /// The server's response, if it arrived while the client collected input.
    outcome: Option<Outcome>,
}

/// Converts the result of `initialize` to that of `server/discover`.
pub(super) fn build_discover_result(initialize_result: &Json) -> Json {
    let mut result =
        Json::from(json!({ "supportedVersions": [STATELESS_REVISION], "capabilities": {} }));
    copy_member(initialize_result, &["capabilities"], &mut result, &["capabilities"]);
    copy_member(initialize_result, &["instructions"], &mut result, &["instructions"]);
    copy_member(initialize_result, &["serverInfo"], &mut result, SERVER_INFO_PATH);
    // The stateless era has an incompatible extension instead.
    result.remove(&["capabilities", "tasks"]);
    result.set(&["resultType"], "complete");
    add_cache_hints(&mut result);
    result
}

impl SessionServer {
    pub(super) fn new(initialize_result: &Json) -> Self {
        Self {
            can_subscribe: initialize_result.get(&["capabilities", "resources", "subscribe"])
                == Some(true),
            can_log: initialize_result.contains(&["capabilities", "logging"]),
            log_severity: None,
            ids: IdGenerator::new("era"),
            state_prefix: format!("{:x}-", Time::now().0),
            calls: BTreeMap::new(),
            call_count: 0,
            subscriptions: HashMap::new(),
        }
    }

    pub(super) fn handle_client_message(&mut self, message: Message, output: &mut Output) {
        match message {
            Message::Request(request) => {
                let version = request.params.get::<String>(VERSION_PATH);
                if let Some(Err(error)) = version.as_deref().map(check_version) {
                    output.to_client.push(Message::new_response(request.id, Err(error)));
                } else if request.method == LISTEN {
                    self.open_subscription(request, output);
                } else if request.params.contains(&["requestState"]) {
                    self.resume_call(request, output);
                } else {
                    self.start_call(request, output);
                }
            }
            Message::Notification(notification) => {
                let Some(id) = notification.get_cancelled_id() else { return };
                self.update_subscription(id.clone(), None, output);
                let is_cancelled = |call: &Call| call.client_id.as_ref() == Some(&id);
                let cancelled_calls = self.calls.extract_if(.., |_, call| is_cancelled(call));
                output
                    .to_server
                    .extend(cancelled_calls.map(|(id, _)| Message::new_cancellation(&id.into())));
            }
            Message::Response(_) => {}
        }
    }

    pub(super) fn handle_server_message(&mut self, message: Message, output: &mut Output) {
        match message {
            Message::Response(Response { id, outcome }) => {
                if let Some(number) = id.as_u64()
                    && let Some(call) = self.calls.get_mut(&number)
                {
                    call.outcome = Some(outcome);
                    self.respond_if_possible(number, output);
                }
            }
            Message::Request(request) => self.request_input(request, output),
            Message::Notification(notification) => self.forward_notification(notification, output),
        }
    }

    fn start_call(&mut self, Request { id, method, mut params }: Request, output: &mut Output) {
        self.call_count += 1;
        let metadata = extract_metadata(&params);
        self.lower_log_level(&metadata, output);
        for path in [VERSION_PATH, CLIENT_CAPABILITIES_PATH, CLIENT_INFO_PATH, LOG_LEVEL_PATH] {
            params.remove(path);
        }
        if metadata.contains(PROGRESS_TOKEN_PATH) {
            params.set(PROGRESS_TOKEN_PATH, &self.call_count);
        }
        output.to_server.push(Message::new_request(self.call_count.into(), &method, params));
        let call =
            Call { method, metadata, client_id: Some(id), inputs: BTreeMap::new(), outcome: None };
        self.calls.insert(self.call_count, call);
    }

    /// Sends the log level in `metadata` to the server, unless it already logs at that level.
    fn lower_log_level(&mut self, metadata: &Json, output: &mut Output) {
        if let Some(level) = metadata.get::<String>(LOG_LEVEL_PATH).filter(|_| self.can_log)
            && let Some(severity) = get_log_severity(&level)
            && self.log_severity.is_none_or(|current| severity < current)
        {
            self.log_severity = Some(severity);
            let (id, params) = (self.ids.generate_id(), json!({ "level": level }));
            output.to_server.push(Message::new_request(id, SET_LOG_LEVEL, params));
        }
    }

    /// Sends the client's input to the server, which is still running the call.
    fn resume_call(&mut self, Request { id, params, .. }: Request, output: &mut Output) {
        let state = params
            .get::<String>(&["requestState"])
            .and_then(|text| text.strip_prefix(&self.state_prefix)?.parse().ok());
        let call = state.and_then(|number| Some((number, self.calls.get_mut(&number)?)));
        let Some((number, call)) = call.filter(|(_, call)| call.client_id.is_none()) else {
            let message = "`requestState` belongs to no running call; repeat the call without it";
            return output.to_client.push(Message::new_error(id, INVALID_PARAMS, message));
        };
        let inputs = params.get::<BTreeMap<String, Json>>(&["inputResponses"]);
        for (key, input) in inputs.unwrap_or_default() {
            let request = call.inputs.remove(&key);
            output.to_server.extend(
                request.map(|input_request| Message::new_response(input_request.id, Ok(input))),
            );
        }
        (call.client_id, call.metadata) = (Some(id), extract_metadata(&params));
        self.respond_if_possible(number, output);
    }

    /// Attaches the server's `request` to a call. The choice is arbitrary, as all calls have the
    /// same client.
    fn request_input(&mut self, request: Request, output: &mut Output) {
        if request.method == "ping" {
            return output.to_server.push(Message::new_empty_result(request.id));
        }
        let capability =
            [CLIENT_CAPABILITIES_PATH, &[get_client_capability(&request.method)]].concat();
        let candidates = self.calls.iter_mut().filter(|(_, call)| {
            INTERACTIVE_METHODS.contains(&call.method.as_str())
                && call.outcome.is_none()
                && call.metadata.contains(&capability)
        });
        let Some((&number, call)) = candidates.max_by_key(|(_, call)| call.client_id.is_some())
        else {
            let message = format!("the client has no call that can answer `{}`", request.method);
            return output.to_server.push(Message::new_error(
                request.id,
                METHOD_NOT_FOUND,
                &message,
            ));
        };
        call.inputs.insert(request.id.to_string(), request);
        self.respond_if_possible(number, output);
    }

    /// Answers the client's open request for call `number` with its outcome or its input requests.
    fn respond_if_possible(&mut self, number: u64, output: &mut Output) {
        let Some(call) = self.calls.get_mut(&number) else { return };
        let has_response = call.outcome.is_some() || !call.inputs.is_empty();
        let Some(id) = call.client_id.take_if(|_| has_response) else { return };
        let Some(mut outcome) = call.outcome.take() else {
            let state = format!("{}{number}", self.state_prefix);
            let mut result =
                Json::from(json!({ "resultType": "input_required", "requestState": state }));
            for (key, Request { method, params, .. }) in &call.inputs {
                result.set(&["inputRequests", key, "method"], method);
                if !params.is_null() {
                    result.set(&["inputRequests", key, "params"], params);
                }
            }
            output.to_client.push(Message::new_response(id, Ok(result)));
            return self.cancel_abandoned_call(output);
        };
        if let Ok(result) = &mut outcome {
            result.set(&["resultType"], "complete");
            if get_list_kind(&call.method).is_some() || call.method == READ_RESOURCE {
                add_cache_hints(result);
            }
        }
        self.calls.remove(&number);
        output.to_client.push(Message::new_response(id, outcome));
    }

    /// Cancels the oldest suspended call, if there are more than [`MAX_SUSPENDED_CALLS`].
    fn cancel_abandoned_call(&mut self, output: &mut Output) {
        let mut suspended_calls =
            self.calls.iter().rev().filter(|(_, call)| call.client_id.is_none());
        let Some((&number, call)) = suspended_calls.nth(MAX_SUSPENDED_CALLS) else { return };
        output.to_server.extend(call.inputs.values().map(|request| {
            Message::new_error(request.id.clone(), INTERNAL_ERROR, "the client abandoned the call")
        }));
        output.to_server.push(Message::new_cancellation(&number.into()));
        self.calls.remove(&number);
    }

    fn open_subscription(&mut self, Request { id, params, .. }: Request, output: &mut Output) {
        let mut filter = Json::from(json!({}));
        let resource_key = self.can_subscribe.then(|| "resourceSubscriptions".to_owned());
        for key in LIST_KINDS.into_iter().map(format_listen_key).chain(resource_key) {
            copy_member(&params, &["notifications", &key], &mut filter, &[&key]);
        }
        let mut acknowledgment = Json::default();
        acknowledgment.set(&["notifications"], &filter);
        acknowledgment.set(SUBSCRIPTION_ID_PATH, &id);
        output.to_client.push(Message::new_notification(ACKNOWLEDGED, acknowledgment));
        self.update_subscription(id, Some(filter), output);
    }

    /// Sets or removes a subscription, and updates the resources that the server reports on.
    fn update_subscription(&mut self, id: Id, filter: Option<Json>, output: &mut Output) {
        let previous = self.list_subscribed_uris();
        match filter {
            Some(filter) => self.subscriptions.insert(id, filter),
            None => self.subscriptions.remove(&id),
        };
        let current = self.list_subscribed_uris();
        for (method, uris) in
            [(SUBSCRIBE, &current - &previous), (UNSUBSCRIBE, &previous - &current)]
        {
            for uri in uris {
                let id = self.ids.generate_id();
                output.to_server.push(Message::new_request(id, method, json!({ "uri": uri })));
            }
        }
    }

    fn list_subscribed_uris(&self) -> BTreeSet<String> {
        self.subscriptions.values().flat_map(list_uris).collect()
    }

    fn forward_notification(&self, mut notification: Notification, output: &mut Output) {
        let mut open_calls = self.calls.iter().filter(|(_, call)| call.client_id.is_some());
        let is_for_call = match notification.method.as_str() {
            PROGRESS => {
                let number = notification.params.get::<u64>(&["progressToken"]);
                let call = open_calls.find(|(other, _)| Some(**other) == number);
                let token =
                    call.and_then(|(_, call)| call.metadata.get::<Json>(PROGRESS_TOKEN_PATH));
                token.map(|token| notification.params.set(&["progressToken"], &token)).is_some()
            }
            LOG_MESSAGE => open_calls
                .filter_map(|(_, call)| call.metadata.get::<String>(LOG_LEVEL_PATH))
                .any(|level| is_log_enabled(&level, &notification)),
            _ => false,
        };
        if is_for_call {
            return output.to_client.push(Message::Notification(notification));
        }
        for (id, filter) in &self.subscriptions {
            let is_selected = match notification.get_changed_list() {
                Some(kind) => filter.get(&[&format_listen_key(kind)]) == Some(true),
                None if notification.method == RESOURCE_UPDATED => {
                    list_uris(filter).iter().any(|uri| notification.is_about_resource(uri))
                }
                None => false,
            };
            if is_selected {
                output.to_client.push(notification.to_subscription_message(id));
            }
        }
    }
}

fn extract_metadata(params: &Json) -> Json {
    let mut metadata = Json::default();
    copy_member(params, &["_meta"], &mut metadata, &["_meta"]);
    metadata
}

fn list_uris(filter: &Json) -> Vec<String> {
    filter.get(&["resourceSubscriptions"]).unwrap_or_default()
}

/// Adds the cache hints that the stateless era requires, with values that disable caching.
fn add_cache_hints(result: &mut Json) {
    result.set(&["ttlMs"], &0);
    result.set(&["cacheScope"], "private");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_abandoned_call_is_cancelled_at_the_limit() {
        let mut server = SessionServer::new(&Json::default());
        let mut params = Json::default();
        params.set(CLIENT_CAPABILITIES_PATH, &json!({ "elicitation": {} }));
        let mut output = Output::default();
        for id in 0..=MAX_SUSPENDED_CALLS {
            let call = Message::new_request(id.into(), CALL_TOOL, params.clone());
            server.handle_client_message(call, &mut output);
            let input_request =
                Message::new_request(id.into(), "elicitation/create", Json::default());
            server.handle_server_message(input_request, &mut output);
        }
        let cancelled_ids = output.to_server.iter().filter_map(|message| match message {
            Message::Notification(notification) => notification.get_cancelled_id(),
            _ => None,
        });
        assert_eq!(Vec::from_iter(cancelled_ids), [json!(1)]);
        assert_eq!(server.calls.len(), MAX_SUSPENDED_CALLS);
    }

    #[test]
    fn the_log_level_is_sent_only_when_it_is_lowered() {
        let mut server = SessionServer::new(&json!({ "capabilities": { "logging": {} } }).into());
        for (level, expected_count) in [("info", 2), ("info", 1), ("error", 1), ("debug", 2)] {
            let (mut params, mut output) = (Json::default(), Output::default());
            params.set(LOG_LEVEL_PATH, level);
            let call = Message::new_request(1.into(), CALL_TOOL, params);
            server.handle_client_message(call, &mut output);
            assert_eq!(output.to_server.len(), expected_count, "{level}");
        }
    }
}
