//! Stage 1: reads the layers of the manifest and the recorded state, and applies the edits.

use std::{collections::BTreeMap, path::PathBuf};

use diagnostics::Result;
use harness::Layout;
use package::{FetchSession, patch::MergeStrategy};
use protocol::{Digest, RelPath};
use tracing::debug_span;
use workspace::{Approvals, Ledger, ManifestEdit, ManifestFile, Observer, Policy, Workspace};

use crate::{
    plan::{
        CurrentLockfile, OnConflict, PlanMode, PlannerOptions, drop_stale_entries,
        layers::{self, LayerInputs},
        personal::{self, PersonalFiles, PersonalInputs},
    },
    resolve::{
        bases::ResolvedBases,
        patches::PatchSet,
        sources::{SourceCache, SourceLoader},
    },
    target::{
        context::{TargetSet, load_enabled_layouts},
        symlink_policy::{SymlinkPolicy, approve_symlink},
    },
};

/// The configuration and the recorded state of a workspace.
pub(super) struct Inputs<'a> {
    pub workspace: &'a Workspace,
    pub options: &'a PlannerOptions,
    /// The committed manifest and lockfile.
    pub shared: LayerInputs,
    pub personal: Option<PersonalInputs>,
    pub ledger: Ledger,
    pub policy: Policy,
    pub patches: PatchSet,
    /// The approvals on disk.
    pub approvals: Approvals,
    /// The symlinks that `approvals` or `options` allow.
    pub approved_links: BTreeMap<RelPath, PathBuf>,
    /// The layouts of the harnesses that `shared` enables.
    pub enabled_layouts: Vec<Layout>,
    pub targets: TargetSet,
}

impl Inputs<'_> {
    /// Returns the personal layer if it exists, or else the shared layer.
    pub(super) fn get_highest_layer(&self) -> &LayerInputs {
        self.personal.as_ref().map_or(&self.shared, |personal| &personal.layer)
    }

    /// Returns the highest layer, with the packages and servers of all layers.
    pub(super) fn into_merged_manifest(self) -> ManifestFile {
        let Some(personal) = self.personal else { return self.shared.manifest };
        let mut manifest = personal.layer.manifest;
        manifest.inherit_tables(&self.shared.manifest.manifest);
        manifest
    }
}

/// Reads the inputs of a plan, and the packages as they were last loaded.
pub(super) fn read_inputs<'a>(
    workspace: &'a Workspace,
    options: &'a PlannerOptions,
    observer: &dyn Observer,
) -> Result<(Inputs<'a>, SourceCache)> {
    let _span = debug_span!("read_inputs", scope = ?workspace.scope).entered();
    let approvals = Approvals::load(workspace)?;
    let mut approved_links = approvals.links.clone();
    for link in &options.allow_links {
        approved_links.extend([approve_symlink(workspace, link)?]);
    }
    let symlink_policy = SymlinkPolicy::new(workspace, Vec::new(), approved_links.clone());
    let manifest_path = symlink_policy.resolve_host_file(&workspace.manifest_path())?;
    let lockfile_path = symlink_policy.resolve_host_file(&workspace.lockfile_path())?;

    let read_shared_files = || -> Result<_> {
        let manifest = read_manifest(workspace, options)?;
        let ledger = workspace.load_ledger()?;
        Ok((manifest, CurrentLockfile::read(lockfile_path, &ledger.lockfile)?, ledger))
    };
    let (shared_files, (mut sources, personal_files)) = rayon::join(read_shared_files, || {
        rayon::join(
            || SourceCache::load_or_default(workspace),
            || PersonalFiles::read(workspace, options, &symlink_policy),
        )
    });
    let ((mut manifest, manifest_digest), mut lockfile, mut ledger) = shared_files?;
    lockfile.resolve_conflict(workspace, options)?;
    let policy = Policy::load(&workspace.machine)?;
    let mut patches = PatchSet::read(workspace)?;
    patches.strategy = match options.on_conflict {
        OnConflict::Fail => MergeStrategy::Fail,
        OnConflict::Keep => MergeStrategy::PreferPatch,
        OnConflict::Overwrite => MergeStrategy::PreferSource,
    };

    let is_status = options.mode == PlanMode::Status;
    let loader = SourceLoader {
        workspace,
        policy: &policy,
        patches: &PatchSet::default(),
        observer,
        offline: options.offline || is_status,
        update: &options.update,
        session: &FetchSession::new(&workspace.root),
        skip_unavailable: is_status,
        targets: None,
    };
    let mut bases = ResolvedBases::default();
    // Removing every base must succeed even if one cannot be loaded.
    if !matches!(options.edit, Some(ManifestEdit::RemoveAll)) {
        let base_layers;
        (bases, base_layers) =
            layers::resolve_bases(&manifest, &mut lockfile, &mut sources, &loader)?;
        manifest = manifest.merge(base_layers)?;
    }
    if let Some(edit) = &options.edit {
        manifest = edit
            .apply(&manifest)
            .map_err(|error| personal::suggest_local_flag(error, workspace))?;
    }
    let personal = personal_files?
        .map(|files| PersonalInputs::new(files, &manifest, options.local_edit.as_ref(), &loader))
        .transpose()?;

    let enabled_layouts = load_enabled_layouts(workspace, &manifest)?;
    let applied_writers = ledger.targets.iter().map(|target_ledger| &target_ledger.target.harness);
    let writers =
        manifest.manifest.harnesses.iter().chain(applied_writers).chain(lockfile.iter_writers());
    let personal_writers = personal.as_ref().map(PersonalInputs::list_writers).unwrap_or_default();
    let mut targets =
        TargetSet::new(workspace, writers.chain(&personal_writers), approved_links.clone())?;
    if let Some(personal) = &personal {
        targets.personal_files = personal.find_personal_files(workspace, &targets)?;
    }
    if let Some(takeover) = &options.takeover {
        targets.replaced_blocks = takeover.list_replaced_blocks(options.on_conflict);
    }
    if lockfile.is_changed {
        drop_stale_entries(&mut ledger, lockfile.parse()?, workspace, &targets);
    }
    let is_edited = options.edit.is_some();
    let shared =
        LayerInputs { manifest, manifest_path, manifest_digest, is_edited, bases, lockfile };
    personal::legacy_patches::rename_patches(&mut patches, workspace, &shared, personal.as_ref())?;
    let inputs = Inputs {
        workspace,
        options,
        shared,
        personal,
        ledger,
        policy,
        patches,
        approvals,
        approved_links,
        enabled_layouts,
        targets,
    };
    Ok((inputs, sources))
}

/// Reads the manifest with its digest, or else creates the initial manifest for `options`.
fn read_manifest(
    workspace: &Workspace,
    options: &PlannerOptions,
) -> Result<(ManifestFile, Option<Digest>)> {
    let file = workspace.read_manifest()?;
    let digest = file.as_ref().map(|file| Digest::of(&file.text));
    let file = (file.or_else(|| options.edit.as_ref()?.create_manifest(workspace)))
        .or_else(|| personal::create_empty_manifest(workspace, options));
    let manifest = ManifestFile::parse(file.ok_or_else(|| workspace.create_no_manifest_error())?)?;
    manifest.check_scope(workspace.scope)?;
    Ok((manifest, digest))
}
