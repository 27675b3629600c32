//! The paths of a project from which harnesses load configuration, instructions or code.

use std::{collections::BTreeSet, path::PathBuf};

use crate::{Layout, Scope};

/// Directories shared with other tools, in which only a layout's own paths are listed.
const SHARED_DIRECTORIES: [&str; 2] = [".github", ".vscode"];

/// Paths that harnesses load, and that no layout names because nothing is installed there.
const UNMANAGED_PATHS: [&str; 12] = [
    "CLAUDE.local.md",
    ".claude-plugin",
    ".cursorrules",
    ".cursorignore",
    ".geminiignore",
    ".github/copilot",
    ".github/lsp.json",
    ".github/extensions",
    ".github/prompts",
    ".vscode/mcp.json",
    ".vscode/settings.json",
    ".agent",
];

/// Lists the relative paths that the harnesses of `layouts` load from a project.
///
/// A harness's own directory is listed whole, since it also contains plugins and local settings.
pub fn list_loaded_paths(layouts: &[Layout]) -> BTreeSet<PathBuf> {
    let mut paths = BTreeSet::from(UNMANAGED_PATHS.map(PathBuf::from));
    for layout in layouts {
        let namespaces = layout.list_namespaces(Scope::Project);
        for path in namespaces.iter().chain(&layout.project.overridden_by) {
            let own_directory = path.as_str().split_once('/').map(|(first, _)| first);
            let own_directory = own_directory
                .filter(|name| name.starts_with('.') && !SHARED_DIRECTORIES.contains(name));
            paths.insert(own_directory.unwrap_or(path.as_str()).into());
        }
    }
    paths
}
