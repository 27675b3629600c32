//! Updates the ledger with the results of a commit.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::Path,
    thread,
};

use entry::Document;
use foldhash::HashMap;
use package::{Stat, Time};
use protocol::{
    RelPath,
    delta::{FileState, SharedFile, SkippedEntry},
};
use providerctl_fs::CLOCK_TICK;
use rayon::prelude::*;
use workspace::{AppliedEntry, AppliedOutput, Ledger, OutputKey, Workspace};

use crate::{
    state::transaction::{Cause, Intent, MapUpdate, TargetChanges, Transaction, get_shared_path},
    target::reader::read_file_state,
};

/// Reverts the records of `changes` for the `skipped` entry.
pub(super) fn revert_records(changes: &mut TargetChanges, skipped: &SkippedEntry) {
    for record in &mut changes.outputs {
        if record.key.slot == skipped.slot && skipped.path.is_within(&record.key.path) {
            revert_entry(record, &skipped.path);
        }
    }
}

/// Caches the stat of each file in the records of `intent`.
///
/// With `trust_writes`, a file last modified before `start_time` is assumed to have the content
/// that its provider verified and staged. Any other file is read.
pub(super) fn cache_stats(intent: &mut Intent, start_time: Time, trust_writes: bool) {
    for changes in &mut intent.transaction.targets {
        let steps = changes.files.iter().filter_map(|step| Some((&step.path, step.desired?)));
        let written_steps: HashMap<_, _> = steps.collect();
        let dir = &changes.target.dir;
        let files = changes
            .outputs
            .par_iter_mut()
            .with_min_len(16)
            .filter(|record| record.key.slot.is_none());
        files.for_each(|MapUpdate { key, after, .. }| {
            for entry in after
                .iter_mut()
                .flat_map(|applied| &mut applied.entries)
                .filter(|entry| entry.cached_stat.is_none())
            {
                let Ok(path) = key.get_file_path(entry.name.as_ref()) else { continue };
                let was_written =
                    written_steps.get(&path).is_some_and(|version| version.state == entry.state);
                cache_stat(entry, &dir.join(path), was_written, start_time, trust_writes);
            }
        });
        // A file restored by undo may be the user's only copy outside the history, so sync it.
        let restored_steps =
            written_steps.iter().filter(|_| matches!(intent.generation.cause, Cause::Undo(_)));
        restored_steps
            .par_bridge()
            .for_each(|(path, _)| _ = File::open(dir.join(path)).and_then(|file| file.sync_data()));
    }
}

/// Resets the entry at `path` in `record` to its state before the transaction.
fn revert_entry(record: &mut MapUpdate<OutputKey, AppliedOutput>, path: &RelPath) {
    let name = path.strip_prefix(&record.key.path);
    let is_match = |entry: &AppliedEntry| entry.name.as_ref().map(RelPath::as_str) == name;
    let prior_entry = record
        .before
        .iter()
        .flat_map(|applied| &applied.entries)
        .find(|entry| is_match(entry))
        .map(AppliedEntry::without_stat);
    if record.after.is_none() && prior_entry.is_some() {
        record.after =
            record.before.clone().map(|applied| AppliedOutput { entries: Vec::new(), ..applied });
    }
    if let Some(after) = &mut record.after {
        after.entries.retain(|entry| !is_match(entry));
        after.entries.extend(prior_entry);
        after.entries.sort_by(|a, b| a.name.cmp(&b.name));
    }
}

fn cache_stat(
    entry: &mut AppliedEntry,
    path: &Path,
    was_written: bool,
    start_time: Time,
    trust_writes: bool,
) {
    let Some(stat) = read_stat(path) else { return };
    let is_trusted = was_written && trust_writes && stat.is_reliable(start_time);
    entry.cached_stat = if is_trusted {
        Some(stat)
    } else {
        read_verified_stat(path, || read_state(path) == Some(entry.state))
    };
    if was_written {
        // The latest modification time that precedes any edit after the commit.
        let latest_write_time = Time(start_time.0 - CLOCK_TICK.as_nanos() as i64);
        entry.unsynced_write_time = Some(
            entry
                .cached_stat
                .map_or(latest_write_time, |stat| stat.modified.max(latest_write_time)),
        );
        if entry.cached_stat.is_none() {
            entry.cached_stat = Some(stat);
            entry.invalidate_stat();
        }
    }
}

/// Returns the stat of `path` if `verify` succeeds and any later edit would change the stat.
fn read_verified_stat(path: &Path, verify: impl FnOnce() -> bool) -> Option<Stat> {
    let stat = read_stat(path)?;
    if !stat.is_reliable(Time::now())
        && stat.is_reliable(Time(Time::now().0 + 2 * CLOCK_TICK.as_nanos() as i64))
    {
        thread::sleep(CLOCK_TICK);
    }
    (stat.is_reliable(Time::now()) && verify() && read_stat(path) == Some(stat)).then_some(stat)
}

