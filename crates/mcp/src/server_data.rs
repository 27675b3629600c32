//! Moves the data of a project's servers to the new state directory of a moved project.

use std::{fs, path::Path};

use diagnostics::{IoContext, Result};
use harness::Scope;
use package::PrivateInstallation;
use providerctl_fs::durable;
use walkdir::WalkDir;
use workspace::{Workspace, state_json};

use crate::{McpServer, server::STATE_DIRECTORY};

/// The home directory of a confined server, in its private directory.
pub(crate) const HOME_DIRECTORY: &str = "home";

/// The directories of a home whose content a runner downloads again.
const HOME_CACHE_DIRECTORIES: [&str; 2] = [".cache", ".npm"];

impl McpServer<'_> {
    /// Returns `true` if a server of `workspace` has written data in its installation directory or
    /// its home.
    pub fn has_data(workspace: &Workspace) -> Result<bool> {
        let root = workspace.state_dir().join(STATE_DIRECTORY);
        let entries = WalkDir::new(&root).into_iter().filter_entry(|entry| {
            !HOME_CACHE_DIRECTORIES.iter().any(|name| entry.file_name() == *name)
        });
        let is_in_home = |path: &Path| path.iter().any(|name| name == HOME_DIRECTORY);
        let mut files = entries.flatten().filter(|entry| entry.file_type().is_file());
        Ok(files.any(|file| file.path().strip_prefix(&root).is_ok_and(is_in_home))
            || Self::list_private_installations(workspace)?
                .iter()
                .any(PrivateInstallation::has_data))
    }

    /// Creates `directory`, a path in the workspace's state directory, by moving its counterpart
    /// from the state directory of the project's earlier path. Does nothing if `directory` exists.
    pub(crate) fn restore_moved_directory(&self, directory: &Path) -> Result<()> {
        let relative_path = directory.strip_prefix(self.workspace.state_dir()).ok();
        let Some(relative_path) = relative_path.filter(|_| !directory.exists()) else {
            return Ok(());
        };
        if self.workspace.scope == Scope::User {
            return Ok(());
        }
        self.workspace.record_inode()?;
        let state_dirs = self.workspace.list_related_state_dirs()?;
        let earlier_dirs = state_dirs.iter().filter(|state_dir| is_project_missing(state_dir));
        let mut sources = earlier_dirs.map(|state_dir| state_dir.join(relative_path));
        let Some(source) = sources.find(|source| source.exists()) else { return Ok(()) };
        directory.parent().map_or(Ok(()), durable::create_private_dir)?;
        // Another start of the server may have moved it first.
        durable::ignore_not_found(fs::rename(&source, directory)).path_context("move", &source)?;
        Ok(())
    }
}

/// Returns `true` if the project of `state_dir` is no longer at its recorded path.
fn is_project_missing(state_dir: &Path) -> bool {
    let workspace = state_json::read_json::<Workspace>(&state_dir.join(state_json::WORKSPACE_FILE));
    matches!(workspace, Ok(Some(workspace)) if !workspace.workspace_exists())
}
