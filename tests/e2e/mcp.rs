//! Tests of `mcp run` and `secret`, with a probe server that attempts operations from stdin.

mod add;
mod bridge;
mod check;
mod hosts;
pub(crate) mod http_server;
mod locked;
mod options;
mod policy;
pub(crate) mod relay;
mod secret_commands;
mod secrets;
mod workspace;
mod worktrees;

use std::{
    fs::File,
    net::TcpListener,
    os::unix::net::UnixListener,
    process::{Command, Stdio},
};

use providerctl_tests::{CommandOutput, TestEnv, Tree, test_env};
use serde_json::json;

const CANARY: &str = "canary-5f3a9c";
const HARNESSES: &str = "harnesses = [\"claude-code\", \"codex\"]\n";

/// Creates a git project for an unprivileged user, with `probe` on the `PATH`.
fn create_project() -> TestEnv {
    let env = test_env!().with_unprivileged_user();
    CommandOutput::capture(
        Command::new("cp")
            .arg(env!("CARGO_BIN_EXE_probe-server"))
            .arg(env.get_path("../bin/probe")),
    )
    .assert_success();
    env.write("notes.txt", "mine").write("~/.ssh/key", "private");
    env.run_git("", "init");
    env
}

/// Approves the server `probe`, with `extra_keys` appended to its definition.
fn approve_server(env: &TestEnv, extra_keys: &str) -> CommandOutput {
    env.write(
        "providerctl.toml",
        format!("{HARNESSES}[mcp.probe]\ncommand = \"probe\"\n{extra_keys}\n"),
    );
    env.run("apply --yes").assert_success()
}

/// Runs the server `command` and returns its response to each of `attempts`.
fn run_probe(env: &TestEnv, command: &mut Command, attempts: &[&str]) -> Vec<String> {
    env.write("../attempts", attempts.join("\n"));
    let output =
        CommandOutput::capture(command.stdin(File::open(env.get_path("../attempts")).unwrap()))
            .assert_success();
    output.stdout.lines().map(str::to_owned).collect()
}

/// Returns the `attempts` that the server `probe` is granted.
fn filter_granted_attempts<'a>(env: &TestEnv, attempts: &[&'a str]) -> Vec<&'a str> {
    let responses = run_probe(env, &mut env.build_command("mcp run probe"), attempts);
    assert_eq!(responses.len(), attempts.len(), "{responses:?}");
    attempts
        .iter()
        .zip(responses)
        .filter(|(_, response)| response == "granted")
        .map(|(attempt, _)| *attempt)
        .collect()
}

#[test]
fn each_permission_grants_only_its_own_operations() {
    let env = create_project();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("connect {}", listener.local_addr().unwrap());
    let cases: [(&str, &[&str]); 9] = [
        ("", &[]),
        ("'workspace.read'", &["read notes.txt", "list ."]),
        ("'workspace.write'", &["read notes.txt", "list .", "write new.txt"]),
        ("'git.read'", &["read .git/HEAD"]),
        ("'git.write'", &["read .git/HEAD", "write .git/description"]),
        ("'shell.execute'", &["run /bin/true"]),
        ("'network.access'", &[&connect]),
        (
            "'artifact.write'",
            &["write $PROVIDERCTL_ARTIFACTS/report", "read $PROVIDERCTL_ARTIFACTS/report"],
        ),
        ("'artifact.read'", &["read $PROVIDERCTL_ARTIFACTS/report"]),
    ];
    let mut attempts: Vec<&str> = Vec::new();
    for attempt in cases.iter().flat_map(|(_, attempts)| *attempts) {
        if !attempts.contains(attempt) {
            attempts.push(attempt);
        }
    }
    for (permissions, expected) in cases {
        approve_server(&env, &format!("permissions = [{permissions}]"));
        assert_eq!(filter_granted_attempts(&env, &attempts), expected, "with [{permissions}]");
    }
    approve_server(&env, "permissions = ['workspace.write', 'git.read']");
    assert_eq!(
        filter_granted_attempts(&env, &["read .git/HEAD", "write .git/description"]),
        ["read .git/HEAD"]
    );
}

