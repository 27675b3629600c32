//! Detects file changes through one kernel watcher shared by the whole daemon.
//!
//! Notifications do not name the changed file, so a lost event causes only one extra inspection.

mod filter;
#[cfg(all(target_os = "linux", not(feature = "posix")))]
mod linux;
#[cfg(any(not(target_os = "linux"), feature = "posix"))]
mod posix;

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use diagnostics::lock;
use host::Watchlist;
use tokio::{sync::Notify, time::timeout};

use self::filter::{WatchFilter, build_filters};
#[cfg(all(target_os = "linux", not(feature = "posix")))]
use self::linux::{Backend, WatchId};
#[cfg(any(not(target_os = "linux"), feature = "posix"))]
use self::posix::{Backend, WatchId};

/// Polling interval used when watches are unavailable.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// An event of a back end.
#[derive(Clone, Copy)]
enum WatchEvent<'a> {
    /// The kernel has dropped events.
    Overflow,
    /// The named entry of a watched directory has changed, or else the directory itself.
    Change(&'a WatchId, Option<&'a OsStr>),
}

/// The watches that a back end has added.
#[derive(Default)]
struct ActiveWatches {
    filters: BTreeMap<WatchId, WatchFilter>,
    /// `true` if a limit of the kernel prevented some of the watches.
    is_partial: bool,
}

pub(crate) struct FileWatcher {
    /// `None` if the user's instance limit is reached. Locked while watches are added or removed,
    /// since two subscriptions may share a watch.
    backend: Option<Mutex<Backend>>,
    subscriptions: Arc<Subscriptions>,
}

#[derive(Default)]
struct Subscriptions(Mutex<Vec<Weak<Subscription>>>);

/// The watches of one task.
#[derive(Default)]
pub(crate) struct Subscription {
    /// Event filters by watch.
    filters: Mutex<BTreeMap<WatchId, WatchFilter>>,
    notify: Notify,
    has_overflowed: AtomicBool,
    is_partial: AtomicBool,
}

impl Subscriptions {
    fn list(&self) -> Vec<Arc<Subscription>> {
        lock(&self.0).iter().filter_map(Weak::upgrade).collect()
    }
}

impl FileWatcher {
    pub(crate) fn start() -> std::io::Result<Arc<Self>> {
        let subscriptions = Arc::<Subscriptions>::default();
        let receivers = Arc::clone(&subscriptions);
        let backend = Backend::start(move |event| {
            receivers.list().iter().for_each(|subscription| subscription.handle_event(event));
        })?;
        Ok(Arc::new(Self { backend: backend.map(Mutex::new), subscriptions }))
    }

    pub(crate) fn subscribe(&self) -> Arc<Subscription> {
        let subscription = Arc::default();
        let mut subscriptions = lock(&self.subscriptions.0);
        subscriptions.retain(|subscription| subscription.strong_count() > 0);
        subscriptions.push(Arc::downgrade(&subscription));
        subscription
    }

    /// Replaces the watches of `subscription` with `watchlist`. Returns `true` if a watch was added
    /// or changed, in which case a change since `watchlist` was computed may have been missed.
    pub(crate) fn update_watches(
        &self,
        subscription: &Subscription,
        watchlist: &Watchlist,
    ) -> bool {
        let Some(backend) = &self.backend else {
            subscription.is_partial.store(true, Ordering::Relaxed);
            return false;
        };
        let desired_filters = build_filters(watchlist);
        let mut backend = lock(backend);
        let ActiveWatches { filters: active, is_partial } = backend.add_watches(desired_filters);
        subscription.is_partial.store(is_partial, Ordering::Relaxed);
        let mut filters = lock(&subscription.filters);
        let is_extended = active.iter().any(|(watch, filter)| filters.get(watch) != Some(filter));
        let previous_filters = std::mem::replace(&mut *filters, active);
        drop(filters);
        let subscriptions = self.subscriptions.list();
        let is_unused = |watch: &WatchId| {
            !subscriptions.iter().any(|other| lock(&other.filters).contains_key(watch))
        };
        backend.remove_watches(previous_filters.into_keys().filter(is_unused));
        is_extended
    }
}

impl Subscription {
    fn handle_event(&self, event: WatchEvent<'_>) {
        match event {
            WatchEvent::Overflow => self.has_overflowed.store(true, Ordering::Relaxed),
            WatchEvent::Change(watch, name) => {
                if !lock(&self.filters).get(watch).is_some_and(|filter| filter.matches(name)) {
                    return;
                }
            }
        }
        self.notify.notify_one();
    }

    /// Resolves once a watched path may have changed since the previous call.
    pub(crate) async fn changed(&self) {
        if self.is_partial() {
            let _ = timeout(POLL_INTERVAL, self.notify.notified()).await;
        } else {
            self.notify.notified().await;
        }
    }

    /// Resolves on the next matching event, without polling.
    pub(crate) async fn wait_for_event(&self) {
        self.notify.notified().await;
    }

    /// Returns `true` if the kernel rejected some of the watches.
    pub(crate) fn is_partial(&self) -> bool {
        self.is_partial.load(Ordering::Relaxed)
    }

    /// Returns `true` if the kernel has dropped events since the previous call.
    pub(crate) fn take_overflow(&self) -> bool {
        self.has_overflowed.swap(false, Ordering::Relaxed)
    }
}
