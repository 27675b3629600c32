//! Checks the paths, count and size of the files in an agent folder.

use std::collections::HashMap;

use diagnostics::{Diagnostic, Severity, join_truncated};
use icu_normalizer::ComposingNormalizerBorrowed;

use super::{AGENT_FILE, PLUGIN_FILE};
use crate::tree::{FileEntry, SIGNATURE_FILE, SourceDir, WalkMode};

const MAX_FILES: usize = 2_000;
const MAX_BYTES: u64 = 50 << 20;
const MAX_PARSED_BYTES: u64 = 1 << 20;

/// The classification of a path in an agent folder.
enum PathKind {
    Parsed,
    /// Part of a skill, a plugin or the agent's `files` directory.
    Resource,
    /// Metadata written by an editor or a packaging tool.
    Ignored,
    Other,
    Misplaced(&'static str),
}

/// Checks every path under the package root. Returns an error only if it is unsafe to continue.
pub(super) fn check(files: &SourceDir, problems: &mut Vec<Diagnostic>) -> Result<(), Diagnostic> {
    if files.is_dir("node_modules") {
        return Err(files.error("node_modules", NODE_MODULES_ERROR));
    }
    let entries = files.walk("", WalkMode::AsStored)?;
    if entries.len() > MAX_FILES
        || entries.iter().map(|file| file.stat.len).sum::<u64>() > MAX_BYTES
    {
        return Err(
            files.error("", format!("an agent folder is limited to {MAX_FILES} files and 50 MiB"))
        );
    }
    check_portability(files, &entries, problems);
    let mut unknown_paths = Vec::new();
    for FileEntry { path, stat, .. } in &entries {
        let (name, path) = (path.file_name(), path.as_str());
        match classify_path(&path.split('/').collect::<Vec<_>>()) {
            PathKind::Parsed if stat.len > MAX_PARSED_BYTES => {
                return Err(files.error(path, "the file is over the limit of 1 MiB"));
            }
            PathKind::Misplaced(cause) => {
                problems.push(files.error(path, cause).hint("move it or remove it"))
            }
            PathKind::Other => unknown_paths.push(path),
            PathKind::Parsed | PathKind::Resource | PathKind::Ignored => {}
        }
        if name.starts_with(".env")
            || name.starts_with("id_rsa")
            || name.ends_with(".pem")
            || name.ends_with(".key")
        {
            let warning = Diagnostic::warning("this file may contain a secret")
                .in_file(files.get_absolute_path(path));
            problems.push(
                warning.hint("name secrets with slots, and keep their values out of the directory"),
            );
        }
    }
    if !unknown_paths.is_empty() {
        let paths = join_truncated(unknown_paths.iter().map(|path| format!("`{path}`")), 5);
        let message = format!("not part of an agent folder: {paths}");
        problems.push(
            Diagnostic::new(Severity::Unsupported, message).in_file(files.get_absolute_path("")),
        );
    }
    Ok(())
}

const NODE_MODULES_ERROR: &str = "an agent folder cannot contain `node_modules`";

fn classify_path(path: &[&str]) -> PathKind {
    match path {
        _ if path.contains(&"node_modules") => PathKind::Misplaced(NODE_MODULES_ERROR),
        [.., ".DS_Store" | ".gitkeep" | ".gitignore"] | [SIGNATURE_FILE] => PathKind::Ignored,
        [AGENT_FILE | "mcp.json" | "flow.json" | "runtime.json"] | ["skills", _, "SKILL.md"] => {
            PathKind::Parsed
        }
        [name] if *name == PLUGIN_FILE || name.ends_with(".schema.json") => PathKind::Parsed,
        [name] => match name.rsplit_once('.') {
            Some(("mcp" | "flow" | "runtime", "yaml" | "yml" | "jsonc" | "json5")) => {
                PathKind::Misplaced(
                    "this file is read only as plain JSON, with the extension `.json`",
                )
            }
            _ => PathKind::Other,
        },
        ["instructions" | "triggers", name] if name.ends_with(".md") => PathKind::Parsed,
        ["instructions" | "triggers", ..] => {
            PathKind::Misplaced("only `.md` files belong in this directory, and no subdirectories")
        }
        ["tools", name] | ["schemas", .., name] if name.ends_with(".json") => PathKind::Parsed,
        ["tools", ..] => PathKind::Misplaced(
            "only `.json` files belong in this directory, and no subdirectories",
        ),
        ["schemas", ..] => PathKind::Misplaced("only `.json` files belong in this directory"),
        ["agents", name] if name.ends_with(".md") || name.ends_with(".schema.json") => {
            PathKind::Parsed
        }
        ["skills" | "plugins" | "agents", _] => {
            PathKind::Misplaced("only directories belong in this directory")
        }
        ["agents", _, inner @ ..] => classify_path(inner),
        ["skills" | "plugins" | "files", ..] => PathKind::Resource,
        [.., name] if name.ends_with(".schema.json") => PathKind::Parsed,
        _ => PathKind::Other,
    }
}

/// Reports paths that do not identify the same file on every file system.
fn check_portability(files: &SourceDir, entries: &[FileEntry], problems: &mut Vec<Diagnostic>) {
    let mut seen_paths = HashMap::new();
    for path in entries.iter().map(|file| file.path.as_str()) {
        if let Some(other) = seen_paths.insert(path.to_lowercase(), path) {
            problems.push(
                files.error(path, format!("the path differs from `{other}` only in letter case")),
            );
        }
        if !ComposingNormalizerBorrowed::new_nfc().is_normalized(path) {
            problems.push(
                files
                    .error(path, "the path is not in Unicode's composed form, NFC")
                    .hint("rename the file"),
            );
        }
    }
}
