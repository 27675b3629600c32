//! Finds the commit from which another tool copied a skill, by the object ids of its files.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::{SKILL_FILE, tree::sparse::hash_object};

/// The object id of each file, by path.
type ObjectIds = BTreeMap<String, String>;

/// The commits of one branch, oldest first, each with the files that it changes.
pub struct CommitHistory {
    commits: Vec<Commit>,
}

struct Commit {
    id: String,
    /// Each path with its new object id, or with `None` if it is deleted or not a regular file.
    changes: Vec<(String, Option<String>)>,
}

impl CommitHistory {
    /// Parses the output of `git log --raw -z --format=%H`.
    pub(super) fn parse(log: &str) -> Self {
        let (mut commits, mut fields) = (Vec::<Commit>::new(), log.split('\0'));
        while let Some(field) = fields.next().map(str::trim) {
            let Some(change) = field.strip_prefix(':') else {
                let commit = Commit { id: field.to_owned(), changes: Vec::new() };
                commits.extend((!field.is_empty()).then_some(commit));
                continue;
            };
            if let ([_, mode, _, id, _], Some(path), Some(commit)) =
                (&Vec::from_iter(change.split(' '))[..], fields.next(), commits.last_mut())
            {
                let id = mode.starts_with("100").then(|| (*id).to_owned());
                commit.changes.push((path.to_owned(), id));
            }
        }
        Self { commits }
    }

    /// Returns the newest commit that has a copy of each of the skill `directories`.
    pub fn find_commit(&self, directories: &[PathBuf]) -> Option<&str> {
        let skills = directories.iter().map(|directory| self.hash_files(directory));
        let skills: Vec<_> = skills.collect::<Option<_>>().filter(|_| !directories.is_empty())?;
        let (mut tree, mut prefixes, mut newest_commit) = (ObjectIds::new(), BTreeSet::new(), None);
        for commit in &self.commits {
            for (path, id) in &commit.changes {
                let Some(id) = id else {
                    tree.remove(path);
                    continue;
                };
                tree.insert(path.clone(), id.clone());
                let candidates = (skills.iter().enumerate())
                    .filter(|(_, files): &(_, &ObjectIds)| files.get(SKILL_FILE) == Some(id));
                let prefix = path.strip_suffix(SKILL_FILE);
                prefixes.extend(candidates.filter_map(|(index, _)| Some((index, prefix?))));
            }
            let has_copy = |(index, files)| {
                let mut candidates = prefixes.range((index, "")..(index + 1, ""));
                candidates.any(|(_, prefix)| is_copy(files, &tree, prefix))
            };
            if skills.iter().enumerate().all(has_copy) {
                newest_commit = Some(commit.id.as_str());
            }
        }
        newest_commit
    }

    fn hash_files(&self, directory: &Path) -> Option<ObjectIds> {
        let id_len = self.commits.first()?.id.len();
        let mut files = ObjectIds::new();
        for entry in WalkDir::new(directory) {
            let entry = entry.ok()?;
            let path = entry.path().strip_prefix(directory).ok()?.to_str()?;
            if entry.file_type().is_file() && !is_optional(path) {
                let len = entry.metadata().ok()?.len();
                files.insert(path.to_owned(), hash_object(entry.path(), len, id_len).ok()?.0);
            }
        }
        Some(files)
    }
}

/// Returns `true` if `tree` has exactly `files` below `prefix`, ignoring optional files.
fn is_copy(files: &ObjectIds, tree: &ObjectIds, prefix: &str) -> bool {
    let following_files = tree.range(prefix.to_owned()..);
    let nested_files =
        following_files.map_while(|(path, id)| Some((path.strip_prefix(prefix)?, id)));
    nested_files
        .filter(|(path, _)| !is_optional(path))
        .eq(files.iter().map(|(path, id)| (&**path, id)))
}

/// Returns `true` for a file that some installers omit, or that using the skill creates.
fn is_optional(path: &str) -> bool {
    path.split('/').any(|segment| {
        segment.starts_with(['.', '_'])
            || ["metadata.json", "README.md", "node_modules"].contains(&segment)
    })
}
