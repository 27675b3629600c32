//! Reads a lockfile that has merge conflict markers, and resolves it.

use std::collections::BTreeMap;

use diagnostics::Result;
use package::{Name, split_conflict_sides};
use serde::{Deserialize, Serialize};

use super::{LockedPackage, Lockfile};
use crate::toml_file::TomlFile;

/// One side of a merge conflict, as git names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// The side after `<<<<<<<`.
    Ours,
    /// The side before `>>>>>>>`.
    Theirs,
}

/// The two lockfiles in a file with conflict markers.
#[derive(Debug)]
pub struct LockfileConflict {
    /// The file with our side of each conflict.
    pub ours: Lockfile,
    /// The file with their side of each conflict.
    pub theirs: Lockfile,
}

impl LockfileConflict {
    /// Parses both sides of `file`. Returns `None` if it has no complete conflict.
    pub fn parse(file: &TomlFile) -> Result<Option<Self>> {
        let Some([ours, theirs]) = split_conflict_sides(&file.text) else { return Ok(None) };
        let parse_side = |text| Lockfile::parse_text(&TomlFile::new(&file.path, text));
        Ok(Some(Self { ours: parse_side(ours)?, theirs: parse_side(theirs)? }))
    }

    /// Returns the records of both sides. A package that both have is taken from its side in
    /// `choices`, or else from ours, and is extended with the pins of any source that only the
    /// other side has.
    pub fn resolve(&self, choices: &BTreeMap<Name, Side>) -> Lockfile {
        let is_theirs = |name: &Name| choices.get(name) == Some(&Side::Theirs);
        let (mut merged_lockfile, mut preferred_lockfile) = (self.ours.clone(), self.ours.clone());
        preferred_lockfile.remove_records(is_theirs);
        for side in [&self.theirs, &preferred_lockfile] {
            merged_lockfile.merge(&Lockfile::default(), side);
        }
        for (name, package) in &mut merged_lockfile.packages {
            let other = if is_theirs(name) { &self.ours } else { &self.theirs }.packages.get(name);
            if let Some(other) = other.filter(|other| other.source == package.source) {
                package.add_missing_pins(other);
            }
        }
        merged_lockfile
    }
}

impl Lockfile {
    /// Removes the packages and servers whose name satisfies `is_removed`, with their components.
    fn remove_records(&mut self, is_removed: impl Fn(&Name) -> bool) {
        self.packages.retain(|name, _| !is_removed(name));
        self.base_manifests.retain(|name, _| !is_removed(name));
        self.base_patches.retain(|name, _| !is_removed(name));
        self.dependencies.retain(|name, _| !is_removed(name));
        self.servers.retain(|name, _| !is_removed(name));
        self.components.retain(|id, _| !id.package.as_ref().is_some_and(&is_removed));
    }
}

impl LockedPackage {
    /// Returns `true` if `other` has another source, or pins one of the sources at another revision.
    pub fn has_other_revision(&self, other: &Self) -> bool {
        self.source != other.source
            || self.pins.iter().any(|pin| {
                (other.pins.iter())
                    .any(|other| other.source == pin.source && other.resolved != pin.resolved)
            })
    }

    fn add_missing_pins(&mut self, other: &Self) {
        self.pins.extend_from_slice(&other.pins);
        self.pins.sort_by(|a, b| a.source.cmp(&b.source));
        self.pins.dedup_by(|later, earlier| later.source == earlier.source);
    }
}
