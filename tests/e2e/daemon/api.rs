//! Tests of the JSON-RPC API with valid and invalid requests.

use std::{net::Shutdown, thread};

use providerctl_tests::{
    daemon::{Daemon, wait_until},
    format_skill,
};
use serde_json::json;

use super::{MANIFEST, SERVER, block_applies, create_applied_project, create_project, has_skill};

#[test]
fn a_client_plans_applies_and_undoes() {
    let env = create_project();
    let (before, daemon, root) = (env.snapshot_tree(), Daemon::start(&env), env.get_path(""));
    let (mut client, mut events) = (daemon.connect(), daemon.subscribe());
    assert_eq!(client.call_ok("hello", json!({ "api": 1 }))["api"], 1);
    assert_eq!(client.call_err("hello", json!({ "api": 2 }))["code"], -32001);
    assert_eq!(
        client.call_ok("providers", json!({})),
        env.run("provider list --json").parse_json()
    );

    let status = client.call_ok("status", json!({ "workspace": root }));
    assert_eq!(status["packages"], env.run("status --json").parse_json()["packages"]);
    let apply_params = client.prepare_apply(&root);
    assert_eq!(
        client.send("apply", apply_params).wait_for_notification("step", "committing")["id"],
        "apply"
    );
    assert_eq!(client.read_response()["result"]["generation"], 1);
    assert!(has_skill(&env, "a", "one"));
    assert_eq!(events.wait_for_event("applied")["summary"]["add"], 2);
    assert_eq!(client.call_ok("workspaces", json!({}))["workspaces"][0]["root"], json!(root));

    let undo_plan = client.call_ok("plan", json!({ "workspace": root, "undo": true }));
    client.call_ok("undo", json!({ "workspace": root, "plan": undo_plan["plan"] }));
    env.snapshot_tree().assert_equals(&before);
}

#[test]
fn apply_requires_a_current_plan_without_approvals_or_conflicts() {
    let env = create_applied_project();
    let (daemon, root) = (Daemon::start(&env), env.get_path(""));
    let mut client = daemon.connect();
    env.write_skill("a", "two");
    let params = client.prepare_apply(&root);
    env.write_skill("a", "three");
    assert_eq!(client.call_err("apply", params)["data"]["kind"], "stale");
    assert_eq!(client.call_err("apply", json!({ "workspace": root }))["code"], -32602);

    env.write("providerctl.toml", format!("{MANIFEST}{SERVER}"));
    let params = client.prepare_apply(&root);
    assert_eq!(client.call_err("apply", params)["data"]["kind"], "refused");
    assert!(has_skill(&env, "a", "one") && !env.exists(".mcp.json"));

    // Removing a server needs no approval, but restoring it does.
    env.run("apply --yes").assert_success();
    env.write("providerctl.toml", MANIFEST);
    let params = client.prepare_apply(&root);
    client.call_ok("apply", params);
    let undo_plan = client.call_ok("plan", json!({ "workspace": root, "undo": true }));
    assert_eq!(undo_plan["needs_approval"], true);
    client.call_err("undo", json!({ "workspace": root, "plan": undo_plan["plan"] }));
    assert!(!env.exists(".mcp.json"));

    env.write(".claude/skills/a/SKILL.md", "mine");
    let params = client.prepare_apply(&root);
    assert_eq!(client.call_err("apply", params)["data"]["kind"], "conflict");
    assert_eq!(env.read(".claude/skills/a/SKILL.md"), "mine");
}

