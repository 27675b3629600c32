//! Inverts the steps of a generation against the current state of the disk.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use diagnostics::Result;
use entry::{Document, compute_desired_digest};
use protocol::{
    Digest, RelPath,
    delta::{FileState, Slot, Syntax},
};
use workspace::{
    AppliedEntry, AppliedOutput, ComponentId, Ledger, OutputKey, TargetLedger, Workspace,
    create_parse_error, normalize_digest,
};

use super::{
    conflicts::{ConflictCollector, Decision, Provenance, States},
    hooks::{self, EntryStep},
};
use crate::{
    plan::{
        builder::PlanBuilder,
        format_slot,
        hooks::{
            EntryFile, HookValues, HookVariants, create_digest_finder, get_hook_list, parse_item,
        },
        steps::{PendingChange, to_entry_state},
    },
    state::transaction::{Intent, MapUpdate, SharedStep, TargetChanges},
    target::{context::TargetContext, reader::SharedDocument},
};

/// Identifies a file, or an entry of a shared file, by its real path.
pub(super) type EntryId = (PathBuf, Option<Slot>);

/// The undo's result for an entry that the generation changed.
#[derive(Clone, Copy)]
pub(super) struct StepResult {
    pub decision: Decision,
    /// The state of the entry after the undo.
    pub state: Option<FileState>,
}

/// One target of the generation.
pub(super) struct UndoTarget<'a> {
    pub context: &'a TargetContext,
    pub changes: &'a TargetChanges,
    /// The output records of `changes`, by key.
    pub records: BTreeMap<&'a OutputKey, &'a MapUpdate<OutputKey, AppliedOutput>>,
    /// The current ledger of the target.
    pub target_ledger: Option<&'a TargetLedger>,
    /// `true` if the lockfile is the generation's, which proves ownership without the ledger.
    is_lockfile_current: bool,
    /// The components whose package or server a later generation removed.
    removed_components: &'a BTreeSet<ComponentId>,
}

impl<'a> UndoTarget<'a> {
    pub(super) fn new(
        context: &'a TargetContext,
        changes: &'a TargetChanges,
        ledger: &'a Ledger,
        is_lockfile_current: bool,
        removed_components: &'a BTreeSet<ComponentId>,
    ) -> Self {
        let records = changes.outputs.iter().map(|record| (&record.key, record)).collect();
        let target_ledger = ledger.get_target(&changes.target);
        Self { context, changes, records, target_ledger, is_lockfile_current, removed_components }
    }

    pub(super) fn get_applied_output(&self, key: &OutputKey) -> Option<&'a AppliedOutput> {
        self.target_ledger?.outputs.get(key)
    }

    /// Lists the entries that the ledger has in the shared file `path` now.
    pub(super) fn list_applied_entries(
        &self,
        path: &RelPath,
    ) -> impl Iterator<Item = (&'a Slot, &'a AppliedOutput)> {
        let start = OutputKey { path: path.clone(), slot: None };
        let outputs =
            self.target_ledger.map(|ledger| ledger.outputs.range(start..)).into_iter().flatten();
        (outputs.take_while(move |(key, _)| key.path == *path))
            .filter_map(|(key, output)| Some((key.slot.as_ref()?, output)))
    }

    /// Returns the output of the generation or of the ledger that contains the entry `slot` of
    /// `path`.
    pub(super) fn find_output(&self, path: &RelPath, slot: Option<&Slot>) -> Option<OutputKey> {
        let paths = [path.clone()].into_iter().chain(path.ancestors());
        (paths.map(|path| OutputKey { path, slot: slot.cloned() }))
            .find(|key| self.records.contains_key(key) || self.get_applied_output(key).is_some())
    }

    /// Returns the origin of `applied`, which the generation wrote over `prior` in `slot` of
    /// `path`.
    fn get_provenance(
        &self,
        path: &RelPath,
        slot: Option<&Slot>,
        prior: Option<Digest>,
        applied: Option<Digest>,
    ) -> Provenance {
        let Some(key) = self.find_output(path, slot) else { return Provenance::default() };
        let name = path.strip_prefix(&key.path);
        let find_entry = |output: Option<&'a AppliedOutput>, digest| -> Option<&'a AppliedEntry> {
            let entries = &output?.entries;
            let index = entries
                .binary_search_by(|entry| entry.name.as_ref().map(RelPath::as_str).cmp(&name));
            entries.get(index.ok()?).filter(|entry| Some(entry.state.digest) == digest)
        };
        let (record, output) = (self.records.get(&key), self.get_applied_output(&key));
        let recorded_entry = find_entry(record.and_then(|record| record.after.as_ref()), applied);
        let removed_output = (record.and_then(|record| record.before.as_ref()))
            .filter(|output| self.removed_components.contains(&output.owner));
        let any_output =
            record.and_then(|record| record.after.as_ref().or(record.before.as_ref())).or(output);
        Provenance {
            owner: any_output.map(|output| output.owner.clone()),
            is_output: recorded_entry.is_some(),
            is_prior_obsolete: find_entry(removed_output, prior).is_some(),
            is_disowned: recorded_entry.is_some_and(|entry| !entry.adopted)
                && ((output.is_none() && !self.is_lockfile_current)
                    || find_entry(output, applied).is_some_and(|entry| entry.adopted)),
        }
    }
}

