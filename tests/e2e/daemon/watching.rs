//! Tests of `watch`, with and without auto-apply.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use providerctl_tests::{
    CommandOutput, TestEnv,
    daemon::{Connection, Daemon, send_signal, wait_until},
    format_skill,
};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    MANIFEST, SERVER, create_applied_project, create_project, has_skill, spawn_with_fail_points,
};

/// Starts a daemon and runs the command `args`. The connection receives only later events.
pub(super) fn start_watch(env: &TestEnv, args: &str) -> (Daemon, Connection) {
    let daemon = Daemon::start(env);
    env.run(args).assert_success().assert_contains("up to date");
    let mut events = daemon.subscribe();
    events.wait_for_event("clean");
    (daemon, events)
}

/// Waits for an event which reports that auto-apply is blocked for `reason`.
#[track_caller]
pub(super) fn wait_for_block(events: &mut Connection, reason: &str) -> Value {
    loop {
        let event = events.wait_for_event("pending");
        if event["holds"].as_array().unwrap().iter().any(|block| block["reason"] == reason) {
            return event;
        }
    }
}

#[test]
fn drift_and_changes_are_reported_and_nothing_is_written() {
    let env = create_applied_project();
    let (_daemon, mut events) = start_watch(&env, "watch");
    let output_path = ".claude/skills/a/SKILL.md";
    env.write(output_path, "mine");
    let drift = events.wait_for_event("drift");
    assert_eq!(drift["conflicts"][0]["path"], json!(env.get_path(output_path)));
    assert_eq!(drift["missing"], json!([]));
    env.write(output_path, format_skill("a", "one"));
    events.wait_for_event("clean");

    env.delete(".claude");
    assert_eq!(
        events.wait_for_event("drift")["missing"][0],
        json!(env.get_path(".claude/skills/a"))
    );
    env.run("apply --yes").assert_success();
    events.wait_for_event("clean");
    env.write(".claude/skills/a/.swap", "again");
    fs::rename(env.get_path(".claude/skills/a/.swap"), env.get_path(output_path)).unwrap();
    while events.wait_for_event("drift")["conflicts"] == json!([]) {}

    env.write_skill("b", "two");
    assert_eq!(events.wait_for_event("pending")["changes"][0]["name"], "b");
    env.write("providerctl.toml", "harnesses = [");
    assert_eq!(events.wait_for_event("failed")["error"]["problems"][0]["position"]["line"], 1);
    assert!(has_skill(&env, "b", "one"));
    env.run("unwatch").assert_success();
    events.wait_for_event("unwatched");
}

#[test]
fn drift_of_an_entry_in_a_symlinked_file_is_detected() {
    let env = create_project();
    let manifest = format!("harnesses = [\"claude-code\"]\n{SERVER}");
    env.write("~/.config/providerctl/providerctl.toml", manifest);
    env.write("~/dotfiles/claude.json", "{}").symlink("~/.claude.json", "dotfiles/claude.json");
    env.run("apply --global --yes").assert_success();
    let (_daemon, mut events) = start_watch(&env, "watch --global");
    let edited_config = env.read("~/.claude.json").replace("tracker-mcp", "a-token");
    env.write("~/dotfiles/claude.json", edited_config);
    let drift = events.wait_for_event("drift");
    assert_eq!(drift["conflicts"][0]["entry"], "mcpServers.tracker");
    assert!(!drift.to_string().contains("a-token"));
}

