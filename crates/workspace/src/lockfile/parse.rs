//! Parses the text of a lockfile.

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::Result;
use package::{DependencyTree, Kind, Name, Pin, PublicKey};
use protocol::{Digest, RelPath, delta::Slot};
use serde::Deserialize;

use super::{LockedOutput, LockedPackage, Lockfile, LockfileConflict, MAX_TOKENS, VERSION};
use crate::{
    output::{ComponentId, OutputKey},
    toml_file::TomlFile,
};

type RawComponents = BTreeMap<String, Vec<OutputGroup>>;

#[derive(Deserialize)]
struct RawLockfile {
    version: u32,
    #[serde(default)]
    disabled: Vec<String>,
    #[serde(default)]
    mcp: RawComponents,
    #[serde(default)]
    inherited: BTreeMap<Name, RawComponents>,
    #[serde(default)]
    packages: BTreeMap<Name, RawPackage>,
    #[serde(default)]
    servers: BTreeMap<Name, DependencyTree>,
}

#[derive(Deserialize)]
struct RawPackage {
    source: String,
    request: Digest,
    version: Option<String>,
    signer: Option<PublicKey>,
    #[serde(default)]
    pins: Vec<Pin>,
    dependencies: Option<BTreeMap<Name, String>>,
    manifest: Option<Vec<String>>,
    patches: Option<BTreeMap<Name, Digest>>,
    #[serde(default)]
    components: RawComponents,
}

/// Outputs that differ only in their writer and path.
#[derive(Deserialize)]
struct OutputGroup {
    at: Vec<String>,
    digest: Digest,
    #[serde(default)]
    files: BTreeSet<RelPath>,
    key: Option<Vec<String>>,
    item: Option<Vec<String>>,
    region: Option<[String; 1]>,
    #[serde(default)]
    adopted: bool,
}

impl Lockfile {
    /// Parses `file`, and rejects an unknown version. A merge conflict yields the records of both
    /// sides, and ours where they differ.
    pub fn parse(file: &TomlFile) -> Result<Self> {
        match LockfileConflict::parse(file)? {
            Some(conflict) => Ok(conflict.resolve(&BTreeMap::new())),
            None => Self::parse_text(file),
        }
    }

    pub(super) fn parse_text(file: &TomlFile) -> Result<Self> {
        let raw: RawLockfile = file.parse_with_limit(MAX_TOKENS).map_err(|error| {
            error.hint("restore the lockfile from git, or delete it to resolve every source again")
        })?;
        file.check_version(raw.version, VERSION)?;
        let mut lockfile = Self { disabled: raw.disabled, servers: raw.servers, ..Self::default() };
        lockfile.read_components(None, raw.mcp, file)?;
        for (name, components) in raw.inherited {
            lockfile.read_components(Some(&name), components, file)?;
            lockfile.inherited.insert(name);
        }
        for (name, package) in raw.packages {
            lockfile.read_package(name, package, file)?;
        }
        Ok(lockfile)
    }

    fn read_package(&mut self, name: Name, raw: RawPackage, file: &TomlFile) -> Result<()> {
        self.read_components(Some(&name), raw.components, file)?;
        self.dependencies.extend(raw.dependencies.map(|edges| (name.clone(), edges)));
        self.base_manifests.extend(raw.manifest.map(|lines| (name.clone(), lines.join("\n"))));
        self.base_patches.extend(raw.patches.map(|digests| (name.clone(), digests)));
        let RawPackage { source, request, version, signer, pins, .. } = raw;
        self.packages.insert(name, LockedPackage { source, request, version, signer, pins });
        Ok(())
    }

    fn read_components(
        &mut self,
        package: Option<&Name>,
        lines: RawComponents,
        file: &TomlFile,
    ) -> Result<()> {
        for (key, groups) in lines {
            let create_error = || {
                let table = package
                    .map_or(vec!["mcp"], |name| vec!["packages", name.as_str(), "components"]);
                file.create_diagnostic(
                    &[table, vec![&key]].concat(),
                    format!("`{key}` is not a component with its outputs"),
                )
            };
            let (kind, name): (Kind, Name) = parse_pair(&key).ok_or_else(create_error)?;
            let outputs: Option<Vec<_>> =
                groups.iter().flat_map(OutputGroup::parse_outputs).collect();
            self.components.insert(
                ComponentId { package: package.cloned(), kind, name },
                outputs.ok_or_else(create_error)?,
            );
        }
        Ok(())
    }
}

impl OutputGroup {
    fn parse_outputs(&self) -> impl Iterator<Item = Option<LockedOutput>> {
        let slot = (self.key.clone().map(Slot::Key))
            .or_else(|| self.item.clone().map(|list| Slot::Item { list, value: self.digest }))
            .or_else(|| self.region.clone().map(|[name]| Slot::Region(name)));
        self.at.iter().map(move |location| {
            let (writer, path) = parse_pair(location)?;
            let files = self.files.iter().cloned().collect();
            let key = OutputKey { path, slot: slot.clone() };
            Some(LockedOutput { writer, key, digest: self.digest, files, adopted: self.adopted })
        })
    }
}

fn parse_pair<A: std::str::FromStr, B: std::str::FromStr>(text: &str) -> Option<(A, B)> {
    let (first, second) = text.split_once(':')?;
    Some((first.parse().ok()?, second.parse().ok()?))
}
