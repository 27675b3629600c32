//! Tests published plugins, marketplaces and catalogs.

use std::{fs, path::Path};

use providerctl_tests::{Node, Tree, test_env};

use crate::get_sample_path;

const PLUGIN_DIRS: [&str; 3] = [
    "packages/wshobson-agents/plugins",
    "packages/claude-plugins-official/plugins",
    "packages/claude-plugins-official/external_plugins",
];

const ALLOW: &str = "mcp.start,network.access,credentials.read,shell.execute";

/// Snapshots `dir` with only the owner's execute bit, because the samples may be read-only.
fn snapshot_with_normalized_modes(dir: &Path) -> Tree {
    let mut tree = Tree::snapshot(dir);
    for node in tree.0.values_mut() {
        if let Node::File(mode, _) = node {
            *mode &= 0o100;
        }
    }
    tree
}

#[test]
fn every_plugin_validates_and_installs_its_skills_byte_for_byte() {
    let plugins = PLUGIN_DIRS.iter().flat_map(|dir| fs::read_dir(get_sample_path(dir)).unwrap());
    let plugins: Vec<_> = plugins.map(|entry| entry.unwrap().path()).collect();
    assert!(plugins.len() >= 12);
    for plugin in plugins {
        let env = test_env!();
        env.write("providerctl.toml", "harnesses = [\"claude-code\"]\n");
        let report =
            env.run(&format!("validate {} --json", plugin.display())).assert_success().parse_json();
        env.run(&format!("add {} --allow {ALLOW} --yes", plugin.display())).assert_success();
        env.run("status --check").assert_success();
        let count_components =
            |kind: &str| report["packages"][0]["components"][kind].as_array().map_or(0, Vec::len);
        let count_files = |dir: &str| fs::read_dir(plugin.join(dir)).map_or(0, Iterator::count);
        assert_eq!(
            ["skill", "agent", "command"].map(count_components),
            ["skills", "agents", "commands"].map(count_files)
        );
        if count_components("skill") > 0 {
            let name = plugin.file_name().unwrap().display();
            snapshot_with_normalized_modes(&env.get_path(&format!(".claude/skills/{name}/skills")))
                .assert_equals(&snapshot_with_normalized_modes(&plugin.join("skills")));
        }
    }
}

#[test]
fn a_marketplace_lists_its_entries_and_installs_the_selected_entries() {
    let env = test_env!();
    env.write("providerctl.toml", "harnesses = [\"claude-code\"]\n");
    let marketplace = get_sample_path("packages/claude-plugins-official");
    env.run(&format!("catalog search {} commit", marketplace.display()))
        .assert_success()
        .assert_contains("commit-commands");
    env.run(&format!("add {} --yes", marketplace.display()))
        .assert_exit_code(1)
        .assert_contains("--only");
    let selection = "feature-dev,pr-review-toolkit";
    env.run(&format!("add {} --only {selection} --allow {ALLOW} --yes", marketplace.display()))
        .assert_success();
    assert!(env.exists(".claude/agents/code-reviewer.md"));
    assert!(env.exists(".claude/agents/pr-review-toolkit-code-reviewer.md"));
}

#[test]
fn both_versions_of_the_skills_catalog_validate_and_are_searched_in_chinese() {
    let env = test_env!();
    for version in ["v1.2.0", "v1.3.0"] {
        let catalog = get_sample_path("skills-catalog").join(version).join("skills-catalog.json");
        env.run(&format!("validate {}", catalog.display())).assert_success();
        let results = env
            .run(&format!("catalog search {} 节点 --json", catalog.display()))
            .assert_success()
            .parse_json();
        assert_eq!(results["entries"][0]["name"], "aelf-node-skill");
    }
}
