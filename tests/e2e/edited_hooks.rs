//! Tests of hooks that the user edits, or to whose matcher group the user adds a handler.

use providerctl_tests::test_env;
use serde_json::{Value, json};

use crate::scenario::{Scenario, for_each_scope};

/// Harnesses that list hooks in a shared file, with its path relative to the scope's root.
const HOOK_FILES: [(&str, &str); 5] = [
    ("claude-code", ".claude/settings.json"),
    ("codex", ".codex/hooks.json"),
    ("cursor", ".cursor/hooks.json"),
    ("gemini", ".gemini/settings.json"),
    ("openhands", ".openhands/hooks.json"),
];

/// Writes the package `../guard` with a `SessionStart` hook for each of `commands`.
fn publish_hooks(scenario: &Scenario, commands: &[&str]) {
    let handlers =
        commands.iter().map(|cmd| json!({"type": "command", "command": cmd, "timeout": 17}));
    let hooks = json!({"hooks": {"SessionStart": [{"hooks": Value::from_iter(handlers)}]}});
    scenario.write("../guard/hooks/hooks.json", hooks.to_string());
}

fn install_hooks(scenario: &Scenario, harness: &str, commands: &[&str]) {
    publish_hooks(scenario, commands);
    let args = format!("add ../guard --yes --allow shell.execute --harness {harness}");
    scenario.run(&args).assert_success();
}

/// Installs one hook for Claude Code, and returns the path of its file.
fn install_claude_hook(scenario: &Scenario) -> String {
    install_hooks(scenario, "claude-code", &["./fmt.sh"]);
    scenario.get_scoped_path(".claude/settings.json")
}

/// Appends a user-defined handler to the first group in the hook file `path`.
fn add_user_handler(scenario: &Scenario, path: &str) {
    let mut settings = scenario.read_json(path);
    let handlers = settings["hooks"]["SessionStart"][0]["hooks"].as_array_mut().unwrap();
    handlers.push(json!({"type": "command", "command": "notify-me"}));
    scenario.write(path, format!("{settings:#}\n"));
}

#[test]
fn an_edited_hook_is_a_conflict_in_every_hook_file() {
    for (harness, file) in HOOK_FILES {
        for_each_scope(|scenario| {
            install_hooks(scenario, harness, &["./fmt.sh"]);
            let path = scenario.get_scoped_path(file);
            let installed_settings = scenario.read_json(&path);
            scenario.edit_file(&path, "17", "60");
            let edited_tree = scenario.snapshot_tree();

            for command in ["apply", "remove guard"] {
                let reply = scenario.run(&format!("{command} --yes --json")).parse_json();
                assert_eq!(reply["error"]["kind"], "conflict", "{harness}: {reply}");
            }
            scenario.run("apply --yes --on-conflict keep").assert_success();
            scenario.snapshot_tree().assert_equals(&edited_tree);
            scenario.run("apply --yes --on-conflict overwrite").assert_success();
            assert_eq!(scenario.read_json(&path), installed_settings);
            scenario.run("undo --yes").assert_success().assert_not_contains("nothing to do");
            scenario.snapshot_tree().assert_equals(&edited_tree);
            scenario.run("remove guard --yes --on-conflict overwrite").assert_success();
            assert!(!scenario.exists(&path), "{}", scenario.read(&path));
        });
    }
}

#[test]
fn an_update_of_an_edited_hook_conflicts_until_it_is_overwritten() {
    for_each_scope(|scenario| {
        let path = install_claude_hook(scenario);
        scenario.edit_file(&path, "./fmt.sh", "./fmt.sh --check");
        let edited_text = scenario.read(&path);
        publish_hooks(scenario, &["prettier --write"]);
        for _ in 0..2 {
            scenario.run("apply --yes").assert_contains("was edited after hook");
            scenario.run("apply --yes --on-conflict keep").assert_success();
            assert_eq!(scenario.read(&path), edited_text);
        }
        scenario.run("apply --yes --on-conflict overwrite").assert_success();
        let text = scenario.read(&path);
        assert!(text.contains("prettier") && !text.contains("fmt.sh"), "{text}");
        scenario.run("status --check").assert_success();
    });
}

