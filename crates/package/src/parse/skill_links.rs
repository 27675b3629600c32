//! Keeps the relative paths in a skill's Markdown valid once the skill is installed without its
//! package.
//!
//! A file of the package that a skill refers to is copied into the skill, and a path into another
//! skill is redirected to the sibling directory in which that skill is installed.

use std::{collections::BTreeMap, ops::Range};

use diagnostics::{Diagnostic, Severity, join_truncated};
use protocol::RelPath;

use super::strip_suffix;
use crate::tree::normalize_path;
use crate::{
    Blob, SKILL_FILE,
    syntax::hidden,
    tree::{SourceDir, WalkMode, join, strip_dir},
};

/// The directory of an installed skill that contains the copied files, at their paths in the package.
pub(crate) const COPY_DIR: &str = "_package";

/// Maximum number of files that are copied into one skill.
const MAX_COPIED_FILES: usize = 256;

const README: &str = "README.md";

/// The lower-case names of the documents at a package's root that describe its repository.
const REPOSITORY_DOCUMENTS: [&str; 8] = [
    "agents.md",
    "changelog.md",
    "claude.md",
    "contributing.md",
    "gemini.md",
    "install.md",
    "readme.md",
    "security.md",
];

/// Maximum number of paths in a remark.
const MAX_LISTED_PATHS: usize = 5;

/// A Markdown file with unresolved paths.
struct PendingFile {
    /// Path relative to the package.
    source_path: String,
    /// Path relative to the installed skill.
    installed_path: RelPath,
    text: String,
}

/// The resolver of the relative paths of one skill.
pub(super) struct LinkResolver<'a> {
    package: SourceDir,
    /// The skill's directory, relative to `package`.
    skill_dir: &'a str,
    /// `true` if the skill's directory contains skills that are installed separately.
    has_nested_skills: bool,
    /// `true` if another file of the skill names its README, which the model otherwise never reads.
    is_readme_used: bool,
    files: BTreeMap<RelPath, Blob>,
    pending_files: Vec<PendingFile>,
    /// The paths of the copied files, relative to `package`.
    copied_paths: Vec<String>,
    remarks: Vec<Diagnostic>,
}

/// Returns `true` if `path` names a Markdown file.
pub(crate) fn is_markdown(path: &str) -> bool {
    strip_suffix(path, ".md").is_some()
}

impl<'a> LinkResolver<'a> {
    pub(super) fn new(package: SourceDir, skill_dir: &'a str, has_nested_skills: bool) -> Self {
        let (files, pending_files, copied_paths, remarks) = Default::default();
        Self {
            package,
            skill_dir,
            has_nested_skills,
            is_readme_used: false,
            files,
            pending_files,
            copied_paths,
            remarks,
        }
    }

    /// Queues the skill's Markdown file `path`, if a path in its `text` may resolve outside the
    /// skill.
    pub(super) fn add_markdown(&mut self, path: &RelPath, text: &str) {
        self.is_readme_used |= path.as_str() != README && text.contains(README);
        if self.has_nested_skills || text.contains("../") {
            let source_path = join(self.skill_dir, path.as_str());
            let (installed_path, text) = (path.clone(), text.to_owned());
            self.pending_files.push(PendingFile { source_path, installed_path, text });
        }
    }

    /// Rewrites the queued files in `files`, and adds the files that they refer to.
    pub(super) fn resolve(mut self, files: &mut Vec<(RelPath, Blob)>) -> Vec<Diagnostic> {
        self.pending_files
            .retain(|file| self.is_readme_used || file.installed_path.as_str() != README);
        if self.pending_files.is_empty() {
            return Vec::new();
        }
        self.files = files.drain(..).collect();
        while let Some(file) = self.pending_files.pop() {
            self.rewrite_file(&file);
        }
        if !self.copied_paths.is_empty() {
            self.copied_paths.sort();
            let paths = join_truncated(self.copied_paths.iter(), MAX_LISTED_PATHS);
            let message = format!("copied the files that the skill refers to into it: {paths}");
            let file = self.package.get_absolute_path(&join(self.skill_dir, SKILL_FILE));
            self.remarks.push(Diagnostic::new(Severity::Repaired, message).in_file(file));
        }
        files.extend(self.files);
        self.remarks
    }

