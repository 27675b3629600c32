//! Checks that a provider's layout is usable, and agrees with its declaration.

use protocol::{ComponentKind, ProviderInfo, RelPath, TargetScope};
use serde_json::Value;

use crate::layout::list_routes;

/// Returns the first error in `layout`, the JSON of the provider that `info` describes.
pub(super) fn check_layout(layout: &str, info: &ProviderInfo) -> Result<(), String> {
    let layout: Value =
        serde_json::from_str(layout).map_err(|cause| format!("`layout` is not JSON: {cause}"))?;
    if layout["id"] != info.harness_id {
        return Err(format!("`id` is {}, not `{}` as declared", layout["id"], info.harness_id));
    }
    parse_path(layout["home"]["path"].as_str().ok_or("`home.path` is missing")?)?;
    for (key, scope) in [("user", None), ("project", Some(TargetScope::Project))] {
        let mut earlier_routes: Vec<(ComponentKind, RelPath)> = Vec::new();
        for (kind, path) in list_routes(&layout[key]) {
            let path = parse_path(path)?;
            // The host writes the kinds that a provider does not declare.
            let profile =
                info.find_profile(scope).filter(|profile| profile.component_kinds.contains(&kind));
            if profile.is_some_and(|profile| !profile.contains_path(&path)) {
                return Err(format!("`{path}` in `{key}` is outside the declared namespaces"));
            }
            let overlaps_route = |(other_kind, other): &&(ComponentKind, RelPath)| {
                let shares_file = path == *other && is_entry(kind) && is_entry(*other_kind);
                !shares_file && (path.is_within(other) || other.is_within(&path))
            };
            if let Some((_, other)) = earlier_routes.iter().find(overlaps_route) {
                return Err(format!("`{other}` and `{path}` in `{key}` overlap"));
            }
            earlier_routes.push((kind, path));
        }
    }
    Ok(())
}

fn parse_path(text: &str) -> Result<RelPath, String> {
    RelPath::new(text).map_err(|cause| format!("`{text}` is not a plain relative path: {cause}"))
}

/// Returns `true` if a component of `kind` is an entry of a file, which other kinds can share.
fn is_entry(kind: ComponentKind) -> bool {
    matches!(kind, ComponentKind::Mcp | ComponentKind::Hook | ComponentKind::Setting)
}
