//! Tests `providerctl.local.toml` and `--local`, which never change what git tracks.

mod git_exclude;

use providerctl_tests::{
    TestEnv,
    claude_plugin::{ALLOW, write_plugin},
    format_skill, test_env,
};
use serde_json::{Value, json};

use crate::scenario::{Scenario, for_each_scope};

const SETTINGS: &str = ".claude/settings.local.json";
const ADD_PERSONAL_ARGS: &str = "add ../mine --local --yes --allow shell.execute,mcp.start";

/// Writes the package `../mine`, with a skill, an instruction, a hook and a server.
fn write_personal_package(env: &TestEnv) {
    let hooks =
        json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say-done"}]}]}});
    env.write("../mine/skills/notes/SKILL.md", format_skill("notes", "Mine."))
        .write("../mine/instructions/tone.md", "Be brief.\n")
        .write("../mine/hooks/hooks.json", hooks.to_string())
        .write("../mine/.mcp.json", r#"{"diary": {"command": "diary-server"}}"#);
}

/// Installs the package `../team` for four harnesses, and commits the project with its outputs.
fn commit_team_project() -> Scenario {
    let scenario = Scenario::new(test_env!(), false);
    write_personal_package(&scenario);
    scenario.add_package("").assert_success();
    scenario.commit_all("");
    scenario
}

#[track_caller]
pub(crate) fn assert_clean(env: &TestEnv) {
    assert_eq!(env.run_git("", "status --porcelain"), "");
    env.run("status --check").assert_success();
}

fn list_installed_skills(env: &TestEnv) -> Vec<&'static str> {
    let names = ["css", "docx", "paper", "pdf", "sql", "xlsx"].into_iter();
    names.filter(|name| env.exists(&format!(".agents/skills/{name}"))).collect()
}

pub(crate) fn read_local_servers(env: &TestEnv) -> Value {
    env.read_json("~/.claude.json")["projects"][env.get_path("").to_str().unwrap()]["mcpServers"]
        .take()
}

#[test]
fn a_personal_package_is_written_to_local_files_and_is_undone_exactly() {
    let env = commit_team_project();
    let committed_tree = env.snapshot_tree();
    let output = env.run(ADD_PERSONAL_ARGS).assert_success();
    output
        .assert_contains("`.codex/config.toml` is a committed file")
        .assert_contains("has no personal file for it in a project with an `AGENTS.md`");
    assert_clean(&env);
    assert!(env.exists(".claude/skills/notes") && env.exists(".agents/skills/notes"));
    for path in [".claude/rules/tone.md", "AGENTS.local.md"] {
        assert!(env.read(path).contains("Be brief."), "{path}");
    }
    assert!(
        env.read(SETTINGS).contains("say-done")
            && env.read(".codex/hooks.json").contains("say-done")
    );
    assert_eq!(read_local_servers(&env)["diary"]["command"], "diary-server");
    assert!(env.read(".opencode/opencode.jsonc").contains("diary-server"));
    env.run("apply").assert_contains("nothing to do");
    env.run("why .agents/skills/notes").assert_contains("from providerctl.local.toml");
    env.run("show notes").assert_contains("providerctl.local.toml: allow, path");
    env.run("list").assert_contains("skill notes").assert_contains("skill pdf");

    env.run("remove mine --yes").assert_exit_code(1).assert_contains("--local");
    env.run("remove team --local --yes").assert_exit_code(1).assert_contains("providerctl disable");
    env.run("undo --yes").assert_success();
    env.snapshot_tree().assert_equals(&committed_tree);
}

#[test]
fn the_patch_of_a_personal_package_is_personal() {
    let env = commit_team_project();
    env.run(ADD_PERSONAL_ARGS).assert_success();
    env.write(".claude/skills/notes/SKILL.md", format_skill("notes", "Patched."));
    env.run("patch notes --yes").assert_success();
    assert!(env.read(".agents/skills/notes/SKILL.md").contains("Patched."));
    assert_clean(&env);
}

