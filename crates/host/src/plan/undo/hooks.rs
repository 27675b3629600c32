//! Prevents an undo from leaving two versions of one hook.
//!
//! Each version of a hook is a separate list item, so inverting only a generation's edits would
//! restore an old version in addition to the current one.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::Result;
use protocol::{
    Digest, RelPath,
    delta::{DesiredValue, Slot},
};
use serde_json::Value;
use workspace::{ComponentId, OutputKey};

use super::{
    conflicts::Decision,
    steps::{UndoBuilder, UndoTarget},
};
use crate::{
    plan::hooks::{HookVariants, digest_each_handler, get_hook_list, get_item_digest},
    state::history::History,
    target::reader::SharedDocument,
};

/// One edit of a shared file that is to be reverted.
pub(super) struct EntryStep {
    pub slot: Slot,
    pub applied: Option<Digest>,
    pub prior: Option<Digest>,
    pub reversal: DesiredValue,
    /// The parsed value of the entry, after the edit or else before it.
    pub value: Option<Value>,
    /// `true` if the generation did not make this edit, but reverting the generation requires it.
    pub is_implied: bool,
}

/// Lists the steps that remove the hooks which would duplicate the result of reverting `steps`.
pub(super) fn list_implied_steps(
    undo: &UndoBuilder<'_>,
    target: &UndoTarget<'_>,
    path: &RelPath,
    file: &SharedDocument,
    variants: &HookVariants,
    steps: &[EntryStep],
) -> Result<Vec<EntryStep>> {
    let shared_state =
        target.target_ledger.and_then(|target_ledger| target_ledger.shared.get(path));
    let step_slots: BTreeSet<_> = steps.iter().map(|step| &step.slot).collect();
    let (mut restored_hooks, mut added_hooks) = (BTreeSet::new(), BTreeSet::new());
    // `true` for a component's additions to a list, or its removals from it, if one item is absent.
    let mut has_absent_item = BTreeMap::new();
    for step in steps {
        let Some(list) = get_hook_list(&step.slot) else { continue };
        let is_addition = step.applied.is_some();
        let is_present = matches!(variants.get_digest(file, &step.slot), Ok(Some(_)));
        match (is_addition, is_present) {
            (true, true) => added_hooks.extend(list_handler_slots(step)),
            (false, false) => restored_hooks.extend(list_handler_slots(step)),
            _ => {}
        }
        let key = (list, find_owner(target, path, step), is_addition);
        *has_absent_item.entry(key).or_insert(false) |= !is_present;
    }
    let mut implied_steps = Vec::new();
    for (slot, applied_output) in target.list_applied_entries(path) {
        let Some(list) = get_hook_list(slot) else { continue };
        if variants.get_digest(file, slot)?.is_none() || step_slots.contains(slot) {
            continue;
        }
        let look_up_steps =
            |is_addition| has_absent_item.get(&(list, Some(&applied_output.owner), is_addition));
        let is_superseded = look_up_steps(true).or(look_up_steps(false)) == Some(&true);
        let key = OutputKey { path: path.clone(), slot: Some(slot.clone()) };
        let applied = if restored_hooks.contains(slot) && !added_hooks.contains(slot) {
            get_item_digest(slot)
        } else if is_superseded && is_added_later(undo, target, &key) {
            // Any digest other than the actual digest makes the later version a conflict, as it is
            // for a file.
            step_slots
                .iter()
                .find(|other| get_hook_list(other) == Some(list))
                .and_then(|other| get_item_digest(other))
        } else {
            continue;
        };
        implied_steps.push(EntryStep {
            slot: slot.clone(),
            applied,
            prior: None,
            reversal: DesiredValue::Absent(
                shared_state.map(|state| state.get_container_snapshot(slot)).unwrap_or_default(),
            ),
            value: None,
            is_implied: true,
        });
    }
    Ok(implied_steps)
}

/// Extends each decision to keep a hook to the steps that would restore another version of it, or
/// that rewrite a group that contains the user's handlers.
pub(super) fn propagate_keep_decisions(
    target: &UndoTarget<'_>,
    path: &RelPath,
    steps: &[EntryStep],
    decisions: &mut [Decision],
) {
    let kept_steps: BTreeSet<_> = (steps.iter().zip(&*decisions))
        .filter(|(_, decision)| **decision == Decision::Keep)
        .filter_map(|(step, _)| Some((get_hook_list(&step.slot)?, find_owner(target, path, step))))
        .collect();
    for (step, decision) in steps.iter().zip(decisions) {
        let (list, owner) = (get_hook_list(&step.slot), find_owner(target, path, step));
        let depends_on = |(kept_list, kept_owner): &(&[String], Option<&ComponentId>)| {
            let is_related = kept_owner.is_none() || *kept_owner == owner;
            list == Some(kept_list)
                && (owner.is_none() || step.is_implied || (step.prior.is_some() && is_related))
        };
        if *decision == Decision::Revert && kept_steps.iter().any(depends_on) {
            *decision = Decision::Keep;
        }
    }
}

/// Lists the hooks that `steps` add to or remove from groups, each with the decision about its
/// group.
pub(super) fn list_grouped_hooks(
    steps: &[EntryStep],
    decisions: &BTreeMap<Slot, Decision>,
) -> Vec<(Slot, Decision)> {
    let collect_steps = |is_added: bool| -> BTreeMap<_, _> {
        (steps.iter().filter(|step| step.applied.is_some() == is_added))
            .flat_map(|step| list_handler_slots(step).map(|slot| (slot, decisions[&step.slot])))
            .collect()
    };
    let (added_hooks, removed_hooks) = (collect_steps(true), collect_steps(false));
    (added_hooks.iter().chain(&removed_hooks))
        .filter(|(slot, _)| added_hooks.contains_key(slot) != removed_hooks.contains_key(slot))
        .map(|(slot, decision)| (slot.clone(), *decision))
        .collect()
}

/// Lists the slot that each handler of the step's item would have in a group of its own.
fn list_handler_slots(step: &EntryStep) -> impl Iterator<Item = Slot> {
    get_hook_list(&step.slot).zip(step.value.as_ref()).into_iter().flat_map(|(list, item)| {
        digest_each_handler(item).map(|value| Slot::Item { list: list.to_vec(), value })
    })
}

/// Returns the component of the step's entry, unless the entry is the user's.
fn find_owner<'a>(
    target: &UndoTarget<'a>,
    path: &RelPath,
    step: &EntryStep,
) -> Option<&'a ComponentId> {
    let key = OutputKey { path: path.clone(), slot: Some(step.slot.clone()) };
    let recorded_output = target
        .records
        .get(&key)
        .and_then(|record| record.before.as_ref().or(record.after.as_ref()));
    recorded_output.or_else(|| target.get_applied_output(&key)).map(|output| &output.owner)
}

/// Returns `true` if `key` was added to the ledger after the generation that is being undone.
fn is_added_later(undo: &UndoBuilder<'_>, target: &UndoTarget<'_>, key: &OutputKey) -> bool {
    let (workspace, number) = (undo.builder.workspace, undo.intent.generation.number);
    let first_record = History::open(workspace)
        .load_intents_after(number)
        .flat_map(|intent| intent.transaction.targets)
        .filter(|changes| changes.target == target.changes.target)
        .flat_map(|changes| changes.outputs)
        .find(|record| record.key == *key);
    first_record.is_some_and(|record| record.before.is_none())
}
