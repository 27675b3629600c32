//! Runs one task per watched workspace, which inspects it after every change.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    path::{Path, PathBuf},
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use diagnostics::{ErrorKind, Result, lock};
use host::{FailedPhase, Inspection, WatchConfig, WatchStatus, Watchlist};
use tokio::{
    select,
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};
use workspace::Workspace;

use super::{
    delay::{Backoff, Debounce},
    state::DaemonState,
};
use crate::{
    sync::run_blocking,
    sys::file_watcher::Subscription,
    wire::{
        job::{Job, Task},
        model::{Event, EventKind, WatchInfo},
        rpc::{self, Json},
    },
};

/// Time after which an inspection releases its permit, since a lock or a fetch may block it.
const PERMIT_TIMEOUT: Duration = Duration::from_secs(1);

/// Delay after which a save or checkout is considered complete.
const DEBOUNCE: Debounce =
    Debounce { interval: Duration::from_millis(30), max_delay: Duration::from_millis(120) };

/// The watched workspaces, by root.
#[derive(Default)]
pub(crate) struct Watchers(Mutex<BTreeMap<PathBuf, WatcherHandle>>);

struct WatcherHandle {
    info: Arc<Mutex<WatchInfo>>,
    /// Guard that stops the task when dropped.
    _stop_guard: mpsc::Receiver<Infallible>,
}

impl Watchers {
    pub(crate) fn get_info(&self, root: &Path) -> Option<WatchInfo> {
        lock(&self.0).get(root).map(|handle| lock(&handle.info).clone())
    }

    /// Returns the status of every watched workspace as events, for a new or lagging subscriber.
    pub(crate) fn collect_status_events(&self) -> Vec<Event> {
        let mut events = Vec::new();
        for (root, handle) in lock(&self.0).iter() {
            let kinds = lock(&handle.info).to_status_events();
            events.extend(kinds.into_iter().map(|kind| Event::now(Some(root.clone()), kind)));
        }
        events
    }
}

/// Applies the current watch config of `workspace`. Returns once no change can be missed.
pub(crate) async fn refresh_watcher(state: &Arc<DaemonState>, workspace: &Workspace) -> Result<()> {
    let root = &workspace.root;
    match load_watch_config(workspace).await? {
        Some(config) => start_watcher(state, workspace, &config).await,
        None if lock(&state.watchers.0).remove(root).is_some() => {
            state.publish(root, EventKind::Unwatched);
        }
        None => {}
    }
    Ok(())
}

/// Starts watching `workspace` unless a client has already started its watcher. Returns `true` if
/// it is watched.
pub(crate) async fn resume_watcher(
    state: &Arc<DaemonState>,
    workspace: &Workspace,
) -> Result<bool> {
    let Some(config) = load_watch_config(workspace).await? else { return Ok(false) };
    if state.watchers.get_info(&workspace.root).is_none() {
        start_watcher(state, workspace, &config).await;
    }
    Ok(true)
}

async fn load_watch_config(workspace: &Workspace) -> Result<Option<WatchConfig>> {
    let workspace = workspace.clone();
    run_blocking(move || host::read_watch_config(&workspace)).await
}

/// Starts a watcher for `workspace`, replacing any existing watcher, and waits for its first
/// inspection.
async fn start_watcher(state: &Arc<DaemonState>, workspace: &Workspace, config: &WatchConfig) {
    let root = workspace.root.clone();
    let info = WatchInfo { auto_apply: config.auto_apply, ..WatchInfo::default() };
    let info = Arc::new(Mutex::new(info));
    let ((stop_signal, stop_guard), (ready_sender, ready_receiver)) =
        (mpsc::channel(1), oneshot::channel());
    lock(&state.watchers.0)
        .insert(root.clone(), WatcherHandle { info: info.clone(), _stop_guard: stop_guard });
    let watcher = Watcher {
        subscription: state.file_watcher.subscribe(),
        state: state.clone(),
        workspace: workspace.clone(),
        root,
        info,
        stop_signal,
    };
    tokio::spawn(watcher.run(ready_sender));
    let _ = ready_receiver.await;
}

struct Watcher {
    state: Arc<DaemonState>,
    root: PathBuf,
    workspace: Workspace,
    subscription: Arc<Subscription>,
    info: Arc<Mutex<WatchInfo>>,
    stop_signal: mpsc::Sender<Infallible>,
}

/// The trigger of the next inspection.
enum Trigger {
    Now,
    OnChange,
    /// A change, or the end of the retry delay.
    Retry(FailedPhase),
}

