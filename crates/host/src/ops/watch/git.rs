//! Detects a git operation that is in progress in a checkout.

use std::path::{Path, PathBuf};

use package::WorkTree;
use workspace::Workspace;

use super::paths::list_local_sources;

/// Entries of the git directory that exist while an operation runs or awaits the user.
const MARKERS: [&str; 9] = [
    "index.lock",
    "HEAD.lock",
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "BISECT_LOG",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
];

/// Finds the marker of an unfinished operation in the checkout of the manifest or a source.
pub(super) fn find_operation_marker(workspace: &Workspace) -> Option<PathBuf> {
    let paths = [workspace.manifest_path()].into_iter().chain(list_local_sources(workspace));
    paths
        .filter_map(|path| find_git_directory(&path))
        .flat_map(|dir| MARKERS.map(|marker| dir.join(marker)))
        .find(|marker| marker.exists())
}

/// Finds the real path of the git directory for `path`.
fn find_git_directory(path: &Path) -> Option<PathBuf> {
    WorkTree::find(&path.canonicalize().ok()?)?.get_git_directory().canonicalize().ok()
}
