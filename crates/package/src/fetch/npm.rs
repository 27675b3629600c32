//! Downloads a tarball with the user's own npm, and unpacks it. No script of the package runs.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    process::Command,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use diagnostics::Diagnostic;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha512};

use super::{
    FetchError, create_mismatch_error, run_command, summarize_stderr,
    unpack::{Unpacker, create_rejection_error},
};
use crate::tree::{Origin, SourceDir, limits::Quota};

/// A supported npm specifier. The other kinds would make npm run the package's scripts.
pub(super) enum Spec<'a> {
    Registry { name: &'a str, version: &'a str },
    Tarball(&'a Path),
}

impl<'a> Spec<'a> {
    pub(super) fn parse(spec: &'a str) -> Result<Self, Diagnostic> {
        let path = spec.strip_prefix("file://").or(spec.strip_prefix("file:")).unwrap_or(spec);
        if path.starts_with('/') && is_tarball(path) {
            return Ok(Self::Tarball(Path::new(path)));
        }
        let (name, version) = super::Source::split_npm_spec(spec);
        let version = version.unwrap_or("latest");
        let is_name = match name.strip_prefix('@') {
            Some(scoped) => {
                scoped.split_once('/').is_some_and(|(a, b)| is_segment(a) && is_segment(b))
            }
            None => is_segment(name),
        };
        if is_name && is_version(version) {
            return Ok(Self::Registry { name, version });
        }
        Err(Diagnostic::error(format!(
            "`{}` is not an npm package",
            summarize_stderr(spec.lines())
        ))
        .hint("use `NAME`, `NAME@VERSION`, or the absolute path of a `.tgz` file"))
    }
}

