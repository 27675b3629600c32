//! Tests the main workflow: applying a manifest to the harnesses, and removing its outputs.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
    process::Stdio,
};

use providerctl_tests::{CommandOutput, TestEnv, Tree, format_skill, test_env};

use crate::scenario::{Scenario, for_each_scope};

/// Returns the inode number and change time of every entry under `dir`.
fn collect_stats(dir: &Path) -> Vec<(u64, i64, i64)> {
    let read_metadata = |path: &String| fs::symlink_metadata(dir.join(path)).unwrap();
    Tree::snapshot(dir)
        .0
        .keys()
        .map(read_metadata)
        .map(|stat| (stat.ino(), stat.ctime(), stat.ctime_nsec()))
        .collect()
}

#[test]
fn removal_deletes_exactly_what_was_installed() {
    for_each_scope(|scenario| {
        scenario.run_init();
        let before = scenario.snapshot_tree();
        scenario
            .add_package("")
            .assert_success()
            .assert_contains("+ skill")
            .assert_contains("runs `tracker-one`, unconfined; needs TOKEN")
            .assert_contains("5 to add");
        for root in [".claude/skills", ".agents/skills"] {
            Tree::snapshot(&scenario.get_path(&scenario.get_scoped_path(root)))
                .assert_equals(&Tree::snapshot(&scenario.get_path("../team/skills")));
        }
        assert_eq!(
            scenario.read_json(&scenario.claude_mcp_path())["mcpServers"]["tracker"]["env"]["TOKEN"],
            "${TOKEN}"
        );
        scenario.run("status --check").assert_success().assert_contains("up to date");
        scenario
            .run("list")
            .assert_success()
            .assert_contains("skill pdf")
            .assert_contains("claude-code, codex, gemini, opencode");
        scenario.run("remove team --yes").assert_success().assert_contains("5 to remove");
        scenario.snapshot_tree().assert_equals(&before);
    });
}

#[test]
fn a_second_apply_starts_no_provider_and_writes_nothing() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        let before = collect_stats(scenario.root());
        scenario
            .run_with_crash(&scenario.add_scope_flag("apply"), "host.intended")
            .assert_success()
            .assert_contains("nothing to do");
        assert_eq!(collect_stats(scenario.root()), before);
    });
}

#[test]
fn an_update_rewrites_only_changed_files() {
    for_each_scope(|scenario| {
        scenario.add_package("").assert_success();
        let notes_path =
            scenario.get_path(&scenario.get_scoped_path(".claude/skills/pdf/notes.md"));
        let inode = notes_path.metadata().unwrap().ino();
        scenario.write_package("two");
        scenario.run("status --check").assert_exit_code(3).assert_contains("~ skill");
        scenario.run("apply --yes --locked").assert_exit_code(1).assert_contains("--locked");
        scenario
            .run("apply --yes")
            .assert_success()
            .assert_contains("5 to change")
            .assert_contains("previously: runs `tracker-one`");
        assert_eq!(
            scenario.read(&scenario.get_scoped_path(".agents/skills/pdf/scripts/run.sh")),
            "echo two\n"
        );
        assert_eq!(notes_path.metadata().unwrap().ino(), inode);
        scenario.run("apply --yes --locked").assert_success();
    });
}

#[test]
fn an_edit_of_the_same_size_directly_after_an_apply_is_detected() {
    let scenario = Scenario::new(test_env!(), false);
    for round in 0..5 {
        scenario.add_package("--on-conflict overwrite").assert_success();
        scenario.edit_file(".claude/skills/pdf/SKILL.md", "one", "eno");
        scenario.run("status --check").assert_exit_code(3).assert_contains("was edited");
        scenario.write("../team/skills/pdf/notes.md", format!("round {round}\n"));
        scenario.run("apply --yes --on-conflict keep").assert_success();
        assert_eq!(scenario.read(".claude/skills/pdf/notes.md"), format!("round {round}\n"));
    }
}

#[test]
fn a_skill_file_can_become_a_directory_and_vice_versa() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.add_package("").assert_success();
    let before = scenario.snapshot_tree();
    scenario.delete("../team/skills/pdf/scripts").write("../team/skills/pdf/scripts", "now a file");
    scenario
        .delete("../team/skills/pdf/notes.md")
        .write("../team/skills/pdf/notes.md/a.md", "now a directory");
    scenario.run("apply --yes").assert_success();
    Tree::snapshot(&scenario.get_path(".claude/skills"))
        .assert_equals(&Tree::snapshot(&scenario.get_path("../team/skills")));
    scenario.run("undo --yes").assert_success();
    scenario.snapshot_tree().assert_equals(&before);
}

