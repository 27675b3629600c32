//! Implements the `status` command.

use std::fs;

use diagnostics::IoContext;
use protocol::{
    Digest, VERSION,
    status::{
        self, Cleanup, Drift, InstructionRegion, Ownership, OwnershipKind, Phase, ProviderState,
        Status, Summary, TargetState,
    },
};

use super::{
    OperationContext,
    backup::BackupSlot,
    journal::Journal,
    record::{OwnedState, Record},
    region,
};
use crate::{error::Result, state::SCHEMA_VERSION};

pub(crate) fn read_status(context: &OperationContext<'_>) -> Result<Status> {
    let (record, empty) = (context.read_record()?, OwnedState::default());
    let owned_state = record.as_ref().map_or(&empty, |record| &record.owned_state);
    let digest = context.compute_digest(owned_state);
    let is_empty =
        fs::read_dir(&context.target).path_context("list", &context.target)?.next().is_none();
    let journal = read_pending_operation(context)?;
    Ok(Status {
        protocol_version: VERSION,
        provider_id: context.provider.info.provider_id.clone(),
        harness_id: context.provider.info.harness_id.clone(),
        canonical_target: context.target.clone(),
        target_digest: digest,
        target_identity_digest: digest,
        state: match record {
            Some(_) => TargetState::Managed,
            None if is_empty => TargetState::Missing,
            None => TargetState::Unmanaged,
        },
        cleanup_state: match journal.as_ref().map(|journal| journal.phase) {
            None => Cleanup::None,
            Some(Phase::Prepared) => Cleanup::Required,
            Some(Phase::Committed) => Cleanup::Pending,
        },
        journal,
        backups: BackupSlot::load_all(context)?.into_iter().map(|slot| slot.backup).collect(),
        shadowed_by: Vec::new(),
        provider_state: ProviderState {
            present: record.is_some(),
            readable: record.is_some().then_some(true),
            summary: record.as_ref().map(|record| build_summary(record, digest)),
        },
        record: record
            .as_ref()
            .filter(|record| record.identity == digest)
            .map(|record| build_full_record(context, record)),
        instruction_region: read_region_status(context),
        configuration_ownership: Some(list_ownership(owned_state)),
    })
}

fn read_pending_operation(context: &OperationContext<'_>) -> Result<Option<status::Journal>> {
    let Some(journal) = Journal::read(context)? else { return Ok(None) };
    let plan = &journal.next.plan;
    let (operation, operation_id) = (plan.operation, plan.operation_id.clone());
    Ok(Some(status::Journal { phase: journal.read_phase(context)?, operation, operation_id }))
}

fn build_summary(record: &Record, digest: Digest) -> Summary {
    Summary {
        setup_stable_id: record.owned_state.setup.stable_id.clone(),
        setup_version: record.owned_state.setup.version.clone(),
        operation_id: record.plan.operation_id.clone(),
        backup_ref: record.backup_ref.clone(),
        recorded_identity: record.identity,
        drift_state: if record.identity == digest { Drift::Clean } else { Drift::LocalDrift },
    }
}

fn build_full_record(context: &OperationContext<'_>, record: &Record) -> status::Record {
    let Record { plan, owned_state, .. } = record;
    let bundle = owned_state.bundle.as_ref();
    status::Record {
        state_schema: SCHEMA_VERSION,
        provider_version: plan.provider_version.clone(),
        provider_build_digest: plan.provider_build_digest,
        provider_release_digest: Some(plan.provider_release_digest),
        operation_id: plan.operation_id.clone(),
        provider_plan_digest: Some(plan.digest()),
        projection_profile_digest: Some(plan.projection_profile_digest),
        target_precondition_digest: plan.expected_target_digest,
        previous_verified_identity: record.previous_identity,
        backup_ref: record.backup_ref.clone(),
        drift_state: Drift::Clean,
        setup_stable_id: owned_state.setup.stable_id.clone(),
        setup_version: owned_state.setup.version.clone(),
        setup_version_passport_digest: None,
        setup_definition_digest: None,
        component_refs: Vec::new(),
        bundle_format: bundle.map(|bundle| bundle.bundle_format.clone()),
        bundle_digest: bundle.map(|bundle| bundle.bundle_digest),
        artifact_digest: bundle.map(|bundle| bundle.artifact_digest),
        native_ownership: context.profile.native_namespaces.clone(),
        written_paths: list_ownership(owned_state).into_iter().map(|owned| owned.path).collect(),
    }
}

fn list_ownership(owned_state: &OwnedState) -> Vec<Ownership> {
    let files = owned_state.files.keys().map(|path| Ownership {
        path: path.clone(),
        ownership: OwnershipKind::Whole,
        parser_id: None,
        ownership_keys: Vec::new(),
    });
    let keys = owned_state.keys.iter().map(|(path, owned)| Ownership {
        path: path.clone(),
        ownership: OwnershipKind::Contribution,
        parser_id: Some(owned.before.key.parser),
        ownership_keys: vec![owned.before.key.name.clone()],
    });
    let mut entries: Vec<_> = files.chain(keys).collect();
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    entries
}

fn read_region_status(context: &OperationContext<'_>) -> Option<InstructionRegion> {
    let path = context.instruction_file()?;
    let text = context.read(path).ok()?;
    let section = text.as_deref().and_then(region::extract);
    Some(InstructionRegion {
        path: path.clone(),
        present: text.is_some(),
        section_present: section.is_some(),
        section_sha256: section.map(Digest::of),
    })
}
