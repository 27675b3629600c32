//! Tests how a delta interacts with concurrent changes to its files.

use std::{
    fs::{self, File},
    process::Stdio,
    thread,
    time::{Duration, SystemTime},
};

use protocol::{Applied, Reason, State, Step, delta::Locking};
use providerctl_tests::{CommandOutput, Node, TestEnv, Tree, test_env};

use super::{DeltaBuilder, build_command};

const SKILL: &str = "skills/tea/SKILL.md";
const INSTALLED_SKILL: &str = "~/.claude/skills/tea/SKILL.md";

fn get_skipped_paths(applied: &Applied) -> Vec<&str> {
    applied.skipped.iter().map(|entry| entry.path.as_str()).collect()
}

/// Asserts that `changes` are refused with `reason` during plan or prepare, and modify no file.
#[track_caller]
fn assert_refused(env: &TestEnv, changes: DeltaBuilder<'_>, reason: Reason) {
    fs::create_dir_all(env.get_path("~/.claude")).unwrap();
    let before = env.snapshot_tree();
    let refusal = changes
        .send_plan()
        .and_then(|pending_apply| pending_apply.run_step(Step::Prepare))
        .unwrap_err();
    assert_eq!(refusal.reason, reason, "{refusal}");
    env.snapshot_tree().assert_equals(&before);
}

#[test]
fn an_inapplicable_delta_fails_before_the_commit() {
    let env = test_env!().with_unprivileged_user();
    let build_delta = |path| {
        DeltaBuilder::new(&env).file("agents/fine.md", None, Some("fine")).file(
            path,
            None,
            Some("new"),
        )
    };
    env.write(INSTALLED_SKILL, "mine")
        .write("~/.claude/skills/file", "")
        .write("~/.claude.json", "{ broken");
    env.symlink("~/.claude/skills/link", env.get_path(""));
    assert_refused(&env, build_delta(".credentials.json"), Reason::UnsupportedNativeSurface);
    assert_refused(&env, build_delta(SKILL), Reason::Stale);
    assert_refused(&env, build_delta("skills/tea"), Reason::Stale);
    assert_refused(&env, build_delta("skills/file/SKILL.md"), Reason::Stale);
    assert_refused(&env, build_delta("skills/link/SKILL.md"), Reason::Stale);
    assert_refused(
        &env,
        build_delta("skills/ok/SKILL.md").server(Locking::Directory),
        Reason::Stale,
    );

    let mut corrupted_delta = build_delta("skills/ok/SKILL.md");
    corrupted_delta.pack[5] ^= 1;
    assert_refused(&env, corrupted_delta, Reason::DigestMismatch);

    env.chmod("~/.claude/skills", 0o555);
    assert_refused(&env, build_delta("skills/ok/SKILL.md"), Reason::ProviderUnavailable);
    env.chmod("~/.claude/skills", 0o755);
}

#[test]
fn files_edited_between_steps_are_skipped_and_the_rest_are_committed() {
    let env = test_env!();
    env.write(INSTALLED_SKILL, "one").write("~/.claude/agents/old.md", "old");
    let changes = DeltaBuilder::new(&env).file(SKILL, Some("one"), Some("two")).file(
        "agents/old.md",
        Some("old"),
        None,
    );
    let changes = changes.file("skills/new/SKILL.md", None, Some("new")).file(
        "skills/new/more.md",
        None,
        Some("more"),
    );
    let pending_apply = changes.server(Locking::Directory).send_plan().unwrap();
    pending_apply.run_step(Step::Prepare).unwrap();
    env.write(INSTALLED_SKILL, "").write("~/.claude/agents/old.md", "edited");
    env.write("~/.claude/skills/new/SKILL.md", "mine").write("~/.claude.json", "{ broken");

    let apply_reply = pending_apply.run_step(Step::Commit).unwrap();
    assert_eq!(
        get_skipped_paths(&apply_reply),
        ["agents/old.md", "skills/new/SKILL.md", SKILL, ".claude.json"]
    );
    assert_eq!(env.read("~/.claude/skills/new/SKILL.md"), "mine");
    assert_eq!(env.read("~/.claude/skills/new/more.md"), "more");
    assert_eq!(pending_apply.run_step(Step::Commit).unwrap(), apply_reply);
}

