//! Tests of lazy and shared servers, with `mock-server`.

mod eras;
mod lazy;
mod shared;

use std::{fs, process::Command};

use providerctl_tests::{
    TestEnv,
    daemon::wait_until,
    mcp_client::{Era, McpClient},
    test_env,
};
use serde_json::{Value, json};

/// Creates a project whose server `mock` has `extra_keys`.
fn create_project(extra_keys: &str) -> TestEnv {
    let env = test_env!();
    env.symlink("../bin/mock", env!("CARGO_BIN_EXE_mock-server"));
    approve_server(&env, extra_keys);
    env
}

fn approve_server(env: &TestEnv, extra_keys: &str) {
    let manifest = format!("harnesses = ['codex']\n[mcp.mock]\ncommand = 'mock'\n{extra_keys}\n");
    env.write("providerctl.toml", manifest).run("apply --yes").assert_success();
}

fn build_launcher(env: &TestEnv, variables: &[(&str, &str)]) -> Command {
    let mut command = env.build_command("mcp run mock");
    command.envs(variables.iter().copied());
    command
}

fn start_client(env: &TestEnv) -> McpClient {
    McpClient::start(build_launcher(env, &[]), Era::Session)
}

fn count_starts(env: &TestEnv) -> usize {
    env.read("starts").lines().count()
}

fn get_server_pid(client: &mut McpClient) -> Value {
    client.call_tool("echo", json!({}))["pid"].take()
}

/// Starts a call that blocks until `release`, and returns its ID once the server has received it.
fn start_waiting_call(client: &mut McpClient) -> u64 {
    let params = json!({ "name": "wait", "_meta": { "progressToken": "waiting" } });
    let id = client.send_request("tools/call", params);
    client.wait_for_method("notifications/progress");
    id
}

#[track_caller]
fn assert_call_fails(client: &mut McpClient, id: u64, expected: &str) {
    let response = client.wait_for_response(id);
    let message = response["error"]["message"].as_str().unwrap_or_default();
    assert!(message.contains(expected), "{response}");
}

/// Waits until the process `pid` has exited. An orphan may stay a zombie in a container.
#[track_caller]
pub(crate) fn wait_for_exit(pid: &Value) {
    let pid = pid.as_u64().unwrap() as u32;
    wait_until("the process exits", || {
        !sandbox::process::is_process_running(pid)
            || fs::read_to_string(format!("/proc/{pid}/stat"))
                .is_ok_and(|stat| stat.contains(") Z "))
    });
}
