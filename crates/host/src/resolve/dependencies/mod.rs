//! Resolves the dependencies of a manifest's packages, transitively.
//!
//! Each round collects the requirements of the loaded packages, selects a revision of each required
//! package, and loads those whose selection has changed. Resolution ends when no selection changes.

mod graph;
mod requirement;
mod selection;
mod walk;

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use package::{LoadedPackage, Name, Pin};
use workspace::{
    ComponentId, DependencyEdges, LockedPackage, Manifest, PackageSpec, SourceResolver,
};

pub(crate) use self::graph::DependencyGraph;
use self::{
    requirement::{PackageKey, PackageView, Requirement},
    selection::{RevisionSelector, Selection, SelectionOrigin},
    walk::{Walk, Walker},
};
use super::{exclusions::get_errors, sources::SourceLoader, update_scope::UpdateScope};

/// Maximum number of rounds, which bounds the depth and terminates oscillating selections.
const MAX_ROUND_COUNT: usize = 64;

/// The manifest of a lower layer, with its loaded packages, which also satisfy dependencies.
pub(crate) type SharedPackages<'a> = (&'a Manifest, &'a BTreeMap<Name, LoadedPackage>);

/// The inputs from which dependencies are resolved.
#[derive(Clone, Copy)]
pub(crate) struct DependencyResolver<'a> {
    pub manifest: &'a Manifest,
    pub locked: &'a BTreeMap<Name, LockedPackage>,
    pub locked_edges: &'a DependencyEdges,
    /// The manifest and the packages of the shared layer, if this is the personal layer.
    pub shared: Option<SharedPackages<'a>>,
    pub loader: &'a SourceLoader<'a>,
    pub sources: &'a SourceResolver<'a>,
    /// The packages that were locked without their dependencies, which only `update` installs.
    pub deferred: &'a BTreeSet<Name>,
}

/// The packages that are loaded so far.
struct LoadedState {
    packages: BTreeMap<Name, LoadedPackage>,
    /// The selection with which each dependency was loaded, or found to be unavailable.
    selections: BTreeMap<Name, Selection>,
    /// The dependencies as an earlier command loaded them.
    cached_packages: BTreeMap<Name, LoadedPackage>,
}

impl<'a> DependencyResolver<'a> {
    /// Extends `packages` with their dependencies, reusing the unchanged packages in
    /// `cached_packages`.
    pub(crate) fn resolve(
        &self,
        packages: &mut BTreeMap<Name, LoadedPackage>,
        cached_packages: BTreeMap<Name, LoadedPackage>,
    ) -> Result<DependencyGraph> {
        if self.locked_edges.is_empty()
            && packages.values().all(|loaded| loaded.package.dependencies.is_empty())
        {
            return Ok(DependencyGraph::default());
        }
        let mut state = LoadedState {
            packages: std::mem::take(packages),
            selections: BTreeMap::new(),
            cached_packages,
        };
        let graph = self.run_rounds(&mut state).map(|walk| self.build_graph(walk, &state));
        let is_dependency =
            |name: &Name| graph.as_ref().is_ok_and(|graph| graph.specs.contains_key(name));
        state
            .packages
            .retain(|name, _| self.manifest.packages.contains_key(name) || is_dependency(name));
        *packages = state.packages;
        graph
    }

    /// Returns the graph that leaves every locked dependency of the manifest's packages unchanged.
    pub(crate) fn build_locked_graph(&self) -> DependencyGraph {
        let mut graph = DependencyGraph::default();
        for name in self.manifest.packages.keys() {
            graph.retain_locked_edges(name, self.locked_edges, self.manifest);
        }
        graph.retained.retain(|name| self.locked.contains_key(name));
        graph
    }

