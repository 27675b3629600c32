//! Loads and admits the bases that a manifest extends, transitively.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use package::{LoadedPackage, Name, Pin, Source, SourceSpec};
use protocol::Digest;
use workspace::{
    LockedPackage, Lockfile, ManifestFile, PackageSpec, TomlFile, TrustStore,
    manifest::{
        BASE_PREFIX, Base, BaseLocation, InheritedPatches, Layer, format_local_address,
        is_base_name, normalize_path,
    },
};

use super::{
    admission::{Admission, SignatureStatus},
    sources::SourceLoader,
    update_scope::UpdateScope,
};

/// Maximum number of bases of one manifest, at any depth.
const MAX_BASE_COUNT: usize = 64;

/// Length to which the name of a source is truncated, so that a prefix and a number fit into a
/// [`Name`].
const MAX_STEM_LENGTH: usize = 48;

/// A base as the lockfile records it.
#[derive(Clone)]
pub(crate) struct ResolvedBase {
    pub record: LockedPackage,
    /// The base's manifest.
    pub text: String,
    /// The digest of the base's patches of each package.
    pub patch_digests: BTreeMap<Name, Digest>,
    /// The status of the signature, unless the base was read from the lockfile.
    pub signature: Option<SignatureStatus>,
}

/// The bases of one manifest.
#[derive(Clone, Default)]
pub(crate) struct ResolvedBases {
    /// The bases, by the name of their record in the lockfile.
    pub bases: BTreeMap<Name, ResolvedBase>,
    /// The loaded sources, for the source cache.
    pub loaded: BTreeMap<Name, LoadedPackage>,
}

impl ResolvedBases {
    /// Returns `true` if the argument `name` of `update` names one of the bases.
    pub(crate) fn has_name(&self, name: &Name) -> bool {
        self.bases.keys().any(|base| is_base_name(name, base))
    }
}

/// The inputs with which the bases of a manifest are resolved.
pub(crate) struct BaseResolver<'a> {
    /// The extending manifest, which is not merged yet.
    pub manifest: &'a ManifestFile,
    pub loader: &'a SourceLoader<'a>,
    pub locked: &'a BTreeMap<Name, LockedPackage>,
    /// Function that parses the lockfile, which has the manifest of a base that is unavailable.
    pub parse_lockfile: &'a mut dyn FnMut() -> Result<Lockfile>,
    /// The bases as they were last loaded.
    pub previous_bases: BTreeMap<Name, LoadedPackage>,
}

/// The content of a base, from its source or else from the lockfile.
struct LoadedBase {
    file: TomlFile,
    patches: BTreeMap<Name, InheritedPatches>,
    record: LockedPackage,
    signature: Option<SignatureStatus>,
}

/// A base whose own bases are being loaded.
struct Ancestor {
    name: Name,
    label: String,
    location: BaseLocation,
}

/// The state of the depth-first traversal of the bases.
struct Traversal<'a> {
    resolver: BaseResolver<'a>,
    trust: TrustStore,
    ancestors: Vec<Ancestor>,
    /// The identities of the bases in `layers`.
    merged_identities: BTreeSet<String>,
    layers: Vec<Layer>,
    resolved: ResolvedBases,
}

impl BaseResolver<'_> {
    /// Returns the bases, and their manifests in order of precedence, lowest first.
    pub(crate) fn resolve(self) -> Result<(ResolvedBases, Vec<Layer>)> {
        let manifest = self.manifest;
        let trust = TrustStore::load(&self.loader.workspace.machine.dirs)?;
        let (ancestors, merged_identities, layers, resolved) = Default::default();
        let mut traversal =
            Traversal { resolver: self, trust, ancestors, merged_identities, layers, resolved };
        for text in &manifest.manifest.extends {
            traversal.add_base(text, &manifest.file)?;
        }
        Ok((traversal.resolved, traversal.layers))
    }
}

/// Returns `true` if the `source` of a package is the fetched `base` at its pinned revision, so
/// that the package is updated only with that base.
pub(crate) fn is_inside_base(source: &str, base: &LockedPackage) -> bool {
    let revision = base.pins.first().and_then(|pin| pin.resolved.split(' ').next());
    let origin =
        revision.and_then(|revision| source.strip_suffix(revision)?.strip_suffix(['#', '@']));
    let rest = origin.and_then(|origin| base.source.strip_prefix(origin));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['#', '@']))
}

