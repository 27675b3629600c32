//! Defines the declaration from which an SDK provider's `provider-info` is derived.
//!
//! The types are here, not in the SDK, so that a host can describe its built-in providers without
//! starting them.

use crate::{
    Command, ComponentKind, Digest, Operation, Platform, Profile, ProjectionKind, ProviderInfo,
    RelPath, RequestField, TargetScope, VERSION, bundle, delta,
};

/// The identity of a provider and the paths that it writes.
#[derive(Debug, Clone, PartialEq)]
pub struct Declaration {
    /// The provider's name.
    pub provider_id: String,
    /// The provider's version.
    pub provider_version: String,
    /// ID of the harness that the provider configures.
    pub harness_id: String,
    /// The surface in the harness's home.
    pub global: Surface,
    /// The surface in each other scope.
    pub scoped: Vec<(TargetScope, Surface)>,
    /// The file in the harness's home that contains the instruction region, if any.
    pub instruction_file: Option<RelPath>,
}

/// The component kinds and paths that a provider writes in one scope.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Surface {
    /// The supported kinds of component.
    pub kinds: Vec<ComponentKind>,
    /// The writable files and directories, relative to the target.
    pub namespaces: Vec<RelPath>,
}

impl Surface {
    /// Creates a surface from `entries`, which pair a component kind with its namespace.
    ///
    /// # Panics
    /// If a namespace is not a plain relative path.
    pub fn of(entries: &[(ComponentKind, &str)]) -> Self {
        let parse_namespace =
            |text| RelPath::new(text).expect("a namespace is a plain relative path");
        let (kinds, namespaces) =
            entries.iter().map(|(kind, path)| (*kind, parse_namespace(path))).unzip();
        Self { kinds, namespaces }
    }
}

impl Declaration {
    /// Builds the reply to `provider-info`, for a provider that also supports
    /// `optional_operations`.
    pub fn build_info(&self, optional_operations: &[Operation]) -> ProviderInfo {
        let mut commands = Command::MANDATORY.to_vec();
        commands
            .extend(optional_operations.contains(&Operation::Launch).then_some(Command::Launch));
        let mut operations = [&Operation::MANDATORY, optional_operations].concat();
        let mut fields =
            vec![RequestField::TargetScope, RequestField::EndState, RequestField::RecoveryMode];
        if self.instruction_file.is_some() {
            operations.push(Operation::PatchInstructionRegion);
            operations.push(Operation::DetachInstructionRegion);
            fields.push(RequestField::InstructionSection);
        }
        let scoped_profiles =
            self.scoped.iter().map(|(scope, surface)| self.build_profile(Some(*scope), surface));
        let build_id = format!("{} {}", self.provider_id, self.provider_version);
        ProviderInfo {
            protocol_version: VERSION,
            provider_id: self.provider_id.clone(),
            harness_id: self.harness_id.clone(),
            provider_version: self.provider_version.clone(),
            provider_build_digest: Digest::of(build_id),
            supported_commands: commands,
            supported_operations: operations,
            supported_os: vec![Platform::CURRENT.os],
            supported_arch: vec![Platform::CURRENT.arch],
            permission_profiles: Vec::new(),
            projection_profile: self.build_profile(None, &self.global),
            scoped_projection_profiles: scoped_profiles.collect(),
            plan_request_fields: fields,
            status_request_fields: vec![RequestField::TargetScope],
        }
    }

    fn build_profile(&self, scope: Option<TargetScope>, surface: &Surface) -> Profile {
        let mut profile = Profile {
            profile_id: format!("{}/{}/1", self.provider_id, TargetScope::format_name(scope)),
            digest: Digest::from([0; 32]),
            component_kinds: sort_and_dedup(&surface.kinds),
            projection_kinds: vec![ProjectionKind::NativeFiles],
            native_namespaces: sort_and_dedup(&surface.namespaces),
            bundle_formats: vec![bundle::FORMAT.to_owned(), delta::FORMAT.to_owned()],
            max_files: bundle::MAX_FILES,
            max_bytes: bundle::MAX_BYTES,
            target_scope: scope,
        };
        profile.digest = profile.compute_digest();
        profile
    }
}

fn sort_and_dedup<T: Ord + Clone>(items: &[T]) -> Vec<T> {
    let mut items = items.to_vec();
    items.sort();
    items.dedup();
    items
}
