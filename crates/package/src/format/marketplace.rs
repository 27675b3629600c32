//! Reads marketplaces: lists of plugins that are in the same source, in git or in npm.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::{Diagnostic, Severity};

use super::{agent_plugin, dependency, find_manifest, plain, plugin, read_metadata};
use crate::{
    Listing, LoadError, Source,
    collect::{PackageScope, Purpose, to_scope_name},
    syntax::{Document, Node},
    tree::{MANIFEST_DIRS, SourceDir, join},
};

const MANIFEST: &str = "marketplace.json";

/// The keys that an entry has beyond those of a plugin's manifest.
const ENTRY_KEYS: &[&str] = &["source", "strict", "policy"];

/// The keys with which an entry lists its components directly.
const COMPONENT_KEYS: [&str; 6] =
    ["skills", "agents", "commands", "hooks", "mcpServers", "lspServers"];

struct Entry<'a> {
    node: Node<'a>,
    name: &'a str,
    location: Result<Location, Diagnostic>,
}

/// The location of a plugin: a directory in the marketplace's source or in another source.
struct Location {
    source: Option<Source>,
    dir: String,
}

pub(super) fn detect(scope: &PackageScope<'_>) -> bool {
    find_manifest(scope, MANIFEST).is_some()
}

pub(super) fn read(scope: &mut PackageScope<'_>) -> Result<(), LoadError> {
    let manifest = scope.files.read_json(&find_manifest(scope, MANIFEST).unwrap_or_default())?;
    read_metadata(scope, &manifest);
    let mut entries = parse_entries(scope, manifest.root())?;
    let other_manifests = read_other_manifests(scope, &manifest);
    for other in &other_manifests {
        add_other_entries(scope, other.root(), &mut entries);
    }
    apply_renames(scope, manifest.root(), &entries);
    let selected_indexes = scope.select_entries(entries.iter().map(Entry::to_listing).collect())?;
    let sources = selected_indexes
        .iter()
        .filter_map(|&index| entries[index].location.as_ref().ok()?.source.as_ref());
    let sources = Vec::from_iter(sources.collect::<BTreeSet<_>>());
    let fetcher = &scope.context.fetcher;
    let fetched_sources =
        crate::map_concurrently(sources.len(), &sources, |source| fetcher.fetch(source));
    let mut trees = BTreeMap::new();
    for (source, dir) in sources.into_iter().zip(fetched_sources) {
        trees.insert(source, scope.collector.cache.open_fetched_source(&dir?)?);
    }
    for &index in &selected_indexes {
        add_entry(scope, &entries[index], &trees);
    }
    if let ([index], Purpose::Install) = (&selected_indexes[..], scope.context.purpose) {
        let Listing { version, description, .. } = entries[*index].to_listing();
        scope.package.version = version.or(scope.package.version.take());
        scope.package.description = description.or(scope.package.description.take());
    }
    search_unselected_entries(scope, &entries, &selected_indexes);
    let entries_by_name: BTreeMap<_, _> = entries.iter().map(|entry| (entry.name, entry)).collect();
    dependency::plugin::locate_in_marketplace(scope, manifest.root(), |name| {
        let location = entries_by_name.get(name)?.location.as_ref().ok()?;
        Some((location.source.as_ref(), location.dir.as_str()))
    });
    Ok(())
}

/// Reads the valid marketplace manifests other than `primary`, which are for other harnesses.
fn read_other_manifests(scope: &PackageScope<'_>, primary: &Document) -> Vec<Document> {
    let paths = MANIFEST_DIRS.iter().map(|dir| join(dir, MANIFEST));
    let other_paths = paths.filter(|path| {
        scope.file.is_none()
            && scope.files.is_file(path)
            && scope.files.get_absolute_path(path) != primary.file
    });
    other_paths.filter_map(|path| scope.files.read_json(&path).ok()).collect()
}

/// Adds the local plugins that only the manifest `root` has, if the load lists entries or `only`
/// names them.
fn add_other_entries<'a>(
    scope: &mut PackageScope<'_>,
    root: Node<'a>,
    entries: &mut Vec<Entry<'a>>,
) {
    let diagnostic_count = scope.package.diagnostics.len();
    let mut other_entries = parse_entries(scope, root).unwrap_or_default();
    scope.package.diagnostics.truncate(diagnostic_count);
    let get_directory = |entry: &Entry<'_>| {
        let location = entry.location.as_ref().ok().filter(|location| location.source.is_none())?;
        Some(scope.files.open_subdir(&location.dir).ok()?.base().to_owned())
    };
    let names: BTreeSet<_> = entries.iter().map(|entry| to_scope_name(entry.name)).collect();
    let directories: BTreeSet<_> = entries.iter().filter_map(get_directory).collect();
    other_entries.retain(|entry| {
        (scope.context.purpose == Purpose::List || scope.collector.has_selector(entry.name))
            && !names.contains(&to_scope_name(entry.name))
            && get_directory(entry).is_some_and(|directory| !directories.contains(&directory))
    });
    entries.extend(other_entries);
}

