//! Tests each era of a client with each era of a server.

use providerctl_tests::{
    daemon::Daemon,
    mcp_client::{Era, McpClient},
};
use serde_json::{Value, json};

use super::{assert_call_fails, build_launcher, count_starts, create_project, get_server_pid};

const ERAS: [Era; 2] = [Era::Session, Era::Stateless];
const SERVER_ARGS: [&str; 2] = ["args = []", "args = ['stateless']"];
const LIST_CHANGED: &str = "notifications/tools/list_changed";

/// Calls the tool `ask`, answers its elicitation as a client of `era` does, and returns the result.
fn answer_elicitation(client: &mut McpClient, era: Era, answer: &Value) -> Value {
    let mut params = json!({ "name": "ask", "arguments": { "message": "Sure?" } });
    let mut id = client.send_request("tools/call", params.clone());
    if era == Era::Session {
        let request = client.wait_for_method("elicitation/create");
        assert_eq!(request["params"], params["arguments"]);
        client.send_message(json!({ "id": request["id"], "result": answer }));
    } else {
        let result = client.wait_for_response(id)["result"].take();
        assert_eq!(result["resultType"], "input_required");
        let (key, request) = result["inputRequests"].as_object().unwrap().iter().next().unwrap();
        assert_eq!(
            request,
            &json!({ "method": "elicitation/create", "params": params["arguments"] })
        );
        params["inputResponses"] = json!({ key: answer });
        params["requestState"] = result["requestState"].clone();
        id = client.send_request("tools/call", params);
    }
    client.wait_for_response(id)["result"].take()
}

/// Subscribes to changes of the tool list, and returns the `_meta` of the notifications.
fn subscribe_to_tools(client: &mut McpClient, era: Era) -> Option<Value> {
    (era == Era::Stateless).then(|| {
        let params = json!({ "notifications": { "toolsListChanged": true } });
        let id = client.send_request("subscriptions/listen", params);
        let metadata = json!({ "io.modelcontextprotocol/subscriptionId": id });
        let acknowledgment = client.wait_for_method("notifications/subscriptions/acknowledged");
        assert_eq!(acknowledgment["params"]["_meta"], metadata);
        metadata
    })
}

#[track_caller]
fn assert_list_changes(client: &mut McpClient, metadata: Option<Value>) {
    let notification = client.wait_for_method(LIST_CHANGED);
    metadata.into_iter().for_each(|expected| assert_eq!(notification["params"]["_meta"], expected));
}

#[test]
fn clients_of_both_eras_share_one_process_of_either_era() {
    for args in SERVER_ARGS {
        let env = create_project(&format!("shared = true\n{args}"));
        let _daemon = Daemon::start(&env);
        let mut clients = ERAS.map(|era| McpClient::start(build_launcher(&env, &[]), era));
        assert_eq!(clients[0].handshake["protocolVersion"], "2025-06-18");
        assert_eq!(clients[0].handshake["serverInfo"]["name"], "mock");
        assert_eq!(clients[1].handshake["supportedVersions"], json!(["2026-07-28"]));
        assert_eq!(
            clients[1].handshake["_meta"]["io.modelcontextprotocol/serverInfo"]["name"],
            "mock"
        );
        let mut subscriptions = Vec::new();
        for (client, era) in clients.iter_mut().zip(ERAS) {
            assert_eq!(client.list_tools(), ["echo"]);
            let answer = json!({ "action": "accept", "content": { "era": format!("{era:?}") } });
            let result = answer_elicitation(client, era, &answer);
            assert_eq!(result["answer"], answer, "{era:?} with {args}");
            assert!(era == Era::Session || result["resultType"] == "complete");
            let params = json!({ "name": "echo", "_meta": { "progressToken": "mine" } });
            client.request_result("tools/call", params);
            let progress = client.wait_for_method("notifications/progress");
            assert_eq!(progress["params"]["progressToken"], "mine");
            subscriptions.push(subscribe_to_tools(client, era));
        }
        clients[0].call_tool("notify", json!({ "method": LIST_CHANGED }));
        for (client, metadata) in clients.iter_mut().zip(subscriptions) {
            assert_list_changes(client, metadata);
        }
        assert_eq!(count_starts(&env), 1);
    }
}

#[test]
fn a_lazy_server_of_either_era_announces_changes_to_a_client_of_either_era() {
    for args in SERVER_ARGS {
        let env = create_project(&format!("lazy = true\n{args}"));
        for era in ERAS {
            env.write("tools", "echo");
            McpClient::start(build_launcher(&env, &[]), era).list_tools();
            env.write("tools", "echo new");
            let start_count = count_starts(&env);
            let mut client = McpClient::start(build_launcher(&env, &[]), era);
            let metadata = subscribe_to_tools(&mut client, era);
            assert_eq!(client.list_tools(), ["echo"]);
            assert_eq!(count_starts(&env), start_count, "{era:?} with {args}");

            get_server_pid(&mut client);
            assert_list_changes(&mut client, metadata);
            assert_eq!(client.list_tools(), ["echo", "new"]);
            assert!(client.unread_messages.is_empty(), "{:?}", client.unread_messages);
        }
    }
}

#[test]
fn a_client_with_roots_falls_back_to_initialize_and_is_asked_for_them_before_its_call() {
    let env = create_project("lazy = true");
    let capabilities = json!({ "roots": {} });
    let start_client = || {
        let mut client = McpClient::spawn(build_launcher(&env, &[]), Era::Session);
        let metadata = json!({ "io.modelcontextprotocol/clientCapabilities": capabilities });
        let id = client.send_request("server/discover", json!({ "_meta": metadata }));
        assert_eq!(client.wait_for_response(id)["error"]["code"], -32601);
        client.request_result("initialize", json!({ "capabilities": capabilities }));
        client.list_tools();
        client
    };
    start_client().close();
    let start_count = count_starts(&env);
    let mut client = start_client();
    assert_eq!(count_starts(&env), start_count);

    // The call continues even if the client never answers.
    get_server_pid(&mut client);
    assert_eq!(client.unread_messages.pop_front().unwrap()["method"], "roots/list");
}

#[test]
fn input_for_a_call_of_a_crashed_server_reaches_no_other_call() {
    let env = create_project("lazy = true");
    let mut client = McpClient::start(build_launcher(&env, &[]), Era::Stateless);
    let mut params = json!({ "name": "ask", "arguments": {} });
    let first_result = client.request_result("tools/call", params.clone());
    let id = client.start_call("crash", json!({}));
    assert_call_fails(&mut client, id, "exit status: 7");
    client.request_result("tools/call", params.clone());

    params["requestState"] = first_result["requestState"].clone();
    let id = client.send_request("tools/call", params);
    assert_call_fails(&mut client, id, "belongs to no running call");
}
