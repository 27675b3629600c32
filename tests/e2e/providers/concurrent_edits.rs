//! Tests that the user's writes are preserved while a third-party provider runs.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf, process::Stdio};

use providerctl_tests::{
    CommandOutput, TestEnv,
    daemon::wait_until,
    faulty::{Fault, PAUSE_MARKER},
    format_skill, test_env,
};

use super::{SKILL_PATH, build_fault_config, create_project, register_provider};

/// Returns the path of `name` in the working copy of a running provider, if it exists.
pub(super) fn find_in_working_copy(env: &TestEnv, name: &str) -> Option<PathBuf> {
    let copies = env.get_path("../state/providerctl/working-copies").read_dir().ok()?;
    copies.flatten().map(|copy| copy.path().join(name)).find(|path| path.exists())
}

/// Runs `apply`, and calls `edit` while the provider is running.
fn apply_with_concurrent_edit(env: &TestEnv, edit: impl FnOnce()) -> CommandOutput {
    register_provider(env, &build_fault_config(Fault::Pause));
    let mut apply = env.build_command("apply --yes");
    let apply = apply.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the provider pauses", || find_in_working_copy(env, PAUSE_MARKER).is_some());
    edit();
    fs::remove_file(find_in_working_copy(env, PAUSE_MARKER).unwrap()).unwrap();
    apply.wait_with_output().unwrap().into()
}

#[test]
fn new_files_and_edits_to_unchanged_outputs_are_preserved() {
    let env = create_project(test_env!());
    env.run("apply --yes").assert_success();
    env.write_skill("two", "new");
    let paths = ["notes.md", ".notes.tmp", ".claude/skills/two/mine.md", SKILL_PATH];
    apply_with_concurrent_edit(&env, || {
        paths.iter().for_each(|path| _ = env.write(path, "my work"));
        fs::create_dir(env.get_path("empty")).unwrap();
    })
    .assert_success();
    assert_eq!(paths.map(|path| env.read(path)), ["my work"; 4]);
    assert!(env.exists("empty"));
    assert_eq!(env.read(".claude/skills/two/SKILL.md"), format_skill("two", "new"));
    env.run("status --check").assert_exit_code(3).assert_contains("edited");
}

#[test]
fn edit_to_an_output_that_is_being_updated_is_a_conflict() {
    let env = create_project(test_env!());
    env.run("apply --yes").assert_success();
    env.write_skill("one", "second");
    apply_with_concurrent_edit(&env, || _ = env.write(SKILL_PATH, "my work"))
        .assert_exit_code(1)
        .assert_contains("--on-conflict");
    assert_eq!(env.read(SKILL_PATH), "my work");
}

#[test]
fn working_copy_is_emptied_and_keeps_its_inode() {
    let env = create_project(test_env!());
    env.run("apply --yes").assert_success();
    let path = find_in_working_copy(&env, "").unwrap();
    let directory = fs::File::open(&path).unwrap();
    env.write_skill("one", "second");
    env.run("apply --yes").assert_success();
    assert_eq!(path.metadata().unwrap().ino(), directory.metadata().unwrap().ino());
    assert_eq!(path.read_dir().unwrap().count(), 0);
}
