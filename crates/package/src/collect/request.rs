//! The source and selectors of one load.

use std::collections::BTreeMap;

use protocol::RelPath;

use crate::{Name, Source, patch::Patches};

/// A package as a manifest requests it.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    /// The user's name for the package, which its hooks, settings and root also take.
    pub name: Name,
    /// The source of the package.
    pub source: Source,
    /// Path of the package's directory or file within the source.
    pub subdir: Option<RelPath>,
    /// The entries and components to select, as `name` or `kind:name`; empty for all.
    pub only: Vec<String>,
    /// The entries and components to exclude.
    pub exclude: Vec<String>,
    /// New component names, by selector.
    pub rename: BTreeMap<String, Name>,
    /// The user's changes to the components.
    pub patches: Patches,
}

impl Request {
    /// Creates a request for all of `source`, with a name derived from `source`.
    pub fn from_source(source: Source) -> Self {
        Self::new(source.name(), source)
    }

    /// Creates a request for all of `source`.
    pub fn new(name: Name, source: Source) -> Self {
        let (only, exclude, rename, patches) = Default::default();
        Self { name, source, subdir: None, only, exclude, rename, patches }
    }

    /// Lists the prefixes of the tags that can version this package, in order of precedence: its
    /// sole entry, its directory, no prefix, its name and the repository's name.
    pub fn list_tag_prefixes(&self) -> Vec<String> {
        let entry = self.only.first().filter(|_| self.only.len() == 1).map(String::as_str);
        let subdir = self.subdir.as_ref().map(RelPath::as_str);
        let directory_name = subdir.and_then(|path| path.rsplit('/').next());
        let repository_name = self.source.name();
        let name_prefixes = ["", self.name.as_str(), repository_name.as_str()];
        [entry, subdir, directory_name]
            .into_iter()
            .flatten()
            .chain(name_prefixes)
            .map(str::to_owned)
            .collect()
    }
}
