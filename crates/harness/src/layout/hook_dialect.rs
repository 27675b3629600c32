//! The format of a harness's hook entries, and of the JSON that it exchanges with a hook.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The format of hooks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HookDialect {
    /// Format of one hook entry.
    pub format: HookFormat,
    /// Pairs of Claude Code's event name and the native name. Empty if all events are the same.
    pub events: Vec<(String, String)>,
    /// `true` if timeouts are in milliseconds.
    pub milliseconds: bool,
    /// `true` if the harness expands `$V` in the command before passing it to the shell.
    pub expands: bool,
    /// The conversion tables of `providerctl hook run`. If `None`, every hook runs unconverted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<HookProtocol>,
}

/// The format of one hook entry.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookFormat {
    /// A group with a `matcher` and its `hooks`.
    #[default]
    Grouped,
    /// One object with no matcher, in a file of `version` 1.
    Flat {
        /// The key of the shell command.
        command: String,
        /// The key of the timeout.
        timeout: String,
    },
    /// One object with no matcher, in a single list `hooks` for all events.
    Listed {
        /// The key of the event.
        event: String,
        /// The key of the hook's unique name, if the harness requires a name.
        #[serde(default)]
        name: Option<String>,
        /// The key of a flag without which a failed `PreToolUse` hook does not block.
        #[serde(default)]
        strict: Option<String>,
        /// The maximum timeout that the harness accepts, in seconds.
        #[serde(default)]
        max_timeout: Option<u32>,
    },
}

/// The differences between a harness's hook input and output and Claude Code's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HookProtocol {
    /// `true` if the harness runs Claude Code's hooks unchanged, except for renamed `tools`.
    pub is_compatible: bool,
    /// `true` if a hook entry can have `if`.
    pub supports_condition: bool,
    /// `true` if a hook entry can have `async`.
    pub supports_async: bool,
    /// A variable that only this harness sets for its hooks. An entry in another harness's file
    /// tests it, so that the hook does not run twice.
    pub marker_variable: Option<String>,
    /// The other harnesses whose hook files this harness also runs, in addition to `reads`.
    pub runs_hooks_of: Vec<String>,
    /// `true` if the harness does not start a command that refers to an unset variable.
    pub checks_variables: bool,
    /// `true` if the harness ignores the user's hook file in a project that has a hook file.
    pub project_shadows_user: bool,
    /// `true` if the harness runs the hooks of each ancestor directory in its working directory,
    /// and sets no variable for the project's directory.
    pub searches_ancestors: bool,
    /// Pairs of Claude Code's key and the native key in the input.
    pub input_keys: Vec<(String, String)>,
    /// Pairs of Claude Code's `source` of a session and the native value.
    pub session_sources: Vec<(String, String)>,
    /// The built-in tools.
    pub tools: Vec<HookTool>,
    /// Name template of an MCP tool, with `{server}` and `{tool}`. `None` if the name has no server.
    pub mcp_tool: Option<String>,
    /// The output for each signal. The first reply that applies is used.
    pub replies: Vec<HookReply>,
    /// Claude Code's names of the events whose added context the harness discards.
    pub ignores_context: Vec<String>,
}

/// A built-in tool, as it appears in a hook's input.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HookTool {
    /// Claude Code's name.
    pub claude: String,
    /// The native name.
    pub native: String,
    /// The value of the input's `command` that selects this entry, for a tool with several
    /// operations.
    pub operation: Option<String>,
    /// Pairs of Claude Code's key and the native key in the tool's input.
    pub input_keys: Vec<(String, String)>,
    /// `true` if the input is a patch in the format of Codex's `apply_patch`.
    pub is_patch: bool,
}

/// The JSON by which a hook sends one signal to the harness.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HookReply {
    /// Claude Code's name of the event, or `None` for all events.
    #[serde(default)]
    pub event: Option<String>,
    /// The signal.
    pub signal: HookSignal,
    /// The output. The string `{value}` is the signal's value, and `{event}` the native event.
    pub template: Value,
}

/// A part of a hook's result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookSignal {
    /// Adds text to the model's context.
    Context,
    /// Shows a message to the user.
    Message,
    /// Replaces the tool's input.
    UpdatedInput,
    /// Asks the user to confirm the tool call, with a reason.
    Ask,
    /// Ends the turn, with a reason.
    Halt,
    /// Blocks the action, with a reason.
    Deny,
}

impl HookFormat {
    /// Returns the keys of a handler's command and of its timeout.
    pub(crate) fn get_keys(&self) -> (&str, &str) {
        match self {
            Self::Grouped | Self::Listed { .. } => ("command", "timeout"),
            Self::Flat { command, timeout } => (command, timeout),
        }
    }
}

impl HookDialect {
    /// Returns the native name of Claude Code's `event`, if the harness has the event.
    pub(crate) fn to_native_event<'a>(&'a self, event: &'a str) -> Option<&'a str> {
        let pair = self.events.iter().find(|(claude, _)| claude == event);
        pair.map(|(_, native)| native.as_str()).or(self.events.is_empty().then_some(event))
    }

    /// Returns Claude Code's name for the native `event`, if Claude Code has the event.
    pub(crate) fn to_claude_event<'a>(&'a self, event: &'a str) -> Option<&'a str> {
        let pair = self.events.iter().find(|(_, native)| native == event);
        pair.map(|(claude, _)| claude.as_str()).or(self.events.is_empty().then_some(event))
    }
}
