//! Stores the user's approvals in a workspace. Only a command run by the user writes them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use diagnostics::{Error, Result};
use package::{Name, Server};
use protocol::{Digest, RelPath};
use serde::{Deserialize, Serialize};

use crate::{
    state_json::{Versioned, read_json_with_hint},
    workspace::Workspace,
};

/// The approvals of one workspace.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Approvals {
    /// The servers that `mcp run` may start, exactly as they were approved.
    pub servers: BTreeMap<Name, ApprovedServer>,
    /// Digest of each component that executes a command or receives a secret.
    pub components: BTreeSet<Digest>,
    /// Project symlinks that may point outside the harness directories, with their destinations.
    pub links: BTreeMap<RelPath, PathBuf>,
}

/// An MCP server as the user approved it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ApprovedServer {
    /// Package of the server; `None` for a server that the manifest defines.
    pub package: Option<Name>,
    /// Definition of the server.
    pub server: Server,
    /// Installation directory of the package, if the definition refers to it.
    pub root: Option<ApprovedRoot>,
}

/// The installation directory of a server's package.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ApprovedRoot {
    /// Path of the directory.
    pub dir: PathBuf,
    /// The digest of each approved file in the directory.
    pub files: BTreeMap<RelPath, Digest>,
}

impl Approvals {
    /// Loads the approvals of `workspace`.
    pub fn load(workspace: &Workspace) -> Result<Self> {
        let hint = "delete it, and run `providerctl apply` to approve again";
        Ok(read_json_with_hint(&workspace.state.approvals_path(), hint)?.unwrap_or_default())
    }

    /// Returns `true` if `other` contains every approval in `self`.
    pub fn is_subset(&self, other: &Self) -> bool {
        self.components.is_subset(&other.components)
            && self.servers.iter().all(|(name, server)| other.servers.get(name) == Some(server))
            && self.links.iter().all(|(link, path)| other.links.get(link) == Some(path))
    }

    /// Encodes the approvals as the text of their file.
    pub fn to_json(&self) -> Result<String> {
        serde_json::to_string(&Versioned::new(self))
            .map_err(|cause| Error::new_invalid(format!("cannot record the approvals: {cause}")))
    }
}
