//! Runs the daemon lifecycle: bind the socket, resume workspaces, serve, then exit or re-exec.

mod api;
mod cancellation;
mod connection;
mod delay;
mod log;
mod outbox;
mod shared_servers;
mod state;
mod subscription;
mod watcher;

use std::{
    env,
    fs::{self, File},
    future,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use host::Watchlist;
use tokio::{runtime, select, sync::Semaphore, time::timeout};
use workspace::{Dirs, Machine, Workspace};

use self::{delay::Debounce, state::DaemonState};
use crate::{
    client::{Client, build_run_command},
    files::{self, SHUTDOWN_TIMEOUT},
    sync::run_blocking,
    sys::{
        permissions::ensure_private_dir,
        process, signals,
        socket::{Listener, read_socket_id},
    },
    wire::{
        job::{Job, Task},
        model::EventKind,
    },
};

const MAX_CLIENTS: usize = 256;

/// Number of workspaces resumed concurrently at startup.
const RESUME_BATCH_SIZE: usize = 4;

/// Time to wait for one workspace before resuming the next, since it may be blocked on its lock.
const RESUME_TIMEOUT: Duration = Duration::from_secs(1);

/// Delay after which an install of the executable counts as complete.
const UPGRADE_DEBOUNCE: Debounce =
    Debounce { interval: Duration::from_millis(200), max_delay: SHUTDOWN_TIMEOUT };

#[derive(Debug, PartialEq)]
enum StopReason {
    Signal,
    Request,
    /// The socket was deleted, for example at logout, so no client can connect.
    SocketRemoved,
    Upgrade,
}

/// Runs the daemon until it is stopped. An upgrade keeps `policy_files`, the absolute paths of
/// `--policy`.
pub fn run(machine: Machine, policy_files: &[PathBuf]) -> Result<()> {
    let executable = env::current_exe().path_context("find", "providerctl")?;
    let runtime = runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.path_context("start", "the daemon")?;
    let reason = runtime.block_on(serve_until_stopped(machine, &executable));
    runtime.shutdown_background();
    if reason? == StopReason::Upgrade {
        return Err(process::exec(&mut build_run_command(&executable, policy_files)))
            .path_context("run", &executable);
    }
    Ok(())
}

async fn serve_until_stopped(machine: Machine, executable: &Path) -> Result<StopReason> {
    let termination = signals::listen_for_termination().path_context("handle", "signals")?;
    log::init(&machine.dirs)?;
    let path = files::get_socket_path(&machine.dirs);
    let pool_path = files::get_pool_socket_path(&machine.dirs);
    let (_lock, listener, pool_listener) = lock_and_bind_sockets(&machine.dirs)?;
    // The daemon's working directory must not prevent an unmount.
    env::set_current_dir("/").path_context("enter", "/")?;
    let state = DaemonState::new(machine, shared_servers::create_pool(executable)?)?;
    tracing::info!(version = state.hello.version, pid = state.hello.pid, socket = ?path, "started");

    tokio::spawn(resume_workspaces(state.clone()));
    let reason = select! {
        () = accept_clients(&state, listener) => StopReason::Request,
        () = shared_servers::accept_sessions(state.pool.clone(), pool_listener) => StopReason::Request,
        reason = wait_for_replacement(&state, &path, executable) => reason,
        () = termination => StopReason::Signal,
    };
    if reason != StopReason::SocketRemoved {
        let _ = fs::remove_file(&path);
        let _ = fs::remove_file(&pool_path);
    }
    state.stopping.send_replace(true);
    shared_servers::stop_servers(&state.pool).await;
    let is_finished = timeout(SHUTDOWN_TIMEOUT, state.stopping.closed()).await.is_ok();
    tracing::info!(cause = ?reason, is_finished, "stopped");
    Ok(reason)
}

/// Binds the API's socket and the pool's. This process is the user's only daemon while it holds the
/// returned lock file.
fn lock_and_bind_sockets(dirs: &Dirs) -> Result<(File, Listener, Listener)> {
    ensure_private_dir(&dirs.runtime)?;
    let lock = files::acquire_lock(dirs, || match Client::connect(dirs) {
        Some(client) => {
            let message = format!("a daemon is already running, as process {}", client.hello.pid);
            Err(Error::new(ErrorKind::Refused, message).hint("`providerctl daemon stop` stops it"))
        }
        None => Ok(()),
    })?;
    // Remove files left by a killed daemon or client.
    let (socket_path, plans_dir) = (files::get_socket_path(dirs), files::get_plans_dir(dirs));
    let pool_socket_path = files::get_pool_socket_path(dirs);
    let _ = fs::remove_file(&socket_path);
    let _ = fs::remove_file(&pool_socket_path);
    let _ = fs::remove_dir_all(&plans_dir);
    ensure_private_dir(&plans_dir)?;
    // A daemon that responds on `socket_path` must already accept sessions.
    let pool_listener = Listener::bind(&pool_socket_path)?;
    Ok((lock, Listener::bind(&socket_path)?, pool_listener))
}

/// Accepts connections until a client requests shutdown.
async fn accept_clients(state: &Arc<DaemonState>, listener: Listener) {
    let permits = Arc::new(Semaphore::new(MAX_CLIENTS));
    loop {
        let stream = select! { stream = listener.accept() => stream, () = state.wait_for_shutdown() => return };
        tokio::spawn(connection::serve_client(state.clone(), stream, permits.clone()));
    }
}

/// Recovers interrupted applies and torn files, and resumes watching, in every known workspace.
async fn resume_workspaces(state: Arc<DaemonState>) {
    let machine = state.machine.clone();
    let workspaces = run_blocking(move || host::list_recorded_workspaces(&machine)).await;
    let workspaces = workspaces.inspect_err(|error| tracing::error!(%error)).unwrap_or_default();
    for batch in workspaces.chunks(RESUME_BATCH_SIZE) {
        let spawn_task = |workspace: &Workspace| {
            tokio::spawn(resume_workspace(state.clone(), workspace.clone()))
        };
        let tasks: Vec<_> = batch.iter().map(spawn_task).collect();
        for task in tasks {
            let _ = timeout(RESUME_TIMEOUT, task).await;
        }
    }
}

async fn resume_workspace(state: Arc<DaemonState>, workspace: Workspace) {
    let root = workspace.root.clone();
    let task = async {
        // A watcher runs recovery as part of its inspection, and waits for a missing root.
        if !watcher::resume_watcher(&state, &workspace).await?
            && workspace.workspace_exists()
            && host::needs_recovery(&workspace)?
        {
            let job = Job::Task(Box::new(workspace), Task::Recover);
            state.run_job(&root, &job, drop, future::pending()).await?;
        }
        Ok(())
    };
    if let Err(error) = task.await {
        state.publish(&root, EventKind::Failed { error });
    }
}

/// Resolves when `socket` is deleted or replaced, or a runnable build has replaced `executable`.
async fn wait_for_replacement(state: &DaemonState, socket: &Path, executable: &Path) -> StopReason {
    let (bound_id, subscription) = (read_socket_id(socket), state.file_watcher.subscribe());
    let watchlist =
        Watchlist { files: [socket, executable].map(PathBuf::from).into(), ..Watchlist::default() };
    loop {
        state.file_watcher.update_watches(&subscription, &watchlist);
        if bound_id.is_none() || read_socket_id(socket) != bound_id {
            return StopReason::SocketRemoved;
        }
        let is_new_build =
            process::read_build_id(executable).is_ok_and(|id| id != state.hello.build);
        if is_new_build && is_runnable(executable).await {
            return StopReason::Upgrade;
        }
        subscription.changed().await;
        UPGRADE_DEBOUNCE.wait(&subscription).await;
    }
}

async fn is_runnable(executable: &Path) -> bool {
    let mut command = tokio::process::Command::new(executable);
    command.arg("--version").stdin(Stdio::null()).stdout(Stdio::null()).kill_on_drop(true);
    matches!(timeout(SHUTDOWN_TIMEOUT, command.status()).await, Ok(Ok(status)) if status.success())
}
