//! Tests commands under a low process or memory limit, and files at their size limits.

use std::fmt::Write;

use providerctl_tests::{CommandOutput, TestEnv, test_env};

const MANIFEST: &str = "harnesses = ['claude-code', 'codex']\n\
    [packages.team]\npath = '../team'\n[mcp.tracker]\ncommand = 'true'\n";

/// Creates a project with enough skills for providers to stage them in parallel.
fn create_project(env: TestEnv) -> TestEnv {
    env.write("providerctl.toml", MANIFEST);
    for index in 0..20 {
        let name = format!("s{index}");
        env.write_skill(&name, "Text.");
    }
    env
}

/// Runs `args` in a shell after `ulimit <limit>`.
fn run_with_limit(env: &TestEnv, limit: &str, args: &str) -> CommandOutput {
    // The option for the process limit is `-u` in most shells, and `-p` in dash.
    let fallback = limit.replace("-u", "-p");
    let script =
        format!("ulimit {limit} 2>/dev/null || ulimit {fallback} && exec providerctl {args}");
    CommandOutput::capture(env.build_program_command("sh").args(["-c", &script]))
}

#[test]
fn without_threads_reading_works_and_spawning_fails_with_an_error() {
    // The process limit does not apply to root.
    let env = create_project(test_env!().with_unprivileged_user());
    let before = env.snapshot_tree();
    run_with_limit(&env, "-u 1", "plan").assert_success().assert_contains("21 to add");
    run_with_limit(&env, "-u 1", "validate ../team").assert_success();
    run_with_limit(&env, "-u 1", "apply --yes").assert_exit_code(1).assert_contains("error: ");
    env.snapshot_tree().assert_equals(&before);

    env.run("apply --yes").assert_success();
    run_with_limit(&env, "-u 1", "status --check").assert_success();
    run_with_limit(&env, "-u 1", "mcp run tracker").assert_success();
    for args in ["mcp check", "daemon run"] {
        run_with_limit(&env, "-u 1", args).assert_exit_code(1).assert_contains("a thread");
    }
}

#[test]
fn a_memory_limit_allows_an_apply_or_gives_an_error() {
    let env = create_project(test_env!());
    run_with_limit(&env, "-v 150000", "apply --yes").assert_success();
    env.write(".codex/config.toml", format!("a = [{}]", "{a.b=1},".repeat(120_000)));
    run_with_limit(&env, "-v 100000", "plan").assert_exit_code(1).assert_contains("out of memory");
}

#[test]
fn oversized_files_are_refused_under_a_low_memory_limit() {
    let create_list = |item_count| format!("[{}1]", "1,".repeat(item_count));
    let toml = format!("a = {}", create_list(1_600_000));
    let json = format!(r#"{{"mcpServers": {{"tracker": {}}}}}"#, create_list(600_000));
    for (path, content, limit) in [
        ("providerctl.toml", &toml, "1000000 tokens"),
        ("providerctl.lock", &toml, "3000000 tokens"),
        ("~/.config/providerctl/policy.toml", &toml, "1000000 tokens"),
        (".codex/config.toml", &toml, "1000000 tokens"),
        (".codex/config.toml", &" ".repeat(33 << 20), "32 MiB"),
        (".mcp.json", &json, "1000000 tokens"),
    ] {
        let env = test_env!();
        env.write("providerctl.toml", MANIFEST).write("../team/instructions/a.md", "Text.");
        env.write(path, content);
        run_with_limit(&env, "-v 150000", "apply --yes")
            .assert_exit_code(1)
            .assert_contains(path.rsplit('/').next().unwrap())
            .assert_contains(limit);
    }
}

#[test]
fn values_of_other_programs_in_a_json_file_do_not_count_as_tokens() {
    let env = test_env!();
    let mut config = String::from(r#"{"projects": {"/a": {"history": ["#);
    (0..520_000).for_each(|index| write!(config, "{},", index % 10).unwrap());
    env.write("~/.claude.json", config + "0]}}}");
    let manifest = "harnesses = ['claude-code']\n[mcp.tracker]\ncommand = 'true'\n";
    env.write("~/.config/providerctl/providerctl.toml", manifest);
    run_with_limit(&env, "-v 150000", "apply --global --yes").assert_success();
    assert!(env.read("~/.claude.json").contains("tracker"));
}
