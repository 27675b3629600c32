//! Drives a provider that accepts only `ai-stp-bundle/2`.
//!
//! Such a provider tracks one bundle per target, deletes the files that the next bundle omits, and
//! refuses to change a file that it does not own. So every bundle contains all managed files, with
//! the on-disk content of unchanged files, and an unowned file is first installed unchanged to
//! transfer ownership.

use std::{collections::BTreeSet, path::Path};

use diagnostics::{Error, ErrorKind, Result};
use protocol::{
    BundleFile, Operation, PlanOptions, Reason, Refusal, RelPath, Request, SealedPlan, Step,
    status::{Cleanup, Drift, Status, TargetState},
};

use crate::{
    driver::compose::{self, Files, Routes, SETUP_ID},
    process::{
        client::{Client, PlanFile},
        command::format_excerpt,
    },
    target::{backup::remove_empty_dirs, quarantine::Quarantine},
};

/// The driver of a provider that accepts complete bundles and stores its own state.
pub struct BundleDriver<'a> {
    /// The client of the provider, bound to its target.
    pub client: &'a Client<'a>,
    /// The real target, for messages. The provider writes in a working copy.
    pub target: &'a Path,
    /// The scratch directory for bundles and plans.
    pub work_dir: &'a Path,
    /// The directories that the provider writes, each with its component kind.
    pub routes: &'a Routes,
}

/// The current and desired managed files of one target.
pub struct Change<'a> {
    /// The files that the provider has installed.
    pub before: Files<'a>,
    /// The files that must be installed after the change.
    pub after: Files<'a>,
    /// Directories to remove once they are empty, children first.
    pub prune_dirs: &'a [RelPath],
}

/// The reason that the provider did not apply a change.
enum Failure {
    /// The provider's state files do not match the target.
    StateMismatch(Error),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl BundleDriver<'_> {
    /// Applies `change` through the provider.
    ///
    /// The provider's state files stop matching when the target is moved or cloned, or when
    /// ownership of a file passes to the user. No request repairs the mismatch, so the state files
    /// are quarantined before a retry.
    pub fn apply(&self, change: &Change<'_>, quarantine: &mut Quarantine) -> Result<()> {
        let outcome = match self.try_apply(change) {
            Err(Failure::StateMismatch(_)) if !self.client.list_state_files()?.is_empty() => {
                for state_file in self.client.list_state_files()? {
                    quarantine.archive_and_remove(self.client.get_directory(), &state_file)?;
                }
                self.try_apply(change)
            }
            outcome => outcome,
        };
        outcome.map_err(|(Failure::StateMismatch(error) | Failure::Other(error))| error)
    }

    fn try_apply(&self, change: &Change<'_>) -> Result<(), Failure> {
        let Change { before, after, prune_dirs } = change;
        let mut status = self.client.get_status()?;
        let owned_files = self.list_owned_files(&status, change)?;
        let is_changed = |path: &RelPath| {
            before.get(path).map(|file| file.state) != after.get(path).map(|file| file.state)
        };
        if owned_files.iter().eq(after.keys().copied())
            && !before.keys().chain(after.keys()).any(|path| is_changed(path))
        {
            return Ok(());
        }
        if before.keys().any(|path| is_changed(path) && !owned_files.contains(*path)) {
            status = self.run_operation(&status, before)?;
        }
        if changes_file_type(change) {
            let retained_files = after.iter().filter(|(path, _)| before.contains_key(*path));
            status = self.run_operation(
                &status,
                &retained_files.map(|(path, content)| (*path, *content)).collect(),
            )?;
            remove_empty_dirs(self.client.get_directory(), *prune_dirs);
        }
        if !after.is_empty() || !before.is_empty() || !owned_files.is_empty() {
            self.run_operation(&status, after)?;
        }
        Ok(())
    }

    /// Lists the files that the provider's next bundle would delete, provided that all are managed.
    fn list_owned_files(
        &self,
        status: &Status,
        change: &Change<'_>,
    ) -> Result<BTreeSet<RelPath>, Failure> {
        let (name, target) = (&self.client.program.name, self.target);
        let summary = status.provider_state.summary.as_ref();
        if let Some(setup) = summary
            .and_then(|summary| summary.setup_stable_id.as_ref())
            .filter(|id| *id != SETUP_ID)
        {
            let state_files: Vec<_> = self
                .client
                .list_state_files()?
                .iter()
                .map(|name| format!("`{}`", name.display()))
                .collect();
            let message = format!(
                "{name} manages `{}` for another host, whose setup `{}` an apply would delete",
                target.display(),
                format_excerpt(setup)
            );
            let hint = format!(
                "to keep its files as your own, move {} out of that directory",
                state_files.join(" and ")
            );
            return Err(Error::new(ErrorKind::Conflict, message).hint(hint).into());
        }
        let listed_paths = status
            .configuration_ownership
            .as_ref()
            .map(|entries| entries.iter().map(|entry| entry.path.clone()).collect());
        let recorded_paths =
            status.record.as_ref().map(|record| record.written_paths.iter().cloned().collect());
        let no_paths = (status.state != TargetState::Managed).then(BTreeSet::new);
        let is_deletable = |path: &RelPath| {
            change.before.contains_key(path)
                || self.client.get_directory().join(path).symlink_metadata().is_err()
        };
        match listed_paths.or(recorded_paths).or(no_paths) {
            Some(owned_paths)
                if status.cleanup_state == Cleanup::None
                    && owned_paths.iter().all(is_deletable) =>
            {
                Ok(owned_paths)
            }
            _ => {
                let message = format!("the state of {name} does not match `{}`", target.display());
                Err(Failure::StateMismatch(Error::new(ErrorKind::Provider, message)))
            }
        }
    }