#[test]
fn removal_deletes_only_the_managed_handler_from_a_shared_group() {
    for (harness, file) in HOOK_FILES.into_iter().filter(|(harness, _)| *harness != "cursor") {
        for_each_scope(|scenario| {
            install_hooks(scenario, harness, &["./fmt.sh"]);
            let path = scenario.get_scoped_path(file);
            add_user_handler(scenario, &path);
            let shared_tree = scenario.snapshot_tree();
            scenario.run("apply --yes").assert_success().assert_contains("nothing to do");
            scenario.run("status --check").assert_success();

            let expected =
                json!({"SessionStart": [{"hooks": [{"type": "command", "command": "notify-me"}]}]});
            let removal = scenario.run("remove guard --yes --diff").assert_success();
            removal.assert_not_contains("notify-me");
            assert_eq!(scenario.read_json(&path)["hooks"], expected);
            scenario.run("undo --yes").assert_success().assert_contains("1 to add");
            scenario.snapshot_tree().assert_equals(&shared_tree);
            scenario.run("undo 1 --yes").assert_success();
            assert_eq!(scenario.read_json(&path)["hooks"], expected);
        });
    }
}

#[test]
fn a_shared_group_keeps_the_users_text_and_position() {
    let scenario = Scenario::new(test_env!(), false);
    install_hooks(&scenario, "gemini", &["./fmt.sh", "./lint.sh"]);
    let groups = scenario.read_json(".gemini/settings.json")["hooks"]["SessionStart"].take();
    let build_text = |managed_handlers: &str| {
        let group = format!(
            "{{\"hooks\": [\n  /* mine */ {{\"command\":  \"notify-me\"}}{managed_handlers}\n]}}"
        );
        format!("{{\"hooks\": {{\"SessionStart\": [{group}, {{\"hooks\": []}}]}}}}\n")
    };
    let managed_text = format!(",\n  {},\n  {}", groups[0]["hooks"][0], groups[1]["hooks"][0]);
    scenario.write(".gemini/settings.json", build_text(&managed_text));
    scenario.run("remove guard --yes").assert_success();
    assert_eq!(scenario.read(".gemini/settings.json"), build_text(""));
}

#[test]
fn an_update_moves_the_managed_handler_out_of_a_shared_group() {
    let scenario = Scenario::new(test_env!(), false);
    let path = install_claude_hook(&scenario);
    add_user_handler(&scenario, &path);
    publish_hooks(&scenario, &["./fmt2.sh"]);
    scenario.run("apply --yes").assert_success();
    let text = scenario.read(&path);
    let counts = ["./fmt.sh", "./fmt2.sh", "notify-me"].map(|cmd| text.matches(cmd).count());
    assert_eq!(counts, [0, 1, 1], "{text}");
}

#[test]
fn a_deleted_hook_is_restored_and_an_unrelated_hook_is_kept() {
    let scenario = Scenario::new(test_env!(), false);
    let path = install_claude_hook(&scenario);
    scenario.edit_file(&path, "./fmt.sh", "./lint.sh");
    scenario.run("apply --yes").assert_success();
    let text = scenario.read(&path);
    assert!(text.contains("./fmt.sh") && text.contains("./lint.sh"), "{text}");
}

#[test]
fn an_edit_is_recognized_without_the_source() {
    // The hook's value is in the cache, or only in the history (as written by release 0.1).
    for has_cache in [true, false] {
        let scenario = Scenario::new(test_env!(), false);
        let path = install_claude_hook(&scenario);
        if has_cache {
            scenario.delete("../state").run("apply --yes").assert_success();
        } else {
            let state = providerctl_tests::Tree::snapshot(&scenario.get_path("../state"));
            let cache_path = state.0.keys().find(|path| path.ends_with("hooks.json")).unwrap();
            scenario.delete(&format!("../state/{cache_path}"));
        }
        scenario.edit_file(&path, "17", "60");
        scenario.delete("../guard");
        scenario.run("remove guard --yes").assert_contains("was edited after hook");
        scenario.run("remove guard --yes --on-conflict overwrite").assert_success();
        assert!(!scenario.exists(&path));
    }
}

