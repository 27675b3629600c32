//! Describes the machine and the user to the host.

use std::path::PathBuf;

use harness::Homes;
use serde::{Deserialize, Serialize};

/// The user's directories. All are absolute, and may not exist.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Dirs {
    /// The user's home directory.
    pub home: PathBuf,
    /// Configuration directory: the user's manifest, policy, keys and trusted keys.
    pub config: PathBuf,
    /// State directory: ledgers, history, approvals and registered providers.
    pub state: PathBuf,
    /// Cache directory of fetched sources.
    pub cache: PathBuf,
    /// Directory of the daemon's socket.
    pub runtime: PathBuf,
}

impl Dirs {
    /// Returns the directory of the provider registry.
    pub fn providers_dir(&self) -> PathBuf {
        self.state.join("providers")
    }

    /// Returns the directory of the provider `id` in the registry.
    pub fn get_provider_dir(&self, id: &str) -> PathBuf {
        self.providers_dir().join(id)
    }
}

/// The description of the machine that the host runs on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// The user's directories.
    pub dirs: Dirs,
    /// Home directories of the harnesses.
    pub homes: Homes,
    /// Identifier that changes with every boot.
    pub boot_id: String,
    /// Paths of the policy files to enforce. Any of them may be missing.
    pub policy_files: Vec<PathBuf>,
}
