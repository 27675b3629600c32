//! Reads an agent folder: `AGENT.md` with its instructions, skills, servers, plugins and subagents.

mod definition;
mod flow;
mod layout;
mod runtime;
mod schema;
mod server;
mod skills_and_servers;
mod slots;
mod subagent_file;
mod version;

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
};

use diagnostics::{Diagnostic, Severity};

use self::{
    definition::AgentDefinition,
    runtime::RUNTIME_FILE,
    skills_and_servers::{SkillAndServerReader, list_subdirs},
    slots::Slots,
    version::Version,
};
use super::validation::{get_children, to_validated};
use crate::{
    Body, Component, LoadError, Name, Server, Tool,
    collect::PackageScope,
    tree::{SourceDir, join},
};

const AGENT_FILE: &str = "AGENT.md";
const AGENTS_DIR: &str = "agents";
const PLUGIN_FILE: &str = "plugin.json";

pub(super) fn detect(scope: &PackageScope<'_>) -> bool {
    match &scope.file {
        Some(file) => file == AGENT_FILE,
        // Some repositories of skills also have plain instructions under this name.
        None => {
            scope.files.is_file(AGENT_FILE)
                && (!has_other_content(&scope.files) || has_front_matter(&scope.files))
        }
    }
}

/// Returns `true` for an agent folder whose `plugin.json` would otherwise make it a plugin.
pub(super) fn detect_with_plugin_manifest(scope: &PackageScope<'_>) -> bool {
    scope.file.is_none() && version::has_own_plugin_manifest(&scope.files)
}

fn has_other_content(files: &SourceDir) -> bool {
    ["skills", "commands", AGENTS_DIR].iter().any(|dir| files.is_dir(dir))
        || files.is_file("SKILL.md")
}

fn has_front_matter(files: &SourceDir) -> bool {
    files.read_text(AGENT_FILE).is_ok_and(|text| text.trim_start().starts_with("---"))
}

/// Reads an agent folder, which defines a single agent, so any error rejects the whole package.
pub(super) fn read(scope: &mut PackageScope<'_>) -> Result<(), LoadError> {
    let mut collector = AgentCollector::new(scope.files.clone());
    let root = collector.read_package();
    let root = collector.ok_or_report(root);
    let (components, remarks) =
        to_validated(collector.components, collector.problems).map_err(LoadError::Invalid)?;
    for (path, component) in components {
        scope.add(&path, component);
    }
    let package = &mut scope.package;
    package.diagnostics.extend(remarks);
    package.inputs.extend(collector.slots.into_inputs());
    if let Some(front_matter) = root.as_ref().map(AgentDefinition::front_matter) {
        package.title = front_matter.get_str("name").map(str::to_owned);
        package.description = front_matter.get_str("description").map(str::to_owned);
        package.version = front_matter
            .get("metadata")
            .and_then(|metadata| metadata.get_str("version"))
            .map(str::to_owned);
    }
    Ok(())
}

/// Accumulator for the components and diagnostics of all agents in one package.
struct AgentCollector {
    root: SourceDir,
    version: Version,
    /// The runtime's tools that are denied to every agent of the package.
    unlisted_tools: Vec<Tool>,
    /// The components, each with the path of the `AGENT.md` that it belongs to.
    components: Vec<(String, Component)>,
    servers: BTreeMap<Name, Server>,
    slots: Slots,
    /// The schema files that have been checked.
    checked_schemas: HashSet<PathBuf>,
    problems: Vec<Diagnostic>,
}

impl AgentCollector {
    fn new(root: SourceDir) -> Self {
        let (version, components, servers, slots, checked_schemas, problems) = Default::default();
        Self {
            root,
            version,
            unlisted_tools: Vec::new(),
            components,
            servers,
            slots,
            checked_schemas,
            problems,
        }
    }

    /// Reads the whole package and returns the root agent.
    fn read_package(&mut self) -> Result<AgentDefinition, Diagnostic> {
        layout::check(&self.root, &mut self.problems)?;
        let runtime = self.read_runtime();
        self.ok_or_report(runtime);
        let root = AgentDefinition::open(self.root.clone(), &mut self.problems)?;
        self.version = Version::detect(&self.root, root.front_matter());
        self.unlisted_tools = subagent_file::list_unlisted_tools(root.front_matter());
        self.read_agent(&root)?;
        self.read_subagent_files(&root)?;
        self.read_subagents(&root)?;
        Ok(root)
    }

