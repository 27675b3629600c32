//! Detects that the ledger no longer has the version of an output that the user started to edit.

use std::collections::BTreeMap;

use diagnostics::{IoContext, Result};
use entry::Document;
use package::GitIndexes;
use protocol::Digest;
use workspace::{AppliedOutput, OutputKey};

use crate::{
    plan::{desired::DesiredOutput, find_entry_digest},
    target::context::TargetContext,
};

/// Returns `true` if git has replaced the `applied` version of the output at `key`, as a pull or a
/// branch switch does. A commit may change the lockfile without its outputs, so the index decides.
pub(super) fn is_replaced_by_git(
    context: &TargetContext,
    key: &OutputKey,
    applied: &AppliedOutput,
    desired: &DesiredOutput,
    git_indexes: &mut GitIndexes,
) -> Result<bool> {
    let mut entries: BTreeMap<_, _> =
        desired.entries().map(|entry| (entry.name, (None, Some(entry.state)))).collect();
    for entry in &applied.entries {
        entries.entry(entry.name.as_ref()).or_insert((None, None)).0 = Some(entry);
    }
    for (name, (applied_entry, desired_state)) in entries {
        let applied_state = applied_entry.map(|entry| entry.state);
        let Some(path) = key.get_file_path(name).ok().filter(|_| applied_state != desired_state)
        else {
            continue;
        };
        let file = context.reader.resolve(&path)?;
        if file.stat.is_some() && file.stat == applied_entry.and_then(|entry| entry.cached_stat) {
            continue;
        }
        let root = context.reader.resolve(&key.path)?.real;
        if !git_indexes.is_tracked(&root).path_context("read the git index for", &root)? {
            return Ok(false);
        }
        // A file with a merge conflict has no staged version.
        let Ok(staged_content) = git_indexes.read_staged_content(&file.real) else {
            return Ok(true);
        };
        let staged_digest = staged_content.and_then(|bytes| match &key.slot {
            None => Some(Digest::of(bytes)),
            Some(slot) => {
                let (syntax, _) = context.layout.find_shared_file(context.scope, &key.path)?;
                find_entry_digest(&Document::parse(syntax, Some(&bytes)).ok()?, slot).ok()?
            }
        });
        if staged_digest != applied_state.map(|state| state.digest) {
            return Ok(true);
        }
    }
    Ok(false)
}
