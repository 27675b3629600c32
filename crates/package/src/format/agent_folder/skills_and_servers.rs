//! Reads the skills and servers of one agent, including those of its vendored plugins.

use std::collections::HashSet;

use diagnostics::{Diagnostic, Severity};

use super::{
    AgentCollector, PLUGIN_FILE, definition::AgentDefinition, schema, server::ServerDefinition,
};
use crate::{
    Component, Kind, SKILL_FILE,
    format::validation::get_children,
    parse::skill,
    syntax::{Node, YamlMode},
    tree::{SourceDir, join},
};

const SERVERS_FILE: &str = "mcp.json";

/// The name of the server through which Nylorun's runtime provides its built-in tools.
const RUNTIME_SERVER: &str = "nylorun";

/// Reader of the skills and MCP servers of one agent.
pub(super) struct SkillAndServerReader<'a> {
    collector: &'a mut AgentCollector,
    agent: &'a AgentDefinition,
    names: HashSet<(Kind, String)>,
}

impl<'a> SkillAndServerReader<'a> {
    pub(super) fn read(
        collector: &'a mut AgentCollector,
        agent: &'a AgentDefinition,
    ) -> Result<(), Diagnostic> {
        let mut reader = Self { collector, agent, names: HashSet::new() };
        reader.read_skills(&agent.files)?;
        let servers = reader.read_servers(&agent.files, SERVERS_FILE, false);
        reader.collector.ok_or_report(servers);
        for plugin in list_subdirs(&agent.files, "plugins")? {
            let result = reader.read_plugin(&plugin);
            reader.collector.ok_or_report(result);
        }
        reader.report_external_plugins();
        reader.check_settings();
        Ok(())
    }

    fn read_plugin(&mut self, files: &SourceDir) -> Result<(), Diagnostic> {
        let manifest = files.read_json(PLUGIN_FILE)?;
        let (root, problems) = (manifest.root(), &mut self.collector.problems);
        if root.get("$schema").is_some_and(|url| url.value != schema::PLUGIN_SCHEMA_URL) {
            problems.push(root.error(format!(
                "a vendored plugin's `$schema` must be `{}`",
                schema::PLUGIN_SCHEMA_URL
            )));
        }
        schema::PLUGIN_NAME_SCHEMA.check(root.require("name")?, problems);
        for ignored_dir in
            ["hooks", "commands", "agents"].into_iter().filter(|dir| files.is_dir(dir))
        {
            let message = "only the skills and servers of a vendored plugin are installed";
            problems.push(
                Diagnostic::new(Severity::Unsupported, message)
                    .in_file(files.get_absolute_path(ignored_dir)),
            );
        }
        self.read_skills(files)?;
        self.read_servers(
            files,
            if files.is_file(SERVERS_FILE) { SERVERS_FILE } else { ".mcp.json" },
            true,
        )
    }

    fn read_skills(&mut self, files: &SourceDir) -> Result<(), Diagnostic> {
        for dir in list_subdirs(files, "skills")? {
            self.register_name(Kind::Skill, dir.name(), |message| dir.error("", message));
            let result = self.read_skill(&dir);
            self.add_component(result);
        }
        Ok(())
    }

    fn read_skill(&mut self, dir: &SourceDir) -> Result<Component, Diagnostic> {
        let markdown = dir.read_markdown(SKILL_FILE, YamlMode::Strict)?;
        let front_matter = markdown.front_matter.root();
        schema::SKILL.check(front_matter, &mut self.collector.problems);
        match front_matter.get("name").filter(|name| name.value != dir.name()) {
            Some(name) => {
                Err(name.error(format!("the name differs from its directory's, `{}`", dir.name())))
            }
            None => skill::read(dir),
        }
    }

