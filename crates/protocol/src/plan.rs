//! Defines a provider's plan for one operation, and the digest that identifies the plan.

use std::{ops::Deref, path::PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use crate::{
    ApplyRequest, BundleFile, BundleRef, Digest, Expiry, Operation, PlanRequest, Platform, Profile,
    ProviderInfo, RecoveryMode, RelPath, Step, TargetScope, VERSION, hash_with_domain,
    to_canonical_json,
};

const FORMAT: &str = "ai-stp-provider-plan/3";
const DIGEST_DOMAIN: &str = "ai-stp:provider-plan:v3";

/// The fields of a plan that this crate recognizes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The name of this format.
    pub format: String,
    /// Always [`VERSION`].
    pub protocol_version: u32,
    /// Provider name, from `provider-info`.
    pub provider_id: String,
    /// Provider version, from `provider-info`.
    pub provider_version: String,
    /// Build identifier, from `provider-info`.
    pub provider_build_digest: Digest,
    /// Digest of the provider's executable, from the request.
    pub provider_release_digest: Digest,
    /// Unique ID of the operation, from the request.
    pub operation_id: String,
    /// The requested operation.
    pub operation: Operation,
    /// Path of the target, from the request.
    pub canonical_target: PathBuf,
    /// Scope of the target, from the request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_scope: Option<TargetScope>,
    /// The requested recovery mode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovery_mode: Option<RecoveryMode>,
    /// Identity of the requested bundle.
    pub bundle: Option<BundleRef>,
    /// Name of the backup to restore, from the request.
    pub backup_ref: Option<String>,
    /// The requested permission profile.
    pub permission_profile: Option<String>,
    /// Deadline for starting the plan, from the request.
    pub expires_at: Expiry,
    /// The digest of the scope's profile.
    pub projection_profile_digest: Digest,
    /// The platform that the provider runs on.
    pub platform: Platform,
    /// The digest that the target must still have when the plan is applied.
    pub expected_target_digest: Digest,
    /// The target's digest after a `restore`.
    pub restore_target_digest: Option<Digest>,
    /// The provider's descriptions of the effects. The list is not exhaustive.
    pub effects: Vec<String>,
    /// The final state of each file after a `remove` with a bundle.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub end_state: Vec<EndState>,
    /// The paths of a complete capture.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native_capture: Option<NativeCapture>,
    /// The fields of an operation on the instruction region.
    #[serde(flatten)]
    pub region: Option<RegionPlan>,
    /// The fields of a software operation.
    #[serde(flatten)]
    pub software: Option<SoftwarePlan>,
}

/// The final state of one file after `remove` with a bundle.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "end_state", rename_all = "snake_case")]
pub enum EndState {
    /// The file is deleted.
    Removed {
        /// Path of the file.
        path: RelPath,
    },
    /// The file becomes unmanaged, with the content of a bundle member.
    FinalBytes {
        /// Path of the file.
        path: RelPath,
        /// The member's name.
        member: String,
        /// The member's digest.
        sha256: Digest,
        /// The member's size.
        byte_length: u64,
    },
}

/// The extent of a capture of a harness's whole configuration.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NativeCapture {
    /// Base directory of the paths: `target` or `parent`.
    pub base_root: String,
    /// The included paths.
    pub roots: Vec<String>,
    /// The excluded paths.
    pub excluded: Vec<String>,
    /// Current digest of the included paths.
    pub current_digest: Digest,
    /// The digest of the included paths after a `restore`.
    pub restore_digest: Option<Digest>,
}

/// The plan fields of an operation on the instruction region.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RegionPlan {
    /// Path of the file that contains the region.
    pub instruction_path: RelPath,
    /// The text to write.
    pub instruction_text: Option<String>,
    /// The file's digest when the plan was made.
    pub instruction_observed_digest: Option<Digest>,
    /// `true` if the file existed when the plan was made.
    pub instruction_observed_present: bool,
}

/// The plan fields of an operation on the harness program.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SoftwarePlan {
    /// The installation prefix.
    pub software_prefix: PathBuf,
    /// The version to install or remove.
    pub software_version: String,
    /// An opaque digest of the prefix's state, only for comparison.
    pub expected_software_digest: Digest,
    /// The artifacts that the host must download.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub software_artifacts: Vec<SoftwareArtifact>,
}

