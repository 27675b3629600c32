//! Checks the preconditions of a plan.

use std::{collections::BTreeSet, path::PathBuf};

use diagnostics::{Error, ErrorKind, Result};
use protocol::Digest;

use serde::{Deserialize, Serialize};
use workspace::{Ledger, Workspace, read_digest};

use crate::state::store::create_stale_error;

/// The conditions that must still be true when a plan is applied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Preconditions {
    /// The number of the last generation.
    pub generation_number: u64,
    /// The plan's input files, each with its digest if it existed.
    pub files: BTreeSet<(PathBuf, Option<Digest>)>,
}

impl Preconditions {
    /// Fails if `workspace` has changed since planning. The caller must hold the workspace lock.
    pub(crate) fn check(&self, workspace: &Workspace) -> Result<()> {
        if Ledger::read_generation_number(&workspace.state)? != self.generation_number
            || workspace.state.has_intent()
        {
            return Err(Error::new(
                ErrorKind::Overtaken,
                "another apply changed this workspace after the plan was made",
            ));
        }
        for (path, digest) in &self.files {
            if read_digest(path)? != *digest {
                return Err(create_stale_error(path));
            }
        }
        Ok(())
    }
}
