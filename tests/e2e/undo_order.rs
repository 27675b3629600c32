//! Tests `undo N` for generations other than the newest.

use providerctl_tests::{format_skill, test_env};
use serde_json::json;

use crate::scenario::{Scenario, for_each_scope};

#[test]
fn a_redo_reports_the_edit_that_it_overwrites() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        let path = scenario.get_scoped_path(".claude/skills/pdf/SKILL.md");
        scenario.write(&path, "my edit\n");
        scenario.run("apply --yes --on-conflict overwrite").assert_success();
        scenario.run("undo --yes").assert_success().assert_contains("1 to change");
        scenario.run("undo 3 --yes --on-conflict keep").assert_success().assert_contains("kept:");
        assert_eq!(scenario.read(&path), "my edit\n");

        let redo = scenario.run("undo 3 --yes").assert_success();
        redo.assert_contains("overwritten:").assert_contains("1 to change");
        scenario.run("status --check").assert_success();
        scenario.run("undo 4 --yes").assert_success().assert_contains("1 to change");
        assert_eq!(scenario.read(&path), "my edit\n");
    });
}

#[test]
fn files_of_a_later_generation_stay_owned() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        scenario.write("../team/skills/pdf/later.md", "added later\n");
        scenario.run("apply --yes").assert_success();
        scenario.run("undo 1 --yes --on-conflict overwrite").assert_success();
        scenario.run_init();
        scenario.run("apply --yes").assert_success();
        assert!(!scenario.exists(&scenario.get_scoped_path(".claude/skills/pdf")));
    });
}

#[test]
fn no_hook_remains_after_undos_in_any_order_and_a_removal() {
    let steps = "add,remove,2 overwrite,edit,edit,2 keep,add,4 overwrite,edit,3 keep,edit,7 keep,\
                 fail,fail,14 overwrite";
    for_each_scope(|scenario| {
        let write_package = |version: usize| {
            let handler = json!({"type": "command", "command": format!("echo v{version}")});
            let hooks = json!({"hooks": {"SessionStart": [{"hooks": [handler]}]}});
            scenario.write("../guard/hooks/hooks.json", hooks.to_string());
            scenario.write(
                "../guard/skills/a/SKILL.md",
                format_skill("a", &format!("echo v{version}")),
            );
        };
        write_package(0);
        scenario.run("init --harness claude-code").assert_success();
        for (index, step) in steps.split(',').enumerate() {
            let args = match step {
                "add" => "add ../guard --allow shell.execute".to_owned(),
                "remove" => "remove guard".to_owned(),
                "edit" => {
                    write_package(index + 1);
                    "apply".to_owned()
                }
                "fail" => "undo".to_owned(),
                _ => format!("undo {}", step.replace(' ', " --on-conflict ")),
            };
            scenario.run(&format!("{args} --yes"));
        }
        scenario.run("remove --all --yes --on-conflict overwrite").assert_success();
        assert_eq!(scenario.snapshot_tree().find_files_containing("echo v"), [""; 0]);
    });
}

#[test]
fn committed_outputs_stay_owned_after_an_undo_that_rewrites_the_lockfile() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.run_init();
    scenario.write("../other/skills/other/SKILL.md", format_skill("other", "text"));
    scenario.run("add ../other --yes").assert_success();
    scenario.add_package("").assert_success();
    scenario.run_git("", "init -q");
    scenario.write_skill("later", "text");
    scenario.run("apply --yes").assert_success();
    scenario.run_git("", "add -A");
    scenario.run("undo 2 --yes --on-conflict overwrite").assert_success();
    scenario.run("remove --all --yes").assert_success();
    assert!(!scenario.exists(".claude/skills"));
}

#[test]
fn undoing_an_earlier_add_keeps_the_lockfile_entries_of_later_packages() {
    for_each_scope(|scenario| {
        scenario.run_init();
        for name in ["first", "second"] {
            scenario.write(&format!("../{name}/{name}/SKILL.md"), format_skill(name, "text"));
            scenario.run(&format!("add ../{name} --yes")).assert_success();
        }
        scenario.run("undo 1 --yes").assert_success();
        assert!(!scenario.exists(&scenario.get_scoped_path(".claude/skills/first")));
        assert!(scenario.exists(&scenario.get_scoped_path(".claude/skills/second")));
        scenario.run("apply --locked --yes").assert_success().assert_contains("nothing to do");
    });
}

#[test]
fn undoing_an_update_of_a_removed_package_restores_no_output() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        scenario.write_skill("pdf", "second version");
        scenario.run("apply --yes").assert_success();
        scenario.run("remove team --yes").assert_success();
        let expected = scenario.snapshot_tree();
        scenario.run("undo 2 --yes").assert_success();
        scenario.snapshot_tree().assert_equals(&expected);
    });
}

#[test]
fn undoing_an_earlier_add_reverts_its_harness_unless_a_later_package_uses_it() {
    for later_args in [None, Some(""), Some("--harness codex")] {
        let env = test_env!();
        for name in ["team", "first", "second"] {
            env.write(&format!("../{name}/{name}/SKILL.md"), format_skill(name, "text"));
        }
        env.write("providerctl.toml", "harnesses = ['claude-code']\n");
        env.run("add ../first --local --harness codex --yes").assert_success();
        let manifest = env.read("providerctl.local.toml");
        env.write("providerctl.local.toml", format!("# Mine.\n{manifest}"));
        if let Some(args) = later_args {
            env.run(&format!("add ../second --local --yes {args}")).assert_success();
        }
        env.run("undo 1 --yes").assert_success();
        let manifest = env.read("providerctl.local.toml");
        assert!(manifest.contains("# Mine.") && !manifest.contains("first"), "{manifest}");
        env.run("add ../team --yes").assert_success();
        assert_eq!(env.exists(".agents/skills/team"), later_args.is_some(), "{manifest}");
    }
}
