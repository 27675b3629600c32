//! Edits a manifest while preserving its comments and formatting.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::{Error, ErrorKind, Result};
use entry::Document;
use package::Name;
use protocol::delta::{ContainerSnapshot, DesiredValue, Edit, Slot, Syntax};
use serde_json::{Map, Value, json};

use crate::{
    manifest::{
        DisabledRule, Layer, Manifest, ManifestFile, PackageSpec, Selector, ServerSpec, locate_rule,
    },
    toml_file::TomlFile,
    workspace::Workspace,
};

/// A change to the manifest, which is written in the same transaction as its effects.
#[derive(Debug, Clone)]
pub enum ManifestEdit {
    /// Adds a package, or adds to the `only`, `exclude` and `allow` of a package with the same name
    /// and source.
    Add {
        /// Name of the package.
        name: Name,
        /// Table of the package.
        spec: Box<PackageSpec>,
        /// The harnesses of the manifest, if it has to be created.
        harnesses: Vec<Name>,
    },
    /// Adds servers. An existing server must have the same definition.
    AddServers {
        /// The table of each server.
        servers: BTreeMap<Name, Map<String, Value>>,
        /// The harnesses of the manifest, if it has to be created.
        harnesses: Vec<Name>,
    },
    /// Enables these harnesses, in addition to those of the manifest.
    AddHarnesses(Vec<Name>),
    /// Reverts the `remove` or `disable` of entries and components that an addition names.
    Reselect {
        /// Name of the package.
        name: Name,
        /// The entries and components, in the syntax of `only`.
        selectors: Vec<String>,
    },
    /// Applies several edits in order, of which the first is an addition.
    Batch(Vec<Self>),
    /// Removes servers that the manifest defines.
    RemoveServers(Vec<Name>),
    /// Removes packages, and servers that the manifest defines.
    Remove {
        /// The packages to remove whole.
        packages: Vec<Name>,
        /// The servers to remove.
        servers: Vec<Name>,
        /// The new `only` and `exclude` of each package that loses only entries or components.
        selections: BTreeMap<Name, (Vec<String>, Vec<String>)>,
        /// The names as they were passed to the command, for the log.
        names: Vec<Name>,
    },
    /// Removes every package, server and base.
    RemoveAll,
    /// Disables or enables packages, entries or components. The planner edits `disabled` once it
    /// has loaded the packages, against which `selectors` are matched.
    SetDisabled {
        /// The packages, entries and components.
        selectors: Vec<Selector>,
        /// `false` to enable them.
        is_disabled: bool,
    },
}

impl ManifestEdit {
    /// Returns `true` if the edit removes packages or servers.
    pub fn is_removal(&self) -> bool {
        matches!(self, Self::Remove { .. } | Self::RemoveServers(_) | Self::RemoveAll)
    }

    /// Lists the edits of a batch, or else this edit.
    pub fn list_edits(&self) -> Vec<&Self> {
        match self {
            Self::Batch(edits) => edits.iter().flat_map(Self::list_edits).collect(),
            _ => vec![self],
        }
    }

    /// Lists the packages that the edit adds or extends.
    pub fn list_additions(&self) -> Vec<(&Name, &PackageSpec)> {
        let additions = self.list_edits().into_iter().filter_map(|edit| match edit {
            Self::Add { name, spec, .. } => Some((name, &**spec)),
            _ => None,
        });
        additions.collect()
    }

    /// Returns the manifest that this edit starts from if `workspace` has no manifest.
    pub fn create_manifest(&self, workspace: &Workspace) -> Option<TomlFile> {
        match self {
            Self::Add { harnesses, .. }
            | Self::AddServers { harnesses, .. }
            | Self::AddHarnesses(harnesses) => Some(render_new_manifest(workspace, harnesses)),
            Self::Batch(edits) => edits.first()?.create_manifest(workspace),
            _ => None,
        }
    }

    /// Returns the manifest that results from applying this edit to the highest layer of `current`.
    pub fn apply(&self, current: &ManifestFile) -> Result<ManifestFile> {
        // Additions of different packages are independent, so they share one parse of the text.
        let is_independent = |a: &&Self, b: &&Self| matches!((a, b), (Self::Add { name: a, .. }, Self::Add { name: b, .. }) if a < b);
        let mut edited_manifest = None;
        for edits in self.list_edits().chunk_by(is_independent) {
            let current = edited_manifest.as_ref().unwrap_or(current);
            let (own_layer, merged_manifest) =
                (current.parse_own_layer()?, current.merge_all_layers()?);
            let mut changes = Vec::new();
            for edit in edits {
                changes.extend(edit.list_changes(current, &own_layer, &merged_manifest)?);
            }
            edited_manifest =
                Some(current.replace_file(apply_changes(current.file.clone(), changes)?)?);
        }
        edited_manifest.map_or_else(|| current.replace_file(current.file.clone()), Ok)
    }

