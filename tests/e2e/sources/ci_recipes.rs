//! Runs the scripts of the workflows in `docs/teams.md`.

use providerctl_tests::{CommandOutput, TestEnv, format_skill};

use super::{INSTALLED_SKILL, clear_local_state, create_project, publish_skill, write_script};
use crate::docs::read_code_blocks;

/// Runs the last step of the workflow `name` as a new runner would.
fn run_workflow(env: &TestEnv, name: &str) -> CommandOutput {
    let workflows = read_code_blocks("docs/teams.md", "yaml");
    let workflow = workflows.iter().find(|text| text.starts_with(&format!("name: {name}\n")));
    let (_, script) = workflow.unwrap().split_once("run: |\n").unwrap();
    clear_local_state(env.write("../state/placeholder", ""));
    env.run_git("", "checkout -q .");
    let mut shell = env.build_program_command("sh");
    shell
        .env("RUNNER_TEMP", env.get_path("~"))
        .env("GITHUB_STEP_SUMMARY", env.get_path("~/summary.md"));
    CommandOutput::capture(shell.args(["-ec", script]))
}

fn create_repository() -> TestEnv {
    let env = create_project();
    env.run(&format!("add {} --yes", publish_skill(&env, "one"))).assert_success();
    env.commit_all("");
    env
}

#[test]
fn drift_check_fails_only_for_an_edited_output() {
    let env = create_repository();
    publish_skill(&env, "two");
    run_workflow(&env, "Check agent setup").assert_success();
    env.write(INSTALLED_SKILL, "edited").commit_all("");
    run_workflow(&env, "Check agent setup").assert_exit_code(3);
    assert!(env.read("~/summary.md").contains(&format!("conflict: {INSTALLED_SKILL}")));
}

#[test]
fn scheduled_update_opens_a_pull_request_only_for_a_change() {
    let env = create_repository();
    env.run_git("", "init -q --bare ../origin");
    env.run_git("", "remote add origin ../origin");
    write_script(&env, "gh", r#"for body_file; do :; done; cp "$body_file" ~/pull-request.md"#);
    run_workflow(&env, "Update agent setup").assert_success();
    assert!(!env.exists("~/pull-request.md"));

    publish_skill(&env, "two");
    run_workflow(&env, "Update agent setup").assert_success();
    assert!(env.read("~/pull-request.md").contains("| update | skill | `pdf` |"));
    let pushed_text =
        env.run_git("", &format!("--git-dir ../origin show providerctl-update:{INSTALLED_SKILL}"));
    assert_eq!(pushed_text, format_skill("pdf", "two").trim());
}
