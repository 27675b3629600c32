//! Stage 4: compares the desired outputs with the ledger, the lockfiles and the disk.

use diagnostics::Result;
use package::Time;
use tracing::debug_span;
use workspace::{ComponentId, LockedOutput};

use super::inputs::Inputs;
use crate::{
    plan::{
        PlanMode, case_collisions,
        compare::CompareOptions,
        conflict_scope::ConflictScope,
        desired::DesiredState,
        layers::LayerInputs,
        lockfile::verify_locked_outputs,
        modified_outputs::ModifiedOutputs,
        patch::CapturedEdits,
        reconcile::{Reconciliation, reconcile_targets},
        source_guard,
    },
    resolve::packages::Resolution,
    state::store::Store,
};

/// Decides each output of `desired`. The `captured_edits` may be overwritten.
pub(super) fn reconcile_outputs<'a>(
    inputs: &Inputs<'a>,
    resolution: &Resolution,
    desired: &DesiredState<'_>,
    captured_edits: &CapturedEdits,
    modified_outputs: &ModifiedOutputs<'_>,
) -> Result<Reconciliation<'a>> {
    let _span = debug_span!("reconcile", components = desired.components.len()).entered();
    let Inputs { workspace, options, ledger, targets, .. } = inputs;
    let LayerInputs { manifest, lockfile, .. } = &inputs.shared;
    let is_rebooted = ledger.is_from_another_boot(&workspace.machine);
    let store = is_rebooted.then(|| Store::open(&workspace.state.store_dir())).transpose()?;
    let personal_manifest =
        inputs.personal.iter().map(|item| (&item.own_manifest, &item.layer.lockfile.summary));
    let manifests = [(&manifest.manifest, &lockfile.summary)].into_iter().chain(personal_manifest);
    let scope = ConflictScope::new(options, manifests, resolution);
    let compare_options = CompareOptions {
        on_conflict: options.on_conflict,
        now: Time::now(),
        store_after_reboot: store.as_ref(),
        lockfile_changed: lockfile.is_changed,
        scope: scope.as_ref(),
        captured_edits,
        modified_outputs,
    };
    let is_ignored = |owner: &ComponentId| {
        resolution.is_skipped(owner)
            || matches!(&options.mode, PlanMode::AutoApply { skipped } if skipped.contains(owner))
    };
    let mut locked_outputs = lockfile.list_outputs(targets)?;
    if let Some(personal) = &inputs.personal {
        let is_withheld = |output: &LockedOutput| {
            let context = targets.find_by_harness(&output.writer);
            context.is_some_and(|context| {
                desired.overlay.withheld.contains_key(&(context.id, output.key.clone()))
            })
        };
        locked_outputs.retain(|(_, output)| !is_withheld(output));
        locked_outputs.extend(personal.layer.lockfile.list_outputs(targets)?);
    }
    let mut warnings = Vec::new();
    let takeover_outputs = (options.takeover.as_ref())
        .map(|takeover| {
            takeover.list_outputs(desired, targets, ledger, &locked_outputs, &mut warnings)
        })
        .transpose()?;
    let imported_outputs =
        (options.imported_outputs.iter().chain(&captured_edits.imported_outputs))
            .chain(takeover_outputs.iter().flatten());
    locked_outputs.extend(imported_outputs.map(|imported| (&imported.owner, &imported.output)));
    let mut reconciliation = reconcile_targets(
        workspace,
        targets,
        desired,
        ledger,
        &locked_outputs,
        is_ignored,
        compare_options,
    )?;
    reconciliation.builder.report.remarks.append(&mut warnings);
    if reconciliation.pending.iter().any(|change| change.desired_state().is_some()) {
        case_collisions::check_outputs(desired)?;
    }
    source_guard::check_source_deletions(
        &reconciliation.pending,
        workspace,
        &lockfile.summary,
        targets,
        options.on_conflict,
    )?;
    if options.mode == PlanMode::Status {
        locked_outputs
            .retain(|(owner, _)| resolution.iter_layers().any(|layer| layer.is_absent(owner)));
        verify_locked_outputs(&locked_outputs, targets, &mut reconciliation)?;
    }
    Ok(reconciliation)
}
