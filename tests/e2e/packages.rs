//! Tests installation of local packages, from the source files to the harness.

use providerctl_tests::{TestEnv, format_skill, test_env};

fn create_project(extra_keys: &str) -> TestEnv {
    let env = test_env!();
    let manifest = format!(
        "harnesses = [\"claude-code\"]\n[packages.team]\npath = \"../team\"\n{extra_keys}\n"
    );
    env.write("providerctl.toml", manifest).write_skill("pdf", "Read.");
    env
}

#[test]
fn a_repair_is_shown_in_the_plan_and_does_not_modify_the_source() {
    let env = create_project("");
    let original = "\u{feff}---\r\nname: notes\r\ndescription: Use when: asked\r\n---\r\nText\r\n";
    env.write("../team/skills/notes/SKILL.md", original);
    env.run("apply --yes")
        .assert_success()
        .assert_contains("byte order mark")
        .assert_contains("quoted `description`");
    let repaired_text = "---\r\nname: notes\r\ndescription: \"Use when: asked\"\r\n---\r\nText\r\n";
    assert_eq!(env.read(".claude/skills/notes/SKILL.md"), repaired_text);
    assert_eq!(env.read("../team/skills/notes/SKILL.md"), original);
}

#[test]
fn an_invalid_plugin_manifest_aborts_the_apply() {
    let env = create_project("");
    env.write("../team/.claude-plugin/plugin.json", "{\n  \"name\": \"team\",,\n}");
    env.assert_refused("apply --yes", "plugin.json:2:").assert_contains("invalid JSON");
}

#[test]
fn selected_components_install_under_their_new_names() {
    let env = create_project("exclude = [\"command:pdf\"]\nrename = { pdf = \"team-pdf\" }");
    env.write("../team/commands/pdf.md", "Go").run("apply --yes").assert_success();
    assert!(env.read(".claude/skills/team-pdf/SKILL.md").contains("name: team-pdf\n"));
    assert!(!env.exists(".claude/commands") && !env.exists(".claude/skills/pdf"));
}

#[test]
fn a_same_size_edit_immediately_after_an_apply_is_detected() {
    let env = create_project("");
    for body in ["One.", "Two.", "Six."] {
        env.write_skill("pdf", body).run("apply --yes").assert_success();
        assert_eq!(env.read(".claude/skills/pdf/SKILL.md"), format_skill("pdf", body));
    }
}

#[test]
fn a_project_may_be_its_own_package() {
    let env = test_env!();
    env.write("providerctl.toml", "harnesses = [\"claude-code\"]\n[packages.own]\npath = \".\"\n");
    env.write("pdf/SKILL.md", format_skill("pdf", "Read.")).run("apply --yes").assert_success();
    env.run("status --check").assert_success();
    env.delete("pdf")
        .write("gif/SKILL.md", format_skill("gif", "Draw."))
        .run("apply --yes")
        .assert_success();
    assert!(env.exists(".claude/skills/gif") && !env.exists(".claude/skills/pdf"));
}

#[test]
fn searching_a_package_lists_its_components_without_raw_control_characters() {
    let env = create_project("");
    env.write(
        "../team/commands/wipe.md",
        "---\ndescription: \"Clears \\e[2J the screen\"\n---\nGo",
    );
    env.run("catalog search ../team")
        .assert_success()
        .assert_contains("skill:pdf")
        .assert_contains("The pdf skill.")
        .assert_not_contains("\u{1b}");
    let results =
        env.run("catalog search ../team SCREEN clears --json").assert_success().parse_json();
    assert_eq!(
        (&results["total"], &results["entries"][0]["name"]),
        (&2.into(), &"command:wipe".into())
    );
}
