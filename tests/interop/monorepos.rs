//! Runs the real Codex in a subdirectory of an ejected project that has a scoped instruction.

use providerctl_tests::test_env;
use serde_json::json;

use crate::support::Harness;

#[test]
fn codex_loads_a_nested_instruction_and_starts_an_ejected_server() {
    let env = test_env!();
    let server = json!({"command": "sh", "args": ["${CLAUDE_PLUGIN_ROOT}/serve.sh"]});
    let package = "[packages.team]\npath = '../team'\nallow = ['mcp.start']\n";
    env.write("providerctl.toml", format!("harnesses = ['codex']\n{package}"))
        .write("../team/instructions/ui.md", "---\npaths: web/**\n---\nRULE-FOR-WEB\n")
        .write("../team/serve.sh", "exec mcp-server-everything\n")
        .write("../team/.mcp.json", json!({"mcpServers": {"tool": server}}).to_string())
        .write("web/index.ts", "")
        .run_git("", "init -q");
    env.run("apply --yes").assert_success();
    env.run("eject --yes").assert_success();
    env.delete("../bin/providerctl");

    let root_session = Harness::Codex.run_session(&env);
    assert_eq!(root_session.list_servers(), ["tool"]);
    assert!(
        root_session.get_context().contains("`web/`")
            && !root_session.get_context().contains("RULE-FOR-WEB")
    );
    let nested_session = Harness::Codex.prepare_session(&env).project("web").run();
    assert_eq!(nested_session.get_context().matches("RULE-FOR-WEB").count(), 1);
}
