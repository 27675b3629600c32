//! Defines a provider's replies, and validates them against their requests.

use std::path::PathBuf;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    ApplyRequest, BundleRef, Digest, Operation, Plan, PlanRequest, ProviderInfo, Refusal, RelPath,
    SealedPlan, Step, delta::SkippedEntry, enums::derive_wire_format, status::Phase,
};

/// Parses a provider's `stdout` as the reply `T`, or as a refusal.
pub fn parse_reply<T: DeserializeOwned>(stdout: &[u8]) -> serde_json::Result<Result<T, Refusal>> {
    #[derive(Deserialize)]
    struct Envelope {
        #[serde(default)]
        rejected: bool,
    }

    if serde_json::from_slice::<Envelope>(stdout)?.rejected {
        serde_json::from_slice(stdout).map(Err)
    } else {
        serde_json::from_slice(stdout).map(Ok)
    }
}

/// The state of an operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// A plan exists.
    Planned,
    /// The host has accepted the plan.
    Approved,
    /// The changes are staged, and not yet visible to the harness.
    Prepared,
    /// The staged changes were discarded.
    Cancelled,
    /// The operation is in progress.
    Applying,
    /// The changes are written but not verified.
    AppliedUnverified,
    /// The operation is complete.
    Verified,
    /// The plan is outdated, and nothing was changed.
    Stale,
    /// The operation failed.
    Failed,
    /// The operation failed after applying some changes.
    Partial,
    /// The changes were rolled back.
    RolledBack,
    /// The provider refused the operation.
    Refused,
}

derive_wire_format!(State);

/// The wire format of a [`Refusal`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Refused {
    /// [`State::Refused`], except from `validate-bundle`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    /// The bundle, from `validate-bundle`.
    #[serde(flatten)]
    pub bundle: Option<BundleRef>,
    /// Always `true`.
    pub rejected: bool,
    /// The reason code and message.
    #[serde(flatten)]
    pub refusal: Refusal,
}

/// The reply to `validate-bundle`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Validated {
    /// The bundle.
    #[serde(flatten)]
    pub bundle: BundleRef,
    /// Always `true`.
    pub valid: bool,
}

/// The reply to `plan-operation`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Planned {
    /// [`State::Planned`].
    pub state: State,
    /// The plan.
    pub plan: SealedPlan,
    /// The plan digest that the provider reports.
    pub plan_digest: Digest,
    /// The effects, copied from the plan.
    pub effects: Vec<String>,
    /// The required target digest, copied from the plan.
    pub expected_target_digest: Digest,
    /// The bundle, if the request had one.
    #[serde(flatten)]
    pub validated: Option<Validated>,
}

/// The reply to `apply-operation`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    /// The state that the operation reached.
    pub state: State,
    /// The operation, copied from the plan.
    pub operation: Operation,
    /// The plan's digest.
    pub plan_digest: Digest,
    /// The required target digest, copied from the plan; absent for software.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_target_digest: Option<Digest>,
    /// The target's digest after a commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_identity_digest: Option<Digest>,
    /// Name of the backup created before the change.
    pub backup_ref: Option<String>,
    /// The setup that is now installed.
    pub setup_id: Option<String>,
    /// The entries of a delta that were skipped because of concurrent edits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "left_alone")]
    pub skipped: Vec<SkippedEntry>,
    /// The result of a software operation.
    #[serde(flatten)]
    pub software: Option<SoftwareOutcome>,
}

/// The result of an operation on the harness program.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SoftwareOutcome {
    /// The program's name.
    pub command: String,
    /// The version that was installed or removed.
    pub version: String,
    /// The program, relative to the prefix.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry_point: Option<RelPath>,
    /// The program's full path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executable: Option<PathBuf>,
    /// `true` if an installed program was removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removed: Option<bool>,
}

