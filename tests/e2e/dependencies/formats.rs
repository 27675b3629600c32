//! Tests the ways in which packages declare dependencies.

use providerctl_tests::{TestEnv, format_skill};
use serde_json::{Value, json};

use super::{
    assert_locked, assert_skills, commit_tag, create_project, publish_package, write_file,
};
use crate::terminal::Terminal;

/// Creates a project whose harness gets the skills of a plugin as plain directories.
fn create_plugin_project() -> TestEnv {
    let env = create_project();
    env.write("providerctl.toml", "harnesses = [\"codex\"]\n");
    env.symlink(".claude/skills", "../.agents/skills");
    env
}

/// Writes the plugin `name` to `directory` of `org/REPOSITORY`. Its skill's body is `version`.
fn write_plugin(
    env: &TestEnv,
    (repository, directory): (&str, &str),
    name: &str,
    version: &str,
    dependencies: Value,
) {
    let manifest = json!({ "name": name, "version": version, "dependencies": dependencies });
    write_file(
        env,
        repository,
        &format!("{directory}/.claude-plugin/plugin.json"),
        manifest.to_string(),
    );
    write_file(
        env,
        repository,
        &format!("{directory}/skills/{name}/SKILL.md"),
        format_skill(name, version),
    );
}

fn write_entry(env: &TestEnv, name: &str, version: &str, dependencies: Value) {
    write_plugin(env, ("market", &format!("plugins/{name}")), name, version, dependencies);
}

fn write_marketplace(env: &TestEnv, names: &[&str], extra_entries: &[Value]) {
    let entries =
        names.iter().map(|name| json!({ "name": name, "source": format!("./plugins/{name}") }));
    let entries: Vec<_> = entries.chain(extra_entries.iter().cloned()).collect();
    let manifest = json!({ "name": "market", "plugins": entries, "allowCrossMarketplaceDependenciesOn": ["shared"] });
    write_file(env, "market", ".claude-plugin/marketplace.json", manifest.to_string());
}

