//! Describes a plan for review by the user.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use diagnostics::Diagnostic;
use package::{Kind, Name, Permissions};
use protocol::{Digest, delta::Slot};
use serde::{Deserialize, Serialize};
use workspace::ComponentId;

use super::{Effect, PatchReport, SignatureStatus, TokenChange, delegation::Delegation};
use crate::state::transaction::{ChangeCounts, HostFile};

/// The description of a plan.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Every package, changed or not, after the manifest's own servers.
    pub packages: Vec<PackageReport>,
    /// Entries that match neither the desired nor the last applied state.
    pub conflicts: Vec<Conflict>,
    /// Features that a harness does not support.
    pub losses: Vec<Loss>,
    /// Diagnostics about repaired input, warnings and omitted components.
    pub remarks: Vec<Diagnostic>,
    /// The operations delegated to third-party providers.
    pub delegations: Vec<Delegation>,
    /// The patches that change.
    pub patches: Vec<PatchReport>,
    /// The host files that change.
    #[serde(rename = "documents")]
    pub host_files: Vec<HostFile>,
    /// `true` if an earlier apply was interrupted and has not been recovered.
    pub interrupted: bool,
    /// The harnesses whose estimated context changes.
    pub tokens: Vec<TokenChange>,
    /// The number of changed components.
    pub summary: ChangeCounts,
}

/// One package in a [`Report`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PackageReport {
    /// Package name, or `None` for the manifest's own servers.
    pub name: Option<Name>,
    /// The source in the manifest, or `None` if the package was removed from it.
    pub source: Option<String>,
    /// The version and commit, if available.
    pub version: Option<String>,
    /// The locked version, if it differs.
    pub previous_version: Option<String>,
    /// The signature status, if the package was loaded.
    pub signature: Option<SignatureStatus>,
    /// The required permissions.
    pub permissions: Permissions,
    /// The permissions that this plan adds to the package's `allow` list.
    pub granted: Permissions,
    /// The number of components.
    #[serde(rename = "components")]
    pub component_count: usize,
    /// The components that have a patch, as `KIND:NAME`.
    pub patched: Vec<String>,
    /// `true` if the source is not cached and the lockfile does not match the manifest's request.
    pub unresolved: bool,
    /// The packages that depend on this package.
    #[serde(skip)]
    pub required_by: Vec<Name>,
    /// The selectors of the unselected skills that the package's components refer to.
    #[serde(skip)]
    pub referenced_skills: BTreeSet<String>,
    /// `true` for a base that the lockfile does not pin yet.
    #[serde(skip)]
    pub is_new_base: bool,
    /// The source of the base that defines each server, among the servers without a package.
    #[serde(skip)]
    pub server_bases: BTreeMap<Name, String>,
    /// The component changes.
    pub changes: Vec<Change>,
}

/// A change to one component in one or more harnesses.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// The kind of change.
    pub action: Action,
    /// The component's kind.
    pub kind: Kind,
    /// The component's name.
    pub name: Name,
    /// The harnesses that read the changed outputs.
    pub harnesses: BTreeSet<Name>,
    /// The affected files and directories.
    pub paths: BTreeSet<PathBuf>,
    /// The effects that need approval.
    pub effects: Vec<Effect>,
    /// `true` if the change rewrites an applied entry that is missing from its shared file.
    #[serde(skip)]
    pub restores_entry: bool,
}

/// The kind of change to a component.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Installs a new component.
    Add,
    /// Changes the content of an installed component.
    Update,
    /// Rewrites an installed component that is missing or has a torn write.
    Restore,
    /// Tracks an existing identical component, which a later removal does not delete.
    Adopt,
    /// Approves the effects of an installed component for this user.
    Approve,
    /// Deletes the component.
    Remove,
    /// Stops managing an adopted component, and keeps its files.
    Release,
}

/// An entry that matches neither the desired nor the last applied state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Conflict {
    /// The component that writes the entry, or `None` for the manifest or the lockfile.
    pub owner: Option<ComponentId>,
    /// Path of the file.
    pub path: PathBuf,
    /// Label of the entry, or `None` for the whole file.
    pub entry: Option<String>,
    /// The cause of the conflict.
    pub cause: ConflictCause,
    /// Digest of the actual content. The content may be a secret, so it is never shown.
    pub actual: Option<Digest>,
    /// The resolution that the plan uses.
    pub resolution: OnConflict,
    /// `true` if `patch` can save an edit of the entry, provided that its owner is in a package.
    #[serde(skip)]
    pub is_patchable: bool,
}

/// The cause of a [`Conflict`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConflictCause {
    /// The entry was not written by providerctl.
    #[serde(rename = "foreign")]
    Unmanaged,
    /// The entry changed after providerctl wrote it.
    Edited,
    /// A directory exists instead of a file, or the reverse. The path has no backup, so it is never
    /// overwritten.
    #[serde(rename = "obstacle")]
    TypeMismatch,
}

