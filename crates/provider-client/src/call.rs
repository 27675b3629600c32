//! Runs one protocol operation manually: confined, but without a manifest's other guarantees.

use std::{
    fs,
    path::{Path, PathBuf},
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use package::Name;
use protocol::{
    Applied, BundleFile, Operation, PlanOptions, Recovered, RelPath, Request, SealedPlan, Step,
    TargetScope, bundle, status::Status,
};
use providerctl_fs::durable;
use tempfile::TempDir;
use workspace::{Machine, Workspace};

use crate::{
    process::client::{Client, PlanFile},
    registry::{RegisteredProvider, layouts},
    target::quarantine::Quarantine,
};

/// A provider and a target that no manifest manages.
pub struct ManualCall<'a> {
    client: Client<'static>,
    machine: &'a Machine,
    temp_dir: TempDir,
}

/// An operation that a provider has planned.
pub struct PlannedCall {
    /// The provider's plan.
    pub plan: SealedPlan,
    bundle: Option<PathBuf>,
}

impl<'a> ManualCall<'a> {
    /// Prepares to run `provider` on the directory `target`, which must exist.
    pub fn new(
        machine: &'a Machine,
        provider: &RegisteredProvider,
        target: &Path,
        scope: Option<TargetScope>,
    ) -> Result<Self> {
        provider.check_signer(machine)?;
        let dirs = &machine.dirs;
        let target = target.canonicalize().path_context("find", target)?;
        durable::create_private_dir(&dirs.cache)?;
        let temp_dir = TempDir::new_in(&dirs.cache).path_context("write in", &dirs.cache)?;
        Ok(Self { client: provider.create_client(dirs, &target, scope)?, machine, temp_dir })
    }

    /// Runs `status`.
    pub fn get_status(&self) -> Result<Status> {
        self.client.get_status()
    }

    /// Runs `recover-operation`.
    pub fn recover(&self) -> Result<Recovered> {
        self.run_with_quarantine(|| {
            self.client.send_request(&Request::Recover { target: self.client.target.clone() })
        })
    }

    /// Plans `operation`, with the optional bundle file `bundle`. Requests forward mode if
    /// available, in which a provider refuses to overwrite the user's files.
    pub fn plan(
        &self,
        operation: Operation,
        bundle: Option<&Path>,
        mut options: PlanOptions,
    ) -> Result<PlannedCall> {
        self.check_operation(operation)?;
        self.check_target_is_unmanaged()?;
        options.bundle = bundle.map(|path| self.copy_bundle(path)).transpose()?;
        let allows_forward = match operation {
            Operation::Install | Operation::Replace => true,
            Operation::Remove => bundle.is_none(),
            _ => false,
        };
        options.recovery_mode = self.client.choose_recovery_mode().filter(|_| allows_forward);
        options.bundle.iter().try_for_each(|bundle| self.client.validate_bundle(bundle))?;
        let bundle = options.bundle.as_ref().map(|bundle| bundle.path.clone());
        Ok(PlannedCall {
            plan: self.client.plan(&self.client.build_plan_request(operation, options))?,
            bundle,
        })
    }

    /// Applies `planned` through the provider.
    pub fn apply(&self, planned: PlannedCall) -> Result<Applied> {
        let plan_file = PlanFile::save(planned.plan, self.temp_dir.path())?;
        self.run_with_quarantine(|| {
            self.client.apply(
                plan_file.build_request(Step::Commit, planned.bundle.as_deref()),
                &plan_file.plan,
            )
        })
    }

    /// Refuses a target that a manifest manages, because a manual change would bypass its ledger.
    pub fn check_target_is_unmanaged(&self) -> Result<()> {
        let Some(workspace) = self.find_workspace()? else { return Ok(()) };
        let (target, manifest) = (self.client.target.display(), workspace.manifest_path());
        let message = format!("`{target}` is managed by `{}`", manifest.display());
        Err(Error::new(ErrorKind::Refused, message)
            .hint("change that manifest and run `providerctl apply`, which can be undone"))
    }

    fn find_workspace(&self) -> Result<Option<Workspace>> {
        let (machine, target) = (self.machine, &self.client.target);
        // The lookup fails only for the user's home, which is not a project.
        let project = Workspace::find_project(machine.clone(), target).ok();
        for workspace in project
            .into_iter()
            .chain([Workspace::new_user(machine.clone())])
            .filter(Workspace::has_manifest)
        {
            let mut writers = workspace.load_manifest()?.manifest.harnesses;
            // Only the ledger has the harnesses that another layer enables.
            let applied_targets = workspace
                .load_ledger()?
                .targets
                .into_iter()
                .filter(|applied| !applied.outputs.is_empty());
            writers.extend(applied_targets.map(|applied| applied.target.harness));
            writers.extend(Name::new(harness::SHARED));
            for writer in writers {
                let Some(layout) = layouts::find_layout(&machine.dirs, &writer)? else { continue };
                let Some(location) =
                    layout.resolve_target(workspace.scope, &machine.homes, &workspace.root)
                else {
                    continue;
                };
                let dir = location.dir.canonicalize().unwrap_or(location.dir);
                let overlaps_target = |path: &RelPath| {
                    dir.join(path).starts_with(target) || target.starts_with(dir.join(path))
                };
                if target.starts_with(&dir)
                    && layout.list_namespaces(workspace.scope).iter().any(overlaps_target)
                {
                    return Ok(Some(workspace));
                }
            }
        }
        Ok(None)
    }

    fn check_operation(&self, operation: Operation) -> Result<()> {
        let create_refusal = |message: String| Error::new(ErrorKind::Refused, message);
        if operation == Operation::Reset && self.client.scope.is_some() {
            let cause =
                "providers then delete their global directory names in the target, with no backup";
            return Err(create_refusal(format!(
                "`reset` is refused outside the global scope: {cause}"
            ))
            .hint("use `remove`"));
        }
        if operation.is_software() || operation == Operation::Launch {
            return Err(create_refusal(format!("`{operation}` has a dedicated command"))
                .hint("use `providerctl software` or `providerctl launch`"));
        }
        if !self.client.info.supports(operation) {
            return Err(create_refusal(format!(
                "{} does not offer `{operation}`",
                self.client.program.name
            )));
        }
        Ok(())
    }

    /// Copies `source`, because a provider need not detect a bundle that changes after planning.
    fn copy_bundle(&self, source: &Path) -> Result<BundleFile> {
        let path = self.temp_dir.path().join("bundle.zip");
        fs::copy(source, &path).path_context("read", source)?;
        let echo = bundle::read_identity(&path).path_context("read the bundle", source)?;
        Ok(BundleFile { path, echo })
    }

    /// Runs `task`, and quarantines the paths that the provider created outside its namespaces.
    fn run_with_quarantine<T>(&self, task: impl FnOnce() -> Result<T>) -> Result<T> {
        let paths_before = self.client.list_restricted_paths()?;
        let outcome = task();
        let mut quarantine = Quarantine::new(&self.machine.dirs);
        let paths_after = self.client.list_restricted_paths()?;
        let unexpected_paths = quarantine
            .archive_unexpected_paths(&self.client.target, paths_after.difference(&paths_before))?;
        let outcome = outcome.and_then(|value| {
            self.client.reject_unexpected_paths(&unexpected_paths).map(|()| value)
        });
        outcome.map_err(|error| quarantine.add_location_hint(error))
    }
}
