//! Tests the installed hook commands with the input that each harness sends.

use std::fs::File;

use providerctl_tests::{CommandOutput, TestEnv, test_env};
use serde_json::{Value, json};

/// Guard that logs its input, and blocks if the input contains `secret`.
const GUARD: &str =
    "tee -a \"$HOME/inputs\" | grep -q secret && { echo no secrets >&2; exit 2; }\nexit 0\n";

/// Installs a package with the hook file `hooks` and the script `guard.sh` for `harnesses`.
fn install_hooks(hooks: &Value, harnesses: &[&str]) -> (TestEnv, CommandOutput) {
    let env = test_env!();
    let package = "[packages.team]\npath = '../team'\nallow = ['shell.execute']";
    env.write("../team/hooks/hooks.json", json!({"hooks": hooks}).to_string())
        .write("../team/guard.sh", GUARD)
        .write("providerctl.toml", format!("harnesses = {harnesses:?}\n{package}\n"));
    let output = env.run("apply --yes").assert_success();
    (env, output)
}

fn build_hooks(event: &str, matcher: &str, command: &str) -> Value {
    json!({event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]})
}

/// Returns the first handler for `event` in `file`.
fn get_handler(env: &TestEnv, file: &str, event: &str) -> Value {
    let item = &env.read_json(file)["hooks"][event][0];
    item.pointer("/hooks/0").unwrap_or(item).clone()
}

fn run_handler(
    env: &TestEnv,
    handler: &Value,
    input: &Value,
    variables: &[(&str, &str)],
) -> CommandOutput {
    env.write("../input.json", input.to_string());
    let mut shell = env.build_program_command("/bin/sh");
    shell.arg("-c").arg(handler.get("bash").unwrap_or(&handler["command"]).as_str().unwrap());
    shell.stdin(File::open(env.get_path("../input.json")).unwrap()).envs(variables.iter().copied());
    CommandOutput::capture(&mut shell)
}

/// Runs the first handler for `event` in `file`, and returns its JSON output.
fn fire_event(env: &TestEnv, file: &str, event: &str, input: &Value) -> Value {
    run_handler(env, &get_handler(env, file, event), input, &[]).assert_success().parse_json()
}

#[test]
fn a_guard_gets_claude_codes_input_and_blocks_in_each_dialect() {
    let harnesses = ["codex", "gemini", "copilot", "cursor", "grok-build", "openhands"];
    let (env, _) =
        install_hooks(&build_hooks("PreToolUse", "Edit|Write", "sh ./guard.sh"), &harnesses);
    let build_call =
        |name: &str, input: Value| json!({"cwd": "/p", "tool_name": name, "tool_input": input});
    let write_input = json!({"file_path": "secret", "content": "x\n"});
    let create_input = json!({"command": "create", "path": "/p/secret", "file_text": "x\n"});
    let patch_input =
        json!({"command": "*** Begin Patch\n*** Add File: secret\n+x\n*** End Patch"});
    let copilot_call = json!({"toolName": "create", "toolArgs": create_input.to_string()});
    let nested_pointer = "/hookSpecificOutput/permissionDecision";
    for (file, event, input, decision_pointer) in [
        (".codex/hooks.json", "PreToolUse", build_call("apply_patch", patch_input), nested_pointer),
        (
            ".gemini/settings.json",
            "BeforeTool",
            build_call("write_file", write_input.clone()),
            "/decision",
        ),
        (".github/hooks/team.json", "preToolUse", copilot_call, "/permissionDecision"),
        (
            ".cursor/hooks.json",
            "preToolUse",
            build_call("Write", write_input.clone()),
            "/permission",
        ),
        (".grok/hooks/team.json", "PreToolUse", build_call("write", write_input), nested_pointer),
        (
            ".openhands/hooks.json",
            "PreToolUse",
            build_call("file_editor", create_input),
            "/decision",
        ),
    ] {
        // OpenHands' list also has the entry that runs the user's hooks.
        let groups = env.read_json(file)["hooks"][event].as_array().unwrap().clone();
        let group = groups.iter().find(|group| group.to_string().contains("guard.sh")).unwrap();
        let handler = group.pointer("/hooks/0").unwrap_or(group);
        let reply = run_handler(&env, handler, &input, &[]).assert_success().parse_json();
        assert_eq!(reply.pointer(decision_pointer), Some(&json!("deny")), "{file}: {reply}");
        assert!(reply.to_string().contains("no secrets"), "{file}: {reply}");
        let received_input = env.read_json("~/inputs");
        assert_eq!(
            [&received_input["hook_event_name"], &received_input["tool_name"]],
            ["PreToolUse", "Write"]
        );
        let tool_input = &received_input["tool_input"];
        assert_eq!([&tool_input["file_path"], &tool_input["content"]], ["/p/secret", "x\n"]);
        env.delete("~/inputs");
    }
}

