//! Journals an operation so that it can be completed or rolled back after a crash at any point.
//!
//! The journal stores the operation as a delta and a pack of its content, so recovery needs neither
//! the bundle nor an unexpired plan.

use std::{io, mem};

use diagnostics::IoContext;
use fail::fail_point;
use protocol::{
    Applied, ApplyRequest, Plan, Reason, Recovered, RelPath, SealedPlan, State, Step,
    delta::{Delta, FileChange, NewFile, SkippedEntry},
    status::Phase,
};
use serde::{Deserialize, Serialize};

use super::{
    OperationContext,
    backup::{BackupSlot, PackWriter},
    builder::{ContentSource, DeltaBuilder},
    record::Record,
};
use crate::{
    context::check_plan_current,
    dir::read_boot_id,
    error::Result,
    state::LockedState,
    transaction::{BootState, Transaction},
};

const JOURNAL_FILE: &str = "journal.json";
const PACK_FILE: &str = "journal.pack";

#[derive(Serialize, Deserialize)]
pub(super) struct Journal {
    /// The record to store on commit. The commit sets its `identity` field.
    pub next: Record,
    delta: Delta,
    /// The directories that the operation creates.
    #[serde(rename = "new_folders")]
    new_directories: Vec<RelPath>,
    /// `true` once any change may be visible to a harness.
    publishing: bool,
    boot_id: String,
}

pub(crate) fn apply(
    context: &OperationContext<'_>,
    plan: &SealedPlan,
    request: &ApplyRequest,
) -> Result<Applied> {
    let state = context.state.lock()?;
    let pending_journal =
        Journal::read(context)?.filter(|journal| journal.next.plan.digest() == plan.digest());
    let completed_record =
        context.read_record()?.filter(|record| record.plan.digest() == plan.digest());
    let mut applied = Applied::from_plan(plan, request.step);
    let record = match (request.step, pending_journal, completed_record) {
        (Step::Commit, Some(journal), _) => {
            journal.commit(context, &state, &mut applied.skipped)?
        }
        (Step::Commit, None, Some(record)) if plan.recovery_mode.is_some() => record,
        (_, _, Some(_)) => {
            return Err(Reason::Stale.with_detail("the plan has been applied already"));
        }
        (Step::Commit, None, None) => Journal::begin(context, &state, plan, request)?.commit(
            context,
            &state,
            &mut applied.skipped,
        )?,
        (_, Some(journal), None) if journal.publishing => {
            return Err(Reason::RecoveryRequired
                .with_detail("the operation is partly applied; apply it again"));
        }
        (Step::Prepare, Some(journal), None) => {
            return journal.prepare(context, &state).map(|_| applied);
        }
        (Step::Prepare, None, None) => {
            return Journal::begin(context, &state, plan, request).map(|_| applied);
        }
        (Step::Cancel, Some(journal), None) => {
            return journal.cancel(context, &state).map(|()| applied);
        }
        (Step::Cancel, None, None) => return Ok(applied),
    };
    applied.target_identity_digest = Some(record.identity);
    applied.backup_ref = record.backup_ref;
    applied.setup_id = record.owned_state.setup.stable_id;
    Ok(applied)
}

/// Recovers the pending operation: cancels it if nothing was published, rolls it back if it is
/// uncommitted and has a backup, and otherwise completes it.
pub(crate) fn recover(global_context: &OperationContext<'_>) -> Result<Recovered> {
    let mut response = Recovered {
        state: State::Verified,
        recovered: false,
        phase: None,
        restored_from: None,
        target_digest: None,
        target_identity_digest: None,
        detail: None,
    };
    let state = global_context.state.lock()?;
    let Some(journal) = Journal::read(global_context)? else {
        Journal::remove_files(&state)?;
        return Ok(Recovered { detail: Some("no operation is open".to_owned()), ..response });
    };
    let context = &OperationContext::new(
        global_context.provider,
        &global_context.target,
        journal.next.plan.target_scope,
    )?;
    let phase = journal.read_phase(context)?;
    match journal.next.backup_ref.clone() {
        _ if !journal.publishing => journal.cancel(context, &state)?,
        Some(backup_ref) if phase == Phase::Prepared => {
            journal.roll_back(context, &state, &BackupSlot::find(context, Some(&backup_ref))?)?;
            response.restored_from = Some(backup_ref);
        }
        _ => drop(journal.commit(context, &state, &mut Vec::new())?),
    }
    let digest = Some(context.read_digest()?);
    Ok(Recovered {
        recovered: true,
        phase: Some(phase),
        target_digest: digest,
        target_identity_digest: digest,
        ..response
    })
}

