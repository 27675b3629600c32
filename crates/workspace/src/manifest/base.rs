//! Parses the manifest of a base, and rewrites its relative sources for the extending manifest.

use std::path::{Component, Path, PathBuf};

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use package::{Name, Pin, Source};
use toml::{Table, Value};

use super::{Layer, Manifest, PackageSpec};
use crate::toml_file::TomlFile;

/// A function that returns the absolute source of a package.
type ResolveSource<'a> = &'a dyn Fn(&Name, &PackageSpec) -> Source;

/// The prefix of the name under which the lockfile pins a base.
pub const BASE_PREFIX: &str = "extends-";

/// Returns `true` if the argument `name` of a command names the base whose record is `base`.
pub fn is_base_name(name: &Name, base: &Name) -> bool {
    name == base || base.as_str().strip_prefix(BASE_PREFIX) == Some(name.as_str())
}

/// The location of a base, against which its own sources are resolved.
#[derive(Debug, Clone)]
pub struct BaseLocation {
    /// The source in the form of the extending manifest, at its pinned revision.
    spec: PackageSpec,
    /// `true` if the base is on this machine, and may therefore name other sources on it.
    is_local: bool,
}

/// The parsed manifest of a base.
#[derive(Debug)]
pub struct Base {
    /// The manifest, with its sources rewritten.
    pub layer: Layer,
    /// The sources of this manifest's own bases, as written.
    pub extends: Vec<String>,
    /// The manifest without comments and credentials, for the lockfile.
    pub text: String,
}

impl BaseLocation {
    /// Locates the base that was loaded from `spec`, as `source`, at `pins`.
    pub fn new(mut spec: PackageSpec, source: &Source, pins: &[Pin]) -> Self {
        if let Some(pin) = pins.first() {
            spec.rev = spec.git.as_ref().map(|_| pin.resolved.clone());
            if let (Some(npm), false) = (&mut spec.npm, source.is_local()) {
                npm.truncate(npm.rfind('@').filter(|index| *index > 0).unwrap_or(npm.len()));
                *npm = format!("{npm}@{}", pin.resolved.split(' ').next().unwrap_or_default());
            }
        }
        Self { spec, is_local: source.is_local() }
    }

    /// Returns a text that is equal for two bases only if they have the same manifest.
    pub fn format_identity(&self) -> String {
        format!("{} {}", self.spec.format_source(), self.spec.subdir.as_deref().unwrap_or_default())
    }

    /// Returns the directory of the manifest, if the base is a `path` source.
    pub fn get_local_directory(&self) -> Option<&Path> {
        self.spec.path.as_deref().map(strip_manifest_name)
    }

    /// Returns the source at `path`, which is relative to the base's manifest.
    pub fn join(&self, path: &Path) -> Result<PackageSpec, Diagnostic> {
        let subdir = Path::new(self.spec.subdir.as_deref().unwrap_or_default());
        let directory = self.get_local_directory().unwrap_or(strip_manifest_name(subdir));
        self.spec.join_path(directory, path).ok_or_else(|| {
            Diagnostic::error(format!(
                "`{}` is outside the base's own source, and a fetched base may not name local files",
                path.display()
            ))
        })
    }

    /// Rejects a `source` on this machine, unless the base is on it too.
    pub fn check_source(&self, source: &Source) -> Result<(), Diagnostic> {
        let is_allowed = match source {
            Source::Path(_) => self.spec.path.is_some(),
            _ => self.is_local || !source.is_local(),
        };
        let format_message =
            || format!("a fetched base may not refer to `{source}`, on this machine");
        if is_allowed { Ok(()) } else { Err(Diagnostic::error(format_message())) }
    }

