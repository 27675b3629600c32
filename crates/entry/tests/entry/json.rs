//! Tests the JSON and JSONC editors with examples.

use protocol::{
    Digest,
    delta::{ContainerSnapshot, DesiredValue, Edit, Syntax},
};
use providerctl_entry::{Document, compute_digest};

use crate::{File, expect_error, new_item_slot, new_key_slot};

const SERVER: &str = r#"{"z": "x", "args": [1], "env": {}}"#;

fn new_jsonc(text: &str) -> File {
    File::new(Syntax::Jsonc, text)
}

#[test]
fn a_new_entry_uses_the_style_of_the_file() {
    let add_key = |text| new_jsonc(text).set_and_check_undo(&new_key_slot("s.a"), SERVER);
    assert_eq!(add_key(r#"{"n":1}"#), r#"{"n":1,"s":{"a":{"z":"x","args":[1],"env":{}}}}"#);
    assert_eq!(
        add_key("\u{feff}{\r\n\t\"s\": {}, // mine\r\n}"),
        "\u{feff}{\r\n\t\"s\": {\r\n\t\t\"a\": {\r\n\t\t\t\"z\": \"x\",\r\n\t\t\t\"args\": [\r\n\t\t\t\t1\r\n\t\t\t],\
         \r\n\t\t\t\"env\": {}\r\n\t\t}\r\n\t}, // mine\r\n}"
    );
    let add_key = |text| {
        new_jsonc(text).set_and_check_undo(&new_key_slot("b"), "123456789012345678901234567890")
    };
    assert_eq!(add_key(""), "{\n  \"b\": 123456789012345678901234567890\n}\n");
    assert_eq!(
        add_key("{\n \"a\": 1 // one\n}"),
        "{\n \"a\": 1, // one\n \"b\": 123456789012345678901234567890\n}"
    );
    assert_eq!(
        add_key("{\n \"a\": 1,\n}"),
        "{\n \"a\": 1,\n \"b\": 123456789012345678901234567890,\n}"
    );
}

#[test]
fn removing_an_entry_preserves_adjacent_comments() {
    let file = new_jsonc("{\n  \"a\": 1, // on a\n  // above b\n  \"b\": 2 // on b\n}\n");
    assert_eq!(
        file.remove_and_check_undo(&new_key_slot("b")),
        "{\n  \"a\": 1 // on a\n  // above b\n  // on b\n}\n"
    );
    let file = new_jsonc("{\"s\": {\"a\": 1 /* keep */}}");
    assert_eq!(file.remove_and_check_undo(&new_key_slot("s.a")), "{\"s\": {/* keep */}}");
}

#[test]
fn a_created_file_is_blank_after_removing_its_entry() {
    let slot = new_key_slot("s.a");
    let missing_document = Document::parse(Syntax::Json, None).unwrap();
    let insertion =
        Edit { slot: slot.clone(), prior: None, desired: DesiredValue::Value("1".into()) };
    let created_file = missing_document.apply_edits(&[insertion]).unwrap();
    assert!(created_file.changed && !created_file.blank);

    let document = Document::parse(Syntax::Json, Some(&created_file.bytes)).unwrap();
    let desired = DesiredValue::Absent(missing_document.snapshot_container(&slot));
    let removal_result = document
        .apply_edits(&[Edit { prior: document.get_digest(&slot).unwrap(), slot, desired }])
        .unwrap();
    assert_eq!((removal_result.bytes.as_slice(), removal_result.blank), (&b"{}\n"[..], true));
}

#[test]
fn each_edit_is_checked_independently() {
    let build_edit = |name, value: &str| Edit {
        slot: new_key_slot(name),
        prior: compute_digest(Syntax::Json, "1").ok(),
        desired: DesiredValue::Value(value.to_owned()),
    };
    let document = new_jsonc(r#"{"prior":1.0,"done":2,"edited":3}"#).parse();
    let edited_file = document
        .apply_edits(&[
            build_edit("prior", "2"),
            build_edit("done", "2"),
            build_edit("edited", "2"),
        ])
        .unwrap();
    assert_eq!(edited_file.bytes, br#"{"prior":2,"done":2,"edited":3}"#);
    assert_eq!(edited_file.skipped, [new_key_slot("edited")]);
    assert!(document.apply_edits(&[build_edit("prior", "2"), build_edit("prior", "3")]).is_err());
}

#[test]
fn digests_ignore_notation_but_not_content() {
    let get_digest = |text| new_jsonc(text).parse().get_digest(&new_key_slot("a")).unwrap();
    let plain_digest = compute_digest(Syntax::Json, r#"{"x":1,"y":["é"]}"#).ok();
    assert_eq!(get_digest(r#"{"\u0061": {"y": ["\u00e9",], /* c */ "x": 1.0}}"#), plain_digest);
    assert_ne!(get_digest(r#"{"a": {"x": "1", "y": ["é"]}}"#), plain_digest);
    assert_ne!(get_digest(r#"{"a": 9007199254740993}"#), get_digest(r#"{"a": 9007199254740992}"#));
}

#[test]
fn only_one_of_two_equal_items_is_removed() {
    let slot = new_item_slot("l", "1");
    let edit = Edit {
        prior: compute_digest(Syntax::Json, "1").ok(),
        slot,
        desired: DesiredValue::Absent(ContainerSnapshot::default()),
    };
    assert_eq!(
        new_jsonc(r#"{"l": [1, 2, 1]}"#).parse().apply_edits(&[edit]).unwrap().bytes,
        br#"{"l": [1, 2]}"#
    );
}

#[test]
fn a_saved_entry_is_restored_into_a_modified_file() {
    let undo = new_jsonc(r#"{"s": {"x": 1, "a": [ 2 ], "y": 3}}"#).build_undo(&new_key_slot("s.a"));
    let restore_entry = |text| new_jsonc(text).apply([undo.clone()]).text;
    assert_eq!(
        restore_entry(r#"{"s": {"w": 0, "x": 1}}"#),
        r#"{"s": {"w": 0, "x": 1, "a": [ 2 ]}}"#
    );
    assert_eq!(restore_entry(r#"{"s": {"y": 3}}"#), r#"{"s": {"y": 3, "a": [ 2 ]}}"#);
    assert_eq!(restore_entry(r#"{"t": 1}"#), r#"{"s": {"a": [ 2 ]}, "t": 1}"#);
}

#[test]
fn a_saved_entry_contains_no_text_of_adjacent_entries() {
    let file =
        new_jsonc("{\"s\": {\"other\": \"TOKEN\", // TOKEN\n\"a\": 1, \"b\": {/* TOKEN */}}}");
    let saved_undo = format!(
        "{:?}",
        [file.build_undo(&new_key_slot("s.a")).1, file.build_undo(&new_key_slot("s.b.c")).1]
    );
    assert!(!saved_undo.contains("TOKEN") && !saved_undo.contains("other"), "{saved_undo}");
}

#[test]
fn errors_give_a_position_and_no_content() {
    let slot = new_key_slot("s.a");
    let get_error = |text: &str| expect_error(Syntax::Json, text, &slot);
    assert_eq!(get_error("{\n  \"é\": TOKEN\n}"), "line 2, column 8: expected value");
    assert_eq!(
        get_error("{\"a\": \"TOKEN"),
        "line 1, column 12: the file ends while parsing a string"
    );
    assert_eq!(get_error("{} {}"), "line 1, column 4: trailing characters");
    assert_eq!(get_error("[]"), "line 1, column 1: expected an object at the top level");
    assert_eq!(get_error("{\"s\": \"TOKEN\"}"), "line 1, column 7: expected a table of keys here");
    assert_eq!(get_error("{\"s\": {\"a\": 1, \"a\": 2}}"), "line 1, column 16: duplicate key");
    assert_eq!(get_error("{\"s\": {}, \"s\": {}}"), "line 1, column 11: duplicate key");
    for jsonc_text in ["{\"a\": 1,}", "// c\n{}", "// c"] {
        assert!(
            get_error(jsonc_text)
                .ends_with("must be strict JSON, without comments or trailing commas")
        );
    }
    for malformed_text in
        ["{,}", "{\"a\": [1,,]}", "{} /* open", "{\"a\": 1 \"b\": 2}", "{a: 1}", "\0", "é"]
    {
        assert!(
            Document::parse(Syntax::Jsonc, Some(malformed_text.as_bytes())).is_err(),
            "{malformed_text}"
        );
    }
    assert_eq!(
        expect_error(Syntax::Json, b"\xff\xfe{\0}\0", &slot),
        "line 1, column 1: the file is UTF-16; save it as UTF-8"
    );
    assert_eq!(
        expect_error(Syntax::Json, "{\"s\": {}}", &new_item_slot("s", "1")),
        "line 1, column 7: expected a list here"
    );
}

#[test]
fn deep_nesting_is_an_error_only_within_an_entry() {
    let text = format!("{{\"deep\": {}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    assert!(
        expect_error(Syntax::Json, &text, &new_key_slot("deep"))
            .ends_with("recursion limit exceeded")
    );
    assert!(
        new_jsonc(&text).set_and_check_undo(&new_key_slot("a"), "1").ends_with("]], \"a\": 1}")
    );
}

#[test]
fn a_batch_edit_of_a_large_file_does_not_decode_its_other_values() {
    let history = r#"{"display": "half a pair \ud83d", "n": 1e999},"#.repeat(20_000);
    let text = format!(r#"{{"projects": [{history} 0], "mcpServers": {{}}}}"#);
    let add_key = |n| Edit {
        slot: new_key_slot(&format!("mcpServers.s{n}")),
        prior: None,
        desired: DesiredValue::Value("1".into()),
    };
    let edits: Vec<Edit> = (0..200).map(add_key).collect();
    let document = Document::parse(Syntax::Json, Some(text.as_bytes())).unwrap();
    assert!(edits.iter().all(|edit| document.get_digest(&edit.slot) == Ok(None::<Digest>)));
    assert!(document.apply_edits(&edits).unwrap().changed);
}
