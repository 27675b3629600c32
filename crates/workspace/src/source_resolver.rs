//! Converts sources between their portable form, in the manifest and lockfile, and absolute paths.

use std::path::{Path, PathBuf};

use diagnostics::{Error, ErrorKind, Result};
use harness::Scope;
use package::{Name, Pin, Request, Source};

use crate::manifest::{PackageSpec, format_local_address, parse_subdir};

/// A converter of the source paths and pins of one workspace.
pub struct SourceResolver<'a> {
    pub(crate) scope: Scope,
    /// The directory of the manifest.
    pub(crate) root: &'a Path,
    /// The directory that `~` expands to.
    pub(crate) home: &'a Path,
}

impl SourceResolver<'_> {
    /// Builds the load request for the package `name` of a validated manifest.
    pub fn build_load_request(&self, name: &Name, spec: &PackageSpec) -> Request {
        let source = match (&spec.path, &spec.git) {
            (Some(path), _) => Source::Path(self.to_absolute_path(path)),
            (_, Some(url)) => {
                Source::Git { url: self.to_absolute_address(url), rev: spec.rev.clone() }
            }
            _ if let Some(url) = &spec.site => Source::Site(url.clone()),
            _ => Source::Npm(self.to_absolute_address(spec.npm.as_deref().unwrap_or_default())),
        };
        Request {
            subdir: spec.subdir.as_deref().and_then(|text| parse_subdir(text).ok()?),
            only: spec.only.clone(),
            exclude: spec.exclude.clone(),
            rename: spec.rename.clone(),
            ..Request::new(name.clone(), source)
        }
    }

    /// Converts `pins` to their lockfile form: a local source is written as in the manifest, so
    /// that its pin is valid in a clone.
    pub fn to_portable_pins(&self, name: &Name, spec: &PackageSpec, pins: &[Pin]) -> Vec<Pin> {
        replace_pin_source(pins, || {
            (self.build_load_request(name, spec).source.to_string(), spec.format_source())
        })
    }

    /// Reverses [`to_portable_pins`](Self::to_portable_pins).
    pub fn to_absolute_pins(&self, name: &Name, spec: &PackageSpec, pins: &[Pin]) -> Vec<Pin> {
        replace_pin_source(pins, || {
            (spec.format_source(), self.build_load_request(name, spec).source.to_string())
        })
    }

    /// Parses the `source` of a pin in the lockfile.
    pub fn parse_pinned_source(&self, source: &str) -> Source {
        if let Some(spec) = source.strip_prefix("npm:") {
            return Source::Npm(self.to_absolute_address(spec));
        }
        if let Some(url) = source.strip_prefix("site:") {
            return Source::Site(url.to_owned());
        }
        let rev = source.split_once('#').map(|(_, rev)| rev.to_owned());
        Source::Git { url: self.to_absolute_address(Pin::strip_revision(source)), rev }
    }

    /// Makes a git or npm `address` absolute if it is a relative path.
    pub(crate) fn to_absolute_address(&self, address: &str) -> String {
        if address.starts_with(['.', '~']) {
            self.to_absolute_path(address.as_ref()).display().to_string()
        } else {
            address.to_owned()
        }
    }

    /// Resolves `path`, which is relative to the manifest or starts with `~`.
    pub fn to_absolute_path(&self, path: &Path) -> PathBuf {
        let path = match path.strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.root.join(path),
        };
        path.canonicalize().unwrap_or(path)
    }

    /// Builds the table for a package from `source`. A local path is written so that it stays valid
    /// when the project or the user's home is moved.
    pub fn build_package_spec(&self, source: Source) -> Result<PackageSpec> {
        if matches!(&source, Source::Git { url, .. } if !source.to_string().starts_with(url)) {
            return Err(Error::new(
                ErrorKind::Refused,
                "the git URL contains credentials, and the manifest is meant to be shared",
            )
            .hint("remove them, and let git get them from a credential helper"));
        }
        Ok(match source {
            Source::Path(path) => {
                PackageSpec { path: Some(self.to_portable_path(&path)), ..PackageSpec::default() }
            }
            Source::Git { url, rev } => PackageSpec {
                git: Some(self.to_portable_address(url)),
                rev,
                ..PackageSpec::default()
            },
            Source::Site(url) => PackageSpec { site: Some(url), ..PackageSpec::default() },
            Source::Npm(npm) => {
                PackageSpec { npm: Some(self.to_portable_address(npm)), ..PackageSpec::default() }
            }
        })
    }

    /// Makes a local git or npm `address` portable. Only a leading dot marks a relative path.
    fn to_portable_address(&self, address: String) -> String {
        if !address.starts_with('/') {
            return address;
        }
        format_local_address(&self.to_portable_path(address.as_ref()))
    }

    fn to_portable_path(&self, path: &Path) -> PathBuf {
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let is_within_root_parent =
            self.root.parent().is_some_and(|parent| path.starts_with(parent));
        let relative_path = pathdiff::diff_paths(&path, self.root)
            .filter(|_| self.scope == Scope::Project && is_within_root_parent);
        match (relative_path, path.strip_prefix(self.home)) {
            (Some(relative_path), _) if relative_path.as_os_str().is_empty() => ".".into(),
            (Some(relative_path), _) => relative_path,
            (None, Ok(rest)) => Path::new("~").join(rest),
            (None, Err(_)) => path,
        }
    }
}

/// Returns `pins` with one source replaced by another. `get_sources` returns the old and the new
/// source.
fn replace_pin_source(pins: &[Pin], get_sources: impl FnOnce() -> (String, String)) -> Vec<Pin> {
    let mut pins = pins.to_vec();
    if !pins.is_empty() {
        let (old_source, new_source) = get_sources();
        pins.iter_mut()
            .filter(|pin| pin.source == old_source)
            .for_each(|pin| pin.source.clone_from(&new_source));
    }
    pins
}
