//! Tests the daemon with `socat`, systemd, another user and kernel limits. Requires root.

use std::os::unix::net::UnixStream;

use providerctl_tests::{
    CommandOutput, TestEnv,
    daemon::{Daemon, get_socket_path, wait_until},
    format_skill, test_env,
};
use serde_json::{Value, json};

fn create_project() -> TestEnv {
    let env = test_env!();
    env.write("providerctl.toml", "harnesses = [\"codex\"]\n[packages.team]\npath = \"../team\"\n");
    env.write("../team/pdf/SKILL.md", format_skill("pdf", "one"));
    env
}

#[test]
fn the_documented_example_works() {
    let doc = include_str!("../../docs/daemon.md");
    let (_, rest) = doc.split_once("```sh\n").unwrap();
    let (example, _) = rest.split_once("```").unwrap();
    let env = create_project();
    let _daemon = Daemon::start(&env);
    let output =
        CommandOutput::capture(env.build_program_command("sh").args(["-eu", "-c", example]))
            .assert_success();
    let response: Value = output.stdout.lines().last().unwrap().parse().unwrap();
    assert_eq!(response["result"]["generation"], 1);
    env.run("status --check").assert_success();
}

#[test]
fn systemd_accepts_the_unit_wherever_the_binary_is() {
    let env = test_env!();
    let binary = env.get_path("../100% $odd path/providerctl");
    env.write("../100% $odd path/providerctl", "").chmod("../100% $odd path/providerctl", 0o755);
    CommandOutput::capture(env.build_program_command("cp").arg(env.binary()).arg(&binary))
        .assert_success();
    // Stub `systemctl`, so that the temporary unit is not registered with the real systemd.
    env.write("../bin/systemctl", "#!/bin/sh\nexit 1\n").chmod("../bin/systemctl", 0o755);
    let mut install = env.build_program_command(binary);
    install.args(["daemon", "install"]).env("XDG_CACHE_HOME", env.get_path("../a \"b\" \\c %h"));
    CommandOutput::capture(&mut install).assert_success().assert_contains("could not be started");

    let mut verify = env.build_program_command("systemd-analyze");
    verify
        .args(["--user", "verify"])
        .arg(env.get_path("~/.config/systemd/user/providerctl.service"));
    assert_eq!(
        CommandOutput::capture(verify.env("XDG_RUNTIME_DIR", env.root())).assert_success().text(),
        ""
    );
}

#[test]
fn a_client_of_another_user_is_refused() {
    assert!(rustix::process::geteuid().is_root(), "only root bypasses the socket's permissions");
    let env = create_project().with_unprivileged_user();
    let daemon = Daemon::start(&env);
    let mut client = daemon.connect();
    assert_eq!(client.call_err("stop", json!({}))["code"], -32001);
    assert!(client.read_message().is_null());
    env.run("daemon status").assert_success();
}

#[test]
fn a_stalled_client_gets_an_error_and_is_disconnected() {
    let env = create_project();
    let daemon = Daemon::start(&env);
    let (silent_client, mut stalled_client, mut idle_client) =
        (daemon.connect(), daemon.connect(), daemon.connect());
    idle_client.call_ok("hello", json!({}));
    stalled_client.call_ok("hello", json!({}));
    stalled_client.write("{\"jsonrpc\"");
    for mut client in [silent_client, stalled_client] {
        assert_eq!(client.read_response()["error"]["code"], -32600);
        assert!(client.read_message().is_null());
    }
    idle_client.call_ok("hello", json!({}));
}

#[test]
fn clients_beyond_the_limit_are_refused_until_a_connection_closes() {
    let env = create_project();
    let daemon = Daemon::start(&env);
    let connections: Vec<_> =
        (0..256).map(|_| UnixStream::connect(get_socket_path(&env)).unwrap()).collect();
    assert_eq!(daemon.connect().call_err("hello", json!({}))["code"], -32001);
    drop(connections);
    wait_until("a connection is accepted", || env.run("daemon status").code == Some(0));
}

#[test]
fn at_the_inotify_limit_the_daemon_warns_and_polls() {
    for limit in ["max_inotify_watches", "max_inotify_instances"] {
        let env = create_project();
        // The limit applies only to the new user namespace.
        let script = format!("echo 0 > /proc/sys/user/{limit} && exec providerctl daemon run");
        let mut command = env.build_program_command("unshare");
        let daemon = Daemon::spawn(&env, command.args(["--map-root-user", "sh", "-c", &script]));
        env.run("watch --auto-apply").assert_success().assert_contains("watch limit is reached");
        let mut events = daemon.subscribe();
        events.wait_for_event("polling");
        env.write("../team/pdf/SKILL.md", format_skill("pdf", "two"));
        events.wait_for_event("applied");
        assert_eq!(env.read(".agents/skills/pdf/SKILL.md"), format_skill("pdf", "two"));
    }
}
