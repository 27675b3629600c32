//! Recovers the transaction of a killed host, and repairs writes torn by a power failure.

use std::path::PathBuf;

use diagnostics::{Error, Result};
use provider_client::remove_orphaned_staging;
use providerctl_fs::durable;
use serde::{Deserialize, Serialize};
use tracing::debug_span;
use workspace::{Event, Ledger, LedgerHead, LoadOutcome, Observer, Stored, Workspace};

use super::{
    Outcome,
    builtin::Participants,
    builtin_job::RunContext,
    coordinator::{Coordinator, archive_intent},
};
use crate::{plan::repair::plan_repair, state::transaction::Intent};

/// The result of a recovery.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Recovery {
    /// Outcome for the interrupted apply, if there was one.
    pub interrupted: Option<RecoveryOutcome>,
    /// Number of components whose torn files were rewritten.
    #[serde(rename = "repaired")]
    pub repaired_count: usize,
    /// Quarantine directories with the unexpected files attributed to a third-party provider.
    #[serde(rename = "set_aside")]
    pub quarantine_dirs: Vec<PathBuf>,
}

/// The outcome of recovering an interrupted apply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecoveryOutcome {
    /// The apply had not reached its commit point, and was rolled back.
    #[serde(rename = "withdrawn")]
    Aborted,
    /// The apply had reached its commit point, and was rolled forward.
    #[serde(rename = "finished")]
    Committed(Outcome),
    /// The transaction was closed although it is only partly applied.
    Abandoned(Outcome),
}

/// The treatment of an interrupted apply that cannot be completed.
#[derive(Debug, Clone, Copy, PartialEq)]
enum OnFailure {
    /// Returns the error, and leaves the transaction open.
    Fail,
    /// Closes the transaction in its partly applied state.
    Abandon,
}

/// Returns `true` if an apply was interrupted, the ledger is corrupt, or the system has rebooted
/// since the last apply.
pub fn needs_recovery(workspace: &Workspace) -> Result<bool> {
    Ok(workspace.state.has_intent()
        || match Ledger::load_head::<LedgerHead>(&workspace.state.ledger_path())? {
            LoadOutcome::Intact(head) => head.boot_id != workspace.machine.boot_id,
            LoadOutcome::Corrupt => true,
            LoadOutcome::Missing => false,
        })
}

/// Rolls an interrupted apply back or forward.
pub fn recover_workspace(workspace: &Workspace, observer: &dyn Observer) -> Result<Recovery> {
    run_recovery(workspace, OnFailure::Fail, observer)
}

/// Recovers like [`recover_workspace`], but closes an apply that is past its commit point in its
/// partly applied state.
pub fn abandon_interrupted_apply(
    workspace: &Workspace,
    observer: &dyn Observer,
) -> Result<Recovery> {
    run_recovery(workspace, OnFailure::Abandon, observer)
}

fn run_recovery(
    workspace: &Workspace,
    on_failure: OnFailure,
    observer: &dyn Observer,
) -> Result<Recovery> {
    if !needs_recovery(workspace)? {
        return Ok(Recovery::default());
    }
    let should_abandon = on_failure == OnFailure::Abandon;
    let _span = debug_span!("recover", should_abandon, interrupted = workspace.state.has_intent())
        .entered();
    let _lock = workspace.lock_exclusive(observer)?;
    if let LoadOutcome::Corrupt = Ledger::load_head::<LedgerHead>(&workspace.state.ledger_path())? {
        workspace.load_ledger()?.save(&workspace.state)?;
    }
    // Closing a transaction overwrites the ledger's boot ID, so read it first.
    let previous_boot_id = Ledger::read_head(&workspace.state)?
        .map(|head| head.boot_id)
        .filter(|id| *id != workspace.machine.boot_id);
    let mut recovery = Recovery::default();
    if workspace.state.has_intent() {
        observer.handle_event(Event::Recovering);
        recovery.interrupted =
            Some(recover_transaction(workspace, on_failure, &mut recovery.quarantine_dirs)?);
    }
    if previous_boot_id.is_some() {
        let plan = plan_repair(workspace)?;
        recovery.repaired_count = plan.report.summary.change;
        super::apply_under_lock(plan, observer)?;
    }
    Ok(recovery)
}

