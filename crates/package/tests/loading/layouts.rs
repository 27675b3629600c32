//! Tests the package layouts that published repositories use.

use providerctl_package::{Body, Format, LoadError, Piece, Source, Transport};

use crate::{Fixture, format_skill, read_file};

const MARKETPLACE_PATH: &str = ".claude-plugin/marketplace.json";
const PLUGIN_PATH: &str = ".claude-plugin/plugin.json";
const AGENT_TEXT: &str = "---\ndescription: Helps.\n---\nHelp.";
const SCHEMA_BASE_URL: &str = "https://agent-plugins.org/schemas/1.0.0";

#[test]
fn a_skill_a_directory_of_skills_and_a_single_file_are_packages() {
    let single_skill =
        Fixture::new(&[("SKILL.md", &format_skill("solo")), ("agents/openai.yaml", "policy: {}")]);
    assert_eq!(
        (single_skill.load().format, single_skill.list_names()),
        (Format::Skill, vec!["skill:solo".to_owned()])
    );

    let mut multiple_skills = Fixture::new(&[("a.agent.md", AGENT_TEXT)]).with_skills(&[
        "agents",
        "group/b",
        "template",
        ".claude/skills/own",
    ]);
    assert_eq!(multiple_skills.list_names(), ["agent:a", "skill:agents", "skill:b"]);
    multiple_skills.request.source = Source::Path(multiple_skills.prepare_path("group/b/SKILL.md"));
    assert_eq!(multiple_skills.list_names(), ["skill:b"]);
    multiple_skills.request.source = Source::Path(multiple_skills.prepare_path("a.agent.md"));
    assert_eq!(multiple_skills.list_names(), ["agent:a"]);

    Fixture::new(&[("README.md", "Hi")]).assert_rejected("there is no package in this directory");
}

#[test]
fn malformed_and_misnamed_components_are_reported() {
    let fixture = Fixture::new(&[
        ("skills/a/SKILL.md.txt", "Text"),
        ("skills/b/SKILL.md", ""),
        ("Agents/c.md", AGENT_TEXT),
    ])
    .with_skills(&["skills/good"]);
    assert_eq!(fixture.list_names(), ["skill:good"]);
    fixture
        .assert_reports("skills/a: this is not a skill")
        .assert_reports("SKILL.md: the file is empty")
        .assert_reports("only if it is named `agents`");
}

#[test]
fn the_source_kind_is_inferred_from_its_syntax() {
    let fixture = Fixture::new(&[]).with_skills(&["skills/a"]);
    let parse_source = |text| {
        Source::parse(text, &fixture.prepare_path(""))
            .map(|source| format!("{} {source}", source.name()))
    };
    assert_eq!(parse_source("org/Agents#v2").unwrap(), "agents https://github.com/org/Agents#v2");
    assert_eq!(parse_source("git@example.com:org/a.git").unwrap(), "a git@example.com:org/a.git");
    assert_eq!(
        parse_source("https://me:a/b@example.com/a?token=c").unwrap(),
        "a https://example.com/a"
    );
    assert_eq!(parse_source("npm:@scope/pdf@^1.2").unwrap(), "pdf npm:@scope/pdf@^1.2");
    assert!(parse_source("skills/b").unwrap_err().message.contains("no file or directory"));
    let error = parse_source("https://github.com/org/repo/tree/main/skills/pdf").unwrap_err();
    assert_eq!(error.hints, ["use `org/repo --rev main --subdir skills/pdf`"]);
}

#[test]
fn skills_may_be_in_hidden_directories_or_nested() {
    let fixture =
        Fixture::new(&[]).with_skills(&["skills/.curated/a", "skills/b", "skills/b/inner"]);
    assert_eq!(fixture.list_names(), ["skill:a", "skill:b"]);
    fixture.assert_reports("inner/SKILL.md: Codex and OpenCode load this");
    assert_eq!(Fixture::new(&[]).with_skills(&[".claude/skills/own"]).list_names(), ["skill:own"]);
}

