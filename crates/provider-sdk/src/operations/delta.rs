//! Implements the operations on a `providerctl-bundle/1`. The host tracks ownership and keeps the
//! write-ahead log, so the provider stores only the boot ID of the prepare step.

use std::{
    fs::{self, File},
    io::{self, Write},
};

use diagnostics::IoContext;
use protocol::{
    Applied, ApplyRequest, BundleFile, Operation, Plan, Profile, Reason, RecoveryMode, SealedPlan,
    Step,
    delta::{self, Delta},
};

use crate::{
    Incoming,
    context::{ProviderContext, check_plan_current},
    dir::read_boot_id,
    error::{Result, create_unsupported_error},
    operations::stateful::OperationContext,
    transaction::{BootState, Transaction},
};

const PREPARED_FILE: &str = "prepared";

pub(crate) fn is_delta(bundle: &BundleFile) -> bool {
    bundle.echo.bundle_format == delta::FORMAT
}

/// Validates `bundle` against every scope, since a delta names none. One match is sufficient.
pub(crate) fn validate_in_any_scope(
    provider: &ProviderContext<'_>,
    bundle: &BundleFile,
) -> Result<()> {
    let delta = load_delta(provider, bundle)?;
    let matching_profile =
        provider.info.profiles().find(|profile| delta.check_namespaces(profile).is_ok());
    validate_delta(provider, &delta, matching_profile.unwrap_or(&provider.info.projection_profile))
}

pub(crate) fn plan(
    context: &OperationContext<'_>,
    plan: &mut Plan,
    bundle: &BundleFile,
) -> Result<()> {
    if plan.recovery_mode != Some(RecoveryMode::Forward) || plan.operation == Operation::Remove {
        return Err(create_unsupported_error(
            "a delta other than for `install` or `replace` in forward mode",
        ));
    }
    let delta = load_delta(context.provider, bundle)?;
    validate_delta(context.provider, &delta, context.profile)?;
    plan.effects = vec![summarize_delta(&delta)];
    Ok(())
}

pub(crate) fn apply(
    context: &OperationContext<'_>,
    plan: &SealedPlan,
    request: &ApplyRequest,
    bundle: &BundleFile,
) -> Result<Applied> {
    let delta = load_delta(context.provider, bundle)?;
    delta.check_namespaces(context.profile)?;
    let transaction = Transaction::new(&context.target, &context.state, &delta, plan.digest());
    let state = context.state.lock()?;
    let marker = format!("{} {}", plan.digest(), read_boot_id()?);
    let mut applied = Applied::from_plan(plan, request.step);
    match request.step {
        Step::Prepare => {
            check_plan_current(plan, request)?;
            // No fsync is needed: after a power failure, the marker has a stale boot ID.
            state
                .create(PREPARED_FILE)?
                .write_all(marker.as_bytes())
                .path_context("write", context.state.get_file_path(PREPARED_FILE))?;
            transaction.prepare()?;
        }
        Step::Commit => {
            let stored_text =
                context.state.open(PREPARED_FILE)?.and_then(|file| io::read_to_string(file).ok());
            let boot_state = if stored_text == Some(marker) {
                BootState::SameBoot
            } else {
                BootState::MaybeRebooted
            };
            applied.skipped = transaction.commit(boot_state)?;
            applied.target_identity_digest = Some(context.read_digest()?);
        }
        Step::Cancel => {
            transaction.cancel()?;
            state.remove(PREPARED_FILE)?;
        }
    }
    Ok(applied)
}

/// Returns a one-line summary of the changes in `delta`.
fn summarize_delta(delta: &Delta) -> String {
    let write_count = delta.files.iter().filter(|file| file.desired.is_some()).count();
    let edit_count: usize = delta.shared.iter().map(|file| file.edits.len()).sum();
    format!(
        "files written: {write_count}, deleted: {}; entries edited: {edit_count}",
        delta.files.len() - write_count
    )
}

fn load_delta(provider: &ProviderContext<'_>, bundle: &BundleFile) -> Result<Delta> {
    let bytes = fs::read(&bundle.path).path_context("read", &bundle.path)?;
    if delta::compute_bundle_ref(&bytes) != bundle.echo {
        let path = bundle.path.display();
        let detail = format!("`{path}` does not match `--artifact-digest` or `--bundle-size`");
        return Err(Reason::DigestMismatch.with_detail(detail));
    }
    let delta: Delta = serde_json::from_slice(&bytes).map_err(|cause| {
        Reason::UnsupportedBundleFormat.with_detail(format!("the bundle is not a delta: {cause}"))
    })?;
    if delta.harness_id != provider.info.harness_id {
        let detail = format!("the bundle is for the harness {:?}", delta.harness_id);
        return Err(Reason::ProjectionProfileMismatch.with_detail(detail));
    }
    Ok(delta)
}

fn validate_delta(provider: &ProviderContext<'_>, delta: &Delta, profile: &Profile) -> Result<()> {
    delta.check_namespaces(profile)?;
    let mut written_files =
        delta.files.iter().filter_map(|file| Some((&file.path, file.desired?))).peekable();
    if written_files.peek().is_none() {
        return Ok(());
    }
    let pack = File::open(&delta.pack).path_context("read", &delta.pack)?;
    provider.validate_files(written_files.map(|(path, new)| Incoming {
        path,
        scope: profile.target_scope,
        executable: new.state.executable,
        pack: &pack,
        extent: new.extent,
        warnings: &provider.warning_sender,
    }))
}
