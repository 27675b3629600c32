//! Reads one agent of an agent folder: the root, a subagent or a stage of a flow.

use diagnostics::{Diagnostic, Severity};

use super::{AGENT_FILE, schema};
use crate::{
    Agent, Body, Component, Name, Prompt,
    parse::trim_body,
    syntax::{Document, Markdown, Node, YamlMode},
    tree::{SourceDir, join},
};

const FLOW_FILE: &str = "flow.json";

pub(super) struct AgentDefinition {
    /// The agent's directory.
    pub(super) files: SourceDir,
    markdown: Markdown,
    /// The parsed `flow.json`, if the agent is a flow.
    pub(super) flow: Option<Document>,
}

impl AgentDefinition {
    /// Reads the directory `files`. Appends recoverable errors to `problems`.
    pub(super) fn open(
        files: SourceDir,
        problems: &mut Vec<Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        let markdown = files.read_markdown(AGENT_FILE, YamlMode::Strict)?;
        if !markdown.has_front_matter {
            let error = markdown.front_matter.root().error("the file must start with front matter");
            return Err(
                error.hint("begin it with `---`, then `name` and `description`, then `---`")
            );
        }
        let front_matter = markdown.front_matter.root();
        schema::AGENT.check(front_matter, problems);
        let flow = files.is_file(FLOW_FILE).then(|| files.read_json(FLOW_FILE)).transpose()?;
        if let Some(flow) = &flow {
            schema::FLOW.check(flow.root(), problems);
        }
        Ok(Self { files, markdown, flow })
    }

    pub(super) fn front_matter(&self) -> Node<'_> {
        self.markdown.front_matter.root()
    }

    pub(super) fn name(&self) -> &str {
        self.front_matter().get_str("name").unwrap_or(self.files.name())
    }

    /// Returns the paths of the files in the subdirectory `dir` that end in `suffix`.
    pub(super) fn list_files(&self, dir: &str, suffix: &str) -> Result<Vec<String>, Diagnostic> {
        let entries = self.files.list(dir)?.into_iter();
        Ok(entries
            .filter(|entry| !entry.is_dir && entry.name.ends_with(suffix))
            .map(|entry| join(dir, &entry.name))
            .collect())
    }

    pub(super) fn has_tool(&self, name: &str) -> bool {
        !name.contains('/') && self.files.is_file(&format!("tools/{name}.json"))
    }

    /// Reports each of the front matter `keys` and `paths` that exists as not allowed for `subject`.
    pub(super) fn report_forbidden(
        &self,
        subject: &str,
        keys: &[&str],
        paths: &[&str],
        problems: &mut Vec<Diagnostic>,
    ) {
        let keys = keys.iter().filter_map(|key| self.front_matter().get(key));
        problems
            .extend(keys.map(|node| node.error(format!("{subject} cannot have `{}`", node.key))));
        let paths = paths.iter().filter(|path| self.files.is_file(path) || self.files.is_dir(path));
        problems.extend(
            paths.map(|path| self.files.error(path, format!("{subject} cannot have `{path}`"))),
        );
    }

    /// Builds the agent component. Returns `None` for a flow, since only its stages are agents.
    pub(super) fn build_component(
        &self,
        problems: &mut Vec<Diagnostic>,
    ) -> Result<Option<Component>, Diagnostic> {
        let front_matter = self.front_matter();
        let unmapped_keys = [
            "harness",
            "inputSchema",
            "outputSchema",
            "memory",
            "loop",
            "engine",
            "model",
            "effort",
            "roles",
        ];
        let mut remarks: Vec<_> = unmapped_keys
            .iter()
            .filter_map(|key| front_matter.get(key))
            .map(Node::to_unsupported_remark)
            .collect();
        if let Some(flow) = &self.flow {
            let paths = ["instructions", "mcp.json", "skills", "plugins"];
            self.report_forbidden("a flow", &["mcpServers", "skills", "memory"], &paths, problems);
            if !self.markdown.body().trim().is_empty() {
                problems.push(
                    self.files.error(AGENT_FILE, "a flow cannot have text after its front matter"),
                );
            }
            let message = "the control flow is not supported; each stage becomes an agent";
            problems.push(flow.root().create_diagnostic(Severity::Unsupported, message));
            problems.extend(remarks);
            return Ok(None);
        }
        self.report_forbidden("an agent that is not a flow", &["inputSchema"], &[], problems);
        let Some(name) = Name::slugify(self.name()) else { return Ok(None) };
        if name.as_str() != self.name() {
            remarks.push(front_matter.create_diagnostic(
                Severity::Repaired,
                format!("`{}` is named `{name}`", self.name()),
            ));
        }
        let description = front_matter.get_str("description").unwrap_or_default().to_owned();
        let agent = Agent {
            description,
            prompt: Prompt::literal(self.build_prompt()?),
            ..Agent::default()
        };
        Ok(Some(Component { remarks, ..Component::new(name, Body::Agent(Box::new(agent))) }))
    }

    fn build_prompt(&self) -> Result<String, Diagnostic> {
        let mut paths = self.list_files("instructions", ".md")?;
        paths.sort_by(|a, b| to_natural_key(a).cmp(&to_natural_key(b)));
        let mut texts = vec![self.markdown.body().to_owned()];
        for path in paths {
            texts.push(self.files.read_text(&path)?);
        }
        let parts: Vec<_> =
            texts.iter().map(|text| trim_body(text)).filter(|part| !part.is_empty()).collect();
        Ok(parts.join("\n\n"))
    }
}

/// Returns a sort key that orders `2-` before `10-`: digit runs compare by length first.
fn to_natural_key(name: &str) -> Vec<(usize, &[u8])> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| match run.iter().position(|byte| *byte != b'0') {
        Some(start) if run[0].is_ascii_digit() => (run.len() - start, &run[start..]),
        Some(_) => (usize::MAX, run),
        None => (0, &[][..]),
    })
    .collect()
}
