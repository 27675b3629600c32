//! Builds a server's sandbox from system paths, its program, its directories and its permissions.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use harness::Scope;
use package::{Permission, Permissions};
use providerctl_fs::durable;
use sandbox::{Confinement, IsolationLevel, ReadScope, paths, process::is_process_running};
use workspace::{Workspace, is_granted};

use crate::{
    Caller, McpServer,
    exclusions::{Exclusions, build_write_scope},
    hidden_files::HiddenFiles,
    program::{self, Program},
    repository::Repository,
};

/// A confinement under construction, with its environment variables.
pub(super) struct SandboxBuilder<'a> {
    server: &'a McpServer<'a>,
    permissions: &'a Permissions,
    caller: &'a Caller,
    home: PathBuf,
    /// The user's home and providerctl's directories, which no grant may cover.
    forbidden_dirs: Vec<PathBuf>,
    /// The project that the server operates on.
    project: Option<Workspace>,
    confinement: Confinement,
    env: Vec<(&'static str, OsString)>,
    /// `true` if a path beneath a grant is excluded, which requires mounts.
    has_exclusions: bool,
}

impl<'a> SandboxBuilder<'a> {
    pub(super) fn new(
        server: &'a McpServer,
        permissions: &'a Permissions,
        caller: &'a Caller,
    ) -> Self {
        let machine = &server.workspace.machine;
        let to_real_path = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
        let home = to_real_path(&machine.dirs.home);
        let forbidden_dirs = vec![
            home.clone(),
            to_real_path(&machine.dirs.config),
            to_real_path(&machine.dirs.state),
        ];
        let project = match server.workspace.scope {
            Scope::Project => Some(server.workspace.clone()),
            Scope::User => Workspace::find_project(machine.clone(), &caller.dir).ok(),
        };
        let confinement = Confinement::new(IsolationLevel::Subpaths);
        Self {
            server,
            permissions,
            caller,
            home,
            forbidden_dirs,
            project,
            confinement,
            env: Vec::new(),
            has_exclusions: false,
        }
    }

