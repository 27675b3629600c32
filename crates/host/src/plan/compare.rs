//! Compares one output's three states: desired, last applied and actual.

mod lockfile_match;
mod type_conflicts;

use std::collections::BTreeMap;

use diagnostics::{Error, Result};
use package::Time;
use protocol::{Classification, Digest, RelPath, classify, delta::FileState};
use workspace::{
    AppliedEntry, AppliedOutput, ComponentId, LockedOutput, OutputKey, compute_output_digest,
};

use self::type_conflicts::mark_type_conflicts;
use super::{
    Action, Conflict, ConflictCause, OnConflict,
    conflict_scope::ConflictScope,
    desired::{DesiredEntry, DesiredOutput},
    format_slot,
    modified_outputs::ModifiedOutputs,
    patch::CapturedEdits,
    steps::to_entry_state,
    torn_write::is_torn,
};
use crate::{
    state::store::Store,
    target::{
        context::TargetContext,
        reader::{ResolvedPath, SharedDocument},
    },
};

/// Comparison options that apply to a whole plan.
#[derive(Clone, Copy)]
pub(super) struct CompareOptions<'a> {
    pub on_conflict: OnConflict,
    /// Time at which planning started to read the disk.
    pub now: Time,
    /// The store, if the system has rebooted since the ledger was written.
    pub store_after_reboot: Option<&'a Store>,
    /// `true` if the lockfile differs from the version that the ledger records, as after a branch
    /// switch.
    pub lockfile_changed: bool,
    /// The packages whose conflicts stop the plan; `None` selects all packages.
    pub scope: Option<&'a ConflictScope>,
    pub captured_edits: &'a CapturedEdits,
    pub modified_outputs: &'a ModifiedOutputs<'a>,
}

/// The desired, applied and locked states of one output.
#[derive(Clone, Copy)]
pub(super) struct OutputStates<'a> {
    pub key: &'a OutputKey,
    pub desired: Option<&'a DesiredOutput>,
    pub applied: Option<&'a AppliedOutput>,
    pub locked: Option<(&'a ComponentId, &'a LockedOutput)>,
    /// Digest of the hook on disk, if it is in a different list item than `key` addresses.
    pub hook_variant: Option<Digest>,
}

/// The decision for one output.
#[derive(Default)]
pub(super) struct OutputDecision<'a> {
    pub after: Option<AppliedOutput>,
    pub action: Option<Action>,
    /// The entries to write or delete.
    pub writes: Vec<EntryStates<'a>>,
    pub conflicts: Vec<Conflict>,
    /// `true` if user content is overwritten.
    pub overwrites: bool,
}

/// The desired, applied and actual states of one entry.
pub(super) struct EntryStates<'a> {
    name: Option<&'a RelPath>,
    pub path: RelPath,
    pub desired: Option<DesiredEntry<'a>>,
    applied: Option<&'a AppliedEntry>,
    is_locked: bool,
    pub resolved: ResolvedPath,
    pub actual: Option<FileState>,
    /// The desired or last applied state if `actual` differs from it only in line endings, and
    /// otherwise `actual`.
    normalized: Option<FileState>,
}

#[derive(Debug, PartialEq)]
enum EntryDecision {
    /// The entry is in the desired state.
    UpToDate,
    /// The entry is neither managed nor desired.
    Unmanaged,
    Write,
    Conflict(ConflictCause),
}

