//! Stores backups of a target's state before an operation, each as a JSON index and a pack.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    path::PathBuf,
};

use diagnostics::IoContext;
use protocol::{
    Digest, Hasher, Operation, Reason, RelPath, TargetScope,
    delta::{Extent, FileState, NewFile},
    status::Backup,
};
use providerctl_fs::{get_mode, is_executable};
use serde::{Deserialize, Serialize};

use super::{
    OperationContext,
    builder::DeltaBuilder,
    record::{OwnedState, SavedKey},
};
use crate::{dir::FileLookup, error::Result, state::LockedState};

/// Number of backups retained, excluding held backups.
const MAX_BACKUPS: usize = 10;

#[derive(Serialize, Deserialize)]
pub(super) struct BackupSlot {
    pub backup: Backup,
    scope: Option<TargetScope>,
    pub target_digest: Digest,
    #[serde(rename = "holdings")]
    pub owned_state: OwnedState,
    /// The existing files that were owned or about to change.
    pub files: BTreeMap<RelPath, NewFile>,
    pub keys: Vec<(RelPath, SavedKey)>,
}

impl BackupSlot {
    /// Durably saves all owned files and keys, and the files and keys that `builder` changes.
    pub(super) fn create(
        builder: &DeltaBuilder<'_>,
        operation: Operation,
        name: &str,
        state: &LockedState<'_>,
    ) -> Result<()> {
        let context = builder.context;
        let record = context.read_record()?;
        let mut paths: BTreeSet<_> = builder.files.keys().cloned().collect();
        if operation == Operation::Backup && record.is_none() {
            context
                .profile
                .native_namespaces
                .iter()
                .try_for_each(|root| collect_files(context, root, &mut paths))?;
        }
        let owned_state = record.map(|record| record.owned_state).unwrap_or_default();
        paths.extend(owned_state.files.keys().cloned());
        let mut keys = builder.keys.clone();
        for (path, owned_key) in
            owned_state.keys.iter().filter(|(path, _)| !builder.shared.contains_key(*path))
        {
            keys.extend(
                context
                    .snapshot_key(path, &owned_key.before.key)
                    .ok()
                    .map(|saved_key| (path.clone(), saved_key)),
            );
        }
        let hold_reason =
            builder.overwritten.first().map(|path| format!("it has the only copy of `{path}`"));
        let mut slot = Self {
            backup: Backup {
                backup_ref: name.to_owned(),
                operation,
                setup_id: owned_state.setup.stable_id.clone(),
                held: hold_reason.is_some(),
                hold_reason,
            },
            scope: context.profile.target_scope,
            target_digest: context.compute_digest(&owned_state),
            owned_state,
            files: BTreeMap::new(),
            keys,
        };
        slot.save_files(context, paths, state)?;
        state.write(&format!("{name}.json"), &slot)
    }

    fn save_files(
        &mut self,
        context: &OperationContext<'_>,
        paths: BTreeSet<RelPath>,
        state: &LockedState<'_>,
    ) -> Result<()> {
        let mut pack = PackWriter::create(context, state, &self.format_pack_name())?;
        for path in paths {
            // The operation never changes a file that cannot be opened.
            let Ok(FileLookup::File(file, metadata)) = context.open(&path) else { continue };
            let (extent, digest) = pack.append(file)?;
            let state = FileState { digest, executable: is_executable(&metadata) };
            self.files
                .insert(path, NewFile { state, extent, mode: Some(get_mode(&metadata) & 0o777) });
        }
        pack.finish()
    }

    pub(super) fn format_pack_name(&self) -> String {
        format!("{}.pack", self.backup.backup_ref)
    }

    /// Lists the backup numbers of all scopes, newest first.
    fn list_numbers(context: &OperationContext<'_>) -> Result<Vec<u64>> {
        let parse_number = |name: String| parse_name(name.strip_suffix(".json")?);
        let mut numbers: Vec<u64> =
            context.state.list_names()?.into_iter().filter_map(parse_number).collect();
        numbers.sort_by(|a, b| b.cmp(a));
        Ok(numbers)
    }

    pub(super) fn generate_name(context: &OperationContext<'_>) -> Result<String> {
        Ok(format_name(
            Self::list_numbers(context)?.first().map_or(1, |newest| newest.saturating_add(1)),
        ))
    }