    /// Builds the confinement and environment for running `program` with `args` in `dir`.
    pub(super) fn build(
        mut self,
        program: &Program,
        args: &[OsString],
        dir: &Path,
    ) -> Result<(Confinement, Vec<(&'static str, OsString)>)> {
        self.grant_system();
        self.grant_network()?;
        self.grant_program(program, args, dir)?;
        self.grant_private_dirs(program)?;
        if let Some(project) = self.get_grantable_project()? {
            self.grant_workspace(&project);
            self.grant_git(&project.root);
        }
        self.select_isolation();
        Ok((self.confinement, self.env))
    }

    fn has_permission(&self, permission: Permission) -> bool {
        self.permissions.contains(&permission)
    }

    fn can_read_workspace(&self) -> bool {
        is_granted(self.permissions, Permission::WorkspaceRead)
    }

    fn is_forbidden(&self, directory: &Path) -> bool {
        self.forbidden_dirs.iter().any(|forbidden_dir| forbidden_dir.starts_with(directory))
    }

    /// Returns the project, unless granting it would expose the user's home or the approvals.
    fn get_grantable_project(&self) -> Result<Option<Workspace>> {
        let Some(project) = &self.project else { return Ok(None) };
        if !self.is_forbidden(&project.root) {
            return Ok(Some(project.clone()));
        }
        // User-scope servers start in the harness's working directory, which may not be a project.
        if self.server.workspace.scope == Scope::User || !self.can_read_workspace() {
            return Ok(None);
        }
        let message = format!(
            "cannot give server `{}` the workspace, which contains your home or providerctl's own directories",
            self.server.name
        );
        Err(Error::new(ErrorKind::Refused, message)
            .hint("keep `HOME`, `XDG_CONFIG_HOME` and `XDG_STATE_HOME` outside the project"))
    }

    /// Returns `true` if `directory` contains the project or a forbidden directory.
    fn contains_project_or_forbidden_dir(&self, directory: &Path) -> bool {
        self.is_forbidden(directory)
            || self.project.as_ref().is_some_and(|project| project.root.starts_with(directory))
    }

    fn grant_system(&mut self) {
        self.confinement.allow_libraries().write(paths::NULL_DEVICE);
        for path in paths::list_info_paths() {
            self.confinement.read(path);
        }
        for directory in paths::PROGRAM_DIRS.iter().map(Path::new) {
            if !self.is_forbidden(directory) {
                self.grant_read_or_exec(directory);
            }
        }
        if self.has_permission(Permission::ShellExecute) {
            self.confinement.allow_processes();
        }
    }

    fn grant_network(&mut self) -> Result<()> {
        match self.server.hosts() {
            None if self.has_permission(Permission::NetworkAccess) => {
                self.confinement.allow_network();
            }
            None | Some([]) => {}
            Some(rules) => self.server.grant_hosts(rules, &mut self.confinement)?,
        }
        Ok(())
    }

    fn grant_read_or_exec(&mut self, path: &Path) {
        if self.has_permission(Permission::ShellExecute) {
            self.confinement.execute(path);
        } else {
            self.confinement.read(path);
        }
    }

    fn grant_program(&mut self, program: &Program, args: &[OsString], dir: &Path) -> Result<()> {
        let executables = &program.executables;
        let mut paths: Vec<PathBuf> = executables
            .iter()
            .flat_map(|path| program::list_install_dirs(path, &self.home))
            .collect();
        let main = executables
            .first()
            .and_then(|main| main.canonicalize().ok())
            .filter(|path| program::is_code(path));
        for script in main.into_iter().chain(program::find_code_argument(args, dir)) {
            paths.extend(self.list_script_paths(script));
        }
        paths.retain(|path| !self.contains_project_or_forbidden_dir(path));
        for path in &paths {
            self.grant_read_or_exec(path);
        }
        for executable in executables {
            self.confinement.execute(executable);
        }
        if program.is_runner {
            self.confinement.allow_processes();
        }
        self.env.push(("PATH", program.build_search_path()?));
        Ok(())
    }

    /// Lists `script` and its imports. A package cannot gain access to user code by naming it.
    fn list_script_paths(&self, script: PathBuf) -> Vec<PathBuf> {
        if let Some(modules) = program::find_node_modules(&script) {
            return vec![modules];
        }
        let project = self.project.as_ref().map(|project| project.root.as_path());
        let is_user_code =
            script.starts_with(&self.home) || project.is_some_and(|root| script.starts_with(root));
        if is_user_code && self.server.approved.package.is_some() {
            return Vec::new();
        }
        let mut paths = program::list_package_paths(&script, |directory| {
            self.contains_project_or_forbidden_dir(directory)
        });
        paths.push(script);
        paths
    }

    fn grant_private_dirs(&mut self, program: &Program) -> Result<()> {
        let private_dir = self.server.private_dir();
        let home = private_dir.join(crate::server_data::HOME_DIRECTORY);
        self.server.restore_moved_directory(&home)?;
        let temp_dir = prepare_temp_dir(&private_dir.join("tmp"))?;
        let data_directory = self.server.get_data_dir(self.caller);
        for directory in [&home, &temp_dir].into_iter().chain(&data_directory) {
            durable::create_private_dir(directory)?;
            self.confinement.write(directory);
            if program.is_runner || self.has_permission(Permission::ShellExecute) {
                self.confinement.execute(directory);
            }
        }
        self.env.extend([("HOME", home.into()), ("TMPDIR", temp_dir.into())]);
        if let Some(root) = &self.server.approved.root {
            let root = root.dir.canonicalize().path_context("find", &root.dir)?;
            if !self.is_forbidden(&root) {
                self.grant_read_or_exec(&root);
            }
        }
        if let Some(installation) = self.server.locate_installation() {
            self.grant_read_or_exec(&installation.get_files_directory());
        }
        self.grant_artifacts()
    }

    fn grant_artifacts(&mut self) -> Result<()> {
        let directory = self.server.state_dir().join("artifacts");
        if self.has_permission(Permission::ArtifactWrite) {
            self.confinement.write(&directory);
        } else if self.has_permission(Permission::ArtifactRead) {
            self.confinement.read(&directory);
        } else {
            return Ok(());
        }
        durable::create_private_dir(&directory)?;
        self.env.push(("PROVIDERCTL_ARTIFACTS", directory.into()));
        Ok(())
    }

    fn grant_workspace(&mut self, project: &Workspace) {
        if !self.can_read_workspace() {
            return;
        }
        self.grant_read_or_exec(&project.root);
        let reads_credentials = self.has_permission(Permission::CredentialsRead);
        let mut scope = build_write_scope(project);
        // Gemini CLI and OpenCode read their environment from this file.
        scope.protected_patterns.extend((!reads_credentials).then(|| ".env".into()));
        let exclusions = Exclusions::scan(&scope);
        let package_dir = self.server.approved.root.as_ref().map(|root| &root.dir);
        let package_dir = package_dir.and_then(|directory| directory.canonicalize().ok());
        let hidden_files = HiddenFiles {
            root: scope.root.clone(),
            hides_repositories: !is_granted(self.permissions, Permission::GitRead),
            credentials: (!reads_credentials)
                .then(|| exclusions.classify_credentials(&project.root, &self.home)),
            package_dir,
        };
        self.hide_files(hidden_files, exclusions.nested_repositories);
        if self.has_permission(Permission::WorkspaceWrite) {
            // The read-only mounts also stop `chmod`, which the scope does not cover.
            exclusions.protected_paths.iter().for_each(|path| self.protect_path(path.clone()));
            scope.protected_paths.extend(exclusions.protected_paths);
            self.confinement.write_within(scope);
            self.has_exclusions = true;
        }
    }

    /// Masks those of `hidden_files` that exist, and filters files that are created later when they
    /// are opened.
    fn hide_files(&mut self, hidden_files: HiddenFiles, nested_repositories: Vec<PathBuf>) {
        let credentials = hidden_files.credentials.iter().flat_map(|files| &files.untracked);
        for file in credentials.filter(|file| !hidden_files.is_packaged(file)) {
            self.hide_path(file.clone());
        }
        if hidden_files.hides_repositories {
            nested_repositories.into_iter().for_each(|path| self.hide_path(path));
        }
        if hidden_files.hides_repositories || hidden_files.credentials.is_some() {
            let root = hidden_files.root.clone();
            self.confinement.read_within(ReadScope { root, filter: Arc::new(hidden_files) });
        }
    }

    fn grant_git(&mut self, project: &Path) {
        let Some(Repository { entry, git_directory }) = Repository::discover(project, &self.home)
        else {
            return;
        };
        let is_in_workspace = entry.starts_with(project);
        let can_write = self.has_permission(Permission::GitWrite);
        if !can_write && !self.has_permission(Permission::GitRead) {
            if is_in_workspace && self.can_read_workspace() {
                self.hide_path(entry);
            }
            return;
        }
        if entry.is_file() && !entry.is_symlink() {
            self.confinement.read(&entry);
        }
        if is_in_workspace
            && self.has_permission(Permission::WorkspaceWrite)
            && !(can_write && git_directory.as_ref() == Some(&entry))
        {
            self.protect_path(entry);
        }
        let Some(git_directory) =
            git_directory.filter(|git_directory| !self.is_forbidden(git_directory))
        else {
            return;
        };
        if can_write {
            self.confinement.write(&git_directory);
            // The user's unconfined `git` runs the commands in these paths.
            ["hooks", "config"]
                .into_iter()
                .for_each(|name| self.protect_path(git_directory.join(name)));
        } else {
            self.confinement.read(git_directory);
        }
    }

    fn hide_path(&mut self, path: PathBuf) {
        self.confinement.hide(path);
        self.has_exclusions = true;
    }

    fn protect_path(&mut self, path: PathBuf) {
        self.confinement.protect(path);
        self.has_exclusions = true;
    }

    /// Falls back to Landlock if mounts are unavailable and the confinement does not need them.
    /// Otherwise the start itself fails on a system that cannot enforce the confinement.
    fn select_isolation(&mut self) {
        let needs_mounts = self.has_exclusions || self.server.has_allowed_hosts();
        if !needs_mounts && sandbox::probe_support().level == Some(IsolationLevel::Paths) {
            self.confinement.level(IsolationLevel::Paths).deny_metadata_by_path();
        }
    }
}

/// Returns a per-process directory in `parent`, and removes those of exited processes. No
/// providerctl process outlives the server, so the next start removes them.
fn prepare_temp_dir(parent: &Path) -> Result<PathBuf> {
    for directory in durable::list_dir(parent)? {
        let owner = directory.file_name().and_then(|name| name.to_str()?.parse().ok());
        if owner.is_some_and(|owner| !is_process_running(owner)) {
            // A concurrent launch may be removing it too.
            let _ = fs::remove_dir_all(&directory);
        }
    }
    Ok(parent.join(std::process::id().to_string()))
}
