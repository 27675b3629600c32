//! Runs a third-party provider's part of a transaction.
//!
//! The provider is untrusted, and may not support the prepare step. So it applies in a working
//! copy, after all built-in providers have prepared and before the commit point. The host verifies
//! the result, backs up the target's files, publishes the changes, and restores the files on
//! failure.

mod git_exclude;
mod working_copy;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    path::{Path, PathBuf},
};

use diagnostics::{Diagnostic, Error, ErrorKind, IoContext, Result};
use protocol::{
    RelPath, Step,
    delta::{self, FileChange, FileState, NewFile},
    status::Cleanup,
};
use provider_client::{
    BundleDriver, Change, Client, DeltaDriver, FileContent, PathState, Quarantine,
    RegisteredProvider, StateFileMatcher, TargetBackup, get_profile, is_staging, remove_empty_dirs,
    stage_file,
};
use providerctl_fs::{durable, read_exact_at};
use rayon::prelude::*;
use workspace::{Observer, ProviderBinding, Stored};

use self::working_copy::WorkingCopy;
use super::builtin_job::RunContext;
use crate::state::{
    intent::{AssignedChanges, Assignment, Role, ThirdPartyJob},
    store::Pack,
    transaction::Transaction,
};

/// The runner of one stored [`ThirdPartyJob`].
pub(super) struct JobRunner<'a> {
    binding: &'a ProviderBinding,
    work_dir: &'a Path,
    context: &'a RunContext<'a>,
}

impl<'a> JobRunner<'a> {
    pub(super) fn new(job: &'a ThirdPartyJob, context: &'a RunContext<'a>) -> Self {
        Self { binding: &job.binding, work_dir: &job.work_dir, context }
    }

    /// Applies the provider's part of `transaction`, and verifies the result. Returns its warnings.
    pub(super) fn apply(
        &self,
        assignment: &Assignment,
        transaction: &Transaction,
        pack: &Pack,
        observer: &dyn Observer,
    ) -> Result<Vec<Diagnostic>> {
        let _span =
            tracing::debug_span!("run_provider", provider = %self.binding.provider).entered();
        if assignment.role == Role::ReleasesOwnership {
            return self.release_ownership().map(|()| Vec::new());
        }
        let (assigned, pack) =
            (&assignment.collect_changes(transaction, &pack.extents)?, &pack.path);
        let changed_paths: BTreeSet<_> =
            assigned.changes.iter().map(|change| &change.path).collect();
        let provider =
            RegisteredProvider::load(&self.context.machine.dirs, &self.binding.provider)?;
        let accepts_deltas =
            get_profile(&provider.info, self.binding.scope)?.accepts_format(delta::FORMAT);
        let owned_files = assignment.owned_files.iter().filter(|_| !accepts_deltas);
        let read_states = || {
            let before = self.read_files(owned_files.chain(changed_paths.iter().copied()))?;
            self.read_new_files(&assigned.changes, &before, pack)
                .map(|written_files| (before, written_files))
        };
        // Creating a client is dominated by hashing the executable.
        let (client, files) = rayon::join(|| self.create_client(&provider), read_states);
        let is_cancelled = || observer.is_cancelled();
        let (mut client, (before, written_files)) = (client?, files?);
        client.program.command.stop_when(&is_cancelled);
        let unchanged_files = before.iter().filter(|(path, _)| !changed_paths.contains(path));
        let after: BTreeMap<_, _> = unchanged_files.chain(&written_files).collect();

        client.restrict_writes(before.keys().chain(after.keys().copied()));
        durable::create_private_dir(self.work_dir)?;
        let copy = WorkingCopy::create(&self.context.machine.dirs, &client, &before)?;
        let copy_client = copy.redirect_client(&client);
        let expected_state =
            TargetBackup::capture(&copy_client, before.clone(), list_states(after.clone()))?;
        let outcome = if accepts_deltas {
            self.apply_delta(&copy_client, assigned, pack)
        } else {
            let change =
                Change { before: before.iter().collect(), after, prune_dirs: &assigned.prune_dirs };
            let driver = BundleDriver {
                client: &copy_client,
                target: &self.binding.dir,
                work_dir: self.work_dir,
                routes: &self.binding.routes,
            };
            driver
                .apply(&change, &mut Quarantine::new(&self.context.machine.dirs))
                .map(|()| Vec::new())
        };
        expected_state.restore_dir_modes(&copy.directory)?;
        let warnings = outcome?;
        self.verify_working_copy(&copy_client, &expected_state)?;
        if !accepts_deltas && expected_state.after.is_empty() {
            remove_unused_state(&copy_client, Quarantine::new(&self.context.machine.dirs))?;
        }

        let mut replaced_files = before;
        replaced_files.retain(|path, _| changed_paths.contains(path));
        self.save_backup(&TargetBackup::capture(
            &client,
            replaced_files,
            list_states(&written_files),
        )?)?;
        fail::fail_point!("handoff.saved");
        self.publish_changes(assigned, &written_files)?;
        copy.publish_state_files(&client, &copy_client.list_state_files()?)?;
        fail::fail_point!("handoff.applied");
        Ok(warnings)
    }

