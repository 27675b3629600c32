//! Runs each kind of job.

use diagnostics::{Error, ErrorKind, IoContext, Result};
use host::{Outcome, Plan, PlanMode, PlannerOptions, Recovery, Watchlist};
use protocol::Digest;
use workspace::{Observer, Workspace};

use super::QueryHandler;
use crate::{
    sys::process::set_umask,
    wire::{
        job::{Job, PlanKind, PlanRequest, Task},
        model::{EventKind, PlanResult},
        rpc::{Json, to_json},
    },
};

/// Receiver of a job's progress and workspace events.
pub(super) trait Reporter: Observer {
    fn publish(&self, kind: EventKind);
}

impl Job {
    pub(super) fn run(self, reporter: &impl Reporter, handle_query: QueryHandler) -> Result<Json> {
        match self {
            Self::ApplySaved { file, umask } => {
                set_umask(umask);
                let plan = Plan::from_bytes(&std::fs::read(&file).path_context("read", &file)?)?;
                // The client also removes the file, unless it is killed first.
                let _ = std::fs::remove_file(file);
                to_json(&apply_plan(plan, reporter)?)
            }
            Self::Task(workspace, task) => {
                if let Ok(Some(config)) = host::read_watch_config(&workspace) {
                    set_umask(config.umask);
                }
                task.run(&workspace, reporter, handle_query)
            }
        }
    }
}

impl Task {
    fn run(
        self,
        workspace: &Workspace,
        reporter: &impl Reporter,
        handle_query: QueryHandler,
    ) -> Result<Json> {
        match self {
            Self::Status => {
                let options =
                    PlannerOptions { mode: PlanMode::Status, ..PlannerOptions::default() };
                to_json(&host::plan_manifest(workspace, &options, reporter)?.report)
            }
            Self::Query(query) => to_json(&handle_query(query, workspace)?),
            Self::Plan { request, includes_diffs } => {
                let plan = request.build_plan(workspace, reporter)?;
                to_json(&PlanResult {
                    plan: plan.compute_fingerprint(),
                    needs_approval: plan.grants_approval()?,
                    report: &plan.report,
                    differences: includes_diffs.then(|| plan.list_differences()).transpose()?,
                })
            }
            Self::Apply(request, expected) => {
                report_recovery(host::recover_workspace(workspace, reporter)?, reporter);
                let plan = request.build_plan(workspace, reporter)?;
                check_plan(&plan, expected)?;
                to_json(&apply_plan(plan, reporter)?)
            }
            Self::Recover => {
                to_json(&report_recovery(host::recover_workspace(workspace, reporter)?, reporter))
            }
            Self::ListWatchPaths => to_json(&Watchlist::collect(workspace)),
            Self::Inspect => {
                let mut inspection = host::inspect_workspace(workspace, reporter);
                report_recovery(std::mem::take(&mut inspection.recovery), reporter);
                if let Some((summary, outcome)) = inspection.applied.take() {
                    reporter.publish(EventKind::Applied { automatic: true, summary, outcome });
                }
                to_json(&inspection)
            }
        }
    }
}

impl PlanRequest {
    fn build_plan(self, workspace: &Workspace, observer: &dyn Observer) -> Result<Plan> {
        let Self { kind, on_conflict } = self;
        let options = PlannerOptions { on_conflict, ..PlannerOptions::default() };
        match kind {
            PlanKind::Manifest => host::plan_manifest(workspace, &options, observer),
            PlanKind::Undo => host::plan_undo(workspace, None, on_conflict, observer),
        }
    }
}

fn check_plan(plan: &Plan, expected: Digest) -> Result<()> {
    if plan.compute_fingerprint() != expected {
        return Err(Error::new(
            ErrorKind::Stale,
            format!("parameter `plan` is {expected}, which is not the current plan's digest"),
        )
        .hint("call `plan` again, and show the new plan"));
    }
    if plan.grants_approval()? {
        let message = "this plan needs approval, which the daemon cannot grant";
        return Err(Error::new(ErrorKind::Refused, message)
            .hint("review and apply it with `providerctl` in a terminal"));
    }
    Ok(())
}

fn apply_plan(plan: Plan, reporter: &impl Reporter) -> Result<Outcome> {
    let summary = plan.report.summary;
    let outcome = host::apply(plan, reporter)?;
    if outcome.generation.is_some() {
        let outcome = outcome.clone();
        reporter.publish(EventKind::Applied { automatic: false, summary, outcome });
    }
    Ok(outcome)
}

fn report_recovery(recovery: Recovery, reporter: &impl Reporter) {
    if recovery != Recovery::default() {
        reporter.publish(EventKind::Recovered { recovery });
    }
}
