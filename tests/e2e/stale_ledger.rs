//! Tests that a ledger proves ownership only for the project, lockfile and inode that it records.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use providerctl_tests::{CommandOutput, TestEnv, format_skill, test_env};

use crate::scenario::{Scenario, for_each_scope};

const SKILL: &str = ".claude/skills/pdf/SKILL.md";
const EMPTY_MANIFEST: &str = "harnesses = [\"claude-code\"]\n";

fn write_with_mtime(env: &TestEnv, path: &str, content: &[u8], modified_time: SystemTime) {
    env.write(path, content);
    File::options()
        .write(true)
        .open(env.get_path(path))
        .unwrap()
        .set_modified(modified_time)
        .unwrap();
}

#[test]
fn older_file_moved_or_copied_over_output_survives_reboot() {
    for (program, option) in [("mv", "-f"), ("cp", "-p")] {
        for content in ["my only copy\n", ""] {
            for_each_scope(|scenario| {
                let yesterday = SystemTime::now() - Duration::from_secs(86_400);
                write_with_mtime(scenario, "../mine.md", content.as_bytes(), yesterday);
                scenario.add_package("").assert_success();
                let output_path = scenario.get_scoped_path(SKILL);
                let paths = [scenario.get_path("../mine.md"), scenario.get_path(&output_path)];
                CommandOutput::capture(
                    scenario.build_program_command(program).arg(option).args(paths),
                )
                .assert_success();
                scenario.run_after_reboot("status").assert_contains("1 conflict");
                scenario.run_after_reboot("apply --yes").assert_exit_code(1);
                assert_eq!(scenario.read(&output_path), content);
            });
        }
    }
}

#[test]
fn zeroed_output_is_repaired_and_edit_with_preserved_time_is_kept() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.add_package("").assert_success();
    let (original_text, edited_path) = (scenario.read(SKILL), ".claude/skills/pdf/notes.md");
    for (path, content) in [(SKILL, vec![0; original_text.len()]), (edited_path, b"mine".to_vec())]
    {
        let modified_time = scenario.get_path(path).metadata().unwrap().modified().unwrap();
        write_with_mtime(&scenario, path, &content, modified_time);
    }
    scenario.run_after_reboot("recover").assert_success();
    assert_eq!(
        (scenario.read(SKILL), scenario.read(edited_path)),
        (original_text, "mine".to_owned())
    );
}

#[test]
fn branch_without_package_keeps_tracked_files_and_entries() {
    for_each_scope(|scenario| {
        let repository = if scenario.is_global { "~" } else { "" };
        let servers =
            r#"{"mcpServers": {"db": {"type": "stdio", "command": "db", "args": ["x"]}}}"#;
        scenario.write(&scenario.get_scoped_path(SKILL), format_skill("pdf", "mine"));
        scenario.write(&scenario.claude_mcp_path(), servers);
        scenario.write(&scenario.manifest_path(), EMPTY_MANIFEST).run_git(repository, "init -q");
        scenario.commit_all(repository);
        scenario.run_git(repository, "switch -qc trial");
        scenario.run("import ../imported --adopt --yes").assert_success();
        scenario.commit_all(repository);

        for branch in ["main", "trial", "main", "trial"] {
            scenario.run_git(repository, &format!("switch -q {branch}"));
            scenario.run("status --check").assert_success();
            scenario.run("apply --yes").assert_success();
            assert_eq!(scenario.run_git(repository, "status --porcelain"), "", "on {branch}");
        }
        scenario.run("remove imported --yes").assert_success();
        assert!(!scenario.exists(&scenario.get_scoped_path(SKILL)));
    });
}

#[test]
fn branch_without_package_keeps_untracked_originals_of_an_import() {
    for_each_scope(|scenario| {
        let repository = if scenario.is_global { "~" } else { "" };
        let (skill_path, servers_path) =
            (scenario.get_scoped_path(SKILL), scenario.claude_mcp_path());
        scenario.write(&scenario.get_scoped_path(".gitignore"), ".claude*\n.mcp.json\n");
        scenario.write(&skill_path, format_skill("pdf", "mine"));
        scenario
            .write(&servers_path, r#"{"mcpServers": {"db": {"type": "stdio", "command": "db"}}}"#);
        scenario.write(&scenario.manifest_path(), EMPTY_MANIFEST).run_git(repository, "init -q");
        scenario.commit_all(repository);
        scenario.run_git(repository, "switch -qc trial");
        scenario.run("import ../imported --adopt --yes").assert_success();
        scenario.commit_all(repository);

        for branch in ["main", "trial", "main", "trial"] {
            scenario.run_git(repository, &format!("switch -q {branch}"));
            scenario.run("apply --yes").assert_success();
            assert_eq!(scenario.read(&skill_path), format_skill("pdf", "mine"), "on {branch}");
            assert_eq!(scenario.read_json(&servers_path)["mcpServers"]["db"]["command"], "db");
        }
        scenario.run("remove imported --yes").assert_success();
        assert!(!scenario.exists(&skill_path));
    });
}

#[test]
fn stale_ledger_does_not_permit_overwriting_tracked_file() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.write(SKILL, format_skill("pdf", "mine")).write("providerctl.toml", EMPTY_MANIFEST);
    scenario.run_git("", "init -q");
    scenario.commit_all("");
    scenario.run_git("", "switch -qc trial");
    scenario.run("import ../imported --adopt --yes").assert_success();
    scenario.commit_all("");
    scenario.run_git("", "switch -q main");
    scenario.add_package("").assert_exit_code(1).assert_contains("is not managed by providerctl");
    assert_eq!(scenario.read(SKILL), format_skill("pdf", "mine"));
}

