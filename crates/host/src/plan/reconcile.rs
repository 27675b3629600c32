//! Compares every output of every target in parallel, and collects the required changes.

use std::collections::BTreeMap;

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use foldhash::HashSet;
use harness::{OutputContent, Scope};
use protocol::{
    RelPath,
    delta::{self, ContainerSnapshot, Syntax},
};
use rayon::prelude::*;
use workspace::{
    AppliedOutput, ComponentId, Ledger, LockedOutput, OutputKey, SharedFileState, TargetLedger,
    Workspace,
};

use super::{
    builder::PlanBuilder,
    compare::{CompareOptions, EntryStates, OutputDecision, OutputStates},
    desired::{DesiredOutput, DesiredState},
    hooks::{EditedHooks, EntryFile, HookValues},
    report::ChangeSet,
    steps::{PendingChange, create_symlink_conflict_error},
};
use crate::{
    state::transaction::{FileVersion, MapUpdate},
    target::{
        context::{TargetContext, TargetId, TargetSet},
        reader::SharedDocument,
    },
};

/// The result of reconciling all targets.
pub(super) struct Reconciliation<'a> {
    /// The plan, with its ledger records and conflicts.
    pub builder: PlanBuilder<'a>,
    pub pending: Vec<PendingChange>,
    pub changes: ChangeSet,
    pub overrides: OwnershipOverrides,
}

/// The outputs with non-default ownership in the lockfile, by target and key.
#[derive(Default)]
pub(super) struct OwnershipOverrides {
    /// Outputs that remain owned by the user.
    pub user_owned: HashSet<(TargetId, OutputKey)>,
    /// Existing outputs that this plan adopts.
    pub adopted: HashSet<(TargetId, OutputKey)>,
}

/// The result for a directory, a file, or all managed entries of one shared file.
#[derive(Default)]
struct PathResult<'a> {
    decisions: Vec<(OutputStates<'a>, OutputDecision<'a>)>,
    pending: Vec<PendingChange>,
    shared_state: Option<MapUpdate<RelPath, SharedFileState>>,
    warnings: Vec<Diagnostic>,
}

/// Compares `desired` with `ledger` and the disk, skipping the owners for which `is_ignored` is
/// true. `locked_outputs` has the lockfile's outputs that the ledger may lack.
pub(super) fn reconcile_targets<'a>(
    workspace: &'a Workspace,
    targets: &TargetSet,
    desired: &DesiredState<'_>,
    ledger: &Ledger,
    locked_outputs: &[(&ComponentId, &LockedOutput)],
    is_ignored: impl Fn(&ComponentId) -> bool,
    options: CompareOptions,
) -> Result<Reconciliation<'a>> {
    let hook_values = &HookValues::new(workspace).with_values(&desired.removed_hooks);
    let mut states_by_target = Vec::new();
    for context in &targets.contexts {
        let target_ledger = ledger.get_target(&context.target);
        let locked_outputs =
            locked_outputs.iter().filter(|(_, output)| output.writer == context.target.harness);
        // Several components may rely on one entry, of which only one is its owner.
        let ignored_outputs = locked_outputs.clone().filter(|(owner, _)| is_ignored(owner));
        let retained_keys: HashSet<_> = ignored_outputs.map(|(_, output)| &output.key).collect();
        let mut states_list = merge_output_states(
            desired.outputs[&context.id].iter(),
            target_ledger,
            locked_outputs.copied(),
        );
        states_list.retain(|states| !states.owner().is_some_and(&is_ignored));
        states_list
            .retain(|states| states.desired.is_some() || !retained_keys.contains(states.key));
        mask_equivalent_files(context, &states_list);
        states_by_target.push((context, target_ledger, states_list));
    }
    let groups: Vec<_> = (states_by_target.iter())
        .flat_map(|(context, target_ledger, states_list)| {
            let is_same_file = |a: &OutputStates, b: &OutputStates| {
                a.key.slot.is_some() && a.key.path == b.key.path
            };
            states_list.chunk_by(is_same_file).map(move |group| (*context, *target_ledger, group))
        })
        .collect();
    let results =
        groups.into_par_iter().with_min_len(16).filter_map(|(context, target_ledger, group)| {
            let result = match group[0].key.slot {
                None => reconcile_files(context, group[0], options),
                Some(_) => reconcile_entries(context, target_ledger, group, hook_values, options),
            };
            result.map(|result| result.map(|result| (context, result))).transpose()
        });
    // Collected first, so that the error that is reported does not depend on timing.
    let results: Vec<_> = results.collect();

    let pending_count = results.iter().flatten().map(|(_, result)| result.pending.len()).sum();
    let mut reconciliation = Reconciliation {
        builder: PlanBuilder::new(workspace, ledger),
        pending: Vec::with_capacity(pending_count),
        changes: ChangeSet::default(),
        overrides: OwnershipOverrides::default(),
    };
    for item in results {
        let (context, result) = item?;
        reconciliation.add_result(context, result);
    }
    reconciliation.changes.merge_into_updates();
    drop_aliased_deletions(&mut reconciliation.pending, targets, desired)?;
    Ok(reconciliation)
}

