//! Groups file changes by directory, so that each directory is opened once.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    mem,
    path::{Path, PathBuf},
};

use protocol::delta::FileChange;

use super::PathResolver;
use crate::{
    dir::{Dir, DirLookup, split_path},
    error::Result,
};

/// The file that makes a directory a skill. Written last and deleted first.
const SKILL_FILE: &str = "SKILL.md";

/// The changes in one directory and its descendants.
#[derive(Default)]
pub(super) struct ChangeTree<'a> {
    files: Vec<(&'a OsStr, &'a FileChange)>,
    pub(super) subdirs: BTreeMap<&'a OsStr, ChangeTree<'a>>,
}

impl<'a> ChangeTree<'a> {
    /// Returns the files directly in this directory, in write order.
    pub(super) fn files(&self) -> impl DoubleEndedIterator<Item = (&'a OsStr, &'a FileChange)> {
        let files = self.files.iter().copied();
        files
            .clone()
            .filter(|(name, _)| *name != SKILL_FILE)
            .chain(files.filter(|(name, _)| *name == SKILL_FILE))
    }

    /// Collects the changes at every depth.
    pub(super) fn collect_changes(&self) -> Vec<&'a FileChange> {
        let direct_changes = self.files.iter().map(|(_, change)| *change);
        direct_changes.chain(self.subdirs.values().flat_map(Self::collect_changes)).collect()
    }

    fn is_empty(&self) -> bool {
        self.files.is_empty() && self.subdirs.is_empty()
    }

    fn insert(
        &mut self,
        mut segments: impl DoubleEndedIterator<Item = &'a OsStr>,
        change: &'a FileChange,
    ) {
        let name = segments.next_back().unwrap_or_default();
        let parent = segments.fold(self, |tree, name| tree.subdirs.entry(name).or_default());
        parent.files.push((name, change));
    }

    /// Moves each subtree on a different mount from `dir` to `detached_trees`.
    fn detach_mounts(
        &mut self,
        dir: &Dir,
        detached_trees: &mut Vec<(PathBuf, Self)>,
    ) -> Result<()> {
        let mount = dir.get_mount_id()?;
        for (name, tree) in &mut self.subdirs {
            let DirLookup::Directory(child) = dir.open_child(name)? else { continue };
            tree.detach_mounts(&child, detached_trees)?;
            if child.get_mount_id()? != mount {
                detached_trees.push((child.path().to_owned(), mem::take(tree)));
            }
        }
        self.subdirs.retain(|_, tree| !tree.is_empty());
        Ok(())
    }
}

/// Change trees, each with the absolute path of its root directory, which may not exist.
pub(super) struct Forest<'a>(Vec<(PathBuf, ChangeTree<'a>)>);

impl<'a> Forest<'a> {
    /// Builds one tree for the target, and one for each redirect directory outside it.
    pub(super) fn new(
        resolver: &PathResolver<'a>,
        changes: impl Iterator<Item = &'a FileChange>,
    ) -> Self {
        let mut target_tree = ChangeTree::default();
        let mut external_trees = BTreeMap::<&Path, ChangeTree>::new();
        let split_segments = |path: &'a str| path.split_terminator('/').map(OsStr::new);
        for change in changes {
            let Some((real_path, rest)) = resolver.find_redirect(change.path.as_str()) else {
                target_tree.insert(split_segments(change.path.as_str()), change);
                continue;
            };
            if let Ok(relative_path) = real_path.strip_prefix(resolver.target) {
                target_tree.insert(relative_path.iter().chain(split_segments(rest)), change);
            } else {
                let (base, name) = split_path(real_path);
                external_trees
                    .entry(base)
                    .or_default()
                    .insert([name].into_iter().chain(split_segments(rest)), change);
            }
        }
        let trees = [(resolver.target, target_tree)].into_iter().chain(external_trees);
        Self(trees.map(|(base, tree)| (base.to_owned(), tree)).collect())
    }

    /// Splits the trees so that each is on a single mount.
    pub(super) fn split_at_mounts(mut self) -> Result<Self> {
        let mut detached_trees = Vec::new();
        for (base, tree) in &mut self.0 {
            if let DirLookup::Directory(dir) = Dir::open_nofollow(base)? {
                tree.detach_mounts(&dir, &mut detached_trees)?;
            }
        }
        self.0.append(&mut detached_trees);
        Ok(self)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Path, &ChangeTree<'a>)> {
        self.0
            .iter()
            .filter(|(_, tree)| !tree.is_empty())
            .map(|(base, tree)| (base.as_path(), tree))
    }
}
