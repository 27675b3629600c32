//! Collects the requirements of the loaded packages, breadth first from those of the manifest.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use package::{Dependency, DependencySource, Format, Name};
use workspace::PackageSpec;

use super::{
    DependencyResolver, LoadedState,
    graph::DependencyGraph,
    requirement::{PackageKey, PackageView, Requirement},
    selection::adopt_locked_source,
};

/// Maximum number of dependencies of one manifest.
const MAX_DEPENDENCY_COUNT: usize = 256;

/// The requirements that are known from the packages that are loaded so far.
#[derive(Default)]
pub(super) struct Walk {
    pub graph: DependencyGraph,
    /// The requirements on each package, which may be in the manifest.
    pub requirements: BTreeMap<Name, Vec<Requirement>>,
    /// The packages that `update` names, and their dependencies.
    pub updating: BTreeSet<Name>,
    /// The packages whose requirements are known.
    pub visited: BTreeSet<Name>,
}

/// The inputs and the result of one walk.
pub(super) struct Walker<'a> {
    resolver: &'a DependencyResolver<'a>,
    state: &'a LoadedState,
    /// The loaded packages of the manifest.
    roots: Vec<(PackageView<'a>, PackageKey)>,
    names: BTreeMap<PackageKey, Name>,
    /// The plugins without a known source, which another dependent may still locate.
    unlocated_plugins: Vec<(Name, Requirement)>,
    queue: VecDeque<Name>,
    walk: Walk,
}

impl<'a> Walker<'a> {
    pub(super) fn run(
        resolver: &'a DependencyResolver<'a>,
        state: &'a LoadedState,
    ) -> Result<Walk> {
        let root_names = resolver.manifest.packages.keys();
        let shared_names =
            resolver.shared.into_iter().flat_map(|(manifest, _)| manifest.packages.keys());
        let roots = root_names
            .clone()
            .chain(shared_names)
            .filter_map(|name| resolver.get_view(state, name));
        let to_key =
            |root: PackageView<'_>| PackageKey::from_spec(root.name, root.spec, root.resolver);
        let mut walker = Self {
            resolver,
            state,
            roots: roots.map(|root| (root, to_key(root))).collect(),
            names: BTreeMap::new(),
            unlocated_plugins: Vec::new(),
            queue: root_names.cloned().collect(),
            walk: Walk::default(),
        };
        while let Some(name) = walker.queue.pop_front() {
            walker.visit(&name)?;
        }
        walker.attach_unlocated_plugins();
        Ok(walker.walk)
    }

    fn visit(&mut self, name: &Name) -> Result<()> {
        let DependencyResolver { manifest, locked_edges, loader, .. } = *self.resolver;
        if loader.update.contains(name) {
            self.walk.updating.insert(name.clone());
        }
        // The components of a package of the manifest are known only once it is loaded.
        let is_absent = |name: &Name| {
            manifest.packages.contains_key(name) && !self.state.packages.contains_key(name)
        };
        let needs_absent = locked_edges.get(name).is_some_and(|edges| edges.keys().any(is_absent));
        let Some(dependent) = self.resolver.get_view(self.state, name).filter(|_| !needs_absent)
        else {
            return Ok(());
        };
        let (mut deferred_names, is_deferred) = (Vec::new(), self.resolver.deferred.contains(name));
        if !is_deferred && !dependent.loaded.package.dependencies.is_empty() {
            self.walk.graph.edges.entry(name.clone()).or_default();
        }
        for dependency in &dependent.loaded.package.dependencies {
            let requirement =
                dependent.build_requirement(dependency, self.find_marketplace(dependency));
            if is_deferred {
                let provider =
                    requirement.ok().and_then(|item| self.find_root(&dependency.name, &item));
                deferred_names.extend(provider.is_none().then_some(&dependency.name));
                continue;
            }
            let requirement = requirement.map_err(|problem| {
                let chain = self.walk.graph.format_chain(name);
                let message =
                    format!("`{chain}` needs `{}`, but {}", dependency.name, problem.message);
                Error::new(ErrorKind::Refused, message).hint(format!(
                    "to install `{name}` without it, add `dependency:{}` to its `exclude`",
                    dependency.name
                ))
            })?;
            self.add_requirement(&dependency.name, requirement)?;
        }
        if !deferred_names.is_empty() {
            let names = diagnostics::join_quoted(deferred_names);
            let message =
                format!("package `{name}` needs {names}, which the lockfile does not have");
            let hint = format!("`providerctl update {name}` installs its dependencies");
            self.walk.graph.warnings.push(Diagnostic::warning(message).hint(hint));
        }
        self.walk.visited.insert(name.clone());
        Ok(())
    }

