//! Loads the manifest's packages in parallel, reading only the files that changed since the last
//! apply.

use std::{collections::BTreeMap, path::Path};

use diagnostics::{Code, Error, Result};
use package::{
    FetchSession, LoadError, LoadedPackage, Loader, Name, Pin, Request, Source,
    patch::{ComponentSources, Patches},
};
use providerctl_fs::durable;
use serde::{Deserialize, Serialize};
use workspace::{Event, Observer, PackageSpec, Policy, Stored, Workspace};

use super::{patches::PatchSet, update_scope::UpdateScope};
use crate::target::context::{TargetSet, list_output_paths};

/// The packages as they were last loaded. The file is only a cache, so it is never synced.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SourceCache {
    boot_id: String,
    pub packages: BTreeMap<Name, LoadedPackage>,
    pub bases: BTreeMap<Name, LoadedPackage>,
}

impl Stored for SourceCache {
    // Another release may read the same files differently.
    const HEADER: &str = concat!("providerctl source-cache-4 ", env!("CARGO_PKG_VERSION"), "\n");
}

/// The settings and callbacks with which packages are loaded.
#[derive(Clone, Copy)]
pub(crate) struct SourceLoader<'a> {
    pub workspace: &'a Workspace,
    pub policy: &'a Policy,
    pub patches: &'a PatchSet,
    pub observer: &'a dyn Observer,
    pub offline: bool,
    /// The packages to load at their latest revision.
    pub update: &'a UpdateScope,
    pub session: &'a FetchSession,
    /// Skips a package whose source is unavailable, instead of failing.
    pub skip_unavailable: bool,
    /// The targets whose outputs a package that contains the workspace ignores.
    pub targets: Option<&'a TargetSet>,
}

impl SourceCache {
    /// Loads the cache of `workspace`, or returns an empty cache.
    pub(crate) fn load_or_default(workspace: &Workspace) -> Self {
        Self::load_from_path(workspace, &workspace.state.source_cache_path())
    }

    /// Loads the cache of `workspace` at `path`, or returns an empty cache.
    pub(crate) fn load_from_path(workspace: &Workspace, path: &Path) -> Self {
        let bytes = durable::read_file(path).ok().flatten();
        let cached_sources = bytes.and_then(|bytes| Self::decode(&bytes));
        cached_sources
            .filter(|cache| cache.boot_id == workspace.machine.boot_id)
            .unwrap_or_default()
    }

    /// Loads `packages`, each with its pins. Returns `true` if any package differs from the cache.
    pub(crate) fn refresh<'a>(
        &mut self,
        packages: impl Iterator<Item = (&'a Name, &'a PackageSpec, &'a [Pin])>,
        loader: &SourceLoader<'_>,
    ) -> Result<bool> {
        let jobs: Vec<_> = packages
            .map(|(name, spec, pins)| (name, spec, pins, self.packages.remove(name)))
            .collect();
        let mut has_changed = !std::mem::take(&mut self.packages).is_empty();
        let fetches = jobs.iter().filter(|(name, spec, pins, previous_package)| {
            let is_cached = previous_package.as_ref().is_some_and(|package| {
                package.pins.iter().all(|pin| pins.iter().any(|locked| locked.digest == pin.digest))
            });
            spec.path.is_none() && (!is_cached || loader.update.contains(name)) && !loader.offline
        });
        let loaded_packages =
            package::map_concurrently(fetches.count(), jobs, |(name, spec, pins, previous)| {
                (name, loader.load(name, spec, pins, previous))
            });
        let mut failure: Option<Error> = None;
        for (name, result) in loaded_packages {
            match (result, &mut failure) {
                (Ok(Some(package)), _) => {
                    has_changed |= !package.is_unchanged();
                    self.packages.insert(name.clone(), package);
                }
                (Ok(None), _) => {}
                (Err(error), Some(first_error)) => first_error.problems.extend(error.problems),
                (Err(error), None) => failure = Some(error),
            }
        }
        self.boot_id.clone_from(&loader.workspace.machine.boot_id);
        failure.map_or(Ok(has_changed), Err)
    }
}

