//! Runs the commands of `[secrets]` in the user's own manifest.

use std::{
    collections::BTreeMap,
    io::Read,
    path::PathBuf,
    process::{Command, Stdio},
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use workspace::{Machine, ManifestFile, SecretSource, TomlFile, Workspace};

use crate::{McpServer, Secrets};

/// Maximum size of a secret: half of the Linux limit for one environment variable.
pub const MAX_SECRET_BYTES: usize = 64 << 10;

/// The commands that print the user's secrets.
pub struct SecretCommands {
    sources: BTreeMap<String, SecretSource>,
    /// The manifest's directory. Commands run there, so that a project cannot supply their files.
    directory: PathBuf,
}

impl McpServer<'_> {
    /// Reads each of `names` from its command in `[secrets]`, or else with `read_keyring`.
    pub fn read_stored_secrets(
        &self,
        names: &[&str],
        read_keyring: impl FnOnce(&[&str]) -> Result<Secrets>,
    ) -> Result<Secrets> {
        let mut secrets = match SecretCommands::load(&self.workspace.machine) {
            Ok(commands) => commands.read_secrets(names)?,
            // An invalid manifest does not stop a server whose secrets are all in the keyring.
            Err(error) => {
                return read_keyring(names)
                    .ok()
                    .filter(|keyring_secrets| keyring_secrets.len() == names.len())
                    .ok_or(error);
            }
        };
        let remaining_names: Vec<_> =
            names.iter().copied().filter(|name| !secrets.contains_key(*name)).collect();
        if secrets.is_empty() {
            return read_keyring(names);
        }
        if !remaining_names.is_empty() {
            secrets.extend(read_keyring(&remaining_names).unwrap_or_default());
        }
        Ok(secrets)
    }
}

impl SecretCommands {
    /// Loads the commands from the user's manifest, which may not exist.
    pub fn load(machine: &Machine) -> Result<Self> {
        let user_workspace = Workspace::new_user(machine.clone());
        let manifest = user_workspace.read_manifest()?.map(ManifestFile::parse).transpose()?;
        let local_file = TomlFile::read(&user_workspace.local_manifest_path())?
            .map(ManifestFile::parse_local_manifest)
            .transpose()?;
        let sources =
            manifest.into_iter().chain(local_file).flat_map(|file| file.manifest.secrets).collect();
        Ok(Self { sources, directory: user_workspace.root.clone() })
    }

    /// Returns `true` if a command provides the secret `name`.
    pub fn has_secret(&self, name: &str) -> bool {
        self.sources.contains_key(name)
    }

    /// Runs the command of each of `names` that has one.
    fn read_secrets(&self, names: &[&str]) -> Result<Secrets> {
        let read_secret = |name: &&str| {
            let (program, args) = self.sources.get(*name)?.command.split_first()?;
            let value = self.run_command(name, program, args);
            Some(value.map(|value| ((*name).to_owned(), value.into())))
        };
        names.iter().filter_map(read_secret).collect()
    }

    fn run_command(&self, name: &str, program: &str, args: &[String]) -> Result<String> {
        let to_error = |cause: &str| {
            Error::new(
                ErrorKind::Invalid,
                format!("`{program}`, the command for `{name}`, {cause}"),
            )
        };
        // Standard input is reserved for the harness's messages to the server.
        let mut child = Command::new(program)
            .args(args)
            .current_dir(&self.directory)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|cause| to_error(&format!("cannot start: {cause}")))?;
        let mut output = Vec::new();
        let limit = MAX_SECRET_BYTES as u64 + 1;
        let read_result =
            child.stdout.take().map(|stdout| stdout.take(limit).read_to_end(&mut output));
        let status = child.wait().path_context("run", program)?;
        read_result.transpose().path_context("run", program)?;
        if output.len() > MAX_SECRET_BYTES {
            return Err(to_error("printed over 64 KiB"));
        }
        if !status.success() {
            return Err(to_error(&format!("failed with {status}")));
        }
        let text = String::from_utf8(output).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| to_error("printed invalid UTF-8 or a NUL byte"))?;
        match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            "" => Err(to_error("printed nothing")),
            secret => Ok(secret.to_owned()),
        }
    }
}
