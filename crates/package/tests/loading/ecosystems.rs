//! Tests the layouts of other tools: APM packages, Gemini CLI extensions and Cursor rules.

use providerctl_package::{Body, Format, Piece, Span, Transport};

use crate::{Fixture, read_file};

const AGENT_TEXT: &str = "---\ndescription: Helps.\n---\nHelp.";

#[test]
fn an_apm_package_has_components_servers_and_named_dependencies() {
    let manifest = "name: kit\nversion: 1.2.0\ndependencies:\n  apm:\n    - org/base#v1\n  mcp:
    - io.example/search
    - {name: events, registry: false, transport: sse, url: 'https://example.com/sse'}\n";
    let fixture = Fixture::new(&[
        ("apm.yml", manifest),
        (".apm/agents/critic.agent.md", AGENT_TEXT),
        (".apm/prompts/inspect.prompt.md", "Inspect it."),
        (".apm/instructions/house.instructions.md", "Be brief."),
        (".apm/hooks/stop.json", r#"{"hooks": {"Stop": [{"command": "true"}]}}"#),
        (".apm/memory/notes.md", "Notes."),
    ])
    .with_skills(&[".apm/skills/alpha"]);
    assert_eq!(
        fixture.list_names(),
        [
            "agent:critic",
            "command:inspect",
            "hook:team",
            "instruction:house",
            "mcp:events",
            "skill:alpha"
        ]
    );
    let package = fixture.load();
    assert_eq!((package.format, package.version.as_deref()), (Format::Apm, Some("1.2.0")));
    assert_eq!(package.dependencies[0].rev.as_deref(), Some("v1"));
    let component = fixture.get_component("mcp:events");
    assert_eq!(component.remarks, []);
    let Body::Mcp(server) = component.body else { unreachable!() };
    assert!(matches!(server.transport, Transport::Http { sse: true, .. }));
    fixture
        .assert_reports("MCP server `io.example/search`")
        .assert_reports("no component uses: .apm/memory/");
}

#[test]
fn a_gemini_extension_has_context_commands_and_servers() {
    let manifest = r#"{"name": "kit", "contextFileName": "context/main.md", "excludeTools": ["web_fetch"],
        "mcpServers": {"db": {"command": "node", "args": ["${extensionPath}${/}dist${/}db.js"]}}}"#;
    let fixture = Fixture::new(&[
        ("gemini-extension.json", manifest),
        ("context/main.md", "First.\n@./more.md\nLast."),
        ("context/more.md", "Imported. @./main.md"),
        ("commands/git/push.toml", "prompt = \"Push {{args}}\""),
    ]);
    assert_eq!(
        fixture.list_names(),
        ["command:git-push", "hook:team-excluded-tools", "instruction:team", "mcp:db", "root:team"]
    );
    let Body::Instruction(context) = fixture.get_component("instruction:team").body else {
        unreachable!()
    };
    let to_text = |span| if let Span::Literal(text) = span { text } else { format!("{span:?}") };
    assert_eq!(
        context.text.0.into_iter().map(to_text).collect::<String>(),
        "First.\nImported. \nLast."
    );
    let Body::Mcp(server) = fixture.get_component("mcp:db").body else { unreachable!() };
    let Transport::Stdio { args, .. } = server.transport else { unreachable!() };
    assert_eq!(args[0].0[0], Piece::PackageRoot);
    fixture.assert_reports("needs `dist/db.js`");
}

#[test]
fn a_command_in_markdown_replaces_its_toml_variant() {
    let fixture = Fixture::new(&[
        (".claude-plugin/plugin.json", r#"{"name": "p", "commands": ["./toml", "./markdown"]}"#),
        ("toml/ship.toml", "prompt = \"From TOML\""),
        ("markdown/ship.md", "From Markdown"),
    ]);
    let Body::Command(command) = fixture.get_component("command:ship").body else { unreachable!() };
    assert_eq!(command.prompt.0, [Span::Literal("From Markdown".into())]);
    assert!(fixture.load().invalid_selectors.is_empty());
}

#[test]
fn the_globs_of_a_cursor_rule_may_have_any_notation() {
    for globs in [
        "*.ts, src/*.{c,h}",
        "\"*.ts,src/*.{c,h}\"",
        "\"*.ts\", \"src/*.{c,h}\"",
        "[*.ts, src/*.{c,h}]",
        "[\"*.ts\", \"src/*.{c,h}\"]",
        "\n  - *.ts\n  - src/*.{c,h}",
    ] {
        let rule = format!("---\ndescription:\nglobs: {globs}\nalwaysApply: false\n---\nBe brief.");
        let fixture = Fixture::new(&[("rules/house.mdc", &rule)]);
        let Body::Instruction(rule) = fixture.get_component("instruction:house").body else {
            unreachable!()
        };
        assert_eq!(rule.applies_to, ["*.ts", "src/*.{c,h}"], "{globs}");
        assert_eq!(fixture.format_diagnostics(), "");
    }
}

#[test]
fn a_cursor_rule_becomes_the_component_that_loads_under_the_same_condition() {
    let fixture = Fixture::new(&[
        (".cursor/rules/always.mdc", "---\nglobs: *.ts\nalwaysApply: true\n---\nAlways."),
        (".cursor/rules/db/chosen.mdc", "---\ndescription: Use for SQL\nglobs:\n---\nChosen."),
        (".cursor/rules/manual.mdc", "---\nalwaysApply: false\n---\nManual."),
        (".cursorrules", "Legacy."),
    ]);
    assert_eq!(
        fixture.list_names(),
        ["command:manual", "instruction:always", "instruction:team", "skill:db-chosen"]
    );
    let unscoped_body = fixture.get_component("instruction:always").body;
    assert!(matches!(unscoped_body, Body::Instruction(rule) if rule.applies_to.is_empty()));
    assert_eq!(
        read_file(&fixture.get_component("skill:db-chosen"), "SKILL.md"),
        "---\nname: db-chosen\ndescription: \"Use for SQL\"\n---\nChosen.\n"
    );
}

#[test]
fn a_plugin_has_rules_only_if_it_lists_them() {
    let fixture =
        Fixture::new(&[(".cursor-plugin/plugin.json", r#"{"name": "p"}"#), ("rules/a.md", "A")]);
    assert!(!fixture.list_names().contains(&"instruction:a".to_owned()));
    fixture.write(".cursor-plugin/plugin.json", r#"{"name": "p", "rules": "./rules/"}"#);
    assert!(fixture.list_names().contains(&"instruction:a".to_owned()));
}

#[test]
fn hook_modules_do_not_invalidate_a_plugin() {
    let hooks = r#"{"modules": ["./register.tsx"]}"#;
    let fixture = Fixture::new(&[("hooks/hooks.json", hooks)]).with_skills(&["skills/a"]);
    assert!(
        fixture.assert_reports("`modules` is not supported").load().invalid_selectors.is_empty()
    );
}
