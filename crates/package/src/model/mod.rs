//! The format-independent types: packages, components and their parts.

mod blob;
mod command_line;
mod component;
mod dependency;
mod dependency_tree;
mod error;
mod hook;
mod host_rule;
mod launch_options;
mod name;
mod package;
mod panel;
mod permission;
mod plugin;
mod required_permissions;
mod server;
mod tool;
mod version;

pub use blob::{Blob, BlobSource, FileList, convert_to_lf};
pub use component::*;
pub use dependency::{Dependency, DependencySource};
pub use dependency_tree::*;
pub use error::LoadError;
pub use hook::{Hook, HookOrigin};
pub use host_rule::{HostPattern, HostRule, HostRuleError};
pub use launch_options::*;
pub use name::{Name, NameError};
pub use package::{BasePatch, Format, Listing, Package};
pub use panel::{Element, Input, Panel, Tone};
pub use permission::{Permission, Permissions};
pub use plugin::{HiddenSkill, Plugin, PluginMember, PluginProgram};
pub use server::*;
pub use version::{Release, VersionRange};

/// The name of a skill's main file.
pub const SKILL_FILE: &str = "SKILL.md";
/// The name of the manifest, which a workspace, a base and a package can have.
pub const MANIFEST_NAME: &str = "providerctl.toml";
/// The name of the directory of patches, beside a manifest.
pub const PATCHES_NAME: &str = "providerctl.patches";
