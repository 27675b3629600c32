//! Finds skills that one harness loads from more than one directory.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use foldhash::{HashMap, HashSet};
use harness::{Layout, Scope};
use package::{Kind, Name, SKILL_FILE};
use providerctl_fs::{RealPathCache, durable};

use super::{CheckStatus, CheckedWorkspace, Doctor, Finding, Topic, format_truncated_list};

/// One copy of a skill, identified by the skills directory that contains it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct SkillCopy {
    root: PathBuf,
    /// Scope of the manifest that installed the copy, if any.
    manifest_scope: Option<Scope>,
}

/// Skills duplicated in the same directories, and the harnesses that read them.
#[derive(Default)]
struct DuplicateSkills<'a> {
    names: BTreeSet<OsString>,
    readers: BTreeSet<&'a Name>,
}

impl Doctor<'_> {
    pub(super) fn check_duplicate_skills(
        &self,
        layouts: &[Layout],
        workspaces: &[CheckedWorkspace<'_>],
    ) -> Vec<Finding> {
        let mut managed_skills = HashMap::default();
        for checked in workspaces {
            let outputs =
                checked.inventory.components.iter().flat_map(|component| &component.outputs);
            managed_skills
                .extend(outputs.map(|output| (output.path.as_os_str(), checked.workspace.scope)));
        }
        let mut groups: BTreeMap<Vec<SkillCopy>, DuplicateSkills> = BTreeMap::new();
        let mut cache = BTreeMap::new();
        for layout in layouts.iter().filter(|layout| self.is_in_use(layout, workspaces)) {
            let roots = workspaces.iter().flat_map(|checked| checked.list_skill_roots(layout));
            for (name, copies) in find_skill_copies(roots, &managed_skills, &mut cache) {
                // Two harnesses may each need a copy, and a third may read both. The plan reports
                // such duplicates.
                let is_planned = copies.iter().all(|copy| {
                    copy.manifest_scope.is_some() && copy.manifest_scope == copies[0].manifest_scope
                });
                if copies.len() > 1 && !is_planned {
                    let duplicates = groups.entry(copies).or_default();
                    duplicates.names.insert(name);
                    duplicates.readers.insert(&layout.id);
                }
            }
        }
        if groups.is_empty() {
            return vec![Finding::new(
                Topic::Skills,
                CheckStatus::Ok,
                "no skill is installed twice",
            )];
        }
        groups.iter().map(|(copies, duplicates)| create_finding(copies, duplicates)).collect()
    }
}

impl CheckedWorkspace<'_> {
    /// Lists the skills directories that the harness of `layout` reads in this workspace.
    fn list_skill_roots(&self, layout: &Layout) -> Vec<PathBuf> {
        let (scope, homes) = (self.workspace.scope, &self.workspace.machine.homes);
        let other_directories =
            layout.get_paths(scope).reads.get(&Kind::Skill).into_iter().flatten();
        [&layout.id]
            .into_iter()
            .chain(other_directories)
            .filter_map(|id| self.targets.find_by_harness(id))
            .filter(|context| {
                context.layout.id == layout.id || layout.can_read(&context.layout, scope, homes)
            })
            .filter_map(|context| {
                Some(
                    context
                        .reader
                        .get_display_path(context.layout.get_paths(scope).skills.as_ref()?),
                )
            })
            .collect()
    }
}

/// Returns the copies of each skill, except symlinks to another copy. `cache` stores listings.
fn find_skill_copies(
    roots: impl Iterator<Item = PathBuf>,
    managed_skills: &HashMap<&OsStr, Scope>,
    cache: &mut BTreeMap<PathBuf, Vec<Skill>>,
) -> BTreeMap<OsString, Vec<SkillCopy>> {
    let (mut skills, mut seen_paths) = (BTreeMap::<_, Vec<_>>::new(), HashSet::default());
    for root in roots {
        for Skill { directory, real_path } in
            cache.entry(root.clone()).or_insert_with(|| list_skills(&root))
        {
            if let Some(name) =
                directory.file_name().filter(|_| seen_paths.insert(real_path.clone()))
            {
                let manifest_scope = managed_skills.get(directory.as_os_str()).copied();
                skills
                    .entry(name.to_owned())
                    .or_default()
                    .push(SkillCopy { root: root.clone(), manifest_scope });
            }
        }
    }
    skills.values_mut().for_each(|copies| copies.sort());
    skills
}

/// A directory that contains a `SKILL.md`, and the real path of that file.
struct Skill {
    directory: PathBuf,
    real_path: OsString,
}

fn list_skills(root: &Path) -> Vec<Skill> {
    let mut real_paths = RealPathCache::default();
    let to_skill = |directory: PathBuf| {
        let file = directory.join(SKILL_FILE);
        file.exists().then(|| Skill { directory, real_path: real_paths.resolve(&file).into() })
    };
    durable::list_dir(root).unwrap_or_default().into_iter().filter_map(to_skill).collect()
}

fn create_finding(copies: &[SkillCopy], duplicates: &DuplicateSkills<'_>) -> Finding {
    let format_roots = |predicate: fn(&SkillCopy) -> bool| {
        let roots = copies
            .iter()
            .filter(|copy| predicate(copy))
            .map(|copy| format!("`{}`", copy.root.display()));
        roots.collect::<Vec<_>>().join(" and ")
    };
    let names =
        format_truncated_list(duplicates.names.iter().map(|name| format!("`{}`", name.display())));
    let verb = if duplicates.names.len() == 1 { "is" } else { "are" };
    let message = format!(
        "{names} {verb} installed twice for {}: in {}",
        format_truncated_list(&duplicates.readers),
        format_roots(|_| true)
    );
    let finding = Finding::new(Topic::Skills, CheckStatus::Problem, message);
    match copies.iter().filter(|copy| copy.manifest_scope.is_some()).count() {
        0 => finding.with_fix("delete all copies but one, or have `providerctl import DIR --adopt` manage them"),
        count if count == copies.len() => {
            finding.with_fix("add it to the package's `exclude` in your own manifest or the project's, or `rename` it")
        }
        _ => finding
            .with_fix(format!("delete the copy in {}", format_roots(|copy| copy.manifest_scope.is_none())))
            .with_fix("or add it to the package's `exclude`, or `rename` it"),
    }
}
