//! Tests that a manifest inherits the patches of its bases.

use providerctl_tests::{TestEnv, format_skill, test_env};

const SKILL: &str = ".agents/skills/lint/SKILL.md";
const UPSTREAM_SKILL: &str = "../upstream/skills/lint/SKILL.md";
const BODY: &str = "One.\n\nTwo.\n\nThree.\n\nFour.\n\nFive.";

/// Creates the repositories `../upstream` and `../base`, which installs the first and patches its
/// skill, and a manifest that extends the base. Returns the URL of `../upstream` too.
fn extend_patched_base() -> (TestEnv, String) {
    let env = test_env!();
    env.write(UPSTREAM_SKILL, format_skill("lint", BODY))
        .write("../upstream/skills/test/SKILL.md", format_skill("test", BODY));
    let url = env.commit_all("../upstream");
    let manifest = format!("harnesses = ['codex']\n[packages.house]\ngit = '{url}'\n");
    env.write("../base/providerctl.toml", manifest).run("-C ../base apply --yes").assert_success();
    let base_url = patch_base(&env, "One.", "BASE");
    env.write("providerctl.toml", format!("extends = ['{base_url}']\n"));
    (env, url)
}

fn replace_text(env: &TestEnv, path: &str, old_text: &str, new_text: &str) {
    env.write(path, env.read(path).replace(old_text, new_text));
}

/// Saves and commits an edit of the base's skill, and returns the URL of the base.
fn patch_base(env: &TestEnv, old_text: &str, new_text: &str) -> String {
    replace_text(env, &format!("../base/{SKILL}"), old_text, new_text);
    env.run("-C ../base patch lint --yes").assert_success();
    env.commit_all("../base")
}

#[track_caller]
fn assert_lines(env: &TestEnv, expected: &str) {
    assert_eq!(env.read(SKILL), format_skill("lint", &expected.replace(' ', "\n\n")));
}

#[test]
fn the_patch_of_a_base_is_pinned_and_merged_with_the_source_and_the_workspaces_patch() {
    let (env, _) = extend_patched_base();
    env.run("apply --yes").assert_success().assert_not_contains("warning");
    assert_lines(&env, "BASE Two. Three. Four. Five.");
    env.run("status").assert_contains("skill:lint");
    env.assert_refused("patch --remove lint --yes", "a base's patch");

    replace_text(&env, SKILL, "Three.", "OWN");
    env.run("patch lint --yes").assert_success();
    assert!(!env.read("providerctl.patches/house/skill-lint.patch").contains("+BASE"));
    patch_base(&env, "BASE", "NEWER");
    replace_text(&env, UPSTREAM_SKILL, "Five.", "UPSTREAM");
    env.commit_all("../upstream");
    env.delete("../cache").delete(".agents").run("apply --yes --locked").assert_success();
    assert_lines(&env, "BASE Two. OWN Four. Five.");
    env.run("update --yes").assert_success();
    assert_lines(&env, "NEWER Two. OWN Four. UPSTREAM");
    env.run("undo --yes").assert_success();
    env.run("patch --remove lint --yes").assert_success();
    assert_lines(&env, "BASE Two. Three. Four. Five.");
}

#[test]
fn status_is_clean_if_a_package_is_cached_and_its_base_is_not() {
    let (env, url) = extend_patched_base();
    env.run("apply --yes").assert_success();
    env.delete("../cache").delete("../state").run("status --check").assert_success();
    env.write("../other/providerctl.toml", "harnesses = ['codex']\n");
    env.run(&format!("-C ../other add {url} --yes")).assert_success();
    env.run("status --check").assert_success();
    env.run("show lint").assert_success();
}

#[test]
fn the_patch_of_a_base_follows_a_rename_and_ends_with_a_replaced_table() {
    let (env, url) = extend_patched_base();
    let manifest = env.read("providerctl.toml");
    let apply_keys = |keys: &str| {
        env.write("providerctl.toml", format!("{manifest}[packages.house]\n{keys}\n"));
        env.run("apply --yes").assert_success().assert_not_contains("warning");
    };
    apply_keys("rename = { lint = 'check' }");
    assert!(env.read(".agents/skills/check/SKILL.md").contains("BASE"));
    apply_keys("exclude = ['lint']");
    apply_keys(&format!("git = '{url}'"));
    assert_lines(&env, "One. Two. Three. Four. Five.");
}

#[test]
fn a_conflict_with_the_patch_of_a_base_changes_nothing() {
    let (env, _) = extend_patched_base();
    env.run("apply --yes").assert_success();
    replace_text(&env, UPSTREAM_SKILL, "One.", "UPSTREAM");
    env.commit_all("../upstream");
    env.assert_refused("update --yes --on-conflict keep", "the patch is from a base");
}

#[test]
fn the_patch_of_a_base_needs_its_permissions_and_is_covered_by_its_signature() {
    let env = test_env!();
    env.write("../base/house/skills/lint/SKILL.md", format_skill("lint", BODY));
    let manifest =
        "harnesses = ['codex']\n[packages.house]\npath = 'house'\nallow = ['shell.execute']\n";
    env.write("../base/providerctl.toml", manifest).run("-C ../base apply --yes").assert_success();
    let url = patch_base(&env, "One.", "!`id`");
    env.write("providerctl.toml", format!("extends = ['{url}']\n[packages.house]\nallow = []\n"));
    env.assert_refused("apply --yes", "needs `shell.execute`");

    env.write("providerctl.toml", format!("extends = ['{url}']\n"))
        .write("../policy.toml", "require-signatures = true\n");
    env.run("key generate lead").assert_success();
    env.trust_key("lead");
    env.run("sign ../base --key lead").assert_success();
    env.commit_all("../base");
    env.run("apply --yes --policy ../policy.toml").assert_success();
    assert!(env.read(SKILL).contains("!`id`"));
    replace_text(&env, "../base/providerctl.patches/house/skill-lint.patch", "`id`", "`ls`");
    env.commit_all("../base");
    env.assert_refused("update --yes", "invalid signature");
}

#[test]
fn a_local_base_patches_the_dependency_of_its_package() {
    let env = test_env!();
    env.write("../base/rules/.apm/skills/lint/SKILL.md", format_skill("lint", BODY))
        .write("../base/rules/apm.yml", "name: rules\n")
        .write("../base/app/.apm/skills/app/SKILL.md", format_skill("app", BODY))
        .write("../base/app/apm.yml", "name: app\ndependencies:\n  apm: [../rules]\n")
        .write("../base/providerctl.toml", "harnesses = ['codex']\n[packages.app]\npath = 'app'\n");
    env.run("-C ../base apply --yes").assert_success();
    patch_base(&env, "One.", "BASE");
    env.write("providerctl.toml", "extends = ['../base']\n").run("apply --yes").assert_success();
    assert_lines(&env, "BASE Two. Three. Four. Five.");
    patch_base(&env, "BASE", "NEWER");
    env.run("status --check").assert_exit_code(3);
}
