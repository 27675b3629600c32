//! Tests the components that the real harnesses load before and after a manual configuration is
//! adopted.

use providerctl_tests::{TestEnv, format_skill, test_env};
use serde_json::json;

use crate::support::Harness;

/// Returns the user's components that `harness` loads. Their names all start with `my-`.
fn list_loaded_components(env: &TestEnv, harness: Harness) -> Vec<String> {
    let session = harness.run_session(env);
    let context = session.get_context();
    let instructions =
        context.lines().filter(|line| line.starts_with("my-words")).map(str::to_owned);
    let lists = [
        session.list_skills(),
        session.list_agents(),
        session.list_servers(),
        instructions.collect(),
    ];
    let mut names: Vec<_> =
        lists.concat().into_iter().filter(|name| name.starts_with("my-")).collect();
    names.sort();
    names
}

#[test]
fn adoption_keeps_loaded_components_and_undo_reverts_additions() {
    let env = test_env!();
    let format_agent = |name| format!("---\nname: {name}\ndescription: d\n---\nWork.\n");
    let format_server = |name: &str| {
        json!({"mcpServers": {name: {"command": "mcp-server-everything"}}}).to_string()
    };
    let opencode =
        json!({"mcp": {"my-four": {"type": "local", "command": ["mcp-server-everything"]}}});
    env.write("~/.claude/skills/my-tidy/SKILL.md", format_skill("my-tidy", ""))
        .write("~/.claude/agents/my-scout.md", format_agent("my-scout"))
        .write("~/.claude/CLAUDE.md", "my-words for Claude Code\n")
        .write("~/.claude.json", format_server("my-one"))
        .write("~/.codex/skills/my-tidy/SKILL.md", format_skill("my-tidy", ""))
        .write(
            "~/.codex/agents/my-fixer.toml",
            "name = 'my-fixer'\ndescription = 'd'\ndeveloper_instructions = 'Fix.'",
        )
        .write("~/.codex/config.toml", "[mcp_servers.my-one]\ncommand = 'mcp-server-everything'\n")
        .write("~/.gemini/skills/my-plan/SKILL.md", format_skill("my-plan", ""))
        .write("~/.gemini/agents/my-scout.md", format_agent("my-scout"))
        .write("~/.gemini/commands/my-ship.toml", "prompt = 'SHIP-IT to {{args}}.'")
        .write(
            "~/.config/opencode/agents/my-critic.md",
            "---\ndescription: d\nmode: subagent\n---\nJudge.\n",
        )
        .write("~/.config/opencode/opencode.json", opencode.to_string())
        .write("~/.copilot/agents/my-pilot.agent.md", format_agent("my-pilot"))
        .write(
            "~/.copilot/instructions/mine.instructions.md",
            "---\napplyTo: '**'\n---\nmy-words for Copilot\n",
        )
        .run_git("", "init");
    let before = Harness::INSPECTABLE.map(|harness| list_loaded_components(&env, harness));

    env.run("import --global ../mine --adopt --yes").assert_success();
    env.run("plan --global --check").assert_success();
    for (harness, before) in Harness::INSPECTABLE.into_iter().zip(&before) {
        let after = list_loaded_components(&env, harness);
        assert!(
            before.len() >= 2 && before.iter().all(|name| after.contains(name)),
            "{harness:?}: {before:?} {after:?}"
        );
        assert!(after.contains(&"my-critic".into()), "{harness:?} has {after:?}");
        assert!(after.windows(2).all(|pair| pair[0] != pair[1]), "{harness:?} has {after:?}");
    }
    let session = Harness::Gemini.prepare_session(&env).invoke_command("my-ship", "staging");
    assert!(session.get_context().contains("SHIP-IT to staging."));

    env.run("undo --global --yes").assert_success();
    assert_eq!(Harness::INSPECTABLE.map(|harness| list_loaded_components(&env, harness)), before);
}
