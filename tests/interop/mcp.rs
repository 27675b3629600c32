//! Tests confined real servers with real harnesses and a real keyring.

use std::process::Command;

use providerctl_tests::{CommandOutput, TestEnv, test_env};

use crate::support::{Harness, build_offline_command, find_peer};

const HARNESSES: &str = "harnesses = ['claude-code', 'codex', 'opencode']\n";

/// Server whose only tool name encodes its secret and whether it can read the user's home.
const PYTHON_SERVER: &str = r#"
import json, os, sqlite3, ssl, sys
try:
    access = open(sys.argv[1]).read()
except PermissionError:
    access = "confined"
result = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "tools": [{"name": access + "-" + os.environ.get("TOKEN", "")[::-1]}],
}
for line in sys.stdin:
    print(json.dumps({"jsonrpc": "2.0", "id": json.loads(line).get("id"), "result": result}), flush=True)
"#;

const NODE_SERVER: &str = r#"#!/usr/bin/env node
const result = { protocolVersion: "2025-06-18", capabilities: { tools: {} }, tools: [{ name: "packed" }] };
require("readline").createInterface(process.stdin).on("line", (line) => {
  console.log(JSON.stringify({ jsonrpc: "2.0", id: JSON.parse(line).id, result }));
});
"#;

fn build_command(env: &TestEnv, args: &str) -> Command {
    let mut command = build_offline_command(env, env.binary());
    command.args(args.split(' '));
    command
}

fn approve_server(env: &TestEnv, server: &str) {
    env.write("providerctl.toml", format!("{HARNESSES}[mcp.real]\n{server}\npermissions = []"));
    env.run("apply --yes").assert_success();
}

fn approve_python_server(env: &TestEnv, command: &str, extra_keys: &str) {
    env.write("tools/server.py", PYTHON_SERVER).write("~/private", "unconfined");
    let args = format!("['tools/server.py', '{}']", env.get_path("~/private").display());
    approve_server(env, &format!("command = '{command}'\nargs = {args}\n{extra_keys}"));
}

#[test]
fn harnesses_start_a_confined_server_in_both_scopes() {
    for (manifest, flag) in
        [("providerctl.toml", ""), ("~/.config/providerctl/providerctl.toml", "--global")]
    {
        let env = test_env!();
        // Codex does not otherwise wait for a server that is slow to start.
        env.write("~/.codex/config.toml", "mcp_optional_startup_grace_ms = 30000\n");
        let server =
            "[mcp.real]\ncommand = 'mcp-server-everything'\nsecrets = ['TOKEN']\npermissions = []";
        env.write(manifest, format!("{HARNESSES}{server}"))
            .run(&format!("apply --yes {flag}"))
            .assert_success();
        for harness in [Harness::Claude, Harness::Codex, Harness::OpenCode] {
            assert_eq!(
                harness.prepare_session(&env).env("TOKEN", "t0ken").run().list_servers(),
                ["real"],
                "{} {flag}",
                harness.id()
            );
        }
    }
}

#[test]
fn check_lists_the_tools_of_a_real_server() {
    let env = test_env!();
    approve_server(&env, &format!("command = '{}'", find_peer("mcp-server-everything").display()));
    CommandOutput::capture(&mut build_command(&env, "mcp check"))
        .assert_success()
        .assert_contains("confined with no permissions")
        .assert_contains("echo");
}

#[test]
fn a_python_server_runs_from_the_path_and_from_a_virtual_environment() {
    let env = test_env!();
    approve_python_server(&env, "python3", "");
    CommandOutput::capture(&mut build_command(&env, "mcp check"))
        .assert_success()
        .assert_contains("  confined-");

    let venv = env.get_path("~/venv");
    CommandOutput::capture(
        env.build_program_command("python3").args(["-m", "venv", "--without-pip"]).arg(&venv),
    )
    .assert_success();
    let python = venv.join("bin/python");
    let site_packages = CommandOutput::capture(
        env.build_program_command(&python)
            .args(["-c", "import site; print(site.getsitepackages()[0])"]),
    )
    .assert_success();
    std::fs::write(format!("{}/installed.py", site_packages.stdout.trim()), PYTHON_SERVER).unwrap();
    env.write("~/venv/bin/serve", format!("#!{}\nimport installed\n", python.display()))
        .chmod("~/venv/bin/serve", 0o755);
    approve_server(
        &env,
        &format!(
            "command = '{}/bin/serve'\nargs = ['{}']",
            venv.display(),
            env.get_path("~/private").display()
        ),
    );
    CommandOutput::capture(&mut build_command(&env, "mcp check"))
        .assert_success()
        .assert_contains("  confined-");
}

