//! Replaces a file atomically, and keeps its inode where a rename would lose links or ownership.
//!
//! A rename detaches a file from its other hard links, and an in-place write is not atomic. So the
//! original inode gets a temporary name, the replacement is renamed to the file's name, its content
//! is copied to the original inode, and that inode is renamed back. The file's own name has
//! complete content at every step, which also makes it the redo log for the other links.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read, Seek, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::MetadataExt,
    },
};

use fail::fail_point;
use rustix::{
    fs::{AtFlags, Mode, OFlags, linkat, openat, renameat, statat, unlinkat},
    io::Errno,
};

use crate::{Dir, Stat};

/// Maximum number of copy attempts when another program writes the file during the copy.
const MAX_COPY_ATTEMPTS: usize = 25;

/// Replaces the file `name` with the synced file `replacement`, both in `directory`.
///
/// The inode is kept if it is writable and has other hard links, or an owner or group that
/// `replacement` lacks. After a crash, call [`resume_replacement`] before reading the file.
pub fn replace_file(directory: &Dir, replacement: &OsStr, name: &OsStr) -> io::Result<()> {
    let directory = directory.0.as_fd();
    let original = link_original_inode(directory, replacement, name)?;
    renameat(directory, replacement, directory, name)?;
    let Some(original) = original else { return Ok(()) };
    restore_inode(directory, original, name)
}

/// Completes an interrupted [`replace_file`] of `name`, if any.
pub fn resume_replacement(directory: &Dir, name: &OsStr) -> io::Result<()> {
    let (directory, link_name) = (directory.0.as_fd(), get_link_name(name));
    let mut original = match open_file(directory, &link_name, OFlags::RDWR) {
        Err(Errno::NOENT | Errno::NAMETOOLONG) => return Ok(()),
        original => original?,
    };
    let is_resumable = match open_file(directory, name, OFlags::RDONLY) {
        Err(Errno::NOENT | Errno::LOOP) => false,
        current => can_overwrite(&mut original, &mut current?)?,
    };
    if is_resumable {
        restore_inode(directory, original, name)
    } else {
        Ok(unlinkat(directory, &link_name, AtFlags::empty())?)
    }
}

/// Opens the file `name` for writing and gives it a temporary link, if its inode is to be kept.
fn link_original_inode(
    directory: BorrowedFd<'_>,
    replacement: &OsStr,
    name: &OsStr,
) -> io::Result<Option<File>> {
    let new = statat(directory, replacement, AtFlags::SYMLINK_NOFOLLOW)?;
    let needs_inode = statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)
        .is_ok_and(|old| old.st_nlink > 1 || (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid));
    if !needs_inode {
        return Ok(None);
    }
    let link = open_file(directory, name, OFlags::RDWR).and_then(|original| {
        linkat(directory, name, directory, get_link_name(name), AtFlags::empty()).map(|()| original)
    });
    match link {
        Ok(original) => Ok(Some(original)),
        // A read-only inode, such as one of a deduplicating store, must keep its content.
        Err(Errno::ACCESS | Errno::PERM | Errno::NOTSUP) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Copies the file `name` to `original`, and renames the temporary link of `original` to `name`.
fn restore_inode(directory: BorrowedFd<'_>, mut original: File, name: &OsStr) -> io::Result<()> {
    fail_point!("fs.renamed");
    // The rename must be durable before the only copy of the old content is overwritten.
    open_file(directory, ".".as_ref(), OFlags::RDONLY)?.sync_all()?;
    for _ in 0..MAX_COPY_ATTEMPTS {
        let mut current = open_file(directory, name, OFlags::RDONLY)?;
        let metadata = current.metadata()?;
        let content = read_content(&mut current)?;
        original.set_len(0)?;
        fail_point!("fs.truncated");
        original.rewind()?;
        original.write_all(&content)?;
        // Only the owner may set the time.
        let _ = original.set_modified(metadata.modified()?);
        original.sync_all()?;
        fail_point!("fs.copied");
        let latest_metadata = open_file(directory, name, OFlags::RDONLY)?.metadata()?;
        if Stat::from(&latest_metadata) == Stat::from(&metadata) {
            return Ok(renameat(directory, get_link_name(name), directory, name)?);
        }
    }
    Err(io::Error::other("another program modified the file during each copy attempt"))
}

/// Returns `true` if `original` is detached from `current` and was not edited via another link.
fn can_overwrite(original: &mut File, current: &mut File) -> io::Result<bool> {
    let (old, new) = (original.metadata()?, current.metadata()?);
    Ok(old.ino() != new.ino()
        && (old.modified()? <= new.modified()?
            || crate::is_partial_copy(&read_content(original)?, &read_content(current)?)))
}

fn get_link_name(name: &OsStr) -> OsString {
    [OsStr::new(".providerctl-inode-"), name].into_iter().collect()
}

fn open_file(directory: BorrowedFd<'_>, name: &OsStr, access: OFlags) -> Result<File, Errno> {
    let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    openat(directory, name, flags, Mode::empty()).map(File::from)
}

fn read_content(file: &mut File) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    file.read_to_end(&mut content).map(|_| content)
}