    /// Quarantines the provider's state files, without running it: it may be missing or faulty.
    fn release_ownership(&self) -> Result<()> {
        let mut quarantine = Quarantine::new(&self.context.machine.dirs);
        let state_files = self.list_state_files()?;
        state_files
            .iter()
            .try_for_each(|name| quarantine.archive_and_remove(&self.binding.dir, name))
    }

    /// Makes git ignore exactly the state files that the provider has in its target.
    pub(super) fn update_git_exclude(&self) -> Result<()> {
        git_exclude::write_block(self.binding, &self.list_state_files()?)
    }

    /// Lists the names of the provider's state files in its target, without running the provider.
    fn list_state_files(&self) -> Result<Vec<PathBuf>> {
        let ProviderBinding { provider, dir, .. } = self.binding;
        if !dir.exists() {
            return Ok(Vec::new());
        }
        let state_file_patterns = RegisteredProvider::find(&self.context.machine.dirs, provider)
            .ok()
            .flatten()
            .map(|provider| provider.state_files);
        StateFileMatcher::new(provider.as_str(), &state_file_patterns.unwrap_or_default())
            .list_files(dir)
    }

    /// Reverts a complete or partial [`apply`](Self::apply), idempotently. Returns the quarantine
    /// directory, if it was used.
    pub(super) fn cancel(&self) -> Result<Option<PathBuf>> {
        WorkingCopy::locate(&self.context.machine.dirs, &self.binding.dir).clear()?;
        let backup = TargetBackup::load(&self.backup_path())?.filter(|_| self.binding.dir.exists());
        let Some(backup) = backup else { return Ok(None) };
        let mut quarantine = Quarantine::new(&self.context.machine.dirs);
        // The files are restored even if the provider has since been unregistered.
        let provider = RegisteredProvider::load(&self.context.machine.dirs, &self.binding.provider);
        if let Ok(mut client) = provider.and_then(|provider| self.create_client(&provider)) {
            client.restrict_writes(backup.paths());
            let new_paths = backup.find_new_paths(client.list_restricted_paths()?);
            let mut staged_paths = new_paths.iter().filter(|path| is_staging(path));
            staged_paths.try_for_each(|path| durable::remove_path(&self.binding.dir.join(path)))?;
            clean_up_state_files(&client, &backup, &mut quarantine)?;
        }
        backup.restore(&self.binding.dir)?;
        Ok(quarantine.directory().map(Path::to_owned))
    }

