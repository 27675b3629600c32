//! Parses a source argument in any supported notation. Parsing starts no process and uses no
//! network.

use std::path::Path;

use diagnostics::Diagnostic;
use percent_encoding::percent_decode_str;
use protocol::RelPath;

use super::{Source, git, npm, site};

const GITHUB_HOST: &str = "github.com";

/// The index site of the `skills` command, whose paths `OWNER/REPO[/SKILL]` refer to GitHub.
const SKILLS_INDEX_HOST: &str = "skills.sh";

/// The hosts on which a repository is exactly `owner/repo`, so that further segments are a path.
const FLAT_HOSTS: [&str; 3] = [GITHUB_HOST, "bitbucket.org", "codeberg.org"];

/// A source with the path and the name that its text selects.
#[derive(Debug, Clone, PartialEq)]
pub struct SourceSpec {
    /// The source.
    pub source: Source,
    /// The package's directory or file in the source.
    pub subdir: Option<RelPath>,
    /// The text after `@`: a component or entry if one of them has that name, or else a revision.
    pub name: Option<String>,
    pub(crate) ambiguity: Option<Ambiguity>,
}

/// An ambiguity in a source that only a request to its server can resolve.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Ambiguity {
    /// The leading segments of `subdir` may be the rest of a branch name with slashes.
    RevisionEnd,
    /// The URL may be that of a site instead of a repository.
    Site,
}

impl From<Source> for SourceSpec {
    fn from(source: Source) -> Self {
        Self { source, subdir: None, name: None, ambiguity: None }
    }
}

impl SourceSpec {
    /// Parses `text`, in which a relative path starts at `base_directory`.
    ///
    /// `text` is anything that [`Source::parse`] accepts, `[HOST/]owner/repo[/PATH]`, the URL of a
    /// page of a repository, or the address of a site. `@NAME` and then `#REV` may follow.
    pub fn parse(text: &str, base_directory: &Path) -> Result<Self, Diagnostic> {
        let text = text.trim();
        if text.is_empty() || text.starts_with("npm:") || base_directory.join(text).exists() {
            return Source::parse(text, base_directory).map(Self::from);
        }
        let normalized_text = text.replace('\\', "/");
        if base_directory.join(&normalized_text).exists() {
            return Source::parse(&normalized_text, base_directory).map(Self::from);
        }
        let (address, rev) = split_at_char(text, '#');
        let spec = match parse_local_spec(address, base_directory)? {
            Some(spec) => spec.with_rev(rev)?,
            None => parse_remote_spec(address, rev, base_directory)?,
        };
        if spec.name.as_deref() == Some("") {
            return Err(Diagnostic::error(format!("`{}@` lacks a name", spec.source))
                .hint("write a component, an entry or a revision after `@`"));
        }
        spec.source.check().map(|()| spec)
    }

    /// Returns the source and its subdirectory without contacting the server: `@NAME` is a
    /// revision, and the revision in the URL of a page has no slash.
    pub fn into_location(self) -> (Source, Option<RelPath>) {
        let source_with_rev = self.name.and_then(|name| self.source.with_rev(&name));
        (source_with_rev.unwrap_or(self.source), self.subdir)
    }

    /// Sets the revision to `rev`, unless it is `None`. A local path becomes a git source.
    pub fn with_rev(self, rev: Option<&str>) -> Result<Self, Diagnostic> {
        let Some(rev) = rev else { return Ok(self) };
        let source = self.source.with_rev(rev).ok_or_else(|| {
            let error = Diagnostic::error(format!("the revision `{rev}` requires a git source"));
            match self.source {
                Source::Npm(_) => error.hint("write the version as `npm:NAME@VERSION`"),
                _ => error,
            }
        })?;
        Ok(Self { source, ambiguity: None, ..self })
    }

    /// Appends `path` to the subdirectory.
    pub fn with_subdir(self, path: &str) -> Result<Self, Diagnostic> {
        let base = self.subdir.as_ref().map_or(".", RelPath::as_str);
        if path.starts_with('/') {
            return Err(Diagnostic::error(format!("invalid `subdir`: `{path}` is absolute")));
        }
        let segments: Vec<_> = (base.split('/').chain(path.split('/')))
            .filter(|segment| !["", "."].contains(segment))
            .collect();
        let subdir = (!segments.is_empty()).then(|| RelPath::new(&segments.join("/"))).transpose();
        let subdir =
            subdir.map_err(|cause| Diagnostic::error(format!("invalid `subdir`: {cause}")))?;
        Ok(Self { subdir, ..self })
    }

