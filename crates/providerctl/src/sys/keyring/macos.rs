//! The login keychain of macOS. Each secret is a generic password whose account is its name.

use std::{collections::BTreeSet, ffi::OsString, os::unix::ffi::OsStringExt, sync::Arc};

use apple_native_keyring_store::keychain::Store;
use diagnostics::{Error, ErrorKind, Result};
use keyring_core::{Entry, api::CredentialStoreApi};
use mcp::Secrets;

const SERVICE: &str = "providerctl";

pub(crate) struct Keyring(Arc<Store>);

impl Keyring {
    pub(crate) fn open() -> Result<Self> {
        Store::new().map(Self).map_err(to_error)
    }

    /// Returns the stored secrets for `names`, omitting missing ones.
    pub(crate) fn get_secrets(names: &[&str]) -> Result<Secrets> {
        let keyring = Self::open()?;
        let mut secrets = Secrets::new();
        for &name in names {
            if let Some(value) = ignore_missing_entry(keyring.build_entry(name)?.get_secret())? {
                secrets.insert(name.to_owned(), OsString::from_vec(value));
            }
        }
        Ok(secrets)
    }

    pub(crate) fn set_secret(&self, name: &str, value: &[u8]) -> Result<()> {
        self.build_entry(name)?.set_secret(value).map_err(to_error)
    }

    pub(crate) fn list_names(&self) -> Result<BTreeSet<String>> {
        let entries = self.0.search(&[("service", SERVICE)].into()).map_err(to_error)?;
        Ok(entries.iter().filter_map(Entry::get_specifiers).map(|(_, name)| name).collect())
    }

    /// Returns `true` if the secret `name` exists.
    pub(crate) fn has_secret(&self, name: &str) -> Result<bool> {
        Ok(self.list_names()?.contains(name))
    }

    /// Deletes the secret `name`, and returns `true` if it existed.
    pub(crate) fn remove_secret(&self, name: &str) -> Result<bool> {
        Ok(ignore_missing_entry(self.build_entry(name)?.delete_credential())?.is_some())
    }

    fn build_entry(&self, name: &str) -> Result<Entry> {
        self.0.build(SERVICE, name, None).map_err(to_error)
    }
}

fn ignore_missing_entry<T>(result: keyring_core::Result<T>) -> Result<Option<T>> {
    match result {
        Err(keyring_core::Error::NoEntry) => Ok(None),
        result => result.map(Some).map_err(to_error),
    }
}

fn to_error(cause: keyring_core::Error) -> Error {
    Error::new(ErrorKind::Io, format!("the keychain failed: {cause}"))
        .hint("unlock it with `security unlock-keychain`, or pass secrets in the environment")
}
