//! The permissions that a package can be granted.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// A set of permissions.
pub type Permissions = BTreeSet<Permission>;

/// A capability that a package can be granted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Permission {
    /// Read the project's files.
    #[serde(rename = "workspace.read")]
    WorkspaceRead,
    /// Change the project's files.
    #[serde(rename = "workspace.write")]
    WorkspaceWrite,
    /// Run programs.
    #[serde(rename = "shell.execute")]
    ShellExecute,
    /// Use the network.
    #[serde(rename = "network.access")]
    NetworkAccess,
    /// Receive secrets.
    #[serde(rename = "credentials.read")]
    CredentialsRead,
    /// Start a local MCP server.
    #[serde(rename = "mcp.start")]
    McpStart,
    /// Read the git repository.
    #[serde(rename = "git.read")]
    GitRead,
    /// Change the git repository.
    #[serde(rename = "git.write")]
    GitWrite,
    /// Read stored artifacts.
    #[serde(rename = "artifact.read")]
    ArtifactRead,
    /// Store artifacts.
    #[serde(rename = "artifact.write")]
    ArtifactWrite,
}

impl Permission {
    /// The serialized names of all permissions.
    pub const NAMES: [&str; 10] = [
        "workspace.read",
        "workspace.write",
        "shell.execute",
        "network.access",
        "credentials.read",
        "mcp.start",
        "git.read",
        "git.write",
        "artifact.read",
        "artifact.write",
    ];
}

serde_plain::derive_display_from_serialize!(Permission);
serde_plain::derive_fromstr_from_deserialize!(Permission);
