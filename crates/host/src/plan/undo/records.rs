//! Derives the ledger records and the reported changes of an undo from its file changes.
//!
//! The generation's own records cannot be swapped: later generations may have changed the
//! same outputs, and a conflict may keep some of their files.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use diagnostics::Result;
use protocol::{RelPath, delta::FileState};
use workspace::{AppliedEntry, AppliedOutput, OutputKey, SharedFileState};

use super::{
    conflicts::Decision,
    steps::{EntryId, StepResult, UndoBuilder, UndoTarget},
};
use crate::{
    plan::{
        Action, Conflict, ConflictCause, OnConflict, find_entry_digest, format_slot,
        hooks::get_hook_list, report::ChangeSet, steps::to_entry_state,
    },
    state::transaction::MapUpdate,
};

/// One ledger value at three points in time.
#[derive(Clone, Copy)]
struct Versions<T> {
    /// The value before the generation that is being undone.
    before: Option<T>,
    /// The value after that generation.
    after: Option<T>,
    current: Option<T>,
}

impl UndoBuilder<'_> {
    /// Adds the ledger records of `targets` to the transaction, and returns the changes to report.
    pub(super) fn derive_records(&mut self, targets: &[UndoTarget<'_>]) -> Result<ChangeSet> {
        let mut changes = ChangeSet::default();
        let mut reported_ids = BTreeSet::new();
        for target in targets {
            let mut keys: BTreeSet<OutputKey> = target.records.keys().copied().cloned().collect();
            let pending_changes =
                self.pending.iter().filter(|change| change.target_id == target.context.id);
            keys.extend(
                pending_changes
                    .filter_map(|change| target.find_output(change.path(), change.slot())),
            );
            for key in keys {
                self.derive_record(target, key, &mut changes, &mut reported_ids)?;
            }
            self.derive_shared_states(target);
        }
        changes.merge_into_updates();
        self.report_unowned_changes(targets, &reported_ids);
        Ok(changes)
    }

    /// Derives the record of the output at `key`, and adds the entries that change to
    /// `reported_ids`.
    fn derive_record(
        &mut self,
        target: &UndoTarget<'_>,
        key: OutputKey,
        changes: &mut ChangeSet,
        reported_ids: &mut BTreeSet<EntryId>,
    ) -> Result<()> {
        let (context, current) = (target.context, target.get_applied_output(&key));
        let (before, after) = (target.records.get(&key))
            .map_or((current, current), |record| (record.before.as_ref(), record.after.as_ref()));
        let mut versions_by_name = BTreeMap::new();
        for (index, applied) in [before, after, current].into_iter().enumerate() {
            for entry in applied.iter().flat_map(|applied| &applied.entries) {
                versions_by_name.entry(entry.name.as_ref()).or_insert([None; 3])[index] =
                    Some(entry);
            }
        }
        // An output that was only in the lockfile has no entries, so its changes are found by path.
        let real_path = context.reader.resolve_without_policy(&key.path)?.real;
        let mut reverted_ids: Vec<_> = (self.results.range((real_path.clone(), None)..))
            .take_while(|((path, _), _)| path.starts_with(&real_path))
            .filter(|((_, slot), result)| *slot == key.slot && result.decision == Decision::Revert)
            .map(|(id, _)| id.clone())
            .collect();
        let mut entries = Vec::new();
        for (name, [before, after, current]) in versions_by_name {
            let Ok(path) = key.get_file_path(name) else { continue };
            let id = (context.reader.resolve_without_policy(&path)?.real, key.slot.clone());
            let result = self.results.get(&id).copied();
            let read_state = || self.read_state(target, &path, &id);
            let entry = select_entry(Versions { before, after, current }, result, read_state);
            entries.extend(entry.map(AppliedEntry::without_stat));
            reverted_ids
                .extend(result.filter(|result| result.decision == Decision::Revert).map(|_| id));
        }
        let is_reverted =
            !reverted_ids.is_empty() || self.reverts_hook_variant(target, &key, &real_path);
        reported_ids.extend(reverted_ids);

        let get_metadata = |applied: Option<&AppliedOutput>| {
            applied.map(|output| (output.owner.clone(), output.readers.clone()))
        };
        let restores_metadata = is_reverted || get_metadata(current) == get_metadata(after);
        let source = before.filter(|_| restores_metadata).or(current).or(before).or(after);
        let Some((owner, readers)) = get_metadata(source) else { return Ok(()) };
        if is_reverted {
            let action = match (before, after) {
                (None, _) => Action::Remove,
                (Some(_), None) if current.is_none() => Action::Add,
                _ if entries.is_empty() && current.is_some() => Action::Remove,
                _ => Action::Update,
            };
            changes.add(&owner, action, &readers, context.reader.get_display_path(&key.path));
            reported_ids.extend(key.slot.as_ref().map(|slot| (real_path, Some(slot.clone()))));
        }
        let applied = AppliedOutput { owner, readers, entries };
        let after = Some(applied.clone()).filter(|applied| !applied.entries.is_empty());
        let before = current.map(|applied| AppliedOutput {
            entries: applied.entries.iter().map(AppliedEntry::without_stat).collect(),
            ..applied.clone()
        });
        if is_reverted || before != after {
            // A redo needs the owner even if the ledger has the output neither before nor after.
            let before = before.or_else(|| after.is_none().then_some(applied));
            self.builder.get_target_changes(context).outputs.push(MapUpdate { key, before, after });
        }
        Ok(())
    }

    /// Returns `true` if the undo restores or removes a variant of the hook at `key`, which has no
    /// step.
    fn reverts_hook_variant(
        &self,
        target: &UndoTarget<'_>,
        key: &OutputKey,
        real_path: &Path,
    ) -> bool {
        let Some(list) = key.slot.as_ref().and_then(get_hook_list) else { return false };
        let has_step = self.results.contains_key(&(real_path.to_owned(), key.slot.clone()));
        !has_step
            && self.pending.iter().any(|change| {
                change.resolved.real == real_path
                    && change.slot().and_then(get_hook_list) == Some(list)
                    && target.find_output(change.path(), change.slot()).is_none()
            })
    }

    /// Reads the state, after the undo, of an entry that the generation did not change.
    fn read_state(
        &self,
        target: &UndoTarget<'_>,
        path: &RelPath,
        id: &EntryId,
    ) -> Option<FileState> {
        let context = target.context;
        let Some(slot) = &id.1 else {
            return context.reader.resolve(path).ok()?.read_state().ok()?;
        };
        let digest = match self.documents.get(&id.0) {
            Some(document) => find_entry_digest(document, slot),
            None => {
                let (syntax, _) = context.layout.find_shared_file(context.scope, path)?;
                find_entry_digest(
                    &context.reader.read_shared_file(path, syntax).ok()?.document,
                    slot,
                )
            }
        };
        digest.ok()?.map(to_entry_state)
    }

    /// Records the state of each affected shared file, or removes it if no managed entry remains.
    fn derive_shared_states(&mut self, target: &UndoTarget<'_>) {
        let changes = self.builder.get_target_changes(target.context);
        let entry_records = changes.outputs.iter().filter(|record| record.key.slot.is_some());
        let paths: BTreeSet<_> = (entry_records.clone().map(|record| &record.key.path))
            .chain(target.changes.shared_states.iter().map(|record| &record.key))
            .collect();
        for path in paths {
            let mut slots: BTreeSet<_> =
                target.list_applied_entries(path).map(|(slot, _)| Some(slot)).collect();
            for record in entry_records.clone().filter(|record| record.key.path == *path) {
                match record.after {
                    Some(_) => slots.insert(record.key.slot.as_ref()),
                    None => slots.remove(&record.key.slot.as_ref()),
                };
            }
            let clear_stat = |state: Option<&SharedFileState>| {
                state.map(|state| SharedFileState { cached_stat: None, ..state.clone() })
            };
            let current_state =
                clear_stat(target.target_ledger.and_then(|ledger| ledger.shared.get(path)));
            let record = target.changes.shared_states.iter().find(|record| record.key == *path);
            let restored_state = record
                .filter(|record| {
                    current_state.is_none() || clear_stat(record.after.as_ref()) == current_state
                })
                .and_then(|record| clear_stat(record.before.as_ref()));
            let after = (!slots.is_empty())
                .then(|| restored_state.or(current_state.clone()).unwrap_or_default());
            changes.shared_states.push(MapUpdate {
                key: path.clone(),
                before: current_state,
                after,
            });
        }
    }

    /// Reports as an overwrite each pending change that no reported change or conflict covers.
    fn report_unowned_changes(
        &mut self,
        targets: &[UndoTarget<'_>],
        reported_ids: &BTreeSet<EntryId>,
    ) {
        let reported_lists: BTreeSet<_> = (reported_ids.iter())
            .filter_map(|(path, slot)| Some((path, get_hook_list(slot.as_ref()?)?)))
            .collect();
        let mut conflicts: BTreeSet<_> = self
            .collector
            .conflicts
            .iter()
            .map(|conflict| (conflict.path.clone(), conflict.entry.clone()))
            .collect();
        for target in targets {
            for change in self.pending.iter().filter(|change| change.target_id == target.context.id)
            {
                let (real_path, slot) = (&change.resolved.real, change.slot());
                let list = slot.and_then(get_hook_list);
                if reported_ids.contains(&(real_path.clone(), slot.cloned()))
                    || list.is_some_and(|list| reported_lists.contains(&(real_path, list)))
                {
                    continue;
                }
                let (path, entry) =
                    (target.context.reader.get_display_path(change.path()), slot.map(format_slot));
                if conflicts.insert((path.clone(), entry.clone())) {
                    self.collector.conflicts.push(Conflict {
                        is_patchable: false,
                        owner: None,
                        path,
                        entry,
                        cause: ConflictCause::Unmanaged,
                        actual: change.prior_digest(),
                        resolution: OnConflict::Overwrite,
                    });
                }
            }
        }
    }
}

/// Selects the ledger's version of one entry after the undo.
///
/// `result` is `None` if the generation did not change the entry on disk. `read_state` then returns
/// its state.
fn select_entry(
    Versions { before, after, current }: Versions<&AppliedEntry>,
    result: Option<StepResult>,
    read_state: impl FnOnce() -> Option<FileState>,
) -> Option<&AppliedEntry> {
    let summarize_entry =
        |entry: Option<&AppliedEntry>| entry.map(|entry| (entry.state, entry.adopted));
    let has_state =
        |entry: Option<&AppliedEntry>, state| entry.is_some_and(|entry| Some(entry.state) == state);
    let is_unchanged_since = summarize_entry(current) == summarize_entry(after);
    match result {
        Some(StepResult { decision: Decision::Revert, state }) => {
            if !has_state(before, state) && has_state(current, state) { current } else { before }
        }
        Some(StepResult { state, .. }) if has_state(current, state) => current,
        Some(StepResult { state, .. }) if has_state(before, state) => before,
        Some(StepResult { decision: Decision::Keep, .. }) => current,
        _ if !is_unchanged_since => current,
        _ if current.is_some() => before,
        // Recording an entry that is not on disk would let a redo release content written there
        // later.
        _ => before.filter(|_| has_state(before, read_state())),
    }
}
