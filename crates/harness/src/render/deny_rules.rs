//! An agent's tool restrictions as a `permission` map that contains only `deny` rules.
//!
//! OpenCode evaluates an agent's rules after the user's, and the last match takes precedence. An
//! `allow` rule would therefore override the user's `deny`, so a list of granted tools is written
//! as its complement.

use package::{Agent, Tool};
use serde_json::{Map, Value};

use super::{RenderContext, tools};

/// Returns the `permission` map of `agent`.
pub(super) fn build_deny_rules(agent: &Agent, context: &mut RenderContext) -> Map<String, Value> {
    let names = &context.layout.dialect.tools;
    let is_native = agent.native.as_ref().is_some_and(|native| native.harness == context.layout.id);
    let mut rules = Map::new();

    if let Some(granted_tools) = &agent.tools {
        // Exempting one MCP tool or one command from a denial would require an `allow` rule.
        let is_builtin = |tool: &Tool| !tool.name.starts_with("mcp__");
        let allowed_tools = tools::translate_granted_tools(granted_tools, is_builtin, context);
        let all_names = names.builtin.iter().map(|(_, native_name)| native_name.clone());
        let denied_tools = all_names
            .chain(names.format_mcp_name("*", "*"))
            .filter(|name| !allowed_tools.contains(name));
        rules.extend(denied_tools.map(|name| (name, "deny".into())));
    }
    for tool in &agent.denied_tools {
        let mut native_names = names.translate(&tool.name);
        if is_native && native_names.is_empty() {
            native_names.push(tool.name.clone());
        }
        let patterns = translate_pattern(tool, is_native, context);
        for name in native_names {
            let rule = rules.entry(name).or_insert_with(|| Map::new().into());
            match rule {
                Value::Object(pattern_rules) if !patterns.is_empty() => {
                    pattern_rules.extend(patterns.iter().map(|key| (key.clone(), "deny".into())));
                }
                _ => *rule = "deny".into(),
            }
        }
    }

    rules
}

/// Translates the pattern of `tool`. An empty list denies the whole tool.
fn translate_pattern(tool: &Tool, is_native: bool, context: &RenderContext) -> Vec<String> {
    let Some(pattern) = tool.pattern.as_ref().filter(|_| is_native || tool.name == "Bash") else {
        return Vec::new();
    };
    let pattern = context.expand_root_in_shell(pattern);
    match pattern.strip_suffix(":*").filter(|_| !is_native) {
        Some(prefix) => vec![prefix.into(), format!("{prefix} *")],
        None => vec![pattern],
    }
}