#[test]
fn no_permission_exposes_the_users_home_processes_or_sockets() {
    let env = create_project();
    let _socket = UnixListener::bind(env.get_path("session.sock")).unwrap();
    let mut other_process = env.build_program_command("cat").stdin(Stdio::piped()).spawn().unwrap();
    let key_path = env.get_path("~/.ssh/key");
    env.symlink("key-link", &key_path).write(".git/hooks/pre-commit", "");
    let attempts = [
        format!("read {}", key_path.display()),
        format!("write {}", env.get_path("~/.profile").display()),
        format!("list {}", env.get_path("../state").display()),
        format!("read /proc/{}/environ", other_process.id()),
        "read key-link".to_owned(),
        "socket session.sock".to_owned(),
        "write .git/hooks/pre-commit".to_owned(),
        "write .git/config".to_owned(),
        "write providerctl.toml".to_owned(),
    ];
    let attempts: Vec<&str> = attempts.iter().map(String::as_str).collect();
    approve_server(
        &env,
        "permissions = ['workspace.write', 'git.write', 'shell.execute', 'network.access']",
    );
    assert_eq!(filter_granted_attempts(&env, &attempts), [""; 0]);

    approve_server(&env, "");
    assert_eq!(
        filter_granted_attempts(&env, &attempts),
        attempts,
        "only the confinement denies these"
    );
    drop(other_process.stdin.take());
    other_process.wait().unwrap();
}

#[test]
fn a_confined_server_has_its_own_directories_and_environment() {
    let env = create_project();
    approve_server(
        &env,
        "permissions = []\nenv = { LOG = '$HOME' }\nsecrets = ['TOKEN']\nargs = ['a b', '$TOKEN']",
    );
    let run_attempts = |attempts| {
        run_probe(
            &env,
            env.build_command("mcp run probe").env("TOKEN", CANARY).env("OTHER", "x"),
            attempts,
        )
    };
    assert_eq!(
        run_attempts(&[
            "vars",
            "var LOG",
            "var TOKEN",
            "args",
            "write $HOME/kept",
            "write $TMPDIR/scratch"
        ]),
        ["HOME LOG PATH TMPDIR TOKEN", "$HOME", CANARY, "a b $TOKEN", "granted", "granted"]
    );
    assert_eq!(run_attempts(&["read $HOME/kept", "read $TMPDIR/scratch"]), ["granted", "denied"]);
    assert!(
        !Tree::snapshot(&env.get_path("../state")).0.keys().any(|path| path.ends_with("scratch"))
    );
}

#[test]
fn the_launcher_execs_the_server_from_any_subdirectory() {
    let env = create_project();
    approve_server(&env, "permissions = ['workspace.read']");
    env.write("sub/asked", "pid\nread notes.txt");
    let mut command = env.build_command("mcp run probe");
    command
        .current_dir(env.get_path("sub"))
        .stdin(File::open(env.get_path("sub/asked")).unwrap())
        .stdout(Stdio::piped());
    let child = command.spawn().unwrap();
    let expected = format!("{}\ngranted\n", child.id());
    assert_eq!(
        CommandOutput::from(child.wait_with_output().unwrap()).assert_success().stdout,
        expected
    );
}

#[test]
fn a_user_scope_server_can_access_the_project_but_never_the_home() {
    let env = create_project();
    let manifest =
        format!("{HARNESSES}[mcp.probe]\ncommand = 'probe'\npermissions = ['workspace.read']");
    env.write("~/.config/providerctl/providerctl.toml", manifest)
        .run("apply --global --yes")
        .assert_success();
    let read_key_attempt = format!("read {}", env.get_path("~/.ssh/key").display());
    let run_in_directory = |dir| {
        run_probe(
            &env,
            env.build_command("mcp run --global probe").current_dir(env.get_path(dir)),
            &["list .", &read_key_attempt],
        )
    };
    assert_eq!(run_in_directory(""), ["granted", "denied"]);
    assert_eq!(run_in_directory("~"), ["denied", "denied"]);
    assert_eq!(run_in_directory("../"), ["denied", "denied"]);
}

#[test]
fn a_workspace_that_contains_the_approvals_is_not_granted() {
    let env = create_project();
    env.write(
        "providerctl.toml",
        format!("{HARNESSES}[mcp.probe]\ncommand = 'probe'\npermissions = ['workspace.write']"),
    );
    let run_command = |args| {
        CommandOutput::capture(env.build_command(args).env("XDG_STATE_HOME", env.get_path("state")))
    };
    run_command("apply --yes").assert_success();
    run_command("mcp run probe").assert_exit_code(1).assert_contains("XDG_STATE_HOME");
}

