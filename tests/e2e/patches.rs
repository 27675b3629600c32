//! Tests `patch`, and conflicts that do not block commands on other components.

mod bases;
mod definitions;
mod embedded_definitions;
mod git_operations;

use providerctl_tests::{
    KILLED_EXIT_CODE, TestEnv, claude_plugin,
    daemon::{Daemon, wait_until},
    format_skill, test_env,
};
use serde_json::{Value, json};

const CLAUDE_SKILL: &str = ".claude/skills/pdf/SKILL.md";
const SHARED_SKILL: &str = ".agents/skills/pdf/SKILL.md";
const SOURCE_SKILL: &str = "../team/skills/pdf/SKILL.md";
const PATCH: &str = "providerctl.patches/team/skill-pdf.patch";
const BODY: &str = "One.\n\nTwo.\n\nThree.";

/// Creates an applied project for two harnesses, whose package `team` has the table `keys`.
fn create_project(keys: &str) -> TestEnv {
    let env = test_env!();
    let manifest = format!("harnesses = ['claude-code', 'codex']\n[packages.team]\n{keys}\n");
    env.write("providerctl.toml", manifest)
        .write(SOURCE_SKILL, format_skill("pdf", BODY))
        .write("../team/skills/pdf/notes.txt", "Notes.\n")
        .write_skill("tea", "Boil.");
    if keys.contains("git =") {
        env.commit_all("../team");
    }
    env.run("apply --yes").assert_success();
    env
}

#[track_caller]
fn replace_text(env: &TestEnv, path: &str, old: &str, new: &str) {
    let text = env.read(path);
    assert!(text.contains(old), "`{old}` is not in {path}:\n{text}");
    env.write(path, text.replacen(old, new, 1));
}

/// Creates a project like [`create_project`], with a patch that replaces `One.` with `Mine.`.
fn create_patched_project(keys: &str) -> TestEnv {
    let env = create_project(keys);
    replace_text(&env, CLAUDE_SKILL, "One.", "Mine.");
    env.run("patch pdf --yes").assert_success();
    env
}

#[track_caller]
fn assert_body(env: &TestEnv, body: &str) {
    for path in [CLAUDE_SKILL, SHARED_SKILL] {
        assert_eq!(env.read(path), format_skill("pdf", body), "{path}");
    }
    env.run("status --check").assert_success();
}

#[test]
fn an_edit_propagates_to_every_harness_and_clone_and_is_merged_on_update() {
    let env = create_project("git = '../team'");
    replace_text(&env, CLAUDE_SKILL, "One.", "Mine.");
    env.assert_refused("apply --yes", "`providerctl patch pdf` saves your edit");
    env.run("patch pdf --yes").assert_success().assert_contains(PATCH);
    assert!(env.read(PATCH).contains("\n-One.\n+Mine.\n"));
    assert_body(&env, "Mine.\n\nTwo.\n\nThree.");

    replace_text(&env, SOURCE_SKILL, "Three.", "Four.");
    env.run_git("../team", "mv skills/pdf skills/moved");
    env.commit_all("../team");
    env.run("update --yes").assert_success();
    assert_body(&env, "Mine.\n\nTwo.\n\nFour.");

    env.delete("../cache").delete("../state");
    env.write(PATCH, format!("\u{feff}{}", env.read(PATCH).replace('\n', "\r\n")));
    env.run("status --check").assert_success();
    env.delete(".claude").delete(".agents").run("apply --locked --yes").assert_success();
    assert_body(&env, "Mine.\n\nTwo.\n\nFour.");

    env.run("patch --remove pdf --yes").assert_success();
    assert_body(&env, "One.\n\nTwo.\n\nFour.");
    assert!(!env.exists("providerctl.patches"));
}

