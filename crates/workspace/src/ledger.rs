//! Records the last-applied state of a workspace: each entry's owner, digest and file stat.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use diagnostics::Result;
use package::{Name, Stat, Time};
use protocol::{
    Digest, RelPath,
    delta::{ContainerSnapshot, FileState, Slot},
};
use providerctl_fs::durable;
use serde::{Deserialize, Serialize};

use crate::{
    lockfile::LockfileSummary,
    machine::Machine,
    output::{ComponentId, OutputKey},
    state_dir::StateDir,
    stored::{LoadOutcome, Stored},
    target::{ProviderBinding, Target},
};

/// The last-applied state of a workspace on this machine.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    /// The generation number and boot ID. Must remain the first field.
    pub head: LedgerHead,
    /// The summary of the lockfile that was last applied.
    pub lockfile: LockfileSummary,
    /// The record of each target.
    pub targets: Vec<TargetLedger>,
    /// Ancestor directories of outputs that providerctl created, and removes when they are empty.
    pub created_dirs: BTreeSet<PathBuf>,
    /// Digests of the losses and remarks that have already been reported.
    pub reported_diagnostics: BTreeSet<Digest>,
    /// The directories that third-party providers write.
    pub bindings: Vec<ProviderBinding>,
}

/// The part of a [`Ledger`] that can be decoded separately.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LedgerHead {
    /// The number of the last generation.
    pub generation_number: u64,
    /// ID of the boot in which the stats were recorded. They are invalid in any other boot.
    pub boot_id: String,
}

impl Stored for Ledger {
    const HEADER: &str = "providerctl ledger 1\n";
}

impl Ledger {
    /// Reads the ledger in `state`, and invalidates stats from an earlier boot of `machine`.
    pub(crate) fn read(state: &StateDir, machine: &Machine) -> Result<Self> {
        let Some(mut ledger) = load_either_copy(state, Self::load_checked)? else {
            let (generation_number, boot_id) =
                (Self::read_generation_number(state)?, &machine.boot_id);
            return Ok(Self {
                head: LedgerHead { generation_number, boot_id: boot_id.clone() },
                ..Self::default()
            });
        };
        if ledger.is_from_another_boot(machine) {
            for target_ledger in &mut ledger.targets {
                target_ledger
                    .outputs
                    .values_mut()
                    .flat_map(|output| &mut output.entries)
                    .for_each(AppliedEntry::invalidate_stat);
                target_ledger.shared.values_mut().for_each(|state| state.cached_stat = None);
            }
        }
        Ok(ledger)
    }

    /// Returns `true` if `machine` has rebooted since the ledger was written.
    pub fn is_from_another_boot(&self, machine: &Machine) -> bool {
        self.head.boot_id != machine.boot_id
    }

    /// Reads only the head of the ledger in `state`, if there is one.
    pub fn read_head(state: &StateDir) -> Result<Option<LedgerHead>> {
        load_either_copy(state, Self::load_head)
    }

    /// Replaces the ledger in `state` durably, and its backup. The workspace must be locked.
    pub fn save(&self, state: &StateDir) -> Result<()> {
        let (path, bytes) = (state.ledger_path(), self.encode()?);
        durable::replace_unsynced(&get_backup_path(state), &bytes)?;
        durable::stage_file(&path, &bytes, 0o600)?;
        durable::publish_file(&path)?;
        durable::fsync(state.path())
    }

    /// Reads the number of the last generation. Without a ledger, the history supplies it, since
    /// reusing a number would overwrite the content that its generation saved.
    pub fn read_generation_number(state: &StateDir) -> Result<u64> {
        if let Some(head) = Self::read_head(state)? {
            return Ok(head.generation_number);
        }
        Ok(state.list_generation_numbers()?.first().copied().unwrap_or(0))
    }

    /// Returns the record of `target`, if there is one.
    pub fn get_target(&self, target: &Target) -> Option<&TargetLedger> {
        self.targets.iter().find(|target_ledger| target_ledger.target == *target)
    }

    /// Returns the record of `target`, inserting an empty record if it is missing.
    pub fn get_or_insert_target(&mut self, target: &Target) -> &mut TargetLedger {
        let index =
            self.targets.iter().position(|applied| applied.target == *target).unwrap_or_else(
                || {
                    self.targets.push(TargetLedger {
                        target: target.clone(),
                        outputs: BTreeMap::new(),
                        shared: BTreeMap::new(),
                    });
                    self.targets.len() - 1
                },
            );
        &mut self.targets[index]
    }
}

/// Reads the ledger with `load`, or its backup if the ledger is corrupt.
///
/// The lockfile can replace most of a lost ledger, but does not record which files the user created.
fn load_either_copy<T>(
    state: &StateDir,
    load: impl Fn(&Path) -> Result<LoadOutcome<T>>,
) -> Result<Option<T>> {
    match load(&state.ledger_path())? {
        LoadOutcome::Corrupt => load(&get_backup_path(state)).map(LoadOutcome::into_intact),
        loaded => Ok(loaded.into_intact()),
    }
}

fn get_backup_path(state: &StateDir) -> PathBuf {
    state.ledger_path().with_extension("backup")
}

