//! Edits a file that the harness and the user also write: lock, reread, edit, fsync, rename.

use std::{
    ffi::{OsStr, OsString},
    fs::{File, Metadata},
    io::{self, Read, Write},
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use diagnostics::IoContext;
use entry::{Document, Edited};
use fail::fail_point;
use protocol::delta::{SharedFile, Slot};
use providerctl_fs::{
    Stat, copy_metadata, get_link_count, get_mode, is_open_for_writing, replace_file,
    resume_replacement, set_file_mode,
};

use super::{
    actual::backdate_mtime,
    lock::{HarnessLock, lock_directory},
};
use crate::{
    dir::{Dir, DirLookup, FileLookup, split_path},
    error::{Result, create_edit_error, create_stale_error},
};

/// Maximum number of attempts when a program that takes no lock rewrites the file concurrently.
const MAX_ATTEMPTS: usize = 25;

/// Timeout for another program to close a file that it has open for writing.
const WRITER_TIMEOUT: Duration = Duration::from_secs(5);
const WRITER_POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct SharedFileEditor<'a> {
    pub(super) file: &'a SharedFile,
    pub(super) real_path: PathBuf,
    /// The path at which the harness opens the file.
    pub(super) harness_path: PathBuf,
    /// The name of the temporary replacement, in the directory of `real_path`.
    pub(super) temp_name: OsString,
}

/// The file as it was read, and the result of the edits.
struct Revision {
    old: Option<(File, Metadata)>,
    edited: Edited,
}

