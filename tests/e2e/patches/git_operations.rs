//! Tests `patch` after git has changed the outputs or the patches.

use providerctl_tests::{CommandOutput, TestEnv, format_skill};

use super::{
    BODY, CLAUDE_SKILL, PATCH, SHARED_SKILL, SOURCE_SKILL, assert_body, create_project,
    replace_text,
};

/// Creates a committed project, and merges a teammate's commit of the `paths` that an update from
/// `Two.` to `Deux.` changes.
fn pull_update(paths: &str) -> TestEnv {
    let env = create_project("git = '../team'");
    env.run_git("..", &format!("clone -q {} clone", env.commit_all("")));
    replace_text(&env, SOURCE_SKILL, "Two.", "Deux.");
    env.commit_all("../team");
    let mut update = env.build_command("update --yes");
    CommandOutput::capture(update.current_dir(env.get_path("../clone"))).assert_success();
    env.run_git("../clone", &format!("commit -q -m update {paths}"));
    env.run_git("", "pull -q ../clone main");
    env
}

#[test]
fn an_edit_after_a_pull_is_relative_to_the_pulled_files() {
    for body in ["One.\n\nTwo.\n\nMine.", "One.\n\nMine.\n\nThree.", BODY] {
        let env = pull_update(".");
        env.write(CLAUDE_SKILL, format_skill("pdf", body)).run("patch pdf --yes").assert_success();
        assert_body(&env, body);
    }
}

#[test]
fn an_edit_after_a_pull_of_only_the_lockfile_keeps_the_update() {
    let env = pull_update("providerctl.lock");
    replace_text(&env, CLAUDE_SKILL, "Three.", "Mine.");
    env.run("patch pdf --yes").assert_success();
    assert_body(&env, "One.\n\nDeux.\n\nMine.");
}

/// Commits a patch with each of `bodies` on its own branch, and combines them with git's `command`.
fn merge_patches(command: &str, ignore_rules: &str, bodies: [&str; 2]) -> TestEnv {
    let env = create_project("git = '../team'");
    env.write(".gitignore", ignore_rules).commit_all("");
    for (checkout, body) in ["checkout -q -b topic", "checkout -q main"].into_iter().zip(bodies) {
        env.run_git("", checkout);
        if !ignore_rules.is_empty() {
            env.run("apply --yes").assert_success();
        }
        env.write(CLAUDE_SKILL, format_skill("pdf", body)).run("patch pdf --yes").assert_success();
        assert_body(&env, body);
        env.commit_all("");
    }
    let mut git = env.build_program_command("git");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com", command, "topic"]);
    CommandOutput::capture(&mut git).assert_exit_code(1);
    assert!(env.read(PATCH).contains("\n<<<<<<< "));
    env
}

#[test]
fn apply_merges_the_sides_of_a_conflicted_patch() {
    for ignore_rules in ["", ".claude\n.agents\n"] {
        let env = merge_patches(
            "merge",
            ignore_rules,
            ["Un.\n\nTwo.\n\nThree.", "One.\n\nTwo.\n\nTrois."],
        );
        env.run("status --check").assert_exit_code(3);
        env.run("apply --yes").assert_success();
        assert_body(&env, "Un.\n\nTwo.\n\nTrois.");
        assert!(!env.read(PATCH).contains("<<<<<<<"));
    }
}

#[test]
fn the_hint_for_patches_of_the_same_line_keeps_both_edits() {
    const MERGED_BODY: &str = "Un, uno.\n\nTwo.\n\nThree.";
    for command in ["merge", "rebase"] {
        let env = merge_patches(command, "", ["Un.\n\nTwo.\n\nThree.", "Uno.\n\nTwo.\n\nThree."]);
        env.assert_refused("apply --yes", "merge conflict").assert_contains("git checkout --ours");
        env.run_git("", &format!("checkout --ours {PATCH}"));
        for path in [CLAUDE_SKILL, SHARED_SKILL] {
            env.write(path, format_skill("pdf", MERGED_BODY));
        }
        env.run("patch pdf --yes").assert_success();
        assert_body(&env, MERGED_BODY);
    }
}