#[test]
fn invalid_requests_are_rejected_and_the_connection_stays_open() {
    let env = create_project();
    let daemon = Daemon::start(&env);
    let mut client = daemon.connect();
    let (oversized_line, nested_line) = ("x".repeat(3 << 20), "[".repeat(60_000));
    let lines: [(&[u8], i32); 10] = [
        (b"{", -32700),
        (b"\xff\x00", -32700),
        (nested_line.as_bytes(), -32700),
        (oversized_line.as_bytes(), -32600),
        (b"7", -32600),
        (b"[]", -32600),
        (br#"{"id":1,"method":"hello"}"#, -32600),
        (br#"{"jsonrpc":"2.0","id":{},"method":"hello"}"#, -32600),
        (br#"{"jsonrpc":"2.0","id":1,"method":"dance"}"#, -32601),
        (br#"{"jsonrpc":"2.0","id":1,"method":"status","params":{"workspace":"."}}"#, -32602),
    ];
    for (line, code) in lines {
        assert_eq!(client.write(line).write("\n").read_response()["error"]["code"], code);
    }
    let params = json!({ "workspace": env.get_path("nowhere") });
    assert_eq!(client.call_err("status", params)["data"]["kind"], "io");

    // A notification gets no response, and the last line needs no terminator.
    client.write("\r\n[{\"jsonrpc\":\"2.0\",\"method\":\"hello\"},");
    client.write(r#"{"jsonrpc":"2.0","id":null,"method":"hello"},3]"#);
    client.0.get_ref().shutdown(Shutdown::Write).unwrap();
    let batch = client.read_response();
    assert_eq!(
        (&batch[0]["result"]["api"], &batch[1]["error"]["code"]),
        (&json!(1), &json!(-32600))
    );
    assert!(batch[2].is_null() && client.read_message().is_null());
}

#[test]
fn every_corrupted_request_gets_one_response() {
    let env = create_project();
    let daemon = Daemon::start(&env);
    let mut client = daemon.connect();
    let valid_request = br#"[{"jsonrpc":"2.0","id":1,"method":"hello","params":{"api":1}},0]"#;
    for index in 0..valid_request.len() {
        for byte in *b"\"{}[],:0-e\\ \xc3" {
            let mut line = valid_request.to_vec();
            line[index] = byte;
            assert!(!client.write(line).write("\n").read_response().is_null());
        }
    }
    assert_eq!(client.send("hello", json!({})).read_response()["id"], "hello");
}

#[test]
fn stalled_or_disconnected_clients_do_not_block_others() {
    let env = create_applied_project();
    let (daemon, root) = (Daemon::start(&env), env.get_path(""));
    let (mut stalled_client, mut non_reading_client, mut aborted_client) =
        (daemon.connect(), daemon.connect(), daemon.connect());
    stalled_client.write(r#"{"jsonrpc":"#);
    non_reading_client.write("7\n".repeat(5000));
    env.write_skill("a", "two");
    let (apply_params, lock) = (aborted_client.prepare_apply(&root), block_applies(&env));
    aborted_client.send("apply", apply_params).wait_for_notification("step", "waiting");
    drop(aborted_client);
    let children_path = format!("/proc/{0}/task/{0}/children", daemon.process().id());
    wait_until("the worker exits", || std::fs::read_to_string(&children_path).unwrap().is_empty());
    drop(lock);

    let status = daemon.connect().call_ok("status", json!({ "workspace": root }));
    assert_eq!((&status["interrupted"], &status["summary"]["change"]), (&json!(false), &json!(1)));
}

#[test]
fn concurrent_clients_get_their_own_responses_while_one_apply_blocks() {
    let env = create_applied_project();
    let daemon = Daemon::start(&env);
    let mut blocked_connection = daemon.connect();
    env.write_skill("a", "two");
    let (apply_params, lock) =
        (blocked_connection.prepare_apply(&env.get_path("")), block_applies(&env));
    blocked_connection.send("apply", apply_params).wait_for_notification("step", "waiting");

    for index in 0..8 {
        let name = format!("s{index}");
        env.write(&format!("../w{index}/team/{name}/SKILL.md"), format_skill(&name, "one"));
        env.write(&format!("../w{index}/providerctl.toml"), MANIFEST.replace("../team", "team"));
    }
    let apply_in_workspace = |index: usize| {
        let (mut client, root) = (daemon.connect(), env.get_path(&format!("../w{index}")));
        let apply_params = client.prepare_apply(&root);
        let response = client.send("apply", apply_params).read_response();
        let error_kind = response["error"]["data"]["kind"].as_str();
        assert!(matches!(error_kind, None | Some("stale" | "overtaken")), "{response}");
        let status = client.call_ok("status", json!({ "workspace": root }));
        assert_eq!(status["packages"][0]["changes"], json!([]));
        assert!(root.join(format!(".claude/skills/s{index}/SKILL.md")).exists());
        response["result"]["generation"] == 1
    };
    let commit_count = thread::scope(|scope| {
        let clients: Vec<_> =
            (0..64).map(|index| scope.spawn(move || apply_in_workspace(index % 8))).collect();
        clients.into_iter().map(|client| usize::from(client.join().unwrap())).sum::<usize>()
    });
    assert_eq!(commit_count, 8);

    assert!(has_skill(&env, "a", "one"));
    drop(lock);
    assert_eq!(blocked_connection.read_response()["result"]["generation"], 2);
}
