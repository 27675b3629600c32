//! The operating system calls that supervise a fetch.

#[cfg(all(target_os = "linux", not(feature = "posix")))]
mod linux;
#[cfg(any(not(target_os = "linux"), feature = "posix"))]
mod posix;
mod process_tree;

pub(crate) use std::os::unix::process::parent_id as get_parent_pid;
use std::{
    io,
    sync::{Arc, atomic::AtomicBool},
};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

#[cfg(all(target_os = "linux", not(feature = "posix")))]
use self::linux as backend;
#[cfg(any(not(target_os = "linux"), feature = "posix"))]
use self::posix as backend;
pub(crate) use self::{backend::adopt_orphans, process_tree::ProcessTree};

/// Returns a flag that a termination signal sets, instead of ending this process.
pub(crate) fn catch_termination_signals() -> io::Result<Arc<AtomicBool>> {
    let is_signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        signal_hook::flag::register(signal, is_signalled.clone())?;
    }
    Ok(is_signalled)
}