/// The reply to `recover-operation`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recovered {
    /// [`State::Verified`].
    pub state: State,
    /// `true` if an operation was incomplete.
    pub recovered: bool,
    /// The phase that the operation had reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// Name of the restored backup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored_from: Option<String>,
    /// Current digest of the target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_digest: Option<Digest>,
    /// The same value as `target_digest`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_identity_digest: Option<Digest>,
    /// The provider's message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// A field of a reply that contradicts the request or the rest of the reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("its reply has the wrong `{0}`")]
pub struct EchoError(pub &'static str);

fn check_fields(checks: &[(&'static str, bool)]) -> Result<(), EchoError> {
    checks.iter().find(|(_, is_valid)| !is_valid).map_or(Ok(()), |(field, _)| Err(EchoError(field)))
}

impl From<SealedPlan> for Planned {
    fn from(plan: SealedPlan) -> Self {
        Self {
            state: State::Planned,
            plan_digest: plan.digest(),
            effects: plan.effects.clone(),
            expected_target_digest: plan.expected_target_digest,
            validated: plan.bundle.clone().map(|bundle| Validated { bundle, valid: true }),
            plan,
        }
    }
}

impl Planned {
    /// Checks every digest and echoed field against `request` and the provider's `info`.
    pub fn check(&self, request: &PlanRequest, info: &ProviderInfo) -> Result<(), EchoError> {
        let profile = info.find_profile(request.options.scope).ok_or(EchoError("target_scope"))?;
        let mut expected = Plan::from_request(request, info, profile, self.expected_target_digest);
        let plan = &self.plan;
        // If the request has no `backup_ref`, the provider may report the backup that it selected.
        if request.operation == Operation::Restore && expected.backup_ref.is_none() {
            expected.backup_ref.clone_from(&plan.backup_ref);
        }
        macro_rules! compare_fields {
            ($($field:ident)+) => { [$((stringify!($field), plan.$field == expected.$field)),+] };
        }
        check_fields(&compare_fields!(
            format protocol_version provider_id provider_version provider_build_digest
            provider_release_digest operation_id operation canonical_target target_scope
            recovery_mode bundle backup_ref permission_profile expires_at
            projection_profile_digest platform expected_target_digest
        ))?;
        let has_effects = !plan.effects.is_empty() && !plan.effects.iter().any(String::is_empty);
        let is_restore = plan.operation == Operation::Restore;
        let validated = expected.bundle.map(|bundle| Validated { bundle, valid: true });
        check_fields(&[
            ("state", self.state == State::Planned),
            ("plan_digest", self.plan_digest == plan.digest()),
            ("effects", has_effects && self.effects == plan.effects),
            ("restore_target_digest", plan.restore_target_digest.is_some() == is_restore),
            ("bundle_digest", self.validated == validated),
        ])
    }
}

impl Step {
    /// Returns the state of an operation after this step succeeds.
    pub fn success_state(self) -> State {
        match self {
            Self::Prepare => State::Prepared,
            Self::Commit => State::Verified,
            Self::Cancel => State::Cancelled,
        }
    }
}

impl Applied {
    /// Creates the minimal reply for a successful `step` of `plan`.
    pub fn from_plan(plan: &SealedPlan, step: Step) -> Self {
        let affects_target = !plan.operation.is_software();
        Self {
            state: step.success_state(),
            operation: plan.operation,
            plan_digest: plan.digest(),
            expected_target_digest: affects_target.then_some(plan.expected_target_digest),
            target_identity_digest: None,
            backup_ref: None,
            setup_id: None,
            skipped: Vec::new(),
            software: None,
        }
    }

    /// Checks that this is the success reply to `request`, which applied `plan`.
    pub fn check(&self, request: &ApplyRequest, plan: &SealedPlan) -> Result<(), EchoError> {
        let expected = Self::from_plan(plan, request.step);
        let is_same_target = self.expected_target_digest == expected.expected_target_digest;
        check_fields(&[
            ("state", self.state == expected.state),
            ("operation", self.operation == expected.operation),
            ("plan_digest", self.plan_digest == expected.plan_digest),
            ("expected_target_digest", is_same_target || plan.operation.is_software()),
        ])
    }
}
