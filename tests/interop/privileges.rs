//! Tests that need root for setup: mounts, file attributes and another user's home directory.

use providerctl_tests::{CommandOutput, TestEnv, test_env};

const MANIFEST: &str = "harnesses = [\"claude-code\"]\n";

fn write_package(env: &TestEnv, version: &str) {
    env.write_skill("pdf", version)
        .write("../team/.mcp.json", format!(r#"{{"db": {{"command": "db-{version}"}}}}"#));
}

fn create_project() -> TestEnv {
    assert!(rustix::process::geteuid().is_root(), "these tests need root");
    let env = test_env!();
    write_package(&env, "one");
    env.write("providerctl.toml", MANIFEST);
    env
}

fn run_shell(env: &TestEnv, script: &str) -> CommandOutput {
    CommandOutput::capture(
        env.build_program_command("unshare").args(["--mount", "sh", "-c", script]),
    )
}

/// Runs `script` while `path` has the `chattr` attribute `attribute`.
fn run_with_attribute(env: &TestEnv, attribute: char, path: &str, script: &str) -> CommandOutput {
    run_shell(env, &format!("chattr +{attribute} {path}")).assert_success();
    let output = run_shell(env, script);
    run_shell(env, &format!("chattr -{attribute} {path}")).assert_success();
    output
}

#[test]
fn file_that_cannot_be_replaced_is_refused_before_the_commit_point() {
    let env = create_project();
    env.run("add ../team --yes --allow mcp.start").assert_success();
    let before = env.snapshot_tree();
    let script = "providerctl remove team --yes";
    let assert_refusal = |output: CommandOutput, cause: &str| {
        output.assert_exit_code(1).assert_contains(cause).assert_not_contains("commit point");
        env.snapshot_tree().assert_equals(&before);
        env.run("recover").assert_success().assert_contains("nothing to recover");
    };
    for path in ["providerctl.toml", "providerctl.lock", ".mcp.json", ".claude/skills/pdf/SKILL.md"]
    {
        assert_refusal(run_with_attribute(&env, 'i', path, script), "immutable");
        assert_refusal(run_with_attribute(&env, 'a', path, script), "append-only");
        assert_refusal(
            run_shell(&env, &format!("mount --bind {path} {path} && {script}")),
            "mount point",
        );
    }
    for path in [".", ".claude/skills/pdf"] {
        assert_refusal(run_with_attribute(&env, 'a', path, script), "append-only");
        assert_refusal(run_with_attribute(&env, 'i', path, script), "not permitted");
    }
}

#[test]
fn abandon_closes_an_apply_whose_file_became_immutable() {
    for path in
        ["providerctl.toml", "providerctl.lock", ".mcp.json", ".claude/skills/pdf/SKILL.md", "."]
    {
        let env = create_project();
        env.run("add ../team --yes --allow mcp.start").assert_success();
        // `PROVIDERCTL_BIN` may name a release build, which has no fail points.
        let mut remove = env.build_program_command(env!("CARGO_BIN_EXE_providerctl-under-test"));
        remove.args(["remove", "team", "--yes"]);
        CommandOutput::capture(remove.env("FAILPOINTS", "host.commit-point=panic"));
        let script = "! providerctl recover && providerctl recover --abandon";
        run_with_attribute(&env, 'i', path, script).assert_exit_code(4);
        env.run("recover").assert_success().assert_contains("nothing to recover");
    }
}

#[test]
fn root_writes_nothing_in_the_directories_of_another_user() {
    let env = create_project();
    env.write("~/.config/providerctl/providerctl.toml", MANIFEST)
        .write("../root-home/.profile", "");
    run_shell(&env, "mkdir ../state ../cache && chown -R 1234 ../home ../state ../cache")
        .assert_success();
    let commands = [
        "add ../team --yes --allow mcp.start",
        "apply --global --yes",
        "key generate a",
        "daemon start",
    ];
    for home in ["~", "../root-home"] {
        for args in commands {
            let output =
                CommandOutput::capture(env.build_command(args).env("HOME", env.get_path(home)));
            output.assert_exit_code(1).assert_contains("uid 1234");
        }
    }
    assert_eq!(
        run_shell(&env, "find ../home ../state ../cache -uid 0").assert_success().stdout,
        ""
    );
}

#[test]
fn root_with_its_own_home_installs_into_a_project_of_another_user() {
    let env = create_project();
    run_shell(&env, "chown -R 1234 .").assert_success();
    env.run("add ../team --yes --allow mcp.start").assert_success();
}

#[test]
fn root_in_a_ci_container_uses_the_home_that_the_runner_mounts() {
    let env = create_project();
    run_shell(&env, "chown 1234 ../home").assert_success();
    run_shell(&env, "CI=true SUDO_UID=1234 providerctl apply --yes").assert_exit_code(1);
    run_shell(&env, "CI=true providerctl apply --yes").assert_success();
}

#[test]
fn sudo_does_not_write_into_another_users_project() {
    let env = create_project();
    run_shell(&env, "chown -R 1234:1234 .").assert_success();
    let before = env.snapshot_tree();
    let add = "providerctl add ../team --yes --allow mcp.start";
    run_shell(&env, &format!("SUDO_UID=1234 {add}"))
        .assert_exit_code(1)
        .assert_contains("uid 1234");
    env.snapshot_tree().assert_equals(&before);
    run_shell(&env, add).assert_success();
}
