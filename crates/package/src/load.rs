//! Loads a package: fetches its source, reads it, and reuses the unchanged parts.

use std::{
    collections::BTreeMap,
    mem,
    path::{Path, PathBuf},
};

use diagnostics::Diagnostic;
use protocol::Digest;
use rayon::prelude::*;

use crate::{
    Body, Component, Listing, LoadError, LoadedPackage, Pin, Request, Signature, Source,
    collect::{Collector, LoadCache, LoadContext, PackageScope, Purpose, describe_component},
    fetch::{FetchOptions, FetchSession, Fetcher},
    format,
    patch::{ComponentKey, ComponentSources, Location, Patches},
    signature::DetachedSignature,
    tree::{SourceDir, create_read_error, find_source_root, join, split_file},
};

/// Incremented when the same files are parsed differently, to invalidate cached packages.
const READER_REVISION: u32 = 32;

/// A package loader.
#[derive(Clone, Copy)]
pub struct Loader<'a> {
    /// Cache directory for fetched sources.
    pub cache: &'a Path,
    /// `true` if only pinned and cached sources may be used.
    pub offline: bool,
    /// `true` if every source is loaded at its latest revision. A pin of that revision is kept.
    pub update: bool,
    /// The state that is shared with other loads, if any.
    pub session: Option<&'a FetchSession>,
    /// Absolute paths to exclude from a path source, such as outputs installed from that source.
    pub ignore: &'a [PathBuf],
    /// Policy callback, called with `URL` or `npm:SPEC` before each remote source is used.
    pub admit_source: &'a (dyn Fn(&str) -> Result<(), Diagnostic> + Sync),
    /// Callback that is called when a slow operation starts.
    pub progress: &'a (dyn Fn(&str) + Sync),
}

impl<'a> Loader<'a> {
    /// Creates a loader that allows every source and reports no progress.
    pub fn new(cache: &'a Path) -> Self {
        Self {
            cache,
            offline: false,
            update: false,
            session: None,
            ignore: &[],
            admit_source: &|_| Ok(()),
            progress: &|_| {},
        }
    }

    /// Loads the components that `request` selects. A source in `pins` is loaded at its pinned
    /// revision, and any other source at its latest revision. With `previous`, only files that
    /// changed since that load are read.
    pub fn load(
        &self,
        request: &Request,
        pins: &[Pin],
        previous: Option<LoadedPackage>,
    ) -> Result<LoadedPackage, LoadError> {
        self.reload(request, pins, Purpose::Install, previous)
    }

    /// Loads a base like [`load`](Self::load). The package has only its manifest and patches.
    pub fn load_base(
        &self,
        request: &Request,
        pins: &[Pin],
        previous: Option<LoadedPackage>,
    ) -> Result<LoadedPackage, LoadError> {
        self.reload(request, pins, Purpose::Extend, previous)
    }

    fn reload(
        &self,
        request: &Request,
        pins: &[Pin],
        purpose: Purpose,
        previous: Option<LoadedPackage>,
    ) -> Result<LoadedPackage, LoadError> {
        let key = self.compute_key(request);
        let Some(mut previous) = previous.filter(|previous| previous.key == key) else {
            return self.read(request, pins, purpose, LoadCache::default());
        };
        let freshness = previous.check_freshness();
        if freshness.is_complete()
            && previous.patch_key == compute_patch_key(request)
            && previous.pins.iter().all(|pin| pins.contains(pin))
        {
            previous
                .pins
                .iter()
                .try_for_each(|pin| (self.admit_source)(Pin::strip_revision(&pin.source)))?;
            if !self.update
                || previous.pins.is_empty()
                || self.create_fetcher(request, pins).is_latest(&previous.pins)?
            {
                previous.unchanged = true;
                return Ok(previous);
            }
        }
        self.read(request, pins, purpose, previous.into_cache(freshness))
    }