    fn new_git(url: String) -> Self {
        Source::Git { url, rev: None }.into()
    }

    fn with_name(self, name: Option<&str>) -> Self {
        Self { name: name.map(str::to_owned), ..self }
    }
}

fn split_at_char(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(head, tail)| (head, Some(tail)))
}

/// Parses `PATH` or `PATH@NAME`, if that path exists.
fn parse_local_spec(
    address: &str,
    base_directory: &Path,
) -> Result<Option<SourceSpec>, Diagnostic> {
    let address_and_name = address.rsplit_once('@').filter(|(path, _)| !path.ends_with('/'));
    let candidates =
        [(address, None)].into_iter().chain(address_and_name.map(|(a, b)| (a, Some(b))));
    let is_scp = !address.starts_with(['.', '/']) && is_scp_address(address);
    for (path, name) in candidates.filter(|(path, _)| !path.is_empty() && !is_scp) {
        if base_directory.join(path).exists() {
            return Ok(Some(
                SourceSpec::from(Source::parse(path, base_directory)?).with_name(name),
            ));
        }
    }
    Ok(None)
}

fn parse_remote_spec(
    address: &str,
    rev: Option<&str>,
    base_directory: &Path,
) -> Result<SourceSpec, Diagnostic> {
    if let Some(url) = address.strip_prefix(site::PREFIX).filter(|url| url.contains("://")) {
        let (url, name) = split_url_name(url);
        return SourceSpec::from(site::to_source(url)).with_name(name).with_rev(rev);
    }
    // npm and pip mark a git URL with this prefix.
    let address = address.strip_prefix("git+").filter(|url| url.contains("://")).unwrap_or(address);
    match address.split_once("://") {
        Some((scheme @ ("https" | "http"), rest)) => return parse_web_url(scheme, rest, rev),
        None if !is_scp_address(address) => {}
        _ => {
            let (url, name) = split_url_name(address);
            return SourceSpec::new_git(url.to_owned()).with_name(name).with_rev(rev);
        }
    }
    let first_segment = address.split(['/', '@', '?']).next().unwrap_or_default();
    let is_local = base_directory.join(first_segment).exists()
        || !first_segment.starts_with(|c: char| c.is_ascii_alphanumeric());
    if !is_local && is_host(first_segment) {
        return parse_web_url("https", address, rev);
    }
    let (path, name) = split_name(address);
    let mut segments = path.splitn(3, '/');
    let repository = Vec::from_iter(segments.by_ref().take(2)).join("/");
    let url = git::to_github_url(&repository).filter(|_| !is_local).ok_or_else(|| {
        Diagnostic::error(format!("there is no file or directory `{address}`"))
            .hint("a source is a path, a git URL, `owner/repo`, a site or `npm:NAME`")
    })?;
    let spec = SourceSpec::new_git(url).with_name(name).with_rev(rev)?;
    spec.with_subdir(segments.next().unwrap_or_default())
}

/// Returns `true` for `[USER@]HOST:PATH`, as opposed to `HOST:PORT/PATH` and `owner/repo@KIND:NAME`.
fn is_scp_address(address: &str) -> bool {
    address.split_once(':').is_some_and(|(host, path)| {
        let is_port = path.split(['/', '@']).next().is_some_and(|port| port.parse::<u16>().is_ok());
        !host.contains('/') && (host.contains('@') || !host.contains('.') || !is_port)
    })
}

/// Returns `true` if `segment` is a domain, and not the name of a missing file.
fn is_host(segment: &str) -> bool {
    let is_file = npm::is_tarball(segment)
        || [".json", ".md", ".mdc", ".toml", ".yml", ".yaml", ".git", ".zip"]
            .iter()
            .any(|extension| segment.ends_with(extension));
    let last_label = segment.split(':').next().and_then(|host| host.rsplit_once('.'));
    !is_file
        && last_label.is_some_and(|(_, label)| {
            segment.contains(':') || (label.len() > 1 && label.chars().all(char::is_alphabetic))
        })
}

/// Splits `PATH@NAME`. An `@` that starts a segment belongs to the path, as in an npm scope.
fn split_name(path: &str) -> (&str, Option<&str>) {
    let mut separators = path.match_indices('@').map(|(index, _)| index);
    match separators.find(|&index| index > 0 && !path[..index].ends_with('/')) {
        Some(index) => (&path[..index], Some(&path[index + 1..])),
        None => (path, None),
    }
}

