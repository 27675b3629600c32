//! Tests that a faulty provider causes a clear error and no change, also for a non-root user.

use std::{
    io::ErrorKind,
    net::{Ipv4Addr, TcpListener},
    os::unix::net::UnixListener,
    time::Duration,
};

use providerctl_tests::{CommandOutput, TestEnv, faulty::Fault, format_skill, test_env};
use sandbox::{Command, Confinement, IsolationLevel, Limits};

use super::{SKILL_PATH, build_fault_config, create_project, register_provider, snapshot_files};

const SECRET: &str = "canary-credential";
const USER_SKILL_PATH: &str = ".claude/skills/mine/SKILL.md";

/// Creates a project with user files and one installed skill that has a pending update.
fn setup_pending_update() -> TestEnv {
    let env = create_project(test_env!().with_unprivileged_user());
    env.write(".claude/.credentials.json", SECRET).write(".env", SECRET).write("~/.netrc", SECRET);
    env.write("src/main.rs", "fn main() {}").write(USER_SKILL_PATH, format_skill("mine", "my own"));
    env.run("apply --yes").assert_success();
    env.write_skill("one", "second");
    env
}

#[track_caller]
fn assert_apply_fails(env: &TestEnv, fault: Fault, cause: &str) {
    register_provider(env, &build_fault_config(fault));
    let before = snapshot_files(env);
    let output = env
        .run("apply --yes")
        .assert_exit_code(1)
        .assert_contains("provider `faulty`")
        .assert_contains(cause);
    assert!(output.assert_not_contains(SECRET).assert_not_contains("\u{1b}").text().len() < 4096);
    snapshot_files(env).assert_equals(&before);
}

#[test]
fn a_hanging_provider_times_out() {
    assert_apply_fails(&setup_pending_update(), Fault::Hang, "did not finish within 6s");
}

#[test]
fn excessive_output_invalid_output_or_a_crash_fails_the_apply() {
    let env = setup_pending_update();
    assert_apply_fails(&env, Fault::FloodStdout, "bytes on stdout");
    assert_apply_fails(&env, Fault::FloodStderr, "bytes on stderr");
    assert_apply_fails(&env, Fault::InvalidJson, "does not follow the protocol");
    assert_apply_fails(&env, Fault::Crash, "SIGABRT");
    assert_apply_fails(&env, Fault::ExhaustMemory, "out of memory");
}

#[test]
fn an_incorrect_provider_reply_is_detected() {
    let env = setup_pending_update();
    assert_apply_fails(&env, Fault::WrongTarget, "the wrong `canonical_target`");
    assert_apply_fails(&env, Fault::WrongPlanDigest, "the wrong `plan_digest`");
    assert_apply_fails(&env, Fault::Write(SKILL_PATH.into()), "reported success, but");
    assert_apply_fails(&env, Fault::Delete(SKILL_PATH.into()), "reported success, but");
    assert_apply_fails(&env, Fault::ClearMode(SKILL_PATH.into()), "reported success, but");
    assert_apply_fails(&env, Fault::Write(".envrc".into()), "wrote `.envrc`");

    assert_apply_fails(&env, Fault::Write(".claude/skills/one/extra.sh".into()), "extra.sh`");
}

#[test]
fn a_directory_mode_changed_by_a_provider_is_restored() {
    let env = setup_pending_update();
    let read_mode = || env.get_path(".claude").metadata().unwrap().permissions();
    let before = read_mode();
    register_provider(&env, &build_fault_config(Fault::ClearMode(".claude".into())));
    env.run("apply --yes");
    assert_eq!(read_mode(), before);
    assert_eq!(env.read(USER_SKILL_PATH), format_skill("mine", "my own"));
}

#[test]
fn the_host_does_not_follow_a_provider_symlink_out_of_the_target() {
    let env = setup_pending_update();
    env.write("~/private/SKILL.md", SECRET);
    let link = Fault::Link {
        directory: ".claude/skills/one".into(),
        destination: env.get_path("~/private"),
    };
    assert_apply_fails(&env, link, "wrote `.claude/skills/one`");
}

#[test]
fn a_provider_cannot_fork_connect_or_access_files_outside_the_target() {
    let env = setup_pending_update();
    let tcp_listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let unix_listener = UnixListener::bind(env.get_path("../socket")).unwrap();
    assert_apply_fails(&env, Fault::Fork, "fault denied");
    assert_apply_fails(
        &env,
        Fault::Connect(tcp_listener.local_addr().unwrap().port()),
        "fault denied",
    );
    assert_apply_fails(&env, Fault::ConnectUnix(env.get_path("../socket")), "fault denied");
    assert_apply_fails(&env, Fault::Read(env.get_path("~/.netrc")), "fault denied");
    assert_apply_fails(&env, Fault::Write(env.get_path("~/.profile")), "fault denied");

    tcp_listener.set_nonblocking(true).and_then(|()| unix_listener.set_nonblocking(true)).unwrap();
    assert_eq!(tcp_listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(unix_listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_provider_cannot_access_user_files_in_the_target_or_is_not_run() {
    let env = setup_pending_update();
    let faults = [
        Fault::Read(".claude/.credentials.json".into()),
        Fault::Read(".env".into()),
        Fault::Write("src/main.rs".into()),
        Fault::Write("providerctl.toml".into()),
        Fault::Write(USER_SKILL_PATH.into()),
        Fault::Delete(USER_SKILL_PATH.into()),
    ];
    if sandbox::probe_support().level < Some(IsolationLevel::Subpaths) {
        env.run("provider grant faulty full").assert_success();
        env.run("apply --yes")
            .assert_exit_code(1)
            .assert_contains("cannot confine provider `faulty`");
        return;
    }
    for fault in faults {
        // A write to the working copy's root succeeds, and is then detected as an unexpected file.
        let is_writable = fault == Fault::Write("providerctl.toml".into());
        assert_apply_fails(
            &env,
            fault,
            if is_writable { "wrote `providerctl.toml`" } else { "fault denied" },
        );
    }
}

/// Runs `providerctl` inside a seccomp filter, which also denies it namespaces.
fn run_without_namespaces(env: &TestEnv, args: &str) -> CommandOutput {
    let template = env.build_command(args);
    let mut command = Command::new(template.get_program());
    command.args(template.get_args()).current_dir(env.get_path(""));
    for (name, value) in template.get_envs() {
        command.env(name, value.unwrap());
    }
    let limits = Limits {
        timeout: Duration::from_secs(120),
        max_stdout_bytes: 1 << 20,
        max_stderr_bytes: 1 << 20,
    };
    command
        .run(Confinement::new(IsolationLevel::Process).allow_processes(), &limits)
        .unwrap()
        .into()
}

#[test]
fn a_system_without_namespaces_needs_a_grant_for_each_third_party_provider() {
    let env = create_project(test_env!());
    env.run("provider grant faulty full").assert_success();
    let before = env.snapshot_tree();
    run_without_namespaces(&env, "apply --yes")
        .assert_exit_code(1)
        .assert_contains("providerctl provider grant faulty whole-target");
    env.snapshot_tree().assert_equals(&before);

    env.run("provider grant faulty whole-target").assert_success();
    run_without_namespaces(&env, "apply --yes").assert_success();
    assert!(env.exists(SKILL_PATH) && env.exists(".agents/skills/one/SKILL.md"));
}