impl Journal {
    pub(super) fn read(context: &OperationContext<'_>) -> Result<Option<Self>> {
        let Some(mut journal) = context.state.read::<Self>(JOURNAL_FILE)? else { return Ok(None) };
        // The target may have moved, or may contain a journal from an untrusted source.
        journal.delta.pack = context.state.get_file_path(PACK_FILE);
        journal.delta.redirects.clear();
        journal.next.backup_ref.take_if(|name| super::backup::parse_name(name).is_none());
        journal.delta.shared.iter_mut().for_each(|file| file.lock_anchor = None);
        journal
            .delta
            .check_namespaces(context.provider.get_profile(journal.next.plan.target_scope)?)?;
        Ok(Some(journal))
    }

    /// Returns `Committed` if the stored record contains this operation, or else `Prepared`.
    pub(super) fn read_phase(&self, context: &OperationContext<'_>) -> Result<Phase> {
        let record =
            context.state.read::<Record>(&Record::format_file_name(self.next.plan.target_scope))?;
        let is_recorded = record.is_some_and(|record| record.plan == self.next.plan);
        Ok(if is_recorded { Phase::Committed } else { Phase::Prepared })
    }

    /// Journals and prepares `plan`, if replanning produces an identical plan.
    fn begin(
        context: &OperationContext<'_>,
        state: &LockedState<'_>,
        plan: &SealedPlan,
        request: &ApplyRequest,
    ) -> Result<Self> {
        context.check_idle()?;
        check_plan_current(plan, request)?;
        let mut current_plan =
            Plan { expected_target_digest: context.read_digest()?, ..Plan::clone(plan) };
        let section = plan.region.as_ref().and_then(|region| region.instruction_text.as_deref());
        let mut builder =
            super::build_delta(context, &mut current_plan, request.bundle.as_ref(), section)?;
        plan.list_warnings().for_each(|message| current_plan.add_warning(message));
        if current_plan != **plan {
            return Err(Reason::Stale.with_detail("the target has changed since the plan was made"));
        }
        let backup_ref =
            plan.recovery_mode.is_none().then(|| BackupSlot::generate_name(context)).transpose()?;
        let write_result = Self::write(&mut builder, state, plan, backup_ref.clone());
        if write_result.is_err() {
            Self::discard(backup_ref.as_deref(), state)?;
        }
        fail_point!("sdk.journaled");
        write_result?.prepare(context, state)
    }

    fn write(
        builder: &mut DeltaBuilder<'_>,
        state: &LockedState<'_>,
        plan: &SealedPlan,
        backup_ref: Option<String>,
    ) -> Result<Self> {
        let context = builder.context;
        if let Some(name) = &backup_ref {
            state.write_gitignore()?;
            BackupSlot::create(builder, plan.operation, name, state)?;
            fail_point!("sdk.saved");
        }
        let prune_dirs = builder.update_owned_dirs();
        let new_dirs = builder
            .next
            .directories
            .iter()
            .rev()
            .filter(|dir| !builder.previous.directories.contains(*dir));
        let journal = Self {
            new_directories: new_dirs.cloned().collect(),
            delta: Delta {
                harness_id: context.provider.info.harness_id.clone(),
                pack: context.state.get_file_path(PACK_FILE),
                redirects: Vec::new(),
                files: write_pack(builder, state)?,
                shared: mem::take(&mut builder.shared).into_values().collect(),
                prune_dirs,
            },
            next: Record {
                plan: plan.clone(),
                owned_state: mem::take(&mut builder.next),
                backup_ref,
                identity: plan.expected_target_digest,
                previous_identity: context.read_record()?.map(|record| record.identity),
            },
            publishing: false,
            boot_id: read_boot_id()?,
        };
        journal.delta.check_namespaces(context.profile)?;
        state.write(JOURNAL_FILE, &journal)?;
        Ok(journal)
    }

