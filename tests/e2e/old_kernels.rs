//! Tests systems that lack the sandboxing system calls, by making those calls fail through seccomp.

use std::thread;

use libc::c_long;
use providerctl_tests::{CommandOutput, TestEnv, format_skill, test_env};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

const LANDLOCK: &[c_long] = &[libc::SYS_landlock_create_ruleset];
const SECCOMP: &[c_long] = &[libc::SYS_seccomp];

/// The system calls that Linux 4.10 lacks, or that a strict container denies.
const OPTIONAL_SYSCALLS: &[c_long] = &[
    libc::SYS_landlock_create_ruleset,
    libc::SYS_seccomp,
    libc::SYS_unshare,
    libc::SYS_capset,
    libc::SYS_openat2,
    libc::SYS_statx,
    libc::SYS_renameat2,
    libc::SYS_pidfd_open,
    libc::SYS_close_range,
];

const MANIFEST: &str = r#"harnesses = ["claude-code", "codex"]

[packages.team]
path = "team"

[mcp.plain]
command = "echo"
args = ["started"]

[mcp.confined]
command = "echo"
args = ["started"]
permissions = []
"#;

/// Runs `providerctl` with `args`, while each of `syscalls` fails with `errno`.
fn run_without_syscalls(
    env: &TestEnv,
    syscalls: &[c_long],
    errno: i32,
    args: &str,
) -> CommandOutput {
    let rules = syscalls.iter().map(|&syscall| (syscall, Vec::new())).collect();
    let (failure, architecture) = (SeccompAction::Errno(errno as u32), std::env::consts::ARCH);
    let filter =
        SeccompFilter::new(rules, SeccompAction::Allow, failure, architecture.try_into().unwrap());
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    let mut command = env.build_command(args);
    // A filter applies to the thread that installs it, and to the children of that thread.
    let filtered_thread = thread::spawn(move || {
        seccompiler::apply_filter(&filter).unwrap();
        CommandOutput::capture(&mut command)
    });
    filtered_thread.join().unwrap()
}

#[test]
fn server_with_hosts_does_not_start_without_namespaces() {
    let env = test_env!();
    env.write("providerctl.toml", MANIFEST.replace("permissions = []", "hosts = ['localhost:1']"));
    env.write("team/skills/tea/SKILL.md", format_skill("tea", "Steep."));
    env.run("apply --yes").assert_success();
    run_without_syscalls(&env, &[libc::SYS_unshare], libc::EPERM, "mcp run confined")
        .assert_exit_code(1)
        .assert_contains("`hosts` needs Linux with unprivileged user namespaces")
        .assert_not_contains("started");
}

#[test]
fn without_the_broker_a_server_can_read_the_workspace_but_not_write_it() {
    let env = test_env!();
    env.write("notes.txt", "mine").write(".env", "secret");
    let run_server = |permission: &str| {
        let server = "command = 'cat'\nargs = ['notes.txt', '.env']";
        let manifest = format!("harnesses = ['codex']\n[mcp.cat]\n{server}\n");
        env.write("providerctl.toml", format!("{manifest}permissions = ['{permission}']"));
        env.run("apply --yes").assert_success();
        run_without_syscalls(&env, &[libc::SYS_pidfd_getfd], libc::EPERM, "mcp run cat")
    };
    assert_eq!(run_server("workspace.read").stdout, "mine");
    run_server("workspace.write").assert_exit_code(1).assert_contains("the file broker");
}

#[test]
fn everything_but_a_confined_server_works_without_a_sandbox() {
    for (syscalls, errno) in [
        (LANDLOCK, libc::EOPNOTSUPP),
        (SECCOMP, libc::EINVAL),
        (OPTIONAL_SYSCALLS, libc::ENOSYS),
        (OPTIONAL_SYSCALLS, libc::EPERM),
    ] {
        let env = test_env!().with_unprivileged_user();
        let run_filtered = |args| run_without_syscalls(&env, syscalls, errno, args);
        let write_skill = |body| env.write("team/skills/one/SKILL.md", format_skill("one", body));
        write_skill("first").write("providerctl.toml", MANIFEST);
        run_filtered("apply --yes").assert_success();
        run_filtered("status --check").assert_success();
        run_filtered("doctor").assert_contains("all other features work");

        run_filtered("mcp run plain").assert_success().assert_contains("started");
        let refusal = run_filtered("mcp run confined").assert_exit_code(1);
        refusal.assert_contains("cannot confine server").assert_not_contains("started");

        write_skill("second");
        run_filtered("apply --yes").assert_success();
        assert_eq!(env.read(".agents/skills/one/SKILL.md"), format_skill("one", "second"));
        run_filtered("undo --yes").assert_success();
        assert_eq!(env.read(".claude/skills/one/SKILL.md"), format_skill("one", "first"));
        run_filtered("remove --all --yes").assert_success();
        assert!(!env.exists(".claude"));
    }
}
