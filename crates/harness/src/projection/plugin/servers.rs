//! Projects the MCP servers of a plugin, under the tool names that they have in it.

use package::{Body, Component, Kind, Plugin, PluginMember};
use protocol::delta::Slot;
use serde_json::Value;

use super::PluginMode;
use crate::{
    projection::{
        Note, OutputContent, ProjectionOptions,
        builder::{PathContent, ProjectionBuilder, new_item, new_key},
        resolved_layout::SHARED_INDEX,
    },
    render::server::{LAUNCHER, is_standalone_script},
};

/// The harnesses that also load `.mcp.json`, and the field that makes each skip an entry.
/// Claude Code ignores these fields.
const SKIP_FIELDS: [(&str, &str, bool); 3] =
    [("copilot", "disabled", true), ("grok-build", "enabled", false), ("kimi", "enabled", false)];

/// A plugin's server, rendered for Claude Code.
#[derive(Default)]
pub(super) struct RenderedServer {
    pub(super) definition: Option<Value>,
    /// The deny rules of the server's tool filter.
    pub(super) rules: Vec<PathContent>,
    pub(super) notes: Vec<Note>,
    pub(super) uses_launcher: bool,
}

impl ProjectionBuilder<'_> {
    /// Renders the entry that `server` has as a separate component, so that the launcher confines
    /// and revokes a plugin's server like any other.
    pub(super) fn render_plugin_server(
        &self,
        host_index: usize,
        server: &Component,
        member: &PluginMember,
        options: &ProjectionOptions,
    ) -> RenderedServer {
        let resolved = self.get_resolved_layout(host_index);
        let harnesses = Some(std::slice::from_ref(resolved.id()));
        let options = ProjectionOptions { harnesses, plugin: PluginMode::Withheld, ..*options };
        let projection = self.projector.project(server, &options);
        let mut rendered_server = RenderedServer {
            notes: projection.notes,
            uses_launcher: projection.uses_launcher,
            ..RenderedServer::default()
        };
        rendered_server.notes.retain(|note| note.harness == *resolved.id());
        let flat_prefix = format!("mcp__{}", server.name);
        let prefix = Plugin::format_tool_prefix(member.plugin.as_str(), member.name.as_str());
        for output in projection.outputs {
            let OutputContent::Entry { slot, value, .. } = output.content else { continue };
            match (slot, serde_json::from_str(&value)) {
                (Slot::Key(key), Ok(definition)) if key[0] == "mcpServers" => {
                    rendered_server.definition = Some(definition);
                }
                (Slot::Item { list, .. }, Ok(Value::String(rule))) => {
                    let tool =
                        rule.strip_prefix(&flat_prefix).zip(resolved.paths.settings.as_ref());
                    let Some((tool, file)) = tool else { continue };
                    rendered_server.rules.extend(new_item(
                        file,
                        list,
                        &format!("{prefix}{tool}").into(),
                    ));
                }
                _ => {}
            }
        }
        rendered_server
    }

    /// Adds `server` to the project's `.mcp.json`, which every session loads, under a name that
    /// gives its tools the names that they have in the plugin.
    pub(super) fn add_project_server(
        &mut self,
        host_index: usize,
        server: &Component,
        member: &PluginMember,
        options: &ProjectionOptions,
    ) {
        let rendered_server = self.render_plugin_server(host_index, server, member, options);
        self.notes.extend(rendered_server.notes);
        let file = self.get_resolved_layout(SHARED_INDEX).paths.servers.as_ref();
        if let Some((mut definition, file)) = rendered_server.definition.zip(file) {
            for (id, key, value) in SKIP_FIELDS {
                if self.iter_harnesses().any(|(_, resolved)| resolved.id().as_str() == id) {
                    definition[key] = value.into();
                }
            }
            // An entry with the plugin's own name for the server would replace the plugin's entry.
            let separator = if member.uses_options { "_" } else { ":" };
            let name = ["plugin", member.plugin.as_str(), member.name.as_str()].join(separator);
            let entry = new_key(file, vec!["mcpServers".into(), name], &definition);
            self.add_result(SHARED_INDEX, None, entry, host_index);
            self.add_output(host_index, None, rendered_server.rules, host_index);
            self.uses_launcher |= rendered_server.uses_launcher;
        }
        if self.has_shared_entry(host_index, server, options) {
            self.add_setting(host_index, |file| {
                new_item(file, vec!["disabledMcpjsonServers".into()], &server.name.as_str().into())
            });
        }
    }

    /// Returns `true` if a harness other than the plugin's host gets `server` in `.mcp.json`.
    fn has_shared_entry(
        &self,
        host_index: usize,
        server: &Component,
        options: &ProjectionOptions,
    ) -> bool {
        let readers: Vec<_> = (self.selected.iter())
            .filter(|&&index| index != host_index)
            .map(|&index| self.get_resolved_layout(index))
            .filter(|resolved| resolved.reads_shared_path(Kind::Mcp))
            .map(|resolved| resolved.id().clone())
            .collect();
        let options = ProjectionOptions {
            harnesses: Some(&readers),
            plugin: PluginMode::Withheld,
            ..*options
        };
        !readers.is_empty() && !self.projector.project(server, &options).outputs.is_empty()
    }
}

/// Makes `definition` read the plugin's options from Claude Code instead of the environment.
pub(super) fn restore_options(definition: &mut Value, component: &Component, plugin: &Plugin) {
    let Body::Mcp(server) = &component.body else { return };
    for variable in server.iter_variables() {
        let is_option = |key: &&String| Plugin::format_option_variable(key) == variable.name;
        let Some(key) = plugin.option_keys.iter().find(is_option) else { continue };
        let option = format!("${{user_config.{key}}}");
        if definition["command"] == LAUNCHER || is_standalone_script(definition) {
            definition["env"][&variable.name] = option.into();
        } else {
            let default = variable.default.as_ref().map(|default| format!(":-{default}"));
            let reference = format!("${{{}{}}}", variable.name, default.unwrap_or_default());
            replace_in_strings(definition, &reference, &option);
        }
    }
}

/// Rewrites the command or URL of `definition` without changing its meaning. Claude Code drops a
/// plugin's server if another entry has the same text.
pub(super) fn distinguish_from_copy(definition: &mut Value) {
    // `env` would parse such a command as an assignment or an option.
    let is_program = |command: &&str| !command.contains('=') && !command.starts_with('-');
    if let Some(command) = definition["command"].as_str().filter(is_program) {
        let args = definition["args"].as_array().into_iter().flatten().cloned();
        definition["args"] = std::iter::once(command.into()).chain(args).collect();
        definition["command"] = "env".into();
    } else if let Some(url) = definition["url"].as_str().and_then(insert_dot_segment) {
        definition["url"] = url.into();
    }
}

/// Returns `url` with `/.` before its path, or `None` if a variable may contain the start of the path.
fn insert_dot_segment(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let is_literal = !scheme.contains('$') && !authority.contains('$');
    is_literal.then(|| format!("{scheme}://{authority}/.{tail}"))
}

fn replace_in_strings(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::String(text) => *text = text.replace(old, new),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_in_strings(item, old, new)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| replace_in_strings(field, old, new));
        }
        _ => {}
    }
}
