//! Tests that disk use stays bounded, and that `gc` frees only unreferenced data.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use providerctl_tests::{TestEnv, Tree, format_skill};

use super::{INSTALLED_SKILL, create_project, publish_skill};

fn count_cached_copies(env: &TestEnv) -> usize {
    let cache = Tree::snapshot(&env.get_path("../cache"));
    cache.0.keys().filter(|path| path.ends_with("pdf/SKILL.md")).count()
}

fn add_source_to_project(env: &TestEnv, directory: &str, source: &str) {
    env.write(&format!("{directory}/providerctl.toml"), "harnesses = [\"claude-code\"]\n");
    env.run(&format!("-C {directory} add {source} --yes --on-conflict overwrite")).assert_success();
}

#[test]
fn updates_keep_only_the_commits_that_some_lockfile_pins() {
    let env = create_project();
    let url = publish_skill(&env, "one");
    add_source_to_project(&env, "../other", &url);
    env.run(&format!("add {url} --yes")).assert_success();
    for body in ["two", "three", "four"] {
        publish_skill(&env, body);
        env.run("update --yes").assert_success();
    }
    assert_eq!(count_cached_copies(&env), 2);
    env.delete("../repo").run("gc").assert_success().assert_contains("nothing to free");
    env.delete("../other/.claude").run("-C ../other apply --offline --yes").assert_success();
}

#[test]
fn gc_frees_a_removed_source_and_undo_still_restores_it() {
    let env = create_project();
    env.run("gc").assert_success().assert_contains("nothing to free");
    env.run(&format!("add {} --yes", publish_skill(&env, "one"))).assert_success();
    env.run("remove repo --yes").assert_success();
    let before = env.snapshot_tree();
    let gc_report = env.run("gc --dry-run --json").assert_success().parse_json();
    env.snapshot_tree().assert_equals(&before);
    assert!(gc_report["items"].as_array().unwrap().iter().any(|item| item["kind"] == "source"));
    assert_eq!(env.run("gc --json").assert_success().parse_json()["items"], gc_report["items"]);
    env.run("gc").assert_success().assert_contains("nothing to free");
    env.delete("../repo").run("undo --yes").assert_success();
    assert_eq!(env.read(INSTALLED_SKILL), format_skill("pdf", "one"));
}

#[test]
fn gc_keeps_the_sources_while_another_process_uses_them() {
    let env = create_project();
    env.run(&format!("catalog search {}", publish_skill(&env, "one"))).assert_success();
    let cache = File::open(env.get_path("../cache/providerctl/sources-v1")).unwrap();
    cache.lock_shared().unwrap();
    env.run("gc").assert_success().assert_contains("another providerctl command");
    assert_eq!(count_cached_copies(&env), 1);
    cache.unlock().unwrap();
    env.run("gc").assert_success();
    assert_eq!(count_cached_copies(&env), 0);
}

#[test]
fn state_of_a_missing_project_is_kept_if_it_has_overwritten_content_or_may_be_unmounted() {
    let env = create_project();
    let url = publish_skill(&env, "one");
    env.write(&format!("../displaced/{INSTALLED_SKILL}"), "mine");
    for directory in ["../deleted", "../displaced", "../disk/unmounted"] {
        add_source_to_project(&env, directory, &url);
        env.delete(directory);
    }
    env.run("gc").assert_success().assert_contains("/deleted").assert_not_contains("unmounted");
    assert_eq!(env.list_state_dirs().len(), 2);

    let expired_time = SystemTime::now() - Duration::from_secs(31 * 24 * 60 * 60);
    let marker_paths = env.list_state_dirs().into_iter().map(|path| path.join("missing-since"));
    for path in marker_paths.chain([env.get_path("../state/providerctl/last-gc")]) {
        File::open(path).unwrap().set_modified(expired_time).unwrap();
    }
    env.run(&format!("add {url} --yes")).assert_success();
    assert_eq!(env.list_state_dirs().len(), 2);
    assert!(!Tree::snapshot(&env.get_path("../state")).find_files_containing("mine").is_empty());
}

#[test]
fn restoring_the_same_content_does_not_grow_the_store() {
    let env = create_project();
    let content = "x".repeat(1 << 20);
    env.write("../pdf/SKILL.md", format_skill("pdf", "one")).write("../pdf/data.txt", &content);
    env.run("add ../pdf --yes").assert_success();
    let count_copies = || {
        let packs = fs::read_dir(env.list_state_dirs()[0].join("store")).unwrap();
        packs.map(|pack| pack.unwrap().metadata().unwrap().len()).sum::<u64>() >> 20
    };
    for _ in 0..5 {
        env.delete(".claude").run("apply --yes").assert_success();
        assert!(count_copies() <= 2);
    }
    env.run("gc").assert_success();
    assert_eq!(count_copies(), 1);
    env.run("remove pdf --yes").assert_success();
    env.delete("../pdf/data.txt").run("undo --yes").assert_success();
    assert!(env.read(".claude/skills/pdf/data.txt") == content);
}

#[test]
fn only_the_first_update_of_an_adopted_skill_overwrites_user_content() {
    let env = create_project();
    env.write(INSTALLED_SKILL, format_skill("pdf", "one"))
        .write("../pdf/SKILL.md", env.read(INSTALLED_SKILL));
    env.run("add ../pdf --yes").assert_success();
    for (body, is_overwritten) in [("two", true), ("three", false)] {
        env.write("../pdf/SKILL.md", format_skill("pdf", body)).run("apply --yes").assert_success();
        assert_eq!(
            env.run("log --json").parse_json()["generations"][0]["displaced"],
            is_overwritten
        );
    }
}
