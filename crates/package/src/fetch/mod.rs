//! Package sources, and the fetching, pinning and caching of remote ones.

mod cache;
mod checkout;
mod fetcher;
mod git;
mod history;
mod inventory;
mod npm;
mod pin;
mod refs;
mod repository;
mod server;
mod session;
mod site;
mod spec;
mod supervisor;
mod unpack;
mod upstream;

use std::{
    fmt, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use diagnostics::Diagnostic;
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    fetcher::{FetchOptions, FetchedSource, Fetcher},
    git::is_url_rewritten,
    site::{SiteIndex, download_file},
    spec::Ambiguity,
};
pub use self::{
    fetcher::{MAX_PARALLEL_FETCHES, map_concurrently},
    history::CommitHistory,
    inventory::{CacheEntry, CacheInventory},
    pin::Pin,
    refs::Revision,
    server::{
        DependencyRequest, Installation, NpmProject, PrivateInstallation, ROOT_COPY_PREFIX,
        list_cached_data,
    },
    session::FetchSession,
    spec::SourceSpec,
    supervisor::init_fetch_supervisor,
    upstream::{Upstream, Versions},
};
use crate::{LoadError, Name};
pub use cache::strip_cache_prefix;

/// The source of a package. `Display` omits credentials.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    /// A directory or a file, by its absolute path.
    Path(PathBuf),
    /// A git repository.
    Git {
        /// The repository URL.
        url: String,
        /// A branch, tag, commit or version range; the default branch if absent.
        rev: Option<String>,
    },
    /// `NAME`, `NAME@VERSION`, or the absolute path of a tarball.
    Npm(String),
    /// The URL of a site with a `.well-known` index of skills.
    Site(String),
}

impl Source {
    /// Parses a path, a git URL, `owner/repo` or `npm:NAME`. A git source may end in `#REV`.
    pub fn parse(text: &str, cwd: &Path) -> Result<Self, Diagnostic> {
        let resolve_local = |text: &str| cwd.join(text).components().collect::<PathBuf>();
        let npm = text.strip_prefix("npm:");
        let (url, rev) = text.split_once('#').map_or((text, None), |(url, rev)| (url, Some(rev)));
        let new_git_source = |url: String| Self::Git { url, rev: rev.map(str::to_owned) };
        let path =
            resolve_local(npm.map_or(text, |spec| spec.strip_prefix("file:").unwrap_or(spec)));
        let source = match npm {
            _ if npm::is_tarball(text) && path.is_file() => Self::Npm(path.display().to_string()),
            Some(spec) => Self::Npm(spec.to_owned()),
            None if git::is_bare_repository(&path) => new_git_source(path.display().to_string()),
            None if !text.is_empty() && path.exists() => Self::Path(path),
            None if url.contains(':') => new_git_source(url.to_owned()),
            None => new_git_source(
                git::to_github_url(url)
                    .filter(|_| !path.parent().is_some_and(Path::is_dir))
                    .ok_or_else(|| {
                        Diagnostic::error(format!("there is no file or directory `{text}`"))
                            .hint("a source is a path, a git URL, `owner/repo` or `npm:NAME`")
                    })?,
            ),
        };
        source.check().map(|()| source)
    }

    /// Creates a git source, expanding `owner/repo` in `url` to a GitHub URL.
    pub(crate) fn git(url: &str, rev: Option<&str>) -> Self {
        let url = git::to_github_url(url).unwrap_or_else(|| url.to_owned());
        Self::Git { url, rev: rev.map(str::to_owned) }
    }

    /// Returns the canonical form of a git `url`, which `repo`, `repo.git` and `repo.git/` have in
    /// common.
    pub fn normalize_url(url: &str) -> &str {
        let url = url.trim_end_matches('/');
        url.strip_suffix(".git").unwrap_or(url)
    }

    /// Returns the git source with `rev` that corresponds to a repository or a path.
    pub(crate) fn with_rev(&self, rev: &str) -> Option<Self> {
        let url = match self {
            Self::Git { url, .. } => url.clone(),
            Self::Path(path) => path.display().to_string(),
            Self::Npm(_) | Self::Site(_) => return None,
        };
        Some(Self::Git { url, rev: Some(rev.to_owned()) })
    }

    /// Rejects a source that git or npm would parse as an option or a command.
    pub fn check(&self) -> Result<(), Diagnostic> {
        match self {
            Self::Path(_) => Ok(()),
            Self::Git { url, rev } => git::validate(url, rev.as_deref()),
            Self::Npm(spec) => npm::Spec::parse(spec).map(drop),
            Self::Site(url) => site::validate_url(url),
        }
    }

    /// Splits an npm `spec` into its name and its version, range or tag. A tarball has only a path.
    pub fn split_npm_spec(spec: &str) -> (&str, Option<&str>) {
        let index = spec.rfind('@').filter(|index| *index > 0 && !npm::is_tarball(spec));
        index.map_or((spec, None), |index| (&spec[..index], Some(&spec[index + 1..])))
    }

