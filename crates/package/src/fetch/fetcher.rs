//! Opens the remote sources of one load, and pins them.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use diagnostics::{Diagnostic, lock};
use protocol::Digest;
use rayon::prelude::*;

use super::{
    CommitHistory, FetchError, FetchSession, Pin, Source,
    cache::{self, Cache},
    checkout::Checkout,
    create_mismatch_error, npm,
    refs::Revision,
    repository::Repository,
    site::SiteRequest,
    unpack::create_rejection_error,
};
use crate::{
    VersionRange,
    tree::sparse::{Accesses, SparseTree},
};

/// Maximum number of concurrent fetches. Fetching is network-bound, so this may exceed the CPU
/// count.
pub const MAX_PARALLEL_FETCHES: usize = 8;

const DEFAULT_REV: &str = "HEAD";

/// The settings and callbacks of a [`Fetcher`], as [`crate::Loader`] describes them.
pub(crate) struct FetchOptions<'a> {
    pub(crate) cache_directory: &'a Path,
    pub(crate) offline: bool,
    pub(crate) update: bool,
    pub(crate) session: FetchSession,
    /// The selectors of the package, which select the skills to fetch from a site.
    pub(crate) only: &'a [String],
    /// The prefixes of the tags that a version range selects from, in order of precedence.
    pub(crate) tag_prefixes: Vec<String>,
    pub(crate) admit_source: &'a (dyn Fn(&str) -> Result<(), Diagnostic> + Sync),
    pub(crate) progress: &'a (dyn Fn(&str) + Sync),
}

/// The directory of a source in the cache.
pub(crate) struct FetchedSource {
    pub(crate) root: PathBuf,
    /// Present if the directory has only the files that have been needed.
    pub(crate) sparse: Option<Arc<SparseTree>>,
}

impl From<PathBuf> for FetchedSource {
    fn from(root: PathBuf) -> Self {
        Self { root, sparse: None }
    }
}

/// A source that a load has opened.
enum OpenSource {
    Whole(Pin, PathBuf),
    Sparse(Box<Checkout>),
}

/// The fetcher for the remote sources of one load, which may read its package several times.
pub(crate) struct Fetcher<'a> {
    options: FetchOptions<'a>,
    cache: Cache,
    locked_pins: &'a [Pin],
    /// The source that the user requested.
    pub(crate) root_source: &'a Source,
    opened_sources: Mutex<BTreeMap<String, Result<Arc<OpenSource>, FetchError>>>,
    /// The sources whose fetch has been reported as progress.
    reported_sources: Mutex<BTreeSet<String>>,
    /// The sources that the current read pass has requested.
    used_sources: Mutex<BTreeMap<String, Arc<OpenSource>>>,
}

/// The sources and files that a complete read pass has used, sorted by source.
pub(crate) struct Usage(Vec<(String, Arc<OpenSource>, Accesses)>);

impl<'a> Fetcher<'a> {
    pub(crate) fn new(
        options: FetchOptions<'a>,
        locked_pins: &'a [Pin],
        root_source: &'a Source,
    ) -> Self {
        let (cache, (opened_sources, reported_sources, used_sources)) =
            (Cache::new(options.cache_directory), Default::default());
        Self {
            options,
            cache,
            locked_pins,
            root_source,
            opened_sources,
            reported_sources,
            used_sources,
        }
    }

    /// Returns the lockfile's pin for `source`, unless the source is being updated.
    pub(crate) fn find_pin(&self, source: &Source) -> Option<&Pin> {
        self.find_locked_pin(&source.to_string()).filter(|_| !self.options.update)
    }

    /// Returns `true` if `pins` pin only the root source, a git source, at its latest commit.
    pub(crate) fn is_latest(&self, pins: &[Pin]) -> Result<bool, FetchError> {
        let (Source::Git { url, rev }, [pin], false) =
            (self.root_source, pins, self.options.offline)
        else {
            return Ok(false);
        };
        self.root_source.check().map_err(FetchError::Rejected)?;
        self.report_progress(&pin.source);
        self.cache.lock_shared()?;
        let repository = Repository::new(url, &self.cache, &self.options.session);
        let latest = (self.resolve_latest_revision(
            &repository,
            rev.as_deref().unwrap_or(DEFAULT_REV),
            true,
        ))
        .map_err(|error| error.with_source(&pin.source))?;
        Ok(latest.commit == pin.resolved && latest.tag == pin.tag)
    }

    /// Returns the commit and tag that `rev` selects on the remote.
    fn resolve_latest_revision(
        &self,
        repository: &Repository,
        rev: &str,
        is_likely_cached: bool,
    ) -> Result<Revision, FetchError> {
        let Some(range) = VersionRange::from_rev(rev) else {
            return Ok(Revision {
                commit: repository.resolve_latest_revision(rev, is_likely_cached)?,
                tag: None,
            });
        };
        (repository.list_refs(None)?.resolve_range(rev, &range, &self.options.tag_prefixes))
            .map_err(FetchError::Unavailable)
    }

