//! Tests of ownership: name collisions, edits, adoption, and ownership across git checkouts.

use std::fs;

use providerctl_tests::{CommandOutput, format_skill, test_env};

use crate::scenario::{Scenario, for_each_scope};

fn write_conflicting_files(scenario: &Scenario) {
    scenario.run_init();
    scenario.write(
        &scenario.get_scoped_path(".claude/skills/pdf/SKILL.md"),
        format_skill("pdf", "mine"),
    );
    scenario
        .write(&scenario.get_scoped_path(".claude/agents/planner.md"), "my planner")
        .chmod(&scenario.get_scoped_path(".claude/agents/planner.md"), 0o640);
    scenario.write(&scenario.claude_mcp_path(), "{\"mcpServers\": {\"tracker\": {\"command\":\"mine\", \"env\": {\"K\": \"hunter2\"}}, \"z\": {}}}");
}

#[test]
fn an_unmanaged_item_of_the_same_name_is_a_conflict_that_changes_nothing() {
    for_each_scope(|scenario| {
        write_conflicting_files(scenario);
        let before = scenario.snapshot_tree();
        let output =
            scenario.add_package("--diff").assert_exit_code(1).assert_not_contains("hunter2");
        let output = output.assert_contains(
            ".claude/skills/pdf/SKILL.md: this path is not managed by providerctl and conflicts with skill `pdf` of package `team`",
        );
        output
            .assert_contains("`mcpServers.tracker` is not managed by providerctl")
            .assert_contains("planner.md")
            .assert_contains("--on-conflict keep")
            .assert_contains("rename");
        scenario.snapshot_tree().assert_equals(&before);
    });
}

#[test]
fn keep_preserves_unmanaged_content_through_update_and_removal() {
    for_each_scope(|scenario| {
        write_conflicting_files(scenario);
        let before = scenario.snapshot_tree();
        scenario.add_package("--on-conflict keep").assert_success().assert_contains("kept:");
        assert!(
            scenario.exists(&scenario.get_scoped_path(".agents/skills/pdf/notes.md"))
                && !scenario.exists(&scenario.get_scoped_path(".claude/skills/pdf/notes.md"))
        );
        scenario.write_package("two");
        scenario.run("apply --yes --on-conflict keep").assert_success();
        scenario.delete("../state");
        scenario.run("remove team --yes").assert_success();
        assert_eq!(
            scenario
                .snapshot_tree()
                .diff_paths(&before)
                .into_iter()
                .filter(|path| !scenario.get_path(path).is_dir())
                .count(),
            0
        );
    });
}

#[test]
fn overwrite_saves_what_it_replaces_for_undo() {
    for_each_scope(|scenario| {
        write_conflicting_files(scenario);
        let before = scenario.snapshot_tree();
        scenario
            .add_package("--on-conflict overwrite")
            .assert_success()
            .assert_contains("overwritten:");
        let after = scenario.snapshot_tree();
        scenario.run("log").assert_success().assert_contains("overwrote user changes");
        for generation in [2, 4] {
            scenario.run("undo --yes").assert_success();
            scenario.snapshot_tree().assert_equals(&before);
            scenario.run("undo --yes").assert_exit_code(1).assert_contains("nothing to undo");
            scenario.run(&format!("undo {generation} --yes")).assert_success();
            scenario.snapshot_tree().assert_equals(&after);
            scenario.run("status --check").assert_success();
        }
    });
}

#[test]
fn a_name_collision_between_packages_is_resolved_by_rename() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        scenario.write("../other/pdf/SKILL.md", format_skill("pdf", "other"));
        let output = scenario.run("add ../other --yes").assert_exit_code(1);
        output
            .assert_contains("skill `pdf` of package `other` and skill `pdf` of package `team`")
            .assert_contains("rename = {");
        scenario.run("add ../other --yes --rename pdf=other-pdf").assert_success();
        assert!(
            scenario
                .read(&scenario.get_scoped_path(".claude/skills/other-pdf/SKILL.md"))
                .contains("name: other-pdf")
        );
    });
}

