//! Applies a [`Delta`] in two steps, each of which can be rerun after a crash.
//!
//! [`prepare`](Transaction::prepare) copies new files into a staging tree with the final layout.
//! [`commit`](Transaction::commit) rechecks each entry and renames it to its destination. The delta
//! and its pack are the write-ahead log, so the transaction keeps no separate progress record.

mod actual;
mod check;
mod lock;
mod publish;
mod shared;
mod stage;
mod tree;

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use fail::fail_point;
use protocol::{
    Digest, RelPath, STAGING_PREFIX,
    delta::{Delta, SharedFile, SkippedEntry},
};

pub(crate) use self::actual::ActualState;
use self::{
    check::Checker,
    publish::Publisher,
    shared::SharedFileEditor,
    stage::{Pack, Staging},
    tree::Forest,
};
use crate::{
    dir::{Dir, read_boot_id, split_path},
    error::Result,
    state::StateDir,
};

/// Indicator of whether a reboot may have discarded unsynced content from an earlier run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BootState {
    SameBoot,
    MaybeRebooted,
}

pub(crate) struct Transaction<'a> {
    resolver: PathResolver<'a>,
    /// The directory for staged files whose destination is on the same mount.
    staging_root: &'a Path,
    delta: &'a Delta,
    plan_digest: Digest,
}

impl<'a> Transaction<'a> {
    /// Creates a transaction that applies `delta` to the canonical directory `target`.
    pub(crate) fn new(
        target: &'a Path,
        state: &'a StateDir,
        delta: &'a Delta,
        plan_digest: Digest,
    ) -> Self {
        let redirects = delta
            .redirects
            .iter()
            .map(|redirect| (redirect.path.as_str(), redirect.real.as_path()));
        let resolver = PathResolver { target, redirects: redirects.collect() };
        // A host that sandboxes a provider still grants it access to its state directory.
        Self {
            resolver,
            staging_root: state.find_path_in_target().unwrap_or(target),
            delta,
            plan_digest,
        }
    }

    /// Runs every fallible step without making a change visible to a harness.
    pub(crate) fn prepare(&self) -> Result<()> {
        let prepare_result = self.check_and_stage_changes();
        if prepare_result.is_err() {
            // Report the first error only; the host cancels the transaction after any failure.
            let _ = self.cancel();
        }
        prepare_result
    }

    fn check_and_stage_changes(&self) -> Result<()> {
        let (writes, deletions) = (self.group_writes()?, self.group_deletions());
        let checker = Checker::new(&self.resolver, &self.delta.files);
        deletions
            .iter()
            .chain(writes.iter())
            .try_for_each(|(base, tree)| checker.check(base, tree))?;
        self.delta.shared.iter().try_for_each(|file| self.create_editor(file).dry_run())?;
        let pack = Pack::new(&self.delta.pack);
        for (base, tree) in writes.iter() {
            self.open_staging(base)?.prepare(tree, &pack)?;
        }
        fail_point!("sdk.staged");
        Ok(())
    }

    /// Completes the transaction from any intermediate state, and returns the skipped entries.
    pub(crate) fn commit(&self, boot_state: BootState) -> Result<Vec<SkippedEntry>> {
        // Retry once: another provider may remove an empty directory during a rename into it.
        let mut skipped =
            self.commit_files(boot_state).or_else(|_| self.commit_files(boot_state))?;
        for file in &self.delta.shared {
            let slots =
                self.create_editor(file).commit().or_else(|_| self.create_editor(file).commit())?;
            let path = &file.path;
            skipped.extend(
                slots.into_iter().map(|slot| SkippedEntry { path: path.clone(), slot: Some(slot) }),
            );
        }
        self.remove_empty_dirs();
        fail_point!("sdk.committed");
        Ok(skipped)
    }

