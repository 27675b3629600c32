//! Tests symlinks, and shared files that also contain entries of the user or other programs.

mod metadata;

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio, thread, time::Duration};

use providerctl_tests::{CommandOutput, Tree, test_env};

use crate::scenario::{Scenario, for_each_scope};

const JSON_SAMPLES: [&str; 6] = [
    "{}",
    "{\n}\n",
    "\u{feff}{\r\n\t\"big\": 123456789012345678901234567890,\r\n\t\"mcpServers\": {}\r\n}",
    r#"{"mcpServers":{"other":{"command":"x","env":{"K":"hunter2"}}},"n":1.50}"#,
    "{\n    \"unknown\": [ 1,2 ],\n    \"mcpServers\": {\n        \"other\": { \"url\": \"hunter2\" }\n    }\n}\n\n",
    "",
];
const JSONC_SAMPLES: [&str; 2] = [
    "// top\n{\n  /* why */ \"theme\": \"dark\", // yes\n}\n",
    "{ \"mcp\": { // mine\r\n  \"other\": {}, }, }",
];
const TOML_SAMPLES: [&str; 4] = [
    "# only a comment",
    "model = 'x'  # mine\r\n\r\n[mcp_servers.other]\r\ncommand = \"hunter2\"\r\n\r\n[later]\r\nn = 9223372036854775807",
    "mcp_servers = { other = { command = \"x\" } }\n",
    "\u{feff}[mcp_servers]\n\tother.command = \"x\"\n",
];
const MARKDOWN_SAMPLES: [&str; 3] = ["# Mine\n\nText.", "\u{feff}Mine\r\n\r\n\r\n", ""];

/// Returns `true` if the bytes of `before` are a subsequence of `after`.
fn is_subsequence(before: &str, after: &str) -> bool {
    let mut rest = after.bytes();
    before.bytes().all(|byte| rest.any(|candidate| candidate == byte))
}

#[test]
fn add_then_remove_restores_the_content_and_the_mode() {
    for index in 0..JSON_SAMPLES.len() {
        for_each_scope(|scenario| {
            scenario.run_init();
            let files = [
                (scenario.claude_mcp_path(), JSON_SAMPLES[index]),
                (scenario.opencode_config_path() + "c", JSONC_SAMPLES[index % JSONC_SAMPLES.len()]),
                (
                    scenario.get_scoped_path(".codex/config.toml"),
                    TOML_SAMPLES[index % TOML_SAMPLES.len()],
                ),
                (scenario.agents_md_path(), MARKDOWN_SAMPLES[index % MARKDOWN_SAMPLES.len()]),
            ];
            for (path, text) in &files {
                scenario.write(path, text).chmod(path, 0o664);
            }
            let before = scenario.snapshot_tree();
            scenario.add_package("").assert_success();
            assert!(!scenario.exists(&scenario.opencode_config_path()), "`opencode.jsonc` is used");
            for (path, text) in &files {
                assert!(
                    is_subsequence(text, &scenario.read(path)) && scenario.read(path) != *text,
                    "{path}"
                );
            }
            scenario.write_package("two");
            scenario.run("apply --yes").assert_success();
            let installed_tree = scenario.snapshot_tree();
            scenario.run("remove team --yes").assert_success();
            scenario.snapshot_tree().assert_equals(&before);
            scenario.run("undo --yes").assert_success();
            scenario.snapshot_tree().assert_equals(&installed_tree);
            assert_eq!(
                Tree::snapshot(&scenario.get_path("../state")).find_files_containing("hunter2"),
                [""; 0],
                "the state directory contains no unmanaged server entry"
            );
        });
    }
}

#[test]
fn a_config_that_does_not_parse_aborts_the_apply() {
    for_each_scope(|scenario| {
        let invalid_configs = [
            (scenario.claude_mcp_path(), "{\n\"mcpServers\": {\"token\": hunter2}}", ":2:"),
            (scenario.claude_mcp_path(), "{\"mcpServers\": []}", ":1:"),
            (scenario.get_scoped_path(".codex/config.toml"), "[a\nb = 'hunter2'", ":1:"),
        ];
        for (path, text, line) in invalid_configs {
            let before = Tree::snapshot(scenario.write(&path, text).root());
            let name = path.rsplit('/').next().unwrap();
            scenario
                .add_package("--on-conflict overwrite")
                .assert_exit_code(1)
                .assert_contains(&format!("{name}{line}"))
                .assert_not_contains("hunter2");
            Tree::snapshot(scenario.root()).assert_equals(&before);
            scenario.delete(&path);
        }
    });
}

