//! Resolves a name in the merged manifest, and finds the layer that defines it.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::Result;
use package::{Component, Name};
use workspace::{
    ComponentId, LockedPackage, Observer, Workspace,
    manifest::{Qualifier, Selector, is_base_name},
};

use crate::{
    plan::planner::{LayerSet, load_merged_manifest, resolve_manifest},
    resolve::disabled::build_index,
};

/// A package, server or base that a name refers to.
#[derive(Debug)]
pub enum NameMatch {
    /// A package, with the components that the name selects, or `None` for all.
    Package(Name, Option<BTreeSet<ComponentId>>),
    /// A server that the manifest defines.
    Server {
        /// The server.
        component: Box<Component>,
        /// The layer that sets each of its keys, if there are several layers.
        origins: BTreeMap<String, String>,
        /// The layer that disables the server.
        disabled_by: Option<String>,
    },
    /// A base, with its record in the lockfile and its manifest.
    Base(Name, LockedPackage, String),
}

/// Finds the package, base, server, entry or components that `selector` names.
pub fn look_up_name(
    workspace: &Workspace,
    selector: &Selector,
    observer: &dyn Observer,
) -> Result<Vec<NameMatch>> {
    let may_be_package = selector.qualifier.is_none_or(|qualifier| qualifier == Qualifier::Package);
    let is_package =
        |file: workspace::ManifestFile| file.manifest.packages.contains_key(&selector.name);
    if may_be_package && load_merged_manifest(workspace).is_ok_and(is_package) {
        return Ok(vec![NameMatch::Package(selector.name.clone(), None)]);
    }
    let (file, resolution) = resolve_manifest(workspace, LayerSet::All, observer)?;
    let index =
        build_index(&file.manifest, &resolution.list_packages(), std::slice::from_ref(selector));
    let mut ids_by_package = BTreeMap::<_, BTreeSet<_>>::new();
    for id in
        index.find_matches(selector).into_iter().map(|position| index.occurrences[position].to_id())
    {
        ids_by_package.entry(id.package.clone()).or_default().insert(id);
    }
    let mut matches = Vec::new();
    for id in ids_by_package.remove(&None).unwrap_or_default() {
        let server = resolution
            .iter_layers()
            .rev()
            .flat_map(|layer| &layer.servers)
            .find(|server| server.name == id.name);
        matches.extend(server.map(|server| {
            NameMatch::Server {
                component: Box::new(server.clone()),
                origins: file.list_origins("mcp", &id.name),
                disabled_by: (resolution
                    .personal
                    .as_deref()
                    .unwrap_or(&resolution)
                    .disabled
                    .components
                    .get(&id))
                .map(|rule| file.find_rule_origin(*rule).to_owned()),
            }
        }));
    }
    matches.extend(
        ids_by_package
            .into_iter()
            .filter_map(|(name, ids)| Some(NameMatch::Package(name?, Some(ids)))),
    );
    let bases = resolution
        .iter_layers()
        .flat_map(|layer| &layer.bases)
        .filter(|(name, _)| may_be_package && is_base_name(&selector.name, name));
    matches.extend(
        bases.map(|(name, base)| {
            NameMatch::Base(name.clone(), base.record.clone(), base.text.clone())
        }),
    );
    if matches.is_empty() {
        let hint = "`providerctl list` shows each package and its components";
        return Err(index.create_not_found_error(selector).hint(hint));
    }
    Ok(matches)
}
