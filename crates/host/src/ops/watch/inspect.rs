//! Inspects a watched workspace: recovers it, computes its status, and auto-applies changes.

use diagnostics::Result;
use serde::{Deserialize, Serialize};
use workspace::{Observer, Workspace};

use super::{BlockReason, WatchConfig, WatchStatus, Watchlist, read_watch_config};
use crate::{
    apply::{Outcome, Recovery, apply, recover::recover_workspace, retry::retry_if_stale},
    plan::{
        PlanMode, PlannerOptions, Report, planner::plan_manifest, unattended::plan_unattended_apply,
    },
    state::transaction::ChangeCounts,
};

/// The result of one inspection.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Inspection {
    /// Result of the recovery that ran first.
    pub recovery: Recovery,
    /// Change counts and outcome of the auto-apply, if one ran.
    pub applied: Option<(ChangeCounts, Outcome)>,
    /// Status of the workspace afterwards; `None` if it has been deleted.
    #[serde(rename = "condition")]
    pub status: Option<WatchStatus>,
    /// Phase that failed, if a retry may succeed although no file has changed.
    #[serde(rename = "setback")]
    pub failed_phase: Option<FailedPhase>,
    /// Paths whose changes require another inspection.
    pub watchlist: Watchlist,
}

/// The phase of an [`Inspection`] that failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailedPhase {
    /// Planning, which may fetch.
    Planning,
    /// Applying or recovering, which causes events in the watched directories.
    Writing,
}

/// Inspects the workspace according to its [`WatchConfig`].
pub fn inspect_workspace(workspace: &Workspace, observer: &dyn Observer) -> Inspection {
    let mut inspector = Inspector { workspace, observer, inspection: Inspection::default() };
    if workspace.workspace_exists()
        && let Err(error) = inspector.run_inspection()
    {
        inspector.inspection.status.get_or_insert_default().error = Some(error);
    }
    let mut inspection = inspector.inspection;
    inspection.watchlist.add_workspace(workspace, inspection.status.as_ref());
    inspection
}

struct Inspector<'a> {
    workspace: &'a Workspace,
    observer: &'a dyn Observer,
    inspection: Inspection,
}

impl Inspector<'_> {
    fn run_inspection(&mut self) -> Result<()> {
        let recovery = recover_workspace(self.workspace, self.observer);
        self.inspection.recovery = self.record_failure(FailedPhase::Writing, recovery)?;
        retry_if_stale(|_| {
            self.inspection.failed_phase = None;
            Ok(self.try_auto_apply())
        })
    }

    fn try_auto_apply(&mut self) -> Result<()> {
        let Some(report) = self.refresh_status()? else { return Ok(()) };
        if !self.may_apply(&report)? {
            return Ok(());
        }
        let plan_result = plan_unattended_apply(self.workspace, self.observer);
        let plan = self.record_failure(FailedPhase::Planning, plan_result)?;
        // An undo or a git operation may have started during planning.
        if let Some(plan) = plan
            && self.may_apply(&report)?
        {
            let summary = plan.report.summary;
            let gc = crate::AutomaticGc::prepare(&plan);
            let outcome = apply(plan, self.observer);
            self.inspection.applied =
                Some((summary, self.record_failure(FailedPhase::Writing, outcome)?));
            if let Some(gc) = gc {
                gc.run();
            }
        }
        self.refresh_status().map(drop)
    }

    /// Records the workspace's status and returns its report, or `None` if it is no longer watched.
    fn refresh_status(&mut self) -> Result<Option<Report>> {
        self.inspection.status = Some(WatchStatus::default());
        let Some(config) = read_watch_config(self.workspace)? else { return Ok(None) };
        let options = PlannerOptions { mode: PlanMode::Status, ..PlannerOptions::default() };
        let report = plan_manifest(self.workspace, &options, self.observer)?.report;
        self.inspection.status = Some(config.compute_status(&report)?);
        self.inspection.watchlist.files =
            report.changes().flat_map(|change| &change.paths).cloned().collect();
        Ok(Some(report))
    }

    fn may_apply(&self, report: &Report) -> Result<bool> {
        match read_watch_config(self.workspace)? {
            Some(config @ WatchConfig { auto_apply: true, .. }) if report.has_differences() => {
                Ok(!config.list_block_reasons(report)?.iter().any(BlockReason::blocks_all_changes))
            }
            _ => Ok(false),
        }
    }

    fn record_failure<T>(&mut self, phase: FailedPhase, result: Result<T>) -> Result<T> {
        result.inspect_err(|_| self.inspection.failed_phase = Some(phase))
    }
}
