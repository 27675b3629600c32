//! Connects the sessions of `mcp run` to the pool of shared servers, and reports on its processes.

use std::{env, path::Path, sync::Arc, thread, time::Duration};

use diagnostics::{Error, Result};
use mcp::{ServerPool, SharedProcess};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

use crate::{
    sys::{memory::measure_process_groups, socket::Listener},
    wire::model::ServerProcessInfo,
};

/// Maximum number of attached sessions. Each further session starts its own server process.
const MAX_SESSIONS: usize = 512;

const IDLE_TIMEOUT_VARIABLE: &str = "PROVIDERCTL_IDLE_TIMEOUT";
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// Time allowed for the servers to exit. Their watchdogs kill them before that.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Creates the pool, which starts servers through `executable`.
pub(super) fn create_pool(executable: &Path) -> Result<Arc<ServerPool>> {
    let idle_timeout = match env::var(IDLE_TIMEOUT_VARIABLE).ok().filter(|text| !text.is_empty()) {
        None => DEFAULT_IDLE_TIMEOUT,
        Some(text) => text.parse().map(Duration::from_secs).map_err(|_| {
            let message = format!("`{IDLE_TIMEOUT_VARIABLE}` must be whole seconds, not `{text}`");
            Error::new_invalid(message)
        })?,
    };
    Ok(Arc::new(ServerPool::new(executable.to_owned(), idle_timeout)))
}

/// Serves each session on its own thread, so that a large message does not delay the API.
pub(super) async fn accept_sessions(pool: Arc<ServerPool>, listener: Listener) {
    let permits = Arc::new(Semaphore::new(MAX_SESSIONS));
    loop {
        let stream = listener.accept().await;
        let permit = permits.clone().try_acquire_owned();
        let (true, Ok(permit)) = (stream.is_peer_current_user(), permit) else { continue };
        let pool = pool.clone();
        let start_result = stream.into_mcp_socket().and_then(|socket| {
            thread::Builder::new().spawn(move || {
                if let Err(error) = pool.serve_client(socket) {
                    tracing::warn!(%error, "cannot start a shared server");
                }
                drop(permit);
                sandbox::release_free_memory();
            })
        });
        if let Err(error) = start_result {
            tracing::warn!(%error, "cannot serve a session");
        }
    }
}

/// Stops the servers, and waits until they have exited.
pub(super) async fn stop_servers(pool: &ServerPool) {
    pool.stop_servers();
    let wait_for_exits = async {
        while !pool.is_empty() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    let _ = timeout(EXIT_TIMEOUT, wait_for_exits).await;
}

/// Describes the running servers. Blocks while it measures their memory.
pub(super) fn describe_processes(pool: &ServerPool) -> Vec<ServerProcessInfo> {
    let processes = pool.list_processes();
    let memory = if processes.is_empty() { Default::default() } else { measure_process_groups() };
    let describe_process = |process: SharedProcess| ServerProcessInfo {
        memory_bytes: memory.get(&process.group_id).copied(),
        workspace: process.workspace,
        name: process.name.to_string(),
        pid: process.pid,
        client_count: process.client_count,
    };
    processes.into_iter().map(describe_process).collect()
}
