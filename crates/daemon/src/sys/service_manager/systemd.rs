//! Manages the systemd user unit that runs the daemon in every session.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use diagnostics::{Error, IoContext, Result};
use providerctl_fs::durable;
use workspace::Dirs;

use super::{check_ownership, list_variables, run_control_program};

const UNIT_NAME: &str = "providerctl.service";

/// The unit file's first line, which identifies it as written by providerctl.
const HEADER: &str =
    "# Written by `providerctl daemon install`. Make changes with `systemctl --user edit`.";

/// The daemon's systemd user unit, which may not be installed.
pub struct UserService<'a> {
    dirs: &'a Dirs,
    /// Path of the unit file.
    pub path: PathBuf,
    /// Path of the symlink that enables the unit.
    link: PathBuf,
}

impl<'a> UserService<'a> {
    /// The name of the service manager.
    pub const MANAGER: &'static str = "systemd";

    /// Returns the unit of the user who owns `dirs`.
    pub fn new(dirs: &'a Dirs) -> Self {
        let dir = dirs.config.with_file_name("systemd").join("user");
        Self {
            dirs,
            path: dir.join(UNIT_NAME),
            link: dir.join("default.target.wants").join(UNIT_NAME),
        }
    }

    /// Returns `true` if the unit file exists.
    pub fn is_installed(&self) -> bool {
        self.path.exists()
    }

    /// Writes and enables a unit that runs `executable`, with `search_path` as its `PATH`.
    pub fn install(&self, executable: &Path, search_path: &OsStr) -> Result<()> {
        check_ownership(&self.path, HEADER)?;
        let text = self.render(executable, search_path)?;
        let wants_dir = self.link.parent().unwrap_or(&self.link);
        durable::create_dirs(wants_dir)?;
        fs::write(&self.path, text).path_context("write", &self.path)?;
        durable::remove_file(&self.link)?;
        std::os::unix::fs::symlink(&self.path, &self.link).path_context("create", &self.link)
    }

    /// Deletes the unit, and reloads systemd if it is reachable.
    pub fn uninstall(&self) -> Result<()> {
        check_ownership(&self.path, HEADER)?;
        let _ = run_systemctl(&["stop", UNIT_NAME]);
        durable::remove_file(&self.link)?;
        durable::remove_file(&self.path)?;
        let _ = run_systemctl(&["daemon-reload"]);
        Ok(())
    }

    /// Reloads systemd's units. Fails if the user's systemd is not running.
    pub fn load(&self) -> Result<()> {
        run_systemctl(&["daemon-reload"])
    }

    /// Starts the unit through the user's systemd.
    pub fn start(&self) -> Result<()> {
        run_systemctl(&["start", UNIT_NAME])
    }

    /// Renders the unit file, with the variables that systemd does not inherit from the shell.
    fn render(&self, executable: &Path, search_path: &OsStr) -> Result<String> {
        let mut environment = String::new();
        for (name, value) in list_variables(self.dirs, search_path) {
            environment += &format!("Environment=\"{name}={}\"\n", escape_value(value)?);
        }
        if executable.to_string_lossy().contains(['"', '\'', '\\']) {
            let message = format!("systemd cannot run `{}`", executable.display());
            return Err(Error::new_invalid(message)
                .hint("install providerctl at a path without quotes or backslashes"));
        }
        let executable = escape_value(executable.as_os_str())?;
        Ok(format!(
            "{HEADER}\n\
             [Unit]\n\
             Description=Keeps AI coding harnesses in the state that their manifests describe\n\n\
             [Service]\n\
             Type=exec\n\
             ExecStart=\"{executable}\" daemon run\n\
             {environment}\
             Restart=on-failure\n\
             # Only the daemon gets SIGTERM, so that it can let its workers commit or abort.\n\
             KillMode=mixed\n\n\
             [Install]\n\
             WantedBy=default.target\n"
        ))
    }
}

/// Escapes `value` for use between double quotes in a unit file.
fn escape_value(value: &OsStr) -> Result<String> {
    let Some(text) = value.to_str().filter(|text| !text.contains(char::is_control)) else {
        let message = format!("`{}` cannot be written in a systemd unit", value.display());
        return Err(Error::new_invalid(message));
    };
    Ok(text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

fn run_systemctl(args: &[&str]) -> Result<()> {
    run_control_program("systemctl", &[&["--user"], args].concat())
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn values_are_escaped_or_rejected() {
        for (value, expected) in [
            (&b"/usr/my bin"[..], Some("/usr/my bin")),
            (b"100%h", Some("100%%h")),
            (br#"a"b"#, Some(r#"a\"b"#)),
            (br#"a\"b"#, Some(r#"a\\\"b"#)),
            (b"a\nExecStart=b", None),
            (b"a\tb", None),
            (b"\xff", None),
        ] {
            let value = OsStr::from_bytes(value);
            assert_eq!(escape_value(value).ok().as_deref(), expected, "{value:?}");
        }
    }
}
