//! Implements the methods of the JSON-RPC API.

use std::{path::PathBuf, sync::Arc};

use provider_client::RegisteredProvider;
use serde_json::json;
use tokio::select;
use workspace::{Machine, Workspace};

use super::{
    cancellation::{CancellationRegistry, CancellationToken, Selector},
    outbox::Outbox,
    shared_servers,
    state::DaemonState,
    subscription::Subscription,
    watcher,
};
use crate::{
    files,
    sync::run_blocking,
    wire::{
        job::{Job, PlanKind, PlanRequest, Query, Task},
        model::{API_VERSION, HandoverParams, ProcessList, Progress, WorkspaceInfo, WorkspaceList},
        params::{
            ApplyParams, CancelParams, HelloParams, LogParams, PlanParams, ServerLogParams,
            WatchParams, WhyParams, WorkspaceFilter, WorkspaceParams, WorkspacePath,
        },
        rpc::{self, Call, ErrorCode, Json, Request, RpcError},
        schema::generate_schema,
    },
};

type RpcResult = Result<Json, RpcError>;

/// Value of the `workspace` parameter that selects the user-scope workspace.
const GLOBAL_WORKSPACE: &str = "global";

/// State shared by the requests of one connection.
pub(super) struct Session {
    state: Arc<DaemonState>,
    pub outbox: Outbox,
    pub cancellations: CancellationRegistry,
    subscription: Subscription,
}

impl Session {
    pub(super) fn new(state: Arc<DaemonState>, outbox: Outbox) -> Self {
        let (cancellations, subscription) = Default::default();
        Self { state, outbox, cancellations, subscription }
    }

    pub(super) async fn handle_request(
        &self,
        request: &Request,
        token: &CancellationToken,
    ) -> RpcResult {
        match request.method.as_str() {
            "hello" => self.handle_hello(request.parse_params()?),
            "rpc.discover" => Ok(rpc::to_json(&generate_schema())?),
            "workspaces" => self.list_workspaces().await,
            "providers" => self.list_providers().await,
            "processes" => self.list_processes(request.parse_params()?).await,
            "watch" => self.start_watching(request.parse_params()?).await,
            "unwatch" => self.stop_watching(request.parse_params()?).await,
            "refresh" => {
                let WorkspaceParams { workspace } = request.parse_params()?;
                self.refresh_watch(&self.find_workspace(workspace).await?).await
            }
            "subscribe" => self.subscribe(request.parse_params()?).await,
            "cancel" => self.cancel_requests(request.parse_params()?, token).await,
            "stop" => self.stop_daemon(),
            "hand_over" => {
                let (root, job) = self.build_handover_job(request.parse_params()?)?;
                self.run_job(request, root, job, token).await
            }
            _ => {
                let (path, task) = parse_task(request)?;
                let workspace = self.find_workspace(path).await?;
                let root = workspace.root.clone();
                self.run_job(request, root, Job::Task(Box::new(workspace), task), token).await
            }
        }
    }

    async fn run_job(
        &self,
        request: &Request,
        root: PathBuf,
        job: Job,
        token: &CancellationToken,
    ) -> RpcResult {
        let report_progress = |step| {
            if let Some(id) = request.id.clone() {
                self.outbox.try_send(&Call::new(None, "progress", Progress { id, step }));
            }
        };
        let cancellation = async {
            select! {
                () = token.wait_for_cancellation(request.id.as_ref(), &root) => {}
                () = self.outbox.closed() => {}
            }
        };
        Ok(self.state.run_job(&root, &job, report_progress, cancellation).await?)
    }

    fn handle_hello(&self, HelloParams { api }: HelloParams) -> RpcResult {
        match api {
            None | Some(API_VERSION) => Ok(rpc::to_json(&self.state.hello)?),
            Some(other) => Err(RpcError::new(
                ErrorCode::Unavailable,
                format!("this daemon supports API version {API_VERSION}, not {other}"),
            )),
        }
    }

    async fn list_workspaces(&self) -> RpcResult {
        let workspaces = self.run_with_machine(|machine| host::list_workspaces(&machine)).await?;
        Ok(rpc::to_json(&WorkspaceList {
            workspaces: workspaces
                .iter()
                .map(|workspace| self.describe_workspace(workspace))
                .collect(),
        })?)
    }

    async fn list_providers(&self) -> RpcResult {
        let providers =
            self.run_with_machine(|machine| RegisteredProvider::load_all(&machine.dirs)).await?;
        Ok(rpc::to_json(&json!({ "providers": providers, "built_in": harness::BUILTIN_IDS }))?)
    }

    async fn list_processes(&self, WorkspaceFilter { workspace }: WorkspaceFilter) -> RpcResult {
        let (root, pool) = (self.find_root(workspace).await?, self.state.pool.clone());
        let mut processes = run_blocking(move || shared_servers::describe_processes(&pool)).await;
        processes.retain(|process| root.as_ref().is_none_or(|root| process.workspace == *root));
        Ok(rpc::to_json(&ProcessList { processes })?)
    }

    async fn start_watching(&self, params: WatchParams) -> RpcResult {
        let (workspace, umask) = (self.find_workspace(params.workspace).await?, self.state.umask);
        let write_config = move || {
            let previous = host::read_watch_config(&workspace).ok().flatten();
            let umask = previous.map_or(umask, |config| config.umask);
            host::start_watching(&workspace, params.auto_apply, umask).map(|()| workspace)
        };
        self.refresh_watch(&run_blocking(write_config).await?).await
    }

