//! Limits the conflicts that stop a command to the outputs that the command changes.

use std::collections::BTreeSet;

use package::Name;
use workspace::{ComponentId, LockfileSummary, Manifest, ManifestEdit};

use super::{PlanMode, PlannerOptions, UpdateScope, lockfile::compute_request_digest};
use crate::resolve::packages::Resolution;

/// The packages that a command changes, for any command but a plain `apply`.
#[derive(Default)]
pub(super) struct ConflictScope {
    packages: BTreeSet<Name>,
    /// The servers that the command adds to a manifest.
    added_servers: BTreeSet<Name>,
    /// `true` if the command may need a new output of any component, as `enable` does.
    may_add_any: bool,
}

impl ConflictScope {
    /// Returns the scope of `options`, or `None` if every conflict stops the plan.
    pub(super) fn new<'a>(
        options: &PlannerOptions,
        layers: impl Iterator<Item = (&'a Manifest, &'a LockfileSummary)>,
        resolution: &Resolution,
    ) -> Option<Self> {
        if matches!(options.mode, PlanMode::Eject(_)) {
            let packages = layers.flat_map(|layer| layer.0.packages.keys().cloned()).collect();
            return Some(Self { packages, may_add_any: true, ..Self::default() });
        }
        let has_edit = options.edit.is_some() || options.local_edit.is_some();
        if !has_edit && options.update == UpdateScope::None && options.patch.is_none() {
            return None;
        }
        let packages =
            layers.flat_map(|layer| layer.0.packages.iter().map(move |package| (package, layer)));
        let changed_packages = packages.filter(|((name, spec), (manifest, lockfile))| {
            let request_digest =
                compute_request_digest(manifest, spec, resolution.patches.iter_digests(name));
            // Updating a package also updates its dependencies.
            let mut roots =
                resolution.iter_layers().flat_map(|layer| layer.dependencies.list_roots(name));
            options.update.contains(name)
                || roots.any(|root| options.update.contains(&root))
                || lockfile
                    .packages
                    .get(*name)
                    .is_none_or(|locked| locked.request != request_digest)
        });
        let packages = changed_packages.map(|((name, _), _)| name.clone()).collect();
        let mut scope = Self { packages, ..Self::default() };
        for edit in
            options.edit.iter().chain(&options.local_edit).flat_map(ManifestEdit::list_edits)
        {
            match edit {
                ManifestEdit::Reselect { name, .. } => _ = scope.packages.insert(name.clone()),
                ManifestEdit::AddServers { servers, .. } => {
                    scope.added_servers.extend(servers.keys().cloned())
                }
                ManifestEdit::SetDisabled { is_disabled: false, .. } => scope.may_add_any = true,
                _ => {}
            }
        }
        Some(scope)
    }

    /// Returns `true` if the command may be the reason that `owner` needs a new output.
    pub(super) fn may_add(&self, owner: &ComponentId) -> bool {
        self.may_add_any
            || match &owner.package {
                Some(package) => self.packages.contains(package),
                None => self.added_servers.contains(&owner.name),
            }
    }

    /// Returns `true` if the command changes `package`. `None` is the manifest's own servers.
    pub(super) fn contains(&self, package: Option<&Name>) -> bool {
        package.is_none_or(|name| self.packages.contains(name))
    }
}
