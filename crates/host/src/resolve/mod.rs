//! Resolves a manifest to admitted packages and provider bindings.

pub(crate) mod admission;
pub(crate) mod bases;
pub(crate) mod bindings;
pub(crate) mod dependencies;
pub(crate) mod disabled;
mod exclusions;
pub(crate) mod names;
pub(crate) mod packages;
pub(crate) mod patches;
pub(crate) mod rule_editor;
pub(crate) mod sources;
pub(crate) mod update_scope;
