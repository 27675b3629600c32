//! Converts pending changes to steps, writing a file once even if two paths resolve to it.

use std::{
    collections::{BTreeMap, BTreeSet, hash_map::Entry},
    ffi::OsStr,
    path::{Path, PathBuf},
};

use diagnostics::{Error, ErrorKind, Result};
use foldhash::{HashMap, HashMapExt};
use package::Blob;
use protocol::{
    Digest, RelPath,
    delta::{DesiredValue, Edit, FileState, Locking, SharedFile, Slot, Syntax},
};
use workspace::Ledger;

use super::builder::PlanBuilder;
use crate::{
    state::transaction::{FileStep, FileVersion, SharedStep},
    target::{
        context::{TargetContext, TargetId, TargetSet},
        reader::ResolvedPath,
    },
};

/// A [`FileStep`] or an [`Edit`], with the resolved path that it changes.
pub(super) struct PendingChange {
    pub target_id: TargetId,
    pub resolved: ResolvedPath,
    pub step: PendingStep,
}

pub(super) enum PendingStep {
    /// A step with its new content, unless the store already has that content.
    File(FileStep, Option<Blob>),
    Entry(Box<EntryEdit>),
}

/// An edit of the shared file at `path`.
pub(super) struct EntryEdit {
    pub path: RelPath,
    pub edit: Edit,
    /// The digest of the entry after the edit.
    pub digest: Option<Digest>,
    pub reversal: DesiredValue,
    pub syntax: Syntax,
    /// The permission bits of the file, if it has to be created.
    pub mode: Option<u32>,
    pub remove_if_blank: bool,
}

impl PendingChange {
    /// Builds the change of the file `path` from the state `actual` to `desired`.
    pub(super) fn for_file(
        target_id: TargetId,
        path: RelPath,
        resolved: ResolvedPath,
        actual: Option<FileState>,
        desired: Option<FileVersion>,
        blob: Option<Blob>,
    ) -> Self {
        let prior = actual.map(|state| FileVersion { state, mode: get_permissions(&resolved) });
        Self {
            target_id,
            resolved,
            step: PendingStep::File(FileStep { path, prior, desired }, blob),
        }
    }

    pub(super) fn path(&self) -> &RelPath {
        match &self.step {
            PendingStep::File(step, _) => &step.path,
            PendingStep::Entry(entry) => &entry.path,
        }
    }

    pub(super) fn edit(&self) -> Option<&Edit> {
        if let PendingStep::Entry(entry) = &self.step { Some(&entry.edit) } else { None }
    }

    pub(super) fn slot(&self) -> Option<&Slot> {
        self.edit().map(|edit| &edit.slot)
    }

    pub(super) fn prior_digest(&self) -> Option<Digest> {
        match &self.step {
            PendingStep::File(step, _) => step.prior.map(|version| version.state.digest),
            PendingStep::Entry(entry) => entry.edit.prior,
        }
    }

    /// Returns the state after the change, or `None` for a deletion.
    pub(super) fn desired_state(&self) -> Option<FileState> {
        match &self.step {
            PendingStep::File(step, _) => step.desired.map(|version| version.state),
            PendingStep::Entry(entry) => entry.digest.map(to_entry_state),
        }
    }

    /// Returns the real path and slot, which identify the entry independently of symlinks.
    pub(super) fn identity(&self) -> (&OsStr, Option<&Slot>) {
        (self.resolved.real.as_os_str(), self.slot())
    }
}

