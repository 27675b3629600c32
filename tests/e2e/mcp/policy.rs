//! Tests of revocation and policy checks at run time, and of a package's `permissions`.

use providerctl_tests::{TestEnv, test_env};
use serde_json::json;

use super::{HARNESSES, approve_server, create_project, filter_granted_attempts};
use crate::providers::install_faulty_provider;

const POLICY: &str = "~/.config/providerctl/policy.toml";

fn create_trusted_key(env: &TestEnv, name: &str) {
    env.run(&format!("key generate {name}")).assert_success();
    env.trust_key(name);
}

/// Writes the package `../{name}` with a server `name` that a harness can start directly.
fn write_package(env: &TestEnv, name: &str) {
    let servers = json!({ "mcpServers": { name: { "command": "probe" } } });
    env.write(&format!("../{name}/.mcp.json"), servers.to_string());
}

fn install_signed_package(env: &TestEnv, name: &str, scope: &str) {
    write_package(env, name);
    env.run(&format!("sign ../{name} --key ours")).assert_success();
    env.run(&format!("add ../{name} --yes --allow mcp.start {scope}")).assert_success();
}

fn create_signing_project(scope: &str) -> TestEnv {
    let env = create_project();
    create_trusted_key(&env, "ours");
    env.run(&format!("init --harness claude-code {scope}")).assert_success();
    env
}

#[test]
fn revocation_stops_a_server_in_both_scopes() {
    for (scope, config) in [("", ".mcp.json"), ("--global", "~/.claude.json")] {
        let env = create_signing_project(scope);
        install_signed_package(&env, "kit", scope);
        assert_eq!(env.read_json(config)["mcpServers"]["kit"]["command"], "providerctl");
        env.run(&format!("mcp check kit {scope}")).assert_success();
        env.run("trust revoke ours").assert_success();
        for command in ["mcp run kit", "mcp check kit"] {
            let output = env.run(&format!("{command} {scope}"));
            output.assert_exit_code(1).assert_contains("revoked key");
        }
    }
}

#[test]
fn revocation_survives_an_undo_and_a_deleted_lockfile() {
    let env = create_signing_project("");
    install_signed_package(&env, "kit", "");
    env.run("remove kit --yes").assert_success();
    env.run("undo --yes").assert_success();
    env.run("trust revoke ours").assert_success();
    env.delete("providerctl.lock");
    env.run("mcp run kit").assert_exit_code(1).assert_contains("revoked key");
}

#[test]
fn revoked_packages_are_removed_one_by_one_and_never_reinstalled() {
    let env = create_signing_project("");
    install_signed_package(&env, "first", "");
    install_signed_package(&env, "second", "");
    env.run("plan --out ../plan.json").assert_success();
    env.run("trust revoke ours").assert_success();
    env.run("apply ../plan.json").assert_exit_code(1).assert_contains("revoked key");

    env.run("remove first --yes").assert_success().assert_contains("revoked key");
    env.run("mcp run second").assert_exit_code(1).assert_contains("revoked key");
    env.run("remove second --yes").assert_success();
    assert!(!env.exists(".mcp.json"));
    let expected = env.snapshot_tree();
    env.run("undo --yes").assert_exit_code(1).assert_contains("revoked key");
    env.snapshot_tree().assert_equals(&expected);
    assert!(expected.find_files_containing("second").is_empty());
}

#[test]
fn revoking_a_key_removes_its_packages_from_every_workspace_and_layer() {
    let env = create_signing_project("");
    env.run_git("", "init");
    env.run("init --harness claude-code --global").assert_success();
    for (name, scope) in [("shared", ""), ("personal", "--local"), ("user", "--global")] {
        install_signed_package(&env, name, scope);
    }
    write_package(&env, "unsigned");
    env.run("add ../unsigned --yes --allow mcp.start").assert_success();

    env.run("trust revoke ours").assert_success().assert_contains("in your home: `user`");
    assert!(env.read(".mcp.json").contains("shared"));

    let document = env.run("trust revoke ours --yes --json").assert_success().parse_json();
    assert_eq!(document["workspaces"].as_array().unwrap().len(), 3, "{document}");
    let servers = env.read_json(".mcp.json")["mcpServers"].take();
    assert_eq!(Vec::from_iter(servers.as_object().unwrap().keys()), ["unsigned"]);
    assert!(!env.exists("~/.claude.json"));
    for scope in ["", "--global"] {
        env.run(&format!("status --check {scope}")).assert_success();
    }
}

#[test]
fn revoking_a_key_approves_no_pending_change() {
    let env = create_signing_project("");
    install_signed_package(&env, "kit", "");
    env.write(
        "providerctl.toml",
        env.read("providerctl.toml") + "[mcp.pulled]\ncommand = 'probe'\n",
    );
    env.run("trust revoke ours --yes").assert_exit_code(1).assert_contains("pending mcp `pulled`");
    env.run("mcp run kit").assert_exit_code(1).assert_contains("revoked key");
    assert!(!env.read(".mcp.json").contains("pulled"));
}

#[test]
fn undo_can_uninstall_a_revoked_package() {
    let env = create_signing_project("");
    install_signed_package(&env, "kit", "");
    env.run("trust revoke ours").assert_success();
    env.run("undo --yes").assert_success();
    assert!(!env.exists(".mcp.json"));
}

