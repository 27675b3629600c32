//! Watches directories through the `notify` crate, which uses FSEvents on macOS.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::SystemTime,
};

use notify::{
    Event, EventKind, PathOp, RecommendedWatcher, Watcher,
    event::{AccessKind, AccessMode, ModifyKind},
};
use providerctl_fs::FileId;

use super::{ActiveWatches, WatchEvent, filter::WatchFilter};

/// The real path of a watched directory, which is how events name it.
pub(super) type WatchId = PathBuf;

/// The identity of a directory. The creation time distinguishes a reused inode.
type DirIdentity = (FileId, Option<SystemTime>);

pub(super) struct Backend {
    watcher: RecommendedWatcher,
    /// The directory that each path named when its watch was added.
    watched_dirs: BTreeMap<WatchId, DirIdentity>,
}

impl Backend {
    /// Starts a thread that calls `on_event`. Returns `None` if the kernel refuses a watcher.
    pub(super) fn start(
        on_event: impl Fn(WatchEvent<'_>) + Send + 'static,
    ) -> io::Result<Option<Self>> {
        let (sender, events) = mpsc::channel::<notify::Result<Event>>();
        // Any failure of `notify` selects polling, but a lack of threads must stop the daemon.
        thread::Builder::new().spawn(move || {
            for event in events {
                match event {
                    Ok(event) if !event.need_rescan() => forward_event(&event, &on_event),
                    _ => on_event(WatchEvent::Overflow),
                }
            }
        })?;
        let watcher = notify::recommended_watcher(sender);
        Ok(watcher.ok().map(|watcher| Self { watcher, watched_dirs: BTreeMap::new() }))
    }

    pub(super) fn add_watches(&mut self, filters: HashMap<&Path, WatchFilter>) -> ActiveWatches {
        let (mut active, mut added_dirs) = (ActiveWatches::default(), BTreeMap::new());
        for (dir, filter) in filters {
            // FSEvents delivers all events beneath a watched path, so `/` must not be watched.
            // It reports the move of an ancestor as a change of the watched directory.
            if cfg!(target_os = "macos") && filter == WatchFilter::default() {
                continue;
            }
            let Some((path, identity)) = identify_dir(dir) else { continue };
            if self.watched_dirs.get(&path) != Some(&identity) {
                added_dirs.insert(path.clone(), identity);
            }
            active.filters.entry(path).or_default().merge(filter);
        }
        // Each update restarts the FSEvents stream, so all additions are one batch.
        let operations: Vec<_> = added_dirs.keys().map(PathOp::watch_non_recursive).collect();
        active.is_partial =
            !operations.is_empty() && self.watcher.update_paths(operations).is_err();
        if !active.is_partial {
            self.watched_dirs.append(&mut added_dirs);
        }
        active
    }

    pub(super) fn remove_watches(&mut self, watches: impl Iterator<Item = WatchId>) {
        for path in watches {
            self.watched_dirs.remove(&path);
            // The watch is already removed if its directory was deleted.
            let _ = self.watcher.unwatch(&path);
        }
    }
}

fn identify_dir(dir: &Path) -> Option<(WatchId, DirIdentity)> {
    let path = dir.canonicalize().ok()?;
    let metadata = path.metadata().ok().filter(|metadata| metadata.is_dir())?;
    Some((path, (FileId::from(&metadata), metadata.created().ok())))
}

fn forward_event(event: &Event, on_event: &impl Fn(WatchEvent<'_>)) {
    if matches!(event.kind, EventKind::Access(kind) if kind != AccessKind::Close(AccessMode::Write))
    {
        return;
    }
    for path in &event.paths {
        if matches!(event.kind, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))) {
            on_event(WatchEvent::Change(path, None));
        }
        if let Some(parent) = path.parent() {
            on_event(WatchEvent::Change(&parent.to_owned(), path.file_name()));
        }
    }
}