    async fn stop_watching(&self, WorkspaceParams { workspace }: WorkspaceParams) -> RpcResult {
        let workspace = self.find_workspace(workspace).await?;
        let remove_config = move || host::stop_watching(&workspace).map(|_| workspace);
        self.refresh_watch(&run_blocking(remove_config).await?).await
    }

    async fn refresh_watch(&self, workspace: &Workspace) -> RpcResult {
        watcher::refresh_watcher(&self.state, workspace).await?;
        Ok(rpc::to_json(&self.describe_workspace(workspace))?)
    }

    async fn subscribe(&self, WorkspaceFilter { workspace }: WorkspaceFilter) -> RpcResult {
        let root = self.find_root(workspace).await?;
        self.subscription.add_workspace(root, &self.state, &self.outbox);
        build_empty_result()
    }

    async fn cancel_requests(&self, params: CancelParams, token: &CancellationToken) -> RpcResult {
        let selector =
            Selector { id: params.id, workspace: self.find_root(params.workspace).await? };
        self.cancellations.cancel_earlier(token, &selector);
        build_empty_result()
    }

    fn stop_daemon(&self) -> RpcResult {
        self.state.stopping.send_replace(true);
        build_empty_result()
    }

    fn build_handover_job(&self, handover: HandoverParams) -> Result<(PathBuf, Job), RpcError> {
        let HandoverParams { build, workspace, file, umask } = handover;
        if build != self.state.hello.build {
            let message = format!(
                "parameter `build` is {build}, but the daemon's build is {}",
                self.state.hello.build
            );
            return Err(RpcError::new(ErrorCode::Unavailable, message));
        }
        if file.parent() != Some(&files::get_plans_dir(&self.state.machine.dirs)) {
            let message =
                format!("parameter `file` is outside the plans directory: `{}`", file.display());
            return Err(RpcError::new(ErrorCode::Unavailable, message));
        }
        Ok((workspace, Job::ApplySaved { file, umask }))
    }

    async fn find_root(&self, path: Option<WorkspacePath>) -> Result<Option<PathBuf>, RpcError> {
        let Some(path) = path else { return Ok(None) };
        Ok(Some(self.find_workspace(path).await?.root))
    }

    /// Finds the workspace that contains `path`, with the paths recorded at its last use.
    async fn find_workspace(
        &self,
        WorkspacePath(path): WorkspacePath,
    ) -> Result<Workspace, RpcError> {
        if path.is_relative() && path != *GLOBAL_WORKSPACE {
            let message = format!(
                "`workspace` must be an absolute path or `{GLOBAL_WORKSPACE}`, not `{}`",
                path.display()
            );
            return Err(RpcError::new(ErrorCode::InvalidParams, message));
        }
        let is_watched = self.state.watchers.get_info(&path).is_some();
        let lookup = self.run_with_machine(move |machine| {
            if path == *GLOBAL_WORKSPACE || path == machine.dirs.config {
                Ok(host::with_recorded_paths(Workspace::new_user(machine)))
            } else if is_watched {
                // Without its manifest, a search would fail or find an enclosing project.
                Ok(host::with_recorded_paths(Workspace::open_project(machine, &path)))
            } else {
                Workspace::find_project(machine, &path).map(host::with_recorded_paths)
            }
        });
        Ok(lookup.await?)
    }

    fn describe_workspace(&self, workspace: &Workspace) -> WorkspaceInfo {
        let root = workspace.root.clone();
        WorkspaceInfo { watch: self.state.watchers.get_info(&root), scope: workspace.scope, root }
    }

    async fn run_with_machine<T: Send + 'static>(
        &self,
        task: impl FnOnce(Machine) -> T + Send + 'static,
    ) -> T {
        let machine = self.state.machine.clone();
        run_blocking(move || task(machine)).await
    }
}

fn build_empty_result() -> RpcResult {
    Ok(rpc::to_json(&json!({}))?)
}

/// Parses a `request` for a method that a worker runs.
fn parse_task(request: &Request) -> Result<(WorkspacePath, Task), RpcError> {
    let with_workspace =
        |task| request.parse_params().map(|WorkspaceParams { workspace }| (workspace, task));
    let parse_apply = |kind| {
        let ApplyParams { workspace, plan, on_conflict } = request.parse_params()?;
        Ok((workspace, Task::Apply(PlanRequest { kind, on_conflict: on_conflict.into() }, plan)))
    };
    match request.method.as_str() {
        "status" => with_workspace(Task::Status),
        "list" => with_workspace(Task::Query(Query::List)),
        "doctor" => with_workspace(Task::Query(Query::Doctor)),
        "servers" => with_workspace(Task::Query(Query::Servers)),
        "apply" => parse_apply(PlanKind::Manifest),
        "undo" => parse_apply(PlanKind::Undo),
        "plan" => {
            let PlanParams { workspace, undo, diff, on_conflict } = request.parse_params()?;
            let kind = if undo { PlanKind::Undo } else { PlanKind::Manifest };
            let request = PlanRequest { kind, on_conflict: on_conflict.into() };
            Ok((workspace, Task::Plan { request, includes_diffs: diff }))
        }
        "why" => {
            let WhyParams { workspace, path } = request.parse_params()?;
            Ok((workspace, Task::Query(Query::Why(path))))
        }
        "log" => {
            let LogParams { workspace, limit } = request.parse_params()?;
            Ok((workspace, Task::Query(Query::Log(limit))))
        }
        "server_log" => {
            let ServerLogParams { workspace, name, limit } = request.parse_params()?;
            Ok((workspace, Task::Query(Query::ServerLog(name, limit))))
        }
        other => Err(RpcError::new(ErrorCode::UnknownMethod, format!("unknown method `{other}`"))),
    }
}