#[test]
fn a_script_and_its_npm_package_are_readable_unless_a_plugin_names_it() {
    let env = create_project();
    env.write("~/work/app.js", "").write("~/work/package.json", "{}");
    let script = env.get_path("~/work/app.js");
    let read_attempts = [&script, &env.get_path("~/work/package.json")]
        .map(|path| format!("read {}", path.display()));
    let read_attempts = [read_attempts[0].as_str(), &read_attempts[1]];
    approve_server(&env, &format!("permissions = []\nargs = [{script:?}]"));
    assert_eq!(filter_granted_attempts(&env, &read_attempts), read_attempts);

    let server = json!({ "id": "probe", "name": "Probe", "command": "probe", "args": [script], "permissions": ["mcp.start"] });
    let plugin = json!({ "id": "kit", "name": "Kit", "version": "1.0.0", "permissions": ["mcp.start"], "mcp": [server] });
    env.write("../kit/plugin.json", plugin.to_string());
    env.write(
        "providerctl.toml",
        format!("{HARNESSES}[packages.kit]\npath = '../kit'\nallow = ['mcp.start']"),
    );
    env.run("apply --yes").assert_success();
    assert_eq!(filter_granted_attempts(&env, &read_attempts), [""; 0]);
}

#[test]
fn a_worktrees_repository_is_found_and_a_forged_gitdir_is_rejected() {
    let env = create_project();
    env.run_git("", "commit --allow-empty -m first");
    env.run_git("", "worktree add ../tree");
    let manifest = format!("{HARNESSES}[mcp.probe]\ncommand = 'probe'\npermissions = ['git.read']");
    let read_head_attempt = format!("read {}", env.get_path(".git/HEAD").display());
    env.write("../forged/.git", env.read("../tree/.git"));
    for (checkout, expected) in [("../tree", "granted"), ("../forged", "denied")] {
        env.write(&format!("{checkout}/providerctl.toml"), &manifest)
            .run(&format!("-C {checkout} apply --yes"))
            .assert_success();
        assert_eq!(
            run_probe(
                &env,
                &mut env.build_command(&format!("-C {checkout} mcp run probe")),
                &[&read_head_attempt]
            ),
            [expected]
        );
    }
}

#[test]
fn a_script_gets_its_interpreter_and_package_from_the_home() {
    let env = create_project();
    let modules = "~/.nvm/v1/lib/node_modules";
    env.write(&format!("{modules}/server/cli"), "#!/usr/bin/env -S probe --flag\n")
        .chmod(&format!("{modules}/server/cli"), 0o755);
    env.write(&format!("{modules}/dependency/index.js"), "").write("~/.nvm/v1/share/notes", "");
    env.symlink("../bin/server", env.get_path(&format!("{modules}/server/cli")));
    env.write(
        "providerctl.toml",
        format!("{HARNESSES}[mcp.probe]\ncommand = 'server'\npermissions = []"),
    );
    env.run("apply --yes").assert_success();
    let read_attempts = [&format!("{modules}/dependency/index.js"), "~/.nvm/v1/share/notes"]
        .map(|path| format!("read {}", env.get_path(path).display()));
    assert_eq!(
        filter_granted_attempts(&env, &[&read_attempts[0], &read_attempts[1]]),
        [&read_attempts[0]]
    );
}

#[test]
fn a_pulled_change_does_not_run_until_it_is_applied() {
    let env = create_project();
    approve_server(&env, "permissions = []\nargs = ['old']");
    let pulled_manifest = "[mcp.probe]\ncommand = 'probe'\nargs = ['new']\nsecrets = ['TOKEN']\n[mcp.extra]\ncommand = 'probe'";
    env.write("providerctl.toml", format!("{HARNESSES}{pulled_manifest}"));
    let query_probe = || {
        run_probe(
            &env,
            env.build_command("mcp run probe").env("TOKEN", CANARY),
            &["args", "var TOKEN"],
        )
    };
    env.run("plan").assert_success();
    assert_eq!(query_probe(), ["old", "denied"]);
    env.run("mcp run extra")
        .assert_exit_code(1)
        .assert_contains("you have approved no server `extra`")
        .assert_contains("providerctl apply");

    env.run("apply --yes").assert_success();
    assert_eq!(query_probe(), ["new", CANARY]);
}

