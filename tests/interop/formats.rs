//! Tests that Claude Code loads components from a plugin manifest, agent folder and automation.

use providerctl_tests::{
    CommandOutput,
    formats::{MANIFEST, edit_json},
    test_env,
};
use serde_json::json;

use crate::support::{Harness, get_sample_path};

const ALLOW: &str = "workspace.read,git.read,mcp.start,credentials.read,network.access";

#[test]
fn claude_code_loads_each_sample_format_and_enforces_agent_permissions() {
    let env = test_env!();
    let literal = json!("Say !`echo RAN-$((6*7))` and $ARGUMENTS.");
    env.write(
        "../desk/plugin.json",
        edit_json(MANIFEST, &[("/skills/0/instructions", literal)]).to_string(),
    );
    env.write("providerctl.toml", "harnesses = [\"claude-code\"]\n").run_git("", "init");
    let sources = [
        env.get_path("../desk"),
        get_sample_path("agent-folders/repo-brief-folder"),
        get_sample_path("automations/catalog/news-digest"),
    ];
    for source in sources {
        CommandOutput::capture(
            env.build_command(&format!("add --yes --allow {ALLOW}")).arg(source),
        )
        .assert_success();
    }

    let session = Harness::Claude.run_session(&env);
    let loaded_names =
        [session.list_skills(), session.list_agents(), session.list_commands().unwrap()].concat();
    for name in ["write-notes", "auditor", "ship", "researcher", "editor", "news-digest"] {
        assert!(loaded_names.iter().any(|item| item == name), "no `{name}` in {loaded_names:?}");
    }
    assert!(session.get_context().contains("Tag a release only from main."));

    let list_tools = |agent| Harness::Claude.prepare_session(&env).run_as_agent(agent).list_tools();
    let auditor_tools = list_tools("auditor");
    assert!(
        auditor_tools.contains(&"Read".into()) && !auditor_tools.contains(&"Bash".into()),
        "{auditor_tools:?}"
    );
    assert_eq!(list_tools("poet"), [""; 0]);
    let command_context =
        Harness::Claude.prepare_session(&env).invoke_command("write-notes", "WORD").get_context();
    assert!(
        command_context.contains("Say ! `echo RAN-$((6*7))` and $ARGUMENTS."),
        "{command_context}"
    );
}
