//! Compares each pin of the lockfile with the versions that its source has now.

use std::collections::BTreeMap;

use diagnostics::{Error, Result};
use package::{
    FetchSession, Name, Pin, Release, ServerPackage, Source, Upstream, VersionRange, Versions,
};
use rayon::prelude::*;
use serde::Serialize;
use workspace::{Event, Observer, Policy, Workspace, manifest::is_base_name};

use super::inventory::read_lockfile;
use crate::{plan::planner::load_available_layers, resolve::bases::is_inside_base};

/// Maximum number of concurrent queries. Each is one round trip, and transfers no content.
const MAX_CONCURRENT_QUERIES: usize = 64;

/// The versions of one source of a package.
#[derive(Debug, Clone, Serialize)]
pub struct VersionReport {
    /// The name of the package or server.
    pub name: Name,
    /// The source as the lockfile records it.
    pub source: String,
    /// The versions, or `None` for a `path` source and after an `error`.
    #[serde(flatten)]
    pub versions: Option<Versions>,
    /// The reason that the source could not be queried.
    pub error: Option<Error>,
}

impl VersionReport {
    /// Returns `true` if `update` would change the pin.
    pub fn has_update(&self) -> bool {
        self.versions.as_ref().is_some_and(|versions| versions.allowed != versions.current)
    }

    /// Returns the newest version if the request excludes it.
    pub fn get_excluded_version(&self) -> Option<&str> {
        let versions = self.versions.as_ref()?;
        (versions.newest != versions.allowed).then_some(&versions.newest)
    }

    /// Returns `true` if the source names exactly the current tag or version.
    pub fn is_exact(&self) -> bool {
        let base =
            self.versions.as_ref().and_then(|versions| self.source.strip_suffix(&versions.current));
        base.is_some_and(|base| base.ends_with(['#', '@', '/']) || base.ends_with("=="))
    }
}

/// One pin to compare with its source.
struct Query<'a> {
    name: &'a Name,
    source: Source,
    pin: Pin,
    /// The ranges that the package's dependents require.
    ranges: Vec<VersionRange>,
    /// `true` if only a marketplace or a dependent can request another revision.
    is_indirect: bool,
}

/// Queries the sources of the packages and locked servers `names`, or of all if `names` is empty.
pub fn check_versions(
    workspace: &Workspace,
    names: &[Name],
    observer: &dyn Observer,
) -> Result<Vec<VersionReport>> {
    let mut lockfile = workspace.with_shared_lock(observer, || read_lockfile(workspace))?;
    let manifest = load_available_layers(workspace)?;
    let to_record_name = |name: &Name| {
        let base = lockfile.base_manifests.keys().find(|base| is_base_name(name, base));
        base.filter(|_| !lockfile.packages.contains_key(name)).unwrap_or(name).clone()
    };
    let mut names: Vec<_> = names.iter().map(to_record_name).collect();
    let is_locked =
        |name: &Name| lockfile.packages.contains_key(name) || lockfile.servers.contains_key(name);
    for name in names.iter().filter(|name| !is_locked(name)) {
        manifest.get_package(name)?;
    }
    // An update of a package also updates its dependencies.
    let mut unvisited_names = names.clone();
    while let Some(name) = unvisited_names.pop() {
        for dependency in lockfile.dependencies.get(&name).into_iter().flat_map(BTreeMap::keys) {
            if !names.contains(dependency) && !manifest.manifest.packages.contains_key(dependency) {
                names.push(dependency.clone());
                unvisited_names.push(dependency.clone());
            }
        }
    }
    let bases = lockfile.base_manifests.keys().filter_map(|name| lockfile.packages.get(name));
    let bases: Vec<_> = bases.cloned().collect();
    lockfile.packages.retain(|name, _| names.is_empty() || names.contains(name));
    let resolver = workspace.source_resolver();
    let (mut reports, mut queries) = (Vec::new(), Vec::new());
    for (name, locked_package) in &lockfile.packages {
        if locked_package.pins.iter().all(|pin| pin.source != locked_package.source) {
            let (name, source) = (name.clone(), locked_package.source.clone());
            reports.push(VersionReport { name, source, versions: None, error: None });
        }
        for pin in &locked_package.pins {
            let is_indirect = pin.source != locked_package.source;
            let base = bases.iter().find(|base| is_inside_base(&pin.source, base));
            let pin = base.and_then(|base| base.pins.first()).unwrap_or(pin);
            // Only the manifest has the credentials of a URL.
            let packages = &manifest.manifest.packages;
            let mut specs = packages.get(name).into_iter().chain(packages.values());
            let source = match specs.find(|spec| spec.format_source() == pin.source) {
                Some(spec) => resolver.build_load_request(name, spec).source,
                None => resolver.parse_pinned_source(&pin.source),
            };
            let mut query =
                Query { name, source, pin: pin.clone(), ranges: Vec::new(), is_indirect };
            if !is_indirect {
                let revs = lockfile.dependencies.values().filter_map(|edges| edges.get(name));
                query.add_requirements(
                    revs.map(String::as_str).collect(),
                    manifest.manifest.packages.contains_key(name),
                );
            }
            queries.push(query);
        }
    }
    let policy = Policy::load(&workspace.machine)?;
    let session = &FetchSession::new(&workspace.root);
    let upstream = Upstream { cache: &workspace.machine.dirs.cache, session };
    observer.handle_event(Event::Fetching { detail: "checking for newer versions".to_owned() });
    reports.extend(run_concurrently(&queries, |query| query.run(upstream, &policy)));
    let servers =
        lockfile.servers.iter().filter(|(name, _)| names.is_empty() || names.contains(name));
    let servers: Vec<_> = servers
        .filter_map(|(name, tree)| {
            Some((name, ServerPackage::parse(&tree.source)?, tree.version.as_ref()?))
        })
        .collect();
    reports.extend(run_concurrently(&servers, |(name, package, version)| {
        let result = policy
            .admit_source(&package.format_origin())
            .and_then(|()| Ok(upstream.check_server(package, version)?));
        let (name, source) = (Name::clone(name), package.to_string());
        VersionReport { name, source, error: result.clone().err(), versions: result.ok() }
    }));
    reports.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(reports)
}

