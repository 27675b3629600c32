//! The inputs of one layer of a plan: its manifest, bases, lockfile and `disabled` list.

use std::path::PathBuf;

use diagnostics::{Diagnostic, Result};
use package::{Blob, Name};
use protocol::Digest;
use workspace::{
    ManifestEdit, ManifestFile,
    manifest::{DisabledRule, Layer, Qualifier, Selector, is_base_name},
};

use super::{builder::PlanBuilder, lockfile::CurrentLockfile};
use crate::{
    resolve::{
        bases::{BaseResolver, ResolvedBases, is_inside_base},
        disabled::{DisabledSet, Packages},
        rule_editor::{RuleChanges, RuleEditor},
        sources::{SourceCache, SourceLoader},
    },
    state::transaction::HostFile,
};

/// The shared or the personal manifest, with its bases and its lockfile.
pub(super) struct LayerInputs {
    /// The manifest, edited and merged with the layers below it.
    pub manifest: ManifestFile,
    /// The real path of the manifest.
    pub manifest_path: PathBuf,
    /// The digest of the manifest on disk, if it exists.
    pub manifest_digest: Option<Digest>,
    /// `true` if the plan writes `manifest`.
    pub is_edited: bool,
    pub bases: ResolvedBases,
    pub lockfile: CurrentLockfile,
}

impl LayerInputs {
    /// Returns `true` if `name` is a package, a server or a base of the layer.
    pub(super) fn has_name(&self, name: &Name) -> bool {
        self.manifest.manifest.packages.contains_key(name)
            || self.manifest.manifest.mcp.contains_key(name)
            || self.bases.has_name(name)
    }

    /// Lists the lockfile and the manifest, with their real paths.
    pub(super) fn list_host_files(&self) -> [(HostFile, PathBuf); 2] {
        let (lockfile, manifest) = match self.manifest.is_local() {
            true => (HostFile::LocalLock, HostFile::LocalManifest),
            false => (HostFile::Lock, HostFile::Manifest),
        };
        [(lockfile, self.lockfile.path.clone()), (manifest, self.manifest_path.clone())]
    }

    /// Makes the plan of `builder` stale once the manifest or the lockfile changes.
    pub(super) fn add_preconditions(&self, builder: &mut PlanBuilder<'_>) {
        builder.preconditions.files.extend([
            (self.manifest_path.clone(), self.manifest_digest),
            (self.lockfile.path.clone(), self.lockfile.summary.file_digest),
        ]);
    }

    /// Adds the step that writes the manifest, if it is edited.
    pub(super) fn write_manifest(&self, builder: &mut PlanBuilder<'_>) -> Result<()> {
        if !self.is_edited {
            return Ok(());
        }
        let [_, (file, path)] = self.list_host_files();
        builder.write_host_file(file, path, Some(Blob::from_text(self.manifest.file.text.clone())))
    }
}

/// Resolves the bases of `manifest`, which are taken from `sources` if they are unchanged.
pub(super) fn resolve_bases(
    manifest: &ManifestFile,
    lockfile: &mut CurrentLockfile,
    sources: &mut SourceCache,
    loader: &SourceLoader<'_>,
) -> Result<(ResolvedBases, Vec<Layer>)> {
    let previous_bases = std::mem::take(&mut sources.bases);
    if manifest.manifest.extends.is_empty() {
        return Ok(Default::default());
    }
    let locked = &lockfile.summary.packages.clone();
    let parse_lockfile = &mut || lockfile.parse().cloned();
    BaseResolver { manifest, loader, locked, parse_lockfile, previous_bases }.resolve()
}

/// Returns a warning for each package in `names` that is updated only with a base, unless `names`
/// also has that base.
pub(super) fn warn_about_base_packages(
    names: &[Name],
    manifest: &ManifestFile,
    bases: &ResolvedBases,
) -> Vec<Diagnostic> {
    let to_warning = |name: &Name| {
        let source = manifest.manifest.packages.get(name)?.format_source();
        let (base, _) =
            bases.bases.iter().find(|(_, base)| is_inside_base(&source, &base.record))?;
        let message = format!("package `{name}` is inside the base `{base}`, and has its pin");
        let warning =
            Diagnostic::warning(message).hint(format!("`providerctl update {base}` updates both"));
        (!names.iter().any(|other| is_base_name(other, base))).then_some(warning)
    };
    names.iter().filter_map(to_warning).collect()
}

