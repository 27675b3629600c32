//! Tests that auto-apply skips a file while another program writes it.

use std::{fs::File, io::Write};

use providerctl_tests::{TestEnv, daemon::wait_until};

use super::{
    MANIFEST, create_project, has_skill,
    watching::{start_watch, wait_for_block},
};

const SHARED_FILE: &str = "AGENTS.md";
const RULE: &str = "../team/instructions/rule.md";

fn create_project_with_rule() -> TestEnv {
    let env = create_project();
    env.write(SHARED_FILE, "# My notes\n").write(RULE, "Be brief.\n");
    env.run("apply --yes").assert_success();
    env
}

#[test]
fn shared_file_is_updated_only_after_its_writer_closes_it() {
    let env = create_project_with_rule();
    let (_daemon, mut events) = start_watch(&env, "watch --auto-apply");
    let text = env.read(SHARED_FILE);
    let mut writer = File::create(env.get_path(SHARED_FILE)).unwrap();
    wait_for_block(&mut events, "open_file");
    env.write(RULE, "Be exact.\n").write("../team/instructions/new.md", "Be kind.\n");
    env.write_skill("a", "two");
    wait_until("the other components are applied", || has_skill(&env, "a", "two"));
    assert_eq!(env.read(SHARED_FILE), "");

    writer.write_all(text.as_bytes()).unwrap();
    drop(writer);
    wait_until("the shared file is updated", || {
        ["My notes", "Be exact.", "Be kind."]
            .iter()
            .all(|part| env.read(SHARED_FILE).contains(part))
    });
}

#[test]
fn missing_entry_is_reported_and_not_restored() {
    let env = create_project_with_rule();
    let (_daemon, mut events) = start_watch(&env, "watch --auto-apply");
    env.write(SHARED_FILE, "# Rewritten\n");
    wait_for_block(&mut events, "missing_entry");
    env.write(RULE, "Be exact.\n");
    env.write_skill("a", "two");
    wait_until("the other components are applied", || has_skill(&env, "a", "two"));
    assert_eq!(env.read(SHARED_FILE), "# Rewritten\n");

    env.run("apply --yes").assert_success();
    assert!(env.read(SHARED_FILE).contains("Be exact."));
}

#[test]
fn partially_written_manifest_is_not_applied() {
    let env = create_project_with_rule();
    let (_daemon, mut events) = start_watch(&env, "watch --auto-apply");
    let (head, tail) = MANIFEST.split_at(MANIFEST.find("[packages").unwrap());
    let mut writer = File::create(env.get_path("providerctl.toml")).unwrap();
    writer.write_all(head.as_bytes()).unwrap();
    wait_for_block(&mut events, "open_manifest");
    assert!(has_skill(&env, "a", "one"));
    writer.write_all(tail.as_bytes()).unwrap();
    drop(writer);
    events.wait_for_event("clean");
}