#[test]
fn saving_or_removing_a_patch_updates_a_cached_skill_that_links_to_the_file() {
    for keys in ["path = '../team'", "git = '../team'"] {
        let env = create_project(keys);
        env.write_skill(
            "tea",
            "Read [the notes](../pdf/notes.txt).\n\nSee [them](../../NOTES.md).",
        )
        .write("../team/NOTES.md", "Shared.\n");
        env.commit_all("../team");
        env.run("update --yes").assert_success();
        let installed_tree = env.snapshot_tree();
        replace_text(&env, ".claude/skills/pdf/notes.txt", "Notes.", "Mine.");
        env.run("patch pdf --yes").assert_success();
        let patched_tree = env.snapshot_tree();
        env.delete("../state").run("apply --yes").assert_success();
        env.snapshot_tree().assert_equals(&patched_tree);
        env.run("patch --remove pdf --yes").assert_success();
        env.snapshot_tree().assert_equals(&installed_tree);
    }
}

#[test]
fn a_changed_patch_fails_the_check_of_a_clone_that_has_no_source() {
    let env = create_patched_project("git = '../team'");
    replace_text(&env, PATCH, "+Mine.", "+Mine.\n+More.");
    env.delete("../cache").delete("../state").run("status --check").assert_exit_code(3);
    env.run("apply --yes").assert_success();
    assert_body(&env, "Mine.\nMore.\n\nTwo.\n\nThree.");
}

#[test]
fn a_merge_conflict_blocks_the_update_until_it_is_resolved() {
    let env = create_patched_project("git = '../team'");
    replace_text(&env, SHARED_SKILL, "Three.", "Also mine.");
    env.run("patch skill:pdf --yes").assert_success();
    env.write(SOURCE_SKILL, format_skill("pdf", "Theirs.\n\nSecond.\n\nThree."));
    env.commit_all("../team");
    env.assert_refused(
        "update --yes",
        "at line 5: the patch has `Mine.`, and the source `Theirs.`",
    );
    env.run("status --check").assert_success();

    let before = env.snapshot_tree();
    for (resolution, first_line) in [("keep", "Mine."), ("overwrite", "Theirs.")] {
        env.run(&format!("update --yes --on-conflict {resolution}")).assert_success();
        assert_body(&env, &format!("{first_line}\n\nSecond.\n\nAlso mine."));
        env.run("undo --yes").assert_success();
        env.snapshot_tree().assert_equals(&before);
    }
}

#[test]
fn added_deleted_binary_and_executable_files_are_saved_and_undone() {
    let env = create_project("path = '../team'");
    let installed_tree = env.snapshot_tree();
    env.write(".claude/skills/pdf/bin/run me.sh", "true")
        .chmod(".claude/skills/pdf/bin/run me.sh", 0o755)
        .write(".claude/skills/pdf/logo.png", b"\x89PNG\0\xff")
        .write(".claude/skills/pdf/__pycache__/run.pyc", "cache")
        .write(".claude/skills/pdf/.env", "A=1")
        .delete(".claude/skills/pdf/notes.txt");
    let edited_tree = env.snapshot_tree();
    env.run("patch team --yes").assert_success();
    let snapshot_directory =
        |directory: &str| providerctl_tests::Tree::snapshot(&env.get_path(directory));
    let differing_paths = snapshot_directory(".agents/skills/pdf")
        .diff_paths(&snapshot_directory(".claude/skills/pdf"));
    assert_eq!(Vec::from_iter(differing_paths), [".env", "__pycache__", "__pycache__/run.pyc"]);
    env.run("status --check").assert_success().assert_contains("patched: skill:pdf");

    env.run("undo --yes").assert_success();
    env.snapshot_tree().assert_equals(&edited_tree);
    env.run("patch pdf --yes").assert_success();
    env.delete(".claude/skills/pdf/__pycache__").delete(".claude/skills/pdf/.env");
    env.run("patch --remove team --yes").assert_success();
    env.snapshot_tree().assert_equals(&installed_tree);
}

#[test]
fn edits_of_two_copies_and_of_the_source_are_merged_unless_they_overlap() {
    let env = create_project("path = '../team'");
    replace_text(&env, CLAUDE_SKILL, "One.", "First.");
    replace_text(&env, SHARED_SKILL, "One.", "Other.");
    env.assert_refused("patch pdf --yes", "cannot save the edit");
    replace_text(&env, SHARED_SKILL, "Other.\n\nTwo.", "One.\n\nSecond.");
    replace_text(&env, SOURCE_SKILL, "Three.", "Third.");
    env.run("patch pdf --yes").assert_success();
    assert_body(&env, "First.\n\nSecond.\n\nThird.");
}

