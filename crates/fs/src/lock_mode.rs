//! Defines the mode and the backoff that the back ends of the directory lock share.

use std::{io, thread, time::Duration};

/// The mode of a [`DirectoryLock`](crate::DirectoryLock). On Linux, the discriminant is the offset
/// of the locked byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockMode {
    /// Excludes every other lock holder.
    Exclusive = 0,
    /// Excludes the holders of exclusive locks.
    Shared = 1,
}

/// Calls `on_wait` and sleeps. Random jitter separates two processes that both backed off.
pub(crate) fn back_off(on_wait: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    on_wait().map(|()| thread::sleep(Duration::from_micros(fastrand::u64(500..10_000))))
}

#[cfg(test)]
mod tests {
    use std::{fs::File, path::Path};

    use super::{
        LockMode::{Exclusive, Shared},
        *,
    };
    use crate::DirectoryLock;

    fn try_acquire(directory: &Path, mode: LockMode) -> io::Result<DirectoryLock> {
        DirectoryLock::acquire(directory, mode, || Err(io::ErrorKind::WouldBlock.into()))
    }

    #[test]
    fn only_shared_locks_overlap() -> io::Result<()> {
        let directory = tempfile::tempdir()?;
        for (first, second, expected) in [
            (Shared, Shared, true),
            (Shared, Exclusive, false),
            (Exclusive, Shared, false),
            (Exclusive, Exclusive, false),
        ] {
            let _guard = try_acquire(directory.path(), first)?;
            let is_acquired = try_acquire(directory.path(), second).is_ok();
            assert_eq!(is_acquired, expected, "{first:?}, then {second:?}");
        }
        Ok(())
    }

    #[test]
    fn flock_is_independent() -> io::Result<()> {
        let directory = tempfile::tempdir()?;
        let _guard = try_acquire(directory.path(), Exclusive)?;
        File::open(&directory)?.try_lock()?;
        assert!(try_acquire(directory.path(), Exclusive).is_err(), "closing must not unlock");
        Ok(())
    }
}
