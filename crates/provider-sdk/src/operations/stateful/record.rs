//! Defines the stored record of what a provider owns in a target, and of the last operation.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{
    BundleRef, Digest, RelPath, SealedPlan, TargetScope,
    bundle::{Parser, Setup},
    delta::{DesiredValue, FileState, Slot},
};
use serde::{Deserialize, Serialize};

/// The outcome of the last operation in one scope.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub plan: SealedPlan,
    #[serde(rename = "holdings")]
    pub owned_state: OwnedState,
    /// The backup that the operation created.
    pub backup_ref: Option<String>,
    /// The target digest after the operation.
    pub identity: Digest,
    /// The target digest after the previous operation.
    pub previous_identity: Option<Digest>,
}

impl Record {
    pub(super) fn format_file_name(scope: Option<TargetScope>) -> String {
        format!("{}.json", TargetScope::format_name(scope))
    }
}

/// The files, keys and directories that a provider owns in one scope.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct OwnedState {
    pub setup: Setup,
    pub bundle: Option<BundleRef>,
    pub files: BTreeMap<RelPath, OwnedFile>,
    pub keys: BTreeMap<RelPath, OwnedKey>,
    /// The directories that the provider created.
    #[serde(rename = "folders")]
    pub directories: BTreeSet<RelPath>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct OwnedFile {
    pub state: FileState,
    /// `true` if an identical file existed before the install. Removal then keeps the file.
    pub adopted: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OwnedKey {
    pub digest: Digest,
    /// The value that removal restores.
    pub before: SavedKey,
}

/// A top-level key of a shared file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Key {
    pub parser: Parser,
    pub name: String,
}

impl Key {
    pub(super) fn slot(&self) -> Slot {
        Slot::Key(vec![self.name.clone()])
    }
}

/// A snapshot of one key. The rest of the file is excluded, since it may contain secrets.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedKey {
    pub key: Key,
    /// The value's digest, if the key existed.
    pub digest: Option<Digest>,
    /// The edit that restores the key.
    pub desired: DesiredValue,
    /// `true` if the file existed.
    pub had_file: bool,
}