impl Traversal<'_> {
    /// Adds the base that `text` names in the `extends` of `parent_file`, after its own bases.
    fn add_base(&mut self, text: &str, parent_file: &TomlFile) -> Result<()> {
        let locate_problem = |kind, problem| {
            Error::from_diagnostic(kind, parent_file.locate_problem(&["extends"], problem))
        };
        if self.resolved.bases.len() == MAX_BASE_COUNT {
            let problem = Diagnostic::error(format!("there are more than {MAX_BASE_COUNT} bases"));
            return Err(locate_problem(ErrorKind::Invalid, problem));
        }
        let sources = self.resolver.loader.workspace.source_resolver();
        let parent = self.ancestors.last().map_or("", |parent| parent.name.as_str());
        let request = Digest::of(format!("{parent} {text}"));
        let spec = match (
            self.parse_source(text),
            self.find_locked_base(|record| record.request == request),
        ) {
            (Ok(spec), _) => spec,
            // A local source parses only if it exists.
            (Err(_), Some((_, record))) if self.resolver.loader.skip_unavailable => {
                restore_spec(record)
            }
            (Err(problem), _) => return Err(locate_problem(ErrorKind::Invalid, problem)),
        };
        let name = self.choose_name(&spec)?;
        let LoadedBase { file, patches, record, signature } =
            self.load_base(&name, &spec, request)?;
        let resolve_source =
            |name: &Name, spec: &PackageSpec| sources.build_load_request(name, spec).source;
        let source = resolve_source(&name, &spec);
        let location = BaseLocation::new(spec, &source, &record.pins);
        let identity = location.format_identity();
        self.check_cycle(text, &identity, &file)
            .map_err(|problem| locate_problem(ErrorKind::Invalid, problem))?;
        let Base { mut layer, extends, text: manifest } =
            Base::parse(&file, &name, text, &location, &resolve_source)?;
        let patch_digests =
            patches.iter().map(|(name, item)| (name.clone(), item.digest)).collect();
        layer.patches = patches;
        let base = ResolvedBase { record, text: manifest, patch_digests, signature };
        self.resolved.bases.insert(name.clone(), base);
        if self.merged_identities.contains(&identity) {
            return Ok(());
        }
        self.ancestors.push(Ancestor { name, label: text.to_owned(), location });
        extends.iter().try_for_each(|text| self.add_base(text, &file))?;
        self.ancestors.pop();
        self.merged_identities.insert(identity);
        self.layers.push(layer);
        Ok(())
    }

    fn find_locked_base(
        &self,
        is_match: impl Fn(&LockedPackage) -> bool,
    ) -> Option<(&Name, &LockedPackage)> {
        let mut records = self.resolver.locked.iter();
        records.find(|(name, record)| name.as_str().starts_with(BASE_PREFIX) && is_match(record))
    }

    /// Converts `text`, from the innermost ancestor, to a source in the form of the manifest.
    fn parse_source(&self, text: &str) -> Result<PackageSpec, Diagnostic> {
        let workspace = self.resolver.loader.workspace;
        let sources = workspace.source_resolver();
        let parent = self.ancestors.last().map(|parent| &parent.location);
        let directory = match parent.map(|parent| (parent, parent.get_local_directory())) {
            None => PathBuf::new(),
            Some((_, Some(directory))) => directory.to_owned(),
            Some((parent, None)) if text.starts_with('.') => return parent.join(text.as_ref()),
            Some(_) => PathBuf::new(),
        };
        let (written_directory, text) = match text.strip_prefix("~/") {
            Some(rest) => (PathBuf::from("~"), format!("./{rest}")),
            None => (directory, text.to_owned()),
        };
        let real_directory = sources.to_absolute_path(&written_directory);
        let (source, subdir) = SourceSpec::parse(&text, &real_directory)?.into_location();
        parent.map_or(Ok(()), |parent| parent.check_source(&source))?;
        // The lockfile records a local source as it is written, which is the same in every clone.
        let to_written_path = |path: &Path| match path.strip_prefix(&real_directory) {
            Ok(rest) if !text.starts_with('/') => normalize_path(&written_directory.join(rest)),
            _ => path.to_owned(),
        };
        let to_address = |address: &String| {
            let is_path = address.starts_with('/');
            Some(if is_path {
                format_local_address(&to_written_path(address.as_ref()))
            } else {
                address.clone()
            })
        };
        let mut spec = (sources.build_package_spec(source.clone()))
            .map_err(|mut error| error.problems.swap_remove(0))?;
        spec.subdir = subdir.map(|subdir| subdir.to_string());
        if let Source::Path(path) = &source {
            spec.path = Some(to_written_path(path));
        } else if let Source::Git { url, .. } = &source {
            spec.git = to_address(url);
        } else if let Source::Npm(address) = &source {
            spec.npm = to_address(address);
        }
        Ok(spec)
    }

    /// Returns an unused name for the record of the base at `spec`.
    fn choose_name(&self, spec: &PackageSpec) -> Result<Name> {
        let source = spec.subdir.clone().unwrap_or_else(|| spec.format_source());
        let stem = Source::Npm(source.trim_end_matches("/providerctl.toml").to_owned()).name();
        let stem = stem.as_str().get(..MAX_STEM_LENGTH).unwrap_or(stem.as_str());
        let to_name = |number: usize| match number {
            1 => Name::new(&format!("{BASE_PREFIX}{stem}")),
            _ => Name::new(&format!("{BASE_PREFIX}{stem}-{number}")),
        };
        let is_unused = |name: &Name| {
            let own_spec = self.resolver.manifest.manifest.packages.get(name);
            let is_package = own_spec.is_some_and(|own_spec| {
                *own_spec != PackageSpec { signer: own_spec.signer, ..PackageSpec::default() }
            });
            !is_package && !self.resolved.bases.contains_key(name)
        };
        (1..=2 * MAX_BASE_COUNT).flat_map(to_name).find(is_unused).ok_or_else(|| {
            Error::new(
                ErrorKind::Conflict,
                format!("too many names start with `{BASE_PREFIX}{stem}`"),
            )
        })
    }

    /// Loads and admits the base `name`.
    fn load_base(
        &mut self,
        name: &Name,
        spec: &PackageSpec,
        request: Digest,
    ) -> Result<LoadedBase> {
        let BaseResolver { manifest, loader, .. } = self.resolver;
        let source = spec.format_source();
        let locked_base = (self
            .find_locked_base(|record| record.request == request && record.source == source))
        .or_else(|| self.find_locked_base(|record| record.source == source))
        .map(|(name, record)| (name.clone(), record.clone()));
        let pins = locked_base.as_ref().map_or(&[][..], |(_, record)| &record.pins);
        let is_named = loader.update.names().iter().any(|argument| is_base_name(argument, name));
        let update = if is_named { &UpdateScope::All } else { loader.update };
        let loader = SourceLoader { update, ..*loader };
        let previous_base = self.resolver.previous_bases.remove(name);
        let Some(loaded) = loader.load_base(name, spec, pins, previous_base)? else {
            let create_unpinned_error = || {
                Error::new(
                    ErrorKind::Stale,
                    format!("the lockfile does not pin the base `{source}`"),
                )
                .hint("run `providerctl apply`")
            };
            let (locked_name, record) = locked_base.ok_or_else(create_unpinned_error)?;
            let mut lockfile = (self.resolver.parse_lockfile)()?;
            let text = lockfile.base_manifests.remove(&locked_name);
            let file = TomlFile::new(&source, text.ok_or_else(create_unpinned_error)?);
            let patches = (lockfile.base_patches.remove(&locked_name).into_iter().flatten())
                .map(|(package, digest)| (package, InheritedPatches { digest, files: None }))
                .collect();
            let record = LockedPackage { request, ..record };
            return Ok(LoadedBase { file, patches, record, signature: None });
        };
        let admission = Admission { manifest, policy: loader.policy, trust: &self.trust };
        let signer = manifest.manifest.packages.get(name).and_then(|own_spec| own_spec.signer);
        // A new revision in `extends` keeps the signer, as it does for a package.
        let pinned_record =
            locked_base.as_ref().map(|(_, record)| record).or(self.resolver.locked.get(name));
        let signed_spec = PackageSpec { signer, ..PackageSpec::default() };
        let status = admission
            .check_signature(
                name,
                &signed_spec,
                &loaded.signature,
                pinned_record.and_then(|record| record.signer),
            )
            .and_then(|status| match loader.skip_unavailable {
                true => Ok(status),
                false => admission.check_required_signature(name, &status).map(|()| status),
            })
            .map_err(|problem| Error::from_diagnostic(ErrorKind::Refused, problem))?;
        let record = LockedPackage {
            source,
            request,
            version: None,
            signer: loaded.signature.signer(),
            pins: loader.workspace.source_resolver().to_portable_pins(name, spec, &loaded.pins),
        };
        let (path, text) = loaded.package.base_manifest.clone().unwrap_or_default();
        let patches = InheritedPatches::group_by_package(&loaded.package.base_patches);
        self.resolved.loaded.insert(name.clone(), loaded);
        Ok(LoadedBase { file: TomlFile::new(path, text), patches, record, signature: Some(status) })
    }

    /// Fails if the base `text`, whose manifest is `file`, is the root manifest or an ancestor.
    fn check_cycle(&self, text: &str, identity: &str, file: &TomlFile) -> Result<(), Diagnostic> {
        let root = &self.resolver.manifest.file.path;
        let is_repeated = |ancestor: &Ancestor| ancestor.location.format_identity() == identity;
        let (first, start) = match self.ancestors.iter().position(is_repeated) {
            Some(index) => (None, index),
            None if file.path == *root => (root.file_name().and_then(|name| name.to_str()), 0),
            None => return Ok(()),
        };
        let labels = self.ancestors[start..].iter().map(|ancestor| ancestor.label.as_str());
        let chain: Vec<_> = first.into_iter().chain(labels).chain([text]).collect();
        Err(Diagnostic::error(format!("`extends` has a cycle: {}", chain.join(" -> ")))
            .hint("delete one of these bases from its `extends`"))
    }
}

/// Rebuilds the source of a base on this machine from its `record`.
fn restore_spec(record: &LockedPackage) -> PackageSpec {
    let origin = Pin::strip_revision(&record.source);
    let rev = record.source.split_once('#').map(|(_, rev)| rev.to_owned());
    match origin.strip_prefix("npm:") {
        Some(npm) => PackageSpec { npm: Some(npm.to_owned()), ..PackageSpec::default() },
        None if record.pins.is_empty() => {
            PackageSpec { path: Some(record.source.clone().into()), ..PackageSpec::default() }
        }
        None => PackageSpec { git: Some(origin.to_owned()), rev, ..PackageSpec::default() },
    }
}