#[test]
fn an_edit_blocks_an_update_and_a_removal() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        let (skill_path, servers_path, instructions_path) = (
            scenario.get_scoped_path(".claude/skills/pdf/SKILL.md"),
            scenario.claude_mcp_path(),
            scenario.agents_md_path(),
        );
        scenario.edit_file(&skill_path, "one", "my edit");
        scenario.edit_file(&servers_path, "tracker-one", "my edit");
        scenario.edit_file(&instructions_path, "Style one", "my edit");
        scenario.write_package("two");
        let before = scenario.snapshot_tree();
        for command in ["apply --yes", "remove team --yes"] {
            assert_eq!(
                scenario
                    .run(command)
                    .assert_exit_code(1)
                    .text()
                    .matches("was edited after")
                    .count(),
                3
            );
            scenario.snapshot_tree().assert_equals(&before);
        }
        scenario.run("apply --yes --on-conflict keep").assert_success();
        assert_eq!(
            scenario.read(&scenario.get_scoped_path(".claude/skills/pdf/scripts/run.sh")),
            "echo two\n"
        );
        scenario.run("status --check").assert_exit_code(3).assert_contains("3 conflicts");
        scenario.run("remove team --yes --on-conflict keep").assert_success();
        assert_eq!(scenario.snapshot_tree().find_files_containing("my edit").len(), 3);
        scenario.run("status --check").assert_success();
    });
}

#[test]
fn a_file_that_the_user_added_to_a_skill_stays() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        let user_file = scenario.get_scoped_path(".claude/skills/pdf/scripts/mine.sh");
        scenario.write(&user_file, "mine");
        scenario.write_package("two");
        scenario.run("apply --yes").assert_success();
        scenario.delete("../state");
        scenario.run("remove team --yes").assert_success();
        assert_eq!(scenario.read(&user_file), "mine");
        assert!(!scenario.exists(&scenario.get_scoped_path(".claude/skills/pdf/SKILL.md")));
    });
}

#[test]
fn a_directory_at_the_path_of_a_file_is_never_overwritten() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.write(".claude/agents/planner.md/mine", "mine").write(".agents/skills/pdf", "mine");
    scenario
        .add_package("--on-conflict overwrite")
        .assert_exit_code(1)
        .assert_contains("planner.md: this path has the wrong type")
        .assert_contains("pdf: this path has the wrong type")
        .assert_not_contains("--on-conflict overwrite");
    scenario.add_package("--on-conflict keep").assert_success();
    assert_eq!(scenario.snapshot_tree().find_files_containing("mine").len(), 2);
}

#[test]
fn missing_outputs_are_restored() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        let installed_tree = scenario.snapshot_tree();
        scenario
            .delete(&scenario.get_scoped_path(".claude/skills"))
            .delete(&scenario.claude_mcp_path());
        scenario.run("status --check").assert_exit_code(3).assert_contains("to be restored");
        scenario.run("apply --yes").assert_success();
        scenario.snapshot_tree().assert_equals(&installed_tree);
    });
}

