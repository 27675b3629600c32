//! A hook, and the dialect that it was written in.

use serde::{Deserialize, Serialize};

use crate::Name;

/// The name of Claude Code's variable for the package directory.
const CLAUDE_ROOT_VARIABLE: &str = "CLAUDE_PLUGIN_ROOT";

/// The name of Claude Code's variable for the package's data directory.
const CLAUDE_DATA_VARIABLE: &str = "CLAUDE_PLUGIN_DATA";

/// A shell command that runs on an event.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    /// The event. See also [`HookOrigin::event`].
    pub event: String,
    /// A pattern over the tool names, or other event details, of the hook's own harness.
    pub matcher: Option<String>,
    /// The shell command. Expects [`Self::list_root_variables`] to be set.
    pub command: String,
    /// Timeout in seconds.
    pub timeout: Option<u32>,
    /// The `if` field: a permission rule that a tool call must match.
    pub condition: Option<String>,
    /// `true` if the harness does not wait for the command.
    pub is_async: bool,
    /// The harness that the hook was written for, or `None` for Claude Code.
    pub origin: Option<HookOrigin>,
    /// Other fields, which are passed only to the hook's own harness, as pairs of key and
    /// JSON-encoded value.
    pub fields: Vec<(String, String)>,
}

/// The harness that a [`Hook`] was written for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HookOrigin {
    /// The harness's ID.
    pub harness: Name,
    /// The event, as that harness names it.
    pub event: String,
}

impl Hook {
    /// Returns the names of the variables by which the command refers to its package directory.
    pub fn list_root_variables(&self) -> Vec<&str> {
        if self.command.contains(CLAUDE_ROOT_VARIABLE) {
            return vec![CLAUDE_ROOT_VARIABLE];
        }
        self.list_variables(|name| name.ends_with("PLUGIN_ROOT") || name == "extensionPath")
    }

    /// Returns the names of the variables by which the command refers to its data directory.
    pub fn list_data_variables(&self) -> Vec<&str> {
        if self.command.contains(CLAUDE_DATA_VARIABLE) {
            return vec![CLAUDE_DATA_VARIABLE];
        }
        self.list_variables(|name| name.ends_with("PLUGIN_DATA"))
    }

    /// Returns the root variables, followed by the data variables.
    pub fn list_directory_variables(&self) -> Vec<&str> {
        [self.list_root_variables(), self.list_data_variables()].concat()
    }

    fn list_variables(&self, is_selected: impl Fn(&str) -> bool) -> Vec<&str> {
        let references = self.command.split('$').skip(1).map(|rest| rest.trim_start_matches('{'));
        let is_delimiter = |character: char| !character.is_ascii_alphanumeric() && character != '_';
        let mut names: Vec<_> = (references.filter_map(|rest| rest.split(is_delimiter).next()))
            .filter(|name| is_selected(name))
            .collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}
