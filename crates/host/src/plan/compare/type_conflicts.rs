//! Finds the writes that a directory or a file of the wrong type blocks.

use std::path::Path;

use foldhash::HashSet;
use providerctl_fs::durable;

use super::{ConflictCause, EntryDecision, EntryStates};

/// Marks as a conflict each write whose path is a directory or whose parent is a file, unless the
/// same apply deletes the blocking files.
pub(super) fn mark_type_conflicts(entries: &[EntryStates<'_>], decisions: &mut [EntryDecision]) {
    let is_blocked = |entry: &EntryStates<'_>| {
        entry.actual.is_none()
            && (entry.resolved.stat.is_some() || entry.resolved.blocking_file.is_some())
    };
    if !entries.iter().any(is_blocked) {
        return;
    }
    let deleted_entries = entries.iter().zip(&*decisions).filter(|(entry, decision)| {
        entry.desired.is_none() && matches!(decision, EntryDecision::Write)
    });
    let (paths, real_paths): (HashSet<_>, HashSet<_>) =
        deleted_entries.map(|(entry, _)| (&entry.path, entry.resolved.real.as_path())).unzip();
    for (entry, decision) in entries
        .iter()
        .zip(decisions)
        .filter(|(entry, _)| entry.desired.is_some() && is_blocked(entry))
    {
        let is_unblocked = match &entry.resolved.blocking_file {
            Some(blocker) => paths.contains(blocker),
            None => is_removed_with(&entry.resolved.real, &real_paths),
        };
        if !is_unblocked {
            *decision = EntryDecision::Conflict(ConflictCause::TypeMismatch);
        }
    }
}

/// Returns `true` if removing `deleted_paths` and the emptied directories removes `path`.
fn is_removed_with(path: &Path, deleted_paths: &HashSet<&Path>) -> bool {
    let list_children = || {
        durable::list_dir(path).ok().filter(|children| !children.is_empty() && !path.is_symlink())
    };
    deleted_paths.contains(path)
        || list_children().is_some_and(|children| {
            children.iter().all(|child| is_removed_with(child, deleted_paths))
        })
}
