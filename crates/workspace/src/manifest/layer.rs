//! Merges a manifest with the layers below it, and finds the layer that sets a value.

use std::{collections::BTreeMap, path::Path};

use diagnostics::{Diagnostic, Error, Result};
use package::Name;
use toml::{Table, Value};

use super::{
    InheritedPatches, Manifest, ManifestFile, PackageSpec, inherited_patches::assign_patches,
    is_base_name,
};
use crate::toml_file::TomlFile;

/// The keys that name the source of a package or server. A table that has such a key replaces the
/// table of a lower layer, and any other table overrides only its own keys.
const SOURCE_KEYS: [&str; 7] = ["path", "git", "npm", "pypi", "site", "command", "url"];

/// The item of `only`, `exclude` or `allow` that expands to the list of the lower layers.
pub(super) const INHERITED_ITEMS: &str = "...";

/// One file of a merged manifest.
#[derive(Debug, Clone)]
pub struct Layer {
    /// The name for messages: a file name, or the source of a base.
    pub label: String,
    /// The name of the lockfile's record, if the layer is a base.
    pub base: Option<Name>,
    /// The patches of a base, by package.
    pub patches: BTreeMap<Name, InheritedPatches>,
    pub(super) file: TomlFile,
    pub(super) table: Table,
}

impl Layer {
    /// Parses `file`, and labels it with its file name.
    pub(super) fn parse(file: &TomlFile) -> Result<Self> {
        let label = file.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self {
            label,
            base: None,
            patches: BTreeMap::new(),
            table: file.normalize_newlines().parse()?,
            file: file.clone(),
        })
    }

    pub(crate) fn get_path(&self) -> &Path {
        &self.file.path
    }

    pub(super) fn get_harnesses(&self) -> Option<Vec<Name>> {
        self.table.get("harnesses")?.clone().try_into().ok()
    }

    pub(super) fn get_value(&self, keys: &[&str]) -> Option<&Value> {
        let (first, rest) = keys.split_first()?;
        rest.iter().try_fold(self.table.get(*first)?, |value, key| value.get(key))
    }

    /// Returns `true` if the table `name` of `section` exists and names a source.
    pub(super) fn defines(&self, section: &str, name: &Name) -> bool {
        self.get_value(&[section, name.as_str()]).is_some_and(has_source)
    }
}

fn has_source(table: &Value) -> bool {
    SOURCE_KEYS.iter().any(|key| table.get(key).is_some())
}

/// Merges `layers`, lowest first.
pub(super) fn merge_layers(layers: &[Layer]) -> Result<Manifest> {
    let mut merged_table = Table::new();
    for (key, upper) in layers.iter().flat_map(|layer| layer.table.clone()) {
        match (key.as_str(), merged_table.get_mut(&key), upper) {
            ("disabled" | "stored-secrets", Some(Value::Array(lower)), Value::Array(upper)) => {
                lower.extend(upper)
            }
            ("require-signatures", Some(Value::Boolean(true)), _) => {}
            (_, Some(Value::Table(lower)), Value::Table(upper)) => merge_section(lower, upper),
            (_, _, upper) => _ = merged_table.insert(key, upper),
        }
    }
    let mut manifest: Manifest = (merged_table.try_into())
        .map_err(|cause| Error::new_invalid(format!("cannot merge the manifests: {cause}")))?;
    // A table with the name of a base sets only that base's `signer`.
    for name in layers.iter().filter_map(|layer| layer.base.as_ref()) {
        manifest.packages.remove(name);
    }
    for (name, spec) in &mut manifest.packages {
        spec.inherits_hosts = inherits_hosts(layers, "packages", name);
    }
    for (name, spec) in &mut manifest.mcp {
        spec.inherits_hosts = inherits_hosts(layers, "mcp", name);
    }
    assign_patches(&mut manifest, layers);
    Ok(manifest)
}

/// Returns `true` if the merged table `name` of `section` has `hosts`, and a base sets that key.
fn inherits_hosts(layers: &[Layer], section: &str, name: &Name) -> bool {
    let has_hosts = |layer: &Layer| layer.get_value(&[section, name.as_str(), "hosts"]).is_some();
    let deciding_layer =
        layers.iter().rfind(|layer| has_hosts(layer) || layer.defines(section, name));
    deciding_layer.is_some_and(|layer| has_hosts(layer) && layer.base.is_some())
}

