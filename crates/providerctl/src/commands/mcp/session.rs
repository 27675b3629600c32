//! The caller and the source of secrets with which an `mcp` command starts servers.

use std::{env, process::Command};

use diagnostics::{IoContext, Result};
use mcp::{Caller, McpServer, Secrets, Values};

use crate::{context::Context, sys::keyring::Keyring};

pub(super) struct Session<'a> {
    pub context: &'a Context,
    pub caller: Caller,
    pub uses_keyring: bool,
}

impl Session<'_> {
    pub(super) fn load_secrets(&self, server: &McpServer, names: &[&str]) -> Result<Secrets> {
        if !self.uses_keyring {
            return Ok(Secrets::new());
        }
        server.read_stored_secrets(names, Keyring::get_secrets)
    }

    /// Resolves the variables of `server` from the caller's environment and the stored secrets.
    pub(super) fn resolve_values(&self, server: &McpServer) -> Result<Values> {
        server.resolve_values(&self.caller, |names| self.load_secrets(server, names))
    }

    /// Builds the `mcp run` command for `server`, which reads secrets from its environment.
    pub(super) fn build_launcher(&self, server: &McpServer) -> Result<Command> {
        let mut command = Command::new(env::current_exe().path_context("find", "providerctl")?);
        command
            .args(["mcp", "run", "--no-keyring", "--standalone"])
            .args(self.context.options.global.then_some("--global"));
        command.arg(server.name.as_str());
        Ok(command)
    }
}