#[test]
fn undo_of_an_install_conflicts_with_an_edit_of_the_hook() {
    let scenario = Scenario::new(test_env!(), false);
    let path = install_claude_hook(&scenario);
    scenario.edit_file(&path, "17", "60");
    let edited_tree = scenario.snapshot_tree();
    scenario.run("undo --yes").assert_contains("was edited after hook");
    scenario.run("undo --yes --on-conflict overwrite").assert_success();
    assert!(!scenario.exists(&path));
    scenario.run("undo 2 --yes").assert_success();
    scenario.snapshot_tree().assert_equals(&edited_tree);
}

#[test]
fn undo_of_an_old_update_conflicts_with_the_current_hook() {
    let scenario = Scenario::new(test_env!(), false);
    let path = install_claude_hook(&scenario);
    for command in ["second", "third"] {
        publish_hooks(&scenario, &[command]);
        scenario.run("apply --yes").assert_success();
    }
    let count_commands =
        || ["./fmt.sh", "third"].map(|cmd| scenario.read(&path).matches(cmd).count());
    scenario.run("undo 2 --yes --on-conflict keep").assert_success();
    assert_eq!(count_commands(), [0, 1]);
    scenario.run("undo 2 --yes --on-conflict overwrite").assert_success();
    assert_eq!(count_commands(), [1, 0]);
    scenario.run("remove --all --yes").assert_success();
    assert!(!scenario.exists(&path));
}

#[test]
fn a_tracked_group_on_a_branch_without_the_package_keeps_its_handlers() {
    let scenario = Scenario::new(test_env!(), false);
    let path = install_claude_hook(&scenario);
    add_user_handler(&scenario, &path);
    let tracked_text = scenario.read(&path);
    scenario
        .write("providerctl.toml", "harnesses = [\"claude-code\"]\n")
        .delete("providerctl.lock");
    scenario.run_git("", "init -q");
    scenario.run_git("", "add -A");
    scenario.run("apply --yes").assert_success();
    assert_eq!(scenario.read(&path), tracked_text);
}

#[test]
fn removing_an_edited_hook_in_a_fresh_clone_is_a_conflict() {
    let env = test_env!();
    let handler = json!({"type": "command", "command": "./fmt.sh", "timeout": 17});
    env.write("../guard/hooks/hooks.json", json!({"Stop": [{"hooks": [handler]}]}).to_string());
    env.run("add ../guard --yes --allow shell.execute --harness claude-code").assert_success();
    let path = ".claude/settings.json";
    env.write(path, env.read(path).replace("17", "60")).delete("../state");

    let reply = env.run("remove guard --yes --json").parse_json();
    assert_eq!(reply["error"]["kind"], "conflict", "{reply}");
    env.run("remove guard --yes --on-conflict overwrite").assert_success();
    assert!(!env.exists(path) || !env.read(path).contains("./fmt.sh"));
}

#[test]
fn removing_an_unloadable_package_in_a_fresh_clone_warns_if_its_hook_may_remain() {
    // The text to replace in the hook file, its replacement, and whether the hook remains.
    for (old_text, new_text, is_remaining) in [("17", "60", true), ("17", "17", false)] {
        let env = test_env!();
        let handler = json!({"type": "command", "command": "./fmt.sh", "timeout": 17});
        env.write("../guard/hooks/hooks.json", json!({"Stop": [{"hooks": [handler]}]}).to_string());
        env.run("add ../guard --yes --allow shell.execute --harness claude-code").assert_success();
        let path = ".claude/settings.json";
        env.write(path, env.read(path).replace(old_text, new_text));
        env.delete("../state").delete("../guard");

        let output = env.run("remove guard --yes").assert_success();
        let text = format!("{}{}", output.stdout, output.stderr);
        let has_warning = text.contains(&format!("{path}` as it was installed"));
        assert_eq!(has_warning, is_remaining, "{text}");
        assert_eq!(env.exists(path) && env.read(path).contains("./fmt.sh"), is_remaining);
    }
}
