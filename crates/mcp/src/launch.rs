//! Starts an approved local server as a process.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::PathBuf,
    process::Command,
};

use diagnostics::{Error, ErrorKind, Result};
use providerctl_fs::durable;
use sandbox::{Confinement, IsolationLevel};

use crate::{
    Caller, McpServer, Values, local_command::LocalCommand, sandbox_builder::SandboxBuilder,
};

/// A server that is ready to start.
pub struct Launch<'a> {
    program: PathBuf,
    args: Vec<OsString>,
    env: BTreeMap<OsString, OsString>,
    dir: PathBuf,
    confinement: Option<Confinement>,
    server: &'a McpServer<'a>,
    values: &'a Values,
}

impl McpServer<'_> {
    /// Verifies the server against its approval, finds its program and creates its directories.
    pub fn prepare_launch<'v>(&'v self, caller: &Caller, values: &'v Values) -> Result<Launch<'v>> {
        self.build_launch(caller, values).map_err(|error| values.redact_error(error))
    }

    fn build_launch<'v>(&'v self, caller: &Caller, values: &'v Values) -> Result<Launch<'v>> {
        let Some(local_command) = LocalCommand::expand(self, caller, values) else {
            let message = format!("server `{}` is remote, so there is nothing to start", self.name);
            return Err(Error::new_invalid(message).hint("test it with `providerctl mcp check`"));
        };
        let home = &self.workspace.machine.dirs.home;
        self.approved.root.iter().try_for_each(|root| crate::root::verify_root(root, home))?;
        self.get_data_dir(caller).iter().try_for_each(|dir| durable::create_private_dir(dir))?;
        let installation = self.prepare_installation(caller)?;
        let mut argv: Vec<OsString> =
            match (&self.approved.server.options.launch.package, &installation) {
                (Some(package), Some(installation)) => {
                    installation.find_program(package)?.into_iter().map(Into::into).collect()
                }
                (Some(_), None) => {
                    let message = format!("the lockfile does not pin server `{}`", self.name);
                    return Err(
                        Error::new(ErrorKind::NotFound, message).hint("run `providerctl apply`")
                    );
                }
                (None, installation) => {
                    installation
                        .iter()
                        .try_for_each(|installation| self.copy_root(installation))?;
                    vec![local_command.command.clone()]
                }
            };
        argv.extend_from_slice(&local_command.args);
        let (command, args) = (argv.remove(0), argv);
        let search = local_command.to_program_search(caller);
        let (program, confinement, mut env) = match self.confinement() {
            None => (search.find_program(&command)?, None, self.list_inherited_variables(caller)),
            Some(permissions) => {
                let mut program = search.resolve_program(&command)?;
                let (confinement, env) = SandboxBuilder::new(self, permissions, caller).build(
                    &program,
                    &args,
                    &local_command.dir,
                )?;
                let env = env.into_iter().map(|(name, value)| (name.into(), value)).collect();
                (program.executables.swap_remove(0), Some(confinement), env)
            }
        };
        env.extend(local_command.env);
        // As under `npx` and `uvx`, the server finds the programs of its dependencies.
        if let (Some(installation), Some(path)) = (installation, env.get_mut(OsStr::new("PATH"))) {
            let directories =
                installation.list_program_directories().chain(std::env::split_paths(path));
            *path = std::env::join_paths(directories).unwrap_or_else(|_| path.clone());
        }
        Ok(Launch { program, args, env, dir: local_command.dir, confinement, server: self, values })
    }

    /// Returns `true` if the server has a non-empty `hosts` allowlist.
    pub(crate) fn has_allowed_hosts(&self) -> bool {
        self.hosts().is_some_and(|rules| !rules.is_empty())
    }

    /// Creates the error for a system that lacks the isolation level `missing`, for `reason`.
    fn create_confinement_error(&self, missing: IsolationLevel, reason: &sandbox::Error) -> Error {
        let message = format!("cannot confine server `{}`: {reason}", self.name);
        let mut error = Error::new(ErrorKind::Refused, message);
        if self.has_allowed_hosts() {
            error = error.hint("`hosts` needs Linux with unprivileged user namespaces");
        }
        if missing == IsolationLevel::Subpaths {
            error = error
                .hint("allow unprivileged user namespaces; on Ubuntu, give providerctl an AppArmor profile with `userns`")
                .hint("without user namespaces, a server cannot have `workspace.write` or `git.write`, and `workspace.read` needs `git.read` and `credentials.read`");
        }
        error.hint(
            "to run it unconfined, define it under `[mcp]` in the manifest, without `permissions` and `hosts`",
        )
    }
}

impl Launch<'_> {
    /// Fails if this system cannot enforce the confinement, as [`exec`](Self::exec) would.
    pub fn check_support(&self) -> Result<()> {
        let Some(confinement) = &self.confinement else { return Ok(()) };
        match sandbox::probe_support().error {
            Some(ref error @ sandbox::Error::Unavailable { missing, .. })
                if missing <= confinement.get_level() =>
            {
                Err(self.server.create_confinement_error(missing, error))
            }
            _ => Ok(()),
        }
    }

    /// Replaces this process with the server, and so returns only if that fails.
    ///
    /// A confined server can only be started by a process with a single thread.
    pub fn exec(self) -> Error {
        let cause = match &self.confinement {
            None => {
                let mut command = Command::new(&self.program);
                command.args(&self.args).env_clear().envs(&self.env).current_dir(&self.dir);
                sandbox::process::replace_process(&mut command).to_string()
            }
            Some(confinement) => {
                let mut command = sandbox::Command::new(&self.program);
                for (name, value) in &self.env {
                    command.env(name, value);
                }
                let error = command.args(&self.args).current_dir(&self.dir).exec(confinement);
                if let sandbox::Error::Unavailable { missing, .. } = error {
                    return self.server.create_confinement_error(missing, &error);
                }
                error.to_string()
            }
        };
        let message = format!(
            "cannot start `{}` in `{}`: {cause}",
            self.program.display(),
            self.dir.display()
        );
        self.values.redact_error(Error::new(ErrorKind::Io, message))
    }
}
