//! Runs blocking operations on other threads.

use std::{
    sync::{Arc, Mutex},
    thread,
};

use diagnostics::lock;
use tokio::sync::{Semaphore, oneshot};

/// Runs `operation`, which does file I/O, outside the thread that serves the clients.
pub(crate) async fn run_blocking<T: Send + 'static>(
    operation: impl FnOnce() -> T + Send + 'static,
) -> T {
    static THREAD_PERMITS: Semaphore = Semaphore::const_new(2);
    let _permit = THREAD_PERMITS.acquire().await;
    let (sender, receiver) = oneshot::channel();
    let task = Arc::new(Mutex::new(Some(move || _ = sender.send(operation()))));
    let run_task = move || lock(&task).take().map(|task| task());
    // If the process limit is reached, run the task inline; `spawn_blocking` would panic.
    if thread::Builder::new().spawn(run_task.clone()).is_ok() {
        drop(run_task);
    } else {
        run_task();
    }
    receiver.await.unwrap_or_else(|_| panic!("a blocking task panicked"))
}
