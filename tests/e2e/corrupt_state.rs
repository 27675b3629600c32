//! Tests that corrupt state files yield a correct result or an error that changes nothing.

use std::fs;

use providerctl_tests::{Node, TestEnv, Tree, format_skill, test_env};

use crate::scenario::{Scenario, for_each_scope};

const BIT_FLIP_COUNT: u64 = 60;

/// Returns the path of the file `name` in the state directory of the only workspace.
fn get_state_path(env: &TestEnv, name: &str) -> String {
    env.get_state_dir().join(name).display().to_string()
}

/// Flips one bit in every occurrence of `text` in the state file `name`.
fn corrupt_text(env: &TestEnv, name: &str, text: &str) {
    let path = get_state_path(env, name);
    let original = fs::read(env.get_path(&path)).unwrap();
    let mut bytes = original.clone();
    for (offset, window) in original.windows(text.len()).enumerate() {
        bytes[offset] ^= u8::from(window == text.as_bytes());
    }
    assert_ne!(bytes, original, "no `{text}` in {name}");
    env.write(&path, bytes);
}

fn create_project() -> TestEnv {
    let env = test_env!();
    env.write("providerctl.toml", "harnesses = [\"claude-code\"]\n");
    for name in ["alpha", "beta", "gamma"] {
        env.write(
            &format!("../{name}/skills/{name}/SKILL.md"),
            format_skill(name, "Original text."),
        );
    }
    env
}

fn add_package(env: &TestEnv, name: &str) {
    env.run(&format!("add ../{name} --yes")).assert_success();
}

#[test]
fn random_bit_flip_never_gives_a_wrong_undo() {
    let env = create_project();
    add_package(&env, "alpha");
    let installed_tree = env.snapshot_tree();
    env.run("remove alpha --yes").assert_success();
    let emptied_tree = env.snapshot_tree();
    let state = Tree::snapshot(&env.get_path(&get_state_path(&env, "")));
    let files: Vec<_> = (state.0.iter())
        .filter_map(|(name, node)| match node {
            Node::File(_, bytes) if !bytes.is_empty() && !name.ends_with(".json") => {
                Some((get_state_path(&env, name), bytes))
            }
            _ => None,
        })
        .collect();
    let mut success_count = 0;
    for seed in 0..BIT_FLIP_COUNT {
        let (path, bytes) = &files[seed as usize % files.len()];
        let mut bytes = bytes.to_vec();
        let bit = fastrand::Rng::with_seed(seed).usize(..bytes.len() * 8);
        bytes[bit / 8] ^= 1 << (bit % 8);
        env.write(path, bytes);
        println!("seed {seed}: bit {bit} of {path}");

        env.run("log").assert_success();
        let output = env.run("undo --yes");
        if output.code == Some(0) {
            success_count += 1;
            env.snapshot_tree().assert_equals(&installed_tree);
            env.run("remove alpha --yes").assert_success();
        } else {
            output.assert_exit_code(1).assert_contains("corrupt");
        }
        env.snapshot_tree().assert_equals(&emptied_tree);
        env.delete(&get_state_path(&env, ""));
        for (path, bytes) in &files {
            env.write(path, bytes);
        }
    }
    assert!(0 < success_count && success_count < BIT_FLIP_COUNT, "{success_count} undos succeeded");
}

#[test]
fn undo_refuses_a_corrupt_manifest_copy() {
    let env = create_project();
    add_package(&env, "alpha");
    add_package(&env, "beta");
    corrupt_text(&env, "store/1.written", "../alpha");
    env.assert_refused("undo --yes", "corrupt");
}

#[test]
fn content_with_a_corrupt_stored_copy_is_saved_again() {
    let env = create_project();
    add_package(&env, "alpha");
    let installed_tree = env.snapshot_tree();
    corrupt_text(&env, "store/1.written", "Original");
    env.run("remove alpha --yes").assert_success();
    env.run("undo --yes").assert_success();
    env.snapshot_tree().assert_equals(&installed_tree);
}

#[test]
fn empty_history_file_affects_only_its_generation() {
    let env = create_project();
    add_package(&env, "alpha");
    add_package(&env, "beta");
    let expected = env.snapshot_tree();
    add_package(&env, "gamma");
    env.write(&get_state_path(&env, "history/2"), "");
    let log = env.run("log").assert_success().assert_contains("generation 2 is corrupt");
    log.assert_contains("add alpha").assert_contains("add gamma");
    env.run("undo --yes").assert_success();
    env.run("undo --yes").assert_exit_code(1).assert_contains("generation 2 is corrupt");
    env.snapshot_tree().assert_equals(&expected);
}

#[test]
fn corrupt_source_cache_is_rebuilt() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        let installed_tree = scenario.snapshot_tree();
        corrupt_text(scenario, "sources", "tracker-one");
        scenario.run("apply --yes").assert_success().assert_contains("nothing to do");
        scenario.snapshot_tree().assert_equals(&installed_tree);
    });
}

#[test]
fn adopted_files_stay_adopted_after_ledger_corruption() {
    for_each_scope(|scenario| {
        let path = scenario.get_scoped_path(".claude/skills/pdf/SKILL.md");
        scenario.write(&path, format_skill("pdf", "one"));
        scenario.run_init();
        let before = scenario.snapshot_tree();
        scenario.add_package("").assert_success();
        scenario.write(&get_state_path(scenario, "ledger"), "");
        scenario.run("status --check").assert_success();
        scenario.run("remove team --yes").assert_success();
        scenario.snapshot_tree().assert_equals(&before);
    });
}

#[test]
fn lockfile_replaces_a_ledger_whose_backup_is_corrupt_too() {
    let env = create_project();
    let before = env.snapshot_tree();
    add_package(&env, "alpha");
    for name in ["ledger", "ledger.backup"] {
        corrupt_text(&env, name, "alpha");
    }
    env.run("apply --yes").assert_success();
    env.run("undo --yes").assert_success();
    assert!(!env.exists(".claude/skills/alpha/SKILL.md"));
    assert_eq!(env.snapshot_tree().0["providerctl.toml"], before.0["providerctl.toml"]);
}

#[test]
fn corrupt_intent_can_be_abandoned() {
    for fail_point in ["host.commit-point", "host.committed", "host.recorded"] {
        println!("fail point: {fail_point}");
        let scenario = Scenario::new(test_env!(), false);
        scenario.run_init();
        scenario.run_with_crash(&scenario.build_add_args(), fail_point);
        corrupt_text(&scenario, "committing", "pdf");
        scenario.run("recover").assert_exit_code(1).assert_contains("--abandon");
        scenario.run("recover --abandon").assert_success();
        if !scenario.read("providerctl.toml").contains("team") {
            scenario.add_package("").assert_success();
        }
        scenario.run("apply --yes").assert_success();
        scenario.run("status --check").assert_success();
        let tree = scenario.snapshot_tree();
        let is_leftover =
            |path: &&String| path.contains(".providerctl") || path.ends_with(".staged");
        assert_eq!(tree.0.keys().find(is_leftover), None);
    }
}