#[test]
fn after_a_reboot_torn_files_are_rewritten_and_edits_are_kept() {
    let env = test_env!();
    let long_text = "line\n".repeat(2000);
    let changes = DeltaBuilder::new(&env).file(SKILL, None, Some("tea")).file(
        "agents/a.md",
        None,
        Some(&long_text),
    );
    let pending_apply = changes.file("agents/b.md", None, Some("be brief")).send_plan().unwrap();
    pending_apply.run_step(Step::Prepare).unwrap();
    pending_apply.run_step(Step::Commit).unwrap();
    for (path, length) in
        [(INSTALLED_SKILL, 0), ("~/.claude/agents/a.md", 4096), ("~/.claude/agents/b.md", 2)]
    {
        let file = File::options().write(true).open(env.get_path(path)).unwrap();
        let modified_time = file.metadata().unwrap().modified().unwrap();
        file.set_len(length).unwrap();
        file.set_modified(modified_time).unwrap();
    }
    env.write("../provider-state/prepared", "another boot");

    assert_eq!(get_skipped_paths(&pending_apply.run_step(Step::Commit).unwrap()), ["agents/b.md"]);
    assert_eq!(
        (env.read(INSTALLED_SKILL), env.read("~/.claude/agents/a.md")),
        ("tea".to_owned(), long_text)
    );
}

#[test]
fn emptied_file_and_older_prefix_are_kept_after_a_reboot() {
    let env = test_env!();
    let (content, agent) = ("line\n".repeat(2000), "~/.claude/agents/a.md");
    env.write("older.md", &content[..4096]);
    let changes = DeltaBuilder::new(&env).file(SKILL, None, Some("tea"));
    let pending_apply = changes.file("agents/a.md", None, Some(&content)).send_plan().unwrap();
    pending_apply.run_step(Step::Prepare).unwrap();
    pending_apply.run_step(Step::Commit).unwrap();
    fs::rename(env.get_path("older.md"), env.get_path(agent)).unwrap();
    env.write(INSTALLED_SKILL, "").write("../provider-state/prepared", "another boot");

    assert_eq!(
        get_skipped_paths(&pending_apply.run_step(Step::Commit).unwrap()),
        ["agents/a.md", SKILL]
    );
    assert_eq!(env.read(INSTALLED_SKILL), "");
    assert_eq!(env.read(agent), content[..4096]);
}

#[test]
fn a_replaced_file_keeps_its_mode() {
    let env = test_env!();
    env.write(INSTALLED_SKILL, "one")
        .chmod(INSTALLED_SKILL, 0o440)
        .write("~/.claude.json", "{}")
        .chmod("~/.claude.json", 0o640);
    let mut changes =
        DeltaBuilder::new(&env).file(SKILL, Some("one"), Some("two")).server(Locking::Directory);
    changes.delta.files[0].desired.as_mut().unwrap().state.executable = true;
    changes.send_plan().unwrap().run_step(Step::Commit).unwrap();
    let tree = env.snapshot_tree().0;
    assert_eq!(tree[INSTALLED_SKILL], Node::File(0o550, b"two".into()));
    assert!(matches!(tree["~/.claude.json"], Node::File(0o640, _)));
}

#[test]
fn redirects_work_within_and_across_filesystems() {
    let (env, other_fs) = (test_env!(), tempfile::tempdir_in("/dev/shm").unwrap());
    let other_fs_path = other_fs.path().canonicalize().unwrap().join("not/yet/agents");
    let changes =
        DeltaBuilder::new(&env).file(SKILL, None, Some("tea")).file("agents/a.md", None, Some("a"));
    let changes = changes
        .redirect("skills/tea", "~/.agents/skills/tea")
        .redirect("agents", other_fs_path.to_str().unwrap());
    let pending_apply = changes.send_plan().unwrap();
    let before = env.snapshot_tree();
    pending_apply.run_step(Step::Prepare).unwrap();
    assert!(!env.exists("~/.agents"));
    pending_apply.run_step(Step::Cancel).unwrap();
    env.snapshot_tree().assert_equals(&before);
    Tree::snapshot(other_fs.path()).assert_equals(&Tree::default());

    pending_apply.run_step(Step::Prepare).unwrap();
    // Creating `not` changes the nearest existing ancestor, in which the files were staged.
    fs::create_dir(other_fs.path().join("not")).unwrap();
    pending_apply.run_step(Step::Commit).unwrap();
    assert_eq!(env.read("~/.agents/skills/tea/SKILL.md"), "tea");
    assert!(Tree::snapshot(other_fs.path()).0.keys().eq([
        "not",
        "not/yet",
        "not/yet/agents",
        "not/yet/agents/a.md"
    ]));
    Tree::snapshot(&env.get_path("~/.claude")).assert_equals(&Tree::default());
}

