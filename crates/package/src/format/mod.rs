//! Detects the format of a package and dispatches to its reader.

mod agent_folder;
pub(crate) mod agent_plugin;
mod apm;
pub(crate) mod automation;
pub(crate) mod base;
mod catalog;
mod collection;
mod dependency;
mod gemini_extension;
mod gemini_guards;
pub(crate) mod manifest_v1;
mod marketplace;
pub(crate) mod nested_plugin;
mod plain;
mod plugin;
mod validation;

use crate::{
    Format, LoadError,
    collect::{PackageScope, unused_paths},
    syntax::Document,
    tree::MANIFEST_DIRS,
};

type DetectFn = fn(&PackageScope<'_>) -> bool;
type ReadFn = fn(&mut PackageScope<'_>) -> Result<(), LoadError>;

/// The readers in order of precedence. A package that matches no reader is read as a plain package.
const READERS: &[(Format, DetectFn, ReadFn)] = &[
    (Format::SkillsCatalog, catalog::detect, catalog::read),
    (Format::Marketplace, marketplace::detect, marketplace::read),
    (Format::Automation, automation::detect, automation::read),
    (Format::ManifestV1, manifest_v1::detect, manifest_v1::read),
    (Format::AgentFolder, agent_folder::detect_with_plugin_manifest, agent_folder::read),
    (Format::AgentPlugin, agent_plugin::detect, agent_plugin::read),
    (Format::ClaudePlugin, plugin::detect, plugin::read),
    (Format::AgentFolder, agent_folder::detect, agent_folder::read),
    (Format::Apm, apm::detect, apm::read),
    (Format::GeminiExtension, gemini_extension::detect, gemini_extension::read),
];

/// Detects the format of the package and reads it.
pub(crate) fn read(scope: &mut PackageScope<'_>) -> Result<(), LoadError> {
    let matched_reader = READERS.iter().find(|(_, detect, _)| detect(scope));
    let (format, read) =
        matched_reader.map_or((Format::Plain, plain::read as ReadFn), |entry| (entry.0, entry.2));
    scope.package.format = format;
    // The entries of an index have their own dependencies.
    let is_index =
        matches!(format, Format::SkillsCatalog | Format::Marketplace | Format::Automation);
    if !is_index && scope.file.is_none() {
        dependency::manifest::add(scope);
    }
    read(scope)?;
    if !is_index {
        dependency::plugin::locate_in_ancestors(scope);
        dependency::rebase_paths(scope, 0, Some(""));
    }
    if let (Format::ClaudePlugin, Some(name)) = (format, scope.package.title.clone()) {
        scope.package.plugins.insert(name, scope.package.version.clone());
    }
    unused_paths::add_requested_skills(scope);
    unused_paths::report_unused_paths(scope);
    Ok(())
}

/// Returns `true` if the manifest `name` is at the package's root, and the source names no other file.
fn has_root_manifest(scope: &PackageScope<'_>, name: &str) -> bool {
    scope.file.as_ref().map_or_else(|| scope.files.is_file(name), |file| file == name)
}

/// Returns the path of the manifest `name`: the file that the source names, or else the first match.
fn find_manifest(scope: &PackageScope<'_>, name: &str) -> Option<String> {
    if let Some(file) = &scope.file {
        return (file.rsplit('/').next() == Some(name)).then(|| file.clone());
    }
    let nested_paths = MANIFEST_DIRS.iter().map(|dir| format!("{dir}/{name}"));
    nested_paths.chain([name.to_owned()]).find(|path| scope.files.is_file(path))
}

/// Sets the package's title, version, description and publisher from the common manifest keys.
fn read_metadata(scope: &mut PackageScope<'_>, manifest: &Document) {
    let root = manifest.root();
    let get_nested = |outer: &str, key: &str| root.get(outer)?.get_str(key);
    let find_text =
        |key: &str| root.get_str(key).or_else(|| get_nested("metadata", key)).map(str::to_owned);
    let publisher =
        get_nested("author", "name").or(get_nested("owner", "name")).or(root.get_str("author"));
    let package = &mut scope.package;
    (package.title, package.version) = (find_text("name"), find_text("version"));
    (package.description, package.publisher) =
        (find_text("description"), publisher.map(str::to_owned));
}
