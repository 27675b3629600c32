//! Tests `[providers]` with a provider that has no forward mode, backups or conflict detection.

use std::process::Stdio;

use providerctl_tests::{
    CommandOutput, KILLED_EXIT_CODE, TestEnv,
    daemon::wait_until,
    faulty::{Fault, FaultConfig, STATE_FILE},
    format_skill, test_env,
};
use rustix::process::{Pid, Signal, kill_process};

use super::{
    PROVIDERS_TABLE, SKILL_PATH, build_fault_config, concurrent_edits::find_in_working_copy,
    create_project, read_owned_paths, register_provider, snapshot_files, write_manifest,
};

#[test]
fn installs_updates_undoes_and_removes_together_with_built_in_providers() {
    let env = create_project(test_env!());
    env.write(".claude/skills/mine/SKILL.md", format_skill("mine", "my own"));
    env.write("../team/agents/helper.md", "---\nname: helper\ndescription: Helps.\n---\nHelp.\n");
    write_manifest(
        &env,
        &format!("{PROVIDERS_TABLE}[mcp.docs]\nurl = \"https://docs.example.com/mcp\"\n"),
    );

    env.run("apply --yes").assert_success().assert_contains("provider `faulty`");
    assert_eq!(read_owned_paths(&env), [SKILL_PATH]);
    assert!(env.exists(".claude/agents/helper.md") && env.exists(".agents/skills/one/SKILL.md"));
    assert!(env.read_json(".mcp.json")["mcpServers"]["docs"].is_object());
    env.run("status --check").assert_success();
    let after_install = snapshot_files(&env);

    env.write_skill("one", "second");
    env.write_skill("two", "new");
    env.run("apply --yes").assert_success();
    assert_eq!(env.read(SKILL_PATH), format_skill("one", "second"));
    assert_eq!(read_owned_paths(&env).len(), 2);
    env.run("undo --yes").assert_success();
    snapshot_files(&env).assert_equals(&after_install);

    env.run("remove --all --yes").assert_success();
    assert!(!env.exists(".claude/skills/one") && !env.exists(STATE_FILE));
    assert_eq!(env.read(".claude/skills/mine/SKILL.md"), format_skill("mine", "my own"));
}

#[test]
fn git_ignores_the_state_file_while_the_provider_has_one() {
    let env = create_project(test_env!());
    env.run_git("", "init");
    env.write(".git/info/exclude", "*.log\n");
    env.run("apply --yes").assert_success();
    let status = env.run_git("", "status --short");
    assert!(env.exists(STATE_FILE) && !status.contains(STATE_FILE), "{status}");
    assert!(status.contains(".claude/"), "{status}");

    env.run("remove --all --yes").assert_success();
    assert_eq!(env.read(".git/info/exclude"), "*.log\n");
}

#[test]
fn a_user_file_is_a_conflict_and_undo_restores_it_after_overwrite() {
    let env = create_project(test_env!());
    env.write(SKILL_PATH, "my own").chmod(SKILL_PATH, 0o600);
    let before = snapshot_files(&env);
    env.run("apply --yes").assert_exit_code(1).assert_contains("--on-conflict");
    snapshot_files(&env).assert_equals(&before);

    env.run("apply --yes --on-conflict overwrite").assert_success();
    assert_eq!(env.read(SKILL_PATH), format_skill("one", "first"));
    env.run("undo --yes").assert_success();
    assert_eq!(snapshot_files(&env).0[SKILL_PATH], before.0[SKILL_PATH]);

    env.write_skill("two", "new");
    env.run("apply --yes --on-conflict keep").assert_success();
    assert_eq!(snapshot_files(&env).0[SKILL_PATH], before.0[SKILL_PATH]);
    assert_eq!(read_owned_paths(&env), [".claude/skills/two/SKILL.md"]);
}

#[test]
fn edits_and_adopted_files_are_kept_when_a_provider_deletes_its_files() {
    let env = create_project(test_env!());
    env.write_skill("same", "identical");
    env.write(".claude/skills/same/SKILL.md", format_skill("same", "identical"));
    env.run("apply --yes").assert_success();

    env.write(SKILL_PATH, "edited").write(".claude/skills/one/notes.md", "added");
    env.write_skill("two", "new");
    env.run("apply --yes --on-conflict keep").assert_success();
    assert_eq!(env.read(SKILL_PATH), "edited");

    env.run("remove --all --yes --on-conflict keep").assert_success();
    assert_eq!(env.read(SKILL_PATH), "edited");
    assert_eq!(env.read(".claude/skills/one/notes.md"), "added");
    assert!(env.exists(".claude/skills/same/SKILL.md") && !env.exists(".claude/skills/two"));
}

#[test]
fn switching_providers_transfers_file_ownership() {
    let env = create_project(test_env!());
    write_manifest(&env, "");
    env.run("apply --yes").assert_success();
    let built_in_content = env.read(SKILL_PATH);

    write_manifest(&env, PROVIDERS_TABLE);
    env.run("status --check").assert_exit_code(3);
    env.run("apply --yes").assert_success();
    assert_eq!(read_owned_paths(&env), [SKILL_PATH]);
    env.run("status --check").assert_success();

    write_manifest(&env, "");
    env.run("apply --yes").assert_success();
    assert!(!env.exists(STATE_FILE));
    assert_eq!(env.read(SKILL_PATH), built_in_content);
    env.run("remove --all --yes").assert_success();
    assert!(!env.exists(".claude"));
}

