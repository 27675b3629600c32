//! Finds a source for each secret of a new server, and offers the keyring on a terminal.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::{Diagnostic, ErrorKind, Result};
use mcp::{Caller, SecretCommands};
use package::{Name, Piece, Template, secret::Variables};
use serde_json::{Map, Value};
use workspace::Workspace;

use crate::{
    context::Context,
    sys::keyring::Keyring,
    ui::{BOLD, prompt_without_echo},
};

/// The settings that decide whether the keyring is offered.
pub(crate) struct SecretOffer<'a> {
    pub(crate) context: &'a Context,
    pub(crate) caller: &'a Caller,
    /// `true` if `--yes` approves every prompt.
    pub(crate) is_approved: bool,
    pub(crate) uses_keyring: bool,
}

/// The secrets to store once the plan is applied, and the variables that have no source.
#[derive(Default)]
pub(crate) struct PendingSecrets {
    keyring: Option<Keyring>,
    accepted_secrets: BTreeMap<String, String>,
    unset_names: BTreeSet<String>,
    /// The variables whose pasted value is neither stored nor exported.
    unstored_names: BTreeSet<String>,
}

impl SecretOffer<'_> {
    /// Finds the source of each variable that `servers` reference; `pasted_secrets` has the literal
    /// values that were removed from them. Sets `launcher` on each server that needs a source that
    /// only `mcp run` reads.
    pub(crate) fn collect_secrets(
        &self,
        workspace: &Workspace,
        servers: &mut BTreeMap<Name, Map<String, Value>>,
        pasted_secrets: &Variables,
    ) -> Result<PendingSecrets> {
        let mut names: BTreeSet<_> =
            servers.values().flat_map(|table| table.values().flat_map(list_references)).collect();
        names.retain(|name| {
            let exported_value = self.caller.get_var(name);
            exported_value.is_none()
                || pasted_secrets
                    .get_value(name)
                    .is_some_and(|value| exported_value != Some(value.as_ref()))
        });
        let mut pending_secrets = PendingSecrets::default();
        if names.is_empty() {
            return Ok(pending_secrets);
        }
        let commands = SecretCommands::load(&workspace.machine)?;
        // Without a keyring, each variable is reported as unset.
        let can_offer = self.uses_keyring && self.context.ui.is_interactive();
        pending_secrets.keyring = can_offer.then(Keyring::open).and_then(Result::ok);
        let stored_names = pending_secrets.keyring.as_ref().map(Keyring::list_names).transpose()?;
        for name in &names {
            let value = pasted_secrets.get_value(name);
            let is_stored = stored_names.as_ref().is_some_and(|stored| stored.contains(name));
            if commands.has_secret(name) || (is_stored && value.is_none()) {
                continue;
            }
            let answer =
                stored_names.as_ref().map(|_| self.prompt_for_secret(name, value, is_stored));
            let answer = answer.transpose()?.flatten();
            if value.is_some() && answer.is_none() {
                pending_secrets.unstored_names.insert(name.clone());
            }
            match answer {
                Some(value) => _ = pending_secrets.accepted_secrets.insert(name.clone(), value),
                None if is_stored => {}
                None => _ = pending_secrets.unset_names.insert(name.clone()),
            }
        }
        for table in servers.values_mut() {
            let is_read_by_launcher = |name: String| {
                names.contains(&name) && !pending_secrets.unset_names.contains(&name)
            };
            if table.values().flat_map(list_references).any(is_read_by_launcher) {
                table.insert("launcher".into(), true.into());
            }
        }
        Ok(pending_secrets)
    }

    /// Returns the value to store as `name`: `pasted_value` if the user confirms, or else the value
    /// from a prompt.
    fn prompt_for_secret(
        &self,
        name: &str,
        pasted_value: Option<&str>,
        is_stored: bool,
    ) -> Result<Option<String>> {
        let Some(value) = pasted_value else {
            if self.is_approved {
                return Ok(None);
            }
            let input = prompt_without_echo(&format!("{name}, for your keyring (empty to skip)"))?;
            return Ok(Some(input).filter(|text| !text.is_empty()));
        };
        // `undo` cannot restore a keyring item, so `--yes` does not replace one.
        let answer = match (is_stored, self.is_approved) {
            (false, true) => Ok(()),
            (false, false) => self.context.ui.confirm(&format!("Store {name} in your keyring?")),
            (true, _) => self.context.ui.confirm(&format!("Replace {name} in your keyring?")),
        };
        match answer {
            Ok(()) => Ok(Some(value.to_owned())),
            Err(error) if error.kind == ErrorKind::Cancelled => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl PendingSecrets {
    /// Removes the `servers` that would lose a pasted value. Returns pairs of server and variable.
    pub(crate) fn remove_incomplete_servers(
        &mut self,
        servers: &mut BTreeMap<Name, Map<String, Value>>,
    ) -> Vec<(Name, String)> {
        let (mut removed_servers, mut used_names) = (Vec::new(), BTreeSet::new());
        servers.retain(|server, table| {
            let names: Vec<_> = table.values().flat_map(list_references).collect();
            let unstored_name =
                names.iter().find(|name| self.unstored_names.contains(*name)).cloned();
            let is_complete = unstored_name.is_none();
            removed_servers.extend(unstored_name.map(|name| (server.clone(), name)));
            used_names.extend(names.into_iter().filter(|_| is_complete));
            is_complete
        });
        self.unset_names.retain(|name| used_names.contains(name));
        self.accepted_secrets.retain(|name, _| used_names.contains(name));
        removed_servers
    }

    /// Stores the accepted secrets, and warns about each variable without a source.
    pub(crate) fn store_secrets(self, context: &Context) -> Result<()> {
        for name in &self.unset_names {
            let message = format!("`{name}` is only a reference: its value is stored nowhere");
            let hint = format!("export `{name}` where the harness starts");
            context.ui.warn(&Diagnostic::warning(message).hint(hint));
        }
        let Some(keyring) = &self.keyring else { return Ok(()) };
        for (name, value) in &self.accepted_secrets {
            keyring.set_secret(name, value.as_bytes()).map_err(|error| {
                error.hint(format!("the server is added; run `providerctl secret set {name}`"))
            })?;
            context.ui.print_info(|buf| {
                buf.push("stored ").push_styled(BOLD, name).push_line(" in your keyring");
            });
        }
        Ok(())
    }
}

/// Lists the variables without a default that the strings in `value` reference.
fn list_references(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(list_references).collect(),
        Value::Object(members) => members.values().flat_map(list_references).collect(),
        Value::String(text) => {
            let pieces = Template::parse(text).unwrap_or_default().0.into_iter();
            let get_name = |piece| match piece {
                Piece::Variable(variable) if variable.default.is_none() => Some(variable.name),
                _ => None,
            };
            pieces.filter_map(get_name).collect()
        }
        _ => Vec::new(),
    }
}
