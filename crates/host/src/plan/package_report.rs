//! Reports the resolved packages, with their new losses and diagnostics.

use std::collections::BTreeSet;

use package::Name;
use protocol::Digest;
use workspace::{LockfileSummary, Manifest, ManifestFile, PackageSpec};

use super::{
    Loss, PackageReport, Report,
    desired::DesiredState,
    locked_servers::LockedServers,
    lockfile::{compute_request_digest, format_version},
};
use crate::resolve::{admission::collect_permissions, bases::ResolvedBase, packages::Resolution};

/// Describes the manifest's own servers and each of its packages, without their changes.
pub(super) fn describe_packages(
    manifest: &Manifest,
    lockfile: &LockfileSummary,
    resolution: &Resolution,
) -> Vec<PackageReport> {
    let servers = PackageReport { component_count: resolution.servers.len(), ..Default::default() };
    let packages = (manifest.packages.iter())
        .map(|(name, spec)| describe_package(name, spec, manifest, lockfile, resolution));
    let retained_packages = resolution.dependencies.retained.iter().filter_map(|name| {
        let locked_package = lockfile.packages.get(name)?;
        Some(PackageReport {
            name: Some(name.clone()),
            source: Some(locked_package.source.clone()),
            version: format_version(locked_package.version.as_deref(), &locked_package.pins),
            required_by: resolution.dependencies.list_dependents(name),
            ..PackageReport::default()
        })
    });
    let bases = resolution.bases.iter().map(|(name, base)| describe_base(name, base, lockfile));
    let servers = (servers.component_count > 0).then_some(servers);
    servers.into_iter().chain(packages).chain(retained_packages).chain(bases).collect()
}

fn describe_package(
    name: &Name,
    spec: &PackageSpec,
    manifest: &Manifest,
    lockfile: &LockfileSummary,
    resolution: &Resolution,
) -> PackageReport {
    let locked_package = lockfile.packages.get(name);
    let inherited_files = spec.inherited_patches.iter().flat_map(|patches| &patches.files);
    let patched_keys = inherited_files.flat_map(|files| files.keys());
    let patched_keys: BTreeSet<_> =
        patched_keys.chain(resolution.patches.iter_components(name)).collect();
    let report = PackageReport {
        name: Some(name.clone()),
        source: Some(spec.format_source()),
        required_by: resolution.dependencies.list_dependents(name),
        version: locked_package.and_then(|locked_package| {
            format_version(locked_package.version.as_deref(), &locked_package.pins)
        }),
        patched: patched_keys.into_iter().map(|(kind, name)| format!("{kind}:{name}")).collect(),
        ..PackageReport::default()
    };
    let loaded_package = resolution.sources.packages.get(name);
    let Some(loaded_package) = loaded_package.or(resolution.refused_packages.get(name)) else {
        let request = compute_request_digest(manifest, spec, resolution.patches.iter_digests(name));
        let unresolved =
            locked_package.is_none_or(|locked_package| locked_package.request != request);
        return PackageReport { unresolved, ..report };
    };
    let version = format_version(loaded_package.package.version.as_deref(), &loaded_package.pins);
    PackageReport {
        signature: resolution.signatures.get(name).cloned(),
        permissions: collect_permissions(loaded_package),
        granted: resolution.granted.get(name).cloned().unwrap_or_default(),
        component_count: loaded_package.package.components.len(),
        referenced_skills: loaded_package.package.referenced_skills.clone(),
        previous_version: report.version.filter(|old| Some(old) != version.as_ref()),
        version,
        ..report
    }
}

fn describe_base(name: &Name, base: &ResolvedBase, lockfile: &LockfileSummary) -> PackageReport {
    let version = format_version(None, &base.record.pins);
    let locked_version = lockfile
        .packages
        .get(name)
        .and_then(|locked_package| format_version(None, &locked_package.pins));
    PackageReport {
        name: Some(name.clone()),
        source: Some(base.record.source.clone()),
        signature: base.signature.clone(),
        is_new_base: !lockfile.packages.contains_key(name),
        previous_version: locked_version.filter(|old| Some(old) != version.as_ref()),
        version,
        ..PackageReport::default()
    }
}

/// Records in `packages` which base defines each server of the merged manifest `file`.
pub(super) fn add_server_bases(packages: &mut [PackageReport], file: &ManifestFile) {
    let server_bases = file.manifest.mcp.keys().filter_map(|name| {
        let layer = file.find_origin("mcp", name).filter(|layer| layer.base.is_some())?;
        Some((name.clone(), layer.label.clone()))
    });
    if let Some(servers) = packages.iter_mut().find(|package| package.name.is_none()) {
        servers.server_bases = server_bases.collect();
    }
}

/// Adds the `personal` packages to `packages`. Each replaces one of the same name.
pub(super) fn add_personal_packages(
    packages: &mut Vec<PackageReport>,
    personal: Vec<PackageReport>,
) {
    for report in personal {
        match packages.iter_mut().find(|shared| shared.name == report.name) {
            Some(servers) if report.name.is_none() => {
                servers.component_count += report.component_count
            }
            Some(shared) => {
                *shared =
                    PackageReport { unresolved: shared.unresolved || report.unresolved, ..report }
            }
            None => packages.insert(if report.name.is_none() { 0 } else { packages.len() }, report),
        }
    }
}

/// Adds to `report` the losses and diagnostics that are not in `reported_digests`, or all of them
/// if that is `None`. Returns the digests of all current losses and diagnostics.
pub(super) fn report_diagnostics(
    desired: &DesiredState<'_>,
    resolution: &Resolution,
    reported_digests: Option<&BTreeSet<Digest>>,
    report: &mut Report,
) -> BTreeSet<Digest> {
    let mut digests = BTreeSet::new();
    let mut should_report = |text: String| {
        let digest = Digest::of(text);
        let is_first = digests.insert(digest);
        reported_digests
            .is_none_or(|reported_digests| is_first && !reported_digests.contains(&digest))
    };
    for projected in &desired.components {
        for note in &projected.notes {
            if should_report(format!("{} {} {}", projected.owner, note.harness, note.message)) {
                report.losses.push(Loss { owner: projected.owner.clone(), note: note.clone() });
            }
        }
    }
    report
        .remarks
        .extend(resolution.iter_layers().flat_map(|layer| layer.warnings.iter().cloned()));
    let LockedServers { warnings, remarks, has_unresolved, .. } = &desired.locked_servers;
    report.remarks.extend_from_slice(warnings);
    report
        .remarks
        .extend(remarks.iter().filter(|remark| should_report(remark.to_string())).cloned());
    for own_servers in report.packages.iter_mut().filter(|package| package.name.is_none()) {
        own_servers.unresolved = *has_unresolved;
    }
    let sources = resolution.iter_layers().map(|layer| &layer.sources);
    for loaded_package in sources.flat_map(|item| item.bases.values().chain(item.packages.values()))
    {
        for diagnostic in loaded_package.package.iter_diagnostics() {
            if should_report(diagnostic.to_string()) {
                report.remarks.push(diagnostic.clone());
            }
        }
    }
    digests
}
