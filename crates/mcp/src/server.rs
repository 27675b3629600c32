//! Loads the approved servers of a workspace, and locates their directories.

use std::path::{Path, PathBuf};

use diagnostics::{Error, ErrorKind, Result};
use harness::Scope;
use package::{Name, Permissions, Piece, Transport, Variable};
use workspace::{Approvals, ApprovedServer, Workspace};

use crate::{Caller, repository::Repository};

/// The directory of the servers' logs, caches and homes, in the state directory of a workspace.
pub(crate) const STATE_DIRECTORY: &str = "mcp";

/// An approved server of a workspace.
pub struct McpServer<'a> {
    /// Name of the server.
    pub name: Name,
    pub(crate) approved: ApprovedServer,
    pub(crate) workspace: &'a Workspace,
}

impl<'a> McpServer<'a> {
    /// Returns the workspace in which the servers of `workspace` run.
    ///
    /// Harnesses create git worktrees for single tasks, and run no `apply` in them. A linked
    /// worktree without approvals therefore uses the state of the same project in the main worktree.
    pub fn select_workspace(workspace: Workspace) -> Workspace {
        let has_approvals = |workspace: &Workspace| workspace.state.approvals_path().exists();
        let find_main_project = || {
            let repository = Repository::discover(&workspace.root, &workspace.machine.dirs.home)?;
            let git_directory = repository.git_directory.filter(|path| path.ends_with(".git"))?;
            let subdirectory = workspace.root.strip_prefix(repository.entry.parent()?).ok()?;
            let root = git_directory.parent()?.join(subdirectory).canonicalize().ok()?;
            Some(Workspace::open_project(workspace.machine.clone(), &root))
        };
        let is_unapproved = workspace.scope == Scope::Project && !has_approvals(&workspace);
        match is_unapproved.then(find_main_project).flatten().filter(has_approvals) {
            Some(main_project) => Workspace { state: main_project.state, ..workspace },
            None => workspace,
        }
    }

    /// Loads every approved server of `workspace`.
    pub fn load_all(workspace: &'a Workspace) -> Result<Vec<Self>> {
        let servers = Approvals::load(workspace)?.servers.into_iter();
        Ok(servers.map(|(name, approved)| Self { name, approved, workspace }).collect())
    }

    /// Loads the approved server `name` of `workspace`.
    pub fn load(workspace: &'a Workspace, name: &Name) -> Result<Self> {
        let mut servers = Approvals::load(workspace)?.servers;
        if let Some(approved) = servers.remove(name) {
            return Ok(Self { name: name.clone(), approved, workspace });
        }
        let (location, apply_command) = match workspace.scope {
            Scope::Project => (format!("`{}`", workspace.root.display()), "apply"),
            Scope::User => ("your own manifest".to_owned(), "apply --global"),
        };
        Err(Error::new(
            ErrorKind::NotFound,
            format!("you have approved no server `{name}` in {location}"),
        )
        .with_suggestion(name.as_str(), servers.keys())
        .hint(format!(
            "run `providerctl {apply_command}` to review and approve the manifest's servers"
        )))
    }

    /// Returns the server's permissions, if it is confined.
    pub fn confinement(&self) -> Option<&Permissions> {
        self.approved.server.confinement.as_ref().filter(|_| !self.is_remote())
    }

    /// Returns `true` if the server uses an HTTP transport.
    pub fn is_remote(&self) -> bool {
        matches!(self.approved.server.transport, Transport::Http { .. })
    }

    /// Returns the package of the server, or `None` if the manifest defines it.
    pub fn package(&self) -> Option<&Name> {
        self.approved.package.as_ref()
    }

    /// Formats the command line or URL, with references unexpanded and literal secrets replaced.
    pub fn format_endpoint(&self) -> String {
        let mut server = self.approved.server.clone();
        package::secret::redact_server(self.name.as_str(), &mut server);
        match &server.transport {
            Transport::Stdio { command, args, .. } => {
                let words = [command].into_iter().chain(args).map(ToString::to_string);
                words.collect::<Vec<_>>().join(" ")
            }
            Transport::Http { url, .. } => url.to_string(),
        }
    }

    /// Returns the variables that the server's definition references.
    pub(crate) fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.approved.server.iter_variables()
    }

    /// Returns the default working directory of the server.
    pub(crate) fn get_base_dir<'s>(&'s self, caller: &'s Caller) -> &'s Path {
        match self.workspace.scope {
            Scope::Project => &self.workspace.root,
            Scope::User => &caller.dir,
        }
    }

    /// Returns the state directory of the workspace's servers.
    pub(crate) fn state_dir(&self) -> PathBuf {
        self.workspace.state_dir().join(STATE_DIRECTORY)
    }

    /// Returns the directory private to this server. Another package that later defines the same
    /// server name does not inherit it.
    pub(crate) fn private_dir(&self) -> PathBuf {
        let owner = match &self.approved.package {
            Some(package) => Path::new("packages").join(package.as_str()),
            None => PathBuf::from("own"),
        };
        self.state_dir().join(owner).join(self.name.as_str())
    }

    /// Returns the package's data directory, if the server references it. Hooks use the same
    /// directory.
    pub(crate) fn get_data_dir(&self, caller: &Caller) -> Option<PathBuf> {
        self.approved.server.iter_pieces().find(|piece| **piece == Piece::PackageData)?;
        let get_default = || self.workspace.machine.dirs.home.join(".local/share");
        let data_home =
            caller.get_var("XDG_DATA_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let root = self.approved.root.as_ref().and_then(|root| root.dir.file_name());
        let package = self.approved.package.as_ref().unwrap_or(&self.name);
        let name = root.unwrap_or(package.as_str().as_ref());
        Some(data_home.unwrap_or_else(get_default).join("providerctl/data").join(name))
    }
}