/// Adds the steps for `pending` to `builder`, with the directories that they create or empty.
pub(super) fn add_steps(
    builder: &mut PlanBuilder<'_>,
    pending: Vec<PendingChange>,
    targets: &TargetSet,
    ledger: &Ledger,
) -> Result<()> {
    // The outermost directories are shared by most changes, so each is resolved once, afterwards.
    let mut namespaces = BTreeSet::new();
    let mut shared_steps = BTreeMap::new();
    for change in dedup_by_real_path(pending)? {
        let (context, path) = (&targets[change.target_id], change.path());
        let namespace =
            context.find_namespace(path).ok_or_else(|| create_namespace_error(context, path))?;
        let is_write = change.desired_state().is_some();
        namespaces.insert((context.id, namespace.clone(), *path != *namespace, is_write));
        if !is_write {
            let inner_directories =
                path.ancestors().take_while(|dir| dir.strip_prefix(&namespace).is_some());
            builder.get_target_changes(context).cleanup_dirs.extend(inner_directories);
        }
        let PendingChange { resolved, step, .. } = change;
        match step {
            PendingStep::File(step, blob) => add_file_step(builder, context, resolved, step, blob),
            PendingStep::Entry(entry) => {
                add_edit(builder, context, resolved, *entry, targets, &mut shared_steps)
            }
        }
    }
    for (target_id, namespace, is_dir, is_write) in namespaces {
        let context = &targets[target_id];
        for dir in
            is_dir.then(|| RelPath::clone(&namespace)).into_iter().chain(namespace.ancestors())
        {
            let exists = context.reader.resolve_dir(dir.as_str())?.stat.is_some();
            let (path, created_dirs) =
                (context.target.dir.join(&dir), &mut builder.transaction.created_dirs);
            if is_write && !exists {
                created_dirs.insert(path);
            } else if !is_write
                && (ledger.created_dirs.contains(&path) || created_dirs.contains(&path))
            {
                builder.get_target_changes(context).cleanup_dirs.insert(dir);
            }
        }
    }
    for changes in builder.target_changes.values_mut() {
        changes.cleanup_dirs.retain(|dir| !changes.redirects.iter().any(|link| link.path == *dir));
    }
    Ok(())
}

fn add_file_step(
    builder: &mut PlanBuilder<'_>,
    context: &TargetContext,
    resolved: ResolvedPath,
    step: FileStep,
    blob: Option<Blob>,
) {
    if let Some(blob) = blob {
        builder.contents.add_blob(blob);
    }
    if let Some((prior, stat)) = step.prior.zip(resolved.stat) {
        builder.contents.add_file(prior.state.digest, resolved.real, stat.len);
    }
    let changes = builder.get_target_changes(context);
    changes.redirects.extend(resolved.link.as_deref().cloned());
    changes.files.push(step);
}

/// Adds `entry` to the step of its file. `shared_steps` has the target and index of each such step,
/// by real path.
fn add_edit(
    builder: &mut PlanBuilder<'_>,
    context: &TargetContext,
    resolved: ResolvedPath,
    entry: EntryEdit,
    targets: &TargetSet,
    shared_steps: &mut BTreeMap<PathBuf, (TargetId, usize)>,
) {
    let EntryEdit { path, edit, reversal, syntax, mode, remove_if_blank, .. } = entry;
    let prior_mode = get_permissions(&resolved);
    let (target_id, index) = *shared_steps.entry(resolved.real).or_insert_with(|| {
        let declared_file = context.layout.find_shared_file(context.scope, &path);
        let locking = declared_file.map_or(Locking::None, |(_, locking)| locking);
        let lock_anchor = context.reader.find_external_path(&path).cloned();
        let edits = Vec::new();
        let file = SharedFile { path, syntax, locking, lock_anchor, mode, remove_if_blank, edits };
        let changes = builder.get_target_changes(context);
        changes.redirects.extend(resolved.link.as_deref().cloned());
        changes.shared.push(SharedStep { file, prior_mode, reversals: Vec::new() });
        (context.id, changes.shared.len() - 1)
    });
    let step = &mut builder.get_target_changes(&targets[target_id]).shared[index];
    step.file.remove_if_blank |= remove_if_blank;
    step.file.edits.push(edit);
    step.reversals.push(reversal);
}