#[test]
fn an_identical_entry_is_adopted_and_removal_leaves_it() {
    for is_state_lost in [false, true] {
        for_each_scope(|scenario| {
            scenario.write(&scenario.get_scoped_path(".claude/commands/ship.md"), "Ship one.\n");
            scenario.write(&scenario.claude_mcp_path(), r#"{"mcpServers":{"tracker":{"env":{"TOKEN":"${TOKEN}"},"command":"tracker-one","args":[]}}}"#);
            let servers = scenario.read(&scenario.claude_mcp_path());
            scenario.add_package("").assert_success().assert_contains("already exists");
            if is_state_lost {
                scenario.delete("../state");
            }
            scenario.run("remove team --yes").assert_success();
            assert_eq!(
                scenario.read(&scenario.get_scoped_path(".claude/commands/ship.md")),
                "Ship one.\n"
            );
            assert_eq!(scenario.read(&scenario.claude_mcp_path()), servers);
        });
    }
}

/// Creates a git repository with committed outputs, next to the package.
fn create_committed_repo() -> Scenario {
    let scenario = Scenario::new(test_env!(), false);
    scenario.run_git("", "init -q");
    scenario.add_package("").assert_success();
    scenario.run_git("", "add -A");
    scenario.run_git("", "commit -qm one");
    scenario
}

#[test]
fn ownership_survives_a_clone_a_worktree_a_move_and_lost_state() {
    type Setup = fn(&Scenario);
    let cases: [(&str, Setup); 4] = [
        ("../copy", |scenario| _ = scenario.run_git("", "clone -q . ../copy")),
        ("../copy", |scenario| _ = scenario.run_git("", "worktree add -q ../copy")),
        ("../copy", |scenario| {
            fs::rename(scenario.get_path(""), scenario.get_path("../copy")).unwrap();
            fs::create_dir(scenario.get_path("")).unwrap();
        }),
        (".", |scenario| _ = scenario.delete("../state")),
    ];
    for (dir, setup) in cases {
        for should_update in [true, false] {
            let scenario = create_committed_repo();
            setup(&scenario);
            let run_in_directory = |args: &str| scenario.run(&format!("-C {dir} {args}"));
            run_in_directory("status --check").assert_success();
            run_in_directory("plan").assert_success().assert_contains("needs your approval");
            if should_update {
                scenario.write_package("two");
                scenario.delete("../team/skills/pdf/notes.md");
                run_in_directory("status --check")
                    .assert_exit_code(3)
                    .assert_not_contains("conflict");
                run_in_directory("apply --yes").assert_success().assert_contains("5 to change");
                assert!(!scenario.exists(&format!("{dir}/.claude/skills/pdf/notes.md")));
            }
            run_in_directory("remove team --yes").assert_success();
            let remaining_tree = providerctl_tests::Tree::snapshot(&scenario.get_path(dir));
            assert_eq!(remaining_tree.0.keys().collect::<Vec<_>>(), ["providerctl.toml"]);
            run_in_directory("undo --yes").assert_success();
            run_in_directory("status --check").assert_success();
        }
    }
}

#[test]
fn a_branch_switch_is_not_drift() {
    let scenario = create_committed_repo();
    scenario.run_git("", "switch -qc next");
    scenario.write_package("two");
    scenario.write_skill("new", "new");
    scenario.run("apply --yes").assert_success();
    scenario.run_git("", "add -A");
    scenario.run_git("", "commit -qm two");
    scenario.run_git("", "switch -q main");
    scenario.run("status").assert_success().assert_not_contains("conflict");
    scenario.write_package("one");
    scenario.delete("../team/skills/new").write(".claude/skills/new/SKILL.md", "this branch's own");
    scenario.run("status --check").assert_success();
    scenario.run("remove team --yes").assert_success();
    assert_eq!(scenario.read(".claude/skills/new/SKILL.md"), "this branch's own");
}

#[test]
fn status_uses_the_lockfile_when_the_source_is_unavailable() {
    let scenario = create_committed_repo();
    scenario.delete("../team").delete("../state");
    scenario.run("status --check").assert_success();
    scenario.edit_file(".mcp.json", "tracker-one", "other");
    scenario.delete(".claude/skills/pdf/notes.md");
    scenario
        .run("status --check")
        .assert_exit_code(3)
        .assert_contains("`mcpServers.tracker` was edited")
        .assert_contains("to be restored");
    scenario.run_git("", "checkout -q .");
    scenario.edit_file("providerctl.toml", "path =", "only = [\"pdf\"]\npath =");
    scenario.run("status --check").assert_exit_code(3).assert_contains("not fetched");
}

#[test]
fn a_lockfile_cannot_claim_a_path_outside_the_harness_layout() {
    let scenario = create_committed_repo();
    scenario.write("src/ship.md", "Ship one.\n").delete("../state");
    scenario.edit_file(
        "providerctl.lock",
        "claude-code:.claude/commands/ship.md",
        "claude-code:src/ship.md",
    );
    scenario.run("remove team --yes").assert_exit_code(1).assert_contains("claims `src/ship.md`");
}

#[test]
fn a_saved_plan_is_applied_exactly_or_refused_as_stale() {
    let changes: [fn(&Scenario); 4] = [
        |scenario| scenario.write_package("three"),
        |scenario| {
            scenario.edit_file(&scenario.manifest_path(), "harnesses", "# a comment\nharnesses")
        },
        |scenario| {
            scenario.edit_file(
                &scenario.get_scoped_path(".claude/skills/pdf/SKILL.md"),
                "one",
                "mine",
            )
        },
        |scenario| _ = scenario.delete(&scenario.get_scoped_path(".claude/skills/pdf/notes.md")),
    ];
    for change in changes {
        for_each_scope(|scenario| {
            scenario.add_package("").assert_success();
            scenario.write_package("two");
            scenario.run("plan --out ../plan.json --on-conflict overwrite").assert_success();
            change(scenario);
            scenario.assert_refused(&scenario.add_scope_flag("apply ../plan.json"), "stale");
            scenario.run("plan --out ../plan.json --on-conflict overwrite").assert_success();
            scenario.run("apply ../plan.json").assert_success();
            scenario.run("status --check").assert_success();
            scenario.run("apply ../plan.json").assert_exit_code(1).assert_contains("stale");
        });
    }
}

#[test]
fn undo_does_not_discard_a_later_edit() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.add_package("").assert_success();
    scenario.edit_file(".claude/commands/ship.md", "one", "mine");
    scenario.edit_file("providerctl.toml", "../team", "../mine");
    CommandOutput::capture(&mut scenario.build_command("undo --yes"))
        .assert_exit_code(1)
        .assert_contains("ship.md: this path was edited")
        .assert_contains("providerctl.toml");
    scenario.run("undo --yes --on-conflict keep").assert_success();
    assert_eq!(
        scenario.snapshot_tree().find_files_containing("mine"),
        [".claude/commands/ship.md", "providerctl.toml"]
    );
}

