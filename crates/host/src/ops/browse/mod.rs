//! Finds and inspects sources for `add` and `search`, before any plan is made.

mod additions;
mod index_cache;
mod marketplaces;
mod ranking;
mod search;

use std::{collections::BTreeSet, path::Path};

use diagnostics::Result;
use package::{Component, FetchSession, Kind, Loader, Name, Pin, Request, Source, SourceSpec};
use workspace::{Event, LockfileSummary, Manifest, ManifestFile, Observer, Policy, Workspace};

pub use self::{
    additions::Additions,
    ranking::SearchQuery,
    search::{SearchHit, SearchOptions, SearchResults},
};
use crate::plan::{CurrentLockfile, planner::load_available_layers};

/// Read-only access to the sources that a workspace has or could add.
pub struct SourceBrowser<'a> {
    workspace: &'a Workspace,
    declared: DeclaredPackages,
    policy: Policy,
    session: FetchSession,
    offline: bool,
}

/// The packages of one workspace, with their pins and installed components.
struct DeclaredPackages {
    manifest: Manifest,
    /// The manifest without its personal layer, if it has one.
    shared_manifest: Option<Manifest>,
    lockfile: LockfileSummary,
    /// The package, kind and name of each installed component.
    installed: BTreeSet<(Name, Kind, Name)>,
}

impl<'a> SourceBrowser<'a> {
    /// Reads the manifest and the policy of `workspace`, which need not have a manifest.
    pub fn open(workspace: &'a Workspace, offline: bool) -> Result<Self> {
        let (declared, policy) =
            (DeclaredPackages::load(workspace)?, Policy::load(&workspace.machine)?);
        let session = FetchSession::new(&workspace.root);
        Ok(Self { workspace, declared, policy, session, offline })
    }

    /// Returns the session of the fetches so far, so that a plan need not repeat them.
    pub fn get_session(&self) -> FetchSession {
        self.session.clone()
    }

    /// Parses `text` like [`SourceSpec::parse`], and also as `PLUGIN@MARKETPLACE`.
    pub fn parse_source(&self, text: &str, directory: &Path) -> Result<SourceSpec> {
        let parse_result = SourceSpec::parse(text, directory);
        let is_plugin_name = |name: &&str| !name.is_empty() && !name.contains(['/', ':', '#']);
        let (plugin, marketplace) = match text.trim().split_once('@') {
            Some((plugin, marketplace))
                if is_plugin_name(&plugin)
                    && !directory.join(text).exists()
                    && (!marketplace.contains(':') || marketplace.contains("://")) =>
            {
                (plugin, marketplace)
            }
            _ => return Ok(parse_result?),
        };
        let mut spec = match (self.find_marketplace(marketplace), parse_result) {
            (Some(spec), _) => spec,
            (None, Ok(spec)) => return Ok(spec),
            (None, Err(_)) if let Some(spec) = self.find_package_source(marketplace) => spec,
            (None, Err(_)) if marketplace.contains('/') => {
                SourceSpec::parse(marketplace, directory)?
            }
            (None, Err(_)) => {
                return Err(self.create_unknown_marketplace_error(plugin, marketplace));
            }
        };
        spec.name = Some(plugin.to_owned());
        Ok(spec)
    }

    /// Returns the load request for `spec`, contacting the source if `spec` is ambiguous.
    pub fn resolve_spec(&self, spec: SourceSpec, observer: &dyn Observer) -> Result<Request> {
        self.check_local_source(&spec.source)?;
        self.with_loader(observer, |loader| Ok(loader.resolve_spec(spec)?))
    }

    /// Returns `true` if the manifest defines the server `name`, or a package has installed it.
    pub(crate) fn has_server(&self, name: &str) -> bool {
        let DeclaredPackages { manifest, installed, .. } = &self.declared;
        manifest.mcp.contains_key(name)
            || installed.iter().any(|(_, kind, other)| (*kind, other.as_str()) == (Kind::Mcp, name))
    }

    /// Lists the manifest's packages that have the source of `request`, at any revision, and are in
    /// its `subdir`.
    pub(crate) fn list_packages_with_source(&self, request: &Request) -> Vec<Name> {
        let origin = to_unversioned_origin(&request.source);
        let is_in_subdir = |known: &Request| match (&known.subdir, &request.subdir) {
            (_, None) => true,
            (None, Some(_)) => false,
            (Some(inner), Some(outer)) => Path::new(inner.as_str()).starts_with(outer.as_str()),
        };
        (self.declared.list_requests(self.workspace).into_iter())
            .filter(|(known, _)| {
                to_unversioned_origin(&known.source) == origin && is_in_subdir(known)
            })
            .map(|(known, _)| known.name)
            .collect()
    }

