//! Prevents root from creating files in another user's directories, which that user could then not
//! modify.

use std::{env, os::unix::fs::MetadataExt, path::Path};

use diagnostics::{Error, ErrorKind, Result};
use rustix::fs::Mode;

/// Fails if this process is root, and `home` or one of `directories` belongs to another user.
///
/// Mounts inside root's own home are treated as owned by root.
pub(crate) fn check_owners<'a>(
    home: &'a Path,
    directories: impl IntoIterator<Item = &'a Path>,
) -> Result<()> {
    // A CI runner mounts a temporary home, owned by the runner's uid, into a job's container.
    if env::var_os("CI").is_some() && env::var_os("SUDO_UID").is_none() {
        return Ok(());
    }
    let outside_home = directories.into_iter().filter(|directory| !directory.starts_with(home));
    for directory in [home].into_iter().chain(outside_home) {
        if let Some(uid) = find_foreign_owner(directory) {
            let message = format!(
                "providerctl runs as root, but `{}` belongs to uid {uid}, who could not modify the files that root creates",
                directory.display()
            );
            return Err(Error::new(ErrorKind::Refused, message)
                .hint("run it as that user, without `sudo`")
                .hint("to work as root, set `HOME` and the other directory variables to root's directories, as `sudo -i` does"));
        }
    }
    Ok(())
}

/// Fails if this process is root through `sudo`, and `project_root` belongs to another user.
///
/// Without `sudo`, root in a container often runs in a project that another uid has mounted.
pub(crate) fn check_project_owner(project_root: &Path) -> Result<()> {
    env::var_os("SUDO_UID").map_or(Ok(()), |_| check_owners(project_root, []))
}

/// Returns the uid that owns `directory`, or its nearest existing ancestor, if this process is root
/// and the owner is not. A sticky directory, such as `/tmp`, is shared by all users.
pub(super) fn find_foreign_owner(directory: &Path) -> Option<u32> {
    if !rustix::process::geteuid().is_root() {
        return None;
    }
    let metadata = directory.ancestors().find_map(|path| path.metadata().ok())?;
    let is_shared = Mode::from_raw_mode(metadata.mode() as _).contains(Mode::SVTX);
    (metadata.uid() != 0 && !is_shared).then(|| metadata.uid())
}
