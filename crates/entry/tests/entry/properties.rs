//! Tests the invariants of every file and every batch of changes.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use protocol::delta::{ContainerSnapshot, DesiredValue, Slot, Syntax};
use providerctl_entry::Document;

use crate::{
    File,
    files::{COMMENT_MARKER, arb_file, list_entries},
};

type Changes = Vec<(Slot, DesiredValue)>;

/// Generates assignments and removals for a subset of the entries, in any order.
fn arb_changes(syntax: Syntax) -> impl Strategy<Value = Changes> {
    let arb_change = |(slot, values): (Slot, Vec<&str>)| {
        let mut outcomes: Vec<DesiredValue> =
            values.into_iter().map(|value| DesiredValue::Value(value.to_owned())).collect();
        outcomes.extend(vec![DesiredValue::Absent(ContainerSnapshot::default()); outcomes.len()]);
        proptest::option::of((Just(slot), proptest::sample::select(outcomes)))
    };
    let strategies: Vec<_> = list_entries(syntax).into_iter().map(arb_change).collect();
    strategies.prop_map(|changes| changes.into_iter().flatten().collect::<Changes>()).prop_shuffle()
}

fn arb_file_and_changes() -> impl Strategy<Value = (File, Changes, Changes)> {
    arb_file()
        .prop_flat_map(|file| (arb_changes(file.syntax), arb_changes(file.syntax), Just(file)))
        .prop_map(|(first, second, file)| (file, first, second))
}

fn build_undo(file: &File, changes: &Changes) -> Changes {
    changes.iter().rev().map(|(slot, _)| file.build_undo(slot)).collect()
}

/// Asserts that `after` differs from `before` only in the entries of `changes`.
fn assert_other_entries_unchanged(before: &File, after: &File, changes: &Changes) {
    let (old, new) = (before.parse(), after.parse());
    for (slot, _) in list_entries(before.syntax)
        .iter()
        .filter(|(slot, _)| changes.iter().all(|(other, _)| other != slot))
    {
        assert_eq!(new.get_digest(slot), old.get_digest(slot), "{slot:?} in {after:?}");
    }
    for foreign_word in ["user", "mine", "model"] {
        assert_eq!(
            after.text.matches(foreign_word).count(),
            before.text.matches(foreign_word).count(),
            "{after:?}"
        );
    }
    assert!(
        after.text.matches(COMMENT_MARKER).count() >= before.text.matches(COMMENT_MARKER).count(),
        "{after:?}"
    );
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn removing_each_addition_restores_the_original((original, changes, order) in arb_file_and_changes()) {
        let is_addition = |change: &(Slot, DesiredValue)| matches!(original.build_undo(&change.0).1, DesiredValue::Absent(_));
        let mut additions: Changes = changes.into_iter().filter(is_addition).collect();
        let (batched_additions, separate_additions) = additions.split_at(additions.len() / 2);
        let extended_file = separate_additions.iter().fold(original.apply(batched_additions.to_vec()), |file, change| file.apply([change.clone()]));

        let mut remaining_chars = extended_file.text.chars();
        let mut non_space_chars = original.text.chars().filter(|c| !c.is_whitespace());
        prop_assert!(non_space_chars.all(|old| remaining_chars.any(|new| new == old)), "{extended_file:?}");

        additions.sort_by_key(|(slot, _)| order.iter().position(|(other, _)| other == slot));
        let restored_file = additions.iter().fold(extended_file.clone(), |file, (slot, _)| file.apply([original.build_undo(slot)]));
        prop_assert_eq!(restored_file.text, original.text, "via {:?}", extended_file.text);
    }

    #[test]
    fn batches_are_undone_exactly((original, first, second) in arb_file_and_changes()) {
        let after_first = original.apply(first.clone());
        assert_other_entries_unchanged(&original, &after_first, &first);
        let after_second = after_first.apply(second.clone());
        prop_assert_eq!(&after_second.apply(build_undo(&after_first, &second)).text, &after_first.text, "via {:?}", after_second.text);
        prop_assert_eq!(after_first.apply(build_undo(&original, &first)).text, original.text, "via {:?}", after_first.text);
    }

    #[test]
    fn saved_entries_restore_into_any_file((source, changes, _) in arb_file_and_changes(), others in [arb_file(), arb_file(), arb_file()]) {
        for other in others.iter().filter(|other| other.syntax == source.syntax) {
            let mut restorations = build_undo(&source, &changes);
            restorations.retain(|(_, desired)| matches!(desired, DesiredValue::Saved(_)));
            assert_other_entries_unchanged(other, &other.apply(restorations), &changes);
        }
    }

    #[test]
    fn a_corrupt_file_is_an_error_or_editable((file, changes, _) in arb_file_and_changes(), offset: prop::sample::Index) {
        let mut bytes = file.text.into_bytes();
        if !bytes.is_empty() {
            bytes.remove(offset.index(bytes.len()));
        }
        if let Ok(document) = Document::parse(file.syntax, Some(&bytes)) {
            let corrupt_file = File::new(file.syntax, str::from_utf8(&bytes).unwrap());
            let changes: Changes = changes.into_iter().filter(|(slot, _)| document.get_digest(slot).is_ok()).collect();
            prop_assert_eq!(corrupt_file.apply(changes.clone()).apply(build_undo(&corrupt_file, &changes)).text, corrupt_file.text);
        }
    }
}
