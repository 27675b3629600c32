//! Defines the parameters of the API's methods. Their doc comments appear in the schema.

use std::path::PathBuf;

use host::OnConflict;
use package::Name;
use protocol::Digest;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// The absolute path of a directory in a project, or `global`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct WorkspacePath(pub PathBuf);

/// The treatment of a file or entry that is unmanaged or was edited.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ConflictChoice {
    /// Refuse to apply the plan.
    #[default]
    Fail,
    /// Keep the existing content, and apply the other changes.
    Keep,
    /// Overwrite the existing content, after saving it for `undo`.
    Overwrite,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HelloParams {
    /// The call fails unless this is the daemon's API version.
    pub api: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WorkspaceParams {
    pub workspace: WorkspacePath,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WorkspaceFilter {
    /// The only workspace to report on. The default is all of them.
    pub workspace: Option<WorkspacePath>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PlanParams {
    pub workspace: WorkspacePath,
    /// Plan an undo of the last generation.
    #[serde(default)]
    pub undo: bool,
    /// Include the text of each changed file or entry, before and after.
    #[serde(default)]
    pub diff: bool,
    #[serde(default)]
    pub on_conflict: ConflictChoice,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ApplyParams {
    pub workspace: WorkspacePath,
    /// The digest that `plan` returned.
    #[schemars(with = "String")]
    pub plan: Digest,
    /// The same choice as in the call of `plan`.
    #[serde(default)]
    pub on_conflict: ConflictChoice,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WatchParams {
    pub workspace: WorkspacePath,
    /// Also apply every change that needs no approval and has no conflict.
    #[serde(default)]
    pub auto_apply: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WhyParams {
    pub workspace: WorkspacePath,
    /// A file or directory: absolute, or relative to the workspace's root.
    pub path: PathBuf,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LogParams {
    pub workspace: WorkspacePath,
    /// The maximum number of generations.
    pub limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ServerLogParams {
    pub workspace: WorkspacePath,
    /// The name of the server.
    #[schemars(with = "String")]
    pub name: Name,
    /// The maximum number of lines, counted from the end.
    pub limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CancelParams {
    /// Cancel only the request with this ID.
    pub id: Option<Value>,
    /// Cancel only the requests for this workspace.
    pub workspace: Option<WorkspacePath>,
}

impl From<ConflictChoice> for OnConflict {
    fn from(choice: ConflictChoice) -> Self {
        match choice {
            ConflictChoice::Fail => Self::Fail,
            ConflictChoice::Keep => Self::Keep,
            ConflictChoice::Overwrite => Self::Overwrite,
        }
    }
}
