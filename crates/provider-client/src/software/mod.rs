//! Installs, updates, removes and launches a harness program through a third-party provider.

pub(crate) mod download;

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use harness::Homes;
use package::Name;
use protocol::{
    Operation, PlanOptions, Platform, Request, SealedPlan, SoftwareArtifact, SoftwareOutcome, Step,
};
use providerctl_fs::durable;
use serde::de::IgnoredAny;
use tempfile::TempDir;
use workspace::{Dirs, Machine, Observer};

use crate::{
    process::client::{Client, PlanFile},
    registry::{RegisteredProvider, layouts},
};

/// One harness's program, and the provider that manages it.
pub struct Software<'a> {
    /// The provider.
    pub provider: RegisteredProvider,
    /// The installation prefix of the program.
    pub prefix: PathBuf,
    dirs: &'a Dirs,
}

/// A planned change to the program, for which nothing has been downloaded yet.
pub struct SoftwareChange {
    /// The provider's plan.
    pub plan: SealedPlan,
    client: Client<'static>,
    temp_dir: TempDir,
    /// The file that records the installed version, which the protocol cannot query.
    version_file: PathBuf,
}

/// The source of the artifacts that a plan lists.
pub enum ArtifactSource<'a> {
    /// The artifacts' URLs, with an optional file of trusted root certificates.
    Download(Option<&'a Path>),
    /// Local files, in the plan's order.
    Files(&'a [PathBuf]),
}

impl<'a> Software<'a> {
    /// Resolves the program of `harness`, managed by `provider` or else by its only registered
    /// provider.
    pub fn resolve(machine: &'a Machine, harness: &Name, provider: Option<&Name>) -> Result<Self> {
        let dirs = &machine.dirs;
        let provider = match provider {
            Some(id) => RegisteredProvider::load(dirs, id)?,
            None => find_only_provider(dirs, harness)?,
        };
        if provider.harness != *harness {
            let message = format!(
                "provider `{}` is for `{}`, not `{harness}`",
                provider.id, provider.harness
            );
            return Err(Error::new_invalid(message));
        }
        provider.check_signer(machine)?;
        let prefix = dirs.state.join("software").join(harness.as_str());
        Ok(Self { provider, prefix, dirs })
    }

    /// Requests the provider's plan for `operation`.
    pub fn plan_change(
        &self,
        operation: Operation,
        version: Option<String>,
    ) -> Result<SoftwareChange> {
        let prefix = self.prepare_prefix(operation)?;
        let version_file = self.prefix.with_added_extension("version");
        let is_removal = operation == Operation::SoftwareRemove;
        let version =
            version.or_else(|| fs::read_to_string(&version_file).ok().filter(|_| is_removal));
        durable::create_private_dir(&self.dirs.cache)?;
        let temp_dir =
            TempDir::new_in(&self.dirs.cache).path_context("write in", &self.dirs.cache)?;
        // The protocol requires a target, although these operations do not change it.
        let client = self.provider.create_client(
            self.dirs,
            &create_real_dir(&temp_dir.path().join("target"))?,
            None,
        )?;
        let options = PlanOptions {
            prefix: Some(prefix.clone()),
            software_version: version.clone(),
            ..PlanOptions::default()
        };
        let request = client.build_plan_request(operation, options);
        let plan = client.plan(&request)?;
        let software = plan.software.as_ref();
        let artifacts = get_artifacts(&plan);
        let echoes = [
            ("software_prefix", software.is_some_and(|plan| plan.software_prefix == prefix)),
            (
                "software_version",
                version.is_none_or(|requested| {
                    software.is_some_and(|plan| plan.software_version == requested)
                }),
            ),
            ("software_artifacts", artifacts.is_empty() == is_removal),
            (
                "platform",
                artifacts.iter().all(|artifact| artifact.platform == Platform::CURRENT.to_string()),
            ),
            ("byte_length", artifacts.iter().all(|artifact| artifact.byte_length > 0)),
        ];
        let request = Request::Plan(request);
        client.check_echoed_fields(&request, &echoes)?;
        if let Some(artifact) =
            artifacts.iter().find(|artifact| !artifact.url.starts_with("https://"))
        {
            return Err(client.program.create_failure_error(
                &request,
                format!("the download of `{:.200}` is not over `https://`", artifact.url),
            ));
        }
        Ok(SoftwareChange { plan, client, temp_dir, version_file })
    }

    /// Builds the unconfined command that starts the program with the user's harness home.
    ///
    /// A refusal is indistinguishable from the program's own stdout and exit status. So the
    /// provider first runs confined and is stopped at `exec`; an exit before `exec` is a refusal.
    pub fn build_launch_command(&self, homes: &Homes, args: Vec<OsString>) -> Result<Command> {
        let prefix = self.prepare_prefix(Operation::Launch)?;
        let target =
            create_real_dir(&layouts::resolve_home(self.dirs, &self.provider.harness, homes)?)?;
        let mut client = self.provider.create_client(self.dirs, &target, None)?;
        client.program.command.env("HOME", &self.dirs.home);
        let request = Request::Launch { target, prefix, args };
        let dry_run = client.run_request(&request)?;
        if !sandbox::process::was_stopped_at_exec(dry_run.status) {
            let hint = format!(
                "if it is not installed, run `providerctl software install {}`",
                self.provider.harness
            );
            return Err(match client.program.parse_output::<IgnoredAny>(&request, &dry_run)? {
                Err(refusal) => client.program.create_refusal_error(&request, &refusal).hint(hint),
                Ok(_) => client
                    .program
                    .create_failure_error(&request, "it neither refused nor started the program"),
            });
        }
        let mut command = Command::new(self.provider.get_executable_path(self.dirs));
        command.args(request.to_args());
        Ok(command)
    }

    /// Creates the prefix and returns its real path, if the provider declares `operation`.
    fn prepare_prefix(&self, operation: Operation) -> Result<PathBuf> {
        if !self.provider.info.supports(operation) {
            let message = format!("provider `{}` does not offer `{operation}`", self.provider.id);
            return Err(Error::new(ErrorKind::Refused, message));
        }
        create_real_dir(&self.prefix)
    }
}

impl SoftwareChange {
    /// Returns the artifacts to fetch.
    pub fn artifacts(&self) -> &[SoftwareArtifact] {
        get_artifacts(&self.plan)
    }

    /// Fetches and verifies the artifacts, and applies the plan through the provider.
    pub fn apply(
        self,
        source: ArtifactSource<'_>,
        observer: &dyn Observer,
    ) -> Result<SoftwareOutcome> {
        let files = self.fetch_artifacts(source, observer)?;
        let plan_file = PlanFile::save(self.plan.clone(), self.temp_dir.path())?;
        let mut request = plan_file.build_request(Step::Commit, None);
        request.software_artifacts = files;
        let apply_reply = self.client.apply(request.clone(), &self.plan)?;
        let prefix = request.prefix.clone().unwrap_or_default();
        let has_entry_point =
            |artifact: &SoftwareArtifact| prefix.join(&artifact.entry_point).is_file();
        let Some(outcome) =
            apply_reply.software.filter(|_| self.artifacts().iter().all(has_entry_point))
        else {
            let cause = "it reported success, but the program does not exist";
            return Err(self.client.program.create_failure_error(&Request::Apply(request), cause));
        };
        self.record_version(&outcome.version, &prefix).map(|()| outcome)
    }

    /// Records the installed `version`. A removal also deletes the older versions that remain after
    /// updates.
    fn record_version(&self, version: &str, prefix: &Path) -> Result<()> {
        if self.plan.operation != Operation::SoftwareRemove {
            return durable::replace_private_file(&self.version_file, version.as_bytes());
        }
        if fs::read_to_string(&self.version_file).is_ok_and(|installed| installed == version) {
            durable::remove_dir_all(prefix)?;
            durable::remove_file(&self.version_file)?;
        }
        Ok(())
    }

    fn fetch_artifacts(
        &self,
        source: ArtifactSource<'_>,
        observer: &dyn Observer,
    ) -> Result<Vec<PathBuf>> {
        let artifacts = self.artifacts();
        if let ArtifactSource::Files(files) = source
            && files.len() != artifacts.len()
        {
            let message =
                format!("the plan needs {} files, and {} were given", artifacts.len(), files.len());
            return Err(Error::new_invalid(message)
                .hint("pass `--artifact` once for each, in the plan's order"));
        }
        let fetch_artifact = |(index, artifact): (usize, _)| {
            let path = self.temp_dir.path().join(format!("artifact-{index}"));
            match source {
                ArtifactSource::Download(roots) => {
                    download::download_artifact(artifact, roots, &path, observer)?
                }
                ArtifactSource::Files(files) => {
                    download::copy_artifact(artifact, &files[index], &path)?
                }
            }
            Ok(path)
        };
        artifacts.iter().enumerate().map(fetch_artifact).collect()
    }
}

fn get_artifacts(plan: &SealedPlan) -> &[SoftwareArtifact] {
    plan.software.as_ref().map_or(&[], |software| &software.software_artifacts)
}

pub(crate) fn create_real_dir(path: &Path) -> Result<PathBuf> {
    fs::create_dir_all(path).and_then(|()| path.canonicalize()).path_context("create", path)
}

fn find_only_provider(dirs: &Dirs, harness: &Name) -> Result<RegisteredProvider> {
    let mut providers = RegisteredProvider::load_all(dirs)?;
    providers.retain(|provider| provider.harness == *harness);
    if providers.len() > 1 {
        let ids: Vec<_> = providers.iter().map(|provider| format!("`{}`", provider.id)).collect();
        let message =
            format!("several providers are registered for `{harness}`: {}", ids.join(", "));
        return Err(Error::new_invalid(message).hint("choose one with `--provider ID`"));
    }
    providers.pop().ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("no provider is registered for `{harness}`"))
            .hint("built-in providers write only configuration; register one that manages the program with `providerctl provider add`")
    })
}
