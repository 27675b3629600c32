//! Defines the jobs that the server sends to a worker, and the messages that the worker returns.

use std::path::PathBuf;

use diagnostics::Result;
use host::OnConflict;
use package::Name;
use protocol::Digest;
use serde::{Deserialize, Serialize};
use workspace::Workspace;

use super::{model::EventKind, rpc::Json};

#[derive(Serialize, Deserialize)]
pub(crate) enum Job {
    /// Applies the plan in `file`, which the user has approved at the command line.
    ApplySaved {
        file: PathBuf,
        umask: u32,
    },
    Task(Box<Workspace>, Task),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Task {
    Status,
    Plan {
        request: PlanRequest,
        includes_diffs: bool,
    },
    /// Replans, and applies the plan if it has this fingerprint.
    Apply(PlanRequest, Digest),
    Query(Query),
    Recover,
    ListWatchPaths,
    Inspect,
}

/// A read-only command, whose `--json` output is the result of a method.
#[derive(Serialize, Deserialize)]
pub enum Query {
    /// The command `list`.
    List,
    /// The command `why`, for a path that may be relative to the workspace's root.
    Why(PathBuf),
    /// The command `log`, with its limit.
    Log(Option<usize>),
    /// The command `doctor`.
    Doctor,
    /// The command `mcp list`.
    Servers,
    /// The command `mcp logs`, with its limit.
    ServerLog(Name, Option<usize>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct PlanRequest {
    pub kind: PlanKind,
    pub on_conflict: OnConflict,
}

/// The kind of plan to compute.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum PlanKind {
    Manifest,
    Undo,
}

/// A line of a worker's output.
#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Progress(workspace::Event),
    Event(EventKind),
    Done(Result<Json>),
}
