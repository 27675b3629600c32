//! Tests the syntax and path of each component per harness, and the losses that a plan reports.

mod layouts;

use providerctl_tests::{CommandOutput, TestEnv, test_env};
use serde_json::json;

const HARNESSES: &str = "'claude-code', 'codex', 'gemini', 'opencode', 'copilot'";

/// Writes a manifest for the package at `../team`, and appends `extra_keys` to the package's table.
fn write_manifest(env: &TestEnv, harnesses: &str, extra_keys: &str) {
    let text =
        format!("harnesses = [{harnesses}]\n[packages.team]\npath = '../team'\n{extra_keys}");
    env.write("providerctl.toml", text);
}

/// Writes and applies a manifest, and asserts that the next plan has no changes.
fn apply_manifest(env: &TestEnv, harnesses: &str, extra_keys: &str) -> CommandOutput {
    write_manifest(env, harnesses, extra_keys);
    let output = env.run("apply --yes").assert_success();
    env.run("plan --check").assert_success();
    output
}

fn format_agent(front_matter: &str) -> String {
    format!("---\nname: scout\ndescription: Looks\n{front_matter}\n---\nLook at ${{target}}.\n")
}

#[test]
fn all_harnesses_get_every_kind_and_no_absolute_path() {
    let env = test_env!();
    let hook =
        json!({"type": "command", "command": "${CLAUDE_PLUGIN_ROOT}/start.sh", "timeout": 5});
    env.write_skill("tidy", "Run ${CLAUDE_PLUGIN_ROOT}/start.sh")
        .write("../team/agents/scout.md", format_agent(""))
        .write("../team/commands/ship.md", "Ship $ARGUMENTS")
        .write("../team/instructions/style.md", "Be brief.")
        .write("../team/hooks/hooks.json", json!({"SessionStart": [{"hooks": [hook]}]}).to_string())
        .write("../team/start.sh", "true")
        .write("../team/.mcp.json", r#"{"own": {"command": "${CLAUDE_PLUGIN_ROOT}/start.sh"}}"#);
    let all_harnesses = format!(
        "{HARNESSES}, 'cursor', 'openhands', 'pi', 'grok-build', 'antigravity', 'qwen', 'kilo', 'kimi', 'vibe'"
    );
    apply_manifest(&env, &all_harnesses, "allow = ['shell.execute', 'mcp.start']");

    assert_eq!(env.snapshot_tree().find_files_containing(env.root().to_str().unwrap()), [""; 0]);
    assert!(
        env.read(".agents/skills/tidy/SKILL.md").contains("Run .agents/packages/team/start.sh")
    );
    assert!(env.exists(".agents/packages/team/start.sh") && env.exists(".pi/prompts/ship.md"));
    assert_eq!(
        env.read_json(".mcp.json")["mcpServers"]["own"]["args"],
        json!(["mcp", "run", "own"])
    );
    let gemini_settings = env.read_json(".gemini/settings.json");
    assert_eq!(gemini_settings["hooks"]["SessionStart"][0]["hooks"][0]["timeout"], 5000);
    assert_eq!(env.read_json(".cursor/hooks.json")["version"], 1);
    // Copilot and Cursor read these components from the directories of Claude Code and Codex.
    assert!(!env.exists(".github/agents") && !env.exists(".github/skills"));
    assert!(!env.exists(".cursor/agents") && !env.exists("CLAUDE.md"));
}

#[test]
fn tools_are_translated_and_an_agent_that_would_lose_a_restriction_is_skipped() {
    let env = test_env!();
    env.write(
        "../team/agents/scout.md",
        format_agent("tools: Read, Bash(git log:*), mcp__docs\nmodel: opus"),
    );
    apply_manifest(&env, HARNESSES, "")
        .assert_contains("codex, which cannot restrict an agent's tools");
    assert!(!env.exists(".codex"));
    assert!(env.read(".claude/agents/scout.md").contains("model: opus"));
    let gemini_agent = env.read(".gemini/agents/scout.md");
    assert!(
        gemini_agent.contains("- read_file")
            && gemini_agent.contains("mcp_docs_*")
            && gemini_agent.contains("$ {target}")
    );
    assert!(!gemini_agent.contains("run_shell_command") && !gemini_agent.contains("model"));
    assert!(env.read(".opencode/agents/scout.md").contains("bash: deny"));

    apply_manifest(&env, HARNESSES, "accept-loss = true");
    assert!(env.read(".codex/agents/scout.toml").contains("developer_instructions"));
}

#[test]
fn restrictions_with_no_translation_are_never_dropped() {
    let env = test_env!();
    for (front_matter, reason) in [
        ("permissionMode: plan", "cannot restrict an agent to planning"),
        ("disallowedTools: mcp__*", "cannot name the MCP tools"),
    ] {
        env.write("../team/agents/scout.md", format_agent(front_matter));
        apply_manifest(&env, "'claude-code', 'opencode'", "").assert_contains(reason);
        assert!(env.exists(".claude/agents/scout.md") && !env.exists(".opencode"));
    }
}

#[test]
fn argument_placeholders_use_the_index_base_of_each_harness() {
    let env = test_env!();
    env.write("../team/commands/ship.md", "Ship $0 with $ARGUMENTS for \\$5");
    apply_manifest(&env, HARNESSES, "");
    assert_eq!(env.read(".claude/commands/ship.md"), "Ship $0 with $ARGUMENTS for \\$5\n");
    assert_eq!(env.read(".opencode/commands/ship.md"), "Ship $1 with $ARGUMENTS for $ 5\n");
    assert!(
        env.read(".gemini/commands/ship.toml").contains("Ship <argument 1> with {{args}} for $5")
    );
    assert!(env.read(".codex/skills/ship/agents/openai.yaml").contains("invocation: false"));
    assert!(!env.exists(".agents"));
}

#[test]
fn a_command_is_not_shadowed_by_a_skill_with_the_same_name() {
    let env = test_env!();
    env.write("../team/commands/ship.md", "Go").write_skill("ship", "");
    apply_manifest(&env, HARNESSES, "").assert_contains("`NAME-command`");
    for path in [
        ".claude/commands/ship-command.md",
        ".codex/skills/ship-command",
        ".gemini/commands/ship.toml",
    ] {
        assert!(env.exists(path), "{path}");
    }
}

#[test]
fn secrets_are_references_in_each_syntax() {
    let env = test_env!();
    let servers = "[mcp.local]\ncommand = 'srv'\nsecrets = ['TOKEN']\n\
                   [mcp.remote]\nurl = 'https://example.com/mcp'\nbearer = 'TOKEN'";
    env.write_skill("tidy", "");
    apply_manifest(&env, &format!("{HARNESSES}, 'cursor', 'antigravity'"), servers)
        .assert_contains("antigravity, which cannot refer to `TOKEN`");
    for (file, key, env_key, reference) in [
        (".mcp.json", "mcpServers", "env", "${TOKEN}"),
        (".gemini/settings.json", "mcpServers", "env", "${TOKEN}"),
        (".cursor/mcp.json", "mcpServers", "env", "${env:TOKEN}"),
    ] {
        let servers = &env.read_json(file)[key];
        assert_eq!(servers["local"][env_key]["TOKEN"], reference);
        assert_eq!(servers["remote"]["headers"]["Authorization"], format!("Bearer {reference}"));
    }
    let opencode_servers = &env.read_json("opencode.json")["mcp"];
    assert_eq!(
        opencode_servers["remote"]["command"],
        serde_json::json!(["providerctl", "mcp", "run", "remote"])
    );
    let codex_config = env.read(".codex/config.toml");
    assert!(
        codex_config.contains(r#"env_vars = ["TOKEN"]"#)
            && codex_config.contains(r#"bearer_token_env_var = "TOKEN""#)
    );
    assert!(env.read(".agents/mcp_config.json").contains("providerctl"));
}

#[test]
fn a_server_with_expandable_text_uses_the_launcher_or_is_skipped() {
    let env = test_env!();
    let servers = "[mcp.local]\ncommand = 'srv'\nargs = ['$HOME']\n\
                   [mcp.remote]\nurl = 'https://example.com/{file:key}'";
    env.write_skill("tidy", "");
    apply_manifest(&env, HARNESSES, servers).assert_contains("opencode, which would expand");
    assert_eq!(env.read_json(".mcp.json")["mcpServers"]["local"]["command"], "providerctl");
    let opencode_servers = json!({"local": {"type": "local", "command": ["srv", "$HOME"]}});
    assert_eq!(env.read_json("opencode.json")["mcp"], opencode_servers);
}

#[test]
fn existing_alternate_config_files_are_used() {
    let env = test_env!();
    env.write("../team/.mcp.json", r#"{"docs": {"command": "srv"}}"#)
        .write("opencode.jsonc", "// mine\n{}\n")
        .write(".github/mcp.json", r#"{"mcpServers": {"mine": {"command": "x"}}}"#);
    apply_manifest(&env, HARNESSES, "allow = ['mcp.start']")
        .assert_contains("would hide `.github/mcp.json`");
    assert!(
        env.read("opencode.jsonc").contains("docs")
            && env.read(".github/mcp.json").contains("docs")
    );
    assert!(!env.exists("opencode.json") && !env.exists(".mcp.json"));
}

#[test]
fn instructions_are_written_once_and_shadow_no_user_file() {
    let env = test_env!();
    env.write("../team/instructions/style.md", "Be brief.").write("CLAUDE.md", "Mine.\n");
    apply_manifest(&env, HARNESSES, "");
    assert_eq!(
        env.snapshot_tree().find_files_containing("Be brief."),
        [".claude/rules/.subdirectories/style.md", "AGENTS.md"]
    );
    let excludes = &env.read_json(".claude/settings.json")["claudeMdExcludes"];
    assert_eq!(*excludes, json!(["**/.claude/rules/.subdirectories/*"]));
    assert_eq!(env.read("CLAUDE.md"), "Mine.\n");
    assert_eq!(env.read(".claude/rules/_agents.md"), "@../../AGENTS.md\n");
    assert_eq!(env.read_json("opencode.json")["instructions"], json!(["CLAUDE.md"]));

    apply_manifest(&env, "'claude-code'", "");
    assert_eq!(env.snapshot_tree().find_files_containing("Be brief."), [".claude/rules/style.md"]);
    assert!(!env.exists("AGENTS.md") && !env.exists("opencode.json"));
}

#[test]
fn path_scoped_instructions_keep_their_scope_where_supported() {
    let env = test_env!();
    env.write("../team/instructions/rust.md", "---\npaths: ['**/*.rs']\n---\nNo panics.");
    apply_manifest(&env, "'copilot', 'cursor'", "");
    assert!(env.read(".github/instructions/rust.instructions.md").contains("applyTo"));
    assert!(env.read(".cursor/rules/rust.mdc").contains("alwaysApply: false"));

    apply_manifest(&env, "'codex'", "").assert_contains("codex, which always loads it");
    assert!(env.read("AGENTS.md").contains("only to files that match `**/*.rs`"));
}

#[test]
fn an_instruction_file_linked_from_several_homes_gets_one_region() {
    let env = test_env!();
    let package = env.get_path("../team");
    let manifest = format!("harnesses = [{HARNESSES}]\n[packages.team]\npath = {package:?}");
    env.write("~/.config/providerctl/providerctl.toml", manifest);
    env.write("../team/instructions/style.md", "Be brief.").write("~/dotfiles/ai.md", "Mine.\n");
    for link in ["~/.claude/CLAUDE.md", "~/.codex/AGENTS.md", "~/.gemini/GEMINI.md"] {
        env.symlink(link, env.get_path("~/dotfiles/ai.md"));
    }
    env.run("apply --global --yes").assert_success();
    env.run("plan --global --check").assert_success();
    assert_eq!(env.read("~/dotfiles/ai.md").matches("Be brief.").count(), 1);
    assert!(!env.exists("~/.claude/rules"));
    // OpenCode falls back to Claude Code's instruction file, which already contains the text.
    assert!(!env.exists("~/.config/opencode/AGENTS.md"));
}

#[test]
fn unselected_harnesses_that_read_an_output_are_reported() {
    let env = test_env!();
    env.write_skill("tidy", "");
    apply_manifest(&env, HARNESSES, "harnesses = ['claude-code']")
        .assert_contains("also reads `.claude/skills/tidy`");
    assert!(!env.exists(".agents"));
}
