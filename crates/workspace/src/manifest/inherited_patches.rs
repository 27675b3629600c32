//! Assigns the patches of each base to the packages of a merged manifest.

use std::collections::BTreeMap;

use package::{
    BasePatch, Kind, Name,
    patch::{ComponentKey, PatchFile, PatchFiles},
};
use protocol::Digest;

use super::{Layer, Manifest, PackageSpec};

/// The patches that one base has for one package.
#[derive(Debug, Clone, PartialEq)]
pub struct InheritedPatches {
    /// The digest of the patches, which the lockfile records.
    pub digest: Digest,
    /// The patches, or `None` if a status check knows the base only from the lockfile.
    pub files: Option<PatchFiles>,
}

impl InheritedPatches {
    /// Groups the `patches` of a base by their package.
    pub fn group_by_package(patches: &[BasePatch]) -> BTreeMap<Name, Self> {
        let mut packages = BTreeMap::<_, PatchFiles>::new();
        for BasePatch { package, component, path, text } in patches {
            let file = PatchFile { path: path.clone(), text: text.as_str().into() };
            packages.entry(package.clone()).or_default().insert(component.clone(), file);
        }
        let to_patches = |(package, files): (Name, PatchFiles)| {
            let digests = files.iter().map(|(key, file)| file.compute_digest(key).to_string());
            let digest = Digest::of(digests.collect::<String>());
            (package, Self { digest, files: Some(files) })
        };
        packages.into_iter().map(to_patches).collect()
    }
}

/// Adds the patches of `layers` to `manifest`, which is their merged form. A table that names a
/// source replaces the patches of the lower layers, as it replaces their keys.
pub(super) fn assign_patches(manifest: &mut Manifest, layers: &[Layer]) {
    for (index, layer) in layers.iter().enumerate() {
        let (lower_layers, higher_layers) = layers.split_at(index + 1);
        for (name, patches) in &layer.patches {
            if higher_layers.iter().any(|higher| higher.defines("packages", name)) {
                continue;
            }
            let Some(spec) = manifest.packages.get_mut(name) else {
                manifest.dependency_patches.entry(name.clone()).or_default().push(patches.clone());
                continue;
            };
            let base_spec =
                PackageSpec { rename: find_rename(lower_layers, name), ..Default::default() };
            let files = patches.files.clone().map(|files| {
                files
                    .into_iter()
                    .map(|(key, file)| (convert_key(key, &base_spec, spec), file))
                    .collect()
            });
            spec.inherited_patches.push(InheritedPatches { digest: patches.digest, files });
        }
    }
}

/// Returns the `rename` of the package `name` as `layers` merge it.
fn find_rename(layers: &[Layer], name: &Name) -> BTreeMap<String, Name> {
    let keys = ["packages", name.as_str(), "rename"];
    let deciding_layer = layers
        .iter()
        .rfind(|layer| layer.get_value(&keys).is_some() || layer.defines("packages", name));
    let rename = deciding_layer.and_then(|layer| layer.get_value(&keys)?.clone().try_into().ok());
    rename.unwrap_or_default()
}

/// Converts the `key` that a component has under `base_spec` to the key that it has under `spec`.
fn convert_key(key: ComponentKey, base_spec: &PackageSpec, spec: &PackageSpec) -> ComponentKey {
    if base_spec.rename == spec.rename {
        return key;
    }
    let (kind, original_name) = (key.0, base_spec.find_original_name(&key.1));
    let is_container = matches!(kind, Kind::Plugin | Kind::Root);
    let new_name = (spec.rename.get(&format!("{kind}:{original_name}")))
        .or_else(|| spec.rename.get(original_name).filter(|_| !is_container));
    let name = new_name.cloned().or_else(|| Name::new(original_name).ok());
    (kind, name.unwrap_or(key.1))
}