    fn list_changes(
        &self,
        current: &ManifestFile,
        own_layer: &Manifest,
        merged_manifest: &Manifest,
    ) -> Result<Vec<Change>> {
        let is_inherited = |name: &Name| {
            current
                .find_origin("packages", name)
                .is_some_and(|layer| layer.get_path() != current.file.path)
        };
        let mut changes = match self {
            Self::Add { name, spec, .. } => build_add_changes(
                name,
                spec,
                merged_manifest.packages.get(name),
                is_inherited(name),
            )?,
            Self::Reselect { name, selectors } => {
                let existing = merged_manifest.packages.get(name);
                Vec::from_iter(existing.and_then(|spec| {
                    build_exclude_change(name, &spec.exclude, selectors, is_inherited(name))
                }))
            }
            Self::AddServers { servers, .. } => build_server_additions(servers, own_layer)?,
            Self::AddHarnesses(harnesses) => {
                let enabled_harnesses = &current.manifest.harnesses;
                let missing_harnesses: Vec<_> =
                    harnesses.iter().filter(|id| !enabled_harnesses.contains(id)).collect();
                // A personal list extends the lower layer's list; other lists replace it.
                let kept_harnesses =
                    if current.is_local() { &own_layer.harnesses } else { enabled_harnesses };
                let list = json!(Vec::from_iter(
                    kept_harnesses.iter().chain(missing_harnesses.iter().copied())
                ));
                let change = build_change(&["harnesses"], Some(list));
                Vec::from_iter((!missing_harnesses.is_empty()).then_some(change))
            }
            Self::RemoveServers(names) => build_removals("mcp", names, &own_layer.mcp, current)?,
            Self::RemoveAll => {
                let packages =
                    own_layer.packages.keys().map(|name| vec!["packages", name.as_str()]);
                let servers = own_layer.mcp.keys().map(|name| vec!["mcp", name.as_str()]);
                let extends = (!own_layer.extends.is_empty()).then(|| vec!["extends"]);
                let disabled = (!own_layer.disabled.is_empty()).then(|| vec!["disabled"]);
                let key_paths = packages.chain(servers).chain(extends).chain(disabled);
                key_paths.map(|keys| build_change(&keys, None)).collect()
            }
            Self::Remove { packages, servers, selections, .. } => {
                let mut changes =
                    build_removals("packages", packages, &own_layer.packages, current)?;
                changes.extend(build_removals("mcp", servers, &own_layer.mcp, current)?);
                for (name, (only, exclude)) in selections {
                    if !is_inherited(name) {
                        check_ownership("packages", name, &own_layer.packages, current)?;
                    }
                    for (key, list) in [("only", only), ("exclude", exclude)] {
                        if !list.is_empty() {
                            changes.push(build_change(
                                &["packages", name.as_str(), key],
                                Some(json!(list)),
                            ));
                        }
                    }
                }
                changes
            }
            Self::Batch(_) | Self::SetDisabled { .. } => Vec::new(),
        };
        current.abbreviate_inherited_lists(&mut changes)?;
        Ok(changes)
    }
}

impl ManifestFile {
    /// Returns this personal manifest with the harnesses that the additions of `edit` are limited to.
    pub fn enable_harnesses(&self, edit: &ManifestEdit) -> Result<Self> {
        let harnesses: Vec<Name> = match edit {
            ManifestEdit::AddServers { servers, .. } => (servers.values())
                .filter_map(|table| serde_json::from_value(table.get("harnesses")?.clone()).ok())
                .next()
                .unwrap_or_default(),
            _ => (edit.list_additions().first().and_then(|(_, spec)| spec.harnesses.clone()))
                .unwrap_or_default(),
        };
        ManifestEdit::AddHarnesses(harnesses).apply(self)
    }

    /// Removes the rules `removed` from the highest layer, and appends `added` to it.
    pub fn edit_disabled_rules(
        &mut self,
        removed: &[DisabledRule],
        added: &[DisabledRule],
    ) -> Result<()> {
        if removed.is_empty() && added.is_empty() {
            return Ok(());
        }
        // Only the rules that move to the end are removed first, because an emptied list would lose
        // its position in the file.
        let added_rules = BTreeSet::from_iter(added.iter().map(ToString::to_string));
        let (moved_rules, deleted_rules) =
            removed.iter().map(ToString::to_string).partition(|rule| added_rules.contains(rule));
        let additions = added.iter().map(|rule| (locate_rule(&json!(rule)), Some(json!(rule))));
        let file = apply_edits(remove_rules(self.file.clone(), moved_rules)?, additions)?;
        self.replace_resolved_file(remove_rules(file, deleted_rules)?)
    }

