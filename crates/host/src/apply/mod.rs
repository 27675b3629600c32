//! Applies a plan atomically across harnesses.
//!
//! The host writes its intent, has every provider prepare, and then renames the intent. That rename
//! is the commit point: a failure before it aborts the transaction, and a failure after it is
//! rolled forward.

mod builtin;
mod builtin_job;
mod coordinator;
mod ledger_update;
mod prepare;
pub(crate) mod recover;
pub(crate) mod retry;
mod third_party;

use std::fs;

use diagnostics::{Diagnostic, Error, ErrorKind, IoContext, Result};
use mcp::McpServer;
use providerctl_fs::{Time, durable};
use serde::{Deserialize, Serialize};
use workspace::{Event, Observer};

use self::{builtin::Participants, builtin_job::RunContext, coordinator::Coordinator};
use crate::{
    plan::{Plan, PlanBase},
    state::transaction::{Generation, HostFile},
};
pub use recover::{Recovery, RecoveryOutcome};

/// The result of an apply.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// Generation number, or `None` if there was nothing to apply.
    pub generation: Option<u64>,
    /// Entries that were skipped because they were edited after the plan was made.
    #[serde(rename = "left_alone")]
    pub skip_warnings: Vec<Diagnostic>,
    /// Non-fatal errors.
    pub warnings: Vec<Diagnostic>,
}

/// Applies the plan. An error before the commit point leaves all files unchanged.
pub fn apply(plan: Plan, observer: &dyn Observer) -> Result<Outcome> {
    plan.check_conflicts()?;
    let workspace = plan.base.workspace.clone();
    workspace.record_identity()?;
    if plan.is_empty() && !needs_state_update(&plan) {
        return Ok(Outcome::default());
    }
    let _lock = plan.base.workspace.lock_exclusive(observer)?;
    plan.preconditions.check(&plan.base.workspace)?;
    let outcome = apply_under_lock(plan, observer)?;
    // The first apply creates the state directory.
    workspace.record_identity().map(|()| outcome)
}

/// Returns `true` if the ledger or the source cache must be rewritten although no file changes.
fn needs_state_update(plan: &Plan) -> bool {
    let (transaction, ledger) = (&plan.transaction, &plan.base.ledger);
    !plan.base.source_caches.is_empty()
        || !transaction.targets.is_empty()
        || transaction.delegations.after != ledger.bindings
        || (&transaction.lockfile, &transaction.reported_diagnostics)
            != (&ledger.lockfile, &ledger.reported_diagnostics)
}

fn apply_under_lock(plan: Plan, observer: &dyn Observer) -> Result<Outcome> {
    let Plan { report, transaction, preconditions, contents, base } = plan;
    let PlanBase { workspace, cause, overwrites, mut ledger, source_caches, hooks, tokens } = base;
    let state = &workspace.state;
    hooks.store(&workspace, &ledger)?;
    tokens.map_or(Ok(()), |history| history.store(&workspace))?;
    if !transaction.has_steps() {
        ledger_update::update_ledger(&mut ledger, transaction, &workspace);
        ledger.save(state)?;
        for (path, bytes) in source_caches {
            durable::replace_unsynced(&path, &bytes)?;
        }
        return Ok(Outcome::default());
    }
    // Only the current approvals locate the cache entries that have the servers' data.
    if transaction.host_files.iter().any(|step| step.file == HostFile::Approvals) {
        let servers = McpServer::load_all(&workspace).unwrap_or_default();
        servers.iter().try_for_each(McpServer::import_cached_data)?;
    }
    observer.enter_critical_section();
    check_cancelled(observer)?;
    let provider_lock = workspace.acquire_provider_lock()?;
    let context = RunContext { machine: &workspace.machine, provider_lock: &provider_lock };
    observer.handle_event(Event::Preparing);
    let generation = Generation {
        number: preconditions.generation_number + 1,
        time: Time::now(),
        cause,
        counts: report.summary,
        overwrote_user_content: overwrites,
    };
    let (intent, staging) =
        prepare::build_intent(state, generation, transaction, &contents, source_caches)?;
    // Freed before the providers start, to lower the peak memory usage.
    drop((contents, report));
    let mut coordinator = Coordinator {
        workspace: &workspace,
        context: &context,
        intent,
        participants: Participants::default(),
        warnings: Vec::new(),
    };
    let prepare_result = staging.stage(&mut coordinator, observer).and_then(|()| {
        fail::fail_point!("host.staged");
        check_cancelled(observer)?;
        fail::fail_point!("host.prepared");
        fs::rename(state.preparing_path(), state.committing_path())
            .path_context("write", state.committing_path())
    });
    if let Err(error) = prepare_result {
        if error.kind == ErrorKind::Stale {
            // A source can be corrupt with an unchanged stat, so the next plan must rehash it.
            let _ = durable::remove_file(&state.source_cache_path());
        }
        return Err(match coordinator.abort() {
            Ok(_) => error,
            Err(_) => error.hint("run `providerctl recover` to remove the staged files"),
        });
    }
    observer.handle_event(Event::Committing);
    coordinator.commit(Some(ledger)).map_err(|error| {
        error.hint(
            "the apply is past its commit point: fix the error, then run `providerctl recover`",
        )
    })
}

fn check_cancelled(observer: &dyn Observer) -> Result<()> {
    if observer.is_cancelled() { Err(Error::new_interrupted()) } else { Ok(()) }
}
