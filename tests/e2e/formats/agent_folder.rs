//! Tests of the agent folder format, including flows.

use providerctl_tests::{
    format_skill,
    formats::{AGENT, edit_json, format_agent_md, write_agent_folder},
    test_env,
};
use serde_json::{Value, json};

use super::create_project;

fn build_subagent(name: &str) -> String {
    format_agent_md(&json!({ "name": name, "description": "Helps." }), "")
}

#[test]
fn subagent_files_keep_their_restrictions_in_every_format() {
    for (format, strict_exit_code) in [(json!(2), 1), (json!("agent-folder/4"), 0)] {
        let env = create_project("'claude-code'");
        let root = json!({"name": "desk", "description": "Helps.", "format": format, "engine": {}, "disallowedTools": ["bash"]});
        let server = json!({"type": "streamable-http", "url": "https://example.com/mcp"});
        let scout =
            json!({"description": "Looks.", "tools": "read, search_work", "mcpServers": {"a": {}}});
        let writer = json!({"name": "writer", "description": "Writes.", "mcpServers": {"b": {}}});
        env.write("../help/AGENT.md", format_agent_md(&root, "Help."))
            .write(
                "../help/mcp.json",
                json!({"mcpServers": {"a": server, "b": server}}).to_string(),
            )
            .write("../help/agents/scout.md", format_agent_md(&scout, "Look."))
            .write("../help/agents/other.md", format_agent_md(&writer, "Write."));
        env.run("validate --strict ../help").assert_exit_code(strict_exit_code);
        env.run("add ../help --yes --allow network.access").assert_success();
        for (name, expected) in [
            ("desk", "\ndisallowedTools:\n- Bash\n---"),
            ("scout", "\ntools:\n- Read\n- mcp__a\n---"),
            ("writer", "\ndisallowedTools:\n- mcp__a\n---"),
        ] {
            let text = env.read(&format!(".claude/agents/{name}.md"));
            assert!(text.contains(expected), "{text}");
        }
    }
}

#[test]
fn strict_validation_accepts_only_the_keys_of_the_declared_format() {
    let env = create_project("'claude-code'");
    for (key, value, first_format) in [
        ("engine", json!({}), 2),
        ("plugins", json!([]), 3),
        ("tools", json!(["read"]), 4),
        ("disallowedTools", json!(["bash"]), 4),
    ] {
        let validate_as_format = |format: u8, options: &str| {
            let root =
                json!({"name": "desk", "description": "Helps.", "format": format, key: value});
            env.write("../help/AGENT.md", format_agent_md(&root, "Help."))
                .run(&format!("validate {options} ../help"))
        };
        validate_as_format(first_format, "--strict").assert_success();
        validate_as_format(first_format - 1, "").assert_success();
        validate_as_format(first_format - 1, "--strict")
            .assert_exit_code(1)
            .assert_contains(&format!("unknown key `{key}` in the format"))
            .assert_contains(&format!("set `format: agent-folder/{first_format}`"));
    }
}