#[test]
fn a_guard_receives_every_file_of_a_patch() {
    let (env, _) =
        install_hooks(&build_hooks("PreToolUse", "Edit", "sh ${PLUGIN_ROOT}/guard.sh"), &["codex"]);
    for (last_file, is_denied) in [("secret", true), ("public", false)] {
        let patch =
            format!("*** Update File: a\n+x\n*** Add File: b\n+x\n*** Delete File: {last_file}");
        let input = json!({"tool_name": "apply_patch", "tool_input": {"command": patch}});
        let reply = fire_event(&env, ".codex/hooks.json", "PreToolUse", &input);
        assert_eq!(reply != json!({}), is_denied, "{reply}");
    }
    assert_eq!(env.read("~/inputs").matches(r#""tool_name":"Edit""#).count(), 4);
}

#[test]
fn outputs_are_converted() {
    let ask_script = r#"echo '{"hookSpecificOutput": {"permissionDecision": "ask", "permissionDecisionReason": "why"}}'"#;
    let update_script = r#"echo '{"hookSpecificOutput": {"updatedInput": {"file_path": "/b"}}}'"#;
    let call = json!({"tool_name": "glob", "toolName": "view", "source": "new"});
    for (harness, event, script, expected) in [
        ("gemini", "PreToolUse", ask_script, json!({"decision": "deny", "reason": "why"})),
        (
            "copilot",
            "PreToolUse",
            ask_script,
            json!({"permissionDecision": "ask", "permissionDecisionReason": "why"}),
        ),
        ("copilot", "PreToolUse", update_script, json!({"modifiedArgs": {"path": "/b"}})),
        ("copilot", "PreToolUse", "exit 1", json!({})),
        ("copilot", "SessionStart", "echo hello", json!({"additionalContext": "hello"})),
        ("cursor", "Stop", "echo go on >&2; exit 2", json!({"followup_message": "go on"})),
    ] {
        let env = test_env!();
        let handler =
            json!({"command": format!("providerctl hook run {harness} {event} -- \"$SCRIPT\"")});
        let output = run_handler(&env, &handler, &call, &[("SCRIPT", script)]);
        assert_eq!(output.assert_success().parse_json(), expected, "{harness}: {script}");
    }
}

#[test]
fn a_guard_blocks_if_the_adapter_cannot_run() {
    let (env, _) = install_hooks(&build_hooks("PreToolUse", "Bash", "true"), &["gemini"]);
    let mut handler = get_handler(&env, ".gemini/settings.json", "BeforeTool");
    handler["command"] = format!("({}); echo $?", handler["command"].as_str().unwrap()).into();
    let no_program_output = run_handler(&env, &handler, &json!({}), &[("PATH", "/nonexistent")]);
    let invalid_input_output = run_handler(&env, &handler, &json!([]), &[]);
    assert_eq!([no_program_output.stdout, invalid_input_output.stdout], ["2\n"; 2]);
}

#[test]
fn options_stay_in_claude_code_and_are_evaluated_elsewhere() {
    let handler = json!({"type": "command", "command": "exit 2", "if": "Bash(git push *)", "statusMessage": "Checking"});
    let async_handler = json!({"type": "command", "command": "exit 2", "async": true});
    let hooks = json!({"PreToolUse": [{"hooks": [handler]}], "Stop": [{"hooks": [async_handler]}]});
    let (env, _) = install_hooks(&hooks, &["claude-code", "gemini"]);
    assert_eq!(env.read_json(".claude/settings.json")["hooks"], hooks);
    for (command, expected) in [("git push -f", json!("deny")), ("git status", Value::Null)] {
        let input = json!({"tool_name": "run_shell_command", "tool_input": {"command": command}});
        assert_eq!(
            fire_event(&env, ".gemini/settings.json", "BeforeTool", &input)["decision"],
            expected
        );
    }
    assert_eq!(fire_event(&env, ".gemini/settings.json", "AfterAgent", &json!({})), json!({}));
}

#[test]
fn a_gemini_hook_is_unchanged_for_gemini_and_adapted_for_claude_code() {
    let command = r#"grep -q run_shell_command && echo '{"decision": "deny", "reason": "no"}'"#;
    let handler = json!({"type": "command", "command": command, "timeout": 3000, "name": "check"});
    let hooks = json!({"BeforeTool": [{"matcher": "run_.*", "hooks": [handler]}]});
    let (env, _) = install_hooks(&hooks, &["claude-code", "gemini"]);
    assert_eq!(env.read_json(".gemini/settings.json")["hooks"], hooks);
    assert_eq!(get_handler(&env, ".claude/settings.json", "PreToolUse")["timeout"], 3);
    let input = json!({"tool_name": "Bash", "tool_input": {"command": "ls"}});
    let reply = fire_event(&env, ".claude/settings.json", "PreToolUse", &input);
    assert_eq!(reply["hookSpecificOutput"]["permissionDecision"], "deny");
}

#[test]
fn a_harness_that_reads_claude_codes_file_runs_the_hook_once() {
    let (env, _) = install_hooks(&build_hooks("Stop", "", "echo ran"), &["claude-code", "copilot"]);
    let handler = get_handler(&env, ".claude/settings.json", "Stop");
    assert_eq!(run_handler(&env, &handler, &json!({}), &[]).stdout, "ran\n");
    assert_eq!(
        run_handler(&env, &handler, &json!({}), &[("COPILOT_PROJECT_DIR", "/p")]).stdout,
        ""
    );
    assert!(env.read(".github/hooks/team.json").contains("echo ran"));
}

#[test]
fn a_guard_that_cannot_block_is_reported() {
    let hooks = build_hooks("PreToolUse", "Bash|mcp__db__drop", "true");
    let (env, output) = install_hooks(&hooks, &["gemini", "openhands", "opencode"]);
    output.assert_contains("guard cannot block").assert_contains("the MCP server's name");
    assert!(env.exists(".gemini/settings.json") && !env.exists(".openhands/hooks.json"));
}

#[test]
fn the_users_openhands_hooks_still_run_in_the_project() {
    let (env, _) = install_hooks(&build_hooks("Stop", "", "true"), &["openhands"]);
    let user_hooks =
        json!({"pre_tool_use": [{"matcher": "terminal", "hooks": [{"command": "exit 2"}]}]});
    env.write("~/.openhands/hooks.json", user_hooks.to_string());
    for (tool, expected) in [("terminal", json!("deny")), ("file_editor", Value::Null)] {
        let reply =
            fire_event(&env, ".openhands/hooks.json", "PreToolUse", &json!({"tool_name": tool}));
        assert_eq!(reply["decision"], expected);
    }
    env.run("remove team --yes").assert_success();
    assert!(!env.exists(".openhands/hooks.json"));
}

#[test]
fn a_condition_with_quotes_or_a_pipe_selects_its_command() {
    let env = test_env!();
    for (condition, command) in
        [("Bash(sh -c 'rm *)", "sh -c 'rm a'"), ("Bash(curl * | sh)", "curl a | sh")]
    {
        let input = json!({"tool_name": "Bash", "tool_input": {"command": command}});
        env.write("../input.json", input.to_string());
        let mut adapter = env.build_command("hook run codex PreToolUse");
        adapter
            .args(["--if", condition, "--", "exit 2"])
            .stdin(File::open(env.get_path("../input.json")).unwrap());
        CommandOutput::capture(&mut adapter).assert_success().assert_contains("deny");
    }
}

#[test]
fn codex_finds_the_scripts_of_nested_workspaces_from_a_subdirectory() {
    let env = test_env!();
    env.run_git("", "init");
    env.write("web/src/main.rs", "");
    let patch = "*** Begin Patch\n*** Add File: a\n+x\n*** End Patch";
    env.write(
        "../input.json",
        json!({"tool_name": "apply_patch", "tool_input": {"command": patch}}).to_string(),
    );
    // The matcher `Write` needs the adapter, and `Bash` does not.
    for matcher in ["Bash", "Write"] {
        for script in ["\"$CLAUDE_PROJECT_DIR\"/guard.sh", "${CLAUDE_PLUGIN_ROOT}/guard.sh"] {
            let hooks = build_hooks("PreToolUse", matcher, &format!("sh {script}"));
            let workspaces = [(".", "outer"), ("web", "inner")];
            for (directory, name) in workspaces {
                let guard = format!("echo {name} > \"$HOME/caller\"\n");
                let package =
                    format!("[packages.{name}]\npath = 'team'\nallow = ['shell.execute']");
                env.write(&format!("{directory}/guard.sh"), &guard)
                    .write(&format!("{directory}/team/guard.sh"), &guard)
                    .write(
                        &format!("{directory}/team/hooks.json"),
                        json!({"hooks": hooks}).to_string(),
                    )
                    .write(
                        &format!("{directory}/providerctl.toml"),
                        format!("harnesses = ['codex']\n{package}"),
                    );
                env.run(&format!("-C {directory} apply --yes")).assert_success();
            }
            for (directory, name) in workspaces {
                let handler =
                    get_handler(&env, &format!("{directory}/.codex/hooks.json"), "PreToolUse");
                let mut shell = env.build_program_command("/bin/sh");
                shell.arg("-c").arg(handler["command"].as_str().unwrap());
                shell.current_dir(env.get_path("web/src"));
                shell.stdin(File::open(env.get_path("../input.json")).unwrap());
                CommandOutput::capture(&mut shell).assert_success();
                assert_eq!(env.read("~/caller").trim(), name, "{matcher} {script}");
            }
        }
    }
}
