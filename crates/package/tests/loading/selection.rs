//! Tests component selection with `only`, `exclude` and `rename`.

use crate::{Fixture, format_skill, read_file};

fn create_fixture() -> Fixture {
    Fixture::new(&[
        (
            "skills/plan/SKILL.md",
            "---\nname: plan\ndescription: d\n---\nSee ../review/SKILL.md, then team:ship.",
        ),
        ("skills/broken/SKILL.md", "---\nname: broken\n"),
        ("agents/code-critic.md", "---\ndescription: d\n---\nP"),
        ("commands/review.md", "Ask the code-critic agent."),
    ])
    .with_skills(&["skills/review", "skills/ship"])
}

#[test]
fn a_selector_without_a_kind_matches_every_kind() {
    assert_eq!(
        create_fixture().with_only(&["review"]).list_names(),
        ["command:review", "skill:review"]
    );
    let fixture = create_fixture().with_only(&["skill:review"]);
    assert_eq!(
        (fixture.list_names(), fixture.format_diagnostics()),
        (vec!["skill:review".to_owned()], String::new())
    );
}

#[test]
fn a_typo_is_rejected_but_a_stale_exclusion_only_warns() {
    create_fixture().with_only(&["reveiw"]).assert_rejected("did you mean `review`?");
    let mut fixture = create_fixture();
    fixture.request.exclude = vec!["shipp".into()];
    fixture.assert_rejected("`exclude` names `shipp`");
    fixture.request.exclude = vec!["long-gone".into(), "broken".into()];
    assert_eq!(fixture.list_names().len(), 5);
    assert!(fixture.format_diagnostics().starts_with("Warning `exclude` names `long-gone`"));
}

#[test]
fn a_renamed_skill_declares_its_new_name() {
    let mut fixture = create_fixture();
    fixture.request.rename.insert("skill:review".into(), "team-review".parse().unwrap());
    let text = read_file(&fixture.get_component("skill:team-review"), "SKILL.md");
    assert_eq!(text, format_skill("review").replace("name: review", "name: team-review"));
    fixture.get_component("command:review");
    let text = read_file(&fixture.get_component("skill:plan"), "SKILL.md");
    assert!(text.contains("See ../team-review/SKILL.md,"), "{text}");

    fixture.request.rename.insert("skill:review".into(), "ship".parse().unwrap());
    fixture.assert_reports("`ship` is also the name of");
}

#[test]
fn omitting_a_referenced_component_is_a_warning() {
    (create_fixture().with_only(&["plan", "command:review"]))
        .assert_reports("it refers to skill `review`, which is not selected")
        .assert_reports("it refers to skill `ship`, which is not selected")
        .assert_reports("review.md: it refers to agent `code-critic`, which is not selected");
}