/// A builder for the inverse of a generation's steps.
pub(super) struct UndoBuilder<'a> {
    pub intent: &'a Intent,
    pub builder: PlanBuilder<'a>,
    pub pending: Vec<PendingChange>,
    pub collector: ConflictCollector,
    pub results: BTreeMap<EntryId, StepResult>,
    /// The edited shared files in their state after the undo, by real path.
    pub documents: BTreeMap<PathBuf, Document>,
}

impl UndoBuilder<'_> {
    pub(super) fn invert_steps(&mut self, target: &UndoTarget<'_>) -> Result<()> {
        let UndoTarget { context, changes, .. } = *target;
        let created_files = changes.files.iter().filter(|step| step.prior.is_none());
        let deleted_files = changes.files.iter().filter(|step| step.desired.is_none());
        let created_files: Vec<_> = created_files.map(|step| step.path.clone()).collect();
        context
            .reader
            .mask_equivalent_paths(&created_files, deleted_files.map(|step| step.path.clone()));
        for step in &changes.files {
            let resolved_path = context.reader.resolve(&step.path)?;
            let (actual, prior) =
                (resolved_path.read_state()?, step.prior.map(|version| version.state));
            let applied = step.desired.map(|version| version.state);
            let expected_digests @ [applied_digest, prior_digest] =
                [applied, prior].map(|state| state.map(|state| state.digest));
            let provenance = target.get_provenance(&step.path, None, prior_digest, applied_digest);
            let describe_conflict = || {
                (
                    context.reader.get_display_path(&step.path),
                    None,
                    actual.map(|state| state.digest),
                )
            };
            let mut normalized_state = actual;
            if let Some(state) = &mut normalized_state {
                state.digest =
                    normalize_digest(&resolved_path.real, state.digest, &expected_digests)?;
            }
            let states = States { actual: normalized_state, applied, prior };
            let decision = self.collector.decide_entry(states, provenance, describe_conflict);
            let state = if decision == Decision::Revert { prior } else { normalized_state };
            self.results.insert((resolved_path.real.clone(), None), StepResult { decision, state });
            if decision == Decision::Revert {
                let path = step.path.clone();
                self.pending.push(PendingChange::for_file(
                    context.id,
                    path,
                    resolved_path,
                    actual,
                    step.prior,
                    None,
                ));
            }
        }
        changes.shared.iter().try_for_each(|step| self.invert_edits(target, step))
    }

    fn invert_edits(&mut self, target: &UndoTarget<'_>, shared: &SharedStep) -> Result<()> {
        let (context, path, syntax) = (target.context, &shared.file.path, shared.file.syntax);
        let file = context.reader.read_shared_file(path, syntax)?;
        let real_path = &file.resolved.real;
        let to_error = |cause| create_parse_error(real_path, &cause);
        let mut steps = list_entry_steps(shared).map_err(to_error)?;
        let variants = find_variants(self.builder.workspace, target, path, &file, &steps)?;
        let implied_steps =
            hooks::list_implied_steps(self, target, path, &file, &variants, &steps)?;
        steps.extend(implied_steps);

        let mut decisions = Vec::new();
        for EntryStep { slot, applied, prior, .. } in &steps {
            let actual = variants.get_digest(&file, slot)?;
            let states = States { actual, applied: *applied, prior: *prior };
            let provenance = target.get_provenance(path, Some(slot), *prior, *applied);
            let describe_conflict =
                || (context.reader.get_display_path(path), Some(format_slot(slot)), actual);
            decisions.push(self.collector.decide_entry(states, provenance, describe_conflict));
        }
        hooks::propagate_keep_decisions(target, path, &steps, &mut decisions);

        let entry_file = EntryFile {
            target_id: context.id,
            path,
            syntax,
            file: &file,
            mode: shared.prior_mode,
            remove_if_blank: shared.prior_mode.is_none(),
        };
        let reverted_steps =
            steps.iter().zip(&decisions).filter(|(_, decision)| **decision == Decision::Revert);
        let reverted_steps: BTreeMap<_, _> =
            reverted_steps.map(|(step, _)| (&step.slot, step)).collect();
        let shared_state =
            target.target_ledger.and_then(|target_ledger| target_ledger.shared.get(path));
        let get_container = |slot: &Slot| {
            shared_state.map(|state| state.get_container_snapshot(slot)).unwrap_or_default()
        };
        let mut pending_changes = entry_file.build_variant_removals(
            &variants,
            reverted_steps.keys().copied(),
            get_container,
        )?;
        for step in steps.iter().filter(|step| reverted_steps.contains_key(&step.slot)) {
            if step.prior.is_some() || !variants.0.contains_key(&step.slot) {
                pending_changes.push(entry_file.build_change(
                    &step.slot,
                    step.reversal.clone(),
                    step.prior,
                )?);
            }
        }

        self.record_results(&file, syntax, &steps, decisions, &pending_changes)
            .map_err(to_error)?;
        self.pending.extend(pending_changes);
        Ok(())
    }

    /// Records the document and the state of each of `steps` after `pending` is applied to `file`.
    fn record_results(
        &mut self,
        file: &SharedDocument,
        syntax: Syntax,
        steps: &[EntryStep],
        decisions: Vec<Decision>,
        pending: &[PendingChange],
    ) -> Result<(), entry::Error> {
        let real_path = &file.resolved.real;
        let edits: Vec<_> = pending.iter().filter_map(PendingChange::edit).cloned().collect();
        let document = Document::parse(syntax, Some(&file.document.apply_edits(&edits)?.bytes))?;
        let mut changed_slots: BTreeMap<_, _> =
            steps.iter().map(|step| step.slot.clone()).zip(decisions).collect();
        for (slot, decision) in hooks::list_grouped_hooks(steps, &changed_slots) {
            changed_slots.entry(slot).or_insert(decision);
        }
        let mut find_digest = create_digest_finder(&document);
        for (slot, decision) in changed_slots {
            let state = find_digest(&slot)?.map(to_entry_state);
            self.results.insert((real_path.clone(), Some(slot)), StepResult { decision, state });
        }
        drop(find_digest);
        self.documents.insert(real_path.clone(), document);
        Ok(())
    }
}

