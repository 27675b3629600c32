//! The branches and tags of a git remote, and the selection of a tag by a version range.

use std::collections::{BTreeMap, HashSet};

use diagnostics::{Diagnostic, join_truncated};

use crate::{Release, VersionRange};

/// Maximum number of tags listed in an error message.
const MAX_LISTED_TAGS: usize = 8;

/// The commit that a revision selects on a remote.
#[derive(Debug, Clone, PartialEq)]
pub struct Revision {
    /// The ID of the commit.
    pub commit: String,
    /// The tag that selected the commit, as for a version range.
    pub tag: Option<String>,
}

/// The commit of each ref, by its full name.
#[derive(Debug)]
pub(super) struct RemoteRefs(BTreeMap<String, String>);

impl RemoteRefs {
    /// Parses the output of `git ls-remote`, in which an annotated tag precedes its commit.
    pub(super) fn parse(listing: &str) -> Self {
        let mut refs = BTreeMap::new();
        for (id, name) in listing.lines().filter_map(|line| line.split_once('\t')) {
            refs.insert(name.trim_end_matches("^{}").to_owned(), id.to_owned());
        }
        Self(refs)
    }

    /// Returns the commit of the branch or tag `rev`, with the precedence of `git fetch`.
    pub(super) fn find_commit(&self, rev: &str) -> Option<&str> {
        let prefixes = ["", "refs/", "refs/tags/", "refs/heads/"];
        prefixes.iter().find_map(|prefix| self.0.get(&format!("{prefix}{rev}"))).map(String::as_str)
    }

    /// Lists the tags that name a version, each with its commit, highest version first. Omits a
    /// floating tag, such as `v1` at the commit of `v1.5.0`.
    pub(super) fn list_releases(&self) -> Vec<(Release, &str)> {
        let tags = self.0.iter().filter_map(|(name, commit)| {
            Some((Release::parse(name.strip_prefix("refs/tags/")?)?, commit.as_str()))
        });
        let mut releases: Vec<_> = tags.collect();
        releases.sort_by(|a, b| b.cmp(a));
        let mut floating_tags = HashSet::new();
        releases.retain(|(release, commit)| {
            let to_key = |number: String| (release.prefix.clone(), number, *commit);
            let is_floating = floating_tags.contains(&to_key(release.get_number().to_owned()));
            floating_tags.extend(release.list_abbreviations().map(to_key));
            !is_floating
        });
        releases
    }

    /// Selects the highest tag in `range` with the first of `prefixes` that has a matching tag.
    ///
    /// A branch or tag named `rev`, such as `1.x`, takes precedence over the range with the same
    /// text.
    pub(super) fn resolve_range(
        &self,
        rev: &str,
        range: &VersionRange,
        prefixes: &[String],
    ) -> Result<Revision, Diagnostic> {
        if let Some(commit) = self.find_commit(rev) {
            return Ok(Revision { commit: commit.to_owned(), tag: None });
        }
        let releases = self.list_releases();
        let selected_release = prefixes.iter().find_map(|prefix| {
            releases.iter().find(|(release, _)| release.prefix == *prefix && range.matches(release))
        });
        let Some((release, commit)) = selected_release else {
            let tags =
                join_truncated(releases.iter().map(|(release, _)| &release.tag), MAX_LISTED_TAGS);
            return Err(Diagnostic::error(format!("no tag matches `{rev}`")).hint(match releases
                .is_empty()
            {
                true => {
                    "the repository has no tag such as `v1.2.3`: use a branch or a commit".into()
                }
                false => format!("its highest versions are {tags}"),
            }));
        };
        Ok(Revision { commit: (*commit).to_owned(), tag: Some(release.tag.clone()) })
    }
}
