//! Defines `providerctl.lock`: the resolved sources, and the digests of all outputs.

mod conflict;
mod dependencies;
mod merge;
mod parse;
mod render;
mod servers;

use std::collections::{BTreeMap, BTreeSet};

use diagnostics::{Error, Result};
use package::{Blob, DependencyTree, Name, Pin, PublicKey};
use protocol::{Digest, RelPath};
use serde::{Deserialize, Serialize};

pub use self::{
    conflict::{LockfileConflict, Side},
    dependencies::{DependencyEdges, list_dependents},
};
use crate::{
    manifest::PackageSpec,
    output::{ComponentId, OutputKey},
    toml_file::MAX_FILE_BYTES,
};

pub(crate) const LOCKFILE_NAME: &str = "providerctl.lock";
const VERSION: u32 = 1;

/// Token limit for 50,000 skills of ten files, at about 25 tokens per skill and two per file.
const MAX_TOKENS: usize = 3_000_000;

/// The content of `providerctl.lock`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Lockfile {
    /// The resolved packages, by name.
    pub packages: BTreeMap<Name, LockedPackage>,
    /// The pinned packages of each locked server.
    pub servers: BTreeMap<Name, DependencyTree>,
    /// The outputs of each component.
    pub components: BTreeMap<ComponentId, Vec<LockedOutput>>,
    /// The direct dependencies of each package that declares any.
    pub dependencies: DependencyEdges,
    /// The merged `disabled` of the manifest, with which the outputs were computed.
    pub disabled: Vec<String>,
    /// The manifest of each base among `packages`, so that a status check needs no fetch.
    pub base_manifests: BTreeMap<Name, String>,
    /// The digest of the patches of each base that has any, by base and by patched package.
    pub base_patches: BTreeMap<Name, BTreeMap<Name, Digest>>,
    /// The packages with components in this personal lockfile and a record in the committed
    /// lockfile.
    pub inherited: BTreeSet<Name>,
}

/// The resolved source of one package.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LockedPackage {
    /// Source as written in the manifest. The pins are valid only while it is unchanged.
    pub source: String,
    /// Digest of the manifest settings that determine this package's outputs.
    pub request: Digest,
    /// The version that the package declares.
    pub version: Option<String>,
    /// The key that signed the package.
    pub signer: Option<PublicKey>,
    /// The revision and digest of each git or npm source.
    pub pins: Vec<Pin>,
}

/// One output of a component.
#[derive(Debug, Clone, PartialEq)]
pub struct LockedOutput {
    /// The harness, or `agents`, whose target contains the output.
    pub writer: Name,
    /// The location of the output in that target.
    pub key: OutputKey,
    /// The digest of the whole output.
    pub digest: Digest,
    /// The files of a directory, sorted.
    pub files: Vec<RelPath>,
    /// `true` if the output existed before the package, so that removal keeps it in every clone.
    pub adopted: bool,
}

/// The ledger's summary of the matching lockfile, which avoids parsing an unchanged lockfile.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LockfileSummary {
    /// The digest of the file.
    pub file_digest: Option<Digest>,
    /// The digest of the file as providerctl would render it.
    pub rendered_digest: Option<Digest>,
    /// The resolved packages, by name.
    pub packages: BTreeMap<Name, LockedPackage>,
    /// The writer and key of each adopted output.
    pub adopted: BTreeSet<(Name, OutputKey)>,
    /// `true` if the ledger records every output in the lockfile.
    pub complete: bool,
}

/// Fails if the rendered `lockfile` exceeds the limits that later commands read it with.
pub fn check_size(lockfile: &Blob) -> Result<()> {
    let has_too_many_tokens = || {
        let text = lockfile.read().unwrap_or_default();
        entry::check_toml_tokens(&String::from_utf8_lossy(&text), MAX_TOKENS).is_err()
    };
    if lockfile.len > MAX_FILE_BYTES || (lockfile.len > MAX_TOKENS as u64 && has_too_many_tokens())
    {
        let max_mib = MAX_FILE_BYTES >> 20;
        let message = format!("the lockfile would be over {max_mib} MiB or {MAX_TOKENS} tokens");
        return Err(Error::new_invalid(message).hint("select fewer components with `only`"));
    }
    Ok(())
}

impl LockedOutput {
    /// Returns the name of each entry: the files of a directory, or a single `None`.
    pub fn iter_entry_names(&self) -> impl Iterator<Item = Option<&RelPath>> {
        self.files.iter().map(Some).chain(self.files.is_empty().then_some(None))
    }
}

impl LockedPackage {
    /// Returns the pins, or an empty slice if `spec` names another source.
    pub fn get_pins(&self, spec: &PackageSpec) -> &[Pin] {
        if self.source == spec.format_source() { &self.pins } else { &[] }
    }
}

#[cfg(test)]
mod tests {
    use package::Kind;
    use protocol::delta::Slot;

    use super::*;
    use crate::toml_file::TomlFile;

    type TestResult<T = ()> = Result<T, Box<dyn std::error::Error>>;

    fn build_output(writer: &str, slot: Option<Slot>, files: &[&str]) -> TestResult<LockedOutput> {
        Ok(LockedOutput {
            writer: writer.parse()?,
            key: OutputKey { path: "a \"quoted\": päth".parse()?, slot },
            digest: Digest::of("content"),
            files: files.iter().map(|file| file.parse()).collect::<Result<_, _>>()?,
            adopted: false,
        })
    }

    #[test]
    fn every_output_form_round_trips() -> TestResult {
        let keys = vec!["mcp.servers".to_owned(), "line\nbreak".to_owned()];
        let item = Slot::Item { list: keys.clone(), value: Digest::of("content") };
        let file = build_output("codex", None, &[])?;
        let cases = [
            ("no output", vec![]),
            ("file", vec![file.clone()]),
            ("directory", vec![build_output("agents", None, &["SKILL.md", "bin/run"])?]),
            ("key", vec![build_output("codex", Some(Slot::Key(keys)), &[])?]),
            ("item", vec![build_output("codex", Some(item), &[])?]),
            ("region", vec![build_output("codex", Some(Slot::Region("notes".into())), &[])?]),
            ("one group", vec![file.clone(), build_output("gemini", None, &[])?]),
            (
                "two groups",
                vec![LockedOutput { adopted: true, ..file }, build_output("pi", None, &[])?],
            ),
        ];
        let source = "https://example.com/kit.git".to_owned();
        let pin = Pin {
            source: source.clone(),
            resolved: "0".repeat(40),
            digest: Digest::of("tree"),
            paths: vec!["skills".into()],
            tag: Some("v1.0.0".into()),
        };
        let package = LockedPackage {
            source,
            request: Digest::of("request"),
            version: Some("1.0 \"beta\"".into()),
            signer: None,
            pins: vec![pin],
        };
        for (case, outputs) in cases {
            let mut expected = Lockfile::default();
            for name in ["empty", "kit"] {
                expected.packages.insert(name.parse()?, package.clone());
            }
            for package in [None, Some("kit".parse()?)] {
                let id = ComponentId { package, kind: Kind::Mcp, name: "docs".parse()? };
                expected.components.insert(id, outputs.clone());
            }
            let mut file = TomlFile::new(LOCKFILE_NAME, String::new());
            expected.write(&mut file.text)?;
            assert_eq!(Lockfile::parse(&file)?, expected, "{case}");
        }
        Ok(())
    }
}