    /// Appends `names` to `stored-secrets` in the highest layer.
    pub fn add_stored_secrets(&mut self, names: &[String]) -> Result<()> {
        let names = [&self.parse_own_layer()?.stored_secrets[..], names].concat();
        let change = build_change(&["stored-secrets"], Some(json!(names)));
        self.replace_resolved_file(apply_changes(self.file.clone(), vec![change])?)
    }

    /// Replaces the highest layer with `file`, and keeps the tables that resolving may have added.
    fn replace_resolved_file(&mut self, file: TomlFile) -> Result<()> {
        let mut edited_manifest = self.replace_file(file)?;
        std::mem::swap(&mut edited_manifest.manifest.packages, &mut self.manifest.packages);
        std::mem::swap(&mut edited_manifest.manifest.mcp, &mut self.manifest.mcp);
        *self = edited_manifest;
        Ok(())
    }
}

/// A key path with its new value, or with `None` to remove the key.
type Change = (Vec<String>, Option<Value>);

fn build_change(keys: &[&str], value: Option<Value>) -> Change {
    (keys.iter().map(ToString::to_string).collect(), value)
}

/// Builds the changes that remove `names` from `tables`, the highest layer's tables of `section`.
fn build_removals<T>(
    section: &str,
    names: &[Name],
    tables: &BTreeMap<Name, T>,
    manifest: &ManifestFile,
) -> Result<Vec<Change>> {
    let build_removal = |name: &Name| {
        check_ownership(section, name, tables, manifest)?;
        Ok(build_change(&[section, name.as_str()], None))
    };
    BTreeSet::from_iter(names).into_iter().map(build_removal).collect()
}

/// Fails unless `name` is among `tables`, the highest layer's tables of `section`.
fn check_ownership<T>(
    section: &str,
    name: &Name,
    tables: &BTreeMap<Name, T>,
    manifest: &ManifestFile,
) -> Result<()> {
    Err(match manifest.find_origin(section, name) {
        _ if tables.contains_key(name) => return Ok(()),
        Some(Layer { label, .. }) => {
            let message =
                format!("`{name}` is defined in `{label}`, which this command does not edit");
            let flag = if manifest.is_local() { " --local" } else { "" };
            Error::new(ErrorKind::Refused, message).hint(format!(
                "`providerctl disable {name}{flag}` uninstalls it; it also takes a component's name"
            ))
        }
        None if section == "mcp" => {
            Error::new(ErrorKind::NotFound, format!("the manifest defines no server `{name}`"))
                .with_suggestion(name.as_str(), tables.keys())
                .hint(format!("for a package's server, run `providerctl remove mcp:{name}`"))
        }
        None => manifest.create_no_package_error(name),
    })
}

/// Builds the changes that add `spec` as `name`, or merge it into the `existing` table.
fn build_add_changes(
    name: &Name,
    spec: &PackageSpec,
    existing: Option<&PackageSpec>,
    is_inherited: bool,
) -> Result<Vec<Change>> {
    let Some(existing) = existing else {
        let table = collect_non_default_keys(spec).into();
        return Ok(vec![build_change(&["packages", name.as_str()], Some(table))]);
    };
    let get_location = |spec: &PackageSpec| {
        let PackageSpec { path, git, npm, site, subdir, .. } = spec.clone();
        (path, git, npm.is_some(), site, subdir)
    };
    if get_location(existing) != get_location(spec) {
        let message = format!(
            "the manifest already has a package `{name}`, from `{}`",
            existing.format_source()
        );
        return Err(Error::new(ErrorKind::Conflict, message)
            .hint("give the new package another name with `--name`"));
    }
    let mut merged_spec = spec.clone();
    merged_spec.allow.extend(&existing.allow);
    merged_spec.only.retain(|selector| !existing.only.contains(selector));
    merged_spec.only.splice(..0, existing.only.iter().cloned());
    merged_spec.exclude.retain(|selector| !existing.exclude.contains(selector));
    merged_spec.exclude.splice(..0, existing.exclude.iter().cloned());
    let (mut existing_keys, mut keys) =
        (collect_non_default_keys(existing), collect_non_default_keys(&merged_spec));
    keys.retain(|key, value| existing_keys.get(key) != Some(value));
    // A table that names a source replaces the inherited table, so it must repeat the other keys.
    if is_inherited && keys.contains_key("npm") {
        existing_keys.extend(keys);
        keys = existing_keys;
    }
    let to_change =
        |(key, value): (String, _)| build_change(&["packages", name.as_str(), &key], Some(value));
    Ok(keys.into_iter().map(to_change).collect())
}

