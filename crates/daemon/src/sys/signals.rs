//! Receives the signals that request termination.

use std::io;

use tokio::{
    select,
    signal::unix::{SignalKind, signal},
};

/// Installs the handlers, and returns a future that resolves on the first signal.
pub(crate) fn listen_for_termination() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {}, _ = hangup.recv() => {} }
    })
}
