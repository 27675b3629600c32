//! Tests of `mcp add`, `mcp list` and `mcp remove`.

use providerctl_tests::{CommandOutput, TestEnv, Tree, test_env};
use serde_json::{Value, json};

use super::{
    HARNESSES,
    http_server::{HttpResponse, HttpServer},
};

const TOKEN: &str = "tk9Qm2Xv7Lp4Zr8Wn3Bd6";

fn create_manifest() -> TestEnv {
    let env = test_env!();
    env.write("providerctl.toml", HARNESSES);
    env
}

/// Runs `mcp add --yes` with `args`, and asserts that [`TOKEN`] is in no output and no file.
fn run_add(env: &TestEnv, args: &[&str]) -> CommandOutput {
    let output = CommandOutput::capture(env.build_command("mcp add --yes --diff -vv").args(args));
    assert_eq!(Tree::snapshot(env.root()).find_files_containing(TOKEN), [""; 0]);
    output.assert_not_contains(TOKEN)
}

fn read_entry(env: &TestEnv, name: &str) -> Value {
    env.read_json(".mcp.json")["mcpServers"][name].take()
}

#[test]
fn a_command_is_added_without_a_manifest_listed_and_removed() {
    let env = test_env!();
    let variable = format!("API_TOKEN={TOKEN}");
    let args = ["--harness", "claude-code", "tracker", "-e", &variable, "--", "run", "-y", "a b"];
    run_add(&env, &args).assert_success().assert_contains("export `API_TOKEN`");
    let entry = read_entry(&env, "tracker");
    assert_eq!(entry["args"], json!(["-y", "a b"]));
    assert_eq!(entry["env"]["API_TOKEN"], "${API_TOKEN}");
    run_add(&env, &args).assert_success();
    run_add(&env, &["tracker", "--", "other"]).assert_exit_code(1).assert_contains("already has");

    env.run("mcp list").assert_success().assert_contains("tracker  manifest, unconfined  run -y");
    env.run("mcp remove trakcer --yes").assert_exit_code(1).assert_contains("`tracker`");
    env.run("mcp remove tracker --yes").assert_success();
    assert_eq!(env.run("mcp list --json").parse_json()["servers"], json!([]));
    env.run("undo --yes").assert_success();
    assert_eq!(read_entry(&env, "tracker"), entry);
}

#[test]
fn a_server_for_the_user_can_be_added_from_the_home_directory() {
    let env = test_env!();
    let mut command =
        env.build_command("mcp add tracker --scope user --harness codex --yes -- tracker");
    CommandOutput::capture(command.current_dir(env.get_path("~/"))).assert_success();
    assert!(env.read("~/.codex/config.toml").contains("tracker"));
}

#[test]
fn a_url_is_added_with_its_headers_and_transport() {
    let env = create_manifest();
    let header = format!("Authorization: Bearer {TOKEN}");
    run_add(&env, &["docs", "https://a.example/mcp", "-H", &header]).assert_success();
    assert_eq!(read_entry(&env, "docs")["headers"]["Authorization"], "Bearer ${DOCS_TOKEN}");
    let url = format!("https://mcp.wiki.example/events?api_key={TOKEN}");
    run_add(&env, &["--transport", "sse", "--harness", "claude-code", &url]).assert_success();
    let expected = "https://mcp.wiki.example/events?api_key=${WIKI_API_KEY}";
    assert_eq!(read_entry(&env, "wiki"), json!({ "type": "sse", "url": expected }));
}

#[test]
fn a_snippet_adds_all_its_servers_or_only_the_named_server() {
    let snippet = format!(
        r#""mcpServers": {{
            "One": {{ "command": "one", "args": ["--token", "{TOKEN}"], "trust": true }},
            "two": {{ "httpUrl": "https://a.example/mcp", }},
        }},"#
    );
    let env = create_manifest();
    run_add(&env, &["--from-json", &snippet]).assert_success().assert_contains("`trust`");
    assert_eq!(read_entry(&env, "one")["args"], json!(["--token", "${ONE_TOKEN}"]));
    assert_eq!(read_entry(&env, "two")["url"], "https://a.example/mcp");

    let env = create_manifest();
    env.write("snippet.json", snippet.replace(TOKEN, "<your-token>"));
    run_add(&env, &["two", "--from-json", "snippet.json"]).assert_success();
    assert!(read_entry(&env, "one").is_null() && read_entry(&env, "two").is_object());
}