/// Passes the files that `outputs` remove and add to the reader of `context`.
fn mask_equivalent_files(context: &TargetContext, outputs: &[OutputStates<'_>]) {
    let (mut removed_paths, mut added_files) = (Vec::new(), Vec::new());
    for states in outputs.iter().filter(|states| states.key.slot.is_none() && !states.is_applied())
    {
        let applied_entries = states.applied.iter().flat_map(|output| &output.entries);
        let locked_names = states.locked.iter().flat_map(|(_, output)| output.iter_entry_names());
        let old_names: HashSet<_> =
            applied_entries.map(|entry| entry.name.as_ref()).chain(locked_names).collect();
        let iter_desired = || states.desired.into_iter().flat_map(|output| output.entries());
        if !old_names.is_empty() {
            let new_names: HashSet<_> = iter_desired().map(|entry| entry.name).collect();
            removed_paths.extend(
                old_names
                    .difference(&new_names)
                    .filter_map(|&name| states.key.get_file_path(name).ok()),
            );
        }
        added_files.extend(iter_desired().map(|entry| (states.key, entry.name)));
    }
    let added_files =
        added_files.into_iter().filter_map(|(key, name)| key.get_file_path(name).ok());
    context.reader.mask_equivalent_paths(&removed_paths, added_files);
}

/// Merges the desired, applied and locked outputs, sorted by key.
fn merge_output_states<'a>(
    desired: impl Iterator<Item = (&'a OutputKey, &'a DesiredOutput)>,
    target_ledger: Option<&'a TargetLedger>,
    locked: impl Iterator<Item = (&'a ComponentId, &'a LockedOutput)>,
) -> Vec<OutputStates<'a>> {
    let create_states =
        |key| OutputStates { key, desired: None, applied: None, locked: None, hook_variant: None };
    let applied = target_ledger.into_iter().flat_map(|target_ledger| &target_ledger.outputs);
    let mut outputs: Vec<_> = (desired
        .map(|(key, output)| OutputStates { desired: Some(output), ..create_states(key) }))
    .chain(
        applied.map(|(key, output)| OutputStates { applied: Some(output), ..create_states(key) }),
    )
    .chain(locked.map(|pair| OutputStates { locked: Some(pair), ..create_states(&pair.1.key) }))
    .collect();
    outputs.sort_by_key(|states| states.key);
    outputs.dedup_by(|next, first| {
        let is_same = next.key == first.key;
        if is_same {
            (first.applied, first.locked) =
                (first.applied.or(next.applied), first.locked.or(next.locked));
        }
        is_same
    });
    outputs
}

fn reconcile_files<'a>(
    context: &TargetContext,
    states: OutputStates<'a>,
    options: CompareOptions,
) -> Result<Option<PathResult<'a>>> {
    if states.is_applied() && !options.modified_outputs.contains(context.id, states.key) {
        return Ok(None);
    }
    let mut decision = states.compare(context, None, options)?;
    let to_change = |entry: EntryStates<'_>| {
        let blob = entry.desired.and_then(|desired| desired.blob).cloned();
        let desired = entry.desired.map(|desired| FileVersion { state: desired.state, mode: None });
        PendingChange::for_file(context.id, entry.path, entry.resolved, entry.actual, desired, blob)
    };
    let pending = std::mem::take(&mut decision.writes).into_iter().map(to_change).collect();
    Ok(Some(PathResult { decisions: vec![(states, decision)], pending, ..PathResult::default() }))
}

