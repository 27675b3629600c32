//! Tests the selection, pinning, update and removal of dependencies.

use providerctl_tests::format_skill;
use serde_json::json;

use super::{
    LOCKFILE, assert_locked, assert_skills, commit_tag, create_project, publish_package, write_file,
};

#[test]
fn transitive_dependencies_are_pinned_until_their_dependent_is_updated() {
    let env = create_project();
    publish_package(&env, "base", "v1.0.0", &[]);
    publish_package(&env, "base", "v2.0.0", &[]);
    publish_package(&env, "ui", "v1.0.0", &["org/base#^1"]);
    publish_package(&env, "app", "v1.0.0", &["org/ui"]);
    env.run("add org/app --yes").assert_success().assert_contains("required by ui");
    assert_skills(&env, &["app v1.0.0", "base v1.0.0", "ui v1.0.0"]);
    assert!(!env.read("providerctl.toml").contains("base"));

    publish_package(&env, "base", "v1.1.0", &[]);
    assert_locked(&env);
    for command in ["list", "show base", "why .claude/skills/base"] {
        env.run(command).assert_success().assert_contains("required by ui");
    }
    let packages = &env.run("list --json").parse_json()["packages"];
    assert_eq!(packages["ui"]["required_by"], json!(["app"]));
    let row = &env.run("outdated base --json").parse_json()["packages"][0];
    assert_eq!(
        json!([row["current"], row["allowed"], row["newest"]]),
        json!(["v1.0.0", "v1.1.0", "v2.0.0"])
    );
    env.run("update --check").assert_exit_code(3);
    env.run("update app --yes").assert_success();
    assert_skills(&env, &["app v1.0.0", "base v1.1.0", "ui v1.0.0"]);
    env.run("update --check").assert_success();
    env.run("undo --yes").assert_success();
    env.run("update base --yes").assert_success();
    assert_skills(&env, &["app v1.0.0", "base v1.1.0", "ui v1.0.0"]);

    env.write("../bin/git", "#!/bin/sh\nexit 1\n").chmod("../bin/git", 0o755);
    env.run("apply --locked").assert_success().assert_contains("nothing to do");
}

#[test]
fn shared_dependency_satisfies_every_range_and_stays_while_it_is_needed() {
    let env = create_project();
    for tag in ["v1.1.0", "v1.1.5", "v1.2.0"] {
        publish_package(&env, "base", tag, &[]);
    }
    publish_package(&env, "ui", "v1.0.0", &["org/base#~1.1"]);
    publish_package(&env, "app", "v1.0.0", &["org/base#^1"]);
    publish_package(&env, "web", "v1.0.0", &["org/ui"]);
    env.run("add org/app --yes").assert_success();
    assert_skills(&env, &["app v1.0.0", "base v1.2.0"]);
    env.run("add org/web --yes").assert_success();
    assert_skills(&env, &["app v1.0.0", "base v1.1.5", "ui v1.0.0", "web v1.0.0"]);
    assert_locked(&env);

    env.run("remove base --yes").assert_exit_code(1).assert_contains("`app`, `ui`");
    env.run("disable web --yes").assert_success();
    assert_skills(&env, &["app v1.0.0", "base v1.1.5"]);
    env.run("remove web --yes --offline").assert_success();
    assert_skills(&env, &["app v1.0.0", "base v1.1.5"]);
    env.run("remove app --yes --offline").assert_success();
    assert!(!env.exists(".claude") && !env.exists(LOCKFILE));
}

#[test]
fn conflict_names_both_chains_and_changes_nothing() {
    let env = create_project();
    publish_package(&env, "base", "v1.0.0", &[]);
    publish_package(&env, "base", "v2.0.0", &[]);
    publish_package(&env, "ui", "v1.0.0", &["org/base#^2"]);
    publish_package(&env, "app", "v1.0.0", &["org/base#v1.0.0"]);
    publish_package(&env, "web", "v1.0.0", &["org/ui"]);
    env.run("add org/app --yes").assert_success();
    let before = env.snapshot_tree();
    let output = env.run("add org/web --yes").assert_exit_code(1);
    output.assert_contains("`app -> base` needs `v1.0.0`; `web -> ui -> base` needs `^2`");
    env.run("add org/base#^2 --yes").assert_exit_code(1).assert_contains("the manifest has");
    assert_eq!(env.snapshot_tree(), before);

    env.run("add org/app --exclude dependency:base --yes").assert_success();
    env.run("add org/web --yes").assert_success();
    assert_skills(&env, &["app v1.0.0", "base v2.0.0", "ui v1.0.0", "web v1.0.0"]);
}

