//! Tests that a replaced file keeps its ACL, extended attributes, hard links and concurrent writes.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::MetadataExt,
};

use providerctl_tests::{TestEnv, test_env};
use rustix::fs::{XattrFlags, getxattr, setxattr};

const ACCESS_ACL: &str = "system.posix_acl_access";
const SHARED_FILE: &str = "AGENTS.md";
const NOTES: &str = "# My notes\n";
const RULE: &str = "Be brief.\n";

/// Creates a project in which `add ../team` edits [`SHARED_FILE`].
fn create_project() -> TestEnv {
    let env = test_env!();
    env.write("providerctl.toml", "harnesses = [\"codex\"]\n");
    env.write(SHARED_FILE, NOTES).write("../team/instructions/rule.md", RULE);
    env
}

/// Encodes the ACL `user::rw-,user:2000:rw-,group::---,mask::rw-,other::---`.
fn encode_acl() -> Vec<u8> {
    let entries = [(1, 6, -1), (2, 6, 2000), (4, 0, -1), (16, 6, -1), (32, 0, -1)];
    let words =
        entries.into_iter().flat_map(|(tag, permissions, id)| [tag | permissions << 16, id]);
    [2].into_iter().chain(words).flat_map(i32::to_le_bytes).collect()
}

fn set_attribute(env: &TestEnv, path: &str, name: &str, value: &[u8]) {
    setxattr(env.get_path(path), name, value, XattrFlags::empty()).unwrap();
}

fn get_attribute(env: &TestEnv, path: &str, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 256];
    getxattr(env.get_path(path), name, &mut value).ok().map(|length| value[..length].to_vec())
}

#[track_caller]
fn assert_linked(env: &TestEnv, path: &str, other_path: &str) {
    let [file, link] = [path, other_path].map(|path| env.get_path(path).metadata().unwrap());
    assert_eq!((file.ino(), file.nlink()), (link.ino(), 2), "{path}");
}

#[test]
fn acl_attributes_and_hard_links_survive_add_and_remove() {
    for has_link in [false, true] {
        let env = create_project();
        let paths = [SHARED_FILE, "providerctl.toml"];
        for path in paths {
            set_attribute(&env, path, ACCESS_ACL, &encode_acl());
            if has_link {
                fs::hard_link(env.get_path(path), env.get_path(&format!("../{path}"))).unwrap();
            }
        }
        for (command, is_installed) in [("add ../team --yes", true), ("remove team --yes", false)] {
            env.run(command).assert_success();
            assert_eq!(env.read(SHARED_FILE).contains(RULE), is_installed);
            for path in paths {
                assert_eq!(get_attribute(&env, path, ACCESS_ACL), Some(encode_acl()), "{path}");
                if has_link {
                    assert_linked(&env, path, &format!("../{path}"));
                }
            }
        }
    }
}

#[test]
fn user_attribute_is_kept_and_default_acl_is_not_inherited() {
    let env = create_project();
    set_attribute(&env, SHARED_FILE, "user.origin", b"mine");
    set_attribute(&env, "", "system.posix_acl_default", &encode_acl());
    env.run("add ../team --yes").assert_success();
    assert_eq!(get_attribute(&env, SHARED_FILE, "user.origin").unwrap(), b"mine");
    assert_eq!(get_attribute(&env, SHARED_FILE, ACCESS_ACL), None);
}

/// Creates a project whose hard-linked shared file was being replaced when `fail_point` was hit.
fn create_interrupted_project(fail_point: &str) -> TestEnv {
    let env = create_project();
    env.run("add ../team --yes").assert_success();
    fs::hard_link(env.get_path(SHARED_FILE), env.get_path("../link")).unwrap();
    env.write("../team/instructions/rule.md", "Be exact.\n");
    let output = env.run_with_crash("apply --yes", fail_point);
    output.assert_exit_code(1).assert_contains("providerctl recover");
    assert!(env.read(SHARED_FILE).starts_with(NOTES));
    env
}

#[test]
fn recovery_restores_hard_links() {
    for fail_point in ["fs.renamed", "fs.truncated", "fs.copied"] {
        let env = create_interrupted_project(fail_point);
        env.run("recover").assert_success();
        assert_linked(&env, SHARED_FILE, "../link");
        assert!(env.read("../link").starts_with(NOTES) && env.read("../link").contains("exact"));
        env.run("status --check").assert_success();
    }
}

#[test]
fn recovery_keeps_an_edit_made_through_another_link() {
    let env = create_interrupted_project("fs.renamed");
    env.write("../link", "edited");
    env.run("recover").assert_success();
    assert_eq!(env.read("../link"), "edited");
    env.run("status --check").assert_success();
}

#[test]
fn file_that_is_open_for_writing_is_not_replaced() {
    let env = create_project();
    let mut writer = File::create(env.get_path(SHARED_FILE)).unwrap();
    env.run("add ../team --yes").assert_exit_code(1).assert_contains("open for writing");
    writer.write_all(NOTES.as_bytes()).unwrap();
    assert_eq!(env.read(SHARED_FILE), NOTES);
}