/// Searches unselected entries of this source, since `only` may name a component without its entry.
/// `selected_indexes` is sorted.
fn search_unselected_entries(
    scope: &mut PackageScope<'_>,
    entries: &[Entry<'_>],
    selected_indexes: &[usize],
) {
    let diagnostic_count = scope.package.diagnostics.len();
    if scope.collector.has_unmatched_selectors() {
        for (index, entry) in entries.iter().enumerate() {
            if selected_indexes.binary_search(&index).is_err()
                && entry.location.as_ref().is_ok_and(|location| location.source.is_none())
            {
                add_entry(scope, entry, &BTreeMap::new());
            }
        }
    }
    if scope.collector.has_unmatched_selectors() {
        plugin::add_components(scope, &[], true);
    }
    scope.package.diagnostics.truncate(diagnostic_count);
}

fn parse_entries<'a>(
    scope: &mut PackageScope<'_>,
    root: Node<'a>,
) -> Result<Vec<Entry<'a>>, Diagnostic> {
    let base = root
        .get("metadata")
        .and_then(|metadata| metadata.get_str("pluginRoot"))
        .unwrap_or_default();
    let (mut entries, mut names) = (Vec::new(), BTreeSet::new());
    for node in root.require("plugins")?.items()? {
        let Some(name) = scope.ok_or_report(node.require("name").and_then(Node::as_str)) else {
            continue;
        };
        if to_scope_name(name).is_none_or(|name| !names.insert(name)) {
            scope.report(
                node.error(format!("the entry's name `{name}` is invalid or already in use")),
            );
            continue;
        }
        let location =
            node.require("source").and_then(|source| parse_location(&scope.files, base, source));
        entries.push(Entry { node, name, location });
    }
    Ok(entries)
}

