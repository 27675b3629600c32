//! Tests the editors through their public interface.

mod files;
mod json;
mod markdown;
mod properties;
mod toml;

use protocol::delta::{DesiredValue, Edit, Slot, Syntax};
use providerctl_entry::{Document, compute_digest};

/// A file that a test edits step by step.
#[derive(Debug, Clone)]
struct File {
    syntax: Syntax,
    text: String,
}

impl File {
    fn new(syntax: Syntax, text: &str) -> Self {
        Self { syntax, text: text.to_owned() }
    }

    fn parse(&self) -> Document {
        Document::parse(self.syntax, Some(self.text.as_bytes()))
            .unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// Applies `changes` in one batch, and asserts that applying them again is a no-op.
    fn apply(&self, changes: impl IntoIterator<Item = (Slot, DesiredValue)>) -> Self {
        let document = self.parse();
        let to_edit = |(slot, desired)| Edit {
            prior: document.get_digest(&slot).expect("a readable slot"),
            slot,
            desired,
        };
        let edits: Vec<Edit> = changes.into_iter().map(to_edit).collect();
        let edited_file = document
            .apply_edits(&edits)
            .unwrap_or_else(|error| panic!("{error}: {self:?} {edits:?}"));
        let file = Self::new(self.syntax, str::from_utf8(&edited_file.bytes).expect("UTF-8"));
        let repeated_file = file.parse().apply_edits(&edits).expect("a repeated edit");
        assert_eq!(
            (repeated_file.changed, repeated_file.skipped, edited_file.skipped),
            (false, vec![], vec![]),
            "{file:?}"
        );
        file
    }

    fn set(&self, slot: &Slot, value: &str) -> Self {
        self.apply([(slot.clone(), DesiredValue::Value(value.to_owned()))])
    }

    fn remove(&self, slot: &Slot) -> Self {
        self.apply([(slot.clone(), DesiredValue::Absent(Default::default()))])
    }

    /// Returns the change that restores the current state of `slot`.
    fn build_undo(&self, slot: &Slot) -> (Slot, DesiredValue) {
        let document = self.parse();
        let saved_entry = document.save_entry(slot).expect("a readable slot");
        (
            slot.clone(),
            saved_entry.map_or_else(
                || DesiredValue::Absent(document.snapshot_container(slot)),
                DesiredValue::Saved,
            ),
        )
    }

    /// Returns the text with `slot` set to `value`, and asserts that the edit is exactly reversible.
    fn set_and_check_undo(&self, slot: &Slot, value: &str) -> String {
        self.check_undo(slot, self.set(slot, value))
    }

    /// Returns the text without `slot`, and asserts that the removal is exactly reversible.
    fn remove_and_check_undo(&self, slot: &Slot) -> String {
        self.check_undo(slot, self.remove(slot))
    }

    /// Returns the text of `changed_file`, and asserts that restoring `slot` there gives this file.
    fn check_undo(&self, slot: &Slot, changed_file: Self) -> String {
        assert_eq!(
            changed_file.apply([self.build_undo(slot)]).text,
            self.text,
            "via {:?}",
            changed_file.text
        );
        changed_file.text
    }
}

fn split_keys(dotted_path: &str) -> Vec<String> {
    dotted_path.split('.').map(str::to_owned).collect()
}

fn new_key_slot(dotted_path: &str) -> Slot {
    Slot::Key(split_keys(dotted_path))
}

fn new_item_slot(list: &str, value: &str) -> Slot {
    Slot::Item {
        list: split_keys(list),
        value: compute_digest(Syntax::Json, value).expect("valid JSON"),
    }
}

fn new_region_slot(name: &str) -> Slot {
    Slot::Region(name.to_owned())
}

/// Returns the error from parsing `bytes` or from looking up `slot`.
fn expect_error(syntax: Syntax, bytes: impl AsRef<[u8]>, slot: &Slot) -> String {
    let result = Document::parse(syntax, Some(bytes.as_ref()))
        .and_then(|document| document.get_digest(slot));
    result.expect_err("an error").to_string()
}