/// The last-applied state of one target. A home that a variable has relocated keeps its record.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TargetLedger {
    /// The directory and harness that this record describes.
    pub target: Target,
    /// The outputs that providerctl manages in the target.
    pub outputs: BTreeMap<OutputKey, AppliedOutput>,
    /// The state of each shared file that contains managed entries.
    pub shared: BTreeMap<RelPath, SharedFileState>,
}

/// One output, as last applied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AppliedOutput {
    /// The component that produced the output.
    pub owner: ComponentId,
    /// The harnesses that read the output.
    pub readers: Arc<[Name]>,
    /// The files of a directory, sorted; any other output has one unnamed entry.
    pub entries: Vec<AppliedEntry>,
}

/// One entry, as last applied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AppliedEntry {
    /// The path of the file within the output's directory.
    pub name: Option<RelPath>,
    /// The digest and executable bit.
    pub state: FileState,
    /// `true` if the entry existed before it was managed, so that removal keeps it.
    pub adopted: bool,
    /// A stat that implies `state`, except for line endings, while the file still matches it.
    pub cached_stat: Option<Stat>,
    /// Upper bound on the time of a write in the ledger's boot that was not synced.
    pub unsynced_write_time: Option<Time>,
}

impl AppliedEntry {
    /// Forces the file to be read again, but keeps the inode and modification time that identify it.
    ///
    /// The change time is set to zero, which matches no file.
    pub fn invalidate_stat(&mut self) {
        self.cached_stat = self.cached_stat.map(|stat| Stat { changed: Time::default(), ..stat });
    }

    /// Returns `true` if `stat` belongs to another file or version than the cached stat.
    pub fn is_replaced_by(&self, stat: &Stat) -> bool {
        self.cached_stat
            .is_some_and(|cached| (cached.inode, cached.modified) != (stat.inode, stat.modified))
    }

    /// Returns a copy without the cached stat and the write time.
    pub fn without_stat(&self) -> Self {
        Self { cached_stat: None, unsynced_write_time: None, ..self.clone() }
    }
}

/// The state of a shared file before the first managed entry was inserted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SharedFileState {
    /// `true` if the file did not exist.
    pub created: bool,
    /// Prior state of each container that received entries, by key path.
    pub containers: BTreeMap<Vec<String>, ContainerSnapshot>,
    /// A stat that implies that all managed entries are as last applied, while the file matches it.
    pub cached_stat: Option<Stat>,
}

impl SharedFileState {
    /// Records the container of `slot` before an insertion. `current` is its present state, which
    /// may already include containers created for other entries.
    pub fn record_container_snapshot(&mut self, slot: &Slot, current: ContainerSnapshot) {
        let container = get_container_path(slot);
        if self.containers.contains_key(container) {
            return;
        }
        let earlier_snapshot = self.containers.iter().find(|(other, snapshot)| {
            let common_prefix_len =
                container.iter().zip(*other).take_while(|(a, b)| a == b).count();
            common_prefix_len > snapshot.depth
                || (common_prefix_len == snapshot.depth && current.depth == snapshot.depth)
        });
        let snapshot = earlier_snapshot.map_or(current, |(_, snapshot)| snapshot.clone());
        self.containers.insert(container.to_vec(), snapshot);
    }

    /// Returns the recorded prior state of the container of `slot`.
    pub fn get_container_snapshot(&self, slot: &Slot) -> ContainerSnapshot {
        self.containers.get(get_container_path(slot)).cloned().unwrap_or_default()
    }
}

fn get_container_path(slot: &Slot) -> &[String] {
    match slot {
        Slot::Key(keys) => keys.split_last().map_or(&[], |(_, container)| container),
        Slot::Item { list, .. } => list,
        Slot::Region(_) => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn container_snapshot_predates_the_first_managed_entry() {
        let to_slot = |path: &str| Slot::Key(path.split('.').map(str::to_owned).collect());
        let new_existing = |depth| ContainerSnapshot { depth, blank: None };
        let new_empty = |depth| ContainerSnapshot { depth, blank: Some("{ }".into()) };
        // Each case has two insertions, and the snapshot expected for the second.
        let cases = [
            ("same container", ("a.x", new_empty(1)), ("a.y", new_existing(1)), new_empty(1)),
            (
                "created parent",
                ("a.b.x", new_existing(0)),
                ("a.c.x", new_existing(1)),
                new_existing(0),
            ),
            ("empty parent", ("a.b.x", new_empty(1)), ("a.c.x", new_existing(1)), new_empty(1)),
            ("empty file", ("a.x", new_empty(0)), ("b.x", new_existing(0)), new_empty(0)),
            ("existing sibling", ("a.b.x", new_existing(1)), ("a.c.x", new_empty(2)), new_empty(2)),
            (
                "unrelated container",
                ("a.x", new_empty(1)),
                ("b.x", new_existing(0)),
                new_existing(0),
            ),
        ];
        for (case, first, second, expected) in cases {
            let mut state = SharedFileState::default();
            state.record_container_snapshot(&to_slot(first.0), first.1.clone());
            state.record_container_snapshot(&to_slot(second.0), second.1);
            assert_eq!(state.get_container_snapshot(&to_slot(first.0)), first.1, "{case}");
            assert_eq!(state.get_container_snapshot(&to_slot(second.0)), expected, "{case}");
        }
    }
}
