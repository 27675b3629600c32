//! Caches the values of installed hooks, of which the ledger and the lockfile have only digests.
//!
//! A plan needs the value to recognize an edit of a hook that is no longer desired.

use std::{collections::BTreeMap, path::PathBuf, sync::OnceLock};

use diagnostics::Result;
use harness::OutputContent;
use protocol::{
    Digest,
    delta::{DesiredValue, Slot},
};
use providerctl_fs::durable;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use workspace::{Ledger, Workspace};

use super::{get_hook_list, get_item_digest};
use crate::state::history::History;

/// The contents of `hooks.json` in the state directory. A corrupt file is treated as empty.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct HookCache {
    /// The JSON text of each hook.
    values: Vec<String>,
}

impl HookCache {
    /// Adds the value of `content`, if it is a hook.
    pub(crate) fn add(&mut self, content: Option<&OutputContent>) {
        if let Some(OutputContent::Entry { slot, value, .. }) = content
            && get_hook_list(slot).is_some()
        {
            self.values.push(value.clone());
        }
    }

    /// Stores these values, and retains the stored values that `ledger` refers to.
    pub(crate) fn store(mut self, workspace: &Workspace, ledger: &Ledger) -> Result<()> {
        if self.values.is_empty() {
            return Ok(());
        }
        let stored_cache = Self::load(workspace);
        let keys = ledger.targets.iter().flat_map(|target_ledger| target_ledger.outputs.keys());
        let applied_values =
            keys.filter_map(|key| stored_cache.get(&get_item_digest(key.slot.as_ref()?)?));
        self.values.extend(applied_values.map(Value::to_string));
        self.values.sort();
        self.values.dedup();
        let path = Self::get_path(workspace);
        durable::replace_unsynced(&path, &workspace::state_json::encode_json(self, &path)?)
    }

    fn load(workspace: &Workspace) -> BTreeMap<Digest, Value> {
        let cache: Self = workspace::state_json::read_json(&Self::get_path(workspace))
            .ok()
            .flatten()
            .unwrap_or_default();
        cache.parse_values()
    }

    fn parse_values(&self) -> BTreeMap<Digest, Value> {
        index_by_digest(self.values.iter().filter_map(|text| serde_json::from_str(text).ok()))
    }

    fn get_path(workspace: &Workspace) -> PathBuf {
        workspace.state_dir().join("hooks.json")
    }
}

/// Looks up hook values in the cache and then in the history. Each is read lazily, at most once.
pub(crate) struct HookValues<'a> {
    workspace: &'a Workspace,
    provided_values: BTreeMap<Digest, Value>,
    cached_values: OnceLock<BTreeMap<Digest, Value>>,
    history_values: OnceLock<BTreeMap<Digest, Value>>,
}

impl<'a> HookValues<'a> {
    pub(crate) fn new(workspace: &'a Workspace) -> Self {
        Self {
            workspace,
            provided_values: BTreeMap::new(),
            cached_values: OnceLock::new(),
            history_values: OnceLock::new(),
        }
    }

    /// Adds `values`, which are consulted before anything is read.
    pub(crate) fn with_values(self, values: &HookCache) -> Self {
        Self { provided_values: values.parse_values(), ..self }
    }

    /// Returns the value of the hook `slot`, if this machine has a record of it.
    pub(crate) fn get(&self, slot: &Slot) -> Option<Value> {
        let digest = get_item_digest(slot)?;
        if let Some(value) = self.provided_values.get(&digest) {
            return Some(value.clone());
        }
        let cached_value =
            self.cached_values.get_or_init(|| HookCache::load(self.workspace)).get(&digest);
        cached_value
            .or_else(|| self.history_values.get_or_init(|| self.read_history()).get(&digest))
            .cloned()
    }

    /// Reads the hooks that the generations wrote, skipping corrupt generations.
    fn read_history(&self) -> BTreeMap<Digest, Value> {
        let intents = History::open(self.workspace).load_intents_after(0).rev();
        let steps = intents
            .flat_map(|intent| intent.transaction.targets)
            .flat_map(|changes| changes.shared);
        let edits = steps.flat_map(|step| step.file.edits);
        let hooks = edits.filter(|edit| get_hook_list(&edit.slot).is_some());
        index_by_digest(hooks.filter_map(|edit| parse_item(&edit.desired)))
    }
}

/// Parses the value of the list item that `desired` describes.
pub(crate) fn parse_item(desired: &DesiredValue) -> Option<Value> {
    match desired {
        DesiredValue::Value(text) => serde_json::from_str(text).ok(),
        DesiredValue::Saved(fragment) => entry::parse_saved_value(fragment).ok(),
        DesiredValue::Absent(_) => None,
    }
}

fn index_by_digest(values: impl Iterator<Item = Value>) -> BTreeMap<Digest, Value> {
    values.map(|value| (entry::digest_value(&value), value)).collect()
}