/// The resolution strategy for a [`Conflict`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnConflict {
    /// Fails without changing any file.
    #[default]
    Fail,
    /// Keeps the conflicting entry, and applies the other changes.
    Keep,
    /// Backs up the entry for `undo`, then replaces it.
    Overwrite,
}

/// A feature of a component that a harness does not support.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    /// The component.
    pub owner: ComponentId,
    /// The affected harness, the consequence and the reason.
    pub note: harness::Note,
}

impl Report {
    /// Returns the changes of all packages.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.packages.iter().flat_map(|package| &package.changes)
    }

    /// Returns `true` if the workspace differs from its manifest. Per-user approvals are ignored.
    pub fn has_differences(&self) -> bool {
        self.interrupted
            || !self.conflicts.is_empty()
            || !self.delegations.is_empty()
            || self.host_files.iter().any(|file| *file != HostFile::Approvals)
            || self.packages.iter().any(|package| package.unresolved)
            || self
                .changes()
                .any(|change| !matches!(change.action, Action::Approve | Action::Release))
    }

    /// Returns `true` if any change needs the user's approval.
    pub fn needs_approval(&self) -> bool {
        self.changes().any(|change| !change.effects.is_empty())
    }

    /// Returns only the changes that new versions cause, without local edits and missing outputs.
    pub fn to_upstream_changes(&self, is_updated: impl Fn(&PackageReport) -> bool) -> Self {
        let mut report = Self { packages: self.packages.clone(), ..Self::default() };
        let mut changes = ChangeSet::default();
        for package in &mut report.packages {
            let planned_changes = std::mem::take(&mut package.changes);
            if !is_updated(package) {
                package.previous_version = None;
                continue;
            }
            (report.host_files, report.remarks) = (vec![HostFile::Lock], self.remarks.clone());
            let losses = self.losses.iter().filter(|loss| loss.owner.package == package.name);
            report.losses.extend(losses.cloned());
            for change in
                planned_changes.into_iter().filter(|change| change.action != Action::Restore)
            {
                let (package, name) = (package.name.clone(), change.name.clone());
                let owner = ComponentId { package, kind: change.kind, name };
                changes.0.insert((owner, change.action), change);
            }
        }
        report.add_changes(changes);
        report
    }

    /// Returns a hint with the `patch` command that saves the conflicting edits, if there is one.
    pub fn format_patch_hint(&self, scope: harness::Scope) -> Option<String> {
        const MAX_LISTED_NAMES: usize = 8;
        let edit_conflicts = self.conflicts.iter().filter(|conflict| {
            conflict.is_patchable
                && conflict.cause == ConflictCause::Edited
                && conflict.resolution != OnConflict::Overwrite
        });
        let names: BTreeSet<_> = (edit_conflicts.filter_map(|conflict| conflict.owner.as_ref()))
            .filter(|owner| owner.package.is_some())
            .map(|owner| owner.name.as_str())
            .collect();
        let flag = scope.get_flag();
        let arguments = Vec::from_iter(names.into_iter().take(MAX_LISTED_NAMES)).join(" ");
        (!arguments.is_empty()).then(|| {
            format!("`providerctl patch {arguments}{flag}` saves your edit for every harness and later version")
        })
    }

    /// Adds `changes` to their packages' reports and to the summary.
    pub(super) fn add_changes(&mut self, changes: ChangeSet) {
        let mut last_owner = None;
        for ((owner, _), change) in changes.0 {
            let count = match change.action {
                Action::Add | Action::Adopt => &mut self.summary.add,
                Action::Update | Action::Restore => &mut self.summary.change,
                Action::Remove | Action::Release => &mut self.summary.remove,
                Action::Approve => &mut 0,
            };
            *count += usize::from(last_owner.as_ref() != Some(&owner));
            let existing_index =
                self.packages.iter().position(|package| package.name == owner.package);
            let index = existing_index.unwrap_or_else(|| {
                self.packages.push(PackageReport {
                    name: owner.package.clone(),
                    ..PackageReport::default()
                });
                self.packages.len() - 1
            });
            self.packages[index].changes.push(change);
            last_owner = Some(owner);
        }
        self.packages.sort_by(|a, b| a.name.cmp(&b.name));
    }
}

/// The output changes, merged into one [`Change`] per component and action.
#[derive(Default)]
pub(super) struct ChangeSet(BTreeMap<(ComponentId, Action), Change>);

impl ChangeSet {
    pub(super) fn add(
        &mut self,
        owner: &ComponentId,
        action: Action,
        readers: &[Name],
        path: PathBuf,
    ) {
        let change = self.0.entry((owner.clone(), action)).or_insert_with(|| Change {
            action,
            kind: owner.kind,
            name: owner.name.clone(),
            harnesses: BTreeSet::new(),
            paths: BTreeSet::new(),
            effects: Vec::new(),
            restores_entry: false,
        });
        change.harnesses.extend(readers.iter().cloned());
        change.paths.insert(path);
    }

