//! Prevents a deletion from following a symlink into the source of a package.
//!
//! An author may replace an installed skill with a symlink to the original. Its files then equal
//! the applied state, but are the only copy.

use std::path::Path;

use diagnostics::{Error, ErrorKind, Result};
use workspace::{LockfileSummary, Workspace};

use super::{OnConflict, steps::PendingChange};
use crate::target::context::TargetSet;

/// Fails if one of `changes` deletes a file from the source of a package in `lockfile` or in the
/// personal lockfile.
pub(super) fn check_source_deletions(
    changes: &[PendingChange],
    workspace: &Workspace,
    lockfile: &LockfileSummary,
    targets: &TargetSet,
    on_conflict: OnConflict,
) -> Result<()> {
    let deletions =
        changes.iter().filter(|change| change.desired_state().is_none() && change.slot().is_none());
    let linked_deletions: Vec<_> = deletions
        .filter_map(|change| Some((change, change.resolved.link.as_ref()?)))
        .filter(|(change, _)| !is_harness_path(&change.resolved.real, targets))
        .collect();
    if linked_deletions.is_empty() || on_conflict == OnConflict::Overwrite {
        return Ok(());
    }
    // An undo may be the repair for an unparsable lockfile.
    let personal_packages = workspace.load_local_lockfile().unwrap_or_default().packages;
    for (name, package) in lockfile.packages.iter().chain(&personal_packages) {
        let source = workspace.source_resolver().to_absolute_path(package.source.as_ref());
        if let Some((change, link)) =
            linked_deletions.iter().find(|(_, link)| link.real.starts_with(&source))
        {
            let message = format!(
                "`{}` is a symlink into the source of package `{name}`, so this would delete `{}`",
                targets[change.target_id].reader.get_display_path(&link.path).display(),
                change.resolved.real.display()
            );
            return Err(Error::new(ErrorKind::Conflict, message).hint(
                "delete the symlink first, or pass `--on-conflict overwrite` to delete through it",
            ));
        }
    }
    Ok(())
}

/// Returns `true` if `real_path` is in a harness directory. A package at the project root contains
/// those directories.
fn is_harness_path(real_path: &Path, targets: &TargetSet) -> bool {
    targets.contexts.iter().any(|context| {
        let relative_path = real_path.strip_prefix(&context.target.dir);
        relative_path.is_ok_and(|path| {
            context.namespaces.iter().any(|namespace| path.starts_with(namespace))
        })
    })
}
