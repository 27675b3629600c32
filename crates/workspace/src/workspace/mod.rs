//! Locates the manifest and the state of a project or of the user, and locks them.

mod read_lock;
mod root_lock;

use std::{
    fs::{File, OpenOptions, TryLockError},
    path::{Path, PathBuf},
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use harness::Scope;
use package::{MANIFEST_NAME, PATCHES_NAME};
use providerctl_fs::{LockMode, durable};
use serde::{Deserialize, Serialize};

use crate::{
    event::{Event, Observer},
    ledger::Ledger,
    lockfile::{LOCKFILE_NAME, Lockfile},
    machine::Machine,
    manifest::ManifestFile,
    project_identity::{self, select_state_dir},
    source_resolver::SourceResolver,
    state_dir::StateDir,
    toml_file::TomlFile,
};
use root_lock::RootLock;

const LOCAL_MANIFEST_NAME: &str = "providerctl.local.toml";
const LOCAL_LOCKFILE_NAME: &str = "providerctl.local.lock";

/// The scope that one manifest describes: a project, or the user's harness homes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Workspace {
    /// The machine that the workspace is on.
    pub machine: Machine,
    /// The scope: project or user.
    pub scope: Scope,
    /// The directory of the manifest; for a project, its real path.
    pub root: PathBuf,
    /// The directory of the ledger, history and approvals.
    pub state: StateDir,
}

impl Workspace {
    /// Returns the user's workspace.
    pub fn new_user(machine: Machine) -> Self {
        Self::new(Scope::User, machine.dirs.config.clone(), machine)
    }

    /// Finds the project that contains `dir`: the nearest directory with a manifest, else the root
    /// of the git checkout, else `dir`. The project may not have a manifest yet.
    pub fn find_project(machine: Machine, dir: &Path) -> Result<Self> {
        let dir = dir.canonicalize().path_context("find", dir)?;
        let to_real_path = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let (home, config) = (to_real_path(&machine.dirs.home), to_real_path(&machine.dirs.config));
        let iter_candidates = || dir.ancestors().take_while(|directory| *directory != home);
        // An `add` that was interrupted has an intent and no manifest yet.
        let is_workspace = |directory: &&Path| {
            Self::contains_manifest(directory) || select_state_dir(&machine, directory).has_intent()
        };
        let marked_root = (iter_candidates().find(is_workspace))
            .or_else(|| iter_candidates().find(|directory| directory.join(".git").exists()));
        let root = marked_root.unwrap_or(&dir);
        let is_in_harness_home = || {
            harness::list_builtin_writers()
                .filter_map(|layout| layout.resolve_target(Scope::User, &machine.homes, &home))
                .map(|target| to_real_path(&target.dir))
                .any(|harness_home| {
                    root.starts_with(&harness_home) && !home.starts_with(&harness_home)
                })
        };
        let description = if root == home || root == config {
            "your own directory"
        } else if marked_root.is_none() && is_in_harness_home() {
            "in a harness's home directory"
        } else {
            return Ok(Self::new(Scope::Project, root.to_owned(), machine));
        };
        let message = format!("`{}` is {description}, not a project", root.display());
        Err(Error::new(ErrorKind::Refused, message)
            .hint("pass `--global` to manage your own harness homes, or change to a project"))
    }

    /// Finds a project like [`find_project`](Self::find_project), but ignores a manifest above `dir`.
    pub fn new_project(machine: Machine, dir: &Path) -> Result<Self> {
        let workspace = Self::find_project(machine, dir)?;
        if !workspace.has_manifest() {
            return Ok(workspace);
        }
        Ok(Self::new(
            Scope::Project,
            dir.canonicalize().path_context("find", dir)?,
            workspace.machine,
        ))
    }

    /// Returns the project whose real path is `root`, whether or not it has a manifest.
    pub fn open_project(machine: Machine, root: &Path) -> Self {
        Self::new(Scope::Project, root.to_owned(), machine)
    }

    /// Returns `true` if `directory` has a manifest or a personal manifest.
    pub fn contains_manifest(directory: &Path) -> bool {
        let names = [MANIFEST_NAME, LOCAL_MANIFEST_NAME];
        names.iter().any(|name| directory.join(name).symlink_metadata().is_ok())
    }

    fn new(scope: Scope, root: PathBuf, machine: Machine) -> Self {
        Self { state: select_state_dir(&machine, &root), machine, scope, root }
    }

    /// Returns the directory of the ledger, history and approvals.
    pub fn state_dir(&self) -> &Path {
        self.state.path()
    }

    /// Returns the path of the manifest.
    pub fn manifest_path(&self) -> PathBuf {
        self.root.join(MANIFEST_NAME)
    }

    /// Returns the path of the lockfile.
    pub fn lockfile_path(&self) -> PathBuf {
        self.root.join(LOCKFILE_NAME)
    }

    /// Returns the directory of the patches.
    pub fn patches_path(&self) -> PathBuf {
        self.root.join(PATCHES_NAME)
    }

    /// Returns the path of the personal manifest, which is never committed.
    pub fn local_manifest_path(&self) -> PathBuf {
        self.root.join(LOCAL_MANIFEST_NAME)
    }

    /// Returns the path of the lockfile of the personal manifest.
    pub fn local_lockfile_path(&self) -> PathBuf {
        self.root.join(LOCAL_LOCKFILE_NAME)
    }

    /// Lists the paths of both manifests and both lockfiles.
    pub fn list_host_file_paths(&self) -> [PathBuf; 4] {
        [MANIFEST_NAME, LOCKFILE_NAME, LOCAL_MANIFEST_NAME, LOCAL_LOCKFILE_NAME]
            .map(|name| self.root.join(name))
    }

