//! Reads a workspace under its shared lock, which is never held during a fetch.

use std::{
    fs::File,
    sync::{Mutex, OnceLock},
};

use diagnostics::{IoContext, Result};
use providerctl_fs::{LockMode, durable};

use super::{RootLock, Workspace, wait_for_lock};
use crate::{
    event::{Event, Observer},
    ledger::Ledger,
    state_dir::StateDir,
};

/// The last generation's number, and whether an intent is open. Every transaction changes one of
/// the two.
type Revision = (Option<u64>, bool);

/// Runs `read` under the shared lock of `workspace`, until a run overlaps no transaction.
pub(super) fn read_consistently<T>(
    workspace: &Workspace,
    observer: &dyn Observer,
    read: impl Fn(&dyn Observer) -> Result<T>,
) -> Result<T> {
    loop {
        let lock = lock_shared(&workspace.state, observer)?;
        let had_lock_file = lock.is_some();
        let lock = Some((RootLock::acquire(workspace, LockMode::Shared, observer)?, lock));
        let (lock, revision_at_release) = (Mutex::new(lock), OnceLock::new());
        let fetch_observer =
            FetchObserver { state: &workspace.state, observer, lock, revision_at_release };
        let result = read(&fetch_observer);
        let is_consistent = match fetch_observer.revision_at_release.get() {
            // The workspace's first apply may have started during `read`.
            _ if !had_lock_file => !workspace.state.lock_path().exists(),
            Some(revision) => {
                let _lock = lock_shared(&workspace.state, observer)?;
                read_revision(&workspace.state) == *revision
            }
            None => true,
        };
        if is_consistent {
            return result;
        }
    }
}

/// Blocks applies until the file is dropped. Returns `None` before the first apply.
fn lock_shared(state: &StateDir, observer: &dyn Observer) -> Result<Option<File>> {
    let path = state.lock_path();
    let file = durable::ignore_not_found(File::open(&path)).path_context("open", &path)?;
    if let Some(file) = &file {
        wait_for_lock(file.try_lock_shared(), || file.lock_shared(), observer)
            .path_context("lock", &path)?;
    }
    Ok(file)
}

fn read_revision(state: &StateDir) -> Revision {
    (Ledger::read_generation_number(state).ok(), state.has_intent())
}

/// An observer that releases `lock` when the first fetch starts.
struct FetchObserver<'a> {
    state: &'a StateDir,
    observer: &'a dyn Observer,
    lock: Mutex<Option<(RootLock, Option<File>)>>,
    revision_at_release: OnceLock<Revision>,
}

impl Observer for FetchObserver<'_> {
    fn handle_event(&self, event: Event) {
        if matches!(event, Event::Fetching { .. }) {
            self.revision_at_release.get_or_init(|| read_revision(self.state));
            diagnostics::lock(&self.lock).take();
        }
        self.observer.handle_event(event);
    }

    fn is_cancelled(&self) -> bool {
        self.observer.is_cancelled()
    }
}