    /// Opens `source` in the cache, at its pinned revision or else its latest revision.
    pub(crate) fn fetch(&self, source: &Source) -> Result<FetchedSource, FetchError> {
        source.check().map_err(FetchError::Rejected)?;
        let name = source.to_string();
        if source.is_local() && !self.root_source.is_local() {
            let message = format!("a remote source may not refer to `{name}`, on this machine");
            return Err(create_rejection_error(message));
        }
        (self.options.admit_source)(Pin::strip_revision(&name)).map_err(FetchError::Rejected)?;
        let opened_source = lock(&self.opened_sources).get(&name).cloned();
        let result = opened_source.unwrap_or_else(|| {
            let result = self.open_source(source, &name).map_err(|error| error.with_source(&name));
            lock(&self.opened_sources).entry(name.clone()).or_insert(result.map(Arc::new)).clone()
        })?;
        lock(&self.used_sources).insert(name, result.clone());
        Ok(match &*result {
            OpenSource::Whole(_, root) => root.clone().into(),
            OpenSource::Sparse(checkout) => FetchedSource {
                root: checkout.tree.root().to_owned(),
                sparse: Some(checkout.tree.clone()),
            },
        })
    }

    /// Fetches the recent commits of the root source, a git source, without their files.
    pub(crate) fn fetch_history(&self) -> Result<CommitHistory, FetchError> {
        let (source, name) = (self.root_source, self.root_source.to_string());
        let (Source::Git { url, rev }, false) = (source, self.options.offline) else {
            return Err(FetchError::Offline(name));
        };
        source
            .check()
            .and_then(|()| (self.options.admit_source)(Pin::strip_revision(&name)))
            .map_err(FetchError::Rejected)?;
        self.report_progress(&name);
        self.cache.lock_shared()?;
        let (repository, rev) =
            (Repository::new(url, &self.cache, &self.options.session), rev.as_deref());
        let log = (self.resolve_latest_revision(&repository, rev.unwrap_or(DEFAULT_REV), false))
            .and_then(|latest| repository.read_log(&latest.commit));
        Ok(CommitHistory::parse(&log.map_err(|error| error.with_source(&name))?))
    }

    /// Returns `true` if the current read pass has requested a file that is not fetched yet.
    pub(crate) fn has_missing_files(&self) -> bool {
        lock(&self.used_sources).values().any(
            |source| matches!(&**source, OpenSource::Sparse(checkout) if checkout.tree.has_missing_files()),
        )
    }

    /// Ends a read pass over the package. If files were missing, fetches them and returns `None`.
    pub(crate) fn finish_reading(&self) -> Result<Option<Usage>, FetchError> {
        let take_accesses = |(name, source): (String, Arc<OpenSource>)| {
            let accesses = match &*source {
                OpenSource::Whole(..) => Accesses::default(),
                OpenSource::Sparse(checkout) => checkout.tree.take_accesses(),
            };
            (name, source, accesses)
        };
        let used_sources = mem::take(&mut *lock(&self.used_sources));
        let (complete_sources, incomplete_sources): (Vec<_>, Vec<_>) = used_sources
            .into_iter()
            .map(take_accesses)
            .partition(|(.., accesses)| accesses.missing.is_empty());
        let results = map_concurrently(
            incomplete_sources.len(),
            &incomplete_sources,
            |(name, source, accesses)| {
                let OpenSource::Sparse(checkout) = &**source else { return Ok(()) };
                self.report_progress(name);
                checkout.fetch_missing_files(accesses).map_err(|error| error.with_source(name))
            },
        );
        results.into_iter().collect::<Result<(), _>>()?;
        Ok(incomplete_sources.is_empty().then_some(Usage(complete_sources)))
    }