    fn create_client(&self, provider: &RegisteredProvider) -> Result<Client<'a>> {
        provider.check_signer(self.context.machine)?;
        let mut client = provider.create_client(
            &self.context.machine.dirs,
            &self.binding.dir,
            self.binding.scope,
        )?;
        client.program.inherit_lock(self.context.provider_lock);
        Ok(client)
    }

    /// Reads each of `paths` that is currently a file.
    fn read_files<'p>(
        &self,
        paths: impl Iterator<Item = &'p RelPath>,
    ) -> Result<BTreeMap<RelPath, FileContent>> {
        let mut files = BTreeMap::new();
        for path in paths.collect::<BTreeSet<_>>() {
            if let PathState::File(state, mode) = PathState::read(&self.binding.dir, path)? {
                let bytes = fs::read(self.binding.dir.join(path))
                    .path_context("read", self.binding.dir.join(path))?;
                files.insert(path.clone(), FileContent { state, mode: Some(mode), bytes });
            }
        }
        Ok(files)
    }

    /// Reads the content that `changes` write. A replacement keeps the mode of the previous file.
    fn read_new_files(
        &self,
        changes: &[FileChange],
        before: &BTreeMap<RelPath, FileContent>,
        pack: &Path,
    ) -> Result<BTreeMap<RelPath, FileContent>> {
        let pack_file = File::open(pack).path_context("read", pack)?;
        let mut files = BTreeMap::new();
        for FileChange { path, prior, desired } in changes {
            let prior_file = before.get(path);
            let is_other = || {
                PathState::read(&self.binding.dir, path)
                    .is_ok_and(|state| state == PathState::Other)
            };
            if prior_file.map(|prior_file| prior_file.state) != *prior
                || (prior_file.is_none() && is_other())
            {
                return Err(self.create_concurrent_edit_error(path));
            }
            let Some(NewFile { state, extent, mode }) = *desired else { continue };
            let mut bytes = vec![0; extent.len as usize];
            read_exact_at(&pack_file, &mut bytes, extent.offset).path_context("read", pack)?;
            let prior_mode = prior_file
                .filter(|prior_file| prior_file.state.executable == state.executable)
                .and_then(|prior_file| prior_file.mode);
            files.insert(path.clone(), FileContent { state, mode: mode.or(prior_mode), bytes });
        }
        Ok(files)
    }

    /// Writes `backup` durably.
    fn save_backup(&self, backup: &TargetBackup) -> Result<()> {
        durable::replace_private_file(&self.backup_path(), &backup.encode()?)?;
        self.work_dir.ancestors().skip(1).take(2).try_for_each(durable::fsync)
    }

    /// Writes the `assigned` changes to the target. Fails at a file that the user has edited.
    fn publish_changes(
        &self,
        assigned: &AssignedChanges,
        written_files: &BTreeMap<RelPath, FileContent>,
    ) -> Result<()> {
        let target = &self.binding.dir;
        let check_prior = |FileChange { path, prior, .. }: &FileChange| {
            if PathState::read(target, path)?.matches(*prior) {
                Ok(())
            } else {
                Err(self.create_concurrent_edit_error(path))
            }
        };
        assigned.changes.iter().try_for_each(check_prior)?;
        for change in assigned.changes.iter().filter(|change| change.desired.is_none()) {
            check_prior(change).and_then(|()| durable::remove_file(&target.join(&change.path)))?;
        }
        remove_empty_dirs(target, &assigned.prune_dirs);
        assigned.changes.par_iter().try_for_each(|change| {
            let Some(content) = written_files.get(&change.path) else { return Ok(()) };
            let path = target.join(&change.path);
            let staged_file = stage_file(&path, content).path_context("write", &path)?;
            check_prior(change)?;
            staged_file.persist(&path).map(drop).path_context("write", &path)
        })?;
        let paths = assigned.changes.iter().map(|change| Path::new(change.path.as_str()));
        let directories: BTreeSet<_> = paths.flat_map(|path| path.ancestors().skip(1)).collect();
        let directories = directories.into_par_iter().map(|directory| target.join(directory));
        directories.filter(|path| path.is_dir()).try_for_each(|path| durable::fsync(&path))
    }

    fn create_concurrent_edit_error(&self, path: &RelPath) -> Error {
        let message =
            format!("`{}` was edited during the apply", self.binding.dir.join(path).display());
        Error::new(ErrorKind::Stale, message).hint("run the command again")
    }

    fn apply_delta(
        &self,
        client: &Client<'_>,
        assigned: &AssignedChanges,
        pack: &Path,
    ) -> Result<Vec<Diagnostic>> {
        if assigned.changes.is_empty() {
            return Ok(Vec::new());
        }
        let driver = DeltaDriver::new(client.clone(), self.work_dir, pack)?;
        let delta = driver.build_delta(assigned.changes.clone(), assigned.prune_dirs.clone());
        let saved_plan = driver.plan(&delta)?;
        driver.apply(&saved_plan, Step::Commit)?;
        Ok(client.list_warnings(&saved_plan.plan))
    }

    /// Checks that the working copy of `client` has the expected files and no other files.
    fn verify_working_copy(
        &self,
        client: &Client<'_>,
        expected_state: &TargetBackup,
    ) -> Result<()> {
        let directory = client.get_directory();
        let new_paths = expected_state.find_new_paths(client.list_restricted_paths()?);
        // An empty directory has no effect on a harness.
        let unexpected_paths =
            new_paths.iter().filter(|path| fs::remove_dir(directory.join(path)).is_err());
        client.reject_unexpected_paths(&unexpected_paths.collect::<Vec<_>>())?;
        let Some(path) = expected_state.verify(directory)? else { return Ok(()) };
        let (name, path) = (&client.program.name, self.binding.dir.join(path));
        let message = format!(
            "{name} reported success, but `{}` does not have the requested state",
            path.display()
        );
        Err(Error::new(ErrorKind::Provider, message))
    }

    fn backup_path(&self) -> PathBuf {
        self.work_dir.join("snapshot")
    }
}

fn list_states<'a>(
    files: impl IntoIterator<Item = (&'a RelPath, &'a FileContent)>,
) -> BTreeMap<RelPath, (FileState, Option<u32>)> {
    files.into_iter().map(|(path, file)| (path.clone(), (file.state, file.mode))).collect()
}

/// Discards any open operation, with which the provider would later overwrite newer files.
fn clean_up_state_files(
    client: &Client<'_>,
    backup: &TargetBackup,
    quarantine: &mut Quarantine,
) -> Result<()> {
    let state_files = client.list_state_files()?;
    if !backup.had_state_files {
        return state_files
            .iter()
            .try_for_each(|name| durable::remove_path(&client.target.join(name)));
    }
    let is_clean = state_files.is_empty()
        || client.get_status().is_ok_and(|status| status.cleanup_state == Cleanup::None);
    state_files
        .iter()
        .filter(|_| !is_clean)
        .try_for_each(|name| quarantine.archive_and_remove(&client.target, name))
}

/// Quarantines the state files that remain after a provider's last file is removed.
fn remove_unused_state(client: &Client<'_>, mut quarantine: Quarantine) -> Result<()> {
    let state_files = client.list_state_files()?;
    if state_files.is_empty() || !client.get_status()?.backups.is_empty() {
        return Ok(());
    }
    state_files
        .iter()
        .try_for_each(|name| quarantine.archive_and_remove(client.get_directory(), name))
}