fn read_stat(path: &Path) -> Option<Stat> {
    Stat::read(path).ok()
}

fn read_state(path: &Path) -> Option<FileState> {
    read_file_state(path, read_stat(path)).ok()?
}

/// Reads and parses the shared `file` at `path`. Returns `None` on any error.
fn read_document(path: &Path, file: &SharedFile) -> Option<Document> {
    let bytes = providerctl_fs::durable::read_file(path).ok()?;
    Document::parse(file.syntax, bytes.as_deref()).ok()
}

/// Returns the steps of `changes` whose result is not on disk.
pub(super) fn find_unapplied_steps(changes: &TargetChanges) -> Vec<SkippedEntry> {
    let files = changes.files.iter().filter(|step| {
        read_state(&changes.target.dir.join(&step.path))
            != step.desired.map(|version| version.state)
    });
    let mut unapplied_entries: Vec<_> =
        files.map(|step| SkippedEntry { path: step.path.clone(), slot: None }).collect();
    for file in changes.shared.iter().map(|step| &step.file) {
        let document = read_document(&get_shared_path(&changes.target, file), file);
        let edits = file.edits.iter().filter(|edit| {
            document.as_ref().map(|document| document.get_digest(&edit.slot))
                != Some(entry::compute_desired_digest(file.syntax, &edit.desired))
        });
        unapplied_entries.extend(
            edits.map(|edit| SkippedEntry {
                path: file.path.clone(),
                slot: Some(edit.slot.clone()),
            }),
        );
    }
    unapplied_entries
}

/// Moves the records of `transaction` into `ledger`, and sets the current boot ID.
pub(super) fn update_ledger(
    ledger: &mut Ledger,
    mut transaction: Transaction,
    workspace: &Workspace,
) {
    for changes in transaction.targets {
        let target_ledger = ledger.get_or_insert_target(&changes.target);
        apply_updates(&mut target_ledger.outputs, changes.outputs);
        apply_updates(&mut target_ledger.shared, changes.shared_states);
        for file in changes.shared.iter().map(|step| &step.file) {
            let Some(shared_state) = target_ledger.shared.get_mut(&file.path) else { continue };
            let path = get_shared_path(&changes.target, file);
            shared_state.cached_stat = read_verified_stat(&path, || {
                let Some(document) = read_document(&path, file) else { return false };
                let outputs = target_ledger.outputs.iter().filter(|(key, _)| key.path == file.path);
                outputs.into_iter().all(|(key, applied)| {
                    let actual =
                        key.slot.as_ref().and_then(|slot| document.get_digest(slot).ok()?);
                    actual.is_some()
                        && actual == applied.entries.first().map(|entry| entry.state.digest)
                })
            });
        }
    }
    ledger.targets.retain(|target_ledger| !target_ledger.outputs.is_empty());
    ledger.created_dirs.append(&mut transaction.created_dirs);
    ledger.lockfile = transaction.lockfile;
    ledger.reported_diagnostics = transaction.reported_diagnostics;
    ledger.bindings = transaction.delegations.after;
    ledger.head.boot_id.clone_from(&workspace.machine.boot_id);
}

/// Makes the next plan read the shared files, if `cause` is an undo. An undo restores personal
/// entries without checking that their file has no entries of the user.
pub(super) fn clear_shared_stats_after_undo(ledger: &mut Ledger, cause: &Cause) {
    if matches!(cause, Cause::Undo(_)) {
        let states = ledger.targets.iter_mut().flat_map(|target| target.shared.values_mut());
        states.for_each(|state| state.cached_stat = None);
    }
}

fn apply_updates<K: Ord, V>(map: &mut BTreeMap<K, V>, updates: Vec<MapUpdate<K, V>>) {
    for MapUpdate { key, after, .. } in updates {
        match after {
            Some(after) => map.insert(key, after),
            None => map.remove(&key),
        };
    }
}

/// Removes the empty user-scope directories that providerctl created, and drops deleted directories
/// from `ledger`. Providers have already removed those inside a target.
pub(super) fn remove_empty_directories(ledger: &mut Ledger, workspace: &Workspace) {
    let is_in_use = |dir: &Path| {
        ledger.targets.iter().any(|target_ledger| target_ledger.target.dir.starts_with(dir))
    };
    if workspace.scope == harness::Scope::User {
        ledger
            .created_dirs
            .iter()
            .rev()
            .filter(|dir| !is_in_use(dir))
            .for_each(|dir| _ = fs::remove_dir(dir));
    }
    ledger.created_dirs.retain(|dir| dir.exists());
}
