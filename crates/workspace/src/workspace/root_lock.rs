//! Locks a workspace's root, which also excludes commands that use another state directory.

use std::io;

use diagnostics::{Error, IoContext, Result};
use harness::Scope;
use providerctl_fs::{DirectoryLock, LockMode, durable};

use crate::{
    event::{Event, Observer},
    workspace::Workspace,
};

/// A guard that holds the lock until it is dropped.
pub struct RootLock {
    _locks: Vec<DirectoryLock>,
}

impl RootLock {
    /// Locks the root of `workspace`. Call this after locking its state directory, never before.
    pub(crate) fn acquire(
        workspace: &Workspace,
        mode: LockMode,
        observer: &dyn Observer,
    ) -> Result<Self> {
        // The user's root does not exist before the first apply, but the home does.
        let home = (workspace.scope == Scope::User).then_some(&workspace.machine.dirs.home);
        let mut is_reported = false;
        let mut on_wait = || {
            if !std::mem::replace(&mut is_reported, true) {
                observer.handle_event(Event::Waiting);
            }
            if observer.is_cancelled() { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
        };
        let mut locks = Vec::new();
        for directory in home.into_iter().chain([&workspace.root]) {
            match durable::ignore_not_found(DirectoryLock::acquire(directory, mode, &mut on_wait)) {
                Err(_) if observer.is_cancelled() => return Err(Error::new_interrupted()),
                lock => locks.extend(lock.path_context("lock", directory)?),
            }
        }
        Ok(Self { _locks: locks })
    }
}
