//! Runs the first stages of the planner for read-only commands.

use diagnostics::Result;
use workspace::{ManifestFile, Observer, Workspace};

use super::{inputs::read_inputs, project::project_layers, resolve::resolve_layers};
use crate::{
    plan::{ContextCost, PlanMode, PlannerOptions},
    resolve::packages::Resolution,
    target::context::load_enabled_layouts,
};

/// Reads the merged manifest, or only the workspace's own file if a layer cannot be loaded.
pub(crate) fn load_available_layers(workspace: &Workspace) -> Result<ManifestFile> {
    load_merged_manifest(workspace).or_else(|_| workspace.load_manifest())
}

/// Reads the manifest, merged with all its layers as they are pinned, and fetches nothing.
pub fn load_merged_manifest(workspace: &Workspace) -> Result<ManifestFile> {
    if !workspace.local_manifest_path().exists() {
        let manifest = workspace.load_manifest()?;
        if manifest.manifest.extends.is_empty() {
            return Ok(manifest);
        }
    }
    let options = PlannerOptions { mode: PlanMode::Status, ..PlannerOptions::default() };
    Ok(read_inputs(workspace, &options, &())?.0.into_merged_manifest())
}

/// The layers of a manifest that [`resolve_manifest`] merges.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LayerSet {
    All,
    /// Every layer except the personal layer.
    Shared,
}

/// Returns the manifest that merges `layer_set`, and its packages.
pub(crate) fn resolve_manifest(
    workspace: &Workspace,
    layer_set: LayerSet,
    observer: &dyn Observer,
) -> Result<(ManifestFile, Resolution)> {
    let options = PlannerOptions::default();
    let (mut inputs, sources) = read_inputs(workspace, &options, observer)?;
    inputs.personal.take_if(|_| layer_set == LayerSet::Shared);
    let resolution = resolve_layers(&mut inputs, sources, observer)?;
    Ok((inputs.into_merged_manifest(), resolution))
}

/// Estimates the context tokens that the manifest's components use. May fetch sources.
pub fn estimate_context(workspace: &Workspace, observer: &dyn Observer) -> Result<ContextCost> {
    let options = PlannerOptions::default();
    workspace.read_and_fetch(observer, |observer| {
        let (mut inputs, sources) = read_inputs(workspace, &options, observer)?;
        let resolution = resolve_layers(&mut inputs, sources, observer)?;
        let layouts = load_enabled_layouts(workspace, &inputs.get_highest_layer().manifest)?;
        Ok(ContextCost::new(&project_layers(&inputs, &resolution)?, &layouts))
    })
}
