//! Lists the paths that a local git repository tracks.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use diagnostics::Diagnostic;

use crate::Stat;

/// Variables that git sets for hooks, and that would point git at the user's repository.
const REPOSITORY_VARIABLES: [&str; 9] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_QUARANTINE_PATH",
    "GIT_DEFAULT_HASH",
];

/// The option that stops git from searching for a repository above the work tree.
const GIT_DIR_OPTION: &str = "--git-dir=.git";

/// The mode of a submodule in the output of `git ls-files --stage`.
const GITLINK_MODE: &[u8] = b"160000 ";

/// The content of a repository's index. All paths are absolute.
pub(super) struct GitIndex {
    pub(super) file: PathBuf,
    /// The state of `file` before it was read.
    pub(super) stat: Option<Stat>,
    /// Tracked files, and the directories that contain one.
    pub(super) tracked: HashSet<PathBuf>,
    pub(super) submodules: HashSet<PathBuf>,
    /// The error from reading the index, if any.
    pub(super) error: Option<Diagnostic>,
}

impl GitIndex {
    /// Reads the index of `work_tree` by running git, unless the index file does not exist.
    pub(super) fn read(work_tree: &Path) -> Self {
        let file = get_git_directory(work_tree).join("index");
        let stat = Stat::read(&file).ok();
        let (tracked, submodules, error) = Default::default();
        let mut index = Self { file, stat, tracked, submodules, error };
        match stat
            .map(|_| run_git(work_tree, &[GIT_DIR_OPTION, "ls-files", "--stage", "-z"]))
            .transpose()
        {
            Ok(output) => {
                for entry in output.unwrap_or_default().split(|&byte| byte == 0) {
                    index.add_entry(work_tree, entry);
                }
            }
            Err(cause) => {
                let error =
                    Diagnostic::error(format!("cannot list the files that git tracks: {cause}"));
                let hint = "install git, and check that `git ls-files` works in that directory";
                index.error = Some(error.in_file(work_tree).hint(hint));
            }
        }
        index
    }

    /// Adds `MODE ID STAGE`, a tab, and a path.
    fn add_entry(&mut self, work_tree: &Path, entry: &[u8]) {
        let Some(tab_offset) = memchr::memchr(b'\t', entry) else { return };
        let path = work_tree.join(providerctl_fs::path_from_bytes(&entry[tab_offset + 1..]));
        for ancestor in path.ancestors().take_while(|ancestor| *ancestor != work_tree) {
            if !self.tracked.insert(ancestor.to_owned()) {
                break;
            }
        }
        if entry.starts_with(GITLINK_MODE) {
            self.submodules.insert(path);
        }
    }
}

/// The indexes of the repositories that contain the queried paths. Each is read once.
#[derive(Default)]
pub struct GitIndexes(HashMap<PathBuf, GitIndex>);

impl GitIndexes {
    /// Returns `true` if git tracks the canonical `path`.
    pub fn is_tracked(&mut self, path: &Path) -> io::Result<bool> {
        let Some((work_tree, _)) = split_at_work_tree(path) else { return Ok(false) };
        let index = self.0.entry(work_tree.to_owned()).or_insert_with(|| GitIndex::read(work_tree));
        match &index.error {
            Some(error) => Err(io::Error::other(error.clone())),
            None => Ok(index.tracked.contains(path)),
        }
    }

    /// Reads the staged content of the canonical `path`, or returns `None` if it is untracked.
    pub fn read_staged_content(&mut self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let is_tracked = self.is_tracked(path)?;
        let read_object = |(work_tree, relative_path): (&Path, &Path)| {
            let object = format!(":0:{}", relative_path.display());
            run_git(work_tree, &[GIT_DIR_OPTION, "cat-file", "blob", &object])
        };
        split_at_work_tree(path).filter(|_| is_tracked).map(read_object).transpose()
    }
}

/// Splits `path` into the innermost work tree that has an index, and the remainder.
fn split_at_work_tree(path: &Path) -> Option<(&Path, &Path)> {
    let has_index = |directory: &&Path| {
        directory.join(".git/index").exists() || directory.join(".git").is_file()
    };
    let work_tree = path.ancestors().skip(1).find(has_index)?;
    Some((work_tree, path.strip_prefix(work_tree).ok()?))
}

/// Returns the root of the innermost work tree that contains `directory`.
pub(super) fn find_work_tree(directory: &Path) -> Option<&Path> {
    directory.ancestors().find(|ancestor| ancestor.join(".git").exists())
}

/// Returns the path of `info/exclude`, which all work trees of a repository share.
pub(super) fn get_exclude_file(work_tree: &Path) -> PathBuf {
    let git_directory = get_git_directory(work_tree);
    find_common_directory(&git_directory).unwrap_or(git_directory).join("info/exclude")
}

/// Returns the git directory of the main work tree, if `git_directory` is that of a linked one.
pub(super) fn find_common_directory(git_directory: &Path) -> Option<PathBuf> {
    read_git_path(&git_directory.join("commondir"), "")
}

/// Follows the `.git` file of a submodule or a linked work tree.
pub(super) fn get_git_directory(work_tree: &Path) -> PathBuf {
    let entry = work_tree.join(".git");
    read_git_path(&entry, "gitdir:").unwrap_or(entry)
}

/// Reads the path that follows `prefix` in git's `file`. A relative path starts at that file's
/// directory.
pub fn read_git_path(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(file).ok()?;
    Some(file.parent()?.join(text.strip_prefix(prefix)?.trim()))
}

/// Prevents `git` from inheriting the repository of a hook that runs providerctl.
pub(crate) fn remove_repository_variables(git: &mut Command) {
    for variable in REPOSITORY_VARIABLES {
        git.env_remove(variable);
    }
}

/// Runs a read-only git command in `directory`, and returns its standard output.
pub(crate) fn run_git(directory: &Path, args: &[&str]) -> io::Result<Vec<u8>> {
    let mut git = Command::new("git");
    remove_repository_variables(&mut git);
    // The repository's configuration must not start a program: no monitor, and no transport.
    git.env("GIT_ALLOW_PROTOCOL", "");
    git.args(["-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit"]);
    let output = git.args(args).current_dir(directory).stdin(Stdio::null()).output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(output.stdout)
}
