//! Defines how a stored transaction is divided among providers, so that recovery can resume it.

use std::{collections::BTreeSet, path::PathBuf};

use diagnostics::Result;
use protocol::{RelPath, delta::FileChange};
use serde::{Deserialize, Serialize};
use workspace::{ProviderBinding, Target};

use super::{
    store::Extents,
    transaction::{FileStep, TargetChanges, Transaction},
};

/// One target's part of a transaction. Stored in the intent, so that recovery can use it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct BuiltinJob {
    pub target: Target,
    /// Directory for this job's bundle, plan and provider state.
    pub work_dir: PathBuf,
    pub pack: PathBuf,
    /// The directories outside the target that contain its symlink targets and lock files.
    pub external_dirs: BTreeSet<PathBuf>,
}

/// A provider and the target that it changes. Stored in the intent, so that recovery can use it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ThirdPartyJob {
    pub binding: ProviderBinding,
    /// Directory for the job's files. The host deletes it when the transaction closes.
    pub work_dir: PathBuf,
}

/// The third-party providers' part in a transaction.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Delegations {
    /// The previous bindings, for undo.
    pub before: Vec<ProviderBinding>,
    pub after: Vec<ProviderBinding>,
    pub assignments: Vec<Assignment>,
}

impl Delegations {
    /// Returns delegations with no assignments and unchanged `bindings`.
    pub(crate) fn unchanged(bindings: &[ProviderBinding]) -> Self {
        Self { before: bindings.to_vec(), after: bindings.to_vec(), assignments: Vec::new() }
    }

    /// Lists the file steps of `changes` that remain for the built-in provider.
    pub(crate) fn list_builtin_steps<'a>(
        &self,
        changes: &'a TargetChanges,
    ) -> impl Iterator<Item = &'a FileStep> {
        changes.files.iter().filter(|step| {
            !self.assignments.iter().any(|assignment| assignment.covers_step(changes, step))
        })
    }

    /// Returns `true` if any of `changes` remains for the built-in provider.
    pub(crate) fn has_builtin_work(&self, changes: &TargetChanges) -> bool {
        !changes.shared.is_empty()
            || !changes.cleanup_dirs.is_empty()
            || self.list_builtin_steps(changes).next().is_some()
    }
}

/// The work assigned to one provider.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub binding: ProviderBinding,
    pub role: Role,
    /// The managed files that the provider owns afterwards, changed or not.
    pub owned_files: BTreeSet<RelPath>,
}

impl Assignment {
    /// Returns `true` if `step` is assigned to this provider. A step beneath a symlink never is,
    /// because third-party providers refuse to follow symlinks.
    fn covers_step(&self, changes: &TargetChanges, step: &FileStep) -> bool {
        self.role != Role::ReleasesOwnership
            && self.binding.covers(&changes.target.dir, &step.path)
            && !changes.redirects.iter().any(|link| step.path.is_within(&link.path))
    }

    /// Collects this provider's changes from `transaction`, whose new contents are at `extents`.
    pub(crate) fn collect_changes(
        &self,
        transaction: &Transaction,
        extents: &Extents,
    ) -> Result<AssignedChanges> {
        let mut assigned_changes = AssignedChanges::default();
        for changes in &transaction.targets {
            for step in changes.files.iter().filter(|step| self.covers_step(changes, step)) {
                assigned_changes.changes.push(step.to_file_change(extents)?);
            }
            let is_covered =
                |directory: &&RelPath| self.binding.covers(&changes.target.dir, directory);
            assigned_changes
                .prune_dirs
                .extend(changes.cleanup_dirs.iter().rev().filter(is_covered).cloned());
        }
        Ok(assigned_changes)
    }
}

/// The changes assigned to one provider.
#[derive(Default)]
pub(crate) struct AssignedChanges {
    pub changes: Vec<FileChange>,
    /// Directories to remove once they are empty, children first.
    pub prune_dirs: Vec<RelPath>,
}

/// The role of a third-party provider in a plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Writes the changes in its directories.
    Writes,
    /// Also takes ownership of the existing files.
    #[serde(rename = "takes_over")]
    TakesOwnership,
    /// Releases ownership of its files, which remain unchanged.
    #[serde(rename = "hands_back")]
    ReleasesOwnership,
}
