//! Reads each harness's config entry for each server, which determines its secret sources.

use std::{collections::BTreeMap, sync::Arc};

use diagnostics::{Diagnostic, Error, ErrorKind, Result, join_truncated};
use harness::LAUNCHER;
use mcp::{Caller, McpServer, Secrets, Values};
use package::{Kind, Name};
use serde_json::Value;
use workspace::{Approvals, Workspace};

use crate::target::context::TargetSet;

const MAX_LISTED_HARNESSES: usize = 3;

/// The entries that the harnesses' configs have for a workspace's servers, by server name.
#[derive(Default)]
pub struct ConfigEntries(BTreeMap<Name, Vec<ConfigEntry>>);

struct ConfigEntry {
    harnesses: Arc<[Name]>,
    value: Value,
}

impl ConfigEntries {
    /// Reads the installed entries of `workspace` from disk.
    pub fn read(workspace: &Workspace) -> Result<Self> {
        let ledger = workspace.load_ledger()?;
        let writers = ledger.targets.iter().map(|target_ledger| &target_ledger.target.harness);
        let targets = TargetSet::new(workspace, writers, Approvals::load(workspace)?.links)?;
        let mut entries = Self::default();
        for target_ledger in &ledger.targets {
            let Some(context) = targets.find_by_target(&target_ledger.target) else { continue };
            let mut files = BTreeMap::<_, Vec<_>>::new();
            for (key, output) in
                target_ledger.outputs.iter().filter(|(_, output)| output.owner.kind == Kind::Mcp)
            {
                files.entry(&key.path).or_default().extend(key.slot.as_ref().zip(Some(output)));
            }
            for (path, slots) in files {
                let Some((syntax, _)) = context.layout.find_shared_file(context.scope, path) else {
                    continue;
                };
                let document = context.reader.read_shared_file(path, syntax)?.document;
                for (slot, output) in slots {
                    // A server also owns the rules of its tool filter, which are strings.
                    let value = document.get_value(slot).ok().flatten().filter(Value::is_object);
                    let entry =
                        value.map(|value| ConfigEntry { harnesses: output.readers.clone(), value });
                    entries.0.entry(output.owner.name.clone()).or_default().extend(entry);
                }
            }
        }
        Ok(entries)
    }

    /// Lists the servers that some harness starts through `providerctl mcp run`.
    pub(crate) fn list_launched_servers(&self) -> impl Iterator<Item = &Name> {
        let launched_servers =
            self.0.iter().filter(|(_, entries)| entries.iter().any(ConfigEntry::calls_launcher));
        launched_servers.map(|(name, _)| name)
    }

    /// Formats the harnesses whose entry for `server` satisfies `predicate`, if there are any.
    fn format_harnesses(
        &self,
        server: &Name,
        predicate: impl Fn(&ConfigEntry) -> bool,
    ) -> Option<String> {
        let entries = self.0.get(server)?.iter().filter(|entry| predicate(entry));
        let names =
            join_truncated(entries.flat_map(|entry| entry.harnesses.iter()), MAX_LISTED_HARNESSES);
        (!names.is_empty()).then_some(names)
    }
}

impl ConfigEntry {
    fn calls_launcher(&self) -> bool {
        // Some harnesses store the command and its arguments as one list.
        self.value["command"] == LAUNCHER || self.value["command"][0] == LAUNCHER
    }
}

impl ConfigEntries {
    /// Resolves the server's variables from the sources that every harness has.
    ///
    /// Only `mcp run` reads the keyring, so a server that a harness starts directly cannot use it.
    pub fn resolve_as_harness(
        &self,
        server: &McpServer<'_>,
        caller: &Caller,
        read_keyring: impl FnOnce(&[&str]) -> Result<Secrets>,
    ) -> Result<Values> {
        let direct_harnesses = self.format_harnesses(&server.name, |entry| !entry.calls_launcher());
        let reason = direct_harnesses.map(|harnesses| {
            let access = if server.is_remote() { "connected to" } else { "started" };
            format!(
                "the server is {access} directly by {harnesses} until `providerctl apply` finds the secret in it"
            )
        });
        let values = server.resolve_values(caller, |names| match reason {
            Some(reason) => Err(Error::new(ErrorKind::NotFound, reason)),
            None => read_keyring(names),
        })?;
        let problems = values.secrets().filter_map(|(name, value)| {
            self.check_substitution(server, name, value.as_encoded_bytes())
        });
        Error::check_problems(ErrorKind::Invalid, problems.collect())?;
        Ok(values)
    }

    /// Reports a `value` that corrupts a config in which `{env:name}` is substituted before
    /// parsing.
    fn check_substitution(
        &self,
        server: &McpServer<'_>,
        name: &str,
        value: &[u8],
    ) -> Option<Diagnostic> {
        value.iter().find(|byte| matches!(byte, b'"' | b'\\') || byte.is_ascii_control())?;
        let reference = format!("{{env:{name}}}");
        let harnesses = self
            .format_harnesses(&server.name, |entry| entry.value.to_string().contains(&reference))?;
        let message = format!(
            "the secret `{name}` has a quote, backslash or control character, which breaks the config of {harnesses}"
        );
        let hint =
            "run `providerctl apply`; a server with `oauth` needs a secret without such characters";
        Some(Diagnostic::error(message).hint(hint))
    }
}
