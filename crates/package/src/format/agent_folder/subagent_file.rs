//! Reads the additions of format 4: subagents in `agents/ID.md`, and the keys that restrict tools.

use diagnostics::Diagnostic;

use super::{AGENTS_DIR, AgentCollector, definition::AgentDefinition, schema};
use crate::{
    Agent, Body, Component, Name, Prompt, Tool,
    format::validation::get_children,
    parse::{get_stem, tool, trim_body},
    syntax::{Node, YamlMode},
};

/// Claude Code's names of the tools that Nylorun's runtime has in lower case.
const RUNTIME_TOOLS: [&str; 6] = ["Read", "Grep", "Glob", "Write", "Edit", "Bash"];

/// The plugin of Nylorun's runtime that has [`RUNTIME_TOOLS`].
const SANDBOX_PLUGIN: &str = "nylorun-sandbox";

/// The keys of a subagent's file that are passed to a harness.
const SUPPORTED_KEYS: [&str; 6] =
    ["name", "description", "tools", "disallowedTools", "readonly", "mcpServers"];

impl AgentCollector {
    /// Reads each `agents/ID.md` of `root`, whose servers must have been read.
    pub(super) fn read_subagent_files(&mut self, root: &AgentDefinition) -> Result<(), Diagnostic> {
        for path in root.list_files(AGENTS_DIR, ".md")? {
            let result = self.read_subagent_file(&path);
            let component = self.ok_or_report(result).flatten();
            self.components.extend(component.map(|component| (path, component)));
        }
        Ok(())
    }

    fn read_subagent_file(&mut self, path: &str) -> Result<Option<Component>, Diagnostic> {
        let markdown = self.root.read_markdown(path, YamlMode::Strict)?;
        let front_matter = markdown.front_matter.root();
        schema::check_subagent_file(front_matter, &mut self.problems);
        self.problems.extend(self.version.check_subagent_file(front_matter));
        let name = Name::slugify(front_matter.get_str("name").unwrap_or(get_stem(path)));
        let mut agent = Agent {
            description: front_matter.get_str("description").unwrap_or_default().to_owned(),
            prompt: Prompt::literal(trim_body(markdown.body())),
            ..Agent::default()
        };
        let is_server_allowed = |server: &Name| {
            let listed_servers = get_children(front_matter, "mcpServers");
            front_matter.get("mcpServers").is_none()
                || listed_servers.iter().any(|node| {
                    node.key == server.as_str() || node.value.as_str() == Some(server.as_str())
                })
        };
        self.restrict_tools(&mut agent, front_matter, is_server_allowed)?;
        let remarks = front_matter.report_unknown_keys(&SUPPORTED_KEYS).collect();
        let body = Body::Agent(Box::new(agent));
        Ok(name.map(|name| Component { remarks, ..Component::new(name, body) }))
    }

    /// Applies `tools`, `disallowedTools` and `readonly` to `agent`. These keys do not restrict
    /// skills and servers, so the agent is granted each server that `is_server_allowed` accepts.
    pub(super) fn restrict_tools(
        &self,
        agent: &mut Agent,
        front_matter: Node<'_>,
        is_server_allowed: impl Fn(&Name) -> bool,
    ) -> Result<(), Diagnostic> {
        let read_tools = |key| front_matter.get(key).map(read_runtime_tools).transpose();
        let is_read_only = front_matter.get("readonly").is_some_and(|node| *node.value == true);
        let read_only_tools =
            is_read_only.then(|| Tool::READ_ONLY_NAMES.map(Tool::from_name).into());
        agent.tools = read_tools("tools")?.or(read_only_tools);
        agent.denied_tools = read_tools("disallowedTools")?.unwrap_or_default();
        let unlisted_tools =
            self.unlisted_tools.iter().filter(|tool| !agent.denied_tools.contains(tool));
        agent.denied_tools.extend(unlisted_tools.cloned().collect::<Vec<_>>());
        let to_tool = |server| Tool::from_name(&format!("mcp__{server}"));
        let (allowed_servers, denied_servers): (Vec<_>, Vec<_>) =
            self.servers.keys().partition(|name| is_server_allowed(name));
        match &mut agent.tools {
            Some(tools) => {
                tools.extend(self.root.is_dir("skills").then(|| Tool::from_name("Skill")));
                tools.extend(allowed_servers.into_iter().map(to_tool));
            }
            None => agent.denied_tools.extend(denied_servers.into_iter().map(to_tool)),
        }
        Ok(())
    }
}

/// Lists the runtime's tools that the `plugins` of the root's `front_matter` disable for all agents.
pub(super) fn list_unlisted_tools(front_matter: Node<'_>) -> Vec<Tool> {
    let plugins = get_children(front_matter, "plugins");
    let listed_tools = plugins.iter().find_map(|plugin| plugin.get(SANDBOX_PLUGIN)?.get("tools"));
    let Some(Ok(listed_tools)) = listed_tools.map(read_runtime_tools) else {
        return Vec::new();
    };
    RUNTIME_TOOLS
        .map(Tool::from_name)
        .into_iter()
        .filter(|tool| !listed_tools.contains(tool))
        .collect()
}

/// Reads the tools in `node` that harnesses have. All other tools are HTTP tools, which are not
/// supported.
fn read_runtime_tools(node: Node<'_>) -> Result<Vec<Tool>, Diagnostic> {
    let find_runtime_name =
        |tool: Tool| RUNTIME_TOOLS.iter().find(|name| name.eq_ignore_ascii_case(&tool.name));
    Ok(tool::read(node)?
        .into_iter()
        .filter_map(find_runtime_name)
        .map(|name| Tool::from_name(name))
        .collect())
}
