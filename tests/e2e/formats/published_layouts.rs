//! Tests of conventions that popular published packages follow.

use providerctl_tests::{TestEnv, Tree, format_skill};
use serde_json::json;

use super::create_project;

fn create_plugin_project() -> TestEnv {
    let env = create_project("'claude-code', 'codex'");
    env.write("../kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    env
}

#[test]
fn a_link_to_the_repositorys_documents_copies_no_further_files() {
    let env = create_project("'codex'");
    let links = "[overview](../../README.md) [tools](../../tools/list.md)";
    env.write("../kit/skills/alpha/SKILL.md", format_skill("alpha", links))
        .write("../kit/README.md", "[design](docs/design.md)")
        .write("../kit/tools/list.md", "[next](next.md) [rules](../AGENTS.md)");
    for path in ["docs/design.md", "tools/next.md", "AGENTS.md"] {
        env.write(&format!("../kit/{path}"), "Text.");
    }
    env.run("add ../kit --yes").assert_success();
    for (path, expected) in
        [("README.md", true), ("tools/next.md", true), ("docs", false), ("AGENTS.md", false)]
    {
        assert_eq!(
            env.exists(&format!(".agents/skills/alpha/_package/{path}")),
            expected,
            "{path}"
        );
    }
}

#[test]
fn links_of_a_skills_readme_are_followed_only_if_the_skill_refers_to_it() {
    for (body, expected) in [("Go.", false), ("Read README.md.", true)] {
        let env = create_project("'codex'");
        env.write("../kit/skills/alpha/SKILL.md", format_skill("alpha", body))
            .write("../kit/skills/alpha/README.md", "[design](../../docs/design.md)")
            .write("../kit/docs/design.md", "Text.");
        env.run("add ../kit --yes").assert_success();
        assert_eq!(env.exists(".agents/skills/alpha/_package"), expected, "{body}");
    }
}

#[test]
fn a_server_with_an_empty_url_is_a_placeholder() {
    let env = create_plugin_project();
    let servers = json!({"mail": {"type": "http", "url": ""}, "db": {"command": "db"}});
    env.write("../kit/.mcp.json", servers.to_string());
    env.run("add ../kit --yes --allow mcp.start").assert_success().assert_contains("empty `url`");
    assert!(!env.read("providerctl.toml").contains("exclude"));
    assert!(!env.read(".mcp.json").contains("mail"));
}

#[test]
fn a_claude_code_hook_gets_no_env_because_claude_code_ignores_it() {
    let env = create_plugin_project();
    let create_hook =
        |command| json!({"type": "command", "command": command, "env": {"EDITOR_NAME": command}});
    let hooks = [create_hook("sh ${CLAUDE_PLUGIN_ROOT}/claude.sh"), create_hook("other")];
    env.write(
        "../kit/hooks/hooks.json",
        json!({"hooks": {"Stop": [{"hooks": hooks}]}}).to_string(),
    )
    .write("../kit/claude.sh", "true");
    env.run("add ../kit --yes --allow shell.execute").assert_success();
    let codex_hooks = env.read(".codex/hooks.json");
    assert!(codex_hooks.contains("EDITOR_NAME=other"), "{codex_hooks}");
    assert_eq!(codex_hooks.matches("EDITOR_NAME").count(), 1, "{codex_hooks}");
}

#[test]
fn the_copy_of_a_plugins_skill_replaces_no_bundled_skill() {
    let env = create_plugin_project();
    env.write("../kit/skills/code-review/SKILL.md", format_skill("code-review", "Review."))
        .write("../kit/skills/alpha/SKILL.md", format_skill("alpha", "Use kit:code-review."));
    env.run("add ../kit --yes").assert_success();
    assert!(!env.exists(".claude/commands/code-review"));
    assert!(
        env.read(".claude/commands/kit-code-review/SKILL.md").contains("name: kit-code-review")
    );
    assert!(env.read(".claude/commands/alpha/SKILL.md").contains("Use kit-code-review."));
    assert!(env.read(".agents/skills/alpha/SKILL.md").contains("Use code-review."));
    let index = env.read_json(".claude/skills/kit/.claude-plugin/copies.json");
    assert_eq!(index["skills"]["kit-code-review"], "kit:code-review");
}

#[test]
fn a_copilot_agent_stays_in_its_plugin_with_the_tools_of_claude_code() {
    let env = create_plugin_project();
    let format_agent = |fields: &str| format!("---\n{fields}\ndescription: Helps\n---\nHelp.\n");
    let agents = [
        ("plain", "name: plain\nuser-invocable: false", "name: plain\nuser-invocable: false"),
        (
            "helper",
            "name: The Helper\ntools: [read, search]\nmodel: GPT-5",
            "name: helper\ntools: [\"Read\",\"Grep\",\"Glob\"]\nmodel: inherit",
        ),
        ("free", "name: free\ntools: ['*']\nmodel: opus", "name: free\nmodel: opus"),
    ];
    for (name, fields, _) in agents {
        env.write(&format!("../kit/agents/{name}.agent.md"), format_agent(fields));
    }
    env.write("../kit/skills/alpha/SKILL.md", format_skill("alpha", "Ask kit:helper."));
    env.run("add ../kit --yes").assert_success();
    let index = env.read_json(".claude/skills/kit/.claude-plugin/copies.json");
    for (name, _, expected) in agents {
        let path = format!(".claude/skills/kit/agents/{name}.agent.md");
        assert_eq!(env.read(&path), format_agent(expected));
        assert_eq!(index["agents"][name], format!("kit:{name}"));
        assert!(env.exists(&format!(".claude/agents/{name}.md")));
    }
    assert!(env.read(".claude/skills/kit/skills/alpha/SKILL.md").contains("Ask kit:helper."));
    assert!(env.read(".agents/skills/alpha/SKILL.md").contains("Ask helper."));
}

#[test]
fn a_repository_of_commands_is_read_as_a_commands_directory() {
    let env = create_project("'claude-code'");
    env.write("../kit/tools/review.md", "Review $ARGUMENTS.\n")
        .write("../kit/tools/security.md", "---\nmodel: opus\n---\nScan.\n")
        .write("../kit/ship.md", "---\nargument-hint: VERSION\n---\nShip.\n")
        .write("../kit/tools/notes.md", "Notes.\n");
    for path in ["README.md", "CONTRIBUTING.md", "tools/README.md", "examples/usage.md"] {
        env.write(&format!("../kit/{path}"), "A command takes $ARGUMENTS.\n");
    }
    env.run("add ../kit --yes").assert_success().assert_contains("front matter: notes.md");
    let commands = Tree::snapshot(&env.get_path(".claude/commands"));
    assert_eq!(
        Vec::from_iter(commands.0.keys()),
        ["ship.md", "tools-review.md", "tools-security.md"]
    );
}

/// Creates a project, and the repository `../kit` whose plugin `core` has the skill at its root.
fn create_nested_plugin_project() -> TestEnv {
    let env = create_project("'claude-code'");
    env.write("../kit/skills/alpha/SKILL.md", format_skill("alpha", "Old."))
        .write("../kit/plugins/core/.claude-plugin/plugin.json", r#"{"name": "core"}"#)
        .write("../kit/plugins/core/skills/alpha/SKILL.md", format_skill("alpha", "New."))
        .write("../kit/plugins/core/commands/ship.md", "Ship.\n");
    env
}

#[test]
fn add_selects_the_only_plugin_of_a_repository_without_a_marketplace() {
    let env = create_nested_plugin_project();
    env.commit_all("../kit");
    let command = format!("add file://{} --yes", env.get_path("../kit").display());
    env.run(&command).assert_success();
    let manifest = env.read("providerctl.toml");
    assert!(manifest.contains("subdir = \"plugins/core\""), "{manifest}");
    assert!(env.exists(".claude/skills/core/commands/ship.md"));
    env.run(&command).assert_success();
    assert_eq!(env.read("providerctl.toml"), manifest);
}

#[test]
fn add_keeps_the_root_if_it_has_more_than_its_plugin_or_is_already_a_package() {
    for (path, text) in [
        ("../kit/skills/beta/SKILL.md", format_skill("beta", "Go.").as_str()),
        ("../kit/plugins/extra/.claude-plugin/plugin.json", r#"{"name": "extra"}"#),
        ("providerctl.toml", "harnesses = ['claude-code']\n[packages.kit]\npath = '../kit'\n"),
    ] {
        let env = create_nested_plugin_project();
        env.write(path, text).run("add ../kit --yes").assert_success();
        assert!(env.read(".claude/skills/alpha/SKILL.md").contains("Old."), "{path}");
        assert!(!env.exists(".claude/skills/core"), "{path}");
    }
}

#[test]
fn a_settings_file_that_describes_the_package_is_not_installed() {
    let env = create_plugin_project();
    let metadata = json!({ "name": "kit", "version": "2.1", "hooks": { "Stop": { "Bash": "x" } } });
    env.write("../kit/skills/alpha/SKILL.md", format_skill("alpha", ""))
        .write("../kit/settings.json", metadata.to_string());
    env.run("add ../kit --yes").assert_success().assert_not_contains("setting:");
    assert!(env.exists(".agents/skills/alpha/SKILL.md") && !env.exists(".claude/settings.json"));
}

#[test]
fn conflicting_settings_get_no_hint_to_rename_them() {
    let env = create_project("'claude-code'");
    env.write("../one/settings.json", r#"{"model": "opus"}"#)
        .write("../two/settings.json", r#"{"model": "haiku"}"#);
    env.assert_refused("add ../one ../two --allow shell.execute --yes", "--exclude setting:two")
        .assert_not_contains("rename");
}

#[test]
fn front_matter_below_a_comment_is_read_and_can_be_patched() {
    let env = create_project("'claude-code'");
    let comments = "<!-- License: MIT -->\n<!--\nCredits\n-->";
    let front_matter = "---\nname: alpha\ndescription: Reviews.\n---";
    let agent = "---\nname: critic\ndescription: Reviews.\ntools: Read\n---";
    let rules = "<!-- Note -->\n---\nText.\n---\n";
    env.write(
        "../kit/skills/alpha/SKILL.md",
        format!("{comments}\n\n{front_matter}\n\nOne.\nTwo.\n"),
    )
    .write("../kit/agents/critic.md", format!("{comments}\n{agent}\nBody.\n"))
    .write("../kit/commands/rules.md", rules);
    env.run("add ../kit --yes").assert_success().assert_contains("moved the leading comment");
    let path = ".claude/skills/alpha/SKILL.md";
    assert_eq!(env.read(path), format!("{front_matter}\n{comments}\n\nOne.\nTwo.\n"));
    let installed_agent = env.read(".claude/agents/critic.md");
    assert!(installed_agent.split("---").nth(1).unwrap().contains("Read"), "{installed_agent}");
    assert!(env.read(".claude/commands/rules.md").contains(rules));

    let edited_text = env.read(path).replace("Two.", "Three.").replace("Reviews.", "Checks.");
    env.write(path, &edited_text).run("patch alpha --yes").assert_success();
    env.delete(path).run("apply --yes").assert_success();
    assert_eq!(env.read(path), edited_text);
}

#[test]
fn the_tools_of_an_antigravity_agent_are_translated() {
    let env = create_project("'claude-code', 'gemini'");
    let fields = "tools: [view_file, grep_search, run_command]\ncommandExecutionPolicy: auto";
    env.write("../kit/agents/rules.md", format!("---\ndescription: Rules.\n{fields}\n---\nGo.\n"));
    env.run("add ../kit --yes").assert_success().assert_contains("`commandExecutionPolicy` is not");
    for (harness, tools) in [
        ("claude", ["Read", "Grep", "Bash"]),
        ("gemini", ["read_file", "grep_search", "run_shell_command"]),
    ] {
        let agent = env.read(&format!(".{harness}/agents/rules.md"));
        assert!(tools.iter().all(|tool| agent.contains(tool)), "{agent}");
        assert!(!agent.contains("view_file") && !agent.contains("auto"), "{agent}");
    }
}