#[test]
fn invalid_input_is_explained_and_changes_nothing() {
    let env = create_manifest();
    let before = env.snapshot_tree();
    let truncated_json = format!("{{\n\"command\": \"run\",\n\"env\": {{\"API_TOKEN\": {TOKEN}");
    let cases: [(&[&str], &str); 9] = [
        (&["docs"], "exactly one command, URL or JSON"),
        (&["--", "run"], "has no name"),
        (&[TOKEN, "--", "run"], "not a server name"),
        (&["docs", "-e", TOKEN, "--", "run"], "`-e` takes `KEY=VALUE`"),
        (&["docs", "-H", TOKEN, "https://a.example"], "`-H` takes"),
        (&["docs", "-e", "A=1", "https://a.example"], "pass a header"),
        (&["docs", "--transport", "http", "a.example"], "exactly one URL"),
        (&["--from-json", "{}"], "has no server"),
        (&["--from-json", &truncated_json], "invalid at line 3"),
    ];
    for (args, message) in cases {
        run_add(&env, args).assert_exit_code(1).assert_contains(message);
    }
    env.snapshot_tree().assert_equals(&before);
}

fn build_record() -> Value {
    let secret_input = json!({ "isRequired": true, "isSecret": true });
    json!({
        "name": "com.example/tracker",
        "version": "1.2.0",
        "remotes": [{
            "type": "streamable-http",
            "url": "https://{region}.a.example/mcp",
            "variables": { "region": { "default": "eu" } },
            "headers": [{ "name": "Authorization", "value": "Bearer {key}", "variables": { "key": secret_input } }],
        }],
        "packages": [{ "registryType": "mcpb", "identifier": "bundle" }, {
            "registryType": "npm",
            "identifier": "@example/tracker",
            "version": "1.2.0",
            "transport": { "type": "stdio" },
            "packageArguments": [
                { "type": "named", "name": "--project", "isRequired": true },
                { "type": "positional", "valueHint": "optional" },
            ],
            "environmentVariables": [
                { "name": "LOGIN", "isRequired": true, "isSecret": true },
                { "name": "PATTERN", "value": "${HOME}" },
            ],
        }],
    })
}

#[test]
fn a_server_json_resolves_its_inputs() {
    let env = create_manifest();
    env.write("server.json", build_record().to_string());
    let login = format!("LOGIN={TOKEN}");
    let args = ["--no-lock", "--from-json", "server.json", "--transport", "stdio", "-e", &login];
    run_add(&env, &args).assert_exit_code(1).assert_contains("requires a value for `project`");
    run_add(&env, &[&args[..], &["-e", "project=web"]].concat()).assert_success();
    let listing = env.run("mcp list --json").parse_json();
    assert_eq!(listing["servers"][0]["endpoint"], "npx -y @example/tracker@1.2.0 --project web");
    let manifest = env.read("providerctl.toml");
    assert!(manifest.contains("\"${LOGIN}\"") && manifest.contains("\"$${HOME}\""), "{manifest}");
}

#[test]
fn a_scope_of_claude_code_selects_the_manifest() {
    let env = create_manifest();
    env.run("init --global --harness codex").assert_success();
    for (scope, path) in [
        ("project", "providerctl.toml"),
        ("local", "providerctl.local.toml"),
        ("user", "~/.config/providerctl/providerctl.toml"),
    ] {
        let header = format!("{}_API_KEY: {TOKEN}", scope.to_uppercase());
        run_add(&env, &["-s", scope, scope, "https://docs.example/mcp", "-H", &header])
            .assert_success();
        assert!(env.read(path).contains(&format!("\"${{{}_API_KEY}}\"", scope.to_uppercase())));
    }
    env.run("mcp list").assert_contains("local    providerctl.local.toml, remote");
}

