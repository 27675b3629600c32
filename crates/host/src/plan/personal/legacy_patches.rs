//! Handles the patches of personal packages that development builds stored without the prefix
//! `local.`. Only a pattern for the package's directory in `info/exclude` marks them as personal.

use std::path::PathBuf;

use diagnostics::Result;
use package::{Name, WorkTrees};
use workspace::{Manifest, Workspace};

use super::{PersonalInputs, git_exclude};
use crate::{plan::layers::LayerInputs, resolve::patches::PatchSet};

/// Adds the prefix to each such patch whose package has left the personal manifest, or has joined
/// the `shared` one.
pub(in crate::plan) fn rename_patches(
    patches: &mut PatchSet,
    workspace: &Workspace,
    shared: &LayerInputs,
    personal: Option<&PersonalInputs>,
) -> Result<()> {
    let is_candidate = |name: &Name| {
        let is_shared =
            shared.has_name(name) || shared.lockfile.summary.packages.contains_key(name);
        match personal.filter(|personal| personal.has_name(name)) {
            Some(personal) => is_shared || !personal.layer.has_name(name),
            None => shared.is_edited || shared.lockfile.is_changed,
        }
    };
    let candidates: Vec<_> = (patches.iter_shared().filter(|(name, ..)| is_candidate(name)))
        .map(|(name, key, patch)| (name.clone(), key.clone(), patch.path.clone()))
        .collect();
    if candidates.is_empty() {
        return Ok(());
    }
    let Some(work_trees) = WorkTrees::find(&workspace.root) else { return Ok(()) };
    let excluded_paths = git_exclude::list_excluded_paths(&work_trees, &workspace.root);
    for (name, key, path) in candidates {
        if path.parent().is_some_and(|directory| excluded_paths.contains(directory))
            && !work_trees.is_tracked(&path)?
        {
            patches.rename_to_personal(&name, &key);
        }
    }
    Ok(())
}

/// Iterates over the directories with such patches, for the packages that only `personal` has.
pub(super) fn iter_directories(
    patches: &PatchSet,
    personal: &Manifest,
    shared: &Manifest,
) -> impl Iterator<Item = PathBuf> {
    (patches.iter_shared())
        .filter(|(name, ..)| {
            personal.packages.contains_key(*name) && !shared.packages.contains_key(*name)
        })
        .filter_map(|(_, _, patch)| Some(patch.path.parent()?.to_owned()))
}
