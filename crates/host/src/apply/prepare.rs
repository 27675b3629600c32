//! Runs the phase before the commit point: writes the intent and the packs, and stages files.

use std::{collections::BTreeSet, fs::File, panic, path::Path, path::PathBuf, thread};

use diagnostics::{IoContext, Result};
use protocol::Step;
use providerctl_fs::durable;
use tracing::debug_span;
use workspace::{Observer, StateDir, Stored, Workspace, state_json};

use super::{
    builtin::Participants,
    builtin_job::create_job,
    coordinator::{Coordinator, sync_parent_dirs},
    third_party::JobRunner,
};
use crate::{
    plan::ContentStore,
    state::{
        intent::ThirdPartyJob,
        store::{Bytes, Pack},
        transaction::{Generation, HostFile, Intent, Transaction},
    },
};

/// File count above which the host releases its free memory before a provider prepares.
const RELEASE_MEMORY_FILE_COUNT: usize = 100;

/// The data to write before the commit point.
pub(super) struct Staging {
    /// The contents that providers write, which serve as their write-ahead log.
    write_pack: Pack,
    /// The contents that only undo needs. Providers cannot read them.
    undo_pack: Pack,
    /// The new content of each host file step.
    host_files: Vec<Option<Bytes>>,
    /// The path and content of each source cache that has changed.
    source_caches: Vec<(PathBuf, serde_bytes::ByteBuf)>,
}

/// Builds the intent that applies `transaction` as `generation`, without writing to disk.
pub(super) fn build_intent(
    state: &StateDir,
    generation: Generation,
    transaction: Transaction,
    contents: &ContentStore,
    source_caches: Vec<(PathBuf, serde_bytes::ByteBuf)>,
) -> Result<(Intent, Staging)> {
    let number = generation.number;
    transaction.host_files.iter().try_for_each(|step| check_replaceable(&step.path))?;
    check_replaceable(&state.ledger_path())?;
    let [mut write_pack, mut undo_pack] = state.get_pack_paths(number).map(Pack::new);
    let jobs: Vec<_> = (transaction.iter_changed_targets().enumerate())
        .map(|(index, changes)| {
            create_job(changes, state.get_job_dir(index), write_pack.path.clone())
        })
        .collect();
    let third_party_jobs: Vec<_> = (transaction.delegations.assignments.iter().enumerate())
        .map(|(index, assignment)| ThirdPartyJob {
            binding: assignment.binding.clone(),
            work_dir: state.get_work_dir(number).join(format!("handoff-{index}")),
        })
        .collect();
    let files = transaction.targets.iter().flat_map(|changes| &changes.files);
    let file_digests = files.filter_map(|step| Some(step.desired?.state.digest));
    // Sharing the pack saves one `fsync`, but third-party providers must not read the manifest.
    let host_file_digests = transaction.host_files.iter().filter_map(|step| step.desired);
    for digest in file_digests.chain(host_file_digests.filter(|_| third_party_jobs.is_empty())) {
        write_pack.add(digest, || contents.get(&digest))?;
    }
    let undo_digests: Vec<_> =
        transaction.list_digests().filter(|digest| !write_pack.contains(digest)).collect();
    if !undo_digests.is_empty() {
        for digest in contents.open_store()?.find_missing_digests(undo_digests) {
            undo_pack.add(digest, || contents.get(&digest))?;
        }
    }
    let host_files = transaction
        .host_files
        .iter()
        .map(|step| step.desired.map(|digest| contents.get(&digest)).transpose());
    let host_files = host_files.collect::<Result<_>>()?;

    let target_dirs = jobs.iter().map(|job| job.target.dir.as_path());
    let required_dirs =
        target_dirs.chain(transaction.host_files.iter().filter_map(|step| step.path.parent()));
    let new_dirs: BTreeSet<_> = required_dirs
        .flat_map(|dir| dir.ancestors().take_while(|path| !path.exists()))
        .map(Into::into)
        .collect();
    let intent = Intent { generation, transaction, jobs, third_party_jobs, directories: new_dirs };

    Ok((intent, Staging { write_pack, undo_pack, host_files, source_caches }))
}

/// Fails if the rename onto `path`, which follows the commit point, is certain to fail.
fn check_replaceable(path: &Path) -> Result<()> {
    let Some((parent, name)) = path.parent().zip(path.file_name()) else { return Ok(()) };
    let Some(directory) = durable::ignore_not_found(providerctl_fs::Dir::open(parent))
        .path_context("open", parent)?
    else {
        return Ok(());
    };
    directory.check_entries_removable().path_context("write in", parent)?;
    directory.check_replaceable(name).path_context("replace", path)
}

