//! Runs one job in a worker process. The job is read from stdin, and EOF on stdin cancels it.

mod job;

use std::{
    io::{self, Write},
    process,
    sync::Mutex,
    thread,
};

use diagnostics::{Error, IoContext, Result, lock};
use workspace::{Event, Observer, Workspace};

use self::job::Reporter;
use crate::{
    sys::process::detach,
    wire::{
        job::{Job, Message, Query},
        model::EventKind,
        rpc,
    },
};

/// The command line's implementation of each [`Query`].
pub type QueryHandler<'a> = &'a dyn Fn(Query, &Workspace) -> Result<serde_json::Value>;

/// The job's phase, read by the thread that handles cancellation.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The job has written nothing yet, so the process can exit even while blocked on a lock or the
    /// network.
    Reading,
    /// The job must run until it commits or aborts.
    Writing,
    Cancelled,
}

static PHASE: Mutex<Phase> = Mutex::new(Phase::Reading);

/// Runs the job read from stdin, and writes its messages to stdout.
pub fn run_worker(handle_query: QueryHandler) -> Result<()> {
    // Without a terminal, Ctrl-C reaches only the daemon, and git cannot prompt for a password.
    let _ = detach();
    let mut line = String::new();
    if io::stdin().read_line(&mut line).path_context("read", "the job")? == 0 {
        // The daemon has exited before it sent a job.
        return Ok(());
    }
    let job: Job = rpc::parse(&line)?;
    let listener =
        thread::Builder::new().spawn(wait_for_cancellation).path_context("start", "a thread");
    let result = listener.and_then(|_| job.run(&StdoutReporter, handle_query));
    enter_write_phase();
    send_message(&Message::Done(result));
    Ok(())
}

fn wait_for_cancellation() {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    let mut phase = lock(&PHASE);
    if *phase == Phase::Reading {
        send_message(&Message::Done(Err(Error::new_interrupted())));
        process::exit(0);
    }
    *phase = Phase::Cancelled;
}

/// Prevents cancellation from exiting the process.
fn enter_write_phase() {
    let mut phase = lock(&PHASE);
    if *phase == Phase::Reading {
        *phase = Phase::Writing;
    }
}

fn send_message(message: &Message) {
    let line = rpc::to_line(message).or_else(|error| rpc::to_line(&Message::Done(Err(error))));
    // A job that has started writing continues even if the daemon has been killed.
    let _ = io::stdout().lock().write_all(line.unwrap_or_default().as_bytes());
}

struct StdoutReporter;

impl Observer for StdoutReporter {
    fn handle_event(&self, event: Event) {
        if event == Event::Recovering {
            enter_write_phase();
        }
        send_message(&Message::Progress(event));
    }

    fn release_free_memory(&self) {
        sandbox::release_free_memory();
    }

    fn enter_critical_section(&self) {
        enter_write_phase();
    }

    fn is_cancelled(&self) -> bool {
        *lock(&PHASE) == Phase::Cancelled
    }
}

impl Reporter for StdoutReporter {
    fn publish(&self, kind: EventKind) {
        send_message(&Message::Event(kind));
    }
}
