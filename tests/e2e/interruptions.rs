//! Tests of signals, provider crashes and file edits during an apply.

use std::{
    fs,
    os::unix::process::CommandExt,
    process::{Child, Stdio},
};

use providerctl_tests::{CommandOutput, daemon::wait_until, test_env};
use rustix::process::{Pid, Signal, kill_process};

use crate::{crashes::list_provider_pids, scenario::Scenario};

/// Spawns `args` with a sleep at the fail point `point`, and waits for the state file `file`.
fn spawn_paused_command(scenario: &Scenario, args: &str, point: &str, file: &str) -> Child {
    let mut command = scenario.build_command(args);
    command.env("FAILPOINTS", format!("{point}=1*sleep(700)")).process_group(0);
    let host = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the apply reached its fail point", || {
        scenario.list_state_dirs().iter().any(|dir| dir.join(file).exists())
    });
    host
}

#[test]
fn ctrl_c_aborts_before_the_commit_point_and_commits_after_it() {
    for (point, marker, code) in
        [("host.packed", "preparing", 1), ("host.commit-point", "committing", 0)]
    {
        let scenario = Scenario::new(test_env!(), false);
        let host = spawn_paused_command(&scenario, &scenario.build_add_args(), point, marker);
        rustix::process::kill_process_group(Pid::from_child(&host), Signal::INT).unwrap();
        CommandOutput::from(host.wait_with_output().unwrap()).assert_exit_code(code);
        assert_eq!(scenario.snapshot_tree().0.is_empty(), code == 1);
        scenario.run("recover").assert_success().assert_contains("nothing to recover");
    }
}

#[test]
fn providers_killed_while_idle_are_restarted() {
    let scenario = Scenario::new(test_env!(), false);
    let host = spawn_paused_command(
        &scenario,
        &scenario.build_add_args(),
        "host.commit-point",
        "committing",
    );
    let providers = list_provider_pids(&host);
    assert!(providers.len() > 1);
    providers.into_iter().for_each(|provider| kill_process(provider, Signal::KILL).unwrap());
    CommandOutput::from(host.wait_with_output().unwrap()).assert_success();
    scenario.run("status --check").assert_success();

    // Stopping a service terminates all its processes.
    let before = scenario.snapshot_tree();
    scenario.write_package("two");
    let host = spawn_paused_command(&scenario, "apply --yes", "host.staged", "preparing");
    wait_until("a provider has staged", || {
        scenario.get_path("").read_dir().unwrap().any(|entry| {
            entry.unwrap().file_name().as_encoded_bytes().starts_with(b".providerctl-")
        })
    });
    for process in [Pid::from_child(&host)].into_iter().chain(list_provider_pids(&host)) {
        // A provider may already have exited after the first failure.
        _ = kill_process(process, Signal::TERM);
    }
    CommandOutput::from(host.wait_with_output().unwrap())
        .assert_exit_code(1)
        .assert_not_contains("recover");
    scenario.snapshot_tree().assert_equals(&before);
}

#[test]
fn an_edit_after_planning_is_a_conflict_in_the_next_plan() {
    let scenario = Scenario::new(test_env!(), false);
    let host =
        spawn_paused_command(&scenario, &scenario.build_add_args(), "host.packed", "preparing");
    let before = scenario.write(".claude/commands/ship.md", "mine").snapshot_tree();
    CommandOutput::from(host.wait_with_output().unwrap())
        .assert_exit_code(1)
        .assert_contains("replanning\n")
        .assert_contains("--on-conflict");
    scenario.snapshot_tree().assert_equals(&before);
}

#[test]
fn an_apply_can_be_abandoned_when_a_provider_cannot_be_set_up() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.run_with_crash(&scenario.build_add_args(), "host.commit-point");
    let job_dir = scenario.get_state_dir().join("job-0");
    fs::remove_dir_all(&job_dir).and_then(|()| fs::write(&job_dir, "")).unwrap();
    scenario.run("recover").assert_exit_code(1).assert_contains("--abandon");
    scenario.run("recover --abandon").assert_exit_code(4);
    scenario.run("recover").assert_success().assert_contains("nothing to recover");
}