#[test]
fn undo_keeps_later_edits_of_the_manifest() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        scenario.write("../more/skills/tea/SKILL.md", format_skill("tea", "Boil."));
        let manifest_with_team = scenario.read(&scenario.manifest_path());
        scenario.run("add ../more --yes").assert_success();
        scenario.run("remove team --yes").assert_success();
        scenario.edit_file(&scenario.manifest_path(), "harnesses =", "# Mine.\nharnesses =");
        scenario.run("undo --yes").assert_success();
        scenario.run("undo --yes").assert_success();
        scenario.run("status --check").assert_success();
        assert_eq!(
            scenario.read(&scenario.manifest_path()).replace("# Mine.\n", ""),
            manifest_with_team
        );

        scenario.edit_file(&scenario.manifest_path(), "allow =", "exclude = [\"pdf\"]\nallow =");
        scenario
            .run("undo --yes")
            .assert_exit_code(1)
            .assert_contains("providerctl.toml: this path was edited");
        scenario.edit_file(&scenario.manifest_path(), "exclude = [\"pdf\"]\n", "");
        scenario.run("undo --yes").assert_success();
        let manifest = scenario.read(&scenario.manifest_path());
        assert!(manifest.contains("# Mine.") && !manifest.contains("team"), "{manifest}");
    });
}

#[test]
fn history_continues_when_the_ledger_is_lost() {
    let scenario = Scenario::new(test_env!(), false);
    write_conflicting_files(&scenario);
    let before = scenario.snapshot_tree();
    scenario.add_package("--on-conflict overwrite").assert_success();
    fs::remove_file(scenario.get_state_dir().join("ledger")).unwrap();
    scenario.write_package("two");
    scenario.run("apply --yes").assert_success().assert_contains("generation 2");
    scenario.run("undo --yes").assert_success();
    scenario.run("undo --yes").assert_success();
    scenario.snapshot_tree().assert_equals(&before);
}

#[test]
fn removal_never_deletes_the_source_through_a_symlink() {
    for layer in ["", "--local"] {
        let scenario = Scenario::new(test_env!(), true);
        scenario.add_package(layer).assert_success();
        let installed_path = "~/.claude/skills/pdf";
        scenario
            .delete(installed_path)
            .symlink(installed_path, scenario.get_path("../team/skills/pdf"));
        let removal = format!("remove team --yes {layer}");
        for command in [&removal, "undo --yes"] {
            scenario
                .run(command)
                .assert_exit_code(1)
                .assert_contains("is a symlink into the source of package `team`");
        }
        scenario.delete(installed_path);
        scenario.run(&removal).assert_success();
        assert!(scenario.exists("../team/skills/pdf/SKILL.md"));
    }
}

#[test]
fn a_package_can_be_removed_while_another_source_is_unavailable() {
    for is_state_lost in [false, true] {
        let scenario = create_committed_repo();
        // Both packages rely on the `AGENTS.md` import that is added to `CLAUDE.md`.
        scenario.write("CLAUDE.md", "Mine.\n").write("../more/instructions/tea.md", "Boil.\n");
        scenario.run("apply --yes").assert_success();
        let before = scenario.snapshot_tree();
        scenario.run("add ../more --yes").assert_success();
        fs::rename(scenario.get_path("../team"), scenario.get_path("../away")).unwrap();
        if is_state_lost {
            scenario.delete("../state");
        }
        scenario
            .run("remove more --yes")
            .assert_success()
            .assert_contains("that package is left unchanged");
        scenario.snapshot_tree().assert_equals(&before);
        scenario.run("remove team --yes").assert_success();
        assert!(!scenario.exists(".claude/skills/pdf"));
    }
}
