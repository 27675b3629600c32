//! Tests paths that differ only by letter case or Unicode normalization.

use std::fs;

use providerctl_tests::{TestEnv, Tree, format_skill, test_env};

const MANIFEST: &str = "harnesses = [\"claude-code\"]\n\n[packages.team]\npath = \"team\"\n";

fn create_project() -> TestEnv {
    let env = test_env!();
    env.write("providerctl.toml", MANIFEST);
    env.write("team/skills/review/SKILL.md", format_skill("review", "body"));
    env
}

#[track_caller]
fn assert_collision(env: &TestEnv, message: &str) {
    env.assert_refused("apply --yes", message).assert_contains("exclude");
}

#[test]
fn components_that_differ_by_case_collide() {
    let env = create_project();
    env.write("team/commands/explain.md", "Explain it.")
        .write("other/commands/notes.md", "Take notes.");
    let other_table =
        "[packages.other]\npath = \"other\"\nrename = { \"command:notes\" = \"Explain\" }\n";
    env.write("providerctl.toml", format!("{MANIFEST}{other_table}"));
    assert_collision(&env, "commands/explain.md`, which differ only by letter case");
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "the source needs a case-sensitive file system")]
fn files_of_one_skill_that_differ_by_case_or_normalization_collide() {
    for (first, second, message) in [
        ("README.md", "readme.md", "`README.md` and `readme.md`, which differ only by letter case"),
        ("Docs/a.md", "docs/b.md", "`Docs` and `docs`"),
        ("caf\u{e9}.md", "cafe\u{301}.md", "differ only by Unicode normalization"),
    ] {
        let env = create_project();
        env.write(&format!("team/skills/review/{first}"), "first");
        env.write(&format!("team/skills/review/{second}"), "second");
        assert_collision(&env, message);
    }
}

#[test]
fn a_skill_and_its_files_can_be_renamed_by_letter_case_only() {
    let env = create_project();
    env.write("team/skills/review/docs/notes.md", "notes");
    env.run("apply --yes").assert_success();
    let before = env.snapshot_tree();
    let rename_path =
        |from: &str, to: &str| fs::rename(env.get_path(from), env.get_path(to)).unwrap();

    rename_path("team/skills/review", "team/skills/Review");
    rename_path("team/skills/Review/docs", "team/skills/Review/Docs");
    env.run("apply --yes").assert_success();
    let installed_tree = Tree::snapshot(&env.get_path(".claude/skills/review")).0;
    assert!(installed_tree.contains_key("Docs/notes.md") && !installed_tree.contains_key("docs"));
    env.run("status --check").assert_success();

    env.run("undo --yes").assert_success();
    rename_path("team/skills/Review/Docs", "team/skills/Review/docs");
    rename_path("team/skills/Review", "team/skills/review");
    env.snapshot_tree().assert_equals(&before);
}
