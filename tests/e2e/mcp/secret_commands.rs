//! Tests of `[secrets]`, and of servers that `launcher` routes through `mcp run`.

use std::fs::File;

use providerctl_tests::{CommandOutput, TestEnv};
use serde_json::{Value, json};

use super::{
    CANARY, HARNESSES, create_project,
    http_server::{HttpResponse, HttpServer},
};

const USER_MANIFEST: &str = "~/.config/providerctl/providerctl.toml";

fn write_secret_command(env: &TestEnv, script: &str) {
    env.write(
        USER_MANIFEST,
        format!("[secrets]\nTOKEN = {{ command = ['sh', '-c', '{script}'] }}"),
    );
}

#[test]
fn a_command_supplies_a_secret_that_the_environment_lacks() {
    let env = create_project();
    write_secret_command(&env, &format!("echo {CANARY}"));
    env.write("providerctl.toml", HARNESSES);
    env.run("mcp add show --yes -e TOKEN -- printenv TOKEN").assert_success();
    assert_eq!(env.read_json(".mcp.json")["mcpServers"]["show"]["command"], "providerctl");
    assert_eq!(env.run("mcp run show").assert_success().stdout, format!("{CANARY}\n"));
    let output_with_export =
        CommandOutput::capture(env.build_command("mcp run show").env("TOKEN", "first"));
    assert_eq!(output_with_export.stdout, "first\n");

    for (script, message) in [("exit 3", "failed with"), ("true", "nothing"), ("yes", "64 KiB")] {
        write_secret_command(&env, script);
        env.run("mcp run show").assert_exit_code(1).assert_contains(message);
    }
}

#[test]
fn a_stored_secret_is_recorded_so_that_every_machine_gets_the_same_outputs() {
    let env = create_project();
    let local_server =
        json!({"command": "printenv", "args": ["TOKEN"], "env": {"TOKEN": "${TOKEN}"}});
    env.write("../kit/.mcp.json", json!({"mcpServers": {"local": local_server}}).to_string());
    let tables = "[packages.kit]\npath = '../kit'\nallow = ['mcp.start', 'credentials.read']\n\
                  [mcp.remote]\nurl = 'https://example.com/mcp'\nbearer = 'TOKEN'\n\
                  [mcp.other]\ncommand = 'true'\nsecrets = ['OTHER']\n";
    env.write("providerctl.toml", format!("{HARNESSES}{tables}"));
    let list_commands = || {
        let servers = &env.read_json(".mcp.json")["mcpServers"];
        json!(["local", "remote", "other"].map(|name| &servers[name]["command"]))
    };
    env.run("apply --yes").assert_success();
    write_secret_command(&env, &format!("echo {CANARY}"));
    env.run("apply --yes --locked").assert_success();
    CommandOutput::capture(env.build_command("apply --yes").env("TOKEN", "exported"))
        .assert_success();
    assert_eq!(list_commands(), json!(["printenv", null, "true"]));

    env.run("apply --yes").assert_success().assert_contains("`TOKEN` is added to `stored-secrets`");
    assert_eq!(list_commands(), json!(["providerctl", "providerctl", "true"]));
    assert_eq!(env.run("mcp run local").assert_success().stdout, format!("{CANARY}\n"));
    env.delete(USER_MANIFEST);
    env.run("status --check").assert_success();
    env.run("undo --yes").assert_success();
    assert_eq!(env.read("providerctl.toml"), format!("{HARNESSES}{tables}"));
    assert_eq!(list_commands(), json!(["printenv", null, "true"]));
}

#[test]
fn a_project_cannot_define_a_secret_command() {
    let env = create_project();
    env.write(
        "providerctl.toml",
        format!("{HARNESSES}[secrets]\nTOKEN = {{ command = ['true'] }}"),
    );
    env.run("apply --yes").assert_exit_code(1).assert_contains("only in your own manifest");
}

#[test]
fn mcp_run_bridges_to_a_remote_server_with_the_secret() {
    let server = HttpServer::start(|_, head, request| {
        let result = json!({ "protocolVersion": "2025-06-18", "capabilities": {} });
        let response = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
        let has_session = head.contains("mcp-session-id: s1")
            && head.contains("mcp-protocol-version: 2025-06-18");
        match request["method"].as_str() {
            _ if !head.contains(&format!("Bearer {CANARY}")) => HttpResponse::new(401, ""),
            Some("initialize") => {
                HttpResponse::new(200, format!("{response:#}")).with_header("mcp-session-id: s1")
            }
            Some("tools/list") if has_session => {
                HttpResponse::new(200, format!("data:\n\ndata: {response}\n\n"))
                    .with_header("content-type: text/event-stream")
            }
            Some("notifications/initialized") => HttpResponse::new(202, ""),
            _ => HttpResponse::new(405, ""),
        }
    });
    let env = create_project();
    write_secret_command(&env, &format!("echo {CANARY}"));
    env.write("providerctl.toml", HARNESSES);
    let mut add = env.build_command("mcp add docs --yes -H");
    CommandOutput::capture(add.args(["Authorization: Bearer ${TOKEN}", &server.url]))
        .assert_success();
    assert_eq!(env.read_json(".mcp.json")["mcpServers"]["docs"]["command"], "providerctl");
    env.run("mcp check").assert_success();

    let messages = [
        json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize" }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "unsupported" }),
    ];
    env.write("input", messages.map(|message| format!("{message}\n")).concat());
    let input = File::open(env.get_path("input")).unwrap();
    let output =
        CommandOutput::capture(env.build_command("mcp run docs").stdin(input)).assert_success();
    let mut responses: Vec<Value> =
        output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    responses.sort_by_key(|response| response["id"].as_u64());
    let has_results: Vec<_> =
        responses.iter().map(|response| response.get("result").is_some()).collect();
    assert_eq!(has_results, [true, true, false], "{responses:?}");
    assert!(responses[2]["error"]["message"].as_str().unwrap().contains("HTTP 405"));
}
