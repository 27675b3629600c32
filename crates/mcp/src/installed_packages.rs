//! Prepares the pinned packages of a server before it starts, and rebuilds a missing or corrupt
//! cache.

use std::{
    fs,
    path::{Path, PathBuf},
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use package::{DependencyPin, DependencyTree, Installation, PrivateInstallation, ROOT_COPY_PREFIX};
use protocol::Digest;
use providerctl_fs::durable;
use workspace::{ApprovedRoot, Workspace};

use crate::{Caller, McpServer, install_scripts::run_install_scripts, root::has_digest};

/// The directory of the private installations, in the state directory of a workspace. The name
/// includes the format version.
const PRIVATE_DIRECTORY: &str = "servers-v1";

impl McpServer<'_> {
    /// Returns the installation of the server's pinned packages, if it has any.
    pub fn locate_installation(&self) -> Option<Installation> {
        Some(Installation::locate(&self.workspace.machine.dirs.cache, self.get_pin()?))
    }

    /// Returns the private installation from which a locked server runs. A confined server cannot
    /// write in its installation directory, and so runs from the cache.
    pub fn locate_private_installation(&self) -> Option<PrivateInstallation> {
        let package = self.approved.server.options.launch.package.as_ref();
        let origin = package.filter(|_| self.confinement().is_none())?.format_origin();
        // Another package that later has the server's name does not inherit its data.
        let key = Digest::of(serde_json::json!([origin, self.package()]).to_string()).to_hex();
        let name = format!("{}-{}", self.name, &key[..16]);
        let directory = self.workspace.state_dir().join(PRIVATE_DIRECTORY).join(name);
        Some(PrivateInstallation::new(directory))
    }

    /// Lists the private installations of `workspace`, including those of removed servers.
    pub fn list_private_installations(workspace: &Workspace) -> Result<Vec<PrivateInstallation>> {
        let directories = durable::list_dir(&workspace.state_dir().join(PRIVATE_DIRECTORY))?;
        Ok(directories.into_iter().map(PrivateInstallation::new).collect())
    }

    /// Returns `true` if the server's next start must install its pinned packages again.
    pub fn needs_installation(&self) -> bool {
        self.locate_installation().is_some_and(|installation| {
            let private = self.locate_private_installation();
            private.and_then(|private| private.open(&installation)).is_none()
                && !installation.is_intact()
        })
    }

    /// Installs the server's pinned packages unless they are intact, and runs their permitted
    /// install scripts unless those have run. Returns the installation from which the server runs.
    pub fn prepare_installation(&self, caller: &Caller) -> Result<Option<Installation>> {
        let (Some(pin), Some(installation)) = (self.get_pin(), self.locate_installation()) else {
            return Ok(None);
        };
        let private = self.locate_private_installation();
        let install_and_copy = || {
            if let Some(copy) = private.as_ref().and_then(|private| private.open(&installation)) {
                return Ok(Some(copy));
            }
            if let Some(private) = &private {
                self.restore_moved_directory(private.get_directory())?;
            }
            self.import_cached_data()?;
            if !installation.is_intact() {
                let package = self.approved.server.options.launch.package.as_ref();
                installation.install_tree(&self.read_locked_tree(pin)?, package, false)?;
            }
            installation.finish_scripts(|directory| {
                run_install_scripts(&pin.install_scripts, directory, self, caller)
            })?;
            private.as_ref().map(|private| private.copy_packages(&installation)).transpose()
        };
        let copy = install_and_copy()
            .map_err(|error: Error| error.with_prefix(format!("server `{}`", self.name)))?;
        installation.mark_used();
        Ok(Some(copy.unwrap_or(installation)))
    }

    /// Copies the data that the server wrote into the cache under an earlier version of
    /// providerctl, unless the server has started since. Data that predates the workspace's state
    /// belongs to another project.
    pub fn import_cached_data(&self) -> Result<()> {
        let Some((private, installation)) =
            self.locate_private_installation().zip(self.locate_installation())
        else {
            return Ok(());
        };
        let creation_time =
            self.workspace.state_dir().metadata().and_then(|metadata| metadata.created()).ok();
        private.import_data(&installation, creation_time)
    }

    /// Returns the directory from which the files of the server's package are run.
    ///
    /// Node finds modules only in the ancestors of a script. So a package with pinned dependencies
    /// runs from a copy below them, and the project gets no `node_modules`.
    pub(crate) fn get_root_directory(&self) -> Option<PathBuf> {
        let root = self.approved.root.as_ref()?;
        let Some(installation) = self.locate_installation() else { return Some(root.dir.clone()) };
        let key = Digest::of(serde_json::json!(root).to_string());
        Some(
            installation
                .get_files_directory()
                .join([ROOT_COPY_PREFIX, &key.to_hex()[..16]].concat()),
        )
    }

    /// Copies each missing or changed file of the server's verified package into `installation`.
    pub(crate) fn copy_root(&self, installation: &Installation) -> Result<()> {
        let (Some(root), Some(copy_dir)) = (&self.approved.root, self.get_root_directory()) else {
            return Ok(());
        };
        let _lock = installation.lock_exclusive()?;
        copy_changed_files(root, &copy_dir)
    }

    fn get_pin(&self) -> Option<&DependencyPin> {
        self.approved.server.options.launch.pin.as_ref()
    }

    /// Reads the tree of `pin` from the lockfile, which a `git pull` may have changed since the
    /// approval.
    fn read_locked_tree(&self, pin: &DependencyPin) -> Result<DependencyTree> {
        let lockfile = self.workspace.load_lockfile()?;
        let local_trees = self.workspace.load_local_lockfile()?.servers.into_values();
        let mut trees = lockfile.servers.into_values().chain(local_trees);
        trees.find(|tree| tree.compute_digest() == pin.digest).ok_or_else(|| {
            let message =
                "its approved packages are not in the cache, and the lockfile pins different packages";
            Error::new(ErrorKind::Stale, message).hint("review them with `providerctl apply`")
        })
    }
}

fn copy_changed_files(root: &ApprovedRoot, copy_dir: &Path) -> Result<()> {
    for (path, digest) in &root.files {
        let destination = copy_dir.join(path);
        if !has_digest(&destination, *digest) {
            destination.parent().map_or(Ok(()), durable::create_dirs)?;
            durable::remove_file(&destination)?;
            fs::copy(root.dir.join(path), &destination).path_context("write", &destination)?;
        }
    }
    Ok(())
}
