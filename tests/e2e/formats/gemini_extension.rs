//! Tests that a Gemini extension's `excludeTools` becomes guards.

use serde_json::json;

use super::create_project;

#[test]
fn excluded_tools_become_guards_that_block_only_what_they_name() {
    let env = create_project("'claude-code', 'gemini', 'opencode'");
    let excluded_tools = ["run_shell_command(rm -rf)", "write_file", "drop_table"];
    let manifest = json!({"name": "kit", "excludeTools": excluded_tools});
    env.write("../kit/gemini-extension.json", manifest.to_string());
    env.run("add ../kit --yes --allow shell.execute")
        .assert_success()
        .assert_contains("cannot block tool calls");
    assert!(env.read(".gemini/settings.json").contains("^(write_file)$"));
    let settings = env.read_json(".claude/settings.json");
    let guards = settings["hooks"]["PreToolUse"].as_array().unwrap();
    let find_guard = |matcher: &str| {
        &guards.iter().find(|guard| guard["matcher"] == matcher).unwrap()["hooks"][0]
    };
    assert_eq!(find_guard("Bash")["if"], "Bash(rm -rf*)");
    for (matcher, input, expected_status) in [
        ("Bash", "rm -rf $dir", 2),
        ("Bash", "echo $dir", 0),
        ("Write", "", 2),
        ("^(mcp__.+__)?drop_table$", "", 2),
    ] {
        let command = find_guard(matcher)["command"].as_str().unwrap();
        let script = format!("echo '{input}' | ({command})");
        let output = env.build_program_command("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(output.status.code(), Some(expected_status), "{script}");
    }
}
