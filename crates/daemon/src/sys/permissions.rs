//! Restricts files and directories to the current user.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use providerctl_fs::durable::create_private_dir;

/// Creates `dir`, or restricts an existing directory to the user. Fails if another user owns it.
pub(crate) fn ensure_private_dir(dir: &Path) -> Result<()> {
    create_private_dir(dir)?;
    if !is_current_user(dir.metadata().path_context("inspect", dir)?.uid()) {
        let message = format!("`{}` belongs to another user", dir.display());
        return Err(Error::new(ErrorKind::Refused, message)
            .hint("set `XDG_RUNTIME_DIR` to a directory that you own"));
    }
    fs::set_permissions(dir, Permissions::from_mode(0o700)).path_context("protect", dir)
}

pub(super) fn is_current_user(uid: u32) -> bool {
    uid == rustix::process::geteuid().as_raw()
}