pub(super) fn is_segment(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Returns `true` if `text` is a version, a range or a tag.
pub(super) fn is_version(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.+^~<>=*| ".contains(c);
    !text.is_empty() && !text.starts_with('.') && !is_tarball(text) && text.chars().all(is_allowed)
}

pub(super) fn is_tarball(text: &str) -> bool {
    [".tgz", ".tar.gz", ".tar"]
        .iter()
        .any(|extension| text.to_ascii_lowercase().ends_with(extension))
}

/// Writes the files of `pinned_release`, or else of `spec`, to `content_dir`. Returns the version
/// and the integrity, separated by a space.
pub(super) fn fetch(
    spec: &str,
    pinned_release: Option<&str>,
    temp_dir: &Path,
    content_dir: &Path,
) -> Result<String, FetchError> {
    let spec = Spec::parse(spec).map_err(FetchError::Rejected)?;
    let pinned_release =
        pinned_release.map(|resolved| resolved.split_once(' ').unwrap_or(("", resolved)));
    let tarball = match (&spec, pinned_release) {
        (Spec::Tarball(path), _) => path.to_path_buf(),
        (Spec::Registry { name, .. }, Some((version, _))) if is_version(version) => {
            run_pack(name, strip_build_metadata(version), temp_dir)?
        }
        (Spec::Registry { name, version }, _) => run_pack(name, version, temp_dir)?,
    };
    let integrity = compute_integrity(&tarball)
        .map_err(|error| FetchError::Unavailable(Diagnostic::error(error.to_string())))?;
    if let Some((_, locked_integrity)) =
        pinned_release.filter(|(_, locked_integrity)| *locked_integrity != integrity)
    {
        return Err(create_mismatch_error(format!(
            "the tarball's integrity is {integrity}, but the lockfile has {locked_integrity}"
        )));
    }
    let quota = Quota::default();
    let mut unpacker = Unpacker::new(content_dir, &quota)?;
    unpacker.unpack_tarball(BufReader::new(File::open(&tarball)?), 1)?;
    unpacker.finish()?;
    Ok(format!("{} {integrity}", read_version(content_dir, &spec)?))
}

/// The published versions of a package.
#[derive(Deserialize)]
pub(super) struct RegistryVersions {
    pub(super) versions: Vec<String>,
    #[serde(rename = "dist-tags")]
    pub(super) dist_tags: BTreeMap<String, String>,
}

/// Queries the registry for the versions of the package `name`.
pub(super) fn list_versions(name: &str, temp_dir: &Path) -> Result<RegistryVersions, FetchError> {
    let mut npm = build_command("view", temp_dir)?;
    npm.args(["--json", name, "versions", "dist-tags"]).current_dir(temp_dir);
    let output = run_command(&mut npm)?.map_err(|stderr| create_npm_error(&stderr))?;
    let parse_view = || {
        let mut view: Value = serde_json::from_str(&output).ok()?;
        // Some versions of npm wrap the result in a list, and some unwrap a list of one version.
        view = view.get(0).cloned().unwrap_or(view);
        let versions = view.get_mut("versions")?;
        if versions.is_string() {
            *versions = Value::from([versions.take()]);
        }
        serde_json::from_value(view).ok()
    };
    parse_view().ok_or_else(|| create_npm_error("`npm view` lists no versions"))
}

/// Builds the npm `subcommand`, to be run in or below `temp_dir`.
fn build_command(subcommand: &str, temp_dir: &Path) -> io::Result<Command> {
    // Stops npm's upward search for a project, whose `.npmrc` may not be the user's.
    fs::write(temp_dir.join("package.json"), "{}")?;
    let mut npm = Command::new("npm");
    npm.args([subcommand, "--ignore-scripts", "--prefer-online", "--loglevel=error", "--no-color"]);
    npm.args(["--no-update-notifier", "--fetch-retries=1", "--fetch-retry-mintimeout=500"]);
    Ok(npm)
}

fn run_pack(name: &str, version: &str, temp_dir: &Path) -> Result<PathBuf, FetchError> {
    let dir = temp_dir.join("tarball");
    fs::create_dir(&dir)?;
    let mut npm = build_command("pack", temp_dir)?;
    npm.args(["--no-dry-run", "--no-json", "--pack-destination"]).arg(&dir);
    run_command(npm.arg(format!("{name}@{version}")).current_dir(&dir))?
        .map_err(|stderr| create_npm_error(&stderr))?;
    let packed_file =
        fs::read_dir(&dir)?.next().ok_or_else(|| io::Error::other("npm wrote no tarball"))?;
    Ok(packed_file?.path())
}

pub(super) fn create_npm_error(stderr: &str) -> FetchError {
    let lines = stderr
        .lines()
        .map(|line| line.trim_start_matches("npm error").trim_start_matches("npm ERR!"));
    let cause = Diagnostic::error(summarize_stderr(lines));
    if stderr.contains("EINTEGRITY") {
        return FetchError::Rejected(
            cause.hint("the tarball does not match the integrity that the registry lists"),
        );
    }
    FetchError::Unavailable(
        cause.hint("check the name and version; test access to the registry with `npm view SPEC`"),
    )
}

fn compute_integrity(tarball: &Path) -> io::Result<String> {
    let (mut file, mut hasher) = (BufReader::new(File::open(tarball)?), Sha512::new());
    while let chunk @ [_, ..] = file.fill_buf()? {
        let len = chunk.len();
        hasher.update(chunk);
        file.consume(len);
    }
    Ok(format!("sha512-{}", BASE64_STANDARD.encode(hasher.finalize())))
}

fn strip_build_metadata(version: &str) -> &str {
    version.split_once('+').map_or(version, |(release, _)| release)
}

/// Reads the version in `package.json`, and checks the name and version against `spec`.
fn read_version(content_dir: &Path, spec: &Spec<'_>) -> Result<String, FetchError> {
    let manifest = SourceDir::open(content_dir, Origin::Unfiltered)
        .and_then(|files| files.read_json("package.json"));
    let get_field =
        |key| manifest.as_ref().ok().and_then(|json| json.root().get_str(key)).unwrap_or_default();
    let (actual_name, actual_version) = (get_field("name"), get_field("version"));
    if let Spec::Registry { name, version } = *spec {
        // npm ignores build metadata when it selects a version, and the registry strips it.
        let [version, release] = [version, actual_version].map(strip_build_metadata);
        let is_exact =
            version.split('.').take(3).filter(|part| part.parse::<u64>().is_ok()).count() == 3;
        if actual_name != name || (is_exact && !version.contains(' ') && release != version) {
            return Err(create_rejection_error(format!(
                "its `package.json` declares `{actual_name}@{actual_version}`"
            )));
        }
    }
    let is_valid = is_version(actual_version) && !actual_version.contains(' ');
    Ok(if is_valid { actual_version } else { "0.0.0" }.to_owned())
}
