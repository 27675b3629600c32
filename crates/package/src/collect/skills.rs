//! Finds and reads skills in parallel, skipping those that have not changed.

use diagnostics::Diagnostic;
use rayon::prelude::*;

use super::{PackageScope, loaded_package::CachedSkill};
use crate::{
    Body, Component, Kind, SKILL_FILE,
    parse::{
        skill::{SkillContext, is_skill, is_skill_file, read_with_references},
        skill_links::COPY_DIR,
    },
    tree::{SIGNATURE_FILE, SourceDir, join, strip_dir},
};

/// Maximum number of directory levels that group skills, as in `skills/.curated/NAME`.
const MAX_GROUP_DEPTH: usize = 3;

/// Minimum number of skills per parallel task.
const MIN_BATCH_SIZE: usize = 4;

/// The directory in which a package keeps its skills.
const SKILLS_DIR: &str = "skills";

/// Adds the skills in `skills/`, and removes their directories from `listed_dirs`.
///
/// If a manifest lists skills, a nested skill is added only if it is listed, as in Claude Code.
pub(crate) fn add_default_skills(scope: &mut PackageScope<'_>, listed_dirs: &mut Vec<String>) {
    let files = scope.files.clone();
    let get_relative_path = |dir: &String| {
        let skills_dir = join(files.base(), SKILLS_DIR);
        Some(strip_dir(files.open_subdir(dir).ok()?.base(), &skills_dir)?.to_owned())
    };
    if listed_dirs.is_empty()
        || listed_dirs.iter().filter_map(get_relative_path).any(|dir| dir.is_empty())
    {
        listed_dirs.retain(|dir| get_relative_path(dir).is_none());
        return add_skills_under(scope, SKILLS_DIR);
    }
    let dirs = list_subdirs(scope, SKILLS_DIR);
    let groups = add_skills(scope, &dirs);
    listed_dirs.retain(|dir| {
        get_relative_path(dir)
            .is_none_or(|path| path.contains('/') || groups.contains(&join(SKILLS_DIR, &path)))
    });
}

/// Adds the skills under each of `parents`, and the package's directory if it is also a skill.
/// Returns the number of nested skills, whose files the root skill omits.
pub(crate) fn add_root_and_nested_skills(scope: &mut PackageScope<'_>, parents: &[&str]) -> usize {
    let has_root_skill = is_skill(&scope.files, "");
    let mut dirs: Vec<_> = parents.iter().flat_map(|dir| list_subdirs(scope, dir)).collect();
    dirs.retain(|dir| !(has_root_skill && scope.files.links_to_ancestor(dir)));
    let initial_count = scope.collector.parsed.len();
    add_skill_groups(scope, &dirs);
    let nested_count = scope.collector.parsed.len() - initial_count;
    if has_root_skill {
        add_skills_without(scope, &[String::new()], if nested_count == 0 { &[] } else { parents });
    }
    nested_count
}

/// Adds every skill under `dir`, except skills nested in other skills.
fn add_skills_under(scope: &mut PackageScope<'_>, dir: &str) {
    let dirs = list_subdirs(scope, dir);
    for group in add_skills(scope, &dirs) {
        let initial_count = scope.count_results();
        add_nested_skills(scope, vec![group.clone()]);
        if scope.count_results() == initial_count {
            let warning =
                Diagnostic::warning(format!("this is not a skill: it has no `{SKILL_FILE}`"));
            scope.report(warning.in_file(scope.files.get_absolute_path(&group)));
        }
    }
}

/// Adds each of `dirs` that is a skill, and every skill under the others.
pub(crate) fn add_skill_groups(scope: &mut PackageScope<'_>, dirs: &[String]) {
    let groups = add_skills(scope, dirs);
    add_nested_skills(scope, groups);
}

fn add_nested_skills(scope: &mut PackageScope<'_>, mut groups: Vec<String>) {
    for _ in 0..=MAX_GROUP_DEPTH {
        let dirs: Vec<_> = groups.iter().flat_map(|group| list_subdirs(scope, group)).collect();
        groups = add_skills(scope, &dirs);
    }
}

