//! Selects the components to project: those that are admitted and not disabled.

use std::{borrow::Cow, collections::BTreeMap};

use diagnostics::Result;
use package::Signature;
use workspace::Manifest;

use super::{desired::SelectedComponent, stored_secrets::route_server};
use crate::resolve::packages::Resolution;

/// Selects the servers of `manifest`, and then the components of each of its packages. Each comes
/// from the last of `layers` that has it, and the last layer decides what is disabled.
pub(super) fn select_components<'a, 'm>(
    manifest: &'m Manifest,
    layers: &[&'a Resolution],
) -> Result<Vec<SelectedComponent<'a, 'm>>> {
    let Some(Resolution { disabled, .. }) = layers.last() else { return Ok(Vec::new()) };
    let mut servers = BTreeMap::new();
    for layer in layers {
        let enabled_servers = disabled.filter_components(None, &layer.servers)?;
        servers.extend(enabled_servers.into_iter().map(|server| (server.name.clone(), server)));
    }
    let mut selected_components: Vec<_> = (servers.into_values())
        .map(|server| SelectedComponent {
            package: None,
            harnesses: manifest.mcp.get(&server.name).and_then(|spec| spec.harnesses.as_deref()),
            component: server,
            is_signed: false,
        })
        .collect();
    for (name, spec) in &manifest.packages {
        let Some(loaded_package) =
            layers.iter().rev().find_map(|layer| layer.sources.packages.get(name))
        else {
            continue;
        };
        let components =
            disabled.filter_components(Some(name), &loaded_package.package.components)?;
        selected_components.extend(components.into_iter().map(|component| SelectedComponent {
            package: Some((name, spec)),
            harnesses: spec.harnesses.as_deref(),
            component: spec.confine_server(&component).map_or(component, Cow::Owned),
            is_signed: matches!(loaded_package.signature, Signature::Valid(_)),
        }));
    }
    if !manifest.stored_secrets.is_empty() {
        selected_components
            .iter_mut()
            .for_each(|item| route_server(&mut item.component, &manifest.stored_secrets));
    }
    Ok(selected_components)
}
