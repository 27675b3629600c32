//! Tests that a component keeps its own dialect, and that the plan shows what a harness loses.

use providerctl_tests::{CommandOutput, TestEnv, test_env};

fn add_package(env: &TestEnv, harnesses: &str) -> CommandOutput {
    env.run(&format!("add ../team --yes --allow shell.execute --harness {harnesses}"))
        .assert_success()
}

fn format_agent(fields: &str) -> String {
    format!("---\ndescription: Reviews\n{fields}\n---\nReview.\n")
}

#[test]
fn a_user_only_skill_gets_a_codex_policy() {
    let env = test_env!();
    for name in ["bare", "styled", "decided"] {
        let text =
            format!("---\nname: {name}\ndescription: Ships\ndisable-model-invocation: true\n---\n");
        env.write(&format!("../team/skills/{name}/SKILL.md"), text);
    }
    let existing_policy = "policy:\n  allow_implicit_invocation: true\n";
    env.write(
        "../team/skills/styled/agents/openai.yaml",
        "---\r\ninterface:\r\n  display_name: Ship\r\n",
    )
    .write("../team/skills/decided/agents/openai.yaml", existing_policy);
    add_package(&env, "codex,gemini").assert_contains("gemini, which lets the model invoke");
    assert!(env.read(".agents/skills/bare/agents/openai.yaml").contains("invocation: false"));
    let merged_metadata = env.read_json(".agents/skills/styled/agents/openai.yaml");
    assert_eq!(merged_metadata["interface"]["display_name"], "Ship");
    assert_eq!(merged_metadata["policy"]["allow_implicit_invocation"], false);
    assert_eq!(env.read(".agents/skills/decided/agents/openai.yaml"), existing_policy);
}

#[test]
fn gemini_and_copilot_agents_keep_their_own_tool_names() {
    let env = test_env!();
    env.write(
        "../team/agents/scout.md",
        format_agent("tools: [read_file, mcp_db_*]\nmax_turns: 3"),
    )
    .write("../team/agents/planner.agent.md", format_agent("tools: [search/codebase, problems]"));
    add_package(&env, "claude-code,gemini,copilot");
    assert!(
        env.read(".gemini/agents/scout.md").contains("- read_file\n- mcp_db_*\nmax_turns: 3\n")
    );
    assert!(env.read(".claude/agents/scout.md").contains("- Read\n- mcp__db\n---"));
    assert!(
        env.read(".github/agents/planner.agent.md").contains("- search/codebase\n- problems\n")
    );
}

#[test]
fn commands_keep_their_own_dialect_and_are_translated() {
    let env = test_env!();
    env.write("../team/commands/fix.md", "---\nagent: plan\nsubtask: true\n---\nFix $1 in $2.")
        .write("../team/commands/ask.prompt.md", "Explain ${input:topic:A topic}.")
        .write("../team/commands/log.toml", "prompt = 'Explain !{git log} for {{args}}'");
    add_package(&env, "claude-code,gemini,opencode");
    assert_eq!(
        env.read(".opencode/commands/fix.md"),
        "---\nagent: plan\nsubtask: true\n---\n\nFix $1 in $2.\n"
    );
    assert_eq!(env.read(".claude/commands/fix.md"), "Fix $0 in $1.\n");
    assert_eq!(env.read(".claude/commands/ask.md"), "Explain $ARGUMENTS.\n");
    assert!(env.read(".gemini/commands/log.toml").contains("Explain !{git log} for {{args}}"));
    assert_eq!(env.read(".claude/commands/log.md"), "Explain !`git log` for $ARGUMENTS\n");
}

#[test]
fn codex_gets_only_the_agents_whose_tools_restrict_no_access() {
    let env = test_env!();
    let cases = [
        ("tools: Read, Write, Bash", true),
        ("tools: Read, Grep", false),
        ("tools: Read, Bash(git log:*)", false),
        ("tools: Bash\ndisallowedTools: Bash(rm:*)", false),
    ];
    for (index, (fields, _)) in cases.iter().enumerate() {
        env.write(&format!("../team/agents/case-{index}.md"), format_agent(fields));
    }
    add_package(&env, "codex").assert_contains("gets all tools of the session");
    for (index, (fields, expected)) in cases.into_iter().enumerate() {
        assert_eq!(env.exists(&format!(".codex/agents/case-{index}.toml")), expected, "{fields}");
    }
}

#[test]
fn cosmetic_losses_are_shown_only_when_verbose() {
    let env = test_env!();
    env.write("../team/agents/reviewer.md", format_agent("color: blue\nmaxTurns: 3"))
        .write("providerctl.toml", "harnesses = ['gemini']\n[packages.team]\npath = '../team'");
    env.run("plan").assert_contains("`maxTurns`").assert_not_contains("`color`");
    env.run("plan -v").assert_contains("cosmetic: agent `reviewer`").assert_contains("`color`");
}

#[test]
fn codex_limits_apply_to_the_total() {
    let env = test_env!();
    env.write("AGENTS.md", "Mine.\n".repeat(3000))
        .write("../team/instructions/first.md", "a".repeat(10_000))
        .write("../team/instructions/second.md", "b".repeat(10_000))
        .write("providerctl.toml", "harnesses = ['codex']\n[packages.team]\npath = '../team'");
    for index in 0..150 {
        let name = format!("{}-{index:03}", "s".repeat(56));
        env.write_skill(&name, "");
    }
    env.run("plan")
        .assert_contains("instruction `second` for codex, which reads only the first 32 KiB")
        .assert_contains("of 150 skills");
    env.write(
        "~/.codex/config.toml",
        "project_doc_max_bytes = 65536\nskills.max_context_tokens = 9000",
    );
    env.run("plan").assert_not_contains("partly lost");
}

#[test]
fn a_scoped_instruction_stays_scoped_in_claude_code_beside_codex() {
    let env = test_env!();
    env.write("../team/instructions/rust.md", "---\npaths: ['src/**']\n---\nBe brief.");
    add_package(&env, "claude-code,codex").assert_contains("for codex, which always loads it");
    assert!(env.read(".claude/rules/rust.md").contains("src/**"));
    assert!(env.read("AGENTS.md").contains("match `src/**`.\n\nBe brief.\n-->"));
    assert!(!env.exists(".claude/rules/_agents.md"));
}

#[test]
fn gemini_gets_instructions_in_a_file_that_its_settings_name() {
    let create_env = |settings_path: &str, names: &str| {
        let env = test_env!();
        env.write("../team/instructions/style.md", "Be brief.")
            .write(settings_path, format!(r#"{{"context": {{"fileName": {names}}}}}"#));
        env
    };
    for names in [r#""AGENTS.md""#, r#"["GEMINI.md", "AGENTS.md"]"#] {
        let env = create_env(".gemini/settings.json", names);
        add_package(&env, "gemini");
        assert!(env.read("AGENTS.md").contains("Be brief.") && !env.exists("GEMINI.md"), "{names}");
    }
    let env = create_env(".gemini/settings.json", r#""NOTES.md""#);
    env.run("add ../team --yes --harness gemini")
        .assert_exit_code(1)
        .assert_contains("add it to the setting `context.fileName`");

    let env = create_env("~/.gemini/settings.json", r#""AGENTS.md""#);
    add_package(&env, "gemini").assert_contains("add it to your setting `context.fileName`");
    add_package(&env, "gemini --global");
    assert!(env.read("~/.gemini/AGENTS.md").contains("Be brief."));
}
