//! The desktop's keyring, through the Secret Service that GNOME, KDE and KeePassXC provide.

use std::{
    collections::{BTreeSet, HashMap},
    env,
    ffi::OsString,
    io,
    os::unix::ffi::OsStringExt,
    panic, thread,
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use mcp::Secrets;
use secret_service::{
    EncryptionType,
    blocking::{Item, SecretService},
};

/// Number of threads of a D-Bus connection: reactor, executor and one for blocking calls.
const DBUS_THREAD_COUNT: usize = 3;

const SERVICE: (&str, &str) = ("service", "providerctl");
const NAME_ATTRIBUTE: &str = "name";

/// Environment variables that locate the session bus; either is sufficient.
const BUS_VARIABLES: [&str; 2] = ["DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"];

pub(crate) struct Keyring(SecretService<'static>);

impl Keyring {
    /// Connects to the keyring. The process is multithreaded afterwards.
    pub(crate) fn open() -> Result<Self> {
        let create_unavailable_error = |cause: &str| {
            Error::new(ErrorKind::NotFound, format!("no keyring is available ({cause})"))
                .hint("start a Secret Service, such as GNOME Keyring, KWallet or KeePassXC")
                .hint("or pass secrets in the environment")
        };
        if BUS_VARIABLES.iter().all(|name| env::var_os(name).is_none_or(|value| value.is_empty())) {
            return Err(create_unavailable_error("no desktop session"));
        }
        // The D-Bus library panics if it cannot spawn its threads.
        check_thread_capacity(DBUS_THREAD_COUNT).path_context("start", "a keyring thread")?;
        SecretService::connect(EncryptionType::Dh)
            .map(Self)
            .map_err(|cause| create_unavailable_error(&cause.to_string()))
    }

    /// Returns the stored secrets for `names`, omitting missing ones.
    pub(crate) fn get_secrets(names: &[&str]) -> Result<Secrets> {
        let keyring = Self::open()?;
        let mut secrets = Secrets::new();
        for &name in names {
            if let Some(item) = keyring.find_items(build_attributes(name))?.first() {
                secrets.insert(
                    name.to_owned(),
                    OsString::from_vec(item.get_secret().map_err(to_error)?),
                );
            }
        }
        Ok(secrets)
    }

    pub(crate) fn set_secret(&self, name: &str, value: &[u8]) -> Result<()> {
        let collection = self.0.get_default_collection().map_err(to_error)?;
        if collection.is_locked().map_err(to_error)? {
            collection.unlock().map_err(to_error)?;
        }
        let label = format!("{name} (providerctl)");
        collection
            .create_item(&label, build_attributes(name), value, true, "text/plain")
            .map_err(to_error)?;
        Ok(())
    }

    pub(crate) fn list_names(&self) -> Result<BTreeSet<String>> {
        let items = self.find_items([SERVICE].into())?;
        items
            .iter()
            .filter_map(|item| {
                item.get_attributes()
                    .map_err(to_error)
                    .map(|mut map| map.remove(NAME_ATTRIBUTE))
                    .transpose()
            })
            .collect()
    }

    /// Returns `true` if the secret `name` exists. Does not unlock the keyring.
    pub(crate) fn has_secret(&self, name: &str) -> Result<bool> {
        let result = self.0.search_items(build_attributes(name)).map_err(to_error)?;
        Ok(!result.unlocked.is_empty() || !result.locked.is_empty())
    }

    /// Deletes the secret `name`, and returns `true` if it existed.
    pub(crate) fn remove_secret(&self, name: &str) -> Result<bool> {
        let items = self.find_items(build_attributes(name))?;
        items.iter().try_for_each(Item::delete).map_err(to_error)?;
        Ok(!items.is_empty())
    }

    /// Returns the items that match `attributes`. The desktop prompts to unlock locked items.
    fn find_items(&self, attributes: HashMap<&str, &str>) -> Result<Vec<Item<'_>>> {
        let result = self.0.search_items(attributes).map_err(to_error)?;
        if !result.locked.is_empty() {
            self.0.unlock_all(&result.locked.iter().collect::<Vec<_>>()).map_err(to_error)?;
        }
        Ok(result.unlocked.into_iter().chain(result.locked).collect())
    }
}

fn build_attributes(name: &str) -> HashMap<&str, &str> {
    [SERVICE, (NAME_ATTRIBUTE, name)].into()
}

fn to_error(cause: secret_service::Error) -> Error {
    match cause {
        secret_service::Error::Locked | secret_service::Error::Prompt => {
            Error::new(ErrorKind::Refused, "the keyring is locked").hint("unlock it, and try again")
        }
        secret_service::Error::NoResult => {
            Error::new(ErrorKind::NotFound, "the keyring has no default collection")
                .hint("create a collection in your desktop's password manager")
        }
        cause => Error::new(ErrorKind::Io, format!("the keyring failed: {cause}")),
    }
}

/// Fails unless `thread_count` more threads can run concurrently.
fn check_thread_capacity(thread_count: usize) -> io::Result<()> {
    if thread_count == 0 {
        return Ok(());
    }
    let thread = thread::Builder::new().spawn(move || check_thread_capacity(thread_count - 1))?;
    thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
}
