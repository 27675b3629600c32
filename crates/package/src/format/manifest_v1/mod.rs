//! Reads the declarative plugin manifest, version 1: one JSON file with content and signature.

mod components;
mod model;
mod rules;
mod schema;

use self::model::Manifest;
use super::validation::{Validated, get_children, sort_problems, to_validated};
use crate::{
    LoadError,
    collect::PackageScope,
    parse::strip_suffix,
    signature::inline,
    syntax::{Document, Node},
    tree::SourceDir,
};

const UNIQUE_FILE_NAME: &str = "codeagent-plugin.json";
/// The file name that other plugin formats also use.
const SHARED_FILE_NAME: &str = "plugin.json";
/// Keys that no other format has, so that even an invalid manifest is detected.
const MARKER_KEYS: &[&str] = &[
    "id",
    "manifestVersion",
    "contributions",
    "sandbox",
    "signature",
    "instructions",
    "mcp",
    "ui",
];

/// Returns `file` if it is a manifest. If `file` is `None`, finds the manifest in `files`.
pub(crate) fn find<'a>(files: &SourceDir, file: Option<&'a str>) -> Option<&'a str> {
    let is_manifest = |name: &&str| {
        let is_json = strip_suffix(name, ".json").is_some() && files.is_file(name);
        is_json
            && (*name == UNIQUE_FILE_NAME
                || files.read_json(name).is_ok_and(|document| has_marker_keys(document.root())))
    };
    match file {
        Some(file) => Some(file).filter(is_manifest),
        None => [UNIQUE_FILE_NAME, SHARED_FILE_NAME].into_iter().find(is_manifest),
    }
}

fn has_marker_keys(root: Node<'_>) -> bool {
    let is_agent_plugin =
        root.get_str("$schema").is_some_and(|url| url.contains("agent-plugins.org"));
    let mut items = ["skills", "agents", "commands"].iter().flat_map(|key| get_children(root, key));
    let is_inline = items.any(|item| item.get("instructions").or(item.get("prompt")).is_some());
    let is_named = ["id", "name", "version"].iter().any(|key| root.get_str(key).is_some());
    is_named
        && !is_agent_plugin
        && (is_inline || MARKER_KEYS.iter().any(|key| root.value.get(key).is_some()))
}

pub(super) fn detect(scope: &PackageScope<'_>) -> bool {
    find(&scope.files, scope.file.as_deref()).is_some()
}

pub(super) fn read(scope: &mut PackageScope<'_>) -> Result<(), LoadError> {
    let file = find(&scope.files, scope.file.as_deref()).unwrap_or(UNIQUE_FILE_NAME).to_owned();
    let document = scope.files.read_json(&file)?;
    let (manifest, warnings) = check_manifest(&document).map_err(LoadError::Invalid)?;
    scope.signature = inline::verify(document.root());
    for component in components::build_components(&manifest)? {
        scope.add(&file, component);
    }
    let (package, root) = (&mut scope.package, manifest.root);
    package.diagnostics.extend(warnings);
    package.title = root.get_str("name").map(str::to_owned);
    package.version = root.get_str("version").map(str::to_owned);
    package.description = root.get_str("description").map(str::to_owned);
    package.publisher = root.get("publisher").and_then(format_publisher);
    package.panels = manifest.panels.iter().map(components::build_panel).collect();
    package.inputs = manifest
        .servers
        .iter()
        .flat_map(|server| &server.fields.environment)
        .map(components::build_input)
        .collect();
    package.declared = Some(manifest.permissions);
    Ok(())
}

fn check_manifest(document: &Document) -> Validated<Manifest<'_>> {
    let mut problems = Vec::new();
    let is_valid = schema::MANIFEST.check(document.root(), &mut problems);
    // A manifest that violates the schema is often complete enough to check the other rules.
    match Manifest::new(document.root()) {
        Ok(manifest) => {
            rules::check(&manifest, &mut problems);
            to_validated(manifest, problems)
        }
        Err(error) if is_valid => Err(vec![error]),
        Err(_) => Err(sort_problems(problems)),
    }
}

fn format_publisher(node: Node<'_>) -> Option<String> {
    let name = node.get_str("name")?;
    Some(node.get_str("url").map_or_else(|| name.to_owned(), |url| format!("{name} ({url})")))
}
