//! Records the current state of an output that no lockfile lists, so that a plan may replace it.

use diagnostics::Result;
use protocol::{Digest, RelPath, delta::FileState};
use workspace::{ComponentId, LockedOutput, OutputKey, compute_output_digest};

use super::steps::to_entry_state;
use crate::target::{context::TargetContext, documents::DocumentCache};

/// A user's file, directory or entry that a plan treats as if the lockfile recorded it.
#[derive(Debug, Clone)]
pub struct ImportedOutput {
    pub(crate) owner: ComponentId,
    pub(crate) output: LockedOutput,
}

impl ImportedOutput {
    /// Reads the entry or file at `key`. Returns `None` if it does not exist.
    pub(crate) fn read(
        context: &TargetContext,
        key: &OutputKey,
        owner: &ComponentId,
        documents: &mut DocumentCache,
    ) -> Result<Option<Self>> {
        let Some(slot) = &key.slot else { return Self::read_files(context, key, owner, [None]) };
        let Some(file) = documents.read(context, &key.path)? else { return Ok(None) };
        let digest = file.compute_digest(slot)?;
        Ok(digest.map(|digest| Self::for_entry(context, key, owner, digest)))
    }

    /// Reads the files `names` of the output at `key`; `None` names the output itself. Returns
    /// `None` if none of them exists.
    pub(crate) fn read_files<'a>(
        context: &TargetContext,
        key: &OutputKey,
        owner: &ComponentId,
        names: impl IntoIterator<Item = Option<&'a RelPath>>,
    ) -> Result<Option<Self>> {
        let mut states = Vec::new();
        for name in names {
            let Ok(path) = key.get_file_path(name) else { continue };
            states.extend(context.reader.resolve(&path)?.read_state()?.map(|state| (name, state)));
        }
        Ok((!states.is_empty()).then(|| Self::new(context, key, owner, &states)))
    }

    /// Creates the record of the entry at `key`, whose value has `digest`.
    pub(super) fn for_entry(
        context: &TargetContext,
        key: &OutputKey,
        owner: &ComponentId,
        digest: Digest,
    ) -> Self {
        Self::new(context, key, owner, &[(None, to_entry_state(digest))])
    }

    fn new(
        context: &TargetContext,
        key: &OutputKey,
        owner: &ComponentId,
        states: &[(Option<&RelPath>, FileState)],
    ) -> Self {
        let output = LockedOutput {
            writer: context.target.harness.clone(),
            key: key.clone(),
            files: states.iter().filter_map(|(name, _)| name.cloned()).collect(),
            digest: compute_output_digest(states.iter().copied()),
            adopted: false,
        };
        Self { owner: owner.clone(), output }
    }
}
