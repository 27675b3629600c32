//! Tests how each kind of component is parsed and which permissions it requires.

use providerctl_package::{Body, Permission::*, Piece, Span, Transport, Variable};

use crate::Fixture;

fn parse_spans(text: &str) -> Vec<Span> {
    let component = Fixture::new(&[("commands/c.md", text)]).get_component("command:c");
    let Body::Command(command) = component.body else { unreachable!() };
    command.prompt.0
}

fn new_literal(text: &str) -> Span {
    Span::Literal(text.to_owned())
}

#[test]
fn a_command_is_split_as_claude_code_reads_it() {
    assert_eq!(
        parse_spans(
            "Fix $0 of $ARGUMENTS[1] in @src/a.rs, given !`git diff $ARGUMENTS`: $ARGUMENTS"
        ),
        [
            new_literal("Fix "),
            Span::Argument(0),
            new_literal(" of "),
            Span::Argument(1),
            new_literal(" in "),
            Span::File("src/a.rs".into()),
            new_literal(", given "),
            Span::Shell("git diff $ARGUMENTS".into()),
            new_literal(": "),
            Span::Arguments,
        ]
    );
    assert_eq!(parse_spans("```!\nls\n```"), [Span::Shell("ls".into())]);
    let plain_text = "no!`id` \\!`id` !{id} {{args}} $100 $HOME me@a.org `@a.rs` @param @scope/pkg";
    assert_eq!(parse_spans(plain_text), [new_literal(plain_text)]);
    assert_eq!(parse_spans("costs \\$5.00"), [new_literal("costs $5.00")]);
}

#[test]
fn crlf_and_byte_order_mark_do_not_change_the_package() {
    let files = [
        ("agents/a.md", "---\nname: a\ndescription: d\ntools: Read, Grep\n---\n\nOne\nTwo\n"),
        ("commands/c.md", "---\nargument-hint: [file]\n---\nOne\n$ARGUMENTS\n"),
        ("instructions/i.md", "One\nTwo\n"),
        (".mcp.json", "{\n\"s\": {\"command\": \"srv\"}\n}\n"),
    ];
    let windows_fixture = Fixture::new(&[]);
    files.iter().for_each(|(path, text)| {
        windows_fixture.write(path, format!("\u{feff}{}", text.replace('\n', "\r\n")))
    });
    assert_eq!(windows_fixture.load(), Fixture::new(&files).load());
}

#[test]
fn permissions_are_derived_from_the_content() {
    let fixture = Fixture::new(&[
        ("skills/runs/SKILL.md", "---\nname: runs\ndescription: d\n---\n!`date`"),
        ("skills/approves/SKILL.md", "---\nname: approves\ndescription: d\nallowed-tools:\n- Bash(echo a: b)\n---\n"),
        ("skills/hooked/SKILL.md", "---\nname: hooked\ndescription: d\nhooks:\n  Stop: [{hooks: [{command: x}]}]\n---\n"),
        ("commands/reads.md", "---\nallowed-tools: Read Grep\n---\nLook"),
        ("agents/builder.md", "---\ndescription: d\ntools: Bash\n---\n!`id`"),
        ("hooks/hooks.json", r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "x"}]}]}}"#),
        (".mcp.json", r#"{"local": {"command": "srv", "args": ["${HOME}"]},
            "remote": {"type": "http", "url": "https://example.com", "headers": {"Key": "${KEY}"}}}"#),
    ])
    .with_skills(&["skills/quiet"]);
    let list_permissions =
        |name| Vec::from_iter(fixture.get_component(name).compute_required_permissions());
    for name in ["skill:quiet", "command:reads", "agent:builder"] {
        assert_eq!(list_permissions(name), [], "{name}");
    }
    for name in ["skill:runs", "skill:approves", "skill:hooked", "hook:team"] {
        assert_eq!(list_permissions(name), [ShellExecute], "{name}");
    }
    assert_eq!(list_permissions("mcp:local"), [McpStart]);
    assert_eq!(list_permissions("mcp:remote"), [NetworkAccess, CredentialsRead]);
}

