//! Collects the paths whose changes can affect the status of a workspace.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    fs,
    path::{Path, PathBuf},
};

use diagnostics::Result;
use package::Source;
use protocol::Digest;
use providerctl_fs::resolve_path;
use serde::{Deserialize, Serialize};
use workspace::{Ledger, ManifestFile, Policy, TomlFile, TrustStore, Workspace};

use super::{BlockReason, WatchStatus};
use crate::{
    ops::inventory::read_inventory,
    plan::planner::load_merged_manifest,
    resolve::{
        patches::PatchSet,
        sources::{SourceCache, SourceLoader},
        update_scope::UpdateScope,
    },
    target::context::TargetSet,
};

/// Maximum number of directories in a tree that is watched whole, such as an unloadable source.
const MAX_FALLBACK_DIRS: usize = 4096;

/// The paths to watch. A path need not exist.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Watchlist {
    /// Directories in which every entry is watched. Subdirectories are listed separately.
    #[serde(rename = "folders")]
    pub directories: HashSet<PathBuf>,
    /// Single files, or directories watched only for creation and deletion.
    pub files: HashSet<PathBuf>,
}

impl Watchlist {
    /// Lists the paths of `workspace` that are known without a plan.
    pub fn collect(workspace: &Workspace) -> Self {
        let mut watchlist = Self::default();
        watchlist.add_workspace(
            workspace,
            workspace.workspace_exists().then(WatchStatus::default).as_ref(),
        );
        watchlist
    }

    /// Adds the paths of `workspace`. Read errors are ignored: the invalid file is already listed.
    pub(super) fn add_workspace(&mut self, workspace: &Workspace, status: Option<&WatchStatus>) {
        let Workspace { machine, state, .. } = workspace;
        self.files.extend(workspace.list_host_file_paths());
        self.files.extend([
            state.ledger_path(),
            state.committing_path(),
            TrustStore::get_path(&machine.dirs),
        ]);
        self.add_patches(workspace.patches_path());
        self.files.extend(machine.policy_files.iter().cloned());
        if let Some(status) = status {
            self.add_blocking_paths(status);
            let _ = self.add_sources(workspace);
            let _ = self.add_outputs(workspace);
        }
        let links = self.files.iter().filter(|file| file.is_symlink());
        let destinations: Vec<_> = links.filter_map(|link| resolve_path(link).ok()).collect();
        self.files.extend(destinations);
        // The paths are sent through a pipe as JSON, and no component has a non-UTF-8 name.
        self.files.retain(|path| path.to_str().is_some());
        self.directories.retain(|path| path.to_str().is_some());
    }

    fn add_patches(&mut self, directory: PathBuf) {
        if directory.is_dir() {
            self.add_directory_tree(&directory);
        }
        self.files.insert(directory);
    }

    fn add_blocking_paths(&mut self, status: &WatchStatus) {
        self.files.extend(status.conflicts.iter().map(|conflict| conflict.path.clone()));
        let problems = status.error.iter().flat_map(|error| &error.problems);
        self.files.extend(problems.filter_map(|problem| problem.file.clone()));
        for reason in &status.block_reasons {
            if let BlockReason::Git { marker } = reason {
                self.files.insert(marker.clone());
            }
        }
    }

    fn add_sources(&mut self, workspace: &Workspace) -> Result<()> {
        let Some(manifest) = try_read_manifest(workspace) else { return Ok(()) };
        for path in manifest.iter_paths() {
            self.files.insert(path.to_owned());
            self.add_patches(path.with_file_name(package::PATCHES_NAME));
        }
        let targets = TargetSet::new(workspace, &manifest.manifest.harnesses, BTreeMap::new())?;
        let loader = SourceLoader {
            workspace,
            policy: &Policy::load(&workspace.machine)?,
            patches: &PatchSet::read(workspace)?,
            observer: &(),
            offline: true,
            update: &UpdateScope::None,
            session: &package::FetchSession::new(&workspace.root),
            skip_unavailable: true,
            targets: Some(&targets),
        };
        let mut cached_packages = SourceCache::load_or_default(workspace).packages;
        for (name, spec) in &manifest.manifest.packages {
            let Source::Path(path) =
                workspace.source_resolver().build_load_request(name, spec).source
            else {
                continue;
            };
            match loader.load(name, spec, &[], cached_packages.remove(name)) {
                Ok(Some(package)) => self.directories.extend(package.list_watch_paths()),
                _ => self.add_directory_tree(&path),
            }
            self.files.insert(path);
        }
        // The packages that remain are dependencies or remote.
        self.directories
            .extend(cached_packages.values().flat_map(package::LoadedPackage::list_watch_paths));
        Ok(())
    }