/// Infers the state that `file` had before any entry was inserted, from the ledger's `before`.
fn infer_shared_state(
    before: Option<&SharedFileState>,
    outputs: &[OutputStates<'_>],
    file: &SharedDocument,
) -> Result<SharedFileState> {
    let mut shared_state = before.cloned().unwrap_or_default();
    // A file or container that was checked out with the lockfile is assumed not to predate its
    // entries.
    let inherited_outputs = outputs.iter().filter(|states| {
        states.applied.is_none() && states.locked.is_some_and(|(_, output)| !output.adopted)
    });
    for slot in inherited_outputs.filter_map(|states| states.key.slot.as_ref()) {
        if file.compute_digest(slot)?.is_some() {
            shared_state.created |= before.is_none();
            shared_state.record_container_snapshot(slot, ContainerSnapshot::default());
        }
    }
    shared_state.created |= file.resolved.stat.is_none();
    Ok(shared_state)
}

fn reconcile_entries<'a>(
    context: &TargetContext,
    target_ledger: Option<&TargetLedger>,
    outputs: &[OutputStates<'a>],
    hook_values: &HookValues<'_>,
    options: CompareOptions,
) -> Result<Option<PathResult<'a>>> {
    let path = &outputs[0].key.path;
    let before = target_ledger.and_then(|target_ledger| target_ledger.shared.get(path));
    let is_unmodified = before.is_some_and(|state| {
        state.cached_stat.is_some() && state.cached_stat == context.reader.stat(path, None)
    });
    if is_unmodified && outputs.iter().all(OutputStates::is_applied) {
        return Ok(None);
    }
    let (syntax, _) = context.layout.find_shared_file(context.scope, path).ok_or_else(|| {
        Error::new(
            ErrorKind::Invalid,
            format!("`{path}` is not a file that `{}` shares", context.target.harness),
        )
    })?;
    let file = context.reader.read_shared_file(path, syntax)?;
    let mut shared_state = infer_shared_state(before, outputs, &file)?;

    // A harness may later store tokens in a user-scope config file, so create it as private.
    let is_in_home =
        context.scope == Scope::User || context.reader.find_external_path(path).is_some();
    let mode = (is_in_home && syntax != Syntax::Markdown).then_some(0o600);
    let hooks = EditedHooks::find(&file, outputs, target_ledger, hook_values)?;
    let warnings = hooks.list_warnings(&context.reader.get_display_path(path));
    let mut result = PathResult { warnings, ..PathResult::default() };
    for states in outputs {
        let variant = states.key.slot.as_ref().and_then(|slot| hooks.variants.0.get(slot));
        let states =
            OutputStates { hook_variant: variant.map(|variant| variant.digest), ..*states };
        result.decisions.push((states, states.compare(context, Some(&file), options)?));
    }
    hooks.amend_decisions(&mut result.decisions);

    let remove_if_blank = shared_state.created;
    let entry_file =
        EntryFile { target_id: context.id, path, syntax, file: &file, mode, remove_if_blank };
    let mut written_slots = Vec::new();
    for (states, decision) in &mut result.decisions {
        let Some((_, slot)) = decision.writes.pop().zip(states.key.slot.as_ref()) else {
            continue;
        };
        written_slots.push(slot);
        let (desired, digest) = match states.desired.map(|output| &output.content) {
            Some(OutputContent::Entry { value, digest, .. }) => {
                shared_state
                    .record_container_snapshot(slot, file.document.snapshot_container(slot));
                (delta::DesiredValue::Value(value.clone()), Some(*digest))
            }
            _ if states.hook_variant.is_some() => continue,
            _ => (delta::DesiredValue::Absent(shared_state.get_container_snapshot(slot)), None),
        };
        result.pending.push(entry_file.build_change(slot, desired, digest)?);
    }
    let get_container = |slot: &_| shared_state.get_container_snapshot(slot);
    result.pending.extend(entry_file.build_variant_removals(
        &hooks.variants,
        written_slots,
        get_container,
    )?);
    let is_up_to_date = result.pending.is_empty()
        && result.decisions.iter().all(|(_, decision)| decision.conflicts.is_empty());
    shared_state.cached_stat =
        file.resolved.stat.filter(|stat| is_up_to_date && stat.is_reliable(options.now));
    // The entries of ignored owners are not among `outputs`, and stay in the file.
    let applied_keys =
        target_ledger.into_iter().flat_map(|target_ledger| target_ledger.outputs.keys());
    let is_occupied = result.decisions.iter().any(|(_, decision)| decision.after.is_some())
        || applied_keys.filter(|key| key.path == *path).count()
            > outputs.iter().filter(|states| states.applied.is_some()).count();
    let after = is_occupied.then_some(shared_state);
    let is_changed = !result.pending.is_empty() || after.as_ref() != before;
    result.shared_state =
        is_changed.then(|| MapUpdate { key: path.clone(), before: before.cloned(), after });
    Ok(Some(result))
}