    /// Returns `true` unless the project was deleted or replaced. The user workspace always exists.
    pub fn workspace_exists(&self) -> bool {
        self.scope == Scope::User
            || (self.root.is_dir() && select_state_dir(&self.machine, &self.root) == self.state)
    }

    /// Lists the other state directories whose project has the creation time and inode of this one.
    pub fn list_related_state_dirs(&self) -> Result<Vec<PathBuf>> {
        let states = project_identity::list_states_with_same_identity(&self.state)?;
        Ok(states.iter().map(|state| state.path().to_owned()).collect())
    }

    /// Records what [`Self::list_related_state_dirs`] compares in addition to the creation time.
    pub fn record_inode(&self) -> Result<()> {
        project_identity::record_inode(&self.state, &self.root)
    }

    /// Returns `true` if the manifest exists.
    pub fn has_manifest(&self) -> bool {
        self.manifest_path().exists()
    }

    /// Returns `true` if the manifest or the personal manifest exists.
    pub fn has_any_manifest(&self) -> bool {
        self.has_manifest() || self.local_manifest_path().exists()
    }

    /// Reads the lockfile, which is empty if it does not exist.
    pub fn load_lockfile(&self) -> Result<Lockfile> {
        load_lockfile_from(&self.lockfile_path())
    }

    /// Reads the lockfile of the personal manifest, which is empty if it does not exist.
    pub fn load_local_lockfile(&self) -> Result<Lockfile> {
        load_lockfile_from(&self.local_lockfile_path())
    }

    /// Reads the text of the manifest, if it exists.
    pub fn read_manifest(&self) -> Result<Option<TomlFile>> {
        TomlFile::read(&self.manifest_path())
    }

    /// Reads and validates the manifest, which must exist.
    pub fn load_manifest(&self) -> Result<ManifestFile> {
        ManifestFile::parse(self.read_manifest()?.ok_or_else(|| self.create_no_manifest_error())?)
    }

    /// Returns the error for a command that requires the missing manifest.
    pub fn create_no_manifest_error(&self) -> Error {
        let flag = self.scope.get_flag();
        let message = format!("there is no manifest at `{}`", self.manifest_path().display());
        self.suggest_global_flag(Error::new(ErrorKind::NotFound, message)).hint(format!(
            "run `providerctl add SOURCE{flag}` to install a package, or `providerctl init{flag}`"
        ))
    }

    /// Adds a hint to `error` if this workspace is a project, and the user has a manifest.
    pub fn suggest_global_flag(&self, error: Error) -> Error {
        if self.scope == Scope::User || !Self::contains_manifest(&self.machine.dirs.config) {
            return error;
        }
        error.hint("pass `--global` for the packages and servers of your user manifest")
    }

    /// Reads the ledger, which is empty before the first apply.
    pub fn load_ledger(&self) -> Result<Ledger> {
        Ledger::read(&self.state, &self.machine)
    }

    /// Returns the converter for the source paths and pins of this workspace.
    pub fn source_resolver(&self) -> SourceResolver<'_> {
        SourceResolver { scope: self.scope, root: &self.root, home: &self.machine.dirs.home }
    }

    /// Binds an existing state directory to the project's current root directory.
    pub fn record_identity(&self) -> Result<()> {
        match self.scope {
            Scope::Project => project_identity::record_identity(&self.state, &self.root),
            Scope::User => Ok(()),
        }
    }

    /// Runs `read` while no apply is in progress. Creates no file, so planning has no side effects.
    pub fn with_shared_lock<T>(
        &self,
        observer: &dyn Observer,
        read: impl Fn() -> Result<T>,
    ) -> Result<T> {
        self.read_and_fetch(observer, |_| read())
    }

    /// Runs `read` like [`with_shared_lock`](Self::with_shared_lock), but releases the lock when
    /// `read` reports a fetch to its observer. Runs `read` again if a transaction ran while the
    /// lock was released.
    pub fn read_and_fetch<T>(
        &self,
        observer: &dyn Observer,
        read: impl Fn(&dyn Observer) -> Result<T>,
    ) -> Result<T> {
        read_lock::read_consistently(self, observer, read)
    }

    /// Locks the workspace against every other command until the result is dropped.
    pub fn lock_exclusive(&self, observer: &dyn Observer) -> Result<(RootLock, File)> {
        durable::create_private_dir(self.state_dir())?;
        let file = open_lock_file(&self.state.lock_path())?;
        wait_for_lock(file.try_lock(), || file.lock(), observer)
            .path_context("lock", self.state.lock_path())?;
        Ok((RootLock::acquire(self, LockMode::Exclusive, observer)?, file))
    }

    /// Waits for the providers of earlier hosts to exit, and returns the lock that new providers
    /// hold.
    pub fn acquire_provider_lock(&self) -> Result<File> {
        let path = self.state_dir().join("providers.lock");
        open_lock_file(&path)?;
        File::open(&path).and_then(|file| file.lock().map(|()| file)).path_context("lock", &path)
    }
}

fn load_lockfile_from(path: &Path) -> Result<Lockfile> {
    TomlFile::read(path)?.as_ref().map_or(Ok(Lockfile::default()), Lockfile::parse)
}

fn open_lock_file(path: &Path) -> Result<File> {
    OpenOptions::new().append(true).create(true).open(path).path_context("open", path)
}

fn wait_for_lock(
    try_lock_result: Result<(), TryLockError>,
    lock_blocking: impl FnOnce() -> std::io::Result<()>,
    observer: &dyn Observer,
) -> std::io::Result<()> {
    match try_lock_result {
        Err(TryLockError::WouldBlock) => {
            observer.handle_event(Event::Waiting);
            lock_blocking()
        }
        other => Ok(other?),
    }
}
