//! Tests that git ignores every personal file, and no other file.

use providerctl_tests::{CommandOutput, TestEnv, format_skill, test_env};

use super::{SETTINGS, assert_clean};

const EXCLUDE: &str = ".git/info/exclude";
const SKILL: &str = ".claude/skills/pdf/SKILL.md";
const ADD_SERVER_ARGS: &str = "mcp add diary --local --yes -- diary-server";

/// Commits an empty manifest for `harness`, and creates the package `../team` with the skill `pdf`.
fn create_project(harness: &str) -> TestEnv {
    let env = test_env!();
    env.write_skill("pdf", "One.")
        .write("providerctl.toml", format!("harnesses = ['{harness}']\n"));
    env.run("apply --yes").assert_success();
    env.commit_all("");
    env
}

#[test]
fn a_file_with_the_users_entries_gets_a_personal_entry_only_if_the_user_ignores_it() {
    const CONFIG: &str = ".cursor/mcp.json";
    const TEXT: &str = r#"{"mcpServers": {"own": {"command": "own-server"}}}"#;
    let env = create_project("cursor");
    env.write(CONFIG, TEXT).run(ADD_SERVER_ARGS).assert_contains("has your own entries");
    assert_eq!(env.read(CONFIG), TEXT);
    assert_eq!(env.run_git("", "status --porcelain -uall"), format!("?? {CONFIG}"));

    env.write(EXCLUDE, env.read(EXCLUDE) + "mcp.json\n").run("apply --yes").assert_success();
    assert!(env.read(CONFIG).contains("diary-server") && env.read(CONFIG).contains("own-server"));
    assert_clean(&env);
}

#[test]
fn a_key_that_the_user_adds_to_a_personal_file_makes_it_visible() {
    const CONFIG: &str = ".codex/config.toml";
    let env = create_project("codex");
    env.run(ADD_SERVER_ARGS).assert_success();
    env.delete("../state").run("apply --yes").assert_success();
    assert!(env.read(CONFIG).contains("diary-server"));
    assert_clean(&env);

    env.write(CONFIG, format!("model = 'x'\n{}", env.read(CONFIG)));
    env.run("status --check").assert_exit_code(3);
    env.run("apply --yes").assert_success().assert_contains("has your own entries");
    env.run("undo --yes").assert_success();
    env.run("apply --yes").assert_success();
    assert_eq!(env.read(CONFIG).trim(), "model = 'x'");
    assert_eq!(env.run_git("", "status --porcelain -uall"), format!("?? {CONFIG}"));
    env.run("apply").assert_contains("nothing to do");
}