#[test]
fn pull_that_removes_package_removes_its_untracked_outputs() {
    for is_rebooted in [false, true] {
        let scenario = Scenario::new(test_env!(), false);
        let servers = "{\"mcpServers\": {\"mine\": {\"command\": \"mine\"}}}\n";
        scenario.write("providerctl.toml", EMPTY_MANIFEST).write(".mcp.json", servers);
        scenario.write(".gitignore", ".claude\n").run_git("", "init -q");
        scenario.commit_all("");
        scenario.add_package("").assert_success();
        scenario.run_git("", "add providerctl.toml providerctl.lock");
        scenario.run_git("", "commit -qm add");
        scenario.run_git("", "clone -q . ../teammate");
        scenario.run("-C ../teammate remove team --yes").assert_success();
        scenario.commit_all("../teammate");
        scenario.run_git("", "pull -q --ff-only ../teammate main");

        let run_command = if is_rebooted { Scenario::run_after_reboot } else { Scenario::run };
        run_command(&scenario, "apply --yes").assert_success();
        assert!(!scenario.exists(".claude"));
        assert_eq!(scenario.read(".mcp.json"), servers);
    }
}

#[test]
fn deleted_lockfile_keeps_ownership_of_committed_outputs() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.add_package("").assert_success();
    scenario.run_git("", "init -q");
    scenario.commit_all("");
    scenario.write_package("two");
    scenario.delete("providerctl.lock");
    scenario.run("apply --yes").assert_success();
    scenario.delete("providerctl.lock");
    scenario.run("remove team --yes").assert_success();
    assert!(!scenario.exists(".claude") && !scenario.exists(".mcp.json"));
}

#[test]
fn recreated_file_is_kept_under_new_manifest() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        let output_path = scenario.get_scoped_path(SKILL);
        let content = scenario.read(&output_path);
        scenario.delete(&output_path).delete(&scenario.manifest_path().replace(".toml", ".lock"));
        scenario.write(&output_path, &content).write(&scenario.manifest_path(), EMPTY_MANIFEST);
        scenario.run_after_reboot("apply --yes").assert_success();
        assert_eq!(scenario.read(&output_path), content);
    });
}

#[test]
fn new_project_in_emptied_directory_keeps_its_entries() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.add_package("").assert_success();
    let servers = scenario.read(".mcp.json");
    scenario.delete(".mcp.json").delete("providerctl.lock");
    scenario.write(".mcp.json", &servers).write("providerctl.toml", EMPTY_MANIFEST);
    scenario.run("apply --yes").assert_success();
    assert_eq!(scenario.read(".mcp.json"), servers);
}

#[test]
fn new_project_at_reused_path_inherits_no_state() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.add_package("").assert_success();
    let files = [SKILL, ".mcp.json"].map(|path| (path, scenario.read(path)));
    fs::rename(scenario.get_path(""), scenario.get_path("../old")).unwrap();
    files.iter().for_each(|(path, content)| _ = scenario.write(path, content));
    scenario.write("providerctl.toml", EMPTY_MANIFEST);
    let before = scenario.snapshot_tree();

    scenario.run("mcp run tracker").assert_contains("approved no server");
    scenario.run("undo --yes").assert_exit_code(1).assert_contains("nothing to undo");
    scenario.run("apply --yes").assert_success();
    scenario.snapshot_tree().assert_equals(&before);
    scenario.write("../more/skills/tea/SKILL.md", format_skill("tea", "Boil."));
    scenario.run("add ../more --yes").assert_success();
    scenario.run("log").assert_contains("add more").assert_not_contains("add team");

    scenario.delete("");
    fs::rename(scenario.get_path("../old"), scenario.get_path("")).unwrap();
    scenario.run("log").assert_contains("add team").assert_not_contains("add more");
}

#[test]
fn restored_copy_of_project_keeps_its_history() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.add_package("").assert_success();
    fs::rename(scenario.get_path(""), scenario.get_path("../backup")).unwrap();
    let mut copy = scenario.build_program_command("cp");
    CommandOutput::capture(copy.current_dir(scenario.root()).args(["-a", "backup", "project"]))
        .assert_success();
    scenario.run("undo --yes").assert_success();
    assert!(!scenario.exists(SKILL));
    scenario.run("log").assert_contains("add team");
}

#[test]
fn undo_keeps_an_identical_file_that_the_ledger_no_longer_owns() {
    let env = test_env!();
    let skill = format_skill("pdf", "Shared text.");
    env.write("../team/skills/pdf/SKILL.md", &skill).write("providerctl.toml", EMPTY_MANIFEST);
    env.run("add ../team --yes").assert_success();
    env.delete(".claude").delete("providerctl.lock");
    env.write("providerctl.toml", EMPTY_MANIFEST).write(SKILL, &skill);
    env.run("undo --yes").assert_exit_code(1).assert_contains(SKILL);
    assert_eq!(env.read(SKILL), skill);
}
