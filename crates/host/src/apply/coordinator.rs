//! Coordinates the end of a two-phase commit: abort or roll forward. Both are idempotent.

use std::{collections::BTreeSet, fs, path::PathBuf};

use diagnostics::{Diagnostic, IoContext, Result};
use package::Time;
use protocol::{Classification, Step, classify, delta::SkippedEntry};
use providerctl_fs::durable;
use tracing::debug_span;
use workspace::{Ledger, Workspace, read_digest};

use super::{
    Outcome, builtin::Participants, builtin_job::RunContext, ledger_update, third_party::JobRunner,
};
use crate::{
    plan::format_slot,
    state::{
        history::History,
        transaction::{HostFile, HostFileStep, Intent},
    },
};

/// The coordinator of a transaction in progress. The caller holds the workspace lock.
pub(super) struct Coordinator<'a> {
    pub workspace: &'a Workspace,
    pub context: &'a RunContext<'a>,
    pub intent: Intent,
    pub participants: Participants<'a>,
    /// The warnings of third-party providers.
    pub warnings: Vec<Diagnostic>,
}

impl Coordinator<'_> {
    /// Removes all staged data before the commit point. Returns the new quarantine directories.
    pub(super) fn abort(self) -> Result<Vec<PathBuf>> {
        let _span = debug_span!("abort", generation = self.intent.generation.number).entered();
        let Self { workspace, context, intent, mut participants, .. } = self;
        let cancelled_jobs =
            intent.third_party_jobs.iter().rev().map(|job| JobRunner::new(job, context).cancel());
        let quarantine_dirs =
            cancelled_jobs.filter_map(Result::transpose).collect::<Result<_>>()?;

        let remove_staged_files =
            || {
                intent.transaction.host_files.iter().try_for_each(|step| {
                    durable::remove_file(&durable::get_staged_path(&step.path))
                })
            };
        participants.run_step(Step::Cancel, remove_staged_files)?;
        participants.shut_down();
        fail::fail_point!("host.cancelled");
        // A non-empty directory contains files of another program, so its removal may fail.
        intent.directories.iter().rev().for_each(|dir| _ = fs::remove_dir(dir));
        workspace.state.remove_generation_files(intent.generation.number)?;
        durable::remove_file(&workspace.state.preparing_path()).map(|()| quarantine_dirs)
    }

    /// Rolls forward from the commit point. `ledger` comes from the plan, and is `None` in
    /// recovery.
    pub(super) fn commit(mut self, ledger: Option<Ledger>) -> Result<Outcome> {
        let span = debug_span!(
            "commit",
            generation = self.intent.generation.number,
            targets = self.participants.0.len()
        )
        .entered();
        durable::fsync(self.workspace.state_dir())?;
        fail::fail_point!("host.commit-point");
        let start_time = Time::now();
        let skipped_files =
            self.participants.run_step(Step::Commit, || publish_host_files(&self.intent))?;
        fail::fail_point!("host.committed");
        span.exit();
        self.finalize(ledger, &skipped_files, start_time)
    }

    /// Cancels the providers' remaining steps, and records the steps that were applied.
    pub(super) fn abandon(mut self) -> Result<Outcome> {
        // A failing provider may be the reason that the apply is abandoned, so errors are ignored.
        let _ = self.participants.run_step(Step::Cancel, || Ok(()));
        for participant in &mut self.participants.0 {
            let changes = &self.intent.transaction.targets[participant.target_index];
            participant.skipped = ledger_update::find_unapplied_steps(changes);
        }
        let mut skipped_files = self.intent.transaction.host_files.clone();
        skipped_files.retain(|step| {
            let is_published = publish_host_file(step).unwrap_or(false);
            let _ = durable::remove_file(&durable::get_staged_path(&step.path));
            !is_published
        });
        self.finalize(None, &skipped_files, Time::default())
    }

    /// Updates the ledger and archives the intent. The providers began to commit at `start_time`.
    fn finalize(
        mut self,
        ledger: Option<Ledger>,
        skipped_files: &[HostFileStep],
        start_time: Time,
    ) -> Result<Outcome> {
        let mut outcome =
            Outcome { generation: Some(self.intent.generation.number), ..Outcome::default() };
        for participant in &self.participants.0 {
            let changes = &mut self.intent.transaction.targets[participant.target_index];
            for entry @ SkippedEntry { path, slot } in &participant.skipped {
                let subject = slot.as_ref().map_or_else(
                    || "this file".to_owned(),
                    |slot| format!("`{}`", format_slot(slot)),
                );
                outcome.skip_warnings.push(
                    create_concurrent_edit_warning(&subject).in_file(changes.target.dir.join(path)),
                );
                ledger_update::revert_records(changes, entry);
            }
        }
        for step in skipped_files {
            outcome
                .skip_warnings
                .push(create_concurrent_edit_warning("this file").in_file(&step.path));
            self.intent.transaction.lockfile.complete &= step.file != HostFile::Lock;
        }
        for job in &self.intent.third_party_jobs {
            if let Err(error) = JobRunner::new(job, self.context).update_git_exclude() {
                self.warnings.extend(error.problems);
            }
        }
        let _span = debug_span!("record", skipped = outcome.skip_warnings.len()).entered();
        let trust_writes = ledger.is_some()
            && self.intent.third_party_jobs.is_empty()
            && outcome.skip_warnings.is_empty();
        let mut ledger = ledger.map_or_else(|| self.workspace.load_ledger(), Ok)?;
        let host_files = self.intent.transaction.host_files.clone();
        // This thread only blocks, on provider exit and on `fsync`.
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| ledger_update::cache_stats(&mut self.intent, start_time, trust_writes));
            self.participants.shut_down();
            sync_parent_dirs(&host_files)
        })?;
        self.intent.transaction.created_dirs.append(&mut self.intent.directories);
        ledger_update::update_ledger(&mut ledger, self.intent.transaction, self.workspace);
        ledger_update::clear_shared_stats_after_undo(&mut ledger, &self.intent.generation.cause);
        ledger_update::remove_empty_directories(&mut ledger, self.workspace);
        ledger.head.generation_number = self.intent.generation.number;
        ledger.save(&self.workspace.state)?;
        fail::fail_point!("host.recorded");
        archive_intent(self.workspace, ledger.head.generation_number)?;
        outcome.warnings = self.warnings;
        if let Err(error) = History::open(self.workspace).prune(&ledger) {
            outcome.warnings.extend(error.problems);
        }
        Ok(outcome)
    }
}

