//! Validates the parts of an agent that only its own runtime uses, and reports them as not supported.

use diagnostics::{Diagnostic, Severity};

use super::{AgentCollector, definition::AgentDefinition, schema};
use crate::{
    syntax::{Node, YamlMode},
    tree::SourceDir,
};

pub(super) const RUNTIME_FILE: &str = "runtime.json";

impl AgentCollector {
    /// Reads `runtime.json` and registers the slots that it declares.
    pub(super) fn read_runtime(&mut self) -> Result<(), Diagnostic> {
        if !self.root.is_file(RUNTIME_FILE) {
            return Ok(());
        }
        let document = self.root.read_json(RUNTIME_FILE)?;
        if schema::RUNTIME.check(document.root(), &mut self.problems) {
            self.problems.extend(document.root().report_unknown_keys(&["$schema", "secrets"]));
        }
        self.slots.declare(document.root());
        Ok(())
    }

    /// Checks the schemas, tools and triggers of `agent`.
    pub(super) fn check_runtime_files(
        &mut self,
        agent: &AgentDefinition,
    ) -> Result<(), Diagnostic> {
        self.check_schemas(&agent.files, agent.front_matter());
        for path in agent.list_files("tools", ".json")? {
            if let Some(tool) = self.ok_or_report(agent.files.read_json(&path)) {
                schema::TOOL.check(tool.root(), &mut self.problems);
                self.check_schemas(&agent.files, tool.root());
            }
        }
        for path in agent.list_files("triggers", ".md")? {
            if let Some(trigger) =
                self.ok_or_report(agent.files.read_markdown(&path, YamlMode::Strict))
            {
                schema::TRIGGER.check(trigger.front_matter.root(), &mut self.problems);
            }
        }
        for dir in ["tools", "triggers", "files"].into_iter().filter(|dir| agent.files.is_dir(dir))
        {
            let diagnostic =
                Diagnostic::new(Severity::Unsupported, format!("`{dir}/` is not supported"));
            self.problems.push(diagnostic.in_file(agent.files.get_absolute_path(dir)));
        }
        Ok(())
    }

    fn check_schemas(&mut self, agent_dir: &SourceDir, parent: Node<'_>) {
        for node in ["inputSchema", "outputSchema"].into_iter().filter_map(|key| parent.get(key)) {
            if let Some(path) = node.value.as_str().filter(|path| path.ends_with(".json")) {
                let result = self.check_schema_file(agent_dir, node, path);
                self.ok_or_report(result);
            }
        }
    }

    fn check_schema_file(
        &mut self,
        agent_dir: &SourceDir,
        node: Node<'_>,
        path: &str,
    ) -> Result<(), Diagnostic> {
        let (dir, relative_path) = path
            .strip_prefix('/')
            .map_or((agent_dir, path), |relative_path| (&self.root, relative_path));
        let reject_schema = |cause: &str| Err(node.error(format!("the schema `{path}` {cause}")));
        if relative_path.starts_with('/') || relative_path.split('/').any(|segment| segment == "..")
        {
            return reject_schema(
                "escapes its directory: start at the package's root with `/` instead",
            );
        }
        if !relative_path.ends_with(".schema.json")
            && !relative_path.split('/').any(|segment| segment == "schemas")
        {
            return reject_schema("is neither named `*.schema.json` nor located in `schemas/`");
        }
        if !dir.is_file(relative_path) {
            return reject_schema("does not exist");
        }
        // Many tools may share one schema.
        if self.checked_schemas.insert(dir.get_absolute_path(relative_path)) {
            dir.read_json(relative_path)?;
        }
        Ok(())
    }
}