    fn get_view<'b>(&self, state: &'b LoadedState, name: &Name) -> Option<PackageView<'b>>
    where
        'a: 'b,
    {
        let Some((name, loaded)) = state.packages.get_key_value(name) else {
            let (manifest, packages) =
                self.shared.filter(|_| !self.manifest.packages.contains_key(name))?;
            let (name, loaded) = packages.get_key_value(name)?;
            return Some(PackageView {
                name,
                spec: manifest.packages.get(name)?,
                loaded,
                resolver: self.sources,
            });
        };
        let spec =
            self.manifest.packages.get(name).or_else(|| Some(&state.selections.get(name)?.spec))?;
        Some(PackageView { name, spec, loaded, resolver: self.sources })
    }

    fn run_rounds(&self, state: &mut LoadedState) -> Result<Walk> {
        for _ in 0..MAX_ROUND_COUNT {
            let walk = Walker::run(self, state)?;
            let (mut pending_selections, mut problems) = (Vec::new(), Vec::new());
            for (name, result) in self.select_revisions(&walk, state) {
                match result {
                    Ok(Some(selection)) if state.selections.get(name) == Some(&selection) => {}
                    Ok(Some(selection)) => pending_selections.push((name, selection)),
                    Ok(None) => problems.push(describe_conflict(name, &walk, None)),
                    Err(error) => return Err(error.hint(walk.graph.format_hint(name))),
                }
            }
            // Locked packages are loaded first, since their requirements may make another load
            // unnecessary.
            if pending_selections
                .iter()
                .any(|(_, selection)| selection.origin == SelectionOrigin::Lockfile)
            {
                pending_selections
                    .retain(|(_, selection)| selection.origin == SelectionOrigin::Lockfile);
            }
            if !pending_selections.is_empty() {
                self.load_dependencies(pending_selections, &walk, state)?;
            } else if !self.downgrade_root(&walk, state)? {
                Error::check_problems(ErrorKind::Conflict, problems)?;
                Error::check_problems(ErrorKind::Conflict, self.check_versions(&walk, state))?;
                Error::check_problems(ErrorKind::Invalid, check_components(&walk, state))?;
                return Ok(walk);
            }
        }
        let message = format!("the dependencies are not resolved after {MAX_ROUND_COUNT} rounds");
        Err(Error::new(ErrorKind::Conflict, message)
            .hint("add the packages that require each other to the manifest, at exact versions"))
    }

    fn create_selector<'b>(&'b self, name: &'b Name, walk: &'b Walk) -> RevisionSelector<'b> {
        RevisionSelector {
            name,
            requirements: walk.requirements.get(name).map_or(&[], Vec::as_slice),
            locked: self.locked,
            loader: self.loader,
            is_updating: walk.updating.contains(name),
        }
    }

    fn select_revisions<'b>(
        &self,
        walk: &'b Walk,
        state: &LoadedState,
    ) -> Vec<(&'b Name, Result<Option<Selection>>)> {
        let names = Vec::from_iter(walk.graph.parents.keys());
        let may_fetch = |name: &&&Name| {
            !state.selections.contains_key(**name)
                && (!self.locked.contains_key(**name) || walk.updating.contains(**name))
        };
        let select_revision = |name| {
            let mut result = self.create_selector(name, walk).select();
            if let (Ok(Some(selection)), Some(patches)) =
                (&mut result, self.manifest.dependency_patches.get(name))
            {
                selection.spec.inherited_patches.clone_from(patches);
            }
            (name, result)
        };
        package::map_concurrently(names.iter().filter(may_fetch).count(), names, select_revision)
    }

    fn load_dependencies(
        &self,
        pending_selections: Vec<(&Name, Selection)>,
        walk: &Walk,
        state: &mut LoadedState,
    ) -> Result<()> {
        let jobs: Vec<_> = (pending_selections.into_iter())
            .map(|(name, selection)| {
                let previous =
                    state.packages.remove(name).or_else(|| state.cached_packages.remove(name));
                (name, selection, previous)
            })
            .collect();
        let fetches = jobs.iter().filter(|(_, selection, previous)| {
            selection.spec.path.is_none() && (previous.is_none() || selection.pins.is_empty())
        });
        // A selection without pins is already loaded at its latest revision.
        let loader = SourceLoader { update: &UpdateScope::None, ..*self.loader };
        let results =
            package::map_concurrently(fetches.count(), jobs, |(name, selection, previous)| {
                (name, loader.load(name, &selection.spec, &selection.pins, previous), selection)
            });
        for (name, result, selection) in results {
            let loaded = result.map_err(|error| error.hint(walk.graph.format_hint(name)))?;
            state.packages.extend(loaded.map(|loaded| (name.clone(), loaded)));
            state.selections.insert(name.clone(), selection);
        }
        Ok(())
    }

    /// Reloads one package of the manifest at another tag of its range, if its dependents require
    /// that tag. Returns `true` if a package was reloaded.
    fn downgrade_root(&self, walk: &Walk, state: &mut LoadedState) -> Result<bool> {
        let loader = SourceLoader { update: &UpdateScope::None, ..*self.loader };
        for name in
            walk.requirements.keys().filter(|name| self.manifest.packages.contains_key(*name))
        {
            let Some(root) = self.get_view(state, name) else { continue };
            let Some(tag) = self.create_selector(name, walk).find_lower_tag(root)? else {
                continue;
            };
            let exact_spec = PackageSpec { rev: Some(tag.clone()), ..root.spec.clone() };
            let Some(loaded) = loader.load(name, &exact_spec, &[], None)? else { continue };
            let to_range_pin = |pin: Pin| match pin.source == exact_spec.format_source() {
                true => Pin { source: root.spec.format_source(), tag: Some(tag.clone()), ..pin },
                false => pin,
            };
            let pins = self.sources.to_portable_pins(name, &exact_spec, &loaded.pins);
            let loaded = loader.load(
                name,
                root.spec,
                &Vec::from_iter(pins.into_iter().map(to_range_pin)),
                None,
            )?;
            state.packages.extend(loaded.map(|loaded| (name.clone(), loaded)));
            return Ok(true);
        }
        Ok(false)
    }

    /// Returns an error for each loaded package whose version does not satisfy a dependent.
    fn check_versions(&self, walk: &Walk, state: &LoadedState) -> Vec<Diagnostic> {
        let check_version = |(name, requirements): (&Name, &Vec<Requirement>)| {
            let package = self.get_view(state, name)?;
            let actual = requirements.iter().find_map(|item| package.find_mismatch(item))?;
            let origin = match self.manifest.packages.contains_key(name) {
                true => format!("the manifest has `{}`", package.spec.format_source()),
                false => format!("its source is `{}`", package.spec.format_source()),
            };
            Some(describe_conflict(name, walk, Some(format!("{origin}, at `{actual}`"))))
        };
        walk.requirements.iter().filter_map(check_version).collect()
    }

    fn build_graph(&self, walk: Walk, state: &LoadedState) -> DependencyGraph {
        let Walk { mut graph, visited, .. } = walk;
        let names: Vec<_> =
            self.manifest.packages.keys().chain(graph.parents.keys()).cloned().collect();
        for name in names.iter().filter(|name| !visited.contains(*name)) {
            graph.retain_locked_edges(name, self.locked_edges, self.manifest);
        }
        graph.retained.retain(|name| self.locked.contains_key(name));
        let resolved_selections = (state.selections.iter()).filter(|(name, _)| {
            graph.parents.contains_key(*name) && !graph.retained.contains(*name)
        });
        graph.specs = resolved_selections
            .map(|(name, selection)| (name.clone(), selection.spec.clone()))
            .collect();
        graph.duplicates = self.find_duplicates(&names, &graph, state);
        graph
    }

    /// Finds the components of dependencies that an earlier one of `names` has from the same
    /// source.
    fn find_duplicates(
        &self,
        names: &[Name],
        graph: &DependencyGraph,
        state: &LoadedState,
    ) -> BTreeSet<ComponentId> {
        let packages = names.iter().filter_map(|name| self.get_view(state, name));
        let packages: Vec<_> = packages
            .map(|item| (item, PackageKey::from_spec(item.name, item.spec, self.sources)))
            .collect();
        let mut duplicates = BTreeSet::new();
        for (index, (package, key)) in packages.iter().enumerate() {
            if !graph.specs.contains_key(package.name) {
                continue;
            }
            let earlier_components = (packages[..index].iter())
                .filter(|(other, other_key)| {
                    other.spec.harnesses.is_none() && other_key.shares_source(key)
                })
                .flat_map(|(other, _)| &other.loaded.package.components);
            let earlier_keys: BTreeSet<_> =
                earlier_components.map(|item| (item.kind(), &item.name)).collect();
            let components = package.loaded.package.components.iter();
            let shared_components =
                components.filter(|item| earlier_keys.contains(&(item.kind(), &item.name)));
            duplicates.extend(
                shared_components
                    .map(|item| ComponentId::new(Some(package.name), item.kind(), &item.name)),
            );
        }
        duplicates
    }
}