    fn rewrite_file(&mut self, file: &PendingFile) {
        let source_dir = get_parent(&file.source_path);
        let installed_dir = get_parent(file.installed_path.as_str());
        let is_copy = strip_dir(file.installed_path.as_str(), COPY_DIR).is_some();
        let (mut output, mut copied_len) = (String::new(), 0);
        for range in find_paths(&file.text) {
            let path = &file.text[range.clone()];
            let Some(target) = normalize_path(source_dir, path) else { continue };
            if is_copy && is_repository_document(&target) {
                continue;
            }
            let installed_target = match self.install_target(&target) {
                Ok(Some(installed_target)) => installed_target,
                Ok(None) => continue,
                Err(error) => {
                    let message = format!("`{path}` is not installed: {}", error.message);
                    let source_file = self.package.get_absolute_path(&file.source_path);
                    self.remarks.push(Diagnostic::warning(message).in_file(source_file));
                    continue;
                }
            };
            let new_path = to_relative_path(installed_dir, &installed_target);
            if new_path != to_relative_path(source_dir, &target) {
                output.extend([&file.text[copied_len..range.start], &new_path]);
                copied_len = range.end;
            }
        }
        if let Some(blob) = self.files.get_mut(&file.installed_path).filter(|_| copied_len > 0) {
            *blob = blob.with_text(output + &file.text[copied_len..]);
        }
    }

    /// Returns the path of `target` relative to the installed skill, and copies it there if needed.
    /// Returns `None` if the package has no such file or directory.
    fn install_target(&mut self, target: &str) -> Result<Option<String>, Diagnostic> {
        if let Some(path_in_skill) = strip_dir(target, self.skill_dir)
            && (!self.has_nested_skills || self.files.contains_key(path_in_skill))
        {
            return Ok(Some(path_in_skill.to_owned()));
        }
        let is_dir = self.package.is_dir(target);
        if strip_dir(self.skill_dir, target).is_some() || !(is_dir || self.package.is_file(target))
        {
            return Ok(None);
        }
        let mut dir_ends = target.match_indices('/').map(|(end, _)| end).chain([target.len()]);
        let is_other_skill = |dir: &str| {
            strip_dir(self.skill_dir, dir).is_none() && self.package.is_file(&join(dir, SKILL_FILE))
        };
        if let Some(end) = dir_ends.find(|&end| is_other_skill(&target[..end])) {
            let name_start = target[..end].rfind('/').map_or(0, |index| index + 1);
            return Ok(Some(join("..", &target[name_start..])));
        }
        if let Some(path_in_skill) = strip_dir(target, self.skill_dir) {
            return Ok(Some(path_in_skill.to_owned()));
        }
        if target.rsplit('/').next() == Some(SKILL_FILE) {
            return Ok(None);
        }
        match get_parent(target) {
            _ if is_dir => self.copy_dir(target)?,
            // A program needs the modules and data in its directory.
            parent if is_program(target) && strip_dir(self.skill_dir, parent).is_none() => {
                self.copy_dir(parent)?;
            }
            _ => self.copy_file(target)?,
        }
        Ok(Some(join(COPY_DIR, target)))
    }

    fn copy_dir(&mut self, dir: &str) -> Result<(), Diagnostic> {
        let entries = self.package.walk(dir, WalkMode::Complete)?;
        check_copy_count(entries.len())?;
        // A copy of another skill's `SKILL.md` would be loaded as a second skill.
        let mut files = entries.iter().filter(|entry| entry.path.file_name() != SKILL_FILE);
        files.try_for_each(|entry| self.copy_file(&join(dir, entry.path.as_str())))
    }

    fn copy_file(&mut self, path: &str) -> Result<(), Diagnostic> {
        let installed_path = RelPath::new(&join(COPY_DIR, path))
            .map_err(|error| Diagnostic::error(error.to_string()))?;
        if self.files.contains_key(&installed_path) {
            return Ok(());
        }
        check_copy_count(self.copied_paths.len() + 1)?;
        let (blob, bytes) = self.package.hash_file(path)?;
        if let Some(text) = bytes.and_then(|bytes| String::from_utf8(bytes).ok()) {
            let warning = hidden::find(&text);
            self.remarks
                .extend(warning.map(|remark| remark.in_file(self.package.get_absolute_path(path))));
            if is_markdown(path) && !is_repository_document(path) {
                let (source_path, installed_path) = (path.to_owned(), installed_path.clone());
                self.pending_files.push(PendingFile { source_path, installed_path, text });
            }
        }
        self.files.insert(installed_path, blob);
        self.copied_paths.push(path.to_owned());
        Ok(())
    }
}

