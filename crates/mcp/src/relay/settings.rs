//! Records the state that a client has set at its server, so that a new session can restore it.

use std::collections::BTreeMap;

use super::message::{Request, SET_LOG_LEVEL, SUBSCRIBE, UNSUBSCRIBE};

/// The requests that set the log level or subscribe to a resource, by their subject.
#[derive(Default)]
pub(super) struct Settings(BTreeMap<String, Request>);

impl Settings {
    /// Updates the settings, if `request` changes one.
    pub(super) fn record_request(&mut self, request: &Request) {
        let get_uri = || request.params.get::<String>(&["uri"]).unwrap_or_default();
        match request.method.as_str() {
            SET_LOG_LEVEL => _ = self.0.insert(SET_LOG_LEVEL.into(), request.clone()),
            SUBSCRIBE => _ = self.0.insert(get_uri(), request.clone()),
            UNSUBSCRIBE => _ = self.0.remove(&get_uri()),
            _ => {}
        }
    }

    pub(super) fn iter_requests(&self) -> impl Iterator<Item = &Request> {
        self.0.values()
    }
}