    fn create_transaction<'a>(
        &self,
        context: &'a OperationContext<'_>,
        delta: &'a Delta,
    ) -> Transaction<'a> {
        Transaction::new(&context.target, &context.state, delta, self.next.plan.digest())
    }

    fn get_boot_state(&self) -> Result<BootState> {
        Ok(if self.boot_id == read_boot_id()? {
            BootState::SameBoot
        } else {
            BootState::MaybeRebooted
        })
    }

    fn prepare(self, context: &OperationContext<'_>, state: &LockedState<'_>) -> Result<Self> {
        match self.create_transaction(context, &self.delta).prepare() {
            Ok(()) => Ok(self),
            Err(refusal) => self.cancel(context, state).and(Err(refusal)),
        }
    }

    fn cancel(&self, context: &OperationContext<'_>, state: &LockedState<'_>) -> Result<()> {
        self.create_transaction(context, &self.delta).cancel()?;
        Self::discard(self.next.backup_ref.as_deref(), state)
    }

    fn commit(
        mut self,
        context: &OperationContext<'_>,
        state: &LockedState<'_>,
        skipped: &mut Vec<SkippedEntry>,
    ) -> Result<Record> {
        if !self.publishing {
            (self.publishing, self.boot_id) = (true, read_boot_id()?);
            state.write(JOURNAL_FILE, &self)?;
        }
        *skipped = self.create_transaction(context, &self.delta).commit(self.get_boot_state()?)?;
        self.next.identity = context.compute_digest(&self.next.owned_state);
        state.write_gitignore()?;
        state.write(&Record::format_file_name(context.profile.target_scope), &self.next)?;
        fail_point!("sdk.recorded");
        if self.next.backup_ref.is_some() {
            BackupSlot::prune(context, state)?;
        }
        Self::remove_files(state)?;
        Ok(self.next)
    }

    /// Reverts the published changes from the backup `slot`. Later user edits are preserved.
    fn roll_back(
        &self,
        context: &OperationContext<'_>,
        state: &LockedState<'_>,
        slot: &BackupSlot,
    ) -> Result<()> {
        let mut undo_delta = self.delta.clone();
        undo_delta.pack = context.state.get_file_path(&slot.format_pack_name());
        undo_delta.prune_dirs.clone_from(&self.new_directories);
        for file in &mut undo_delta.files {
            file.prior = file.desired.map(|new| new.state);
            file.desired = slot.files.get(&file.path).copied();
        }
        for file in &mut undo_delta.shared {
            for edit in &mut file.edits {
                let saved_key = slot
                    .keys
                    .iter()
                    .find(|(path, saved)| *path == file.path && saved.key.slot() == edit.slot);
                let Some((_, saved_key)) = saved_key else { continue };
                edit.prior =
                    entry::compute_desired_digest(file.syntax, &edit.desired).ok().flatten();
                edit.desired = saved_key.desired.clone();
                file.remove_if_blank = !saved_key.had_file;
            }
        }
        undo_delta.check_namespaces(context.profile)?;
        self.create_transaction(context, &self.delta).cancel()?;
        self.create_transaction(context, &undo_delta).commit(self.get_boot_state()?)?;
        Self::remove_files(state)
    }

    /// Deletes the journal of an operation that changed nothing, and its backup `backup_ref`.
    fn discard(backup_ref: Option<&str>, state: &LockedState<'_>) -> Result<()> {
        Self::remove_files(state)?;
        backup_ref.map_or(Ok(()), |name| BackupSlot::remove(name, state))
    }

    fn remove_files(state: &LockedState<'_>) -> Result<()> {
        state.remove(JOURNAL_FILE)?;
        state.remove(PACK_FILE)
    }
}

/// Copies the content of the new files in `builder` into the journal's pack.
fn write_pack(builder: &mut DeltaBuilder<'_>, state: &LockedState<'_>) -> Result<Vec<FileChange>> {
    let mut pack = PackWriter::create(builder.context, state, PACK_FILE)?;
    let mut changes = Vec::new();
    for (path, (prior, content)) in mem::take(&mut builder.files) {
        let mut desired = None;
        if let Some(content) = content {
            let bytes = match (content.source, &builder.source) {
                (ContentSource::Inline(bytes), _) => Ok(bytes),
                (ContentSource::Extent(extent), Some(source)) => extent.read(source),
                (ContentSource::Extent(_), None) => Err(io::ErrorKind::NotFound.into()),
            };
            let (extent, _) =
                pack.append(bytes.path_context("read the content of", &path)?.as_slice())?;
            desired = Some(NewFile { state: content.state, extent, mode: content.mode });
        }
        changes.push(FileChange { path, prior, desired });
    }
    pack.finish()?;
    Ok(changes)
}
