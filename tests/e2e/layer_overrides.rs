//! Tests tables that change a package or server of a lower layer, while that layer changes too.

use providerctl_tests::{TestEnv, format_skill, test_env};

use crate::personal::assert_clean;

const SKILLS: [&str; 4] = ["css", "pdf", "sql", "xlsx"];
const LOCAL_MANIFEST: &str = "providerctl.local.toml";

/// Creates the package `../team`, and applies a manifest that selects `only` from it.
fn create_project(only: &str) -> TestEnv {
    let env = test_env!();
    SKILLS.iter().for_each(|name| _ = env.write_skill(name, "One."));
    env.write("providerctl.toml", format_manifest(only)).run_git("", "init");
    env.run("apply --yes").assert_success();
    env
}

fn format_manifest(only: &str) -> String {
    format!("harnesses = ['codex']\n[packages.team]\npath = '../team'\nonly = [{only}]\n")
}

fn list_skills(env: &TestEnv) -> Vec<&'static str> {
    SKILLS.into_iter().filter(|name| env.exists(&format!(".agents/skills/{name}"))).collect()
}

#[test]
fn a_personal_addition_follows_the_teams_selection() {
    let env = create_project("'pdf'");
    env.run("add ../team --only css --local --yes").assert_success();
    assert!(env.read(LOCAL_MANIFEST).contains(r#"only = ["...", "css"]"#));
    env.run("add ../team --only sql --yes").assert_success();
    assert_eq!(list_skills(&env), ["css", "pdf", "sql"]);

    // No key of the personal manifest is copied to the committed manifest.
    env.run("remove pdf --yes").assert_success();
    assert!(!env.read("providerctl.toml").contains("css"));
    assert_eq!(list_skills(&env), ["css", "sql"]);
    env.assert_refused("remove css --yes", "--local");

    env.write("providerctl.toml", format_manifest("").replace("only = []", ""));
    env.run("apply --yes").assert_success();
    assert_eq!(list_skills(&env), SKILLS);
}

#[test]
fn an_addition_and_a_removal_follow_the_selection_of_a_base() {
    let env = create_project("'pdf'");
    env.write("../base/providerctl.toml", format_manifest("'pdf'"));
    env.write("providerctl.toml", "extends = ['../base']\n");
    env.run("add ../team --only css --yes").assert_success();
    env.run("remove pdf --yes").assert_success();
    env.write(
        "../base/providerctl.toml",
        format_manifest("'pdf', 'sql', 'xlsx'") + "exclude = ['xlsx']\n",
    );
    env.run("apply --yes").assert_success();
    assert_eq!(list_skills(&env), ["css", "sql"]);

    env.run("add ../team --only pdf --yes").assert_success();
    assert_eq!(list_skills(&env), ["css", "pdf", "sql"]);
    assert!(!env.read("providerctl.toml").contains("exclude"));
    env.assert_refused("remove base --yes", "delete it from `extends`");

    env.write("../base/providerctl.toml", "harnesses = ['codex']\n");
    env.assert_refused("apply --yes", "no lower layer defines it");
}

#[test]
fn a_component_of_an_inherited_package_is_removed_without_an_existing_override() {
    let env = create_project("'css', 'pdf', 'sql'");
    env.write("../base/providerctl.toml", env.read("providerctl.toml"));
    env.write("providerctl.toml", "extends = ['../base']\n");
    env.run("remove pdf --yes").assert_success();
    env.run("remove css --local --yes").assert_success();
    env.run("log").assert_contains("remove pdf").assert_contains("remove css --local");
    assert_eq!(list_skills(&env), ["sql"]);
    assert!(env.read(LOCAL_MANIFEST).contains(r#"exclude = ["...", "skill:css"]"#));

    env.run("disable sql --local --yes").assert_success();
    env.run("enable sql --yes").assert_success().assert_contains("enable sql --local");
}

#[test]
fn removing_the_last_component_of_an_inherited_package_restores_no_other() {
    for flag in ["", "--local"] {
        let env = create_project("'css', 'pdf'");
        env.write("../base/providerctl.toml", env.read("providerctl.toml"));
        env.write("providerctl.toml", "extends = ['../base']\n");
        for name in ["css", "pdf"] {
            env.run(&format!("remove {name} --yes {flag}")).assert_success();
        }
        assert!(!env.exists(".agents/skills/css") && !env.exists(".agents/skills/pdf"), "{flag}");
        env.run("status --check").assert_success();
    }
}

#[test]
fn a_personal_table_is_ignored_once_the_team_removes_what_it_changes() {
    let env = create_project("'pdf'");
    env.run("mcp add docs --yes -- docs-server").assert_success();
    env.write(
        LOCAL_MANIFEST,
        "[packages.team]\nonly = ['...', 'css']\n[mcp.docs]\nargs = ['-v']\n",
    );
    env.run("apply --yes").assert_success();
    env.run("remove team docs --yes")
        .assert_success()
        .assert_contains("`[packages.team]` names no source")
        .assert_contains("`[mcp.docs]` names no source");
    assert!(list_skills(&env).is_empty());
    env.run("status --check").assert_success();
    env.run("undo --yes").assert_success();
    env.run("status --check").assert_success();
    assert_eq!(list_skills(&env), ["css", "pdf"]);
}

#[test]
fn a_shared_addition_warns_about_the_personal_table_that_replaces_it() {
    let env = create_project("'pdf'");
    env.run("mcp add docs --local --yes -- my-server").assert_success();
    env.run("mcp add docs --yes -- team-server")
        .assert_success()
        .assert_contains("your personal manifest replaces `[mcp.docs]`");
}

#[test]
fn a_personal_selection_keeps_the_teams_dependency_from_the_same_source() {
    let env = create_project("'pdf'");
    env.write("../web/skills/web/SKILL.md", format_skill("web", "One."))
        .write("../web/providerctl.toml", "[packages.team]\npath = '../team'\nonly = ['pdf']\n")
        .write("providerctl.toml", "harnesses = ['codex']\n[packages.web]\npath = '../web'\n");
    env.run("apply --yes").assert_success();
    env.run("add ../team@css --local --yes").assert_success();
    assert_eq!(list_skills(&env), ["css", "pdf"]);
}

#[test]
fn adding_a_component_to_one_harness_uninstalls_nothing_from_the_others() {
    for filter in ["", "harnesses = ['codex']\n"] {
        let env = create_project("'pdf'");
        let manifest = format_manifest("'pdf'").replace("'codex'", "'codex', 'claude-code'");
        env.write("providerctl.toml", manifest + filter);
        env.run("add ../team --only css --harness claude-code --yes").assert_success();
        assert!(env.exists(".claude/skills/css") && env.exists(".agents/skills/pdf"));
        env.assert_refused(
            "add ../team --only sql --harness pi --yes",
            "add `pi` to the `harnesses`",
        );

        // For the whole package, `--harness` replaces the list.
        env.run("add ../team --harness claude-code --yes").assert_success();
        assert!(env.exists(".claude/skills/pdf") && !env.exists(".agents/skills/pdf"));
    }
}

#[test]
fn a_personal_allow_follows_the_teams_list() {
    let env = create_project("'pdf'");
    env.run("add ../team --only css --allow git.read --local --yes").assert_success();
    assert!(env.read(LOCAL_MANIFEST).contains(r#"allow = ["...", "git.read"]"#));
    env.write("../team/.mcp.json", r#"{"diary": {"command": "diary-server"}}"#);
    env.write("providerctl.toml", format_manifest("'pdf', 'diary'") + "allow = ['mcp.start']\n");
    env.run("apply --yes").assert_success();
    env.write(LOCAL_MANIFEST, "[packages.team]\nallow = ['git.read']\n");
    env.assert_refused("apply --yes", "its `allow` does not grant");
}

#[test]
fn the_patch_of_a_personally_selected_component_is_personal_until_the_team_selects_it() {
    const SKILL: &str = ".agents/skills/css/SKILL.md";
    let env = create_project("'pdf'");
    env.commit_all("");
    env.run("add ../team --only css --local --yes").assert_success();
    env.write(SKILL, format_skill("css", "Two."));
    env.run("patch css --yes").assert_success().assert_not_contains("warning");
    assert_clean(&env);
    env.run("patch --remove css --yes").assert_success();
    assert!(env.read(SKILL).contains("One.") && !env.exists("providerctl.patches"));
    env.run("undo --yes").assert_success();
    env.delete(SKILL).run("apply --yes").assert_success();
    assert!(env.read(SKILL).contains("Two."));
    assert_clean(&env);

    // The team's files are visible to git, and have the content in the shared lockfile.
    env.run("add ../team --only css --yes").assert_success().assert_contains("has no effect");
    assert!(env.read(SKILL).contains("One."));
    env.commit_all("");
    assert_eq!(env.run_git("", &format!("ls-files {SKILL} providerctl.patches")).trim(), SKILL);
    assert_clean(&env);

    env.write(SKILL, format_skill("css", "Three.")).run("patch css --yes").assert_success();
    env.run("apply --yes").assert_success().assert_not_contains("has no effect");
    env.commit_all("");
    let tracked_patches = env.run_git("", "ls-files providerctl.patches");
    assert_eq!(tracked_patches.trim(), "providerctl.patches/team/skill-css.patch");
    assert!(env.read("providerctl.patches/team/local.skill-css.patch").contains("+Two."));
    assert_clean(&env);
}

#[test]
fn a_personal_patch_stays_in_effect_if_the_team_commits_no_outputs() {
    const SKILL: &str = ".agents/skills/css/SKILL.md";
    let env = create_project("'pdf'");
    env.run("add ../team --only css --local --yes").assert_success();
    env.write(SKILL, format_skill("css", "Two.")).run("patch css --yes").assert_success();
    env.write("providerctl.toml", format!("gitignore = true\n{}", format_manifest("'pdf', 'css'")));
    env.run("apply --yes").assert_success().assert_not_contains("has no effect");
    assert!(env.read(SKILL).contains("Two."));
}