    /// Locates the source files of the components of `loaded`, which [`load`](Self::load) has just
    /// returned for `request`.
    pub fn open_sources(
        &self,
        request: &Request,
        loaded: &LoadedPackage,
    ) -> Result<ComponentSources, LoadError> {
        let mut cache = loaded.to_lookup_cache();
        let fetcher = self.create_fetcher(request, &loaded.pins);
        let context = LoadContext { purpose: Purpose::Install, fetcher };
        loop {
            let mut locations = BTreeMap::new();
            let result = self.read_available_files(
                request,
                &context,
                mem::take(&mut cache),
                Some(&mut locations),
            );
            let sources = result.and_then(|_| {
                ComponentSources::new(locations, &request.patches).map_err(LoadError::Invalid)
            });
            if context.fetcher.finish_reading()?.is_some() {
                return sources;
            }
        }
    }

    /// Validates the source for its author: reads every local entry and collects every error.
    pub fn validate(&self, request: &Request) -> Result<LoadedPackage, LoadError> {
        self.read(request, &[], Purpose::Validate, LoadCache::default())
    }

    /// Lists the entries of a marketplace or catalog, or else the components of a package.
    pub fn list(&self, request: &Request) -> Result<Vec<Listing>, LoadError> {
        match self.read(request, &[], Purpose::List, LoadCache::default()) {
            Ok(loaded) => Ok(Listing::from_components(&loaded.package.components)
                .into_iter()
                .flatten()
                .collect()),
            Err(LoadError::SelectionRequired(entries)) => Ok(entries),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn create_fetcher<'b>(
        &'b self,
        request: &'b Request,
        pins: &'b [Pin],
    ) -> Fetcher<'b> {
        let Self { cache: cache_directory, offline, update, admit_source, progress, .. } = *self;
        let session = self.session.cloned().unwrap_or_default();
        let tag_prefixes = request.list_tag_prefixes();
        let only = &request.only;
        let options = FetchOptions {
            cache_directory,
            offline,
            update,
            session,
            only,
            tag_prefixes,
            admit_source,
            progress,
        };
        Fetcher::new(options, pins, &request.source)
    }

    /// Reads the package until no file is missing, and fetches the missing files after each pass.
    fn read(
        &self,
        request: &Request,
        pins: &[Pin],
        purpose: Purpose,
        mut cache: LoadCache,
    ) -> Result<LoadedPackage, LoadError> {
        let context = LoadContext { purpose, fetcher: self.create_fetcher(request, pins) };
        loop {
            let result = match request.patches.is_empty() {
                true => self.read_available_files(request, &context, mem::take(&mut cache), None),
                false => self.read_patched_package(request, &context, mem::take(&mut cache)),
            };
            if let Some(usage) = context.fetcher.finish_reading()? {
                let loaded = result?;
                return Ok(LoadedPackage { pins: usage.build_pins()?, ..loaded });
            }
        }
    }

    /// Reads the package twice: as published, for its signature and the location of each component,
    /// and then with its patches. The second read parses only the skills that a patch changes.
    fn read_patched_package(
        &self,
        request: &Request,
        context: &LoadContext<'_>,
        cache: LoadCache,
    ) -> Result<LoadedPackage, LoadError> {
        let mut locations = BTreeMap::new();
        let original = self.read_available_files(request, context, cache, Some(&mut locations))?;
        let mut sources =
            ComponentSources::new(locations, &request.patches).map_err(LoadError::Invalid)?;
        let cache = original.clone().into_patched_cache(sources.build_overlays());
        let mut patched_package = self.read_available_files(request, context, cache, None)?;
        check_signed_files(&original)?;
        patched_package.package.diagnostics.append(&mut sources.warnings);
        for key in &sources.rebased {
            patched_package.rebased_patches.push((key.clone(), sources.render_patch(key)?));
        }
        Ok(LoadedPackage { signature: original.signature, ..patched_package })
    }

