//! Selects the revision of a package that satisfies all of its dependents.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::Result;
use package::{Name, Pin, Release, Source, Upstream, VersionRange};
use workspace::{LockedPackage, PackageSpec};

use super::{
    graph::intersect_permissions,
    requirement::{PackageView, Requirement},
};
use crate::resolve::sources::SourceLoader;

/// The table and the pins with which a package is loaded.
#[derive(Clone, PartialEq)]
pub(super) struct Selection {
    pub spec: PackageSpec,
    pub pins: Vec<Pin>,
    pub origin: SelectionOrigin,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SelectionOrigin {
    /// The lockfile has this revision.
    Lockfile,
    /// The revision is the latest that the table allows, or that of the pins.
    Upstream,
}

/// The inputs from which the revision of one package is selected.
pub(super) struct RevisionSelector<'a> {
    pub name: &'a Name,
    pub requirements: &'a [Requirement],
    pub locked: &'a BTreeMap<Name, LockedPackage>,
    pub loader: &'a SourceLoader<'a>,
    pub is_updating: bool,
}

impl RevisionSelector<'_> {
    /// Selects the revision of a dependency. Returns `None` if no revision satisfies every
    /// dependent.
    pub(super) fn select(&self) -> Result<Option<Selection>> {
        // A remote entry that has a range is fetched from its own repository.
        let located_requirements =
            self.requirements.iter().filter(|requirement| requirement.spec.is_some());
        let first_requirement =
            located_requirements.min_by_key(|item| item.inherited.is_some() || item.rev.is_none());
        let Some((first_requirement, spec)) = first_requirement.and_then(|first_requirement| {
            Some((first_requirement, first_requirement.spec.as_ref()?))
        }) else {
            return Ok(None);
        };
        let spec = self.merge_selectors(spec);
        if let Some(selection) = self.select_locked_revision(first_requirement, &spec) {
            return Ok(Some(selection));
        }
        let select_upstream = |spec| {
            Ok(Some(Selection { spec, pins: Vec::new(), origin: SelectionOrigin::Upstream }))
        };
        let (names, ranges) = self.partition_revs();
        if let (Some(npm), None) = (&spec.npm, &first_requirement.inherited) {
            let revs = Vec::from_iter(self.list_revs()).join(" ");
            let npm = Some(if revs.is_empty() { npm.clone() } else { format!("{npm}@{revs}") });
            return select_upstream(PackageSpec { npm, ..spec });
        }
        if spec.git.is_some() && (!names.is_empty() || (self.loader.offline && !ranges.is_empty()))
        {
            let rev = names.first().copied().or(self.list_revs().first().copied());
            return if names.len() > 1 { Ok(None) } else { select_upstream(with_rev(spec, rev)) };
        }
        if spec.git.is_some() && !ranges.is_empty() {
            let releases = self.list_releases(&spec)?;
            let prefixes = self.list_prefixes(first_requirement, &spec);
            let highest_release =
                prefixes.iter().find_map(|prefix| find_highest_release(&releases, prefix, &ranges));
            if let Some(release) = highest_release {
                return select_upstream(with_rev(spec, Some(&release.tag)));
            }
            // An untagged plugin is taken from the marketplace, and its declared version is
            // checked.
            if first_requirement.inherited.is_none()
                || releases.iter().any(|item| prefixes.contains(&item.prefix))
            {
                let branch = self
                    .list_revs()
                    .into_iter()
                    .find(|rev| !rev.contains(['^', '~', '<', '>', '=', '*', ' ']));
                return branch.map_or(Ok(None), |rev| select_upstream(with_rev(spec, Some(rev))));
            }
        }
        let pins = Vec::from_iter(first_requirement.inherited.iter().map(|(_, pin)| pin.clone()));
        Ok(Some(Selection { spec, pins, origin: SelectionOrigin::Upstream }))
    }

    /// Returns the highest tag that both the range of `package`, which is in the manifest, and its
    /// dependents allow, if its pinned tag does not satisfy them.
    pub(super) fn find_lower_tag(&self, package: PackageView<'_>) -> Result<Option<String>> {
        let pinned_release = package.find_pin().and_then(|pin| Release::parse(pin.tag.as_ref()?));
        let range = package.spec.rev.as_deref().and_then(VersionRange::from_rev);
        let is_satisfied =
            self.requirements.iter().all(|item| package.find_mismatch(item).is_none());
        let (Some(pinned_release), Some(range), false) =
            (pinned_release, range, is_satisfied || self.loader.offline)
        else {
            return Ok(None);
        };
        let (names, mut ranges) = self.partition_revs();
        ranges.push(range);
        let mut releases = self.list_releases(package.spec)?;
        releases.retain(|release| names.iter().all(|name| release.tag == *name));
        let highest_release = find_highest_release(&releases, &pinned_release.prefix, &ranges);
        Ok(highest_release
            .filter(|release| **release != pinned_release)
            .map(|release| release.tag.clone()))
    }

    /// Returns the locked revision, if it is of the source of `spec` and satisfies every dependent.
    fn select_locked_revision(
        &self,
        first_requirement: &Requirement,
        spec: &PackageSpec,
    ) -> Option<Selection> {
        let locked_package = self.locked.get(self.name).filter(|_| !self.is_updating)?;
        let spec = adopt_locked_source(spec, locked_package)?;
        let pin = locked_package.pins.iter().find(|pin| pin.source == locked_package.source);
        let tag = pin.and_then(|pin| pin.tag.as_deref()).or(spec.rev.as_deref());
        let prefixes = self.list_prefixes(first_requirement, &spec);
        let release = match &spec.npm {
            Some(_) => pin.and_then(|pin| Release::parse(pin.format_revision())),
            None => {
                tag.and_then(Release::parse).filter(|release| prefixes.contains(&release.prefix))
            }
        };
        let is_satisfied = |rev: &&str| match (VersionRange::from_rev(rev), &release) {
            _ if tag == Some(*rev) || locked_package.source.ends_with(&format!("@{rev}")) => true,
            (Some(range), Some(release)) => range.matches(release),
            // The version that the package declares is checked once it is loaded.
            (Some(_), None) => first_requirement.inherited.is_some() || spec.path.is_some(),
            (None, _) => false,
        };
        // A package in the source of its dependent is updated with it, unless a range selected its
        // tag.
        let is_owner_updated = first_requirement.inherited.as_ref().is_some_and(|(owner, pin)| {
            let is_pinned = |owner: &LockedPackage| {
                owner.pins.iter().any(|locked_pin| locked_pin.resolved == pin.resolved)
            };
            (release.is_none() || first_requirement.rev.is_none())
                && !self.locked.get(owner).is_none_or(is_pinned)
        });
        (self.list_revs().iter().all(is_satisfied) && !is_owner_updated).then(|| Selection {
            spec,
            pins: locked_package.pins.clone(),
            origin: SelectionOrigin::Lockfile,
        })
    }

    /// Returns `spec` with every component that a dependent selects, and the narrowest confinement.
    fn merge_selectors(&self, spec: &PackageSpec) -> PackageSpec {
        let iter_specs =
            || self.requirements.iter().filter_map(|requirement| requirement.spec.as_ref());
        let only: BTreeSet<_> = iter_specs().flat_map(|spec| spec.only.iter().cloned()).collect();
        let selects_all = iter_specs().any(|spec| spec.only.is_empty());
        let mut merged_spec = spec.clone();
        merged_spec.only = if selects_all { Vec::new() } else { only.into_iter().collect() };
        merged_spec
            .exclude
            .retain(|selector| iter_specs().all(|spec| spec.exclude.contains(selector)));
        merged_spec.permissions =
            intersect_permissions(iter_specs().filter_map(|spec| spec.permissions.as_ref()));
        merged_spec.signer = iter_specs().find_map(|spec| spec.signer);
        merged_spec
    }

    fn list_revs(&self) -> BTreeSet<&str> {
        self.requirements.iter().filter_map(|requirement| requirement.rev.as_deref()).collect()
    }

    /// Returns the required branches, tags and commits, and the required ranges.
    fn partition_revs(&self) -> (Vec<&str>, Vec<VersionRange>) {
        let revs = self.list_revs();
        let ranges = revs.iter().filter_map(|rev| VersionRange::from_rev(rev)).collect();
        (revs.into_iter().filter(|rev| VersionRange::from_rev(rev).is_none()).collect(), ranges)
    }

    /// Lists the prefixes of the package's tags. In a marketplace, the only prefix is the plugin's
    /// name.
    fn list_prefixes(&self, first_requirement: &Requirement, spec: &PackageSpec) -> Vec<String> {
        let request = self.loader.workspace.source_resolver().build_load_request(self.name, spec);
        let source_prefixes =
            first_requirement.inherited.is_none().then(|| request.list_tag_prefixes());
        first_requirement
            .plugin
            .iter()
            .cloned()
            .chain(source_prefixes.into_iter().flatten())
            .collect()
    }

    fn list_releases(&self, spec: &PackageSpec) -> Result<Vec<Release>> {
        let SourceLoader { workspace, policy, session, .. } = *self.loader;
        let source = workspace.source_resolver().build_load_request(self.name, spec).source;
        policy.admit_source(Pin::strip_revision(&source.to_string()))?;
        let Source::Git { url, .. } = source else { return Ok(Vec::new()) };
        Ok(Upstream { cache: &workspace.machine.dirs.cache, session }.list_releases(&url)?)
    }
}

