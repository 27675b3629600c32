//! Reads an event stream of a remote server, and reopens it after a disconnection.

use std::{io, thread, time::Duration};

use ureq::{
    Body,
    http::{HeaderName, Method},
};

use crate::remote::{Connection, EventStream, is_event_stream};

const LAST_EVENT_HEADER: HeaderName = HeaderName::from_static("last-event-id");

/// The delay before a reconnection, unless the server has sent a `retry` field.
const DEFAULT_RETRY_DELAY: Duration = Duration::from_secs(1);

/// The bounds of the delay, which doubles with each connection that has no event.
const MIN_RETRY_DELAY: Duration = Duration::from_millis(50);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);

/// The number of consecutive reconnections without an event after which a request fails.
const MAX_RESPONSE_ATTEMPTS: u32 = 3;

/// The content of a stream.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StreamKind {
    /// The response to a request, which can be resumed only after an event with an ID.
    Response,
    /// The server's own messages. This stream is reopened until the server refuses it.
    Notifications,
}

/// An iterator over the events of a stream and of its continuations.
pub(super) struct ResumingStream {
    connection: Connection,
    events: EventStream,
    kind: StreamKind,
    /// The number of reconnections since the last event.
    attempt_count: u32,
}

impl ResumingStream {
    pub(super) fn new(connection: Connection, body: Body, kind: StreamKind) -> Self {
        Self { connection, events: EventStream::new(body), kind, attempt_count: 0 }
    }

    /// Requests the continuation of the stream. Returns `false` if there is none.
    fn reconnect(&mut self) -> bool {
        let last_id = self.events.get_last_id().and_then(|id| id.try_into().ok());
        let is_resumable = last_id.is_some();
        self.connection.client.headers.extend(last_id.map(|id| (LAST_EVENT_HEADER, id)));
        while self.kind == StreamKind::Notifications
            || (is_resumable && self.attempt_count < MAX_RESPONSE_ATTEMPTS)
        {
            let delay = self.events.get_retry_delay().unwrap_or(DEFAULT_RETRY_DELAY);
            let factor = 2u32.saturating_pow(self.attempt_count);
            thread::sleep(delay.max(MIN_RETRY_DELAY).saturating_mul(factor).min(MAX_RETRY_DELAY));
            self.attempt_count += 1;
            match self.connection.send_request(&Method::GET, "") {
                Ok(response) if is_event_stream(&response) => {
                    self.events.continue_with(response.into_body());
                    return true;
                }
                Ok(response) if !response.status().is_server_error() => break,
                _ => {}
            }
        }
        false
    }
}

impl Iterator for ResumingStream {
    type Item = io::Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.events.next() {
                Some(Ok(text)) => {
                    self.attempt_count = 0;
                    return Some(Ok(text));
                }
                // A continuation would repeat the event that could not be read.
                Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                    return Some(Err(error));
                }
                end if !self.reconnect() => return end,
                _ => {}
            }
        }
    }
}