#[test]
fn a_later_policy_applies_to_mcp_run_and_undo() {
    let env = create_project();
    write_package(&env, "kit");
    env.run("add ../kit --yes --harness claude-code --allow mcp.start").assert_success();
    let rules = [
        ("denied-permissions = ['network.access']", "is unconfined"),
        ("denied-permissions = ['mcp.start']", "needs `mcp.start`"),
        ("require-signatures = true", "has no trusted signature"),
        ("allowed-sources = ['npm:*']", "is not among the `allowed-sources`"),
    ];
    for (rule, expected) in rules {
        env.write(POLICY, rule);
        env.run("mcp run kit").assert_exit_code(1).assert_contains(expected);
        env.run("remove kit --yes").assert_success();
        env.run("undo --yes").assert_exit_code(1).assert_contains(expected);
        env.write(POLICY, "allowed-sources = ['path:*/kit']");
        env.run("undo --yes").assert_success();
        env.run("mcp check kit").assert_success();
    }
}

#[test]
fn denied_permissions_require_manifest_servers_to_be_confined() {
    let env = create_project();
    approve_server(&env, "");
    env.write(POLICY, "denied-permissions = ['workspace.read']");
    for command in ["mcp run probe", "apply --yes", "status --check"] {
        env.run(command).assert_exit_code(1).assert_contains("`[mcp.probe]`");
    }
    approve_server(&env, "permissions = []");
    assert_eq!(
        filter_granted_attempts(&env, &["read notes.txt", "write $HOME/file"]),
        ["write $HOME/file"]
    );

    let manifest = env.read("providerctl.toml").replace("[]", "['workspace.write']");
    env.write("providerctl.toml", manifest);
    env.run("apply --yes").assert_exit_code(1).assert_contains("needs `workspace.read`");
}

#[test]
fn package_permissions_confine_its_servers_and_never_widen_declared_permissions() {
    let env = create_project();
    write_package(&env, "probe");
    env.write(POLICY, "denied-permissions = ['network.access']");
    let apply_with_keys = |allow: &str, line: &str| {
        let table = format!("[packages.probe]\npath = '../probe'\nallow = [{allow}]\n{line}");
        env.write("providerctl.toml", format!("{HARNESSES}{table}")).run("apply --yes")
    };
    let attempts = ["read notes.txt", "write new.txt", "run /bin/true"];
    apply_with_keys("'mcp.start'", "").assert_exit_code(1).assert_contains("`[packages.probe]`");
    apply_with_keys("'mcp.start'", "permissions = ['network.access']").assert_exit_code(1);
    apply_with_keys("'mcp.start'", "permissions = ['workspace.read']").assert_success();
    assert_eq!(filter_granted_attempts(&env, &attempts), ["read notes.txt"]);

    let declared_permissions = ["mcp.start", "workspace.write"];
    let server =
        json!({ "id": "probe", "name": "Probe", "command": "probe", "permissions": ["mcp.start"] });
    let plugin = json!({ "id": "kit", "name": "Kit", "version": "1.0.0", "permissions": declared_permissions, "mcp": [server] });
    env.delete("../probe").write("../probe/plugin.json", plugin.to_string());
    apply_with_keys(
        "'mcp.start', 'workspace.write'",
        "permissions = ['workspace.read', 'shell.execute']",
    )
    .assert_success();
    assert_eq!(filter_granted_attempts(&env, &attempts), ["read notes.txt"]);
}

#[test]
fn revocation_stops_a_registered_provider_but_not_remove() {
    let env = test_env!();
    create_trusted_key(&env, "maker");
    install_faulty_provider(&env, &Default::default());
    env.run("provider sign ../faulty --key maker --out ../release.json").assert_success();
    env.run("provider add ../faulty --release ../release.json --grant whole-target")
        .assert_success();
    env.write("../team/skills/one/SKILL.md", providerctl_tests::format_skill("one", "Text."));
    env.write(
        "providerctl.toml",
        "harnesses = ['claude-code']\n[providers]\nclaude-code = 'faulty'\n",
    );
    env.run("add ../team --yes").assert_success();

    env.run("trust revoke maker").assert_success();
    for command in ["apply --yes", "launch claude-code", "software install claude-code --yes"] {
        env.run(command).assert_exit_code(1).assert_contains("revoked key");
    }
    env.run("remove team --yes").assert_success();
    assert!(!env.exists(".claude/skills/one/SKILL.md"));
    env.run("undo --yes").assert_success().assert_not_contains("provider `faulty`");
    assert!(env.exists(".claude/skills/one/SKILL.md"));
}

#[test]
fn undo_does_not_reinstall_shell_text_that_a_policy_denies() {
    let env = test_env!();
    env.write("../kit/commands/status.md", "Status: !`git status`\n");
    env.run("add ../kit --yes --harness claude-code --allow shell.execute").assert_success();
    env.write(POLICY, "denied-permissions = ['shell.execute']");
    env.run("remove kit --yes").assert_success();
    env.run("undo --yes").assert_exit_code(1).assert_contains("needs `shell.execute`");
}
