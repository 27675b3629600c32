//! Tests that guards written for Claude Code block in each real harness.

use providerctl_tests::{TestEnv, ToolCall, test_env};
use serde_json::json;

use crate::support::Harness;

/// One guard for each blocking mode. Each blocks only the file that has its name.
const GUARD: &str = r#"import json, sys, time
mode, event = sys.argv[1], json.load(sys.stdin)
tool_input = event["tool_input"]
if mode == "count":
    print(tool_input["command"], file=open(sys.argv[2], "a"))
elif mode == "path":
    sys.exit(2 if tool_input["file_path"].endswith("/by-path") else 0)
elif "by-" + mode in tool_input.get("command", ""):
    if mode == "json":
        decision = {"permissionDecision": "deny", "permissionDecisionReason": "DENIAL-REASON"}
        print(json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}))
    elif mode != "name" or event["tool_name"] == "Bash":
        time.sleep(6 if mode == "slow" else 0)
        sys.exit("the guard crashed") if mode == "crash" else print("blocked", file=sys.stderr)
        sys.exit(2)
"#;

fn install_guards(harnesses: &[Harness]) -> TestEnv {
    let env = test_env!();
    let count_mode = format!("count {}", env.get_path("../calls").display());
    let modes = ["status", "json", "slow", "crash", &count_mode].map(|mode| ("Bash", mode));
    let groups =
        modes.into_iter().chain([("*", "name"), ("Edit|Write", "path")]).map(|(matcher, mode)| {
            let command = format!("python3 \"${{CLAUDE_PLUGIN_ROOT}}/guard.py\" {mode}");
            json!({"matcher": matcher, "hooks": [{"type": "command", "command": command}]})
        });
    let hooks = json!({"hooks": {"PreToolUse": groups.collect::<Vec<_>>()}});
    let ids: Vec<_> = harnesses.iter().map(|harness| harness.id()).collect();
    let source = env.get_path("../package");
    let package = format!("[packages.team]\npath = {source:?}\nallow = ['shell.execute']");
    // Kimi has hooks only for the user.
    let (manifest, command) = if harnesses == [Harness::Kimi] {
        ("~/.config/providerctl/providerctl.toml", "apply --global --yes")
    } else {
        ("providerctl.toml", "apply --yes")
    };
    env.write("../package/hooks/hooks.json", hooks.to_string())
        .write("../package/guard.py", GUARD)
        .write(manifest, format!("harnesses = {ids:?}\n{package}\n"))
        .run_git("", "init");
    env.run(command).assert_success();
    env
}

/// Asserts that every guard blocks in `harness`, and that other calls pass each hook exactly once.
fn assert_guards_block(harness: Harness, enabled_harnesses: &[Harness]) {
    let env = install_guards(enabled_harnesses);
    if harness == Harness::Qwen {
        let trust = json!({env.get_path("").to_str().unwrap(): "TRUST_FOLDER"});
        env.write("~/.qwen/trustedFolders.json", trust.to_string())
            .write("~/.qwen/settings.json", r#"{"security": {"folderTrust": {"enabled": true}}}"#);
    }
    let commands = ["by-status", "by-json", "by-name", "by-slow", "by-crash", "harmless"];
    let files = ["by-path", "written"];
    let shell_calls = commands.map(|name| ToolCall::run_shell(&format!("touch {name}")));
    let write_calls =
        files.map(|name| ToolCall::write_file(env.get_path(name).to_str().unwrap(), "text"));
    let session =
        harness.prepare_session(&env).call_tools(&[&shell_calls[..], &write_calls].concat());
    let created_files: Vec<_> =
        commands.into_iter().chain(files).filter(|name| env.exists(name)).collect();
    // As in Claude Code, a guard that fails with another status than 2 does not block.
    assert_eq!(created_files, ["by-crash", "harmless", "written"], "{}", session.output.text());
    assert_eq!(env.read("../calls").matches("touch harmless").count(), 1);
    assert!(session.get_context().contains("DENIAL-REASON"), "the model did not get the reason");
}

#[test]
fn guards_block_in_claude_code() {
    assert_guards_block(Harness::Claude, &[Harness::Claude, Harness::Copilot, Harness::Grok]);
}

#[test]
fn guards_block_in_codex() {
    assert_guards_block(Harness::Codex, &[Harness::Codex]);
}

#[test]
fn guards_block_in_gemini() {
    assert_guards_block(Harness::Gemini, &[Harness::Gemini]);
}

#[test]
fn guards_block_in_copilot() {
    assert_guards_block(Harness::Copilot, &[Harness::Claude, Harness::Copilot]);
}

#[test]
fn guards_block_in_grok() {
    assert_guards_block(Harness::Grok, &[Harness::Claude, Harness::Grok]);
}

#[test]
fn guards_block_in_openhands() {
    assert_guards_block(Harness::OpenHands, &[Harness::OpenHands]);
}

#[test]
fn guards_block_in_qwen() {
    assert_guards_block(Harness::Qwen, &[Harness::Qwen]);
}

#[test]
fn guards_block_in_kimi() {
    assert_guards_block(Harness::Kimi, &[Harness::Kimi]);
}

#[test]
fn guards_block_in_vibe() {
    assert_guards_block(Harness::Vibe, &[Harness::Vibe]);
}
