//! Describes the process that requests a server.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::PathBuf,
};

/// The process that requests a server.
pub struct Caller {
    /// Working directory of the process.
    pub dir: PathBuf,
    /// Environment of the process.
    pub env: BTreeMap<OsString, OsString>,
}

impl Caller {
    /// Returns the value of the environment variable `name`, unless it is unset or empty.
    pub fn get_var(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }
}