/// Makes the changes to `disabled` that `edit` implies, and evaluates the result.
///
/// `is_complete` is `true` if `packages` has every package of `manifest`.
pub(super) fn update_disabled_rules(
    manifest: &mut ManifestFile,
    edit: Option<&ManifestEdit>,
    packages: &Packages<'_>,
    is_complete: bool,
) -> Result<DisabledSet> {
    if let Some(edit) = edit {
        edit_rules(manifest, packages, edit)?;
    }
    let mut disabled_set = DisabledSet::evaluate(&manifest.manifest, packages);
    if !is_complete {
        disabled_set.unused_rules.clear();
    } else if edit.is_some_and(ManifestEdit::is_removal) && !disabled_set.unused_rules.is_empty() {
        // A rule that outlived its component would disable it again after a later `add`.
        manifest.edit_disabled_rules(&disabled_set.list_own_unused_rules(manifest)?, &[])?;
        disabled_set = DisabledSet::evaluate(&manifest.manifest, packages);
    }
    Ok(disabled_set)
}

/// Returns a warning for each addition of the shared `edit` that the `personal` manifest disables
/// or replaces.
pub(super) fn warn_about_overridden_additions(
    edit: &ManifestEdit,
    personal: &ManifestFile,
    packages: &Packages<'_>,
) -> Vec<Diagnostic> {
    let mut selectors = match edit {
        ManifestEdit::SetDisabled { selectors, is_disabled: false } => selectors.clone(),
        _ => list_added_selectors(edit),
    };
    let rules = RuleEditor::new(&personal.manifest, packages, &selectors);
    selectors.retain(|selector| rules.is_disabled(selector));
    let to_warning = |selector: &Selector| {
        Diagnostic::warning(format!("your personal manifest disables `{selector}`"))
            .hint(format!("`providerctl enable {selector} --local` installs it for you"))
    };
    let tables = edit.list_edits().into_iter().flat_map(|edit| match edit {
        ManifestEdit::Add { name, .. } => vec![("packages", name)],
        ManifestEdit::AddServers { servers, .. } => {
            servers.keys().map(|name| ("mcp", name)).collect()
        }
        _ => Vec::new(),
    });
    let replaced_tables = tables.filter(|(section, name)| personal.replaces_table(section, name));
    let replacements = replaced_tables.map(|(section, name)| {
        Diagnostic::warning(format!("your personal manifest replaces `[{section}.{name}]`"))
            .hint(format!("`providerctl remove {name} --local` installs the team's version"))
    });
    selectors.iter().map(to_warning).chain(replacements).collect()
}

/// Lists the selectors of the entries and components that `edit` adds, then those of its packages.
fn list_added_selectors(edit: &ManifestEdit) -> Vec<Selector> {
    let reselected_selectors = edit.list_edits().into_iter().flat_map(|edit| match edit {
        ManifestEdit::Reselect { selectors, .. } => &selectors[..],
        _ => &[],
    });
    let packages = (edit.list_additions().into_iter())
        .map(|(name, _)| Selector { qualifier: Some(Qualifier::Package), name: name.clone() });
    reselected_selectors.filter_map(|text| text.parse().ok()).chain(packages).collect()
}

/// Edits `disabled` in the highest layer of `manifest` so that `edit` takes effect.
fn edit_rules(
    manifest: &mut ManifestFile,
    packages: &Packages<'_>,
    edit: &ManifestEdit,
) -> Result<()> {
    let rule_count = manifest.manifest.disabled.len();
    let (selectors, requested_state) = match edit {
        ManifestEdit::SetDisabled { selectors, is_disabled } => {
            (selectors.clone(), Some(*is_disabled))
        }
        _ if rule_count == 0 => return Ok(()),
        _ => (list_added_selectors(edit), None),
    };
    let inherited_count = rule_count - manifest.parse_own_layer()?.disabled.len();
    let mut editor = RuleEditor::new(&manifest.manifest, packages, &selectors);
    for selector in selectors {
        // An addition enables only what is disabled.
        if requested_state.is_some() || editor.is_disabled(&selector) {
            let is_disabled = requested_state == Some(true);
            editor.set_rule(DisabledRule { selector, is_disabled }, inherited_count)?;
        }
    }
    let RuleChanges { removed_rules, added_rules } = editor.into_changes();
    manifest.edit_disabled_rules(&removed_rules, &added_rules)
}
