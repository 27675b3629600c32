//! Checks the invariant of the entry editors: every edit can be undone byte for byte.

use entry::Document;
use protocol::delta::{ContainerSnapshot, DesiredValue, Edit, Slot, Syntax};

/// Splits `input` at its first form feed, into a file and a value to insert.
pub fn split_input(input: &[u8]) -> (&[u8], &str) {
    let mut parts = input.splitn(2, |&byte| byte == b'\x0c');
    let file = parts.next().unwrap_or_default();
    (file, parts.next().and_then(|value| str::from_utf8(value).ok()).unwrap_or("1"))
}

/// Sets each of `slots` to `value` and removes it, and asserts that undoing either restores `file`.
pub fn assert_round_trip(syntax: Syntax, file: &[u8], slots: &[Slot], value: &str) {
    let Ok(original) = Document::parse(syntax, Some(file)) else { return };
    for slot in slots {
        let (Ok(original_digest), Ok(fragment)) =
            (original.get_digest(slot), original.save_entry(slot))
        else {
            continue;
        };
        let undo = fragment.map_or_else(
            || DesiredValue::Absent(original.snapshot_container(slot)),
            DesiredValue::Saved,
        );
        for desired in [
            DesiredValue::Value(value.to_owned()),
            DesiredValue::Absent(ContainerSnapshot::default()),
        ] {
            let edit = [Edit { slot: slot.clone(), prior: original_digest, desired }];
            let Ok(edited) = original.apply_edits(&edit) else { continue };
            let edited_document = Document::parse(syntax, Some(&edited.bytes)).unwrap();
            let edited_digest = edited_document.get_digest(slot).unwrap();
            // A duplicated list item remains after one removal, so there is nothing to restore.
            if edited_digest == original_digest {
                continue;
            }
            let undo = [Edit { slot: slot.clone(), prior: edited_digest, desired: undo.clone() }];
            let decode_text = String::from_utf8_lossy;
            let restored = edited_document
                .apply_edits(&undo)
                .map(|file| String::from_utf8(file.bytes).unwrap());
            let output = decode_text(&edited.bytes);
            assert_eq!(
                restored.as_deref(),
                Ok(&*decode_text(file)),
                "{syntax:?} {edit:?} gave {output:?}"
            );
        }
    }
}
