//! Compares a pin with the versions that its source has now, without fetching any content.

use std::path::Path;

use diagnostics::Diagnostic;
use serde::Serialize;

use super::{
    FetchError, FetchSession, Pin, Source,
    cache::Cache,
    npm::{self, RegistryVersions, Spec},
    pin::abbreviate_commit,
    refs::RemoteRefs,
    repository::{Repository, is_commit_id},
    site,
};
use crate::{LoadError, Release, VersionRange};

/// The pinned version of a source, and those that the source has now.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Versions {
    /// The pinned tag, version or abbreviated commit.
    pub current: String,
    /// The newest version that the request allows.
    pub allowed: String,
    /// The newest version, regardless of the request.
    pub newest: String,
}

impl Versions {
    /// Returns the versions of a source that has only `current`.
    fn from_current(current: &str) -> Self {
        Self { current: current.into(), allowed: current.into(), newest: current.into() }
    }
}

/// A client that queries the versions of remote sources.
#[derive(Clone, Copy)]
pub struct Upstream<'a> {
    /// Cache directory for fetched sources.
    pub cache: &'a Path,
    /// The state in which each git remote is listed only once.
    pub session: &'a FetchSession,
}

impl Upstream<'_> {
    /// Lists the tags of the git repository `url` that name a version, highest version first. The
    /// tag of a commit that the session assumes precedes the others.
    pub fn list_releases(&self, url: &str) -> Result<Vec<Release>, LoadError> {
        let source = Source::Git { url: url.to_owned(), rev: None };
        source.check()?;
        let refs = (self.open_repository(url).list_refs(None))
            .map_err(|error| error.with_source(&source.to_string()))?;
        let mut releases = refs.list_releases();
        releases.sort_by_key(|(release, commit)| {
            let assumed_revision = self.session.find_assumed_commit(url, &release.tag);
            assumed_revision.is_none_or(|revision| revision.commit != *commit)
        });
        Ok(releases.into_iter().map(|(release, _)| release).collect())
    }

    /// Compares `pin` with `source`. A tag is allowed only if it also satisfies each of `ranges`.
    pub fn check(
        &self,
        source: &Source,
        pin: &Pin,
        ranges: &[VersionRange],
    ) -> Result<Versions, LoadError> {
        source.check()?;
        let versions = match source {
            Source::Git { url, rev } => {
                let rev = rev.as_deref().unwrap_or("HEAD");
                let refs = self.open_repository(url).list_refs(Some(rev));
                refs.and_then(|refs| compare_git(&refs, rev, pin, ranges))
            }
            Source::Npm(spec) => self.compare_npm(spec, &pin.resolved),
            Source::Site(url) => compare_site(url, pin, &Cache::new(self.cache)),
            Source::Path(_) => Ok(Versions::from_current(pin.format_revision())),
        };
        Ok(versions.map_err(|error| error.with_source(&source.to_string()))?)
    }

    /// Compares the installed version `current` of the npm package `spec` with its registry.
    pub(super) fn check_npm(&self, spec: &str, current: &str) -> Result<Versions, LoadError> {
        let versions = self.compare_npm(spec, current);
        Ok(versions.map_err(|error| error.with_source(&format!("npm:{spec}")))?)
    }

    fn open_repository(&self, url: &str) -> Repository {
        Repository::new(url, &Cache::new(self.cache), self.session)
    }

    /// Compares `resolved`, a version and an integrity, with the npm package `spec`.
    fn compare_npm(&self, spec: &str, resolved: &str) -> Result<Versions, FetchError> {
        let cache = Cache::new(self.cache);
        cache.lock_shared()?;
        let temp_dir = cache.create_temp_dir()?;
        let (current, integrity) = resolved.split_once(' ').unwrap_or((resolved, ""));
        if let Spec::Registry { name, version } = Spec::parse(spec).map_err(FetchError::Rejected)? {
            return compare_registry(&npm::list_versions(name, temp_dir.path())?, version, current);
        }
        let latest = npm::fetch(spec, None, temp_dir.path(), &temp_dir.path().join("content"))?;
        let newest = match latest.split_once(' ') {
            Some((version, _)) if version != current => version.to_owned(),
            Some((_, latest)) if latest != integrity => format!("{current} (repacked)"),
            _ => current.to_owned(),
        };
        Ok(Versions { current: current.to_owned(), allowed: newest.clone(), newest })
    }
}

