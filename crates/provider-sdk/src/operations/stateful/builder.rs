//! Collects the changes of one operation, and records where they would overwrite user data.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
};

use protocol::{
    Classification, Digest, RelPath, classify,
    delta::{DesiredValue, Edit, Extent, FileState, Locking, SharedFile},
};

use super::{
    OperationContext,
    context::ObservedFile,
    record::{OwnedState, SavedKey},
    region,
};
use crate::error::Result;

/// The source of a new file's content.
pub(super) enum ContentSource {
    /// An extent of the builder's `source` file.
    Extent(Extent),
    Inline(Vec<u8>),
}

pub(super) struct FileContent {
    pub source: ContentSource,
    pub state: FileState,
    pub mode: Option<u32>,
}

impl FileContent {
    pub(super) fn from_bytes(bytes: Vec<u8>, executable: bool) -> Self {
        let state = FileState { digest: Digest::of(&bytes), executable };
        Self { source: ContentSource::Inline(bytes), state, mode: None }
    }
}

pub(crate) struct DeltaBuilder<'a> {
    pub(super) context: &'a OperationContext<'a>,
    /// The owned state before the operation.
    pub(super) previous: OwnedState,
    /// The owned state after the operation.
    pub(super) next: OwnedState,
    /// The bundle, or the pack of the backup to restore.
    pub(super) source: Option<File>,
    /// The current state and the new content of each changed file.
    pub(super) files: BTreeMap<RelPath, (Option<FileState>, Option<FileContent>)>,
    pub(super) shared: BTreeMap<RelPath, SharedFile>,
    /// The current value of each changed key.
    pub(super) keys: Vec<(RelPath, SavedKey)>,
    /// Paths at which the operation overwrites content that the provider did not write.
    pub(super) overwritten: Vec<RelPath>,
}

impl<'a> DeltaBuilder<'a> {
    /// Returns a builder with no changes and an empty `next` state.
    pub(super) fn new(context: &'a OperationContext<'a>, previous: OwnedState) -> Self {
        Self {
            context,
            previous,
            next: OwnedState::default(),
            source: None,
            files: BTreeMap::new(),
            shared: BTreeMap::new(),
            keys: Vec::new(),
            overwritten: Vec::new(),
        }
    }

    /// Classifies discarding the content of `path`. A torn file, which here is an owned file that
    /// is empty and older than the record, counts as unmodified.
    fn classify_removal(&self, path: &RelPath, observed: ObservedFile) -> Classification {
        let prior = self.previous.files.get(path).map(|owned| owned.state);
        let is_empty = observed.owned.is_some_and(|state| state.digest == Digest::of([]));
        if prior.is_some() && is_empty && self.context.predates_record(path) {
            return Classification::AsExpected;
        }
        classify(prior, None, observed.owned)
    }

    /// Returns `true` if `path` is unchanged since the provider wrote it, or was truncated by a
    /// power failure.
    pub(super) fn is_unmodified(&self, path: &RelPath, observed: ObservedFile) -> bool {
        self.classify_removal(path, observed) == Classification::AsExpected
    }

    /// Schedules writing `content` to `path`, whose current state is `observed`.
    pub(super) fn write_file(
        &mut self,
        path: &RelPath,
        observed: ObservedFile,
        content: FileContent,
    ) {
        if observed.full == Some(content.state) {
            return;
        }
        if self.classify_removal(path, observed) == Classification::Diverged {
            self.overwritten.push(path.clone());
        }
        self.files.insert(path.clone(), (observed.full, Some(content)));
    }

    /// Schedules deleting the owned file `path`, unless it is adopted or the user has modified it.
    pub(super) fn delete_file(&mut self, path: &RelPath) -> Result<()> {
        let observed_state = self.context.read_file_state(path).unwrap_or_default();
        if self.is_unmodified(path, observed_state)
            && self.previous.files.get(path).is_some_and(|file| !file.adopted)
        {
            let region =
                self.read_region(path)?.map(|region| FileContent::from_bytes(region, false));
            self.files.insert(path.clone(), (observed_state.full, region));
        }
        Ok(())
    }

    /// Reads the instruction region, if `path` is the instruction file and contains one.
    pub(super) fn read_region(&self, path: &RelPath) -> Result<Option<Vec<u8>>> {
        if self.context.instruction_file() != Some(path) {
            return Ok(None);
        }
        Ok(self.context.read(path)?.and_then(|text| region::extract(&text)))
    }

    /// Schedules setting the key `current` to `desired`. Deletes a blank file unless `keeps_file`.
    pub(super) fn set_key(
        &mut self,
        path: &RelPath,
        current: SavedKey,
        desired: DesiredValue,
        keeps_file: bool,
    ) {
        let file = self.shared.entry(path.clone()).or_insert_with(|| SharedFile {
            path: path.clone(),
            syntax: current.key.parser.into(),
            locking: Locking::None,
            lock_anchor: None,
            mode: None,
            remove_if_blank: !keeps_file,
            edits: Vec::new(),
        });
        file.edits.push(Edit { slot: current.key.slot(), prior: current.digest, desired });
        self.keys.push((path.clone(), current));
    }

    /// Restores the value that the owned key in `path` replaced, unless the user has modified it.
    pub(super) fn revert_key(&mut self, path: &RelPath) {
        let Some(owned_key) = self.previous.keys.get(path).cloned() else { return };
        let current = self.context.snapshot_key(path, &owned_key.before.key).ok();
        if let Some(current) = current.filter(|current| current.digest == Some(owned_key.digest)) {
            self.set_key(path, current, owned_key.before.desired, owned_key.before.had_file);
        }
    }

    /// Records the directories that the operation creates, and returns the unused owned
    /// directories.
    pub(super) fn update_owned_dirs(&mut self) -> Vec<RelPath> {
        let written_paths =
            self.files.iter().filter(|(_, (_, content))| content.is_some()).map(|(path, _)| path);
        let owned_paths = self.next.files.keys().chain(self.next.keys.keys());
        let mut needed_directories: BTreeSet<_> =
            written_paths.chain(owned_paths).flat_map(RelPath::ancestors).collect();
        needed_directories.retain(|dir| {
            self.previous.directories.contains(dir) || !self.context.target.join(dir).is_dir()
        });
        self.next.directories = needed_directories;
        let unused_directories =
            self.previous.directories.iter().filter(|dir| !self.next.directories.contains(*dir));
        unused_directories.rev().cloned().collect()
    }
}