/// Returns the errors of the invalid components of the dependencies.
fn check_components(walk: &Walk, state: &LoadedState) -> Vec<Diagnostic> {
    let loaded_packages =
        walk.graph.parents.keys().filter_map(|name| state.packages.get_key_value(name));
    let invalid_packages =
        loaded_packages.filter(|(_, loaded)| !loaded.package.invalid_selectors.is_empty());
    let list_errors = |(name, loaded)| {
        let hints = vec![walk.graph.format_hint(name)];
        get_errors(loaded).map(move |error| Diagnostic { hints: hints.clone(), ..error })
    };
    invalid_packages.flat_map(list_errors).collect()
}

/// Creates the error that names the chain of each requirement on `name`, and its `actual` version.
fn describe_conflict(name: &Name, walk: &Walk, actual: Option<String>) -> Diagnostic {
    let requirements = walk.requirements.get(name).into_iter().flatten();
    let chains = requirements.filter_map(|item| {
        Some(format!(
            "`{} -> {name}` needs `{}`",
            walk.graph.format_chain(&item.dependent),
            item.rev.as_ref()?
        ))
    });
    let reasons = chains.chain(actual).collect::<Vec<_>>().join("; ");
    Diagnostic::error(format!("no version of `{name}` satisfies every requirement: {reasons}")).hint(format!(
        "change the `rev` of one of these packages, or add `dependency:{name}` to the `exclude` of a dependent"
    ))
}