impl SourceLoader<'_> {
    pub(crate) fn load(
        &self,
        name: &Name,
        spec: &PackageSpec,
        pins: &[Pin],
        previous_package: Option<LoadedPackage>,
    ) -> Result<Option<LoadedPackage>> {
        self.run_loader(name, spec, pins, |loader, request, pins| {
            loader.load(request, pins, previous_package)
        })
    }

    /// Loads the manifest of the base `name` from `spec`.
    pub(crate) fn load_base(
        &self,
        name: &Name,
        spec: &PackageSpec,
        pins: &[Pin],
        previous_package: Option<LoadedPackage>,
    ) -> Result<Option<LoadedPackage>> {
        self.run_loader(name, spec, pins, |loader, request, pins| {
            loader.load_base(request, pins, previous_package)
        })
    }

    /// Locates the source files of `loaded`, which is the package `name`.
    pub(crate) fn open_sources(
        &self,
        name: &Name,
        spec: &PackageSpec,
        loaded: &LoadedPackage,
    ) -> Result<Option<ComponentSources>> {
        self.run_loader(name, spec, &[], |loader, request, _| loader.open_sources(request, loaded))
    }

    fn run_loader<T>(
        &self,
        name: &Name,
        spec: &PackageSpec,
        pins: &[Pin],
        load: impl FnOnce(&Loader<'_>, &Request, &[Pin]) -> Result<T, LoadError>,
    ) -> Result<Option<T>> {
        let mut request = self.workspace.source_resolver().build_load_request(name, spec);
        // Without the patches of an unavailable base, the package is unavailable too.
        let inherited = spec.inherited_patches.iter().map(|patches| patches.files.clone());
        let Some(inherited) = inherited.collect() else { return Ok(None) };
        request.patches = Patches { inherited, ..self.patches.admit(name, self.policy)? };

        let mut ignore = Vec::new();
        if let Source::Path(path) = &request.source {
            if self.skip_unavailable && !path.exists() {
                return Ok(None);
            }
            self.policy.admit_source(&format!("path:{}", path.display()))?;
            if let Some(targets) = self.targets.filter(|_| self.workspace.root.starts_with(path)) {
                ignore = list_output_paths(self.workspace, targets);
            }
        }
        let loader = Loader {
            cache: &self.workspace.machine.dirs.cache,
            offline: self.offline,
            update: self.update.contains(name),
            session: Some(self.session),
            ignore: &ignore,
            admit_source: &|source| self.policy.check_source(source),
            progress: &|detail| {
                self.observer.handle_event(Event::Fetching { detail: detail.to_owned() })
            },
        };
        let pins = self.workspace.source_resolver().to_absolute_pins(name, spec, pins);
        match load(&loader, &request, &pins) {
            Ok(package) => Ok(Some(package)),
            Err(LoadError::Offline(_)) if self.skip_unavailable => Ok(None),
            Err(cause) => Err(self.explain_unmatched_selectors(cause.into(), name, &pins)),
        }
    }

    /// Adds a hint to each selector in `error` that matches nothing in the pinned package `name`.
    fn explain_unmatched_selectors(&self, mut error: Error, name: &Name, pins: &[Pin]) -> Error {
        let Some(pin) = pins.first() else { return error };
        let hint = if self.update.contains(name) {
            format!("package `{name}` no longer has it: `providerctl remove` it, and update again")
        } else {
            let revision = pin.format_revision();
            format!(
                "package `{name}` is pinned at {revision}: if it is newer, run `providerctl update {name}` first"
            )
        };
        let problems = error.problems.iter_mut();
        for problem in problems.filter(|problem| problem.code == Some(Code::UnmatchedSelector)) {
            problem.hints.push(hint.clone());
        }
        error
    }
}
