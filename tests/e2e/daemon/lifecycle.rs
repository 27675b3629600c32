//! Tests of daemon startup, shutdown, crashes, upgrades and recovery at startup.

use std::{
    fs::{self, File},
    os::unix::{fs::PermissionsExt, net::UnixStream},
    process::Command,
};

use providerctl_tests::{
    CommandOutput, KILLED_EXIT_CODE, TestEnv,
    daemon::{Connection, Daemon, get_socket_path, send_signal, wait_until},
    test_env,
};
use rustix::process::Signal;
use serde_json::json;

use super::{create_applied_project, create_project, has_skill, spawn_with_fail_points};

/// Guard that stops the background daemon of `daemon start` when dropped.
struct StopGuard<'a>(&'a TestEnv);

impl Drop for StopGuard<'_> {
    fn drop(&mut self) {
        self.0.run("daemon stop");
    }
}

#[test]
fn a_single_daemon_starts_and_stops_despite_a_stale_socket() {
    let env = test_env!();
    drop(Daemon::start(&env));
    assert!(get_socket_path(&env).exists());
    env.chmod("../state/providerctl/run", 0o755);
    env.run("daemon status").assert_exit_code(1).assert_contains("not running");
    env.run("events").assert_exit_code(1).assert_contains("providerctl daemon start");

    let _guard = StopGuard(&env);
    let pid = env.run("daemon start --json").assert_success().parse_json()["pid"].clone();
    assert_eq!(env.run("daemon start --json").assert_success().parse_json()["pid"], pid);
    assert_eq!(env.run("daemon status --json").assert_success().parse_json()["pid"], pid);
    env.run("daemon run").assert_exit_code(1).assert_contains("already running");
    let mode = env.get_path("../state/providerctl/run").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o700);

    env.run("daemon stop").assert_success().assert_contains("stopped");
    assert!(!get_socket_path(&env).exists());
    env.run("daemon stop").assert_success().assert_contains("not running");
}

#[test]
fn a_long_runtime_path_works_and_deleting_it_stops_the_daemon() {
    let env = test_env!();
    let runtime_dir = env.get_path(&format!("../{}", "deep".repeat(40)));
    let run_command =
        |args| CommandOutput::capture(env.build_command(args).env("XDG_RUNTIME_DIR", &runtime_dir));
    let mut daemon =
        env.build_command("daemon run").env("XDG_RUNTIME_DIR", &runtime_dir).spawn().unwrap();
    wait_until("the daemon responds", || run_command("daemon status").code == Some(0));
    fs::remove_dir_all(&runtime_dir).unwrap();
    assert_eq!(daemon.wait().unwrap().code(), Some(0));

    fs::write(&runtime_dir, "").unwrap();
    run_command("daemon start").assert_exit_code(1).assert_contains("cannot create");
}

#[test]
fn sigterm_lets_an_apply_past_its_commit_point_finish() {
    let env = create_project();
    let daemon = spawn_with_fail_points(&env, "host.commit-point=sleep(300)");
    let (mut client, mut events) = (daemon.connect(), daemon.subscribe());
    let apply_params = client.prepare_apply(&env.get_path(""));
    client.send("apply", apply_params).wait_for_notification("step", "committing");
    send_signal(daemon.process(), Signal::TERM);
    assert_eq!(client.read_response()["result"]["generation"], 1);
    events.wait_for_event("stopping");
    assert_eq!(daemon.wait(), Some(0));
    env.run("status --check").assert_success();
}

#[test]
fn a_restart_after_kill_9_mid_apply_leaves_the_old_tree_or_the_new() {
    for (point, step) in [("host.prepared", "preparing"), ("host.commit-point", "committing")] {
        let env = create_project();
        let before = env.snapshot_tree();
        let daemon = spawn_with_fail_points(&env, &format!("{point}=sleep(200)"));
        let mut client = daemon.connect();
        let apply_params = client.prepare_apply(&env.get_path(""));
        client.send("apply", apply_params).wait_for_notification("step", step);
        drop(daemon);

        let daemon = Daemon::start(&env);
        let get_status =
            || daemon.connect().call_ok("status", json!({ "workspace": env.get_path("") }));
        wait_until("the apply is recovered", || get_status()["interrupted"] == false);
        if env.snapshot_tree() != before {
            env.run("status --check").assert_success();
        }
    }
}

#[test]
fn startup_recovers_interrupted_applies_in_unwatched_workspaces() {
    for (point, is_committed) in
        [("host.intended", false), ("host.prepared", false), ("host.commit-point", true)]
    {
        let env = create_project();
        let before = env.snapshot_tree();
        env.run_with_crash("apply --yes", point).assert_exit_code(KILLED_EXIT_CODE);

        let _daemon = Daemon::start(&env);
        let read_log = || fs::read_to_string(env.get_path("../state/providerctl/daemon.log"));
        wait_until("recovery is logged", || read_log().is_ok_and(|log| log.contains("recovered")));
        if is_committed {
            env.run("status --check").assert_success();
        } else {
            env.snapshot_tree().assert_equals(&before);
        }
    }
}