/// Splits `URL@NAME`, in which `NAME` has a slash only if the URL ends in `.git`.
fn split_url_name(url: &str) -> (&str, Option<&str>) {
    let path_start = match url.find("://") {
        Some(index) => url[index + 3..].find('/').map(|offset| index + 3 + offset),
        None => url.find(':'),
    };
    let Some(start) = path_start else {
        // `https://example.com@pdf` names a skill, whereas `https://user@example.com` has a user.
        let address_and_name = url.rsplit_once('@').filter(|(_, name)| !name.contains('.'));
        return address_and_name.map_or((url, None), |(url, name)| (url, Some(name)));
    };
    match split_name(&url[start..]) {
        (path, Some(name)) if path.ends_with(".git") || !name.contains('/') => {
            (&url[..start + path.len()], Some(name))
        }
        _ => (url, None),
    }
}

/// Parses the part of an HTTP URL between `scheme` and `fragment`.
fn parse_web_url(
    scheme: &str,
    rest: &str,
    fragment: Option<&str>,
) -> Result<SourceSpec, Diagnostic> {
    let (rest, query) = split_at_char(rest, '?');
    if let Some(page) = parse_page(scheme, rest) {
        return page;
    }
    let url = format!("{scheme}://{rest}");
    let (url, name) = split_url_name(&url);
    let (authority, path) = split_at_char(&url[scheme.len() + 3..], '/');
    let (host, path) = (normalize_host(authority), path.unwrap_or_default());
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    if let (SKILLS_INDEX_HOST, [owner, repository, skill @ ..]) = (host, &segments[..])
        && skill.len() < 2
        && *owner != site::WELL_KNOWN
    {
        let spec = SourceSpec::new_git(format!("https://{GITHUB_HOST}/{owner}/{repository}"));
        return Ok(spec.with_name(skill.first().copied().or(name)));
    }
    let is_flat = FLAT_HOSTS.contains(&host);
    let is_forge = is_flat || host == "gitlab.com";
    if is_forge && segments.len() < 2 {
        return Err(Diagnostic::error(format!("`{url}` is not a repository"))
            .hint(format!("write `{host}/owner/repo`")));
    }
    if !is_forge && (segments.is_empty() || segments.contains(&site::WELL_KNOWN)) {
        return Ok(SourceSpec::from(site::to_source(url)).with_name(name));
    }
    // A browser appends a query and an anchor, as in `?tab=readme-ov-file#usage`.
    let rev = fragment.filter(|fragment| query.is_none() && *fragment != "readme");
    let repository_segment_count = (segments.iter().position(|segment| segment.ends_with(".git")))
        .map(|index| index + 1 + usize::from(segments.get(index + 1) == Some(&".git")))
        .or_else(|| segments.iter().position(|segment| *segment == "-"));
    let (repository, subdir) = segments.split_at(if is_flat {
        2
    } else {
        repository_segment_count.unwrap_or(segments.len())
    });
    let spec = SourceSpec {
        ambiguity: (!is_forge && repository_segment_count.is_none() && !host.contains('@'))
            .then_some(Ambiguity::Site),
        ..SourceSpec::new_git(format!("{scheme}://{host}/{}", repository.join("/")))
    };
    let subdir = if subdir.first() == Some(&"-") { String::new() } else { decode_path(subdir) };
    spec.with_name(name).with_rev(rev)?.with_subdir(&subdir)
}

/// Parses the address of a page that shows a revision, a directory or a file of a repository.
fn parse_page(scheme: &str, rest: &str) -> Option<Result<SourceSpec, Diagnostic>> {
    let segments: Vec<_> = rest.split('/').filter(|segment| !segment.is_empty()).collect();
    let (authority, segments) = segments.split_first()?;
    let host = normalize_host(authority);
    let (host, repository, page) = match segments.iter().position(|segment| *segment == "-") {
        Some(index) => (host, &segments[..index], &segments[index + 1..]),
        None => (host, segments.get(..2)?, &segments[2..]),
    };
    let (host, location) = match (host, page) {
        ("raw.githubusercontent.com", location) => (GITHUB_HOST, location),
        (_, ["tree" | "blob" | "raw" | "commit", location @ ..])
        | (_, ["releases", "tag", location @ ..]) => (host, location),
        _ => return None,
    };
    let location = match location {
        ["refs", "heads" | "tags", location @ ..] | location => decode_path(location),
    };
    let location = location.strip_suffix("/SKILL.md").unwrap_or(&location);
    let (rev, path) = split_at_char(location, '/');
    let spec = SourceSpec::new_git(format!("{scheme}://{host}/{}", repository.join("/")));
    let spec = spec.with_rev(Some(rev).filter(|rev| !rev.is_empty() && *rev != "HEAD"));
    let ambiguity = path.filter(|_| rev != "HEAD").map(|_| Ambiguity::RevisionEnd);
    Some(
        spec.and_then(|spec| {
            SourceSpec { ambiguity, ..spec }.with_subdir(path.unwrap_or_default())
        }),
    )
}

