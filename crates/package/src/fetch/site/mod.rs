//! Fetches the skills of a site with a `.well-known` index into a directory `skills`, and pins them.
//!
//! A site has no history, so a pin covers only the selected skills: its `paths` are their
//! directories, preceded by `skills` itself if the selection was the whole site.

mod http;
mod index;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use diagnostics::{Diagnostic, find_similar_name, join_truncated};
use protocol::Digest;
use rayon::prelude::*;
use url::Url;

pub(crate) use self::index::SiteIndex;
use super::{
    FetchError, Pin, Source,
    cache::{self, Cache},
    create_mismatch_error,
    fetcher::with_fetch_pool,
    git::redact_url,
    unpack::create_rejection_error,
};
use crate::tree::limits::Quota;

/// The prefix of a site in its display form.
pub(super) const PREFIX: &str = "site:";
pub(super) const WELL_KNOWN: &str = ".well-known";
const SKILLS_DIRECTORY: &str = "skills";

/// Maximum number of skills listed in an error message.
const MAX_LISTED_SKILLS: usize = 100;

/// Returns the base URL of the site for `url`, which may name its index.
pub(super) fn to_source(url: &str) -> Source {
    let base = url.split_once(&format!("/{WELL_KNOWN}")).map_or(url, |(base, _)| base);
    Source::Site(base.trim_end_matches('/').to_owned())
}

/// Downloads the file at `url`, which has the size limit of an index.
pub(crate) fn download_file(url: &str) -> Result<Vec<u8>, FetchError> {
    const MAX_LEN: u64 = 4 << 20;
    let create_error = |cause| create_rejection_error(format!("`{}` {cause}", redact_url(url)));
    let mut parsed_url = Url::parse(url).map_err(|_| create_error("is not a URL"))?;
    let body = http::HttpClient::new()?.get(&mut parsed_url, MAX_LEN)?;
    body.ok_or_else(|| create_error("does not exist, or needs a token"))
}

/// Returns the host of `url`, from which its package is named.
pub(super) fn get_host_name(url: &str) -> String {
    let url = Url::parse(url).ok();
    let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
    host.strip_prefix("www.").unwrap_or(host).to_owned()
}

/// Rejects a `url` that is not a plain HTTP URL.
pub(super) fn validate_url(url: &str) -> Result<(), Diagnostic> {
    let is_valid = |parsed_url: Url| {
        matches!(parsed_url.scheme(), "https" | "http")
            && redact_url(url) == url
            && !url.contains('#')
    };
    if Url::parse(url).is_ok_and(is_valid) {
        return Ok(());
    }
    Err(Diagnostic::error(format!("`{}` is not the address of a site", redact_url(url)))
        .hint("use `https://HOST` or `https://HOST/PATH`, without credentials or a query"))
}

/// A request for some skills of a site.
pub(super) struct SiteRequest<'a> {
    pub(super) url: &'a str,
    /// The selectors of the package.
    pub(super) only: &'a [String],
    /// The lockfile's pin.
    pub(super) locked: Option<&'a Pin>,
    /// `true` if the skills may differ from `locked`.
    pub(super) update: bool,
    pub(super) cache: &'a Cache,
}

