//! Selects the state directory of a project, so that a new project at a reused path does not inherit
//! the ledger, history, approvals and watch of the previous project.

use std::{
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use diagnostics::{IoContext, Result};
use providerctl_fs::durable;
use serde::{Deserialize, Serialize};

use crate::{
    ledger::Ledger,
    lockfile::LOCKFILE_NAME,
    machine::Machine,
    state_dir::StateDir,
    stored::{Stored, read_digest},
};

/// An attribute that distinguishes a directory from earlier directories at its path.
#[derive(PartialEq, Serialize, Deserialize)]
enum Identity {
    /// The creation time, since the Unix epoch.
    Created(Duration),
    Inode(u64),
}

impl Stored for Identity {
    const HEADER: &str = "providerctl identity 1\n";
}

/// Selects the state directory of the project at `root`.
///
/// Each path has a sequence of candidate state directories. A candidate belongs to the project if
/// it records the identity of `root` or, as in a restored backup or a new clone, the same lockfile.
/// Otherwise the project gets the first unused candidate.
pub(crate) fn select_state_dir(machine: &Machine, root: &Path) -> StateDir {
    let identity = read_identity(root);
    let mut foreign_states = Vec::new();
    let unused_state = loop {
        let state = StateDir::new(machine, root, foreign_states.len());
        match load_identity(&state) {
            Some(recorded) if identity.as_ref().is_none_or(|current| *current == recorded) => {
                return state;
            }
            Some(_) => foreign_states.push(state),
            None => break state,
        }
    };
    let belongs_to_project = |state: &StateDir| {
        state.has_intent() || has_same_lockfile(state, &root.join(LOCKFILE_NAME))
    };
    foreign_states.into_iter().rfind(belongs_to_project).unwrap_or(unused_state)
}

/// Lists the other state directories that record the same creation time and inode as `state`.
///
/// A directory keeps both when it is renamed. Neither suffices: inode numbers are reused, and
/// directories that are created together have one creation time.
pub(crate) fn list_states_with_same_identity(state: &StateDir) -> Result<Vec<StateDir>> {
    let load_both = |state: &StateDir| {
        load_identity(state).zip(Identity::load(&state.inode_path()).ok().flatten())
    };
    let identity @ Some((Identity::Created(_), _)) = load_both(state) else {
        return Ok(Vec::new());
    };
    let mut states = state.list_siblings()?;
    states.retain(|other| load_both(other) == identity);
    Ok(states)
}

/// Records the inode of `root` in `state`, by which the project is recognized after a move.
pub(crate) fn record_inode(state: &StateDir, root: &Path) -> Result<()> {
    let metadata = root.metadata().path_context("read", root)?;
    let identity = Identity::Inode(providerctl_fs::FileId::from(&metadata).inode);
    durable::write_unsynced(&state.inode_path(), &identity.encode()?).map(drop)
}

/// Loads the identity that `state` records. A corrupt record counts as missing.
fn load_identity(state: &StateDir) -> Option<Identity> {
    Identity::load(&state.identity_path()).ok().flatten()
}

fn has_same_lockfile(state: &StateDir, lockfile_path: &Path) -> bool {
    let recorded_digest = Ledger::load(&state.ledger_path())
        .ok()
        .flatten()
        .and_then(|ledger| ledger.lockfile.file_digest);
    recorded_digest.is_some()
        && lockfile_path.is_file()
        && read_digest(lockfile_path).ok() == Some(recorded_digest)
}

/// Reads the identity of the directory `root`.
///
/// Inode numbers are reused immediately, so they are used only if the file system has no creation times.
fn read_identity(root: &Path) -> Option<Identity> {
    let metadata = root.metadata().ok()?;
    let creation_time =
        metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Some(
        creation_time.map_or(
            Identity::Inode(providerctl_fs::FileId::from(&metadata).inode),
            Identity::Created,
        ),
    )
}

/// Binds `state`, if it exists, to the current directory at `root`.
///
/// The record is not synced: without it, the state belongs to any project at the path.
pub(crate) fn record_identity(state: &StateDir, root: &Path) -> Result<()> {
    match read_identity(root).filter(|_| state.path().exists()) {
        Some(identity) if load_identity(state).as_ref() != Some(&identity) => {
            durable::write_unsynced(&state.identity_path(), &identity.encode()?).map(drop)
        }
        _ => Ok(()),
    }
}