impl SharedFileEditor<'_> {
    /// Runs every step of a commit except the fsync and the rename.
    pub(super) fn dry_run(&self) -> Result<()> {
        let dir = match Dir::open_nofollow(split_path(&self.real_path).0)? {
            DirLookup::Directory(dir) => dir,
            DirLookup::Missing => {
                self.check_no_skipped_entries(&self.edit(None)?)?;
                return Dir::open_nearest_existing_dir(&self.real_path)?.check_writable();
            }
            DirLookup::File | DirLookup::Symlink => {
                return Err(create_stale_error(
                    &self.real_path,
                    "has a file or symlink as an ancestor",
                ));
            }
        };
        let _dir_lock = lock_directory(&dir)?;
        let _harness_lock = self.acquire_harness_lock()?;
        let revision = self.read_and_edit_file(&dir)?;
        self.check_no_skipped_entries(&revision.edited)?;
        if revision.edited.changed {
            dir.check_replaceable(self.name())?;
            self.write_temp(&dir, &revision)?;
        }
        dir.remove_file(&self.temp_name).map(drop)
    }

    /// Applies the edits, and returns the skipped entries.
    pub(super) fn commit(&self) -> Result<Vec<Slot>> {
        let parent = split_path(&self.real_path).0;
        let dir = match Dir::open_nofollow(parent)? {
            DirLookup::Directory(dir) => dir,
            DirLookup::Missing => match self.edit(None)? {
                edited if edited.changed => Dir::create_all(parent)?,
                edited => return Ok(edited.skipped),
            },
            DirLookup::File | DirLookup::Symlink => return Ok(self.list_slots()),
        };
        let skipped = self.rewrite(&dir)?;
        dir.open_handle()?.sync_all().path_context("flush", parent)?;
        Ok(skipped)
    }

    /// Runs the part of a commit that requires the locks.
    fn rewrite(&self, dir: &Dir) -> Result<Vec<Slot>> {
        let _dir_lock = lock_directory(dir)?;
        let _harness_lock = self.acquire_harness_lock()?;
        self.resume_replacement(dir)?;
        for _ in 0..MAX_ATTEMPTS {
            dir.remove_file(&self.temp_name)?;
            // A file corrupted or opened since the dry run counts as a user's edit, and is skipped.
            let Ok(revision) = self.read_and_edit_file(dir) else { return Ok(self.list_slots()) };
            if !revision.edited.changed || self.try_replace(dir, &revision)? {
                fail_point!("sdk.replaced");
                return Ok(revision.edited.skipped);
            }
        }
        dir.remove_file(&self.temp_name)?;
        Err(create_stale_error(&self.real_path, "is repeatedly rewritten by another program"))
    }

    /// Removes the temporary file and the lock of a killed run.
    pub(super) fn cancel(&self) -> Result<()> {
        let Some(dir) = Dir::open_nofollow(split_path(&self.real_path).0)?.into_dir() else {
            return Ok(());
        };
        if dir.join(&self.temp_name).exists() {
            dir.remove_file(&self.temp_name)?;
        }
        let _dir_lock = lock_directory(&dir)?;
        self.resume_replacement(&dir)?;
        HarnessLock::remove_stale_lock(self.file.locking, &self.harness_path)
    }

    fn resume_replacement(&self, dir: &Dir) -> Result<()> {
        Ok(resume_replacement(&dir.handle, self.name()).path_context("replace", &self.real_path)?)
    }

    /// Waits until no other program has `file` open for writing. A rename would detach the
    /// program's descriptor from the path, and discard all that it writes afterwards.
    fn wait_for_writers(&self, file: &File) -> Result<()> {
        let deadline = Instant::now() + WRITER_TIMEOUT;
        while is_open_for_writing(file) {
            if Instant::now() > deadline {
                let cause = format!(
                    "another program has had it open for writing for {} s; try again after it closes the file",
                    WRITER_TIMEOUT.as_secs()
                );
                return Err(io::Error::other(cause)).path_context("edit", &self.real_path)?;
            }
            thread::sleep(WRITER_POLL_INTERVAL);
        }
        Ok(())
    }

    fn name(&self) -> &OsStr {
        split_path(&self.real_path).1
    }

    fn list_slots(&self) -> Vec<Slot> {
        self.file.edits.iter().map(|edit| edit.slot.clone()).collect()
    }

    fn acquire_harness_lock(&self) -> Result<Option<HarnessLock>> {
        let lock = HarnessLock::acquire(self.file.locking, &self.harness_path)?;
        fail_point!("sdk.locked");
        Ok(lock)
    }

    fn check_no_skipped_entries(&self, edited: &Edited) -> Result<()> {
        if edited.skipped.is_empty() {
            return Ok(());
        }
        Err(create_stale_error(
            &self.real_path,
            "has an entry that changed since the plan was made",
        ))
    }

    fn read_and_edit_file(&self, dir: &Dir) -> Result<Revision> {
        match dir.open(self.name())? {
            FileLookup::File(mut file, _) => {
                self.wait_for_writers(&file)?;
                let old = file.metadata().path_context("stat", &self.real_path)?;
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes).path_context("read", &self.real_path)?;
                Ok(Revision { old: Some((file, old)), edited: self.edit(Some(&bytes))? })
            }
            FileLookup::Missing => Ok(Revision { old: None, edited: self.edit(None)? }),
            FileLookup::Directory | FileLookup::Other => {
                Err(create_stale_error(&self.real_path, "is not a regular file"))
            }
        }
    }

    fn edit(&self, bytes: Option<&[u8]>) -> Result<Edited> {
        Document::parse(self.file.syntax, bytes)
            .and_then(|document| document.apply_edits(&self.file.edits))
            .map_err(|error| create_edit_error(&self.real_path, &error))
    }

    /// Writes `revision` to the file. Returns `false` if the file has changed since it was read.
    fn try_replace(&self, dir: &Dir, revision: &Revision) -> Result<bool> {
        // Removing one name would leave the entries in the file's other hard links.
        let has_links = revision.old.as_ref().is_some_and(|(_, old)| get_link_count(old) > 1);
        let removes_file = revision.edited.blank && self.file.remove_if_blank && !has_links;
        if !removes_file {
            self.write_temp(dir, revision)?.sync_all().path_context("write", &self.real_path)?;
        }
        match &revision.old {
            None if removes_file => Ok(true),
            None => dir.rename_noreplace(self.name(), dir, &self.temp_name),
            Some((file, old)) if is_open_for_writing(file) || !self.is_unchanged(old) => Ok(false),
            Some(_) if removes_file => dir.remove_file(self.name()),
            Some(_) => Ok(replace_file(&dir.handle, &self.temp_name, self.name())
                .path_context("replace", &self.real_path)
                .map(|()| true)?),
        }
    }

    fn is_unchanged(&self, old: &Metadata) -> bool {
        Stat::read_nofollow(&self.real_path).is_ok_and(|current| current == Stat::from(old))
    }

    fn write_temp(&self, dir: &Dir, revision: &Revision) -> Result<File> {
        dir.remove_file(&self.temp_name)?;
        let write_temp_file = || -> io::Result<File> {
            // The file may contain secrets, so it stays private until its final mode is set.
            let has_mode = revision.old.is_some() || self.file.mode.is_some();
            let mut temp_file =
                dir.handle.create_file(&self.temp_name, if has_mode { 0o600 } else { 0o666 })?;
            match (&revision.old, self.file.mode) {
                (Some((file, old)), _) => copy_metadata(file, &temp_file, get_mode(old))?,
                (None, Some(mode)) => set_file_mode(&temp_file, mode & 0o777)?,
                (None, None) => {}
            }
            temp_file.write_all(&revision.edited.bytes)?;
            backdate_mtime(&temp_file, None)?;
            Ok(temp_file)
        };
        let temp_file = write_temp_file().path_context("write", &self.real_path)?;
        fail_point!("sdk.written");
        Ok(temp_file)
    }
}