/// Maps selectors that use the old name of a renamed entry to its new name.
fn apply_renames(scope: &mut PackageScope<'_>, root: Node<'_>, entries: &[Entry<'_>]) {
    for rename in root.get("renames").and_then(|node| node.entries().ok()).unwrap_or_default() {
        let is_listed = |name: &str| entries.iter().any(|entry| entry.name == name);
        if let Ok(new_name) = rename.as_str()
            && !is_listed(rename.key)
            && scope.collector.replace_selector(rename.key, new_name)
        {
            let message = format!("the entry `{}` is now called `{new_name}`", rename.key);
            scope.report(
                rename.create_diagnostic(Severity::Warning, message).hint("use the new name"),
            );
        }
    }
}

fn parse_location(files: &SourceDir, base: &str, source: Node<'_>) -> Result<Location, Diagnostic> {
    let locate_local = |path: &str| {
        // `pluginRoot` is often given with paths that already start with it.
        let prefixed_path = join(base, path);
        let dir = if base.is_empty() || files.is_dir(&prefixed_path) {
            prefixed_path
        } else {
            path.to_owned()
        };
        Location { source: None, dir }
    };
    if let Ok(path) = source.as_str() {
        let locate_remote =
            || Location { source: Some(Source::git(path, None)), dir: String::new() };
        return Ok(if path.contains("://") { locate_remote() } else { locate_local(path) });
    }
    let require_field = |key| source.require(key)?.as_str();
    let rev = source.get_str("sha").or(source.get_str("ref"));
    let remote_source = match require_field("source")? {
        "local" => return Ok(locate_local(require_field("path")?)),
        "github" => Source::git(require_field("repo")?, rev),
        "url" | "git" | "git-subdir" => Source::git(require_field("url")?, rev),
        "npm" => Source::Npm(match source.get_str("version") {
            Some(version) => format!("{}@{version}", require_field("package")?),
            None => require_field("package")?.to_owned(),
        }),
        other => {
            return Err(source.error(format!("sources of the kind `{other}` are not supported")));
        }
    };
    remote_source.check().map_err(|error| source.attach_position(error))?;
    Ok(Location {
        source: Some(remote_source),
        dir: source.get_str("path").unwrap_or_default().to_owned(),
    })
}

fn add_entry(
    scope: &mut PackageScope<'_>,
    entry: &Entry<'_>,
    trees: &BTreeMap<&Source, SourceDir>,
) {
    // A partial checkout is still a valid marketplace, as in Claude Code.
    let severity = if scope.context.purpose == Purpose::Validate {
        Severity::Warning
    } else {
        Severity::Error
    };
    let open_location = |location: &Location| {
        let tree =
            location.source.as_ref().and_then(|source| trees.get(source)).unwrap_or(&scope.files);
        let source = entry.node.require("source")?;
        let files =
            tree.open_subdir(&location.dir).map_err(|error| source.attach_position(error))?;
        let create_missing_error = || {
            source.create_diagnostic(
                severity,
                format!("the directory `{}` of `{}` does not exist", location.dir, entry.name),
            )
        };
        if files.is_dir("") { Ok(files) } else { Err(create_missing_error()) }
    };
    let files = entry.location.as_ref().map_err(Clone::clone).and_then(open_location);
    let Some(name) = to_scope_name(entry.name) else { return };
    let files = match files {
        Ok(files) => files,
        Err(error) => return scope.collector.reject_entry(entry.name, error),
    };
    let shares_root = files.is_same_source(&scope.files) && files.base() == scope.files.base();
    if !shares_root && scope.collector.selects_entry(entry.name) {
        files.prefetch("");
    }
    let start = scope.package.dependencies.len();
    let is_local = files.is_same_source(&scope.files);
    let is_selected = scope.collector.selects_entry(entry.name);
    let (result, version) = scope.read_nested_package(files, name, |scope| {
        dependency::plugin::add(scope, entry.node);
        if is_selected && !shares_root {
            dependency::manifest::add(scope);
        }
        (read_plugin(scope, entry.node, shares_root), scope.package.version.take())
    });
    if let Err(LoadError::Invalid(errors)) = result {
        errors.into_iter().for_each(|error| scope.collector.reject_entry(entry.name, error));
    }
    if !is_selected {
        return scope.package.dependencies.truncate(start);
    }
    let version = version.or(entry.node.get_str("version").map(str::to_owned));
    scope.package.plugins.insert(entry.name.to_owned(), version);
    let directory = entry.location.as_ref().ok().filter(|_| is_local);
    dependency::rebase_paths(scope, start, directory.map(|location| location.dir.as_str()));
}

fn read_plugin(
    scope: &mut PackageScope<'_>,
    entry: Node<'_>,
    shares_root: bool,
) -> Result<(), LoadError> {
    scope.package.diagnostics.extend(
        entry.check_manifest_keys(
            &[plugin::KNOWN_KEYS, ENTRY_KEYS].concat(),
            plugin::UNSUPPORTED_KEYS,
        ),
    );
    if COMPONENT_KEYS.iter().all(|key| entry.get(key).is_none()) {
        if agent_plugin::detect(scope) {
            return agent_plugin::read(scope);
        }
        if plugin::detect(scope) {
            return plugin::read(scope);
        }
        plugin::declare(scope, None, Some(entry), !shares_root);
        return plain::read(scope);
    }
    let is_strict = entry.get("strict").is_none_or(|is_strict| *is_strict.value != false);
    let plugin_manifest = if is_strict { plugin::read_manifest(scope)? } else { None };
    let manifests: Vec<_> = plugin_manifest.iter().map(Document::root).chain([entry]).collect();
    // Entries that share a directory each get only the skills that they list.
    let is_exclusive = entry.get("skills").is_some() && (shares_root || !is_strict);
    plugin::declare(scope, plugin_manifest.as_ref(), Some(entry), !is_exclusive);
    plugin::add_components(scope, &manifests, !is_exclusive);
    Ok(())
}

impl Entry<'_> {
    fn to_listing(&self) -> Listing {
        let get_text = |key| self.node.get_str(key).map(str::to_owned);
        let lists =
            ["category", "keywords", "tags"].into_iter().filter_map(|key| self.node.get(key));
        let source = self.location.as_ref().ok().and_then(|location| location.source.as_ref());
        Listing {
            name: self.name.to_owned(),
            title: get_text("displayName"),
            version: get_text("version"),
            description: get_text("description"),
            keywords: lists
                .flat_map(|list| list.to_strs().unwrap_or_default())
                .map(str::to_owned)
                .collect(),
            remote: source.map(Source::to_string),
        }
    }
}
