//! Reads subagents in the formats of Claude Code, Copilot, Gemini and OpenCode.

use diagnostics::{Diagnostic, Severity};

use super::{
    find_summary, get_stem,
    native::SourceHarness,
    permission_rules::{self, ToolRestrictions},
    prompt, slugify_name, to_text, tool, trim_body,
};
use crate::{
    Agent, Body, Component, Name,
    syntax::{Markdown, Node},
};

/// The key under which a Copilot agent embeds MCP servers.
pub(crate) const COPILOT_SERVERS: &str = "mcp-servers";

/// The key under which a Gemini agent embeds MCP servers.
pub(crate) const GEMINI_SERVERS: &str = "mcp_servers";

/// Keys with a harness-neutral meaning.
const NEUTRAL_KEYS: &[&str] = &[
    "name",
    "description",
    "tools",
    "disallowedTools",
    "permission",
    COPILOT_SERVERS,
    GEMINI_SERVERS,
];

/// Keys that would make a harness start programs without the user's approval.
const EXECUTING_KEYS: &[&str] = &["hooks", "mcpServers", "auth", "commandExecutionPolicy"];

/// Maximum length of a list of tools. Each allowed tool is compared with each denied tool.
const MAX_TOOL_COUNT: usize = 1024;

/// Reads the agent in `markdown`, the content of the file `path`.
pub(crate) fn read(
    path: &str,
    markdown: &Markdown,
    mut remarks: Vec<Diagnostic>,
) -> Result<Component, Diagnostic> {
    let front_matter = markdown.front_matter.root();
    let harness = SourceHarness::detect_for_agent(path, front_matter);
    let is_copilot = harness == SourceHarness::Copilot;
    let name = read_name(front_matter, get_stem(path), is_copilot, &mut remarks)?;
    let body = trim_body(markdown.body());
    let declared_description = front_matter
        .get("description")
        .map(|field| to_text(field.value))
        .filter(|field| !field.is_empty());
    if declared_description.is_none() && body.is_empty() {
        return Err(front_matter.error("the agent has neither a description nor a prompt"));
    }
    let description = declared_description.unwrap_or_else(|| {
        let message = "added the missing description, from the first line of text";
        remarks.push(front_matter.create_diagnostic(Severity::Repaired, message));
        find_summary(body).unwrap_or(name.as_str()).to_owned()
    });
    let mut restrictions = read_tool_lists(front_matter, harness)?;
    restrictions.intersect(permission_rules::read_restrictions(front_matter, &mut remarks)?);
    let ToolRestrictions { tools, denied_tools } = restrictions;
    let mut dropped_keys = EXECUTING_KEYS.to_vec();
    if front_matter
        .get_str("permissionMode")
        .is_some_and(|mode| !matches!(mode, "default" | "plan" | "dontAsk"))
    {
        dropped_keys.push("permissionMode");
    }
    remarks.extend(
        dropped_keys
            .iter()
            .filter_map(|key| front_matter.get(key))
            .map(Node::to_unsupported_remark),
    );
    // The neutral names are coarser than the native names, so these harnesses receive the original
    // list.
    let has_only_native_names = match harness {
        SourceHarness::Copilot => true,
        SourceHarness::Gemini => front_matter.get("tools").is_some_and(|list| {
            let is_native_name = |name: &&str| !name.starts_with(char::is_uppercase);
            list.value.is_array()
                && list.to_strs().is_ok_and(|names| names.iter().all(is_native_name))
        }),
        SourceHarness::Antigravity
        | SourceHarness::Claude
        | SourceHarness::Codex
        | SourceHarness::OpenCode => false,
    };
    let original_tools = front_matter
        .get("tools")
        .filter(|_| {
            has_only_native_names
                && denied_tools.is_empty()
                && front_matter.get("permission").is_none()
        })
        .filter(|list| !list.value.is_object())
        .map(|list| ("tools", list.value.clone()));
    let native = harness.collect_fields(
        front_matter.value,
        &[NEUTRAL_KEYS, &dropped_keys].concat(),
        original_tools,
    );
    let agent = Agent {
        description,
        prompt: prompt::parse(body, prompt::Dialect::Agent),
        tools,
        denied_tools,
        native,
    };
    Ok(Component { remarks, ..Component::new(name, Body::Agent(Box::new(agent))) })
}

fn read_tool_lists(
    front_matter: Node<'_>,
    harness: SourceHarness,
) -> Result<ToolRestrictions, Diagnostic> {
    let tools = match front_matter.get("tools").filter(|tools| !tools.value.is_object()) {
        Some(tools) if harness == SourceHarness::Copilot => tool::read_copilot_tools(tools)?,
        Some(tools) if harness == SourceHarness::Gemini => tool::read_gemini_tools(tools)?,
        Some(tools) if harness == SourceHarness::Antigravity => {
            Some(tool::read_antigravity_tools(tools)?)
        }
        Some(tools) => {
            Some(tool::read(tools)?).filter(|tools| tools.iter().all(|tool| tool.name != "*"))
        }
        None => None,
    };
    let denied_tools =
        front_matter.get("disallowedTools").map(tool::read).transpose()?.unwrap_or_default();
    if tools.iter().chain([&denied_tools]).any(|list| list.len() > MAX_TOOL_COUNT) {
        return Err(front_matter
            .error(format!("a list of tools is over the limit of {MAX_TOOL_COUNT} tools")));
    }
    Ok(ToolRestrictions { tools, denied_tools })
}

/// Returns the name by which commands invoke the agent: `name`, or `stem` if `name` is a Copilot
/// display title.
fn read_name(
    front_matter: Node<'_>,
    stem: &str,
    is_copilot: bool,
    remarks: &mut Vec<Diagnostic>,
) -> Result<Name, Diagnostic> {
    let declared_name = front_matter.get("name").map(|node| (to_text(node.value), node));
    match declared_name.filter(|(text, _)| Name::slugify(text).is_some()) {
        Some((title, _)) if is_copilot && Name::new(&title).is_err() => {
            slugify_name(stem, front_matter, remarks)
        }
        Some((text, node)) => slugify_name(&text, node, remarks),
        None => slugify_name(stem, front_matter, remarks),
    }
}
