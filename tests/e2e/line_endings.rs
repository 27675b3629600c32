//! Tests that a checkout with `core.autocrlf` behaves like one with LF line endings.

use providerctl_tests::{CommandOutput, Tree, format_skill, test_env};

use crate::scenario::{HARNESSES, Scenario};

const SKILL: &str = "../clone/.claude/skills/pdf/SKILL.md";

/// Commits a project with its `path` source and outputs, and clones it with CRLF line endings.
fn create_crlf_clone() -> Scenario {
    let scenario = Scenario::new(test_env!(), false);
    let server = r#"{"echo": {"command": "cat", "args": ["${CLAUDE_PLUGIN_ROOT}/data.txt"]}}"#;
    scenario
        .write("../team/.mcp.json", server)
        .write("../team/data.txt", "started\n")
        .write("../team/skills/pdf/run.bat", "echo one\r\n")
        .write("../team/skills/pdf/image.bin", "\0\r\n\n")
        .write("../team/skills/pdf/latin1.txt", b"caf\xe9\n");
    std::fs::rename(scenario.get_path("../team"), scenario.get_path("team")).unwrap();
    scenario
        .run(&format!("add ./team --yes --allow mcp.start --harness {HARNESSES}"))
        .assert_success();
    scenario.run_git("", "init -q");
    scenario.run_git("", "add -A");
    scenario.run_git("", "commit -qm one");
    scenario.run_git("", "clone -q -c core.autocrlf=true . ../clone");
    assert!(scenario.read(SKILL).contains("\r\n"));
    scenario
}

fn run_in_clone(scenario: &Scenario, args: &str) -> CommandOutput {
    scenario.run(&format!("-C ../clone {args}"))
}

#[test]
fn autocrlf_clone_is_clean() {
    let scenario = create_crlf_clone();
    let before = Tree::snapshot(&scenario.get_path("../clone"));
    for args in ["status --check", "plan --check", "apply --yes --locked", "status --check"] {
        run_in_clone(&scenario, args).assert_success();
    }
    Tree::snapshot(&scenario.get_path("../clone")).assert_equals(&before);
    run_in_clone(&scenario, "mcp run echo").assert_success().assert_contains("started");

    scenario.delete("../clone/team").delete("../state");
    run_in_clone(&scenario, "status --check").assert_success();
}

#[test]
fn update_writes_same_lockfile_as_lf_checkout_and_removal_is_complete() {
    for has_ledger in [false, true] {
        let scenario = create_crlf_clone();
        if has_ledger {
            run_in_clone(&scenario, "apply --yes").assert_success();
        }
        for (root, newline) in [(".", "\n"), ("../clone", "\r\n")] {
            let files =
                [("SKILL.md", format_skill("pdf", "two")), ("new.md", "untracked\n".to_owned())];
            for (name, text) in files {
                scenario
                    .write(&format!("{root}/team/skills/pdf/{name}"), text.replace('\n', newline));
            }
            scenario.run(&format!("-C {root} apply --yes")).assert_success();
        }
        assert_eq!(scenario.read("../clone/providerctl.lock"), scenario.read("providerctl.lock"));
        assert_eq!(scenario.read(SKILL), format_skill("pdf", "two"));

        run_in_clone(&scenario, "remove team --yes").assert_success();
        let tree = Tree::snapshot(&scenario.get_path("../clone"));
        let remaining_paths: Vec<_> =
            tree.0.keys().filter(|path| !path.starts_with("team")).collect();
        assert_eq!(remaining_paths, ["providerctl.toml"]);
        run_in_clone(&scenario, "undo --yes").assert_success();
        run_in_clone(&scenario, "status --check").assert_success();
    }
}

#[test]
fn edit_in_crlf_checkout_is_conflict() {
    let scenario = create_crlf_clone();
    scenario.edit_file(SKILL, "one", "mine");
    run_in_clone(&scenario, "status --check").assert_exit_code(3).assert_contains("1 conflict");
    run_in_clone(&scenario, "remove team --yes").assert_exit_code(1).assert_contains("was edited");
    assert!(scenario.read(SKILL).contains("mine"));
}

#[test]
fn update_that_changes_only_line_endings_is_installed() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.add_package("").assert_success();
    for content in ["echo one\r\n", "echo one\n"] {
        scenario.write("../team/skills/pdf/scripts/run.sh", content);
        scenario.run("apply --yes").assert_success();
        assert_eq!(scenario.read(".claude/skills/pdf/scripts/run.sh"), content);
        scenario.delete("../state");
    }
}

#[test]
fn multiline_string_in_crlf_manifest_has_same_value() {
    let scenario = Scenario::new(test_env!(), false);
    let manifest = "harnesses = ['codex']\n[mcp.a]\ncommand = 'sh'\nargs = ['-c', '''a\nb''']\n";
    scenario.write("providerctl.toml", manifest).run("apply --yes").assert_success();
    scenario.write("providerctl.toml", manifest.replace('\n', "\r\n"));
    scenario.run("status --check").assert_success();
}

#[test]
fn undo_accepts_files_that_git_converted_after_apply() {
    let scenario = create_crlf_clone();
    scenario.write("../more/skills/tea/SKILL.md", format_skill("tea", "Boil."));
    run_in_clone(&scenario, "add ../more --yes").assert_success();
    for args in ["add -A", "commit -qm two", "checkout -q HEAD~1", "checkout -q main"] {
        scenario.run_git("../clone", args);
    }
    assert!(scenario.read("../clone/.claude/skills/tea/SKILL.md").contains("\r\n"));
    run_in_clone(&scenario, "undo --yes").assert_success();
    assert_eq!(scenario.run_git("../clone", "diff HEAD~1"), "");
}
