//! Tests of the cache of a lazy server, its restarts, and its log.

use std::{fs, thread, time::Duration};

use providerctl_tests::{
    CommandOutput, TestEnv,
    mcp_client::{Era, McpClient},
};
use serde_json::json;

use super::{
    approve_server, assert_call_fails, build_launcher, count_starts, create_project,
    get_server_pid, start_client, start_waiting_call, wait_for_exit,
};

/// Runs a session that only lists the tools.
fn list_tools(env: &TestEnv, variables: &[(&str, &str)]) -> Vec<String> {
    let mut client = McpClient::start(build_launcher(env, variables), Era::Session);
    let tools = client.list_tools();
    assert_eq!(client.close(), Some(0));
    tools
}

#[test]
fn a_second_session_starts_the_server_only_at_its_first_call() {
    let env = create_project("lazy = true");
    let mut handshakes = Vec::new();
    for _ in 0..2 {
        let mut client = start_client(&env);
        assert_eq!(client.list_tools(), ["echo"]);
        let id = client.send_request("prompts/list", json!({}));
        assert_call_fails(&mut client, id, "unexpected `prompts/list`");
        handshakes.push(client.handshake.take());
        client.close();
    }
    assert_eq!(handshakes[0], handshakes[1]);
    let mut client = start_client(&env);
    client.list_tools();
    client.request_result("ping", json!({}));
    client.request_result("logging/setLevel", json!({ "level": "error" }));
    assert_eq!(count_starts(&env), 1);

    assert_eq!(client.call_tool("echo", json!({ "text": "hi" }))["echo"]["text"], "hi");
    assert_eq!(count_starts(&env), 2);
    assert!(env.read("received").contains(r#""params":{"level":"error"}"#));
    assert!(client.unread_messages.is_empty(), "{:?}", client.unread_messages);
}

#[test]
fn a_list_that_has_changed_is_announced_and_cached() {
    let env = create_project("lazy = true\nexclude-tools = ['hidden']");
    env.write("tools", "echo hidden");
    list_tools(&env, &[]);
    env.write("tools", "echo hidden new");
    let mut client = start_client(&env);
    assert_eq!(client.handshake["capabilities"]["tools"]["listChanged"], true);
    assert_eq!(client.list_tools(), ["echo"]);
    let id = client.start_call("hidden", json!({}));
    assert_call_fails(&mut client, id, "excludes `hidden`");
    assert_eq!(count_starts(&env), 1);

    get_server_pid(&mut client);
    client.wait_for_method("notifications/tools/list_changed");
    assert_eq!(client.list_tools(), ["echo", "new"]);
    // A tool call may change the tool list, so a list requested after a call is not cached.
    env.write("tools", "unlocked");
    assert_eq!(client.list_tools(), ["unlocked"]);
    assert_eq!(list_tools(&env, &[]), ["echo", "new"]);
    assert_eq!(count_starts(&env), 2);
}

#[test]
fn the_cache_key_covers_the_program_in_a_declared_path() {
    let env = create_project("");
    let directory = env.get_path("../tools");
    let write_program = |version: &str| {
        let server = env!("CARGO_BIN_EXE_mock-server");
        let script = format!("#!/bin/sh\n# {version}\nexec '{server}'\n");
        env.write("../tools/mock", script).chmod("../tools/mock", 0o755);
    };
    approve_server(&env, &format!("lazy = true\nenv.PATH = '{}'", directory.display()));
    for (version, expected_count) in [("1", 1), ("1.1", 2)] {
        write_program(version);
        list_tools(&env, &[]);
        list_tools(&env, &[]);
        assert_eq!(count_starts(&env), expected_count, "version {version}");
    }
}

#[test]
fn the_cache_key_covers_every_input_of_the_lists() {
    let keys = "lazy = true\nsecrets = ['TOKEN']\nargs = ['main.js'";
    let env = create_project(&format!("{keys}]"));
    env.write("main.js", "1");
    let assert_starts = |variables: &[(&str, &str)], expected: usize| {
        list_tools(&env, variables);
        assert_eq!(count_starts(&env), expected, "{variables:?}");
    };
    assert_starts(&[("TOKEN", "first")], 1);
    assert_starts(&[("TOKEN", "first"), ("TERM_SESSION_ID", "7")], 1);
    assert_starts(&[("TOKEN", "second")], 2);
    assert_starts(&[("TOKEN", "first"), ("TOOLSETS", "all")], 3);
    assert_starts(&[("TOKEN", "first")], 3);
    env.write("main.js", "22");
    assert_starts(&[("TOKEN", "first")], 4);
    approve_server(&env, &format!("{keys}, '--other']"));
    assert_starts(&[("TOKEN", "first")], 5);
    McpClient::start(build_launcher(&env, &[("TOKEN", "first")]), Era::Stateless);
    assert_eq!(count_starts(&env), 6);
    CommandOutput::capture(env.build_command("mcp check").env("TOKEN", "first")).assert_success();
    assert_eq!(count_starts(&env), 7);
}

#[test]
fn the_cache_has_no_secret_and_survives_corruption() {
    const TOKEN: &[(&str, &str)] = &[("TOKEN", "canary-5f3a9c")];
    let env = create_project("lazy = true\nsecrets = ['TOKEN']");
    env.write("tools", TOKEN[0].1);
    assert_eq!(list_tools(&env, TOKEN), [TOKEN[0].1]);
    let log = env.run("mcp logs mock --json").parse_json();
    let directory = std::path::Path::new(log["path"].as_str().unwrap()).with_file_name("lists");
    let file = fs::read_dir(directory).unwrap().next().unwrap().unwrap().path();
    let text = fs::read_to_string(&file).unwrap();
    assert!(text.contains("serverInfo") && !text.contains(TOKEN[0].1), "{text}");
    fs::write(file, &text[..text.len() / 2]).unwrap();
    assert_eq!(list_tools(&env, TOKEN), [TOKEN[0].1]);
}

#[test]
fn a_crash_fails_the_open_calls_and_the_next_call_restarts_the_server() {
    let env = create_project("lazy = true\nsecrets = ['TOKEN']");
    let mut client = McpClient::start(build_launcher(&env, &[("TOKEN", "canary")]), Era::Session);
    client.request_result("resources/subscribe", json!({ "uri": "file:///a" }));
    let (waiting_id, crashing_id) =
        (start_waiting_call(&mut client), client.start_call("crash", json!({})));
    assert_call_fails(&mut client, waiting_id, "exited (exit status: 7)\nstarting with $TOKEN");
    assert_call_fails(&mut client, crashing_id, "exit status: 7");

    env.write("broken", "");
    let id = client.start_call("echo", json!({}));
    assert_call_fails(&mut client, id, "exit status: 3");
    env.delete("broken");
    get_server_pid(&mut client);
    assert_eq!(env.read("received").matches("resources/subscribe").count(), 2);
}

#[test]
fn a_server_that_was_removed_during_the_session_does_not_start() {
    let env = create_project("lazy = true");
    list_tools(&env, &[]);
    let mut client = start_client(&env);
    env.run("mcp remove mock --yes").assert_success();
    let id = client.start_call("echo", json!({}));
    assert_call_fails(&mut client, id, "you have approved no server `mock`");
    assert_eq!(client.close(), Some(1));
}

#[test]
fn killing_the_relay_ends_a_server_that_ignores_its_input_and_its_child() {
    let env = create_project("lazy = true");
    let processes = start_client(&env).call_tool("fork", json!({}));
    wait_for_exit(&processes["pid"]);
    wait_for_exit(&processes["child"]);
}

#[test]
fn the_log_is_bounded_and_has_no_secret() {
    let env = create_project("lazy = true\nsecrets = ['TOKEN']");
    env.run("mcp logs mock").assert_success().assert_contains("has no log");
    let mut client = McpClient::start(build_launcher(&env, &[("TOKEN", "canary")]), Era::Session);
    client.call_tool("print", json!({ "text": "x".repeat(5000), "count": 200 }));
    client.call_tool("print", json!({ "text": "denied: canary", "count": 1 }));
    client.close();
    assert_eq!(env.run("mcp logs mock -n 1").assert_success().stdout, "denied: $TOKEN\n");
    let size = env.run("mcp logs mock -n 1000").stdout.len();
    assert!((256 << 10..=512 << 10).contains(&size), "{size}");
}

#[test]
fn a_client_that_reads_late_gets_every_response_of_a_server_that_has_exited() {
    let env = create_project("lazy = true");
    let mut client = start_client(&env);
    let pid = get_server_pid(&mut client);
    // The first response blocks the writer, and the second one fills the queue.
    let ids = [1 << 20, 1 << 20, 1].map(|size| {
        client.send_request("tools/call", json!({ "name": "fill", "arguments": { "size": size } }))
    });
    let crash_id = client.send_request("tools/call", json!({ "name": "crash" }));
    wait_for_exit(&pid);
    // Exceeds the relay's timeout for the output of a server that has exited.
    thread::sleep(Duration::from_millis(2500));
    for id in ids {
        assert_eq!(client.wait_for_response(id).get("error"), None);
    }
    assert_call_fails(&mut client, crash_id, "exited");
}

#[test]
fn a_filter_that_was_added_during_the_session_applies_from_the_next_start() {
    let env = create_project("lazy = true");
    list_tools(&env, &[]);
    let mut client = start_client(&env);
    approve_server(&env, "lazy = true\nexclude-tools = ['echo']");
    let id = client.start_call("echo", json!({}));
    assert_call_fails(&mut client, id, "excludes `echo`");
    assert!(client.list_tools().is_empty() && !env.read("received").contains("tools/call"));
}

#[test]
fn a_server_starts_after_the_working_directory_was_deleted() {
    let env = create_project("lazy = true");
    list_tools(&env, &[]);
    env.write("build/output", "");
    let mut client = McpClient::start(env.build_command("-C build mcp run mock"), Era::Session);
    env.delete("build");
    assert!(get_server_pid(&mut client).is_u64());
}
