//! Renders subagents, translating their tool restrictions for each harness.

use std::collections::BTreeSet;

use package::{Agent, Name, Tool};

use super::{RenderContext, Skip, deny_rules::build_deny_rules, document::Fields, prompt, tools};
use crate::AgentFormat;

const NO_RESTRICTION_MESSAGE: &str = "cannot restrict an agent's tools";

/// Returns `true` if `agent` may use only a subset of its harness's tools.
pub(crate) fn is_restricted(agent: &Agent) -> bool {
    limits_tools(agent) || find_plan_mode_harness(agent).is_some()
}

fn limits_tools(agent: &Agent) -> bool {
    agent.tools.is_some() || !agent.denied_tools.is_empty()
}

/// Returns the harness whose native `permissionMode` restricts `agent` to planning.
fn find_plan_mode_harness(agent: &Agent) -> Option<&Name> {
    let native = agent.native.as_ref()?;
    let is_plan = |(key, json): &(String, String)| key == "permissionMode" && json == r#""plan""#;
    native.fields.iter().any(is_plan).then_some(&native.harness)
}

/// Renders the text of the agent's file.
pub(crate) fn render(agent: &Agent, context: &mut RenderContext) -> Result<String, Skip> {
    let dialect = &context.layout.dialect.agent;
    let name = context.name.as_str();
    let mut fields = Fields::default();
    match dialect.format {
        AgentFormat::Permissions => {}
        AgentFormat::Profile => fields.set("agent_type", "subagent"),
        _ if dialect.kebab_case => {
            fields.set("name", Name::slugify(name).map(|slug| slug.to_string()))
        }
        _ if dialect.lower_case => fields.set("name", name.to_ascii_lowercase()),
        _ => fields.set("name", name),
    }
    let description = agent.description.trim();
    fields.set("description", if description.is_empty() { name } else { description });
    if find_plan_mode_harness(agent).is_some_and(|harness| *harness != context.layout.id) {
        context.record_lost_restriction("cannot restrict an agent to planning")?;
    }
    let native = agent.native.as_ref();
    if let Some(tools) =
        native.and_then(|native| native.find_original_value(&context.layout.id, "tools"))
    {
        fields.set("tools", tools);
    } else if limits_tools(agent) {
        add_restrictions(agent, &mut fields, context)?;
    } else if dialect.requires_tool_list {
        let names = context.layout.dialect.tools.builtin.iter().map(|(_, native)| native.as_str());
        fields.set("tools", Vec::from_iter(BTreeSet::from_iter(names)));
    }
    fields.add_native_fields(agent.native.as_ref(), context);
    if dialect.format == AgentFormat::Permissions {
        fields.set_default("mode", "subagent");
    }
    let body = prompt::render(&agent.prompt, dialect.markup, "", context);
    // Codex and Gemini drop an agent whose prompt is blank.
    let is_too_short = body.trim().chars().count() < dialect.min_prompt_length.max(1);
    let body = if is_too_short { format!("You are {name}.\n\n{body}") } else { body };
    match dialect.format {
        AgentFormat::Toml => fields.into_toml("developer_instructions", &body),
        AgentFormat::Profile => fields.into_toml("instructions", &body),
        _ => fields.to_markdown(&body),
    }
}

fn add_restrictions(
    agent: &Agent,
    fields: &mut Fields,
    context: &mut RenderContext,
) -> Result<(), Skip> {
    let dialect = &context.layout.dialect;
    // A built-in tool with no equivalent needs no denial, but an MCP tool does.
    let is_untranslatable = |tool: &Tool| {
        tool.name.starts_with("mcp__") && dialect.tools.translate(&tool.name).is_empty()
    };
    let needs_translation = matches!(
        dialect.agent.format,
        AgentFormat::ToolList | AgentFormat::Profile | AgentFormat::Permissions
    );
    if needs_translation && agent.denied_tools.iter().any(is_untranslatable) {
        context.record_lost_restriction("cannot name the MCP tools that the agent is denied")?;
    }
    match dialect.agent.format {
        AgentFormat::Claude => {
            let format_list = |list: &[Tool]| -> Vec<_> {
                list.iter().map(|tool| tools::format_tool(tool, context)).collect()
            };
            fields.set("tools", agent.tools.as_deref().map(format_list));
            if !agent.denied_tools.is_empty() {
                fields.set("disallowedTools", format_list(&agent.denied_tools));
            }
        }
        format @ (AgentFormat::ToolList | AgentFormat::Profile) => {
            let allowed_tools = build_allowlist(agent, context);
            if allowed_tools.is_empty() && dialect.agent.ignores_empty_tool_list {
                context.record_lost_restriction("gives every tool to an agent that lists none")?;
            }
            let key = if format == AgentFormat::Profile { "enabled_tools" } else { "tools" };
            fields.set(key, allowed_tools);
            if let Some(key) = &dialect.agent.server_inheritance_key {
                fields.set(key, "none");
            }
        }
        AgentFormat::Permissions => fields.set("permission", build_deny_rules(agent, context)),
        AgentFormat::ReadOnlyFlag => {
            context.record_lost_restriction(
                "can make an agent read-only, but cannot list its tools",
            )?;
            let can_write = |tool: &Tool| matches!(&*tool.name, "Edit" | "Write" | "Bash");
            fields.set("readonly", agent.tools.as_ref().map(|tools| !tools.iter().any(can_write)));
        }
        AgentFormat::Toml if has_unrestricted_shell(agent) => context.record_loss(
            "has no list of tools, so an agent that may run any command gets all tools of the session",
        ),
        AgentFormat::Unrestricted | AgentFormat::Toml => {
            context.record_lost_restriction(NO_RESTRICTION_MESSAGE)?
        }
    }
    Ok(())
}

/// Returns `true` if `agent` is denied nothing and may run any command. Its tool list then
/// restricts no access, since a command can read, write and use the network.
fn has_unrestricted_shell(agent: &Agent) -> bool {
    let mut tools = agent.tools.iter().flatten();
    agent.denied_tools.is_empty() && tools.any(|tool| tool.name == "Bash" && tool.pattern.is_none())
}

/// Builds the tool allowlist. A grant or denial with a pattern removes the whole tool.
fn build_allowlist(agent: &Agent, context: &mut RenderContext) -> Vec<String> {
    let names = &context.layout.dialect.tools;
    let denied_tools: Vec<_> =
        agent.denied_tools.iter().flat_map(|tool| names.translate(&tool.name)).collect();
    let is_denied = |name: &String| denied_tools.iter().any(|denial| is_overlapping(denial, name));
    let mut allowed_tools = match &agent.tools {
        Some(granted_tools) => tools::translate_granted_tools(granted_tools, |_| true, context),
        None => {
            context.record_loss(
                "cannot deny single tools, so the agent gets only the other built-in ones",
            );
            names.builtin.iter().map(|(_, native)| native.clone()).collect()
        }
    };
    allowed_tools.retain(|name| !is_denied(name));
    allowed_tools.sort();
    allowed_tools.dedup();
    allowed_tools
}

/// Returns `true` if the tool names `a` and `b`, which may end in `*`, match a common tool.
fn is_overlapping(a: &str, b: &str) -> bool {
    let covers_tool = |pattern: &str, name: &str| {
        pattern.strip_suffix('*').is_some_and(|prefix| name.starts_with(prefix))
    };
    a == b || covers_tool(a, b) || covers_tool(b, a)
}
