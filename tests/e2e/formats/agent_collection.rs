//! Tests of collections that keep their agents in one directory for each topic.

use providerctl_tests::{TestEnv, format_skill};

use super::create_project;

fn write_collection(env: &TestEnv) {
    for (path, name) in [
        ("design/design-critic.md", "Design Critic"),
        ("games/unity/builder.md", "Builder"),
        ("examples/sample.md", "Sample"),
    ] {
        let text = format!("---\nname: {name}\ndescription: Helps\n---\nHelp.\n");
        env.write(&format!("../team/{path}"), text);
    }
    env.write("../team/design/guide.md", "---\ntitle: Guide\ndescription: Explains\n---\nRead.\n");
}

fn list_agents(env: &TestEnv) -> Vec<String> {
    let files = env.get_path(".claude/agents").read_dir().into_iter().flatten();
    let mut names: Vec<_> =
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn files_with_a_name_and_a_description_are_agents() {
    for (source, expected) in [
        ("../team", &["builder.md", "design-critic.md"][..]),
        ("../team/design", &["design-critic.md"]),
        ("../team/games/unity/builder.md", &["builder.md"]),
    ] {
        let env = create_project("'claude-code'");
        write_collection(&env);
        env.run(&format!("add {source} --yes")).assert_success();
        assert_eq!(list_agents(&env), expected, "{source}");
    }
}

#[test]
fn a_sibling_file_that_is_not_an_agent_is_reported() {
    let env = create_project("'claude-code'");
    write_collection(&env);
    env.run("add ../team --yes").assert_success().assert_contains("`description`: guide.md");
}

#[test]
fn a_codex_agent_keeps_its_restriction_and_gets_no_further_config() {
    let env = create_project("'claude-code', 'codex'");
    for (name, mode) in [("reader", "read-only"), ("writer", "workspace-write")] {
        let text = format!(
            "name = '{name}'\ndescription = 'Helps'\nmodel = 'large'\nsandbox_mode = '{mode}'\n\
             developer_instructions = 'Help.'\n[mcp_servers.db]\ncommand = 'db'\n"
        );
        env.write(&format!("../team/categories/core/{name}.toml"), text);
    }
    env.run("add ../team --yes")
        .assert_success()
        .assert_contains("`mcp_servers` is not supported")
        .assert_not_contains("sandbox_mode");
    let format_expected = |name: &str, extra_line: &str| {
        format!(
            "name = \"{name}\"\ndescription = \"Helps\"\nmodel = \"large\"\n{extra_line}\
             developer_instructions = \"\"\"\nHelp.\n\"\"\"\n"
        )
    };
    let restriction = "sandbox_mode = \"read-only\"\n";
    assert_eq!(env.read(".codex/agents/reader.toml"), format_expected("reader", restriction));
    assert_eq!(env.read(".codex/agents/writer.toml"), format_expected("writer", ""));
    assert!(env.read(".claude/agents/reader.md").contains("tools:\n- Read\n- Grep\n- Glob\n"));
    assert!(!env.read(".claude/agents/writer.md").contains("tools"));
}

#[test]
fn a_package_with_any_other_component_is_not_searched_for_agents() {
    let env = create_project("'claude-code'");
    write_collection(&env);
    env.write("../team/skills/pdf/SKILL.md", format_skill("pdf", "Read."));
    env.run("add ../team --yes").assert_success();
    assert_eq!(list_agents(&env), [""; 0]);
}