    fn add_directory_tree(&mut self, source: &Path) {
        let mut queue = VecDeque::from([source.to_owned()]);
        for _ in 0..MAX_FALLBACK_DIRS {
            let Some(directory) = queue.pop_front() else { break };
            let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
            let subdirs = entries.filter(|entry| {
                entry.file_type().is_ok_and(|kind| kind.is_dir()) && entry.file_name() != ".git"
            });
            queue.extend(subdirs.map(|entry| entry.path()));
            self.directories.insert(directory);
        }
    }

    fn add_outputs(&mut self, workspace: &Workspace) -> Result<()> {
        let ledger = workspace.load_ledger()?;
        self.add_applied_outputs(workspace, &ledger)?;
        let lockfile = TomlFile::read(&workspace.lockfile_path())?;
        let is_in_ledger = ledger.lockfile.complete
            && lockfile.map(|file| Digest::of(&file.text)) == ledger.lockfile.file_digest
            && !workspace.local_lockfile_path().exists();
        if is_in_ledger { Ok(()) } else { self.add_locked_outputs(workspace) }
    }

    fn add_applied_outputs(&mut self, workspace: &Workspace, ledger: &Ledger) -> Result<()> {
        let writers = ledger.targets.iter().map(|target_ledger| &target_ledger.target.harness);
        let targets = TargetSet::new(workspace, writers, BTreeMap::new())?;
        for target_ledger in &ledger.targets {
            for (key, output) in &target_ledger.outputs {
                let files = output.entries.iter().filter_map(|entry| entry.name.as_ref());
                let path = targets.get_display_path(&target_ledger.target.harness, &key.path);
                self.add_output(path, files.map(|name| Path::new(name.as_str())));
            }
        }
        Ok(())
    }

    /// Adds the outputs in the lockfile, which is their only record in a fresh clone.
    fn add_locked_outputs(&mut self, workspace: &Workspace) -> Result<()> {
        for output in read_inventory(workspace, &())?
            .components
            .into_iter()
            .flat_map(|component| component.outputs)
        {
            self.add_output(output.path, output.files.iter().map(AsRef::as_ref));
        }
        Ok(())
    }

    fn add_output<'a>(&mut self, path: PathBuf, files: impl Iterator<Item = &'a Path>) {
        let mut subdirs: Vec<_> = files.filter_map(Path::parent).collect();
        subdirs.dedup();
        let subdirs = subdirs.into_iter().flat_map(Path::ancestors);
        self.directories.extend(subdirs.map(|dir| path.join(dir).components().collect()));
        self.files.insert(path);
    }
}

/// Lists the `path` sources of the manifest, if it can be read.
pub(super) fn list_local_sources(workspace: &Workspace) -> Vec<PathBuf> {
    let packages = try_read_manifest(workspace).into_iter().flat_map(|file| file.manifest.packages);
    let local_packages = packages.filter_map(|(name, spec)| {
        match workspace.source_resolver().build_load_request(&name, &spec).source {
            Source::Path(path) => Some(path),
            _ => None,
        }
    });
    local_packages.collect()
}

/// Reads the manifest, or returns `None` if it is missing or invalid.
pub(crate) fn try_read_manifest(workspace: &Workspace) -> Option<ManifestFile> {
    load_merged_manifest(workspace).ok()
}
