//! Tests that `doctor` reports each problem with a fix, and stops reporting it once fixed.

use providerctl_tests::{
    CommandOutput, KILLED_EXIT_CODE, TestEnv, daemon::Daemon, format_skill, test_env,
};
use serde_json::json;

/// Formats the findings that have `topic` and `verdict`, each with its fixes.
#[track_caller]
fn format_findings(output: &CommandOutput, topic: &str, verdict: &str) -> String {
    let report = output.parse_json();
    let findings = report["findings"].as_array().unwrap();
    assert!(
        findings.iter().all(|finding| finding["verdict"] == "ok" || finding["fixes"] != json!([])),
        "{report}"
    );
    let matching_findings = findings
        .iter()
        .filter(|finding| finding["topic"] == topic && finding["verdict"] == verdict);
    matching_findings
        .map(|finding| format!("{} {}\n", finding["message"], finding["fixes"]))
        .collect()
}

#[track_caller]
fn find_problems(env: &TestEnv, topic: &str) -> String {
    format_findings(&env.run("doctor --json").assert_success(), topic, "problem")
}

fn install_team(manifest: &str) -> TestEnv {
    let env = test_env!();
    env.write_skill("pdf", "Read it.");
    env.write("providerctl.toml", format!("{manifest}\n[packages.team]\npath = \"../team\"\n"));
    env.run("apply --yes").assert_success();
    env
}

#[test]
fn outside_a_project_doctor_reports_the_system_and_runs_no_harness() {
    let env = test_env!();
    env.write("../bin/codex", "#!/bin/sh\ntouch \"$HOME/ran\"\n").chmod("../bin/codex", 0o755);
    env.write("~/.claude/settings.json", "{}");
    let before = env.snapshot_tree();
    let mut doctor = env.build_command("doctor --check");
    CommandOutput::capture(
        doctor.current_dir(env.get_path("~")).env("PATH", env.get_path("../bin")),
    )
    .assert_success()
    .assert_contains("sandbox")
    .assert_contains("codex is installed at")
    .assert_contains("claude-code has a home at")
    .assert_not_contains("gemini")
    .assert_contains("no problems");
    env.snapshot_tree().assert_equals(&before);
    assert!(!env.exists("../state"));
}

#[test]
fn the_trust_records_of_pi_grok_and_vibe_are_read() {
    let env = install_team("harnesses = ['pi', 'grok-build', 'vibe']");
    assert_eq!(find_problems(&env, "trust").matches("does not trust").count(), 3);
    let root = env.get_path("").display().to_string();
    env.write("~/.pi/agent/trust.json", json!({&root: true}).to_string())
        .write("~/.grok/trusted_folders.toml", format!("[folders.{root:?}]\ntrusted = true\n"))
        .write("~/.vibe/trusted_folders.toml", format!("trusted = [{root:?}]\n"));
    assert_eq!(find_problems(&env, "trust"), "");
}

