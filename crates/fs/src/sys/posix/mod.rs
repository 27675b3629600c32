//! Replaces the Linux calls for which POSIX has an equivalent.

mod directory_lock;

use std::{
    env, io,
    path::{Path, PathBuf},
    sync::LazyLock,
};

pub use self::directory_lock::DirectoryLock;
use crate::{Dir, MountId};

/// Returns the real path of the running executable. After an upgrade, the path names the new build.
pub fn get_current_executable() -> &'static Path {
    // An empty path makes the caller's own operation fail.
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        env::current_exe().and_then(|path| path.canonicalize()).unwrap_or_default()
    });
    &PATH
}

impl Dir {
    /// Opens the directory `path` relative to `start`, following no symlink in any component.
    #[cfg(not(target_os = "macos"))]
    pub(crate) fn open_nofollow_at(
        start: std::os::fd::BorrowedFd<'_>,
        path: &Path,
    ) -> io::Result<crate::DirLookup> {
        super::unix::lookup::open_by_component(start, path)
    }

    /// Returns the identity of the mount that contains the directory.
    pub fn get_mount_id(&self) -> io::Result<MountId> {
        Ok(MountId { id: None, device: rustix::fs::fstat(&self.0)?.st_dev as _ })
    }
}
