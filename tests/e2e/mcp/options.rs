//! Tests of the options and tool filters of servers.

use providerctl_tests::{CommandOutput, TestEnv, test_env};
use serde_json::{Value, json};

use super::{approve_server, create_project, run_probe};

const ALL_HARNESSES: &str = "claude-code,codex,gemini,opencode,copilot";

fn add_servers(env: &TestEnv, servers: &Value, permissions: &str) -> CommandOutput {
    env.write("../team/.mcp.json", servers.to_string());
    env.run(&format!("add ../team --yes --allow {permissions} --harness {ALL_HARNESSES}"))
}

#[test]
fn options_are_kept_for_their_harness_and_translated_for_the_others() {
    let env = test_env!();
    let oauth = json!({
        "clientId": "client", "callbackPort": 8080, "scopes": "read write",
        "authServerMetadataUrl": "https://example.com/metadata",
    });
    let chat = json!({
        "type": "http", "url": "https://example.com/mcp", "timeout": 90_000, "oauth": oauth,
        "alwaysLoad": true, "trust": true, "extra": "${TOKEN}",
    });
    add_servers(&env, &json!({"chat": chat}), "network.access")
        .assert_success()
        .assert_contains("sets `alwaysLoad = true`")
        .assert_contains("`trust` is not supported")
        .assert_contains("`extra` is not supported");
    let expected = json!({
        "type": "http", "url": "https://example.com/mcp", "timeout": 90_000, "oauth": oauth,
        "alwaysLoad": true, "oauthClientId": "client",
    });
    assert_eq!(env.read_json(".mcp.json")["mcpServers"]["chat"], expected);
    let gemini_entry = &env.read_json(".gemini/settings.json")["mcpServers"]["chat"];
    assert_eq!(gemini_entry["oauth"]["scopes"], json!(["read", "write"]));
    assert_eq!(gemini_entry.get("alwaysLoad"), None);
    let expected = json!({"clientId": "client", "callbackPort": 8080, "scope": "read write"});
    assert_eq!(env.read_json("opencode.json")["mcp"]["chat"]["oauth"], expected);
    let codex_config = env.read(".codex/config.toml");
    assert!(
        codex_config.contains("tool_timeout_sec = 90\n")
            && codex_config.contains(r#"client_id = "client""#)
    );
    env.run("status --check").assert_success();
}

#[test]
fn a_headers_helper_needs_permission_and_approval_and_gets_its_script() {
    let env = test_env!();
    env.write("../team/headers.sh", "echo {}");
    let helper = "sh ${CLAUDE_PLUGIN_ROOT}/headers.sh";
    let servers = json!({"chat": {"url": "https://example.com/mcp", "headersHelper": helper}});
    add_servers(&env, &servers, "network.access").assert_contains("shell.execute");
    assert!(!env.exists(".mcp.json"));
    add_servers(&env, &servers, "network.access,shell.execute")
        .assert_success()
        .assert_contains(&format!("runs `{helper}`"))
        .assert_contains("cannot run a command to get a server's headers");
    let helper = env.read_json(".mcp.json")["mcpServers"]["chat"]["headersHelper"].clone();
    let output = CommandOutput::capture(
        env.build_program_command("sh").args(["-c", helper.as_str().unwrap()]),
    );
    assert_eq!(output.stdout, "{}\n");
}

#[test]
fn a_disabled_server_is_enabled_nowhere() {
    let env = test_env!();
    add_servers(&env, &json!({"off": {"command": "srv", "disabled": true}}), "mcp.start")
        .assert_contains("its package disables it");
    assert!(!env.exists(".mcp.json") && !env.exists(".gemini/settings.json"));
    assert!(env.read(".codex/config.toml").contains("enabled = false"));
    assert_eq!(env.read_json("opencode.json")["mcp"]["off"]["enabled"], false);
}

#[test]
fn a_tool_filter_writes_no_allow_rule() {
    let env = test_env!();
    let servers = json!({
        "local": {"command": "srv", "tools": ["find", "drop"], "excludeTools": ["drop"]},
        "remote": {"url": "https://example.com/mcp", "tools": ["find"]},
    });
    add_servers(&env, &servers, "mcp.start,network.access")
        .assert_contains("opencode, each of which cannot enforce this tool filter");
    let local_entry = json!({"type": "local", "command": ["providerctl", "mcp", "run", "local"]});
    assert_eq!(env.read_json("opencode.json"), json!({"mcp": {"local": local_entry}}));
    assert_eq!(env.read_json(".mcp.json")["mcpServers"]["local"]["command"], "providerctl");
    let gemini_servers = &env.read_json(".gemini/settings.json")["mcpServers"];
    assert_eq!(gemini_servers["local"]["command"], "srv");
    assert_eq!(gemini_servers["local"]["includeTools"], json!(["find"]));
    assert_eq!(gemini_servers["remote"]["includeTools"], json!(["find"]));
}

#[test]
fn mcp_run_hides_and_refuses_excluded_tools() {
    let env = create_project();
    for keys in ["tools = ['second']", "exclude-tools = ['fir*']\npermissions = []"] {
        approve_server(&env, keys);
        let requests = [
            r#"{"id":1,"method":"tools/call","params":{"name":"first"}}"#,
            r#"{"id":2,"method":"tools/list"}"#,
            r#"{"id":3,"method":"tools/list","params":{"cursor":"more"}}"#,
        ];
        let lines = run_probe(&env, &mut env.build_command("mcp run probe"), &requests);
        let responses: Vec<Value> =
            lines.iter().filter_map(|line| serde_json::from_str(line).ok()).collect();
        assert_eq!(responses[0]["error"]["message"], "the server's tool filter excludes `first`");
        assert_eq!(responses[1]["result"], json!({"tools": [], "nextCursor": "more"}));
        assert_eq!(responses[2]["result"]["tools"][0]["name"], "second");
    }
}

#[test]
fn manifest_keys_select_harnesses_directory_and_transport() {
    let env = create_project();
    env.write("tools/input.txt", "");
    let keys = "harnesses = ['codex']\ncwd = 'tools'\ntimeout = 5\n\
                [mcp.events]\nurl = 'https://example.com/sse'\ntransport = 'sse'\n\
                oauth = { client-id = 'client' }";
    approve_server(&env, keys);
    let events_entry =
        json!({"type": "sse", "url": "https://example.com/sse", "oauth": {"clientId": "client"}});
    assert_eq!(env.read_json(".mcp.json")["mcpServers"], json!({"events": events_entry}));
    assert!(env.read(".codex/config.toml").contains("tool_timeout_sec = 5\n"));
    assert_eq!(
        run_probe(&env, &mut env.build_command("mcp run probe"), &["read input.txt"]),
        ["granted"]
    );
}

#[test]
fn inconsistent_manifest_keys_are_refused() {
    let env = test_env!();
    for (keys, expected) in [
        ("harnesses = ['gemini']", "`gemini` is not among the manifest's `harnesses`"),
        ("transport = 'sse'", "`transport` must be `stdio` with `command`"),
        ("oauth = {}", "`oauth` is valid with `url`"),
        ("timeout = 0", "at least 1 second"),
        ("tools = ['a']\nexclude-tools = ['b']", "cannot be combined with `tools`"),
    ] {
        env.write(
            "providerctl.toml",
            format!("harnesses = ['codex']\n[mcp.a]\ncommand = 'a'\n{keys}"),
        );
        env.run("plan").assert_exit_code(1).assert_contains(expected);
    }
}