#[test]
fn a_package_that_a_harness_also_installed_natively_is_reported() {
    let env = install_team("harnesses = ['claude-code', 'codex', 'gemini']");
    let plugins = json!({"enabledPlugins": {"team@market": true, "other@market": true}});
    env.write("~/.claude/settings.json", plugins.to_string())
        .write("~/.codex/config.toml", "[plugins.'team@market']\nenabled = true\n")
        .write("~/.gemini/extensions/team/gemini-extension.json", "{}")
        .write("~/.qwen/extensions/team/qwen-extension.json", "{}");
    let problems = find_problems(&env, "harnesses");
    assert_eq!(problems.matches("package `team` is installed twice").count(), 3, "{problems}");
    assert!(!problems.contains("other") && !problems.contains("qwen"), "{problems}");

    env.write(".claude/settings.local.json", r#"{"enabledPlugins": {"team@market": false}}"#)
        .write("~/.codex/config.toml", "[plugins.'team@market']\nenabled = false\n")
        .delete("~/.gemini/extensions/team");
    assert_eq!(find_problems(&env, "harnesses"), "");
}

#[test]
fn trust_gates_are_read_and_nothing_else_in_their_files_is_shown() {
    let env = install_team(
        "harnesses = [\"claude-code\", \"codex\", \"gemini\", \"copilot\"]\n[mcp.x]\ncommand = \"sh\"",
    );
    let root = env.get_path("").display().to_string();
    let problems = find_problems(&env, "trust");
    assert_eq!(problems.matches("does not trust").count(), 3, "{problems}");
    assert!(problems.contains("hides mcp `x`, skill `pdf`"), "{problems}");
    assert!(
        format_findings(&env.run("doctor --json"), "trust", "note")
            .contains("copilot hides mcp `x`")
    );

    let claude_config =
        json!({ "token": "s3cret", "projects": { &root: { "hasTrustDialogAccepted": true } } });
    env.write("~/.claude.json", claude_config.to_string());
    env.write("~/.codex/config.toml", format!("[projects.\"{root}\"]\ntrust_level = \"s3cret\"\n"));
    env.write("~/.gemini/trustedFolders.json", "{ s3cret");
    env.run("doctor --check")
        .assert_exit_code(3)
        .assert_not_contains("s3cret")
        .assert_contains("claude-code trusts")
        .assert_contains("codex does not trust")
        .assert_contains("trustedFolders.json:1:");

    env.write(
        "~/.codex/config.toml",
        format!("[projects.\"{root}\"]\ntrust_level = \"trusted\"\n"),
    );
    let parent = env.root().display().to_string();
    env.write("~/.gemini/trustedFolders.json", json!({ parent: "TRUST_FOLDER" }).to_string());
    env.run("doctor --check").assert_success().assert_contains("unless its trust in");
}

#[test]
fn a_trust_gate_that_hides_no_managed_output_is_not_reported() {
    install_team("harnesses = [\"claude-code\", \"codex\"]")
        .run("doctor --check")
        .assert_success()
        .assert_not_contains("trust");
}

#[test]
fn a_duplicate_skill_is_reported_unless_planned_or_a_symlink() {
    let env = install_team("harnesses = [\"claude-code\", \"codex\", \"opencode\"]");
    env.symlink("~/.claude/skills/pdf", env.get_path(".claude/skills/pdf"));
    assert_eq!(find_problems(&env, "skills"), "");

    env.delete("~/.claude/skills")
        .write("~/.agents/skills/pdf/SKILL.md", format_skill("pdf", "Mine."));
    let problems = find_problems(&env, "skills");
    assert!(problems.contains("`pdf` is installed twice for codex"), "{problems}");
    assert!(
        problems.contains(&format!(
            "delete the copy in `{}`",
            env.get_path("~/.agents/skills").display()
        ))
    );

    env.delete("~/.agents");
    env.write("~/.config/providerctl/providerctl.toml", "harnesses = [\"claude-code\"]\n");
    CommandOutput::capture(env.build_command("add --global --yes").arg(env.get_path("../team")))
        .assert_success();
    assert!(find_problems(&env, "skills").contains("in your own manifest or the project's"));
}

#[test]
fn missing_secrets_and_programs_are_reported_together() {
    let env = install_team(
        "harnesses = [\"claude-code\"]
         [mcp.direct]\ncommand = \"tracker-mcp\"\nsecrets = [\"TRACKER_TOKEN\"]
         [mcp.docs]\nurl = \"https://docs.example.com/mcp\"\nbearer = \"DOCS_TOKEN\"",
    );
    let problems = find_problems(&env, "servers");
    for name in ["`TRACKER_TOKEN`", "`DOCS_TOKEN`", "program `tracker-mcp`"] {
        assert!(problems.contains(name), "{problems}");
    }
    assert!(!problems.contains("secret set"), "the harness does not read the keyring: {problems}");

    env.write("../bin/tracker-mcp", "#!/bin/sh\n").chmod("../bin/tracker-mcp", 0o755);
    let secrets = [("TRACKER_TOKEN", "s3cret"), ("DOCS_TOKEN", "s3cret")];
    let output = CommandOutput::capture(env.build_command("doctor --json").envs(secrets))
        .assert_not_contains("s3cret");
    assert_eq!(format_findings(&output, "servers", "problem"), "");
}

#[test]
fn configs_that_call_providerctl_need_it_on_the_path() {
    for harness in ["claude-code", "codex", "opencode"] {
        let server = "[mcp.confined]\ncommand = \"/bin/sh\"\npermissions = []";
        let env = install_team(&format!("harnesses = [\"{harness}\"]\n{server}"));
        assert_eq!(find_problems(&env, "servers"), "");
        let output = CommandOutput::capture(
            env.build_command("doctor --json").env("PATH", env.get_path("../empty")),
        );
        assert!(
            format_findings(&output, "servers", "problem")
                .contains("`providerctl`, which is not on `PATH`")
        );
    }
}

#[test]
fn an_interrupted_apply_drift_and_an_invalid_manifest_are_problems() {
    let env = install_team("harnesses = [\"codex\"]");
    env.delete(".agents");
    assert!(find_problems(&env, "workspace").contains("differs from its manifest"));
    env.run_with_crash("apply --yes", "host.prepared").assert_exit_code(KILLED_EXIT_CODE);
    assert!(find_problems(&env, "workspace").contains("providerctl recover"));
    env.run("recover").assert_success();
    env.write("providerctl.toml", "harnesses = [");
    env.run("doctor")
        .assert_success()
        .assert_contains("providerctl.toml:1:")
        .assert_contains("sandbox")
        .assert_contains("daemon");
}

#[test]
fn a_watch_needs_a_daemon() {
    let env = install_team("harnesses = [\"codex\"]");
    env.run("watch").assert_success();
    assert!(find_problems(&env, "daemon").contains("providerctl daemon start"));
    let _daemon = Daemon::start(&env);
    env.run("doctor --check").assert_success().assert_contains("running as process");
}

#[test]
fn an_adapted_hook_needs_providerctl_on_the_path() {
    for (harness, is_adapted) in [("claude-code", false), ("gemini", true), ("copilot", true)] {
        let env = test_env!();
        let hooks = json!({"hooks": {"PreToolUse": [{"hooks": [{"command": "true"}]}]}});
        env.write("../team/hooks/hooks.json", hooks.to_string());
        env.run(&format!("add ../team --harness {harness} --allow shell.execute --yes"))
            .assert_success();
        let output = CommandOutput::capture(
            env.build_command("doctor --json").env("PATH", env.get_path("../empty")),
        );
        let problems = format_findings(&output, "hooks", "problem");
        assert_eq!(problems.contains(harness), is_adapted, "{problems}");
    }
}