/// Builds the change that removes `selectors` from the list `exclude` of the package `name`.
fn build_exclude_change<'a>(
    name: &Name,
    exclude: &'a [String],
    selectors: &'a [String],
    is_inherited: bool,
) -> Option<Change> {
    let strip_qualifier = |text: &'a str| text.rsplit(':').next().unwrap_or(text);
    let is_selected = |excluded: &'a str| {
        selectors.iter().any(|selector| {
            [excluded, strip_qualifier(excluded)].contains(&selector.as_str())
                || strip_qualifier(selector) == excluded
        })
    };
    let kept_selectors: Vec<_> = exclude.iter().filter(|excluded| !is_selected(excluded)).collect();
    // Only an empty list overrides an inherited list.
    let value = (is_inherited || !kept_selectors.is_empty()).then(|| json!(kept_selectors));
    (kept_selectors.len() < exclude.len())
        .then(|| build_change(&["packages", name.as_str(), "exclude"], value))
}

fn build_server_additions(
    servers: &BTreeMap<Name, Map<String, Value>>,
    manifest: &Manifest,
) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for (name, table) in servers {
        let table = Value::from(table.clone());
        let Some(existing) = manifest.mcp.get(name) else {
            changes.push(build_change(&["mcp", name.as_str()], Some(table)));
            continue;
        };
        let mut added_spec = serde_json::from_value::<ServerSpec>(table).unwrap_or_default();
        // A filter that lists every harness is equivalent to no filter.
        added_spec
            .harnesses
            .take_if(|ids| existing.harnesses.is_none() && *ids == manifest.harnesses);
        if json!(added_spec) != json!(existing) {
            let message = format!("the manifest already has a different server `{name}`");
            return Err(Error::new(ErrorKind::Conflict, message)
                .hint(format!("choose another name, or run `providerctl mcp remove {name}`")));
        }
    }
    Ok(changes)
}

/// Returns the keys of `spec` that differ from their defaults.
fn collect_non_default_keys(spec: &PackageSpec) -> Map<String, Value> {
    let defaults = json!(PackageSpec::default());
    let mut keys = serde_json::to_value(spec)
        .ok()
        .and_then(|value| value.as_object().cloned())
        .unwrap_or_default();
    keys.retain(|key, value| defaults[key] != *value);
    keys
}

/// Removes one occurrence of each item of `rules` from the list `disabled` of `file`.
fn remove_rules(mut file: TomlFile, mut rules: Vec<String>) -> Result<TomlFile> {
    // One pass removes only one occurrence of a duplicate rule.
    while !rules.is_empty() {
        let mut unique_rules = BTreeSet::new();
        rules.retain(|rule| !unique_rules.insert(rule.clone()));
        file =
            apply_edits(file, unique_rules.iter().map(|rule| (locate_rule(&json!(rule)), None)))?;
    }
    Ok(file)
}

fn apply_changes(file: TomlFile, changes: Vec<Change>) -> Result<TomlFile> {
    apply_edits(file, changes.into_iter().map(|(keys, value)| (Ok(Slot::Key(keys)), value)))
}

/// Sets each slot of `file` to its value, or removes the slot if the value is `None`.
fn apply_edits(
    file: TomlFile,
    changes: impl IntoIterator<Item = (Result<Slot, entry::Error>, Option<Value>)>,
) -> Result<TomlFile> {
    let edit_document = || {
        let document = Document::parse(Syntax::Toml, Some(file.text.as_bytes()))?;
        let edits = changes.into_iter().map(|(slot, value)| {
            let slot = slot?;
            let desired = value
                .map_or(DesiredValue::Absent(ContainerSnapshot::default()), |value| {
                    DesiredValue::Value(value.to_string())
                });
            Ok(Edit { prior: document.get_digest(&slot)?, slot, desired })
        });
        document.apply_edits(&edits.collect::<Result<Vec<_>, entry::Error>>()?)
    };
    let bytes = edit_document()
        .map_err(|cause| crate::toml_file::create_parse_error(&file.path, &cause))?
        .bytes;
    Ok(TomlFile::new(file.path, String::from_utf8_lossy(&bytes).into_owned()))
}

/// Returns a manifest for `workspace` that has only `harnesses`.
pub fn render_new_manifest(workspace: &Workspace, harnesses: &[Name]) -> TomlFile {
    let unused_ids = harness::BUILTIN_IDS
        .iter()
        .filter(|id| !harnesses.iter().any(|name| name.as_str() == **id));
    let other_ids: Vec<_> = unused_ids.copied().collect();
    let comment = if other_ids.is_empty() {
        String::new()
    } else {
        format!("# also: {}\n", other_ids.join(", "))
    };
    let names: Vec<_> = harnesses.iter().map(|name| format!("\"{name}\"")).collect();
    TomlFile::new(
        workspace.manifest_path(),
        format!("{comment}harnesses = [{}]\n", names.join(", ")),
    )
}