    fn read_servers(
        &mut self,
        files: &SourceDir,
        file: &str,
        in_plugin: bool,
    ) -> Result<(), Diagnostic> {
        if !files.is_file(file) {
            return Ok(());
        }
        let document = files.read_json(file)?;
        let root = document.root();
        // `.mcp.json` is Claude Code's file, in which the `mcpServers` wrapper is optional.
        let is_bare = file != SERVERS_FILE && root.get("mcpServers").is_none();
        if !is_bare {
            schema::SERVERS.check(root, &mut self.collector.problems);
        }
        for node in if is_bare { root.entries()? } else { get_children(root, "mcpServers") } {
            self.register_name(Kind::Mcp, node.key, |message| node.error(message));
            if schema::SERVER.check(node, &mut self.collector.problems) {
                let settings = self
                    .agent
                    .front_matter()
                    .get("mcpServers")
                    .and_then(|servers| servers.get(node.key));
                let result =
                    ServerDefinition { node, settings, in_plugin }.read(&mut self.collector.slots);
                self.add_component(result);
            }
        }
        Ok(())
    }

    /// Reports each item of `plugins` that is not vendored, and is therefore provided by Nylorun's
    /// runtime.
    fn report_external_plugins(&mut self) {
        for plugin in get_children(self.agent.front_matter(), "plugins") {
            let settings = plugin.entries().unwrap_or_default();
            let Some(name) = plugin.as_str().ok().or(settings.first().map(|node| node.key)) else {
                continue;
            };
            if name.contains('/') || !self.agent.files.is_dir(&join("plugins", name)) {
                let message =
                    format!("the plugin `{name}` is not installed: it is not in `plugins/`");
                self.collector
                    .problems
                    .push(plugin.create_diagnostic(Severity::Unsupported, message));
            }
        }
    }

    /// Checks that `AGENT.md` names only existing servers and skills, and binds the skills' secrets.
    fn check_settings(&mut self) {
        let front_matter = self.agent.front_matter();
        for (key, kind) in [("mcpServers", Kind::Mcp), ("skills", Kind::Skill)] {
            let unknown_nodes = get_children(front_matter, key)
                .into_iter()
                .filter(|node| (kind, node.key) != (Kind::Mcp, RUNTIME_SERVER))
                .filter(|node| !self.names.contains(&(kind, node.key.to_owned())));
            let to_error = |node: Node<'_>| {
                node.error(format!("`{key}` names `{}`, which this agent does not have", node.key))
            };
            self.collector.problems.extend(unknown_nodes.map(to_error));
        }
        for secret in get_children(front_matter, "skills")
            .into_iter()
            .flat_map(|skill| get_children(skill, "secrets"))
        {
            let Ok(name) = secret.as_str() else { continue };
            let result =
                self.collector.slots.bind(name, "read by a skill's scripts".to_owned(), secret);
            self.collector.ok_or_report(result);
            let message = format!(
                "no harness can restrict `{name}` to one skill: scripts read it from the harness's environment"
            );
            self.collector.problems.push(secret.create_diagnostic(Severity::Unsupported, message));
        }
    }

    fn register_name(
        &mut self,
        kind: Kind,
        name: &str,
        create_error: impl FnOnce(String) -> Diagnostic,
    ) {
        if !self.names.insert((kind, name.to_owned())) {
            self.collector.problems.push(create_error(format!(
                "the {kind} `{name}` occurs twice in this agent and its plugins"
            )));
        }
    }

    fn add_component(&mut self, result: Result<Component, Diagnostic>) {
        let Some(mut component) = self.collector.ok_or_report(result) else { return };
        let (kind, name, agent) = (component.kind(), &component.name, self.agent.name());
        let message =
            format!("{kind} `{name}` is offered to the whole harness, not to `{agent}` alone");
        component
            .remarks
            .push(self.agent.front_matter().create_diagnostic(Severity::Unsupported, message));
        self.collector.add_component(self.agent, component);
    }
}

/// Returns the subdirectories of `dir`.
pub(super) fn list_subdirs(files: &SourceDir, dir: &str) -> Result<Vec<SourceDir>, Diagnostic> {
    files
        .list(dir)?
        .iter()
        .filter(|entry| entry.is_dir)
        .map(|entry| files.open_subdir(&join(dir, &entry.name)))
        .collect()
}