/// Runs `queries` concurrently. If there are many, retries the failed queries with the lower
/// concurrency of a fetch, because an SSH server drops connections beyond its limit.
fn run_concurrently<T: Sync>(
    queries: &[T],
    run: impl Fn(&T) -> VersionReport + Sync,
) -> Vec<VersionReport> {
    let thread_count = queries.len().clamp(1, MAX_CONCURRENT_QUERIES);
    let run_all = || queries.par_iter().with_max_len(1).map(&run).collect::<Vec<_>>();
    let mut reports = match rayon::ThreadPoolBuilder::new().num_threads(thread_count).build() {
        Ok(pool) => pool.install(run_all),
        Err(_) => run_all(),
    };
    if thread_count > package::MAX_PARALLEL_FETCHES {
        let failed_queries: Vec<_> =
            queries.iter().zip(&mut reports).filter(|(_, report)| report.error.is_some()).collect();
        package::map_concurrently(failed_queries.len(), failed_queries, |(query, report)| {
            *report = run(query);
        });
    }
    reports
}

impl Query<'_> {
    /// Limits the allowed versions to `revs`, which the package's dependents require.
    fn add_requirements(&mut self, revs: Vec<&str>, is_in_manifest: bool) {
        let Source::Git { rev, .. } = &mut self.source else { return };
        let is_dependency = !is_in_manifest && !revs.is_empty();
        self.is_indirect = is_dependency;
        let Some(current_release) =
            self.pin.tag.as_ref().or(rev.as_ref()).and_then(|tag| Release::parse(tag))
        else {
            return;
        };
        let ranges = revs.iter().filter_map(|rev| Some((*rev, VersionRange::parse(rev)?)));
        let (range_texts, ranges): (Vec<_>, Vec<_>) =
            ranges.filter(|(_, range)| range.matches(&current_release)).unzip();
        self.ranges = ranges;
        // The lockfile has the tag that the dependents' ranges selected.
        if let (Some(range), true) =
            (range_texts.first(), is_dependency && !revs.contains(&&*current_release.tag))
        {
            *rev = Some((*range).to_owned());
            self.pin.source = format!("{}#{range}", Pin::strip_revision(&self.pin.source));
            (self.pin.tag, self.is_indirect) = (Some(current_release.tag), false);
        }
    }

    fn run(&self, upstream: Upstream<'_>, policy: &Policy) -> VersionReport {
        let mut result = policy
            .admit_source(Pin::strip_revision(&self.source.to_string()))
            .and_then(|()| Ok(upstream.check(&self.source, &self.pin, &self.ranges)?));
        if let (Ok(versions), true) = (&mut result, self.is_indirect) {
            versions.newest.clone_from(&versions.allowed);
        }
        let (name, source) = (self.name.clone(), self.pin.source.clone());
        VersionReport { name, source, error: result.clone().err(), versions: result.ok() }
    }
}
