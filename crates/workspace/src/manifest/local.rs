//! Merges `providerctl.local.toml`, the personal layer, with the manifest below it.

use std::collections::BTreeSet;

use diagnostics::{Diagnostic, Result, Severity};
use package::Name;

use super::{Layer, Manifest, ManifestFile, layer::merge_layers};
use crate::toml_file::TomlFile;

impl ManifestFile {
    /// Parses the personal manifest `file`, which only [`merge_local_layers`](Self::merge_local_layers) validates.
    pub fn parse_local_manifest(file: TomlFile) -> Result<Self> {
        let manifest = file.normalize_newlines().parse()?;
        Ok(Self { manifest, file, layers: Vec::new(), personal_start_index: Some(0) })
    }

    /// Merges this personal manifest with `shared` and its own `bases`, and validates the result.
    ///
    /// The result has only the packages and servers that a personal layer defines or changes.
    pub fn merge_local_layers(&self, shared: &Self, bases: &[Layer]) -> Result<Self> {
        let mut layers = shared.layers.clone();
        if layers.is_empty() {
            layers.push(Layer::parse(&shared.file)?);
        }
        let personal_start_index = layers.len();
        layers.extend_from_slice(bases);
        Self::from_personal_layers(self.file.clone(), layers, personal_start_index)
    }

    /// Merges `file` with `layers`, in which the personal layers begin at `start_index`.
    pub(super) fn from_personal_layers(
        file: TomlFile,
        mut layers: Vec<Layer>,
        start_index: usize,
    ) -> Result<Self> {
        let own_manifest: Manifest = file.normalize_newlines().parse()?;
        layers.push(Layer::parse(&file)?);
        let mut manifest = merge_layers(&layers)?;
        // The outputs for the shared harnesses are committed, so a personal layer only adds harnesses.
        let shared_harnesses = layers[..start_index].iter().rev().find_map(Layer::get_harnesses);
        let mut harnesses = shared_harnesses.unwrap_or_default();
        manifest.harnesses.retain(|id| !harnesses.contains(id));
        harnesses.append(&mut manifest.harnesses);
        manifest.harnesses = harnesses;
        let is_personal = |section: &str, name: &Name| {
            layers[start_index..]
                .iter()
                .any(|layer| layer.get_value(&[section, name.as_str()]).is_some())
        };
        manifest.packages.retain(|name, _| {
            is_personal("packages", name)
                || layers[start_index..].iter().any(|layer| layer.patches.contains_key(name))
        });
        // A source of secrets changes how any server starts.
        manifest.mcp.retain(|name, _| is_personal("mcp", name) || !own_manifest.secrets.is_empty());
        let mut merged = Self { manifest, file, layers, personal_start_index: Some(start_index) };
        // A pull or a branch switch may remove the table that a personal table changes.
        for (section, name) in merged.list_orphan_tables() {
            match section {
                "packages" => _ = merged.manifest.packages.remove(&name),
                _ => _ = merged.manifest.mcp.remove(&name),
            }
        }
        merged.finish()
    }

    /// Returns a warning for each personal table that is ignored, because the table that it changes
    /// does not exist.
    pub fn list_orphan_warnings(&self) -> Vec<Diagnostic> {
        let to_warning = |(section, name)| Diagnostic {
            severity: Severity::Warning,
            ..self.create_orphan_diagnostic(section, &name)
        };
        self.list_orphan_tables().into_iter().map(to_warning).collect()
    }

    /// Lists the section and the name of each personal table for which no layer names a source.
    fn list_orphan_tables(&self) -> BTreeSet<(&'static str, Name)> {
        let is_base = |name: &Name| self.layers.iter().any(|item| item.base.as_ref() == Some(name));
        let mut tables = BTreeSet::new();
        for layer in self.get_personal_layers() {
            for section in ["packages", "mcp"] {
                let table = layer.get_value(&[section]).and_then(toml::Value::as_table);
                let names =
                    table.into_iter().flat_map(toml::Table::keys).flat_map(|key| Name::new(key));
                let orphans = names.filter(|name| self.is_orphan(section, name) && !is_base(name));
                tables.extend(orphans.map(|name| (section, name)));
            }
        }
        tables
    }

    /// Returns `true` if a personal layer replaces the shared table `name` of `section`.
    pub fn replaces_table(&self, section: &str, name: &Name) -> bool {
        self.get_personal_layers().iter().any(|layer| layer.defines(section, name))
    }

    fn get_personal_layers(&self) -> &[Layer] {
        self.personal_start_index.map_or(&[], |start_index| &self.layers[start_index..])
    }

    /// Adds the packages and servers of `shared` that this personal manifest does not replace.
    pub fn inherit_tables(&mut self, shared: &Manifest) {
        for (name, spec) in &shared.packages {
            self.manifest.packages.entry(name.clone()).or_insert_with(|| spec.clone());
        }
        for (name, spec) in &shared.mcp {
            self.manifest.mcp.entry(name.clone()).or_insert_with(|| spec.clone());
        }
    }

    /// Returns `true` if this is the personal manifest.
    pub fn is_local(&self) -> bool {
        self.personal_start_index.is_some()
    }

    /// Merges the layers below the personal layers, or returns `None` if this manifest is not
    /// personal.
    pub fn merge_shared_layers(&self) -> Result<Option<Manifest>> {
        self.personal_start_index
            .map(|start_index| merge_layers(&self.layers[..start_index]))
            .transpose()
    }

    /// Merges all layers, so that the result also has the tables that a personal manifest inherits.
    pub(crate) fn merge_all_layers(&self) -> Result<Manifest> {
        if self.is_local() { merge_layers(&self.layers) } else { Ok(self.manifest.clone()) }
    }
}
