//! Defines a host's request to a provider: the typed arguments of one process.

mod parse;
mod render;

use std::{ffi::OsString, path::PathBuf};

use serde::{Deserialize, Serialize};

pub use self::parse::ArgsError;
use crate::{CaptureMode, Command, Digest, Expiry, Operation, RecoveryMode, TargetScope};

/// One invocation of a provider. Every `target` is the canonical path of an existing directory.
#[derive(Debug, Clone, PartialEq)]
pub enum Request {
    /// `provider-info`, whose reply is [`crate::ProviderInfo`].
    Info,
    /// `layout`, whose reply is a document that only the host interprets.
    Layout,
    /// `status`, whose reply is [`crate::status::Status`].
    Status {
        /// The directory to describe.
        target: PathBuf,
        /// Scope of the target.
        scope: Option<TargetScope>,
    },
    /// `validate-bundle`, whose reply is [`crate::Validated`].
    Validate {
        /// The directory that the bundle is for.
        target: PathBuf,
        /// The bundle.
        bundle: BundleFile,
    },
    /// `plan-operation`, whose reply is [`crate::Planned`].
    Plan(PlanRequest),
    /// `apply-operation`, whose reply is [`crate::Applied`].
    Apply(ApplyRequest),
    /// `recover-operation`, whose reply is [`crate::Recovered`].
    Recover {
        /// The directory to recover.
        target: PathBuf,
    },
    /// `launch`: the provider refuses, or replaces its process with the harness.
    Launch {
        /// The harness's home.
        target: PathBuf,
        /// Installation prefix of the harness program.
        prefix: PathBuf,
        /// The program's arguments.
        args: Vec<OsString>,
    },
}

impl Request {
    /// Returns the command of this request.
    pub fn command(&self) -> Command {
        match self {
            Self::Info => Command::ProviderInfo,
            Self::Layout => Command::Layout,
            Self::Status { .. } => Command::Status,
            Self::Validate { .. } => Command::ValidateBundle,
            Self::Plan(_) => Command::PlanOperation,
            Self::Apply(_) => Command::ApplyOperation,
            Self::Recover { .. } => Command::RecoverOperation,
            Self::Launch { .. } => Command::Launch,
        }
    }
}

/// The identity of a bundle, which a provider echoes in its reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BundleRef {
    /// Name of the bundle format.
    pub bundle_format: String,
    /// Digest of the manifest.
    pub bundle_digest: Digest,
    /// Digest of the bundle file.
    pub artifact_digest: Digest,
    /// Size of the bundle file in bytes.
    pub bundle_size: u64,
}

/// A bundle on disk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BundleFile {
    /// Path of the bundle file.
    pub path: PathBuf,
    /// The declared identity of the bundle.
    pub echo: BundleRef,
}

/// The arguments of `plan-operation`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlanRequest {
    /// The directory to change.
    pub target: PathBuf,
    /// The operation to plan.
    pub operation: Operation,
    /// The digest of the provider's executable.
    pub release_digest: Digest,
    /// Unique ID of the operation.
    pub operation_id: String,
    /// Deadline for starting the plan.
    pub expires_at: Expiry,
    /// The optional arguments.
    pub options: PlanOptions,
}

/// The optional arguments of `plan-operation`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanOptions {
    /// The bundle to write; for `remove`, the files to keep.
    pub bundle: Option<BundleFile>,
    /// The target's scope.
    pub scope: Option<TargetScope>,
    /// The strategy for recovering from an interruption.
    pub recovery_mode: Option<RecoveryMode>,
    /// The extent of the backup.
    pub capture_mode: Option<CaptureMode>,
    /// The text of the instruction region, with its markers.
    pub instruction_section: Option<String>,
    /// Name of the backup to restore.
    pub backup_ref: Option<String>,
    /// One of the provider's permission profiles.
    pub permission_profile: Option<String>,
    /// The software installation prefix.
    pub prefix: Option<PathBuf>,
    /// The version of the software.
    pub software_version: Option<String>,
}

/// The arguments of `apply-operation`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ApplyRequest {
    /// The directory to change.
    pub target: PathBuf,
    /// Path of the plan file.
    pub plan: PathBuf,
    /// The plan's digest.
    pub plan_digest: Digest,
    /// The digest of the provider's executable.
    pub release_digest: Digest,
    /// The plan's bundle.
    pub bundle: Option<BundleFile>,
    /// The step to run.
    pub step: Step,
    /// The software installation prefix.
    pub prefix: Option<PathBuf>,
    /// Paths of the downloaded artifacts, in the order of the plan.
    pub software_artifacts: Vec<PathBuf>,
}

/// The step that `apply-operation` runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// `--prepare`: run every fallible action, without changes that are visible to the harness.
    Prepare,
    /// No flag: finish the operation, with or without a preceding `--prepare`.
    Commit,
    /// `--cancel`: discard the prepared changes.
    Cancel,
}
