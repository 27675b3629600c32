//! Tests unusual directory layouts of skills, and that no file of a source is omitted silently.

use providerctl_package::{Body, Component};

use crate::{Fixture, format_skill, read_file};

fn list_files(skill: &Component) -> Vec<&str> {
    let Body::Skill(skill) = &skill.body else { unreachable!() };
    skill.files.iter().map(|(path, _)| path.as_str()).collect()
}

fn list_skills(fixture: &Fixture) -> Vec<String> {
    fixture
        .list_names()
        .iter()
        .filter_map(|name| Some(name.strip_prefix("skill:")?.to_owned()))
        .collect()
}

#[test]
fn a_root_skill_beside_a_skills_directory_omits_the_nested_skills() {
    let overview =
        format_skill("overview") + "See [alpha](skills/alpha/SKILL.md) and docs/guide.md.";
    let fixture = Fixture::new(&[("SKILL.md", &overview), ("docs/guide.md", "Guide.")])
        .with_skills(&["skills/alpha", "skills/group/beta"]);
    fixture.create_symlink("skills/overview", "..");
    assert_eq!(list_skills(&fixture), ["alpha", "beta", "overview"]);
    let overview = fixture.get_component("skill:overview");
    assert_eq!(list_files(&overview), ["SKILL.md", "docs/guide.md"]);
    assert!(
        read_file(&overview, "SKILL.md").ends_with("[alpha](../alpha/SKILL.md) and docs/guide.md.")
    );
}

#[test]
fn files_that_a_skill_refers_to_are_copied_into_it() {
    let links = "[list](../../shared/list.md#top) `../../tools/run.py` ../../more/beta/SKILL.md ../../none.md";
    let fixture = Fixture::new(&[
        ("skills/alpha/SKILL.md", &(format_skill("alpha") + links)),
        ("skills/alpha/docs/deep.md", "Read ../../../shared/list.md."),
        ("shared/list.md", "[next](next.md), [back](../skills/alpha/SKILL.md)"),
        ("shared/next.md", "[list](list.md)"),
        ("shared/other.md", "Other."),
        ("tools/run.py", "import helper"),
        ("tools/helper.py", ""),
    ])
    .with_skills(&["more/beta"]);
    let alpha = fixture.get_component("skill:alpha");
    assert_eq!(
        list_files(&alpha),
        [
            "SKILL.md",
            "_package/shared/list.md",
            "_package/shared/next.md",
            "_package/tools/helper.py",
            "_package/tools/run.py",
            "docs/deep.md"
        ]
    );
    let expected = "[list](_package/shared/list.md#top) `_package/tools/run.py` ../beta/SKILL.md ../../none.md";
    assert_eq!(read_file(&alpha, "SKILL.md"), format_skill("alpha") + expected);
    assert_eq!(read_file(&alpha, "docs/deep.md"), "Read ../_package/shared/list.md.");
    assert_eq!(
        read_file(&alpha, "_package/shared/list.md"),
        "[next](next.md), [back](../../SKILL.md)"
    );
    fixture.assert_reports("no component uses: more/, shared/other.md ");

    let previous = fixture.reload(None).unwrap();
    fixture.write("shared/next.md", "Edited.");
    let reloaded_package = fixture.reload(Some(previous)).unwrap().package;
    assert_eq!(read_file(&reloaded_package.components[0], "_package/shared/next.md"), "Edited.");
}

#[test]
fn a_skill_copies_no_ignored_file_and_none_from_outside_the_source() {
    let text = format_skill("alpha") + "../../.env ../../../outside.md ../../link.md";
    let fixture = Fixture::new(&[
        ("skills/alpha/SKILL.md", &text),
        (".gitignore", ".env"),
        (".env", "A=1"),
        ("../outside.md", "Outside."),
    ]);
    fixture.create_symlink("link.md", "../outside.md");
    assert_eq!(list_files(&fixture.get_component("skill:alpha")), ["SKILL.md"]);
    fixture.assert_reports("`../../link.md` is not installed");
}

#[test]
fn a_symlink_to_an_ancestor_is_omitted() {
    for target in [".", "..", "../.."] {
        let fixture = Fixture::new(&[("notes.txt", "")]).with_skills(&["skills/a"]);
        fixture.create_symlink("skills/a/link", target);
        fixture.create_symlink("skills/root", "..");
        assert_eq!(list_skills(&fixture), ["a"]);
        assert_eq!(list_files(&fixture.get_component("skill:a")), ["SKILL.md"]);
        fixture.assert_reports("skills/a/link: omitted the link");
    }
}

#[test]
fn non_ascii_names_are_transliterated() {
    let fixture = Fixture::new(&[
        ("skills/review/SKILL.md", &format_skill("审查")),
        ("commands/проверка.md", "Check."),
    ])
    .with_skills(&["skills/cafe\u{301}s", "skills/代码", "skills/größe"]);
    assert_eq!(
        fixture.list_names(),
        ["command:proverka", "skill:cafes", "skill:dai-ma", "skill:grosse", "skill:review"]
    );
}

#[test]
fn nested_skills_that_a_plugin_does_not_list_are_reported_and_selectable() {
    let manifest = r#"{"name": "p", "skills": ["./skills/stable/alpha", "./skills/top"]}"#;
    let fixture = Fixture::new(&[(".claude-plugin/plugin.json", manifest)]).with_skills(&[
        "skills/stable/alpha",
        "skills/drafts/beta",
        "skills/top",
        "skills/unlisted",
    ]);
    assert_eq!(list_skills(&fixture), ["alpha", "top", "unlisted"]);
    fixture.assert_reports("skills that the package does not list: beta ");
    assert_eq!(list_skills(&fixture.with_only(&["beta"])), ["beta"]);
}

#[test]
fn skills_outside_the_only_entry_of_a_marketplace_are_reported_and_selectable() {
    let marketplace = r#"{"plugins": [{"name": "main", "source": "./skills/alpha"}]}"#;
    let fixture = Fixture::new(&[(".claude-plugin/marketplace.json", marketplace)]).with_skills(&[
        "skills/alpha",
        "skills/beta",
        "gamma",
    ]);
    assert_eq!(list_skills(&fixture), ["alpha"]);
    fixture.assert_reports("skills that the package does not list: gamma, beta ");
    assert_eq!(
        list_skills(&fixture.with_only(&["main", "beta", "gamma"])),
        ["alpha", "beta", "gamma"]
    );
}

#[test]
fn unused_files_are_reported_except_for_repository_metadata() {
    let fixture = Fixture::new(&[
        ("README.zh.md", ""),
        ("LICENSE", ""),
        ("logo.png", ""),
        (".editorconfig", ""),
        (".github/workflows/ci.yml", ""),
    ])
    .with_skills(&["skills/a"]);
    assert_eq!(fixture.format_diagnostics(), "");
    for path in
        ["AGENTS.md", "agents/helper.yaml", ".claude/commands/a.md", "hooks/guard/hooks.json"]
    {
        fixture.write(path, "text");
    }
    fixture.assert_reports("no component uses: .claude/, AGENTS.md, agents/, hooks/ ");
}
