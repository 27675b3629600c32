//! Tests `patch` on the entries of hooks and servers, in the format of each harness.

use providerctl_tests::{TestEnv, claude_plugin, test_env};
use serde_json::{Value, json};

use super::replace_text;

const CLAUDE_SETTINGS: &str = ".claude/settings.json";
const GEMINI_SETTINGS: &str = ".gemini/settings.json";
const COPILOT_HOOKS: &str = ".github/hooks/team.json";
const CODEX_CONFIG: &str = ".codex/config.toml";

/// The harnesses with a hook file, each with that file.
const HOOK_FILES: [(&str, &str); 6] = [
    ("claude-code", CLAUDE_SETTINGS),
    ("codex", ".codex/hooks.json"),
    ("gemini", GEMINI_SETTINGS),
    ("cursor", ".cursor/hooks.json"),
    ("copilot", COPILOT_HOOKS),
    ("vibe", ".vibe/hooks.toml"),
];

/// Installs the package `team`, which has the JSON `content` at `path`, into `harnesses`.
fn install_package(harnesses: &[&str], path: &str, content: &Value) -> TestEnv {
    let env = test_env!();
    let manifest = format!(
        "harnesses = {harnesses:?}\n[packages.team]\npath = '../team'\nallow = ['shell.execute', 'mcp.start', 'network.access']\n"
    );
    env.write("providerctl.toml", manifest)
        .write("../team/check.sh", "true\n")
        .write(&format!("../team/{path}"), format!("{content:#}\n"));
    env.run("apply --yes").assert_success();
    env
}

fn build_hooks() -> Value {
    let handlers = json!([
        { "type": "command", "command": "sh ${CLAUDE_PLUGIN_ROOT}/check.sh --strict", "timeout": 17 },
        { "type": "command", "command": "audit-log" },
    ]);
    json!({ "hooks": {
        "PreToolUse": [{ "matcher": "Bash", "hooks": handlers }],
        "Stop": [{ "hooks": [{ "type": "command", "command": "say-done" }] }],
    }})
}

fn install_hooks(harnesses: &[&str]) -> TestEnv {
    install_package(harnesses, "hooks/hooks.json", &build_hooks())
}

fn edit_json(env: &TestEnv, path: &str, edit: impl FnOnce(&mut Value)) {
    let mut value = env.read_json(path);
    edit(&mut value);
    env.write(path, format!("{value:#}\n"));
}

#[track_caller]
pub(super) fn save_patch(env: &TestEnv, name: &str) {
    env.run(&format!("patch {name} --yes")).assert_success();
    env.run("status --check").assert_success();
}

#[test]
fn a_hooks_command_and_timeout_propagate_to_every_harness_from_each_format() {
    let env = install_hooks(&HOOK_FILES.map(|(harness, _)| harness));
    let mut previous_flag = "--strict".to_owned();
    for (index, (harness, path)) in HOOK_FILES.into_iter().enumerate() {
        let (flag, timeout) = (format!("--for-{harness}"), 117 + 100 * index);
        replace_text(&env, path, &previous_flag, &flag);
        replace_text(&env, path, &format!(" {}", timeout - 100), &format!(" {timeout}"));
        save_patch(&env, "hook:team");
        for (_, path) in HOOK_FILES {
            let text = env.read(path);
            assert_eq!(text.matches("check.sh").count(), 1, "{harness}: {text}");
            assert!(
                text.contains(&flag) && text.contains(&format!(" {timeout}")),
                "{harness}: {text}"
            );
        }
        previous_flag = flag;
    }
    env.run("remove team --yes").assert_success();
    assert_eq!(HOOK_FILES.map(|(_, path)| env.exists(path)), [false; 6]);
}

#[test]
fn an_edited_hook_needs_approval_is_undone_exactly_and_survives_an_update() {
    let env = install_hooks(&["claude-code", "gemini"]);
    edit_json(&env, CLAUDE_SETTINGS, |settings| {
        let handlers = settings["hooks"]["Stop"][0]["hooks"].as_array_mut().unwrap();
        handlers.push(json!({ "type": "command", "command": "my-own" }));
    });
    replace_text(&env, CLAUDE_SETTINGS, "say-done", "say-done --loudly");
    let edited_tree = env.snapshot_tree();
    env.assert_refused("apply --yes", "`providerctl patch team` saves your edit");
    env.run("patch team").assert_exit_code(1).assert_contains("say-done --loudly");
    save_patch(&env, "team");
    env.run("undo --yes").assert_success();
    env.snapshot_tree().assert_equals(&edited_tree);

    save_patch(&env, "team");
    replace_text(&env, "../team/hooks/hooks.json", "audit-log", "audit-all");
    env.run("apply --yes").assert_success();
    let text = env.read(GEMINI_SETTINGS);
    assert!(text.contains("--loudly") && text.contains("audit-all") && !text.contains("my-own"));
    env.run("remove team --yes").assert_success();
    let text = env.read(CLAUDE_SETTINGS);
    assert!(text.contains("my-own") && !text.contains("say-done"), "{text}");
}