#[test]
fn deleting_the_personal_manifest_uninstalls_its_outputs() {
    let env = commit_team_project();
    let committed_tree = env.snapshot_tree();
    env.run(ADD_PERSONAL_ARGS).assert_success();
    env.delete("providerctl.local.toml").run("status --check").assert_exit_code(3);
    env.run("apply --yes --locked").assert_success();
    env.snapshot_tree().assert_equals(&committed_tree);
}

#[test]
fn deleting_both_personal_files_removes_the_ignore_rules_of_managed_outputs() {
    const EXCLUDE: &str = ".git/info/exclude";
    let env = commit_team_project();
    let committed_tree = env.write(EXCLUDE, "/scratch\n").snapshot_tree();
    for args in [ADD_PERSONAL_ARGS, "disable skill:pdf --local --yes", "enable team --local --yes"]
    {
        env.write("providerctl.local.toml", "").run(args).assert_success();
        let personal_rules = env.read(EXCLUDE);
        assert!(personal_rules.contains("providerctl.local.toml"), "{args}");
        for file in ["providerctl.local.toml", "providerctl.local.lock"] {
            _ = std::fs::remove_file(env.get_path(file));
        }
        env.run("apply --yes").assert_success();
        assert_eq!(env.read(EXCLUDE), "/scratch\n", "{args}");
        env.snapshot_tree().assert_equals(&committed_tree);
        assert_clean(&env);
    }

    env.run(ADD_PERSONAL_ARGS).assert_success();
    env.run("eject --yes --accept-loss").assert_success();
    env.write("providerctl.toml", "harnesses = ['codex']\n").run("apply --yes").assert_success();
    let rules = env.read(EXCLUDE);
    assert!(
        rules.contains("/.agents/skills/notes") && !rules.contains("providerctl.local"),
        "{rules}"
    );
}

#[test]
fn a_personal_harness_gets_the_teams_packages() {
    let env = test_env!();
    write_personal_package(&env);
    let manifest = "harnesses = ['codex']\n[packages.team]\npath = '../mine'\nallow = ['shell.execute', 'mcp.start']\n";
    env.write("providerctl.toml", manifest).run("apply --yes").assert_success();
    env.commit_all("");
    env.write("providerctl.local.toml", "harnesses = ['claude-code', 'gemini']\n");
    env.run("apply --yes --locked").assert_success();
    assert_clean(&env);
    assert!(env.exists(".claude/skills/notes") && env.read(SETTINGS).contains("say-done"));
    assert!(
        env.read(".gemini/settings.json").contains("diary-server")
            && env.read(".gemini/local/GEMINI.md").contains("Be brief.")
    );
    assert!(read_local_servers(&env)["diary"].is_object());

    // Once the team enables the harness, its files can be committed.
    env.write("providerctl.toml", manifest.replace("'codex'", "'codex', 'claude-code'"));
    env.run("apply --yes").assert_success();
    let untracked_files = env.run_git("", "status --porcelain --untracked-files=all");
    assert!(
        untracked_files.contains(".claude/skills/notes/SKILL.md")
            && !untracked_files.contains("gemini"),
        "{untracked_files}"
    );
    assert!(!env.exists(SETTINGS) && !env.exists("~/.claude.json"));
}

#[test]
fn a_personal_config_file_never_receives_the_teams_entries() {
    const PERSONAL_CONFIG: &str = ".opencode/opencode.jsonc";
    let env = test_env!();
    env.write("providerctl.toml", "harnesses = ['opencode']\n");
    env.run("mcp add tracker --yes -- tracker-server").assert_success();
    env.commit_all("");
    let lockfile = env.read("providerctl.lock");
    env.run("mcp add diary --local --yes -- diary-server").assert_success();
    let personal_text = env.read(PERSONAL_CONFIG);
    env.run("mcp remove tracker --yes").assert_success();
    assert!(!env.exists("opencode.json"));
    env.run("status --check").assert_success();

    env.run("mcp add tracker --yes -- tracker-server").assert_success();
    env.run("status --check").assert_success();
    assert!(env.read("opencode.json").contains("tracker-server"));
    assert_eq!(
        (env.read(PERSONAL_CONFIG), env.read("providerctl.lock")),
        (personal_text, lockfile)
    );
}

