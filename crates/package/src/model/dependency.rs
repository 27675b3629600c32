//! A package's declaration that it needs another package.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Name, Permissions};

/// A package that another package requires.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Dependency {
    /// The name of the package, unless another package already has that name.
    pub name: Name,
    /// The source of the package.
    pub source: DependencySource,
    /// A git revision, an npm tag, or a version range. `None` accepts every version.
    pub rev: Option<String>,
    /// The directory or file inside the source that is the package.
    pub subdir: Option<String>,
    /// The name of the plugin, if any package that has this plugin satisfies the dependency.
    pub plugin: Option<String>,
    /// The entries and components to select; empty for all.
    pub only: Vec<String>,
    /// The entries and components to exclude.
    pub exclude: Vec<String>,
    /// New component names, by selector.
    pub rename: BTreeMap<String, Name>,
    /// The permissions that the package's servers are confined to.
    pub permissions: Option<Permissions>,
    /// The key that must have signed the package.
    pub signer: Option<String>,
}

/// The source of a [`Dependency`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum DependencySource {
    /// A git repository, by its URL.
    Git(String),
    /// An npm package, by its name.
    Npm(String),
    /// A path relative to the dependent's directory or file, in the same source.
    Path(String),
    /// The marketplace with this name, which the manifest must have.
    Marketplace(String),
    /// No source is known, so only a package of the manifest can satisfy the dependency.
    Unknown,
}

impl Dependency {
    /// Creates a dependency on any version of all of `source`.
    pub(crate) fn new(name: Name, source: DependencySource) -> Self {
        let (rev, subdir, plugin, only, exclude, rename, permissions, signer) = Default::default();
        Self { name, source, rev, subdir, plugin, only, exclude, rename, permissions, signer }
    }
}