    fn add_requirement(&mut self, preferred_name: &Name, requirement: Requirement) -> Result<()> {
        if let Some(root) = self.find_root(preferred_name, &requirement) {
            self.add_edge(root, requirement);
            return Ok(());
        }
        let Some(spec) = &requirement.spec else {
            self.unlocated_plugins.push((preferred_name.clone(), requirement));
            return Ok(());
        };
        let key = match &requirement.plugin {
            Some(plugin) => PackageKey::Plugin(plugin.clone()),
            None => PackageKey::from_spec(preferred_name, spec, self.resolver.sources),
        };
        let name = match self.names.get(&key) {
            Some(name) => name.clone(),
            None if self.names.len() == MAX_DEPENDENCY_COUNT => {
                let message = format!("there are more than {MAX_DEPENDENCY_COUNT} dependencies");
                let chain = self.walk.graph.format_chain(&requirement.dependent);
                return Err(Error::new_invalid(message)
                    .hint(format!("check the dependencies of `{chain}`")));
            }
            None => {
                let name = self.choose_name(preferred_name, spec, &requirement.dependent);
                self.names.insert(key, name.clone());
                self.walk.graph.parents.insert(name.clone(), requirement.dependent.clone());
                self.queue.push_back(name.clone());
                name
            }
        };
        if self.walk.updating.contains(&requirement.dependent) {
            self.walk.updating.insert(name.clone());
        }
        self.add_edge(name, requirement);
        Ok(())
    }

    fn add_edge(&mut self, name: Name, requirement: Requirement) {
        if name != requirement.dependent {
            let edges = self.walk.graph.edges.entry(requirement.dependent.clone()).or_default();
            let rev = edges.entry(name.clone()).or_default();
            *rev = requirement.rev.clone().unwrap_or(std::mem::take(rev));
        }
        self.walk.requirements.entry(name).or_default().push(requirement);
    }

    /// Finds the package of the manifest that satisfies `requirement`.
    fn find_root(&self, name: &Name, requirement: &Requirement) -> Option<Name> {
        let spec = requirement.spec.as_ref();
        let key = spec.map(|spec| PackageKey::from_spec(name, spec, self.resolver.sources));
        let matching_root = self.roots.iter().find(|(root, root_key)| match &requirement.plugin {
            Some(plugin) => root.loaded.package.plugins.contains_key(plugin),
            None => {
                key.as_ref() == Some(root_key) && spec.is_some_and(|spec| root.selects(&spec.only))
            }
        });
        matching_root.map(|(root, _)| root.name.clone())
    }

    fn find_marketplace(&self, dependency: &Dependency) -> Option<PackageView<'a>> {
        let DependencySource::Marketplace(name) = &dependency.source else { return None };
        self.roots.iter().map(|(root, _)| *root).find(|root| {
            let package = &root.loaded.package;
            package.format == Format::Marketplace && package.title.as_ref() == Some(name)
        })
    }

    /// Chooses the first candidate that the lockfile has for the source of `spec`, or else the
    /// first that no other package has.
    fn choose_name(&self, preferred: &Name, spec: &PackageSpec, dependent: &Name) -> Name {
        let DependencyResolver { manifest, locked, locked_edges, shared, .. } = *self.resolver;
        let numbered_names =
            (2..MAX_DEPENDENCY_COUNT).map(|number| format!("{preferred:.56}-{number}"));
        let other_names = [format!("{dependent}-{preferred}")].into_iter().chain(numbered_names);
        let candidates =
            [preferred.clone()].into_iter().chain(other_names.filter_map(|name| name.parse().ok()));
        let mut candidates = candidates.filter(|name: &Name| {
            !manifest.packages.contains_key(name)
                && shared.is_none_or(|(manifest, _)| !manifest.packages.contains_key(name))
                && !self.walk.graph.parents.contains_key(name)
        });
        let has_source = |name: &Name| {
            locked.get(name).is_some_and(|locked| adopt_locked_source(spec, locked).is_some())
        };
        let is_unused = |name: &Name| {
            !locked.contains_key(name)
                || locked_edges.get(dependent).is_some_and(|edges| edges.contains_key(name))
        };
        let pinned_name = candidates.clone().find(has_source);
        pinned_name.or_else(|| candidates.find(is_unused)).unwrap_or_else(|| preferred.clone())
    }

    fn attach_unlocated_plugins(&mut self) {
        for (name, requirement) in std::mem::take(&mut self.unlocated_plugins) {
            let key = requirement.plugin.clone().map(PackageKey::Plugin);
            if let Some(name) = key.and_then(|key| self.names.get(&key).cloned()) {
                self.add_edge(name, requirement);
                continue;
            }
            let chain = self.walk.graph.format_chain(&requirement.dependent);
            let message =
                format!("`{chain}` needs `{name}`, which is in no source that it may use");
            let hint = format!("add `{name}` with `providerctl add`");
            self.walk.graph.warnings.push(Diagnostic::warning(message).hint(hint));
        }
    }
}
