//! Tests of literal secrets, variable references, command lines and private keys.

use providerctl_tests::{CommandOutput, TestEnv, Tree, format_skill, test_env};
use serde_json::json;

use super::http_server::{HttpResponse, HttpServer};

const TOKEN: &str = concat!("ghp", "_canary1a2b3c4d5e6f7g8h9i0j1k2l3m4n5");
const HARNESSES: &str = "harnesses = ['claude-code', 'codex', 'opencode']\n";
const SCOPES: [(&str, &str); 2] =
    [("providerctl.toml", ""), ("~/.config/providerctl/providerctl.toml", "--global")];
const LEGACY_KEY: &str = "~/.config/providerctl/keys/release.pem";
const KEY: &str = "../state/providerctl/keys/release.pem";

fn apply_server(env: &TestEnv, definition: &str) -> CommandOutput {
    env.write("providerctl.toml", format!("{HARNESSES}[mcp.s]\n{definition}")).run("apply --yes")
}

fn add_server_package(env: &TestEnv, server: serde_json::Value) -> CommandOutput {
    env.write("../kit/.mcp.json", json!({ "mcpServers": { "s": server } }).to_string());
    env.write("providerctl.toml", HARNESSES).run("add ../kit --allow mcp.start --yes")
}

#[test]
fn manifest_secret_is_refused_without_echo() {
    let cases = [
        ("command = 'x'\nenv = { GH = 'TOKEN!' }", r#"write `GH = "${GH}"`"#),
        ("command = 'x'\nargs = ['--api-key', 'canary1']", r#"write `"${S_API_KEY}"`"#),
        ("command = 'x --token canary1'", r#"`command = "x --token ${S_TOKEN}"`"#),
        ("url = 'https://example.com/?token=canary1'", "?token=${S_TOKEN}"),
        (
            "url = 'https://example.com'\nheaders = { Authorization = 'Bearer canary1' }",
            r#"`Authorization = "Bearer ${S_TOKEN}"`"#,
        ),
        ("url = 'https://example.com'\nbearer = 'TOKEN!'", r#"`bearer = "API_TOKEN"`"#),
        ("command = 'x'\nsecrets = ['TOKEN!']", "literal secret"),
        ("command = 'x'\nargs = '-p canary1'", "expected a list"),
        ("command = 'x'\nenv = { GH = TOKEN! }", "providerctl.toml:4:"),
        ("command = 'x'\nTOKEN! = 1", "unknown key"),
    ];
    for (manifest, flag) in SCOPES {
        let env = test_env!();
        for (definition, expected) in cases {
            env.write(
                manifest,
                format!("{HARNESSES}[mcp.s]\n{}", definition.replace("TOKEN!", TOKEN)),
            );
            let before = Tree::snapshot(env.root());
            let run_apply = |options| {
                let output = env.run(&format!("apply --yes {flag} {options}"));
                output.assert_exit_code(1).assert_not_contains("canary")
            };
            run_apply("-vv --diff").assert_contains(expected);
            run_apply("--json");
            Tree::snapshot(env.root()).assert_equals(&before);
        }
    }
}

#[test]
fn package_secret_is_not_installed_validated_or_signed() {
    let env = test_env!();
    env.run("key generate release").assert_success();
    let assert_refused = |expected| {
        for command in ["validate ../kit", "sign ../kit --key release"] {
            env.run(command)
                .assert_exit_code(1)
                .assert_contains(expected)
                .assert_not_contains("canary");
        }
        assert!(!env.exists("../kit/providerctl.sig"));
    };
    add_server_package(&env, json!({ "command": "x", "env": { "API_KEY": "canary1" } }))
        .assert_exit_code(1)
        .assert_not_contains("canary");
    assert_eq!(env.snapshot_tree().find_files_containing("canary"), [""; 0]);
    assert_refused(r#"write `"API_KEY": "${API_KEY}"`"#);

    env.delete("../kit/.mcp.json").write("../kit/skills/a/SKILL.md", format_skill("a", "Run it."));
    env.write("../kit/skills/a/run.sh", format!("true\ngh-login {TOKEN}\n"));
    assert_refused("run.sh:2:10");
    env.write("../kit/skills/a/run.sh", "gh-login ghp_xxxxxxxxxxxxxxxxxxxxxxxx\n");
    env.run("sign ../kit --key release").assert_success();
}

#[test]
fn excluded_server_with_a_secret_is_not_copied_with_the_package_root() {
    let env = test_env!();
    let servers = json!({ "mcpServers": {
        "leaking": { "command": "x", "env": { "API_KEY": TOKEN } },
        "local": { "command": "sh", "args": ["${CLAUDE_PLUGIN_ROOT}/serve.sh"] },
    }});
    env.write("../kit/.mcp.json", servers.to_string()).write("../kit/serve.sh", "true\n");
    env.write("providerctl.toml", HARNESSES);
    env.run("add ../kit --allow mcp.start --yes").assert_success();
    env.write("../kit/serve.sh", "false\n").run("apply --yes").assert_success();
    assert_eq!(env.read(".agents/packages/kit/serve.sh"), "false\n");
    assert_eq!(env.snapshot_tree().find_files_containing("canary"), [""; 0]);
    env.run("status --check").assert_success();
}

#[test]
fn import_replaces_secrets_in_json_and_connection_strings() {
    let env = test_env!();
    let server = json!({
        "command": "x",
        "args": ["--config", r#"{"apiKey":"canary1"}"#],
        "env": { "CONNECTION": "Server=db;Password=canary2;" },
    });
    env.write("providerctl.toml", HARNESSES);
    env.write(".mcp.json", json!({ "mcpServers": { "s": server } }).to_string());
    env.run("import team").assert_success().assert_not_contains("canary");
    let imported_server = &env.read_json("team/.mcp.json")["mcpServers"]["s"];
    assert_eq!(imported_server["args"][1], r#"{"apiKey":"${S_API_KEY}"}"#);
    assert_eq!(imported_server["env"]["CONNECTION"], "Server=db;Password=${S_PASSWORD};");
}

#[test]
fn manifest_references_are_expanded_and_escapes_are_not() {
    let env = test_env!();
    let definition = "command = 'sh'\nenv = { X = 'x-${A}' }\n\
                      args = ['-c', 'echo $X $0 $1 $2', '${A}', '${B:-fallback}', '$${A}']";
    apply_server(&env, definition).assert_success();
    let output =
        CommandOutput::capture(env.build_command("mcp run s").env("A", "value")).assert_success();
    assert_eq!(output.stdout, "x-value value fallback ${A}\n");

    let remote_definition = "url = 'https://${HOST}/mcp'\nheaders = { X-Key = '${A}' }";
    apply_server(&env, remote_definition).assert_success();
    let entry = &env.read_json(".mcp.json")["mcpServers"]["s"];
    assert_eq!(entry["url"], "https://${HOST}/mcp");
    assert_eq!(entry["headers"]["X-Key"], "${A}");

    apply_server(&env, "command = 'x'\nargs = ['${input:key}']")
        .assert_exit_code(1)
        .assert_contains("`$${` for a literal");
}

#[test]
fn command_line_is_split_and_path_with_space_is_not() {
    let env = test_env!();
    let assert_prints =
        |expected| assert_eq!(env.run("mcp run s").assert_success().stdout, expected);
    for script in ["my tools/run it", "../kit/my tools/run it"] {
        env.write(script, "#!/bin/sh\necho script \"$@\"\n").chmod(script, 0o755);
    }
    apply_server(&env, "command = 'echo a \"b  c\"'\nargs = ['d']").assert_success();
    assert_eq!(env.read_json(".mcp.json")["mcpServers"]["s"]["args"], json!(["a", "b  c", "d"]));
    assert_prints("a b  c d\n");
    apply_server(&env, "command = 'my tools/run it'").assert_success();
    assert_prints("script\n");

    add_server_package(&env, json!({ "command": "echo -n a" })).assert_success();
    assert_prints("a");
    let server = json!({ "command": "${CLAUDE_PLUGIN_ROOT}/my tools/run it --flag" });
    add_server_package(&env, server).assert_success();
    assert_prints("script --flag\n");
}

#[test]
fn check_uses_the_keyring_only_where_the_harness_does() {
    let env = test_env!();
    let local_table = "command = 'true'\nsecrets = ['TOKEN']";
    for (definition, expected) in [
        (local_table, "started directly by"),
        ("url = 'http://127.0.0.1:1'\nbearer = 'TOKEN'", "connected to directly by"),
    ] {
        apply_server(&env, definition).assert_success();
        env.run("mcp check")
            .assert_exit_code(1)
            .assert_contains(expected)
            .assert_not_contains("no keyring is available");
    }
    apply_server(&env, &format!("{local_table}\npermissions = []")).assert_success();
    env.run("mcp check").assert_exit_code(1).assert_contains("no keyring is available");
}

#[test]
fn opencode_config_has_no_substitution_for_a_local_secret() {
    let env = test_env!();
    for (definition, expected) in [
        ("secrets = ['TOKEN']", json!(["x"])),
        ("env = { OTHER = '${TOKEN}' }", json!(["providerctl", "mcp", "run", "s"])),
        ("args = ['${TOKEN}']", json!(["providerctl", "mcp", "run", "s"])),
    ] {
        apply_server(&env, &format!("command = 'x'\n{definition}")).assert_success();
        assert_eq!(
            env.read_json("opencode.json")["mcp"]["s"],
            json!({ "type": "local", "command": expected })
        );
    }
}

#[test]
fn opencode_reaches_a_remote_server_with_a_secret_through_the_launcher() {
    let env = test_env!();
    let server = HttpServer::start(|_, head, _| {
        let result = json!({"has_token": head.contains("Bearer a\"b\\")});
        HttpResponse::new(200, json!({"jsonrpc": "2.0", "id": 1, "result": result}))
    });
    apply_server(&env, &format!("url = '{}'\nbearer = 'TOKEN'", server.url)).assert_success();
    let expected = json!({"type": "local", "command": ["providerctl", "mcp", "run", "s"]});
    assert_eq!(env.read_json("opencode.json")["mcp"]["s"], expected);
    env.write("../request", r#"{"jsonrpc": "2.0", "id": 1, "method": "ping"}"#);
    let request = std::fs::File::open(env.get_path("../request")).unwrap();
    let output = CommandOutput::capture(
        env.build_command("mcp run s").env("TOKEN", "a\"b\\").stdin(request),
    );
    assert_eq!(output.parse_json()["result"]["has_token"], true);
}

#[test]
fn plan_does_not_print_a_secret_that_an_earlier_version_approved() {
    let env = test_env!();
    apply_server(&env, "command = 'x'\nenv = { API_KEY = 'your-key' }").assert_success();
    let approvals_path = env.get_state_dir().join("approvals.json");
    let text = std::fs::read_to_string(&approvals_path).unwrap();
    std::fs::write(approvals_path, text.replace("your-key", "canary1")).unwrap();
    apply_server(&env, "command = 'x'\nsecrets = ['API_KEY']")
        .assert_success()
        .assert_contains("API_KEY=${API_KEY} x")
        .assert_not_contains("canary");
}

/// Generates the key `release`, moves it to its version 0.1.0 path, and returns its public key.
fn create_legacy_key(env: &TestEnv) -> String {
    env.run("key generate release").assert_success();
    let public_key = env.run("key export release").assert_success().stdout;
    env.write(LEGACY_KEY, env.read(KEY)).chmod(LEGACY_KEY, 0o600).delete(KEY);
    public_key
}

fn list_files_git_would_add(env: &TestEnv, directory: &str) -> String {
    env.run_git(directory, "init -q");
    env.run_git(directory, "add -A --dry-run")
}

#[test]
fn legacy_key_is_moved_out_of_the_config_directory() {
    let env = test_env!();
    let public_key = create_legacy_key(&env);
    let output = env.run("key export release").assert_success().assert_contains("moved");
    assert_eq!(output.stdout, public_key);
    assert!(env.exists(KEY) && !env.exists(LEGACY_KEY));
    assert_eq!(list_files_git_would_add(&env, "../state"), "");
}

#[test]
fn legacy_key_that_cannot_move_is_kept_and_ignored_by_git() {
    let env = test_env!();
    let public_key = create_legacy_key(&env);
    env.run("key generate other").assert_success();
    let legacy_text = env.read(KEY);
    env.write(LEGACY_KEY, &legacy_text).chmod(LEGACY_KEY, 0o600);
    env.write(KEY, env.read("../state/providerctl/keys/other.pem"));
    env.run("key export release").assert_exit_code(1).assert_contains("two different keys");
    assert_eq!(env.read(LEGACY_KEY), legacy_text);
    assert_eq!(list_files_git_would_add(&env, "~/.config"), "");

    env.delete(KEY)
        .delete(LEGACY_KEY)
        .write("../vault.pem", legacy_text)
        .chmod("../vault.pem", 0o600);
    env.symlink(LEGACY_KEY, env.get_path("../vault.pem"));
    assert_eq!(env.run("key export release").assert_success().stdout, public_key);
    env.run("key generate release").assert_exit_code(1).assert_contains("already exists");
}
