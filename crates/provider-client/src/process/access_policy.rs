//! Restricts a third-party provider to its own paths in a target, and detects writes elsewhere.
//!
//! The provider must be able to write in the target's root, where it stores its state files. So
//! every other entry there is hidden from it, and new entries are detected by comparing listings.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, FileType},
    io,
    path::{Path, PathBuf},
};

use diagnostics::{IoContext, Result};
use protocol::{Profile, RelPath, STAGING_PREFIX};
use sandbox::{Confinement, IsolationLevel};

/// The access to its target that a run needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// The restriction on a path that a provider may not change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Restriction {
    /// The path is outside the namespaces.
    Hidden,
    /// The path is in a namespace, but is not part of the change.
    ReadOnly,
}

/// Matcher for a provider's state files in a target's root, which the protocol does not specify.
#[derive(Debug, Clone)]
pub struct StateFileMatcher {
    /// The provider's id, in lower case.
    id: String,
    /// Names that the user has declared.
    declared: Vec<String>,
}

impl StateFileMatcher {
    /// The suffixes that may follow the id. One is required, so that no id matches `.git` or
    /// `.env`.
    const SUFFIXES: [&str; 3] = ["-provider", "-setup-system", "-state"];

    /// Creates the matcher for the provider `id`, with the names that the user has `declared`.
    pub fn new(id: &str, declared: &[String]) -> Self {
        Self { id: id.to_lowercase(), declared: declared.to_vec() }
    }

    /// Lists the names of the state files in `target`.
    pub fn list_files(&self, target: &Path) -> Result<Vec<PathBuf>> {
        let entries = list_entries(target, Path::new(""))?.into_iter();
        Ok(entries
            .filter(|(path, file_type)| self.is_state_file(path, *file_type))
            .map(|(path, _)| path)
            .collect())
    }

    fn is_state_file(&self, path: &Path, file_type: FileType) -> bool {
        let name = path.to_str().filter(|name| !name.contains('/'));
        !file_type.is_symlink() && name.is_some_and(|name| self.matches(name))
    }

    fn matches(&self, name: &str) -> bool {
        let lowercase = name.to_lowercase();
        let rest = lowercase.strip_prefix('.').and_then(|name| name.strip_prefix(&self.id));
        let has_suffix = rest.is_some_and(|rest| {
            Self::SUFFIXES.iter().any(|suffix| {
                rest.starts_with(suffix) || (rest.is_empty() && self.id.ends_with(suffix))
            })
        });
        // The state file of the `*-setup-system` providers, and its temporary copies.
        let is_state_file = self.id.strip_suffix("-setup-system").is_some_and(|stem| {
            lowercase.trim_start_matches('.').starts_with(&format!("nddev-{stem}-provider.json"))
        });
        has_suffix || is_state_file || self.declared.iter().any(|declared| declared == name)
    }
}

/// The parts of one target that one provider may read and write.
#[derive(Debug, Clone)]
pub struct AccessPolicy {
    target: PathBuf,
    namespaces: Vec<PathBuf>,
    state_files: StateFileMatcher,
    /// The paths that the provider may change, and their ancestor directories.
    writable: BTreeSet<PathBuf>,
    ancestor_dirs: BTreeSet<PathBuf>,
    /// `true` if the SDK's staging paths are visible. In a transaction, those paths belong to the
    /// built-in providers.
    exposes_staging: bool,
}

impl AccessPolicy {
    /// Creates a policy that lets the provider change everything in its namespaces.
    pub(crate) fn new(target: &Path, profile: &Profile, state_files: StateFileMatcher) -> Self {
        let namespaces =
            profile.native_namespaces.iter().map(|path| path.as_str().into()).collect();
        let (writable, ancestor_dirs) = Default::default();
        let mut policy = Self {
            target: target.to_owned(),
            namespaces,
            state_files,
            writable,
            ancestor_dirs,
            exposes_staging: false,
        };
        policy.restrict_writes(&profile.native_namespaces);
        Self { exposes_staging: true, ..policy }
    }

