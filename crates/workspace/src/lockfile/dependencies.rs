//! The edges of the dependency graph, as the lockfile records them.

use std::collections::BTreeMap;

use package::Name;

/// The direct dependencies of each package, each with its required revision or an empty string.
pub type DependencyEdges = BTreeMap<Name, BTreeMap<Name, String>>;

/// Lists the packages that directly depend on `name`.
pub fn list_dependents(edges: &DependencyEdges, name: &Name) -> Vec<Name> {
    let dependents = edges.iter().filter(|(_, dependencies)| dependencies.contains_key(name));
    dependents.map(|(dependent, _)| dependent.clone()).collect()
}