#[test]
fn a_packages_server_needs_its_permissions_allowed_and_its_files_unchanged() {
    let env = create_project();
    let server = json!({ "command": "${CLAUDE_PLUGIN_ROOT}/start", "env": { "TOKEN": "${TOKEN}", "DATA": "${CLAUDE_PLUGIN_DATA}" } });
    env.write("../kit/.mcp.json", json!({ "mcpServers": { "probe": server } }).to_string());
    env.write("../kit/start", "#!/bin/sh\nexec probe\n").chmod("../kit/start", 0o755);
    let allow_permissions = |permissions: &str| {
        env.write(
            "providerctl.toml",
            format!("{HARNESSES}[packages.kit]\npath = '../kit'\nallow = [{permissions}]"),
        );
        env.run("apply --yes")
    };
    allow_permissions("'credentials.read'").assert_exit_code(1).assert_contains("mcp.start");
    allow_permissions("'mcp.start'").assert_exit_code(1).assert_contains("credentials.read");
    env.run("mcp run probe").assert_exit_code(1).assert_contains("approved no server");

    allow_permissions("'mcp.start', 'credentials.read'").assert_success();
    let attempts = ["var TOKEN", "write $DATA/kept"];
    assert_eq!(
        run_probe(&env, env.build_command("mcp run probe").env("TOKEN", CANARY), &attempts),
        [CANARY, "granted"]
    );
    assert!(env.exists("~/.local/share/providerctl/data/kit/kept"));

    let run_server =
        || CommandOutput::capture(env.build_command("mcp run probe").env("TOKEN", CANARY));
    env.run_git("", "init -q");
    env.run_git("", "add .agents");
    env.write(".agents/packages/kit/node_modules/dep/index.js", "");
    run_server().assert_success();
    env.run_git("", "add .agents/packages/kit/node_modules");
    run_server().assert_exit_code(1).assert_contains("dep/index.js` is committed");
    env.run_git("", "rm -rq --cached .agents/packages/kit/node_modules");
    run_server().assert_success();

    let (script, moved_script) =
        (env.get_path(".agents/packages/kit/start"), env.get_path("start"));
    std::fs::rename(&script, &moved_script).unwrap();
    std::os::unix::fs::symlink(moved_script, script).unwrap();
    run_server().assert_exit_code(1).assert_contains("start` is committed");

    env.write(".agents/packages/kit/start", "#!/bin/sh\necho pulled\n");
    run_server().assert_exit_code(1).assert_contains("has changed").assert_not_contains("pulled");
}

#[test]
fn missing_secrets_and_programs_are_reported_on_stderr() {
    let env = create_project();
    approve_server(&env, "permissions = []\nsecrets = ['TOKEN', 'SECOND']");
    let output =
        CommandOutput::capture(env.build_command("mcp run probe").env("SECOND", "${SECOND}"))
            .assert_exit_code(1);
    assert_eq!(
        output
            .assert_contains("secret `TOKEN`")
            .assert_contains("secret `SECOND`")
            .assert_contains("no keyring is available")
            .stdout,
        ""
    );

    approve_server(&env, "permissions = []");
    env.delete("../bin/probe")
        .run("mcp run probe")
        .assert_exit_code(1)
        .assert_contains("cannot find the program `probe`");
    env.run("mcp run prob").assert_exit_code(1).assert_contains("did you mean `probe`?");
}

#[test]
fn secret_rejects_a_value_argument_and_reports_a_missing_keyring() {
    let env = test_env!();
    for args in [
        format!("secret set TOKEN {CANARY}"),
        format!("secret set TOKEN={CANARY}"),
        format!("secret set {CANARY}"),
    ] {
        env.run(&args).assert_exit_code(1).assert_not_contains(CANARY);
    }
    env.run("secret list")
        .assert_exit_code(1)
        .assert_contains("no keyring is available")
        .assert_contains("environment");
    let missing_bus = format!("unix:path={}", env.get_path("../no-bus").display());
    CommandOutput::capture(
        env.build_command("secret set TOKEN").env("DBUS_SESSION_BUS_ADDRESS", missing_bus),
    )
    .assert_exit_code(1)
    .assert_contains("no keyring is available");
}