/// Returns the `text` of a skill's file `path`, in which each path into a sibling of the skill uses
/// the directory name that `get_new_name` returns for that sibling.
pub(crate) fn redirect_sibling_paths<'a>(
    path: &RelPath,
    text: &str,
    get_new_name: impl Fn(&str) -> Option<&'a str>,
) -> String {
    // The skill's own directory is `*`, which no path in the text can name.
    let file = format!("skills/*/{path}");
    let dir = get_parent(&file);
    let (mut output, mut copied_len) = (String::new(), 0);
    for range in find_paths(text) {
        let Some(target) = normalize_path(dir, &text[range.clone()]) else { continue };
        let Some(sibling_path) = strip_dir(&target, "skills") else { continue };
        let old_name = sibling_path.split('/').next().unwrap_or_default();
        if let Some(new_name) = get_new_name(old_name) {
            let new_target = format!("skills/{new_name}{}", &sibling_path[old_name.len()..]);
            output.extend([&text[copied_len..range.start], &to_relative_path(dir, &new_target)]);
            copied_len = range.end;
        }
    }
    output + &text[copied_len..]
}

/// Returns `true` if `path` is a document that links to files across the repository.
fn is_repository_document(path: &str) -> bool {
    REPOSITORY_DOCUMENTS.iter().any(|name| name.eq_ignore_ascii_case(path))
}

fn is_program(path: &str) -> bool {
    let extensions = [".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb"];
    extensions.iter().any(|extension| path.ends_with(extension))
}

fn check_copy_count(file_count: usize) -> Result<(), Diagnostic> {
    if file_count > MAX_COPIED_FILES {
        return Err(Diagnostic::error(format!(
            "at most {MAX_COPIED_FILES} files are copied into a skill"
        )));
    }
    Ok(())
}

/// Finds the words of `text` that are written as relative paths: those with a `/`, and link targets.
fn find_paths(text: &str) -> Vec<Range<usize>> {
    let is_path_char = |c: char| c.is_alphanumeric() || "/._-".contains(c);
    let mut ranges = Vec::new();
    let mut offset = 0;
    for part in text.split_inclusive(|c| !is_path_char(c)) {
        let (before, word) = (&text[..offset], part.trim_end_matches(|c| !is_path_char(c)));
        // The path may follow a placeholder for the skill's directory, as in
        // `${CLAUDE_SKILL_DIR}/../x`.
        let is_anchored = before.ends_with(['}', '>']) && word.starts_with("/../");
        let start = offset + usize::from(is_anchored);
        let path = word[start - offset..].trim_end_matches(['.', '/']);
        let is_link = before.ends_with("](") && !path.is_empty();
        if !path.starts_with('/') && (path.contains('/') || is_link) && !before.ends_with('$') {
            ranges.push(start..start + path.len());
        }
        offset += part.len();
    }
    ranges
}

/// Returns `target` relative to `dir`. Both arguments are relative to the same directory.
fn to_relative_path(dir: &str, target: &str) -> String {
    let mut from = dir.split('/').filter(|segment| !segment.is_empty()).peekable();
    let mut to = target.split('/').filter(|segment| !segment.is_empty()).peekable();
    while from.next_if(|segment| to.peek() == Some(segment)).is_some() {
        to.next();
    }
    from.map(|_| "..").chain(to).collect::<Vec<_>>().join("/")
}

fn get_parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_relative_paths_and_no_urls_or_absolute_paths() {
        for (text, expected) in [
            ("See [it](../../a/b.md#top), or `../c/`.", &["../../a/b.md", "../c"][..]),
            ("Read ../a.md.", &["../a.md"]),
            ("[next](next.md) and next.md", &["next.md"]),
            ("sh ${CLAUDE_SKILL_DIR}/../../run.sh", &["../../run.sh"]),
            ("https://example.com/../a /etc/../a $HOME/../a ../..", &[]),
        ] {
            let paths: Vec<_> = find_paths(text).into_iter().map(|range| &text[range]).collect();
            assert_eq!(paths, expected, "{text}");
        }
    }
}