#[test]
fn a_marketplace_may_list_itself_and_the_claude_manifest_takes_precedence() {
    let fixture = Fixture::new(&[
        (
            MARKETPLACE_PATH,
            r#"{"name": "m", "plugins": [{"name": "self", "source": "./", "version": "2.0"}]}"#,
        ),
        (
            ".github/plugin/marketplace.json",
            r#"{"plugins": [{"name": "other", "source": "./none"}]}"#,
        ),
        (PLUGIN_PATH, r#"{"name": "self"}"#),
    ])
    .with_skills(&["skills/a"]);
    assert_eq!(fixture.list_names(), ["skill:a"]);
    assert_eq!(
        (fixture.load().version.as_deref(), &*fixture.format_diagnostics()),
        (Some("2.0"), "")
    );
}

fn create_shared_root() -> Fixture {
    let format_entry = |name, skills| {
        format!(r#"{{"name": "{name}", "source": "./", "strict": false, "skills": {skills}}}"#)
    };
    let (docs, art) = (
        format_entry("docs", r#"["./skills/pdf", "./skills/xlsx"]"#),
        format_entry("art", r#"["./skills/gif"]"#),
    );
    let marketplace = format!(r#"{{"plugins": [{docs}, {art}], "renames": {{"office": "docs"}}}}"#);
    Fixture::new(&[(MARKETPLACE_PATH, &marketplace)]).with_skills(&[
        "skills/pdf",
        "skills/xlsx",
        "skills/gif",
        "skills/loose",
        "template",
    ])
}

#[test]
fn entries_that_share_a_directory_load_only_their_listed_skills() {
    let Err(LoadError::SelectionRequired(entries)) = create_shared_root().reload(None) else {
        panic!("expected `LoadError::SelectionRequired`")
    };
    assert_eq!(entries.iter().map(|entry| &*entry.name).collect::<Vec<_>>(), ["docs", "art"]);
    assert_eq!(create_shared_root().with_only(&["docs"]).list_names(), ["skill:pdf", "skill:xlsx"]);
    assert_eq!(
        create_shared_root().with_only(&["*"]).list_names(),
        ["skill:gif", "skill:pdf", "skill:xlsx"]
    );
    assert_eq!(
        create_shared_root().with_only(&["art", "pdf", "loose"]).list_names(),
        ["skill:gif", "skill:loose", "skill:pdf"]
    );
    assert_eq!(create_shared_root().with_only(&["docs", "skill:pdf"]).list_names(), ["skill:pdf"]);
    create_shared_root().with_only(&["dosc"]).assert_rejected("did you mean `docs`?");
}

#[test]
fn a_renamed_entry_can_be_selected_by_its_old_name() {
    let fixture = create_shared_root().with_only(&["office"]);
    assert_eq!(fixture.list_names(), ["skill:pdf", "skill:xlsx"]);
    fixture.assert_reports("`office` is now called `docs`");
}

#[test]
fn paths_may_include_plugin_root_and_invalid_entries_are_skipped() {
    let marketplace = r#"{"metadata": {"pluginRoot": "./plugins"}, "plugins": [
        {"name": "a", "source": "a"}, {"name": "b", "source": "./plugins/b"},
        {"name": "lsp", "source": "./plugins/lsp", "strict": false, "lspServers": {"c": {}}},
        {"name": "gone", "source": "./gone"}, {"name": "odd", "source": {"source": "pip"}}]}"#;
    let fixture = Fixture::new(&[
        (MARKETPLACE_PATH, marketplace),
        ("plugins/a/agents/reviewer.md", AGENT_TEXT),
        ("plugins/b/agents/reviewer.md", "---\ndescription: Other.\n---\nP"),
        ("plugins/lsp/README.md", ""),
    ])
    .with_only(&["*"]);
    assert_eq!(fixture.list_names(), ["agent:b-reviewer", "agent:reviewer"]);
    let Body::Plugin(plugin) = fixture.get_component("plugin:lsp").body else { unreachable!() };
    assert_eq!(plugin.features, ["language servers"]);
    fixture.assert_reports("`./gone` of `gone` does not exist").assert_reports("kind `pip`");
}

#[test]
fn a_manifest_may_refer_to_the_repository_root_directly_or_through_symlinks() {
    let manifest = r#"{"name": "p", "agents": ["./agents/helper.md"], "skills": ["./skills/built/", "../../skills/up"]}"#;
    let mut fixture = Fixture::new(&[
        ("plugins/p/.plugin/plugin.json", manifest),
        ("agents/helper.agent.md", AGENT_TEXT),
    ])
    .with_skills(&["skills/built", "skills/up", "skills/linked", "skills/unlisted"]);
    fixture.create_symlink("plugins/p/.claude-plugin", ".plugin");
    fixture.create_symlink("plugins/p/skills/linked", "../../../skills/linked");
    fixture.request.subdir = Some("plugins/p".parse().unwrap());
    assert_eq!(fixture.list_names(), ["agent:helper", "skill:built", "skill:linked", "skill:up"]);
}

#[test]
fn a_reference_to_the_plugin_root_includes_the_whole_directory() {
    let fixture = Fixture::new(&[
        (PLUGIN_PATH, r#"{"name": "p", "hooks": "./hooks/hooks.json", "mcpServers": {"s": {"command": "${CLAUDE_PLUGIN_ROOT}/srv"}}}"#),
        ("hooks/hooks.json", r#"{"hooks": {"SessionStart": [{"hooks": [{"command": "sh \"$CLAUDE_PLUGIN_ROOT/run\""}]}]}}"#),
        ("commands/tool.md", "---\nallowed-tools: Bash(${CLAUDE_PLUGIN_ROOT}/run:*)\n---\nGo"),
        ("skills/doc/SKILL.md", "---\nname: doc\ndescription: d\n---\nSee ${CLAUDE_PLUGIN_ROOT}/run"),
        ("run", "echo hi"),
    ])
    .with_skills(&["skills/alone"]);
    for name in ["hook:team", "command:tool", "skill:doc", "mcp:s"] {
        assert_eq!(fixture.get_component(name).root.unwrap().as_str(), "team", "{name}");
    }
    assert!(
        matches!(fixture.get_component("hook:team").body, Body::Hook(hooks) if hooks.len() == 1)
    );
    assert_eq!(read_file(&fixture.get_component("root:team"), "run"), "echo hi");
    assert_eq!(fixture.with_only(&["alone"]).list_names(), ["skill:alone"]);
}

#[test]
fn agents_use_their_declared_name_and_a_command_may_share_a_skill_name() {
    let fixture = Fixture::new(&[
        ("agents/file.md", "---\nname: plugin-reviewer\ndescription: d\n---\nP"),
        ("agents/README.md", "About"),
        ("commands/pdf.md", "Go"),
        ("commands/git/push.md", "Push"),
    ])
    .with_skills(&["skills/pdf"]);
    assert_eq!(
        fixture.list_names(),
        ["agent:plugin-reviewer", "command:git-push", "command:pdf", "skill:pdf"]
    );
}

#[test]
fn an_agent_plugin_expands_only_its_root_and_data_variables() {
    let servers = format!(
        r#"{{"$schema": "{SCHEMA_BASE_URL}/mcp.schema.json", "mcpServers": {{
        "own": {{"type": "stdio", "command": "./bin/srv", "args": ["${{PLUGIN_DATA}}", "${{TOKEN}}"]}},
        "out": {{"type": "stdio", "command": "./../srv"}}, "plain": {{"type": "sse", "url": "http://example.com"}}}}}}"#
    );
    let manifest =
        format!(r#"{{"$schema": "{SCHEMA_BASE_URL}/plugin.schema.json", "name": "a.b"}}"#);
    let fixture = Fixture::new(&[("plugin.json", &manifest), ("mcp.json", &servers)])
        .with_skills(&["skills/a", "skills/group/b"]);
    assert_eq!(fixture.list_names(), ["mcp:own", "root:team", "skill:a"]);
    fixture
        .assert_reports("`command` resolves outside the plugin")
        .assert_reports("`url` must use `https`");
    let Body::Mcp(server) = fixture.get_component("mcp:own").body else { unreachable!() };
    let Transport::Stdio { command, args, env, cwd } = server.transport else { unreachable!() };
    assert_eq!(command.0, [Piece::PackageRoot, Piece::Literal("/bin/srv".into())]);
    assert_eq!(
        [&args[0].0[0], &args[1].0[0]],
        [&Piece::PackageData, &Piece::Literal("${TOKEN}".into())]
    );
    assert_eq!((env.len(), cwd.unwrap().0), (2, vec![Piece::PackageRoot]));
}

fn create_catalog(entries: &[(&str, &str)]) -> Fixture {
    let format_entry = |&(id, depends): &(&str, &str)| {
        format!(
            r#"{{"id": "{id}", "displayName": "T", "description": "d", "capabilities": [], "npm": {{"name": "{id}", "version": "1.0.0"}},
            "repository": {{}}, "artifacts": {{"skillMd": true, "mcpServer": true, "openclaw": false}}, "later": 1,
            "setupCommands": {{"install": "bun install"}}, "clientSupport": {{"claude_code": "unsupported"}},
            "dependsOn": [{depends}], "sourcePath": "{id}"}}"#
        )
    };
    let skills: Vec<_> = entries.iter().map(format_entry).collect();
    let fixture = Fixture::new(&[(
        "skills-catalog.json",
        &format!(r#"{{"schemaVersion": "1.9.0", "skills": [{}]}}"#, skills.join(",")),
    )]);
    for (id, _) in entries {
        fixture.write(&format!("{id}/SKILL.md"), format_skill(id));
        fixture.write(&format!("{id}/src/mcp/server.ts"), "");
        fixture.write(
            &format!("{id}/mcp-config.example.json"),
            r#"{"mcpServers": {"x": {"env": {"KEY": "dummy"}}}}"#,
        );
    }
    fixture
}

#[test]
fn a_catalog_entry_is_ordered_after_its_dependencies() {
    let fixture =
        create_catalog(&[("app", r#""base""#), ("base", ""), ("other", "")]).with_only(&["app"]);
    let package = fixture.load();
    let skills =
        package.components.iter().filter(|component| matches!(component.body, Body::Skill(_)));
    assert_eq!(skills.map(|skill| skill.name.as_str()).collect::<Vec<_>>(), ["base", "app"]);
    assert_eq!(package.setup[0], ("base install".to_owned(), "bun install".to_owned()));
    let server = fixture.get_component("mcp:app");
    assert_eq!(server.unsupported[0].as_str(), "claude-code");
    assert!(format!("{server:?}").contains("KEY") && !format!("{server:?}").contains("dummy"));

    create_catalog(&[("a", r#""b""#), ("b", r#""c""#), ("c", r#""b""#)])
        .with_only(&["a"])
        .assert_rejected("cycle: b -> c -> b");
    create_catalog(&[("a", r#""b""#)])
        .assert_rejected("`a` depends on `b`, which is not in the catalog");
}