/// Searches `file` for variants of the hooks that `steps` or the ledger refer to.
fn find_variants(
    workspace: &Workspace,
    target: &UndoTarget<'_>,
    path: &RelPath,
    file: &SharedDocument,
    steps: &[EntryStep],
) -> Result<HookVariants> {
    let mut claims: BTreeMap<_, _> =
        steps.iter().map(|step| (&step.slot, step.applied.is_some())).collect();
    let applied_slots: BTreeSet<_> =
        target.list_applied_entries(path).map(|(slot, _)| slot).collect();
    // If the generation restored the user's edit of a hook, that item is the hook's variant, and a
    // similar item of the same list is not.
    let has_restored_edit = |slot: &Slot| {
        steps.iter().any(|step| {
            step.applied.is_some()
                && !applied_slots.contains(&step.slot)
                && get_hook_list(&step.slot) == get_hook_list(slot)
                && matches!(file.compute_digest(&step.slot), Ok(Some(_)))
        })
    };
    for &slot in &applied_slots {
        let was_installed = claims.entry(slot).or_insert(true);
        *was_installed = *was_installed || !has_restored_edit(slot);
    }
    let values = HookValues::new(workspace);
    HookVariants::find(file, &claims, |slot| {
        let step = steps.iter().find(|step| step.slot == *slot);
        step.map_or_else(|| values.get(slot), |step| step.value.clone()).into_iter().collect()
    })
}

/// Pairs each edit of `shared` with its reversal.
fn list_entry_steps(shared: &SharedStep) -> Result<Vec<EntryStep>, entry::Error> {
    let mut steps = Vec::new();
    for (edit, reversal) in shared.file.edits.iter().zip(&shared.reversals) {
        steps.push(EntryStep {
            slot: edit.slot.clone(),
            applied: compute_desired_digest(shared.file.syntax, &edit.desired)?,
            prior: edit.prior,
            reversal: reversal.clone(),
            value: parse_item(&edit.desired).or_else(|| parse_item(reversal)),
            is_implied: false,
        });
    }
    Ok(steps)
}