#[test]
fn package_of_the_manifest_satisfies_a_dependency_within_its_own_range() {
    let env = create_project();
    publish_package(&env, "base", "v1.1.0", &[]);
    publish_package(&env, "base", "v1.2.0", &[]);
    publish_package(&env, "app", "v1.0.0", &["org/base#~1.1"]);
    env.run("add org/base#^1 org/app --yes").assert_success();
    assert_skills(&env, &["app v1.0.0", "base v1.1.0"]);
    assert_locked(&env);
    env.run("update --check").assert_success();
    env.run("update --yes").assert_success().assert_contains("nothing to do");

    env.run("remove base --yes --offline").assert_success().assert_contains("`app` needs it");
    assert_skills(&env, &["app v1.0.0", "base v1.1.0"]);
    assert_locked(&env);
}

#[test]
fn cycle_is_installed_once_and_removed_completely() {
    let env = create_project();
    publish_package(&env, "app", "v1.0.0", &["org/ui#^1"]);
    publish_package(&env, "ui", "v1.0.0", &["org/base", "org/app#^1", "org/ui"]);
    publish_package(&env, "base", "v1.0.0", &["org/ui#^1"]);
    env.run("add org/app --yes").assert_success();
    assert_skills(&env, &["app v1.0.0", "base v1.0.0", "ui v1.0.0"]);
    assert_locked(&env);
    env.run("remove app --yes").assert_success();
    assert_skills(&env, &[]);
}

#[test]
fn component_that_the_manifest_has_from_the_same_repository_is_installed_once() {
    let env = create_project();
    for name in ["pdf", "zip"] {
        write_file(&env, "skills", &format!("skills/{name}/SKILL.md"), format_skill(name, "one"));
    }
    commit_tag(&env, "skills", "one");
    publish_package(&env, "app", "v1.0.0", &["org/skills/skills/pdf"]);
    env.run("add org/skills org/app --yes").assert_success();
    assert_locked(&env);
    env.run("remove skills --yes").assert_success();
    assert_skills(&env, &["app v1.0.0", "pdf one"]);
}

#[test]
fn removal_keeps_the_dependencies_of_a_package_that_cannot_be_loaded() {
    let env = create_project();
    publish_package(&env, "base", "v1.0.0", &[]);
    publish_package(&env, "app", "v1.0.0", &["org/base"]);
    publish_package(&env, "web", "v1.0.0", &[]);
    env.run("add org/app org/web --yes").assert_success();
    env.delete("../cache").delete("../remotes").run("remove web --yes").assert_success();
    assert_skills(&env, &["app v1.0.0", "base v1.0.0"]);
    env.run("status --check").assert_success();
    env.write(".claude/skills/base/SKILL.md", "edited").run("status --check").assert_exit_code(3);
}

#[test]
fn package_that_was_locked_without_its_dependencies_gets_them_only_with_update() {
    let env = create_project();
    publish_package(&env, "base", "v1.0.0", &[]);
    publish_package(&env, "app", "v1.0.0", &["org/base"]);
    env.run("add org/app --yes").assert_success();
    let lockfile = env.read(LOCKFILE);
    let lines = lockfile.split("\n[packages.base]").next().unwrap().split_inclusive('\n');
    env.write(LOCKFILE, String::from_iter(lines.filter(|line| !line.starts_with("dependencies"))));
    env.delete(".claude/skills/base").delete("../state");

    env.run("apply --locked --yes").assert_success().assert_contains("providerctl update app");
    assert_locked(&env);
    assert_skills(&env, &["app v1.0.0"]);
    env.run("update app --yes").assert_success();
    assert_eq!(env.read(LOCKFILE), lockfile);
}

#[test]
fn personal_package_shares_one_dependency_and_locks_another_locally() {
    let env = create_project();
    for name in ["base", "ui"] {
        publish_package(&env, name, "v1.0.0", &[]);
    }
    publish_package(&env, "app", "v1.0.0", &["org/base#^1"]);
    publish_package(&env, "web", "v1.0.0", &["org/base#^1", "org/ui"]);
    env.run("add org/app --yes").assert_success();
    let lockfile = env.read(LOCKFILE);
    publish_package(&env, "base", "v1.1.0", &[]);
    env.run("add org/web --local --yes").assert_success();
    assert_skills(&env, &["app v1.0.0", "base v1.0.0", "ui v1.0.0", "web v1.0.0"]);
    env.run("update ui --yes").assert_success();
    env.run("status --check").assert_success();
    assert_eq!(env.read(LOCKFILE), lockfile);
    env.run("remove web --local --yes").assert_success();
    assert_skills(&env, &["app v1.0.0", "base v1.0.0"]);
}
