//! Loads the packages of a manifest, and admits them and the manifest's servers and providers.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use package::{
    Body, Component, FetchSession, LoadedPackage, Name, Permissions, Pin, patch::ComponentKey,
};
use workspace::{
    ComponentId, DependencyEdges, LockedPackage, LockfileSummary, ManifestEdit, ManifestFile,
    Observer, PackageSpec, Policy, ProviderBinding, TrustStore, Workspace,
};

use super::{
    admission::{self, Admission, SignatureStatus},
    bases::ResolvedBase,
    bindings::resolve_bindings,
    dependencies::{DependencyGraph, DependencyResolver, SharedPackages},
    disabled::{DisabledSet, Packages},
    exclusions::{self, Exclusions},
    patches::PatchSet,
    sources::{SourceCache, SourceLoader},
    update_scope::UpdateScope,
};
use crate::target::context::TargetSet;

/// The inputs and options with which a manifest is resolved.
pub(crate) struct Resolver<'a> {
    pub workspace: &'a Workspace,
    /// The manifest with `edit` applied. Resolving may extend the entry of the added package.
    pub manifest: &'a mut ManifestFile,
    pub lockfile: &'a LockfileSummary,
    pub locked_edges: &'a DependencyEdges,
    /// The manifest and the packages of the shared layer, if this is the personal one.
    pub shared: Option<SharedPackages<'a>>,
    pub targets: &'a TargetSet,
    pub policy: &'a Policy,
    /// The patches. Resolving replaces each one whose conflict their strategy resolves.
    pub patches: &'a mut PatchSet,
    pub observer: &'a dyn Observer,
    pub edit: Option<&'a ManifestEdit>,
    /// Adds the required permissions to the `allow` list of each package that `edit` adds.
    pub grant: bool,
    pub session: Option<&'a FetchSession>,
    /// The pins of packages that the lockfile lacks.
    pub initial_pins: &'a BTreeMap<Name, Vec<Pin>>,
    pub update: &'a UpdateScope,
    pub offline: bool,
    /// Fetches nothing, skips unavailable packages, and requires no trusted key or provider.
    pub is_status: bool,
}

/// The admitted packages, servers and providers of a manifest.
#[derive(Default)]
pub(crate) struct Resolution {
    /// The admitted packages.
    pub sources: SourceCache,
    /// `true` if `sources` differs from the stored cache.
    pub sources_changed: bool,
    /// The packages of the manifest that are not in `sources`, and are left unchanged.
    pub absent_packages: BTreeSet<Name>,
    /// The absent packages that were loaded but not admitted.
    pub refused_packages: BTreeMap<Name, LoadedPackage>,
    /// The status of each package that passed the signature check.
    pub signatures: BTreeMap<Name, SignatureStatus>,
    /// The permissions that were added to the `allow` list of each package.
    pub granted: BTreeMap<Name, Permissions>,
    /// The dependencies of the manifest's packages. Those that are admitted are in `sources`.
    pub dependencies: DependencyGraph,
    /// The manifest's own servers.
    pub servers: Vec<Component>,
    /// The `servers` that the policy denies, and that a removal leaves unchanged.
    pub refused_servers: BTreeSet<Name>,
    /// The provider bindings, or `None` if a status check lacks a registered provider.
    pub bindings: Option<Vec<ProviderBinding>>,
    pub exclusions: Vec<Exclusions>,
    /// The patches that the packages have after the plan.
    pub patches: PatchSet,
    /// The errors that a removal tolerates, as warnings.
    pub warnings: Vec<Diagnostic>,
    /// The components that are loaded but not installed.
    pub disabled: DisabledSet,
    /// The packages and servers of the personal layer, whose `disabled` also applies to this layer.
    pub personal: Option<Box<Resolution>>,
    /// The bases of the manifest, by the name of their record in the lockfile.
    pub bases: BTreeMap<Name, ResolvedBase>,
}

impl Resolution {
    /// Returns whether `package` has the component `key`, or `None` if it is not in this layer.
    pub(crate) fn has_component(
        &self,
        package: &Name,
        (kind, name): &ComponentKey,
    ) -> Option<bool> {
        let components = &self.sources.packages.get(package)?.package.components;
        Some(
            components.iter().any(|component| (component.kind(), &component.name) == (*kind, name)),
        )
    }

    /// Iterates over this resolution, and then over that of the personal layer.
    pub(crate) fn iter_layers(&self) -> impl DoubleEndedIterator<Item = &Self> {
        [self].into_iter().chain(self.personal.as_deref())
    }