/// Returns the canonical form of `authority` if it is that of a public forge.
fn normalize_host(authority: &str) -> &str {
    let name = authority.strip_prefix("www.").unwrap_or(authority);
    let mut forges = FLAT_HOSTS.into_iter().chain(["gitlab.com"]);
    forges.find(|forge| forge.eq_ignore_ascii_case(name)).unwrap_or(authority)
}

fn decode_path(segments: &[&str]) -> String {
    percent_decode_str(&segments.join("/")).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe_spec(text: &str) -> String {
        let spec = match SourceSpec::parse(text, Path::new("/nonexistent")) {
            Ok(spec) => spec,
            Err(error) => return format!("error: {}", error.message),
        };
        let parts = [
            Some(spec.source.to_string().replace("https://github.com/", "GITHUB/")),
            spec.subdir.map(|subdir| format!("in {subdir}")),
            spec.name.map(|name| format!("named {name}")),
            spec.ambiguity.map(|ambiguity| format!("{ambiguity:?}?")),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(" ")
    }

    #[test]
    fn each_form_has_its_source_path_and_name() {
        for (text, expected) in [
            (" o/r\n", "GITHUB/o/r"),
            ("o/r@pdf", "GITHUB/o/r named pdf"),
            ("o/r@skill:pdf#v1", "GITHUB/o/r#v1 named skill:pdf"),
            ("o/r@feature/x", "GITHUB/o/r named feature/x"),
            ("o/r#pkg@1.0", "GITHUB/o/r#pkg@1.0"),
            ("o/r/a/@scope/b/#feature/x", "GITHUB/o/r#feature/x in a/@scope/b"),
            ("www.GitHub.com/o/r/a", "GITHUB/o/r in a"),
            ("https://github.com/o/r/?tab=readme-ov-file#usage", "GITHUB/o/r"),
            ("https://github.com/o/r.git@a/b", "GITHUB/o/r.git named a/b"),
            ("https://github.com/o/r/tree/v1", "GITHUB/o/r#v1"),
            ("https://github.com/o/r/tree/a/b%20c", "GITHUB/o/r#a in b c RevisionEnd?"),
            ("https://github.com/o/r/blob/HEAD/a/SKILL.md?plain=1#L3", "GITHUB/o/r in a"),
            ("https://github.com/o/r/releases/tag/v2", "GITHUB/o/r#v2"),
            ("https://raw.githubusercontent.com/o/r/refs/heads/a/SKILL.md", "GITHUB/o/r#a"),
            ("https://skills.sh/o/r/pdf", "GITHUB/o/r named pdf"),
            ("git+https://github.com/o/r.git#v1", "GITHUB/o/r.git#v1"),
            ("gitlab.com/g/s/r", "https://gitlab.com/g/s/r"),
            ("https://g.example/g/s/r/-/tree/v1?ref_type=tags", "https://g.example/g/s/r#v1"),
            ("g.example:8443/o/r", "https://g.example:8443/o/r Site?"),
            ("g.example/o/r.git/a#v1", "https://g.example/o/r.git#v1 in a"),
            ("git@g.example:o/r.git@pdf", "git@g.example:o/r.git named pdf"),
            ("ssh://git@g.example/o/r#v1", "ssh://git@g.example/o/r#v1"),
            ("file:///a@b/r", "file:///a@b/r"),
            ("example.com", "site:https://example.com"),
            ("example.com@pdf", "site:https://example.com named pdf"),
            ("https://example.com/a/.well-known/skills/index.json", "site:https://example.com/a"),
            ("site:https://example.com/a/", "site:https://example.com/a"),
            ("npm:@o/r@1", "npm:@o/r@1"),
            ("o/r@", "error: `https://github.com/o/r@` lacks a name"),
            ("github.com/o", "error: `https://github.com/o` is not a repository"),
            ("../missing", "error: there is no file or directory `../missing`"),
            ("missing.tgz", "error: there is no file or directory `missing.tgz`"),
        ] {
            assert_eq!(describe_spec(text), expected, "{text}");
        }
        assert!(describe_spec("o/r/../a").starts_with("error: invalid `subdir`"));
    }
}
