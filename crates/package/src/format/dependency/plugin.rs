//! Reads the `dependencies` of a Claude Code plugin, and locates them in their marketplace.

use diagnostics::Diagnostic;

use super::{add_result, to_range_rev};
use crate::{
    Dependency, DependencySource, Name, Source, VersionRange,
    collect::{PackageScope, to_scope_name},
    syntax::Node,
    tree::MANIFEST_DIRS,
};

/// The placeholder for the dependent's marketplace, in a dependency that names no marketplace.
const OWN_MARKETPLACE: &str = "";

/// Adds the dependencies in `manifest`, which is a plugin's manifest or a marketplace entry.
pub(crate) fn add(scope: &mut PackageScope<'_>, manifest: Node<'_>) {
    for item in manifest.get("dependencies").map(Node::to_list).unwrap_or_default() {
        add_result(scope, parse_item(item).map_err(|error| item.attach_position(error)));
    }
}

/// Parses `NAME`, `NAME@MARKETPLACE`, or an object with `name`, `version` and `marketplace`.
pub(super) fn parse_item(item: Node<'_>) -> Result<Dependency, Diagnostic> {
    let text = item.as_str().or_else(|_| item.require("name")?.as_str())?;
    let (plugin, marketplace) = text.split_once('@').unwrap_or((text, OWN_MARKETPLACE));
    let version = item.get("version").map(Node::as_str).transpose()?;
    if let Some(version) = version.filter(|version| VersionRange::parse(version).is_none()) {
        return Err(Diagnostic::error(format!("`{version}` of `{plugin}` is not a version range")));
    }
    let name = to_scope_name(plugin).unwrap_or_else(|| Name::for_package(plugin));
    let marketplace = item.get_str("marketplace").unwrap_or(marketplace).to_owned();
    Ok(Dependency {
        rev: version.map(to_range_rev),
        plugin: Some(plugin.to_owned()),
        only: vec![plugin.to_owned()],
        ..Dependency::new(name, DependencySource::Marketplace(marketplace))
    })
}

/// Locates the dependencies of the entries of `marketplace`, which `scope` has read.
///
/// `find_entry` returns the remote source, if any, and the directory of an existing entry.
pub(crate) fn locate_in_marketplace<'a>(
    scope: &mut PackageScope<'_>,
    marketplace: Node<'_>,
    find_entry: impl Fn(&str) -> Option<(Option<&'a Source>, &'a str)>,
) {
    let allowed_marketplaces = marketplace.get("allowCrossMarketplaceDependenciesOn");
    let allowed_marketplaces =
        allowed_marketplaces.and_then(|list| list.to_strs().ok()).unwrap_or_default();
    for dependency in &mut scope.package.dependencies {
        let DependencySource::Marketplace(name) = &dependency.source else { continue };
        if name != OWN_MARKETPLACE && Some(name.as_str()) != marketplace.get_str("name") {
            if !allowed_marketplaces.contains(&name.as_str()) {
                dependency.source = DependencySource::Unknown;
            }
            continue;
        }
        dependency.source = match dependency.plugin.as_deref().and_then(&find_entry) {
            // The tags of a remote entry are in its own repository.
            Some((Some(Source::Git { url, .. }), directory)) if dependency.rev.is_some() => {
                dependency.only.clear();
                dependency.subdir = Some(directory.to_owned()).filter(|path| !path.is_empty());
                DependencySource::Git(url.clone())
            }
            Some(_) => DependencySource::Path(String::new()),
            None => DependencySource::Unknown,
        };
    }
}

/// Locates the dependencies of a plugin that was not read through a marketplace, in the nearest
/// marketplace that contains its directory.
pub(crate) fn locate_in_ancestors(scope: &mut PackageScope<'_>) {
    let own_marketplace = DependencySource::Marketplace(OWN_MARKETPLACE.to_owned());
    // These lookups are not recorded, because a signed package may read only its own directory.
    let files = scope.files.clone().with_new_recorder();
    let has_marketplace = |path: &String| {
        let get_directory = |name| files.open_subdir(&format!("{path}{name}")).ok();
        let mut directories = MANIFEST_DIRS.iter().filter_map(get_directory);
        directories.any(|directory| directory.has_file("marketplace.json"))
    };
    let depth = files.get_depth();
    for dependency in
        scope.package.dependencies.iter_mut().filter(|item| item.source == own_marketplace)
    {
        let ancestor =
            (1..=depth).map(|level_count| "../".repeat(level_count)).find(has_marketplace);
        dependency.source = ancestor.map_or(DependencySource::Unknown, DependencySource::Path);
    }
}