#[test]
fn plugin_dependencies_come_from_the_marketplace_and_from_their_own_tags() {
    let env = create_plugin_project();
    for version in ["1.0.0", "2.0.0"] {
        write_plugin(&env, ("remote", "."), "remote", version, json!([]));
        commit_tag(&env, "remote", &format!("remote--v{version}"));
    }
    let remote_entry =
        json!({ "name": "remote", "source": { "source": "github", "repo": "org/remote" } });
    let bundle_entry =
        json!({ "name": "bundle", "source": "./bundle", "dependencies": ["deploy"] });
    write_file(&env, "market", "bundle/.claude-plugin/plugin.json", r#"{"name": "bundle"}"#);
    write_marketplace(&env, &["deploy", "audit", "vault"], &[remote_entry, bundle_entry]);
    write_entry(&env, "vault", "2.1.3", json!([]));
    commit_tag(&env, "market", "vault--v2.1.3");
    write_entry(&env, "vault", "2.2.0", json!([]));
    write_entry(&env, "audit", "1.0.0", json!([]));
    let ranges = [("vault", "~2.1.0"), ("remote", "1"), ("audit", "^1")];
    let ranges = ranges.map(|(name, version)| json!({ "name": name, "version": version }));
    write_entry(&env, "deploy", "3.0.0", json!(ranges));
    commit_tag(&env, "market", "vault--v2.2.0");

    env.run("add org/market --only bundle --yes").assert_success();
    assert_skills(&env, &["audit 1.0.0", "deploy 3.0.0", "remote 1.0.0", "vault 2.1.3"]);
    env.run("update --check").assert_success();
    write_entry(&env, "audit", "1.1.0", json!([]));
    commit_tag(&env, "market", "next");
    assert_locked(&env);
    env.run("update --yes").assert_success();
    assert_skills(&env, &["audit 1.1.0", "deploy 3.0.0", "remote 1.0.0", "vault 2.1.3"]);
    env.run("update --check").assert_success();

    write_entry(&env, "audit", "2.0.0", json!([]));
    commit_tag(&env, "market", "breaking");
    env.run("update --yes").assert_exit_code(1).assert_contains("deploy -> audit` needs `^1`");
}

#[test]
fn plugin_finds_its_marketplace_and_uses_another_only_if_the_manifest_has_it() {
    let env = create_plugin_project();
    write_marketplace(&env, &["deploy", "audit", "cross"], &[]);
    write_entry(&env, "deploy", "1.0.0", json!(["audit"]));
    write_entry(&env, "audit", "1.0.0", json!([]));
    write_entry(&env, "cross", "1.0.0", json!(["lint@shared", "audit@unlisted", "deploy"]));
    commit_tag(&env, "market", "one");
    env.run("add org/market/plugins/deploy --yes").assert_success();
    assert_skills(&env, &["audit 1.0.0", "deploy 1.0.0"]);
    env.run("add org/market --only cross --yes").assert_success().assert_contains("needs `lint`");

    let entries = ["lint", "format"].map(|name| {
        write_plugin(&env, ("shared", name), name, "1.0.0", json!([]));
        json!({ "name": name, "source": format!("./{name}") })
    });
    let manifest = json!({ "name": "shared", "plugins": entries });
    write_file(&env, "shared", ".claude-plugin/marketplace.json", manifest.to_string());
    commit_tag(&env, "shared", "one");
    env.run("add org/shared --only format --yes").assert_success();
    assert_skills(
        &env,
        &["audit 1.0.0", "cross 1.0.0", "deploy 1.0.0", "format 1.0.0", "lint 1.0.0"],
    );
    assert_locked(&env);
}

#[test]
fn apm_dependencies_may_be_objects_files_and_paths() {
    let env = create_project();
    for name in ["pdf", "zip"] {
        write_file(&env, "skills", &format!("skills/{name}/SKILL.md"), format_skill(name, "one"));
    }
    write_file(&env, "skills", "review.prompt.md", "Review it.\n");
    commit_tag(&env, "skills", "1.40");
    for name in ["near", "far"] {
        write_file(&env, "mono", &format!("packages/{name}/SKILL.md"), format_skill(name, "one"));
    }
    let manifest = "name: app
dependencies:
  apm:
    - { git: org/skills, ref: 1.40, skills: [pdf], alias: documents }
    - org/skills/review.prompt.md
    - ../near
    - { git: parent, path: packages/far }
    - { id: acme/registry-package, version: 1.0.0 }
devDependencies:
  apm: [org/missing]
";
    write_file(&env, "mono", "packages/app/apm.yml", manifest);
    commit_tag(&env, "mono", "one");
    let output = env.run("add org/mono/packages/app --yes").assert_success();
    output.assert_contains("documents (").assert_contains("APM's registries");
    assert_skills(&env, &["far one", "near one", "pdf one"]);
    assert!(env.exists(".claude/commands/review.md"));
    assert_locked(&env);
}

#[test]
fn manifest_of_a_package_declares_dependencies_unless_it_installs_its_directory() {
    let env = create_project();
    publish_package(&env, "base", "v1.0.0", &[]);
    env.write_skill("tea", "one");
    env.write("../style/SKILL.md", format_skill("style", "one"));
    env.run("add ../team --yes").assert_success();
    let packages = "[packages.base]\r\ngit = 'https://github.com/org/base'\r\nrev = '^1'\r\n\
        [packages.team]\r\npath = '../style'\r\n";
    env.write("../team/providerctl.toml", format!("\u{feff}{packages}"));
    env.run("apply --yes").assert_success().assert_contains("team-team (../style");
    assert_skills(&env, &["base v1.0.0", "style one", "tea one"]);
    assert_locked(&env);

    env.write("../team/providerctl.toml", format!("{packages}[packages.own]\npath = '.'\n"));
    env.run("apply --yes").assert_success();
    assert_skills(&env, &["tea one"]);
    env.write("../team/providerctl.toml", "[packages")
        .run("plan")
        .assert_success()
        .assert_contains("providerctl.toml:1");
}

#[test]
fn skill_that_refers_to_an_unselected_sibling_offers_it() {
    let env = create_project();
    env.write_skill("tea", "See [it](../cup/SKILL.md).");
    for name in ["cup", "zip"] {
        env.write_skill(name, "one");
    }
    env.run("add ../team --only tea --yes").assert_success().assert_contains("--only skill:cup");
    assert!(!env.exists(".claude/skills/cup"));
    env.run("undo --yes").assert_success();

    let mut terminal = Terminal::start(&env, "add ../team --only tea");
    terminal.wait_for_text("refers to `skill:cup`");
    terminal.send_keys("y\n", "Apply these changes?");
    terminal.send_keys("y\n", "applied");
    assert_eq!(terminal.wait_for_exit(), Some(0));
    assert!(env.exists(".claude/skills/cup") && !env.exists(".claude/skills/zip"));
}
