//! Defines the wire format of provider protocol v3, shared by hosts and providers.
//!
//! A host converts a [`Request`] to process arguments and parses the output with [`parse_reply`]. A
//! provider parses the same [`Request`], and prints the same reply types.

pub mod bundle;
mod canonical;
mod classify;
mod declaration;
pub mod delta;
mod digest;
mod enums;
mod expiry;
mod info;
mod parsed;
mod path;
mod plan;
mod refusal;
pub mod release;
mod reply;
mod request;
pub mod status;
mod sys;

pub use canonical::{hash_with_domain, to_canonical_json};
pub use classify::{Classification, classify};
pub use declaration::{Declaration, Surface};
pub use diagnostics::Position;
pub use digest::{Digest, DigestError, Hasher};
pub use enums::{
    Arch, CaptureMode, Command, ComponentKind, Operation, Os, Platform, ProjectionKind,
    RecoveryMode, TargetScope,
};
pub use expiry::Expiry;
pub use info::{InfoError, Profile, ProviderInfo, RequestField};
pub use parsed::deserialize_parsed;
pub use path::{PathError, RelPath};
pub use plan::{
    EndState, NativeCapture, Plan, RegionPlan, SealedPlan, SoftwareArtifact, SoftwarePlan,
};
pub use refusal::{Reason, Refusal};
pub use reply::{
    Applied, EchoError, Planned, Recovered, Refused, SoftwareOutcome, State, Validated, parse_reply,
};
pub use request::{
    ApplyRequest, ArgsError, BundleFile, BundleRef, PlanOptions, PlanRequest, Request, Step,
};

/// The version of the protocol.
pub const VERSION: u32 = 3;

/// The name prefix of temporary files, which a host lets a provider create next to its outputs.
pub const STAGING_PREFIX: &str = ".providerctl-";