    fn read_agent(&mut self, definition: &AgentDefinition) -> Result<(), Diagnostic> {
        let (component, index) =
            (definition.build_component(&mut self.problems)?, self.components.len());
        self.version.check_keys(definition.front_matter(), &mut self.problems);
        self.check_runtime_files(definition)?;
        SkillAndServerReader::read(self, definition)?;
        let Some(mut component) = component else { return Ok(()) };
        if let Body::Agent(agent) = &mut component.body {
            self.restrict_tools(agent, definition.front_matter(), |_| true)?;
        }
        self.add_component(definition, component);
        // An agent precedes its skills and servers.
        self.components[index..].rotate_right(1);
        Ok(())
    }

    fn read_subagents(&mut self, parent: &AgentDefinition) -> Result<(), Diagnostic> {
        let mut subagents = Vec::new();
        for dir in list_subdirs(&parent.files, AGENTS_DIR)? {
            let open_result = AgentDefinition::open(dir, &mut self.problems);
            subagents.extend(self.ok_or_report(open_result));
        }
        for subagent in &subagents {
            check_subagent(parent, subagent, &mut self.problems);
            self.read_agent(subagent)?;
            // A flow that an agent delegates to is the root of its own stages.
            if subagent.flow.is_some() && parent.flow.is_none() {
                self.read_subagents(subagent)?;
            } else {
                subagent.report_forbidden("a subagent", &[], &[AGENTS_DIR], &mut self.problems);
            }
        }
        if parent.flow.is_some() {
            flow::check(parent, &subagents, &mut self.problems);
        }
        Ok(())
    }

    /// Adds `component`. Servers are global to a harness, so a server that differs from an earlier
    /// server of the same name is prefixed with its agent's name.
    fn add_component(&mut self, agent: &AgentDefinition, mut component: Component) {
        if let Body::Mcp(server) = &component.body {
            let first_server =
                self.servers.entry(component.name.clone()).or_insert_with(|| (**server).clone());
            let prefixed_name = Name::slugify(&format!("{}-{}", agent.name(), component.name));
            if let Some(name) = prefixed_name.filter(|_| *first_server != **server) {
                let message = format!(
                    "another agent has a different `{}`, so this server is named `{name}`",
                    component.name
                );
                component
                    .remarks
                    .push(agent.front_matter().create_diagnostic(Severity::Repaired, message));
                component.name = name;
            }
        }
        let dir = agent.files.base().strip_prefix(self.root.base()).unwrap_or_default();
        self.components.push((join(dir.trim_start_matches('/'), AGENT_FILE), component));
    }

    /// Returns the value of `result`, or records its error so that reading can continue.
    fn ok_or_report<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|error| self.problems.push(error)).ok()
    }
}

fn check_subagent(
    parent: &AgentDefinition,
    subagent: &AgentDefinition,
    problems: &mut Vec<Diagnostic>,
) {
    let (id, front_matter) = (subagent.files.name(), subagent.front_matter());
    if !(schema::ID.is_valid)(id) {
        problems.push(
            subagent
                .files
                .error("", format!("a subagent's directory name must {}", schema::ID.requirement)),
        );
    }
    if let Some(name) = front_matter.get("name").filter(|name| name.value != id) {
        problems.push(name.error(format!("the name differs from its directory's, `{id}`")));
    }
    if parent.has_tool(id) {
        problems.push(
            subagent
                .files
                .error("", format!("`{id}` is also the name of a tool"))
                .hint("rename the subagent or the tool"),
        );
    }
    let (keys, paths) =
        (["format", "harness", "memory", "loop"], [RUNTIME_FILE, "triggers", "files"]);
    subagent.report_forbidden("a subagent", &keys, &paths, problems);
    for (section, key) in [("mcpServers", "credential"), ("skills", "secrets")] {
        let secret_nodes =
            get_children(front_matter, section).into_iter().filter_map(|node| node.get(key));
        problems
            .extend(secret_nodes.map(|node| node.error(format!("a subagent cannot have `{key}`"))));
    }
}
