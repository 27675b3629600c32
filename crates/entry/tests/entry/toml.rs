//! Tests the TOML editor with examples.

use protocol::delta::{DesiredValue, Syntax};
use providerctl_entry::compute_digest;

use crate::{File, expect_error, new_item_slot, new_key_slot};

const SERVER: &str = r#"{"z": "a\nb", "env": {"K.1": "v"}}"#;

fn new_toml(text: &str) -> File {
    File::new(Syntax::Toml, text)
}

#[test]
fn a_new_table_is_appended() {
    let add_key = |text| new_toml(text).set_and_check_undo(&new_key_slot("s.a"), SERVER);
    assert_eq!(add_key(""), "[s.a]\nz = \"a\\nb\"\nenv = { \"K.1\" = \"v\" }\n");
    assert_eq!(
        add_key("[s]\r\n\tb.c = 1 # c"),
        "[s]\r\n\tb.c = 1 # c\r\n\r\n[s.a]\r\n\tz = \"a\\nb\"\r\n\tenv = { \"K.1\" = \"v\" }"
    );
    assert_eq!(
        add_key("s = { b = 1 }\n"),
        "s = { b = 1, a = { z = \"a\\nb\", env = { \"K.1\" = \"v\" } } }\n"
    );
}

#[test]
fn one_batch_inserts_keys_like_separate_edits() {
    let paths = ["c.x", "a.x", "x", "new.x", "a.b.x", "c.y", "y", "other.x", "new.y", "a.y"];
    for text in ["", "# end\n", "[a]\n  b.k = 1 # b\n\n# c\n[c]\n# end\n", "k = 1\n[c]\n[a]"] {
        let slots = paths.map(new_key_slot);
        let expected = slots.iter().fold(new_toml(text), |file, slot| file.set(slot, "1"));
        let actual =
            new_toml(text).apply(slots.map(|slot| (slot, DesiredValue::Value("1".into()))));
        assert_eq!(actual.text, expected.text);
    }
}

#[test]
fn a_new_key_is_inserted_into_its_table() {
    let add_key = |text, path| new_toml(text).set_and_check_undo(&new_key_slot(path), "true");
    assert_eq!(add_key("# top\n\n# on t\n[t]\n", "a"), "# top\n\na = true\n\n# on t\n[t]\n");
    assert_eq!(
        add_key("[t]\nx = 1 # on x\n# on u\n[u]\n", "t.a"),
        "[t]\nx = 1 # on x\na = true\n# on u\n[u]\n"
    );
    assert_eq!(add_key("t.x = 1\n[u]\n", "t.a"), "t.x = 1\nt.a = true\n[u]\n");
    assert_eq!(add_key("[t.x]\n", "t.a"), "[t.x]\n\n[t]\na = true\n");
    assert_eq!(add_key("t = { u.x = 1 }", "t.u.a"), "t = { u.x = 1, u.a = true }");
}

#[test]
fn items_are_appended_to_arrays_and_arrays_of_tables() {
    let add_item =
        |text, value| new_toml(text).set_and_check_undo(&new_item_slot("t.l", value), value);
    assert_eq!(add_item("", "1"), "[t]\nl = [1]\n");
    assert_eq!(add_item("[t]\nl = [\n  0, # c\n]\n", "1"), "[t]\nl = [\n  0, # c\n  1,\n]\n");
    assert_eq!(add_item("[[t.l]]\nx = 0\n", r#"{"x": 1}"#), "[[t.l]]\nx = 0\n\n[[t.l]]\nx = 1\n");
    let file = new_toml("[[l]]\nx = 1\n[[l.sub]]\ny = 2\n\n[[l]]\nx = 2\n");
    assert_eq!(
        file.remove_and_check_undo(&new_item_slot("l", r#"{"x": 1, "sub": [{"y": 2}]}"#)),
        "[[l]]\nx = 2\n"
    );
}

#[test]
fn an_entry_may_span_non_adjacent_sections() {
    let file = new_toml("[s]\n\n[s.a]\nx = 1 # why\n\n[other]\ny = 2\n\n[s.a.env]\nK = 'v'\n");
    assert_eq!(file.remove_and_check_undo(&new_key_slot("s.a")), "[s]\n# why\n\n[other]\ny = 2\n");
    assert_eq!(
        file.set_and_check_undo(&new_key_slot("s.a"), r#"{"x": 3}"#),
        "[s]\n\n[s.a]\nx = 3\n# why\n\n[other]\ny = 2\n"
    );
}

#[test]
fn every_notation_has_the_same_digest() {
    let expected = compute_digest(Syntax::Toml, r#"{"n": 16, "env": {"K": "v"}}"#).ok();
    for text in [
        "[s.a.env]\nK='v'\n[s.a]\nn=0x10",
        "s.a.n=1_6\ns.'a'.env.K=\"\"\"v\"\"\"",
        "s={a={env.K='v',n=16}}",
    ] {
        assert_eq!(new_toml(text).parse().get_digest(&new_key_slot("s.a")).unwrap(), expected);
    }
}

#[test]
fn a_restored_header_captures_no_other_keys() {
    let undo = new_toml("[t]\nx = 1\n\n[s.a]\ny = 2\n").build_undo(&new_key_slot("s.a"));
    assert_eq!(
        new_toml("[t]\nx = 1\nnew = 3\n").apply([undo.clone()]).text,
        "[t]\nx = 1\nnew = 3\n\n[s.a]\ny = 2\n"
    );
    assert_eq!(new_toml("s = { b = 1 }\n").apply([undo]).text, "s = { b = 1, a = { y = 2 } }\n");
}

#[test]
fn errors_give_a_position_and_no_content() {
    let get_error = |text: &str| expect_error(Syntax::Toml, text, &new_key_slot("s.a"));
    assert_eq!(get_error("TOKEN = 1\nTOKEN = 2"), "line 2, column 1: duplicate key");
    assert!(!get_error("a = TOKEN").contains("TOKEN"));
    assert_eq!(get_error("s = 'TOKEN'"), "line 1, column 5: expected a table of keys here");
    assert_eq!(get_error("[[s]]"), "line 1, column 1: expected a table of keys here");
    assert_eq!(
        expect_error(Syntax::Toml, "[s]", &new_item_slot("s", "1")),
        "line 1, column 1: expected a list here"
    );
    assert!(
        get_error(&format!("a = {}{}", "[".repeat(100_000), "]".repeat(100_000)))
            .contains("recurs")
    );
    assert!(compute_digest(Syntax::Toml, r#"{"a": null}"#).is_err());
}
