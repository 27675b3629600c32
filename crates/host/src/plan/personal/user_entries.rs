//! Finds the user's own entries in a config file. If that file had a personal entry, git would
//! ignore them too, and a pull that adds the file would overwrite them.

use std::{cell::RefCell, collections::BTreeSet};

use diagnostics::Result;
use foldhash::HashMap;
use package::WorkTrees;
use protocol::{RelPath, delta::Slot};
use workspace::{Ledger, OutputKey};

use super::git_exclude::load_user_rules;
use crate::{
    plan::lockfile::CurrentLockfile,
    target::{
        context::{TargetContext, TargetId, TargetSet},
        reader::ResolvedPath,
    },
};

/// The key that OpenCode and Kilo add to each config file that they load.
const SCHEMA_KEY: &str = "$schema";

/// The records of the managed entries.
pub(in crate::plan) struct UserEntryFinder<'a> {
    targets: &'a TargetSet,
    ledger: &'a Ledger,
    lockfiles: [&'a CurrentLockfile; 2],
    /// The result for each file that was read.
    results: RefCell<HashMap<(TargetId, RelPath), bool>>,
}

impl<'a> UserEntryFinder<'a> {
    pub(in crate::plan) fn new(
        targets: &'a TargetSet,
        ledger: &'a Ledger,
        lockfiles: [&'a CurrentLockfile; 2],
    ) -> Self {
        Self { targets, ledger, lockfiles, results: RefCell::default() }
    }

    /// Returns `true` if `file`, which would get the entry `key`, has unmanaged entries and no rule
    /// of the user ignores it.
    pub(super) fn has_visible_entries(
        &self,
        (id, key): (TargetId, &OutputKey),
        file: &ResolvedPath,
        work_trees: &WorkTrees,
    ) -> Result<bool> {
        let context = &self.targets[id];
        let is_local_file = context.target.harness.as_str() == harness::CLAUDE_LOCAL;
        if is_local_file || file.stat.is_none() || self.is_unchanged(context, key, file) {
            return Ok(false);
        }
        if let Some(result) = self.results.borrow().get(&(id, key.path.clone())) {
            return Ok(*result);
        }
        let result = self.has_unmanaged_entries(context, &key.path)?
            && (work_trees.find_innermost(&file.real)).is_some_and(|work_tree| {
                !load_user_rules(&work_tree).is_ignored(&file.real, false)
            });
        self.results.borrow_mut().insert((id, key.path.clone()), result);
        Ok(result)
    }

    /// Returns `true` if providerctl created `file`, and it is unchanged since a plan that allowed
    /// the entry `key`.
    fn is_unchanged(&self, context: &TargetContext, key: &OutputKey, file: &ResolvedPath) -> bool {
        self.ledger.get_target(&context.target).is_some_and(|ledger| {
            let state = ledger.shared.get(&key.path);
            ledger.outputs.contains_key(key)
                && state.is_some_and(|state| state.created && state.cached_stat == file.stat)
        })
    }

    fn has_unmanaged_entries(&self, context: &TargetContext, path: &RelPath) -> Result<bool> {
        let target_ledger = self.ledger.get_target(&context.target);
        let mut keys: Vec<_> =
            target_ledger.iter().flat_map(|ledger| ledger.outputs.keys()).collect();
        for lockfile in self.lockfiles {
            let outputs =
                lockfile.list_outputs(self.targets)?.into_iter().map(|(_, output)| output);
            keys.extend(
                outputs
                    .filter(|output| output.writer == context.target.harness)
                    .map(|output| &output.key),
            );
        }
        let schema_slot = Slot::Key(vec![SCHEMA_KEY.into()]);
        let slots = keys.into_iter().filter(|key| key.path == *path).flat_map(|key| &key.slot);
        let slots: BTreeSet<_> = slots.chain([&schema_slot]).collect();
        // The comparison reports a file that cannot be read.
        let file = (context.layout.find_shared_file(context.scope, path))
            .and_then(|(syntax, _)| context.reader.read_shared_file(path, syntax).ok());
        Ok(file.is_some_and(|file| file.document.has_other_entries(&slots) == Ok(true)))
    }
}