    /// Returns the content of each admitted package. A personal one replaces one of the same name.
    pub(crate) fn list_packages(&self) -> Packages<'_> {
        let packages = self.iter_layers().flat_map(|layer| &layer.sources.packages);
        packages.map(|(name, loaded)| (name, &loaded.package)).collect()
    }

    /// Returns `true` if the package of `owner` is absent.
    pub(crate) fn is_absent(&self, owner: &ComponentId) -> bool {
        owner.package.as_ref().is_some_and(|name| self.absent_packages.contains(name))
    }

    /// Returns `true` if the outputs of `owner` must be left unchanged.
    pub(crate) fn is_skipped(&self, owner: &ComponentId) -> bool {
        self.is_absent(owner)
            || (owner.package.is_none() && self.refused_servers.contains(&owner.name))
            || self.personal.as_ref().is_some_and(|personal| personal.is_skipped(owner))
    }
}

impl Resolver<'_> {
    /// Resolves the manifest, reusing the packages in `sources` that are unchanged.
    pub(crate) fn resolve(mut self, mut sources: SourceCache) -> Result<Resolution> {
        let bindings = self.admit_providers()?;
        let is_dependency = |name: &Name| !self.manifest.manifest.packages.contains_key(name);
        let cached_packages: BTreeMap<_, _> =
            sources.packages.extract_if(.., |name, _| is_dependency(name)).collect();
        let independent_packages =
            sources.packages.iter().filter(|(_, loaded)| loaded.package.dependencies.is_empty());
        let independent_names: BTreeSet<_> =
            independent_packages.map(|(name, _)| name.clone()).collect();
        let mut load_result = self.load_packages(&mut sources, &[]);
        let exclusions = self.exclude_invalid_components(&sources)?;
        if !exclusions.is_empty() && load_result.is_ok() {
            load_result = self.load_packages(&mut sources, &exclusions);
        }
        let (mut sources_changed, load_errors) =
            match exclusions::reject_invalid_packages(&mut sources, load_result) {
                // A removal must succeed even if the remaining packages cannot be loaded.
                Err(error) if self.is_removal() => (true, error.problems),
                load_result => (load_result?, Vec::new()),
            };
        let cached_count = sources.packages.len() + cached_packages.len();
        let mut dependencies =
            self.resolve_dependencies(&mut sources, cached_packages, &independent_names)?;
        sources_changed |= sources.packages.len() != cached_count
            || !sources.packages.values().all(LoadedPackage::is_unchanged);
        let granted = self.grant_permissions(&sources, &dependencies)?;
        dependencies.inherit_settings(&self.manifest.manifest);
        for (name, loaded_package) in &sources.packages {
            for (key, text) in &loaded_package.rebased_patches {
                self.patches.set(name, key, text.as_deref());
            }
        }
        let servers = (self.manifest.manifest.mcp.iter())
            .map(|(name, spec)| Component::new(name.clone(), Body::Mcp(Box::new(spec.to_server()))))
            .collect();
        let mut resolution = Resolution {
            sources,
            sources_changed,
            granted,
            dependencies,
            servers,
            bindings,
            exclusions,
            patches: self.patches.clone(),
            ..Resolution::default()
        };
        let refusals = self.admit_packages(&mut resolution)?;
        if !self.is_removal() && !refusals.is_empty() {
            return Err(Error { kind: ErrorKind::Refused, problems: refusals });
        }
        self.check_harnesses()?;
        resolution.warnings =
            refusals.into_iter().chain(load_errors).map(to_skip_warning).collect();
        let DependencyGraph { specs, retained, warnings, .. } = &mut resolution.dependencies;
        resolution.warnings.append(warnings);
        let names = self.manifest.manifest.packages.keys().chain(specs.keys()).chain(&*retained);
        resolution.absent_packages = names
            .filter(|name| !resolution.sources.packages.contains_key(*name))
            .cloned()
            .collect();
        Ok(resolution)
    }

    fn is_removal(&self) -> bool {
        self.edit.is_some_and(ManifestEdit::is_removal)
    }

    /// Rejects a provider whose signer is no longer trusted. A removal omits that provider instead,
    /// so that the built-in provider deletes the files.
    fn admit_providers(&self) -> Result<Option<Vec<ProviderBinding>>> {
        let machine = &self.workspace.machine;
        let bindings = match resolve_bindings(&machine.dirs, self.manifest, self.targets) {
            // The files do not depend on their writer, so a status check needs no provider.
            Err(error) if self.is_status && error.kind == ErrorKind::NotFound => return Ok(None),
            bindings => bindings?,
        };
        let mut admitted_bindings = Vec::new();
        for binding in bindings {
            match admission::check_provider(machine, &binding) {
                Ok(()) => admitted_bindings.push(binding),
                Err(_) if self.is_removal() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Some(admitted_bindings))
    }

    /// Loads the packages into `sources`, and returns `true` if `sources` has changed.
    fn load_packages(&self, sources: &mut SourceCache, exclusions: &[Exclusions]) -> Result<bool> {
        let is_server = |name: &&Name| self.manifest.manifest.mcp.contains_key(*name);
        for name in self.update.names().iter().filter(|name| !is_server(name)) {
            if workspace::list_dependents(self.locked_edges, name).is_empty() {
                self.manifest.get_package(name)?;
            }
        }
        let pinned_packages = self.manifest.manifest.packages.iter().map(|(name, spec)| {
            let locked_pins = self.lockfile.packages.get(name).map(|locked| locked.get_pins(spec));
            let pins = (exclusions.iter().find_map(|exclusions| exclusions.get_pins(name)))
                .or_else(|| self.find_shared_pins(name, spec, locked_pins))
                .or(locked_pins)
                .or_else(|| self.initial_pins.get(name).map(Vec::as_slice));
            (name, spec, pins.unwrap_or_default())
        });
        self.with_loader(|loader| sources.refresh(pinned_packages, loader))
    }

    /// Returns the shared layer's pins of the package `name`, if `spec` keeps its remote source and
    /// the personal `locked_pins` are at other revisions.
    fn find_shared_pins(
        &self,
        name: &Name,
        spec: &PackageSpec,
        locked_pins: Option<&[Pin]>,
    ) -> Option<&[Pin]> {
        let (manifest, packages) = self.shared?;
        let (shared_spec, pins) = (manifest.packages.get(name)?, &packages.get(name)?.pins);
        let is_same_source = spec.format_source() == shared_spec.format_source();
        let is_outdated = |locked_pin: &Pin| {
            pins.iter()
                .any(|pin| pin.source == locked_pin.source && pin.resolved != locked_pin.resolved)
        };
        (is_same_source
            && locked_pins
                .is_none_or(|own_pins| own_pins.is_empty() || own_pins.iter().any(is_outdated)))
        .then_some(pins)
    }

    fn with_loader<T>(&self, load: impl FnOnce(&SourceLoader<'_>) -> T) -> T {
        let Self { workspace, targets, policy, observer, .. } = *self;
        let loader = SourceLoader {
            workspace,
            policy,
            patches: self.patches,
            observer,
            offline: self.offline || self.is_status,
            update: self.update,
            session: &self.session.cloned().unwrap_or_else(|| FetchSession::new(&workspace.root)),
            skip_unavailable: self.is_status,
            targets: Some(targets),
        };
        load(&loader)
    }

    /// Extends `sources` with the dependencies of its packages, reusing those in `cached_packages`.
    ///
    /// `independent_names` lists the packages that declared no dependency when they were last
    /// loaded.
    fn resolve_dependencies(
        &self,
        sources: &mut SourceCache,
        cached_packages: BTreeMap<Name, LoadedPackage>,
        independent_names: &BTreeSet<Name>,
    ) -> Result<DependencyGraph> {
        self.with_loader(|loader| {
            let deferred_packages = sources.packages.iter().filter(|(name, loaded)| {
                !independent_names.contains(*name)
                    && !loader.update.contains(name)
                    && self.is_locked_without_dependencies(name, loaded)
            });
            let resolver = DependencyResolver {
                manifest: &self.manifest.manifest,
                locked: &self.lockfile.packages,
                locked_edges: self.locked_edges,
                shared: self.shared,
                loader,
                sources: &self.workspace.source_resolver(),
                deferred: &deferred_packages.map(|(name, _)| name.clone()).collect(),
            };
            let mut graph = match resolver.resolve(&mut sources.packages, cached_packages) {
                Err(error) if self.is_removal() => {
                    let mut graph = resolver.build_locked_graph();
                    graph.warnings.extend(error.problems.into_iter().map(to_skip_warning));
                    graph
                }
                graph => graph?,
            };
            if let Some(ManifestEdit::Remove { packages, .. }) = self.edit {
                graph.report_kept_packages(packages);
            }
            Ok(graph)
        })
    }

    /// Returns `true` if the lockfile has this version of `loaded` without its dependencies, as
    /// release 0.1.0 wrote it.
    fn is_locked_without_dependencies(&self, name: &Name, loaded: &LoadedPackage) -> bool {
        let spec = self.manifest.manifest.packages.get(name);
        let is_locked = |(locked, spec): (&LockedPackage, &PackageSpec)| {
            // That release recorded no version for an APM package.
            locked.source == spec.format_source()
                && (locked.version.is_none() || locked.version == loaded.package.version)
        };
        !loaded.package.dependencies.is_empty()
            && !self.locked_edges.contains_key(name)
            && !self
                .edit
                .into_iter()
                .flat_map(ManifestEdit::list_additions)
                .any(|(added, _)| added == name)
            && self.lockfile.packages.get(name).zip(spec).is_some_and(is_locked)
    }

    /// Adds the invalid components of each package being added to its `exclude` list.
    fn exclude_invalid_components(&mut self, sources: &SourceCache) -> Result<Vec<Exclusions>> {
        let mut exclusions = Vec::new();
        for (name, spec) in self.edit.into_iter().flat_map(ManifestEdit::list_additions) {
            let loaded_package = sources
                .packages
                .get(name)
                .filter(|loaded| !loaded.package.invalid_selectors.is_empty());
            let Some(loaded_package) = loaded_package else { continue };
            let exclude = loaded_package.package.invalid_selectors.iter().cloned().collect();
            self.amend_package(name, PackageSpec { exclude, ..spec.clone() })?;
            exclusions.push(Exclusions::new(name, loaded_package));
        }
        Ok(exclusions)
    }

    /// Extends the `allow` list of each package being added, if `grant` is set.
    fn grant_permissions(
        &mut self,
        sources: &SourceCache,
        dependencies: &DependencyGraph,
    ) -> Result<BTreeMap<Name, Permissions>> {
        let mut grants = BTreeMap::new();
        let edit = self.edit.filter(|_| self.grant);
        for (name, spec) in edit.into_iter().flat_map(ManifestEdit::list_additions) {
            let allow = dependencies.collect_permissions(name, &sources.packages);
            // A personal manifest has no table for an inherited package that the edit leaves
            // unchanged.
            let Some(current_spec) = self.manifest.manifest.packages.get(name) else { continue };
            let granted = &allow - &current_spec.allow;
            if !granted.is_empty() {
                self.amend_package(name, PackageSpec { allow, ..spec.clone() })?;
            }
            grants.insert(name.clone(), granted);
        }
        Ok(grants)
    }

    /// Merges `spec` into the package `name` of the manifest.
    fn amend_package(&mut self, name: &Name, spec: PackageSpec) -> Result<()> {
        let edit =
            ManifestEdit::Add { name: name.clone(), spec: Box::new(spec), harnesses: Vec::new() };
        *self.manifest = edit.apply(self.manifest)?;
        Ok(())
    }

    /// Marks the servers and packages of `resolution` that are refused, and returns the reasons.
    fn admit_packages(&self, resolution: &mut Resolution) -> Result<Vec<Diagnostic>> {
        let trust = TrustStore::load(&self.workspace.machine.dirs)?;
        let admission = Admission { manifest: self.manifest, policy: self.policy, trust: &trust };
        let mut problems = Vec::new();
        for server in &resolution.servers {
            if let Err(problem) = admission.check_server(None, server) {
                problems.push(problem);
                resolution.refused_servers.insert(server.name.clone());
            }
        }
        let dependencies = &resolution.dependencies;
        for (name, spec) in self.manifest.manifest.packages.iter().chain(&dependencies.specs) {
            let Some(loaded) = resolution.sources.packages.get(name) else { continue };
            let problem_count = problems.len();
            let pinned_signer = self.lockfile.packages.get(name).and_then(|locked| locked.signer);
            let status = admission.check_signature(name, spec, &loaded.signature, pinned_signer);
            if let (Ok(status), false) = (&status, self.is_status) {
                problems.extend(admission.check_required_signature(name, status).err());
            }
            let is_locked = self.lockfile.packages.contains_key(name);
            let ungranted_permissions =
                dependencies.check_permissions(name, loaded, &self.manifest.manifest);
            if ungranted_permissions.is_empty() {
                problems.extend(admission.check_permissions(name, spec, loaded, is_locked));
            }
            match status {
                Ok(status) => _ = resolution.signatures.insert(name.clone(), status),
                Err(problem) => problems.push(problem),
            }
            if dependencies.specs.contains_key(name) {
                for problem in &mut problems[problem_count..] {
                    problem.hints.push(dependencies.format_hint(name));
                }
            }
            problems.extend(ungranted_permissions);
            if problems.len() > problem_count {
                resolution.refused_packages.extend(resolution.sources.packages.remove_entry(name));
            }
        }
        // Positions in the edited manifest do not match the file on disk.
        for problem in problems.iter_mut().filter(|_| self.edit.is_some()) {
            if problem.file.as_ref() == Some(&self.manifest.file.path) {
                (problem.file, problem.position) = (None, None);
            }
        }
        Ok(problems)
    }

    /// Fails if the manifest has something to install, and no harness.
    fn check_harnesses(&self) -> Result<()> {
        let ManifestFile { manifest, file, .. } = &*self.manifest;
        if !manifest.harnesses.is_empty()
            || (manifest.packages.is_empty() && manifest.mcp.is_empty())
        {
            return Ok(());
        }
        Err(file
            .create_diagnostic(&["harnesses"], "there is no harness to install into")
            .hint("list your harnesses, as in `harnesses = [\"claude-code\", \"codex\"]`")
            .into())
    }
}

fn to_skip_warning(problem: Diagnostic) -> Diagnostic {
    problem.into_warning().hint("that package is left unchanged")
}
