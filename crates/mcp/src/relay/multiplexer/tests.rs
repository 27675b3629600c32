use std::time::Duration;

use serde_json::Value;

use super::*;

/// A multiplexer with the initialized clients 1, 2 and 3, and a manual clock.
struct Fixture {
    multiplexer: Multiplexer,
    now: Instant,
}

const SERVER: ClientId = 0;

impl Fixture {
    fn new() -> Self {
        let mut fixture = Self { multiplexer: Multiplexer::default(), now: Instant::now() };
        for _ in 0..3 {
            let client = fixture.multiplexer.add_client();
            let params = json!({ "capabilities": { "elicitation": {}, "roots": {} } });
            fixture.send(client, json!({ "id": 0, "method": INITIALIZE, "params": params }));
        }
        fixture.send(SERVER, json!({ "id": 0, "result": {} }));
        fixture
    }

    /// Sends `message` from `sender`, and summarizes the output.
    fn send(&mut self, sender: ClientId, message: Value) -> String {
        let message = Message::parse(&message.to_string()).unwrap();
        match sender {
            SERVER => self.multiplexer.handle_server_message(message, self.now),
            client => self.multiplexer.handle_client_message(client, message, self.now),
        }
        self.advance_clock(0)
    }

    fn call_tool(&mut self, client: ClientId) -> String {
        self.send(client, json!({ "id": 9, "method": CALL_TOOL, "params": { "name": "ask" } }))
    }

    fn request_elicitation(&mut self, id: &str) -> String {
        self.send(SERVER, json!({ "id": id, "method": "elicitation/create" }))
    }