    /// Returns the same policy for `directory`, a working copy of the target.
    pub fn with_directory(self, directory: &Path) -> Self {
        Self { target: directory.to_owned(), ..self }
    }

    /// Returns the directory that the policy applies to.
    pub(crate) fn get_directory(&self) -> &Path {
        &self.target
    }

    /// Restricts the provider's writes to `paths`.
    pub(crate) fn restrict_writes<'a>(&mut self, paths: impl IntoIterator<Item = &'a RelPath>) {
        self.exposes_staging = false;
        self.writable = paths.into_iter().map(|path| path.as_str().into()).collect();
        let leaf_paths = self.writable.iter().chain(&self.namespaces);
        self.ancestor_dirs =
            leaf_paths.flat_map(|path| path.ancestors().skip(1)).map(Path::to_owned).collect();
    }

    /// Adds the restrictions for the current contents of the target to `confinement`.
    pub(crate) fn apply_to_sandbox(
        &self,
        access: Access,
        confinement: &mut Confinement,
    ) -> Result<()> {
        confinement.level(IsolationLevel::Subpaths);
        for (path, restriction) in self.scan_restrictions(access)? {
            if self.exposes_staging && is_staging(&path) {
                continue;
            }
            match restriction {
                Restriction::Hidden => confinement.hide(self.target.join(path)),
                Restriction::ReadOnly => confinement.protect(self.target.join(path)),
            };
        }
        Ok(())
    }

    /// Lists the outermost relative paths in the target that the provider may not change.
    pub(crate) fn list_restricted_paths(&self) -> Result<BTreeSet<PathBuf>> {
        Ok(self.scan_restrictions(Access::Write)?.into_keys().collect())
    }

    /// Lists the names of the provider's state files in the target.
    pub(crate) fn list_state_files(&self) -> Result<Vec<PathBuf>> {
        self.state_files.list_files(&self.target)
    }

    fn scan_restrictions(&self, access: Access) -> Result<BTreeMap<PathBuf, Restriction>> {
        let mut restrictions = BTreeMap::new();
        let mut directories = vec![PathBuf::new()];
        while let Some(directory) = directories.pop() {
            for (path, file_type) in list_entries(&self.target, &directory)? {
                let is_declared =
                    self.namespaces.iter().any(|namespace| path.starts_with(namespace));
                let is_exempt = (is_declared && access == Access::Read)
                    || self.state_files.is_state_file(&path, file_type);
                if is_exempt {
                    continue;
                }
                if file_type.is_dir() && self.ancestor_dirs.contains(&path) {
                    directories.push(path);
                } else if !self.writable.contains(&path) {
                    restrictions.insert(
                        path,
                        if is_declared { Restriction::ReadOnly } else { Restriction::Hidden },
                    );
                }
            }
        }
        Ok(restrictions)
    }
}

/// Returns `true` if the file name of `path` starts with [`STAGING_PREFIX`].
pub fn is_staging(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes()))
}

/// Lists the entries of `directory`, with paths relative to `target`.
fn list_entries(target: &Path, directory: &Path) -> Result<Vec<(PathBuf, FileType)>> {
    let real_path = target.join(directory);
    let describe_entry =
        |entry: fs::DirEntry| Ok((directory.join(entry.file_name()), entry.file_type()?));
    let read_entries = || -> io::Result<_> {
        fs::read_dir(&real_path)?.map(|entry| describe_entry(entry?)).collect()
    };
    read_entries().path_context("list", &real_path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn state_files_are_named_after_their_provider() {
        let claude = StateFileMatcher::new("claude-setup-system", &[]);
        assert!(
            claude.matches(".claude-setup-system") && claude.matches("NDDEV-CLAUDE-PROVIDER.json")
        );
        for name in [
            ".claude",
            ".claude.json",
            "CLAUDE.md",
            ".codex-setup-system",
            ".claude-state",
            "claude-setup-system",
        ] {
            assert!(!claude.matches(name), "{name}");
        }
        assert!(!StateFileMatcher::new("git", &[]).matches(".git"));
        assert!(StateFileMatcher::new("toy", &[".journal".to_owned()]).matches(".journal"));
    }
}