impl SiteRequest<'_> {
    /// Returns the pin and its directory, if the directory is cached and has every selected skill.
    pub(super) fn open_cached_site(&self) -> Option<(Pin, PathBuf)> {
        let pin = self.get_enforced_pin().filter(|pin| self.is_covered_by(pin))?;
        Some((pin.clone(), self.cache.get(pin)?))
    }

    /// Downloads the selected skills, unless their digests are those of the cached pin.
    pub(super) fn download_selection(&self) -> Result<(Pin, PathBuf), FetchError> {
        let index = SiteIndex::fetch(self.url)?;
        let enforced_pin = self.get_enforced_pin();
        let pinned_names: BTreeSet<_> =
            enforced_pin.into_iter().flat_map(list_pinned_names).collect();
        let sufficient_pin = enforced_pin.filter(|pin| self.is_covered_by(pin));
        let names = match sufficient_pin {
            Some(_) => pinned_names.clone(),
            None => &self.select_names(&index)? | &pinned_names,
        };
        let paths: Vec<_> =
            (self.selects_whole_site().then(|| SKILLS_DIRECTORY.to_owned()).into_iter())
                .chain(names.iter().map(|name| format!("{SKILLS_DIRECTORY}/{name}")))
                .collect();
        let resolved = hash_entries(&index, &names);
        if let Some(pin) = self.locked
            && (Some(&pin.resolved), &pin.paths) == (resolved.as_ref(), &paths)
            && let Some(root) = self.cache.get(pin)
        {
            return Ok((pin.clone(), root));
        }

        let (temp_dir, quota) = (self.cache.create_temp_dir()?, Quota::default());
        let content_dir = temp_dir.path().join("content");
        fs::create_dir_all(content_dir.join(SKILLS_DIRECTORY))?;
        download_skills(&index, &pinned_names, &content_dir, &quota)?;
        if let Some(pin) = enforced_pin
            && cache::hash_tree(&content_dir)? != pin.digest
        {
            return Err(create_mismatch_error(
                "its skills have changed since they were locked".into(),
            ));
        }
        download_skills(&index, &(&names - &pinned_names), &content_dir, &quota)?;
        let pin = match sufficient_pin {
            Some(pin) => pin.clone(),
            None => {
                let digest = cache::hash_tree(&content_dir)?;
                let resolved = resolved.unwrap_or_else(|| digest.to_hex());
                Pin { source: format!("{PREFIX}{}", self.url), resolved, digest, paths, tag: None }
            }
        };
        let root = self.cache.put(&pin, &content_dir)?;
        Ok((pin, root))
    }

    fn get_enforced_pin(&self) -> Option<&Pin> {
        self.locked.filter(|_| !self.update)
    }

    fn selects_whole_site(&self) -> bool {
        self.only.is_empty() || self.only.iter().any(|selector| selector == "*")
    }

    fn list_requested_names(&self) -> impl Iterator<Item = &str> {
        self.only.iter().map(|selector| selector.strip_prefix("skill:").unwrap_or(selector))
    }

    fn is_covered_by(&self, pin: &Pin) -> bool {
        if self.selects_whole_site() {
            return pins_whole_site(pin);
        }
        let pinned_names: BTreeSet<_> = list_pinned_names(pin).collect();
        self.list_requested_names().all(|name| pinned_names.contains(name))
    }

    fn select_names<'a>(&'a self, index: &'a SiteIndex) -> Result<BTreeSet<&'a str>, FetchError> {
        let iter_published_names = || index.skills.keys().map(String::as_str);
        if index.skills.is_empty() {
            return Err(create_rejection_error("its index lists no skill".into()));
        }
        if self.selects_whole_site() {
            return Ok(iter_published_names().collect());
        }
        match self.list_requested_names().find(|name| !index.skills.contains_key(*name)) {
            None => Ok(self.list_requested_names().collect()),
            Some(name) => {
                let hint = match find_similar_name(name, iter_published_names()) {
                    Some(similar) => format!("did you mean `{similar}`?"),
                    None => {
                        format!(
                            "it has {}",
                            join_truncated(iter_published_names(), MAX_LISTED_SKILLS)
                        )
                    }
                };
                let error = Diagnostic::error(format!("its index has no skill `{name}`"));
                Err(FetchError::Rejected(error.hint(hint)))
            }
        }
    }
}

fn pins_whole_site(pin: &Pin) -> bool {
    pin.paths.first().is_some_and(|path| path == SKILLS_DIRECTORY)
}

/// Returns the revision that an update of `pin`, a pin of the site `url`, would resolve to.
pub(super) fn resolve_latest_revision(
    url: &str,
    pin: &Pin,
    cache: &Cache,
) -> Result<String, FetchError> {
    let is_whole = pins_whole_site(pin);
    let only: Vec<_> = list_pinned_names(pin).filter(|_| !is_whole).map(str::to_owned).collect();
    let request = SiteRequest { url, only: &only, locked: Some(pin), update: true, cache };
    let index = SiteIndex::fetch(url)?;
    match hash_entries(&index, &request.select_names(&index)?) {
        Some(resolved) => Ok(resolved),
        // An index without digests is compared by its files.
        None => cache
            .lock_shared()
            .map_err(Into::into)
            .and_then(|()| Ok(request.download_selection()?.0.resolved)),
    }
}

fn list_pinned_names(pin: &Pin) -> impl Iterator<Item = &str> {
    pin.paths.iter().filter_map(|path| path.strip_prefix(SKILLS_DIRECTORY)?.strip_prefix('/'))
}

/// Hashes the digests that `index` has for `names`. Returns `None` if a digest is missing.
fn hash_entries(index: &SiteIndex, names: &BTreeSet<&str>) -> Option<String> {
    let to_line =
        |name: &&str| Some(format!("{name} {}\n", index.skills.get(*name)?.digest.as_ref()?));
    let lines: Option<String> = names.iter().map(to_line).collect();
    Some(Digest::of(lines?).to_hex())
}

fn download_skills(
    index: &SiteIndex,
    names: &BTreeSet<&str>,
    content_dir: &Path,
    quota: &Quota,
) -> Result<(), FetchError> {
    let download_skill = |name: &&str| {
        let skill = (index.skills.get(*name)).ok_or_else(|| {
            create_mismatch_error(format!("it no longer has the locked skill `{name}`"))
        })?;
        (index.download_skill(skill, &content_dir.join(SKILLS_DIRECTORY).join(name), quota))
            .map_err(|error| error.with_prefix(&format!("skill `{name}`")))
    };
    with_fetch_pool(names.len(), || names.par_iter().try_for_each(download_skill))
}