#[test]
fn add_edits_one_layer_and_keeps_the_selection_and_keys_of_the_other() {
    let env = test_env!();
    for name in ["pdf", "xlsx", "docx"] {
        env.write(&format!("../team/skills/{name}/SKILL.md"), format_skill(name, "Go."));
    }
    env.write("providerctl.toml", "harnesses = ['codex']\n");
    env.run("add ../team@pdf --local --yes").assert_success();
    env.run("add ../team@pdf --yes --rename pdf=paper").assert_success();
    env.run("remove team --local --yes").assert_success();
    assert_eq!(list_installed_skills(&env), ["paper"]);
    env.run("add ../team@xlsx --local --yes").assert_success();
    assert_eq!(list_installed_skills(&env), ["paper", "xlsx"]);

    // A personal table would replace a shared package of the same name.
    env.write("../other/kit/skills/css/SKILL.md", format_skill("css", "Go."))
        .write("../kit/skills/sql/SKILL.md", format_skill("sql", "Go."));
    env.run("add ../kit --local --yes").assert_success();
    env.run("add ../other/kit --yes").assert_success();
    assert_eq!(list_installed_skills(&env), ["css", "paper", "sql", "xlsx"]);
}

#[test]
fn a_file_that_git_tracks_gets_no_personal_entry() {
    for index_command in ["status", "update-index --index-version 4", "update-index --split-index"]
    {
        let env = test_env!();
        env.write("providerctl.toml", "harnesses = ['codex']\n")
            .write(".codex/config.toml", "model = 'x'\n");
        env.commit_all("");
        env.run_git("", index_command);
        let command = "mcp add diary --local --yes --harness codex,gemini -- diary-server";
        env.run(command)
            .assert_success()
            .assert_contains("`.codex/config.toml` is a committed file");
        assert!(env.read(".gemini/settings.json").contains("diary-server"));
        assert_clean(&env);
    }
}

#[test]
fn a_committed_component_is_disabled_by_a_local_setting() {
    let env = commit_team_project();
    let output = env.run("disable pdf planner tracker --local --yes").assert_success();
    output
        .assert_contains("0 to add, 0 to change, 3 to remove")
        .assert_contains("keeps it enabled")
        .assert_contains("codex");
    assert_clean(&env);
    let expected = json!({
        "skillOverrides": {"pdf": "off"},
        "permissions": {"deny": ["Agent(planner)"]},
        "disabledMcpjsonServers": ["tracker"],
    });
    assert_eq!(env.read_json(SETTINGS), expected);
    assert_eq!(
        env.read_json(".opencode/opencode.jsonc")["mcp"]["tracker"],
        json!({"enabled": false})
    );
    env.run("show pdf").assert_contains("disabled by providerctl.local.toml");
    env.run("enable pdf planner tracker --local --yes").assert_success();
    assert!(!env.exists(SETTINGS) && !env.exists(".opencode/opencode.jsonc"));
    assert_clean(&env);
}

#[test]
fn an_untracked_component_is_uninstalled_and_a_disabled_component_can_be_enabled() {
    let env = test_env!();
    write_plugin(&env);
    let manifest = format!(
        "harnesses = ['claude-code']\ndisabled = ['audit']\n[packages.team]\npath = '../kit'\n{ALLOW}\n"
    );
    env.write("providerctl.toml", manifest)
        .write(".gitignore", "/.claude/skills\n/.claude/commands\n");
    env.run("apply --yes").assert_success();
    env.commit_all("");
    env.run("disable alpha --local --yes").assert_success();
    env.run("enable audit --local --yes").assert_success();
    assert!(
        !env.exists(".claude/skills/kit/skills/alpha") && !env.exists(".claude/commands/alpha")
    );
    assert!(env.exists(".claude/skills/kit/skills/audit"));
    assert_clean(&env);
    env.delete("../state").run("status --check").assert_success();
}

