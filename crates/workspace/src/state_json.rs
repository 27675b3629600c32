//! Reads and writes the versioned JSON files in a state directory.

use std::{fs::File, path::Path};

use diagnostics::{Diagnostic, IoContext, Result};
use providerctl_fs::durable;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::workspace::Workspace;

const VERSION: u32 = 1;

/// Name of the file that records the workspace's paths at its last apply.
pub const WORKSPACE_FILE: &str = "workspace.json";

/// A JSON file in a workspace's state directory.
#[derive(Serialize, Deserialize)]
pub(crate) struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

impl<T> Versioned<T> {
    pub(crate) fn new(content: T) -> Self {
        Self { version: VERSION, content }
    }
}

/// Encodes `content` with the format version. `path` names the file in errors.
pub fn encode_json(content: impl Serialize, path: &Path) -> Result<Vec<u8>> {
    serde_json::to_vec(&Versioned::new(content)).path_context("write", path)
}

/// Reads the file at `path`, if it exists. Corruption and an unknown version are errors.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    read_json_with_hint(path, "upgrade providerctl, or delete the file")
}

pub(crate) fn read_json_with_hint<T: DeserializeOwned>(
    path: &Path,
    hint: &str,
) -> Result<Option<T>> {
    let Some(bytes) = durable::read_file(path)? else { return Ok(None) };
    match serde_json::from_slice(&bytes) {
        Ok(Versioned { version: VERSION, content }) => Ok(Some(content)),
        _ => Err(Diagnostic::error("the file is corrupt, or was written by a newer providerctl")
            .in_file(path)
            .hint(hint)
            .into()),
    }
}

/// Writes the workspace file unless it is up to date, and returns it for the caller to sync.
pub fn write_workspace_file(workspace: &Workspace) -> Result<Option<File>> {
    let path = workspace.state_dir().join(WORKSPACE_FILE);
    let bytes = encode_json(workspace, &path)?;
    if durable::read_file(&path)?.as_ref() == Some(&bytes) {
        return Ok(None);
    }
    durable::write_unsynced(&path, &bytes).map(Some)
}
