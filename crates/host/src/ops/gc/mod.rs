//! Frees the cache and state that no workspace needs.

mod automatic;
mod deleted_projects;
mod freed_size;
mod private_installations;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use diagnostics::{Diagnostic, Result};
use package::{CacheInventory, Installation, Pin};
use serde::Serialize;
use workspace::{Approvals, Machine, Observer, Workspace};

pub use self::automatic::AutomaticGc;
use self::freed_size::SizeCounter;
use super::{inventory::read_lockfile, workspace_index::list_recorded_workspaces};
use crate::{resolve::sources::SourceCache, state::history::History};

/// Time for which an automatic collection keeps an unused download, or a missing project's state.
const GRACE_PERIOD: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// The extent of a garbage collection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GcMode {
    /// Lists what [`GcMode::Full`] would free.
    DryRun,
    /// Frees all unreferenced data.
    Full,
    /// Frees data that can be restored without a download, or has been unused for the grace period.
    Automatic,
}

/// The kind of a [`Garbage`] item.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum GarbageKind {
    /// A fetched source, clone or server that no lockfile pins.
    Source,
    /// The state of a deleted project.
    Project,
    /// Duplicate content in the history of a workspace.
    Duplicates,
}

/// An unreferenced item of the cache or the state.
#[derive(Debug, Serialize)]
pub struct Garbage {
    /// The kind of the data.
    pub kind: GarbageKind,
    /// The cache directory, or the root of the workspace.
    pub path: PathBuf,
    /// The freed bytes. A hard-linked file counts only with its last link.
    pub bytes: u64,
}

/// The result of [`collect_garbage`].
#[derive(Debug, Default, Serialize)]
pub struct GcReport {
    /// The data that was freed, or that a dry run found.
    pub items: Vec<Garbage>,
    /// The reasons for which a workspace or the cache was skipped.
    pub warnings: Vec<Diagnostic>,
}

/// Frees the cache and state of `machine` that no lockfile, approval or generation needs.
pub fn collect_garbage(
    machine: &Machine,
    mode: GcMode,
    observer: &dyn Observer,
) -> Result<GcReport> {
    let mut report = GcReport::default();
    let recorded_workspaces = list_recorded_workspaces(machine)?;
    let (mut existing_workspaces, mut sizes) = (Vec::new(), SizeCounter::default());
    for workspace in &recorded_workspaces {
        let result = if workspace.workspace_exists() {
            existing_workspaces.push(workspace);
            collect_workspace(workspace, mode, observer)
        } else {
            deleted_projects::collect_state(workspace, &recorded_workspaces, mode, &mut sizes)
        };
        let packages = match result {
            Ok(Some(Garbage { kind: GarbageKind::Project, .. })) => Ok(Vec::new()),
            _ => private_installations::collect_packages(workspace, mode, &mut sizes),
        };
        for result in [result.map(Vec::from_iter), packages] {
            match result {
                Ok(items) => report.items.extend(items),
                Err(error) => {
                    report.warnings.extend(error.problems.into_iter().map(Diagnostic::into_warning))
                }
            }
        }
    }
    let Some(cache) = CacheInventory::try_lock(&machine.dirs.cache)? else {
        let message = "the fetched sources were skipped: another providerctl command is using them";
        let hint = "run `providerctl gc` again when it ends";
        report.warnings.push(Diagnostic::warning(message).hint(hint));
        return Ok(report);
    };
    let installations: Vec<_> =
        existing_workspaces.iter().copied().flat_map(list_installations).collect();
    let pins: Vec<_> = existing_workspaces.into_iter().flat_map(list_pins).collect();
    for entry in cache.list_unused_entries(&pins)? {
        if installations.iter().any(|installation| installation.get_cache_entry() == entry.path) {
            continue;
        }
        if mode == GcMode::Automatic && entry.is_download && !is_older(&entry.path, GRACE_PERIOD) {
            continue;
        }
        if let Some(warning) = check_cached_data(&entry.path) {
            report.warnings.push(warning);
            continue;
        }
        let bytes = sizes.measure_path(&entry.path);
        if mode != GcMode::DryRun {
            cache.remove(&entry)?;
        }
        report.items.push(Garbage { kind: GarbageKind::Source, path: entry.path, bytes });
    }
    Ok(report)
}