impl<'a> OutputStates<'a> {
    pub(super) fn owner(&self) -> Option<&'a ComponentId> {
        let applied = self.applied.map(|applied| &applied.owner);
        self.desired
            .map(|desired| &desired.owner)
            .or(applied)
            .or(self.locked.map(|(owner, _)| owner))
    }

    /// Returns `true` if the applied state equals the desired state.
    pub(super) fn is_applied(&self) -> bool {
        self.desired.zip(self.applied).is_some_and(|(desired, applied)| {
            let entries = applied.entries.iter().map(|entry| (entry.name.as_ref(), entry.state));
            (&desired.owner, &desired.readers) == (&applied.owner, &applied.readers)
                && desired.entries().map(|entry| (entry.name, entry.state)).eq(entries)
        })
    }

    /// Decides how to reconcile this output. `shared` is the parsed file, if the key has a slot.
    pub(super) fn compare(
        &self,
        context: &TargetContext,
        shared: Option<&SharedDocument>,
        options: CompareOptions,
    ) -> Result<OutputDecision<'a>> {
        let mut entries = self.read_entries(context, shared)?;
        let decisions = self.decide_entries(&mut entries, shared, options)?;
        let mut decision = OutputDecision::default();
        let mut applied_entries = Vec::with_capacity(entries.len());
        for (entry, entry_decision) in entries.into_iter().zip(decisions) {
            let is_captured = options.captured_edits.contains(context.id, self.key, entry.name);
            let needs_write = match entry_decision {
                EntryDecision::UpToDate | EntryDecision::Unmanaged => false,
                EntryDecision::Write => true,
                EntryDecision::Conflict(ConflictCause::Edited | ConflictCause::Unmanaged)
                    if is_captured =>
                {
                    decision.overwrites = true;
                    true
                }
                EntryDecision::Conflict(cause) => {
                    let on_conflict = self.select_resolution(&entry, options);
                    decision.conflicts.push(self.build_conflict(
                        context,
                        &entry,
                        cause,
                        on_conflict,
                    ));
                    if on_conflict == OnConflict::Keep || cause == ConflictCause::TypeMismatch {
                        applied_entries.extend(
                            entry
                                .applied
                                .filter(|_| entry.desired.is_some())
                                .map(AppliedEntry::without_stat),
                        );
                        continue;
                    }
                    decision.overwrites = true;
                    true
                }
            };
            // A file that the user added to a patch belongs to the component afterwards.
            let is_added = is_captured && entry.applied.is_none() && !entry.is_locked;
            let applied = self.build_applied_entry(&entry, needs_write, options);
            applied_entries.extend(
                applied.map(|applied| AppliedEntry {
                    adopted: applied.adopted && !is_added,
                    ..applied
                }),
            );
            if needs_write {
                // An adopted file contains the user's content only until it is first updated.
                let is_own_write =
                    entry.applied.is_some_and(|applied| applied.unsynced_write_time.is_some());
                decision.overwrites |=
                    entry.actual.is_some() && self.is_adopted(&entry) && !is_own_write;
                decision.writes.push(entry);
            }
        }
        let has_resolution = |resolution| {
            decision.conflicts.iter().any(|conflict| conflict.resolution == resolution)
        };
        let is_blocked = has_resolution(OnConflict::Fail);
        if has_resolution(OnConflict::Keep) && self.applied.is_none() {
            // The directory belongs to the user, so no managed file is written into it.
            return Ok(OutputDecision {
                conflicts: decision.conflicts,
                ..OutputDecision::default()
            });
        }
        decision.after = self.desired.map(|desired| AppliedOutput {
            owner: desired.owner.clone(),
            readers: desired.readers.clone(),
            entries: applied_entries,
        });
        // An edit that stops the apply is reported as a conflict, not also as a restoration.
        decision.action = self
            .select_action(&decision)
            .filter(|action| !is_blocked || *action != Action::Restore);
        Ok(decision)
    }

    /// Decides each of `entries`, before any conflict is resolved.
    fn decide_entries(
        &self,
        entries: &mut [EntryStates<'_>],
        shared: Option<&SharedDocument>,
        options: CompareOptions,
    ) -> Result<Vec<EntryDecision>> {
        let mut matches_lockfile = self.has_locked_digest(entries);
        if shared.is_none() {
            matches_lockfile |= self.normalize_line_endings(entries, matches_lockfile)?;
        }
        let decide_entry = |entry| self.decide_entry(entry, matches_lockfile, options);
        let mut decisions: Vec<_> = entries.iter().map(decide_entry).collect();
        if shared.is_none() {
            mark_type_conflicts(entries, &mut decisions);
        }
        Ok(decisions)
    }

    /// Returns the resolution of a conflict at `entry`. A command keeps an edit if the entry's
    /// desired content is unchanged, or its package is outside the scope.
    fn select_resolution(&self, entry: &EntryStates<'_>, options: CompareOptions) -> OnConflict {
        let (Some(scope), Some(desired), OnConflict::Fail) =
            (options.scope, self.desired, options.on_conflict)
        else {
            return options.on_conflict;
        };
        let is_unchanged = match (self.applied, self.locked) {
            (None, None) if scope.may_add(&desired.owner) => return OnConflict::Fail,
            (None, None) => return OnConflict::Keep,
            (None, Some((_, locked))) => locked.digest == desired.digest,
            (Some(_), _) => {
                entry.applied.map(|version| version.state)
                    == entry.desired.map(|version| version.state)
            }
        };
        if is_unchanged || !scope.contains(desired.owner.package.as_ref()) {
            OnConflict::Keep
        } else {
            OnConflict::Fail
        }
    }

    fn read_entries(
        &self,
        context: &TargetContext,
        shared: Option<&SharedDocument>,
    ) -> Result<Vec<EntryStates<'a>>> {
        let mut states_by_name =
            BTreeMap::<_, (Option<DesiredEntry>, Option<&AppliedEntry>, bool)>::new();
        for entry in self.desired.iter().flat_map(|desired| desired.entries()) {
            let (desired, _, _) = states_by_name.entry(entry.name).or_default();
            *desired = Some(entry);
        }
        for entry in self.applied.iter().flat_map(|applied| &applied.entries) {
            let (_, applied, _) = states_by_name.entry(entry.name.as_ref()).or_default();
            *applied = Some(entry);
        }
        for name in self.locked.iter().flat_map(|(_, locked)| locked.iter_entry_names()) {
            let (_, _, is_locked) = states_by_name.entry(name).or_default();
            *is_locked = true;
        }
        let mut entries = Vec::with_capacity(states_by_name.len());
        for (name, (desired, applied, is_locked)) in states_by_name {
            let path = (self.key.get_file_path(name)).map_err(|cause| {
                Error::new_invalid(format!("a file of `{}`: {cause}", self.key.path))
            })?;
            let (resolved, actual) = match shared.zip(self.key.slot.as_ref()) {
                Some((file, slot)) => (
                    file.resolved.clone(),
                    self.hook_variant.or(file.compute_digest(slot)?).map(to_entry_state),
                ),
                None => {
                    let resolved_path = context.reader.resolve(&path)?;
                    // Replacing a file needs its exact digest, which only a host write guarantees.
                    let is_sufficient = |entry: &&AppliedEntry| {
                        entry.unsynced_write_time.is_some()
                            || desired.is_some_and(|desired| desired.state == entry.state)
                    };
                    let cached_entry = applied
                        .filter(|entry| {
                            entry.cached_stat.is_some() && entry.cached_stat == resolved_path.stat
                        })
                        .filter(is_sufficient);
                    let actual = cached_entry.map_or_else(
                        || resolved_path.read_state(),
                        |entry| Ok(Some(entry.state)),
                    )?;
                    (resolved_path, actual)
                }
            };
            let normalized = actual;
            entries.push(EntryStates {
                name,
                path,
                desired,
                applied,
                is_locked,
                resolved,
                actual,
                normalized,
            });
        }
        Ok(entries)
    }

    fn decide_entry(
        &self,
        entry: &EntryStates<'_>,
        matches_lockfile: bool,
        options: CompareOptions,
    ) -> EntryDecision {
        let desired = entry.desired.map(|desired| desired.state);
        // Content that matches the lockfile was applied by another checkout.
        let is_locked_content = entry.is_locked && matches_lockfile;
        let applied = entry.applied.map(|applied| applied.state);
        let prior = if is_locked_content { entry.normalized } else { applied };
        let is_torn = || {
            let candidate = entry.applied.zip(options.store_after_reboot);
            candidate.is_some_and(|(applied, store)| is_torn(applied, &entry.resolved, store))
        };
        match classify(prior, desired, entry.normalized) {
            Classification::UpToDate if desired.is_some() => EntryDecision::UpToDate,
            Classification::UpToDate => EntryDecision::Unmanaged,
            _ if desired.is_none() && self.is_adopted(entry) => EntryDecision::Unmanaged,
            Classification::AsExpected | Classification::Missing => EntryDecision::Write,
            Classification::Diverged if is_torn() => EntryDecision::Write,
            // The current branch has unrelated content at this path.
            Classification::Diverged
                if desired.is_none() && options.lockfile_changed && !entry.is_locked =>
            {
                EntryDecision::Unmanaged
            }
            Classification::Diverged if applied.is_some() || entry.is_locked => {
                EntryDecision::Conflict(ConflictCause::Edited)
            }
            Classification::Diverged => EntryDecision::Conflict(ConflictCause::Unmanaged),
        }
    }

    fn is_adopted(&self, entry: &EntryStates<'_>) -> bool {
        let is_adopted_in_lockfile =
            entry.is_locked && self.locked.is_some_and(|(_, locked)| locked.adopted);
        entry.applied.map_or(is_adopted_in_lockfile, |applied| applied.adopted)
    }

    fn build_applied_entry(
        &self,
        entry: &EntryStates<'_>,
        needs_write: bool,
        options: CompareOptions,
    ) -> Option<AppliedEntry> {
        let is_preexisting = !needs_write && entry.applied.is_none() && !entry.is_locked;
        let can_cache_stat = !needs_write && self.key.slot.is_none();
        let is_own_write = can_cache_stat
            && options.store_after_reboot.is_none()
            && entry.normalized == entry.actual;
        Some(AppliedEntry {
            name: entry.name.cloned(),
            state: entry.desired?.state,
            adopted: is_preexisting || (entry.actual.is_some() && self.is_adopted(entry)),
            cached_stat: entry
                .resolved
                .stat
                .filter(|stat| can_cache_stat && stat.is_reliable(options.now)),
            unsynced_write_time: entry
                .applied
                .and_then(|applied| applied.unsynced_write_time)
                .filter(|_| is_own_write),
        })
    }

    fn build_conflict(
        &self,
        context: &TargetContext,
        entry: &EntryStates<'_>,
        cause: ConflictCause,
        on_conflict: OnConflict,
    ) -> Conflict {
        let is_unresolvable =
            cause == ConflictCause::TypeMismatch && on_conflict == OnConflict::Overwrite;
        Conflict {
            owner: self.owner().cloned(),
            path: context
                .reader
                .get_display_path(entry.resolved.blocking_file.as_ref().unwrap_or(&entry.path)),
            entry: self.key.slot.as_ref().map(format_slot),
            cause,
            actual: entry.actual.map(|state| state.digest),
            resolution: if is_unresolvable { OnConflict::Fail } else { on_conflict },
            is_patchable: self.desired.is_some(),
        }
    }

    fn select_action(&self, decision: &OutputDecision<'_>) -> Option<Action> {
        let is_tracked = self.applied.is_some() || self.locked.is_some();
        let has_adopted =
            |applied: &AppliedOutput| applied.entries.iter().any(|entry| entry.adopted);
        let Some(desired) = self.desired else {
            let release_action = self.applied.is_some_and(has_adopted).then_some(Action::Release);
            return if decision.writes.is_empty() { release_action } else { Some(Action::Remove) };
        };
        if decision.writes.is_empty() {
            return (!is_tracked && decision.conflicts.is_empty()).then_some(Action::Adopt);
        }
        let is_unchanged = match (self.applied, self.locked) {
            (Some(applied), _) => {
                compute_output_digest(
                    applied.entries.iter().map(|entry| (entry.name.as_ref(), entry.state)),
                ) == desired.digest
            }
            (None, Some(_)) if decision.writes.iter().all(|entry| entry.actual.is_none()) => {
                return Some(Action::Add);
            }
            (None, Some((_, locked))) => locked.digest == desired.digest,
            (None, None) => return Some(Action::Add),
        };
        Some(if is_unchanged { Action::Restore } else { Action::Update })
    }
}

#[cfg(test)]
mod tests;
