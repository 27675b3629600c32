//! Converts a declared dependency to a table of the manifest, and identifies its package.

use std::path::{Path, PathBuf};

use diagnostics::Diagnostic;
use package::{
    Dependency, DependencySource, LoadedPackage, Name, Pin, Release, Source, VersionRange,
};
use workspace::{PackageSpec, SourceResolver, manifest::format_local_address};

/// A loaded package with its table.
#[derive(Clone, Copy)]
pub(super) struct PackageView<'a> {
    pub name: &'a Name,
    pub spec: &'a PackageSpec,
    pub loaded: &'a LoadedPackage,
    pub resolver: &'a SourceResolver<'a>,
}

/// The requirement of one dependent on one package.
#[derive(Clone)]
pub(super) struct Requirement {
    pub dependent: Name,
    /// A revision or a version range, or `None` for any version.
    pub rev: Option<String>,
    /// The plugin that is required, if any package with that plugin satisfies the requirement.
    pub plugin: Option<String>,
    /// The source and the selection. The source has a revision only if it is `inherited`.
    pub spec: Option<PackageSpec>,
    /// The package in whose source the required package is, with the pin of that source.
    pub inherited: Option<(Name, Pin)>,
}

/// The identity of a package, which is installed only once.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PackageKey {
    Plugin(String),
    /// The result of [`identify_source`], and the directory in that source.
    Directory(String, PathBuf),
}

impl PackageKey {
    pub(super) fn from_spec(
        name: &Name,
        spec: &PackageSpec,
        resolver: &SourceResolver<'_>,
    ) -> Self {
        let request = resolver.build_load_request(name, spec);
        let subdir = request.subdir.as_ref().map_or("", |subdir| subdir.as_str());
        match &request.source {
            Source::Path(path) => Self::Directory(String::new(), path.join(subdir)),
            source => Self::Directory(identify_source(source), subdir.into()),
        }
    }

    /// Returns `true` if both packages are in one remote source, or one local directory contains
    /// the other.
    pub(super) fn shares_source(&self, other: &Self) -> bool {
        let (Self::Directory(source, path), Self::Directory(other_source, other_path)) =
            (self, other)
        else {
            return false;
        };
        source == other_source
            && (!source.is_empty() || path.starts_with(other_path) || other_path.starts_with(path))
    }
}

/// Returns a text that is equal for every revision and every equivalent URL of a remote `source`.
fn identify_source(source: &Source) -> String {
    if let Source::Npm(spec) = source {
        return format!("npm:{}", Source::split_npm_spec(spec).0);
    }
    let text = source.to_string();
    let url = Source::normalize_url(Pin::strip_revision(&text));
    let address = url.split_once("://").map_or(url.replacen(':', "/", 1), |(_, rest)| rest.into());
    match address.split_once('/') {
        Some((host, path)) if !host.is_empty() => {
            format!("{}/{path}", host.rsplit('@').next().unwrap_or(host)).to_lowercase()
        }
        _ => address,
    }
}

