//! Drops the ledger entries that no longer prove ownership after the lockfile was replaced.
//!
//! After a branch switch or a `git pull`, the ledger may list entries that the lockfile does not.
//! Such an entry is either an orphaned output, which must be removed, or user content on this
//! branch, which must be kept. Equal content does not distinguish the two.

use std::{collections::BTreeMap, io};

use entry::Document;
use foldhash::HashMap;
use harness::Scope;
use package::GitIndexes;
use protocol::{RelPath, delta::Slot};
use workspace::{
    AppliedEntry, ComponentId, Ledger, Lockfile, Manifest, OutputKey, SharedFileState, Workspace,
};

use super::find_entry_digest;
use crate::{
    state::{
        history::History,
        transaction::{Cause, TargetChanges},
    },
    target::context::{TargetContext, TargetSet},
};

/// Drops the entries of `ledger` that are stale, given `lockfile` and the manifest on disk.
pub(crate) fn drop_stale_entries(
    ledger: &mut Ledger,
    lockfile: &Lockfile,
    workspace: &Workspace,
    targets: &TargetSet,
) {
    if ledger.targets.is_empty() {
        return;
    }
    let manifest_file = workspace.read_manifest().ok().flatten();
    let manifest: Option<Manifest> = manifest_file.and_then(|file| file.parse().ok());
    let local_lockfile = workspace.load_local_lockfile().unwrap_or_default();
    let locked_outputs: HashMap<_, _> =
        (lockfile.components.values().chain(local_lockfile.components.values()).flatten())
            .map(|output| ((&output.writer, &output.key), output))
            .collect();
    let mut git_indexes = GitIndexes::default();
    for target_ledger in &mut ledger.targets {
        let Some(context) = targets.find_by_target(&target_ledger.target) else {
            continue;
        };
        let mut inspector = Inspector {
            workspace,
            context,
            shared_states: &target_ledger.shared,
            git_indexes: &mut git_indexes,
            staged_files: BTreeMap::new(),
            origins: None,
        };
        target_ledger.outputs.retain(|key, applied| {
            let locked_output = locked_outputs.get(&(&context.target.harness, key));
            if locked_output.is_none()
                && is_missing_from_lockfile(&applied.owner, lockfile, manifest.as_ref())
            {
                return true;
            }
            let entry_count = applied.entries.len();
            applied.entries.retain_mut(|entry| {
                let is_locked = locked_output.is_some_and(|output| {
                    entry.name.as_ref().is_none_or(|name| output.files.binary_search(name).is_ok())
                });
                entry.adopted |= is_locked && locked_output.is_some_and(|output| output.adopted);
                // A failed inspection proves no ownership.
                is_locked
                    || (inspector.is_orphaned(key, entry).unwrap_or(false)
                        && !inspector.is_imported(key, entry))
            });
            entry_count == 0 || !applied.entries.is_empty()
        });
        let outputs = &target_ledger.outputs;
        target_ledger.shared.retain(|path, _| outputs.keys().any(|key| key.path == *path));
    }
}

/// Returns `true` if `manifest` requests `owner` and `lockfile` lacks it, as after a deletion of
/// the lockfile.
fn is_missing_from_lockfile(
    owner: &ComponentId,
    lockfile: &Lockfile,
    manifest: Option<&Manifest>,
) -> bool {
    manifest.is_some_and(|manifest| match &owner.package {
        // Only the lockfile records which components come from a base.
        _ if !manifest.extends.is_empty() && lockfile.packages.is_empty() => true,
        Some(name) => manifest.packages.contains_key(name) && !lockfile.packages.contains_key(name),
        None => manifest.mcp.contains_key(&owner.name) && !lockfile.components.contains_key(owner),
    })
}

/// An inspector for the entries of one target that the lockfile does not list.
struct Inspector<'a> {
    workspace: &'a Workspace,
    context: &'a TargetContext,
    shared_states: &'a BTreeMap<RelPath, SharedFileState>,
    git_indexes: &'a mut GitIndexes,
    /// The staged version of each shared file, or `None` if it is untracked.
    staged_files: BTreeMap<RelPath, Option<Document>>,
    /// The result of [`read_origins`], once it is needed.
    origins: Option<HashMap<OutputKey, Origin>>,
}

/// The origin of a file, or of an entry of a shared file, in the ledger.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Created,
    /// The entry existed before the `add` or `import --adopt` that recorded it.
    Imported,
}