    /// Reports `member` as installed in the directory of `plugin`, if the plan adds `plugin`.
    pub(super) fn add_plugin_member(&mut self, member: &ComponentId, plugin: &ComponentId) {
        let Some(addition) = self.0.get(&(plugin.clone(), Action::Add)) else { return };
        let readers = Vec::from_iter(addition.harnesses.iter().cloned());
        let Some(path) = addition.paths.last().cloned() else { return };
        // The member moves into the plugin if its separate copy is removed.
        let is_moved = self.0.remove(&(member.clone(), Action::Remove)).is_some_and(|removal| {
            let readers = Vec::from_iter(removal.harnesses);
            (removal.paths.into_iter())
                .for_each(|path| self.add(member, Action::Update, &readers, path));
            true
        });
        let existing_action = self.find_install_change(member).map(|change| change.action);
        let action = if is_moved { Action::Update } else { existing_action.unwrap_or(Action::Add) };
        self.add(member, action, &readers, path);
    }

    /// Reports the change `actual` of `owner`, if there is one, as `reported`.
    pub(super) fn replace_action(&mut self, owner: &ComponentId, actual: Action, reported: Action) {
        if let Some(change) = self.0.remove(&(owner.clone(), actual)) {
            let readers = Vec::from_iter(change.harnesses);
            change.paths.into_iter().for_each(|path| self.add(owner, reported, &readers, path));
        }
    }

    /// Sets [`Change::restores_entry`] on the change for `owner` and `action`.
    pub(super) fn mark_restored_entry(&mut self, owner: &ComponentId, action: Action) {
        self.0.entry((owner.clone(), action)).and_modify(|change| change.restores_entry = true);
    }

    /// Reports a removal plus an addition as one update, as for an edited item or a moved output.
    pub(super) fn merge_into_updates(&mut self) {
        let removal_keys: Vec<_> =
            self.0.keys().filter(|(_, action)| *action == Action::Remove).cloned().collect();
        for removal in removal_keys {
            let addition = (removal.0.clone(), Action::Add);
            // The lockfile has only the writer of an output, which is not a reader if it is shared.
            let is_reader = |name: &&Name| name.as_str() != harness::SHARED;
            let mut removed_readers = self.0[&removal].harnesses.iter().filter(is_reader);
            if (self.0.get(&addition))
                .is_some_and(|added| removed_readers.all(|name| added.harnesses.contains(name)))
            {
                for change in
                    [self.0.remove(&addition), self.0.remove(&removal)].into_iter().flatten()
                {
                    let readers =
                        Vec::from_iter(change.harnesses.iter().filter(is_reader).cloned());
                    change
                        .paths
                        .into_iter()
                        .for_each(|path| self.add(&removal.0, Action::Update, &readers, path));
                }
            }
        }
    }

    /// Iterates over the components whose changes need approval.
    pub(super) fn iter_unapproved_owners(&self) -> impl Iterator<Item = &ComponentId> {
        self.0.iter().filter(|(_, change)| !change.effects.is_empty()).map(|((owner, _), _)| owner)
    }

    /// Returns the first change of `owner` after which the component is installed.
    pub(super) fn find_install_change(&mut self, owner: &ComponentId) -> Option<&mut Change> {
        let range = (owner.clone(), Action::Add)..=(owner.clone(), Action::Approve);
        self.0.range_mut(range).next().map(|(_, change)| change)
    }
}

impl Conflict {
    /// Returns the error diagnostic that describes the conflict.
    pub fn to_diagnostic(&self) -> Diagnostic {
        let subject = self
            .entry
            .as_ref()
            .map_or_else(|| "this path".to_owned(), |entry| format!("`{entry}`"));
        let owner =
            self.owner.as_ref().map_or_else(|| "providerctl".to_owned(), ComponentId::to_string);
        let message = match self.cause {
            ConflictCause::Unmanaged => {
                format!("{subject} is not managed by providerctl and conflicts with {owner}")
            }
            ConflictCause::Edited => format!("{subject} was edited after {owner} wrote it"),
            ConflictCause::TypeMismatch => {
                format!("{subject} has the wrong type for {owner}: move it elsewhere")
            }
        };
        Diagnostic::error(message).in_file(&self.path)
    }
}

/// Formats `slot` for display.
pub(crate) fn format_slot(slot: &Slot) -> String {
    match slot {
        Slot::Key(keys) => keys.join("."),
        Slot::Item { list, .. } => format!("{}[]", list.join(".")),
        Slot::Region(name) => format!("region {name}"),
    }
}
