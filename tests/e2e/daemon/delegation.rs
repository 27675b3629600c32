//! Tests that the CLI applies identically with and without a daemon.

use std::{os::unix::fs::PermissionsExt, process::Stdio};

use providerctl_tests::{
    CommandOutput, TestEnv,
    daemon::{Daemon, send_signal, wait_until},
};
use rustix::process::Signal;

use super::{
    MANIFEST, SERVER, block_applies, create_applied_project, create_project, has_skill,
    spawn_with_fail_points,
};

fn run_scenario(env: &TestEnv) -> Vec<(Option<i32>, String)> {
    let run_with_umask = |args: &str| {
        let script = format!("umask 027; exec providerctl {args}");
        let output = CommandOutput::capture(env.build_program_command("sh").args(["-c", &script]));
        (output.code, output.text().replace(env.root().to_str().unwrap(), ""))
    };
    env.write("providerctl.toml", format!("{MANIFEST}{SERVER}"));
    let mut results = vec![run_with_umask("apply --yes"), run_with_umask("apply --yes")];
    env.write(".claude/skills/a/SKILL.md", "mine");
    results.extend(
        ["apply --yes", "apply --yes --json --on-conflict overwrite", "undo --yes"]
            .map(run_with_umask),
    );
    results
}

#[test]
fn output_status_and_files_are_the_same() {
    let (direct_env, delegated_env) = (create_project(), create_project());
    let daemon = Daemon::start(&delegated_env);
    let mut events = daemon.subscribe();
    assert_eq!(run_scenario(&delegated_env), run_scenario(&direct_env));
    delegated_env.snapshot_tree().assert_equals(&direct_env.snapshot_tree());
    let mode = delegated_env
        .get_path(".agents/skills/b/SKILL.md")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o640);
    for generation in 1..=3 {
        assert_eq!(events.wait_for_event("applied")["outcome"]["generation"], generation);
    }
    assert_eq!(
        delegated_env.get_path("../state/providerctl/run/plans").read_dir().unwrap().count(),
        0
    );
}

/// Starts an apply of an edit, and returns once a daemon worker has been spawned for it.
fn spawn_delegated_apply(env: &TestEnv, daemon: &Daemon) -> std::process::Child {
    env.write_skill("a", "two");
    let mut command = env.build_command("apply --yes");
    let cli = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let children_path = format!("/proc/{0}/task/{0}/children", daemon.process().id());
    wait_until("a worker starts", || !std::fs::read_to_string(&children_path).unwrap().is_empty());
    cli
}

#[test]
fn ctrl_c_cancels_the_daemons_job() {
    let env = create_applied_project();
    let (before, daemon, _lock) = (env.snapshot_tree(), Daemon::start(&env), block_applies(&env));
    let cli = spawn_delegated_apply(&env, &daemon);
    send_signal(&cli, Signal::INT);
    CommandOutput::from(cli.wait_with_output().unwrap())
        .assert_exit_code(1)
        .assert_contains("nothing was changed");
    env.snapshot_tree().assert_equals(&before);
}

#[test]
fn the_cli_applies_directly_if_a_stopping_daemon_cancels_the_job() {
    let env = create_applied_project();
    let (daemon, lock) = (Daemon::start(&env), block_applies(&env));
    let cli = spawn_delegated_apply(&env, &daemon);
    send_signal(daemon.process(), Signal::TERM);
    assert_eq!(daemon.wait(), Some(0));
    drop(lock);
    CommandOutput::from(cli.wait_with_output().unwrap())
        .assert_success()
        .assert_contains("generation 2");
    assert!(has_skill(&env, "a", "two"));
}

#[test]
fn a_worker_crash_is_reported_and_the_daemon_keeps_running() {
    let env = create_project();
    let _daemon = spawn_with_fail_points(&env, "host.prepared=panic");
    env.run("apply --yes")
        .assert_exit_code(1)
        .assert_contains("exited without a result")
        .assert_contains("providerctl recover");
    env.run("daemon status").assert_success();
    env.run("recover").assert_success().assert_contains("rolled back");
}
