//! Runs the system shell under confinements, and checks which operations succeed.

use std::{fs, os::unix::fs::symlink, path::Path, time::Duration};

use providerctl_sandbox::{
    Command, Confinement, Error, IsolationLevel, Limits, Stream, probe_support,
};

const LIMITS: Limits =
    Limits { timeout: Duration::from_secs(20), max_stdout_bytes: 4096, max_stderr_bytes: 4096 };

fn build_shell_confinement(level: IsolationLevel) -> Confinement {
    let mut confinement = Confinement::new(level);
    confinement.allow_libraries().execute("/bin").execute("/usr").write("/dev/null");
    confinement
}

fn build_shell_command(dir: &Path, script: &str) -> Command<'static> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).env("PATH", "/usr/bin:/bin").current_dir(dir);
    command
}

fn try_script(confinement: &Confinement, dir: &Path, script: &str) -> bool {
    build_shell_command(dir, script)
        .run(confinement, &LIMITS)
        .expect("the shell starts")
        .status
        .success()
}

#[test]
fn only_granted_paths_can_be_read_or_written() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    for directory in ["read", "write", "other"] {
        fs::create_dir(dir.join(directory)).unwrap();
        fs::write(dir.join(directory).join("file"), "text").unwrap();
    }
    let mut confinement = build_shell_confinement(IsolationLevel::Paths);
    confinement.allow_processes().read(dir.join("read")).write(dir.join("write"));

    assert!(try_script(&confinement, dir, "cat read/file > write/copy && chmod 600 write/copy"));
    for script in ["cat other/file", "echo > read/file", "rm read/file", "mv other/file write"] {
        assert!(!try_script(&confinement, dir, script), "{script}");
    }
    assert!(!try_script(confinement.deny_metadata_by_path(), dir, "chmod 777 other/file"));
}

#[test]
fn hidden_and_protected_paths_are_enforced_or_the_start_fails() {
    let dir = tempfile::tempdir().unwrap();
    let dir = &dir.path().canonicalize().unwrap();
    fs::create_dir_all(dir.join("home/private")).unwrap();
    for file in ["home/token", "home/private/key", "config", "open"] {
        fs::write(dir.join(file), "text").unwrap();
    }
    symlink("open", dir.join("link")).unwrap();
    symlink("home", dir.join("kept")).unwrap();
    let mut confinement = build_shell_confinement(IsolationLevel::Subpaths);
    confinement.allow_processes().write(dir).protect(dir.join("config")).protect(dir.join("kept"));
    for path in ["home/token", "home/private", "link", "missing"] {
        confinement.hide(dir.join(path));
    }

    if probe_support().level < Some(IsolationLevel::Subpaths) {
        let result = build_shell_command(dir, "true").run(&confinement, &LIMITS);
        assert!(matches!(result, Err(Error::Unavailable { .. })), "{result:?}");
        return;
    }
    assert!(try_script(&confinement, dir, "cat config open > new && ln new home/new"));
    let denied_commands =
        ["cat home/token", "ls home/private", "cat link", "rm link", "mv home away"];
    for script in denied_commands.into_iter().chain([
        "echo > config",
        "rm config",
        "rm kept",
        "chmod 777 home/token",
    ]) {
        assert!(!try_script(&confinement, dir, script), "{script}");
    }
}

#[test]
fn starting_a_process_needs_a_grant() {
    let mut confinement = build_shell_confinement(IsolationLevel::Paths);
    assert!(!try_script(&confinement, Path::new("/"), "env | env"));
    assert!(try_script(confinement.allow_processes(), Path::new("/"), "env | env"));
}

#[test]
fn the_environment_contains_only_added_variables() {
    let confinement = build_shell_confinement(IsolationLevel::Paths);
    let output = Command::new("/usr/bin/env").env("A", "b c").run(&confinement, &LIMITS).unwrap();
    assert_eq!(output.stdout, b"A=b c\n");
}

#[test]
fn a_child_that_exceeds_a_limit_is_killed() {
    let confinement = build_shell_confinement(IsolationLevel::Paths);
    let run_with_limits =
        |script, limits| build_shell_command(Path::new("/"), script).run(&confinement, &limits);

    let timeout_result = run_with_limits(
        "exec sleep 100000 >&- 2>&-",
        Limits { timeout: Duration::from_millis(50), ..LIMITS },
    );
    assert!(matches!(timeout_result, Err(Error::TimedOut(_))), "{timeout_result:?}");
    assert!(matches!(
        run_with_limits("exec yes", LIMITS),
        Err(Error::OutputLimitExceeded { stream: Stream::Stdout, .. })
    ));
    let overflow_result = run_with_limits("exec yes >&2", LIMITS);
    assert!(matches!(
        overflow_result,
        Err(Error::OutputLimitExceeded { stream: Stream::Stderr, .. })
    ));
}

#[test]
fn a_program_that_was_not_granted_does_not_start() {
    let error = Command::new("/bin/sh").run(&Confinement::new(IsolationLevel::Paths), &LIMITS);
    assert!(error.unwrap_err().to_string().starts_with("cannot execute the program"));
}

#[test]
fn a_session_replies_to_lines_and_keeps_its_inherited_file_until_exit() {
    let lock_file = tempfile::NamedTempFile::new().unwrap();
    let locked_file = lock_file.reopen().unwrap();
    locked_file.lock().unwrap();
    let mut command =
        build_shell_command(Path::new("/"), "read line; echo \"<$line>\"; read line; exit $line");
    let confinement = build_shell_confinement(IsolationLevel::Paths);
    let mut session = command.inherit_file(&locked_file).start(&confinement, &LIMITS).unwrap();
    drop(locked_file);

    session.send("tea");
    let (reply, session) = session.receive().unwrap();
    assert!(reply.status.success() && reply.stdout == b"<tea>\n");
    assert!(lock_file.as_file().try_lock().is_err());

    let mut session = session.unwrap();
    session.send("7");
    let (output, session) = session.receive().unwrap();
    assert!(output.status.code() == Some(7) && session.is_none());
    lock_file.as_file().lock().unwrap();
}

#[test]
#[cfg(all(target_os = "linux", not(feature = "posix")))]
fn a_skipped_sync_does_not_reach_the_file() {
    // The kernel refuses to sync this device.
    let try_sync = |confinement: &Confinement| {
        ["sync /dev/null", "sync --data /dev/null"]
            .map(|script| try_script(confinement, Path::new("/"), script))
    };
    let mut confinement = build_shell_confinement(IsolationLevel::Paths);
    assert_eq!(try_sync(confinement.allow_processes()), [false; 2]);
    assert_eq!(try_sync(confinement.skip_sync()), [true; 2]);
}
