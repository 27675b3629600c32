//! Stores the public keys that the user trusts or has revoked.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    path::PathBuf,
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use package::{Name, PublicKey};
use providerctl_fs::durable;
use serde::{Deserialize, Serialize};

use crate::{machine::Dirs, toml_file::TomlFile};

const VERSION: u32 = 1;

/// The trust status of a key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyStatus {
    /// The key is trusted under this name.
    Trusted(Name),
    /// The key is revoked.
    Revoked,
    /// The key is neither trusted nor revoked.
    Unknown,
}

/// The user's `trust.toml`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrustStore {
    version: u32,
    #[serde(default)]
    revoked: BTreeSet<PublicKey>,
    /// Keys by name. A revoked key keeps its name until the name is reassigned.
    #[serde(default)]
    keys: BTreeMap<Name, PublicKey>,
}

impl TrustStore {
    /// Returns the path of `trust.toml`.
    pub fn get_path(dirs: &Dirs) -> PathBuf {
        dirs.config.join("trust.toml")
    }

    /// Reads `trust.toml`. A missing file yields an empty store.
    pub fn load(dirs: &Dirs) -> Result<Self> {
        let Some(file) = TomlFile::read(&Self::get_path(dirs))? else {
            return Ok(Self { version: VERSION, revoked: BTreeSet::new(), keys: BTreeMap::new() });
        };
        let trust: Self = file.parse()?;
        file.check_version(trust.version, VERSION)?;
        Ok(trust)
    }

    /// Applies `change` to the file, under a lock so that no concurrent writer loses a revocation.
    pub fn edit<T>(dirs: &Dirs, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        durable::create_private_dir(&dirs.config)?;
        let lock = File::open(&dirs.config).path_context("open", &dirs.config)?;
        lock.lock().path_context("lock", &dirs.config)?;
        let mut trust = Self::load(dirs)?;
        let outcome = change(&mut trust)?;
        let path = Self::get_path(dirs);
        let text = toml_edit::ser::to_string_pretty(&trust).map_err(std::io::Error::other);
        // The file may be a symlink into a dotfiles repository.
        let real_path =
            durable::ignore_not_found(path.canonicalize()).path_context("resolve", &path)?;
        durable::replace_private_file(
            real_path.as_ref().unwrap_or(&path),
            text.path_context("write", &path)?.as_bytes(),
        )?;
        Ok(outcome)
    }

    /// Returns the trust status of `key`.
    pub fn get_key_status(&self, key: &PublicKey) -> KeyStatus {
        if self.revoked.contains(key) {
            return KeyStatus::Revoked;
        }
        self.find_name(key).cloned().map_or(KeyStatus::Unknown, KeyStatus::Trusted)
    }

    /// Returns the name that the user assigned to `key`, even if it has since been revoked.
    pub fn find_name(&self, key: &PublicKey) -> Option<&Name> {
        self.keys.iter().find(|(_, existing)| *existing == key).map(|(name, _)| name)
    }

    /// Lists every trusted key in name order, and then every revoked key.
    pub fn list_keys(&self) -> impl Iterator<Item = (&PublicKey, KeyStatus)> {
        let trusted_keys = (self.keys.iter())
            .filter(|(_, key)| !self.revoked.contains(key))
            .map(|(name, key)| (key, KeyStatus::Trusted(name.clone())));
        trusted_keys.chain(self.revoked.iter().map(|key| (key, KeyStatus::Revoked)))
    }

    /// Trusts `key`. It replaces a key of the same name only if the old key is revoked.
    pub fn add(&mut self, name: Name, key: PublicKey) -> Result<()> {
        let refuse_key =
            |message: String, hint: String| Err(Error::new(ErrorKind::Refused, message).hint(hint));
        match (self.get_key_status(&key), self.keys.get(&name)) {
            (KeyStatus::Revoked, _) => refuse_key(
                format!("the key `{key}` has been revoked"),
                format!("to undo the revocation, first run `providerctl trust remove {key}`"),
            ),
            (KeyStatus::Trusted(existing), _) if existing != name => refuse_key(
                format!("the key is already trusted as `{existing}`"),
                format!("to rename it, first run `providerctl trust remove {existing}`"),
            ),
            (KeyStatus::Unknown, Some(old)) if !self.revoked.contains(old) => refuse_key(
                format!("`{name}` already names another key, `{old}`"),
                format!("choose another name, or first run `providerctl trust revoke {name}`"),
            ),
            _ => {
                self.keys.insert(name, key);
                Ok(())
            }
        }
    }

    /// Revokes a key, given by its name or in full, and returns it.
    pub fn revoke(&mut self, name_or_key: &str) -> Result<PublicKey> {
        let key = self.find(name_or_key)?;
        self.revoked.insert(key);
        Ok(key)
    }

    /// Removes a key, given by its name or in full, and returns it. Its status becomes unknown.
    pub fn remove(&mut self, name_or_key: &str) -> Result<PublicKey> {
        let key = self.find(name_or_key)?;
        self.keys.retain(|_, existing| *existing != key);
        self.revoked.remove(&key);
        Ok(key)
    }

    fn find(&self, name_or_key: &str) -> Result<PublicKey> {
        let key = self.keys.get(name_or_key).copied().or_else(|| name_or_key.parse().ok());
        key.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("no trusted key is named `{name_or_key}`"))
                .with_suggestion(name_or_key, self.keys.keys())
                .hint("`providerctl trust list` shows the names")
        })
    }
}
