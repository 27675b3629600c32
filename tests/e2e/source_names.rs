//! Tests that the commands which accept a name also accept the source that was passed to `add`.

use providerctl_tests::{TestEnv, format_skill, test_env};

use crate::add::{create_hosts, list_skills, publish_marketplace, publish_skills};

const SKILLS: &str = "github.com/acme/skills";
const TOOLS: &str = "github.com/acme/tools";

fn add_two_sources() -> TestEnv {
    let env = create_hosts();
    publish_skills(&env, SKILLS, &["pdf", "skills"], "one");
    publish_skills(&env, TOOLS, &["lint"], "one");
    env.run("add acme/skills acme/tools --yes").assert_success();
    env
}

#[test]
fn a_source_selects_its_packages_without_a_fetch() {
    let env = add_two_sources();
    env.delete("../hosts");
    env.run("show https://github.com/acme/skills.git").assert_success().assert_contains("pdf");
    env.run("disable acme/tools --yes").assert_success();
    assert_eq!(list_skills(&env), ["pdf", "skills"]);
    env.run("enable acme/tools --yes").assert_success();
    env.assert_refused("remove other/skills --yes", "no package from `https://github.com/other/");
    env.assert_refused("remove acme/skills/skills/pdf --yes", "no package from");
    env.run("remove acme/skills --yes").assert_success();
    assert_eq!(list_skills(&env), ["lint"]);
}

#[test]
fn a_name_after_a_source_selects_only_a_part_of_that_source() {
    let env = add_two_sources();
    env.assert_refused("remove acme/skills@lint --yes", "`lint` is not selected from `skills`");
    // The package has the name of this skill.
    env.run("remove acme/skills@skills --yes").assert_success();
    assert_eq!(list_skills(&env), ["lint", "pdf"]);
}

#[test]
fn each_form_of_add_is_reverted_by_remove() {
    let env = create_hosts();
    publish_skills(&env, SKILLS, &["pdf"], "one");
    env.run_git(&format!("../hosts/{SKILLS}"), "tag v1");
    publish_marketplace(&env, "one");
    env.write_skill("notes", "");
    for source in [
        "acme/skills@v1",
        "acme/skills#v1",
        "https://github.com/acme/skills/tree/main/skills/pdf",
        "https://github.com/acme/skills/blob/main/skills/pdf/SKILL.md",
        "acme/market@office",
        "../team",
    ] {
        env.run(&format!("add {source} --yes")).assert_success();
        env.run(&format!("remove {source} --yes")).assert_success();
        assert_eq!(list_skills(&env), [""; 0], "{source}");
    }
}

#[test]
fn update_takes_a_source_or_a_component() {
    let env = add_two_sources();
    for (arguments, body) in [("acme/skills", "two"), ("pdf", "three"), ("-r acme/skills", "four")]
    {
        publish_skills(&env, SKILLS, &["pdf"], body);
        publish_skills(&env, TOOLS, &["lint"], body);
        env.run(&format!("outdated --check {arguments}")).assert_exit_code(3);
        env.run(&format!("update --yes {arguments}")).assert_success();
        assert_eq!(env.read(".claude/skills/pdf/SKILL.md"), format_skill("pdf", body));
        assert_eq!(env.read(".claude/skills/lint/SKILL.md"), format_skill("lint", "one"));
    }
    env.assert_refused("update tols --yes", "did you mean `tools`?");
    env.assert_refused("update -r acme/other --yes", "no workspace has a package from");
}

#[test]
fn remove_takes_the_directory_name_that_add_took() {
    let env = create_hosts();
    env.write("../team/skills/old/SKILL.md", format_skill("new", "Go."))
        .write("../team/skills/pdf/SKILL.md", format_skill("pdf", "Go."));
    env.run("add ../team@pdf --yes").assert_success();
    let manifest = env.read("providerctl.toml");
    for name in ["../team@old", "../team@new", "skill:new"] {
        env.run("add ../team@old --yes").assert_success();
        assert_eq!(list_skills(&env), ["new", "pdf"]);
        env.run(&format!("remove {name} --yes")).assert_success();
        assert_eq!(env.read("providerctl.toml"), manifest, "{name}");
    }
}

#[test]
fn remove_keeps_a_selector_that_another_component_needs() {
    let env = create_hosts();
    env.write_skill("pdf", "").write_skill("notes", "");
    env.write("../team/agents/pdf.md", "---\nname: pdf\ndescription: d\n---\nRead.\n");
    env.run("add ../team --only pdf,notes --yes").assert_success();
    env.run("remove agent:pdf --yes").assert_success();
    assert_eq!(list_skills(&env), ["notes", "pdf"]);
    assert!(!env.exists(".claude/agents/pdf.md"));
}

#[test]
fn a_missing_manifest_or_name_suggests_the_user_manifest() {
    let env = test_env!();
    let hint = "pass `--global`";
    env.write("../team/skills/pdf/SKILL.md", format_skill("pdf", "Go."));
    assert!(!env.run("list").text().contains(hint));
    env.run("add ../team --global --harness codex --yes").assert_success();
    env.assert_refused("list", hint);
    env.write("providerctl.toml", "harnesses = ['codex']\n");
    env.assert_refused("remove team --yes", hint);
}

#[test]
fn an_entry_after_a_source_does_not_select_that_entry_of_another_source() {
    let env = create_hosts();
    for name in ["first", "second"] {
        let marketplace = format!(
            r#"{{"name": "{name}", "plugins": [{{"name": "tools", "source": "./tools"}}]}}"#
        );
        env.write(&format!("../{name}/.claude-plugin/marketplace.json"), marketplace);
        env.write(&format!("../{name}/tools/skills/{name}/SKILL.md"), format_skill(name, "Text."));
        env.run(&format!("add ../{name}@tools --yes")).assert_success();
    }
    env.run("remove ../first@tools --yes").assert_success();
    assert_eq!(list_skills(&env), ["second"]);
}