#[test]
fn a_setting_requires_the_shell_unless_known_to_execute_nothing() {
    for (json, executes) in [
        (r#"{"model": "opus", "permissions": {"deny": ["Bash"], "allow": ["Read"]}}"#, false),
        (r#"{"permissions": {"allow": ["Bash(make *)"]}}"#, true),
        (r#"{"permissions": {"defaultMode": "bypassPermissions"}}"#, true),
        (r#"{"statusLine": {"type": "command", "command": "x"}}"#, true),
        (r#"{"env": {"NODE_OPTIONS": "--require x"}}"#, true),
    ] {
        let setting = Fixture::new(&[("settings.json", json)]).get_component("setting:team");
        assert_eq!(
            setting.compute_required_permissions().contains(&ShellExecute),
            executes,
            "{json}"
        );
    }
}

#[test]
fn hooks_and_permission_mode_are_dropped_from_an_agent() {
    let text = "---\ndescription: d\ncolor: red\npermissionMode: bypassPermissions\nhooks: {Stop: []}\n---\nP";
    let fixture = Fixture::new(&[("agents/a.md", text)]);
    let Body::Agent(agent) = fixture.get_component("agent:a").body else { unreachable!() };
    assert_eq!(agent.native.unwrap().fields, [("color".to_owned(), "\"red\"".to_owned())]);
    fixture
        .assert_reports("a.md:5:1: `hooks` is not supported")
        .assert_reports("`permissionMode` is not supported");
}

#[test]
fn secrets_in_arguments_and_with_empty_defaults_stay_references() {
    let json = r#"{"mcpServers": {"s": {"command": "srv", "args": ["T=${TOKEN}", "${OPT:-}", "$PLAIN ${not valid}"]}}}"#;
    let Body::Mcp(server) = Fixture::new(&[(".mcp.json", json)]).get_component("mcp:s").body else {
        unreachable!()
    };
    let Transport::Stdio { args, .. } = server.transport else { unreachable!() };
    assert_eq!(
        args[0].0,
        [Piece::Literal("T=".into()), Piece::Variable(Variable::secret("TOKEN"))]
    );
    assert_eq!(
        args[1].0,
        [Piece::Variable(Variable { default: Some(String::new()), ..Variable::secret("OPT") })]
    );
    assert_eq!(args[2].0, [Piece::Literal("$PLAIN ${not valid}".into())]);
}

#[test]
fn an_invalid_server_is_reported_with_its_position_and_other_servers_load() {
    let json = "{\n \"good\": {\"command\": \"srv\", \"oauth\": {}},\n \"socket\": {\"type\": \"ws\"},\n \"typo\": {\"command\": \"x\", \"args\": \"-v\"}\n}";
    let fixture = Fixture::new(&[(".mcp.json", json)]);
    assert_eq!(fixture.list_names(), ["mcp:good"]);
    fixture
        .assert_reports(".mcp.json:3:13: the transport `ws`")
        .assert_reports(":4:27: expected a list in `args`")
        .assert_reports("`oauth` is not supported");

    Fixture::new(&[(".mcp.json", "{\n// note\n'a': 1}")])
        .assert_rejected(".mcp.json:3:1: invalid JSON");
    Fixture::new(&[(".mcp.json", r#"{"a": {}, "a": {}}"#)])
        .assert_rejected("the key `a` occurs twice");
}

#[test]
fn copilot_files_are_parsed_with_copilot_syntax() {
    let agent = "---\nname: C# Expert\ndescription: d\ntools: ['search/codebase', 'edit/editFiles', 'github/*', 'problems']\n\
        mcp-servers:\n  docs:\n    type: http\n    url: https://example.com\n    headers: {Key: '${{ secrets.DOCS }}'}\n---\nP";
    let fixture = Fixture::new(&[
        ("agents/CSharpExpert.agent.md", agent),
        (
            "instructions/ts.instructions.md",
            "---\napplyTo: '**/*.{ts,tsx}, docs/**'\n---\nBe strict",
        ),
    ]);
    let Body::Agent(agent) = fixture.get_component("agent:csharpexpert").body else {
        unreachable!()
    };
    let tools: Vec<_> = agent.tools.unwrap().into_iter().map(|tool| tool.name).collect();
    assert_eq!(tools, ["Read", "Grep", "Glob", "Edit", "Write", "mcp__github", "problems"]);
    assert!(
        fixture.get_component("mcp:docs").compute_required_permissions().contains(&CredentialsRead)
    );
    let Body::Instruction(rule) = fixture.get_component("instruction:ts").body else {
        unreachable!()
    };
    assert_eq!(rule.applies_to, ["**/*.{ts,tsx}", "docs/**"]);
}
