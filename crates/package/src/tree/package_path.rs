//! Splits the path of a local package into its source root, its directory and its file.

use std::path::Path;

use diagnostics::Diagnostic;

use super::{Origin, SourceDir, create_read_error};

/// Name of the detached signature file at a package's root.
pub(crate) const SIGNATURE_FILE: &str = "providerctl.sig";

/// The directories that contain a plugin or marketplace manifest, in order of precedence.
pub(crate) const MANIFEST_DIRS: [&str; 6] = [
    ".claude-plugin",
    ".github/plugin",
    ".plugin",
    ".codex-plugin",
    ".cursor-plugin",
    ".agents/plugins",
];

/// Opens the directory of the package at `path`. Also returns the file, if `path` names one.
pub(crate) fn open_local_package(path: &Path) -> Result<(SourceDir, Option<String>), Diagnostic> {
    let path = path.canonicalize().map_err(|error| create_read_error(path, &error))?;
    let (root, rest) = find_source_root(&path);
    let (dir, file) = if path.is_dir() { (rest.as_str(), "") } else { split_file(&rest) };
    let files = SourceDir::open(root, Origin::Local)?;
    files.include_package(&rest);
    Ok((files.open_subdir(dir)?, (!file.is_empty()).then(|| file.to_owned())))
}

/// Returns the root that a local package is confined to, and `path` relative to that root.
pub(crate) fn find_source_root(path: &Path) -> (&Path, String) {
    let text = path.to_string_lossy();
    let dir = if path.is_dir() { &text } else { split_file(&text).0 };
    // An automation's skill and integrations are elsewhere in the repository of its catalog.
    let catalog_level =
        Path::new(dir).ancestors().take(3).position(|dir| dir.ends_with("automations"));
    let is_in_catalog = |levels: &usize| {
        Path::new(dir).ancestors().take(*levels + 1).any(|dir| dir.join("catalog").is_dir())
    };
    let levels_up = catalog_level.filter(is_in_catalog).map_or(0, |levels| levels + 1);
    let depth = text[dir.len()..].matches('/').count();
    let root = path.ancestors().nth(depth + levels_up).unwrap_or(path);
    (root, path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned())
}

/// Splits the file `path` into its package directory and its path relative to that directory.
pub(crate) fn split_file(path: &str) -> (&str, &str) {
    let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
    let strip_dir =
        |dir: &&str| parent.strip_suffix(dir).filter(|rest| rest.is_empty() || rest.ends_with('/'));
    let dir = MANIFEST_DIRS.iter().find_map(strip_dir).unwrap_or(parent).trim_end_matches('/');
    (dir, path[dir.len()..].trim_start_matches('/'))
}