    fn commit_files(&self, boot_state: BootState) -> Result<Vec<SkippedEntry>> {
        let writes = self.group_writes()?;
        let pack = Pack::new(&self.delta.pack);
        let mut staged_trees = Vec::new();
        for (base, tree) in writes.iter() {
            let staging = self.open_staging(base)?;
            staged_trees.push((staging.reuse_or_restage(tree, &pack)?, staging, base, tree));
        }
        fail_point!("sdk.committing");
        let mut publisher = Publisher::new(pack, boot_state);
        for (base, tree) in self.group_deletions().iter() {
            publisher.delete(tree, Dir::open_nofollow(base)?)?;
        }
        for (staging_dir, staging, base, tree) in staged_trees {
            publisher.publish_tree_at(tree, &staging_dir, base)?;
            staging.remove()?;
        }
        Ok(publisher.skipped)
    }

    /// Removes all files created by [`prepare`](Self::prepare).
    pub(crate) fn cancel(&self) -> Result<()> {
        self.group_writes()?.iter().try_for_each(|(base, _)| self.open_staging(base)?.remove())?;
        self.delta.shared.iter().try_for_each(|file| self.create_editor(file).cancel())
    }

    /// Removes empty directories. An empty directory has no effect, so errors are ignored.
    fn remove_empty_dirs(&self) {
        // A redirect is the user's symlink, which must not be left dangling.
        let is_link = |dir: &RelPath| self.resolver.redirects.contains_key(dir.as_str());
        for dir in self.delta.prune_dirs.iter().filter(|dir| !is_link(dir)) {
            let real_path = self.resolver.resolve(dir);
            let (parent, name) = split_path(&real_path);
            if let Some(parent) =
                Dir::open_nofollow(parent).ok().and_then(|lookup| lookup.into_dir())
            {
                parent.remove_if_empty(name);
            }
        }
    }

    fn group_writes(&self) -> Result<Forest<'a>> {
        let files = self.delta.files.iter().filter(|file| file.desired.is_some());
        Forest::new(&self.resolver, files).split_at_mounts()
    }

    fn group_deletions(&self) -> Forest<'a> {
        Forest::new(&self.resolver, self.delta.files.iter().filter(|file| file.desired.is_none()))
    }

    fn open_staging(&self, base: &Path) -> Result<Staging> {
        Staging::new(self.staging_root, base, self.get_temp_name(base), &read_boot_id()?)
    }

    fn create_editor(&self, file: &'a SharedFile) -> SharedFileEditor<'a> {
        let real_path = self.resolver.resolve(&file.path);
        let harness_path =
            file.lock_anchor.clone().unwrap_or_else(|| self.resolver.resolve_parent(&file.path));
        SharedFileEditor {
            file,
            temp_name: self.get_temp_name(&real_path),
            real_path,
            harness_path,
        }
    }

    /// Returns a temporary name that is unique to this operation and `path`.
    fn get_temp_name(&self, path: &Path) -> OsString {
        let key = [self.plan_digest.as_bytes(), path.as_os_str().as_encoded_bytes()].concat();
        format!("{STAGING_PREFIX}{:.16}", Digest::of(key).to_hex()).into()
    }
}

/// Resolver from the relative paths of a delta to absolute paths, following its redirects.
struct PathResolver<'a> {
    target: &'a Path,
    redirects: HashMap<&'a str, &'a Path>,
}

impl<'a> PathResolver<'a> {
    /// Returns the destination of the longest redirect that covers `path`, and the rest of `path`.
    fn find_redirect<'p>(&self, path: &'p str) -> Option<(&'a Path, &'p str)> {
        let end_offsets =
            std::iter::once(path.len()).chain(path.rmatch_indices('/').map(|(end, _)| end));
        let mut covering_redirects =
            end_offsets.filter_map(|end| Some((*self.redirects.get(&path[..end])?, end)));
        covering_redirects
            .next()
            .map(|(real_path, end)| (real_path, path[end..].trim_start_matches('/')))
    }

    fn resolve(&self, path: &RelPath) -> PathBuf {
        match self.find_redirect(path.as_str()) {
            Some((real_path, "")) => real_path.to_owned(),
            Some((real_path, rest)) => real_path.join(rest),
            None => self.target.join(path),
        }
    }

    /// Resolves the parent of `path`, but not its last segment.
    fn resolve_parent(&self, path: &RelPath) -> PathBuf {
        let dir =
            path.parent().map_or_else(|| self.target.to_owned(), |parent| self.resolve(&parent));
        dir.join(path.file_name())
    }
}
