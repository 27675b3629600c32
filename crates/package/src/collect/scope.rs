//! The state of one package, or of one entry of a marketplace or catalog, while it is read.

use std::path::PathBuf;

use diagnostics::{Diagnostic, Severity};

use super::{Collector, Definition, LoadContext, ParsedComponent, Purpose};
use crate::{
    Component, Kind, Listing, LoadError, Name, Package, Signature,
    parse::{
        agent, get_stem, read_markdown, reference,
        server::{self, Expansion},
    },
    signature::DetachedSignature,
    syntax::{Node, hidden},
    tree::{SIGNATURE_FILE, SourceDir},
};

/// The package or entry that a format is reading. Its components are added to the [`Collector`].
pub(crate) struct PackageScope<'a> {
    pub(crate) context: &'a LoadContext<'a>,
    pub(crate) collector: &'a mut Collector,
    /// The name of the package or entry.
    pub(crate) name: Name,
    /// The directory of the package.
    pub(crate) files: SourceDir,
    /// The file in that directory, if the source refers to a single file.
    pub(crate) file: Option<String>,
    /// The metadata and diagnostics, without the components.
    pub(crate) package: Package,
    pub(crate) signature: Signature,
}

impl<'a> PackageScope<'a> {
    pub(crate) fn new(
        context: &'a LoadContext<'a>,
        collector: &'a mut Collector,
        name: Name,
        files: SourceDir,
        file: Option<String>,
    ) -> Self {
        collector.roots.insert(name.clone(), files.clone());
        let (package, signature) = (Package::default(), Signature::Unsigned);
        Self { context, collector, name, files, file, package, signature }
    }

    /// Adds a package-level diagnostic.
    pub(crate) fn report(&mut self, diagnostic: Diagnostic) {
        self.package.diagnostics.push(diagnostic);
    }

    /// Reports that no harness supports `subject`, located at `path`.
    pub(crate) fn report_unsupported_content(&mut self, path: &str, subject: &str) {
        let remark = Diagnostic::new(Severity::Unsupported, format!("{subject} is not supported"));
        self.report(remark.in_file(self.files.get_absolute_path(path)));
    }

    /// Returns the number of components and diagnostics collected so far.
    pub(crate) fn count_results(&self) -> usize {
        self.collector.parsed.len() + self.package.diagnostics.len()
    }