fn compare_site(url: &str, pin: &Pin, cache: &Cache) -> Result<Versions, FetchError> {
    let newest = abbreviate_commit(&site::resolve_latest_revision(url, pin, cache)?).to_owned();
    Ok(Versions { current: pin.format_revision().to_owned(), allowed: newest.clone(), newest })
}

fn compare_git(
    refs: &RemoteRefs,
    rev: &str,
    pin: &Pin,
    ranges: &[VersionRange],
) -> Result<Versions, FetchError> {
    let releases = refs.list_releases();
    let format_commit = |commit: &str| match commit == pin.resolved {
        true => pin.format_revision().to_owned(),
        false => abbreviate_commit(commit).to_owned(),
    };
    let tag = pin.tag.as_deref().unwrap_or(rev.trim_start_matches("refs/tags/"));
    let is_commit = is_commit_id(rev) && refs.find_commit(rev).is_none();
    let current = (releases.iter())
        .find(|(release, commit)| release.tag == tag || (is_commit && *commit == pin.resolved))
        .map(|(release, _)| release.clone())
        .or_else(|| Release::parse(pin.tag.as_ref()?));
    let Some(current) = current else {
        let latest = refs.find_commit(if is_commit { "HEAD" } else { rev });
        let newest = latest.map(format_commit).ok_or_else(|| create_no_match_error(rev))?;
        let current = pin.format_revision().to_owned();
        let allowed = if is_commit { &current } else { &newest }.clone();
        return Ok(Versions { current, allowed, newest });
    };
    let iter_series = || releases.iter().filter(|(release, _)| release.prefix == current.prefix);
    let requested_range = pin.tag.as_ref().and_then(|_| VersionRange::from_rev(rev));
    let allowed = iter_series().find(|(release, _)| match &requested_range {
        Some(range) => ranges.iter().chain([range]).all(|range| range.matches(release)),
        None => *release == current,
    });
    let (allowed, commit) = allowed.ok_or_else(|| create_no_match_error(rev))?;
    let newest = iter_series().find(|(release, _)| release.supersedes(allowed));
    let allowed = match *allowed == current && *commit != pin.resolved {
        true => format!("{} at {}", allowed.tag, abbreviate_commit(commit)),
        false => allowed.tag.clone(),
    };
    let newest = newest.map_or_else(|| allowed.clone(), |(release, _)| release.tag.clone());
    Ok(Versions { current: current.tag, allowed, newest })
}

/// Selects as npm does: a dist-tag, or else `latest` if it is in the range, or else the highest
/// version in the range.
fn compare_registry(
    registry: &RegistryVersions,
    requested: &str,
    current: &str,
) -> Result<Versions, FetchError> {
    let parse_tag = |name: &str| Release::parse(registry.dist_tags.get(name)?);
    let allowed = parse_tag(requested).or_else(|| {
        let range = VersionRange::parse(requested)?;
        let published_releases =
            registry.versions.iter().filter_map(|version| Release::parse(version));
        let highest_release = published_releases.filter(|release| range.matches(release)).max();
        parse_tag("latest").filter(|latest| range.matches(latest)).or(highest_release)
    });
    let allowed = allowed.ok_or_else(|| create_no_match_error(requested))?;
    let newest = parse_tag("latest").filter(|latest| latest.supersedes(&allowed));
    let newest = newest.unwrap_or_else(|| allowed.clone()).tag;
    // The registry strips build metadata.
    let current = current.split('+').next().unwrap_or(current).to_owned();
    Ok(Versions { current, allowed: allowed.tag, newest })
}

fn create_no_match_error(requested: &str) -> FetchError {
    let error = Diagnostic::error(format!("no revision matches `{requested}` any more"));
    FetchError::Unavailable(error.hint("request another revision in the manifest"))
}
