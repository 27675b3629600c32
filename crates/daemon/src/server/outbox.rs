//! Queues the messages for one client.

use serde::Serialize;
use tokio::sync::mpsc;

use crate::wire::rpc;

/// Queue of messages to a client. The connection closes when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Outbox(pub(crate) mpsc::Sender<String>);

impl Outbox {
    /// Queues `message`, waiting for capacity. Drops it if the client has disconnected.
    pub(crate) async fn send(&self, message: &impl Serialize) {
        if let Ok(line) = rpc::to_line(message) {
            let _ = self.0.send(line).await;
        }
    }

    /// Queues `message`, or drops it if the queue is full.
    pub(crate) fn try_send(&self, message: &impl Serialize) {
        let _ = rpc::to_line(message).map(|line| self.0.try_send(line));
    }

    /// Resolves once the client has disconnected.
    pub(crate) async fn closed(&self) {
        self.0.closed().await;
    }
}
