//! Stage 2: loads and admits the packages of the shared layer, and then those of the personal
//! layer.

use std::{mem, path::PathBuf};

use diagnostics::Result;
use harness::Scope;
use package::LoadedPackage;
use serde_bytes::ByteBuf;
use tracing::debug_span;
use workspace::{ManifestEdit, ManifestFile, Observer, Policy, Stored, Workspace};

use super::inputs::Inputs;
use crate::{
    plan::{
        PlanMode, PlannerOptions, UpdateScope,
        layers::{self, LayerInputs},
        personal::{self, PersonalInputs},
        stored_secrets::record_stored_secrets,
    },
    resolve::{
        bases::ResolvedBases,
        dependencies::SharedPackages,
        packages::{Resolution, Resolver},
        patches::PatchSet,
        sources::SourceCache,
    },
    target::context::TargetSet,
};

/// Resolves every layer of `inputs`. `sources` has the cached packages of the shared layer.
///
/// Each layer's manifest is extended with its granted permissions, exclusions and dependencies.
pub(super) fn resolve_layers(
    inputs: &mut Inputs<'_>,
    sources: SourceCache,
    observer: &dyn Observer,
) -> Result<Resolution> {
    let Inputs { workspace, options, shared, personal, targets, policy, patches, .. } = inputs;
    let mut resolver = LayerResolver { workspace, options, targets, policy, patches, observer };
    let mut resolution = resolver.resolve_shared_layer(shared, personal.as_ref(), sources)?;
    if let Some(personal) = personal {
        let personal_resolution = resolver.resolve_personal_layer(personal, shared, &resolution)?;
        resolution.patches = personal_resolution.patches.clone();
        resolution.personal = Some(Box::new(personal_resolution));
    }
    Ok(resolution)
}

/// Encodes each source cache that has changed, and returns it with its path.
pub(super) fn encode_source_caches(
    inputs: &Inputs<'_>,
    resolution: &Resolution,
) -> Result<Vec<(PathBuf, ByteBuf)>> {
    let state = &inputs.workspace.state;
    let layers =
        resolution.iter_layers().zip([state.source_cache_path(), state.local_source_cache_path()]);
    (layers.filter(|(layer, _)| layer.sources_changed && inputs.options.mode != PlanMode::Status))
        .map(|(layer, path)| Ok((path, layer.sources.encode()?.into())))
        .collect()
}

/// The inputs that are the same for every layer.
struct LayerResolver<'a> {
    workspace: &'a Workspace,
    options: &'a PlannerOptions,
    targets: &'a TargetSet,
    policy: &'a Policy,
    patches: &'a mut PatchSet,
    observer: &'a dyn Observer,
}

