//! Tests the editor of Markdown regions with examples.

use protocol::delta::{DesiredValue, Edit, Syntax};
use providerctl_entry::{Document, PROTOCOL_REGION, compute_digest};

use crate::{File, expect_error, new_region_slot};

const BEGIN: &str = "<!-- providerctl:begin a -->";
const END: &str = "<!-- providerctl:end a -->";

fn new_markdown(text: &str) -> File {
    File::new(Syntax::Markdown, text)
}

#[test]
fn a_region_is_appended_after_the_users_text() {
    let add_region =
        |text| new_markdown(text).set_and_check_undo(&new_region_slot("a"), "one\ntwo\n");
    assert_eq!(add_region(""), format!("{BEGIN}\none\ntwo\n{END}\n"));
    assert_eq!(
        add_region("# Mine\r\ntext  "),
        format!("# Mine\r\ntext  \r\n\r\n{BEGIN}\r\none\r\ntwo\r\n{END}")
    );
}

#[test]
fn digests_ignore_line_endings_and_outer_blank_lines() {
    let file = new_markdown(&format!("{BEGIN}\r\n\r\none\r\ntwo\r\n\r\n{END}\r\n"));
    assert_eq!(
        file.parse().get_digest(&new_region_slot("a")).unwrap(),
        compute_digest(Syntax::Markdown, "one\ntwo").ok()
    );
    assert!(!file.parse().has_foreign_text(&[]));
    assert!(new_markdown(&(file.text + "mine")).parse().has_foreign_text(&[]));
}

#[test]
fn markers_in_region_text_are_escaped() {
    let text = format!("{END}\n\\{END}\n{BEGIN}\n:::begin-ai-stp\n");
    let file = new_markdown("").set(&new_region_slot("a"), &text);
    assert_eq!(file.parse().get_value(&new_region_slot("a")).unwrap(), Some(text.into()));
    assert_eq!(
        file.text,
        format!("{BEGIN}\n\\{END}\n\\\\{END}\n\\{BEGIN}\n\\:::begin-ai-stp\n{END}\n")
    );

    let injection_edit = Edit {
        slot: new_region_slot("a -->\nx"),
        prior: None,
        desired: DesiredValue::Value(String::new()),
    };
    assert!(file.parse().apply_edits(&[injection_edit]).is_err());
}

#[test]
fn unbalanced_or_duplicate_markers_are_errors() {
    let get_error = |text: String| expect_error(Syntax::Markdown, text, &new_region_slot("other"));
    assert_eq!(
        get_error(format!("x\n{BEGIN}\n")),
        "line 2, column 1: this region has no end marker of the same name"
    );
    assert_eq!(
        get_error(format!("x\n\n{END}\n")),
        "line 3, column 1: this end marker has no begin marker"
    );
    assert_eq!(
        get_error(format!("{BEGIN}\n{END}\n").repeat(2)),
        "line 3, column 1: duplicate region name"
    );
}

#[test]
fn protocol_and_native_regions_are_independent() {
    let native_file = new_markdown("").set(&new_region_slot("a"), "one");
    let edit = Edit {
        slot: new_region_slot(PROTOCOL_REGION),
        prior: None,
        desired: DesiredValue::Value("two".into()),
    };
    let both_regions = Document::parse_protocol_markdown(Some(native_file.text.as_bytes()))
        .unwrap()
        .apply_edits(&[edit])
        .unwrap();
    let both_regions = new_markdown(str::from_utf8(&both_regions.bytes).unwrap());
    assert_eq!(
        both_regions.remove_and_check_undo(&new_region_slot("a")),
        ":::begin-ai-stp\ntwo\n:::end-ai-stp\n"
    );
}
