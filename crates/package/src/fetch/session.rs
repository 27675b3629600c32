//! The state that the fetches of one command share.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Mutex, OnceLock},
};

use diagnostics::lock;
use providerctl_fs::path_from_bytes;

use super::Source;
use super::refs::{RemoteRefs, Revision};
use crate::tree::git_index::remove_repository_variables;

/// The state that several loads share, so that packages of one repository share its round trips.
#[derive(Debug, Clone, Default)]
pub struct FetchSession {
    project_directory: Option<PathBuf>,
    include_settings: Arc<OnceLock<Vec<OsString>>>,
    /// The commits and tags that override the latest revision of a repository, by normalized URL.
    assumed_commits: HashMap<String, Vec<Revision>>,
    remotes: Arc<Mutex<HashMap<String, Arc<RemoteState>>>>,
}

/// The shared state of one git URL.
#[derive(Debug, Default)]
pub(super) struct RemoteState {
    /// The latest commit of each revision. Locked while a revision is resolved.
    pub(super) commits: Mutex<HashMap<String, String>>,
    /// The refs, by the name of an additional ref that was requested. Locked while they are listed.
    pub(super) refs: Mutex<HashMap<Option<String>, Arc<RemoteRefs>>>,
    /// The blobs that loads are waiting for. The next load to lock the repository fetches them all.
    pub(super) pending_ids: Mutex<BTreeSet<String>>,
}

impl FetchSession {
    /// Creates a session in which git uses the `includeIf` settings that apply in
    /// `project_directory`.
    pub fn new(project_directory: &Path) -> Self {
        Self { project_directory: Some(project_directory.to_owned()), ..Self::default() }
    }

    /// Returns the session in which each URL of `commits` is loaded at its commit unless it is pinned.
    pub fn with_commits(mut self, commits: impl IntoIterator<Item = (String, Revision)>) -> Self {
        for (url, revision) in commits {
            let url = Source::normalize_url(&url).to_owned();
            self.assumed_commits.entry(url).or_default().push(revision);
        }
        self
    }

    /// Returns the assumed commit of `url` that has the tag `rev`, or else its last one.
    pub(super) fn find_assumed_commit(&self, url: &str, rev: &str) -> Option<&Revision> {
        let revisions = self.assumed_commits.get(Source::normalize_url(url))?;
        revisions.iter().max_by_key(|revision| revision.tag.as_deref() == Some(rev))
    }

    pub(super) fn get_remote(&self, url: &str) -> Arc<RemoteState> {
        lock(&self.remotes).entry(url.to_owned()).or_default().clone()
    }

    /// Returns an `include.path` setting for each file that the user's `includeIf` sections include
    /// in the project. Those conditions never match a repository in the cache.
    pub(super) fn get_include_settings(&self) -> &[OsString] {
        self.include_settings.get_or_init(|| {
            let listing = self.project_directory.as_deref().and_then(list_config);
            let to_setting =
                |file: &Path| ["include.path=".as_ref(), file.as_os_str()].into_iter().collect();
            find_conditional_files(&listing.unwrap_or_default()).map(to_setting).collect()
        })
    }
}

/// Lists git's settings in `directory`. Returns `None` if git cannot start, which the fetch
/// reports.
fn list_config(directory: &Path) -> Option<Vec<u8>> {
    let mut git = Command::new("git");
    remove_repository_variables(&mut git);
    git.args(["config", "--list", "--null", "--show-scope", "--show-origin"]);
    Some(git.current_dir(directory).stdin(Stdio::null()).output().ok()?.stdout)
}

/// Finds the files in `listing` that a user or system `includeIf` has included.
///
/// Git lists the settings of such a file directly after the key that includes it.
fn find_conditional_files(listing: &[u8]) -> impl Iterator<Item = &Path> {
    let fields: Vec<_> = listing.split(|byte| *byte == 0).collect();
    let files = fields.as_chunks::<3>().0.windows(2).filter_map(|pair| {
        let [[scope, origin, setting], [_, next_origin, _]] = pair else { return None };
        let included_name =
            setting.strip_prefix(b"includeif.")?.rsplit(|byte| b"\n/".contains(byte)).next()?;
        let is_included = matches!(*scope, b"global" | b"system")
            && origin != next_origin
            && next_origin.ends_with(included_name);
        next_origin.strip_prefix(b"file:").filter(|_| is_included).map(path_from_bytes)
    });
    files.collect::<Vec<_>>().into_iter()
}
