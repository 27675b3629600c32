//! Fuzzes the editors of keys and list items in JSON, JSONC and TOML.

#![no_main]

use protocol::delta::{Slot, Syntax};
use providerctl_fuzz::{assert_round_trip, split_input};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (file, value) = split_input(input);
    let split_keys = |dotted_path: &str| dotted_path.split('.').map(str::to_owned).collect();
    for syntax in [Syntax::Json, Syntax::Jsonc, Syntax::Toml] {
        let mut slots = Vec::from(["a", "a.b", "a.b.c"].map(|path| Slot::Key(split_keys(path))));
        if let Ok(value) = entry::compute_digest(syntax, value) {
            slots.extend(["l", "a.l"].map(|path| Slot::Item { list: split_keys(path), value }));
        }
        assert_round_trip(syntax, file, &slots, value);
    }
});