    /// Returns the default package name: the last segment of the path or URL.
    pub fn name(&self) -> Name {
        match self {
            Self::Site(url) => Name::for_package(&site::get_host_name(url)),
            _ => derive_name(&self.to_string()),
        }
    }

    /// Returns `true` if the source is on the local file system.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Path(_) => true,
            Self::Site(_) => false,
            Self::Git { url: text, .. } | Self::Npm(text) => {
                text.starts_with('/') || text.starts_with("file:")
            }
        }
    }
}

/// Returns the last segment of `source`, without extension, version or revision.
fn derive_name(source: &str) -> Name {
    let last_segment = Pin::strip_revision(source)
        .trim_end_matches('/')
        .trim_end_matches("/.git")
        .rsplit(['/', ':'])
        .next();
    let last_segment =
        last_segment.and_then(|segment| segment.split('@').next()).unwrap_or_default();
    let extensions = [".git", ".tgz", ".tar.gz", ".json", ".md"];
    Name::for_package(
        extensions
            .iter()
            .find_map(|extension| last_segment.strip_suffix(extension))
            .unwrap_or(last_segment),
    )
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Git { url, rev: None } => f.write_str(&git::redact_url(url)),
            Self::Git { url, rev: Some(rev) } => write!(f, "{}#{rev}", git::redact_url(url)),
            Self::Npm(spec) => write!(f, "npm:{spec}"),
            Self::Site(url) => write!(f, "{}{}", site::PREFIX, git::redact_url(url)),
        }
    }
}

/// An error from fetching a source.
#[derive(Clone)]
pub(crate) enum FetchError {
    /// The source is not cached, and the loader is offline.
    Offline(String),
    /// The source could not be retrieved. A fallback source may be tried.
    Unavailable(Diagnostic),
    /// The source is not allowed, or failed verification.
    Rejected(Diagnostic),
}

impl From<FetchError> for LoadError {
    fn from(error: FetchError) -> Self {
        match error {
            FetchError::Offline(source) => Self::Offline(source),
            FetchError::Unavailable(cause) | FetchError::Rejected(cause) => cause.into(),
        }
    }
}

impl From<io::Error> for FetchError {
    fn from(error: io::Error) -> Self {
        Self::Rejected(Diagnostic::error(format!("cannot unpack it into the cache: {error}")))
    }
}

impl FetchError {
    pub(crate) fn with_source(self, source: &str) -> Self {
        self.with_prefix(&format!("cannot fetch `{source}`"))
    }

    pub(crate) fn with_hint(self, hint: &str) -> Self {
        self.map_cause(|cause| cause.hint(hint))
    }

    fn with_prefix(self, prefix: &str) -> Self {
        self.map_cause(|cause| cause.with_prefix(prefix))
    }

    fn map_cause(self, map: impl FnOnce(Diagnostic) -> Diagnostic) -> Self {
        match self {
            Self::Unavailable(cause) => Self::Unavailable(map(cause)),
            Self::Rejected(cause) => Self::Rejected(map(cause)),
            offline => offline,
        }
    }
}

/// Creates the error for a source that no longer matches the lockfile.
fn create_mismatch_error(message: String) -> FetchError {
    let hint = "if you trust the change, `providerctl update` shows it and pins it";
    FetchError::Rejected(Diagnostic::error(message).hint(hint))
}

/// Runs git or npm to completion. The inner result is stdout on success and stderr on failure.
fn run_command(command: &mut Command) -> Result<Result<String, String>, FetchError> {
    run_with_input(command, Stdio::null())
}

fn run_with_input(
    command: &mut Command,
    input: Stdio,
) -> Result<Result<String, String>, FetchError> {
    let output = supervisor::capture_output(command, input)?;
    let decode_text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    Ok(if output.status.success() {
        Ok(decode_text(&output.stdout))
    } else {
        Err(decode_text(&output.stderr))
    })
}

fn create_spawn_error(command: &Command, error: &io::Error) -> FetchError {
    let program = command.get_program().display();
    let cause = Diagnostic::error(format!("cannot run `{program}`: {error}"));
    FetchError::Unavailable(cause.hint(format!("install {program}, and put it on `PATH`")))
}

/// Joins the first two non-empty `lines`, and redacts the credentials in any URL.
fn summarize_stderr<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let words =
        lines.filter(|line| !line.trim().is_empty()).take(2).flat_map(str::split_whitespace);
    let redact_word = |word: &str| match word.trim_matches(['\'', '"', ':', ',']) {
        url if url.contains("://") => word.replace(url, &git::redact_url(url)),
        _ => word.to_owned(),
    };
    words.map(redact_word).collect::<Vec<_>>().join(" ").trim_end_matches('.').to_owned()
}
