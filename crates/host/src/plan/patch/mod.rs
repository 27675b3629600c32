//! Plans `patch`: saves the edits of installed components as patches, or removes patches.

mod baseline;
mod capture;
mod definitions;
mod edits;
mod entries;
mod hooks;
mod items;

use std::path::PathBuf;

use diagnostics::{Error, ErrorKind, IoContext, Result};
use package::{Blob, Name, patch::ComponentKey};
use protocol::RelPath;
use providerctl_fs::resolve_path;
use serde::{Deserialize, Serialize};

pub(super) use self::{
    capture::{CapturedEdits, capture_edits},
    edits::EditFinder,
};
use super::builder::PlanBuilder;
use crate::{resolve::patches::PatchSet, state::transaction::HostFile};

/// A change to the patches. Each selector is a package, a component's name or `KIND:NAME`.
#[derive(Debug, Clone)]
pub enum PatchEdit {
    /// Adds the edits of the selected components to their patches.
    Save(Vec<String>),
    /// Deletes the patches of the selected components.
    Remove(Vec<String>),
}

/// A patch file that a plan writes or deletes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PatchReport {
    /// Path of the patch.
    pub path: PathBuf,
    /// The files that the patch changes in its component; empty if the patch is deleted.
    pub files: Vec<RelPath>,
}

fn is_selected(selector: &str, package: &Name, (kind, name): &ComponentKey) -> bool {
    [package.as_str(), name.as_str(), &format!("{kind}:{name}")].contains(&selector)
}

/// Deletes the patches that `selectors` match from `patches`.
pub(super) fn remove_patches(patches: &mut PatchSet, selectors: &[String]) -> Result<()> {
    let existing_patches: Vec<_> =
        patches.iter().map(|(package, key, _)| (package.clone(), key.clone())).collect();
    for selector in selectors {
        let iter_selected_patches =
            || existing_patches.iter().filter(|(name, key)| is_selected(selector, name, key));
        if iter_selected_patches().next().is_none() {
            return Err(Error::new(ErrorKind::NotFound, format!("`{selector}` has no patch"))
                .with_suggestion(selector, existing_patches.iter().map(|(_, (_, name))| name)));
        }
        iter_selected_patches().for_each(|(package, key)| patches.set(package, key, None));
    }
    Ok(())
}

/// Adds a step for each changed file of `patches`.
pub(super) fn write_patches(builder: &mut PlanBuilder<'_>, patches: &PatchSet) -> Result<()> {
    for (path, patch) in patches.iter_changes() {
        let real_path = resolve_path(&path).path_context("find", &path)?;
        let text = patch.map(|patch| Blob::from_text(patch.text.clone()));
        builder.write_host_file(HostFile::Patch, real_path, text)?;
        let files = patch.map(|patch| patch.list_paths()).transpose()?.unwrap_or_default();
        builder.report.patches.push(PatchReport { path, files });
    }
    Ok(())
}