#[test]
fn an_edit_of_a_translated_file_or_a_region_is_saved_in_the_source_format() {
    let env = create_project("path = '../team'");
    let agent = "---\nname: critic\ndescription: Reviews code\n---\nRead.\n\nJudge.\n";
    env.write("../team/agents/critic.md", agent)
        .write("../team/commands/ship.md", "---\ndescription: Ships\n---\nBuild.\n\nPush.\n")
        .write("../team/instructions/style.md", "Be brief.\n");
    env.run("apply --yes").assert_success();
    let codex_agent = ".codex/agents/critic.toml";
    let original = env.read(codex_agent);
    env.write(codex_agent, format!("model = \"fast\"\n{original}"));
    env.assert_refused("patch critic --yes", "cannot save the edit");

    env.write(
        codex_agent,
        original.replace("Reviews code", "Reviews tests").replace("Judge", "Rate"),
    );
    replace_text(&env, ".codex/skills/ship/SKILL.md", "Push.", "Push.\nTag.");
    replace_text(&env, "AGENTS.md", "Be brief.", "Be brief.\nBe kind.");
    env.run("patch critic ship style --yes").assert_success();
    let expected = "description: Reviews tests\n---\n\nRead.\n\nRate.\n";
    assert!(env.read(".claude/agents/critic.md").ends_with(expected));
    assert!(env.read(".claude/commands/ship.md").ends_with("Push.\nTag.\n"));
    env.run("status --check").assert_success();
    env.run("patch --remove style --yes").assert_success();
    assert!(!env.read("AGENTS.md").contains("Be kind."));
}

#[test]
fn an_edit_in_a_plugin_belongs_to_its_member_and_a_script_needs_approval_again() {
    let env = test_env!();
    claude_plugin::write_plugin(&env);
    let manifest = "harnesses = ['claude-code', 'codex']\n[packages.kit]\npath = '../kit'";
    env.write("providerctl.toml", format!("{manifest}\n{}\n", claude_plugin::ALLOW));
    env.run("apply --yes").assert_success();
    replace_text(&env, ".claude/skills/kit/skills/alpha/SKILL.md", "Use kit:beta", "Try kit:beta");
    replace_text(&env, ".claude/skills/kit/hooks/record.sh", "echo", "printf");
    env.run("patch alpha --yes").assert_success().assert_contains("kept:");
    assert!(env.exists("providerctl.patches/kit/skill-alpha.patch"));
    assert!(env.read(".agents/skills/alpha/SKILL.md").contains("Try beta"));

    env.run("patch kit").assert_exit_code(1).assert_contains("record.sh\" async");
    env.run("patch kit --yes").assert_success();
    assert!(env.read(".agents/packages/kit/hooks/record.sh").starts_with("printf"));
    env.run("status --check").assert_success();
}

#[test]
fn a_patch_that_runs_a_command_needs_permission_and_each_users_approval() {
    let env = create_project("path = '../team'");
    replace_text(&env, CLAUDE_SKILL, "One.", "Now: !`date`");
    env.assert_refused("patch pdf --yes", "needs `shell.execute`");
    env.write("providerctl.toml", env.read("providerctl.toml") + "allow = ['shell.execute']\n");
    env.run("patch pdf --yes").assert_success();
    let plan = env.delete("../state").run("plan --json").assert_success().parse_json();
    assert_eq!(plan["packages"][0]["changes"][0]["action"], "approve");
}

