//! Decides which files of a workspace a running server must not read.
//!
//! A mount masks only a file that exists at the start, and only until an editor replaces it. This
//! filter applies the same rules to each file when it is opened.

use std::path::{Path, PathBuf};

use package::secret::{is_credential_directory, may_contain_credentials};
use sandbox::FileFilter;

use crate::exclusions::{CredentialFiles, is_generated_directory};

/// The files of a workspace that a server's permissions do not cover.
#[derive(Debug)]
pub(super) struct HiddenFiles {
    pub root: PathBuf,
    /// `true` if the server lacks `git.read`.
    pub hides_repositories: bool,
    /// The credential files at the server's start, or `None` if it has `credentials.read`.
    pub credentials: Option<CredentialFiles>,
    /// The directory of the server's package, whose files are not the user's credentials.
    pub package_dir: Option<PathBuf>,
}

impl HiddenFiles {
    /// Returns `true` if `path` is a file of the server's own package.
    pub(super) fn is_packaged(&self, path: &Path) -> bool {
        self.package_dir.as_ref().is_some_and(|directory| path.starts_with(directory))
    }
}

impl FileFilter for HiddenFiles {
    fn is_hidden(&self, path: &Path) -> bool {
        let Ok(relative_path) = path.strip_prefix(&self.root) else { return false };
        let names: Vec<_> = relative_path.iter().collect();
        let Some((file_name, directories)) = names.split_last() else { return false };
        let generated_index = directories.iter().position(|name| is_generated_directory(name));
        let checked_count = generated_index.map_or(names.len(), |index| index + 2);
        if names[..checked_count].iter().any(|name| name.eq_ignore_ascii_case(".git")) {
            return self.hides_repositories;
        }
        let Some(credentials) = &self.credentials else { return false };
        let in_credential_directory = directories.iter().any(|name| is_credential_directory(name));
        let is_credential = checked_count == names.len()
            && may_contain_credentials(file_name, in_credential_directory)
            && !credentials.tracked.contains(path);
        (is_credential || credentials.untracked.contains(path)) && !self.is_packaged(path)
    }
}