impl Reconciliation<'_> {
    fn add_result(&mut self, context: &TargetContext, result: PathResult<'_>) {
        let PathResult { decisions, pending, shared_state, warnings } = result;
        self.builder.report.remarks.extend(warnings);
        self.builder.get_target_changes(context).shared_states.extend(shared_state);
        let absent_slots: HashSet<_> = pending
            .iter()
            .filter(|change| change.prior_digest().is_none())
            .filter_map(PendingChange::slot)
            .collect();
        for (states, decision) in decisions {
            let OutputStates { key, desired, applied, locked, .. } = states;
            if let Some((owner, action)) = states.owner().zip(decision.action) {
                let readers = desired
                    .map(|output| &output.readers[..])
                    .or(applied.map(|output| &output.readers[..]));
                let writer = std::slice::from_ref(&context.target.harness);
                self.changes.add(
                    owner,
                    action,
                    readers.unwrap_or(writer),
                    context.reader.get_display_path(&key.path),
                );
                if key.slot.as_ref().is_some_and(|slot| absent_slots.contains(slot))
                    && applied.is_some_and(|applied| !applied.entries.is_empty())
                {
                    self.changes.mark_restored_entry(owner, action);
                }
            }
            let is_adopted =
                |after: &AppliedOutput| after.entries.iter().all(|entry| entry.adopted);
            match (applied, locked, &decision.after) {
                (None, None, None) => {
                    _ = self.overrides.user_owned.insert((context.id, key.clone()))
                }
                (None, None, Some(after)) if is_adopted(after) => {
                    _ = self.overrides.adopted.insert((context.id, key.clone()))
                }
                // Git tracks no empty directories, so the checkout created the ancestors of the
                // committed outputs.
                (None, Some(_), _) if context.reader.stat(&key.path, None).is_some() => {
                    self.builder
                        .transaction
                        .created_dirs
                        .extend(key.path.ancestors().map(|dir| context.target.dir.join(dir)));
                }
                _ => {}
            }
            self.builder.report.conflicts.extend(decision.conflicts);
            self.builder.overwrites |= decision.overwrites;
            if decision.action.is_some() || decision.after.as_ref() != applied {
                // For an output that is only in the lockfile, undo needs only the owner.
                let inherited_output =
                    locked.filter(|_| desired.is_none()).map(|(owner, output)| AppliedOutput {
                        owner: owner.clone(),
                        readers: [output.writer.clone()].into(),
                        entries: Vec::new(),
                    });
                self.builder.hooks.add(desired.map(|output| &output.content));
                let before = applied.cloned().or(inherited_output);
                self.builder.get_target_changes(context).outputs.push(MapUpdate {
                    key: key.clone(),
                    before,
                    after: decision.after,
                });
            }
        }
        self.pending.extend(pending);
    }
}

/// Drops each deletion of an entry that is still desired under an aliased path.
fn drop_aliased_deletions(
    pending: &mut Vec<PendingChange>,
    targets: &TargetSet,
    desired: &DesiredState<'_>,
) -> Result<()> {
    let prior_digests: HashSet<_> =
        pending.iter().filter_map(PendingChange::prior_digest).collect();
    if prior_digests.is_empty() {
        return Ok(());
    }
    let changed_entries: HashSet<_> =
        pending.iter().map(|change| (change.target_id, change.path(), change.slot())).collect();
    let mut retained_outputs = BTreeMap::new();
    for (&target_id, outputs) in &desired.outputs {
        for (key, output) in outputs {
            let candidates =
                output.entries().filter(|entry| prior_digests.contains(&entry.state.digest));
            for (path, state) in candidates
                .filter_map(|entry| Some((key.get_file_path(entry.name).ok()?, entry.state)))
            {
                if !changed_entries.contains(&(target_id, &path, key.slot.as_ref())) {
                    let real_path = targets[target_id].reader.resolve_without_policy(&path)?.real;
                    retained_outputs.insert((real_path.into_os_string(), key.slot.clone()), state);
                }
            }
        }
    }
    let find_retained = |change: &PendingChange| {
        retained_outputs.get(&(change.identity().0.to_owned(), change.slot().cloned()))
    };
    let has_other_content = |change: &&PendingChange| {
        find_retained(change)
            .zip(change.desired_state())
            .is_some_and(|(state, new_state)| *state != new_state)
    };
    if let Some(change) = pending.iter().find(has_other_content) {
        return Err(create_symlink_conflict_error(&change.resolved.real));
    }
    pending.retain(|change| change.desired_state().is_some() || find_retained(change).is_none());
    Ok(())
}
