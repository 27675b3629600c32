//! Target operations without faults.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{FileExt, PermissionsExt},
    path::Path,
};

use protocol::{
    ApplyRequest, Digest, ProviderInfo, SealedPlan, VERSION,
    bundle::{Bundle, Member},
    status::{Cleanup, Drift, ProviderState, Record, Status, Summary, TargetState},
};
use providerctl_tests::faulty::STATE_FILE;

fn read_record(target: &Path) -> Option<Record> {
    serde_json::from_slice(&fs::read(target.join(STATE_FILE)).ok()?).ok()
}

pub(crate) fn read_status(info: &ProviderInfo, target: &Path) -> Status {
    let (record, digest) = (read_record(target), Digest::of([]));
    let summary = record.clone().map(|record| Summary {
        setup_stable_id: record.setup_stable_id,
        setup_version: record.setup_version,
        operation_id: record.operation_id,
        backup_ref: None,
        recorded_identity: digest,
        drift_state: Drift::Clean,
    });
    Status {
        protocol_version: VERSION,
        provider_id: info.provider_id.clone(),
        harness_id: info.harness_id.clone(),
        canonical_target: target.to_owned(),
        target_digest: digest,
        target_identity_digest: digest,
        state: if record.is_some() { TargetState::Managed } else { TargetState::Unmanaged },
        cleanup_state: Cleanup::None,
        journal: None,
        backups: Vec::new(),
        shadowed_by: Vec::new(),
        provider_state: ProviderState { present: record.is_some(), readable: None, summary },
        record,
        instruction_region: None,
        configuration_ownership: None,
    }
}

/// Deletes the previously written files, and writes the bundle of `request`, if any.
pub(crate) fn install_bundle(info: &ProviderInfo, request: &ApplyRequest, plan: &SealedPlan) {
    let target = &request.target;
    let bundle = request.bundle.as_ref().map(|file| Bundle::open(file, info).unwrap());
    for path in read_record(target).into_iter().flat_map(|record| record.written_paths) {
        let _ = fs::remove_file(target.join(path));
    }
    if let Some(bundle) = &bundle {
        bundle.members.iter().for_each(|member| write_member(target, bundle, member));
    }
    let record = Record {
        state_schema: 1,
        provider_version: plan.provider_version.clone(),
        provider_build_digest: plan.provider_build_digest,
        provider_release_digest: Some(plan.provider_release_digest),
        operation_id: plan.operation_id.clone(),
        provider_plan_digest: Some(plan.digest()),
        projection_profile_digest: Some(plan.projection_profile_digest),
        target_precondition_digest: plan.expected_target_digest,
        previous_verified_identity: None,
        backup_ref: None,
        drift_state: Drift::Clean,
        setup_stable_id: bundle.as_ref().and_then(|bundle| bundle.setup.stable_id.clone()),
        setup_version: None,
        setup_version_passport_digest: None,
        setup_definition_digest: None,
        component_refs: Vec::new(),
        bundle_format: plan.bundle.as_ref().map(|echo| echo.bundle_format.clone()),
        bundle_digest: plan.bundle.as_ref().map(|echo| echo.bundle_digest),
        artifact_digest: plan.bundle.as_ref().map(|echo| echo.artifact_digest),
        native_ownership: Vec::new(),
        written_paths: bundle
            .into_iter()
            .flat_map(|bundle| bundle.members)
            .map(|member| member.path)
            .collect(),
    };
    fs::write(target.join(STATE_FILE), serde_json::to_vec(&record).unwrap()).unwrap();
}

fn write_member(target: &Path, bundle: &Bundle, member: &Member) {
    let path = target.join(&member.path);
    let mut bytes = vec![0; member.extent.len as usize];
    bundle.file.read_exact_at(&mut bytes, member.extent.offset).unwrap();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    let mode = Permissions::from_mode(if member.state.executable { 0o755 } else { 0o644 });
    fs::File::open(path).unwrap().set_permissions(mode).unwrap();
}