#[test]
fn a_new_matcher_applies_to_one_handler_in_claude_codes_tool_names() {
    let env = install_hooks(&["claude-code", "gemini"]);
    let list_matchers = || {
        let groups = env.read_json(CLAUDE_SETTINGS)["hooks"]["PreToolUse"].take();
        let get_matcher = |command: &str| {
            let mut groups = groups.as_array().unwrap().iter();
            groups.find(|group| group.to_string().contains(command)).unwrap()["matcher"].clone()
        };
        ["check.sh", "audit-log"].map(get_matcher)
    };
    replace_text(&env, CLAUDE_SETTINGS, "\"Bash\"", "\"Bash|Write\"");
    save_patch(&env, "team");
    let matchers = list_matchers();
    assert!(matchers.contains(&json!("Bash|Write")) && matchers.contains(&json!("Bash")));

    replace_text(&env, GEMINI_SETTINGS, "^(run_shell_command)$", "^(unknown_tool)$");
    env.assert_refused("patch team --yes", "edit `--matcher` in the command");
    replace_text(&env, GEMINI_SETTINGS, "unknown_tool", "read_file");
    replace_text(&env, GEMINI_SETTINGS, "'Bash|Write'", "'Write'");
    save_patch(&env, "team");
    let matchers = list_matchers();
    assert!(
        matchers.contains(&json!("Write")) && matchers.contains(&json!("Read")),
        "{matchers:?}"
    );
}

#[test]
fn a_replaced_command_and_added_arguments_and_variables_are_saved() {
    let env = install_hooks(&["claude-code", "copilot"]);
    replace_text(&env, CLAUDE_SETTINGS, "say-done", "notify");
    save_patch(&env, "team");
    edit_json(&env, CLAUDE_SETTINGS, |settings| {
        let handler = &mut settings["hooks"]["Stop"][0]["hooks"][0];
        (handler["args"], handler["env"]) = (json!(["a b"]), json!({ "LEVEL": "2" }));
    });
    save_patch(&env, "team");
    let groups = env.read_json(CLAUDE_SETTINGS)["hooks"]["Stop"].take();
    assert_eq!(groups.as_array().unwrap().len(), 1);
    let command = groups[0]["hooks"][0]["command"].as_str().unwrap();
    assert!(command.ends_with("export 'LEVEL=2'; 'notify' 'a b'"), "{command}");
    assert!(env.read(COPILOT_HOOKS).contains("LEVEL=2"));
}

#[test]
fn an_edit_of_a_hook_without_an_equivalent_names_its_cause() {
    let env = install_hooks(&["claude-code", "gemini", "copilot"]);
    for (path, old, new, cause) in [
        (GEMINI_SETTINGS, "exit 2", "exit 0", "the shell text that providerctl adds"),
        (CLAUDE_SETTINGS, "cd ..;", "cd /;", "the shell text that providerctl adds"),
        (GEMINI_SETTINGS, "17000", "17500", "a whole number of seconds"),
        (GEMINI_SETTINGS, "17000", "17000, \"name\": \"mine\"", "no equivalent in the source"),
        (COPILOT_HOOKS, "\"version\": 1", "\"version\": 2", "a key outside the hooks"),
        (COPILOT_HOOKS, "{", "", "not valid JSON"),
    ] {
        let original = env.read(path);
        replace_text(&env, path, old, new);
        env.run("patch team --yes")
            .assert_exit_code(1)
            .assert_contains(cause)
            .assert_contains("disable hook:team");
        env.write(path, original);
    }
    replace_text(&env, CLAUDE_SETTINGS, "--strict", "--one");
    replace_text(&env, GEMINI_SETTINGS, "--strict", "--two");
    env.assert_refused("patch team --yes", "conflicts with another change");
    replace_text(&env, "../team/hooks/hooks.json", " 17", " 18");
    env.assert_refused("patch team --yes", "the source has changed since the output was installed");
}