/// Commits while a harness holds its lock and rewrites the file; asserts that both changes persist.
fn commit_with_contention(env: &TestEnv, locking: Locking, release: impl FnOnce()) {
    let pending_apply = DeltaBuilder::new(env).server(locking).send_plan().unwrap();
    let mut child = build_command(env, &pending_apply.build_request(Step::Commit))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    thread::sleep(Duration::from_millis(300));
    assert!(child.try_wait().unwrap().is_none() && !env.exists("~/.claude.json"));
    env.write("~/.claude.json", r#"{"starts": 2}"#);
    release();
    CommandOutput::from(child.wait_with_output().unwrap()).assert_contains("verified");
    let config = env.read_json("~/.claude.json");
    assert_eq!(
        (&config["starts"], &config["mcpServers"]["tea"]["command"]),
        (&2.into(), &"tea".into())
    );
}

#[test]
fn a_commit_waits_for_a_lock_directory() {
    let env = test_env!();
    let lock = env.get_path("~/.claude.json.lock");
    fs::create_dir(&lock).unwrap();
    commit_with_contention(&env, Locking::Directory, || fs::remove_dir(&lock).unwrap());
    assert!(!lock.exists());
}

#[test]
fn a_commit_waits_for_a_file_lock() {
    let env = test_env!();
    let lock = File::create(env.get_path("~/.mcp-writer.lock")).unwrap();
    lock.lock().unwrap();
    commit_with_contention(&env, Locking::Flock, || lock.unlock().unwrap());
}

#[test]
fn a_stale_lock_directory_is_reclaimed() {
    let env = test_env!();
    let lock = env.get_path("~/.claude.json.lock");
    fs::create_dir(&lock).unwrap();
    File::open(&lock).unwrap().set_modified(SystemTime::now() - Duration::from_secs(11)).unwrap();
    DeltaBuilder::new(&env)
        .server(Locking::Directory)
        .send_plan()
        .unwrap()
        .run_step(Step::Commit)
        .unwrap();
    assert!(!lock.exists() && env.exists("~/.claude.json"));
}

#[test]
fn a_session_replies_to_each_line_and_exits_on_an_invalid_line() {
    let env = test_env!();
    let pending_apply = DeltaBuilder::new(&env).file(SKILL, None, Some("new")).send_plan().unwrap();
    let format_request = |step| {
        let args = pending_apply.build_request(step).to_args();
        serde_json::Value::from_iter(args.iter().map(|arg| arg.to_str().unwrap())).to_string()
    };
    let run_session = |lines: &[&str]| {
        env.write("../requests", lines.join("\n"));
        let mut command = env.build_command("provider serve claude-code session");
        CommandOutput::capture(command.stdin(File::open(env.get_path("../requests")).unwrap()))
    };
    let (prepare, commit) = (format_request(Step::Prepare), format_request(Step::Commit));
    run_session(&[&prepare, "status", &commit])
        .assert_exit_code(1)
        .assert_contains("invalid_arguments");
    assert!(!env.exists(INSTALLED_SKILL));

    let output = run_session(&[&prepare, &commit]).assert_success();
    let states =
        output.stdout.lines().map(|line| serde_json::from_str::<Applied>(line).unwrap().state);
    assert_eq!(Vec::from_iter(states), [State::Prepared, State::Verified]);
    assert_eq!(env.read(INSTALLED_SKILL), "new");
}

#[test]
fn many_directories_are_staged_atomically() {
    let env = test_env!();
    let build_changes = || {
        (0..200).fold(DeltaBuilder::new(&env), |changes, index| {
            changes.file(&format!("skills/s{index}/deep/SKILL.md"), None, Some(&index.to_string()))
        })
    };
    let mut tampered_changes = build_changes();
    tampered_changes.pack[300] ^= 1;
    assert_refused(&env, tampered_changes, Reason::DigestMismatch);

    build_changes().send_plan().unwrap().run_step(Step::Commit).unwrap();
    for index in 0..200 {
        assert_eq!(
            env.read(&format!("~/.claude/skills/s{index}/deep/SKILL.md")),
            index.to_string()
        );
    }
}