    /// Returns the value of `result`, or reports its error so that reading can continue.
    pub(crate) fn ok_or_report<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|error| self.report(error)).ok()
    }

    /// Adds a component that was read from `path`.
    pub(crate) fn add(&mut self, path: &str, mut component: Component) {
        let file = self.files.get_absolute_path(path);
        if let Err(error) = server::normalize_and_check_server(&mut component, &self.files) {
            return self.reject(component.kind(), component.name.as_str(), error.in_file(file));
        }
        if let crate::Body::Hook(hooks) = &mut component.body {
            for hook in hooks {
                crate::parse::hook::anchor_scripts(hook, |path| self.files.is_file(path));
            }
        }
        if !component.has_hidden_text() {
            let warning = reference::iter_texts(&component).find_map(hidden::find);
            component.remarks.extend(warning.map(|remark| remark.at(None).in_file(&file)));
        }
        let alias = match component.kind() {
            Kind::Agent | Kind::Command | Kind::Instruction => get_stem(path).to_owned(),
            _ => String::new(),
        };
        self.push(file, alias, Vec::new(), component);
    }

    /// Skips one component. `error` is reported if the component is selected.
    pub(crate) fn reject(&mut self, kind: Kind, name: &str, error: Diagnostic) {
        self.collector.parsed.push(ParsedComponent::new(kind, name, &self.name, Err(error)));
    }

    /// Adds the component in `result`, read from `path`, or records the error under `name`.
    pub(crate) fn add_result(
        &mut self,
        path: &str,
        (kind, name): (Kind, &str),
        result: Result<Component, Diagnostic>,
    ) {
        match result {
            Ok(component) => self.add(path, component),
            Err(error) => self.reject(kind, name, error),
        }
    }

    /// Adds the server in `result`, which `node` names by its key and defines, or records the error.
    pub(crate) fn add_server(
        &mut self,
        path: &str,
        node: Node<'_>,
        result: Result<Component, Diagnostic>,
    ) {
        self.add_result(path, (Kind::Mcp, node.key), result);
        self.set_definitions(Vec::from_iter(Definition::locate(node)));
    }

    /// Records the values that define the component which was added last.
    pub(crate) fn set_definitions(&mut self, definitions: Vec<Definition>) {
        if let Some(parsed) = self.collector.parsed.last_mut() {
            parsed.definitions = definitions;
        }
    }

    /// Adds the agent in the file `path`, and the MCP servers that it embeds.
    pub(crate) fn add_agent(&mut self, path: &str) {
        let (markdown, remarks) = match read_markdown(&self.files, path) {
            Ok(parsed) => parsed,
            Err(error) => return self.reject(Kind::Agent, get_stem(path), error),
        };
        self.add_result(path, (Kind::Agent, get_stem(path)), agent::read(path, &markdown, remarks));
        if let Some(servers) = markdown.front_matter.root().get(agent::COPILOT_SERVERS) {
            self.add_servers(path, servers, Expansion::Copilot);
        }
        if let Some(servers) = markdown.front_matter.root().get(agent::GEMINI_SERVERS) {
            self.add_servers(path, servers, Expansion::Gemini);
        }
    }

    /// Adds each MCP server in the map `servers`, which is in the file `path`.
    pub(crate) fn add_servers(&mut self, path: &str, servers: Node<'_>, expansion: Expansion) {
        for node in self.ok_or_report(server::list_entries(servers)).unwrap_or_default() {
            // Claude Code lists such a placeholder as not configured.
            if node.get_str("url") == Some("") && node.get("command").is_none() {
                let message = format!("the server `{}` has an empty `url`", node.key);
                self.report(node.create_diagnostic(Severity::Unsupported, message));
            } else {
                self.add_server(path, node, server::read(node, expansion));
            }
        }
    }

    /// Reads a nested package with `read`, and discards that package's metadata.
    pub(crate) fn read_nested_package<T>(
        &mut self,
        files: SourceDir,
        name: Name,
        read: impl FnOnce(&mut PackageScope<'_>) -> T,
    ) -> T {
        let detached_signature =
            DetachedSignature::load(files.clone()).map(|detached| detached.signature);
        let mut nested_scope = PackageScope::new(self.context, self.collector, name, files, None);
        let result = read(&mut nested_scope);
        for signature in [nested_scope.signature].into_iter().chain(detached_signature) {
            self.signature.merge(&nested_scope.name, signature);
        }
        self.package.diagnostics.extend(nested_scope.package.diagnostics);
        self.package.dependencies.extend(nested_scope.package.dependencies);
        self.package.setup.extend(nested_scope.package.setup);
        self.package.panels.extend(nested_scope.package.panels);
        self.package.inputs.extend(nested_scope.package.inputs);
        result
    }

    /// Applies `detached` after the package has been read. A valid detached signature does not
    /// override an inline signature, and does not cover content from outside its directory.
    pub(crate) fn apply_signature(&mut self, detached: DetachedSignature) {
        match (&detached.signature, &self.signature) {
            (Signature::Valid(_), Signature::Unsigned)
                if self.collector.cache.has_access_outside(&detached.dir) =>
            {
                let message = "the package counts as unsigned: it takes content from outside the signed directory";
                self.report(
                    Diagnostic::warning(message)
                        .in_file(detached.dir.get_absolute_path(SIGNATURE_FILE)),
                );
            }
            (Signature::Invalid(_), _) | (_, Signature::Unsigned) => {
                self.signature = detached.signature
            }
            _ => {}
        }
    }

    /// Returns the indexes of the entries to read, each with [`Self::read_nested_package`].
    pub(crate) fn select_entries(
        &mut self,
        entries: Vec<Listing>,
    ) -> Result<Vec<usize>, LoadError> {
        match self.context.purpose {
            Purpose::List => Err(LoadError::SelectionRequired(entries)),
            Purpose::Validate | Purpose::Index => {
                let local_indexes =
                    (0..entries.len()).filter(|&index| entries[index].remote.is_none());
                let local_indexes = local_indexes.collect();
                self.collector.listings.extend(entries);
                Ok(local_indexes)
            }
            Purpose::Install | Purpose::Extend => {
                if self.collector.selection.is_explicit() {
                    // The errors so far are about malformed entries, which `only` cannot have named.
                    for diagnostic in &mut self.package.diagnostics {
                        diagnostic.severity = diagnostic.severity.max(Severity::Warning);
                    }
                }
                self.collector.selection.select_entries(entries)
            }
        }
    }

    pub(super) fn push(
        &mut self,
        file: PathBuf,
        alias: String,
        references: Vec<String>,
        mut component: Component,
    ) {
        if component.uses_root() {
            component.root = Some(self.name.clone());
        }
        let (kind, name) = (component.kind(), component.name.clone());
        let parsed = ParsedComponent::new(kind, name.as_str(), &self.name, Ok(component));
        self.collector.parsed.push(ParsedComponent {
            alias,
            file: Some(file),
            references,
            ..parsed
        });
    }
}
