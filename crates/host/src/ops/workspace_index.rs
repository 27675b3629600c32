//! Lists the workspaces that are recorded on disk, for a process without the caller's environment.

use std::path::Path;

use diagnostics::Result;
use providerctl_fs::durable;
use workspace::{Machine, Workspace, state_json};

use super::watch::WatchConfig;

/// Lists every existing workspace that is watched or has been applied, each with the paths that
/// were recorded at that time. The paths of a watch take precedence over those of an apply.
pub fn list_workspaces(machine: &Machine) -> Result<Vec<Workspace>> {
    let mut workspaces = list_recorded_workspaces(machine)?;
    workspaces.retain(Workspace::workspace_exists);
    workspaces.sort_by(|a, b| a.root.cmp(&b.root));
    Ok(workspaces)
}

/// Lists every workspace that has a state directory, whether or not its root exists.
pub fn list_recorded_workspaces(machine: &Machine) -> Result<Vec<Workspace>> {
    let state_dirs = durable::list_dir(&machine.dirs.state.join("workspaces"))?;
    Ok(state_dirs.iter().filter_map(|dir| load_workspace(machine, dir)).collect())
}

/// Loads the workspace of `state_dir`. The next apply or `watch` replaces a corrupt file.
fn load_workspace(machine: &Machine, state_dir: &Path) -> Option<Workspace> {
    let watched_workspace =
        WatchConfig::read(state_dir).ok().flatten().map(|watch| watch.workspace);
    let mut workspace = watched_workspace
        .or_else(|| state_json::read_json(&state_dir.join(state_json::WORKSPACE_FILE)).ok()?)?;
    workspace.machine.boot_id.clone_from(&machine.boot_id);
    Some(workspace).filter(|workspace| workspace.state_dir() == state_dir)
}

/// Returns the workspace with the paths that [`list_workspaces`] reports for it, if any.
pub fn with_recorded_paths(workspace: Workspace) -> Workspace {
    load_workspace(&workspace.machine, workspace.state_dir()).unwrap_or(workspace)
}
