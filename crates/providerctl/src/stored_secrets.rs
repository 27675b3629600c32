//! Finds the secrets that are stored on this machine but unset in the environment.

use std::{collections::BTreeSet, env};

use mcp::SecretCommands;
use workspace::Machine;

use crate::sys::keyring::Keyring;

/// Returns the `names` that are unset but exist in `[secrets]` or the keyring. Reads no value.
pub(crate) fn find_stored_secrets(machine: &Machine, mut names: BTreeSet<&str>) -> Vec<String> {
    names.retain(|name| env::var_os(name).is_none_or(|value| value.is_empty()));
    if names.is_empty() {
        return Vec::new();
    }
    // Both sources are optional, and `mcp check` reports a source that fails.
    let (commands, keyring) = (SecretCommands::load(machine).ok(), Keyring::open().ok());
    names.retain(|name| {
        commands.as_ref().is_some_and(|commands| commands.has_secret(name))
            || keyring.as_ref().is_some_and(|keyring| keyring.has_secret(name).unwrap_or(false))
    });
    names.into_iter().map(str::to_owned).collect()
}
