//! Expands the templates in the command line of a local server.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use package::Transport;

use crate::{Caller, McpServer, Values, program::ProgramSearch};

/// The command line of a local server, with its references expanded.
pub(crate) struct LocalCommand {
    pub(crate) command: OsString,
    pub(crate) args: Vec<OsString>,
    /// The variables that the server declares.
    pub(crate) env: BTreeMap<OsString, OsString>,
    /// The working directory.
    pub(crate) dir: PathBuf,
}

impl LocalCommand {
    /// Expands the command line of `server` with `values`. Returns `None` if `server` is remote.
    pub(crate) fn expand(server: &McpServer, caller: &Caller, values: &Values) -> Option<Self> {
        let Transport::Stdio { command, args, env, cwd } = &server.approved.server.transport else {
            return None;
        };
        let mut dir = server.get_base_dir(caller).to_owned();
        dir.extend(cwd.iter().map(|cwd| values.expand(cwd)));
        Some(Self {
            command: values.expand(command),
            args: args.iter().map(|arg| values.expand(arg)).collect(),
            env: env.iter().map(|(name, value)| (name.into(), values.expand(value))).collect(),
            dir,
        })
    }

    /// Returns the search in the declared `PATH`, or else in the `PATH` of `caller`.
    pub(crate) fn to_program_search<'a>(&'a self, caller: &'a Caller) -> ProgramSearch<'a> {
        let declared_path = self.env.get(OsStr::new("PATH")).map(OsString::as_os_str);
        ProgramSearch { caller, path: declared_path.or(caller.get_var("PATH")), dir: &self.dir }
    }
}
