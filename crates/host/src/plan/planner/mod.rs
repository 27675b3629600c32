//! Plans a manifest in five stages, each of which is a module with one result type.

mod build;
mod cause;
mod inputs;
mod patches;
mod project;
mod queries;
mod reconcile;
mod resolve;

use diagnostics::{Error, Result};
use workspace::{Observer, Workspace};

pub(crate) use self::queries::{LayerSet, load_available_layers, resolve_manifest};
pub use self::queries::{estimate_context, load_merged_manifest};
use self::{
    build::build_plan,
    inputs::read_inputs,
    patches::edit_patches,
    project::{ServerTrees, build_desired_state, check_approvals, load_removed_hooks},
    reconcile::reconcile_outputs,
    resolve::{encode_source_caches, resolve_layers},
};
use super::{Plan, PlanMode, PlannerOptions, modified_outputs::ModifiedOutputs};

/// Plans the changes that apply the manifest. May fetch sources, and writes nothing else.
pub fn plan_manifest(
    workspace: &Workspace,
    options: &PlannerOptions,
    observer: &dyn Observer,
) -> Result<Plan> {
    if workspace.root.to_str().is_none() {
        let message = format!("the path `{}` is not UTF-8", workspace.root.display());
        return Err(Error::new_invalid(message).hint("rename that directory"));
    }
    workspace.read_and_fetch(observer, |observer| {
        let (mut inputs, mut sources) = read_inputs(workspace, options, observer)?;
        let removed_hooks = load_removed_hooks(&inputs, observer)?;
        let captured_edits = edit_patches(&mut inputs, &mut sources, observer)?;

        let mut resolution = resolve_layers(&mut inputs, sources, observer)
            .map_err(|error| captured_edits.explain_error(error))?;
        let trees = ServerTrees::read(&mut inputs)?;
        if matches!(options.mode, PlanMode::Eject(_)) {
            check_approvals(&inputs, &resolution, &trees, observer)?;
            trees.pin_servers(&mut resolution);
        }

        let (desired, (modified_outputs, source_caches)) = rayon::join(
            || build_desired_state(&inputs, &resolution, &trees, observer),
            || {
                rayon::join(
                    || ModifiedOutputs::find(&inputs.ledger, &inputs.targets),
                    || encode_source_caches(&inputs, &resolution),
                )
            },
        );
        let mut desired = desired?;
        desired.removed_hooks = removed_hooks;
        captured_edits.verify(&desired, &inputs.targets)?;
        let mut reconciliation =
            reconcile_outputs(&inputs, &resolution, &desired, &captured_edits, &modified_outputs)?;
        drop(modified_outputs);
        reconciliation.builder.source_caches = source_caches?;
        build_plan(inputs, &resolution, &desired, reconciliation)
    })
}
