//! Converts the arguments of `remove` to an edit of the manifest.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::{Error, ErrorKind, Result};
use workspace::{
    ManifestEdit, Observer, PackageSpec, Workspace,
    manifest::{Qualifier, Selector},
};

use crate::{
    plan::{
        planner::{LayerSet, load_available_layers, resolve_manifest},
        suggest_local_flag,
    },
    resolve::{disabled::build_index, names::Occurrence},
};

/// Builds the edit that removes the packages, servers, entries and components of `selectors`:
/// an edit of the personal manifest if `is_local`, and else of the shared one.
pub fn build_removal(
    workspace: &Workspace,
    selectors: &[Selector],
    is_local: bool,
    observer: &dyn Observer,
) -> Result<ManifestEdit> {
    let file = load_available_layers(workspace)?;
    let (mut packages, mut servers, mut part_selectors) = (Vec::new(), Vec::new(), Vec::new());
    for selector @ Selector { qualifier, name } in selectors {
        match qualifier {
            None | Some(Qualifier::Package) if file.manifest.packages.contains_key(name) => {
                packages.push(name.clone());
            }
            None if file.manifest.mcp.contains_key(name) => servers.push(name.clone()),
            _ => part_selectors.push(selector.clone()),
        }
    }
    let names = selectors.iter().map(|selector| selector.name.clone()).collect();
    // A package that cannot be loaded must still be removable.
    if part_selectors.is_empty() {
        return Ok(ManifestEdit::Remove { packages, servers, selections: BTreeMap::new(), names });
    }
    let layer_set = if is_local { LayerSet::All } else { LayerSet::Shared };
    let (file, resolution) = resolve_manifest(workspace, layer_set, observer)?;
    let index = build_index(&file.manifest, &resolution.list_packages(), &part_selectors);
    let removed_positions: BTreeSet<_> =
        part_selectors.iter().flat_map(|selector| index.find_matches(selector)).collect();
    let remaining_occurrences: Vec<_> = (index.occurrences.iter().enumerate())
        .filter(|(position, _)| !removed_positions.contains(position))
        .map(|(_, occurrence)| occurrence)
        .collect();
    let mut specs = BTreeMap::new();
    for selector in &part_selectors {
        let mut matches = index.find_matches(selector);
        let Some(&first_match) = matches.first() else {
            let error = index.create_not_found_error(selector);
            return Err(match file.find_base(&selector.name) {
                Some(base) => error.hint(format!(
                    "to remove the base `{}`, delete it from `extends`, and run `providerctl apply`",
                    base.label
                )),
                None if is_local => error,
                None => workspace.suggest_global_flag(suggest_local_flag(error, workspace)),
            });
        };
        let graph = &resolution.dependencies;
        let find_dependency = |position: usize| {
            index.occurrences[position].package.filter(|name| graph.specs.contains_key(*name))
        };
        matches.retain(|&position| find_dependency(position).is_none());
        if let Some(name) = find_dependency(first_match).filter(|_| matches.is_empty()) {
            let dependents = diagnostics::join_quoted(graph.list_dependents(name));
            let message = format!("package `{name}` is a dependency of {dependents}");
            return Err(Error::new(ErrorKind::Conflict, message)
                .hint(format!("remove its dependents, or run `providerctl disable {selector}`")));
        }
        let is_entry = index.infer_qualifier(selector) == Some(Qualifier::Entry);
        let mut occurrences: Vec<_> =
            matches.iter().map(|&position| &index.occurrences[position]).collect();
        occurrences.dedup_by(|a, b| a.package == b.package && (is_entry || a.to_id() == b.to_id()));
        for occurrence in occurrences {
            let Some(package) = occurrence.package else {
                servers.push(occurrence.name.clone());
                continue;
            };
            let spec =
                specs.entry(package).or_insert_with(|| file.manifest.packages[package].clone());
            let inherited_spec = file.find_inherited_package(package)?.unwrap_or_default();
            let is_still_used = |selector: &str| {
                (remaining_occurrences.iter()).filter(|other| other.package == Some(package)).any(
                    |other| {
                        other.matches_installed_name(selector)
                            || other.matches_source_name(selector)
                    },
                )
            };
            deselect_occurrence(spec, &inherited_spec.only, occurrence, is_entry, is_still_used);
        }
    }
    let remaining_packages: BTreeSet<_> =
        remaining_occurrences.iter().filter_map(|occurrence| occurrence.package).collect();
    let mut selections = BTreeMap::new();
    for (name, spec) in specs {
        // Deleting the override of an inherited package would install all its components again.
        if !remaining_packages.contains(name) && file.find_inherited_package(name)?.is_none() {
            packages.push(name.clone());
        } else if !packages.contains(name) {
            selections.insert(name.clone(), (spec.only, spec.exclude));
        }
    }
    Ok(ManifestEdit::Remove { packages, servers, selections, names })
}

/// Removes `occurrence`, or its whole entry, from the `only` of `spec`, or else adds it to
/// `exclude`. The selectors of `inherited_only` stay, so that `only` still follows the lower layer.
/// So does a selector of another component too, for which `is_still_used` returns `true`.
fn deselect_occurrence(
    spec: &mut PackageSpec,
    inherited_only: &[String],
    occurrence: &Occurrence<'_>,
    is_entry: bool,
    is_still_used: impl Fn(&str) -> bool,
) {
    let Occurrence { kind, name, entry, .. } = *occurrence;
    let original_name = spec.find_original_name(name).to_owned();
    let own_selector = match entry.filter(|_| is_entry) {
        Some(entry) => entry.to_string(),
        None => format!("{kind}:{original_name}"),
    };
    let is_equivalent = |selector: &String| {
        let names_component =
            || *selector == original_name || occurrence.matches_source_name(selector);
        *selector == own_selector || !is_entry && names_component() && !is_still_used(selector)
    };
    // An entry that `only` names is installed whole once `only` names none of its components.
    let widens_entry =
        !is_entry && entry.is_some_and(|entry| spec.only.contains(&entry.to_string()));
    let is_narrowable = !widens_entry
        && !inherited_only.iter().any(is_equivalent)
        && !spec.only.iter().all(is_equivalent)
        && !spec.only.contains(&"*".to_owned());
    if is_narrowable && spec.only.iter().any(is_equivalent) {
        spec.only.retain(|selector| !is_equivalent(selector));
    } else if !spec.exclude.iter().any(is_equivalent) {
        spec.exclude.push(own_selector.clone());
    }
}