#[test]
fn reformatting_is_not_drift_but_an_expanded_secret_is_and_is_redacted() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        let path = scenario.get_scoped_path(".gemini/settings.json");
        let mut settings = scenario.read_json(&path);
        settings["theme"] = "dark".into();
        settings.sort_all_objects();
        scenario.write(&path, settings.to_string());
        scenario.run("status --check").assert_success();
        scenario.edit_file(&path, "${TOKEN}", "hunter2");
        for command in [
            "status -v",
            "status --json",
            "plan --diff -v",
            "plan --diff --json --out ../plan",
            "apply --yes --diff",
        ] {
            scenario
                .run(command)
                .assert_not_contains("hunter2")
                .assert_contains("mcpServers.tracker");
        }
        assert_eq!(Tree::snapshot(scenario.root()).find_files_containing("hunter2").len(), 1);
        scenario
            .run("apply --yes --diff --on-conflict overwrite")
            .assert_success()
            .assert_not_contains("hunter2");
        let state = Tree::snapshot(&scenario.get_path("../state"));
        let backup_paths = state.find_files_containing("hunter2");
        assert!(!backup_paths.is_empty());
        for backup_path in backup_paths {
            assert_eq!(
                scenario
                    .get_path("../state")
                    .join(backup_path)
                    .metadata()
                    .unwrap()
                    .permissions()
                    .mode()
                    & 0o777,
                0o600
            );
        }
        scenario.run("undo --yes --diff").assert_success().assert_not_contains("hunter2");
    });
}

/// Kills `args` just after the commit point, calls `edit`, and then runs `recover`.
fn edit_at_commit_point(scenario: &Scenario, args: &str, edit: impl FnOnce()) -> CommandOutput {
    scenario
        .run_with_crash(&scenario.add_scope_flag(args), "host.commit-point")
        .assert_exit_code(providerctl_tests::KILLED_EXIT_CODE);
    edit();
    scenario.run("recover")
}

