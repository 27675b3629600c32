//! Tests that a component that cannot be installed fails every command until it is excluded.

use providerctl_tests::{TestEnv, test_env};
use serde_json::json;

const INVALID_AGENT: &str = "---\ndescription: d\ntools: 5: [\nmodel: [a]\n";
const INSTALLED_SKILL: &str = ".claude/skills/pdf/SKILL.md";

fn create_env() -> TestEnv {
    let env = test_env!();
    env.write("providerctl.toml", "harnesses = [\"claude-code\"]\n");
    env.write_skill("pdf", "Read.");
    env
}

fn write_manifest(env: &TestEnv, keys: &str) {
    let table = format!("[packages.team]\npath = \"../team\"\n{keys}\n");
    env.write("providerctl.toml", format!("harnesses = [\"claude-code\"]\n{table}"));
}

#[test]
fn invalid_component_fails_until_add_excludes_it() {
    for (path, content, selector) in [
        ("agents/bad.md", INVALID_AGENT, "agent:bad"),
        ("settings.json", "{\"permissions\": 1}", "setting:team"),
        ("hooks/hooks.json", r#"{"Stop": [{"command": "x", "timeout": "soon"}]}"#, "hook:team"),
        (".mcp.json", "{\"db\": ", "file:.mcp.json"),
        // `skill:pdf` would also exclude the valid skill of that name.
        ("skills/group/pdf/SKILL.md", "\0", "file:skills/group/pdf/SKILL.md"),
    ] {
        let env = create_env();
        env.write(&format!("../team/{path}"), content);
        write_manifest(&env, "");
        for command in ["apply --yes", "status --check", "plan --check"] {
            env.run(command).assert_exit_code(1).assert_contains(path).assert_contains(selector);
        }
        assert!(!env.exists(".claude"));

        env.write("providerctl.toml", "harnesses = [\"claude-code\"]\n");
        env.run("add ../team --yes")
            .assert_success()
            .assert_contains(path)
            .assert_contains(selector);
        assert!(env.read("providerctl.toml").contains(&format!("exclude = [\"{selector}\"]")));
        assert!(env.exists(INSTALLED_SKILL));
        env.run("status --check").assert_success();
        env.run("plan --check").assert_success();
    }
}

#[test]
fn add_keeps_the_exclusions_of_the_user() {
    let env = create_env();
    env.write("../team/agents/bad.md", INVALID_AGENT).write("../team/commands/ship.md", "Go");
    env.run("add ../team --exclude ship --yes").assert_success();
    assert!(env.read("providerctl.toml").contains(r#"exclude = ["ship", "agent:bad"]"#));
}

#[test]
fn installed_component_that_becomes_invalid_is_kept_until_its_package_is_removed() {
    let env = create_env();
    env.write("../team/commands/ship.md", "Go").write("../other/commands/other.md", "Go");
    env.run("add ../team --yes").assert_success();
    env.run("add ../other --yes").assert_success();
    env.write("../team/skills/pdf/SKILL.md", "\0");
    for command in ["apply --yes", "add ../team --yes"] {
        env.run(command).assert_exit_code(1).assert_contains("skill:pdf");
    }
    env.run("remove other --yes").assert_success();
    assert!(env.exists(INSTALLED_SKILL));
    env.run("remove team --yes").assert_success();
    assert!(!env.exists(INSTALLED_SKILL));
}

#[test]
fn invalid_marketplace_entry_fails_only_if_selected() {
    let env = create_env();
    let plugins =
        json!([{"name": "good", "source": "./"}, {"name": "gone", "source": "./gone"}, {}]);
    env.write("../team/marketplace.json", json!({"name": "m", "plugins": plugins}).to_string());
    env.run("add ../team --only good,gone --yes").assert_exit_code(1).assert_contains("`gone`");
    env.run("add ../team --only good --yes").assert_success();
    assert!(!env.read("providerctl.toml").contains("exclude"));
    env.run("add ../team --only * --yes").assert_success();
    assert!(env.read("providerctl.toml").contains(r#"["file:marketplace.json", "gone"]"#));
    env.run("status --check").assert_success();
}

#[test]
fn comments_trailing_commas_and_quoted_timeouts_are_accepted() {
    let env = create_env();
    let settings = r#"{ // für alle
        "permissions": {"deny": ["Read(//etc/*,]*/)", /* more, ] */ ],},
        "hooks": {"Stop": [{"command": "true", "timeout": "10"},]},
    }"#;
    env.write("../team/settings.json", settings);
    write_manifest(&env, "allow = [\"shell.execute\"]");
    env.run("apply --yes").assert_success();
    let installed_settings = env.read_json(".claude/settings.json");
    assert_eq!(installed_settings["permissions"]["deny"], json!(["Read(//etc/*,]*/)"]));
    assert_eq!(installed_settings["hooks"]["Stop"][0]["hooks"][0]["timeout"], 10);
    for invalid in ["{,}", "{\"a\": [1,,]}", "{} /* open"] {
        env.write("../team/settings.json", invalid);
        env.run("validate ../team").assert_exit_code(1).assert_contains("invalid JSON");
    }
}

#[test]
fn empty_only_list_is_refused() {
    let env = create_env();
    write_manifest(&env, "only = []");
    env.run("apply --yes").assert_exit_code(1).assert_contains("providerctl.toml:4:");
    assert!(!env.exists(".claude"));
}

#[test]
fn an_agents_list_of_tools_is_limited() {
    let env = test_env!();
    let tools = "Read,".repeat(1025);
    env.write("../team/agents/a.md", format!("---\nname: a\ntools: {tools}\n---\nText.\n"));
    env.assert_refused("add ../team --yes --harness gemini", "over the limit of 1024 tools");
}
