//! Manages the launchd agent that runs the daemon in every session.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use diagnostics::{IoContext, Result};
use providerctl_fs::durable;
use workspace::Dirs;

use super::{
    check_ownership, list_variables,
    plist::{HEADER, LABEL, render_agent},
    run_control_program,
};

/// The daemon's launchd agent, which may not be installed.
pub struct UserService<'a> {
    dirs: &'a Dirs,
    /// Path of the agent's property list.
    pub path: PathBuf,
}

impl<'a> UserService<'a> {
    /// The name of the service manager.
    pub const MANAGER: &'static str = "launchd";

    /// Returns the agent of the user who owns `dirs`.
    pub fn new(dirs: &'a Dirs) -> Self {
        Self { dirs, path: dirs.home.join(format!("Library/LaunchAgents/{LABEL}.plist")) }
    }

    /// Returns `true` if the property list exists.
    pub fn is_installed(&self) -> bool {
        self.path.exists()
    }

    /// Writes an agent that runs `executable`, with `search_path` as its `PATH`.
    pub fn install(&self, executable: &Path, search_path: &OsStr) -> Result<()> {
        check_ownership(&self.path, HEADER)?;
        let text = render_agent(executable, list_variables(self.dirs, search_path))?;
        durable::create_dirs(self.path.parent().unwrap_or(&self.path))?;
        fs::write(&self.path, text).path_context("write", &self.path)?;
        // launchd ignores a property list that the group may write.
        providerctl_fs::set_mode(&self.path, 0o644).path_context("protect", &self.path)
    }

    /// Stops the agent if it is loaded, and deletes it.
    pub fn uninstall(&self) -> Result<()> {
        check_ownership(&self.path, HEADER)?;
        unload_agent();
        durable::remove_file(&self.path)
    }

    /// Enables the agent, and unloads any earlier version. Fails without a login session.
    pub fn load(&self) -> Result<()> {
        run_control_program("launchctl", &["enable", &format!("{}/{LABEL}", get_domain())])?;
        unload_agent();
        Ok(())
    }

    /// Loads the agent, which starts it.
    pub fn start(&self) -> Result<()> {
        run_control_program(
            "launchctl",
            &["bootstrap", &get_domain(), &self.path.to_string_lossy()],
        )
    }
}

fn get_domain() -> String {
    format!("gui/{}", rustix::process::geteuid().as_raw())
}

fn unload_agent() {
    // The command fails if the agent is not loaded.
    let _ = run_control_program("launchctl", &["bootout", &format!("{}/{LABEL}", get_domain())]);
}
