//! Watches directories through inotify, with a mask for each, so that unrelated changes in an
//! ancestor emit no events.

use std::{
    collections::HashMap,
    ffi::OsStr,
    io,
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
    thread,
};

use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    io::Errno,
};

use super::{ActiveWatches, WatchEvent, filter::WatchFilter};

const SELF_EVENTS: WatchFlags = WatchFlags::MOVE_SELF.union(WatchFlags::DELETE_SELF);
const ENTRY_EVENTS: WatchFlags =
    WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVE);
const CONTENT_EVENTS: WatchFlags =
    WatchFlags::MODIFY.union(WatchFlags::CLOSE_WRITE).union(WatchFlags::ATTRIB);

/// A watch descriptor.
pub(super) type WatchId = i32;

pub(super) struct Backend(OwnedFd);

impl Backend {
    /// Starts a thread that calls `on_event`. Returns `None` if the kernel refuses a watcher.
    pub(super) fn start(
        on_event: impl Fn(WatchEvent<'_>) + Send + 'static,
    ) -> io::Result<Option<Self>> {
        let Ok(fd) = inotify::init(CreateFlags::CLOEXEC) else { return Ok(None) };
        let reader_fd = fd.try_clone()?;
        thread::Builder::new().spawn(move || read_events(&reader_fd, on_event))?;
        Ok(Some(Self(fd)))
    }

    pub(super) fn add_watches(&mut self, filters: HashMap<&Path, WatchFilter>) -> ActiveWatches {
        let mut active = ActiveWatches::default();
        for (dir, filter) in filters {
            match inotify::add_watch(&self.0, dir, build_mask(&filter)) {
                Ok(watch) => active.filters.entry(watch).or_default().merge(filter),
                Err(error) => active.is_partial |= matches!(error, Errno::NOSPC | Errno::NOMEM),
            }
        }
        active
    }

    pub(super) fn remove_watches(&mut self, watches: impl Iterator<Item = WatchId>) {
        for watch in watches {
            // The kernel has already removed the watch if its directory was deleted.
            let _ = inotify::remove_watch(&self.0, watch);
        }
    }
}

fn read_events(fd: &OwnedFd, on_event: impl Fn(WatchEvent<'_>)) {
    let mut buffer = [MaybeUninit::uninit(); 16 * 1024];
    let mut reader = inotify::Reader::new(fd, &mut buffer);
    loop {
        match reader.next() {
            Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                on_event(WatchEvent::Overflow)
            }
            Ok(event) => {
                let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
                on_event(WatchEvent::Change(&event.wd(), name));
            }
            Err(Errno::INTR) => {}
            Err(error) => return tracing::error!(%error, "cannot read inotify events"),
        }
    }
}

fn build_mask(filter: &WatchFilter) -> WatchFlags {
    let mut mask = SELF_EVENTS | WatchFlags::MASK_ADD | WatchFlags::ONLYDIR;
    mask.set(ENTRY_EVENTS, filter.match_all || !filter.names.is_empty());
    mask.set(CONTENT_EVENTS, filter.match_all || filter.match_writes);
    mask
}