/// Returns `spec` at the revision of `locked`, if both have the same source.
pub(super) fn adopt_locked_source(
    spec: &PackageSpec,
    locked: &LockedPackage,
) -> Option<PackageSpec> {
    let mut adopted_spec = spec.clone();
    if spec.git.is_some() {
        adopted_spec.rev = locked.source.split_once('#').map(|(_, rev)| rev.to_owned());
    }
    if let (Some(npm), Some(locked)) = (&mut adopted_spec.npm, locked.source.strip_prefix("npm:"))
        && Source::split_npm_spec(npm).0 == Source::split_npm_spec(locked).0
    {
        locked.clone_into(npm);
    }
    (adopted_spec.format_source() == locked.source).then_some(adopted_spec)
}

fn with_rev(spec: PackageSpec, rev: Option<&str>) -> PackageSpec {
    PackageSpec { rev: rev.map(str::to_owned), ..spec }
}

/// Finds the first of `releases`, which are sorted, that has `prefix` and is in each of `ranges`.
fn find_highest_release<'a>(
    releases: &'a [Release],
    prefix: &str,
    ranges: &[VersionRange],
) -> Option<&'a Release> {
    let mut series = releases.iter().filter(|release| release.prefix == prefix);
    series.find(|release| ranges.iter().all(|range| range.matches(release)))
}
