//! Reads and resolves the personal layer, `providerctl.local.toml`, which has its own lockfile.
//!
//! The manifest is planned as if that layer did not exist, so the committed files are the same for
//! every user. [`overlay`] then changes only untracked files.

pub(super) mod git_exclude;
pub(super) mod legacy_patches;
pub(super) mod overlay;
mod placement;
mod user_entries;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use diagnostics::{Error, ErrorKind, Result};
use harness::{Scope, TargetProbe, local};
use package::{Name, WorkTrees};
use protocol::{Digest, RelPath};
use providerctl_fs::FileType;
use workspace::{
    Lockfile, LockfileSummary, Manifest, ManifestEdit, ManifestFile, TomlFile, Workspace,
    manifest::Layer,
};

pub(super) use self::{placement::PlacementInputs, user_entries::UserEntryFinder};
use super::{
    Action, PlanMode, PlannerOptions,
    builder::PlanBuilder,
    desired::{DesiredState, Layering},
    layers::{self, LayerInputs},
    lockfile::CurrentLockfile,
    report::ChangeSet,
};
use crate::{
    resolve::{
        patches::PatchSet,
        sources::{SourceCache, SourceLoader},
    },
    state::transaction::HostFile,
    target::{context::TargetSet, symlink_policy::SymlinkPolicy},
};

const NEW_MANIFEST_TEXT: &str = "# Personal settings, which are never committed.\n";

/// The personal manifest and its recorded state.
pub(super) struct PersonalInputs {
    /// The layer, whose manifest is extended with the shared packages and servers once its own
    /// packages are resolved.
    pub layer: LayerInputs,
    /// The manifest with only the personal packages, servers and rules, once those are resolved.
    pub own_manifest: Manifest,
    pub sources: SourceCache,
    /// `true` if the personal manifest exists, or the plan creates it.
    pub exists: bool,
    /// The work trees of the workspace, if it is in a git repository.
    pub work_trees: Option<WorkTrees>,
    base_layers: Vec<Layer>,
}

/// The files of the personal layer, which can be read before the shared manifest is merged.
pub(super) struct PersonalFiles {
    manifest: ManifestFile,
    manifest_path: PathBuf,
    manifest_digest: Option<Digest>,
    exists: bool,
    lockfile: CurrentLockfile,
    sources: SourceCache,
}

impl PersonalFiles {
    /// Reads the personal layer of `workspace`. Returns `None` if neither its manifest nor its
    /// lockfile exists, and `options` does not create them.
    pub(super) fn read(
        workspace: &Workspace,
        options: &PlannerOptions,
        symlink_policy: &SymlinkPolicy,
    ) -> Result<Option<Self>> {
        let (path, lockfile_path) =
            (workspace.local_manifest_path(), workspace.local_lockfile_path());
        let edit = options.local_edit.as_ref();
        if edit.is_none() && !path.exists() && !lockfile_path.exists() {
            return Ok(None);
        }
        let file = TomlFile::read(&path)?;
        let manifest_path = symlink_policy.resolve_host_file(&path)?;
        let manifest_digest = file.as_ref().map(|file| Digest::of(&file.text));
        let exists = file.is_some() || edit.is_some();
        let create_template = || {
            edit.and_then(|edit| edit.create_manifest(workspace))
                .filter(|_| !workspace.has_manifest())
        };
        let text = file
            .or_else(create_template)
            .map_or_else(|| NEW_MANIFEST_TEXT.to_owned(), |file| file.text);
        let manifest = ManifestFile::parse_local_manifest(TomlFile::new(path, text))?;
        manifest.check_scope(workspace.scope)?;
        let lockfile_path = symlink_policy.resolve_host_file(&lockfile_path)?;
        let mut lockfile = CurrentLockfile::read(lockfile_path, &LockfileSummary::default())?;
        lockfile.is_local = true;
        let sources =
            SourceCache::load_from_path(workspace, &workspace.state.local_source_cache_path());
        Ok(Some(Self { manifest, manifest_path, manifest_digest, exists, lockfile, sources }))
    }
}

impl PersonalInputs {
    /// Resolves the bases of `files`, merges them above `shared`, and applies the personal `edit`.
    pub(super) fn new(
        files: PersonalFiles,
        shared: &ManifestFile,
        edit: Option<&ManifestEdit>,
        loader: &SourceLoader<'_>,
    ) -> Result<Self> {
        let PersonalFiles {
            manifest,
            manifest_path,
            manifest_digest,
            exists,
            mut lockfile,
            mut sources,
        } = files;
        let (bases, base_layers) = match edit {
            Some(ManifestEdit::RemoveAll) => Default::default(),
            _ => layers::resolve_bases(&manifest, &mut lockfile, &mut sources, loader)?,
        };
        let mut manifest = manifest.merge_local_layers(shared, &base_layers)?;
        if let Some(edit) = edit {
            manifest = edit.apply(&manifest.enable_harnesses(edit)?)?;
        }
        let is_edited = edit.is_some();
        let layer =
            LayerInputs { manifest, manifest_path, manifest_digest, is_edited, bases, lockfile };
        let work_trees = WorkTrees::find(&loader.workspace.root);
        Ok(Self {
            layer,
            own_manifest: Manifest::default(),
            sources,
            exists,
            work_trees,
            base_layers,
        })
    }

