//! Tests that this build reads all state that an earlier release stored.
//!
//! Each directory of `tests/stored` contains files that a release wrote. `0.1.0` is a signed
//! package that overwrote a user's command and was then updated, with its trusted key, lockfile,
//! ledger, history and approvals.

mod workspaces;

use std::path::Path;

use protocol::Digest;
use providerctl_tests::{CommandOutput, Node, TestEnv, Tree, test_env};

/// Length of the root path in which the fixtures were recorded: `/tmp/` padded with `x`. Stored
/// paths are length-prefixed, so the new root must have the same length.
const ROOT_LEN: usize = 120;

/// Copies `fixture` into `env`, and returns its directory relative to the project of `env`.
///
/// Paths and contents are relocated: the root, and the state directory of each of `workspaces`.
fn unpack_fixture(env: &TestEnv, fixture: &str, workspaces: &[&str]) -> String {
    let old_root = format!("{:x<ROOT_LEN$}", "/tmp/");
    let new_root = format!("{:x<ROOT_LEN$}", format!("{}/", env.root().display()));
    let directory = format!("../{}", Path::new(&new_root).file_name().unwrap().display());
    let compute_id =
        |root: &str, name: &str| Digest::of(format!("{root}/{name}")).to_hex()[..24].to_owned();
    // JSON state stores the values of environment variables as arrays of bytes.
    let format_bytes =
        |root: &str| Vec::from_iter(root.bytes().map(|byte| byte.to_string())).join(",");
    let mut replacements = vec![
        (old_root.clone(), new_root.clone()),
        (format_bytes(&old_root), format_bytes(&new_root)),
        ("WORKSPACE".to_owned(), compute_id(&new_root, "project")),
    ];
    replacements.extend(
        workspaces.iter().map(|name| (compute_id(&old_root, name), compute_id(&new_root, name))),
    );
    let relocate_bytes = |bytes: Vec<u8>| {
        replacements.iter().fold(bytes, |bytes, (old, new)| replace_bytes(&bytes, old, new))
    };
    let stored_path = Path::new(env!("CARGO_MANIFEST_DIR")).join("stored").join(fixture);
    for (path, node) in Tree::snapshot(&stored_path).0 {
        let Node::File(_, bytes) = node else { continue };
        let path =
            format!("{directory}/{}", String::from_utf8(relocate_bytes(path.into())).unwrap());
        env.write(&path, relocate_bytes(bytes)).chmod(&path, 0o600);
    }
    directory
}

fn replace_bytes(mut bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let mut replaced = Vec::new();
    while let Some(index) = bytes.windows(old.len()).position(|window| window == old.as_bytes()) {
        replaced.extend([&bytes[..index], new.as_bytes()].concat());
        bytes = &bytes[index + old.len()..];
    }
    [&replaced, bytes].concat()
}

#[test]
fn state_stored_by_release_0_1_0_is_still_usable() {
    let env = test_env!();
    let dir = unpack_fixture(&env, "0.1.0", &[]);
    let get_path = |path: &str| format!("{dir}/{path}");
    let run_command = |args: &str| {
        let mut command = env.build_command(args);
        command.current_dir(env.get_path(&get_path("project")));
        command.env("XDG_STATE_HOME", env.get_path(&get_path("state")));
        CommandOutput::capture(command.env("XDG_CONFIG_HOME", env.get_path(&get_path("config"))))
            .assert_success()
    };
    run_command("mcp run greeter").assert_contains("hello");
    run_command("verify ../team").assert_contains("author");
    run_command("plan --check").assert_contains("nothing to do");
    run_command("log").assert_contains("add team").assert_contains("overwrote user changes");

    run_command("undo --yes");
    assert!(env.read(&get_path("project/.claude/skills/pdf/SKILL.md")).contains("First."));
    run_command("undo --yes");
    assert_eq!(env.read(&get_path("project/.claude/commands/ship.md")), "Mine.\n");
    assert_eq!(env.read(&get_path("project/.mcp.json")), "{\"mcpServers\": {}}\n");
    assert!(!env.exists(&get_path("project/.claude/skills")));
}
