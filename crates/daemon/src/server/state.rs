//! Defines the state shared by the daemon's tasks, and runs jobs in worker processes.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    pin::pin,
    process::Stdio,
    sync::{Arc, Mutex, Weak},
};

use diagnostics::{Error, ErrorKind, IoContext, Result, lock};
use mcp::ServerPool;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, Command},
    select,
    sync::{Semaphore, broadcast, watch},
};
use workspace::Machine;

use super::{log, watcher::Watchers};
use crate::{
    sys::{file_watcher::FileWatcher, process},
    wire::{
        job::{Job, Message},
        model::{self, API_VERSION, Event, EventKind, Hello},
        rpc::{self, Json},
    },
};

/// Maximum number of events by which a subscriber may lag.
const EVENT_CAPACITY: usize = 256;

/// Worker limit, per workspace so that a slow workspace does not block the others.
const WORKERS_PER_WORKSPACE: usize = 4;

/// Limit of concurrent inspections. A change to a shared source starts one in every workspace.
const MAX_INSPECTIONS: usize = 8;

/// Limit of concurrent inspections, including those that have exceeded `PERMIT_TIMEOUT`.
const MAX_SLOW_INSPECTIONS: usize = 24;

pub(crate) struct DaemonState {
    pub machine: Machine,
    /// The umask for a workspace that a client starts to watch.
    pub umask: u32,
    pub hello: Hello,
    pub file_watcher: Arc<FileWatcher>,
    pub watchers: Watchers,
    pub pool: Arc<ServerPool>,
    pub events: broadcast::Sender<Arc<Event>>,
    /// Shutdown flag, set once. The daemon then waits until every receiver is dropped.
    pub stopping: watch::Sender<bool>,
    pub inspection_permits: Semaphore,
    pub slow_inspection_permits: Semaphore,
    worker_permits: Mutex<HashMap<PathBuf, Weak<Semaphore>>>,
}

impl DaemonState {
    pub(crate) fn new(machine: Machine, pool: Arc<ServerPool>) -> Result<Arc<Self>> {
        let hello = Hello {
            api: API_VERSION,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            build: process::get_build_id()?,
            pid: std::process::id(),
            started: model::format_current_time(),
        };
        Ok(Arc::new(Self {
            machine,
            umask: process::get_umask(),
            hello,
            file_watcher: FileWatcher::start().path_context("start", "a thread")?,
            watchers: Watchers::default(),
            pool,
            events: broadcast::Sender::new(EVENT_CAPACITY),
            stopping: watch::Sender::new(false),
            inspection_permits: Semaphore::new(MAX_INSPECTIONS),
            slow_inspection_permits: Semaphore::new(MAX_SLOW_INSPECTIONS),
            worker_permits: Mutex::default(),
        }))
    }

    /// Resolves once shutdown is requested.
    pub(crate) async fn wait_for_shutdown(&self) {
        let _ = self.stopping.subscribe().wait_for(|stopping| *stopping).await;
    }

    /// Logs an event of `kind` and broadcasts it to the subscribers.
    pub(crate) fn publish(&self, workspace: &Path, kind: EventKind) {
        log::record_event(workspace, &kind);
        // Sending fails only if there are no subscribers.
        let _ = self.events.send(Arc::new(Event::now(Some(workspace.to_owned()), kind)));
    }

    /// Runs `job` in a worker. Cancels it when `cancellation` resolves or the daemon stops.
    pub(crate) async fn run_job(
        &self,
        workspace: &Path,
        job: &Job,
        on_progress: impl Fn(workspace::Event),
        cancellation: impl Future<Output = ()>,
    ) -> Result<Json> {
        let _shutdown_guard = self.stopping.subscribe();
        let mut cancellation = pin!(async {
            select! { () = cancellation => {}, () = self.wait_for_shutdown() => {} }
        });
        let permits = self.get_worker_permits(workspace);
        let _permit = select! {
            biased;
            () = &mut cancellation => return Err(Error::new_interrupted()),
            permit = permits.acquire() => permit,
        };
        let mut worker = start_worker()?;
        let on_message = |message| match message {
            Message::Progress(step) => on_progress(step),
            Message::Event(kind) => self.publish(workspace, kind),
            Message::Done(_) => {}
        };
        let result =
            read_worker_messages(&mut worker, &rpc::to_line(job)?, on_message, cancellation).await;
        let status = worker.wait().await.path_context("wait for", "a worker")?;
        result.unwrap_or_else(|| {
            Err(Error::new(
                ErrorKind::Io,
                format!("the daemon's worker exited without a result ({status})"),
            )
            .hint("run `providerctl recover`"))
        })
    }

    fn get_worker_permits(&self, workspace: &Path) -> Arc<Semaphore> {
        let mut semaphores = lock(&self.worker_permits);
        semaphores.retain(|_, permits| permits.strong_count() > 0);
        semaphores.get(workspace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let permits = Arc::new(Semaphore::new(WORKERS_PER_WORKSPACE));
            semaphores.insert(workspace.to_owned(), Arc::downgrade(&permits));
            permits
        })
    }
}

fn start_worker() -> Result<Child> {
    let mut command = Command::from(providerctl_fs::create_self_command());
    command.args(["daemon", "work"]).current_dir("/");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().path_context("start", "a worker")
}

/// Sends `job` to `worker` and returns its result, or `None` if it exits without one.
async fn read_worker_messages(
    worker: &mut Child,
    job: &str,
    on_message: impl Fn(Message),
    cancellation: impl Future<Output = ()>,
) -> Option<Result<Json>> {
    let mut stdin = worker.stdin.take()?;
    let mut lines = BufReader::new(worker.stdout.take()?).lines();
    stdin.write_all(job.as_bytes()).await.ok()?;
    let (mut stdin, mut cancellation) = (Some(stdin), pin!(cancellation));
    loop {
        select! {
            line = lines.next_line() => match rpc::parse(&line.ok()??) {
                Ok(Message::Done(result)) => return Some(result),
                Ok(message) => on_message(message),
                Err(error) => return Some(Err(error)),
            },
            () = &mut cancellation, if stdin.is_some() => stdin = None,
        }
    }
}