    /// Validates, plans and applies the operation after which the provider owns exactly `files`.
    fn run_operation(&self, status: &Status, files: &Files<'_>) -> Result<Status, Failure> {
        let path = self.work_dir.join("bundle.zip");
        let bundle = (!files.is_empty()).then(|| self.write_bundle(files, &path)).transpose()?;
        let operation = match (&bundle, status.state) {
            (None, _) => Operation::Remove,
            (Some(_), TargetState::Managed) => Operation::Replace,
            (Some(_), _) => Operation::Install,
        };
        let recovery_mode = self.client.choose_recovery_mode();
        let request = self.client.build_plan_request(
            operation,
            PlanOptions { bundle, recovery_mode, ..PlanOptions::default() },
        );
        let wire_request = Request::Plan(request.clone());
        let state_reasons = [Reason::RecoveryRequired, Reason::Stale];
        // Both requests are read-only and read the whole bundle, so they run in parallel.
        let (validation_result, plan_result) = rayon::join(
            || {
                request
                    .options
                    .bundle
                    .iter()
                    .try_for_each(|bundle| self.client.validate_bundle(bundle))
            },
            || self.client.try_plan(&request),
        );
        let plan = validation_result
            .and(plan_result)?
            .map_err(|refusal| self.classify_refusal(&wire_request, &refusal, &state_reasons))?;
        self.client.check_echoed_fields(
            &wire_request,
            &[("expected_target_digest", plan.expected_target_digest == status.target_digest)],
        )?;
        let plan_file = PlanFile::save(plan, self.work_dir)?;
        let request = plan_file.build_request(Step::Commit, Some(&path));
        if let Err(refusal) = self.client.try_apply(&request, &plan_file.plan)? {
            return Err(self.classify_refusal(
                &Request::Apply(request),
                &refusal,
                &[Reason::RecoveryRequired],
            ));
        }
        Ok(verify_status(self.client, &plan_file.plan)?)
    }

    /// Converts `refusal`, attributing it to the state files if its reason is in `state_reasons`.
    fn classify_refusal(
        &self,
        request: &Request,
        refusal: &Refusal,
        state_reasons: &[Reason],
    ) -> Failure {
        let error = self.client.program.create_refusal_error(request, refusal);
        if state_reasons.contains(&refusal.reason) {
            Failure::StateMismatch(error)
        } else {
            Failure::Other(error)
        }
    }

    fn write_bundle(&self, files: &Files<'_>, path: &Path) -> Result<BundleFile> {
        let (info, profile) = (&self.client.info, self.client.profile()?);
        let manifest =
            compose::build_manifest(info, profile, self.routes, compose::build_records(files))?;
        let bundle = compose::write_bundle(&manifest, files, path)?;
        compose::check_size(info, profile, bundle.echo.bundle_size).map(|()| bundle)
    }
}

/// Returns the provider's status, after checking that it reports `plan` as last and complete.
pub(crate) fn verify_status(client: &Client<'_>, plan: &SealedPlan) -> Result<Status> {
    let status = client.get_status()?;
    let request = Request::Status { target: client.target.clone(), scope: client.scope };
    client.check_echoed_fields(
        &request,
        &[("cleanup_state", status.cleanup_state == Cleanup::None)],
    )?;
    if plan.operation == Operation::Remove && status.state != TargetState::Managed {
        return Ok(status);
    }
    let clean_record = status.record.as_ref().filter(|record| record.drift_state == Drift::Clean);
    let record = clean_record.ok_or_else(|| {
        client.program.create_failure_error(
            &request,
            "it does not report the target as clean after its own apply",
        )
    })?;
    let echoes = [
        ("operation_id", record.operation_id == plan.operation_id),
        ("provider_plan_digest", record.provider_plan_digest == Some(plan.digest())),
        ("provider_version", record.provider_version == plan.provider_version),
        ("provider_build_digest", record.provider_build_digest == plan.provider_build_digest),
        (
            "provider_release_digest",
            record.provider_release_digest == Some(plan.provider_release_digest),
        ),
        (
            "projection_profile_digest",
            record.projection_profile_digest == Some(plan.projection_profile_digest),
        ),
        (
            "bundle_digest",
            record.bundle_digest == plan.bundle.as_ref().map(|bundle| bundle.bundle_digest),
        ),
        (
            "artifact_digest",
            record.artifact_digest == plan.bundle.as_ref().map(|bundle| bundle.artifact_digest),
        ),
        ("setup_stable_id", record.setup_stable_id.is_some() == plan.bundle.is_some()),
    ];
    client.check_echoed_fields(&request, &echoes)?;
    Ok(status)
}

/// Returns `true` if a file becomes a directory or the reverse, which requires two operations.
fn changes_file_type(Change { before, after, .. }: &Change<'_>) -> bool {
    let is_nested = |files: &Files<'_>, others: &Files<'_>| {
        files
            .keys()
            .flat_map(|path| path.ancestors())
            .any(|directory| others.contains_key(&directory))
    };
    is_nested(before, after) || is_nested(after, before)
}
