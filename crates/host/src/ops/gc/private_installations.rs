//! Removes the packages from the private installations that no approved server needs.

use diagnostics::Result;
use mcp::McpServer;
use workspace::Workspace;

use super::{Garbage, GarbageKind, GcMode, SizeCounter};

/// Frees the packages of the removed servers of `workspace`. Their data stays, for `undo`.
pub(super) fn collect_packages(
    workspace: &Workspace,
    mode: GcMode,
    sizes: &mut SizeCounter,
) -> Result<Vec<Garbage>> {
    let mut installations = McpServer::list_private_installations(workspace)?;
    if !installations.is_empty() && workspace.workspace_exists() {
        let servers = McpServer::load_all(workspace)?;
        let used: Vec<_> =
            servers.iter().filter_map(McpServer::locate_private_installation).collect();
        installations.retain(|installation| !used.contains(installation));
    }
    let mut items = Vec::new();
    for installation in installations {
        let Some(files) = installation.list_package_files() else { continue };
        let bytes = files.iter().map(|path| sizes.measure_path(path)).sum();
        if mode != GcMode::DryRun {
            installation.remove_packages()?;
        }
        let path = installation.get_directory().to_owned();
        items.push(Garbage { kind: GarbageKind::Source, path, bytes });
    }
    Ok(items)
}