/// Removes the duplicates from the store of the existing `workspace`.
fn collect_workspace(
    workspace: &Workspace,
    mode: GcMode,
    observer: &dyn Observer,
) -> Result<Option<Garbage>> {
    if mode != GcMode::DryRun {
        deleted_projects::remove_marker(workspace)?;
    }
    // Each apply already limits the duplicate content in its workspace's store.
    if mode == GcMode::Automatic {
        return Ok(None);
    }
    let history = History::open(workspace);
    let bytes = history.measure_duplicates()?;
    if bytes == 0 {
        return Ok(None);
    }
    let _lock = (mode == GcMode::Full).then(|| workspace.lock_exclusive(observer)).transpose()?;
    // Recovery reads the packs of an open transaction by their paths.
    if workspace.state.has_intent() {
        return Ok(None);
    }
    if mode == GcMode::Full {
        history.remove_duplicates()?;
    }
    Ok(Some(Garbage { kind: GarbageKind::Duplicates, path: workspace.root.clone(), bytes }))
}

/// Lists the pins in the lockfile of `workspace`, and those that were last applied or loaded, which
/// stay referenced while the lockfile or the manifest does not parse.
fn list_pins(workspace: &Workspace) -> Vec<Pin> {
    let locked_packages =
        read_lockfile(workspace).into_iter().flat_map(|lockfile| lockfile.packages);
    let applied_packages =
        workspace.load_ledger().into_iter().flat_map(|ledger| ledger.lockfile.packages);
    let specs = workspace.load_manifest().map(|file| file.manifest.packages).unwrap_or_default();
    let pins = locked_packages.chain(applied_packages).flat_map(|(name, package)| {
        match specs.get(&name) {
            Some(spec) => workspace.source_resolver().to_absolute_pins(&name, spec, &package.pins),
            None => package.pins,
        }
    });
    let loaded_packages = SourceCache::load_or_default(workspace).packages.into_values();
    pins.chain(loaded_packages.flat_map(|package| package.pins)).collect()
}

/// Lists the installations of the servers that `workspace` has approved, or that its lockfile pins.
fn list_installations(workspace: &Workspace) -> Vec<Installation> {
    let approved_servers = Approvals::load(workspace).unwrap_or_default().servers.into_values();
    let mut pins: Vec<_> =
        approved_servers.filter_map(|approval| approval.server.options.launch.pin).collect();
    let trees = read_lockfile(workspace).unwrap_or_default().servers;
    if !trees.is_empty() {
        let manifest = workspace.load_manifest().map(|file| file.manifest).unwrap_or_default();
        pins.extend(trees.iter().map(|(name, tree)| {
            let allowed_scripts = manifest.mcp.get(name).map(|spec| spec.install_scripts.clone());
            tree.create_pin(&allowed_scripts.unwrap_or_default())
        }));
    }
    pins.iter().map(|pin| Installation::locate(&workspace.machine.dirs.cache, pin)).collect()
}

/// Returns `true` if `path` was last modified over `age` ago.
fn is_older(path: &Path, age: Duration) -> bool {
    let modified_time = fs::metadata(path).and_then(|metadata| metadata.modified());
    modified_time.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
}

/// Returns the warning for an unused `cache_entry` that is kept because a server wrote data into it.
fn check_cached_data(cache_entry: &Path) -> Option<Diagnostic> {
    let path = package::list_cached_data(cache_entry).into_iter().next()?;
    let warning =
        Diagnostic::warning("an unused installation was kept, because it has a server's data");
    let hint = format!("delete `{}` once no project needs that data", cache_entry.display());
    Some(warning.in_file(path).hint(hint))
}
