//! Translates tool names between Claude Code and other harnesses.

use diagnostics::join_quoted;
use package::Tool;

use super::RenderContext;
use crate::ToolNames;

/// Tools that manage a shell started by `Bash`. In other harnesses the shell tool includes them.
const SHELL_HELPERS: [&str; 3] = ["BashOutput", "KillShell", "KillBash"];

impl ToolNames {
    /// Returns the harness's names for Claude Code's tool `name`; empty if it has no such tool.
    pub(super) fn translate(&self, name: &str) -> Vec<String> {
        if let Some(rest) = name.strip_prefix("mcp__") {
            let (server, tool) = rest.split_once("__").unwrap_or((rest, "*"));
            let name = self.format_mcp_name(server, tool).filter(|_| self.can_name(server, tool));
            return name.into_iter().collect();
        }
        let name = to_current_name(name);
        self.builtin
            .iter()
            .filter(|(claude, _)| claude == name)
            .map(|(_, native)| native.clone())
            .collect()
    }

    /// Returns `true` if the name is unambiguous. Gemini drops an agent if it cannot split a name
    /// into server and tool.
    fn can_name(&self, server: &str, tool: &str) -> bool {
        let is_plain = |text: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        };
        let is_ambiguous = self.split_mcp_template().is_some_and(|(prefix, separator)| {
            !prefix.is_empty()
                && (server.starts_with(separator) || tool == "*" && server.contains(separator))
        });
        is_plain(server) && (tool == "*" || is_plain(tool)) && !is_ambiguous
    }

    /// Returns the prefix before the server name, and the separator before the tool name.
    fn split_mcp_template(&self) -> Option<(&str, &str)> {
        let (prefix, rest) = self.mcp.as_ref()?.split_once("{server}")?;
        Some((prefix, rest.strip_suffix("{tool}")?))
    }

    /// Returns Claude Code's names for the harness's tool `name`; empty if it has no such tool.
    pub(crate) fn to_claude_names(&self, name: &str) -> Vec<String> {
        let is_match = |(claude, native): &&(String, String)| {
            native == name || claude.eq_ignore_ascii_case(name)
        };
        let names: Vec<_> =
            self.builtin.iter().filter(is_match).map(|(claude, _)| claude.clone()).collect();
        if names.is_empty() { self.parse_mcp_name(name).into_iter().collect() } else { names }
    }

    fn parse_mcp_name(&self, name: &str) -> Option<String> {
        let (prefix, separator) = self.split_mcp_template()?;
        match name.strip_prefix(prefix)?.split_once(separator)? {
            (server, "*") => Some(format!("mcp__{server}")),
            // Without a prefix or a distinctive separator, the name could be a built-in tool.
            _ if prefix.is_empty() && separator == "_" => None,
            (server, tool) => Some(format!("mcp__{server}__{tool}")),
        }
    }

    pub(crate) fn format_mcp_name(&self, server: &str, tool: &str) -> Option<String> {
        Some(self.mcp.as_ref()?.replace("{server}", server).replace("{tool}", tool))
    }
}

/// Maps the legacy tool names that packages still use to their current names.
fn to_current_name(name: &str) -> &str {
    match name {
        "Task" => "Agent",
        "MultiEdit" => "Edit",
        "LS" => "Glob",
        "NotebookRead" => "Read",
        other => other,
    }
}

/// Formats `tool` in Claude Code's syntax.
pub(super) fn format_tool(tool: &Tool, context: &RenderContext) -> String {
    match &tool.pattern {
        Some(pattern) if tool.name == "Bash" => {
            format!("Bash({})", context.expand_root_in_shell(pattern))
        }
        Some(pattern) => format!("{}({})", tool.name, context.expand_root(pattern)),
        None => tool.name.clone(),
    }
}

/// Returns the harness's names for the granted `tools`, and records each tool that has none, has a
/// pattern or fails `can_grant`. Dropping a tool only reduces the agent's access.
pub(super) fn translate_granted_tools(
    tools: &[Tool],
    can_grant: fn(&Tool) -> bool,
    context: &mut RenderContext,
) -> Vec<String> {
    let (mut granted_names, mut dropped_names) = (Vec::new(), Vec::new());
    for tool in tools {
        let names = context.layout.dialect.tools.translate(&tool.name);
        if !names.is_empty() && tool.pattern.is_none() && can_grant(tool) {
            granted_names.extend(names);
        } else if !SHELL_HELPERS.contains(&tool.name.as_str()) {
            dropped_names.push(format_tool(tool, context));
        }
    }
    if !dropped_names.is_empty() {
        let names = join_quoted(dropped_names);
        context
            .record_loss(format!("has no tool that matches {names}, so the agent has fewer tools"));
    }
    granted_names
}
