//! Defines and validates the reply to `provider-info`.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::{
    Arch, Command, ComponentKind, Digest, Operation, Os, ProjectionKind, Reason, Refusal, RelPath,
    TargetScope, VERSION, canonical::omit_key, enums::derive_wire_format, hash_with_domain,
};

const PROFILE_DOMAIN: &str = "ai-stp:provider-projection:v3";

/// The reply to `provider-info`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderInfo {
    /// Always [`VERSION`].
    pub protocol_version: u32,
    /// The provider's name.
    pub provider_id: String,
    /// ID of the harness that the provider configures.
    pub harness_id: String,
    /// The provider's version.
    pub provider_version: String,
    /// An identifier of the build, which is not the digest of the executable.
    pub provider_build_digest: Digest,
    /// The supported commands.
    pub supported_commands: Vec<Command>,
    /// The supported operations.
    pub supported_operations: Vec<Operation>,
    /// The supported operating systems.
    pub supported_os: Vec<Os>,
    /// The supported architectures.
    pub supported_arch: Vec<Arch>,
    /// The valid values of `--permission-profile`.
    pub permission_profiles: Vec<String>,
    /// The profile of the global scope.
    pub projection_profile: Profile,
    /// The profiles of the other scopes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scoped_projection_profiles: Vec<Profile>,
    /// The supported optional parameters of `plan-operation`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plan_request_fields: Vec<RequestField>,
    /// The supported optional parameters of `status`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub status_request_fields: Vec<RequestField>,
}

/// An optional parameter of a request.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestField {
    /// `--target-scope`.
    TargetScope,
    /// A bundle on `remove`.
    EndState,
    /// `--capture-mode`.
    CaptureMode,
    /// `--recovery-mode`.
    RecoveryMode,
    /// `--instruction-section`.
    InstructionSection,
    /// A parameter that this crate does not recognize.
    #[serde(untagged)]
    Other(String),
}

derive_wire_format!(RequestField);

/// The component kinds, paths and limits that a provider supports in one scope.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    /// ID of the profile, which may stay the same when its content changes.
    pub profile_id: String,
    /// Digest of the other fields.
    pub digest: Digest,
    /// The supported component kinds.
    pub component_kinds: Vec<ComponentKind>,
    /// The supported projection kinds.
    pub projection_kinds: Vec<ProjectionKind>,
    /// The files and directories that may be written.
    pub native_namespaces: Vec<RelPath>,
    /// The accepted bundle formats.
    pub bundle_formats: Vec<String>,
    /// Maximum number of files in an `ai-stp-bundle/2`.
    pub max_files: u64,
    /// Maximum size in bytes of an `ai-stp-bundle/2`.
    pub max_bytes: u64,
    /// The scope; `None` for the global scope.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_scope: Option<TargetScope>,
}

impl Profile {
    /// Computes the value that the `digest` field must have.
    pub fn compute_digest(&self) -> Digest {
        hash_with_domain(PROFILE_DOMAIN, &omit_key("digest", self))
    }

    /// Returns `true` if the profile accepts bundles of `format`.
    pub fn accepts_format(&self, format: &str) -> bool {
        self.bundle_formats.iter().any(|accepted| accepted == format)
    }

    /// Returns `true` if `path` is within a namespace.
    pub fn contains_path(&self, path: &RelPath) -> bool {
        self.native_namespaces.iter().any(|namespace| path.is_within(namespace))
    }

    /// Fails if `path` is outside every namespace.
    pub fn check_path(&self, path: &RelPath) -> Result<(), Refusal> {
        if self.contains_path(path) {
            return Ok(());
        }
        let detail = format!("`{path}` is in no namespace of `{}`", self.profile_id);
        Err(Reason::UnsupportedNativeSurface.with_detail(detail))
    }
}

/// A violation of a `provider-info` rule that deserialization does not check.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InfoError {
    /// The protocol version is not supported.
    #[error("it implements protocol {0}, not {VERSION}")]
    Version(u32),
    /// A mandatory command or operation is not declared.
    #[error("it does not declare `{0}`, which every provider needs")]
    Missing(String),
    /// `launch` is declared as a command or as an operation, but not as both.
    #[error("it declares `launch` as only one of a command and an operation")]
    Launch,
    /// The global profile has a scope, or two profiles have the same scope.
    #[error("it does not have one global profile and at most one for each other scope")]
    Scopes,
    /// A profile's digest is wrong.
    #[error("the digest of its profile `{0}` does not match the profile")]
    ProfileDigest(String),
}

impl ProviderInfo {
    /// Iterates over the profiles, starting with the global profile.
    pub fn profiles(&self) -> impl Iterator<Item = &Profile> {
        std::iter::once(&self.projection_profile).chain(&self.scoped_projection_profiles)
    }

    /// Returns the profile of `scope`.
    pub fn find_profile(&self, scope: Option<TargetScope>) -> Option<&Profile> {
        self.profiles().find(|profile| profile.target_scope == scope)
    }

    /// Returns `true` if `operation` is declared.
    pub fn supports(&self, operation: Operation) -> bool {
        self.supported_operations.contains(&operation)
    }

    /// Checks the rules that deserialization does not enforce.
    pub fn check(&self) -> Result<(), InfoError> {
        if self.protocol_version != VERSION {
            return Err(InfoError::Version(self.protocol_version));
        }
        let has_command = |command| self.supported_commands.contains(&command);
        if let Some(command) = Command::MANDATORY.into_iter().find(|command| !has_command(*command))
        {
            return Err(InfoError::Missing(command.to_string()));
        }
        if let Some(operation) =
            Operation::MANDATORY.into_iter().find(|operation| !self.supports(*operation))
        {
            return Err(InfoError::Missing(operation.to_string()));
        }
        if has_command(Command::Launch) != self.supports(Operation::Launch) {
            return Err(InfoError::Launch);
        }
        let mut scopes = HashSet::new();
        let is_distinct = self.profiles().all(|profile| scopes.insert(profile.target_scope));
        if !is_distinct || self.projection_profile.target_scope.is_some() {
            return Err(InfoError::Scopes);
        }
        match self.profiles().find(|profile| profile.digest != profile.compute_digest()) {
            Some(profile) => Err(InfoError::ProfileDigest(profile.profile_id.clone())),
            None => Ok(()),
        }
    }
}