    /// Returns `true` if `name` is a personal package, dependency, server or base.
    pub(super) fn has_name(&self, name: &Name) -> bool {
        self.layer.has_name(name) || self.layer.lockfile.summary.packages.contains_key(name)
    }

    /// Lists the writers that the personal layer may need in addition to those of the manifest.
    pub(super) fn list_writers(&self) -> Vec<Name> {
        let harnesses =
            self.layer.manifest.manifest.harnesses.iter().chain(self.layer.lockfile.iter_writers());
        harnesses.cloned().chain(Name::new(harness::CLAUDE_LOCAL)).collect()
    }

    /// Finds the alternate config files that have personal entries, and that a projection would
    /// select for the shared entries because their primary file does not exist.
    pub(super) fn find_personal_files(
        &self,
        workspace: &Workspace,
        targets: &TargetSet,
    ) -> Result<BTreeMap<Name, RelPath>> {
        let outputs = self.layer.lockfile.list_outputs(targets)?;
        let entries =
            outputs.iter().map(|(_, output)| output).filter(|item| item.key.slot.is_some());
        let paths: BTreeSet<_> = entries.map(|output| (&output.writer, &output.key.path)).collect();
        let mut files = BTreeMap::new();
        for (writer, path) in paths.into_iter().filter(|_| workspace.scope == Scope::Project) {
            if let Some((file, alternate)) = local::find_personal_alternate(writer)
                && alternate == *path
                && file.paths().all(|other| other == path || !targets.exists(writer, other))
                && let Some(work_trees) = &self.work_trees
                && !work_trees.is_tracked(&workspace.root.join(path))?
            {
                files.insert(writer.clone(), path.clone());
            }
        }
        Ok(files)
    }

    /// Merges the manifest again, after an edit has changed `shared`.
    pub(super) fn remerge_manifest(&mut self, shared: &ManifestFile) -> Result<()> {
        self.layer.manifest = self.layer.manifest.merge_local_layers(shared, &self.base_layers)?;
        Ok(())
    }

    /// Adds the steps that make git ignore the personal files of `desired` and `patches`.
    pub(super) fn write_git_exclude(
        &self,
        builder: &mut PlanBuilder<'_>,
        desired: &DesiredState<'_>,
        targets: &TargetSet,
        patches: &PatchSet,
        shared: &Manifest,
    ) -> Result<()> {
        let workspace = builder.workspace;
        let Some(work_trees) = &self.work_trees else { return Ok(()) };
        let mut paths = overlay::list_personal_paths(desired, targets)?;
        let directories = legacy_patches::iter_directories(patches, &self.own_manifest, shared);
        paths.extend(directories.map(|path| (path, FileType::Directory)));
        let layer_files = [workspace.local_manifest_path(), workspace.local_lockfile_path()];
        let files =
            patches.iter_personal_paths().chain(layer_files.into_iter().filter(|_| self.exists));
        paths.extend(files.map(|path| (path, FileType::RegularFile)));
        git_exclude::write_block(builder, work_trees, &paths, (desired, targets))
    }

    /// Adds the step that writes the personal lockfile, if `next_lockfile` differs from it.
    pub(super) fn write_lockfile(
        &self,
        builder: &mut PlanBuilder<'_>,
        next_lockfile: &Lockfile,
    ) -> Result<()> {
        let (text, summary) = next_lockfile.render();
        let text = text.filter(|_| self.exists);
        if summary.rendered_digest == self.layer.lockfile.summary.rendered_digest && self.exists {
            return Ok(());
        }
        text.iter().try_for_each(workspace::check_size)?;
        builder.write_host_file(HostFile::LocalLock, self.layer.lockfile.path.clone(), text)
    }
}

/// Reports a new setting that disables a component as a removal, and its deletion as an addition.
pub(super) fn report_disabling_settings(
    changes: &mut ChangeSet,
    desired: &DesiredState<'_>,
    options: &PlannerOptions,
) {
    let is_enabling =
        matches!(options.local_edit, Some(ManifestEdit::SetDisabled { is_disabled: false, .. }));
    for component in &desired.components {
        match component.layering {
            // An eject installs the component that the setting disables.
            Layering::Disabling if !matches!(options.mode, PlanMode::Eject(_)) => {
                changes.replace_action(&component.owner, Action::Add, Action::Remove)
            }
            Layering::Shared if is_enabling => {
                changes.replace_action(&component.owner, Action::Remove, Action::Add)
            }
            _ => {}
        }
    }
}

/// Adds a hint to `error` if the name that an edit did not find may be in the personal manifest.
pub(crate) fn suggest_local_flag(error: Error, workspace: &Workspace) -> Error {
    if error.kind != ErrorKind::NotFound || !workspace.local_manifest_path().exists() {
        return error;
    }
    error.hint("pass `--local` for a name in `providerctl.local.toml`")
}

/// Returns the empty manifest of a workspace that has, or is about to create, only a personal
/// manifest.
pub(super) fn create_empty_manifest(
    workspace: &Workspace,
    options: &PlannerOptions,
) -> Option<TomlFile> {
    let is_created =
        options.local_edit.as_ref().is_some_and(|edit| edit.create_manifest(workspace).is_some());
    (is_created || workspace.local_manifest_path().exists())
        .then(|| TomlFile::new(workspace.manifest_path(), String::new()))
}
