//! Tests the dependencies of packages. git redirects github.com to local repositories.

mod admission;
mod formats;
mod resolution;

use providerctl_tests::{TestEnv, format_skill, test_env};

const LOCKFILE: &str = "providerctl.lock";

fn create_project() -> TestEnv {
    let env = test_env!();
    let remotes = env.get_path("../remotes");
    let config =
        format!("[url \"file://{}/\"]\ninsteadOf = https://github.com/\n", remotes.display());
    env.write("~/.gitconfig", config + "[protocol \"https\"]\nallow = never\n");
    env.write("providerctl.toml", "harnesses = [\"claude-code\"]\n");
    env
}

/// Writes `path` in the repository `org/NAME`.
fn write_file(env: &TestEnv, name: &str, path: &str, content: impl AsRef<[u8]>) {
    env.write(&format!("../remotes/org/{name}/{path}"), content);
}

/// Commits the repository `org/NAME`, and tags the commit.
fn commit_tag(env: &TestEnv, name: &str, tag: &str) {
    let directory = format!("../remotes/org/{name}");
    env.commit_all(&directory);
    env.run_git(&directory, &format!("tag {tag}"));
}

/// Publishes `tag` of the APM package `org/NAME`, whose skill `NAME` has `tag` as its body.
fn publish_package(env: &TestEnv, name: &str, tag: &str, dependencies: &[&str]) {
    let manifest =
        format!("name: {name}\ndependencies:\n  apm: {}\n", serde_json::json!(dependencies));
    write_file(env, name, "apm.yml", manifest);
    write_file(env, name, &format!(".apm/skills/{name}/SKILL.md"), format_skill(name, tag));
    commit_tag(env, name, tag);
}

/// Asserts the name and the body of every installed skill.
#[track_caller]
fn assert_skills(env: &TestEnv, expected: &[&str]) {
    let entries = std::fs::read_dir(env.get_path(".claude/skills")).into_iter().flatten();
    let mut actual: Vec<_> = entries
        .map(|entry| {
            let name = entry.unwrap().file_name().into_string().unwrap();
            let text = env.read(&format!(".claude/skills/{name}/SKILL.md"));
            format!("{name} {}", text.lines().last().unwrap())
        })
        .collect();
    actual.sort();
    assert_eq!(actual, expected);
}

/// Asserts that the lockfile is current in the project and a fresh clone, with and without a fetch.
#[track_caller]
fn assert_locked(env: &TestEnv) {
    env.run("plan --check --offline").assert_success();
    env.delete("../cache").delete("../state").run("status --check").assert_success();
    env.run("apply --locked --yes").assert_success();
    env.run("status --check").assert_success();
}

#[test]
fn checking_one_package_for_updates_includes_its_dependencies() {
    let env = create_project();
    publish_package(&env, "base", "v1.0.0", &[]);
    publish_package(&env, "kit", "v1.0.0", &["org/base#^1"]);
    env.run("add org/kit --yes").assert_success();
    publish_package(&env, "base", "v1.1.0", &[]);
    env.run("update --check kit").assert_exit_code(3).assert_contains("v1.1.0");
}

#[test]
fn a_migration_keeps_the_tag_of_each_transitive_dependency() {
    let env = create_project();
    let mut records = Vec::new();
    for (name, tag) in [("base", "v1.0.0"), ("base", "v1.1.0"), ("kit", "v1.0.0")] {
        publish_package(&env, name, tag, if name == "kit" { &["org/base#^1"] } else { &[] });
        let reference = env.read(&format!("../remotes/org/{name}/.git/refs/tags/{tag}"));
        records.push(serde_json::json!({
            "repo_url": format!("org/{name}"), "host": "github.com", "resolved_tag": tag,
            "resolved_commit": reference.trim(), "depth": if name == "kit" { 1 } else { 2 },
        }));
    }
    records.remove(1);
    env.write("apm.yml", "name: project\ndependencies:\n  apm: [org/kit]\n");
    env.write("apm.lock.yaml", serde_json::json!({ "dependencies": records }).to_string());
    env.run("migrate --yes").assert_success();
    assert_skills(&env, &["base v1.0.0", "kit v1.0.0"]);
    assert!(env.read(LOCKFILE).contains("base#v1.0.0"), "{}", env.read(LOCKFILE));
}

#[test]
fn a_selector_that_a_pinned_package_lacks_suggests_its_update() {
    let env = create_project();
    publish_package(&env, "kit", "v1.0.0", &[]);
    env.run("add org/kit --only kit --yes").assert_success();
    write_file(&env, "kit", ".apm/skills/new/SKILL.md", format_skill("new", "New."));
    commit_tag(&env, "kit", "v1.1.0");
    env.run("add org/kit --only new --yes").assert_exit_code(1).assert_contains("update kit`");
}
