//! Selects the variables that a server inherits from its caller.

use std::{collections::BTreeMap, ffi::OsString};

use crate::{Caller, McpServer};

/// The variables that describe the user's account and desktop, and that contain no secret.
const BASIC_VARIABLES: [&str; 15] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "HOME",
    "LANG",
    "LOGNAME",
    "NODE_EXTRA_CA_CERTS",
    "PATH",
    "SHELL",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TMPDIR",
    "TZ",
    "USER",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
];
const BASIC_PREFIXES: [&str; 2] = ["LC_", "XDG_"];

impl McpServer<'_> {
    /// Returns the variables of `caller` that the server gets without declaring them.
    ///
    /// A shared server gets only the basic variables. Any other variable may be a secret of the
    /// first session, which the server would use for all sessions.
    pub(crate) fn list_inherited_variables(&self, caller: &Caller) -> BTreeMap<OsString, OsString> {
        let is_basic = |name: &str| {
            BASIC_VARIABLES.contains(&name)
                || BASIC_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        };
        let mut variables = caller.env.clone();
        variables.retain(|name, _| {
            self.confinement().is_none()
                && (!self.is_shared() || name.to_str().is_some_and(is_basic))
        });
        variables
    }
}