impl LayerResolver<'_> {
    fn resolve_shared_layer(
        &mut self,
        layer: &mut LayerInputs,
        personal: Option<&PersonalInputs>,
        sources: SourceCache,
    ) -> Result<Resolution> {
        let (workspace, options) = (self.workspace, self.options);
        let update = options.update.filter(|name| {
            layer.has_name(name) || !personal.is_some_and(|personal| personal.has_name(name))
        });
        let edit = options.edit.as_ref();
        self.patches.admits_personal = false;
        let mut resolution = self.load_packages(layer, edit, update, sources, None)?;
        // A command with `--local` changes no committed file.
        if edit.is_some() || options.local_edit.is_none() {
            self.record_stored_secrets(layer, &mut resolution)?;
        }
        evaluate_disabled_rules(&mut layer.manifest, edit, None, &mut resolution)
            .map_err(|error| personal::suggest_local_flag(error, workspace))?;
        add_dependencies(layer, &resolution)?;
        Ok(resolution)
    }

    fn resolve_personal_layer(
        &mut self,
        personal: &mut PersonalInputs,
        shared: &LayerInputs,
        lower_resolution: &Resolution,
    ) -> Result<Resolution> {
        let (options, shared_manifest) = (self.options, &shared.manifest.manifest);
        if shared.is_edited || options.patch.is_some() {
            personal.remerge_manifest(&shared.manifest)?;
        }
        let update = options.update.filter(|name| personal.has_name(name));
        let (edit, sources) = (options.local_edit.as_ref(), mem::take(&mut personal.sources));
        let PersonalInputs { layer, own_manifest, work_trees, .. } = personal;
        self.patches.admits_personal = true;
        let commits_outputs = self.workspace.scope == Scope::Project
            && work_trees.is_some()
            && (!shared_manifest.gitignore || matches!(options.mode, PlanMode::Eject(_)));
        self.patches.deactivate_personal_patches(|package, key| {
            lower_resolution.has_component(package, key) == Some(true) && commits_outputs
        });
        let inherited_layer = Some((shared_manifest, &lower_resolution.sources.packages));
        let mut resolution = self.load_packages(layer, edit, update, sources, inherited_layer)?;
        self.record_stored_secrets(layer, &mut resolution)?;

        own_manifest.clone_from(&layer.manifest.manifest);
        layer.manifest.inherit_tables(shared_manifest);
        evaluate_disabled_rules(
            &mut layer.manifest,
            edit,
            Some(lower_resolution),
            &mut resolution,
        )?;
        add_dependencies(layer, &resolution)?;
        if let Some(shared_edit) = &options.edit {
            let packages = &lower_resolution.list_packages();
            let warnings =
                layers::warn_about_overridden_additions(shared_edit, &layer.manifest, packages);
            resolution.warnings.extend(warnings);
        }
        resolution.warnings.extend(self.patches.iter_inactive_warnings());
        resolution.warnings.extend(layer.manifest.list_orphan_warnings());
        own_manifest.packages.extend(resolution.dependencies.specs.clone());
        own_manifest.disabled =
            layer.manifest.manifest.disabled[shared_manifest.disabled.len()..].to_vec();
        Ok(resolution)
    }

    /// Loads and admits the packages of `layer`, refetching those in `update`.
    fn load_packages(
        &mut self,
        layer: &mut LayerInputs,
        edit: Option<&ManifestEdit>,
        update: UpdateScope,
        sources: SourceCache,
        shared: Option<SharedPackages<'_>>,
    ) -> Result<Resolution> {
        let LayerInputs { manifest, bases, lockfile, .. } = layer;
        let _span = debug_span!("resolve", packages = manifest.manifest.packages.len()).entered();
        let Self { workspace, options, targets, policy, observer, .. } = *self;
        let warnings = layers::warn_about_base_packages(update.names(), manifest, bases);
        let update = update
            .filter(|name| manifest.manifest.packages.contains_key(name) || !bases.has_name(name));
        let locked_edges = &lockfile.read_dependency_edges()?;
        let resolver = Resolver {
            workspace,
            manifest,
            lockfile: &lockfile.summary,
            locked_edges,
            shared,
            targets,
            policy,
            patches: self.patches,
            observer,
            // A removal tolerates the errors of every layer.
            edit: edit.or(options.find_removal()),
            grant: options.grant,
            session: options.session.as_ref(),
            initial_pins: &options.initial_pins,
            update: &update,
            offline: options.offline,
            is_status: options.mode == PlanMode::Status,
        };
        let mut resolution = resolver.resolve(sources)?;
        resolution.warnings.extend(warnings);
        let ResolvedBases { bases, loaded } = bases.clone();
        resolution.sources_changed |= !loaded.values().all(LoadedPackage::is_unchanged);
        (resolution.bases, resolution.sources.bases) = (bases, loaded);
        Ok(resolution)
    }

    fn record_stored_secrets(
        &self,
        layer: &mut LayerInputs,
        resolution: &mut Resolution,
    ) -> Result<()> {
        let (machine, options) = (&self.workspace.machine, self.options);
        if let Some(find) = options.find_stored_secrets.filter(|_| !options.locked) {
            layer.is_edited |= record_stored_secrets(&mut layer.manifest, resolution, |names| {
                find(machine, names)
            })?;
        }
        Ok(())
    }
}

/// Sets the disabled components of `resolution`, among its packages and the lower layer's.
fn evaluate_disabled_rules(
    manifest: &mut ManifestFile,
    edit: Option<&ManifestEdit>,
    lower_resolution: Option<&Resolution>,
    resolution: &mut Resolution,
) -> Result<()> {
    let iter_layers = || lower_resolution.into_iter().chain([&*resolution]);
    let packages = iter_layers().flat_map(Resolution::list_packages).collect();
    let is_complete = iter_layers().all(|layer| layer.absent_packages.is_empty());
    let mut disabled_set = layers::update_disabled_rules(manifest, edit, &packages, is_complete)?;
    iter_layers().for_each(|layer| disabled_set.omit_dependencies(&layer.dependencies, &packages));
    resolution.warnings.extend(disabled_set.list_warnings(manifest)?);
    resolution.disabled = disabled_set;
    Ok(())
}

/// Adds each dependency as a package, for the later stages. The manifest's text is unchanged.
fn add_dependencies(layer: &mut LayerInputs, resolution: &Resolution) -> Result<()> {
    layer.manifest.manifest.packages.extend(resolution.dependencies.specs.clone());
    if !resolution.absent_packages.is_empty() {
        // The outputs of an absent package are known only from the lockfile.
        layer.lockfile.parse()?;
    }
    Ok(())
}
