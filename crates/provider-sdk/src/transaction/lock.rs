//! Locks a shared file against concurrent writes by other providers and by the harness.

use std::{
    ffi::{OsStr, OsString},
    fs::{File, TryLockError},
    io,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use diagnostics::IoContext;
use protocol::delta::Locking;
use providerctl_fs::get_mode;

use crate::{
    dir::{Dir, FileLookup, split_path},
    error::Result,
};

/// Age at which an unmodified lock directory is stale. The harness uses the same threshold.
const STALE_LOCK_AGE: Duration = Duration::from_secs(10);
const LOCK_TIMEOUT: Duration = Duration::from_secs(15);
const MIN_POLL_INTERVAL: Duration = Duration::from_micros(100);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Mode bit that atomically marks a new lock directory as a provider's. The directory must stay
/// empty, because the harness removes a stale lock with `rmdir`.
const STICKY_BIT: u32 = 0o1000;
const FLOCK_FILE: &str = ".mcp-writer.lock";

/// Locks the shared files of `dir` against other providers, without creating a lock file.
pub(super) fn lock_directory(dir: &Dir) -> Result<File> {
    let handle = dir.open_handle()?;
    wait_for_lock(dir.path(), || try_flock(&handle))?;
    Ok(handle)
}

/// The harness's own lock on a file. Must be acquired after [`lock_directory`].
pub(super) enum HarnessLock {
    Directory(Dir, OsString),
    Flock { _file: File },
}

impl HarnessLock {
    /// Locks the file that the harness opens at `harness_path`, if there is a lock to acquire.
    pub(super) fn acquire(locking: Locking, harness_path: &Path) -> Result<Option<Self>> {
        let Some(dir) = open_lock_parent(locking, harness_path)? else { return Ok(None) };
        if locking == Locking::Directory {
            let name = get_lock_dir_name(harness_path);
            wait_for_lock(&dir.join(&name), || try_mkdir_lock(&dir, &name))?;
            return Ok(Some(Self::Directory(dir, name)));
        }
        let FileLookup::File(file, _) = dir.open(FLOCK_FILE.as_ref())? else { return Ok(None) };
        wait_for_lock(&dir.join(FLOCK_FILE.as_ref()), || try_flock(&file))?;
        Ok(Some(Self::Flock { _file: file }))
    }

    /// Removes the stale lock of a killed provider.
    pub(super) fn remove_stale_lock(locking: Locking, harness_path: &Path) -> Result<()> {
        let name = get_lock_dir_name(harness_path);
        if let Some(dir) = open_lock_parent(locking, harness_path)?
            && dir
                .join(&name)
                .symlink_metadata()
                .is_ok_and(|lock| get_mode(&lock) & STICKY_BIT != 0)
        {
            dir.remove_if_empty(&name);
        }
        Ok(())
    }
}

impl Drop for HarnessLock {
    fn drop(&mut self) {
        if let Self::Directory(dir, name) = self {
            dir.remove_if_empty(name);
        }
    }
}

fn open_lock_parent(locking: Locking, harness_path: &Path) -> Result<Option<Dir>> {
    if locking == Locking::None {
        return Ok(None);
    }
    // The harness follows symlinks in this path, so resolve them too.
    match split_path(harness_path).0.canonicalize() {
        Ok(real_path) => Ok(Dir::open_nofollow(&real_path)?.into_dir()),
        Err(_) => Ok(None),
    }
}

fn get_lock_dir_name(harness_path: &Path) -> OsString {
    Path::new(split_path(harness_path).1).with_added_extension("lock").into()
}

fn try_mkdir_lock(dir: &Dir, name: &OsStr) -> io::Result<bool> {
    match dir.handle.create_dir(name, STICKY_BIT | 0o755) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        result => return result.map(|()| true),
    }
    if let Ok(lock) = dir.join(name).symlink_metadata() {
        // The directory lock excludes other providers, so a lock with the sticky bit has no live
        // owner.
        let age = lock.modified()?.elapsed().unwrap_or_default();
        if get_mode(&lock) & STICKY_BIT != 0 || age > STALE_LOCK_AGE {
            dir.remove_if_empty(name);
        }
    }
    Ok(false)
}

fn try_flock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

fn wait_for_lock(lock: &Path, mut try_lock: impl FnMut() -> io::Result<bool>) -> Result<()> {
    let start_time = Instant::now();
    while !try_lock().path_context("lock", lock)? {
        if start_time.elapsed() > LOCK_TIMEOUT {
            let cause = format!("another program has held it for {} s", LOCK_TIMEOUT.as_secs());
            return Err(io::Error::other(cause)).path_context("lock", lock)?;
        }
        // Back off: another provider holds the lock briefly, but a harness may take seconds.
        thread::sleep((start_time.elapsed() / 8).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL));
    }
    Ok(())
}
