//! Finds the packages of the manifest by their source, or by the name of one of their components.

use std::path::Path;

use diagnostics::{Error, ErrorKind, Result, join_quoted};
use package::Name;
use workspace::{
    Observer, Workspace,
    manifest::{Qualifier, Selector},
};

use super::{browse::SourceBrowser, inventory::read_inventory};
use crate::{
    plan::planner::{LayerSet, load_available_layers, resolve_manifest},
    resolve::disabled::build_index,
};

/// The part of a manifest that a source refers to.
#[derive(Debug)]
pub struct SourceMatch {
    /// The packages that have the source, or with `@NAME` those that contain that name.
    pub packages: Vec<Name>,
    /// The selectors of those packages, or of the entry or components that `@NAME` names.
    pub selectors: Vec<Selector>,
}

/// Finds the packages that `add` would create for the source `text`, in which a relative path
/// starts at `directory`.
pub fn look_up_source(
    workspace: &Workspace,
    text: &str,
    directory: &Path,
    observer: &dyn Observer,
) -> Result<SourceMatch> {
    let browser = SourceBrowser::open(workspace, true)?;
    let mut spec = browser.parse_source(text, directory)?;
    let part = spec.name.take();
    let request = browser.resolve_spec(spec, observer)?;
    let packages = browser.list_packages_with_source(&request);
    if packages.is_empty() {
        let message = format!("the manifest has no package from `{}`", request.source);
        return Err(Error::new(ErrorKind::NotFound, message)
            .hint("`providerctl list` shows each package and its source"));
    }
    match part.or(request.only.into_iter().next()) {
        Some(part) => look_up_part(workspace, packages, &part, observer),
        None => Ok(select_packages(packages)),
    }
}

fn select_packages(packages: Vec<Name>) -> SourceMatch {
    let to_selector =
        |name: &Name| Selector { qualifier: Some(Qualifier::Package), name: name.clone() };
    SourceMatch { selectors: packages.iter().map(to_selector).collect(), packages }
}

/// Finds the entry, else the components, else the revision `part` among `packages`. A component's
/// installed name takes precedence over the names in its source.
fn look_up_part(
    workspace: &Workspace,
    mut packages: Vec<Name>,
    part: &str,
    observer: &dyn Observer,
) -> Result<SourceMatch> {
    let message = format!("`{part}` is not selected from {}", join_quoted(&packages));
    let (file, resolution) = resolve_manifest(workspace, LayerSet::All, observer)?;
    let index = build_index(&file.manifest, &resolution.list_packages(), &[]);
    let iter_occurrences = || {
        (index.occurrences.iter())
            .filter(|occurrence| occurrence.package.is_some_and(|name| packages.contains(name)))
    };
    let is_installed_name = iter_occurrences().any(|occurrence| {
        occurrence.matches_installed_name(part)
            || occurrence.entry.is_some_and(|entry| entry.as_str() == part)
    });
    // A selector names no package, so it would also select this entry of another source.
    let is_entry_ambiguous = index.occurrences.iter().any(|occurrence| {
        occurrence.entry.is_some_and(|entry| entry.as_str() == part)
            && occurrence.package.is_some_and(|name| !packages.contains(name))
    });
    let mut matches: Vec<_> = iter_occurrences()
        .filter_map(|occurrence| {
            let is_match = match is_installed_name {
                true => occurrence.matches_installed_name(part),
                false => occurrence.matches_source_name(part),
            };
            let (qualifier, name) = match occurrence.entry {
                Some(entry) if entry.as_str() == part => match is_entry_ambiguous {
                    true => (Qualifier::Component(occurrence.kind), occurrence.name),
                    false => (Qualifier::Entry, entry),
                },
                _ if is_match => (Qualifier::Component(occurrence.kind), occurrence.name),
                _ => return None,
            };
            Some((
                occurrence.package?.clone(),
                Selector { qualifier: Some(qualifier), name: name.clone() },
            ))
        })
        .collect();
    matches.dedup();
    if !matches.is_empty() {
        let (packages, selectors) = matches.into_iter().unzip();
        return Ok(SourceMatch { packages, selectors });
    }
    packages.retain(|name| {
        file.manifest.packages.get(name).is_some_and(|spec| spec.rev.as_deref() == Some(part))
    });
    if packages.is_empty() {
        return Err(Error::new(ErrorKind::NotFound, message)
            .hint("`providerctl list` shows each package and its components"));
    }
    Ok(select_packages(packages))
}

/// Returns the packages that have installed a component called `name`. Returns `name` itself if
/// there is none, or if it is also the name of a package, a server or a base.
pub fn find_owning_packages(
    workspace: &Workspace,
    name: &Name,
    observer: &dyn Observer,
) -> Vec<Name> {
    // The command that uses the result reports a file that cannot be read.
    let is_undeclared = load_available_layers(workspace).is_ok_and(|file| {
        !(file.manifest.packages.contains_key(name)
            || file.manifest.mcp.contains_key(name)
            || file.find_base(name).is_some())
    });
    let inventory = is_undeclared.then(|| read_inventory(workspace, observer).ok()).flatten();
    let mut packages: Vec<_> = (inventory.into_iter())
        .filter(|inventory| !inventory.packages.contains_key(name))
        .flat_map(|inventory| inventory.components)
        .filter(|component| component.owner.name == *name)
        .filter_map(|component| component.owner.package)
        .collect();
    packages.dedup();
    if packages.is_empty() { vec![name.clone()] } else { packages }
}
