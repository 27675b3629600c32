//! The execution context of a command, read from the process environment.

use std::{
    env,
    path::{self, Path, PathBuf},
};

use diagnostics::{IoContext, Result};
use harness::Homes;
use mcp::Caller;
use workspace::{Dirs, Machine, Workspace};

use crate::{
    options::GlobalOptions,
    sys::{
        directories::{self, SYSTEM_POLICY},
        root_guard,
    },
    ui::Ui,
};

pub(crate) struct Context {
    pub ui: Ui,
    pub options: GlobalOptions,
    /// The workspace of a daemon's query, with the paths recorded at its last use.
    query_workspace: Option<Workspace>,
}

impl Context {
    pub(crate) fn new(options: GlobalOptions) -> Self {
        Self { ui: Ui::new(&options), options, query_workspace: None }
    }

    /// Creates a context in which a command uses `workspace`, and its result is captured.
    pub(crate) fn for_query(options: GlobalOptions, workspace: &Workspace) -> Self {
        Self { ui: Ui::new_capturing(&options), options, query_workspace: Some(workspace.clone()) }
    }

    /// Returns the working directory, after `-C`.
    pub(crate) fn current_dir(&self) -> Result<PathBuf> {
        env::current_dir().path_context("find", ".")
    }

    /// Describes this process as the caller of an MCP server.
    pub(crate) fn build_caller(&self) -> Result<Caller> {
        Ok(Caller { dir: self.current_dir()?, env: env::vars_os().collect() })
    }

    /// Returns the absolute form of the command-line argument `path`.
    pub(crate) fn resolve_path(&self, path: &Path) -> Result<PathBuf> {
        path::absolute(path).path_context("find", path)
    }

    pub(crate) fn resolve_dirs(&self) -> Result<Dirs> {
        directories::resolve_dirs()
    }

    /// Returns the real path of each `--policy`.
    pub(crate) fn resolve_policy_options(&self) -> Result<Vec<PathBuf>> {
        let files = self.options.policy.iter();
        files.map(|file| file.canonicalize().path_context("read the policy", file)).collect()
    }

    pub(crate) fn load_machine(&self) -> Result<Machine> {
        if let Some(workspace) = &self.query_workspace {
            return Ok(workspace.machine.clone());
        }
        let dirs = self.resolve_dirs()?;
        let mut policy_files = vec![SYSTEM_POLICY.into(), dirs.config.join("policy.toml")];
        policy_files.extend(self.resolve_policy_options()?);
        let get_var = |name: &str| env::var_os(name);
        let mut homes = Homes::new(&dirs.home, get_var);
        provider_client::list_registered_layouts(&dirs)
            .for_each(|layout| homes.capture_overrides(&layout, get_var));
        Ok(Machine { dirs, homes, boot_id: read_boot_id()?, policy_files })
    }

    /// Opens the user workspace with `--global`, else the project of the working directory.
    pub(crate) fn open_workspace(&self) -> Result<Workspace> {
        if let Some(workspace) = &self.query_workspace {
            return Ok(workspace.clone());
        }
        if self.options.global {
            return self.open_user_workspace();
        }
        Workspace::find_project(self.load_machine()?, &self.current_dir()?)
    }

    /// Opens the workspace of the user's harness homes.
    pub(crate) fn open_user_workspace(&self) -> Result<Workspace> {
        let machine = self.load_machine()?;
        let home = &machine.dirs.home;
        let overrides: Vec<_> = machine.homes.vars.values().map(|dir| home.join(dir)).collect();
        root_guard::check_owners(home, overrides.iter().map(PathBuf::as_path))?;
        Ok(Workspace::new_user(machine))
    }
}

fn read_boot_id() -> Result<String> {
    fail::fail_point!("machine.boot-id", |id| Ok(id.unwrap_or_default()));
    providerctl_fs::read_boot_id().path_context("read", providerctl_fs::BOOT_ID_PATH)
}