#[test]
fn a_hook_in_another_harnesss_source_format_keeps_that_format() {
    let handler = json!({ "type": "command", "bash": "./check.sh --strict", "timeoutSec": 17 });
    let hooks = json!({ "version": 1, "hooks": { "preToolUse": [handler] } });
    let env = install_package(&["claude-code", "copilot"], "hooks.json", &hooks);
    replace_text(&env, CLAUDE_SETTINGS, "--strict", "--fast");
    replace_text(&env, COPILOT_HOOKS, " 17", " 18");
    save_patch(&env, "team");
    let patch = env.read("providerctl.patches/team/hook-team.patch");
    assert!(patch.contains("check.sh --fast") && patch.contains("\"timeoutSec\": 18"), "{patch}");
}

#[test]
fn an_edit_to_the_copy_of_a_plugins_hook_propagates_to_the_plugin() {
    let env = test_env!();
    claude_plugin::write_plugin(&env);
    let manifest = "harnesses = ['claude-code', 'codex']\n[packages.kit]\npath = '../kit'";
    env.write("providerctl.toml", format!("{manifest}\n{}\n", claude_plugin::ALLOW));
    env.run("apply --yes").assert_success();
    replace_text(&env, CLAUDE_SETTINGS, " never", " seldom");
    save_patch(&env, "hook:kit");
    let plugin_hooks = ".claude/skills/kit/hooks/hooks.json";
    assert!(
        [plugin_hooks, ".codex/hooks.json"].iter().all(|path| env.read(path).contains("seldom"))
    );
    replace_text(&env, plugin_hooks, "seldom", "often");
    save_patch(&env, "kit");
    assert!(env.read(CLAUDE_SETTINGS).contains("often"));
}

#[test]
fn an_edit_of_the_launchers_entry_changes_the_server_that_it_starts() {
    let server = json!({ "command": "sh", "args": ["${CLAUDE_PLUGIN_ROOT}/check.sh"] });
    let env = install_package(&["claude-code", "codex"], ".mcp.json", &json!({ "db": server }));
    env.write("../team/check.sh", "echo \"$LEVEL $*\"\n").run("apply --yes").assert_success();
    let launcher_entry = env.read(".mcp.json");
    replace_text(&env, CODEX_CONFIG, "\"mcp\",", "\"-v\", \"mcp\",");
    env.assert_refused("patch db --yes", "add the server's arguments after it");
    replace_text(&env, CODEX_CONFIG, "\"-v\", ", "");
    replace_text(&env, CODEX_CONFIG, "\"db\"]", "\"db\", \"--read-only\"]");
    edit_json(&env, ".mcp.json", |config| {
        config["mcpServers"]["db"]["env"] = json!({ "LEVEL": "debug" })
    });
    env.assert_refused("apply --yes", "providerctl patch db");
    env.run("patch db").assert_exit_code(1).assert_contains("check.sh --read-only");
    save_patch(&env, "db");
    assert_eq!(env.read(".mcp.json"), launcher_entry);
    env.run("mcp run db").assert_success().assert_contains("debug --read-only");

    edit_json(&env, ".mcp.json", |config| {
        config["mcpServers"]["db"] = json!({ "command": "other-db", "timeout": 9000 });
    });
    save_patch(&env, "db");
    let text = env.read(CODEX_CONFIG);
    assert!(text.contains("other-db") && text.contains("tool_timeout_sec = 9"), "{text}");
}

#[test]
fn a_servers_command_list_and_list_item_are_saved() {
    let servers =
        json!({ "db": { "command": "db-one --fast" }, "web": { "url": "https://web.example/a" } });
    let env = install_package(&["claude-code", "opencode", "vibe"], ".mcp.json", &servers);
    let opencode_config =
        ["opencode.json", "opencode.jsonc"].into_iter().find(|path| env.exists(path)).unwrap();
    edit_json(&env, opencode_config, |config| {
        config["mcp"]["db"]["command"] = json!(["db-two", "--fast", "{env:HOME}"]);
        config["mcp"]["db"]["environment"] = json!({ "LEVEL": "debug" });
    });
    replace_text(&env, ".vibe/config.toml", "example/a", "example/b");
    save_patch(&env, "team");
    let servers = env.read_json(".mcp.json")["mcpServers"].take();
    assert_eq!(servers["db"]["command"], "db-two");
    assert_eq!(servers["db"]["args"], json!(["--fast", "${HOME}"]));
    assert_eq!(servers["db"]["env"], json!({ "LEVEL": "debug" }));
    assert_eq!(servers["web"]["url"], "https://web.example/b");
    env.run("remove team --yes").assert_success();
    assert!(!env.exists(".vibe/config.toml"));
}
