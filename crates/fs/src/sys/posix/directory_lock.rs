//! Implements a reader-writer lock on a directory, through a lock file that is named for its inode.
//!
//! Providers take `flock` on directories while the host holds this lock, and on BSD systems every
//! kind of lock on the directory itself conflicts with their `flock`.

use std::{
    fs::{File, TryLockError},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rustix::process::geteuid;

use crate::{
    lock_mode::{LockMode, back_off},
    sys::unix::{build_write_options, create_dirs_with_mode},
};

/// A lock that is released on drop, or when its process exits.
#[derive(Debug)]
pub struct DirectoryLock {
    _file: File,
}

impl DirectoryLock {
    /// Locks `directory`, calling `on_wait` before each backoff. An error from `on_wait` aborts.
    pub fn acquire(
        directory: &Path,
        mode: LockMode,
        mut on_wait: impl FnMut() -> io::Result<()>,
    ) -> io::Result<Self> {
        let metadata = directory.metadata()?;
        let path = create_lock_dir()?.join(format!("{:x}-{:x}", metadata.dev(), metadata.ino()));
        // Truncating updates the modification time, by which the system expires temporary files.
        let file = build_write_options(0o600).create(true).truncate(true).open(path)?;
        loop {
            let result = match mode {
                LockMode::Exclusive => file.try_lock(),
                LockMode::Shared => file.try_lock_shared(),
            };
            match result {
                Ok(()) => return Ok(Self { _file: file }),
                Err(TryLockError::WouldBlock) => back_off(&mut on_wait)?,
                Err(TryLockError::Error(cause)) => return Err(cause),
            }
        }
    }
}

/// Creates the user's directory of lock files. The path depends on no variable, so that commands
/// with different environments exclude each other.
fn create_lock_dir() -> io::Result<PathBuf> {
    let uid = geteuid().as_raw();
    let path = PathBuf::from(format!("/tmp/providerctl-locks-{uid}"));
    create_dirs_with_mode(&path, 0o700)?;
    let metadata = path.symlink_metadata()?;
    if !metadata.is_dir() || metadata.uid() != uid {
        let message = format!("`{}` is not a directory of uid {uid}; delete it", path.display());
        return Err(io::Error::other(message));
    }
    Ok(path)
}
