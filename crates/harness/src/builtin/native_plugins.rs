//! The locations where harnesses record the plugins that their native installers added.

use protocol::{RelPath, delta::Syntax};

use super::to_path;
use crate::Scope;

/// A harness's record of its plugins. Paths are relative to its target in the record's scope.
#[derive(Debug, Clone, PartialEq)]
pub enum PluginRecord {
    /// A table with the keys `NAME@MARKETPLACE`. A value is a boolean, or a table with `enabled`.
    Table {
        /// Path of the settings file.
        file: RelPath,
        /// Syntax of the file.
        syntax: Syntax,
        /// Top-level key of the table.
        key: &'static str,
    },
    /// A directory with one subdirectory for each plugin.
    Directory(RelPath),
}

/// Lists the plugin records of the built-in harness `id` in `scope`.
pub fn list_plugin_records(id: &str, scope: Scope) -> Vec<PluginRecord> {
    let new_table = |file, syntax, key| PluginRecord::Table { file: to_path(file), syntax, key };
    let new_settings = |file| new_table(file, Syntax::Jsonc, "enabledPlugins");
    let new_directory = |path| PluginRecord::Directory(to_path(path));
    match (id, scope) {
        ("claude-code" | "copilot", Scope::User) => vec![new_settings("settings.json")],
        ("claude-code", Scope::Project) => {
            [".claude/settings.json", ".claude/settings.local.json"].map(new_settings).into()
        }
        ("codex", Scope::User) => vec![new_table("config.toml", Syntax::Toml, "plugins")],
        ("gemini" | "qwen", Scope::User) => vec![new_directory("extensions")],
        ("grok-build" | "vibe", Scope::User) => vec![new_directory("plugins")],
        ("grok-build", Scope::Project) => vec![new_directory(".grok/plugins")],
        ("vibe", Scope::Project) => vec![new_directory(".vibe/plugins")],
        ("antigravity", Scope::User) => vec![new_directory("config/plugins")],
        _ => Vec::new(),
    }
}
