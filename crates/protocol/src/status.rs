//! Defines the reply to `status`, which describes a target.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Digest, Hasher, Operation, RelPath, bundle::Parser, delta::FileState};

/// The reply to `status`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// Always [`crate::VERSION`].
    pub protocol_version: u32,
    /// Provider name, as in `provider-info`.
    pub provider_id: String,
    /// Harness ID, as in `provider-info`.
    pub harness_id: String,
    /// Path of the target.
    pub canonical_target: PathBuf,
    /// An opaque digest of the current state of the files that the provider wrote.
    pub target_digest: Digest,
    /// The same value as `target_digest`.
    pub target_identity_digest: Digest,
    /// The management state of the target.
    pub state: TargetState,
    /// The cleanup that an incomplete operation requires.
    pub cleanup_state: Cleanup,
    /// The incomplete operation, if any.
    pub journal: Option<Journal>,
    /// The backups, newest first.
    pub backups: Vec<Backup>,
    /// The user's files that override or extend the provider's files.
    pub shadowed_by: Vec<Shadow>,
    /// A summary of the provider's record.
    pub provider_state: ProviderState,
    /// The record, unless files have drifted from it.
    #[serde(flatten)]
    pub record: Option<Record>,
    /// The instruction region.
    pub instruction_region: Option<InstructionRegion>,
    /// The files and keys that the provider owns, if it tracks them.
    pub configuration_ownership: Option<Vec<Ownership>>,
}

/// The management state of a target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetState {
    /// The directory is empty.
    Missing,
    /// The directory has files, but no provider record.
    Unmanaged,
    /// The directory has a provider record, even if all files were removed.
    Managed,
}

/// The cleanup that an interrupted operation requires.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cleanup {
    /// No cleanup is required.
    None,
    /// The operation may be partially applied.
    Required,
    /// The operation is applied, and only temporary state remains to be removed.
    Pending,
}

/// An incomplete operation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    /// The phase that the operation reached.
    pub phase: Phase,
    /// The kind of operation.
    pub operation: Operation,
    /// ID of the operation.
    pub operation_id: String,
}

/// The phase that an incomplete operation reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The operation has started.
    Prepared,
    /// The files are written.
    Committed,
}

/// One backup of a target.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Backup {
    /// Name of the backup.
    pub backup_ref: String,
    /// The operation that created the backup.
    pub operation: Operation,
    /// The setup that was installed at the time of the backup.
    pub setup_id: Option<String>,
    /// `true` if newer backups never evict this backup.
    pub held: bool,
    /// The reason for `held`, if that is set.
    pub hold_reason: Option<String>,
}

/// A user's file that overrides or extends a file of the provider.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shadow {
    /// The user's file.
    pub name: String,
    /// The provider's file.
    pub over: String,
    /// The provider's description of the effect.
    pub effect: String,
}

/// A summary of the provider's record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProviderState {
    /// `true` if a record exists.
    pub present: bool,
    /// `true` if the record is readable; `None` without a record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub readable: Option<bool>,
    /// Summary of the record, if it is readable.
    #[serde(flatten)]
    pub summary: Option<Summary>,
}

/// The main fields of a readable record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The installed setup.
    pub setup_stable_id: Option<String>,
    /// Version of the setup.
    pub setup_version: Option<String>,
    /// ID of the last operation.
    pub operation_id: String,
    /// Name of the backup that the operation created.
    pub backup_ref: Option<String>,
    /// Digest of the target after the operation.
    pub recorded_identity: Digest,
    /// The result of comparing the target with `recorded_identity`.
    pub drift_state: Drift,
}

/// The result of comparing a provider's files with their recorded state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Drift {
    /// The files are unchanged.
    Clean,
    /// The files were modified.
    LocalDrift,
    /// The provider cannot determine the state.
    Unknown,
}

/// A provider's record of its last operation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The version of the provider's own format.
    pub state_schema: u32,
    /// Version of the provider that ran the operation.
    pub provider_version: String,
    /// Build identifier of that provider.
    pub provider_build_digest: Digest,
    /// Digest of that provider's executable.
    pub provider_release_digest: Option<Digest>,
    /// ID of the operation.
    pub operation_id: String,
    /// Digest of the operation's plan.
    pub provider_plan_digest: Option<Digest>,
    /// Digest of the profile that the operation was planned for.
    pub projection_profile_digest: Option<Digest>,
    /// Digest of the target before the operation.
    pub target_precondition_digest: Digest,
    /// The target digest that the previous operation recorded.
    pub previous_verified_identity: Option<Digest>,
    /// Name of the backup that the operation created.
    pub backup_ref: Option<String>,
    /// [`Drift::Clean`].
    pub drift_state: Drift,
    /// The installed setup.
    pub setup_stable_id: Option<String>,
    /// Version of the setup.
    pub setup_version: Option<String>,
    /// Digest of the setup's `setup-passport.json`.
    pub setup_version_passport_digest: Option<Digest>,
    /// Digest of the setup's definition.
    pub setup_definition_digest: Option<Digest>,
    /// The components of the setup.
    pub component_refs: Vec<String>,
    /// Format of the setup's bundle.
    pub bundle_format: Option<String>,
    /// Digest of the bundle's manifest.
    pub bundle_digest: Option<Digest>,
    /// Digest of the bundle file.
    pub artifact_digest: Option<Digest>,
    /// The provider's namespaces.
    pub native_ownership: Vec<RelPath>,
    /// The files that the provider owns.
    pub written_paths: Vec<RelPath>,
}

/// The marked region of the instruction file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InstructionRegion {
    /// Path of the instruction file.
    pub path: RelPath,
    /// `true` if the file exists.
    pub present: bool,
    /// `true` if the file contains the region.
    pub section_present: bool,
    /// The region's digest.
    pub section_sha256: Option<Digest>,
}

/// One file that a provider owns in whole or in part.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ownership {
    /// Path of the file.
    pub path: RelPath,
    /// The owned part of the file.
    pub ownership: OwnershipKind,
    /// Syntax of the file, for a contribution.
    pub parser_id: Option<Parser>,
    /// The keys of a contribution.
    pub ownership_keys: Vec<String>,
}

/// The part of a file that a provider owns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OwnershipKind {
    /// The whole file.
    Whole,
    /// Some top-level keys.
    Contribution,
}

/// Computes the conventional digest of a target from `files`, which must be sorted by path.
pub fn compute_target_digest<'a>(
    files: impl IntoIterator<Item = (&'a RelPath, FileState)>,
) -> Digest {
    let mut hasher = Hasher::default();
    for (path, state) in files {
        let kind = if state.executable { 'x' } else { '-' };
        hasher.update(format!("{path}\0file:{kind}\0{}\0", state.digest));
    }
    hasher.finish()
}