impl PackageView<'_> {
    /// Returns the pin of the package's own source, as opposed to those of its remote entries.
    pub(super) fn find_pin(&self) -> Option<&Pin> {
        let source = self.get_source().to_string();
        self.loaded.pins.iter().find(|pin| pin.source == source)
    }

    fn get_source(&self) -> Source {
        self.resolver.build_load_request(self.name, self.spec).source
    }

    /// Builds the requirement for this package's `dependency`. `marketplace` is the package of the
    /// manifest that has the marketplace which `dependency` names, if any.
    pub(super) fn build_requirement(
        &self,
        dependency: &Dependency,
        marketplace: Option<PackageView<'_>>,
    ) -> Result<Requirement, Diagnostic> {
        let (source, owner) = match (&dependency.source, &marketplace) {
            (DependencySource::Git(url), _) => {
                let git = Some(self.resolve_address(url)?);
                (Some(PackageSpec { git, ..PackageSpec::default() }), None)
            }
            (DependencySource::Npm(name), _) => {
                let npm = Some(self.resolve_address(name)?);
                (Some(PackageSpec { npm, ..PackageSpec::default() }), None)
            }
            (DependencySource::Path(path), _) => (Some(self.join_path(path.as_ref())?), Some(self)),
            (DependencySource::Marketplace(_), Some(owner)) => {
                (Some(owner.spec.clone()), Some(owner))
            }
            (DependencySource::Marketplace(_) | DependencySource::Unknown, _) => (None, None),
        };
        let signer = (dependency.signer.as_deref().map(str::parse).transpose())
            .map_err(|cause| Diagnostic::error(format!("its `signer` is invalid: {cause}")))?;
        let spec = source.map(|source| PackageSpec {
            subdir: dependency.subdir.clone().or(source.subdir),
            only: dependency.only.clone(),
            exclude: dependency.exclude.clone(),
            rename: dependency.rename.clone(),
            permissions: dependency.permissions.clone(),
            // Only the user may override a pinned signer.
            signer: signer.filter(|signer| *signer != workspace::Signer::None),
            ..source
        });
        Ok(Requirement {
            dependent: self.name.clone(),
            rev: dependency.rev.clone(),
            plugin: dependency.plugin.clone(),
            spec,
            inherited: owner
                .and_then(|owner| Some((owner.name.clone(), owner.find_pin()?.clone()))),
        })
    }

    /// Returns the source at `path`, which is relative to this package.
    fn join_path(&self, path: &Path) -> Result<PackageSpec, Diagnostic> {
        let mut directory = self.spec.path.clone().unwrap_or_default();
        directory.extend(&self.spec.subdir);
        self.spec.join_path(&directory, path).ok_or_else(|| {
            Diagnostic::error(format!("`{}` is outside the fetched source", path.display()))
        })
    }

    /// Resolves a relative git or npm `address`, and rejects a local address in a remote package.
    fn resolve_address(&self, address: &str) -> Result<String, Diagnostic> {
        let is_local = address.starts_with(['.', '~', '/']) || address.starts_with("file:");
        let create_error = || {
            Diagnostic::error(format!(
                "a remote source may not refer to `{address}`, on this machine"
            ))
        };
        if is_local && !self.get_source().is_local() {
            return Err(create_error());
        }
        if !address.starts_with('.') {
            return Ok(address.to_owned());
        }
        let path = self.join_path(address.as_ref())?.path.ok_or_else(create_error)?;
        Ok(format_local_address(&path))
    }

    /// Returns `true` if this package, which is in the manifest, selects each of `selectors`.
    pub(super) fn selects(&self, selectors: &[String]) -> bool {
        let only = &self.spec.only;
        let is_selected = |selector: &String| {
            let name = selector.rsplit(':').next().unwrap_or(selector);
            only.contains(selector)
                || self.loaded.package.components.iter().any(|item| item.name.as_str() == name)
        };
        only.is_empty()
            || only.iter().any(|selector| selector == "*")
            || selectors.iter().all(is_selected)
    }

    /// Returns the version or revision of this package if it does not satisfy `requirement`.
    ///
    /// A package whose version is unknown satisfies every range.
    pub(super) fn find_mismatch(&self, requirement: &Requirement) -> Option<String> {
        let rev = requirement.rev.as_deref().filter(|rev| self.spec.rev.as_deref() != Some(rev))?;
        let pin = self.find_pin();
        let tag = pin.and_then(|pin| pin.tag.as_deref()).or(self.spec.rev.as_deref());
        let Some(range) = VersionRange::from_rev(rev) else {
            let is_commit = pin.is_some_and(|pin| pin.resolved.starts_with(rev));
            return tag.filter(|tag| *tag != rev && !is_commit).map(str::to_owned);
        };
        let package = &self.loaded.package;
        let declared_version = match &requirement.plugin {
            Some(plugin) => package.plugins.get(plugin).and_then(Option::as_deref),
            None if self.spec.npm.is_some() => pin.map(Pin::format_revision),
            None => package.version.as_deref(),
        };
        // A marketplace's own tags do not determine the version of one of its plugins.
        let tagged_release = tag.and_then(Release::parse).filter(|release| {
            package.format != package::Format::Marketplace
                || requirement.plugin.as_ref().is_none_or(|plugin| release.prefix == *plugin)
        });
        let actual = tagged_release.or_else(|| Release::parse(declared_version?))?;
        (!range.matches(&actual)).then_some(actual.tag)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equivalent_urls_of_a_repository_have_one_identity() {
        let identify_url =
            |url: &str| identify_source(&Source::Git { url: url.into(), rev: Some("v1".into()) });
        let equivalent_urls = [
            "https://example.com/Org/kit.git/",
            "ssh://git@example.com/org/kit",
            "git@example.com:org/kit.git",
        ];
        for url in equivalent_urls {
            assert_eq!(identify_url(url), "example.com/org/kit", "{url}");
        }
        assert_eq!(identify_url("file:///srv/Kit"), identify_url("/srv/Kit"));
        assert_ne!(identify_url("/srv/Kit"), identify_url("/srv/kit"));
    }
}