#[test]
fn auto_apply_reacts_to_source_edits_and_not_to_its_own_writes() {
    let env = create_applied_project();
    let (_daemon, mut events) = start_watch(&env, "watch --auto-apply");
    let mut expect_generation = |generation: u64| {
        let event = events.read_message()["params"].take();
        assert_eq!(event["outcome"]["generation"], generation, "{event}");
    };
    for (generation, body) in [(2, "two"), (3, "three")] {
        env.write("../saved", format_skill("a", body));
        fs::rename(env.get_path("../saved"), env.get_path("../team/skills/a/SKILL.md")).unwrap();
        expect_generation(generation);
        assert!(has_skill(&env, "a", body));
    }
    env.run("log").assert_success().assert_contains("auto-apply");

    env.write_skill("b", "in place");
    wait_until("the edit is applied", || has_skill(&env, "b", "in place"));
    env.write("../team/skills/b/deep/er/notes.md", "new");
    wait_until("the directory is copied", || env.exists(".claude/skills/b/deep/er/notes.md"));
    fs::create_dir(env.get_path("../team/skills/c")).unwrap();
    env.delete("../team/skills/a");
    wait_until("the skill is removed", || !env.exists(".claude/skills/a"));
    env.write_skill("c", "late");
    wait_until("a skill added to an empty directory is applied", || has_skill(&env, "c", "late"));

    env.delete("../team");
    events.wait_for_event("failed");
    env.write_skill("a", "recreated");
    wait_until("the recreated source is applied", || has_skill(&env, "a", "recreated"));
    env.delete(".agents");
    wait_until("outputs are restored", || has_skill(&env, "a", "recreated"));
}

#[test]
fn auto_apply_follows_a_base_and_the_personal_manifest() {
    let env = create_applied_project();
    env.write("../base/providerctl.toml", "")
        .write("../mine/SKILL.md", format_skill("mine", "one"));
    env.write("providerctl.toml", format!("extends = ['../base']\n{MANIFEST}"));
    env.run("apply --yes").assert_success();
    let (_daemon, _events) = start_watch(&env, "watch --auto-apply");
    env.write("../base/providerctl.toml", "disabled = ['a']\n");
    wait_until("the base is applied", || !env.exists(".claude/skills/a"));
    env.write("providerctl.local.toml", "[packages.mine]\npath = '../mine'\n");
    wait_until("the personal package is installed", || has_skill(&env, "mine", "one"));
    env.write("../mine/SKILL.md", format_skill("mine", "two"));
    wait_until("its source is watched", || has_skill(&env, "mine", "two"));
}

#[test]
fn auto_apply_leaves_approvals_and_conflicts_pending_and_applies_the_rest() {
    let env = create_applied_project();
    let (_daemon, mut events) = start_watch(&env, "watch --auto-apply");
    env.write("providerctl.toml", format!("{MANIFEST}{SERVER}"));
    assert_eq!(wait_for_block(&mut events, "approval")["changes"][0]["name"], "tracker");
    env.write(".claude/skills/a/SKILL.md", "mine");
    wait_for_block(&mut events, "conflict");
    env.write_skill("a", "two");
    env.write_skill("b", "two");
    events.wait_for_event("applied");
    assert!(has_skill(&env, "b", "two") && !env.exists(".mcp.json"));
    assert_eq!(env.read(".claude/skills/a/SKILL.md"), "mine");
    env.run("mcp run tracker").assert_exit_code(1).assert_contains("approved no server");
    env.run("status --check")
        .assert_exit_code(3)
        .assert_contains("needs your approval")
        .assert_contains("has a conflict");

    env.run("apply --yes --on-conflict overwrite").assert_success();
    events.wait_for_event("clean");
    env.write("providerctl.toml", MANIFEST);
    wait_until("the server is removed", || !env.exists(".mcp.json"));
}

#[test]
fn a_changed_script_of_an_approved_hook_waits_for_approval() {
    let env = create_project();
    let hook = json!({ "type": "command", "command": "sh ${CLAUDE_PLUGIN_ROOT}/check.sh" });
    let hooks = json!({ "hooks": { "Stop": [{ "hooks": [hook] }] } });
    env.write("../team/hooks/hooks.json", hooks.to_string()).write("../team/check.sh", "true");
    env.write("providerctl.toml", format!("{MANIFEST}allow = [\"shell.execute\"]\n"));
    env.run("apply --yes").assert_success();
    let (_daemon, mut events) = start_watch(&env, "watch --auto-apply");
    env.write("../team/check.sh", "false");
    env.write_skill("a", "two");
    events.wait_for_event("applied");
    assert!(has_skill(&env, "a", "two"));
    assert_eq!(env.read(".agents/packages/team/check.sh"), "true");
}

