//! Reads Claude Code plugins. Plain packages and Copilot and Codex plugins share this layout.

use std::{collections::HashSet, path::Path};

use diagnostics::Diagnostic;

use super::{dependency, find_manifest, plain, read_metadata};
use crate::{
    Body, Component, Hook, Kind, LoadError, SKILL_FILE,
    collect::{Definition, PackageScope, skills},
    parse::{get_stem, hook, server::Expansion, setting, skill},
    syntax::{Document, Node},
    tree::SourceDir,
};

/// The manifest keys that are read or that are only metadata.
pub(super) const KNOWN_KEYS: &[&str] = &[
    "$schema",
    "name",
    "displayName",
    "version",
    "description",
    "author",
    "homepage",
    "repository",
    "license",
    "keywords",
    "category",
    "tags",
    "interface",
    "logo",
    "metadata",
    "dependencies",
    "skills",
    "agents",
    "commands",
    "instructions",
    "rules",
    "hooks",
    "mcpServers",
    "lspServers",
    "outputStyles",
    "workflows",
    "monitors",
    "userConfig",
];

/// The other valid keys of a manifest, which the separate components do not have.
pub(super) const UNSUPPORTED_KEYS: &[&str] = &[
    "apps",
    "channels",
    "defaultEnabled",
    "documentationUrl",
    "experimental",
    "extensions",
    "icon",
    "privacyPolicyUrl",
    "publisher",
    "settings",
    "supportUrl",
    "termsOfServiceUrl",
    "themes",
    "types",
];

/// Content that only a whole Claude Code plugin can have, as path and description.
const PLUGIN_ONLY_PATHS: [(&str, &str); 4] = [
    (".lsp.json", "a language server"),
    ("output-styles", "an output style"),
    ("monitors", "a monitor"),
    (".app.json", "an app connector"),
];

/// The kinds stored as one Markdown file each, with their directory name and manifest key.
const MARKDOWN_KINDS: [(&str, Kind); 3] =
    [("agents", Kind::Agent), ("commands", Kind::Command), ("instructions", Kind::Instruction)];

/// The keys of a marketplace entry that extend the plugin's manifest.
const MERGED_KEYS: [&str; 10] = [
    "name",
    "version",
    "description",
    "hooks",
    "mcpServers",
    "lspServers",
    "outputStyles",
    "workflows",
    "monitors",
    "userConfig",
];

/// The default paths of a plugin's content, other than skills.
const PLUGIN_PATHS: [&str; 9] = [
    "agents",
    "commands",
    "hooks",
    "bin",
    "workflows",
    "monitors",
    "output-styles",
    ".mcp.json",
    ".lsp.json",
];

const SETTINGS_FILE: &str = "settings.json";

pub(super) fn detect(scope: &PackageScope<'_>) -> bool {
    find_manifest(scope, "plugin.json").is_some()
}

pub(super) fn read(scope: &mut PackageScope<'_>) -> Result<(), LoadError> {
    let manifest = read_manifest(scope)?;
    declare(scope, manifest.as_ref(), None, true);
    add_components(scope, &Vec::from_iter(manifest.as_ref().map(Document::root)), true);
    Ok(())
}

/// Declares the package a plugin, with the keys of its `manifest` and of its marketplace `entry`.
/// `is_whole_directory` is `false` if the plugin is only a part of its directory.
pub(super) fn declare(
    scope: &mut PackageScope<'_>,
    manifest: Option<&Document>,
    entry: Option<Node<'_>>,
    is_whole_directory: bool,
) {
    let mut merged_manifest = serde_json::Map::new();
    let entry_members = entry.iter().flat_map(|entry| entry.value.as_object()).flatten();
    for (key, value) in entry_members.filter(|(key, _)| MERGED_KEYS.contains(&key.as_str())) {
        merged_manifest.insert(key.clone(), value.clone());
    }
    merged_manifest
        .extend(manifest.and_then(|file| file.value.as_object().cloned()).unwrap_or_default());
    let file = manifest.map(|manifest| manifest.file.as_path()).or(entry.map(Node::file));
    let is_for_claude =
        file.and_then(Path::parent).is_some_and(|directory| directory.ends_with(".claude-plugin"));
    // An entry without a manifest is only a group of skills unless it has other content.
    let is_plugin = manifest.is_some()
        || merged_manifest
            .keys()
            .any(|key| !["name", "version", "description"].contains(&key.as_str()))
        || PLUGIN_PATHS.iter().any(|path| scope.files.is_dir(path) || scope.files.is_file(path));
    scope.declare_plugin(merged_manifest.into(), is_whole_directory && is_for_claude && is_plugin);
}

