//! Locates the daemon's files, and acquires the lock that makes it the user's only daemon.

use std::{
    fs::{File, TryLockError},
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use workspace::Dirs;

/// Time allowed for running jobs to commit or abort. A slower worker outlives the daemon.
pub(crate) const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);

/// Returns the path of the daemon's log.
pub fn get_log_path(dirs: &Dirs) -> PathBuf {
    dirs.state.join("daemon.log")
}

/// Returns the path of the daemon's socket.
pub fn get_socket_path(dirs: &Dirs) -> PathBuf {
    dirs.runtime.join("daemon.sock")
}

/// Returns the path of the socket through which `mcp run` reaches the shared servers.
pub(crate) fn get_pool_socket_path(dirs: &Dirs) -> PathBuf {
    dirs.runtime.join("mcp.sock")
}

/// Returns the directory in which clients write plans for `hand_over`.
pub(crate) fn get_plans_dir(dirs: &Dirs) -> PathBuf {
    dirs.runtime.join("plans")
}

/// Acquires the lock, waiting as long as a shutdown may take. Aborts if `on_contention` fails.
pub(crate) fn acquire_lock(dirs: &Dirs, on_contention: impl Fn() -> Result<()>) -> Result<File> {
    let path = dirs.runtime.join("daemon.lock");
    let lock = File::options().append(true).create(true).open(&path).path_context("open", &path)?;
    let deadline = Instant::now() + SHUTDOWN_TIMEOUT + Duration::from_secs(5);
    while Instant::now() < deadline {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => on_contention()?,
            other => return other.path_context("lock", &path).map(|()| lock),
        }
        thread::sleep(Duration::from_millis(5));
    }
    let message = format!("a daemon holds `{}` and does not respond", path.display());
    Err(Error::new(ErrorKind::Io, message).hint("kill that process; `fuser` on the file shows it"))
}