/// Reads from the history the latest origin of each file and entry of the target of `context`.
fn read_origins(workspace: &Workspace, context: &TargetContext) -> HashMap<OutputKey, Origin> {
    let mut origins = HashMap::default();
    for intent in History::open(workspace).load_intents_after(0) {
        let is_add = matches!(&intent.generation.cause, Cause::Command(command) if command.starts_with("add "));
        let targets =
            intent.transaction.targets.iter().filter(|changes| changes.target == context.target);
        targets.for_each(|changes| record_origins(changes, is_add, &mut origins));
    }
    origins
}

/// Updates `origins` for the outputs that `changes` adds to the ledger. Only `add` can import.
fn record_origins(changes: &TargetChanges, is_add: bool, origins: &mut HashMap<OutputKey, Origin>) {
    let files = changes.files.iter().filter(|step| step.prior.is_none());
    let files = files.map(|step| OutputKey { path: step.path.clone(), slot: None });
    let entries = changes.shared.iter().flat_map(|step| {
        let edits = step.file.edits.iter().filter(|edit| edit.prior.is_none());
        edits.map(|edit| OutputKey { path: step.file.path.clone(), slot: Some(edit.slot.clone()) })
    });
    let created_outputs: foldhash::HashSet<_> = files.chain(entries).collect();
    for record in changes.outputs.iter().filter(|record| record.before.is_none()) {
        let applied_entries = record.after.iter().flat_map(|applied| &applied.entries);
        for key in applied_entries.filter_map(|entry| get_entry_key(&record.key, entry)) {
            if created_outputs.contains(&key) {
                origins.insert(key, Origin::Created);
            } else if is_add {
                origins.insert(key, Origin::Imported);
            }
        }
    }
}

/// Returns the path and slot of `entry` of the output at `key`.
fn get_entry_key(key: &OutputKey, entry: &AppliedEntry) -> Option<OutputKey> {
    Some(OutputKey { path: key.get_file_path(entry.name.as_ref()).ok()?, slot: key.slot.clone() })
}

impl Inspector<'_> {
    /// Returns `true` if `entry` was the user's before a package imported it.
    fn is_imported(&mut self, key: &OutputKey, entry: &AppliedEntry) -> bool {
        let origins =
            self.origins.get_or_insert_with(|| read_origins(self.workspace, self.context));
        get_entry_key(key, entry).is_some_and(|key| origins.get(&key) == Some(&Origin::Imported))
    }

    /// Returns `true` if neither git nor the user has written `entry` since it was applied.
    fn is_orphaned(&mut self, key: &OutputKey, entry: &AppliedEntry) -> io::Result<bool> {
        let path = key.get_file_path(entry.name.as_ref()).map_err(io::Error::other)?;
        let resolved_path =
            self.context.reader.resolve_without_policy(&path).map_err(io::Error::other)?;
        let Some(stat) = resolved_path.stat else { return Ok(true) };
        let Some(slot) = &key.slot else {
            return Ok(!entry.is_replaced_by(&stat)
                && !self.git_indexes.is_tracked(&resolved_path.real)?);
        };
        // Harnesses rewrite shared files, so a changed stat is normal. But in a project that git
        // does not track, the lockfile was deleted manually, and the directory may contain a new
        // project.
        let is_unchanged =
            self.shared_states.get(&path).is_some_and(|state| state.cached_stat == Some(stat));
        if !is_unchanged
            && self.workspace.scope == Scope::Project
            && !self.git_indexes.is_tracked(&self.workspace.manifest_path())?
        {
            return Ok(false);
        }
        if !self.staged_files.contains_key(&path) {
            let syntax = self
                .context
                .layout
                .find_shared_file(self.context.scope, &path)
                .map(|(syntax, _)| syntax);
            let staged_content =
                self.git_indexes.read_staged_content(&resolved_path.real)?.zip(syntax);
            let document =
                staged_content.map(|(bytes, syntax)| Document::parse(syntax, Some(&bytes)));
            self.staged_files.insert(path.clone(), document.transpose().map_err(io::Error::other)?);
        }
        Ok(!self.is_staged(&path, slot, entry)?)
    }

    fn is_staged(&self, path: &RelPath, slot: &Slot, entry: &AppliedEntry) -> io::Result<bool> {
        let Some(Some(document)) = self.staged_files.get(path) else { return Ok(false) };
        Ok(find_entry_digest(document, slot).map_err(io::Error::other)? == Some(entry.state.digest))
    }
}
