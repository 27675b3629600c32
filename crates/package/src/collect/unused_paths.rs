//! Reports the files and skills of a source that no component installs.

use std::{collections::BTreeSet, path::Path};

use diagnostics::{Diagnostic, Severity, join_truncated};

use super::{PackageScope, Purpose, skills};
use crate::{
    Format, SKILL_FILE,
    tree::{DirEntry, MANIFEST_DIRS, SIGNATURE_FILE, SourceDir, join},
};

/// Maximum number of names in one remark.
const MAX_LISTED_NAMES: usize = 100;

/// Maximum depth at which unused skills are searched for, below a `skills` directory.
const MAX_SKILL_DEPTH: usize = 4;

/// The lower-case names, without extensions, of the documents about a repository.
const DOCUMENT_NAMES: &[&str] = &[
    "authors",
    "changelog",
    "code-of-conduct",
    "code_of_conduct",
    "codeowners",
    "contributing",
    "copying",
    "licence",
    "license",
    "notice",
    "dependabot",
    "funding",
    "pull_request_template",
    "readme",
    "security",
    "support",
    "version",
];

/// The extensions of images and of lockfiles.
const INERT_EXTENSIONS: &[&str] = &[
    ".gif",
    ".ico",
    ".jpeg",
    ".jpg",
    ".png",
    ".svg",
    ".webp",
    ".lock",
    "-lock.json",
    ".lock.yaml",
];

/// The hidden files that configure a harness. All other hidden files configure the repository's own
/// tools.
const HARNESS_FILES: &[&str] =
    &[".app.json", ".clinerules", ".cursorrules", ".lsp.json", ".mcp.json", ".windsurfrules"];

/// The directories that only the development of a repository uses.
const DEVELOPMENT_DIRS: &[&str] =
    &[".changeset", ".devcontainer", ".husky", ".idea", ".vscode", "node_modules"];

/// The paths of one package directory that nothing has read, relative to that directory.
#[derive(Default)]
struct UnusedPaths {
    skills: Vec<String>,
    /// Files, and directories with a trailing `/`.
    other_paths: Vec<String>,
}

/// Adds the skills that `only` names although the package does not list them.
pub(crate) fn add_requested_skills(scope: &mut PackageScope<'_>) {
    if !has_open_layout(scope) || !scope.collector.has_unmatched_selectors() {
        return;
    }
    let collector = &scope.collector;
    let unmatched_selectors = collector.selection.find_unmatched_selectors(&collector.parsed);
    let names: BTreeSet<_> = unmatched_selectors
        .map(|selector| selector.strip_prefix("skill:").unwrap_or(selector))
        .collect();
    let mut dirs =
        find_unused_paths(&scope.files, &list_reported_paths(&scope.package.diagnostics)).skills;
    dirs.retain(|dir| names.contains(get_file_name(dir)));
    skills::add_skills(scope, &dirs);
}

/// Reports the unused paths of each package directory that is selected in full.
pub(crate) fn report_unused_paths(scope: &mut PackageScope<'_>) {
    let collector = &scope.collector;
    if scope.context.purpose != Purpose::Install
        || !has_open_layout(scope)
        || collector.selection.is_explicit()
    {
        return;
    }
    let entries = collector.roots.iter().filter(|(name, files)| {
        collector.selection.selects_entry(name.as_str())
            && files.get_absolute_path("") != scope.files.get_absolute_path("")
    });
    let mut dirs: Vec<_> = entries.map(|(_, files)| files).collect();
    let mut remarks = Vec::new();
    // An index of remote entries has no files of its own to install.
    let includes_source = collector.selection.selects_all_entries()
        && dirs.iter().all(|files| files.is_same_source(&scope.files));
    let entry_count = dirs.len();
    dirs.extend(includes_source.then_some(&scope.files));
    let installed_roots: BTreeSet<_> = (collector.parsed.iter())
        .filter_map(|parsed| collector.roots.get(parsed.result.as_ref().ok()?.root.as_ref()?))
        .chain(collector.iter_plugin_directories())
        .map(|files| files.get_absolute_path(""))
        .collect();
    let reported_paths = list_reported_paths(&scope.package.diagnostics);
    for (index, files) in dirs.into_iter().enumerate() {
        let UnusedPaths { skills, other_paths } = find_unused_paths(files, &reported_paths);
        let create_remark = |subject: &str, names: String| {
            Diagnostic::new(Severity::Unsupported, format!("{subject}: {names}"))
                .in_file(files.get_absolute_path(""))
        };
        if !skills.is_empty() {
            let names =
                join_truncated(skills.iter().map(|dir| get_file_name(dir)), MAX_LISTED_NAMES);
            let hint = if index < entry_count {
                "to install one, add its directory as a package"
            } else {
                "to install one, name it in `only`"
            };
            remarks.push(create_remark("skills that the package does not list", names).hint(hint));
        }
        if !other_paths.is_empty() && !installed_roots.contains(&files.get_absolute_path("")) {
            remarks.push(create_remark(
                "no component uses",
                join_truncated(other_paths.iter(), MAX_LISTED_NAMES),
            ));
        }
        if index < entry_count {
            files.mark_used("");
        }
    }
    scope.package.diagnostics.extend(remarks);
}