/// One file to download.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SoftwareArtifact {
    /// The artifact's [`Platform`], in its `Display` format.
    pub platform: String,
    /// HTTPS URL of the artifact.
    pub url: String,
    /// Digest of the artifact.
    pub sha256: Digest,
    /// Size in bytes.
    pub byte_length: u64,
    /// Path of the installed executable, relative to the prefix.
    pub entry_point: RelPath,
}

/// The prefix of an effect that is a warning. Every host displays effects, so warnings need no new
/// field.
const WARNING_PREFIX: &str = "warning: ";

impl Plan {
    /// Adds the warning `message` to the effects.
    pub fn add_warning(&mut self, message: &str) {
        self.effects.push(format!("{WARNING_PREFIX}{message}"));
    }

    /// Lists the messages of the effects that are warnings.
    pub fn list_warnings(&self) -> impl Iterator<Item = &str> {
        self.effects.iter().filter_map(|effect| effect.strip_prefix(WARNING_PREFIX))
    }

    /// Creates the plan for `request` on a target with `target_digest`, without effects.
    pub fn from_request(
        request: &PlanRequest,
        info: &ProviderInfo,
        profile: &Profile,
        target_digest: Digest,
    ) -> Self {
        let options = &request.options;
        Self {
            format: FORMAT.to_owned(),
            protocol_version: VERSION,
            provider_id: info.provider_id.clone(),
            provider_version: info.provider_version.clone(),
            provider_build_digest: info.provider_build_digest,
            provider_release_digest: request.release_digest,
            operation_id: request.operation_id.clone(),
            operation: request.operation,
            canonical_target: request.target.clone(),
            target_scope: options.scope,
            recovery_mode: options.recovery_mode,
            bundle: options.bundle.as_ref().map(|bundle| bundle.echo.clone()),
            backup_ref: options.backup_ref.clone(),
            permission_profile: options.permission_profile.clone(),
            expires_at: request.expires_at.clone(),
            projection_profile_digest: profile.digest,
            platform: Platform::CURRENT,
            expected_target_digest: target_digest,
            restore_target_digest: None,
            effects: Vec::new(),
            end_state: Vec::new(),
            native_capture: None,
            region: None,
            software: None,
        }
    }

    /// Serializes the plan and computes its digest. Fails if a path is not UTF-8.
    pub fn into_sealed(self) -> serde_json::Result<SealedPlan> {
        let document = serde_json::to_value(&self)?;
        Ok(SealedPlan::new(self, document))
    }
}

/// A plan exactly as its provider wrote it. The digest also covers fields that [`Plan`] lacks.
#[derive(Debug, Clone, PartialEq)]
pub struct SealedPlan {
    plan: Plan,
    document: Value,
    digest: Digest,
}

impl SealedPlan {
    fn new(plan: Plan, document: Value) -> Self {
        Self { plan, digest: hash_with_domain(DIGEST_DOMAIN, &document), document }
    }

    /// Returns the locally computed digest of the plan.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Returns the content of the file for `apply-operation --plan`.
    pub fn to_json(&self) -> String {
        to_canonical_json(&self.document)
    }
}

impl Deref for SealedPlan {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.plan
    }
}

impl Serialize for SealedPlan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.document.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SealedPlan {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let document = Value::deserialize(deserializer)?;
        let plan = Plan::deserialize(&document).map_err(de::Error::custom)?;
        Ok(Self::new(plan, document))
    }
}

impl ApplyRequest {
    /// Creates the request that commits `plan`, saved at `path`. `bundle` is its bundle's path, if any.
    pub fn new_commit(plan: &SealedPlan, path: PathBuf, bundle: Option<PathBuf>) -> Self {
        Self {
            target: plan.canonical_target.clone(),
            plan: path,
            plan_digest: plan.digest(),
            release_digest: plan.provider_release_digest,
            bundle: bundle.zip(plan.bundle.clone()).map(|(path, echo)| BundleFile { path, echo }),
            step: Step::Commit,
            prefix: plan.software.as_ref().map(|software| software.software_prefix.clone()),
            software_artifacts: Vec::new(),
        }
    }
}
