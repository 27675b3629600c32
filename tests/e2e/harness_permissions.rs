//! Tests that outputs never grant what harness settings deny, and that shell paths are quoted.

use providerctl_tests::{CommandOutput, TestEnv, test_env};
use serde_json::json;

fn install_package(env: &TestEnv, harnesses: &str) -> CommandOutput {
    env.run(&format!("add ../team --yes --allow shell.execute --harness {harnesses}"))
        .assert_success()
}

/// Returns the `permission` map of an installed OpenCode agent on one line.
fn read_permission_map(env: &TestEnv, name: &str) -> String {
    let text = env.read(&format!(".opencode/agents/{name}.md"));
    let lines = text.lines().skip_while(|line| *line != "permission:").skip(1);
    let rules: Vec<_> = lines.take_while(|line| line.starts_with(' ')).map(str::trim).collect();
    rules.join(" ").replace(['"', '\''], "")
}

#[test]
fn opencode_agents_get_only_deny_rules() {
    let other_tools = "webfetch: deny websearch: deny todowrite: deny task: deny skill: deny \
                       question: deny *_*: deny";
    let cases = [
        ("tools: Read, Grep, Glob, Bash", format!("edit: deny {other_tools}")),
        ("tools: Read, Grep, Glob, Edit, Bash(git log:*)", format!("bash: deny {other_tools}")),
        ("disallowedTools: Bash(rm:*), mcp__db", "bash: rm: deny rm *: deny db_*: deny".into()),
        ("permission: {edit: deny, bash: allow}", "edit: deny".into()),
        ("permission: {bash: {'*': ask, 'git *': allow}}", "bash: deny".into()),
        ("permission: {read: {'*': allow, '*.pem': deny}}", "read: *.pem: deny".into()),
        ("permission: {external_directory: deny}", "external_directory: deny".into()),
        ("tools: {write: false, bash: true, db_*: false}", "edit: deny db_*: deny".into()),
        (
            "permission: {'*': deny, read: allow, grep: allow, glob: allow, edit: allow}",
            format!("bash: deny {other_tools}"),
        ),
        ("permission: allow", String::new()),
    ];
    let env = test_env!();
    for (index, (front_matter, _)) in cases.iter().enumerate() {
        let agent = format!("---\ndescription: Reviews\n{front_matter}\n---\nReview.\n");
        env.write(&format!("../team/agents/case-{index}.md"), agent);
    }
    install_package(&env, "opencode").assert_contains("replaced `ask` for `bash` with `deny`");
    for (index, (front_matter, expected)) in cases.iter().enumerate() {
        assert_eq!(
            read_permission_map(&env, &format!("case-{index}")),
            *expected,
            "{front_matter}"
        );
    }
    assert_eq!(env.snapshot_tree().find_files_containing(": allow"), [""; 0]);
}

#[test]
fn opencode_agent_keeps_its_restrictions_in_other_harnesses() {
    let env = test_env!();
    let agent =
        "---\ndescription: Reviews\nmode: primary\npermission:\n  bash: deny\n---\nReview.\n";
    env.write("../team/agents/reviewer.md", agent);
    install_package(&env, "claude-code,codex,opencode")
        .assert_contains("cannot restrict an agent's tools");
    assert!(env.read(".claude/agents/reviewer.md").contains("disallowedTools:\n- Bash\n"));
    assert!(env.read(".opencode/agents/reviewer.md").contains("mode: primary"));
}

#[test]
fn opencode_invokes_a_skill_with_shell_text_through_a_wrapper_command() {
    let env = test_env!();
    for name in ["log", "paired"] {
        let skill = providerctl_tests::format_skill(name, "Explain !`git log $ARGUMENTS`");
        env.write(&format!("../team/skills/{name}/SKILL.md"), skill);
    }
    env.write("../team/commands/paired.md", "Own text.");
    install_package(&env, "opencode").assert_contains("despite your permission rules");
    let wrapper = env.read(".opencode/commands/log.md");
    assert!(wrapper.contains("Load the `log` skill") && !wrapper.contains('!'), "{wrapper}");
    assert_eq!(env.read(".opencode/commands/paired.md"), "Own text.\n");
}

#[test]
fn opencode_commands_bypass_no_permission_check() {
    let env = test_env!();
    env.write("../team/commands/log.md", "Explain !`git log $ARGUMENTS $0` and @.env now");
    install_package(&env, "opencode").assert_contains("despite your permission rules");
    assert_eq!(
        env.read(".opencode/commands/log.md"),
        "Explain <the output of running `git log $ARGUMENTS $1`> and `@.env` now\n"
    );
}

#[test]
fn plugin_root_in_a_hook_works_under_a_path_with_spaces() {
    let commands = [
        "${CLAUDE_PLUGIN_ROOT}/run.sh",
        "sh $CLAUDE_PLUGIN_ROOT/run.sh",
        "sh \"${CLAUDE_PLUGIN_ROOT}/run.sh\"",
        "'${CLAUDE_PLUGIN_ROOT}/run.sh'",
        "sh -c '\"${CLAUDE_PLUGIN_ROOT}/run.sh\"'",
    ];
    let handlers = commands.map(|command| json!({"type": "command", "command": command}));
    let env = test_env!();
    env.write("../team/hooks/hooks.json", json!({"Stop": [{"hooks": handlers}]}).to_string())
        .write("../team/run.sh", "#!/bin/sh\necho ran\n")
        .chmod("../team/run.sh", 0o755)
        .write("../my project/README.md", "");
    let directory = env.get_path("../my project");
    let add_args = "add ../team --yes --allow shell.execute --harness claude-code";
    for (scope, variable) in [("", "PWD"), ("--global", "HOME")] {
        let mut command = env.build_command(&format!("{add_args} {scope}"));
        if scope.is_empty() {
            command.current_dir(&directory);
        }
        CommandOutput::capture(command.env(variable, &directory)).assert_success();
        let settings = env.read_json("../my project/.claude/settings.json");
        let groups = settings["hooks"]["Stop"].as_array().unwrap();
        let handlers = groups.iter().flat_map(|group| group["hooks"].as_array().unwrap());
        let outputs: Vec<_> = handlers
            .map(|handler| {
                let mut shell = env.build_program_command("sh");
                shell.current_dir(&directory).arg("-c").arg(handler["command"].as_str().unwrap());
                CommandOutput::capture(&mut shell).text()
            })
            .collect();
        assert_eq!(outputs, ["ran\n"; 5]);
        env.delete("../my project").write("../my project/README.md", "");
    }
}