fn merge_section(section: &mut Table, upper_section: Table) {
    for (name, upper) in upper_section {
        match (section.get_mut(&name), has_source(&upper), upper) {
            (Some(Value::Table(lower)), false, Value::Table(upper)) => override_keys(lower, upper),
            (_, _, upper) => _ = section.insert(name, upper),
        }
    }
}

fn override_keys(table: &mut Table, upper_table: Table) {
    let is_marker = |item: &Value| item.as_str() == Some(INHERITED_ITEMS);
    for (key, upper) in upper_table {
        match (key.as_str(), upper) {
            ("only" | "exclude" | "allow", Value::Array(mut items))
                if items.iter().any(is_marker) =>
            {
                items.retain(|item| !is_marker(item));
                match table.get_mut(&key) {
                    Some(Value::Array(lower)) => {
                        items.retain(|item| !lower.contains(item));
                        lower.extend(items);
                    }
                    // A package without `only` already has every component.
                    _ if key == "only" => {}
                    _ => _ = table.insert(key, Value::Array(items)),
                }
            }
            (_, upper) => _ = table.insert(key, upper),
        }
    }
}

impl ManifestFile {
    /// Returns the file of the highest layer that has the longest prefix of the key path `keys`.
    pub fn find_file(&self, keys: &[&str]) -> &TomlFile {
        let find_layer =
            |length| self.layers.iter().rfind(|layer| layer.get_value(&keys[..length]).is_some());
        (1..=keys.len()).rev().find_map(find_layer).map_or(&self.file, |layer| &layer.file)
    }

    /// Returns an error located at the key path `keys`, in the layer that sets it.
    pub fn create_diagnostic(&self, keys: &[&str], message: impl Into<String>) -> Diagnostic {
        self.find_file(keys).create_diagnostic(keys, message)
    }

    /// Iterates over the paths of the layers, if there are several.
    pub fn iter_paths(&self) -> impl Iterator<Item = &Path> {
        self.layers.iter().map(|layer| layer.file.path.as_path())
    }

    /// Returns the layer that defines the table `name` of `section`, if there are several layers.
    pub fn find_origin(&self, section: &str, name: &Name) -> Option<&Layer> {
        self.layers.iter().rfind(|layer| layer.defines(section, name))
    }

    /// Returns the layer of the base that the argument `name` of a command refers to.
    pub fn find_base(&self, name: &Name) -> Option<&Layer> {
        let has_name = |base: &Name| is_base_name(name, base);
        self.layers.iter().find(|layer| layer.base.as_ref().is_some_and(has_name))
    }

    /// Returns the table of the package `name` as the layers below the highest one merge it, unless
    /// the highest layer replaces it.
    pub fn find_inherited_package(&self, name: &Name) -> Result<Option<PackageSpec>> {
        match self.layers.split_last() {
            Some((highest, lower)) if !highest.defines("packages", name) => {
                Ok(merge_layers(lower)?.packages.remove(name))
            }
            _ => Ok(None),
        }
    }

    /// Returns `true` if there are several layers, and none names a source for the table `name` of
    /// `section`.
    pub(super) fn is_orphan(&self, section: &str, name: &Name) -> bool {
        !self.layers.is_empty() && self.find_origin(section, name).is_none()
    }

    /// Returns the error for an [orphan](Self::is_orphan) table.
    pub(super) fn create_orphan_diagnostic(&self, section: &str, name: &Name) -> Diagnostic {
        let message =
            format!("`[{section}.{name}]` names no source, and no lower layer defines it");
        self.create_diagnostic(&[section, name.as_str()], message)
            .hint("delete the table, correct its name, or give it a source")
    }

    /// Maps each key of the table `name` of `section` to the label of the layer that sets it.
    pub fn list_origins(&self, section: &str, name: &Name) -> BTreeMap<String, String> {
        let start = self.layers.iter().rposition(|layer| layer.defines(section, name));
        let mut origins = BTreeMap::new();
        for layer in &self.layers[start.unwrap_or(0)..] {
            let table = layer.get_value(&[section, name.as_str()]).and_then(Value::as_table);
            let keys = table.into_iter().flat_map(Table::keys);
            origins.extend(keys.map(|key| (key.clone(), layer.label.clone())));
        }
        origins
    }

    /// Returns the label of the layer that has the rule at `index` of the merged `disabled`.
    pub fn find_rule_origin(&self, index: usize) -> &str {
        let mut labels = self.layers.iter().flat_map(|layer| {
            let rules = layer.get_value(&["disabled"]).and_then(Value::as_array);
            rules.into_iter().flatten().map(|_| layer.label.as_str())
        });
        labels.nth(index).unwrap_or("the manifest")
    }
}
