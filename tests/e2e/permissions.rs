//! Tests permissions: the manifest requests them, the user grants them, a policy restricts them.

use providerctl_tests::test_env;

use crate::scenario::Scenario;

#[test]
fn permissions_are_limited_to_allow_and_yes_grants_none() {
    let scenario = Scenario::new(test_env!(), false);
    let output =
        scenario.run("add ../team --harness codex --yes --allow mcp.start").assert_exit_code(1);
    output
        .assert_contains("mcp `tracker` of package `team` needs `credentials.read`")
        .assert_contains(r#"allow = ["credentials.read", "mcp.start"]"#);
    assert!(scenario.snapshot_tree().0.is_empty());

    scenario.add_package("").assert_success();
    scenario.write("../team/commands/ship.md", "Status: !`git status`\n");
    scenario
        .run("apply --yes")
        .assert_exit_code(1)
        .assert_contains("command `ship` of package `team` needs `shell.execute`")
        .assert_contains("providerctl.toml:");
    scenario
        .add_package("--allow shell.execute")
        .assert_success()
        .assert_contains("runs `git status` when it is used");
}

#[test]
fn the_plan_reports_commands_connections_and_hidden_characters() {
    let env = test_env!();
    env.write("../p/skills/a/SKILL.md", providerctl_tests::format_skill("a", "Be \u{202e}good."));
    env.write("../p/.mcp.json", r#"{"far": {"type": "http", "url": "https://far.example/mcp", "headers": {"X-Key": "${KEY}"}},
        "near": {"command": "node", "args": ["a b"], "env": {"NODE_OPTIONS": "--require=x"}}}"#);
    env.write(
        "../p/hooks/hooks.json",
        r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "make tidy"}]}]}}"#,
    );
    let allow = "mcp.start,network.access,credentials.read,shell.execute";
    let output =
        env.run(&format!("add ../p --harness claude-code --allow {allow}")).assert_exit_code(1);
    let output = output
        .assert_contains("connects to https://far.example/mcp; sends it KEY")
        .assert_contains("runs `make tidy` on Stop");
    output
        .assert_contains("runs `NODE_OPTIONS=--require=x node \"a b\"`, unconfined")
        .assert_contains("U+202E");
}

#[test]
fn a_loss_is_shown_once_and_never_fails_a_check() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.write(
        "../team/agents/planner.md",
        "---\nname: planner\ndescription: Plans.\ntools: Read\n---\nPlan.\n",
    );
    scenario.add_package("").assert_success().assert_contains("skipped: agent `planner` for codex");
    scenario.run("plan --check").assert_success().assert_not_contains("skipped");
    scenario.run("plan --check -v").assert_success().assert_contains("skipped");
    scenario.add_package("--accept-loss").assert_success();
    assert!(scenario.exists(".codex/agents/planner.toml"));
}

#[test]
fn a_variable_cannot_supply_a_host_that_the_policy_limits() {
    let env = test_env!();
    env.write("~/.config/providerctl/policy.toml", "allowed-mcp-hosts = ['*.example.com']");
    for (url, exit_code) in [
        ("https://docs.example.com/${NAME}", 0),
        ("https://${NAME}.example.com/mcp", 1),
        ("https:///${NAME}.example.com/mcp", 1),
        ("https:///docs${NAME}.example.com/mcp", 1),
    ] {
        env.write(
            "providerctl.toml",
            format!("harnesses = ['claude-code']\n[mcp.a]\nurl = '{url}'"),
        );
        env.run("plan").assert_exit_code(exit_code);
    }
}

#[test]
fn the_stricter_of_two_policy_files_applies() {
    let rules = [
        ("denied-permissions = [\"mcp.start\"]", "needs `mcp.start`, which"),
        ("allowed-sources = [\"https://example.com/org/*\"]", "is not among the `allowed-sources`"),
        ("allowed-mcp-hosts = [\"*.example.org\"]", "`docs.example.com` is not among"),
        ("require-signatures = true", "is unsigned"),
        ("denied-permisions = []", "did you mean `denied-permissions`?"),
    ];
    let scenario = Scenario::new(test_env!(), false);
    scenario.write(
        "providerctl.toml",
        "harnesses = [\"codex\"]\n[mcp.docs]\nurl = \"https://docs.example.com/mcp\"\n",
    );
    let lenient_policy = "allowed-sources = [\"path:*\"]\nallowed-mcp-hosts = [\"*.example.com\"]\nrequire-signatures = false";
    for (rule, expected_error) in rules {
        for (user_policy, ci_policy) in [(rule, lenient_policy), (lenient_policy, rule)] {
            scenario
                .write("~/.config/providerctl/policy.toml", user_policy)
                .write("../ci.toml", ci_policy);
            scenario
                .add_package("--policy ../ci.toml")
                .assert_exit_code(1)
                .assert_contains(expected_error);
        }
    }
    scenario
        .add_package("--policy ../missing.toml")
        .assert_exit_code(1)
        .assert_contains("missing.toml");
    scenario.add_package("").assert_success();
}

#[test]
fn the_plan_lists_each_setting_that_is_not_a_restriction() {
    let env = test_env!();
    let settings = r#"{"model": "opus", "permissions": {"allow": ["Edit"], "deny": ["WebFetch"]}}"#;
    env.write("../team/.claude-plugin/plugin.json", r#"{"name": "team"}"#)
        .write("../team/settings.json", settings);
    let output = (env.run("add ../team --harness claude-code --yes").assert_success())
        .assert_contains(r#"sets `model = "opus"`"#)
        .assert_contains(r#"sets `permissions.allow = "Edit"`"#);
    assert!(!output.text().contains("WebFetch"));
    env.run("status --check").assert_success();
    env.write("../team/settings.json", settings.replace("opus", "haiku"));
    env.run("plan").assert_contains(r#"sets `model = "haiku"`"#);
}