    fn find_locked_pin(&self, name: &str) -> Option<&'a Pin> {
        self.locked_pins.iter().find(|pin| pin.source == name)
    }

    fn report_progress(&self, name: &str) {
        if !self.options.offline && lock(&self.reported_sources).insert(name.to_owned()) {
            (self.options.progress)(&format!("fetching {name}"));
        }
    }

    fn open_source(&self, source: &Source, name: &str) -> Result<OpenSource, FetchError> {
        let enforced_pin = self.find_pin(source);
        if self.options.offline && (enforced_pin.is_none() || !self.cache.dir.exists()) {
            return Err(FetchError::Offline(name.to_owned()));
        }
        self.cache.lock_shared()?;
        if let Source::Site(url) = source {
            return self.open_site(url, name);
        }
        if let Some(whole_source) = enforced_pin.and_then(|pin| self.open_whole_source(pin)) {
            return Ok(whole_source);
        }
        if enforced_pin
            .is_none_or(|pin| !self.cache.get_checkout_path(name, &pin.resolved).exists())
        {
            self.report_progress(name);
        }
        match source {
            Source::Git { url, rev } => {
                self.open_git(url, rev.as_deref().unwrap_or(DEFAULT_REV), name)
            }
            Source::Npm(_) if self.options.offline => Err(FetchError::Offline(name.to_owned())),
            Source::Npm(spec) => self.download_npm(spec, name, enforced_pin),
            Source::Path(_) | Source::Site(_) => {
                Err(create_rejection_error(format!("`{name}` is not a git or npm source")))
            }
        }
    }

    /// Opens a cached npm package, or a commit that version 0.1.0 has cached.
    fn open_whole_source(&self, pin: &Pin) -> Option<OpenSource> {
        Some(OpenSource::Whole(pin.clone(), self.cache.get(pin)?))
    }

    fn open_git(&self, url: &str, rev: &str, name: &str) -> Result<OpenSource, FetchError> {
        let FetchOptions { offline, update, ref session, .. } = self.options;
        let repository = Repository::new(url, &self.cache, session);
        let locked_pin = self.find_locked_pin(name);
        let Revision { commit, tag } = match locked_pin.filter(|_| !update) {
            Some(pin) => Revision { commit: pin.resolved.clone(), tag: pin.tag.clone() },
            None if let Some(Revision { commit, tag }) =
                session.find_assumed_commit(url, rev).cloned() =>
            {
                Revision { commit, tag: tag.filter(|_| VersionRange::from_rev(rev).is_some()) }
            }
            None => self.resolve_latest_revision(&repository, rev, locked_pin.is_some())?,
        };
        let locked_pin = locked_pin.filter(|pin| pin.resolved == commit);
        if let Some(whole_source) =
            locked_pin.filter(|_| update).and_then(|pin| self.open_whole_source(pin))
        {
            return Ok(whole_source);
        }
        let fetched_rev = (!offline).then_some(rev);
        let mut checkout = Checkout::open(repository, &self.cache, name, &commit, fetched_rev)?;
        checkout.tag = tag;
        if let Some(pin) = locked_pin {
            if checkout.tree.hash_paths(&pin.paths).is_err() {
                self.report_progress(name);
            }
            let digest = checkout.verify_pin(pin)?;
            check_digest(digest, Some(pin).filter(|_| !update))?;
        }
        Ok(OpenSource::Sparse(Box::new(checkout)))
    }

    fn open_site(&self, url: &str, name: &str) -> Result<OpenSource, FetchError> {
        let FetchOptions { only, update, offline, .. } = self.options;
        let locked = self.find_locked_pin(name);
        let request = SiteRequest { url, only, locked, update, cache: &self.cache };
        let (pin, root) = match request.open_cached_site() {
            Some(cached) => cached,
            None if offline => return Err(FetchError::Offline(name.to_owned())),
            None => {
                self.report_progress(name);
                request.download_selection()?
            }
        };
        Ok(OpenSource::Whole(pin, root))
    }

    fn download_npm(
        &self,
        spec: &str,
        name: &str,
        enforced_pin: Option<&Pin>,
    ) -> Result<OpenSource, FetchError> {
        let temp_dir = self.cache.create_temp_dir()?;
        let content = temp_dir.path().join("content");
        let version = enforced_pin.map(|pin| pin.resolved.as_str());
        let resolved = npm::fetch(spec, version, temp_dir.path(), &content)?;
        let digest = cache::hash_tree(&content)?;
        check_digest(digest, enforced_pin)?;
        let pin = Pin { source: name.to_owned(), resolved, digest, paths: Vec::new(), tag: None };
        let root = self.cache.put(&pin, &content)?;
        Ok(OpenSource::Whole(pin, root))
    }
}

impl Usage {
    /// Returns the sorted pins of the sources.
    pub(crate) fn build_pins(&self) -> Result<Vec<Pin>, FetchError> {
        let build_pin = |source: &OpenSource, used: &BTreeSet<_>| match source {
            OpenSource::Whole(pin, _) => Ok(pin.clone()),
            OpenSource::Sparse(checkout) => checkout.build_pin(used),
        };
        (self.0.iter())
            .map(|(name, source, accesses)| {
                build_pin(source, &accesses.used).map_err(|error| error.with_source(name))
            })
            .collect()
    }
}

/// Calls `load` on each of `items` concurrently. `fetch_count` of the calls may wait for the network.
pub fn map_concurrently<T, R: Send>(
    fetch_count: usize,
    items: impl IntoParallelIterator<Item = T, Iter: IndexedParallelIterator> + Send,
    load: impl Fn(T) -> R + Sync + Send,
) -> Vec<R> {
    with_fetch_pool(fetch_count, || items.into_par_iter().with_max_len(1).map(load).collect())
}

/// Runs `task` in a thread pool large enough to run its `fetch_count` fetches concurrently.
pub(super) fn with_fetch_pool<R: Send>(fetch_count: usize, task: impl FnOnce() -> R + Send) -> R {
    let pool = (fetch_count > 1)
        .then(|| rayon::ThreadPoolBuilder::new().num_threads(MAX_PARALLEL_FETCHES).build());
    match pool {
        Some(Ok(pool)) => pool.install(task),
        _ => task(),
    }
}

fn check_digest(digest: Digest, enforced_pin: Option<&Pin>) -> Result<(), FetchError> {
    match enforced_pin.filter(|pin| pin.digest != digest) {
        Some(pin) => Err(create_mismatch_error(format!(
            "its files have the digest {digest}, but the lockfile has {}",
            pin.digest
        ))),
        None => Ok(()),
    }
}
