//! Defines the values serialized over the socket.

use std::path::PathBuf;

use diagnostics::Error;
use harness::Scope;
use host::{
    BlockReason, ChangeCounts, Conflict, Difference, HostFile, Outcome, Recovery, Report,
    UnappliedChange, WatchStatus,
};
use protocol::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The API version. Incremented when something is removed or changes meaning.
pub(crate) const API_VERSION: u32 = 1;

/// The schema type of an object that the command line's `--json` output has too.
pub(super) type Document = serde_json::Map<String, serde_json::Value>;

/// The result of the `hello` method, which identifies a daemon.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Hello {
    /// The API version.
    pub api: u32,
    /// The release version.
    pub version: String,
    /// The build ID of the executable.
    pub build: String,
    /// The process ID.
    pub pid: u32,
    /// The start time, in RFC 3339 format.
    pub started: String,
}

/// A workspace known to the daemon.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkspaceInfo {
    /// The directory that contains the manifest.
    pub root: PathBuf,
    /// The scope: project or user.
    #[schemars(with = "String")]
    pub scope: Scope,
    /// The watcher's state, if the workspace is watched.
    pub watch: Option<WatchInfo>,
}

/// The state of one workspace's watcher.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct WatchInfo {
    /// `true` if the watcher applies changes automatically.
    pub auto_apply: bool,
    /// `true` if the file watch limit is reached, so the watcher polls.
    pub polling: bool,
    /// The last inspection's result; `None` before the first, or after the workspace is deleted.
    #[schemars(with = "Option<Document>")]
    #[serde(rename = "condition")]
    pub status: Option<WatchStatus>,
}

impl WatchInfo {
    /// Returns the events that describe the workspace's current status.
    pub fn to_status_events(&self) -> Vec<EventKind> {
        let events = self.status.iter().flat_map(|status| EventKind::from_status(Some(status)));
        events.chain(self.polling.then_some(EventKind::Polling)).collect()
    }
}

/// The result of the `workspaces` method.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct WorkspaceList {
    pub workspaces: Vec<WorkspaceInfo>,
}

/// A running process of a shared MCP server.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ServerProcessInfo {
    /// The root of the server's workspace.
    pub workspace: PathBuf,
    /// The name of the server.
    pub name: String,
    /// The process ID.
    pub pid: u32,
    /// The number of sessions that use the process.
    #[serde(rename = "clients")]
    pub client_count: usize,
    /// The resident memory of the process and its descendants, if it can be measured.
    pub memory_bytes: Option<u64>,
}

/// The result of the `processes` method.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ProcessList {
    pub processes: Vec<ServerProcessInfo>,
}

/// The result of the `plan` method.
#[derive(Serialize, JsonSchema)]
pub(crate) struct PlanResult<'a> {
    /// The digest to pass to `apply` or `undo`.
    #[schemars(with = "String")]
    pub plan: Digest,
    /// `true` if only the command line can apply the plan.
    pub needs_approval: bool,
    /// The report of `plan --json`.
    #[schemars(with = "Document")]
    pub report: &'a Report,
    /// The `path`, `entry`, `before` and `after` of each change, if `diff` is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<Document>>")]
    pub differences: Option<Vec<Difference>>,
}

/// The parameters of `hand_over`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HandoverParams {
    pub build: String,
    pub workspace: PathBuf,
    /// Path of the encoded plan, which can far exceed the request size limit.
    pub file: PathBuf,
    pub umask: u32,
}

/// The parameters of `progress`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Progress {
    pub id: serde_json::Value,
    #[serde(flatten)]
    pub step: workspace::Event,
}

/// One item of the event stream.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// The timestamp, in RFC 3339 format.
    pub time: String,
    /// The root of the affected workspace, if any.
    pub workspace: Option<PathBuf>,
    /// The event's kind and payload.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// The kind and payload of an event.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum EventKind {
    /// The workspace matches its manifest.
    Clean,
    /// Managed outputs differ from their last-applied state.
    Drift {
        /// Entries that were edited, or that conflict with an output.
        #[schemars(with = "Vec<Document>")]
        conflicts: Vec<Conflict>,
        /// Paths of missing outputs.
        missing: Vec<PathBuf>,
    },
    /// Changes are waiting to be applied.
    Pending {
        /// Pending changes to components.
        #[schemars(with = "Vec<Document>")]
        changes: Vec<UnappliedChange>,
        /// Pending changes to host files.
        #[schemars(with = "Vec<String>")]
        #[serde(rename = "documents")]
        host_files: Vec<HostFile>,
        /// Reasons why auto-apply is blocked.
        #[schemars(with = "Vec<serde_json::Value>")]
        #[serde(rename = "holds")]
        block_reasons: Vec<BlockReason>,
    },
    /// Inspection, recovery or apply failed.
    Failed {
        /// The cause.
        #[schemars(with = "Document")]
        error: Error,
    },
    /// The daemon applied a plan.
    Applied {
        /// `true` for auto-apply, `false` for a client's request.
        automatic: bool,
        /// Counts of changed components.
        #[schemars(with = "Document")]
        summary: ChangeCounts,
        /// The result of the apply.
        #[schemars(with = "Document")]
        outcome: Outcome,
    },
    /// The daemon recovered an interrupted apply, or rewrote torn files.
    Recovered {
        /// The recovery actions performed.
        #[schemars(with = "Document")]
        recovery: Recovery,
    },
    /// The workspace has been deleted.
    Gone,
    /// The workspace is no longer watched.
    Unwatched,
    /// The file watch limit is reached, so the workspace is polled every few seconds.
    Polling,
    /// The queue of file events overflowed, so the workspace is inspected again.
    Rescan,
    /// The subscriber lagged and lost events. The status of every workspace follows.
    Lagged,
    /// The daemon is about to exit, or to restart as a newer build.
    Stopping,
}

impl Event {
    pub(crate) fn now(workspace: Option<PathBuf>, kind: EventKind) -> Self {
        Self { time: format_current_time(), workspace, kind }
    }
}

pub(crate) fn format_current_time() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

impl EventKind {
    /// Returns the events that report `status`.
    pub(crate) fn from_status(status: Option<&WatchStatus>) -> Vec<Self> {
        let Some(status) = status.cloned() else { return vec![Self::Gone] };
        let WatchStatus { conflicts, missing, pending: changes, host_files, block_reasons, error } =
            status;
        let mut events = Vec::new();
        if !conflicts.is_empty() || !missing.is_empty() {
            events.push(Self::Drift { conflicts, missing });
        }
        if !changes.is_empty() || !host_files.is_empty() || !block_reasons.is_empty() {
            events.push(Self::Pending { changes, host_files, block_reasons });
        }
        events.extend(error.map(|error| Self::Failed { error }));
        if events.is_empty() { vec![Self::Clean] } else { events }
    }
}