fn recover_transaction(
    workspace: &Workspace,
    on_failure: OnFailure,
    quarantine_dirs: &mut Vec<PathBuf>,
) -> Result<RecoveryOutcome> {
    let should_abandon = on_failure == OnFailure::Abandon;
    let provider_lock = workspace.acquire_provider_lock()?;
    let context = RunContext { machine: &workspace.machine, provider_lock: &provider_lock };
    let resume_coordinator = |intent| {
        let participants = Participants::resume(&intent, &context, should_abandon)?;
        Result::<_>::Ok(Coordinator {
            workspace,
            context: &context,
            intent,
            participants,
            warnings: Vec::new(),
        })
    };
    let intent = match Intent::load_checked(&workspace.state.committing_path())? {
        LoadOutcome::Intact(intent) => intent,
        LoadOutcome::Corrupt if should_abandon => {
            return abandon_corrupt_intent(workspace).map(RecoveryOutcome::Abandoned);
        }
        LoadOutcome::Corrupt => {
            let message = format!(
                "an interrupted apply cannot be finished: `{}` is corrupt",
                workspace.state.committing_path().display()
            );
            return Err(Error::new_invalid(message)
                .hint("run `providerctl recover --abandon`, then repeat that command"));
        }
        LoadOutcome::Missing => {
            if let LoadOutcome::Intact(intent) =
                Intent::load_checked(&workspace.state.preparing_path())?
            {
                resume_coordinator(intent)
                    .and_then(Coordinator::abort)
                    .map(|dirs| *quarantine_dirs = dirs)
                    .or_else(|error| if should_abandon { Ok(()) } else { Err(error) })?;
            } else {
                // The host writes the intent first, so an incomplete one normally has no staged
                // data.
                workspace.state.remove_generation_files(
                    Ledger::read_generation_number(&workspace.state)? + 1,
                )?;
                remove_staged_files(workspace);
            }
            return durable::remove_file(&workspace.state.preparing_path())
                .map(|()| RecoveryOutcome::Aborted);
        }
    };
    let number = intent.generation.number;
    if Ledger::read_head(&workspace.state)?.is_some_and(|head| head.generation_number == number) {
        archive_intent(workspace, number)?;
        return Ok(RecoveryOutcome::Committed(Outcome {
            generation: Some(number),
            ..Outcome::default()
        }));
    }
    if should_abandon {
        return resume_coordinator(intent)?.abandon().map(RecoveryOutcome::Abandoned);
    }
    resume_coordinator(intent).and_then(|coordinator| coordinator.commit(None)).map(RecoveryOutcome::Committed).map_err(|error| {
        error.hint("an interrupted apply cannot be finished: fix the error and run `providerctl recover`, or pass `--abandon`")
    })
}

/// Moves a corrupt committed intent into the history. Its generation number is not reused, so its
/// packs retain the overwritten content.
fn abandon_corrupt_intent(workspace: &Workspace) -> Result<Outcome> {
    let mut ledger = workspace.load_ledger()?;
    let number = ledger.head.generation_number;
    let is_recorded = number > 0 && !workspace.state.get_generation_path(number).exists();
    if !is_recorded {
        ledger.head.generation_number += 1;
        ledger.save(&workspace.state)?;
    }
    remove_staged_files(workspace);
    archive_intent(workspace, ledger.head.generation_number)?;
    Ok(Outcome { generation: Some(ledger.head.generation_number), ..Outcome::default() })
}

/// Deletes the staged files of an unreadable intent. Errors are ignored, because a remaining staged
/// file has no effect.
fn remove_staged_files(workspace: &Workspace) {
    for job_dir in
        (0..).map(|index| workspace.state.get_job_dir(index)).take_while(|job_dir| job_dir.exists())
    {
        let _ = remove_orphaned_staging(&job_dir);
    }
    for path in workspace.list_host_file_paths() {
        let _ =
            durable::remove_file(&durable::get_staged_path(&path.canonicalize().unwrap_or(path)));
    }
}
