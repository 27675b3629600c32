//! Tests that permissions, policies, signatures and approvals apply to dependencies.

use providerctl_tests::TestEnv;
use serde_json::json;

use super::{assert_skills, create_project, publish_package, write_file};
use crate::terminal::Terminal;

/// Publishes `app` and `web`, which need `base`, which has a server.
fn publish_server(env: &TestEnv) {
    write_file(env, "base", ".mcp.json", json!({ "db": { "command": "db-server" } }).to_string());
    write_file(env, "base", "skills/base/SKILL.md", providerctl_tests::format_skill("base", "one"));
    super::commit_tag(env, "base", "v1.0.0");
    for name in ["app", "web"] {
        publish_package(env, name, "v1.0.0", &["org/base#^1"]);
    }
}

#[test]
fn dependency_needs_the_permission_of_each_dependent_and_an_approval() {
    let env = create_project();
    publish_server(&env);
    let before = env.snapshot_tree();
    let output = env.run("add org/app --yes").assert_exit_code(1);
    output.assert_contains("`base` needs `mcp.start`, which the `allow` of package `app`");
    assert_eq!(env.snapshot_tree(), before);
    env.run("add org/app --allow mcp.start --yes")
        .assert_success()
        .assert_contains("runs `db-server`");
    env.run("add org/web --yes").assert_exit_code(1).assert_contains("[packages.web]");
    env.delete("../state").run("apply").assert_exit_code(1).assert_contains("needs your approval");

    let mut terminal = Terminal::start(&env, "add org/web");
    terminal.wait_for_text("Allow mcp.start");
    terminal.send_keys("y\n", "applied");
    assert_eq!(terminal.wait_for_exit(), Some(0));
    assert_eq!(env.read("providerctl.toml").matches("mcp.start").count(), 2);
}

#[test]
fn dependency_has_the_confinement_and_the_harnesses_of_its_dependent() {
    let env = create_project();
    publish_server(&env);
    let settings = "allow = ['mcp.start']\npermissions = []\nharnesses = ['claude-code']";
    let package = format!("[packages.app]\ngit = 'https://github.com/org/app'\n{settings}");
    env.write("providerctl.toml", format!("harnesses = ['claude-code', 'codex']\n{package}"));
    env.run("apply --yes").assert_success().assert_contains("confined, with no permissions");
    assert!(!env.exists(".codex"));
}

#[test]
fn policy_and_required_signatures_apply_to_a_dependency() {
    let env = create_project();
    publish_package(&env, "base", "v1.0.0", &[]);
    env.write("../app/apm.yml", "name: app\ndependencies:\n  apm: [org/base#^1]\n");
    env.write("../policy.toml", "allowed-sources = ['path:*']");
    let output = env.run("add ../app --yes --policy ../policy.toml").assert_exit_code(1);
    output.assert_contains("org/base").assert_contains("(app -> base)");

    env.run("key generate release").assert_success();
    env.trust_key("release");
    env.run("sign ../app --key release").assert_success();
    env.write("providerctl.toml", "harnesses = ['claude-code']\nrequire-signatures = true\n");
    env.run("add ../app --yes").assert_exit_code(1).assert_contains("package `base` is unsigned");
    env.run("sign ../remotes/org/base --key release").assert_success();
    super::commit_tag(&env, "base", "v1.0.1");
    env.run("add ../app --yes").assert_success();
    assert_skills(&env, &["base v1.0.0"]);
}

#[test]
fn fetched_package_cannot_depend_on_local_files() {
    let env = create_project();
    publish_package(&env, "base", "v1.0.0", &[]);
    let local_path = env.get_path("../remotes/org/base").display().to_string();
    for (index, source) in
        ["../base", &local_path, &format!("file://{local_path}")].into_iter().enumerate()
    {
        publish_package(&env, "app", &format!("v{index}"), &[source]);
        env.run("add org/app --yes").assert_exit_code(1).assert_contains("`dependency:base`");
        assert_skills(&env, &[]);
    }
}
