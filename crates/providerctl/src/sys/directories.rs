//! Locates providerctl's directories according to the XDG Base Directory specification.

use std::path::PathBuf;

use diagnostics::{Error, ErrorKind, Result};
use etcetera::{BaseStrategy, base_strategy::Xdg};
use workspace::Dirs;

use super::root_guard;

const APP: &str = "providerctl";

/// Path of the policy that applies to every user.
pub(crate) const SYSTEM_POLICY: &str = "/etc/providerctl/policy.toml";

/// Resolves the directories from the environment. Fails for root if another user owns any of them.
pub(crate) fn resolve_dirs() -> Result<Dirs> {
    let xdg = load_xdg()?;
    let state = xdg.state_dir().unwrap_or_else(|| xdg.data_dir()).join(APP);
    // `su` preserves `XDG_RUNTIME_DIR`; the XDG specification says to ignore it in that case.
    let runtime = xdg.runtime_dir().filter(|dir| root_guard::find_foreign_owner(dir).is_none());
    let dirs = Dirs {
        home: xdg.home_dir().to_owned(),
        config: xdg.config_dir().join(APP),
        cache: xdg.cache_dir().join(APP),
        runtime: runtime.map_or_else(|| state.join("run"), |dir| dir.join(APP)),
        state,
    };
    root_guard::check_owners(&dirs.home, [&*dirs.config, &dirs.state, &dirs.cache])?;
    Ok(dirs)
}

/// Returns `$XDG_DATA_HOME`, in which only other programs store files.
pub(crate) fn resolve_data_home() -> Result<PathBuf> {
    Ok(load_xdg()?.data_dir())
}

fn load_xdg() -> Result<Xdg> {
    Xdg::new().map_err(|_| {
        Error::new(ErrorKind::NotFound, "cannot find your home directory").hint("set `HOME`")
    })
}