    /// Loads the backups of this scope, newest first.
    pub(super) fn load_all(context: &OperationContext<'_>) -> Result<Vec<Self>> {
        let mut slots = Vec::new();
        for name in Self::list_numbers(context)?.into_iter().map(format_name) {
            let slot = context.state.read::<Self>(&format!("{name}.json"))?;
            slots.extend(slot.filter(|slot| {
                slot.scope == context.profile.target_scope && slot.backup.backup_ref == name
            }));
        }
        Ok(slots)
    }

    /// Loads the backup `name`, or the newest for `None`.
    pub(super) fn find(context: &OperationContext<'_>, name: Option<&str>) -> Result<Self> {
        let mut slots = Self::load_all(context)?.into_iter();
        let slot = slots.find(|slot| name.is_none_or(|name| slot.backup.backup_ref == name));
        slot.ok_or_else(|| {
            Reason::ProviderUnavailable.with_detail(match name {
                Some(name) => format!("backup `{name}` does not exist in this scope"),
                None => "no backup exists in this scope".to_owned(),
            })
        })
    }

    /// Deletes the oldest backups beyond `MAX_BACKUPS`, except held backups.
    pub(super) fn prune(context: &OperationContext<'_>, state: &LockedState<'_>) -> Result<()> {
        let prunable_slots = Self::load_all(context)?.into_iter().filter(|slot| !slot.backup.held);
        prunable_slots
            .skip(MAX_BACKUPS)
            .try_for_each(|slot| Self::remove(&slot.backup.backup_ref, state))
    }

    pub(super) fn remove(name: &str, state: &LockedState<'_>) -> Result<()> {
        state.remove(&format!("{name}.json"))?;
        state.remove(&format!("{name}.pack"))
    }
}

/// Returns the number of the slot `name`, or `None` if `name` is not a slot name.
pub(super) fn parse_name(name: &str) -> Option<u64> {
    name.strip_prefix("slot-")?.parse().ok()
}

fn format_name(number: u64) -> String {
    format!("slot-{number:012}")
}

/// Adds the regular files at or under `path` to `files`.
fn collect_files(
    context: &OperationContext<'_>,
    path: &RelPath,
    files: &mut BTreeSet<RelPath>,
) -> Result<()> {
    match context.open(path) {
        Ok(FileLookup::File(..)) => drop(files.insert(path.clone())),
        Ok(FileLookup::Directory) => {
            let dir = context.target.join(path);
            for entry in fs::read_dir(&dir).path_context("list", &dir)? {
                let name = entry.path_context("list", &dir)?.file_name();
                if let Some(child) = name.to_str().and_then(|name| path.join(name).ok()) {
                    collect_files(context, &child, files)?;
                }
            }
        }
        Ok(FileLookup::Missing | FileLookup::Other) | Err(_) => {}
    }
    Ok(())
}

/// Writes a pack into the state directory.
pub(super) struct PackWriter {
    writer: BufWriter<File>,
    path: PathBuf,
    len: u64,
    hasher: Hasher,
}

impl PackWriter {
    pub(super) fn create(
        context: &OperationContext<'_>,
        state: &LockedState<'_>,
        name: &str,
    ) -> Result<Self> {
        let writer = BufWriter::with_capacity(1 << 17, state.create(name)?);
        Ok(Self {
            writer,
            path: context.state.get_file_path(name),
            len: 0,
            hasher: Hasher::default(),
        })
    }

    /// Appends all data from `reader`, and returns its extent and digest.
    pub(super) fn append(&mut self, mut reader: impl Read) -> Result<(Extent, Digest)> {
        let len = io::copy(&mut reader, self).path_context("write", &self.path)?;
        let extent = Extent { offset: self.len, len };
        self.len += len;
        Ok((extent, std::mem::take(&mut self.hasher).finish()))
    }

    pub(super) fn finish(mut self) -> Result<()> {
        Ok(self
            .flush()
            .and_then(|()| self.writer.get_ref().sync_data())
            .path_context("write", &self.path)?)
    }
}

impl Write for PackWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write_all(bytes)?;
        self.hasher.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
