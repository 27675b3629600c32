//! Registers the daemon with the service manager of the user's session.

#[cfg(target_os = "macos")]
mod launchd;
#[cfg(any(target_os = "macos", test))]
mod plist;
#[cfg(not(target_os = "macos"))]
mod systemd;

use std::{
    ffi::OsStr,
    fs,
    path::Path,
    process::{Command, Stdio},
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use workspace::Dirs;

#[cfg(target_os = "macos")]
pub use self::launchd::UserService;
#[cfg(not(target_os = "macos"))]
pub use self::systemd::UserService;

/// Lists the variables that a service manager does not inherit from the shell.
fn list_variables<'a>(
    dirs: &'a Dirs,
    search_path: &'a OsStr,
) -> impl Iterator<Item = (&'static str, &'a OsStr)> {
    let Dirs { config, state, cache, .. } = dirs;
    [("XDG_CONFIG_HOME", config), ("XDG_STATE_HOME", state), ("XDG_CACHE_HOME", cache)]
        .into_iter()
        .filter_map(|(name, dir)| Some((name, dir.parent()?.as_os_str())))
        .chain([("PATH", search_path)])
}

/// Fails if the file at `path` exists and does not start with `header`.
fn check_ownership(path: &Path, header: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|bytes| !bytes.starts_with(header.as_bytes())) {
        let message = format!("`{}` was not written by providerctl", path.display());
        return Err(Error::new(ErrorKind::Conflict, message).hint("rename or delete the file"));
    }
    Ok(())
}

fn run_control_program(program: &str, args: &[&str]) -> Result<()> {
    let output = Command::new(program).args(args).stdin(Stdio::null()).output();
    let output = output.path_context("run", program)?;
    if output.status.success() {
        return Ok(());
    }
    let cause = String::from_utf8_lossy(&output.stderr);
    let message = format!("`{program} {}` failed: {}", args.join(" "), cause.trim());
    Err(Error::new(ErrorKind::Io, message))
}