#[test]
fn an_agent_plugin_folder_installs_with_the_tools_that_its_plugins_list() {
    for marker in ["plugin.json", "environment.json"] {
        let env = create_project("'claude-code'");
        let plugins = json!([{"nylorun-sandbox": {"tools": ["read", "grep", "glob"]}}]);
        let root = json!({"name": "desk", "description": "Helps.", "plugins": plugins, "harness": {"toolSearch": true}});
        env.write("../help/AGENT.md", format_agent_md(&root, "Help."))
            .write("../help/agents/scout.md", build_subagent("scout"))
            .write(&format!("../help/{marker}"), r#"{"name": "desk"}"#);
        env.run("validate --strict ../help").assert_success();
        env.run("add ../help --yes").assert_success();
        for name in ["desk", "scout"] {
            let text = env.read(&format!(".claude/agents/{name}.md"));
            assert!(text.contains("\ndisallowedTools:\n- Write\n- Edit\n- Bash\n---"), "{text}");
        }
    }
}

#[test]
fn an_agent_folder_installs_its_agents_skills_and_servers() {
    let env = create_project("'claude-code', 'codex'");
    write_agent_folder(&env, "../help", &edit_json(AGENT, &[]));
    env.write("../help/instructions/10-last.md", "\n\nLast.\n")
        .write("../help/instructions/2-first.md", "\u{feff}First.\r\n");
    env.write("../help/instructions/3-empty.md", "\n")
        .write("../help/agents/scout/AGENT.md", build_subagent("scout") + "Look.");
    env.run("validate ../help")
        .assert_success()
        .assert_contains("`memory` is not supported")
        .assert_contains("not to `help.desk` alone");
    env.run("add ../help --yes --allow network.access")
        .assert_exit_code(1)
        .assert_contains("credentials.read");
    env.run("add ../help --yes --allow network.access,credentials.read").assert_success();

    assert!(env.read(".claude/agents/help-desk.md").contains("Be kind.\n\nFirst.\n\nLast."));
    assert!(env.read(".claude/agents/scout.md").contains("Look."));
    assert!(env.exists(".claude/skills/refund/SKILL.md"));
    let codex_config = env.read(".codex/config.toml");
    for line in ["\"TICKETS_TOKEN\"", "\"billing_api_key\"", "enabled_tools = [\"search\"]"] {
        assert!(codex_config.contains(line), "{line} in {codex_config}");
    }
}

#[test]
fn each_rule_of_an_agent_folder_is_reported() {
    let build_server =
        |url: &str, headers: Value| json!({ "type": "sse", "url": url, "headers": headers });
    let format_servers = |tickets: Value, other: Value| {
        json!({ "mcpServers": { "tickets": tickets, "other": other } }).to_string()
    };
    let format_with_server =
        |tickets: Value| format_servers(tickets, build_server("https://b.example", json!({})));
    let format_with_headers =
        |headers: Value| format_with_server(build_server("https://a.example", headers));
    let slot_headers = json!({ "X-Key": "${KEY}" });
    let format_with_edit = |edit: (&str, Value)| format_agent_md(&edit_json(AGENT, &[edit]), "");
    for (path, content, message) in [
        (
            "mcp.json",
            format_with_server(json!({ "type": "stdio", "command": "x" })),
            "`type` must be one of",
        ),
        (
            "mcp.json",
            format_with_server(build_server("https://a.example/${KEY}", json!({}))),
            "a slot cannot be in the URL",
        ),
        ("mcp.json", format_with_headers(json!({ "X-Key": "${KEY:-x}" })), "is malformed"),
        ("mcp.json", format_with_headers(json!({ "X-Key": "Bearer ${KEY}" })), "is malformed"),
        ("mcp.json", format_with_headers(json!({ "A": "${A}", "B": "${B}" })), "only one slot"),
        (
            "mcp.json",
            format_with_headers(json!({ "A": "${billing_api_key}" })),
            "would both be the variable",
        ),
        (
            "mcp.json",
            format_servers(
                build_server("https://a.example", slot_headers.clone()),
                build_server("https://b.example", slot_headers.clone()),
            ),
            "already bound",
        ),
        (
            "AGENT.md",
            format_with_edit(("/mcpServers/tickets/credential", json!("KEY"))),
            "`credential` is only for",
        ),
        ("AGENT.md", format_with_edit(("/skills/absent", json!({}))), "`skills` names `absent`"),
        ("AGENT.md", format_with_edit(("/format", json!("agent-folder/5"))), "`format` must be"),
        (
            "AGENT.md",
            format_with_edit(("/inputSchema", json!({}))),
            "not a flow cannot have `inputSchema`",
        ),
        (
            "AGENT.md",
            format_with_edit(("/outputSchema", json!("../x.schema.json"))),
            "escapes its directory",
        ),
        (
            "AGENT.md",
            "---\nname: &n a\ndescription: *n\n---\n".into(),
            "anchors and tags are not allowed",
        ),
        ("skills/refund/SKILL.md", format_skill("other", ""), "differs from its directory's"),
        (
            "plugins/pay/skills/refund/SKILL.md",
            format_skill("refund", ""),
            "the skill `refund` occurs twice",
        ),
        (
            "plugins/pay/plugin.json",
            r#"{"name": "pay", "$schema": "x"}"#.into(),
            "`$schema` must be",
        ),
        ("agents/scout/AGENT.md", build_subagent("spy"), "differs from its directory's"),
        ("agents/scout/runtime.json", "{}".into(), "a subagent cannot have `runtime.json`"),
        (
            "agents/scout/agents/deep/AGENT.md",
            build_subagent("deep"),
            "a subagent cannot have `agents`",
        ),
        (
            "tools/scout.json",
            r#"{"inputSchema": {}, "http": {"url": "https://a.example"}}"#.into(),
            "also the name of a tool",
        ),
        ("triggers/daily.md", "---\nsession: new\n---\n".into(), "exactly one of `schedule`"),
        ("instructions/notes.txt", String::new(), "only `.md` files belong"),
        ("instructions/big.md", "x".repeat((1 << 20) + 1), "over the limit of 1 MiB"),
        ("mcp.yaml", String::new(), "only as plain JSON"),
        ("node_modules/x/index.js", String::new(), "cannot contain `node_modules`"),
        ("skills/refund/skill.MD", String::new(), "only in letter case"),
        ("files/cafe\u{301}.txt", String::new(), "NFC"),
    ] {
        let env = test_env!();
        write_agent_folder(&env, "help", &edit_json(AGENT, &[]));
        env.write("help/agents/scout/AGENT.md", build_subagent("scout"))
            .write(&format!("help/{path}"), content);
        env.run("validate help").assert_exit_code(1).assert_contains(message);
    }
}

#[test]
fn a_flow_is_checked_and_its_stages_become_agents() {
    let env = test_env!();
    for name in ["inner", "worker", "idle"] {
        env.write(&format!("flow/agents/{name}/AGENT.md"), build_subagent(name));
    }
    env.write("flow/AGENT.md", build_subagent("outer"))
        .write("flow/flow.json", r#"{"chain": [{"agent": "inner"}]}"#);
    let validate_with_verifier = |node: Value| {
        env.write(
            "flow/agents/inner/flow.json",
            json!({ "loop": { "run": { "agent": "worker" }, "verify": node, "max": 2 } })
                .to_string(),
        );
        env.run("validate flow")
    };
    validate_with_verifier(json!({ "agent": "worker" }))
        .assert_success()
        .assert_contains("2 agents")
        .assert_contains("the agent `idle` is unused")
        .assert_contains("control flow is not supported");
    validate_with_verifier(json!({ "agent": "ghost" }))
        .assert_exit_code(1)
        .assert_contains("unknown stage `ghost`");
    validate_with_verifier(json!({ "agent": "inner" }))
        .assert_exit_code(1)
        .assert_contains("a cycle: inner -> inner");
    validate_with_verifier(json!({ "agent": "worker", "tool": "x" }))
        .assert_exit_code(1)
        .assert_contains("exactly one of");
    env.write(
        "flow/tools/spare.json",
        r#"{"inputSchema": {}, "http": {"url": "https://a.example"}}"#,
    );
    env.write("flow/AGENT.md", build_subagent("outer") + "Text.");
    validate_with_verifier(json!({ "agent": "idle" }))
        .assert_exit_code(1)
        .assert_contains("the tool `spare` is unused")
        .assert_contains("a flow cannot have text");
}

#[test]
fn a_plugin_list_and_unknown_keys_are_accepted() {
    let env = test_env!();
    let plugins = ("/plugins", json!(["nylorun-files", "pay"]));
    write_agent_folder(
        &env,
        "help",
        &edit_json(AGENT, &[("/name", json!("help")), ("/format", json!(3)), plugins]),
    );
    env.write("help/plugins/pay/plugin.json", r#"{"name": "pay"}"#);
    env.run("validate --strict help")
        .assert_success()
        .assert_contains("the plugin `nylorun-files` is not installed")
        .assert_not_contains("the plugin `pay`");

    write_agent_folder(
        &env,
        "help",
        &edit_json(AGENT, &[("/name", json!("help")), ("/color", json!("red"))]),
    );
    env.run("validate help").assert_success().assert_contains("unknown key `color`");
    env.run("validate --strict help").assert_exit_code(1);
}