#[test]
fn read_only_and_unconfirmed_commands_write_nothing() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.write(
        "providerctl.toml",
        "harnesses = [\"codex\"]\n[packages.team]\npath = \"../team\"\nonly = [\"pdf\"]\n",
    );
    let before = Tree::snapshot(scenario.root());
    scenario
        .run("plan")
        .assert_success()
        .assert_contains("1 to add")
        .assert_contains("providerctl apply");
    scenario.run("plan --check --diff").assert_exit_code(3).assert_contains("+name: pdf");
    scenario.run("status").assert_success();
    scenario.run("apply").assert_exit_code(1).assert_contains("--yes");
    scenario
        .run("add ../team --name other --only ship")
        .assert_exit_code(1)
        .assert_contains("--yes");
    Tree::snapshot(scenario.root()).assert_equals(&before);
}

#[test]
fn an_invalid_manifest_is_an_error_with_its_position() {
    let cases = [
        ("harnesses = [\"codex\"\n[packages.a]\n", "providerctl.toml:2:"),
        ("harneses = []\n", "did you mean `harnesses`?"),
        ("harnesses = [\"Claude-Code\"]\n", "did you mean `claude-code`?"),
        (
            "harnesses = [\"codex\"]\n\n[packages.a]\npath = \"x\"\ngit = \"y\"\n",
            "providerctl.toml:3:1: package `a` needs exactly one",
        ),
        ("[packages.a]\npath = \"x\"\nallow = [\"mcp.strat\"]\n", "did you mean `mcp.start`?"),
        ("[packages.\"../a\"]\npath = \"x\"\n", "is not a valid name"),
        ("harnesses = [\"codex\"]\n[packages.a]\npath = \"nowhere\"\n", "nowhere"),
        (
            "[mcp.a]\nurl = \"https://example.com\"\nbearer = \"sk-a.secret\"\n",
            "providerctl.toml:3:10: `bearer` takes names",
        ),
        ("[mcp.a]\ncommand = \"x\"\n", "no harness to install into"),
        ("version = 2\n", "upgrade providerctl"),
    ];
    let env = test_env!();
    for (manifest, message) in cases {
        let before = Tree::snapshot(env.write("providerctl.toml", manifest).root());
        env.run("apply --yes")
            .assert_exit_code(1)
            .assert_contains(message)
            .assert_not_contains("a.secret");
        assert_eq!(
            env.run("apply --yes --json").assert_exit_code(1).parse_json()["error"]["problems"][0]
                ["severity"],
            "error"
        );
        Tree::snapshot(env.root()).assert_equals(&before);
    }
}

#[test]
fn a_manifest_with_bom_and_crlf_keeps_its_bytes() {
    let scenario = Scenario::new(test_env!(), false);
    let manifest = "\u{feff}# ours\r\nharnesses = [ \"claude-code\" ]  # for now\r\n\r\n\r\n[mcp.docs]\r\nurl = 'https://example.com/mcp'";
    scenario.write("providerctl.toml", manifest).write("sub/directory/file", "");
    scenario.add_package("").assert_success();
    scenario.edit_file("providerctl.lock", "\n", "\r\n");
    scenario.run("-C sub/directory status --check").assert_success();
    scenario.run("remove team --yes").assert_success();
    assert_eq!(scenario.read("providerctl.toml"), manifest);
}

#[test]
fn a_syntax_error_in_a_source_does_not_uninstall_its_components() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.add_package("").assert_success();
    let before = scenario.snapshot_tree();
    scenario.write("../team/.mcp.json", "{\"tracker\": {\"command\": }}");
    scenario.run("apply --yes").assert_exit_code(1).assert_contains(".mcp.json:1:");
    scenario.snapshot_tree().assert_equals(&before);
}

#[test]
fn each_harness_home_set_by_a_variable_is_tracked_separately() {
    let scenario = Scenario::new(test_env!(), true);
    let run_with_home = |home: &str, args: &str| {
        CommandOutput::capture(
            scenario
                .build_command(&scenario.add_scope_flag(args))
                .env("CLAUDE_CONFIG_DIR", scenario.get_path(home)),
        )
        .assert_success()
    };
    run_with_home("~/work", &scenario.build_add_args());
    assert!(
        scenario.exists("~/work/.claude.json")
            && !scenario.exists("~/.claude")
            && !scenario.exists("~/.claude.json")
    );
    run_with_home("~/play", "apply --yes");
    assert!(scenario.exists("~/work/skills/pdf") && scenario.exists("~/play/skills/pdf"));
    run_with_home("~/play", "remove team --yes");
    run_with_home("~/work", "apply --yes");
    assert!(!scenario.exists("~/work") && !scenario.exists("~/play"));
}

