//! Stores the registered third-party providers, each with a private copy of its executable.

mod json;
pub mod layouts;
pub(crate) mod release;
pub(crate) mod unverified;

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use package::{Name, PublicKey};
use protocol::{Digest, ProviderInfo, TargetScope};
use providerctl_fs::durable;
use serde::{Deserialize, Serialize};
use workspace::Dirs;

use crate::process::{
    access_policy::{AccessPolicy, StateFileMatcher},
    client::{Client, get_profile},
    command::ProviderCommand,
    grant::{self, Grant},
};

pub(crate) const FORMAT_VERSION: u32 = 1;
const REGISTRATION_FILE: &str = "registration.json";

/// A provider that the user has registered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RegisteredProvider {
    pub(crate) version: u32,
    /// The provider's id, as in its `provider-info`.
    pub id: Name,
    /// The harness that the provider configures.
    pub harness: Name,
    /// The digest of the executable.
    pub digest: Digest,
    /// The key that signed the release, unless the user pinned the digest.
    pub signer: Option<PublicKey>,
    /// The timeout of an apply, in seconds.
    #[serde(rename = "timeout")]
    pub timeout_seconds: u64,
    /// The names in a target's root that the user has declared as the provider's state files.
    #[serde(rename = "records")]
    pub state_files: Vec<String>,
    /// The executable's reply to `provider-info`.
    pub info: ProviderInfo,
}

impl RegisteredProvider {
    /// Loads the provider `id`, if it is registered.
    pub fn find(dirs: &Dirs, id: &Name) -> Result<Option<Self>> {
        let path = dirs.get_provider_dir(id.as_str()).join(REGISTRATION_FILE);
        if !path.exists() {
            return Ok(None);
        }
        let hint = format!("run `providerctl provider remove {id}` and register it again");
        let provider: Self = json::read(&path).map_err(|error| error.hint(&hint))?;
        if provider.version != FORMAT_VERSION {
            let message = format!("`{}` was written by a newer providerctl", path.display());
            return Err(Error::new_invalid(message).hint(hint));
        }
        Ok(Some(provider))
    }

    /// Loads the provider `id`, or fails if it is not registered.
    pub fn load(dirs: &Dirs, id: &Name) -> Result<Self> {
        Self::find(dirs, id)?.ok_or_else(|| create_not_found_error(dirs, id))
    }

    /// Loads every registered provider, sorted by id.
    pub fn load_all(dirs: &Dirs) -> Result<Vec<Self>> {
        list_ids(dirs)?.iter().map(|id| Self::load(dirs, id)).collect()
    }

    /// Unregisters the provider `id`, but keeps its release history.
    pub fn remove(dirs: &Dirs, id: &Name) -> Result<()> {
        let directory = dirs.get_provider_dir(id.as_str());
        if !directory.join(REGISTRATION_FILE).exists() {
            return Err(create_not_found_error(dirs, id));
        }
        durable::remove_file(&directory.join(REGISTRATION_FILE))?;
        durable::remove_file(&grant::get_grant_path(dirs, id.as_str()))?;
        remove_executables(&directory, None)
    }

    /// Returns the path of the private copy of the executable.
    pub fn get_executable_path(&self, dirs: &Dirs) -> PathBuf {
        dirs.get_provider_dir(self.id.as_str()).join("bin").join(self.digest.to_hex())
    }

    /// Saves the registration, replacing any other release, and moves `copy` into the registry.
    pub(crate) fn save(&self, dirs: &Dirs, copy: &Path) -> Result<()> {
        let (directory, executable) =
            (dirs.get_provider_dir(self.id.as_str()), self.get_executable_path(dirs));
        durable::create_private_dir(&directory.join("bin"))?;
        fs::rename(copy, &executable).path_context("write", &executable)?;
        durable::fsync(&directory.join("bin"))?;
        json::write(&directory.join(REGISTRATION_FILE), self)?;
        remove_executables(&directory, Some(&executable))
    }

    /// Returns the path of the private copy of the executable, after verifying its digest.
    pub(crate) fn verify_executable(&self, dirs: &Dirs) -> Result<PathBuf> {
        let path = self.get_executable_path(dirs);
        let (digest, _) =
            File::open(&path).and_then(Digest::from_reader).path_context("read", &path)?;
        if digest != self.digest {
            let message =
                format!("the copy of provider `{}` has changed since it was admitted", self.id);
            let hint = "register it again with `providerctl provider add`";
            return Err(Error::new(ErrorKind::Refused, message).hint(hint));
        }
        Ok(path)
    }

    /// Creates a client for `target`, which must be the real path of an existing directory.
    pub fn create_client<'a>(
        &self,
        dirs: &Dirs,
        target: &Path,
        scope: Option<TargetScope>,
    ) -> Result<Client<'a>> {
        let (id, timeout) = (self.id.as_str(), Duration::from_secs(self.timeout_seconds));
        let executable = self.verify_executable(dirs)?;
        Ok(Client {
            program: ProviderCommand::new_registered(
                id,
                &executable,
                timeout,
                Grant::load(dirs, id),
            ),
            info: self.info.clone(),
            release_digest: self.digest,
            target: target.to_owned(),
            scope,
            access_policy: Some(AccessPolicy::new(
                target,
                get_profile(&self.info, scope)?,
                StateFileMatcher::new(id, &self.state_files),
            )),
        })
    }
}

fn list_ids(dirs: &Dirs) -> Result<Vec<Name>> {
    let directories = durable::list_dir(&dirs.providers_dir())?
        .into_iter()
        .filter(|path| path.join(REGISTRATION_FILE).exists());
    let mut ids: Vec<_> =
        directories.filter_map(|path| Name::new(path.file_name()?.to_str()?).ok()).collect();
    ids.sort();
    Ok(ids)
}

fn remove_executables(directory: &Path, except: Option<&Path>) -> Result<()> {
    let copies = durable::list_dir(&directory.join("bin"))?;
    copies
        .iter()
        .filter(|path| Some(path.as_path()) != except)
        .try_for_each(|path| durable::remove_file(path))
}

fn create_not_found_error(dirs: &Dirs, id: &Name) -> Error {
    Error::new(ErrorKind::NotFound, format!("no provider named `{id}` is registered"))
        .with_suggestion(id.as_str(), list_ids(dirs).unwrap_or_default())
        .hint("register it with `providerctl provider add PATH --digest sha256:HEX`, or `--release FILE`")
}
