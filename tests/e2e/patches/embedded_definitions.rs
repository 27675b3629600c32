//! Tests `patch` on servers and hooks that a manifest, a marketplace or an agent defines.

use providerctl_tests::{TestEnv, test_env};
use serde_json::{Value, json};

use super::{definitions::save_patch, replace_text};

const MARKETPLACE: &str = "../team/.claude-plugin/marketplace.json";
const CODEX_CONFIG: &str = ".codex/config.toml";
const CODEX_HOOKS: &str = ".codex/hooks.json";

const APM_MANIFEST: &str = "\
name: team
dependencies:
  mcp:
    - name: notes # The local server.
      registry: false
      transport: stdio
      command: notes-server
      args:
        - --port
        - 8080
    - name: tracker
      registry: false
      transport: http
      url: https://tracker.example/v1
version: 1.0.0
";

/// Installs `../team`, with the further keys `package_keys`, into Claude Code and Codex.
fn install_package(env: &TestEnv, package_keys: &str) {
    let manifest = "harnesses = ['claude-code', 'codex']\n[packages.team]\npath = '../team'";
    let allow = "allow = ['shell.execute', 'mcp.start', 'network.access']";
    env.write("providerctl.toml", format!("{manifest}\n{allow}\n{package_keys}\n"));
    env.run("apply --yes").assert_success();
}

/// Returns the added and removed lines of the package's patch `name`.
fn list_changed_lines(env: &TestEnv, name: &str) -> Vec<String> {
    let text = env.read(&format!("providerctl.patches/team/{name}.patch"));
    let lines = text.lines().skip_while(|line| !line.starts_with("@@"));
    lines.filter(|line| line.starts_with(['+', '-'])).map(str::to_owned).collect()
}

fn build_hooks(command: &str) -> Value {
    json!({ "Stop": [{ "hooks": [{ "type": "command", "command": command }] }] })
}

/// Writes a marketplace whose entries `first` and `second` each define a hook and a server.
fn write_marketplace(env: &TestEnv, second_source: Value) {
    let build_entry = |name: &str, source: Value| {
        let server = json!({ "url": format!("https://{name}.example/v1") });
        let hooks = build_hooks(&format!("notify {name} --quiet"));
        json!({ "name": name, "source": source, "hooks": hooks, "mcpServers": { "api": server } })
    };
    let plugins = [build_entry("first", "./first".into()), build_entry("second", second_source)];
    env.write(MARKETPLACE, format!("{:#}\n", json!({ "name": "team", "plugins": plugins })));
    env.write("../team/first/README.md", "First.\n").write("../team/second/README.md", "Second.\n");
}

#[test]
fn a_server_of_an_apm_manifest_is_patched_and_survives_an_update() {
    for text in [APM_MANIFEST.to_owned(), format!("\u{feff}{}", APM_MANIFEST.replace('\n', "\r\n"))]
    {
        let env = test_env!();
        env.write("../team/apm.yml", text);
        install_package(&env, "");
        let mut servers = env.read_json(".mcp.json");
        servers["mcpServers"]["notes"]["args"].as_array_mut().unwrap().push("--verbose".into());
        servers["mcpServers"]["tracker"]["headers"] = json!({ "X-Team": "a: b" });
        env.write(".mcp.json", format!("{servers:#}\n"));
        save_patch(&env, "team");
        let expected = ["+        - \"--verbose\"", "+      headers: {\"X-Team\":\"a: b\"}"];
        assert_eq!(list_changed_lines(&env, "mcp-notes"), expected);

        replace_text(&env, "../team/apm.yml", "notes-server", "notes-daemon");
        env.run("apply --yes").assert_success();
        assert!(env.read(CODEX_CONFIG).contains("a: b"));
        env.run("mcp list").assert_contains("notes-daemon --port 8080 --verbose");

        replace_text(&env, ".mcp.json", "\"http\"", "\"sse\"");
        save_patch(&env, "tracker");
        assert!(list_changed_lines(&env, "mcp-notes").contains(&"+      transport: sse".into()));
    }
}

#[test]
fn an_edit_of_a_value_with_a_yaml_anchor_is_refused() {
    let env = test_env!();
    let servers = "  - name: a\n    url: &url https://a.example/v1\n  - name: b\n    url: *url\n";
    env.write("../team/apm.yml", format!("name: team\ndependencies:\n  mcp:\n{servers}"));
    install_package(&env, "exclude = ['b']");
    replace_text(&env, CODEX_CONFIG, "/v1", "/v2");
    env.assert_refused("patch a --yes", "YAML anchor");
}

#[test]
fn a_server_in_an_agents_front_matter_is_patched() {
    let env = test_env!();
    let servers = "mcp-servers:\n  api:\n    url: https://api.example/v1\n";
    env.write(
        "../team/agents/scout.md",
        format!("---\ndescription: Finds.\n{servers}---\nFind.\n"),
    );
    install_package(&env, "");
    replace_text(&env, CODEX_CONFIG, "/v1", "/v2");
    save_patch(&env, "api");
    assert!(env.read(".mcp.json").contains("/v2"));
}

#[test]
fn the_hooks_and_servers_of_a_marketplace_entry_are_patched_and_survive_an_update() {
    let env = test_env!();
    write_marketplace(&env, "./second".into());
    env.write("../team/second/hooks/hooks.json", build_hooks("audit --fast").to_string());
    install_package(&env, "only = ['second']");
    replace_text(&env, CODEX_HOOKS, "--quiet", "--loud");
    replace_text(&env, CODEX_HOOKS, "--fast", "--slow");
    save_patch(&env, "hook:second");
    replace_text(&env, CODEX_CONFIG, "/v1", "/v2");
    save_patch(&env, "api");
    assert_eq!(
        list_changed_lines(&env, "hook-second")
            .iter()
            .filter(|line| line.contains("first"))
            .count(),
        0
    );

    replace_text(
        &env,
        MARKETPLACE,
        "\"plugins\": [",
        "\"plugins\": [{ \"name\": \"new\", \"source\": \"./first\" },",
    );
    env.run("apply --yes").assert_success();
    let settings = env.read(".claude/settings.json");
    assert!(settings.contains("second --loud") && settings.contains("--slow"), "{settings}");
    assert!(env.read(".mcp.json").contains("second.example/v2"));

    replace_text(&env, ".claude/skills/second/.claude-plugin/plugin.json", "--loud", "--louder");
    save_patch(&env, "team");
    assert!(env.read(CODEX_HOOKS).contains("second --louder"));
    env.run("patch --remove team --yes").assert_success();
    assert!(env.read(CODEX_HOOKS).contains("second --quiet"));
}

#[test]
fn the_hooks_of_an_entry_that_shares_the_marketplaces_directory_are_patched() {
    let env = test_env!();
    write_marketplace(&env, "./".into());
    install_package(&env, "only = ['second']");
    replace_text(&env, CODEX_HOOKS, "--quiet", "--loud");
    save_patch(&env, "team");
    assert_eq!(list_changed_lines(&env, "hook-second").len(), 2);
    assert!(env.read(".claude/settings.json").contains("second --loud"));
}

#[test]
fn a_server_in_a_plugins_manifest_is_patched() {
    let env = test_env!();
    let manifest = json!({ "name": "team", "mcpServers": { "Team API": { "url": "https://api.example/v1" } } });
    env.write("../team/.claude-plugin/plugin.json", format!("{manifest:#}\n"));
    install_package(&env, "");
    replace_text(&env, CODEX_CONFIG, "/v1", "/v2");
    save_patch(&env, "team-api");
    assert!(env.read(".mcp.json").contains("/v2"));
}
