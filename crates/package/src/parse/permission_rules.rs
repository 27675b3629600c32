//! Reads the `permission` and `tools` maps of an OpenCode agent.

use diagnostics::{Diagnostic, Severity};
use serde_json::Value;

use crate::{Tool, syntax::Node};

/// OpenCode's permission names, with the neutral names of the tools that each one controls.
const NEUTRAL_NAMES: [(&[&str], &[&str]); 11] = [
    (&["read"], &["Read"]),
    (&["grep"], &["Grep"]),
    (&["glob"], &["Glob"]),
    (&["edit", "write", "patch", "multiedit"], &["Edit", "Write", "NotebookEdit"]),
    (&["bash"], &["Bash"]),
    (&["webfetch"], &["WebFetch"]),
    (&["websearch"], &["WebSearch"]),
    (&["todowrite"], &["TodoWrite"]),
    (&["task"], &["Agent"]),
    (&["skill"], &["Skill"]),
    (&["question"], &["AskUserQuestion"]),
];

/// Permission names that contain `_` and are not of the form `SERVER_TOOL`.
const COMPOUND_NAMES: [&str; 4] = ["external_directory", "doom_loop", "plan_enter", "plan_exit"];

/// The restrictions of an agent, as the fields of the same names in [`crate::Agent`].
#[derive(Debug, Default, PartialEq)]
pub(super) struct ToolRestrictions {
    pub(super) tools: Option<Vec<Tool>>,
    pub(super) denied_tools: Vec<Tool>,
}

/// Returns `true` if `front_matter` has a key that only OpenCode defines, and no list of tools.
pub(super) fn is_opencode_agent(front_matter: Node<'_>) -> bool {
    match front_matter.get("tools").or(front_matter.get("disallowedTools")) {
        Some(tools) => tools.value.is_object(),
        None => {
            front_matter.get("permission").is_some()
                || matches!(front_matter.get_str("mode"), Some("subagent" | "primary" | "all"))
        }
    }
}

/// Reads the rules in `front_matter`, of which the last match takes precedence.
///
/// OpenCode evaluates an agent's rules after the user's, so `allow` and `ask` would override a
/// `deny` of the user. Only restrictions are therefore kept, and `ask` counts as `deny`.
pub(super) fn read_restrictions(
    front_matter: Node<'_>,
    remarks: &mut Vec<Diagnostic>,
) -> Result<ToolRestrictions, Diagnostic> {
    let mut restrictions = ToolRestrictions::default();
    let tool_map = front_matter.get("tools").filter(|tools| tools.value.is_object());
    for block in tool_map.into_iter().chain(front_matter.get("permission")) {
        for (name, rule) in list_wildcard_entries(block)? {
            let mut is_restricted = false;
            for (pattern, action) in list_wildcard_entries(rule)? {
                match (read_action(action)?, pattern) {
                    (Action::Allow, "*") => restrictions.allow(name),
                    (Action::Allow, _) if is_restricted => remarks.push(action.create_diagnostic(
                        Severity::Repaired,
                        format!(
                            "removed the `{name}` exception for `{pattern}`, \
                             which would override your own `deny` rules"
                        ),
                    )),
                    (Action::Allow, _) => {}
                    (kind, _) => {
                        if kind == Action::Ask {
                            let message = format!(
                                "replaced `ask` for `{name}` with `deny`, \
                                 since `ask` would override your own `deny` rules"
                            );
                            remarks.push(action.create_diagnostic(Severity::Repaired, message));
                        }
                        restrictions.deny(name, pattern);
                        is_restricted = true;
                    }
                }
            }
        }
    }
    Ok(restrictions)
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Allow,
    Ask,
    Deny,
}

fn read_action(node: Node<'_>) -> Result<Action, Diagnostic> {
    match (node.value, node.value.as_str()) {
        (Value::Bool(true), _) | (_, Some("allow")) => Ok(Action::Allow),
        (Value::Bool(false), _) | (_, Some("deny")) => Ok(Action::Deny),
        (_, Some("ask")) => Ok(Action::Ask),
        (value, _) => Err(node.error(format!("expected `allow`, `ask` or `deny`, found {value}"))),
    }
}

/// Returns the entries of a map. A scalar is equivalent to `{ "*": scalar }`.
fn list_wildcard_entries(node: Node<'_>) -> Result<Vec<(&str, Node<'_>)>, Diagnostic> {
    if node.value.is_object() {
        Ok(node.entries()?.into_iter().map(|entry| (entry.key, entry)).collect())
    } else {
        Ok(vec![("*", node)])
    }
}

impl ToolRestrictions {
    /// Restricts `self` to the tools that `other` also allows.
    pub(super) fn intersect(&mut self, other: Self) {
        self.denied_tools.extend(other.denied_tools);
        match (&mut self.tools, other.tools) {
            (Some(tools), Some(other_tools)) => tools.retain(|tool| other_tools.contains(tool)),
            (tools @ None, other_tools) => *tools = other_tools,
            (Some(_), None) => {}
        }
    }

    fn allow(&mut self, permission: &str) {
        if permission == "*" {
            *self = Self::default();
        } else if let Some(tools) = &mut self.tools {
            tools.extend(map_to_tools(permission, None));
        }
    }

    fn deny(&mut self, permission: &str, pattern: &str) {
        if permission == "*" {
            *self = Self { tools: Some(Vec::new()), denied_tools: Vec::new() };
            return;
        }
        for tool in map_to_tools(permission, Some(pattern).filter(|pattern| *pattern != "*")) {
            if !self.denied_tools.contains(&tool) {
                self.denied_tools.push(tool);
            }
        }
    }
}

/// Returns the tools that `permission` controls. A name with no neutral counterpart is kept.
fn map_to_tools(permission: &str, pattern: Option<&str>) -> Vec<Tool> {
    let neutral_entry = NEUTRAL_NAMES.iter().find(|(names, _)| names.contains(&permission));
    let server_tool = permission.split_once('_').filter(|_| !COMPOUND_NAMES.contains(&permission));
    let names = match (neutral_entry, server_tool) {
        (Some((_, names)), _) => names.iter().map(|&name| name.to_owned()).collect(),
        (None, Some((server, "*"))) => vec![format!("mcp__{server}")],
        (None, Some((server, tool))) => vec![format!("mcp__{server}__{tool}")],
        (None, None) => vec![permission.to_owned()],
    };
    names.into_iter().map(|name| Tool { name, pattern: pattern.map(str::to_owned) }).collect()
}
