//! Tests that a skill is unchanged, or gets the smallest edit that makes every loader accept it.

use crate::{Fixture, format_skill, read_file};

/// Loads `text` as the skill `demo`, and returns its resulting `SKILL.md` and the diagnostics.
fn load_skill(text: impl AsRef<[u8]>) -> (String, String) {
    let fixture = Fixture::new(&[]);
    fixture.write("skills/demo/SKILL.md", text);
    (read_file(&fixture.get_component("skill:demo"), "SKILL.md"), fixture.format_diagnostics())
}

#[test]
fn a_skill_that_every_loader_accepts_is_unchanged() {
    for text in [
        "---\r\nname: demo\r\ndescription: >\r\n  Folded\r\n  text\r\nextra: [1, 2] # note\r\n---\r\nBody\r\n",
        "---\nname: 'demo'\ndescription: \"Use when: x\"\nmetadata: &m\n  a: b\n---",
        "---\nname: demo\ndescription: 👩‍💻 ❤️ می‌خواهم\n---\nRun !`date` first, and say hi! `ls`\n",
    ] {
        assert_eq!(load_skill(text), (text.to_owned(), String::new()));
    }
}

#[test]
fn each_defect_gets_a_minimal_edit_and_a_diagnostic() {
    let cases = [
        (
            "\u{feff}---\nname: demo\ndescription: d\n---\nB\n",
            "---\nname: demo\ndescription: d\n---\nB\n",
            "byte order mark",
        ),
        (
            "\n\n---\nname: demo\ndescription: d\n---\nB\n",
            "---\nname: demo\ndescription: d\n---\nB\n",
            "whitespace",
        ),
        (
            "---\rname: demo\rdescription: d\r---\rB\r",
            "---\nname: demo\ndescription: d\n---\nB\n",
            "line feeds",
        ),
        (
            "---\r\nname: demo # kept\r\ndescription: Use when: x\r\n---\r\nB",
            "---\r\nname: demo # kept\r\ndescription: \"Use when: x\"\r\n---\r\nB",
            "SKILL.md:3:1: quoted `description`",
        ),
        (
            "---\nname: demo\ndescription: d\nmetadata:\n  a: b\n  c: d: e\n---\n",
            "---\nname: demo\ndescription: d\nmetadata:\n  a: b\n  c: \"d: e\"\n---\n",
            "values in `metadata`",
        ),
        (
            "---\nname: x\nname: demo\ndescription: d\n---\n",
            "---\nname: demo\ndescription: d\n---\n",
            "only the last `name`",
        ),
        (
            "---\ndescription: d\n---\nB\n",
            "---\ndescription: d\nname: demo\n---\nB\n",
            "missing name",
        ),
        (
            "---\nname: Demo_\ndescription: d\n---\n",
            "---\nname: demo\ndescription: d\n---\n",
            "`Demo_` to `demo`",
        ),
        (
            "---\nname: demo\ndescription: 42\n---\n",
            "---\nname: demo\ndescription: \"42\"\n---\n",
            "not a string",
        ),
        (
            "# Demo\n\nSays hi.\n",
            "---\nname: demo\ndescription: \"Says hi.\"\n---\n# Demo\n\nSays hi.\n",
            "missing description",
        ),
        (
            "---\n{description: d}\n---\n",
            "---\ndescription: \"d\"\nname: \"demo\"\n---\n",
            "missing name",
        ),
        (
            "---\nname: demo\ndescription: d\n---\nFix `#REF!`, `#N/A` and \\!`id`\n",
            "---\nname: demo\ndescription: d\n---\nFix `#REF! `, `#N/A` and \\! `id`\n",
            "SKILL.md:5:10: inserted a space",
        ),
    ];
    for (input, expected, message) in cases {
        let (text, output) = load_skill(input);
        assert_eq!(text, expected);
        assert!(output.starts_with("Repaired") && output.contains(message), "{output}");
        assert_eq!(load_skill(expected), (text, String::new()), "repair must be idempotent");
    }
}

#[test]
fn utf_16_is_decoded_and_other_encodings_are_rejected() {
    let utf16: Vec<_> = format!("\u{feff}{}", format_skill("demo"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(load_skill(utf16).0, format_skill("demo"));

    let fixture = Fixture::new(&[]);
    fixture.write("SKILL.md", b"---\nname: demo\ndescription: caf\xe9\n---\n");
    fixture.assert_rejected("SKILL.md:3:17: the file is not UTF-8");
}

#[test]
fn a_long_description_is_truncated_by_utf_16_length() {
    let (text, output) =
        load_skill(format!("---\nname: demo\ndescription: {}\n---\n", "😀".repeat(600)));
    assert_eq!(text.matches('😀').count(), 512);
    assert!(output.contains("from 1200 to 1024"), "{output}");
}

#[test]
fn the_declared_name_overrides_the_directory_name_unless_it_collides() {
    let fixture = Fixture::new(&[
        ("skills/react/skill.md", &format_skill("vendor-react")),
        ("skills/copy/SKILL.md", &format_skill("pdf")),
    ])
    .with_skills(&["skills/pdf"]);
    assert_eq!(fixture.list_names(), ["skill:copy", "skill:pdf", "skill:vendor-react"]);
    assert_eq!(
        read_file(&fixture.get_component("skill:vendor-react"), "SKILL.md"),
        format_skill("vendor-react")
    );
    assert!(read_file(&fixture.get_component("skill:copy"), "SKILL.md").contains("name: copy\n"));
    fixture
        .assert_reports("in upper case")
        .assert_reports("the directory `react` is installed under its name");
}

#[test]
fn ambiguous_front_matter_rejects_only_that_skill() {
    for (text, cause) in [
        ("---\nname: bad\ndescription: d\n", "SKILL.md:1:1: the front matter is never closed"),
        ("---\nname: bad\ndescription: [open\n---\n", "invalid YAML"),
        ("---\n- a list\n---\n", "lines of `key: value`"),
    ] {
        let fixture = Fixture::new(&[("skills/bad/SKILL.md", text)]).with_skills(&["skills/good"]);
        assert_eq!(fixture.list_names(), ["skill:good"]);
        fixture.assert_reports(cause).assert_reports("`skill:bad`");
    }
}

#[test]
fn hidden_unicode_is_found_in_every_text_that_a_model_reads() {
    let fixture = Fixture::new(&[
        ("skills/a/notes.md", "fine\nsee\u{202e}this"),
        ("agents/b.md", "---\ndescription: \"escaped \\u200b\"\n---\nPrompt"),
        ("commands/c.md", "Do it\u{e0041}\u{e0042}"),
    ])
    .with_skills(&["skills/a"]);
    assert!(fixture.load().components.iter().all(|component| component.has_hidden_text()));
    fixture
        .assert_reports("notes.md:2:4: hidden Unicode: U+202E")
        .assert_reports("U+E0041, an invisible tag, and 1 more");
}
