//! Lists the descendants of this process, and signals them.

use std::collections::HashMap;

use rustix::process::{Pid, Signal, getpid, kill_process};

use super::backend;

/// The descendants that were running at one moment.
pub(crate) struct ProcessTree(Vec<Pid>);

impl ProcessTree {
    pub(crate) fn find_descendants() -> Self {
        Self(Vec::new()).refresh()
    }

    /// Lists the descendants again, keeping those that have been orphaned since this listing.
    pub(crate) fn refresh(&self) -> Self {
        let mut children = HashMap::<Pid, Vec<Pid>>::new();
        for (pid, parent) in backend::list_processes() {
            children
                .entry(if self.0.contains(&pid) { getpid() } else { parent })
                .or_default()
                .push(pid);
        }
        let (mut descendants, mut pending_pids) = (Vec::new(), vec![getpid()]);
        while let Some(parent) = pending_pids.pop() {
            let pids = children.remove(&parent).unwrap_or_default();
            descendants.extend(&pids);
            pending_pids.extend(pids);
        }
        Self(descendants)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sends SIGTERM to the processes.
    pub(crate) fn terminate(&self) {
        self.send_signal(Signal::TERM);
    }

    /// Sends SIGKILL to the processes.
    pub(crate) fn kill(&self) {
        self.send_signal(Signal::KILL);
    }

    fn send_signal(&self, signal: Signal) {
        for &pid in &self.0 {
            // The process may have exited since it was listed.
            let _ = kill_process(pid, signal);
        }
    }

    /// Returns a value that changes while the processes transfer data, if the system reports one.
    pub(crate) fn sample_progress(&self) -> Option<u64> {
        backend::sample_progress(&self.0)
    }

    /// Returns `true` if a process is known to wait for input at a prompt.
    pub(crate) fn is_prompting(&self) -> bool {
        backend::is_prompting(&self.0)
    }
}

pub(super) fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}