#[test]
fn a_file_becomes_a_directory_and_back() {
    let env = create_project(test_env!());
    env.write("../team/skills/one/data", "a file");
    env.run("apply --yes").assert_success();
    env.delete("../team/skills/one/data").write("../team/skills/one/data/rows", "a directory");
    env.run("apply --yes").assert_success();
    assert_eq!(env.read(".claude/skills/one/data/rows"), "a directory");
    env.run("undo --yes").assert_success();
    assert_eq!(env.read(".claude/skills/one/data"), "a file");
}

#[test]
fn limits_are_enforced_before_the_call() {
    let env = create_project(test_env!());
    let before = snapshot_files(&env);
    let assert_refused = |cause: &str| {
        env.run("plan").assert_exit_code(1).assert_contains(cause);
        env.run("apply --yes").assert_exit_code(1).assert_contains(cause);
        env.snapshot_tree().assert_equals(&before);
        env.delete("../team/skills/one/extra");
    };
    env.write("../team/skills/one/extra/.env.example", "KEY=");
    assert_refused("has the name of a secrets file");
    env.write("../team/skills/one/extra/large", vec![b'x'; (4 << 20) + 1]);
    assert_refused("over 4 MiB");
    for index in 0..20 {
        env.write(&format!("../team/skills/one/extra/{index}"), "text");
    }
    assert_refused("the limit is 20");
}

#[test]
fn a_setup_that_another_host_installed_is_not_deleted() {
    let env = create_project(test_env!());
    env.run("apply --yes").assert_success();
    env.write(STATE_FILE, env.read(STATE_FILE).replace("setup_providerctl", "setup_theirs"));
    env.write_skill("one", "second");
    env.assert_refused("apply --yes", "for another host");
}

#[test]
fn a_refusal_also_rolls_back_the_built_in_providers() {
    let env = create_project(test_env!());
    register_provider(&env, &build_fault_config(Fault::Refuse));
    env.assert_refused("apply --yes", "injected refusal").assert_not_contains("\u{1b}");
}

fn kill_apply_at(env: &TestEnv, fail_point: &str) {
    env.run_with_crash("apply --yes", fail_point).assert_exit_code(KILLED_EXIT_CODE);
}

#[test]
fn a_kill_leaves_the_old_files_or_the_new() {
    let env = create_project(test_env!());
    env.run("apply --yes").assert_success();
    let before = snapshot_files(&env);
    env.write_skill("one", "second");
    env.write_skill("two", "new");
    for fail_point in ["handoff.saved", "handoff.applied"] {
        kill_apply_at(&env, fail_point);
        env.run("recover").assert_success();
        snapshot_files(&env).assert_equals(&before);
    }
    kill_apply_at(&env, "host.committed");
    env.run("recover").assert_success();
    assert_eq!(env.read(SKILL_PATH), format_skill("one", "second"));
    env.run("status --check").assert_success();
}

#[test]
fn an_edit_between_a_kill_and_its_recovery_is_kept() {
    let env = create_project(test_env!());
    kill_apply_at(&env, "handoff.applied");
    env.write(SKILL_PATH, "edited").write("notes.md", "new").write(".notes.tmp", "like a leftover");
    env.run("recover").assert_success();
    assert!(env.exists(".notes.tmp"));
    assert_eq!([env.read(SKILL_PATH), env.read("notes.md")], ["edited", "new"]);
}

#[test]
fn files_under_a_symlink_are_written_by_the_built_in_provider() {
    let env = create_project(test_env!());
    env.write("../team/commands/go.md", "Go.\n").write(".agents/skills/.keep", "");
    env.symlink(".claude/skills", "../.agents/skills");
    env.run("apply --yes")
        .assert_success()
        .assert_contains("provider `faulty` writes `.claude/commands` in");
    assert_eq!(read_owned_paths(&env), [".claude/commands/go.md"]);
    assert_eq!(env.read(SKILL_PATH), format_skill("one", "first"));
}

#[test]
fn a_clone_is_checked_without_the_provider_and_updated_with_it() {
    let env = create_project(test_env!());
    env.run("apply --yes").assert_success();
    env.delete("../state").delete(STATE_FILE);
    env.run("status --check").assert_success();

    register_provider(&env, &FaultConfig::default());
    env.run("status --check").assert_success();
    env.write_skill("one", "second");
    env.run("apply --yes").assert_success();
    assert_eq!(env.read(SKILL_PATH), format_skill("one", "second"));
    assert_eq!(read_owned_paths(&env), [SKILL_PATH]);
}

#[test]
fn sigint_stops_a_hanging_provider_and_rolls_back_its_changes() {
    let env = create_project(test_env!());
    register_provider(&env, &build_fault_config(Fault::Hang));
    let before = env.snapshot_tree();
    let mut child = env
        .build_command("apply --yes")
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the provider started", || {
        find_in_working_copy(&env, STATE_FILE).is_some() || child.try_wait().unwrap().is_some()
    });
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    CommandOutput::from(child.wait_with_output().unwrap())
        .assert_exit_code(1)
        .assert_contains("interrupted");
    env.snapshot_tree().assert_equals(&before);
}
