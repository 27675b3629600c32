//! Fuzzes the editor of marked regions in Markdown.

#![no_main]

use protocol::delta::{Slot, Syntax};
use providerctl_fuzz::{assert_round_trip, split_input};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (file, text) = split_input(input);
    let slots = ["a", "b"].map(|name| Slot::Region(name.to_owned()));
    assert_round_trip(Syntax::Markdown, file, &slots, text);
    if let Ok(document) = entry::Document::parse_protocol_markdown(Some(file)) {
        assert!(document.extract_foreign_text().len() <= file.len());
    }
});
