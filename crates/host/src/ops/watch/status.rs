//! Reports how a watched workspace differs from its manifest, and what blocks auto-apply.

use std::{collections::BTreeSet, path::PathBuf};

use diagnostics::{Error, ErrorKind, Result};
use providerctl_fs::is_being_written;
use serde::{Deserialize, Serialize};
use workspace::ComponentId;

use super::{WatchConfig, git, paths::list_local_sources};
use crate::{
    plan::{Action, Conflict, Report},
    state::transaction::HostFile,
};

/// The status of a watched workspace. The default means up to date.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WatchStatus {
    /// Entries that were edited, or that collide with an output.
    pub conflicts: Vec<Conflict>,
    /// Outputs that no longer exist.
    pub missing: Vec<PathBuf>,
    /// Other changes that an apply would make.
    pub pending: Vec<UnappliedChange>,
    /// Host files that an apply would change.
    #[serde(rename = "documents")]
    pub host_files: Vec<HostFile>,
    /// Reasons that auto-apply has not applied these changes.
    #[serde(rename = "holds")]
    pub block_reasons: Vec<BlockReason>,
    /// Error that prevented inspecting or applying the workspace.
    pub error: Option<Error>,
}

/// A change that has not been applied yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UnappliedChange {
    /// Action that an apply would perform.
    pub action: Action,
    /// Component that would change.
    #[serde(flatten)]
    pub owner: ComponentId,
}

/// A reason that auto-apply leaves a change pending.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum BlockReason {
    /// An undo paused auto-apply.
    Paused,
    /// A git operation is in progress in the workspace or in a source.
    Git {
        /// The file or directory that indicates the operation.
        marker: PathBuf,
    },
    /// The manifest is an empty file, as it is while some editors save it.
    EmptyManifest,
    /// A source is unavailable, and the lockfile does not pin it.
    Unpinned,
    /// A component runs a command that the user has not approved. Other components are applied.
    Approval,
    /// A component has a conflict. Other components are applied.
    Conflict,
    /// A component's entry has disappeared from a shared file. Other components are applied.
    MissingEntry,
    /// Another program is writing a file that a component changes. Other components are applied.
    OpenFile {
        /// Path of the file.
        path: PathBuf,
    },
    /// Another program is writing the manifest, which may be incomplete.
    OpenManifest,
}

impl BlockReason {
    pub(super) fn blocks_all_changes(&self) -> bool {
        !matches!(
            self,
            Self::Approval | Self::Conflict | Self::MissingEntry | Self::OpenFile { .. }
        )
    }
}

impl WatchConfig {
    /// Lists the reasons that block auto-apply, if enabled, from applying the status `report`.
    pub fn list_block_reasons(&self, report: &Report) -> Result<Vec<BlockReason>> {
        if !self.auto_apply || !(report.has_differences() || report.needs_approval()) {
            return Ok(Vec::new());
        }
        let manifests = [self.workspace.manifest_path(), self.workspace.local_manifest_path()];
        let reasons = [
            self.is_paused()?.then_some(BlockReason::Paused),
            git::find_operation_marker(&self.workspace).map(|marker| BlockReason::Git { marker }),
            (manifests.iter())
                .any(|path| path.metadata().is_ok_and(|metadata| metadata.len() == 0))
                .then_some(BlockReason::EmptyManifest),
            report
                .packages
                .iter()
                .any(|package| package.unresolved)
                .then_some(BlockReason::Unpinned),
            report.needs_approval().then_some(BlockReason::Approval),
            (!report.conflicts.is_empty()).then_some(BlockReason::Conflict),
            report
                .changes()
                .any(|change| change.restores_entry)
                .then_some(BlockReason::MissingEntry),
            manifests
                .iter()
                .any(|path| is_being_written(path))
                .then_some(BlockReason::OpenManifest),
        ];
        let open_files = report.find_open_files().into_iter().cloned();
        Ok(reasons
            .into_iter()
            .flatten()
            .chain(open_files.map(|path| BlockReason::OpenFile { path }))
            .collect())
    }

    /// Returns an error for a missing `path` source, for which a status plan uses the lockfile.
    fn find_missing_source(&self) -> Option<Error> {
        let path = list_local_sources(&self.workspace).into_iter().find(|path| !path.exists())?;
        let message = format!("the source `{}` does not exist", path.display());
        let error = Error::new(ErrorKind::NotFound, message);
        Some(error.hint(
            "its outputs stay installed until the source is restored or its package is removed",
        ))
    }

    pub(super) fn compute_status(&self, report: &Report) -> Result<WatchStatus> {
        let mut status = WatchStatus {
            conflicts: report.conflicts.clone(),
            host_files: report.host_files.clone(),
            block_reasons: self.list_block_reasons(report)?,
            error: self.find_missing_source(),
            ..WatchStatus::default()
        };
        // The components of a package that is not fetched are unknown, but its pin is pending.
        if report.packages.iter().any(|package| package.unresolved)
            && !status.host_files.contains(&HostFile::Lock)
        {
            status.host_files.push(HostFile::Lock);
        }
        // A report also lists the outputs that overwriting a conflict would restore.
        let edited_paths: BTreeSet<_> =
            report.conflicts.iter().flat_map(|conflict| conflict.path.ancestors()).collect();
        for package in &report.packages {
            for change in &package.changes {
                if change.action == Action::Restore {
                    let missing_paths =
                        change.paths.iter().filter(|path| !edited_paths.contains(path.as_path()));
                    status.missing.extend(missing_paths.cloned());
                    continue;
                }
                let (kind, name) = (change.kind, change.name.clone());
                let owner = ComponentId { package: package.name.clone(), kind, name };
                status.pending.push(UnappliedChange { action: change.action, owner });
            }
        }
        Ok(status)
    }
}