    /// Returns the manifest's package that has installed all of `components` from the source of
    /// `request`.
    pub(crate) fn find_installing_package(
        &self,
        request: &Request,
        components: &[Component],
    ) -> Option<Name> {
        let whole_source = Request::new(request.name.clone(), request.source.clone());
        self.list_packages_with_source(&whole_source).into_iter().find(|package| {
            let is_installed = |component: &Component| {
                let id = (package.clone(), component.kind(), component.name.clone());
                component.kind() == Kind::Root || self.declared.installed.contains(&id)
            };
            !components.is_empty() && components.iter().all(is_installed)
        })
    }

    /// Rejects a `path` source that the policy excludes. The loader checks the remote ones.
    fn check_local_source(&self, source: &Source) -> Result<()> {
        let Source::Path(path) = source else { return Ok(()) };
        let path = self.workspace.source_resolver().to_absolute_path(path);
        self.policy.admit_source(&format!("path:{}", path.display()))
    }

    pub(crate) fn with_loader<T>(
        &self,
        observer: &dyn Observer,
        load: impl FnOnce(&Loader<'_>) -> T,
    ) -> T {
        load(&Loader {
            offline: self.offline,
            session: Some(&self.session),
            admit_source: &|source| self.policy.check_source(source),
            progress: &|detail| {
                observer.handle_event(Event::Fetching { detail: detail.to_owned() })
            },
            ..Loader::new(&self.workspace.machine.dirs.cache)
        })
    }
}

impl DeclaredPackages {
    fn load(workspace: &Workspace) -> Result<Self> {
        // A base that is not pinned yet is fetched by the plan.
        let file = load_available_layers(workspace);
        let file = if workspace.has_manifest() { Some(file?) } else { file.ok() };
        let ledger = workspace.load_ledger()?;
        let lockfile = CurrentLockfile::read(workspace.lockfile_path(), &ledger.lockfile)?.summary;
        let owners = ledger.targets.into_iter().flat_map(|target| target.outputs.into_values());
        let installed = owners
            .filter_map(|output| {
                Some((output.owner.package?, output.owner.kind, output.owner.name))
            })
            .collect();
        Ok(Self {
            shared_manifest: file.as_ref().map_or(Ok(None), ManifestFile::merge_shared_layers)?,
            manifest: file.map(|file| file.manifest).unwrap_or_default(),
            lockfile,
            installed,
        })
    }

    /// Lists the load request and the pins of each package of `workspace`.
    fn list_requests(&self, workspace: &Workspace) -> Vec<(Request, Vec<Pin>)> {
        self.list_layer_requests(&self.manifest, workspace)
    }

    /// Lists the load request and the pins of each package of `manifest`.
    fn list_layer_requests(
        &self,
        manifest: &Manifest,
        workspace: &Workspace,
    ) -> Vec<(Request, Vec<Pin>)> {
        let resolver = workspace.source_resolver();
        let to_request = |(name, spec)| {
            let pins = self.lockfile.packages.get(name).map(|locked| locked.get_pins(spec));
            let pins = resolver.to_absolute_pins(name, spec, pins.unwrap_or_default());
            (resolver.build_load_request(name, spec), pins)
        };
        manifest.packages.iter().map(to_request).collect()
    }

    /// Returns `true` if `package` has installed a component that `selector` matches.
    fn has_installed(&self, package: &Name, selector: &str) -> bool {
        let (kind, name) = match selector.split_once(':') {
            Some((kind, name)) => (Some(kind), name),
            None => (None, selector),
        };
        self.installed.iter().any(|(owner, installed_kind, installed_name)| {
            (owner, installed_name.as_str()) == (package, name)
                && kind.is_none_or(|kind| kind == installed_kind.to_string())
        })
    }
}

/// Returns `source` like [`normalize_origin`], and also without the version of an npm package.
fn to_unversioned_origin(source: &Source) -> String {
    match source {
        Source::Npm(spec) if spec.starts_with('/') => format!("npm:{}", source.name()),
        Source::Npm(spec) => format!("npm:{}", Source::split_npm_spec(spec).0),
        source => normalize_origin(source),
    }
}

/// Returns `source` without its revision, and with one canonical form for `repo` and `repo.git/`.
fn normalize_origin(source: &Source) -> String {
    match source {
        Source::Git { url, .. } => Source::normalize_url(url).to_owned(),
        Source::Path(path) => {
            format!("path:{}", path.canonicalize().as_ref().unwrap_or(path).display())
        }
        other => other.to_string(),
    }
}
