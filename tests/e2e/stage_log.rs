//! Tests of the stage log that `-vv` writes to stderr.

use providerctl_tests::{
    CommandOutput, KILLED_EXIT_CODE, TestEnv, daemon::Daemon, format_skill, test_env,
};

const SECRET: &str = "value-that-must-not-be-logged";

fn create_project() -> TestEnv {
    let env = test_env!();
    let manifest = "harnesses = ['claude-code']\n[packages.team]\npath = '../team'\n\
                    [mcp.tracker]\ncommand = 'tracker-mcp'\nenv = { TOKEN = '${TOKEN}' }\n";
    env.write("providerctl.toml", manifest);
    env.write("../team/skills/tea/SKILL.md", format_skill("tea", SECRET));
    env
}

/// Lists the innermost span name of each line of `log`.
fn list_stages(log: &str) -> Vec<&str> {
    let spans = log.lines().filter_map(|line| line.split_once(": close time.busy="));
    spans
        .filter_map(|(spans, _)| spans.rsplit(':').next()?.split('{').next()?.rsplit(' ').next())
        .collect()
}

#[test]
fn each_stage_is_logged_with_counts_and_without_values() {
    let env = create_project();
    let output =
        CommandOutput::capture(env.build_command("apply --yes --json -vv").env("TOKEN", SECRET))
            .assert_success()
            .assert_contains("commit{generation=1 targets=2}")
            .assert_not_contains(SECRET);
    assert_eq!(
        list_stages(&output.stderr),
        [
            "read_inputs",
            "resolve",
            "project",
            "reconcile",
            "build_plan",
            "prepare",
            "commit",
            "record"
        ]
    );
    assert_eq!(output.parse_json()["generation"], 1);
}

#[test]
fn a_single_verbose_flag_logs_nothing() {
    assert_eq!(create_project().run("apply --yes -v").assert_success().stderr, "");
}

#[test]
fn recovery_is_logged() {
    let env = create_project();
    env.run_with_crash("apply --yes", "host.prepared").assert_exit_code(KILLED_EXIT_CODE);
    assert_eq!(list_stages(&env.run("recover -vv").assert_success().stderr), ["abort", "recover"]);
}

#[test]
fn an_apply_in_the_daemon_is_logged_as_one_stage() {
    let env = create_project();
    let _daemon = Daemon::start(&env);
    let output = env.run("apply --yes -vv").assert_success();
    assert!(
        list_stages(&output.stderr).ends_with(&["build_plan", "apply_in_daemon"]),
        "{}",
        output.stderr
    );
}