#[test]
fn the_personal_layer_overrides_without_changing_the_lockfile() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        let lockfile_path = scenario.manifest_path().replace(".toml", ".lock");
        let lockfile = scenario.read(&lockfile_path);
        scenario.write("../fork/skills/pdf/SKILL.md", format_skill("pdf", "Forked."));
        let fork = scenario.get_path("../fork");
        let text = format!(
            "[packages.team]\npath = '{}'\n[mcp.diary]\ncommand = 'diary-server'\n",
            fork.display()
        );
        scenario.write(&scenario.manifest_path().replace(".toml", ".local.toml"), text);
        scenario.run("apply --yes").assert_success();
        assert!(
            scenario
                .read(&scenario.get_scoped_path(".claude/skills/pdf/SKILL.md"))
                .contains("Forked.")
        );
        assert!(!scenario.exists(&scenario.get_scoped_path(".claude/agents/planner.md")));
        assert!(
            scenario.read(&scenario.get_scoped_path(".codex/config.toml")).contains("diary-server")
        );
        scenario.run("status --check").assert_success();
        scenario.run("remove --all --local --yes").assert_success();
        assert!(scenario.exists(&scenario.get_scoped_path(".claude/agents/planner.md")));
        assert_eq!(scenario.read(&lockfile_path), lockfile);
    });
}

#[test]
fn a_personal_git_package_is_pinned_in_a_project_without_a_manifest() {
    let env = test_env!();
    env.write("../mine/skills/notes/SKILL.md", format_skill("notes", "One."));
    let url = env.commit_all("../mine");
    env.commit_all("");
    env.run(&format!("add {url} --local --harness codex --yes")).assert_success();
    assert!(!env.exists("providerctl.toml") && !env.exists("providerctl.lock"));
    env.write("../mine/skills/notes/SKILL.md", format_skill("notes", "Two.")).commit_all("../mine");
    env.delete("../cache").delete("../state").run("apply --yes").assert_success();
    assert!(env.read(".agents/skills/notes/SKILL.md").contains("One."));
    env.run("outdated --check").assert_exit_code(3);
    env.run("update mine --yes").assert_success();
    assert!(env.read(".agents/skills/notes/SKILL.md").contains("Two."));
    assert_clean(&env);
    env.run("remove mine --local --yes").assert_success();
    assert!(!env.exists(".agents") && !env.exists("providerctl.local.lock"));
}

#[test]
fn a_personal_override_follows_the_teams_pin() {
    let env = test_env!();
    let publish_skills = |body: &str| {
        for name in ["pdf", "xlsx"] {
            env.write(&format!("../team/skills/{name}/SKILL.md"), format_skill(name, body));
        }
        env.commit_all("../team")
    };
    let assert_body = |body: &str| {
        env.run("apply --yes").assert_success();
        assert_eq!(env.read(".agents/skills/xlsx/SKILL.md"), format_skill("xlsx", body));
        env.run("status --check").assert_success();
    };
    let url = publish_skills("One.");
    env.run(&format!("add {url}@pdf --harness codex --yes")).assert_success();
    let lockfile = env.read("providerctl.lock");
    publish_skills("Two.");
    env.write("providerctl.local.toml", "[packages.team]\nonly = ['pdf', 'xlsx']\n");
    assert_body("One.");
    env.run("update --yes").assert_success();
    assert_body("Two.");
    env.write("providerctl.lock", lockfile);
    assert_body("One.");
}

#[test]
fn a_no_op_with_a_base_and_a_personal_layer_starts_no_process() {
    let env = commit_team_project();
    env.write("../base/skills/lint/SKILL.md", format_skill("lint", "Lint."));
    env.write("../base/providerctl.toml", "[packages.house]\npath = '.'\n");
    let url = env.commit_all("../base");
    env.write("providerctl.toml", format!("extends = ['{url}']\n{}", env.read("providerctl.toml")));
    env.run(ADD_PERSONAL_ARGS).assert_success();
    env.commit_all("");
    env.run("disable pdf --local --yes").assert_success();
    env.commit_all("");
    env.write("../bin/git", "#!/bin/sh\ntouch \"$HOME/started\"\nexit 1\n")
        .chmod("../bin/git", 0o755);
    env.run("apply").assert_success().assert_contains("nothing to do");
    env.run("status --check").assert_success();
    assert!(!env.exists("~/started"));
}

