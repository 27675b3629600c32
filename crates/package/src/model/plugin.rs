//! Claude Code plugins, which are installed whole in addition to their components.

use protocol::RelPath;
use serde::{Deserialize, Serialize};

use crate::{Blob, Body, FileList, Kind, Name};

/// The directory of a Claude Code plugin, reduced to the selected components.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plugin {
    /// The files, without MCP server definitions, since the user's manifest controls servers.
    pub files: FileList,
    /// The programs that the plugin runs and that none of its components declares.
    pub programs: Vec<PluginProgram>,
    /// Descriptions of the content that only a plugin can have, such as `language servers`.
    pub features: Vec<String>,
    /// The keys of `userConfig`.
    pub option_keys: Vec<String>,
    /// The kind and name of each component in the plugin, with the path of its directory or file.
    pub members: Vec<(Kind, Name, String)>,
}

/// A command that Claude Code runs for a [`Plugin`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PluginProgram {
    /// The triggering event, or `None` if the command runs when the plugin is used.
    pub event: Option<String>,
    /// The command line, or the path of a file in the plugin.
    pub command: String,
}

/// The relation of a component to the [`Plugin`] that contains it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PluginMember {
    /// The installed name of the plugin.
    pub plugin: Name,
    /// The name of the component in the plugin.
    pub name: Name,
    /// The name under which Claude Code lists the component, such as `PLUGIN:NAME`.
    pub reference: String,
    /// The name and `SKILL.md` of a skill or command where Claude Code does not load the plugin.
    pub standalone: Option<(Name, Blob)>,
    /// The body of an agent or hook where the plugin is not loaded, unless it equals the
    /// component's. MCP tools have the names that they have in the plugin.
    pub copy: Option<Body>,
    /// For a skill whose separate copy is rewritten, the forms of its file that OpenCode skips.
    pub hidden_skill: Option<HiddenSkill>,
    /// `true` for a server that refers to an option of the plugin.
    pub uses_options: bool,
}

/// A `SKILL.md` that Claude Code loads from a plugin, and that OpenCode skips because its `name` is
/// not a string.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HiddenSkill {
    /// The path of the file in the plugin.
    pub path: RelPath,
    /// The file without `name`. If the directory has another name, this equals `with_name_in_list`.
    pub without_name: Blob,
    /// The file with `name` as a list of one item, which Claude Code converts to that item.
    pub with_name_in_list: Blob,
}

impl Plugin {
    /// Returns the prefix of the tool names of the server `server` in the plugin `plugin`.
    pub fn format_tool_prefix(plugin: &str, server: &str) -> String {
        format!("mcp__plugin_{plugin}_{server}")
    }

    /// Returns the environment variable that replaces the option `key` outside the plugin.
    pub fn format_option_variable(key: &str) -> String {
        key.to_ascii_uppercase().replace(['-', '.'], "_")
    }
}
