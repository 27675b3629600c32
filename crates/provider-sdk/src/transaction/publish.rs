//! Deletes files and renames staged files to their destinations, rechecking each path first.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs::{self, Metadata},
    io,
    path::Path,
};

use diagnostics::IoContext;
use fail::fail_point;
use protocol::{
    Classification::{AsExpected, Diverged, Missing, UpToDate},
    delta::{Extent, FileChange, FileState, NewFile, SkippedEntry},
};
use providerctl_fs::copy_metadata;
use walkdir::WalkDir;

use super::{
    ActualState, BootState,
    actual::{derive_mode, has_time_tag},
    stage::Pack,
    tree::ChangeTree,
};
use crate::{
    dir::{Dir, DirLookup, FileLookup},
    error::{Result, create_stale_error},
};

/// Page size. Filesystems write, and therefore lose, whole pages.
const PAGE_SIZE: u64 = 4096;

pub(super) struct Publisher<'a> {
    pack: Pack<'a>,
    boot_state: BootState,
    /// The names of the directories that [`delete`](Self::delete) has visited, by inode.
    visited_dirs: HashMap<u64, OsString>,
    pub(super) skipped: Vec<SkippedEntry>,
}

impl<'a> Publisher<'a> {
    pub(super) fn new(pack: Pack<'a>, boot_state: BootState) -> Self {
        Self { pack, boot_state, visited_dirs: HashMap::new(), skipped: Vec::new() }
    }

    /// Deletes the files of `tree` from the directory in `lookup`.
    pub(super) fn delete(&mut self, tree: &ChangeTree<'_>, lookup: DirLookup) -> Result<()> {
        let dir = match lookup {
            DirLookup::Directory(dir) => dir,
            DirLookup::Missing | DirLookup::File => return Ok(()),
            DirLookup::Symlink => return self.skip_tree(tree),
        };
        for (name, change) in tree.files().rev() {
            match read_state(&dir, name).classify(change) {
                UpToDate => {}
                AsExpected => {
                    dir.remove_file(name)?;
                    fail_point!("sdk.deleted");
                }
                Missing | Diverged => self.skip_change(change),
            }
        }
        for (name, tree) in &tree.subdirs {
            self.visited_dirs.extend(read_inode(&dir, name).map(|inode| (inode, name.into())));
            self.delete(tree, dir.open_child(name)?)?;
        }
        Ok(())
    }

    /// Renames a subdirectory of `dir` to `name`, if the deletions used another letter case for it.
    fn update_dir_case(&self, dir: &Dir, name: &OsStr) {
        if !self.visited_dirs.is_empty()
            && let Some(inode) = read_inode(dir, name)
            && let Some(old_name) = self.visited_dirs.get(&inode)
            && old_name != name
            && read_inode(dir, old_name) == Some(inode)
        {
            // After a failure, both case variants still name the directory.
            let _ = dir.replace(name, dir, old_name);
        }
    }

    /// Moves the files of `tree` from `staging_dir` to the directory `base`.
    pub(super) fn publish_tree_at(
        &mut self,
        tree: &ChangeTree<'_>,
        staging_dir: &Dir,
        base: &Path,
    ) -> Result<()> {
        match Dir::open_nofollow(base)? {
            DirLookup::Directory(dir) => self.publish(tree, staging_dir, &dir),
            DirLookup::Missing => self.publish(tree, staging_dir, &Dir::create_all(base)?),
            DirLookup::File | DirLookup::Symlink => self.skip_tree(tree),
        }
    }

    fn publish(&mut self, tree: &ChangeTree<'_>, staging_dir: &Dir, dir: &Dir) -> Result<()> {
        for (name, tree) in &tree.subdirs {
            if dir.rename_noreplace(name, staging_dir, name)? {
                fail_point!("sdk.published");
                continue;
            }
            self.update_dir_case(dir, name);
            match dir.open_child(name)? {
                DirLookup::Directory(child) => {
                    self.publish(tree, &staging_dir.open_existing_subdir(name)?, &child)?
                }
                DirLookup::Missing => {
                    return Err(create_stale_error(&dir.join(name), "was removed concurrently"));
                }
                DirLookup::File | DirLookup::Symlink => self.skip_tree(tree)?,
            }
        }
        for (name, change) in tree.files() {
            if !self.publish_file(change, name, staging_dir, dir)? {
                self.skip_change(change);
            }
            fail_point!("sdk.published");
        }
        Ok(())
    }

    /// Publishes one file. Returns `true` if it now has the desired state.
    fn publish_file(
        &mut self,
        change: &FileChange,
        name: &OsStr,
        staging_dir: &Dir,
        dir: &Dir,
    ) -> Result<bool> {
        let Some(new) = &change.desired else { return Ok(true) };
        let actual = read_state(dir, name);
        match (actual.classify(change), actual) {
            (UpToDate, _) => Ok(true),
            (Diverged, ActualState::File(state, old_metadata))
                if !self.is_torn(state, &old_metadata, new) =>
            {
                Ok(false)
            }
            (AsExpected | Diverged, ActualState::File(_, old_metadata)) => {
                if let FileLookup::File(staged_file, _) = staging_dir.open(name)?
                    && let FileLookup::File(current_file, _) = dir.open(name)?
                {
                    let mode = new
                        .mode
                        .unwrap_or_else(|| derive_mode(&old_metadata, new.state.executable));
                    copy_metadata(&current_file, &staged_file, mode & 0o777)
                        .path_context("set the mode of", dir.join(name))?;
                }
                dir.replace(name, staging_dir, name).map(|()| true)
            }
            (_, ActualState::Directory) if remove_empty_tree(&dir.join(name)).is_err() => Ok(false),
            (AsExpected | Missing, _) => dir.rename_noreplace(name, staging_dir, name),
            (Diverged, _) => Ok(false),
        }
    }

    /// Returns `true` if the file with `state` is the staged `new`, truncated at a page boundary.
    fn is_torn(&self, state: FileState, metadata: &Metadata, new: &NewFile) -> bool {
        let prefix = Extent { len: metadata.len(), ..new.extent };
        self.boot_state == BootState::MaybeRebooted
            && has_time_tag(metadata, new.state.digest)
            && prefix.len < new.extent.len
            && prefix.len.is_multiple_of(PAGE_SIZE)
            && self.pack.copy(prefix, io::sink()).is_ok_and(|digest| digest == state.digest)
    }

    fn skip_change(&mut self, change: &FileChange) {
        self.skipped.push(SkippedEntry { path: change.path.clone(), slot: None });
    }

    fn skip_tree(&mut self, tree: &ChangeTree<'_>) -> Result<()> {
        tree.collect_changes().into_iter().for_each(|change| self.skip_change(change));
        Ok(())
    }
}

/// Reads the state of `name`. An unreadable file is skipped, so that it cannot block the commit.
fn read_state(dir: &Dir, name: &OsStr) -> ActualState {
    ActualState::read(dir, name).unwrap_or(ActualState::Other)
}

fn read_inode(dir: &Dir, name: &OsStr) -> Option<u64> {
    dir.handle.lstat(name.to_str()?).ok().map(|stat| stat.inode)
}

/// Removes `dir` recursively if it contains only directories.
fn remove_empty_tree(dir: &Path) -> io::Result<()> {
    let entries = WalkDir::new(dir).follow_root_links(false).contents_first(true);
    entries.into_iter().try_for_each(|entry| fs::remove_dir(entry?.path()))
}
