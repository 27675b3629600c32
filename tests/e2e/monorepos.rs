//! Tests `--recursive`, and instructions that are scoped to a directory.

use providerctl_tests::{TestEnv, test_env};

const RULE: &str = "Prefer small components.";

/// Creates three workspaces with the git package `team`, and manifests that are not workspaces.
fn create_monorepo() -> TestEnv {
    let env = test_env!();
    publish_skill(&env, "One.");
    let url = format!("file://{}", env.get_path("../team").display());
    let manifest = format!("harnesses = ['codex']\n[packages.team]\ngit = '{url}'\n");
    for directory in [".", "apps/web", "base", "build", "node_modules/x", ".cache"] {
        env.write(&format!("{directory}/providerctl.toml"), &manifest);
    }
    env.write("apps/api/providerctl.toml", "extends = ['../../base']\n");
    env.write(".gitignore", "/build\n").run_git("", "init -q");
    env
}

fn publish_skill(env: &TestEnv, body: &str) {
    env.write_skill("pdf", body);
    env.commit_all("../team");
}

#[test]
fn each_command_runs_in_every_workspace_and_no_base_or_ignored_directory() {
    let env = create_monorepo();
    env.run("plan --recursive --check").assert_exit_code(3).assert_contains("# ./apps/api\n");
    env.run("apply --recursive --yes").assert_success();
    let lockfiles = ["apps/api/providerctl.lock", "apps/web/providerctl.lock", "providerctl.lock"];
    assert_eq!(env.snapshot_tree().find_files_containing("# Written by providerctl"), lockfiles);
    env.run("status --recursive --check").assert_success();

    publish_skill(&env, "Two.");
    env.run("update --recursive --check").assert_exit_code(3);
    env.run("update other --recursive --yes").assert_exit_code(1).assert_contains("no workspace");
    env.write("apps/empty/providerctl.toml", "harnesses = ['codex']\n");
    env.run("-C apps update team --recursive --yes").assert_success().assert_not_contains("empty");
    let expected = ["api", "web"].map(|name| format!("apps/{name}/.agents/skills/pdf/SKILL.md"));
    assert_eq!(env.snapshot_tree().find_files_containing("Two."), expected);
}

#[test]
fn a_failure_in_one_workspace_does_not_stop_the_others() {
    let env = create_monorepo();
    env.write("apps/broken/providerctl.toml", "harnesses = [");
    let output = env.run("apply --recursive --yes --json").assert_exit_code(1).parse_json();
    let failures =
        output["workspaces"].as_array().unwrap().iter().map(|item| item["error"].is_object());
    assert_eq!(Vec::from_iter(failures), [false, false, true, false]);
    assert!(env.exists("apps/web/.agents/skills/pdf/SKILL.md"));
    env.run("status --recursive").assert_exit_code(1).assert_contains("failed in ./apps/broken");
    env.run("-C ../team status --recursive").assert_exit_code(1).assert_contains("no manifest");
    env.run("status --recursive --global").assert_exit_code(1);
}

fn create_project(harnesses: &str, globs: &str) -> TestEnv {
    let env = test_env!();
    let manifest = format!("harnesses = [{harnesses}]\n[packages.team]\npath = '../team'\n");
    env.write("providerctl.toml", manifest)
        .write("../team/instructions/ui.md", format!("---\npaths: [{globs}]\n---\n{RULE}\n"))
        .write("apps/web/index.ts", "")
        .write("docs/AGENTS.md", "Mine.\n");
    env
}

#[test]
fn a_scoped_instruction_is_written_to_its_directories_and_removed_exactly() {
    let env = create_project("'claude-code', 'codex', 'gemini'", "'apps/web/**/*.ts', 'docs/**'");
    let before = env.snapshot_tree();
    env.run("apply --yes").assert_success().assert_not_contains("for codex");
    let expected = [".claude/rules/ui.md", "GEMINI.md", "apps/web/AGENTS.md", "docs/AGENTS.md"];
    assert_eq!(env.snapshot_tree().find_files_containing(RULE), expected);
    assert!(env.read("AGENTS.md").contains("`apps/web/`, `docs/`"));
    let cost = env.run("list --tokens --json").assert_success().parse_json();
    assert_eq!(cost["totals"]["codex"], 0);
    env.run("undo --yes").assert_success();
    env.snapshot_tree().assert_equals(&before);

    env.run("apply --yes").assert_success();
    env.delete("../state").run("status --check").assert_success();
    env.write("docs/AGENTS.md", env.read("docs/AGENTS.md").replace("small", "tiny"));
    env.run("patch ui --yes").assert_success();
    assert!(env.read("apps/web/AGENTS.md").contains("tiny"));
    env.run("remove team --yes").assert_success();
    assert_eq!(env.read("docs/AGENTS.md"), "Mine.\n");
    assert!(!env.exists("apps/web/AGENTS.md") && !env.exists("AGENTS.md"));
}

#[test]
fn a_scoped_instruction_stays_in_the_root_where_a_nested_file_would_not_work() {
    for (harnesses, directory) in [
        ("'codex', 'openhands'", "docs"),
        ("'codex'", "absent"),
        ("'codex'", "linked"),
        ("'codex'", "build"),
        ("'codex'", ".github"),
        ("'opencode'", "legacy"),
    ] {
        let env = create_project(harnesses, &format!("'{directory}/**'"));
        env.symlink("linked", "docs").write(".gitignore", "build/\n").write("build/out", "");
        env.write(".github/CODEOWNERS", "").write("legacy/CLAUDE.md", "Mine.\n");
        env.run("apply --yes").assert_success();
        assert_eq!(env.snapshot_tree().find_files_containing(RULE), ["AGENTS.md"], "{directory}");
    }
}

#[test]
fn a_scoped_instruction_moves_to_the_root_when_its_directory_is_deleted() {
    let env = create_project("'codex'", "'apps/web/**'");
    env.run("apply --yes").assert_success();
    env.delete("apps").run("apply --yes").assert_success();
    assert!(env.read("AGENTS.md").contains(RULE) && !env.exists("apps"));
}