#[test]
fn a_server_edit_propagates_to_every_harness_and_needs_permission_and_approval() {
    let env = create_project("path = '../team'\nallow = ['mcp.start']");
    env.write("providerctl.toml", env.read("providerctl.toml") + "rename = { old = 'db' }\n");
    let source = json!({ "command": "db-one", "type": "stdio", "args": ["--fast"] });
    let source =
        format!("{:#}", json!({ "mcpServers": { "old": source, "web": { "command": "web" } } }));
    env.write("../team/.mcp.json", &source).run("apply --yes").assert_success();
    let edit_server = |key: &str, value: Value| {
        let mut config = env.read_json(".mcp.json");
        config["mcpServers"]["db"][key] = value;
        env.write(".mcp.json", config.to_string());
    };
    replace_text(&env, ".codex/config.toml", "\"--fast\"", "\"--fast\", \"--read-only\"");
    env.assert_refused("apply --yes", "providerctl patch db");
    env.run("patch db").assert_exit_code(1).assert_contains("runs `db-one --fast --read-only`");
    env.run("patch db --yes").assert_success();
    env.run("status --check").assert_success();

    edit_server("env", json!({ "API_TOKEN": "${API_TOKEN}" }));
    env.assert_refused("patch db --yes", "needs `credentials.read`");
    edit_server("env", json!({ "LEVEL": "debug" }));
    env.run("patch db --yes").assert_success();
    env.write("../team/.mcp.json", source.replace("db-one", "db-two"));
    env.run("apply --yes").assert_success();
    let server = env.read_json(".mcp.json")["mcpServers"]["db"].take();
    assert_eq!(json!([server["command"], server["args"][1]]), json!(["db-two", "--read-only"]));
    assert!(env.read(".codex/config.toml").contains("debug"));

    edit_server(
        "env",
        json!({ "KEY": (["ghp", "Zx81KqLm4Rt7Vw2Yb9Nc3Hd6Jf5Gs0PaUe1T"].join("_")) }),
    );
    env.assert_refused("patch db --yes", "has a token");
    env.run("patch --remove db --yes --on-conflict overwrite").assert_success();
    assert!(!env.read(".codex/config.toml").contains("--read-only"));
}