#[test]
fn concurrent_writes_of_a_harness_are_kept() {
    for_each_scope(|scenario| {
        let path = scenario.claude_mcp_path();
        scenario.write(&path, "{}");
        edit_at_commit_point(scenario, &scenario.build_add_args(), || {
            _ = scenario.write(&path, r#"{"mcpServers": {"new": {}}, "runs": 2}"#)
        })
        .assert_success();
        let config = scenario.read_json(&path);
        assert_eq!(
            (&config["runs"], config["mcpServers"].as_object().unwrap().len()),
            (&2.into(), 2)
        );

        scenario.write_package("two");
        let file = scenario.get_scoped_path(".claude/commands/ship.md");
        let recovery_output = edit_at_commit_point(scenario, "apply --yes", || {
            scenario.edit_file(&path, "tracker-one", "mine");
            scenario.edit_file(&file, "one", "mine");
        });
        recovery_output.assert_exit_code(4).assert_contains("was skipped");
        assert_eq!(scenario.snapshot_tree().find_files_containing("mine").len(), 2);
        scenario.run("status --check").assert_exit_code(3).assert_contains("2 conflicts");
    });
}

#[test]
fn an_apply_waits_for_the_lock_of_claude_code() {
    let scenario = Scenario::new(test_env!(), true);
    scenario.write("~/.claude.json", "{}");
    fs::create_dir(scenario.get_path("~/.claude.json.lock")).unwrap();
    let mut child = scenario
        .build_command(&scenario.add_scope_flag(&scenario.build_add_args()))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    thread::sleep(Duration::from_millis(500));
    assert!(child.try_wait().unwrap().is_none());
    assert_eq!(scenario.read("~/.claude.json"), "{}");
    scenario.write("~/.claude.json", r#"{"runs": 2}"#).delete("~/.claude.json.lock");
    assert!(child.wait().unwrap().success());
    let config = scenario.read_json("~/.claude.json");
    assert!(config["runs"] == 2 && config["mcpServers"]["tracker"].is_object());
}

#[test]
fn a_symlinked_config_is_replaced_at_its_real_path() {
    let shm_dir = tempfile::tempdir_in("/dev/shm").unwrap();
    for is_cross_device in [false, true] {
        let scenario = Scenario::new(test_env!(), true);
        let dotfiles = if is_cross_device {
            shm_dir.path().to_owned()
        } else {
            scenario.get_path("~/dotfiles")
        };
        fs::create_dir_all(dotfiles.join("skills")).unwrap();
        fs::write(dotfiles.join("claude.json"), "{}\n").unwrap();
        fs::write(dotfiles.join("codex.toml"), "# mine\n").unwrap();
        scenario
            .symlink("~/.claude.json", dotfiles.join("claude.json"))
            .symlink("~/.claude/skills", dotfiles.join("skills"));
        scenario.symlink("~/.codex/config.toml", dotfiles.join("codex.toml"));
        scenario.run_init();
        let before = (scenario.snapshot_tree(), Tree::snapshot(&dotfiles));
        scenario.add_package("").assert_success();
        assert_eq!(
            Tree::snapshot(&dotfiles).find_files_containing("tracker-one"),
            ["claude.json", "codex.toml"]
        );
        assert!(
            scenario.get_path("~/.claude.json").is_symlink()
                && dotfiles.join("skills/pdf/SKILL.md").exists()
        );
        scenario.write_package("two");
        scenario.run("apply --yes").assert_success();
        scenario.run("remove team --yes").assert_success();
        scenario.snapshot_tree().assert_equals(&before.0);
        Tree::snapshot(&dotfiles).assert_equals(&before.1);
    }
}

#[test]
fn two_paths_to_the_same_file_are_written_once() {
    for_each_scope(|scenario| {
        scenario
            .write(&scenario.get_scoped_path(".agents/skills/mine/SKILL.md"), "mine")
            .symlink(&scenario.get_scoped_path(".claude/skills"), "../.agents/skills");
        scenario.write(&scenario.agents_md_path(), "Mine.\n");
        match scenario.is_global {
            true => scenario.symlink("~/.claude/CLAUDE.md", "../.codex/AGENTS.md"),
            false => scenario.symlink("CLAUDE.md", "AGENTS.md"),
        };
        scenario.run_init();
        let before = scenario.snapshot_tree();
        scenario.add_package("").assert_success();
        assert_eq!(scenario.read(&scenario.agents_md_path()).matches("Style one").count(), 1);
        scenario.write_package("two");
        scenario.run("apply --yes").assert_success();
        scenario.edit_file(&scenario.manifest_path(), "\"codex\", \"gemini\", \"opencode\"", "");
        scenario.run("apply --yes").assert_success();
        assert!(
            scenario.exists(&scenario.get_scoped_path(".claude/skills/pdf/SKILL.md")),
            "Claude Code still requires the shared copy"
        );
        scenario.run("status --check").assert_success();
        scenario.run("remove team --yes").assert_success();
        assert_eq!(scenario.snapshot_tree().diff_paths(&before), [scenario.manifest_path()].into());
    });
}

#[test]
fn an_unsafe_project_symlink_is_refused_until_approved() {
    let links = [
        (".mcp.json", "../outside/config.json", "outside the project"),
        (".claude", "../outside", "outside the project"),
        (".claude/skills/pdf/SKILL.md", "../../../.git/config", "inside `.git`"),
        (".claude/commands", "../src", "not a path that a harness reads"),
        ("providerctl.lock", "../outside/new", "outside the project"),
    ];
    for (link, destination, cause) in links {
        let scenario = Scenario::new(test_env!(), false);
        scenario
            .write("../outside/config.json", "{\"k\": \"hunter2\"}")
            .write(".git/config", "hunter2")
            .write("src/a", "");
        let before = Tree::snapshot(scenario.symlink(link, destination).root());
        scenario
            .add_package("--on-conflict overwrite --diff")
            .assert_exit_code(1)
            .assert_contains(cause)
            .assert_contains(&format!("--allow-link {link}"))
            .assert_not_contains("hunter2");
        Tree::snapshot(scenario.root()).assert_equals(&before);
        assert_eq!(scenario.read(".git/config"), "hunter2");
    }
    let scenario = Scenario::new(test_env!(), false);
    scenario
        .write("../outside/a.json", "{}")
        .write("../outside/b.json", "{}")
        .symlink(".mcp.json", "../outside/a.json");
    scenario.add_package("--allow-link .mcp.json").assert_success();
    assert!(scenario.read("../outside/a.json").contains("tracker"));
    scenario.run("status --check").assert_success();
    scenario.delete(".mcp.json").symlink(".mcp.json", "../outside/b.json");
    scenario.run("apply --yes").assert_exit_code(1).assert_contains("b.json");
}
