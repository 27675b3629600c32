//! Defines one generation's changes, which a plan builds, the intent records and undo inverts.

use std::{collections::BTreeSet, path::PathBuf};

use diagnostics::Result;
use package::Time;
use protocol::{
    Digest, RelPath,
    delta::{DesiredValue, FileChange, FileState, NewFile, Redirect, SharedFile},
};
use serde::{Deserialize, Serialize};
use workspace::{AppliedOutput, LockfileSummary, OutputKey, SharedFileState, Stored, Target};

use super::{
    intent::{BuiltinJob, Delegations, ThirdPartyJob},
    store::{self, Extents},
};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Transaction {
    pub targets: Vec<TargetChanges>,
    pub host_files: Vec<HostFileStep>,
    /// Directories that providerctl owns after this transaction.
    pub created_dirs: BTreeSet<PathBuf>,
    pub lockfile: LockfileSummary,
    pub reported_diagnostics: BTreeSet<Digest>,
    pub delegations: Delegations,
}

impl Transaction {
    /// Returns `true` if the transaction changes anything other than the ledger.
    pub(crate) fn has_steps(&self) -> bool {
        !self.host_files.is_empty()
            || !self.delegations.assignments.is_empty()
            || self.targets.iter().any(TargetChanges::has_steps)
    }

    /// Returns the changes that modify a target. An intent has a job for each such target.
    pub(crate) fn iter_changed_targets(&self) -> impl Iterator<Item = &TargetChanges> {
        self.targets.iter().filter(|changes| changes.has_steps())
    }

    /// Lists the digest of every content that applying or undoing the transaction requires.
    pub(crate) fn list_digests(&self) -> impl Iterator<Item = Digest> {
        let files = self
            .targets
            .iter()
            .flat_map(|changes| &changes.files)
            .flat_map(|step| [step.prior, step.desired]);
        let host_files = self.host_files.iter().flat_map(|step| [step.prior, step.desired]);
        files.flatten().map(|version| version.state.digest).chain(host_files.flatten())
    }
}

/// The changes to one target and to its ledger records.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct TargetChanges {
    pub target: Target,
    pub redirects: BTreeSet<Redirect>,
    pub files: Vec<FileStep>,
    pub shared: Vec<SharedStep>,
    pub cleanup_dirs: BTreeSet<RelPath>,
    pub outputs: Vec<MapUpdate<OutputKey, AppliedOutput>>,
    pub shared_states: Vec<MapUpdate<RelPath, SharedFileState>>,
}

impl TargetChanges {
    pub(crate) fn new(target: Target) -> Self {
        let (redirects, files, shared, cleanup_dirs, outputs, shared_states) = Default::default();
        Self { target, redirects, files, shared, cleanup_dirs, outputs, shared_states }
    }

    pub(crate) fn has_steps(&self) -> bool {
        !self.files.is_empty() || !self.shared.is_empty()
    }
}

/// Returns the path at which the harness of `target` reads the shared `file`.
pub(crate) fn get_shared_path(target: &Target, file: &SharedFile) -> PathBuf {
    file.lock_anchor.clone().unwrap_or_else(|| target.dir.join(&file.path))
}

/// A step that creates, replaces or deletes one file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FileStep {
    pub path: RelPath,
    pub prior: Option<FileVersion>,
    pub desired: Option<FileVersion>,
}

impl FileStep {
    /// Converts the step for a provider, which reads the new content from the pack of `extents`.
    pub(crate) fn to_file_change(&self, extents: &Extents) -> Result<FileChange> {
        let to_new_file = |FileVersion { state, mode }| {
            let extent = *extents
                .get(&state.digest)
                .ok_or_else(|| store::create_missing_content_error(&state.digest))?;
            Result::<_>::Ok(NewFile { state, extent, mode })
        };
        Ok(FileChange {
            path: self.path.clone(),
            prior: self.prior.map(|version| version.state),
            desired: self.desired.map(to_new_file).transpose()?,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileVersion {
    pub state: FileState,
    /// The exact permission bits, for a file that existed.
    pub mode: Option<u32>,
}

/// A step that edits one shared file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SharedStep {
    pub file: SharedFile,
    /// The file's permission bits before the step, if it existed.
    pub prior_mode: Option<u32>,
    /// The value that reverts each edit.
    pub reversals: Vec<DesiredValue>,
}

/// A step that creates, replaces or deletes a [`HostFile`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct HostFileStep {
    pub file: HostFile,
    /// Real path of the file.
    pub path: PathBuf,
    pub prior: Option<Digest>,
    pub desired: Option<Digest>,
}

/// A file that the host writes itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostFile {
    /// `providerctl.toml`.
    Manifest,
    /// `providerctl.lock`.
    Lock,
    /// The user's approvals.
    Approvals,
    /// A file under `providerctl.patches`.
    Patch,
    /// `providerctl.local.toml`.
    LocalManifest,
    /// `providerctl.local.lock`.
    LocalLock,
    /// The repository's `info/exclude`.
    GitExclude,
    /// A project's `.gitignore`.
    Gitignore,
}

/// One change to a map of the ledger.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct MapUpdate<K, V> {
    pub key: K,
    pub before: Option<V>,
    pub after: Option<V>,
}

/// A transaction that is in progress, or recorded in the history.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub generation: Generation,
    pub transaction: Transaction,
    pub jobs: Vec<BuiltinJob>,
    pub third_party_jobs: Vec<ThirdPartyJob>,
    /// The directories that the host creates for targets and host files, parents first.
    #[serde(rename = "folders")]
    pub directories: BTreeSet<PathBuf>,
}

impl Stored for Intent {
    const HEADER: &str = "providerctl generation 1\n";
}

/// One entry of a workspace's history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    /// Number of the generation, starting at 1.
    pub number: u64,
    /// Time of the apply.
    pub time: Time,
    /// Reason for the apply.
    pub cause: Cause,
    /// Numbers of changed components.
    #[serde(rename = "tally")]
    pub counts: ChangeCounts,
    /// `true` if the generation overwrote content that the user had written.
    #[serde(rename = "displaced")]
    pub overwrote_user_content: bool,
}

/// The reason that a [`Generation`] was applied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A command, with its short description.
    Command(String),
    /// An undo of the generation with this number.
    Undo(u64),
    /// A rewrite of files that a power failure corrupted.
    Repair,
}

/// The numbers of added, changed and removed components.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeCounts {
    /// Number of added components.
    pub add: usize,
    /// Number of updated or restored components.
    pub change: usize,
    /// Number of removed components.
    pub remove: usize,
}
