//! Defines the enumerations that requests and replies share.

use serde::{Deserialize, Serialize};

/// Derives `Display` and `FromStr` for enums from their serialized names.
macro_rules! derive_wire_format {
    ($($name:ident),+) => {$(
        serde_plain::derive_display_from_serialize!($name);
        serde_plain::derive_fromstr_from_deserialize!($name);
    )+};
}
pub(crate) use derive_wire_format;

derive_wire_format!(Command, Operation, TargetScope, ComponentKind, Os, Arch);
derive_wire_format!(RecoveryMode, CaptureMode);

/// The first argument of a provider process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Command {
    /// Reports the provider's capabilities.
    ProviderInfo,
    /// Checks a bundle.
    ValidateBundle,
    /// Plans an operation without applying it.
    PlanOperation,
    /// Applies a plan.
    ApplyOperation,
    /// Recovers from an interrupted operation.
    RecoverOperation,
    /// Describes a target.
    Status,
    /// Replaces the provider process with the harness.
    Launch,
    /// Describes the harness's files. Implied by [`crate::delta::FORMAT`], and never declared.
    Layout,
}

impl Command {
    /// The commands that every provider supports.
    pub const MANDATORY: [Self; 6] = [
        Self::ProviderInfo,
        Self::ValidateBundle,
        Self::PlanOperation,
        Self::ApplyOperation,
        Self::RecoverOperation,
        Self::Status,
    ];
}

/// The operation that a plan performs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    /// Writes a bundle.
    Install,
    /// Replaces the installed bundle.
    Replace,
    /// Creates a backup of the target.
    Backup,
    /// Restores a backup.
    Restore,
    /// Deletes the files that the provider wrote.
    Remove,
    /// Deletes every namespace recursively.
    Reset,
    /// Installs the harness program.
    SoftwareInstall,
    /// Updates the harness program to another version.
    SoftwareUpdate,
    /// Deletes the harness program.
    SoftwareRemove,
    /// Declares support for [`Command::Launch`]. Never planned.
    Launch,
    /// Sets the marked region of the instruction file.
    PatchInstructionRegion,
    /// Deletes the marked region of the instruction file.
    DetachInstructionRegion,
}

impl Operation {
    /// The operations that every provider supports.
    pub const MANDATORY: [Self; 5] =
        [Self::Install, Self::Replace, Self::Backup, Self::Restore, Self::Remove];

    /// Returns `true` if the operation changes a software prefix instead of the target.
    pub fn is_software(self) -> bool {
        matches!(self, Self::SoftwareInstall | Self::SoftwareUpdate | Self::SoftwareRemove)
    }
}

/// A kind of target other than the harness's home. The home, or global scope, is `None`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetScope {
    /// A repository's root.
    Project,
    /// The user's `~/.agents`, which several harnesses read.
    UserRoot,
}

impl TargetScope {
    /// Returns the name of `scope` in bundle manifests and messages.
    pub fn format_name(scope: Option<Self>) -> String {
        scope.map_or_else(|| "global".to_owned(), |scope| scope.to_string())
    }
}

/// The kind of a component in a bundle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ComponentKind {
    /// Persistent instructions for the model.
    Instruction,
    /// A skill directory.
    Skill,
    /// An MCP server.
    Mcp,
    /// A hook.
    Hook,
    /// A slash command.
    Command,
    /// A subagent.
    Agent,
    /// A plugin of the harness.
    Plugin,
    /// A setting.
    Setting,
}

/// The form of a component in a bundle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProjectionKind {
    /// Files in the harness's native format.
    NativeFiles,
    /// A plugin.
    Plugin,
    /// A marketplace.
    Marketplace,
    /// A package.
    Package,
}

/// The recovery strategy for an interrupted operation. The default is a rollback from a backup.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecoveryMode {
    /// Recovery by applying the operation again.
    Forward,
}

/// The extent of a backup. The default is the files that the provider wrote.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CaptureMode {
    /// The harness's whole configuration.
    CompleteNative,
}

/// An operating system.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Os {
    /// Linux.
    Linux,
    /// macOS.
    Macos,
    /// Windows.
    Windows,
}

/// A processor architecture.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arch {
    /// 64-bit ARM.
    Arm64,
    /// 64-bit x86.
    X86_64,
}

/// An operating system and architecture, displayed as `linux/x86_64`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Platform {
    /// The operating system.
    pub os: Os,
    /// The processor architecture.
    pub arch: Arch,
}

impl std::fmt::Display for Platform {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.os, self.arch)
    }
}
