//! Finds the paths of a workspace that a confined server must not read or change.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use harness::Scope;
use package::secret::{is_credential_directory, may_contain_credentials};
use provider_client::list_registered_layouts;
use sandbox::WriteScope;
use workspace::Workspace;

use crate::repository::Repository;

/// Directories of installed dependencies, which may contain their authors' harness files.
const DEPENDENCY_DIRECTORIES: &[&str] = &["node_modules", "site-packages"];

/// Directories of build output and caches. Like dependencies, they are large and contain no user
/// credentials below their top level.
const GENERATED_DIRECTORIES: &[&str] =
    &["target", "__pycache__", ".venv", ".tox", ".next", ".gradle", ".cache"];

/// The kernel's limit on the symbolic links in one path.
const MAX_SYMLINK_COUNT: usize = 40;

/// Returns `true` if only the top level of the directory `name` can contain the user's files.
pub(super) fn is_generated_directory(name: &OsStr) -> bool {
    DEPENDENCY_DIRECTORIES.iter().chain(GENERATED_DIRECTORIES).any(|candidate| name == *candidate)
}

/// Returns the part of `project` that `workspace.write` covers. [`Exclusions`] adds link targets.
pub(super) fn build_write_scope(project: &Workspace) -> WriteScope {
    let builtin_layouts = harness::list_builtin_writers().cloned();
    let layouts: Vec<_> =
        builtin_layouts.chain(list_registered_layouts(&project.machine.dirs)).collect();
    let mut patterns = harness::list_loaded_paths(&layouts);
    // A variable such as `CODEX_HOME` can move a harness's home into the project.
    let homes = &project.machine.homes;
    let targets =
        layouts.iter().filter_map(|layout| layout.resolve_target(Scope::User, homes, &homes.home));
    let homes = targets.flat_map(|target| trace_symlinks(&target.dir));
    let host_files = project.list_host_file_paths();
    patterns.extend(host_files.iter().filter_map(|path| path.file_name()).map(PathBuf::from));
    // Harnesses run `git`, which runs the commands in a repository's configuration.
    patterns.insert(".git".into());
    WriteScope {
        root: project.root.clone(),
        protected_paths: homes
            .filter(|home| home.parent().is_some_and(|parent| parent.starts_with(&project.root)))
            .collect(),
        protected_patterns: patterns.into_iter().collect(),
        exempt_directories: DEPENDENCY_DIRECTORIES,
    }
}

/// The existing paths of a workspace that need a mount.
#[derive(Default)]
pub(super) struct Exclusions {
    /// Files with the name of a credential file.
    credential_files: Vec<PathBuf>,
    /// The `.git` of each nested repository.
    pub nested_repositories: Vec<PathBuf>,
    /// The outermost paths that the scope protects, and the targets of protected links.
    pub protected_paths: Vec<PathBuf>,
}

/// The existing credential files of a workspace.
#[derive(Debug)]
pub(super) struct CredentialFiles {
    /// The files that git tracks, which are not secret.
    pub tracked: BTreeSet<PathBuf>,
    /// The real paths of the untracked files.
    pub untracked: BTreeSet<PathBuf>,
}

/// A directory to list, with the properties inherited from its ancestors.
#[derive(Default)]
struct Directory {
    path: PathBuf,
    is_protected: bool,
    has_credentials: bool,
    is_generated: bool,
}

impl Exclusions {
    /// Lists each directory of `scope` once, and opens no file.
    pub(super) fn scan(scope: &WriteScope) -> Self {
        let mut exclusions = Self::default();
        let pattern_names: Vec<&OsStr> = scope.protected_patterns.iter().flatten().collect();
        let mut pending_directories =
            vec![Directory { path: scope.root.clone(), ..Directory::default() }];
        while let Some(parent) = pending_directories.pop() {
            // The server runs as the same user, so it cannot list an unreadable directory either.
            for entry in fs::read_dir(&parent.path).into_iter().flatten().flatten() {
                let (name, Ok(file_type)) = (entry.file_name(), entry.file_type()) else {
                    continue;
                };
                if name == ".git" {
                    exclusions
                        .nested_repositories
                        .extend((parent.path != scope.root).then(|| entry.path()));
                    continue;
                }
                let may_match =
                    pattern_names.iter().any(|pattern| pattern.eq_ignore_ascii_case(&name));
                let is_protected =
                    parent.is_protected || (may_match && !scope.is_writable(&entry.path()));
                if is_protected && !parent.is_protected {
                    exclusions.protected_paths.push(entry.path());
                }
                if file_type.is_symlink() && (is_protected || may_match) {
                    exclusions.protect_link_targets(scope, &entry.path(), is_protected);
                }
                if !file_type.is_dir() {
                    if may_contain_credentials(&name, parent.has_credentials) {
                        exclusions.credential_files.push(entry.path());
                    }
                } else if !parent.is_generated {
                    pending_directories.push(Directory {
                        path: entry.path(),
                        is_protected,
                        has_credentials: parent.has_credentials || is_credential_directory(&name),
                        is_generated: is_generated_directory(&name),
                    });
                }
            }
        }
        exclusions
    }

    /// Protects the target of `link`. If `link` is only the parent of protected paths, as `.github`
    /// is, protects the targets of those paths.
    fn protect_link_targets(&mut self, scope: &WriteScope, link: &Path, is_protected: bool) {
        let mut paths = Vec::from_iter(is_protected.then(|| link.to_owned()));
        let name = link.file_name().unwrap_or_default();
        let children =
            scope.protected_patterns.iter().filter_map(|pattern| pattern.strip_prefix(name).ok());
        paths.extend(children.filter(|_| !is_protected).map(|child| link.join(child)));
        let targets = paths.iter().flat_map(|path| trace_symlinks(path));
        self.protected_paths
            .extend(targets.filter(|path| *path != scope.root && scope.is_writable(path)));
    }

    /// Partitions the credential files beneath `root` by whether git tracks them.
    ///
    /// Ignore rules are not consulted, because a server with `workspace.write` can edit them.
    pub(super) fn classify_credentials(&self, root: &Path, home: &Path) -> CredentialFiles {
        let repository =
            Repository::discover(root, home).filter(|_| !self.credential_files.is_empty());
        // If git fails or is missing, every file counts as untracked.
        let tracked_files =
            repository.and_then(|repo| repo.list_tracked_files(&self.credential_files).ok());
        let tracked_files = BTreeSet::from_iter(tracked_files.unwrap_or_default());
        let untracked_files = self
            .credential_files
            .iter()
            .filter(|path| !tracked_files.contains(*path) || path.is_symlink());
        let real_paths = untracked_files.filter_map(|path| path.canonicalize().ok());
        let untracked = real_paths
            .filter(|path| {
                path.starts_with(root) && path.is_file() && !tracked_files.contains(path)
            })
            .collect();
        CredentialFiles { tracked: tracked_files, untracked }
    }
}

/// Lists each symlink traversed while resolving the absolute `path`, and then the resolved path,
/// which need not exist.
fn trace_symlinks(path: &Path) -> Vec<PathBuf> {
    let to_stack = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
    let (mut remaining, mut resolved, mut paths) = (to_stack(path), PathBuf::new(), Vec::new());
    while let Some(name) = remaining.pop().filter(|_| paths.len() < MAX_SYMLINK_COUNT) {
        if name == ".." {
            resolved.pop();
        } else if let Ok(target) = fs::read_link(resolved.join(&name)) {
            paths.push(resolved.join(name));
            remaining.extend(to_stack(&target));
        } else if name != "." {
            resolved.push(name);
        }
    }
    paths.push(resolved);
    paths
}
