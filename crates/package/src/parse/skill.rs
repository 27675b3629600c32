//! Reads one skill directory.

use std::collections::HashSet;

use diagnostics::{Diagnostic, Severity};

use super::{
    invocation_policy, reference, repair,
    skill_links::{LinkResolver, is_markdown},
};
use crate::{
    Blob, BlobSource, Component, Name, SKILL_FILE, Skill,
    syntax::{Markdown, YamlMode, hidden},
    tree::{DirEntry, FileEntry, SourceDir, WalkMode, strip_dir},
};

/// The relation of a skill to the other files of its source.
#[derive(Clone, Copy, Default)]
pub(crate) struct SkillContext<'a> {
    /// The directory, relative to the source, whose files are copied into the skill if it refers to them.
    pub(crate) boundary: Option<&'a str>,
    /// The subdirectories of the skill that contain separately installed skills.
    pub(crate) skill_parents: &'a [&'a str],
}

/// Returns `true` if the directory `dir` is a skill.
pub(crate) fn is_skill(files: &SourceDir, dir: &str) -> bool {
    files.list(dir).is_ok_and(|entries| entries.iter().any(is_skill_file))
}

pub(crate) fn is_skill_file(entry: &DirEntry) -> bool {
    !entry.is_dir && entry.name.eq_ignore_ascii_case(SKILL_FILE)
}

/// Reads the skill whose directory is `files`.
pub(crate) fn read(files: &SourceDir) -> Result<Component, Diagnostic> {
    read_with_references(files, SkillContext::default()).map(|(component, _)| component)
}

/// Reads the description of `skill` from disk, since caching every description would slow each run.
pub(crate) fn read_description(skill: &Skill) -> Option<String> {
    let (_, blob) = skill.files.iter().find(|(path, _)| path.as_str() == SKILL_FILE)?;
    let text = String::from_utf8(blob.read().ok()?).ok()?;
    let markdown = Markdown::parse(SKILL_FILE.into(), text, YamlMode::Lenient).ok()?;
    markdown.front_matter.root().get_str("description").map(str::to_owned)
}

/// Generates a single-file skill, for a format that provides only the text.
pub(crate) fn generate(
    name: &Name,
    description: &str,
    body: &str,
) -> Result<Component, Diagnostic> {
    let mut markdown = Markdown::parse(SKILL_FILE.into(), body.to_owned(), YamlMode::Strict)?;
    markdown.set("name", name.as_str())?;
    markdown.set("description", description)?;
    let text = markdown.text;
    let skill_file =
        repair::read(SKILL_FILE.into(), name.as_str(), Blob::from_text(&*text), text.as_bytes())?;
    let path = SKILL_FILE
        .parse()
        .map_err(|_| Diagnostic::error(format!("`{SKILL_FILE}` is not a path")))?;
    let files = [(path, skill_file.blob.clone())].into();
    Ok(skill_file.into_component(files))
}

/// Reads the skill in `files`, and its references to other components.
pub(crate) fn read_with_references(
    files: &SourceDir,
    skill_context: SkillContext<'_>,
) -> Result<(Component, Vec<String>), Diagnostic> {
    let (mut entries, cyclic_links) = files.walk_with_cycles("", WalkMode::Complete)?;
    remove_nested_skills(&mut entries, skill_context.skill_parents);
    let skill_dir = (skill_context.boundary)
        .and_then(|boundary| strip_dir(files.base(), boundary))
        .unwrap_or_default();
    let boundary = files.open_subdir(&"../".repeat(skill_dir.split_terminator('/').count()))?;
    let mut links = LinkResolver::new(boundary, skill_dir, !skill_context.skill_parents.is_empty());
    let main_index = (entries.iter().position(|file| file.path.as_str() == SKILL_FILE))
        .or_else(|| {
            entries.iter().position(|file| file.path.as_str().eq_ignore_ascii_case(SKILL_FILE))
        })
        .ok_or_else(|| files.error("", format!("there is no `{SKILL_FILE}` in this directory")))?;
    let path = entries[main_index].path.as_str();
    let (blob, bytes) = files.hash_parsed_file(&entries[main_index])?;
    let mut skill_file = repair::read(files.get_absolute_path(path), files.name(), blob, &bytes)?;
    let (remarks, mut references) =
        (&mut skill_file.remarks, std::mem::take(&mut skill_file.references));
    let mut file_list = Vec::with_capacity(entries.len());
    for (index, file) in entries.iter().enumerate() {
        if index == main_index {
            let main_path = repair::get_main_path(&file.path);
            match &skill_file.blob.data {
                BlobSource::Text(repaired_text) => links.add_markdown(&main_path, repaired_text),
                _ => links.add_markdown(&main_path, &String::from_utf8_lossy(&bytes)),
            }
            file_list.push((main_path, skill_file.blob.clone()));
        } else {
            file_list.push((
                file.path.clone(),
                scan_file(files, file, remarks, &mut references, &mut links)?,
            ));
        }
    }
    remarks.extend(links.resolve(&mut file_list));
    remarks.extend(cyclic_links.iter().map(|link| {
        let message = "omitted the link, which resolves to one of its ancestor directories";
        Diagnostic::new(Severity::Repaired, message).in_file(files.get_absolute_path(link))
    }));
    if skill_file.is_user_only {
        invocation_policy::forbid_implicit_invocation(files, &mut file_list)?;
    }
    file_list.sort_by(|a, b| a.0.cmp(&b.0));
    references.sort();
    references.dedup();
    let root = skill_file.uses_root.then(|| skill_file.name.clone());
    Ok((Component { root, ..skill_file.into_component(file_list.into()) }, references))
}

/// Removes the files of each skill under one of `parents` from `entries`.
fn remove_nested_skills(entries: &mut Vec<FileEntry>, parents: &[&str]) {
    let skill_dirs: HashSet<_> = (entries.iter())
        .filter(|entry| entry.path.file_name().eq_ignore_ascii_case(SKILL_FILE))
        .filter_map(|entry| entry.path.parent())
        .filter(|dir| {
            parents
                .iter()
                .any(|parent| strip_dir(dir.as_str(), parent).is_some_and(|rest| !rest.is_empty()))
        })
        .collect();
    if !skill_dirs.is_empty() {
        entries.retain(|entry| !entry.path.ancestors().any(|dir| skill_dirs.contains(&dir)));
    }
}

/// Hashes a supporting file of a skill, and scans its text for hidden characters and references.
fn scan_file(
    files: &SourceDir,
    file: &FileEntry,
    remarks: &mut Vec<Diagnostic>,
    references: &mut Vec<String>,
    links: &mut LinkResolver<'_>,
) -> Result<Blob, Diagnostic> {
    let (blob, bytes) = files.hash(file)?;
    let locate_remark =
        |remark: Diagnostic| remark.in_file(files.get_absolute_path(file.path.as_str()));
    if file.path.file_name() == SKILL_FILE {
        let message =
            "Codex and OpenCode load this as a skill of its own, and other harnesses do not";
        remarks.push(locate_remark(Diagnostic::warning(message)));
    }
    if let Some(text) = bytes.as_deref().and_then(|bytes| str::from_utf8(bytes).ok()) {
        remarks.extend(hidden::find(text).map(locate_remark));
        if is_markdown(file.path.as_str()) {
            links.add_markdown(&file.path, text);
            references.extend(reference::find_references(text));
        }
    }
    Ok(blob)
}
