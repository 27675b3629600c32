//! Defines a workspace's watch: its configuration, the watched paths, and one inspection.
//!
//! The daemon waits for the changes.

mod git;
pub(crate) mod inspect;
pub(super) mod paths;
mod status;

use std::path::Path;

use diagnostics::Result;
use providerctl_fs::durable;
use serde::{Deserialize, Serialize};
use workspace::{Ledger, Workspace, state_json};

use crate::state::{history::History, transaction::Cause};
pub use inspect::{FailedPhase, Inspection};
pub use paths::Watchlist;
pub use status::{BlockReason, UnappliedChange, WatchStatus};

const WATCH_FILE: &str = "watch.json";

/// The configuration of a watched workspace.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WatchConfig {
    /// The workspace, with the paths of the process that started the watch.
    pub(crate) workspace: Workspace,
    /// `true` to apply changes that require no decision from the user.
    pub auto_apply: bool,
    /// The umask to write with.
    pub umask: u32,
    /// Number of the last generation when the watch started.
    #[serde(rename = "since")]
    start_generation_number: u64,
}

impl WatchConfig {
    pub(crate) fn read(state_dir: &Path) -> Result<Option<Self>> {
        state_json::read_json(&state_dir.join(WATCH_FILE))
    }

    /// Returns `true` if the last generation since the start is an undo, which an apply would
    /// revert.
    fn is_paused(&self) -> Result<bool> {
        let generations = History::open(&self.workspace).list_generations()?.generations;
        let last_generation =
            generations.iter().find(|generation| generation.cause != Cause::Repair);
        Ok(last_generation.is_some_and(|last_generation| {
            last_generation.number > self.start_generation_number
                && matches!(last_generation.cause, Cause::Undo(_))
        }))
    }
}

/// Reads the watch configuration of the workspace, if it has one.
pub fn read_watch_config(workspace: &Workspace) -> Result<Option<WatchConfig>> {
    WatchConfig::read(workspace.state_dir())
}

/// Writes the watch configuration of the workspace, replacing any earlier one.
pub fn start_watching(workspace: &Workspace, auto_apply: bool, umask: u32) -> Result<()> {
    if !workspace.has_any_manifest() {
        return Err(workspace.create_no_manifest_error());
    }
    let start_generation_number =
        Ledger::read_head(&workspace.state)?.map_or(0, |head| head.generation_number);
    let config =
        WatchConfig { workspace: workspace.clone(), auto_apply, umask, start_generation_number };
    let path = workspace.state_dir().join(WATCH_FILE);
    durable::replace_private_file(&path, &state_json::encode_json(config, &path)?)
}

/// Deletes the watch configuration. Returns `true` if it existed.
pub fn stop_watching(workspace: &Workspace) -> Result<bool> {
    let path = workspace.state_dir().join(WATCH_FILE);
    let was_watched = path.exists();
    durable::remove_file(&path).map(|()| was_watched)
}
