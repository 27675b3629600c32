//! Identifies an output and the component that it comes from.

use std::fmt;

use package::{Kind, Name};
use protocol::{
    Digest, PathError, RelPath,
    delta::{FileState, Slot},
};
use serde::{Deserialize, Serialize};

/// The key of an output in its target: a directory, a file, or an entry of a shared file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OutputKey {
    /// The path relative to the target.
    pub path: RelPath,
    /// The address of the entry in a shared file; `None` for a whole file or directory.
    pub slot: Option<Slot>,
}

impl OutputKey {
    /// Returns the file path of the entry `name`.
    pub fn get_file_path(&self, name: Option<&RelPath>) -> Result<RelPath, PathError> {
        name.map_or_else(|| Ok(self.path.clone()), |name| self.path.join(name))
    }
}

/// The identifier of the component that produces an output.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ComponentId {
    /// The package; `None` for a server that the manifest defines.
    pub package: Option<Name>,
    /// The kind of the component.
    pub kind: Kind,
    /// The name of the component.
    pub name: Name,
}

impl ComponentId {
    /// Creates the identifier of the component `name` of `package`, or of the manifest.
    pub fn new(package: Option<&Name>, kind: Kind, name: &Name) -> Self {
        Self { package: package.cloned(), kind, name: name.clone() }
    }
}

impl fmt::Display for ComponentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.package {
            Some(package) => write!(f, "{} `{}` of package `{package}`", self.kind, self.name),
            None => write!(f, "{} `{}` of the manifest", self.kind, self.name),
        }
    }
}

/// Computes the digest of a whole output from its `entries`, in order.
pub fn compute_output_digest<'a>(
    entries: impl IntoIterator<Item = (Option<&'a RelPath>, FileState)>,
) -> Digest {
    let mut hasher = protocol::Hasher::default();
    for (name, state) in entries {
        let Some(name) = name else { return state.digest };
        hasher
            .update(name.as_str())
            .update([0, state.executable.into()])
            .update(state.digest.as_bytes());
    }
    hasher.finish()
}
