//! Tests of the routing, the isolation and the lifecycle of shared servers.

use providerctl_tests::{
    daemon::{Daemon, wait_until},
    mcp_client::{Era, McpClient},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{
    assert_call_fails, build_launcher, count_starts, create_project, get_server_pid, start_client,
    start_waiting_call, wait_for_exit,
};

#[test]
fn each_of_64_clients_gets_its_own_responses_from_one_process() {
    let env = create_project("shared = true");
    let _daemon = Daemon::start(&env);
    let mut clients: Vec<_> = (0..64).map(|_| start_client(&env)).collect();
    for (index, client) in clients.iter_mut().enumerate() {
        let params = json!({ "name": "echo", "arguments": index, "_meta": { "progressToken": 1 } });
        assert_eq!(client.send_request("tools/call", params), 2);
    }
    for (index, client) in clients.iter_mut().enumerate() {
        assert_eq!(client.wait_for_response(2)["result"]["echo"], index);
        let progress = json!({ "progressToken": 1, "progress": 1, "message": index });
        assert_eq!(client.wait_for_method("notifications/progress")["params"], progress);
        assert!(client.unread_messages.is_empty(), "{:?}", client.unread_messages);
    }
    assert_eq!(count_starts(&env), 1);

    let pid = get_server_pid(&mut clients[0]);
    let process = env.run("daemon status --json").parse_json()["servers"][0].take();
    assert_eq!((&process["pid"], &process["clients"]), (&pid, &json!(64)));
    assert!(process["memory_bytes"].as_u64().unwrap() > 100_000, "{process}");
    assert_eq!(env.run("mcp list --json").parse_json()["servers"][0]["processes"][0]["pid"], pid);
    for args in ["daemon status", "mcp list"] {
        env.run(args).assert_contains(&format!("process {pid}, 64 clients, "));
    }
}

#[test]
fn clients_with_different_secrets_get_different_processes() {
    let env = create_project("shared = true\nsecrets = ['TOKEN']");
    let _daemon = Daemon::start(&env);
    let results = [("a", "1"), ("b", "2"), ("a", "3")].map(|(token, undeclared)| {
        let launcher = build_launcher(&env, &[("TOKEN", token), ("UNDECLARED", undeclared)]);
        let mut client = McpClient::start(launcher, Era::Session);
        let result = client.call_tool("echo", json!({}));
        assert!(result["token"] == token && result["undeclared"].is_null(), "{result}");
        (result, client)
    });
    assert_ne!(results[0].0["pid"], results[1].0["pid"]);
    assert_eq!(results[0].0["pid"], results[2].0["pid"]);
}

#[test]
fn a_confined_server_is_shared_and_without_a_daemon_it_is_not() {
    let env = create_project("shared = true\npermissions = []");
    let is_shared = || {
        let mut clients = [start_client(&env), start_client(&env)];
        get_server_pid(&mut clients[0]) == get_server_pid(&mut clients[1])
    };
    assert!(!is_shared());
    env.run("mcp list").assert_contains("until `providerctl daemon start`");
    let _daemon = Daemon::start(&env);
    assert!(is_shared());
    assert!(!env.exists("starts"));
}

#[test]
fn a_cancellation_or_a_killed_client_ends_only_its_own_call() {
    let env = create_project("shared = true");
    let _daemon = Daemon::start(&env);
    let [mut cancelling_client, mut killed_client, mut other_client] =
        [(); 3].map(|()| start_client(&env));
    let ids =
        [&mut cancelling_client, &mut killed_client, &mut other_client].map(start_waiting_call);
    assert_eq!(ids, [2, 2, 2]);
    let params = json!({ "requestId": 2 });
    cancelling_client
        .send_message(json!({ "method": "notifications/cancelled", "params": params }));
    drop(killed_client);
    wait_until("both calls are cancelled", || {
        let received_text = env.read("received");
        received_text.contains(r#"{"requestId":1}"#) && received_text.contains(r#"{"requestId":2}"#)
    });
    cancelling_client.call_tool("release", json!({}));
    assert_eq!(other_client.wait_for_response(2)["result"], json!({}));
    assert!(
        cancelling_client.unread_messages.is_empty(),
        "{:?}",
        cancelling_client.unread_messages
    );
}

#[test]
fn a_request_from_the_server_reaches_only_the_client_that_caused_it() {
    let env = create_project("shared = true");
    let _daemon = Daemon::start(&env);
    let [mut eliciting_client, mut other_client] = [(); 2].map(|()| start_client(&env));
    let waiting_id = start_waiting_call(&mut other_client);
    let id = eliciting_client.start_call("ask", json!({ "message": "private" }));
    wait_until("the server has asked", || env.read("received").contains("private"));
    other_client.call_tool("release", json!({}));
    other_client.wait_for_response(waiting_id);

    let request = eliciting_client.wait_for_method("elicitation/create");
    other_client.send_message(json!({ "id": request["id"], "result": "other" }));
    get_server_pid(&mut other_client);
    eliciting_client.send_message(json!({ "id": request["id"], "result": "asking" }));
    assert_eq!(eliciting_client.wait_for_response(id)["result"]["answer"], "asking");
    assert!(other_client.unread_messages.is_empty(), "{:?}", other_client.unread_messages);
}

#[test]
fn a_killed_server_fails_the_open_calls_and_is_restarted_once() {
    let env = create_project("shared = true");
    let _daemon = Daemon::start(&env);
    let mut clients = [(); 2].map(|()| start_client(&env));
    let processes = clients[0].call_tool("fork", json!({}));
    let ids = clients.each_mut().map(start_waiting_call);
    let pid = Pid::from_raw(processes["pid"].as_i64().unwrap() as i32).unwrap();
    kill_process(pid, Signal::KILL).unwrap();
    for (client, id) in clients.iter_mut().zip(ids) {
        assert_call_fails(client, id, "server `mock` exited (signal: 9");
    }
    let [first_pid, second_pid] = clients.each_mut().map(get_server_pid);
    assert_eq!((first_pid, count_starts(&env)), (second_pid, 2));
    wait_for_exit(&processes["child"]);
}

#[test]
fn daemon_exit_fails_the_open_calls_and_stops_its_servers() {
    for signal in [Signal::KILL, Signal::TERM] {
        let env = create_project("shared = true");
        let daemon = Daemon::start(&env);
        let mut client = start_client(&env);
        let processes = client.call_tool("fork", json!({}));
        let id = start_waiting_call(&mut client);
        providerctl_tests::daemon::send_signal(daemon.process(), signal);
        assert_call_fails(&mut client, id, "the daemon");
        daemon.wait();
        assert_ne!(get_server_pid(&mut client), processes["pid"]);
        wait_for_exit(&processes["pid"]);
        wait_for_exit(&processes["child"]);
    }
}

#[test]
fn a_server_is_stopped_after_its_last_client() {
    let env = create_project("shared = true");
    let daemon =
        Daemon::spawn(&env, env.build_command("daemon run").env("PROVIDERCTL_IDLE_TIMEOUT", "0"));
    let [mut first, mut second] = [(); 2].map(|()| start_client(&env));
    let pid = get_server_pid(&mut first);
    assert_eq!(first.close(), Some(0));
    assert_eq!(get_server_pid(&mut second), pid);
    assert_eq!(second.close(), Some(0));
    wait_for_exit(&pid);
    assert_eq!(daemon.connect().call_ok("processes", json!({}))["processes"], json!([]));
    assert_ne!(get_server_pid(&mut start_client(&env)), pid);
}

#[test]
fn a_client_that_does_not_read_delays_no_other_client() {
    let env = create_project("shared = true");
    let _daemon = Daemon::start(&env);
    let [mut stalled_client, mut other_client] = [(); 2].map(|()| start_client(&env));
    let ids = [(); 4].map(|()| stalled_client.start_call("fill", json!({ "size": 600_000 })));
    wait_until("the server has all calls", || env.read("received").matches("fill").count() == 4);
    get_server_pid(&mut other_client);
    for id in ids {
        assert_eq!(
            stalled_client.wait_for_response(id)["result"]["text"].as_str().unwrap().len(),
            600_000
        );
    }
}
