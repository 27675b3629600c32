//! Manages the directory in which a provider stores its state for one target.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use diagnostics::IoContext;
use providerctl_fs::{durable::ignore_not_found, resolve_path};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    dir::{Dir, FileLookup, split_path},
    error::Result,
};

/// The schema version of every document in the state directory.
pub(crate) const SCHEMA_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    schema: u32,
    content: T,
}

/// The state directory, which may not exist. A repository may supply it, so no symlink is followed.
pub(crate) struct StateDir {
    path: PathBuf,
    is_in_target: bool,
}

/// The state directory, locked exclusively by this process.
pub(crate) struct LockedState<'a> {
    state: &'a StateDir,
    dir: Dir,
    handle: File,
}

impl StateDir {
    /// Returns the directory `host_dir` if the host selected one, or else a directory in `target`.
    pub(crate) fn new(host_dir: Option<&Path>, target: &Path, provider_id: &str) -> Self {
        let path = match host_dir {
            // The first access reports a path that cannot be resolved.
            Some(dir) => resolve_path(dir).unwrap_or_else(|_| dir.to_owned()),
            None => target.join(format!(".{provider_id}-state")),
        };
        Self { path, is_in_target: host_dir.is_none() }
    }

    /// Returns the directory's path if it is inside the target.
    pub(crate) fn find_path_in_target(&self) -> Option<&Path> {
        self.is_in_target.then_some(&self.path)
    }

    pub(crate) fn get_file_path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Opens the file `name`, if it exists.
    pub(crate) fn open(&self, name: &str) -> Result<Option<File>> {
        let Some(dir) = Dir::open_nofollow(&self.path)?.into_dir() else { return Ok(None) };
        Ok(match dir.open(name.as_ref())? {
            FileLookup::File(file, _) => Some(file),
            _ => None,
        })
    }

    /// Reads the document `name`, if it exists.
    pub(crate) fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some(file) = self.open(name)? else { return Ok(None) };
        let parse_file = |mut file: File| {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            match serde_json::from_slice(&bytes)? {
                Versioned { schema: SCHEMA_VERSION, content } => Ok(Some(content)),
                Versioned { schema, .. } => Err(io::Error::other(format!(
                    "schema version {schema} is from a newer provider; expected {SCHEMA_VERSION}"
                ))),
            }
        };
        Ok(parse_file(file).path_context("read", self.get_file_path(name))?)
    }

    /// Lists the file names in the directory.
    pub(crate) fn list_names(&self) -> Result<Vec<String>> {
        let entries =
            ignore_not_found(fs::read_dir(&self.path)).path_context("list", &self.path)?;
        let entries = entries.into_iter().flatten().flatten();
        Ok(entries.filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }

    /// Creates and locks the directory. Fails immediately if another process holds the lock.
    pub(crate) fn lock(&self) -> Result<LockedState<'_>> {
        let (parent, name) = split_path(&self.path);
        let dir = Dir::create_all(parent)?.create_dir(name, 0o700)?;
        let handle = dir.open_handle()?;
        let lock_result = handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another operation is running"),
            TryLockError::Error(cause) => cause,
        });
        lock_result.path_context("lock", &self.path)?;
        Ok(LockedState { state: self, dir, handle })
    }
}

impl LockedState<'_> {
    /// Creates the file `name` with mode 0600, replacing any existing file.
    pub(crate) fn create(&self, name: &str) -> Result<File> {
        self.remove(name)?;
        Ok(self
            .dir
            .handle
            .create_file(name.as_ref(), 0o600)
            .path_context("create", self.state.get_file_path(name))?)
    }

    /// Replaces the document `name` atomically and durably. Earlier directory entries are synced
    /// too.
    pub(crate) fn write(&self, name: &str, content: &impl Serialize) -> Result<()> {
        const TEMP_FILE: &str = "new";
        let path = self.state.get_file_path(name);
        let bytes = serde_json::to_vec(&Versioned { schema: SCHEMA_VERSION, content })
            .path_context("write", &path)?;
        let mut file = self.create(TEMP_FILE)?;
        file.write_all(&bytes).and_then(|()| file.sync_data()).path_context("write", &path)?;
        self.dir.replace(name.as_ref(), &self.dir, TEMP_FILE.as_ref())?;
        Ok(self.handle.sync_all().path_context("flush", self.dir.path())?)
    }

    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        self.dir.remove_file(name.as_ref()).map(drop)
    }

    /// Excludes the directory, whose backups contain user data, from git.
    pub(crate) fn write_gitignore(&self) -> Result<()> {
        const GITIGNORE: &str = ".gitignore";
        if !self.state.is_in_target || self.state.open(GITIGNORE)?.is_some() {
            return Ok(());
        }
        Ok(self
            .create(GITIGNORE)?
            .write_all(b"*\n")
            .path_context("write", self.state.get_file_path(GITIGNORE))?)
    }
}

impl Drop for LockedState<'_> {
    fn drop(&mut self) {
        if self.state.is_in_target {
            // Removal succeeds only if the operation stored no state.
            let _ = fs::remove_dir(&self.state.path);
        }
    }
}
