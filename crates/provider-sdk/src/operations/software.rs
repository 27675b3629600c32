//! Installs the harness program in `PREFIX/VERSION`, with the symlink `PREFIX/bin/NAME` into it.
//!
//! The version directory and the symlink are each published by one rename, so an interrupted run
//! can be rerun.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use diagnostics::IoContext;
use protocol::{
    Applied, ApplyRequest, Digest, Operation, Plan, Platform, Reason, RelPath, STAGING_PREFIX,
    SealedPlan, SoftwareArtifact, SoftwareOutcome, SoftwarePlan,
};
use providerctl_fs::durable::{self, ignore_not_found};

use crate::{
    Download, Software,
    context::check_plan_current,
    error::{Result, create_stale_error, create_unsupported_error},
};

/// Marker of a version directory that the SDK created. No unmarked directory is ever deleted.
const MARKER_FILE: &str = ".providerctl-software";

pub(crate) struct InstallPrefix<'a> {
    pub(crate) software: &'a dyn Software,
    pub(crate) path: &'a Path,
}

impl InstallPrefix<'_> {
    pub(crate) fn plan_operation(&self, plan: &mut Plan, version: Option<&str>) -> Result<()> {
        let (name, installed_version) = (self.software.name(), self.read_installed_version()?);
        let mut software = SoftwarePlan {
            software_prefix: self.path.to_owned(),
            software_version: version
                .or(installed_version.as_deref())
                .unwrap_or_default()
                .to_owned(),
            expected_software_digest: Digest::of(installed_version.as_deref().unwrap_or_default()),
            software_artifacts: Vec::new(),
        };
        if plan.operation == Operation::SoftwareRemove {
            plan.effects = vec![format!("remove `{name}` from `{}`", self.path.display())];
        } else if plan.operation == Operation::SoftwareUpdate && installed_version.is_none() {
            let detail = format!("`{name}` is not installed in `{}`", self.path.display());
            return Err(Reason::ProviderUnavailable.with_detail(detail));
        } else {
            let Download { version, url, digest, size } = self.find_download(version)?;
            plan.effects = vec![format!("install `{name}` {version} in `{}`", self.path.display())];
            software.software_version = version;
            software.software_artifacts = vec![SoftwareArtifact {
                platform: Platform::CURRENT.to_string(),
                url,
                sha256: digest,
                byte_length: size,
                entry_point: self.get_entry_point()?,
            }];
        }
        plan.software = Some(software);
        Ok(())
    }

    pub(crate) fn apply_plan(&self, plan: &SealedPlan, request: &ApplyRequest) -> Result<Applied> {
        check_plan_current(plan, request)?;
        durable::create_dirs(self.path)?;
        let lock = File::open(self.path).path_context("open", self.path)?;
        lock.try_lock().path_context("lock", self.path)?;
        let installed_version = self.read_installed_version()?;
        let digest = Digest::of(installed_version.as_deref().unwrap_or_default());
        let planned_software = plan.software.as_ref();
        let planned_software = planned_software
            .filter(|software| {
                software.software_prefix == self.path && software.expected_software_digest == digest
            })
            .ok_or_else(|| create_stale_error(self.path, "differs from the prefix in the plan"))?;
        let mut outcome = SoftwareOutcome {
            command: self.software.name().to_owned(),
            version: planned_software.software_version.clone(),
            entry_point: None,
            executable: None,
            removed: None,
        };
        if plan.operation == Operation::SoftwareRemove {
            let removed_version = installed_version.filter(|version| *version == outcome.version);
            removed_version
                .as_deref()
                .map(|version| self.uninstall_version(version))
                .transpose()?;
            outcome.removed = Some(removed_version.is_some());
        } else {
            self.install_version(
                &self.find_download(Some(&outcome.version))?,
                &request.software_artifacts,
            )?;
            let replaced_version = installed_version.filter(|version| *version != outcome.version);
            replaced_version.map(|version| self.remove_version(&version)).transpose()?;
            (outcome.entry_point, outcome.executable) =
                (Some(self.get_entry_point()?), Some(self.get_link_path()));
        }
        Ok(Applied { software: Some(outcome), ..Applied::from_plan(plan, request.step) })
    }

    fn get_entry_point(&self) -> Result<RelPath> {
        let name = self.software.name();
        RelPath::new(&format!("bin/{name}"))
            .map_err(|_| create_unsupported_error(format!("the program name {name:?}")))
    }

    fn get_link_path(&self) -> PathBuf {
        self.path.join("bin").join(self.software.name())
    }

    /// Returns the directory for unpacking and deleting versions, so that both appear atomic.
    fn get_temp_dir(&self) -> PathBuf {
        self.path.join([STAGING_PREFIX, self.software.name()].concat())
    }

    fn find_download(&self, version: Option<&str>) -> Result<Download> {
        let mut downloads = self.software.downloads().into_iter();
        let download =
            downloads.find(|download| version.is_none_or(|version| download.version == version));
        download.ok_or_else(|| {
            create_unsupported_error(format_args!("the version {:?}", version.unwrap_or_default()))
        })
    }

    /// Returns the version that the symlink points into. Fails for any other entry at that path.
    fn read_installed_version(&self) -> Result<Option<String>> {
        let link = self.get_link_path();
        if ignore_not_found(link.symlink_metadata()).path_context("stat", &link)?.is_none() {
            return Ok(None);
        }
        let version = link.read_link().ok().and_then(|program| {
            Some(program.strip_prefix(self.path).ok()?.iter().next()?.to_str()?.to_owned())
        });
        if version.as_ref().is_some_and(|version| !self.path.join(version).exists()) {
            return Ok(None);
        }
        let managed_version =
            version.filter(|version| self.path.join(version).join(MARKER_FILE).exists());
        managed_version
            .map(Some)
            .ok_or_else(|| create_stale_error(&link, "was not installed by this provider"))
    }

    fn install_version(&self, download: &Download, artifacts: &[PathBuf]) -> Result<()> {
        let [artifact] = artifacts else {
            return Err(create_unsupported_error(
                "an install without exactly one `--software-artifact`",
            ));
        };
        let actual =
            File::open(artifact).and_then(Digest::from_reader).path_context("read", artifact)?;
        if actual != (download.digest, download.size) {
            let Download { digest, size, .. } = download;
            let detail = format!(
                "`{}` does not have the digest {digest} and {size} bytes",
                artifact.display()
            );
            return Err(Reason::DigestMismatch.with_detail(detail));
        }
        let dir = self.path.join(&download.version);
        if dir.exists() && !dir.join(MARKER_FILE).exists() {
            return Err(create_stale_error(&dir, "was not installed by this provider"));
        }
        let temp_dir = self.get_temp_dir();
        let result =
            self.unpack_and_link_version(&temp_dir, artifact, &dir).path_context("install", &dir);
        durable::remove_dir_all(&temp_dir)?;
        Ok(result?)
    }

    fn unpack_and_link_version(
        &self,
        temp_dir: &Path,
        artifact: &Path,
        dir: &Path,
    ) -> io::Result<()> {
        let (unpacked_dir, link) = (temp_dir.join("new"), temp_dir.join("link"));
        ignore_not_found(fs::remove_dir_all(temp_dir))?;
        fs::create_dir_all(&unpacked_dir)?;
        let program = self.software.unpack(artifact, &unpacked_dir);
        let program = program.map_err(|problem| io::Error::other(problem.to_string()))?;
        File::create(unpacked_dir.join(MARKER_FILE))?;
        providerctl_fs::create_symlink(&dir.join(program), &link)?;
        fs::create_dir_all(self.path.join("bin"))?;
        if dir.exists() {
            // When repairing a version, remove the symlink first, so a crash leaves it uninstalled.
            if self.get_link_path().read_link().is_ok_and(|old| old.starts_with(dir)) {
                fs::remove_file(self.get_link_path())?;
            }
            fs::rename(dir, temp_dir.join("old"))?;
        }
        fs::rename(unpacked_dir, dir)?;
        fs::rename(link, self.get_link_path())
    }

    fn uninstall_version(&self, version: &str) -> Result<()> {
        fs::remove_file(self.get_link_path()).path_context("remove", self.get_link_path())?;
        self.remove_version(version)
    }

    fn remove_version(&self, version: &str) -> Result<()> {
        let (dir, temp_dir) = (self.path.join(version), self.get_temp_dir());
        durable::remove_dir_all(&temp_dir)?;
        Ok(fs::rename(&dir, &temp_dir)
            .and_then(|()| fs::remove_dir_all(&temp_dir))
            .path_context("remove", &dir)?)
    }
}