    /// Returns the source keys that replace those of the base's package `name`.
    fn rebase_package(
        &self,
        name: &Name,
        spec: &PackageSpec,
        resolve_source: ResolveSource<'_>,
    ) -> Result<Option<PackageSpec>, Diagnostic> {
        if let Some(path) = &spec.path {
            let mut rebased_spec = self.join(path)?;
            if let (None, Some(subdir)) = (&rebased_spec.path, &spec.subdir) {
                rebased_spec = self.join(&path.join(subdir))?;
            }
            return Ok(Some(rebased_spec));
        }
        let Some(address) = spec.git.as_ref().or(spec.npm.as_ref()) else { return Ok(None) };
        if !address.starts_with('.') {
            return self.check_source(&resolve_source(name, spec)).map(|()| None);
        }
        let path = self.join(address.as_ref())?.path.ok_or_else(|| {
            Diagnostic::error(format!("a fetched base cannot resolve the relative `{address}`"))
                .hint("write the full URL")
        })?;
        let address = Some(format_local_address(&path));
        Ok(Some(match spec.git {
            Some(_) => PackageSpec { git: address, ..PackageSpec::default() },
            None => PackageSpec { npm: address, ..PackageSpec::default() },
        }))
    }
}

impl Base {
    /// Parses `file`, the manifest of the base `name` that `label` names and `location` locates.
    pub fn parse(
        file: &TomlFile,
        name: &Name,
        label: &str,
        location: &BaseLocation,
        resolve_source: ResolveSource<'_>,
    ) -> Result<Self> {
        let manifest: Manifest = file.normalize_newlines().parse()?;
        file.check_version(manifest.version.unwrap_or(1), 1)?;
        if !manifest.secrets.is_empty() {
            let message =
                format!("the base `{label}` sets `secrets`, which only your own manifest may");
            return Err(Error::from_diagnostic(
                ErrorKind::Refused,
                file.create_diagnostic(&["secrets"], message),
            ));
        }
        let mut layer =
            Layer { label: label.to_owned(), base: Some(name.clone()), ..Layer::parse(file)? };
        let text = toml_edit::ser::to_string_pretty(&omit_credentials(layer.table.clone()))
            .map_err(|cause| file.create_diagnostic(&[], cause.to_string()))?;
        layer.table.remove("extends");
        for (name, spec) in &manifest.packages {
            let rebased_spec =
                location.rebase_package(name, spec, resolve_source).map_err(|problem| {
                    let problem = file.locate_problem(&["packages", name.as_str()], problem);
                    Error::from_diagnostic(ErrorKind::Refused, problem)
                })?;
            let table =
                layer.table.get_mut("packages").and_then(|tables| tables.get_mut(name.as_str()));
            if let (Some(rebased_spec), Some(Value::Table(table))) = (rebased_spec, table) {
                let path = rebased_spec.path.map(|path| path.display().to_string());
                let keys = [
                    ("path", path),
                    ("git", rebased_spec.git),
                    ("npm", rebased_spec.npm),
                    ("rev", rebased_spec.rev),
                    ("subdir", rebased_spec.subdir),
                ];
                table.remove("path");
                table.extend(
                    keys.into_iter()
                        .filter_map(|(key, value)| Some((key.to_owned(), Value::String(value?)))),
                );
            }
        }
        Ok(Self { layer, extends: manifest.extends, text })
    }
}

/// Returns the manifest `table` without the user and password in the URL of each package.
fn omit_credentials(mut table: Table) -> Table {
    let packages = table.get_mut("packages").and_then(Value::as_table_mut);
    for (_, package) in packages.into_iter().flat_map(Table::iter_mut) {
        if let Some(Value::String(url)) = package.get_mut("git") {
            *url = Source::Git { url: url.clone(), rev: None }.to_string();
        }
    }
    table
}

/// Formats `path` as a git or npm address, in which only a leading dot marks a relative path.
pub fn format_local_address(path: &Path) -> String {
    let path = path.display().to_string();
    if path.starts_with(['.', '~', '/']) { path } else { format!("./{path}") }
}

/// Returns the directory of `path`, which names a manifest or its directory.
fn strip_manifest_name(path: &Path) -> &Path {
    let is_manifest = path.extension().is_some_and(|extension| extension == "toml");
    path.parent().filter(|_| is_manifest).unwrap_or(path)
}

/// Removes `.` and `NAME/..` from `path`, without reading the disk.
pub fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized_path = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normalized_path.file_name().is_some_and(|name| name != "~") => {
                normalized_path.pop();
            }
            _ => normalized_path.push(component),
        }
    }
    if normalized_path.as_os_str().is_empty() { ".".into() } else { normalized_path }
}
