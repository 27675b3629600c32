//! Names the files in the state directory of a workspace.

use std::path::{Path, PathBuf};

use diagnostics::Result;
use protocol::Digest;
use providerctl_fs::durable;
use serde::{Deserialize, Serialize};

use crate::machine::Machine;

/// The state directory of one workspace, and the paths in it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StateDir(PathBuf);

impl StateDir {
    /// Returns the candidate `index` among the state directories for the path `root`.
    pub(crate) fn new(machine: &Machine, root: &Path, index: usize) -> Self {
        let id = Digest::of(root.as_os_str().as_encoded_bytes()).to_hex();
        let suffix = if index == 0 { String::new() } else { format!("-{index}") };
        Self(machine.dirs.state.join("workspaces").join([&id[..24], &suffix].concat()))
    }

    /// Lists the state directories of the other workspaces.
    pub(crate) fn list_siblings(&self) -> Result<Vec<Self>> {
        let directories = self.0.parent().map_or(Ok(Vec::new()), durable::list_dir)?;
        Ok(directories.into_iter().filter(|path| *path != self.0).map(Self).collect())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// Returns the path of the file that identifies the project directory of this state.
    pub fn identity_path(&self) -> PathBuf {
        self.0.join("identity")
    }

    /// Returns the path of the file with the inode of the project's directory.
    pub(crate) fn inode_path(&self) -> PathBuf {
        self.0.join("inode")
    }

    pub(crate) fn lock_path(&self) -> PathBuf {
        self.0.join("workspace.lock")
    }

    /// Returns the path of the ledger.
    pub fn ledger_path(&self) -> PathBuf {
        self.0.join("ledger")
    }

    /// Returns the path of the cache of loaded packages.
    pub fn source_cache_path(&self) -> PathBuf {
        self.0.join("sources")
    }

    /// Returns the path of the cache of the personal manifest's packages.
    pub fn local_source_cache_path(&self) -> PathBuf {
        self.0.join("sources.local")
    }

    /// Returns the path of the approvals file.
    pub fn approvals_path(&self) -> PathBuf {
        self.0.join("approvals.json")
    }

    /// Returns the directory that contains one file for each generation.
    pub fn history_dir(&self) -> PathBuf {
        self.0.join("history")
    }

    /// Returns the directory of the content packs.
    pub fn store_dir(&self) -> PathBuf {
        self.0.join("store")
    }

    /// Returns the path of the history file of generation `number`.
    pub fn get_generation_path(&self, number: u64) -> PathBuf {
        self.history_dir().join(number.to_string())
    }

    /// Lists the numbers of the history's files, newest first.
    pub fn list_generation_numbers(&self) -> Result<Vec<u64>> {
        let files = durable::list_dir(&self.history_dir())?;
        let mut numbers: Vec<u64> =
            files.iter().filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect();
        numbers.sort_unstable_by(|a, b| b.cmp(a));
        Ok(numbers)
    }

    /// Returns the packs of generation `number`: the written content, and the content saved for
    /// undo.
    pub fn get_pack_paths(&self, number: u64) -> [PathBuf; 2] {
        ["written", "saved"].map(|kind| self.store_dir().join(format!("{number}.{kind}")))
    }

    /// Returns the scratch directory of a built-in provider, which every transaction reuses.
    pub fn get_job_dir(&self, index: usize) -> PathBuf {
        self.0.join(format!("job-{index}"))
    }

    /// Returns the parent of the scratch directories of third-party providers.
    pub fn work_root(&self) -> PathBuf {
        self.0.join("work")
    }

    /// Returns the third-party scratch directory of generation `number`. Freeing disk blocks is
    /// slow, so the next generation deletes it while waiting for its providers.
    pub fn get_work_dir(&self, number: u64) -> PathBuf {
        self.work_root().join(number.to_string())
    }

    /// Deletes the files written for the aborted generation `number`.
    pub fn remove_generation_files(&self, number: u64) -> Result<()> {
        self.get_pack_paths(number).iter().try_for_each(|pack| durable::remove_file(pack))?;
        durable::remove_dir_all(&self.get_work_dir(number))
    }

    /// Returns the path of the open transaction's intent before its commit point.
    pub fn preparing_path(&self) -> PathBuf {
        self.0.join("preparing")
    }

    /// Returns the path of the open transaction's intent after its commit point.
    pub fn committing_path(&self) -> PathBuf {
        self.0.join("committing")
    }

    /// Returns `true` if a transaction is open.
    pub fn has_intent(&self) -> bool {
        self.preparing_path().exists() || self.committing_path().exists()
    }
}
