//! Defines the refusal of a request, which a provider prints with exit status 0.

use serde::{Deserialize, Serialize};

use crate::enums::derive_wire_format;

/// The reason code of a refusal.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The target does not match the plan or bundle, or the plan has expired.
    Stale,
    /// An earlier operation is incomplete.
    RecoveryRequired,
    /// The target is unusable or busy, or a file could not be read or written.
    ProviderUnavailable,
    /// The operation, scope, option or software version is not declared.
    UnsupportedOperation,
    /// The permission profile is not declared.
    UnsupportedPermissionProfile,
    /// The provider does not run on this operating system.
    UnsupportedPlatform,
    /// The provider does not run on this architecture.
    UnsupportedArchitecture,
    /// Content does not match its declared digest or size.
    DigestMismatch,
    /// A file is outside the namespaces, or the harness cannot use it.
    UnsupportedNativeSurface,
    /// A path has a `..` segment.
    PathEscapesTarget,
    /// A path is absolute or not portable.
    PathNotRelative,
    /// Two paths refer to the same file.
    PathDuplicate,
    /// A bundle contains a link.
    LinkNotAllowed,
    /// A bundle contains a special file, or a file with the name of a secrets file.
    SpecialFileNotAllowed,
    /// A size or count exceeds its limit.
    LimitExceeded,
    /// The bundle is for another version of the protocol.
    UnsupportedProtocolVersion,
    /// The bundle is malformed, or of an unknown format.
    UnsupportedBundleFormat,
    /// A component's kind is not in the profile.
    UnsupportedComponentKind,
    /// The bundle is for another harness, profile or scope.
    ProjectionProfileMismatch,
    /// The bundle names no profile or no component.
    AdaptationBindingMissing,
    /// The bundle's components and files are inconsistent.
    AdaptationBindingMismatch,
    /// A code that this crate does not recognize.
    #[serde(untagged)]
    Other(String),
}

derive_wire_format!(Reason);

impl Reason {
    /// Creates a refusal with this reason and `detail`.
    pub fn with_detail(self, detail: impl Into<String>) -> Refusal {
        Refusal { reason: self, detail: detail.into() }
    }
}

/// A refused request. A refused apply may still have had effects.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}: {detail}")]
pub struct Refusal {
    /// The machine-readable reason code.
    pub reason: Reason,
    /// The provider's message, for display only.
    #[serde(default)]
    pub detail: String,
}

impl From<diagnostics::Error> for Refusal {
    /// Converts the failure of a file operation.
    fn from(error: diagnostics::Error) -> Self {
        Reason::ProviderUnavailable.with_detail(error.to_string())
    }
}