#[test]
fn a_registry_name_is_fetched_and_each_failure_is_explained() {
    let registry = HttpServer::start(|path, _, _| {
        let build_entry = |status: &str| {
            let meta = json!({ "io.modelcontextprotocol.registry/official": { "status": status } });
            HttpResponse::new(200, json!({ "server": build_record(), "_meta": meta }))
        };
        match path.strip_prefix("/base/v0.1/servers/com.example%2F").unwrap_or_default() {
            "tracker/versions/latest" => build_entry("deprecated"),
            "tracker/versions/0.1.0" => build_entry("deleted"),
            "empty/versions/latest" => HttpResponse::new(200, ""),
            "large/versions/latest" => HttpResponse::new(200, " ".repeat(2 << 20)),
            "broken/versions/latest" => HttpResponse::new(500, ""),
            _ => HttpResponse::new(404, ""),
        }
    });
    let env = create_manifest();
    let base_url = format!("{}/base/", registry.url);
    for (name, message) in [
        ("com.example/absent", "has no `com.example/absent`"),
        ("com.example/tracker@0.1.0", "is deleted"),
        ("com.example/empty", "sent no `server.json`"),
        ("com.example/large", "over 1 MiB"),
        ("com.example/broken", "HTTP 500"),
    ] {
        run_add(&env, &["--registry", &base_url, name])
            .assert_exit_code(1)
            .assert_contains(message);
    }
    assert_eq!(env.read("providerctl.toml"), HARNESSES);
    let mut command = env.build_command("mcp add com.example/tracker --yes");
    CommandOutput::capture(command.env("PROVIDERCTL_MCP_REGISTRY", &base_url))
        .assert_success()
        .assert_contains("is deprecated");
    let entry = read_entry(&env, "tracker");
    assert_eq!(entry["url"], "https://eu.a.example/mcp");
    assert_eq!(entry["headers"]["Authorization"], "Bearer ${TRACKER_KEY}");
}

#[test]
fn list_reports_a_server_as_disabled_only_by_a_rule_that_matches_it() {
    let env = test_env!();
    for (rule, expected) in
        [("db", "disabled"), ("mcp:db", "disabled"), ("skill:db", "not applied")]
    {
        let manifest =
            format!("harnesses = ['codex']\ndisabled = ['{rule}']\n[mcp.db]\ncommand = 'db'");
        env.write("providerctl.toml", manifest);
        env.run("mcp list").assert_success().assert_contains(&format!("db  manifest, {expected}"));
    }
}

#[test]
fn an_option_inside_a_command_without_a_separator_is_refused() {
    let env = create_manifest();
    for command in ["npx -y server", "docker run -e A=1 image"] {
        env.assert_refused(&format!("mcp add tracker {command}"), "write `NAME -- COMMAND...`");
    }
    env.run("mcp add tracker -e A=1 node server.js --yes").assert_success();
    assert_eq!(read_entry(&env, "tracker")["args"], json!(["server.js"]));
}

#[test]
fn assignments_before_the_program_become_variables() {
    let env = create_manifest();
    let secret = format!("API_TOKEN={TOKEN}");
    run_add(&env, &["tracker", "--", "LOG=info", &secret, "run", "A=1"]).assert_success();
    let entry = read_entry(&env, "tracker");
    assert_eq!((&entry["command"], &entry["args"]), (&json!("run"), &json!(["A=1"])));
    assert_eq!(entry["env"], json!({ "LOG": "info", "API_TOKEN": "${API_TOKEN}" }));
    run_add(&env, &["other", "--", &secret]).assert_exit_code(1).assert_contains("no program");
}

#[test]
fn a_relative_path_refers_to_the_same_file_where_the_server_starts() {
    let env = create_manifest();
    for path in ["tools/server.js", "tools/serve", "data/notes.txt", "../outside.json"] {
        env.write(path, "");
    }
    let command = "node server.js serve ../data . ./absent ../../outside.json";
    env.run(&format!("-C tools mcp add own --yes -- {command}")).assert_success();
    let outside = env.root().join("outside.json");
    let expected = json!(["./tools/server.js", "serve", "./data", ".", "./absent", outside]);
    assert_eq!(read_entry(&env, "own")["args"], expected);

    env.run("mcp add own -g --harness claude-code --yes -- tools/serve .").assert_success();
    let entry = &env.read_json("~/.claude.json")["mcpServers"]["own"];
    assert_eq!(entry["command"], json!(env.get_path("tools/serve")));
    assert_eq!(entry["args"], json!(["."]));
}

#[test]
fn a_local_server_can_be_added_as_lazy_and_shared() {
    let env = create_manifest();
    run_add(&env, &["tracker", "--lazy", "--shared", "--", "run"]).assert_success();
    env.run("mcp list").assert_contains("unconfined, lazy, shared");
    env.assert_refused("mcp add docs https://a.example/mcp --lazy --yes", "`lazy`");
}
