//! The layouts of the built-in harnesses, and constructors for their fields.

mod agents;
pub(crate) mod aliases;
mod antigravity;
mod claude_code;
mod claude_code_local;
mod codex;
mod copilot;
mod cursor;
mod gemini;
mod grok_build;
mod hooks;
mod kilo;
mod kimi;
pub(crate) mod native_plugins;
mod opencode;
mod openhands;
mod pi;
mod qwen;
mod vibe;

use std::{collections::BTreeMap, ffi::OsString, iter, path::PathBuf, sync::LazyLock};

use package::{Kind, Name};
use protocol::{
    RelPath,
    delta::{Locking, Syntax},
};

use crate::{
    CLAUDE_LOCAL, ConfigFile, Gate, Home, HomeOverride, Homes, Layout, SHARED, Scope, TrustRecord,
};

/// The IDs of the built-in harnesses.
pub const BUILTIN_IDS: [&str; 14] = [
    "claude-code",
    "codex",
    "gemini",
    "opencode",
    "copilot",
    "cursor",
    "openhands",
    "pi",
    "grok-build",
    "antigravity",
    "qwen",
    "kilo",
    "kimi",
    "vibe",
];

/// The variables that override the home of a built-in harness. They are listed here so that
/// capturing them builds no layout.
const HOME_VARIABLES: [&str; 13] = [
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "COPILOT_HOME",
    "GEMINI_CLI_HOME",
    "GROK_HOME",
    "KILO_CONFIG_DIR",
    "KIMI_CODE_HOME",
    "OPENCODE_CONFIG_DIR",
    "OPENHANDS_PERSISTENCE_DIR",
    "PI_CODING_AGENT_DIR",
    "QWEN_HOME",
    "VIBE_HOME",
    "XDG_CONFIG_HOME",
];

static SHARED_LAYOUT: LazyLock<Layout> = LazyLock::new(agents::build_layout);
static CLAUDE_LOCAL_LAYOUT: LazyLock<Layout> = LazyLock::new(claude_code_local::build_layout);

/// The layouts of [`BUILTIN_IDS`], in that order.
static LAYOUTS: [LazyLock<Layout>; BUILTIN_IDS.len()] = [
    LazyLock::new(claude_code::build_layout),
    LazyLock::new(codex::build_layout),
    LazyLock::new(gemini::build_layout),
    LazyLock::new(opencode::build_layout),
    LazyLock::new(copilot::build_layout),
    LazyLock::new(cursor::build_layout),
    LazyLock::new(openhands::build_layout),
    LazyLock::new(pi::build_layout),
    LazyLock::new(grok_build::build_layout),
    LazyLock::new(antigravity::build_layout),
    LazyLock::new(qwen::build_layout),
    LazyLock::new(kilo::build_layout),
    LazyLock::new(kimi::build_layout),
    LazyLock::new(vibe::build_layout),
];

/// Returns the layout of the built-in harness `id`, of [`SHARED`] or of [`CLAUDE_LOCAL`].
pub fn get_builtin_layout(id: &str) -> Option<&'static Layout> {
    Some(match id {
        SHARED => &SHARED_LAYOUT,
        CLAUDE_LOCAL => &CLAUDE_LOCAL_LAYOUT,
        _ => &LAYOUTS[BUILTIN_IDS.iter().position(|builtin_id| *builtin_id == id)?],
    })
}

pub(crate) fn get_shared_layout() -> &'static Layout {
    &SHARED_LAYOUT
}

/// Lists the layouts of the built-in harnesses.
pub fn list_builtin_layouts() -> impl Iterator<Item = &'static Layout> {
    LAYOUTS.iter().map(LazyLock::force)
}

/// Lists the layout of [`SHARED`], and then those of the built-in harnesses.
pub fn list_builtin_writers() -> impl Iterator<Item = &'static Layout> {
    iter::once(get_shared_layout()).chain(list_builtin_layouts())
}

impl Homes {
    /// Captures the variables that override the homes of the built-in harnesses.
    pub fn new(home: impl Into<PathBuf>, lookup: impl Fn(&str) -> Option<OsString>) -> Self {
        let mut homes = Self { home: home.into(), vars: BTreeMap::new() };
        HOME_VARIABLES.iter().for_each(|variable| homes.capture_variable(variable, &lookup));
        homes
    }
}

pub(crate) fn to_name(text: &'static str) -> Name {
    Name::new(text).expect("a built-in name is valid")
}

pub(crate) fn to_path(text: &'static str) -> RelPath {
    RelPath::new(text).expect("a built-in path is valid")
}

fn to_optional_path(text: &'static str) -> Option<RelPath> {
    Some(to_path(text))
}

fn new_file(text: &'static str, syntax: Syntax) -> ConfigFile {
    let (locking, alternate_paths) = (Locking::None, Vec::new());
    ConfigFile { path: to_path(text), syntax, locking, alternate_paths, beside_home: false }
}

fn new_home<const N: usize>(text: &'static str, moved_by: [HomeOverride; N]) -> Home {
    Home { path: to_path(text), moved_by: moved_by.into() }
}

fn new_override(name: &str) -> HomeOverride {
    HomeOverride { variable: name.into(), beneath: None, isolates: false, only_file: None }
}

fn to_read_map(kinds: &[(Kind, &[&'static str])]) -> BTreeMap<Kind, Vec<Name>> {
    kinds
        .iter()
        .map(|(kind, writers)| (*kind, writers.iter().copied().map(to_name).collect()))
        .collect()
}

fn to_pairs(table: &[(&str, &str)]) -> Vec<(String, String)> {
    table.iter().map(|&(claude, native)| (claude.into(), native.into())).collect()
}

/// Maps each of `names` to itself, for a harness that uses Claude Code's event or tool names.
fn to_identity_pairs(names: &[&str]) -> Vec<(String, String)> {
    names.iter().map(|&name| (name.into(), name.into())).collect()
}

fn new_gate(scope: Scope, hides: &[Kind], record: Option<TrustRecord>, fix: &str) -> Gate {
    Gate { scope, hides: hides.into(), record, fix: fix.into() }
}

fn new_record(
    file: &'static str,
    syntax: Syntax,
    key: &[&str],
    value: &str,
) -> Option<TrustRecord> {
    let key = key.iter().map(|&key| key.into()).collect();
    Some(TrustRecord { file: to_path(file), syntax, key, value: value.into() })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_constants_agree_with_the_layouts() {
        assert!(list_builtin_layouts().map(|layout| layout.id.as_str()).eq(BUILTIN_IDS));
        let overrides = list_builtin_writers().flat_map(|layout| &layout.home.moved_by);
        let variables: BTreeSet<_> = overrides.map(|entry| entry.variable.as_str()).collect();
        assert_eq!(variables, HOME_VARIABLES.into());
    }
}