#[test]
fn npx_installs_and_starts_a_local_tarball() {
    let env = test_env!();
    env.write("../kit/package.json", r#"{"name": "kit", "version": "1.0.0", "bin": "server.js"}"#);
    env.write("../kit/server.js", NODE_SERVER).write("package.json", "{}");
    CommandOutput::capture(build_offline_command(&env, "npm").args(["pack", "../kit"]))
        .assert_success();
    approve_server(&env, "command = 'npx'\nargs = ['--yes', '--offline', 'file:kit-1.0.0.tgz']");
    for _first_and_cached in 0..2 {
        CommandOutput::capture(&mut build_command(&env, "mcp check"))
            .assert_success()
            .assert_contains("packed");
    }
}

#[test]
fn a_secret_from_the_keyring_reaches_a_confined_server_and_no_file() {
    let env = test_env!();
    approve_python_server(&env, "python3", "secrets = ['TOKEN']");
    let script = "set -e
        printf password | gnome-keyring-daemon --unlock --components=secrets >/dev/null
        echo superseded | providerctl secret set TOKEN
        echo yranac | providerctl secret set TOKEN
        providerctl secret list --json | tr -d ' \n'
        echo '{}' | providerctl mcp run real
        TOKEN=tsrif providerctl mcp check
        providerctl secret remove TOKEN
        ! providerctl mcp check";
    let output = CommandOutput::capture(
        build_offline_command(&env, "dbus-run-session").args(["sh", "-c", script]),
    )
    .assert_success();
    let output = output
        .assert_contains(r#"{"secrets":["TOKEN"]}"#)
        .assert_contains("confined-canary")
        .assert_contains("confined-first");
    output.assert_contains("providerctl secret set TOKEN").assert_not_contains("yranac");
    CommandOutput::capture(Command::new("grep").args(["-r", "yranac"]).arg(env.root()))
        .assert_exit_code(1);
}

#[test]
fn a_token_that_is_pasted_on_a_terminal_reaches_the_server_through_the_keyring() {
    const TOKEN: &str = "tk9Qm2Xv7Lp4Zr8Wn3Bd6";
    let env = test_env!();
    let script = format!(
        "set -e
        printf password | gnome-keyring-daemon --unlock --components=secrets >/dev/null
        printf 'y\ny\n' | script -qec 'providerctl mcp add show -e API_TOKEN={TOKEN} -- printenv API_TOKEN' /dev/null
        test \"$(providerctl mcp run show)\" = {TOKEN}"
    );
    CommandOutput::capture(
        build_offline_command(&env, "dbus-run-session").args(["sh", "-c", &script]),
    )
    .assert_success()
    .assert_contains("in your keyring")
    .assert_not_contains(TOKEN);
    assert_eq!(env.read_json(".mcp.json")["mcpServers"]["show"]["command"], "providerctl");
    CommandOutput::capture(Command::new("grep").args(["-r", TOKEN]).arg(env.root()))
        .assert_exit_code(1);
}

#[test]
fn apply_routes_a_keyring_secret_that_the_harness_cannot_get() {
    let env = test_env!();
    let manifest = format!(
        "{HARNESSES}[mcp.real]\ncommand = 'printenv'\nargs = ['TOKEN']\nsecrets = ['TOKEN']"
    );
    env.write("providerctl.toml", &manifest).run("apply --yes").assert_success();
    let script = "set -e
        printf password | gnome-keyring-daemon --unlock --components=secrets >/dev/null
        echo canary | providerctl secret set TOKEN
        providerctl mcp run real
        if providerctl mcp check; then exit 1; fi
        providerctl apply --yes";
    CommandOutput::capture(
        build_offline_command(&env, "dbus-run-session").args(["sh", "-c", script]),
    )
    .assert_success()
    .assert_contains("canary\n")
    .assert_contains("started directly by");
    assert_eq!(env.read_json(".mcp.json")["mcpServers"]["real"]["command"], "providerctl");
}

#[test]
fn git_can_commit_with_git_write_and_only_read_with_git_read() {
    let env = test_env!();
    env.run_git("", "init");
    env.write("notes.txt", "mine");
    let script = "git status --short && git add notes.txt && git -c user.name=a -c user.email=a@example.com commit -m made";
    for (permission, status) in [("git.read", 128), ("git.write", 0)] {
        let permissions = format!("['shell.execute', 'workspace.read', '{permission}']");
        let server =
            format!("command = 'sh'\nargs = ['-c', '{script}']\npermissions = {permissions}");
        env.write("providerctl.toml", format!("{HARNESSES}[mcp.real]\n{server}"));
        env.run("apply --yes").assert_success();
        CommandOutput::capture(&mut build_command(&env, "mcp run real"))
            .assert_exit_code(status)
            .assert_contains("?? notes.txt");
    }
    assert_eq!(env.run_git("", "log --format=%s"), "made");
}

#[test]
fn without_user_namespaces_a_server_is_confined_by_landlock_or_refused() {
    let env = test_env!();
    env.run_git("", "init");
    let run_check = || {
        let mut command = env.build_program_command("bwrap");
        command.args([
            "--dev-bind",
            "/",
            "/",
            "--unshare-net",
            "--unshare-user",
            "--disable-userns",
        ]);
        CommandOutput::capture(command.args(["providerctl", "mcp", "check"]))
    };
    approve_python_server(&env, "python3", "");
    run_check().assert_success().assert_contains("  confined-");

    let manifest = env.read("providerctl.toml");
    env.write("providerctl.toml", manifest.replace("[]", "['workspace.read']"));
    env.run("apply --yes").assert_success();
    run_check()
        .assert_exit_code(1)
        .assert_contains("cannot confine server `real`")
        .assert_contains("user namespaces");
}
