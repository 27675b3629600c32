//! Defers the termination signals during a critical section.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    flag,
};

#[derive(Default)]
struct SignalFlags {
    is_received: Arc<AtomicBool>,
    is_fatal: Arc<AtomicBool>,
}

static FLAGS: OnceLock<SignalFlags> = OnceLock::new();

/// Makes a termination signal set a flag instead of killing the process.
pub(crate) fn defer_termination() {
    FLAGS.get_or_init(register_handlers).is_fatal.store(false, Ordering::Relaxed);
}

/// Makes a termination signal kill the process again.
pub(crate) fn allow_termination() {
    if let Some(flags) = FLAGS.get() {
        flags.is_fatal.store(true, Ordering::Relaxed);
    }
}

/// Returns `true` if a termination signal has been deferred.
pub(crate) fn is_termination_requested() -> bool {
    FLAGS.get().is_some_and(|flags| flags.is_received.load(Ordering::Relaxed))
}

fn register_handlers() -> SignalFlags {
    let flags = SignalFlags::default();
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // If registration fails, the signal kills the process, which recovery also handles.
        let _ = flag::register_conditional_default(signal, flags.is_fatal.clone());
        let _ = flag::register(signal, flags.is_received.clone());
    }
    flags
}