#[test]
fn startup_repairs_a_torn_file_in_an_overridden_harness_home() {
    let env = create_project();
    let mut add = env.build_command("add --global --yes");
    env.write("~/.config/providerctl/providerctl.toml", "harnesses = [\"claude-code\"]\n");
    CommandOutput::capture(
        add.arg(env.get_path("../team")).env("CLAUDE_CONFIG_DIR", env.get_path("~/moved")),
    )
    .assert_success();
    let path = "~/moved/skills/a/SKILL.md";
    let (expected, mtime) = (env.read(path), env.get_path(path).metadata().unwrap().modified());
    File::create(env.get_path(path)).unwrap().set_modified(mtime.unwrap()).unwrap();

    let _daemon = spawn_with_fail_points(&env, "machine.boot-id=return(another)");
    wait_until("the file is repaired", || env.read(path) == expected);
}

#[test]
fn a_deleted_workspace_is_not_listed_or_recreated() {
    let env = create_applied_project();
    env.write_skill("a", "two");
    env.run_with_crash("apply --yes", "host.commit-point").assert_exit_code(KILLED_EXIT_CODE);
    env.delete("");
    let daemon = Daemon::spawn(&env, env.build_command("daemon run").current_dir(env.root()));
    assert_eq!(daemon.connect().call_ok("workspaces", json!({}))["workspaces"], json!([]));
    send_signal(daemon.process(), Signal::TERM);
    assert_eq!(daemon.wait(), Some(0));
    assert!(!env.exists("") && env.get_state_dir().exists());
}

#[test]
fn the_daemon_execs_its_replacement_and_is_not_used_by_another_build() {
    let env = create_project();
    let (installed_binary, new_binary) =
        (env.get_path("../bin/installed"), env.get_path("../bin/download"));
    CommandOutput::capture(Command::new("cp").arg(env.binary()).arg(&installed_binary))
        .assert_success();
    env.write("policy.toml", "allowed-sources = []");
    env.write(
        "../other/providerctl.toml",
        "harnesses = ['codex']\n[packages.a]\npath = '../project'",
    );
    let args = ["daemon", "run", "--policy", "policy.toml"];
    let daemon = Daemon::spawn(&env, env.build_program_command(&installed_binary).args(args));
    let mut events = daemon.subscribe();
    env.run("daemon status").assert_success().assert_contains("different build");
    env.run("apply --yes").assert_success();
    assert!(has_skill(&env, "a", "one"));

    std::os::unix::fs::symlink(env.binary(), &new_binary).unwrap();
    fs::rename(new_binary, installed_binary).unwrap();
    assert_eq!(events.read_message()["params"]["kind"], "stopping");
    wait_until("the daemon restarts", || UnixStream::connect(get_socket_path(&env)).is_ok());
    let hello = Connection::open(&get_socket_path(&env)).call_ok("hello", json!({}));
    assert_eq!(hello["pid"], daemon.process().id());
    env.run("daemon status").assert_success().assert_not_contains("different build");
    let error = daemon.connect().call_err("plan", json!({ "workspace": env.get_path("../other") }));
    assert!(error.to_string().contains("policy"), "{error}");
}

#[test]
fn the_log_is_bounded() {
    let env = test_env!();
    env.write("../state/providerctl/daemon.log", "x".repeat(512 * 1024));
    Daemon::start(&env).connect().call_ok("hello", json!({}));
    assert!(env.read("../state/providerctl/daemon.log").len() < 1024);
    assert!(env.exists("../state/providerctl/daemon.log.old"));
}

#[test]
fn the_unit_is_installed_started_and_removed() {
    let env = test_env!();
    let before = env.snapshot_tree();
    env.write("../bin/systemctl", "#!/bin/sh\necho \"$@\" >> \"$HOME/../calls\"\n");
    env.chmod("../bin/systemctl", 0o755);
    env.run("daemon install").assert_success().assert_contains("installed and started");
    let unit_path = "~/.config/systemd/user/providerctl.service";
    assert!(env.read(unit_path).contains("\" daemon run\n"));
    assert!(env.exists("~/.config/systemd/user/default.target.wants/providerctl.service"));
    assert_eq!(env.read("../calls"), "--user daemon-reload\n--user start providerctl.service\n");

    env.run("daemon uninstall").assert_success().assert_contains("removed");
    assert!(env.snapshot_tree().diff_paths(&before).iter().all(|path| env.get_path(path).is_dir()));
    env.write(unit_path, "[Service]\n");
    env.run("daemon install").assert_exit_code(1).assert_contains("not written by providerctl");
    env.run("daemon uninstall").assert_exit_code(1);
    assert_eq!(env.read(unit_path), "[Service]\n");
}
