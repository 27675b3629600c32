//! Presents a stateless server to a client of the session era.

use std::collections::{BTreeMap, HashMap};

use serde_json::json;

use super::{ClientProfile, LOG_LEVEL_PATH, SERVER_INFO_PATH, copy_member};
use crate::relay::{
    json::Json,
    message::{
        ACKNOWLEDGED, CANCELLED, INTERNAL_ERROR, Id, IdGenerator, LIST_KINDS, LISTEN, Message,
        Notification, Output, Request, Response, SET_LOG_LEVEL, SUBSCRIBE, UNSUBSCRIBE,
        format_listen_key,
    },
};

/// Maximum number of times that one request is repeated with input.
const MAX_ROUND_COUNT: usize = 100;

pub(super) struct StatelessServer {
    profile: ClientProfile,
    ids: IdGenerator,
    log_level: Option<Json>,
    /// The client's unanswered requests, by the ID of their latest round.
    calls: HashMap<Id, Call>,
    /// The requests that were sent to the client, each with its round's ID and its key in
    /// `inputRequests`.
    inputs: HashMap<Id, (Id, String)>,
    /// The ID of the subscription for each resource URI.
    subscriptions: HashMap<String, Id>,
}

struct Call {
    /// The client's request, with the input of the current round.
    request: Request,
    round_count: usize,
}

/// Converts the result of `server/discover` to that of `initialize`.
pub(super) fn build_initialize_result(profile: &ClientProfile, discover_result: &Json) -> Json {
    let mut result = Json::from(json!({
        "protocolVersion": profile.get_session_version(),
        "capabilities": {},
        "serverInfo": { "name": "unnamed", "version": "0" },
    }));
    copy_member(discover_result, &["capabilities"], &mut result, &["capabilities"]);
    copy_member(discover_result, &["instructions"], &mut result, &["instructions"]);
    copy_member(discover_result, SERVER_INFO_PATH, &mut result, &["serverInfo"]);
    result
}

impl StatelessServer {
    /// Subscribes to the list changes, which a client of the session era receives by default.
    pub(super) fn new(
        profile: &ClientProfile,
        discover_result: &Json,
        output: &mut Output,
    ) -> Self {
        let mut server = Self {
            profile: profile.clone(),
            ids: IdGenerator::new("era"),
            log_level: None,
            calls: HashMap::new(),
            inputs: HashMap::new(),
            subscriptions: HashMap::new(),
        };
        let can_change =
            |kind: &&str| discover_result.get(&["capabilities", kind, "listChanged"]) == Some(true);
        let kinds = LIST_KINDS.into_iter().filter(can_change);
        let filter: BTreeMap<_, _> = kinds.map(|kind| (format_listen_key(kind), true)).collect();
        if !filter.is_empty() {
            server.send_request(LISTEN, json!({ "notifications": filter }).into(), output);
        }
        server
    }

    pub(super) fn handle_client_message(&mut self, message: Message, output: &mut Output) {
        match message {
            Message::Request(request) => self.handle_request(request, output),
            Message::Response(response) => self.handle_input(response, output),
            Message::Notification(notification) => {
                let cancelled_id = notification.get_cancelled_id();
                let is_cancelled = |call: &Call| Some(&call.request.id) == cancelled_id.as_ref();
                let entry = self.calls.iter().find(|(_, call)| is_cancelled(call));
                if let Some(round_id) = entry.map(|(round_id, _)| round_id.clone()) {
                    self.remove_call(&round_id, output);
                    output.to_server.push(Message::new_cancellation(&round_id));
                }
            }
        }
    }

    pub(super) fn handle_server_message(&mut self, message: Message, output: &mut Output) {
        match message {
            Message::Notification(Notification { method, .. })
                if method == ACKNOWLEDGED || method == CANCELLED => {}
            Message::Response(Response { id: round_id, outcome: Ok(result) })
                if result.get::<String>(&["resultType"]).as_deref() == Some("input_required") =>
            {
                self.request_input(&round_id, &result, output);
            }
            Message::Response(Response { id: round_id, outcome }) => {
                if let Some(call) = self.calls.remove(&round_id) {
                    output.to_client.push(Message::new_response(call.request.id, outcome));
                }
            }
            other => output.to_client.push(other),
        }
    }

