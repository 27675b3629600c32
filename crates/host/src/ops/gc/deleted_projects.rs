//! Removes the state of projects whose directory no longer exists.

use std::{fs, path::PathBuf};

use diagnostics::Result;
use mcp::McpServer;
use providerctl_fs::durable;
use workspace::{Workspace, state_json::WORKSPACE_FILE};

use super::{GRACE_PERIOD, Garbage, GarbageKind, GcMode, SizeCounter, is_older};
use crate::state::history::History;

/// Removes the state of the missing `workspace`, unless that state may still be needed.
pub(super) fn collect_state(
    workspace: &Workspace,
    recorded_workspaces: &[Workspace],
    mode: GcMode,
    sizes: &mut SizeCounter,
) -> Result<Option<Garbage>> {
    let marker_path = get_marker_path(workspace);
    if mode != GcMode::DryRun && !marker_path.exists() {
        durable::write_unsynced(&marker_path, b"")?;
    }
    let is_expired =
        is_older(&marker_path, GRACE_PERIOD) || mode != GcMode::Automatic && is_deleted(workspace);
    if !is_expired || History::open(workspace).has_overwritten_content()? {
        return Ok(None);
    }
    // The project may have been moved, and a server's data cannot be restored.
    if McpServer::has_data(workspace)? {
        return Ok(None);
    }
    let directory = workspace.state_dir();
    let bytes = sizes.measure_path(directory);
    if mode != GcMode::DryRun {
        let is_path_reused = recorded_workspaces
            .iter()
            .any(|other| other.root == workspace.root && other.state != workspace.state);
        let mut paths = durable::list_dir(directory)?;
        // The state of a later project at the same path is found by skipping this identity file.
        paths.retain(|path| !is_path_reused || *path != workspace.state.identity_path());
        // If this process is killed, the next collection needs these files to continue.
        paths.sort_by_key(|path| (path.ends_with(WORKSPACE_FILE), *path == marker_path));
        paths.iter().try_for_each(|path| durable::remove_path(path))?;
        if !is_path_reused {
            durable::remove_dir_all(directory)?;
        }
    }
    Ok(Some(Garbage { kind: GarbageKind::Project, path: workspace.root.clone(), bytes }))
}

/// Deletes the marker that records `workspace` as missing.
pub(super) fn remove_marker(workspace: &Workspace) -> Result<()> {
    durable::remove_file(&get_marker_path(workspace))
}

/// Returns the marker file whose modification time is when `workspace` was first found missing.
fn get_marker_path(workspace: &Workspace) -> PathBuf {
    workspace.state_dir().join("missing-since")
}

/// Returns `true` if the root is absent from a directory that has other entries. On a disk that is
/// not mounted, its parent is empty or missing.
fn is_deleted(workspace: &Workspace) -> bool {
    let siblings = workspace.root.parent().and_then(|parent| fs::read_dir(parent).ok());
    matches!(workspace.root.try_exists(), Ok(false))
        && siblings.is_some_and(|mut entries| entries.next().is_some())
}
