//! Changes the patches of the inputs as `patch` requests, before the packages are resolved.

use std::mem;

use diagnostics::Result;
use package::{FetchSession, Name};
use workspace::Observer;

use super::{inputs::Inputs, project::project_layers, resolve::resolve_layers};
use crate::{
    plan::{
        ContentStore, PatchEdit, UpdateScope,
        patch::{self, CapturedEdits, EditFinder},
    },
    resolve::{
        packages::Resolution,
        sources::{SourceCache, SourceLoader},
    },
};

/// Applies the patch edit of the options, and returns the edits that it adds to the patches.
/// `sources` has the cached packages of the shared layer, and is kept current.
pub(super) fn edit_patches(
    inputs: &mut Inputs<'_>,
    sources: &mut SourceCache,
    observer: &dyn Observer,
) -> Result<CapturedEdits> {
    match &inputs.options.patch {
        None => Ok(CapturedEdits::default()),
        Some(PatchEdit::Remove(selectors)) => {
            let has_bases = !inputs.shared.bases.bases.is_empty();
            let hint = "a base's patch applies unless your manifest names the package's source";
            patch::remove_patches(&mut inputs.patches, selectors)
                .map(|()| CapturedEdits::default())
                .map_err(|error| if has_bases { error.hint(hint) } else { error })
        }
        Some(PatchEdit::Save(selectors)) => save_edits(inputs, sources, selectors, observer),
    }
}

/// Saves the edits of `selectors`, which are relative to the packages with their old patches.
fn save_edits(
    inputs: &mut Inputs<'_>,
    sources: &mut SourceCache,
    selectors: &[String],
    observer: &dyn Observer,
) -> Result<CapturedEdits> {
    let workspace = inputs.workspace;
    let declared_packages = inputs.shared.manifest.manifest.packages.clone();
    let resolution = resolve_layers(inputs, mem::take(sources), observer)?;
    let desired = project_layers(inputs, &resolution)?;
    let manifest = &inputs.get_highest_layer().manifest.manifest.clone();
    // The next resolution must not treat the dependencies of this resolution as declared packages.
    inputs.shared.manifest.manifest.packages = declared_packages;

    let Inputs { shared, ledger, targets, policy, patches, .. } = inputs;
    let loader = SourceLoader {
        workspace,
        policy,
        patches: &resolution.patches,
        observer,
        offline: true,
        update: &UpdateScope::None,
        session: &FetchSession::new(&workspace.root),
        skip_unavailable: false,
        targets: Some(targets),
    };
    let open_sources = |name: &Name| {
        let loaded =
            resolution.iter_layers().rev().find_map(|layer| layer.sources.packages.get(name));
        loaded
            .map_or(Ok(None), |loaded| loader.open_sources(name, &manifest.packages[name], loaded))
    };
    let contents = ContentStore::new(workspace.state.store_dir());
    let locked_digests = (shared.lockfile.list_outputs(targets)?.into_iter())
        .map(|(_, output)| ((&output.writer, &output.key), output.digest))
        .collect();
    let (documents, git_indexes) = Default::default();
    let finder = &mut EditFinder { ledger, locked_digests, contents, documents, git_indexes };
    let captured_edits = patch::capture_edits(
        selectors,
        (manifest, &desired, targets),
        finder,
        open_sources,
        patches,
    )?;
    drop(desired);
    patches.assign_layers(|package, key| {
        let has_component = |layer: &Resolution| layer.has_component(package, key);
        has_component(&resolution) != Some(true)
            && resolution.personal.as_deref().and_then(has_component) == Some(true)
    });
    if let Some((personal, resolution)) = inputs.personal.as_mut().zip(resolution.personal) {
        personal.sources = resolution.sources;
    }
    *sources = resolution.sources;
    Ok(captured_edits)
}