    /// Returns each message of the output as `RECIPIENT:METHOD`.
    fn advance_clock(&mut self, milliseconds: u64) -> String {
        self.now += Duration::from_millis(milliseconds);
        self.multiplexer.resume_waiting_requests(self.now);
        let format_message = |(recipient, message): (Option<ClientId>, Message)| {
            let label = match &message {
                Message::Request(Request { method, .. })
                | Message::Notification(Notification { method, .. }) => method,
                Message::Response(Response { outcome: Ok(_), .. }) => "result",
                Message::Response(_) => "error",
            };
            format!("{}:{label}", recipient.unwrap_or(SERVER))
        };
        self.multiplexer.output.drain(..).map(format_message).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn concurrent_calls_receive_their_server_requests_sequentially() {
    let mut fixture = Fixture::new();
    assert_eq!(fixture.call_tool(1), "0:tools/call");
    assert_eq!(fixture.call_tool(2), "");
    assert_eq!(fixture.request_elicitation("a"), "1:elicitation/create 0:tools/call");
    assert_eq!(fixture.request_elicitation("b"), "");
    assert_eq!(fixture.send(1, json!({ "id": "a", "result": {} })), "0:result");
    let output = fixture.send(SERVER, json!({ "id": 1, "result": {} }));
    assert_eq!(output, "1:result 2:elicitation/create");
}

#[test]
fn an_ambiguous_server_request_is_refused_at_a_deadlock_or_a_timeout() {
    let mut fixture = Fixture::new();
    fixture.call_tool(1);
    fixture.call_tool(2);
    assert_eq!(fixture.advance_clock(200), "0:tools/call");
    assert_eq!(fixture.request_elicitation("a"), "");
    assert_eq!(fixture.request_elicitation("b"), "0:error");
    assert_eq!(
        fixture.multiplexer.find_next_deadline(),
        Some(fixture.now + Duration::from_secs(20))
    );
    assert_eq!(fixture.advance_clock(20_000), "0:error");
    assert_eq!(fixture.multiplexer.find_next_deadline(), None);
}

#[test]
fn a_request_for_a_disconnected_client_reaches_no_other_client() {
    let mut fixture = Fixture::new();
    fixture.call_tool(1);
    fixture.multiplexer.remove_client(1, fixture.now);
    assert_eq!(fixture.advance_clock(0), "0:notifications/cancelled");
    assert_eq!(fixture.request_elicitation("a"), "0:error");
}

#[test]
fn a_server_request_outside_any_call_is_delivered_only_if_it_is_for_roots() {
    let mut fixture = Fixture::new();
    assert_eq!(fixture.request_elicitation("a"), "0:error");
    assert_eq!(fixture.send(SERVER, json!({ "id": 1, "method": "roots/list" })), "1:roots/list");
    assert_eq!(fixture.send(SERVER, json!({ "id": 2, "method": "ping" })), "0:result");
}

#[test]
fn resource_updates_and_log_messages_reach_only_their_clients() {
    let mut fixture = Fixture::new();
    let build_request = |method| json!({ "id": 1, "method": method, "params": { "uri": "a" } });
    for (number, client) in [(1, 1), (2, 2)] {
        fixture.send(client, build_request(SUBSCRIBE));
        fixture.send(SERVER, json!({ "id": number, "result": {} }));
    }
    assert_eq!(fixture.send(1, build_request(UNSUBSCRIBE)), "1:result");
    let update = json!({ "method": RESOURCE_UPDATED, "params": { "uri": "a" } });
    assert_eq!(fixture.send(SERVER, update), format!("2:{RESOURCE_UPDATED}"));
    fixture.multiplexer.remove_client(2, fixture.now);
    assert_eq!(fixture.advance_clock(0), "0:resources/unsubscribe");

    let log = json!({ "method": LOG_MESSAGE, "params": { "level": "info" } });
    fixture.send(1, json!({ "id": 2, "method": SET_LOG_LEVEL, "params": { "level": "error" } }));
    assert_eq!(fixture.send(SERVER, log.clone()), format!("3:{LOG_MESSAGE}"));
    fixture.call_tool(1);
    assert_eq!(fixture.send(SERVER, log), "");
}

#[test]
fn a_delayed_unsubscription_does_not_end_a_newer_subscription() {
    let mut fixture = Fixture::new();
    let build_request = |method| json!({ "id": 1, "method": method, "params": { "uri": "a" } });
    fixture.call_tool(2);
    assert_eq!(fixture.call_tool(1), "");
    assert_eq!(fixture.send(1, build_request(UNSUBSCRIBE)), "");
    assert_eq!(fixture.send(2, build_request(SUBSCRIBE)), "1:result 0:resources/subscribe");
    assert_eq!(fixture.advance_clock(1000), "0:tools/call");
}

#[test]
fn a_failed_handshake_is_repeated_for_the_next_client() {
    let mut fixture = Fixture { multiplexer: Multiplexer::default(), now: Instant::now() };
    let [first, second] = [(); 2].map(|()| fixture.multiplexer.add_client());
    let request = json!({ "id": 0, "method": INITIALIZE, "params": {} });
    fixture.send(first, request.clone());
    let failure = json!({ "id": 0, "error": { "code": INTERNAL_ERROR, "message": "not ready" } });
    assert_eq!(fixture.send(SERVER, failure), "1:error");
    assert_eq!(fixture.send(second, request), "0:initialize");
    let output = fixture.send(SERVER, json!({ "id": 0, "result": {} }));
    assert_eq!(output, "0:notifications/initialized 2:result");
}

#[test]
fn messages_of_a_task_reach_only_its_owner() {
    let mut fixture = Fixture::new();
    let build_request = |id: &str| {
        let metadata = json!({ "io.modelcontextprotocol/related-task": { "taskId": "t" } });
        json!({ "id": id, "method": "elicitation/create", "params": { "_meta": metadata } })
    };
    fixture.call_tool(1);
    assert_eq!(fixture.send(SERVER, build_request("early")), "");
    let creation = json!({ "id": 1, "result": { "task": { "taskId": "t" } } });
    assert_eq!(fixture.send(SERVER, creation), "1:result 1:elicitation/create");
    fixture.call_tool(2);
    assert_eq!(fixture.send(SERVER, build_request("a")), "1:elicitation/create");
    let status = json!({ "method": "notifications/tasks/status", "params": { "taskId": "t" } });
    assert_eq!(fixture.send(SERVER, status), "1:notifications/tasks/status");

    fixture.multiplexer.remove_client(1, fixture.now);
    fixture.advance_clock(0);
    assert_eq!(fixture.send(SERVER, build_request("b")), "");
    assert_eq!(fixture.advance_clock(20_000), "0:error");
}

#[test]
fn a_request_of_a_cancelled_call_reaches_no_other_client() {
    let mut fixture = Fixture::new();
    fixture.call_tool(1);
    fixture.send(1, json!({ "method": "notifications/cancelled", "params": { "requestId": 9 } }));
    fixture.advance_clock(30_000);
    fixture.call_tool(2);
    assert_eq!(fixture.request_elicitation("a"), "");
    assert_eq!(fixture.advance_clock(20_000), "0:error");
}

#[test]
fn roots_are_requested_from_the_client_that_changed_them() {
    let mut fixture = Fixture::new();
    fixture.send(2, json!({ "method": "notifications/roots/list_changed" }));
    assert_eq!(fixture.send(SERVER, json!({ "id": 1, "method": "roots/list" })), "2:roots/list");
}
