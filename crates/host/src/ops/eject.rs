//! Plans `eject`, and finds an ejected project for `undo`.

use std::path::Path;

use diagnostics::Result;
use workspace::{Machine, Observer, Workspace};

use crate::{
    plan::{
        Plan, PlanMode, PlannerOptions,
        eject::{CAUSE, LossPolicy},
        planner::plan_manifest,
    },
    state::{history::History, transaction::Cause},
};

/// Plans outputs that work without providerctl, and the deletion of the manifest and the lockfile.
pub fn plan_eject(
    workspace: &Workspace,
    options: &PlannerOptions,
    policy: LossPolicy,
    observer: &dyn Observer,
) -> Result<Plan> {
    let options = PlannerOptions { mode: PlanMode::Eject(policy), ..options.clone() };
    plan_manifest(workspace, &options, observer)
}

/// Finds the project at or above `directory` that was ejected last, unless a manifest is nearer.
pub fn find_ejected_project(machine: &Machine, directory: &Path) -> Option<Workspace> {
    let directory = directory.canonicalize().ok()?;
    let roots = directory.ancestors().take_while(|root| !Workspace::contains_manifest(root));
    roots.map(|root| Workspace::open_project(machine.clone(), root)).find(|workspace| {
        let history = History::open(workspace);
        let latest_intent =
            history.find_undoable_generation().and_then(|number| history.load_intent(number));
        latest_intent.is_ok_and(|intent| intent.generation.cause == Cause::Command(CAUSE.into()))
    })
}