/// Moves the intent of generation `number`, which the ledger has recorded, into the history.
pub(super) fn archive_intent(workspace: &Workspace, number: u64) -> Result<()> {
    let state = &workspace.state;
    fs::rename(state.committing_path(), state.get_generation_path(number))
        .path_context("write", state.get_generation_path(number))
}

/// Publishes the host files of `intent`, and returns the steps that were skipped.
fn publish_host_files(intent: &Intent) -> Result<Vec<HostFileStep>> {
    let mut skipped_steps = Vec::new();
    for step in &intent.transaction.host_files {
        if !publish_host_file(step)? {
            skipped_steps.push(step.clone());
        }
        fail::fail_point!("host.document");
    }
    Ok(skipped_steps)
}

/// Replaces a host file. Returns `false` if its content is neither the prior nor the desired one.
fn publish_host_file(step: &HostFileStep) -> Result<bool> {
    durable::resume_publish(&step.path)?;
    let staged_path = durable::get_staged_path(&step.path);
    let is_published = match classify(step.prior, step.desired, read_digest(&step.path)?) {
        Classification::UpToDate => true,
        Classification::AsExpected if step.desired.is_none() => {
            durable::remove_file(&step.path).map(|()| true)?
        }
        Classification::AsExpected if read_digest(&staged_path)? == step.desired => {
            durable::publish_keeping_links(&step.path).map(|()| true)?
        }
        // The staged file is lost or corrupt, or the user has deleted or edited the host file.
        Classification::AsExpected | Classification::Missing | Classification::Diverged => false,
    };
    durable::remove_file(&staged_path)?;
    if step.file == HostFile::Patch && step.desired.is_none() {
        // The directories of the package and of all patches are removed only if they are empty.
        let directories = step.path.ancestors().skip(1).take(2);
        directories.for_each(|directory| _ = fs::remove_dir(directory));
    }
    Ok(is_published)
}

/// Syncs the parent directories of `host_files`, skipping deleted directories.
pub(super) fn sync_parent_dirs(host_files: &[HostFileStep]) -> Result<()> {
    let dirs: BTreeSet<_> = (host_files.iter())
        .flat_map(|step| {
            // The two directories above a patch may have been created with it.
            step.path.ancestors().skip(1).take(if step.file == HostFile::Patch { 3 } else { 1 })
        })
        .collect();
    dirs.into_iter().filter(|dir| dir.exists()).try_for_each(durable::fsync)
}

fn create_concurrent_edit_warning(subject: &str) -> Diagnostic {
    Diagnostic::warning(format!("{subject} changed after the plan was made, and was skipped"))
}