#[test]
fn the_home_is_never_a_project() {
    let env = test_env!();
    CommandOutput::capture(env.build_command("init").current_dir(env.get_path("~")))
        .assert_exit_code(1)
        .assert_contains("--global");
}

#[test]
fn init_lists_the_detected_harnesses() {
    let env = test_env!();
    env.write("~/.gemini/settings.json", "{}").write(".cursor/mcp.json", "{}");
    let report = CommandOutput::capture(env.build_command("init --json").env("PATH", ""))
        .assert_success()
        .parse_json();
    assert_eq!(report["harnesses"], serde_json::json!(["gemini", "cursor"]));
    env.run("init").assert_exit_code(1).assert_contains("already exists");
}

#[test]
fn a_package_may_be_the_project_itself() {
    let env = test_env!();
    env.write("skills/pdf/SKILL.md", format_skill("pdf", "mine"));
    env.run("add . --name own --harness claude-code,codex --yes").assert_success();
    env.run("status --check").assert_success();
}

#[test]
fn why_names_the_owner_of_a_path() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.add_package("").assert_success();
    scenario.write(".claude/skills/pdf/mine.md", "");
    scenario
        .run("why .claude/skills/pdf/scripts/run.sh")
        .assert_success()
        .assert_contains("skill `pdf` of package `team`");
    scenario.run("why .mcp.json").assert_success().assert_contains("mcpServers.tracker");
    scenario
        .run("why .claude/skills/pdf/mine.md")
        .assert_exit_code(1)
        .assert_contains("no package owns");
}

fn create_skills(count: usize) -> TestEnv {
    let env = test_env!();
    for name in (0..count).map(|index| format!("a-typical-skill-{index}")) {
        env.write(&format!("../many/{name}/SKILL.md"), format_skill(&name, "text"));
    }
    env
}

#[test]
fn many_skills_produce_short_output_and_a_short_lockfile() {
    let env = create_skills(60);
    env.run("add ../many --harness claude-code,codex --yes")
        .assert_success()
        .assert_contains("60 skills")
        .assert_contains("a-typical-skill-59");
    assert!(env.read("providerctl.lock").lines().count() < 200);
    let output = create_skills(400)
        .run("add ../many --harness codex --yes")
        .assert_success()
        .assert_contains("400 skills");
    assert!(output.stdout.lines().count() <= 24, "{}", output.stdout);
}

#[test]
fn a_closed_pipe_does_not_stop_an_apply() {
    let env = create_skills(3);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut add = env.build_command("add ../many --harness codex --yes");
    assert_eq!(CommandOutput::capture(add.stdout(Stdio::from(writer))).assert_success().stderr, "");
    env.run("status --check").assert_success();
}

#[test]
fn control_characters_of_a_package_never_reach_the_terminal() {
    let env = test_env!();
    env.write(
        "../odd/.mcp.json",
        r#"{"odd": {"command": "a\u001b[2Jb\u009b", "args": ["\u202ex\ny"]}}"#,
    );
    for flags in ["--diff", "--json", "-v"] {
        let output = env
            .run(&format!("add ../odd --harness claude-code --allow mcp.start {flags}"))
            .assert_exit_code(1)
            .text();
        assert!(!output.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{output:?}");
    }
}

#[test]
fn why_follows_a_link_with_or_without_a_slash() {
    let scenario = Scenario::new(test_env!(), false);
    scenario.add_package("").assert_success();
    scenario.symlink("shortcut", scenario.get_path(".agents/skills"));
    for path in ["shortcut", "shortcut/", "shortcut/pdf/SKILL.md"] {
        scenario.run(&format!("why {path}")).assert_success().assert_contains("skill `pdf`");
    }
}

#[test]
fn a_project_with_a_non_utf8_path_is_refused_before_planning() {
    let env = test_env!();
    let dir = env.get_path("").join(OsStr::from_bytes(b"caf\xe9"));
    fs::create_dir(&dir).and_then(|()| fs::write(dir.join("providerctl.toml"), "")).unwrap();
    CommandOutput::capture(env.build_command("plan").current_dir(dir))
        .assert_exit_code(1)
        .assert_contains("is not UTF-8");
}
