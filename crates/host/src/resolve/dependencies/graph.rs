//! The resolved dependencies of a manifest, and the settings that they inherit from its packages.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::{Diagnostic, join_quoted};
use package::{LoadedPackage, Name, Permissions};
use workspace::{ComponentId, DependencyEdges, Manifest, PackageSpec};

use crate::resolve::admission;

/// The packages that the packages of a manifest need, directly or transitively.
#[derive(Default)]
pub(crate) struct DependencyGraph {
    /// The direct dependencies of each package, which may be packages of the manifest.
    pub edges: DependencyEdges,
    /// The table of each dependency that is not in the manifest.
    pub specs: BTreeMap<Name, PackageSpec>,
    /// The locked dependencies of packages that are not loaded. They are left unchanged.
    pub retained: BTreeSet<Name>,
    /// The components of dependencies that another package installs from the same source.
    pub duplicates: BTreeSet<ComponentId>,
    /// The dependencies that are not installed, as warnings.
    pub warnings: Vec<Diagnostic>,
    /// The dependent through which each dependency was first reached.
    pub(super) parents: BTreeMap<Name, Name>,
}

impl DependencyGraph {
    /// Copies the `locked_edges` of `name`, and retains the reachable packages that are not in
    /// `manifest`.
    pub(super) fn retain_locked_edges(
        &mut self,
        name: &Name,
        locked_edges: &DependencyEdges,
        manifest: &Manifest,
    ) {
        let mut pending_names = vec![name];
        while let Some(name) = pending_names.pop() {
            let Some(edges) = locked_edges.get(name) else { continue };
            self.edges.insert(name.clone(), edges.clone());
            let dependencies = edges.keys().filter(|name| !manifest.packages.contains_key(*name));
            pending_names.extend(dependencies.filter(|&name| self.retained.insert(name.clone())));
        }
    }

    /// Lists the packages that directly need `name`.
    pub(crate) fn list_dependents(&self, name: &Name) -> Vec<Name> {
        workspace::list_dependents(&self.edges, name)
    }

    /// Lists the packages of the manifest that need the dependency `name`.
    pub(crate) fn list_roots(&self, name: &Name) -> BTreeSet<Name> {
        let (mut visited_names, mut pending_names) = (BTreeSet::new(), vec![name.clone()]);
        while let Some(name) = pending_names.pop() {
            if self.specs.contains_key(&name) {
                let dependents = self.list_dependents(&name).into_iter();
                pending_names
                    .extend(dependents.filter(|dependent| visited_names.insert(dependent.clone())));
            }
        }
        visited_names.retain(|name| !self.specs.contains_key(name));
        visited_names
    }

    /// Returns the permissions that the package `name` of the manifest and its dependencies
    /// require.
    pub(crate) fn collect_permissions(
        &self,
        name: &Name,
        packages: &BTreeMap<Name, LoadedPackage>,
    ) -> Permissions {
        let needed_dependencies =
            self.specs.keys().filter(|dependency| self.list_roots(dependency).contains(name));
        let loaded_packages =
            needed_dependencies.chain([name]).filter_map(|name| packages.get(name));
        loaded_packages.flat_map(admission::collect_permissions).collect()
    }

    /// Formats the path from a package of the manifest to `name`, as in `app -> ui`.
    pub(super) fn format_chain(&self, name: &Name) -> String {
        let chain = std::iter::successors(Some(name), |name| self.parents.get(*name));
        let mut names: Vec<_> = chain.map(Name::as_str).collect();
        names.reverse();
        names.join(" -> ")
    }

    /// Returns the hint for a problem with the dependency `name`.
    pub(crate) fn format_hint(&self, name: &Name) -> String {
        format!(
            "`{name}` is a dependency ({}): to configure it, add it to the manifest yourself; to omit it, add `dependency:{name}` to its dependent's `exclude`",
            self.format_chain(name)
        )
    }

    /// Adds a warning for each package in `removed_names` that stays as a dependency.
    pub(crate) fn report_kept_packages(&mut self, removed_names: &[Name]) {
        for name in removed_names {
            if let Some(dependent) = self.list_dependents(name).first() {
                let message = format!("`{name}` stays installed, because `{dependent}` needs it");
                self.warnings.push(Diagnostic::warning(message));
            }
        }
    }

    /// Sets each dependency's harnesses to the union, and its permissions to the intersection, of
    /// those of its roots.
    pub(crate) fn inherit_settings(&mut self, manifest: &Manifest) {
        let roots: Vec<_> = self.specs.keys().map(|name| self.list_roots(name)).collect();
        for (spec, roots) in self.specs.values_mut().zip(roots) {
            let iter_roots = || roots.iter().filter_map(|name| manifest.packages.get(name));
            let harnesses: Option<Vec<_>> =
                iter_roots().map(|root| root.harnesses.clone()).collect();
            spec.harnesses =
                harnesses.map(|lists| Vec::from_iter(BTreeSet::from_iter(lists.concat())));
            spec.allow =
                intersect_permissions(iter_roots().map(|root| &root.allow)).unwrap_or_default();
            let confinements = iter_roots().filter_map(|root| root.permissions.as_ref());
            spec.permissions = intersect_permissions(confinements.chain(&spec.permissions));
            spec.hosts =
                iter_roots().filter_map(|root| root.hosts.clone()).reduce(|mut common, hosts| {
                    common.retain(|host| hosts.contains(host));
                    common
                });
            let mut limited_roots = iter_roots().filter(|root| root.hosts.is_some());
            spec.inherits_hosts =
                spec.hosts.is_some() && limited_roots.all(|root| root.inherits_hosts);
            spec.accept_loss = iter_roots().all(|root| root.accept_loss);
        }
    }

    /// Returns an error for each root of `name` whose `allow` lacks a permission of `loaded`.
    pub(crate) fn check_permissions(
        &self,
        name: &Name,
        loaded: &LoadedPackage,
        manifest: &Manifest,
    ) -> Vec<Diagnostic> {
        let check_root = |root: Name| {
            let allow = &manifest.packages.get(&root)?.allow;
            let required_permissions = &admission::collect_permissions(loaded);
            let missing_permissions =
                Some(required_permissions - allow).filter(|missing| !missing.is_empty())?;
            let message = format!(
                "the dependency `{name}` needs {}, which the `allow` of package `{root}` does not grant",
                join_quoted(&missing_permissions)
            );
            let hint = admission::format_allow_hint(&root, &(required_permissions | allow));
            Some(Diagnostic::error(message).hint(hint))
        };
        self.list_roots(name).into_iter().filter_map(check_root).collect()
    }
}

/// Returns the permissions that all of `sets` have, or `None` if there is no set.
pub(super) fn intersect_permissions<'a>(
    sets: impl Iterator<Item = &'a Permissions>,
) -> Option<Permissions> {
    sets.cloned().reduce(|common, set| &common & &set)
}
