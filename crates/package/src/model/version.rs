//! Version ranges, and the git tags that name a version.

use nodejs_semver::{Range, Version};

const OPERATORS: [char; 5] = ['^', '~', '<', '>', '='];

/// A version range in npm's syntax.
#[derive(Debug, Clone)]
pub struct VersionRange(Range);

impl VersionRange {
    /// Parses `text`. Unlike npm, rejects a word that is not a comparator instead of ignoring it.
    pub fn parse(text: &str) -> Option<Self> {
        let is_comparator = |word: &str| {
            let version = word.trim_start_matches(OPERATORS).trim_start_matches('v');
            let core = version.split(['-', '+']).next().unwrap_or_default();
            let is_part = |part: &str| is_wildcard(part) || part.parse::<u64>().is_ok();
            matches!(version, "" | "-") || core.split('.').all(is_part)
        };
        let is_valid = text.contains(|c: char| c.is_ascii_digit() || "*xX".contains(c))
            && text.split("||").flat_map(str::split_whitespace).all(is_comparator);
        is_valid.then(|| Range::parse(text).ok().map(Self))?
    }

    /// Parses a git `rev` that has an operator or a wildcard. A bare `1.4` is a name, not a range.
    pub fn from_rev(rev: &str) -> Option<Self> {
        let has_range_syntax = rev.starts_with(OPERATORS)
            || rev.contains(['*', ' ', '|'])
            || rev.split('.').skip(1).any(is_wildcard);
        has_range_syntax.then(|| Self::parse(rev))?
    }

    /// Returns `true` if `release` is in the range. A pre-release matches only a range that names a
    /// pre-release.
    pub fn matches(&self, release: &Release) -> bool {
        self.0.satisfies(&release.version)
    }
}

fn is_wildcard(part: &str) -> bool {
    matches!(part, "x" | "X" | "*")
}

/// A tag or version string that names a version. Releases are ordered by version.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    version: Version,
    /// The text that was parsed.
    pub tag: String,
    /// The package name that precedes the version, or an empty string.
    pub prefix: String,
}

impl Release {
    /// Parses `VERSION`, `vVERSION`, `NAME--vVERSION`, `NAME-vVERSION`, `NAME/vVERSION` or `NAME@VERSION`.
    pub fn parse(tag: &str) -> Option<Self> {
        let prefixed_versions = ["--v", "-v", "/v", "@"].into_iter().flat_map(|separator| {
            let split_at_separator =
                move |(index, _)| (&tag[..index], &tag[index + separator.len()..]);
            tag.match_indices(separator).map(split_at_separator)
        });
        // A bare number, such as a year, is not a version.
        let unprefixed_version = tag.strip_prefix('v').or(tag.contains('.').then_some(tag));
        unprefixed_version
            .map(|version| ("", version))
            .into_iter()
            .chain(prefixed_versions)
            .find_map(|(prefix, text)| {
                Some(Self { version: parse_version(text)?, tag: tag.into(), prefix: prefix.into() })
            })
    }

    /// Returns `true` if the version is higher than that of `other`, and is not a pre-release
    /// unless `other` is also a pre-release.
    pub(crate) fn supersedes(&self, other: &Self) -> bool {
        self.version > other.version && (!self.is_prerelease() || other.is_prerelease())
    }

    /// Returns the version as the tag spells it, such as `1.5` for `kit-v1.5`.
    pub(crate) fn get_number(&self) -> &str {
        self.tag[self.prefix.len()..].trim_start_matches(['-', '/', '@', 'v'])
    }

    /// Lists the shorter forms of the version, such as `1` and `1.5` for `v1.5.0`.
    pub(crate) fn list_abbreviations(&self) -> impl Iterator<Item = String> {
        let number = self.get_number().split(['-', '+']).next().unwrap_or_default();
        number.match_indices('.').map(|(index, _)| number[..index].to_owned())
    }

    /// Returns `true` for a version such as `2.0.0-rc.1`.
    pub(crate) fn is_prerelease(&self) -> bool {
        self.version.is_prerelease()
    }
}

/// Parses a semantic version, in which a missing minor or patch number is zero.
fn parse_version(text: &str) -> Option<Version> {
    let (core, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers: Vec<u64> = core.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let padding = ".0".repeat(3usize.checked_sub(numbers.len())?);
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-+.".contains(c);
    suffix
        .chars()
        .all(is_allowed)
        .then(|| Version::parse([core, &padding, suffix].concat()).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rev_is_a_range_only_with_an_operator_or_a_wildcard() {
        for rev in ["^1", "~1.4", ">=2.0 <3", ">= 2", "=2.1.0", "1.5.x", "*", "^1 || ^2", "1 - 2"] {
            assert!(VersionRange::from_rev(rev).is_some(), "{rev}");
        }
        for rev in ["main", "1.4", "v1.2.3", "x", "release/1.x", "^", "^one", "^1 foo", "HEAD~1"] {
            assert!(VersionRange::from_rev(rev).is_none(), "{rev}");
        }
    }

    #[test]
    fn tag_is_split_into_prefix_and_version() {
        let cases = [
            ("v1.2.3", Some(("", "1.2.3"))),
            ("1.2", Some(("", "1.2.0"))),
            ("v2", Some(("", "2.0.0"))),
            ("v2.0.0-rc.1", Some(("", "2.0.0-rc.1"))),
            ("secrets-vault--v2.1.0", Some(("secrets-vault", "2.1.0"))),
            ("vue-vite-v1.0.0", Some(("vue-vite", "1.0.0"))),
            ("@org/kit@3.0.1", Some(("@org/kit", "3.0.1"))),
            ("2024", None),
            ("v1.2.3.4", None),
            ("nightly", None),
        ];
        for (tag, expected) in cases {
            let actual =
                Release::parse(tag).map(|release| (release.prefix, release.version.to_string()));
            assert_eq!(actual, expected.map(|(prefix, version)| (prefix.into(), version.into())));
        }
    }
}
