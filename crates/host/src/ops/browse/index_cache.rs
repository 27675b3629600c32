//! Caches the index of each source, so that a search reads one file per source.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use diagnostics::{Diagnostic, Result};
use package::{Loader, Pin, Request, Source, SourceIndex};
use protocol::Digest;
use providerctl_fs::durable;
use serde::{Deserialize, Serialize};
use workspace::{Observer, Stored};

use super::SourceBrowser;

const INDEX_DIRECTORY: &str = "indexes-v1";

/// The age at which the index of a remote source without a pin is fetched again.
pub(super) const MAX_INDEX_AGE: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Serialize, Deserialize)]
struct CachedIndex {
    /// The pinned commit or version that was indexed, if any.
    resolved: Option<String>,
    created: SystemTime,
    index: SourceIndex,
}

impl Stored for CachedIndex {
    // Another release may read the same files differently.
    const HEADER: &str = concat!("providerctl source-index ", env!("CARGO_PKG_VERSION"), "\n");
}

impl SourceBrowser<'_> {
    /// Indexes the source of `request` at its pin in `pins`, or else at its latest revision.
    pub fn index_source(
        &self,
        request: &Request,
        pins: &[Pin],
        observer: &dyn Observer,
    ) -> Result<SourceIndex> {
        self.check_local_source(&request.source)?;
        let index = self.with_loader(observer, |loader| loader.index(request, pins))?;
        let resolved = find_pinned_version(&request.source, pins).map(str::to_owned);
        let cached_index = CachedIndex { resolved, created: SystemTime::now(), index };
        if !cached_index.index.is_partial {
            // A write error is ignored, since it only causes a later cache miss.
            let path = self.get_index_path(request);
            _ = durable::create_dirs(path.parent().unwrap_or(&path))
                .and_then(|()| durable::replace_unsynced(&path, &cached_index.encode()?));
        }
        Ok(cached_index.index)
    }

    /// Returns the cached index of `request` if it is current, or else a new index. If the source
    /// is unreachable, returns an index of its cached content, with a warning.
    pub(super) fn load_index(
        &self,
        request: &Request,
        pins: &[Pin],
        max_age: Duration,
        observer: &dyn Observer,
    ) -> (Option<SourceIndex>, Option<Diagnostic>) {
        let source = &request.source;
        let admission = match source {
            Source::Path(_) => self.check_local_source(source),
            _ => self
                .policy
                .check_source(Pin::strip_revision(&source.to_string()))
                .map_err(Into::into),
        };
        if let Err(error) = admission {
            return (None, to_warning(error, "it is not searched"));
        }
        let bytes = durable::read_file(&self.get_index_path(request)).ok().flatten();
        let cached_index = bytes.and_then(|bytes| CachedIndex::decode(&bytes));
        let is_current =
            |cached_index: &CachedIndex| match (source, find_pinned_version(source, pins)) {
                (Source::Path(_), _) => cached_index.index.is_fresh(),
                (_, Some(resolved)) => cached_index.resolved.as_deref() == Some(resolved),
                (_, None) => {
                    self.offline || cached_index.created.elapsed().is_ok_and(|age| age < max_age)
                }
            };
        if cached_index.as_ref().is_some_and(is_current) {
            return (cached_index.map(|cached_index| cached_index.index), None);
        }
        let error = match self.index_source(request, pins, observer) {
            Ok(index) if index.is_partial => {
                let warning = Diagnostic::warning(format!("only part of `{source}` is cached"));
                return (Some(index), Some(warning.hint("search it once without `--offline`")));
            }
            Ok(index) => return (Some(index), None),
            Err(error) => error,
        };
        let fallback = cached_index
            .filter(|_| !matches!(source, Source::Path(_)))
            .map(|cached_index| cached_index.index);
        let fallback = fallback.or_else(|| {
            self.with_loader(observer, |loader| {
                Loader { offline: true, ..*loader }.index(request, pins)
            })
            .ok()
        });
        let hint =
            if fallback.is_some() { "its cached part is searched" } else { "it is not searched" };
        (fallback, to_warning(error, hint))
    }

    pub(super) fn get_index_path(&self, request: &Request) -> PathBuf {
        // The display form is the same for a directory and for the repository in it.
        let key = Digest::of(format!("{:?}", (&request.source, &request.subdir)));
        self.workspace.machine.dirs.cache.join(INDEX_DIRECTORY).join(&key.to_hex()[..32])
    }
}

/// Returns the pinned version of `source`. The pin of a site covers only the selected skills.
fn find_pinned_version<'a>(source: &Source, pins: &'a [Pin]) -> Option<&'a str> {
    let name = source.to_string();
    let pin = pins.iter().find(|pin| pin.source == name && !matches!(source, Source::Site(_)));
    pin.map(|pin| pin.resolved.as_str())
}

fn to_warning(error: diagnostics::Error, hint: &str) -> Option<Diagnostic> {
    let problem = error.problems.into_iter().next()?;
    Some(Diagnostic { hints: vec![hint.to_owned()], ..problem.into_warning() })
}
