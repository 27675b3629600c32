//! Configuration of the fault-injecting test provider.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The `provider_id`. The provider writes skills and commands for Claude Code, at most 20 files.
pub const ID: &str = "faulty";

/// The provider's state file in a target's root, which lists the written files.
pub const STATE_FILE: &str = ".faulty-state.json";

/// The file in a target's root that [`Fault::Pause`] creates.
pub const PAUSE_MARKER: &str = ".paused";

/// The configuration of one copy of the provider.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FaultConfig {
    /// The fault to inject.
    pub fault: Option<Fault>,
    /// The patch number of the provider version.
    pub patch_version: u32,
    /// The URL and content of the harness program.
    pub download: Option<(String, String)>,
}

/// A fault injected during an operation. Paths are absolute, or relative to the target.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    /// Never exits.
    Hang,
    /// Creates [`PAUSE_MARKER`], and waits until it is deleted.
    Pause,
    /// Writes to stdout indefinitely.
    FloodStdout,
    /// Writes to stderr indefinitely.
    FloodStderr,
    /// Prints invalid JSON.
    InvalidJson,
    /// Aborts the process.
    Crash,
    /// Returns a refusal after writing the files.
    Refuse,
    /// Returns a plan for a different target.
    WrongTarget,
    /// Responds with the digest of a different plan.
    WrongPlanDigest,
    /// Allocates 2 GiB.
    ExhaustMemory,
    /// Starts a process.
    Fork,
    /// Connects to this port of the loopback address.
    Connect(u16),
    /// Connects to this socket.
    ConnectUnix(PathBuf),
    /// Prints this file.
    Read(PathBuf),
    /// Creates or overwrites this file.
    Write(PathBuf),
    /// Deletes this file.
    Delete(PathBuf),
    /// Clears all permission bits of this file or directory.
    ClearMode(PathBuf),
    /// Replaces a directory with a symlink.
    Link {
        /// The directory to replace.
        directory: PathBuf,
        /// The symlink destination.
        destination: PathBuf,
    },
}