    /// Reads the package from the files that are on disk, and fills `locations` if it is given.
    /// The result has no pins.
    fn read_available_files(
        &self,
        request: &Request,
        context: &LoadContext<'_>,
        mut cache: LoadCache,
        locations: Option<&mut BTreeMap<ComponentKey, Location>>,
    ) -> Result<LoadedPackage, LoadError> {
        let (purpose, is_patched) = (context.purpose, cache.has_overlays());
        let (files, file) = self.open(request, &context.fetcher, &mut cache)?;
        if purpose == Purpose::Install
            && request.only.is_empty()
            && request.subdir.is_some()
            && file.is_none()
        {
            files.prefetch("");
        }
        let detached_signature = DetachedSignature::find_nearest_signature(&files);
        let mut collector = Collector::new(request, cache);
        let mut scope =
            PackageScope::new(context, &mut collector, request.name.clone(), files, file);
        let result = match purpose {
            Purpose::Extend => format::base::read(&mut scope),
            _ => {
                scope.prefetch_named_skills(&request.only);
                scope.build_package(request, format::read)
            }
        };
        if let Some(detached_signature) = detached_signature {
            scope.apply_signature(detached_signature);
        }
        let PackageScope { package, signature, .. } = scope;
        collector.cache.iter_sources().try_for_each(SourceDir::check_git_indexes)?;
        // Tampering is the more likely cause of a signed package's other errors.
        match (result, signature.to_error().filter(|_| !is_patched)) {
            (Err(LoadError::Invalid(other_errors)), Some(signature_error)) => {
                return Err(LoadError::Invalid(
                    [signature_error].into_iter().chain(other_errors).collect(),
                ));
            }
            (result, _) => result?,
        }
        if let Some(locations) = locations {
            *locations = collector.locate_components();
        }
        let trees = collector.cache.into_index(&package);
        let (key, pins, rebased_patches) = (self.compute_key(request), Vec::new(), Vec::new());
        let loaded = LoadedPackage {
            package,
            pins,
            signature,
            rebased_patches,
            key,
            patch_key: compute_patch_key(request),
            trees,
            unchanged: false,
        };
        check_signed_files(&loaded).map(|()| loaded)
    }

    /// Opens the package directory. Also returns the file name if `request` refers to a file.
    pub(crate) fn open(
        &self,
        request: &Request,
        fetcher: &Fetcher<'_>,
        cache: &mut LoadCache,
    ) -> Result<(SourceDir, Option<String>), LoadError> {
        let (files, path) = match &request.source {
            Source::Path(path) => {
                let path = path.canonicalize().map_err(|error| create_read_error(path, &error))?;
                let (root, rest) = find_source_root(&path);
                (cache.open_local_source(root, self.ignore)?, rest)
            }
            remote => (cache.open_fetched_source(&fetcher.fetch(remote)?)?, String::new()),
        };
        let path = match &request.subdir {
            Some(subdir) => join(&path, subdir.as_str()),
            None => path,
        };
        if !path.is_empty() {
            files.include_package(&path);
        }
        if files.is_dir(&path) {
            return Ok((files.open_subdir(&path)?, None));
        }
        if !files.is_file(&path) {
            let error = Diagnostic::error(format!("there is no `{path}` in `{}`", request.source));
            return Err(error.hint("check `subdir`").into());
        }
        let (dir, file) = split_file(&path);
        Ok((files.open_subdir(dir)?, Some(file.to_owned())))
    }

    fn compute_key(&self, request: &Request) -> Digest {
        let real_path = match &request.source {
            Source::Path(path) => path.canonicalize().ok(),
            _ => None,
        };
        let request = Request { patches: Patches::default(), ..request.clone() };
        let version = (env!("CARGO_PKG_VERSION"), READER_REVISION);
        Digest::of(format!("{:?}", (version, request, real_path, self.cache, self.ignore)))
    }
}

fn compute_patch_key(request: &Request) -> Digest {
    Digest::of(format!("{:?}", request.patches))
}

/// Fails if `loaded` has a valid signature, and a local file has changed since it was verified.
fn check_signed_files(loaded: &LoadedPackage) -> Result<(), LoadError> {
    if matches!(loaded.signature, Signature::Valid(_)) && loaded.has_changed_on_disk() {
        let error = Diagnostic::error("the package changed while its signature was being checked");
        return Err(error.hint("try again").into());
    }
    Ok(())
}

impl Listing {
    /// Returns a listing for each of `components`, or `None` for a root, which is not selectable.
    pub fn from_components(components: &[Component]) -> Vec<Option<Self>> {
        components.par_iter().with_min_len(16).map(Self::from_component).collect()
    }

    fn from_component(component: &Component) -> Option<Self> {
        if matches!(component.body, Body::Root(_) | Body::Plugin(_)) {
            return None;
        }
        let description = describe_component(component);
        let name = format!("{}:{}", component.kind(), component.name);
        Some(Self { name, description, ..Self::default() })
    }
}
