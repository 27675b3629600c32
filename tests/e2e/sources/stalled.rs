//! Tests that a stalled fetch times out, holds no lock and leaves no orphan process.

use std::process::{Child, Stdio};

use providerctl_tests::{
    CommandOutput, TestEnv,
    daemon::{Daemon, send_signal, wait_until},
};

use crate::mcp::relay::wait_for_exit;
use rustix::process::Signal;

use super::{INSTALLED_SKILL, create_project, publish_skill, write_script};

/// Shell script that records its process id, ignores SIGTERM and never responds.
const STALL_SCRIPT: &str =
    "trap '' TERM; echo $$ > \"$HOME/pid.tmp\"; mv \"$HOME/pid.tmp\" \"$HOME/pid\"
exec sleep 600";

/// Creates a project whose `ssh` runs `script`, and returns it with an SSH repository URL.
fn create_remote(script: &str) -> (TestEnv, String) {
    let env = create_project();
    let url = publish_skill(&env, "one").replace("file://", "ssh://remote.invalid");
    env.write("~/.gitconfig", "[ssh]\nvariant = simple\n");
    write_script(&env, "ssh", script);
    (env, url)
}

fn wait_for_stall(env: &TestEnv) {
    wait_until("the fetch stalls", || env.exists("~/pid"));
}

fn wait_for_stalled_process_exit(env: &TestEnv) {
    wait_for_exit(&env.read("~/pid").trim().parse().unwrap());
}

fn spawn_command(env: &TestEnv, args: &str) -> Child {
    env.build_command(args).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Asserts that `child` exits successfully. Times out if `child` blocks on a lock.
#[track_caller]
fn wait_for_success(mut child: Child) {
    wait_until("the command exits", || child.try_wait().unwrap().is_some());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn run_add_with_timeout(env: &TestEnv, source: &str, timeout: &str) -> CommandOutput {
    let mut add = env.build_command(&format!("add {source} --yes"));
    CommandOutput::capture(add.env("PROVIDERCTL_FETCH_TIMEOUT", timeout))
}

#[test]
fn git_and_npm_time_out() {
    let (env, url) = create_remote(STALL_SCRIPT);
    write_script(&env, "npm", STALL_SCRIPT);
    for source in [url.as_str(), "npm:pdf"] {
        run_add_with_timeout(&env, source, "1")
            .assert_exit_code(1)
            .assert_contains("no data for 1 s");
        wait_for_stalled_process_exit(&env);
    }
    run_add_with_timeout(&env, &url, "soon")
        .assert_exit_code(1)
        .assert_contains("number of seconds");
}

#[test]
fn slow_transfer_with_progress_does_not_time_out() {
    let (env, url) =
        create_remote("for i in $(seq 20); do echo . >&2; sleep 0.2; done; exec sh -c \"$2\"");
    run_add_with_timeout(&env, &url, "2").assert_success();
    assert!(env.exists(INSTALLED_SKILL));
}

#[test]
fn signal_leaves_no_orphan_process() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let (env, url) = create_remote(STALL_SCRIPT);
        let mut add = spawn_command(&env, &format!("add {url} --yes"));
        wait_for_stall(&env);
        send_signal(&add, signal);
        add.wait().unwrap();
        wait_for_stalled_process_exit(&env);
    }
}

#[test]
fn daemon_fetch_does_not_block_remove_and_ends_with_the_daemon() {
    let (env, url) = create_remote("exec sh -c \"$2\"");
    env.run(&format!("add {url} --yes")).assert_success();
    write_script(&env, "ssh", STALL_SCRIPT);
    env.delete("../cache").delete(".claude");
    env.run("watch --auto-apply").assert_success();
    let daemon = Daemon::spawn(
        &env,
        env.build_command("daemon run").env("PROVIDERCTL_FETCH_TIMEOUT", "600"),
    );
    wait_for_stall(&env);
    wait_for_success(spawn_command(&env, "remove repo --yes"));
    env.run("daemon stop").assert_success();
    daemon.wait();
    wait_for_stalled_process_exit(&env);
}

#[test]
fn apply_that_commits_during_a_fetch_is_not_lost() {
    let (env, url) = create_remote(
        "touch \"$HOME/pid\"; while [ -e \"$HOME/pause\" ]; do sleep 0.05; done; exec sh -c \"$2\"",
    );
    env.write("../local/commands/go.md", "Go.\n").run("apply --yes").assert_success();
    env.write("~/pause", "");
    let add = spawn_command(&env, &format!("add {url} --yes"));
    wait_for_stall(&env);
    wait_for_success(spawn_command(&env, "add ../local --yes"));
    env.delete("~/pause");
    wait_for_success(add);
    assert!(env.exists(INSTALLED_SKILL) && env.exists(".claude/commands/go.md"));
    env.run("status --check").assert_success();
}
