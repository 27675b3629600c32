//! The pin of a remote source, and its serialized forms.

use std::{iter, path::Path};

use protocol::Digest;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The resolved state of a remote source at fetch time.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Pin {
    /// The display form of the source: `URL`, `URL#REV` or `npm:SPEC`.
    pub source: String,
    /// The commit; or the version, a space and the tarball's integrity.
    pub resolved: String,
    /// Digest of the paths, executable bits and contents of the files.
    pub digest: Digest,
    /// The sorted files and directories that `digest` covers; empty for the whole source.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// The tag that a version range selected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
}

impl Pin {
    /// Returns `source` without its revision, which is the form that policies match.
    pub fn strip_revision(source: &str) -> &str {
        source.split_once('#').map_or(source, |(origin, _)| origin)
    }

    /// Returns the selected tag, the npm version or the abbreviated commit.
    pub fn format_revision(&self) -> &str {
        match (&self.tag, self.resolved.split_once(' ')) {
            (Some(tag), _) => tag,
            (None, Some((version, _))) => version,
            (None, None) => abbreviate_commit(&self.resolved),
        }
    }

    /// Returns `true` if the digest covers `file`.
    pub(super) fn covers(&self, file: &Path) -> bool {
        let is_listed = |path: &str| self.paths.binary_search_by(|item| (**item).cmp(path)).is_ok();
        self.paths.is_empty() || file.ancestors().filter_map(Path::to_str).any(is_listed)
    }
}

pub(super) fn abbreviate_commit(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

// Ledgers store a pin as three positional fields, so the second field joins `resolved`, a tab and
// `tag`, and then each of `paths` after a NUL.
impl Serialize for Pin {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return Self::serialize(self, serializer);
        }
        let tagged_revision = self.tag.as_ref().map(|tag| format!("{}\t{tag}", self.resolved));
        let resolved = tagged_revision.as_ref().unwrap_or(&self.resolved);
        let parts: Vec<_> = iter::once(resolved).chain(&self.paths).map(String::as_str).collect();
        (&self.source, parts.join("\0"), self.digest).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Pin {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return Self::deserialize(deserializer);
        }
        let (source, joined_fields, digest) =
            <(String, String, Digest)>::deserialize(deserializer)?;
        let mut parts = joined_fields.split('\0').map(str::to_owned);
        let tagged_revision = parts.next().unwrap_or_default();
        let (resolved, tag) = match tagged_revision.split_once('\t') {
            Some((commit, tag)) => (commit.to_owned(), Some(tag.to_owned())),
            None => (tagged_revision, None),
        };
        Ok(Self { source, resolved, digest, paths: parts.collect(), tag })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_form_keeps_paths_and_reads_a_pin_of_three_fields() {
        let digest = Digest::of("files");
        let stored_bytes = postcard::to_stdvec(&("url", "commit", digest)).unwrap();
        let mut pin: Pin = postcard::from_bytes(&stored_bytes).unwrap();
        assert_eq!((&*pin.resolved, pin.digest, pin.paths.len()), ("commit", digest, 0));
        pin.paths = vec!["agents".into(), "skills/a b".into()];
        pin.tag = Some("v1.2.0".into());
        assert_eq!(postcard::from_bytes::<Pin>(&postcard::to_stdvec(&pin).unwrap()).unwrap(), pin);
    }
}
