//! Stage 5: builds the steps, the report and the next host files.

use diagnostics::{Error, ErrorKind, Result};
use package::Blob;
use tracing::debug_span;

use super::{cause::build_cause, inputs::Inputs};
use crate::{
    plan::{
        Action, PackageReport, Plan, PlanMode, Report, approvals,
        builder::PlanBuilder,
        context_cost::sum_tokens,
        desired::DesiredState,
        eject, gitignore,
        layers::LayerInputs,
        package_report::{
            add_personal_packages, add_server_bases, describe_packages, report_diagnostics,
        },
        patch,
        personal::{self, PersonalInputs},
        reconcile::Reconciliation,
        steps::add_steps,
    },
    resolve::packages::Resolution,
    state::transaction::{Cause, HostFile},
};

/// Builds the steps, the report and the next manifest, lockfile and approvals.
pub(super) fn build_plan(
    inputs: Inputs<'_>,
    resolution: &Resolution,
    desired: &DesiredState<'_>,
    reconciliation: Reconciliation<'_>,
) -> Result<Plan> {
    let _span = debug_span!("build_plan", changes = reconciliation.pending.len()).entered();
    let Inputs { workspace, options, shared, personal, ledger, targets, approvals, .. } = inputs;
    let (manifest, lockfile) = (&shared.manifest.manifest, &shared.lockfile);
    let Reconciliation { mut builder, pending, mut changes, overrides } = reconciliation;
    let iter_layers = || [&shared].into_iter().chain(personal.iter().map(|item| &item.layer));
    iter_layers().for_each(|layer| layer.add_preconditions(&mut builder));
    personal::report_disabling_settings(&mut changes, desired, options);
    let mut next_approvals =
        approvals::collect_approvals(desired, resolution, &targets, &approvals, &mut changes);
    next_approvals.links = inputs.approved_links;

    let (steps_result, ((lockfile_text, mut summary), ignore_patterns)) = rayon::join(
        || add_steps(&mut builder, pending, &targets, &ledger),
        || {
            let next_lockfile = lockfile.build_next_lockfile(
                workspace, manifest, resolution, desired, &targets, &overrides,
            );
            (
                next_lockfile.render(),
                manifest.gitignore.then(|| gitignore::list_patterns(&next_lockfile)),
            )
        },
    );
    let writes_lockfile = summary.rendered_digest != lockfile.summary.rendered_digest;
    if !writes_lockfile {
        summary.file_digest = lockfile.summary.file_digest;
    } else if let Some(text) = &lockfile_text {
        workspace::check_size(text)?;
    }
    steps_result?;
    let changes_outputs = builder.target_changes.values().any(|target| !target.outputs.is_empty());
    // The outputs of an absent package stay installed, but `desired` lacks them.
    let has_all_packages = resolution.iter_layers().all(|layer| layer.absent_packages.is_empty());
    if (writes_lockfile || changes_outputs) && has_all_packages && options.mode != PlanMode::Status
    {
        builder.token_totals = Some(sum_tokens(desired, &inputs.enabled_layouts));
    }

    let PlanBuilder { report, transaction, .. } = &mut builder;
    // The ledger omits user-owned outputs, so the summary is then incomplete.
    summary.complete = report.conflicts.is_empty() && resolution.absent_packages.is_empty();
    report.interrupted = workspace.state.has_intent();
    report.packages = describe_layers(&shared, personal.as_ref(), resolution);
    report.add_changes(changes);
    let reported_digests = (!options.all_notes).then_some(&ledger.reported_diagnostics);
    let reported_digests = report_diagnostics(desired, resolution, reported_digests, report);
    // The user does not see the diagnostics of an auto-apply, so they are not marked as reported.
    if !matches!(options.mode, PlanMode::AutoApply { .. }) {
        transaction.reported_diagnostics = reported_digests;
    }
    report_exclusions(resolution, report)?;
    if (writes_lockfile || desired.locked_servers.has_unresolved) && options.locked {
        let message = "the lockfile would change, and `--locked` was given";
        return Err(Error::new(ErrorKind::Stale, message)
            .hint("run `providerctl apply` without `--locked`, and commit the lockfile"));
    }

    if let Some(personal) = &personal {
        personal.write_git_exclude(
            &mut builder,
            desired,
            &targets,
            &resolution.patches,
            manifest,
        )?;
    }
    if matches!(options.mode, PlanMode::Eject(_)) {
        let files = iter_layers().flat_map(LayerInputs::list_host_files).collect();
        eject::release_workspace(&mut builder, &ledger, &targets, files, &resolution.patches)?;
        return builder.build(ledger, Cause::Command(eject::CAUSE.into()), Some(Vec::new()));
    }

    // The lockfiles and the approvals describe a whole manifest, so a partial plan keeps them.
    let is_complete =
        !matches!(&options.mode, PlanMode::AutoApply { skipped } if !skipped.is_empty());
    if let Some(personal) = &personal {
        if is_complete {
            let next_lockfile = personal.layer.lockfile.build_next_lockfile(
                workspace,
                &personal.own_manifest,
                resolution,
                desired,
                &targets,
                &overrides,
            );
            personal.write_lockfile(&mut builder, &next_lockfile)?;
        }
        personal.layer.write_manifest(&mut builder)?;
    } else if is_complete {
        personal::git_exclude::prune_block(&mut builder, &ledger, (desired, &targets))?;
    }
    if is_complete {
        builder.transaction.lockfile = summary;
        shared.write_manifest(&mut builder)?;
        patch::write_patches(&mut builder, &resolution.patches)?;
        gitignore::write_block(&mut builder, ignore_patterns.as_deref())?;
        if writes_lockfile {
            builder.write_host_file(HostFile::Lock, lockfile.path.clone(), lockfile_text)?;
        }
        if next_approvals != approvals && options.mode != PlanMode::Status {
            let (path, text) = (workspace.state.approvals_path(), next_approvals.to_json()?);
            builder.write_host_file(HostFile::Approvals, path, Some(Blob::from_text(text)))?;
        }
    }
    builder.build(
        ledger,
        build_cause(options),
        resolution.personal.as_deref().unwrap_or(resolution).bindings.clone(),
    )
}

/// Describes the packages of both layers.
fn describe_layers(
    shared: &LayerInputs,
    personal: Option<&PersonalInputs>,
    resolution: &Resolution,
) -> Vec<PackageReport> {
    let mut packages =
        describe_packages(&shared.manifest.manifest, &shared.lockfile.summary, resolution);
    if let Some((personal, resolution)) = personal.zip(resolution.personal.as_deref()) {
        let personal_packages =
            describe_packages(&personal.own_manifest, &personal.layer.lockfile.summary, resolution);
        add_personal_packages(&mut packages, personal_packages);
    }
    add_server_bases(&mut packages, &personal.map_or(shared, |personal| &personal.layer).manifest);
    packages
}

/// Adds a remark to `report` for each invalid component that the plan excludes.
fn report_exclusions(resolution: &Resolution, report: &mut Report) -> Result<()> {
    for exclusions in resolution.iter_layers().flat_map(|layer| &layer.exclusions) {
        let removes_component = (report.packages.iter())
            .filter(|package| package.name.as_ref() == Some(&exclusions.package))
            .any(|package| package.changes.iter().any(|change| change.action == Action::Remove));
        report.remarks.extend(exclusions.to_remarks(removes_component)?);
    }
    Ok(())
}
