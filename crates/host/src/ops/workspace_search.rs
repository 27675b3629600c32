//! Finds the workspaces at and below a directory.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use ignore::WalkBuilder;
use workspace::{Machine, Workspace};

/// Finds the workspaces at and below `directory`, parents first. Fails if there is none.
///
/// Hidden, git-ignored and symlinked directories are not searched. A manifest without a lockfile is
/// skipped if another manifest uses its directory as a base or as a package.
pub fn find_workspaces(machine: &Machine, directory: &Path) -> Result<Vec<Workspace>> {
    let search_root = directory.canonicalize().path_context("find", directory)?;
    let walk = WalkBuilder::new(&search_root)
        .ignore(false)
        .filter_entry(|entry| {
            entry.file_type().is_some_and(|kind| kind.is_dir())
                && entry.file_name() != "node_modules"
        })
        .sort_by_file_name(Ord::cmp)
        .build();
    let mut workspaces = Vec::new();
    for entry in walk {
        match entry {
            Ok(entry) if Workspace::contains_manifest(entry.path()) => {
                workspaces.push(Workspace::open_project(machine.clone(), entry.path()));
            }
            // An unreadable directory may be another user's, such as a container's volume.
            Ok(_) | Err(_) => {}
        }
    }
    let sources: BTreeSet<_> = workspaces.iter().flat_map(list_local_sources).collect();
    workspaces.retain(|workspace| {
        workspace.root == search_root
            || workspace.lockfile_path().exists()
            || ![&workspace.root, &workspace.manifest_path()]
                .iter()
                .any(|path| sources.contains(*path))
    });
    if workspaces.is_empty() {
        let message = format!("there is no manifest at or below `{}`", search_root.display());
        return Err(Error::new(ErrorKind::NotFound, message)
            .hint("hidden and git-ignored directories are not searched"));
    }
    Ok(workspaces)
}

/// Lists the paths that the manifest of `workspace` may name as a base or as a package.
fn list_local_sources(workspace: &Workspace) -> Vec<PathBuf> {
    let Ok(file) = workspace.load_manifest() else { return Vec::new() };
    let packages = file.manifest.packages.values().filter_map(|spec| spec.path.as_deref());
    let paths = packages.chain(file.manifest.extends.iter().map(Path::new));
    let paths = paths.map(|path| workspace.source_resolver().to_absolute_path(path));
    paths.filter(|path| *path != workspace.root).collect()
}
