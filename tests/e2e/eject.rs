//! Tests `eject`.

use providerctl_tests::{CommandOutput, KILLED_EXIT_CODE, TestEnv, format_skill, test_env};
use serde_json::json;

const PACKAGE: &str = "[packages.team]\npath = '../team'
allow = ['mcp.start', 'shell.execute', 'credentials.read']\n";

const LITERAL_ARGUMENT: &str = "a 'b' \"c\" $HOME {env:HOME} \\";

/// Creates an applied project with a skill, a hook, and a server that starts through `mcp run`.
fn create_project(top_level_keys: &str) -> TestEnv {
    let env = test_env!();
    let server = json!({
        "command": "sh",
        "args": ["${CLAUDE_PLUGIN_ROOT}/serve.sh", LITERAL_ARGUMENT, "${MODE:-fast}"],
        "env": {"KEY": "key-${TOKEN}"},
    });
    let hook = json!({"type": "command", "command": "echo started"});
    let manifest = format!("harnesses = ['claude-code', 'codex', 'gemini']\n{top_level_keys}\n");
    env.write("providerctl.toml", manifest + PACKAGE)
        .write_skill("pdf", "Read.")
        .write("../team/instructions/style.md", "Be brief.\n")
        .write("../team/serve.sh", r#"printf '%s|' "$PWD" "$KEY" "$@""#)
        .write("../team/.mcp.json", json!({"mcpServers": {"tool": server}}).to_string())
        .write(
            "../team/hooks/hooks.json",
            json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}}).to_string(),
        );
    env.run("apply --yes").assert_success();
    env
}

fn find_providerctl_callers(env: &TestEnv) -> Vec<String> {
    let tree = env.snapshot_tree();
    let texts = ["\"providerctl\"", "providerctl hook run"];
    texts.iter().flat_map(|text| tree.find_files_containing(text)).map(str::to_owned).collect()
}

#[test]
fn the_ejected_files_work_without_providerctl_and_undo_manages_them_again() {
    let env = create_project("gitignore = true");
    env.write(".claude/skills/pdf/SKILL.md", format_skill("pdf", "Patched."));
    env.run("patch pdf --yes").assert_success();
    env.write(".claude/skills/pdf/SKILL.md", format_skill("pdf", "Edited."))
        .write("src/main.rs", "");
    let before = env.snapshot_tree();
    assert_eq!(find_providerctl_callers(&env).len(), 4);

    env.run("eject --yes").assert_success().assert_contains("`TOKEN` only from the environment");
    assert_eq!(find_providerctl_callers(&env), [""; 0]);
    for path in ["providerctl.toml", "providerctl.lock", "providerctl.patches", ".gitignore"] {
        assert!(!env.exists(path), "{path}");
    }
    assert!(env.read(".agents/skills/pdf/SKILL.md").contains("Patched."));
    assert!(env.read(".claude/skills/pdf/SKILL.md").contains("Edited."));
    assert!(env.read(".gemini/settings.json").contains("echo started"));
    let entry = &env.read_json(".mcp.json")["mcpServers"]["tool"];
    let mut server = env.build_program_command(entry["command"].as_str().unwrap());
    server.args(entry["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
    let output =
        CommandOutput::capture(server.current_dir(env.get_path("src")).env("TOKEN", "a b"));
    let expected = format!("{}|key-a b|{LITERAL_ARGUMENT}|fast|", env.get_path("").display());
    assert_eq!(output.assert_success().stdout, expected);

    env.run("-C src undo --yes").assert_success().assert_not_contains("overwritten");
    env.snapshot_tree().assert_equals(&before);
    env.run("patch --remove pdf --yes --on-conflict overwrite").assert_success();
    env.run("remove team --yes").assert_success();
    assert_eq!(
        Vec::from_iter(env.snapshot_tree().0.keys()),
        ["providerctl.toml", "src", "src/main.rs"]
    );
}

#[test]
fn a_new_manifest_does_not_own_the_ejected_files() {
    let env = create_project("");
    env.write("providerctl.local.toml", "[mcp.mine]\ncommand = 'my-mcp'\nlazy = true\n");
    env.run("apply --yes").assert_success();
    env.run("eject --yes").assert_success();
    assert!(!env.exists("providerctl.local.toml") && !env.exists("providerctl.local.lock"));
    assert_eq!(find_providerctl_callers(&env), [""; 0]);
    let ejected_tree = env.snapshot_tree();
    env.write("providerctl.toml", "harnesses = ['claude-code']\n");
    env.run("apply --yes").assert_success();
    env.delete("providerctl.toml").snapshot_tree().assert_equals(&ejected_tree);
}

#[test]
fn a_restriction_that_needs_providerctl_is_dropped_only_on_request() {
    let hook = json!({"matcher": "Bash", "hooks": [{"type": "command", "command": "exit 2"}]});
    for (server_keys, event, message) in [
        ("permissions = []", "Stop", "would run it unconfined"),
        ("tools = ['search']", "Stop", "in claude-code, which would offer all of its tools"),
        ("", "PreToolUse", "`PreToolUse` hook"),
    ] {
        let env = create_project(&format!("[mcp.own]\ncommand = 'own-mcp'\n{server_keys}"));
        env.write("../team/hooks/hooks.json", json!({"hooks": {event: [hook]}}).to_string());
        let output = env.run("eject --yes").assert_exit_code(1);
        output.assert_contains("not approved").assert_contains("hook `team` of package `team`");
        env.run("apply --yes").assert_success();
        env.assert_refused("eject --yes", message);

        env.run("eject --yes --accept-loss").assert_success().assert_contains("partly lost:");
        assert_eq!(env.read_json(".mcp.json")["mcpServers"]["own"]["command"], "own-mcp");
        assert_eq!(find_providerctl_callers(&env), [""; 0]);
    }
}

#[test]
fn an_interrupted_eject_is_completed_and_can_be_undone_below_another_workspace() {
    let env = create_project("");
    env.write("../providerctl.toml", "harnesses = ['codex']\n");
    let before = env.snapshot_tree();
    env.run_with_crash("eject --yes", "host.committed").assert_exit_code(KILLED_EXIT_CODE);
    env.run("recover").assert_success();
    assert!(!env.exists("providerctl.toml") && find_providerctl_callers(&env).is_empty());
    env.run("undo --yes").assert_success();
    env.snapshot_tree().assert_equals(&before);
    env.run("status --check").assert_success();
}

#[test]
fn eject_works_in_user_scope() {
    let env = test_env!();
    let manifest = "harnesses = ['claude-code']\n[mcp.own]\ncommand = 'own-mcp'\nlazy = true\n";
    env.write("~/.config/providerctl/providerctl.toml", manifest);
    env.run("apply --global --yes").assert_success();
    let before = env.snapshot_tree();
    env.run("eject --global --yes").assert_success();
    assert_eq!(env.read_json("~/.claude.json")["mcpServers"]["own"]["command"], "own-mcp");
    env.run("undo --global --yes").assert_success();
    env.snapshot_tree().assert_equals(&before);
}