impl Staging {
    /// Stages the transaction. Afterwards all data for the commit is durable, and only third-party
    /// providers have changed files that a harness reads.
    pub(super) fn stage(
        self,
        coordinator: &mut Coordinator<'_>,
        observer: &dyn Observer,
    ) -> Result<()> {
        let Coordinator { workspace, context, intent, participants, warnings } = coordinator;
        let _span = debug_span!(
            "prepare",
            targets = intent.jobs.len(),
            third_party_providers = intent.third_party_jobs.len(),
            host_files = intent.transaction.host_files.len()
        )
        .entered();
        let state = &workspace.state;
        let workspace_file = state_json::write_workspace_file(workspace)?;
        durable::remove_dir_all(&state.get_work_dir(intent.generation.number))?;
        // The intent is written first, so that recovery can find all other staged data.
        let intent_file = durable::write_unsynced(&state.preparing_path(), &intent.encode()?)?;
        fail::fail_point!("host.intended");
        [state.store_dir(), state.history_dir()]
            .iter()
            .try_for_each(|dir| durable::create_private_dir(dir))?;
        intent.directories.iter().try_for_each(|dir| durable::create_dirs(dir))?;
        let pack_file = self.write_pack.write()?;
        fail::fail_point!("host.packed");

        let unsynced_files =
            Vec::from_iter([pack_file, intent_file].into_iter().chain(workspace_file));
        let prepare_result = thread::scope(|scope| {
            let sync_files = || self.sync_host_files(workspace, intent, &unsynced_files);
            // If this thread is the pool's only worker, another thread's parallel work would never
            // run.
            let sync_thread = (rayon::current_num_threads() > 1)
                .then(|| thread::Builder::new().spawn_scoped(scope, sync_files).ok())
                .flatten();
            *participants = Participants::start(intent, &self.write_pack.extents, context)?;
            participants.run_step(Step::Prepare, || {
                // Memory freed by planning would otherwise add to the providers' peak usage.
                if intent
                    .transaction
                    .targets
                    .iter()
                    .any(|changes| changes.files.len() > RELEASE_MEMORY_FILE_COUNT)
                {
                    observer.release_free_memory();
                }
                sync_thread.map_or_else(sync_files, |thread| {
                    thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
                })
            })
        });
        // Run sequentially, so that each new path in a target is attributable to one provider.
        let transaction = &intent.transaction;
        let mut third_party_jobs =
            intent.third_party_jobs.iter().zip(&transaction.delegations.assignments);
        let run_job = |(job, assignment)| {
            let runner = JobRunner::new(job, context);
            warnings.extend(runner.apply(assignment, transaction, &self.write_pack, observer)?);
            Ok(())
        };
        let prepare_result = prepare_result.and_then(|()| third_party_jobs.try_for_each(run_job));
        // A provider that detects a digest mismatch cannot report which source changed.
        prepare_result.or_else(|error| self.write_pack.verify().and(Err(error)))
    }

    /// Stages and syncs the host's files. The work is I/O-bound, so it overlaps the prepare step.
    fn sync_host_files(
        &self,
        workspace: &Workspace,
        intent: &Intent,
        unsynced_files: &[File],
    ) -> Result<()> {
        let state = &workspace.state;
        unsynced_files
            .iter()
            .try_for_each(File::sync_data)
            .path_context("write in", workspace.state_dir())?;
        if !self.undo_pack.is_empty() {
            self.undo_pack.write()?.sync_data().path_context("write", &self.undo_pack.path)?;
            self.undo_pack.verify()?;
        }
        let host_files = &intent.transaction.host_files;
        for (step, bytes) in host_files.iter().zip(&self.host_files) {
            let mode = if step.file == HostFile::Approvals { 0o600 } else { 0o666 };
            durable::stage_file(
                &step.path,
                &bytes.as_ref().map_or(Ok(Vec::new()), Bytes::read)?,
                mode,
            )?;
        }
        sync_parent_dirs(host_files)?;
        durable::fsync(&state.store_dir())?;
        durable::list_dir(&state.work_root())?
            .iter()
            .try_for_each(|stale_dir| durable::remove_dir_all(stale_dir))?;
        self.source_caches
            .iter()
            .try_for_each(|(path, bytes)| durable::replace_unsynced(path, bytes))
    }
}