/// Keeps one change per real entry, preferring a write to a deletion and a direct path to a
/// symlink.
fn dedup_by_real_path(pending: Vec<PendingChange>) -> Result<Vec<PendingChange>> {
    let get_rank =
        |change: &PendingChange| (change.desired_state().is_some(), change.resolved.link.is_none());
    let mut selected_indexes = HashMap::with_capacity(pending.len());
    let mut is_kept = vec![true; pending.len()];
    for (index, change) in pending.iter().enumerate() {
        match selected_indexes.entry(change.identity()) {
            Entry::Vacant(entry) => _ = entry.insert(index),
            Entry::Occupied(mut entry) => {
                let other_change = &pending[*entry.get()];
                if other_change
                    .desired_state()
                    .zip(change.desired_state())
                    .is_some_and(|(a, b)| a != b)
                {
                    return Err(create_symlink_conflict_error(&change.resolved.real));
                }
                is_kept[if get_rank(change) > get_rank(other_change) {
                    entry.insert(index)
                } else {
                    index
                }] = false;
            }
        }
    }
    drop(selected_indexes);
    Ok(pending
        .into_iter()
        .zip(is_kept)
        .filter_map(|(change, is_kept)| is_kept.then_some(change))
        .collect())
}

pub(super) fn create_symlink_conflict_error(real_path: &Path) -> Error {
    let message = format!(
        "the paths of two harnesses resolve to `{}` through symlinks, and they need different content there",
        real_path.display()
    );
    Error::new(ErrorKind::Conflict, message)
        .hint("replace the link with a real file or directory, or enable only one of them")
}

fn create_namespace_error(context: &TargetContext, path: &RelPath) -> Error {
    Error::new(
        ErrorKind::Refused,
        format!("`{path}` is outside the paths that `{}` writes", context.target.harness),
    )
}

/// Returns the state of an entry of a shared file, which has no executable bit.
pub(super) fn to_entry_state(digest: Digest) -> FileState {
    FileState { digest, executable: false }
}

fn get_permissions(resolved: &ResolvedPath) -> Option<u32> {
    resolved.stat.map(|stat| stat.mode & 0o7777)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use protocol::delta::Redirect;

    use super::*;

    /// Builds a change of the file `/real`. A `path` that starts with `link` is a symlink to it.
    fn create_change(&(path, content): &(&str, Option<&str>)) -> PendingChange {
        let (path, real) = (RelPath::new(path).unwrap(), PathBuf::from("/real"));
        let redirect = Arc::new(Redirect { path: path.clone(), real: real.clone() });
        let link = path.as_str().starts_with("link").then_some(redirect);
        let resolved_path = ResolvedPath { real, link, stat: None, blocking_file: None };
        let desired =
            content.map(|text| FileVersion { state: to_entry_state(Digest::of(text)), mode: None });
        PendingChange::for_file(TargetId::default(), path, resolved_path, None, desired, None)
    }

    #[test]
    fn dedup_prefers_a_write_then_a_direct_path_then_the_first_change() {
        let cases = [
            ([("direct", None), ("link", Some("a"))], Ok("link")),
            ([("link", Some("a")), ("direct", None)], Ok("link")),
            ([("link", Some("a")), ("direct", Some("a"))], Ok("direct")),
            ([("link", None), ("direct", None)], Ok("direct")),
            ([("link1", Some("a")), ("link2", Some("a"))], Ok("link1")),
            ([("direct", Some("a")), ("link", Some("b"))], Err(ErrorKind::Conflict)),
        ];
        for (changes, expected) in cases {
            let kept_changes = dedup_by_real_path(changes.iter().map(create_change).collect());
            let paths = kept_changes
                .as_ref()
                .map(|kept_changes| kept_changes.iter().map(|change| change.path().as_str()));
            let paths = paths.map(Vec::from_iter).map_err(|error| error.kind);
            assert_eq!(paths, expected.map(|path| vec![path]), "{changes:?}");
        }
    }
}
