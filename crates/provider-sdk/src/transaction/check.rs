//! Checks, before staging, that every file can be written or deleted.

use std::{
    cell::OnceCell,
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use diagnostics::IoContext;
use protocol::{Classification, delta::FileChange};
use providerctl_fs::FileId;

use super::{ActualState, PathResolver, tree::ChangeTree};
use crate::{
    dir::{Dir, DirLookup},
    error::{Result, create_stale_error},
};

const CHANGED_MESSAGE: &str = "has changed since the plan was made";

pub(super) struct Checker {
    /// Files deleted before any write, which may free a directory's name or leave a directory
    /// empty.
    deleted_paths: HashSet<PathBuf>,
    deleted_ids: OnceCell<HashSet<FileId>>,
}

impl Checker {
    pub(super) fn new(resolver: &PathResolver<'_>, files: &[FileChange]) -> Self {
        let deletions = files.iter().filter(|file| file.desired.is_none());
        let deleted_paths = deletions.map(|file| resolver.resolve(&file.path)).collect();
        Self { deleted_paths, deleted_ids: OnceCell::new() }
    }

    /// Returns `true` if `change` creates a file where `actual` is a file to be deleted, as happens
    /// in a rename by letter case on a case-insensitive file system.
    fn is_case_rename(&self, change: &FileChange, actual: &ActualState) -> bool {
        let (None, ActualState::File(_, metadata)) = (change.prior, actual) else { return false };
        let deleted_ids = self.deleted_ids.get_or_init(|| {
            let files = self.deleted_paths.iter().filter_map(|path| path.symlink_metadata().ok());
            files.map(|metadata| FileId::from(&metadata)).collect()
        });
        deleted_ids.contains(&FileId::from(&**metadata))
    }

    pub(super) fn check(&self, base: &Path, tree: &ChangeTree<'_>) -> Result<()> {
        match Dir::open_nofollow(base)? {
            DirLookup::Directory(dir) => self.check_dir(&dir, tree),
            lookup => {
                self.check_absent_dir(&Dir::open_nearest_existing_dir(base)?, base, &lookup, tree)
            }
        }
    }

    fn check_dir(&self, dir: &Dir, tree: &ChangeTree<'_>) -> Result<()> {
        if tree.files().next().is_some() {
            dir.check_writable()?;
        }
        for (name, change) in tree.files() {
            let actual = ActualState::read(dir, name)?;
            match actual.classify(change) {
                Classification::UpToDate | Classification::AsExpected => {}
                Classification::Diverged if self.is_case_rename(change, &actual) => {}
                Classification::Missing | Classification::Diverged => {
                    return Err(create_stale_error(&dir.join(name), CHANGED_MESSAGE));
                }
            }
            match actual {
                ActualState::File(..) => dir.check_replaceable(name)?,
                ActualState::Directory if change.desired.is_some() => {
                    self.check_emptied_dir(&dir.join(name))?
                }
                _ => {}
            }
        }
        for (name, tree) in &tree.subdirs {
            match dir.open_child(name)? {
                DirLookup::Directory(child) => self.check_dir(&child, tree)?,
                lookup => self.check_absent_dir(dir, &dir.join(name), &lookup, tree)?,
            }
        }
        Ok(())
    }

    /// Checks the changes under `path`, which is not a directory. `ancestor` is the nearest
    /// existing directory.
    fn check_absent_dir(
        &self,
        ancestor: &Dir,
        path: &Path,
        lookup: &DirLookup,
        tree: &ChangeTree<'_>,
    ) -> Result<()> {
        let changes = tree.collect_changes();
        let mut writes = changes.iter().filter(|change| change.desired.is_some()).peekable();
        match lookup {
            DirLookup::Symlink => Err(create_stale_error(path, "is or traverses a symlink")),
            _ if writes.peek().is_none() => Ok(()),
            DirLookup::File if !self.deleted_paths.contains(path) => {
                Err(create_stale_error(path, "is not a directory"))
            }
            _ if writes.any(|change| change.prior.is_some()) => {
                Err(create_stale_error(path, CHANGED_MESSAGE))
            }
            _ => ancestor.check_writable(),
        }
    }

    /// Checks that the deletions leave only subdirectories in `dir`, which a file will replace.
    fn check_emptied_dir(&self, dir: &Path) -> Result<()> {
        for entry in fs::read_dir(dir).path_context("list", dir)? {
            let entry = entry.path_context("list", dir)?;
            if entry.file_type().path_context("list", dir)?.is_dir() {
                self.check_emptied_dir(&entry.path())?;
            } else if !self.deleted_paths.contains(&entry.path()) {
                return Err(create_stale_error(
                    &entry.path(),
                    "is in a directory that a file must replace",
                ));
            }
        }
        Ok(())
    }
}
