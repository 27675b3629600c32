//! Queues lines for a peer, so that a peer that does not read blocks only one thread.

use std::{
    collections::VecDeque,
    io,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread::JoinHandle,
    time::Duration,
};

use diagnostics::{Result, lock};

use super::{message::Message, sys::Sink};
use crate::threads::spawn_thread;

/// Number of queued bytes above which [`Outbox::wait_for_capacity`] blocks.
const CAPACITY_BYTES: usize = 1 << 20;

/// A handle to a queue of lines. Handles are equal if they refer to the same queue.
#[derive(Clone, Default)]
pub(super) struct Outbox(Arc<SharedQueue>);

#[derive(Default)]
struct SharedQueue {
    queue: Mutex<Queue>,
    /// Signalled after each change to `queue` that a thread may wait for.
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    lines: VecDeque<Vec<u8>>,
    /// The size of `lines`, which excludes the line that is being written.
    byte_count: usize,
    is_closed: bool,
    /// The peer's stream, while the writer thread is not using it.
    sink: Option<Box<dyn Sink>>,
}

impl Outbox {
    /// Starts a thread that writes the lines, and drops `sink` once the outbox is closed and empty.
    pub(super) fn start_writer(&self, sink: impl Sink + 'static) -> Result<JoinHandle<()>> {
        lock(&self.0.queue).sink = Some(Box::new(sink));
        let outbox = self.clone();
        spawn_thread(move || {
            while let Some((line, mut sink)) = outbox.take_line_and_sink() {
                if write_line(&mut *sink, &line).is_err() {
                    break;
                }
                lock(&outbox.0.queue).sink = Some(sink);
            }
            outbox.abort();
        })
    }

    /// Writes or queues `message`, unless the outbox is closed. Never blocks.
    pub(super) fn push(&self, message: &Message) {
        let line = message.to_line();
        let mut queue = lock(&self.0.queue);
        if queue.is_closed {
            return;
        }
        // Writing on this thread avoids a context switch, which dominates the latency of a small
        // message.
        if queue.lines.is_empty()
            && let Some(sink) = queue.sink.as_mut().filter(|sink| sink.can_accept(line.len()))
        {
            if write_line(&mut **sink, &line).is_ok() {
                return;
            }
            queue.is_closed = true;
        } else {
            queue.byte_count += line.len();
            queue.lines.push_back(line);
        }
        self.0.changed.notify_all();
    }

    /// Closes the outbox. The queued lines are still written.
    pub(super) fn close(&self) {
        self.update_queue(|queue| queue.is_closed = true);
    }

    /// Closes the outbox, and discards the queued lines.
    pub(super) fn abort(&self) {
        self.update_queue(|queue| *queue = Queue { is_closed: true, ..Queue::default() });
    }

    pub(super) fn count_queued_bytes(&self) -> usize {
        lock(&self.0.queue).byte_count
    }

    /// Blocks while the queue exceeds [`CAPACITY_BYTES`], which applies backpressure to the caller.
    pub(super) fn wait_for_capacity(&self) {
        drop(self.wait_while(Queue::is_full));
    }

    /// Blocks like [`Self::wait_for_capacity`], for at most `timeout`.
    pub(super) fn wait_for_capacity_or_timeout(&self, timeout: Duration) {
        let SharedQueue { queue, changed } = &*self.0;
        drop(changed.wait_timeout_while(lock(queue), timeout, |queue| queue.is_full()));
    }

    /// Returns `true` if [`Self::wait_for_capacity`] would block.
    pub(super) fn is_full(&self) -> bool {
        lock(&self.0.queue).is_full()
    }

    fn take_line_and_sink(&self) -> Option<(Vec<u8>, Box<dyn Sink>)> {
        let mut queue = self.wait_while(|queue| queue.lines.is_empty());
        let line = queue.lines.pop_front()?;
        queue.byte_count -= line.len();
        self.0.changed.notify_all();
        Some((line, queue.sink.take()?))
    }

    fn wait_while(&self, condition: impl Fn(&Queue) -> bool) -> MutexGuard<'_, Queue> {
        let SharedQueue { queue, changed } = &*self.0;
        let guard = changed.wait_while(lock(queue), |queue| !queue.is_closed && condition(queue));
        guard.unwrap_or_else(PoisonError::into_inner)
    }

    fn update_queue(&self, update: impl FnOnce(&mut Queue)) {
        update(&mut lock(&self.0.queue));
        self.0.changed.notify_all();
    }
}

impl Queue {
    fn is_full(&self) -> bool {
        !self.is_closed && self.byte_count > CAPACITY_BYTES
    }
}

impl PartialEq for Outbox {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

fn write_line(sink: &mut dyn Sink, line: &[u8]) -> io::Result<()> {
    sink.write_all(line).and_then(|()| sink.flush())
}
