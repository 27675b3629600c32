//! The directories that providers write, as the ledger records them.

use std::path::{Path, PathBuf};

use package::Name;
use protocol::{ComponentKind, RelPath, TargetScope};
use serde::{Deserialize, Serialize};

/// A directory, a scope and the harness whose files are written there.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// The harness, or `agents`.
    pub harness: Name,
    /// The real path of the directory, which exists by the time a job runs.
    pub dir: PathBuf,
    /// The scope of the directory; `None` is global.
    pub scope: Option<TargetScope>,
}

/// The paths that one provider writes in one target, as one bundle for all harnesses that read it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProviderBinding {
    /// The ID of the registered provider.
    pub provider: Name,
    /// The real path of the target.
    pub dir: PathBuf,
    /// The scope of the target; `None` is global.
    pub scope: Option<TargetScope>,
    /// The directories of whole files that the provider writes, each with its component kind.
    pub routes: Vec<(ComponentKind, RelPath)>,
}

impl ProviderBinding {
    /// Returns `true` if the provider writes `path` in the target `dir`.
    pub fn covers(&self, dir: &Path, path: &RelPath) -> bool {
        self.dir == dir && self.routes.iter().any(|(_, directory)| path.is_within(directory))
    }

    /// Returns `true` if `other` is the same provider in the same directory.
    pub fn shares_state_with(&self, other: &Self) -> bool {
        (&self.provider, &self.dir) == (&other.provider, &other.dir)
    }
}