impl Watcher {
    async fn run(self, ready_sender: oneshot::Sender<()>) {
        let (mut ready_sender, mut backoff) = (Some(ready_sender), Backoff::INITIAL);
        // A missing root has the same status as a workspace that is not inspected yet.
        let workspace = self.workspace.clone();
        if !run_blocking(move || workspace.workspace_exists()).await {
            self.state.publish(&self.root, EventKind::Gone);
        }
        // The watches are registered first, so one inspection is sufficient unless it finds more
        // paths. That inspection also reports any error.
        if let Ok(watchlist) =
            self.run_task(Task::ListWatchPaths).await.and_then(|json| rpc::parse(json.get()))
        {
            self.update_watches(watchlist).await;
        }
        while let Some(trigger) = self.inspect_workspace().await {
            if !matches!(trigger, Trigger::Now) {
                ready_sender.take();
            }
            select! {
                () = self.wait_for_trigger(trigger, &mut backoff) => {}
                () = self.stop_signal.closed() => break,
                () = self.state.wait_for_shutdown() => break,
            }
        }
        self.update_watches(Watchlist::default()).await;
    }

    /// Inspects the workspace and updates the watches. Returns `None` if the task must stop.
    async fn inspect_workspace(&self) -> Option<Trigger> {
        if self.subscription.take_overflow() {
            self.state.publish(&self.root, EventKind::Rescan);
        }
        let result = self.run_task(Task::Inspect).await;
        if self.stop_signal.is_closed() || *self.state.stopping.borrow() {
            return None;
        }
        let inspection = match result.and_then(|json| rpc::parse::<Inspection>(json.get())) {
            Ok(inspection) => inspection,
            Err(error) if error.kind == ErrorKind::Cancelled => return None,
            Err(error) => {
                self.publish_status(Some(WatchStatus {
                    error: Some(error),
                    ..WatchStatus::default()
                }));
                return Some(Trigger::Retry(FailedPhase::Writing));
            }
        };
        self.publish_status(inspection.status);
        let is_extended = self.update_watches(inspection.watchlist).await;
        let is_polling = self.subscription.is_partial();
        if !std::mem::replace(&mut lock(&self.info).polling, is_polling) && is_polling {
            self.state.publish(&self.root, EventKind::Polling);
        }
        Some(match inspection.failed_phase {
            Some(phase) => Trigger::Retry(phase),
            None if is_extended => Trigger::Now,
            None => Trigger::OnChange,
        })
    }

    /// Runs `task` in a worker, within the limits on concurrent inspections.
    async fn run_task(&self, task: Task) -> Result<Json> {
        let _slow_permit = self.state.slow_inspection_permits.acquire().await;
        let permit = self.state.inspection_permits.acquire().await;
        let job = Job::Task(Box::new(self.workspace.clone()), task);
        let mut run = pin!(self.state.run_job(&self.root, &job, drop, self.stop_signal.closed()));
        let early_result = timeout(PERMIT_TIMEOUT, &mut run).await;
        drop(permit);
        if let Ok(result) = early_result { result } else { run.await }
    }

    /// Publishes `status` if it changed, so the inspection after the daemon's own writes emits no
    /// event.
    fn publish_status(&self, status: Option<WatchStatus>) {
        let mut info = lock(&self.info);
        if info.status != status {
            for kind in EventKind::from_status(status.as_ref()) {
                self.state.publish(&self.root, kind);
            }
            info.status = status;
        }
    }

    async fn update_watches(&self, watchlist: Watchlist) -> bool {
        let (file_watcher, subscription) =
            (self.state.file_watcher.clone(), self.subscription.clone());
        run_blocking(move || file_watcher.update_watches(&subscription, &watchlist)).await
    }

    async fn wait_for_trigger(&self, trigger: Trigger, backoff: &mut Backoff) {
        match trigger {
            Trigger::Now => {}
            Trigger::OnChange => {
                *backoff = Backoff::INITIAL;
                self.subscription.changed().await;
            }
            Trigger::Retry(phase) => {
                if phase == FailedPhase::Writing {
                    // File events caused by a failed apply must not trigger the next attempt.
                    DEBOUNCE.wait(&self.subscription).await;
                }
                select! {
                    () = self.subscription.changed() => {}
                    () = sleep(backoff.delay) => backoff.increase(),
                }
            }
        }
        DEBOUNCE.wait(&self.subscription).await;
    }
}