    fn handle_request(&mut self, request: Request, output: &mut Output) {
        let get_uri = || request.params.get::<String>(&["uri"]).unwrap_or_default();
        match request.method.as_str() {
            "ping" => {}
            SET_LOG_LEVEL => self.log_level = request.params.get(&["level"]),
            SUBSCRIBE if self.subscriptions.contains_key(&get_uri()) => {}
            SUBSCRIBE => {
                let params = json!({ "notifications": { "resourceSubscriptions": [get_uri()] } });
                let id = self.send_request(LISTEN, params.into(), output);
                self.subscriptions.insert(get_uri(), id);
            }
            UNSUBSCRIBE => {
                let id = self.subscriptions.remove(&get_uri());
                output.to_server.extend(id.as_ref().map(Message::new_cancellation));
            }
            _ => return self.start_round(Call { request, round_count: 0 }, output),
        }
        output.to_client.push(Message::new_empty_result(request.id));
    }

    fn send_request(&mut self, method: &str, mut params: Json, output: &mut Output) -> Id {
        self.profile.add_metadata(&mut params);
        self.log_level.iter().for_each(|level| params.set(LOG_LEVEL_PATH, level));
        let id = self.ids.generate_id();
        output.to_server.push(Message::new_request(id.clone(), method, params));
        id
    }

    fn start_round(&mut self, mut call: Call, output: &mut Output) {
        call.round_count += 1;
        if call.round_count > MAX_ROUND_COUNT {
            let message = format!("the server requested input more than {MAX_ROUND_COUNT} times");
            let error = Message::new_error(call.request.id, INTERNAL_ERROR, &message);
            return output.to_client.push(error);
        }
        let round_id = self.send_request(&call.request.method, call.request.params.clone(), output);
        self.calls.insert(round_id, call);
    }

    /// Sends each input request of `result` to the client, as a request from the server.
    fn request_input(&mut self, round_id: &Id, result: &Json, output: &mut Output) {
        let Some(Call { request: Request { params, .. }, .. }) = self.calls.get_mut(round_id)
        else {
            return;
        };
        params.remove(&["inputResponses"]);
        params.remove(&["requestState"]);
        copy_member(result, &["requestState"], params, &["requestState"]);
        let requests = result.get::<BTreeMap<String, Json>>(&["inputRequests"]);
        for (key, request) in requests.unwrap_or_default() {
            let method = request.get::<String>(&["method"]).unwrap_or_default();
            let params = request.get::<Json>(&["params"]).unwrap_or_default();
            let id = self.ids.generate_id();
            output.to_client.push(Message::new_request(id.clone(), &method, params));
            self.inputs.insert(id, (round_id.clone(), key));
        }
        self.retry_if_complete(round_id, output);
    }

    fn handle_input(&mut self, response: Response, output: &mut Output) {
        let Some((round_id, key)) = self.inputs.remove(&response.id) else { return };
        match (response.outcome, self.calls.get_mut(&round_id)) {
            (Ok(input), Some(call)) => {
                call.request.params.set(&["inputResponses", &key], &input);
                self.retry_if_complete(&round_id, output);
            }
            (outcome, _) => {
                if let Some(call) = self.remove_call(&round_id, output) {
                    output.to_client.push(Message::new_response(call.request.id, outcome));
                }
            }
        }
    }

    fn retry_if_complete(&mut self, round_id: &Id, output: &mut Output) {
        if self.inputs.values().all(|(other, _)| other != round_id)
            && let Some(call) = self.calls.remove(round_id)
        {
            self.start_round(call, output);
        }
    }

    /// Removes a call, and cancels its requests to the client.
    fn remove_call(&mut self, round_id: &Id, output: &mut Output) -> Option<Call> {
        let inputs = self.inputs.extract_if(|_, (other, _)| other == round_id);
        output.to_client.extend(inputs.map(|(id, _)| Message::new_cancellation(&id)));
        self.calls.remove(round_id)
    }
}