#[test]
fn a_setting_is_patched() {
    let env = create_project("path = '../team'");
    env.write("../team/settings.json", r#"{"model": "small"}"#).run("apply --yes").assert_success();
    replace_text(&env, ".claude/settings.json", "small", "large");
    env.assert_refused("apply --yes", "providerctl patch team");
    env.run("patch setting:team --yes").assert_success();
    env.run("status --check").assert_success();
}

#[test]
fn a_signed_package_keeps_its_signer_and_a_policy_can_forbid_patches() {
    let env = create_project("path = '../team'");
    env.run("key generate alice").assert_success();
    env.run("sign ../team --key alice").assert_success();
    env.trust_key("alice");
    replace_text(&env, CLAUDE_SKILL, "One.", "Mine.");
    let plan = env.run("patch pdf --yes --json").assert_success().parse_json();
    assert_eq!(plan["packages"][0]["signature"]["trusted"], "alice");

    let policy = format!("allowed-sources = ['path:{}']", env.get_path("../team").display());
    for (rule, message) in
        [("require-signatures = true", "no signature covers"), (&policy, "providerctl.patches")]
    {
        env.write("../policy.toml", rule);
        env.assert_refused("apply --yes --policy ../policy.toml", message);
    }
    replace_text(&env, SOURCE_SKILL, "Three.", "Tampered.");
    env.assert_refused("apply --yes", "invalid signature");
}

#[test]
fn an_invalid_patch_or_edit_is_rejected_and_changes_nothing() {
    let env = create_patched_project("path = '../team'");
    let valid_patch = env.read(PATCH);
    let replace_path = |path| valid_patch.replace("SKILL.md", path);
    let new_file =
        "diff --git a/notes.txt/x b/notes.txt/x\nnew file mode 100644\n@@ -0,0 +1 @@\n+x\n";
    for (text, message) in [
        (replace_path("../tea/SKILL.md"), "is not a path inside the component"),
        (replace_path("/absolute"), "is not a path inside the component"),
        (replace_path(".git/config"), "is not a path inside the component"),
        (valid_patch.replace("+++ b/SKILL.md", "+++ b/../x"), "skill-pdf.patch:4:"),
        (valid_patch.clone() + new_file, "is below a file"),
        (valid_patch.replace("-One.", "-Six."), "does not match its `base`"),
        (valid_patch.replace("base ", "base !"), "invalid base64"),
        (valid_patch.replace("+Mine.", "Mine."), "unexpected line"),
        (valid_patch.replace("+Mine.", "<<<<<<< HEAD\n+Mine."), "merge conflict"),
        (valid_patch.replace("patch 1", "patch 2"), "the first line is not"),
    ] {
        env.write(PATCH, text);
        env.assert_refused("apply --yes", message);
    }
    env.run("patch --remove pdf --yes").assert_success();
    env.assert_refused("patch --remove pdf --yes", "`pdf` has no patch");
    env.assert_refused("patch pdf --yes", "no edited file");
    env.assert_refused("patch pfd --yes", "named `pfd`");
    let token = ["ghp", "Zx81KqLm4Rt7Vw2Yb9Nc3Hd6Jf5Gs0PaUe1T"].join("_");
    replace_text(&env, CLAUDE_SKILL, "One.", &token);
    env.assert_refused("patch pdf --yes", "has a token");
    env.write("../elsewhere/keep", "").symlink("providerctl.patches", "../elsewhere");
    env.assert_refused("patch pdf --yes", "is a symlink");
}

#[test]
fn a_patch_that_no_longer_changes_anything_is_reported_and_kept() {
    let env = create_patched_project("path = '../team'");
    replace_text(&env, SOURCE_SKILL, "One.", "Mine.");
    env.run("apply --yes").assert_success().assert_contains("the source has the same changes");
    env.delete("../team/skills/pdf");
    env.run("apply --yes").assert_success().assert_contains("skill `pdf` is not installed");
    assert!(env.exists(PATCH));
}

#[test]
fn an_edit_blocks_only_the_commands_that_would_replace_it() {
    let env = create_project("path = '../team'");
    replace_text(&env, CLAUDE_SKILL, "One.", "Mine.");
    env.write("../other/skills/gif/SKILL.md", format_skill("gif", "Draw."));
    replace_text(&env, "../team/skills/tea/SKILL.md", "Boil.", "Steep.");
    env.run("update team --yes").assert_success().assert_contains("kept:");
    replace_text(&env, SOURCE_SKILL, "Three.", "Four.");
    for args in ["add ../other --yes", "update other --yes", "remove other --yes"] {
        env.run(args).assert_success().assert_contains("kept:");
    }
    for args in ["update team --yes", "remove team --yes", "apply --yes"] {
        env.assert_refused(args, "was edited");
    }
    env.run("patch pdf --yes").assert_success();
    assert_body(&env, "Mine.\n\nTwo.\n\nFour.");
}

#[test]
fn an_interrupted_patch_is_recovered_atomically() {
    let env = create_project("path = '../team'");
    replace_text(&env, CLAUDE_SKILL, "One.", "Mine.");
    let edited_tree = env.snapshot_tree();
    for (fail_point, is_committed) in
        [("host.prepared", false), ("host.commit-point", true), ("host.document", true)]
    {
        env.run_with_crash("patch pdf --yes", fail_point).assert_exit_code(KILLED_EXIT_CODE);
        env.run("recover").assert_success();
        if is_committed {
            assert_body(&env, "Mine.\n\nTwo.\n\nThree.");
            env.run("undo --yes").assert_success();
        }
        env.snapshot_tree().assert_equals(&edited_tree);
    }
}

#[test]
fn the_daemon_applies_a_changed_patch() {
    let env = create_patched_project("path = '../team'");
    let daemon = Daemon::start(&env);
    env.run("watch --auto-apply").assert_success();
    daemon.subscribe().wait_for_event("clean");
    replace_text(&env, PATCH, "+Mine.", "+Pulled.");
    wait_until("the patch is applied", || env.read(SHARED_SKILL).contains("Pulled."));
}

#[test]
fn a_patch_works_in_user_scope() {
    let env = test_env!();
    env.write(SOURCE_SKILL, format_skill("pdf", BODY));
    env.run("init --global --harness claude-code,codex").assert_success();
    env.run("add ../team --global --yes").assert_success();
    replace_text(&env, "~/.claude/skills/pdf/SKILL.md", "One.", "Mine.");
    env.run("status --global").assert_contains("providerctl patch pdf --global");
    env.run("patch pdf --global --yes").assert_success();
    assert!(env.read("~/.agents/skills/pdf/SKILL.md").contains("Mine."));
    assert!(env.exists(&format!("~/.config/providerctl/{PATCH}")));
}