#[test]
fn a_schema_key_and_the_entries_of_a_local_file_block_no_personal_entry() {
    let env = create_project("opencode', 'claude-code");
    env.run("add ../team --yes").assert_success();
    env.commit_all("");
    env.write("opencode.json", r#"{"$schema": "schema.json", "mcp": {}}"#)
        .write(SETTINGS, r#"{"model": "x"}"#);
    env.run("disable pdf --local --yes").assert_success();
    assert_eq!(env.read_json("opencode.json")["permission"]["skill"]["pdf"], "deny");
    assert_eq!(env.read_json(SETTINGS)["skillOverrides"]["pdf"], "off");
}

#[test]
fn the_patch_of_a_personal_package_stays_personal_when_the_package_changes_its_layer() {
    const DIRECTORY: &str = "providerctl.patches/team";
    let (patch, legacy_patch) =
        (format!("{DIRECTORY}/local.skill-pdf.patch"), format!("{DIRECTORY}/skill-pdf.patch"));
    let remove_args = "remove team --local --yes";
    for (is_legacy, args) in
        [(false, remove_args), (false, "apply --yes"), (true, remove_args), (true, "apply --yes")]
    {
        let env = create_project("claude-code");
        env.run("add ../team --local --yes").assert_success();
        env.write(SKILL, format_skill("pdf", "Private.")).run("patch pdf --yes").assert_success();
        if is_legacy {
            env.write(&legacy_patch, env.read(&patch)).delete(&patch);
            env.write(EXCLUDE, env.read(EXCLUDE).replace(&patch, DIRECTORY));
            env.run("apply --yes").assert_success();
            assert!(env.exists(&legacy_patch) && env.read(SKILL).contains("Private."));
        }
        assert_clean(&env);
        if args != remove_args {
            let manifest = env.read("providerctl.toml") + "[packages.team]\npath = '../team'\n";
            env.write("providerctl.toml", manifest);
        }
        env.run(args).assert_success();
        env.commit_all("");
        assert!(!env.run_git("", "log --patch").contains("Private."), "{is_legacy} {args}");
        assert!(env.read(&patch).contains("+Private."));
        assert_clean(&env);
    }
}

/// Creates a project whose linked work tree `../linked` has `../team` as a personal package.
fn create_linked_work_tree() -> TestEnv {
    let env = create_project("claude-code");
    env.run_git("", "worktree add -q ../linked");
    let mut add = env.build_command("add ../team --local --yes");
    CommandOutput::capture(add.current_dir(env.get_path("../linked"))).assert_success();
    env
}

#[test]
fn the_block_of_a_removed_work_tree_is_deleted() {
    let env = create_linked_work_tree();
    env.run_git("", "worktree remove ../linked");
    env.run("add ../team --yes").assert_success().assert_not_contains("git add -f");
    assert!(!env.read(EXCLUDE).contains("providerctl"));
    assert!(env.run_git("", "status --porcelain -uall").contains(SKILL));
}

#[test]
fn an_output_that_the_block_of_another_work_tree_hides_is_reported_until_it_is_tracked() {
    const COMMAND: &str = "git add -f .claude/skills/pdf";
    let env = create_linked_work_tree();
    env.run("add ../team --yes").assert_success().assert_contains(COMMAND);
    env.run("apply").assert_contains(COMMAND);
    assert_eq!(env.run_git("../linked", "status --porcelain"), "");
    env.run_git("", &COMMAND["git ".len()..]);
    env.run("apply").assert_success().assert_not_contains(COMMAND);
}

#[test]
fn a_submodule_keeps_its_committed_files_and_ignores_the_personal_ones() {
    let env = create_project("claude-code");
    let url = env.write("../config/README.md", "Config.\n").commit_all("../config");
    env.run_git("", &format!("-c protocol.file.allow=always submodule add -q {url} .claude"));
    env.run("add ../team --yes").assert_success();
    env.commit_all(".claude");
    env.commit_all("");
    env.write("../mine/SKILL.md", format_skill("notes", "Mine."));
    for args in ["disable pdf --local --yes", "add ../mine --local --yes", "undo --yes"] {
        env.run(args).assert_success();
        assert_clean(&env);
    }
    assert!(env.exists(SKILL) && env.exists(SETTINGS));

    env.delete("providerctl.local.toml").run("apply --yes").assert_success();
    assert!(!env.read(".git/modules/.claude/info/exclude").contains("providerctl"));
}

#[test]
fn a_rule_that_exposes_a_personal_file_is_named() {
    for (rules, is_exposed) in [
        (".claude/*\n!.claude/skills/\n!.claude/skills/**\n", true),
        (".claude/*\n!.claude/skills/\n", false),
        (".claude\n!.claude/skills/**\n", false),
    ] {
        let env = create_project("claude-code");
        env.write(".gitignore", rules).commit_all("");
        let output = env.run("add ../team --local --yes").assert_success().text();
        assert_eq!(output.contains("the rule `!.claude/skills/**`"), is_exposed, "{output}");
        assert_eq!(env.run_git("", "status --porcelain -uall").contains(SKILL), is_exposed);
    }
}

#[test]
fn eject_writes_the_teams_version_of_a_disabled_or_patched_component() {
    const PATCH: &str = "providerctl.patches/team/local.skill-css.patch";
    const PATCHED_SKILL: &str = ".claude/skills/css/SKILL.md";
    let env = create_project("claude-code");
    env.write("providerctl.toml", "gitignore = true\nharnesses = ['claude-code']\n");
    env.write_skill("css", "One.").run("add ../team --only pdf --yes").assert_success();
    env.run("add ../team --only css --local --yes").assert_success();
    env.write(PATCHED_SKILL, format_skill("css", "Private."))
        .run("patch css --yes")
        .assert_success();
    env.run("add ../team --only css --yes").assert_success();
    env.run("disable pdf --local --yes").assert_success();
    assert!(!env.exists(SKILL) && env.read(PATCHED_SKILL).contains("Private."));
    let installed_tree = env.snapshot_tree();

    env.run("eject --yes").assert_success().assert_contains("+ skill    pdf");
    env.run_git("", "add -A");
    assert_eq!(env.run_git("", "ls-files"), format!("{PATCHED_SKILL}\n{SKILL}"));
    assert!(env.read(PATCHED_SKILL).contains("One.") && env.exists(PATCH));
    assert_eq!(env.read_json(SETTINGS)["skillOverrides"]["pdf"], "off");
    env.run("undo --yes").assert_success();
    env.snapshot_tree().assert_equals(&installed_tree);
}
