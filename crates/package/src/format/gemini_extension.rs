//! Reads Gemini CLI extensions: a `gemini-extension.json`, context files and component directories.

use std::{collections::HashSet, iter};

use diagnostics::{Diagnostic, Severity};

use super::{gemini_guards, has_root_manifest, plain, plugin, read_metadata};
use crate::{
    Body, Component, Instruction, Kind, LoadError, Piece, Prompt, Span, Template, Transport,
    collect::{PackageScope, skills},
    parse::{
        prompt, read_markdown,
        server::{self, Expansion},
        trim_body,
    },
    syntax::Node,
    tree::{SourceDir, join},
};

const MANIFEST_FILE: &str = "gemini-extension.json";
const DEFAULT_CONTEXT_FILE: &str = "GEMINI.md";

/// Maximum depth of imports in a context file, as in Gemini CLI.
const MAX_IMPORT_DEPTH: usize = 5;

const KNOWN_KEYS: &[&str] = &[
    "$schema",
    "name",
    "version",
    "description",
    "author",
    "license",
    "mcpServers",
    "contextFileName",
    "excludeTools",
    "settings",
];

/// The valid keys that no harness supports.
const UNSUPPORTED_KEYS: &[&str] = &["themes", "plan", "migratedTo"];

pub(super) fn detect(scope: &PackageScope<'_>) -> bool {
    has_root_manifest(scope, MANIFEST_FILE)
}

pub(super) fn read(scope: &mut PackageScope<'_>) -> Result<(), LoadError> {
    let manifest = scope.files.read_json(MANIFEST_FILE)?;
    let root = manifest.root();
    root.entries()?;
    read_metadata(scope, &manifest);
    scope.package.diagnostics.extend(root.check_manifest_keys(KNOWN_KEYS, UNSUPPORTED_KEYS));
    skills::add_root_and_nested_skills(scope, &["skills"]);
    plain::add_dir(scope, Kind::Agent, "agents");
    plain::add_dir(scope, Kind::Command, "commands");
    add_context(scope, root)?;
    for node in root.get("mcpServers").map(Node::entries).transpose()?.unwrap_or_default() {
        scope.add_server(MANIFEST_FILE, node, read_server(&scope.files, node));
    }
    plugin::add_hooks_and_settings(scope, &[]);
    for setting in root.get("settings").map(Node::to_list).unwrap_or_default() {
        let variable = setting.require("envVar")?.as_str()?;
        let message = format!("the extension reads the environment variable `{variable}`");
        let warning = setting.create_diagnostic(Severity::Warning, message);
        scope.report(warning.hint("set it in the environment of the harness"));
    }
    if let Some(excluded_tools) = root.get("excludeTools") {
        for guard in gemini_guards::build_guards(&scope.name, excluded_tools)? {
            scope.add(MANIFEST_FILE, guard);
        }
    }
    Ok(())
}

/// Adds the context files as one instruction, named after the package.
fn add_context(scope: &mut PackageScope<'_>, manifest: Node<'_>) -> Result<(), Diagnostic> {
    let context_files = manifest.get("contextFileName").map(Node::to_strs).transpose()?;
    let mut paths = context_files.unwrap_or_else(|| vec![DEFAULT_CONTEXT_FILE]);
    // Gemini CLI ignores a context file that does not exist.
    paths.retain(|path| scope.files.is_file(path));
    let Some(first_path) = paths.first() else { return Ok(()) };
    let mut reader = ContextReader::default();
    let result = paths.iter().try_for_each(|path| reader.append_file(&scope.files, path, 0));
    let name = scope.name.clone();
    let component = result.map(|()| {
        let instruction = Instruction { text: Prompt(reader.spans), ..Instruction::default() };
        let body = Body::Instruction(Box::new(instruction));
        Component { remarks: reader.remarks, ..Component::new(name.clone(), body) }
    });
    scope.add_result(first_path, (Kind::Instruction, name.as_str()), component);
    Ok(())
}

/// The reader of context files. Inlines their imports, which are relative to the importing file.
#[derive(Default)]
struct ContextReader {
    spans: Vec<Span>,
    remarks: Vec<Diagnostic>,
    /// The files that have been appended, relative to the source.
    visited: HashSet<String>,
}

impl ContextReader {
    fn append_file(
        &mut self,
        files: &SourceDir,
        path: &str,
        depth: usize,
    ) -> Result<(), Diagnostic> {
        if !self.visited.insert(files.open_subdir(path)?.base().to_owned()) {
            return Ok(());
        }
        let (markdown, remarks) = read_markdown(files, path)?;
        self.remarks.extend(remarks);
        if depth == 0 && !self.spans.is_empty() {
            self.spans.push(Span::Literal("\n\n".to_owned()));
        }
        let dir = path.rsplit_once('/').map_or("", |(dir, _)| dir);
        for span in prompt::parse(trim_body(markdown.body()), prompt::Dialect::Instruction).0 {
            match span {
                Span::File(import)
                    if depth < MAX_IMPORT_DEPTH && files.is_file(&join(dir, &import)) =>
                {
                    self.append_file(files, &join(dir, &import), depth + 1)?;
                }
                other => self.spans.push(other),
            }
        }
        Ok(())
    }
}

/// Reads a server, and warns about each file that it runs from the extension and that is missing.
fn read_server(files: &SourceDir, node: Node<'_>) -> Result<Component, Diagnostic> {
    let mut component = server::read(node, Expansion::Gemini)?;
    if let Body::Mcp(server) = &component.body
        && let Transport::Stdio { command, args, .. } = &server.transport
    {
        for Template(pieces) in iter::once(command).chain(args) {
            let Some(path) = get_path_in_root(pieces) else { continue };
            let path = path.trim_start_matches('/');
            if !path.contains(' ') && !files.is_file(path) && !files.is_dir(path) {
                let message = format!("the server needs `{path}`, which is not in the source");
                let hint = "build the extension or unpack its release, and add that directory";
                component
                    .remarks
                    .push(node.create_diagnostic(Severity::Warning, message).hint(hint));
            }
        }
    }
    Ok(component)
}

/// Returns the text after the extension's directory, if `pieces` are that directory and literals.
fn get_path_in_root(pieces: &[Piece]) -> Option<String> {
    let [Piece::PackageRoot, rest @ ..] = pieces else { return None };
    rest.iter()
        .map(|piece| if let Piece::Literal(text) = piece { Some(text.as_str()) } else { None })
        .collect()
}