/// Returns `true` if the package is a directory whose format permits files of any other purpose.
fn has_open_layout(scope: &PackageScope<'_>) -> bool {
    match scope.package.format {
        Format::Plain => scope.file.is_none(),
        Format::ClaudePlugin
        | Format::Marketplace
        | Format::AgentPlugin
        | Format::Apm
        | Format::GeminiExtension => true,
        _ => false,
    }
}

fn list_reported_paths(diagnostics: &[Diagnostic]) -> BTreeSet<&Path> {
    diagnostics.iter().filter_map(|diagnostic| diagnostic.file.as_deref()).collect()
}

/// Finds the paths under `files` that were not read and are not among `reported_paths`.
fn find_unused_paths(files: &SourceDir, reported_paths: &BTreeSet<&Path>) -> UnusedPaths {
    let package_path = files.get_absolute_path("");
    let relative_paths = (reported_paths.range(package_path.as_path()..))
        .map_while(|path| path.strip_prefix(&package_path).ok())
        .filter_map(Path::to_str);
    relative_paths.filter(|path| !path.is_empty()).for_each(|path| files.mark_used(path));
    let mut unused_paths = UnusedPaths::default();
    if !files.is_used("") {
        unused_paths.search_dir(files, "");
    }
    unused_paths
}

impl UnusedPaths {
    /// Searches `dir`. A directory without a used path counts as one path and is not listed, which
    /// excludes the directories of a large repository from change detection.
    fn search_dir(&mut self, files: &SourceDir, dir: &str) {
        for entry in files.list(dir).unwrap_or_default() {
            let path = join(dir, &entry.name);
            if is_inert(&path, &entry) || files.is_used(&path) {
                continue;
            }
            if !entry.is_dir {
                self.other_paths.push(path);
            } else if files.links_to_ancestor(&path) {
                continue;
            } else if files.contains_used_path(&path) || path == ".github" || path == ".agents" {
                self.search_dir(files, &path);
            } else if files.is_file(&join(&path, SKILL_FILE)) {
                self.skills.push(path);
            } else if is_skill_group(&path) {
                self.search_dir(files, &path);
            } else {
                self.other_paths.push(format!("{path}/"));
            }
        }
    }
}

fn is_skill_group(path: &str) -> bool {
    path.split('/').next() == Some("skills") && path.split('/').count() <= MAX_SKILL_DEPTH
}

/// Returns `true` if no harness would load `entry`, which is at `path`.
fn is_inert(path: &str, entry: &DirEntry) -> bool {
    let name = entry.name.to_ascii_lowercase();
    if entry.is_dir {
        return DEVELOPMENT_DIRS.contains(&name.as_str())
            || MANIFEST_DIRS.contains(&path)
            || path == "template"
            || [".github/workflows", ".github/ISSUE_TEMPLATE"].contains(&path);
    }
    (name.starts_with('.') && !HARNESS_FILES.contains(&name.as_str()))
        || name == SIGNATURE_FILE
        || is_repository_document(&name)
        || INERT_EXTENSIONS.iter().any(|extension| name.ends_with(extension))
}

/// Returns `true` if the file `name` is a document about its repository, such as a README.
pub(crate) fn is_repository_document(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default();
    DOCUMENT_NAMES.iter().any(|document| document.eq_ignore_ascii_case(stem))
}

fn get_file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