/// Reads the plugin's manifest, if it has one.
pub(super) fn read_manifest(scope: &mut PackageScope<'_>) -> Result<Option<Document>, Diagnostic> {
    let Some(path) = find_manifest(scope, "plugin.json") else { return Ok(None) };
    let manifest = scope.files.read_json(&path)?;
    manifest.root().entries()?;
    manifest.root().require("name")?.as_str()?;
    read_metadata(scope, &manifest);
    dependency::plugin::add(scope, manifest.root());
    scope
        .package
        .diagnostics
        .extend(manifest.root().check_manifest_keys(KNOWN_KEYS, UNSUPPORTED_KEYS));
    Ok(Some(manifest))
}

/// Adds the components that `manifests` list and those at the default paths. Listed skills add to
/// `skills/` if `includes_default_skills` is set; listed agents and commands replace their directory.
pub(super) fn add_components(
    scope: &mut PackageScope<'_>,
    manifests: &[Node<'_>],
    includes_default_skills: bool,
) {
    let collect_listed = |key: &str| -> Vec<_> {
        manifests.iter().filter_map(|manifest| manifest.get(key)).flat_map(Node::to_list).collect()
    };
    add_skills(scope, &collect_listed("skills"), includes_default_skills);
    for (dir, kind) in MARKDOWN_KINDS {
        if manifests.iter().all(|manifest| manifest.get(dir).is_none()) {
            plain::add_dir(scope, kind, dir);
        }
        for node in collect_listed(dir) {
            add_listed_path(scope, kind, node);
        }
    }
    match &collect_listed("rules")[..] {
        [] => plain::add_rules(scope, !manifests.is_empty()),
        nodes => nodes.iter().for_each(|&node| add_listed_path(scope, Kind::Instruction, node)),
    }
    if !manifests.is_empty() && !scope.files.is_dir("skills") && skill::is_skill(&scope.files, "") {
        skills::add_skill_groups(scope, &[String::new()]);
    }
    if let Some(path) = [".mcp.json", "mcp.json"].into_iter().find(|path| scope.files.is_file(path))
    {
        add_servers(scope, path);
    }
    for node in collect_listed("mcpServers") {
        if !node.value.is_string() {
            scope.add_servers("", node, Expansion::Claude);
        } else if let Some(path) = scope.ok_or_report(resolve_path(&scope.files, node)) {
            add_servers(scope, &path);
        }
    }
    add_hooks_and_settings(scope, &collect_listed("hooks"));
    for (path, description) in PLUGIN_ONLY_PATHS {
        let is_supported = scope.is_loadable_plugin() && path != ".app.json";
        if !is_supported && (scope.files.is_file(path) || scope.files.is_dir(path)) {
            scope.report_unsupported_content(path, description);
        }
    }
}

/// Adds only the skills, agents and commands that `node` lists. Returns `true` if it lists any.
pub(super) fn add_listed_components(scope: &mut PackageScope<'_>, node: Node<'_>) -> bool {
    let collect_listed = |key| node.get(key).map(Node::to_list).unwrap_or_default();
    add_skills(scope, &collect_listed("skills"), false);
    for (key, kind) in MARKDOWN_KINDS {
        collect_listed(key).into_iter().for_each(|item| add_listed_path(scope, kind, item));
    }
    let keys = ["skills", "agents", "commands", "instructions"];
    let lists_any = keys.iter().any(|key| node.get(key).is_some());
    scope.package.diagnostics.extend(node.report_unknown_keys(&keys).filter(|_| lists_any));
    lists_any
}

/// Adds the servers in the file `path`.
pub(super) fn add_servers(scope: &mut PackageScope<'_>, path: &str) {
    if let Some(servers) = scope.ok_or_report(scope.files.read_json(path)) {
        scope.add_servers(path, servers.root(), Expansion::Claude);
    }
}

fn add_skills(
    scope: &mut PackageScope<'_>,
    listed_nodes: &[Node<'_>],
    includes_default_skills: bool,
) {
    let mut dirs = Vec::new();
    for &node in listed_nodes {
        match resolve_path(&scope.files, node) {
            Ok(path) => dirs.push(path.strip_suffix(SKILL_FILE).unwrap_or(&path).to_owned()),
            Err(error) => scope.reject(Kind::Skill, get_listed_name(node), error),
        }
    }
    if includes_default_skills {
        skills::add_default_skills(scope, &mut dirs);
    }
    skills::add_skill_groups(scope, &dirs);
}

fn add_listed_path(scope: &mut PackageScope<'_>, kind: Kind, node: Node<'_>) {
    if node.value.is_object() {
        return scope.report(node.to_unsupported_remark());
    }
    match resolve_path(&scope.files, node) {
        Ok(path) if skill::is_skill(&scope.files, &path) => {
            skills::add_skill_groups(scope, &[path])
        }
        Ok(path) if scope.files.is_dir(&path) => plain::add_dir(scope, kind, &path),
        Ok(path) => plain::add_markdown(scope, kind, &path, get_stem(&path)),
        Err(error) => scope.reject(kind, get_listed_name(node), error),
    }
}

fn get_listed_name(node: Node<'_>) -> &str {
    get_stem(node.as_str().unwrap_or_default().trim_end_matches('/'))
}

/// Resolves the manifest path in `node`. Some paths are written for a build step that resolves them
/// from the repository root and removes `.agent` from their names.
fn resolve_path(files: &SourceDir, node: Node<'_>) -> Result<String, Diagnostic> {
    let requested_path = node.as_str()?;
    files.open_subdir(requested_path).map_err(|error| node.attach_position(error))?;
    let path_to_root = "../".repeat(files.get_depth());
    let agent_path = requested_path.strip_suffix(".md").map(|stem| format!("{stem}.agent.md"));
    let iter_variants = || [requested_path].into_iter().chain(agent_path.as_deref());
    let root_relative_paths = iter_variants()
        .filter(|path| !path.contains(".."))
        .map(|path| format!("{path_to_root}{path}"));
    let mut candidates = iter_variants().map(str::to_owned).chain(root_relative_paths);
    let resolved_path = candidates.find(|path| files.is_dir(path) || files.is_file(path));
    resolved_path.ok_or_else(|| node.error(format!("`{requested_path}` does not exist")))
}

/// Adds one component for the hooks and one for the settings, both named after the package.
pub(super) fn add_hooks_and_settings(scope: &mut PackageScope<'_>, listed_nodes: &[Node<'_>]) {
    let name = scope.name.clone();
    let settings = scope
        .files
        .is_file(SETTINGS_FILE)
        .then(|| scope.files.read_json(SETTINGS_FILE))
        .transpose()
        .map(|file| file.filter(|file| !is_package_metadata(file)));
    let settings_hooks = settings.iter().flatten().find_map(|file| file.root().get("hooks"));
    let mut remarks = Vec::new();
    match read_hooks(
        &scope.files,
        &[listed_nodes, settings_hooks.as_slice()].concat(),
        &mut remarks,
    ) {
        Ok((hooks, _)) if hooks.is_empty() => scope.package.diagnostics.extend(remarks),
        Ok((hooks, definitions)) => {
            scope.add(
                "hooks",
                Component { remarks, ..Component::new(name.clone(), Body::Hook(hooks)) },
            );
            scope.set_definitions(definitions);
        }
        Err(error) => scope.reject(Kind::Hook, name.as_str(), error),
    }
    match settings.and_then(|file| file.map(|file| setting::read(file.root())).transpose()) {
        Ok(Some(values)) if !values.is_empty() => {
            scope.add(SETTINGS_FILE, Component::new(name, Body::Setting(values)))
        }
        Ok(_) => {}
        Err(error) => scope.reject(Kind::Setting, name.as_str(), error),
    }
}

/// Returns `true` if the settings file `file` describes its package for another tool. Claude Code
/// has no setting called `name`.
fn is_package_metadata(file: &Document) -> bool {
    file.root().get("name").is_some()
}

/// Reads the hooks in the default file and in `listed_nodes`, which often name that file again.
/// Also returns the [`Definition`] of each JSON value that contains a hook.
fn read_hooks(
    files: &SourceDir,
    listed_nodes: &[Node<'_>],
    remarks: &mut Vec<Diagnostic>,
) -> Result<(Vec<Hook>, Vec<Definition>), Diagnostic> {
    let default_path =
        ["hooks/hooks.json", "hooks.json"].into_iter().find(|path| files.is_file(path));
    let mut documents = Vec::from_iter(default_path.map(|path| files.read_json(path)).transpose()?);
    let (paths, inline_nodes): (Vec<Node<'_>>, Vec<_>) =
        listed_nodes.iter().partition(|node| node.value.is_string());
    for path in paths {
        documents.push(files.read_json(&resolve_path(files, path)?)?);
    }
    let mut seen_paths = HashSet::new();
    let distinct_documents = documents.iter().filter(|document| seen_paths.insert(&document.file));
    let (mut hooks, mut definitions) = (Vec::new(), Vec::new());
    for node in distinct_documents.map(Document::root).chain(inline_nodes) {
        let node_hooks = hook::read(node, remarks)?;
        definitions.extend(Definition::locate(node).filter(|_| !node_hooks.is_empty()));
        hooks.extend(node_hooks);
    }
    Ok((hooks, definitions))
}