#[test]
fn the_personal_layer_has_no_more_privileges_than_the_manifest() {
    let env = commit_team_project();
    env.write("providerctl.local.toml", "[secrets]\nTOKEN = { command = ['true'] }\n");
    env.run("apply --yes").assert_exit_code(1).assert_contains("only in your own manifest");
    env.write("providerctl.local.toml", "harnesses = ['claude-code-local']\n");
    env.run("apply --yes").assert_exit_code(1).assert_contains("not a known harness");
    env.delete("providerctl.local.toml")
        .write("../policy.toml", "allowed-sources = ['path:*/team']\n");
    env.run(&format!("{ADD_PERSONAL_ARGS} --policy ../policy.toml"))
        .assert_exit_code(1)
        .assert_contains("mine` is not among the `allowed-sources`");
}

#[test]
fn text_that_the_user_adds_to_an_instruction_file_is_visible_to_git_without_an_apply() {
    let env = test_env!();
    env.write("../mine/instructions/tone.md", "Be brief. See @docs/style.md\n");
    let harnesses = "'codex', 'copilot', 'gemini', 'grok-build', 'opencode', 'vibe'";
    env.write("providerctl.toml", format!("harnesses = [{harnesses}]\n")).commit_all("");
    let committed_tree = env.snapshot_tree();
    env.run("add ../mine --local --yes")
        .assert_success()
        .assert_contains("must stay visible to git");
    assert_clean(&env);
    for (path, expected) in [
        ("AGENTS.local.md", "@docs/style.md"),
        (".codex/config.toml", "project_doc_fallback_filenames = [\"AGENTS.local.md\"]"),
        ("opencode.json", "\"AGENTS.local.md\""),
        (".gemini/local/GEMINI.md", "@../../docs/style.md"),
        (".gemini/settings.json", "\".gemini/local\""),
        (".github/instructions/tone.instructions.md", "Be brief."),
        (".grok/rules/AGENTS.local.md", "Be brief."),
    ] {
        assert!(env.read(path).contains(expected), "{path}: {}", env.read(path));
    }
    assert!(!env.exists("AGENTS.md") && !env.exists("GEMINI.md"));
    env.write("AGENTS.md", "Run the tests.\n").write("GEMINI.md", "Run the tests.\n");
    assert_eq!(env.run_git("", "status --porcelain").trim(), "?? AGENTS.md\n?? GEMINI.md");

    env.run("apply --yes").assert_success().assert_contains("in a project with an `AGENTS.md`");
    env.run("apply").assert_contains("nothing to do");
    env.delete("AGENTS.md").delete("GEMINI.md").delete("providerctl.local.toml");
    env.run("apply --yes").assert_success();
    env.snapshot_tree().assert_equals(&committed_tree);
}

#[test]
fn a_personal_harness_gets_one_copy_of_the_teams_instruction() {
    let env = test_env!();
    env.write("../team/instructions/tone.md", "Be brief.\n");
    env.run("add ../team --harness claude-code --yes").assert_success();
    env.commit_all("");
    env.write("providerctl.local.toml", "harnesses = ['codex', 'copilot']\n");
    env.run("apply --yes").assert_success();
    assert_clean(&env);
    assert!(env.read("AGENTS.local.md").contains("Be brief."));
    // Copilot reads Claude Code's rule.
    assert!(!env.exists("AGENTS.md") && !env.exists(".github"));
}

#[test]
fn deselecting_a_member_of_a_committed_plugin_skips_no_other_member() {
    let env = test_env!();
    write_plugin(&env);
    let manifest =
        format!("harnesses = ['claude-code']\n[packages.kit]\npath = '../kit'\n{ALLOW}\n");
    env.write("providerctl.toml", manifest).run("apply --yes").assert_success();
    env.commit_all("");
    env.run("remove skill:beta --local --yes").assert_success().assert_not_contains("skipped:");
    assert!(env.read(SETTINGS).contains("Skill(kit:beta)"));
    env.run("mcp list").assert_not_contains("disabled");
    env.run("disable mcp:db --local --yes").assert_success();
    env.run("mcp list").assert_contains("package kit, disabled");
    assert_eq!(env.run("mcp list --json").parse_json()["servers"][0]["disabled"], true);
    assert_clean(&env);
}
