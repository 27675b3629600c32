//! Matches git's ignore rules. The ignored files of a local source are not part of that source.

use std::{
    collections::{HashMap, HashSet},
    env, fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use diagnostics::{Diagnostic, lock};
use ignore::gitignore::{Gitignore, GitignoreBuilder, Glob, gitconfig_excludes_path};
use providerctl_fs::FileType;

use super::{
    SIGNATURE_FILE, SourceDir, StatFingerprint, StatRecorder,
    git_index::{self, GitIndex},
    limits::MAX_PARSED_LEN,
};
use crate::{Stat, WorkTree};

pub(super) const GITIGNORE: &str = ".gitignore";

/// Names that do not count as the content of a package's directory.
const PLACEHOLDERS: [&str; 4] = [".git", ".gitkeep", GITIGNORE, SIGNATURE_FILE];

/// The ignore rules that apply to one source, loaded on demand. All paths are absolute.
pub(super) struct IgnoreRules {
    /// The root of the work tree, or of a source that is outside git.
    root: PathBuf,
    state: Mutex<State>,
    /// The index of each work tree. Git runs only when a rule matches or a directory is empty.
    indexes: Mutex<HashMap<PathBuf, Arc<GitIndex>>>,
}

#[derive(Default)]
struct State {
    directories: HashMap<PathBuf, DirectoryRules>,
    /// Paths that are included regardless of the rules.
    included: HashSet<PathBuf>,
    /// Paths that are ignored unless tracked, regardless of the rules.
    excluded: HashSet<PathBuf>,
    /// The existing or potential rule files, each with its `stat` from before it was read.
    inputs: Vec<(PathBuf, Option<Stat>)>,
}

/// The rules for the entries of one directory.
#[derive(Clone, Default)]
struct DirectoryRules {
    /// The matchers, in ascending precedence.
    matchers: Vec<Arc<Gitignore>>,
    /// `true` if the directory itself matches, which no rule can negate for its entries.
    is_ignored: bool,
}

impl DirectoryRules {
    fn matches(&self, path: &Path, is_dir: bool) -> bool {
        self.is_ignored || self.find_rule(path, is_dir).is_some_and(|rule| !rule.is_whitelist())
    }

    /// Finds the rule of the highest precedence that matches `path`.
    fn find_rule(&self, path: &Path, is_dir: bool) -> Option<&Glob> {
        self.matchers
            .iter()
            .rev()
            .find_map(|matcher| matcher.matched(path, is_dir).inner().copied())
    }
}

/// Builds the matcher of `text`, the content of `file`, whose patterns are relative to `directory`.
fn build_matcher(directory: &Path, file: &Path, text: &str) -> Option<Arc<Gitignore>> {
    let mut builder = GitignoreBuilder::new(directory);
    for line in text.lines() {
        // As in git, a malformed pattern matches nothing.
        _ = builder.add_line(Some(file.to_owned()), line);
    }
    builder.build().ok().map(Arc::new)
}

/// The ignore rules of one work tree, loaded on demand. All paths are canonical and inside it.
pub struct IgnoreMatcher(State);

/// One line of a file of ignore rules.
pub struct IgnoreRule {
    /// The path of the file.
    pub file: PathBuf,
    /// The text of the line.
    pub pattern: String,
}

impl IgnoreMatcher {
    /// Loads the rules of `work_tree`, with `exclude_text` as the content of its `info/exclude`.
    pub fn new(work_tree: &WorkTree, exclude_text: &str) -> Self {
        let (root, mut state) = (work_tree.root(), State::default());
        let user_matcher =
            gitconfig_excludes_path().and_then(|file| state.read_matcher(root, &file));
        let exclude_matcher = build_matcher(root, &work_tree.get_exclude_file(), exclude_text);
        let matchers = user_matcher.into_iter().chain(exclude_matcher).collect();
        state.load_directory(root, DirectoryRules { matchers, is_ignored: false });
        Self(state)
    }

    /// Returns `true` if a rule ignores `path` or one of its ancestors.
    pub fn is_ignored(&mut self, path: &Path, is_dir: bool) -> bool {
        path.parent().is_some_and(|parent| self.0.get_rules(parent).matches(path, is_dir))
    }

    /// Finds the rule that starts with `!`, and because of which git does not ignore `path`.
    pub fn find_negation(&mut self, path: &Path, is_dir: bool) -> Option<IgnoreRule> {
        let rules = self.0.get_rules(path.parent()?);
        let rule = rules
            .find_rule(path, is_dir)
            .filter(|rule| rule.is_whitelist() && !rules.is_ignored)?;
        Some(IgnoreRule { file: rule.from()?.to_owned(), pattern: rule.original().to_owned() })
    }
}

impl State {
    fn record_input(&mut self, file: &Path) -> Option<Stat> {
        let stat = Stat::read(file).ok();
        self.inputs.push((file.to_owned(), stat));
        stat
    }

    /// Reads the patterns in `file`, which are relative to `directory`.
    fn read_matcher(&mut self, directory: &Path, file: &Path) -> Option<Arc<Gitignore>> {
        self.record_input(file).filter(|stat| {
            stat.file_type() == FileType::RegularFile && stat.len <= MAX_PARSED_LEN
        })?;
        let bytes = fs::read(file).ok()?;
        build_matcher(directory, file, &encoding_rs::UTF_8.decode(&bytes).0)
    }

    /// Sets the rules of `directory` to `inherited_rules` and those of its own `.gitignore`.
    fn load_directory(&mut self, directory: &Path, mut inherited_rules: DirectoryRules) {
        if !inherited_rules.is_ignored {
            inherited_rules
                .matchers
                .extend(self.read_matcher(directory, &directory.join(GITIGNORE)));
        }
        self.directories.insert(directory.to_owned(), inherited_rules);
    }

    fn get_rules(&mut self, directory: &Path) -> DirectoryRules {
        if !self.directories.contains_key(directory) {
            let mut rules = directory.parent().map(|dir| self.get_rules(dir)).unwrap_or_default();
            rules.is_ignored = rules.matches(directory, true);
            self.load_directory(directory, rules);
        }
        self.directories[directory].clone()
    }

    fn include(&mut self, path: &Path) {
        self.included.extend(path.ancestors().map(Path::to_owned));
    }
}

impl IgnoreRules {
    pub(super) fn new(root: &Path) -> Self {
        let (mut state, mut rules) = (State::default(), DirectoryRules::default());
        let work_tree = git_index::find_work_tree(root);
        if let Some(work_tree) = work_tree {
            // Either file may set `core.excludesFile`.
            for home in env::home_dir().iter() {
                state.record_input(&home.join(".gitconfig"));
                state.record_input(&home.join(".config/git/config"));
            }
            let files = [gitconfig_excludes_path(), Some(git_index::get_exclude_file(work_tree))];
            let files = files.iter().flatten();
            rules.matchers.extend(files.filter_map(|file| state.read_matcher(work_tree, file)));
        }
        let rules_root = work_tree.unwrap_or(root).to_owned();
        state.load_directory(&rules_root, rules);
        Self { root: rules_root, state: Mutex::new(state), indexes: Mutex::default() }
    }

    /// Returns `true` if a rule matches `path`, which git may still track.
    fn matches(&self, path: &Path, is_dir: bool) -> bool {
        let Some(directory) = path.parent().filter(|_| path != self.root) else { return false };
        let rules = {
            let mut state = lock(&self.state);
            if state.excluded.contains(path) {
                return true;
            }
            if state.included.contains(path) || path.ends_with(SIGNATURE_FILE) {
                return false;
            }
            state.get_rules(directory)
        };
        rules.matches(path, is_dir)
    }
}

impl SourceDir {
    /// Returns `true` if git ignores `tree_path`, a path relative to the root of the source.
    pub(super) fn is_git_ignored(&self, tree_path: &str, is_dir: bool) -> bool {
        let Some(rules) = &self.tree.ignore_rules else { return false };
        let path = self.root().join(tree_path);
        !tree_path.is_empty()
            && rules.matches(&path, is_dir)
            && self.get_git_index(&path).is_none_or(|index| !index.tracked.contains(&path))
    }

    /// Fails if `link` points to a `target` that git ignores, unless a signature covers `link`.
    pub(super) fn check_link_target(&self, link: &str, target: &str) -> Result<(), Diagnostic> {
        let Some(rules) = self.tree.ignore_rules.as_ref().filter(|_| link != target) else {
            return Ok(());
        };
        let is_included = lock(&rules.state).included.contains(&self.root().join(link));
        if is_included || !self.is_git_ignored(target, self.root().join(target).is_dir()) {
            return Ok(());
        }
        let error =
            self.tree.error(link, format!("a symlink resolves to `{target}`, which git ignores"));
        Err(error.hint("track that path with `git add --force`, or delete the link"))
    }

    /// Returns the index that would list `path`, and records its `stat` in the fingerprint.
    pub(super) fn get_git_index(&self, path: &Path) -> Option<Arc<GitIndex>> {
        let rules = self.tree.ignore_rules.as_ref()?;
        let work_tree = git_index::find_work_tree(path.parent()?)?;
        let mut indexes = lock(&rules.indexes);
        let index = indexes.entry(work_tree.to_owned());
        let index = index.or_insert_with(|| Arc::new(GitIndex::read(work_tree)));
        lock(&self.recorder).record_stat(&index.file.to_string_lossy(), index.stat);
        Some(Arc::clone(index))
    }

    /// Fails if an index was needed and could not be read, so that tracked files may be missing.
    pub(crate) fn check_git_indexes(&self) -> Result<(), Diagnostic> {
        let Some(rules) = &self.tree.ignore_rules else { return Ok(()) };
        lock(&rules.indexes).values().find_map(|index| index.error.clone()).map_or(Ok(()), Err)
    }

    /// Includes `path`, which the user specified as a package. If git ignores all its content,
    /// drops the rules from outside `path` and, if that is not sufficient, those of its own
    /// `.gitignore`.
    pub(crate) fn include_package(&self, path: &str) {
        let (Some(rules), Ok(tree_path)) = (&self.tree.ignore_rules, self.normalize(path)) else {
            return;
        };
        let Ok(real_path) = self.tree.resolve(&tree_path) else { return };
        let directory = self.root().join(&real_path).components().collect::<PathBuf>();
        lock(&rules.state).include(&self.get_absolute_path(path));
        lock(&rules.state).include(&directory);
        let Ok(mut entries) = self.tree.list_names(&real_path) else { return };
        entries.retain(|(name, _)| !PLACEHOLDERS.contains(&name.as_str()));
        let is_all_ignored = || {
            let is_ignored = |(name, file_type): &(String, FileType)| {
                self.is_git_ignored(
                    &super::join(&real_path, name),
                    *file_type == FileType::Directory,
                )
            };
            !entries.is_empty() && entries.iter().all(is_ignored)
        };
        if is_all_ignored() {
            lock(&rules.state).record_input(&directory);
            lock(&rules.state).load_directory(&directory, DirectoryRules::default());
            if is_all_ignored() {
                lock(&rules.state).directories.insert(directory, DirectoryRules::default());
            }
        }
    }

    /// Records that the file `path`, present or absent, decides which files are ignored.
    pub(crate) fn record_rule_input(&self, path: &str) {
        if let Some(rules) = &self.tree.ignore_rules {
            lock(&rules.state).record_input(&self.get_absolute_path(path));
        }
    }

    /// Overrides the rules to match a signature: keeps each of `committed_paths`, and ignores
    /// either all of `uncommitted_paths` or none.
    pub(crate) fn override_ignore_rules<'a>(
        &self,
        committed_paths: impl Iterator<Item = &'a str>,
        uncommitted_paths: impl Iterator<Item = &'a str> + Clone,
    ) {
        let Some(rules) = &self.tree.ignore_rules else { return };
        let is_any_ignored = uncommitted_paths
            .clone()
            .any(|path| rules.matches(&self.get_absolute_path(path), false));
        let mut state = lock(&rules.state);
        committed_paths.for_each(|path| state.include(&self.get_absolute_path(path)));
        if is_any_ignored {
            state.excluded.extend(uncommitted_paths.map(|path| self.get_absolute_path(path)));
        }
    }

    /// Returns the fingerprint of the ignore rules. A `.gitignore` inside one of
    /// `skill_directories` is covered by that skill's fingerprint, which avoids a `stat` per
    /// directory on every run.
    pub(crate) fn get_rule_fingerprint(
        &self,
        skill_directories: &HashSet<&Path>,
    ) -> StatFingerprint {
        let is_in_skill = |file: &Path| {
            file.ends_with(GITIGNORE)
                && (file.strip_prefix(self.root()))
                    .is_ok_and(|path| path.ancestors().any(|dir| skill_directories.contains(dir)))
        };
        let mut recorder = StatRecorder::default();
        if let Some(rules) = &self.tree.ignore_rules {
            for (file, stat) in
                lock(&rules.state).inputs.iter().filter(|(file, _)| !is_in_skill(file))
            {
                recorder.record_stat(&file.to_string_lossy(), *stat);
            }
        }
        recorder.build_fingerprint()
    }
}