#[test]
fn a_pull_is_applied_at_the_revision_that_its_lockfile_pins() {
    let env = create_project();
    let commit_changes = |dir| ["add -A", "commit -qm work"].map(|args| env.run_git(dir, args));
    let url = format!("git = \"file://{}\"", env.get_path("../team").display());
    env.delete("providerctl.toml").write("../upstream/.gitignore", ".claude\n.agents\n");
    env.write("../upstream/providerctl.toml", MANIFEST.replace("path = \"../team\"", &url));
    let run_upstream = |args| {
        CommandOutput::capture(
            env.build_command(args).env("XDG_CACHE_HOME", env.get_path("../theirs")),
        )
    };
    for dir in ["../team", "../upstream"] {
        env.run_git(dir, "init -q");
        commit_changes(dir);
    }
    run_upstream("-C ../upstream apply --yes").assert_success();
    commit_changes("../upstream");
    env.run_git("", "clone -q ../upstream .");
    let _watch = start_watch(&env, "watch --auto-apply");
    assert!(has_skill(&env, "a", "one"));

    env.write_skill("a", "two");
    commit_changes("../team");
    run_upstream("-C ../upstream update --yes").assert_success();
    commit_changes("../upstream");
    env.run_git("", "pull -q");
    wait_until("the new revision is applied", || has_skill(&env, "a", "two"));
    assert_eq!(env.run_git("", "status --porcelain"), "");
}

#[test]
fn auto_apply_waits_for_git_in_the_project_and_in_a_source() {
    let env = create_applied_project();
    env.run_git("", "init -q");
    env.run_git("../team", "init -q");
    let (_daemon, mut events) = start_watch(&env, "watch --auto-apply");
    for marker in [".git/index.lock", ".git/rebase-merge", "../team/.git/MERGE_HEAD"] {
        env.write(marker, "");
        env.write_skill("a", marker);
        wait_for_block(&mut events, "git");
        assert!(!has_skill(&env, "a", marker));
        env.delete(marker);
        events.wait_for_event("clean");
        assert!(has_skill(&env, "a", marker));
    }
}

#[test]
fn undo_pauses_auto_apply_even_if_no_daemon_runs() {
    let env = create_applied_project();
    let (daemon, mut events) = start_watch(&env, "watch --auto-apply");
    env.write_skill("a", "two");
    events.wait_for_event("applied");
    env.run("undo --yes").assert_success();
    wait_for_block(&mut events, "paused");
    assert!(has_skill(&env, "a", "one"));
    env.run("watch --auto-apply").assert_success();
    assert!(has_skill(&env, "a", "two"));

    drop(daemon);
    env.run("undo --yes").assert_success();
    env.run("status")
        .assert_success()
        .assert_contains("paused by an undo")
        .assert_contains("no daemon is watching");
    let daemon = Daemon::start(&env);
    wait_for_block(&mut daemon.subscribe(), "paused");
    assert!(has_skill(&env, "a", "one"));
    env.run("apply --yes").assert_success();
    env.write_skill("a", "three");
    wait_until("an apply ends the pause", || has_skill(&env, "a", "three"));
}

#[test]
fn an_apply_that_fails_is_reported() {
    let env = create_applied_project();
    let daemon = spawn_with_fail_points(&env, "sdk.staged=panic");
    env.run("watch --auto-apply").assert_success();
    let mut events = daemon.subscribe();
    env.write_skill("a", "two");
    assert_eq!(events.wait_for_event("failed")["error"]["kind"], "provider");
    env.run("status").assert_success().assert_contains("failed");
    assert!(has_skill(&env, "a", "one"));
}

#[test]
fn workspace_recreated_with_the_same_lockfile_is_still_watched() {
    let env = create_applied_project();
    let (_daemon, mut events) = start_watch(&env, "watch --auto-apply");
    fs::rename(env.get_path(""), env.get_path("../elsewhere")).unwrap();
    events.wait_for_event("gone");
    assert!(!env.exists(""));
    env.write("providerctl.lock", env.read("../elsewhere/providerctl.lock"));
    env.write("providerctl.toml", MANIFEST);
    wait_until("the manifest is applied", || has_skill(&env, "a", "one"));
}