fn list_subdirs(scope: &mut PackageScope<'_>, dir: &str) -> Vec<String> {
    let entries = scope.ok_or_report(scope.files.list(dir)).unwrap_or_default();
    let dirs = entries.iter().filter(|entry| entry.is_dir && entry.name != "node_modules");
    dirs.map(|entry| join(dir, &entry.name)).collect()
}

/// Adds each of `dirs` that is a skill, and returns the others.
pub(crate) fn add_skills(scope: &mut PackageScope<'_>, dirs: &[String]) -> Vec<String> {
    add_skills_without(scope, dirs, &[])
}

/// Adds skills like [`add_skills`], each without the skills under its subdirectories `skill_parents`.
fn add_skills_without(
    scope: &mut PackageScope<'_>,
    dirs: &[String],
    skill_parents: &[&str],
) -> Vec<String> {
    if dirs.is_empty() {
        return Vec::new();
    }
    let boundary = find_boundary(&scope.files);
    let skill_context = SkillContext { boundary: Some(boundary.base()), skill_parents };
    let mut jobs = Vec::with_capacity(dirs.len());
    for dir in scope.skip_unselected_skills(dirs) {
        if let Some(files) = scope.ok_or_report(scope.files.open_subdir(dir)) {
            jobs.push((dir, scope.collector.cache.take_skill(&files), files.with_new_recorder()));
        }
    }
    let results: Vec<_> = (jobs.into_par_iter().with_min_len(MIN_BATCH_SIZE))
        .map(|(dir, cached, files)| {
            (
                dir,
                cached
                    .map_or_else(|| try_load_skill(&files, skill_context), |skill| Some(Ok(skill))),
                files,
            )
        })
        .collect();
    let mut non_skill_dirs = Vec::new();
    for (dir, result, files) in results {
        match result {
            Some(Ok(skill)) => {
                let (component, references) = (skill.component.clone(), skill.references.clone());
                files.mark_used("");
                mark_copied_files(&boundary, &component);
                scope.push(
                    files.get_absolute_path(SKILL_FILE),
                    files.name().to_owned(),
                    references,
                    component,
                );
                scope.collector.cache.insert_skill(&files, skill);
            }
            Some(Err(error)) => {
                scope.files.merge_recorder(&files);
                files.mark_used("");
                scope.reject(Kind::Skill, files.name(), error);
            }
            None => {
                scope.files.merge_recorder(&files);
                if !scope.files.links_to_ancestor(dir) {
                    non_skill_dirs.push(dir.clone());
                }
            }
        }
    }
    non_skill_dirs
}

/// Returns the directory from which a skill of `package` may copy files: the nearest signed
/// directory, since a signature covers nothing outside it, or else the source's root.
fn find_boundary(package: &SourceDir) -> SourceDir {
    let mut dir = package.clone();
    while !dir.is_file(SIGNATURE_FILE)
        && let Ok(parent) = dir.open_subdir("..")
    {
        dir = parent;
    }
    dir
}

fn mark_copied_files(boundary: &SourceDir, component: &Component) {
    if let Body::Skill(skill) = &component.body {
        let paths = skill.files.iter().filter_map(|(path, _)| strip_dir(path.as_str(), COPY_DIR));
        paths.for_each(|path| boundary.mark_used(path));
    }
}

/// Reads the skill in `files`. Returns `None` if the directory is not a skill.
fn try_load_skill(
    files: &SourceDir,
    skill_context: SkillContext<'_>,
) -> Option<Result<CachedSkill, Diagnostic>> {
    if !files.has_file(SKILL_FILE) {
        match files.list("") {
            Ok(entries) if entries.iter().any(is_skill_file) => {}
            Ok(_) => return None,
            // A directory that cannot be listed, such as a missing submodule, may be a skill.
            Err(error) => return Some(Err(error)),
        }
    }
    let to_cached = |(component, references)| CachedSkill {
        fingerprint: files.build_fingerprint(),
        references,
        component,
    };
    Some(read_with_references(files, skill_context).map(to_cached))
}
