//! Starts rayon's global thread pool within the process's resource limits.
//!
//! By default, rayon panics if it cannot spawn one thread per core.

use std::{
    env, io, iter,
    num::NonZero,
    sync::mpsc::{self, Sender},
    thread,
};

use rayon::{ThreadBuilder, ThreadPoolBuilder};

use crate::sys::limits;

/// Address space budget per worker: glibc reserves up to 128 MiB for each thread's heap.
const ADDRESS_SPACE_PER_THREAD: u64 = 1 << 30;

/// Process limit budget per worker. Providers and git need the remainder.
const PROCESSES_PER_THREAD: u64 = 32;

/// Starts a pool with one worker per core, or fewer under a limit. The calling thread is the first
/// worker, so that a short parallel step does not wait for another thread to wake.
pub(crate) fn start_global_pool() {
    let core_count = thread::available_parallelism().map_or(1, NonZero::get);
    let requested_count = env::var("RAYON_NUM_THREADS").ok().and_then(|text| text.parse().ok());
    let thread_count = compute_thread_count(
        requested_count.map_or(core_count, NonZero::get),
        limits::get_process_limit(),
        limits::get_address_space_limit(),
    );
    // The global pool can be built only once, so its threads are spawned before its size is fixed.
    let mut workers: Vec<_> =
        iter::from_fn(|| spawn_worker().ok()).take(thread_count - 1).collect();
    if workers.len() < thread_count - 1 {
        // A limit such as a cgroup's is exhausted; dropping a sender ends its thread.
        workers.clear();
    }
    let builder = ThreadPoolBuilder::new().num_threads(workers.len() + 1).use_current_thread();
    let builder = builder.spawn_handler(|worker| {
        workers[worker.index() - 1].send(worker).map_err(|_| io::ErrorKind::BrokenPipe.into())
    });
    // The only error is that the pool exists already.
    let _ = builder.build_global();
}

/// Makes the calling thread the pool's only worker. No other thread may then wait for the pool.
pub(crate) fn use_current_thread() {
    // The only error is that the pool exists already.
    let _ = ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global();
}

fn spawn_worker() -> io::Result<Sender<ThreadBuilder>> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || receiver.recv().map(ThreadBuilder::run))?;
    Ok(sender)
}

fn compute_thread_count(
    core_count: usize,
    process_limit: Option<u64>,
    address_space_limit: Option<u64>,
) -> usize {
    let budgets = [
        process_limit.map(|limit| limit / PROCESSES_PER_THREAD),
        address_space_limit.map(|limit| limit / ADDRESS_SPACE_PER_THREAD),
    ];
    let budgets = budgets.into_iter().flatten().filter_map(|budget| usize::try_from(budget).ok());
    budgets.fold(core_count, usize::min).max(1)
}
