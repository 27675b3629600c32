//! Describes the file paths and formats of each AI coding harness.
//!
//! A [`Layout`] describes one harness. A [`Projector`] takes the layouts of the enabled harnesses
//! and converts each component into [`Output`]s, so that every harness loads it once, and into
//! [`Note`]s about features that a harness does not support.

mod builtin;
mod context_size;
pub mod hook_adapter;
pub mod import;
mod layout;
mod projection;
mod render;
mod source_edit;
mod validate;

pub use builtin::{
    BUILTIN_IDS,
    aliases::find_builtin_id,
    get_builtin_layout, list_builtin_layouts, list_builtin_writers,
    native_plugins::{PluginRecord, list_plugin_records},
};
pub use context_size::{BYTES_PER_TOKEN, ContextSize, Loading};
pub use layout::{
    CLAUDE_CODE, CLAUDE_LOCAL, ConfigFile, Fallback, Layout, SHARED, Scope, ScopePaths,
    dialect::*,
    gate::{Gate, TrustRecord},
    home::{Home, HomeOverride, Homes, Target},
    hook_dialect::*,
    loaded_paths::list_loaded_paths,
    server_options::{OAuthFormat, ServerOptionKeys, TimeoutKey},
};
pub use projection::local;
pub use projection::{
    InstalledMember, InstructionFiles, Note, NoteKind, Output, OutputContent, PluginMode,
    Projection, ProjectionOptions, Projector, TargetProbe, list_scope_directories, lists_file_name,
};
pub use render::{server::LAUNCHER, shell::quote_word};
pub use source_edit::SourceEdit;
pub use validate::LayoutError;
