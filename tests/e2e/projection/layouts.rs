//! Tests the layouts that differ most from Claude Code's, and the names of harnesses.

use providerctl_tests::{CommandOutput, TestEnv, test_env};
use serde_json::json;

/// Applies the package at `../team` for `harnesses`, and asserts that the next plan is empty.
fn apply_manifest(env: &TestEnv, harnesses: &str, servers: &str) -> CommandOutput {
    let manifest =
        format!("harnesses = [{harnesses}]\n[packages.team]\npath = '../team'\n{servers}");
    env.write_skill("tidy", "Tidy up.").write("providerctl.toml", manifest);
    let output = env.run("apply --yes").assert_success();
    env.run("plan --check").assert_success();
    output
}

#[test]
fn text_that_pi_would_execute_or_expand_never_reaches_its_config() {
    let env = test_env!();
    let servers = "[mcp.shell]\ncommand = 'srv'\nenv = { MODE = '!touch ran' }\n\
                   [mcp.argument]\ncommand = 'srv'\nargs = ['${REGION}']\n\
                   [mcp.plain]\ncommand = 'srv'\nargs = ['$5!']\nsecrets = ['TOKEN']\n\
                   [mcp.remote]\nurl = 'https://example.com/mcp'\nheaders = { X-Mode = '!touch ran' }";
    env.write("../team/commands/ship.md", "Ship $ARGUMENTS from ${1:-main}");
    apply_manifest(&env, "'pi'", servers).assert_contains("would expand the plain text");
    let build_launcher_entry =
        |name| json!({"command": "providerctl", "args": ["mcp", "run", name]});
    let plain_server = json!({"command": "srv", "args": ["$5!"], "env": {"TOKEN": "${TOKEN}"}});
    assert_eq!(
        env.read_json(".pi/mcp.json")["mcpServers"],
        json!({"shell": build_launcher_entry("shell"), "argument": build_launcher_entry("argument"), "plain": plain_server})
    );
    assert_eq!(env.read(".pi/prompts/ship.md"), "Ship $ARGUMENTS from $ {1:-main}\n");
}

#[test]
fn instructions_do_not_silently_hide_a_claude_file_from_pi() {
    let env = test_env!();
    env.write("CLAUDE.md", "Mine.\n").write("../team/instructions/style.md", "Be brief.");
    apply_manifest(&env, "'pi'", "").assert_not_contains("instead of");
    assert!(env.read(".pi/APPEND_SYSTEM.md").contains("Be brief.") && !env.exists("AGENTS.md"));
    assert!(env.exists(".pi/extensions/providerctl-append-system.js"));

    env.write("../team/instructions/tone.md", "Be kind.");
    apply_manifest(&env, "'pi', 'codex'", "").assert_contains("instead of your `CLAUDE.md`");
    assert_eq!(env.read("AGENTS.md").matches("Read and follow `CLAUDE.md`").count(), 1);
    assert!(!env.exists(".pi"));
}

#[test]
fn servers_are_added_to_the_users_server_list_in_the_vibe_config() {
    let env = test_env!();
    let original =
        "# Mine.\n[[mcp_servers]]\nname = \"own\"\ntransport = \"stdio\"\ncommand = \"own\"\n";
    env.write(".vibe/config.toml", original);
    let servers = "[mcp.local]\ncommand = 'srv'\nsecrets = ['TOKEN']\n\
                   [mcp.remote]\nurl = 'https://example.com/mcp'\nbearer = 'TOKEN'";
    apply_manifest(&env, "'vibe'", servers).assert_contains("store `TOKEN` with");
    let config = env.read(".vibe/config.toml");
    assert_eq!(config.matches("[[mcp_servers]]").count(), 3, "{config}");
    assert!(config.contains(r#"api_key_env = "TOKEN""#), "{config}");

    apply_manifest(&env, "'vibe'", "");
    assert_eq!(env.read(".vibe/config.toml"), original);
    env.run("import ../imported --yes").assert_success().assert_contains("own");
}

#[test]
fn kilo_gets_no_reference_in_a_project() {
    let env = test_env!();
    let servers = "[mcp.local]\ncommand = 'srv'\nargs = ['${REGION}']\n\
                   [mcp.remote]\nurl = 'https://example.com/mcp'\nbearer = 'TOKEN'";
    apply_manifest(&env, "'kilo'", servers).assert_contains("cannot refer to `TOKEN`");
    assert!(!env.read("kilo.json").contains("{env:"));
}

#[test]
fn a_rule_for_antigravity_has_a_trigger() {
    let env = test_env!();
    env.write("../team/instructions/rust.md", "---\napplyTo: 'src/**'\n---\nUse clippy.")
        .write("../team/instructions/style.md", "Be brief.");
    apply_manifest(&env, "'antigravity'", "");
    assert!(env.read(".agents/rules/rust.md").starts_with("---\ntrigger: glob\nglobs: "));
    assert!(env.read("AGENTS.md").contains("Be brief."));

    env.run("init --global --harness antigravity").assert_success();
    env.run("add ../team --global --yes").assert_success();
    assert!(env.read("~/.gemini/config/rules/style.md").starts_with("---\ntrigger: always_on\n"));
}

#[test]
fn the_persistence_directory_of_openhands_moves_only_its_servers() {
    let env = test_env!();
    let package = env.get_path("../team");
    env.write("../team/agents/scout.md", "---\ndescription: Looks\n---\nLook.\n").write(
        "~/.config/providerctl/providerctl.toml",
        format!(
            "harnesses = ['openhands']\n[packages.team]\npath = {package:?}\n[mcp.x]\ncommand = 'srv'"
        ),
    );
    let mut apply = env.build_command("apply --global --yes");
    CommandOutput::capture(apply.env("OPENHANDS_PERSISTENCE_DIR", env.get_path("~/moved")))
        .assert_success();
    assert!(env.exists("~/moved/mcp.json") && !env.exists("~/.openhands/mcp.json"));
    assert!(env.read("~/.openhands/agents/scout.md").contains("- terminal"));
}

#[test]
fn product_names_resolve_to_harness_ids() {
    let env = test_env!();
    env.run("init --harness Claude,gemini-cli,github-copilot").assert_success();
    assert!(env.read("providerctl.toml").contains(r#"["claude-code", "gemini", "copilot"]"#));
    env.write("providerctl.toml", "harnesses = ['github-copilot']");
    env.run("plan").assert_contains("did you mean `copilot`?");
}
