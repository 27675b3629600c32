//! Defines `bundle.json`. Fields are loosely typed, so that each defect has a distinct reason code.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::FORMAT;
use crate::{
    ComponentKind, Digest, Profile, ProjectionKind, RelPath, TargetScope,
    delta::{FileState, Syntax},
};

/// Required `protocol_version` of a manifest, which differs from the provider protocol version.
pub(super) const MANIFEST_PROTOCOL_VERSION: u32 = 1;
pub(super) const PLAIN_MODE: u32 = 0o644;
pub(super) const EXECUTABLE_MODE: u32 = 0o755;

/// The contents and destination of a bundle, without the bundle digest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// Always 1.
    pub schema_version: u32,
    /// Always [`FORMAT`].
    pub bundle_format: String,
    /// Always 1.
    pub protocol_version: u32,
    /// ID of the destination harness.
    pub harness_id: String,
    /// The destination scope; `None` for the global scope.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_scope: Option<String>,
    /// The profile that the bundle was built for.
    pub projection_profile: Option<Binding>,
    /// The components, sorted by ID.
    #[serde(default)]
    pub component_adaptations: Vec<Adaptation>,
    /// The files of all components.
    pub files: Vec<FileRecord>,
    /// The report on how the components were converted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversion_report: Option<ConversionReport>,
}

/// The profile that a bundle was built for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    /// ID of the profile.
    pub profile_id: String,
    /// Scope of the profile, as [`TargetScope::format_name`] formats it.
    pub target_scope: String,
    /// Digest of the profile.
    pub profile_digest: Digest,
}

/// One component, and the files generated from it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Adaptation {
    /// The component's name.
    pub stable_id: String,
    /// Version of the component.
    pub version: String,
    /// A digest, of which only the syntax is validated.
    pub passport_digest: String,
    /// `adaptation_` and 64 hex digits.
    pub adaptation_id: String,
    /// Digest and size of the files, of which only the syntax is validated.
    pub projection_artifact: Artifact,
    /// A [`ComponentKind`].
    pub provider_component_kind: String,
    /// The form of the component in the bundle.
    pub projection_kind: ProjectionKind,
    /// Sorted paths of the component's files.
    pub member_paths: Vec<String>,
}

/// The digest and size of a component's files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    /// Digest of the files.
    pub digest: String,
    /// Total size of the files in bytes.
    pub size_bytes: u64,
}

/// The manifest record of one file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileRecord {
    /// Destination path, relative to the target.
    pub path: String,
    /// Digest of the content.
    pub digest: Digest,
    /// Size in bytes.
    pub byte_length: u64,
    /// Octal 644 or 755.
    pub mode: u32,
    /// ID of the component that owns the file.
    #[serde(default)]
    pub owner: String,
    /// File type, which must be `file` if present.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The key that the record sets, if it describes part of a shared file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contribution: Option<Contribution>,
}

/// One top-level key of a file that other programs also write.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Contribution {
    /// Syntax of the file.
    pub parser_id: Parser,
    /// The top-level key.
    pub ownership_key: String,
    /// Digest of the file when the host read it; `None` if the file did not exist.
    pub host_digest: Option<Digest>,
}

/// The syntax of a file that accepts a [`Contribution`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Parser {
    /// JSON.
    #[serde(rename = "json/1")]
    Json,
    /// TOML.
    #[serde(rename = "toml/1")]
    Toml,
}

impl From<Parser> for Syntax {
    fn from(parser: Parser) -> Self {
        match parser {
            Parser::Json => Self::Json,
            Parser::Toml => Self::Toml,
        }
    }
}

/// The report on how a bundle's components were converted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ConversionReport {
    /// One entry for each component.
    #[serde(default)]
    pub entries: Vec<Conversion>,
}

/// The conversion record of one component.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Conversion {
    /// A [`ComponentKind`].
    pub component_type: String,
}

/// The name and version under which a provider records a bundle: `setup-passport.json`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// Name of the setup.
    pub stable_id: Option<String>,
    /// Version of the setup.
    pub version: Option<String>,
}

impl FileRecord {
    /// Creates the record of a whole file. [`Manifest::add_component`] sets its owner.
    pub fn new(path: &RelPath, state: FileState, byte_length: u64) -> Self {
        Self {
            path: path.to_string(),
            digest: state.digest,
            byte_length,
            mode: if state.executable { EXECUTABLE_MODE } else { PLAIN_MODE },
            owner: String::new(),
            kind: None,
            contribution: None,
        }
    }
}

impl Manifest {
    /// Creates a manifest for `profile`, without components.
    pub fn new(harness_id: &str, profile: &Profile) -> Self {
        Self {
            schema_version: 1,
            bundle_format: FORMAT.to_owned(),
            protocol_version: MANIFEST_PROTOCOL_VERSION,
            harness_id: harness_id.to_owned(),
            target_scope: profile.target_scope.map(|scope| scope.to_string()),
            projection_profile: Some(profile.into()),
            component_adaptations: Vec::new(),
            files: Vec::new(),
            conversion_report: None,
        }
    }

    /// Adds a component of one or more `files`. `stable_id` must be unique in the manifest.
    pub fn add_component(
        &mut self,
        stable_id: &str,
        kind: ComponentKind,
        mut files: Vec<FileRecord>,
    ) {
        files.sort_by(|a, b| a.path.cmp(&b.path));
        let content: BTreeMap<_, _> = files.iter().map(|file| (&file.path, file.digest)).collect();
        let digest = Digest::of(crate::to_canonical_json(&content));
        let size_bytes = files.iter().map(|file| file.byte_length).sum::<u64>().max(1);
        let adaptation = Adaptation {
            stable_id: stable_id.to_owned(),
            version: "1".to_owned(),
            passport_digest: digest.to_string(),
            adaptation_id: format!("adaptation_{}", digest.to_hex()),
            projection_artifact: Artifact { digest: digest.to_string(), size_bytes },
            provider_component_kind: kind.to_string(),
            projection_kind: ProjectionKind::NativeFiles,
            member_paths: files.iter().map(|file| file.path.clone()).collect(),
        };
        let index =
            self.component_adaptations.partition_point(|other| *other.stable_id < *stable_id);
        self.component_adaptations.insert(index, adaptation);
        let with_owner = |file| FileRecord { owner: stable_id.to_owned(), ..file };
        self.files.extend(files.into_iter().map(with_owner));
    }
}

impl From<&Profile> for Binding {
    fn from(profile: &Profile) -> Self {
        Self {
            profile_id: profile.profile_id.clone(),
            target_scope: TargetScope::format_name(profile.target_scope),
            profile_digest: profile.digest,
        }
    }
}