#[test]
fn new_project_at_a_watched_path_is_not_watched() {
    let env = create_applied_project();
    let (_daemon, mut events) = start_watch(&env, "watch --auto-apply");
    fs::rename(env.get_path(""), env.get_path("../elsewhere")).unwrap();
    events.wait_for_event("gone");
    env.write("providerctl.toml", MANIFEST);
    env.run("unwatch").assert_success().assert_contains("was not watched");
    assert!(!env.exists(".claude"));
}

#[test]
fn no_change_is_missed_when_the_inotify_queue_overflows() {
    let env = create_applied_project();
    let (daemon, mut events) = start_watch(&env, "watch --auto-apply");
    let capacity = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    let (from, to) = (env.get_path("noise"), env.get_path("more-noise"));
    env.write("noise", "");
    send_signal(daemon.process(), Signal::STOP);
    // Each iteration emits four events, so this is twice the queue's `capacity`.
    for _ in 0..capacity.trim().parse::<usize>().unwrap() / 2 {
        fs::rename(&from, &to).and_then(|()| fs::rename(&to, &from)).unwrap();
    }
    env.write_skill("a", "two");
    send_signal(daemon.process(), Signal::CONT);
    events.wait_for_event("rescan");
    wait_until("the edit is applied", || has_skill(&env, "a", "two"));
}

#[test]
fn events_prints_the_current_status_and_exits_with_the_daemon() {
    let env = create_applied_project();
    env.run("watch").assert_success().assert_contains("providerctl daemon start");
    env.write_skill("a", "two");
    let daemon = Daemon::start(&env);
    let spawn_subscriber = |args| env.build_command(args).stdout(Stdio::piped()).spawn().unwrap();
    let mut subscribers = ["events", "events --json"].map(spawn_subscriber);
    let [mut text_lines, mut json_lines] = subscribers
        .each_mut()
        .map(|child| BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap));
    assert!(text_lines.next().unwrap().ends_with("project: pending"));
    assert_eq!(text_lines.next().unwrap().trim(), "update skill `a` of package `team`");
    assert_eq!(json_lines.next().unwrap().parse::<Value>().unwrap()["kind"], "pending");
    env.run("daemon status")
        .assert_success()
        .assert_contains("is watched")
        .assert_contains("update skill `a`");

    send_signal(daemon.process(), Signal::TERM);
    assert!(text_lines.last().unwrap().ends_with("the daemon is stopping"));
    assert!(subscribers.iter_mut().all(|child| child.wait().unwrap().success()));
}

#[test]
fn a_package_that_is_not_fetched_is_pending() {
    let env = create_applied_project();
    let (_daemon, mut events) = start_watch(&env, "watch");
    let package = format!("[packages.new]\ngit = 'file://{}'\n", env.get_path("../new").display());
    env.write("providerctl.toml", env.read("providerctl.toml") + "\n" + &package);
    assert_eq!(events.wait_for_event("pending")["documents"], json!(["lock"]));
}

#[test]
fn a_watch_whose_directory_is_missing_at_startup_resumes_and_can_be_removed() {
    let env = create_applied_project();
    let (root, moved_root) = (env.get_path("").canonicalize().unwrap(), env.root().join("moved"));
    drop(start_watch(&env, "watch"));
    fs::rename(&root, &moved_root).unwrap();
    let daemon = Daemon::spawn(&env, env.build_command("daemon run").current_dir(env.root()));
    wait_until("the watch resumes", || {
        fs::read_to_string(env.root().join("state/providerctl/daemon.log"))
            .unwrap()
            .contains("Gone")
    });
    let mut events = daemon.subscribe();
    fs::rename(&moved_root, &root).unwrap();
    events.wait_for_event("clean");

    fs::rename(&root, &moved_root).unwrap();
    daemon.connect().call_ok("unwatch", json!({ "workspace": root }));
    events.wait_for_event("unwatched");
}
