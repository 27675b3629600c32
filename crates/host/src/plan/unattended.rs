//! Builds plans for auto-apply, which grant no approval and resolve no conflict.

use std::{collections::BTreeSet, path::PathBuf};

use diagnostics::Result;
use package::Kind;
use providerctl_fs::is_being_written;
use workspace::{ComponentId, Observer, Workspace};

use super::{Change, Plan, PlanMode, PlannerOptions, Report, planner::plan_manifest};

/// Plans the changes that need no confirmation. Returns `None` if there are none.
pub(crate) fn plan_unattended_apply(
    workspace: &Workspace,
    observer: &dyn Observer,
) -> Result<Option<Plan>> {
    let plan_without = |skipped| {
        let options =
            PlannerOptions { mode: PlanMode::AutoApply { skipped }, ..Default::default() };
        plan_manifest(workspace, &options, observer)
    };
    let mut plan = plan_without(BTreeSet::new())?;
    let blocked_components = plan.report.find_blocked_components();
    if !blocked_components.is_empty() {
        plan = plan_without(blocked_components.clone())?;
        // A source may have changed between the two plans.
        if !plan.report.find_blocked_components().is_subset(&blocked_components) {
            return Ok(None);
        }
    } else if plan.grants_approval()? {
        return Ok(None);
    }
    Ok(Some(plan).filter(|plan| !plan.is_empty() && plan.report.conflicts.is_empty()))
}

impl Report {
    /// Lists the changed files that another program has open for writing.
    pub(crate) fn find_open_files(&self) -> BTreeSet<&PathBuf> {
        let mut paths: BTreeSet<_> = self.changes().flat_map(|change| &change.paths).collect();
        paths.retain(|path| is_being_written(path));
        paths
    }

    /// Lists the components that need approval, conflict, lack an entry, or change an open file.
    fn find_blocked_components(&self) -> BTreeSet<ComponentId> {
        let mut owners: BTreeSet<_> =
            self.conflicts.iter().filter_map(|conflict| conflict.owner.clone()).collect();
        let open_files = self.find_open_files();
        let is_contended = |change: &Change| {
            change.restores_entry || change.paths.iter().any(|path| open_files.contains(path))
        };
        for package in &self.packages {
            let has_effects = package.changes.iter().any(|change| !change.effects.is_empty());
            // An approval covers the package's root and plugin directories, which contain the
            // scripts.
            let blocked_changes = (package.changes.iter()).filter(|change| {
                !change.effects.is_empty()
                    || (has_effects && matches!(change.kind, Kind::Root | Kind::Plugin))
                    || is_contended(change)
            });
            owners.extend(blocked_changes.map(|change| ComponentId {
                package: package.name.clone(),
                kind: change.kind,
                name: change.name.clone(),
            }));
        }
        owners
    }
}
