//! Sends the events of the subscribed workspaces to a client.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use diagnostics::lock;
use tokio::{
    select,
    sync::broadcast::{Receiver, error::RecvError},
};

use super::{outbox::Outbox, state::DaemonState};
use crate::wire::{
    model::{Event, EventKind},
    rpc::Call,
};

/// The roots of the selected workspaces. `None` selects all of them.
#[derive(Clone, Default)]
pub(super) struct Subscription(Arc<Mutex<BTreeSet<Option<PathBuf>>>>);

impl Subscription {
    /// Adds `workspace`, and sends the current status of each newly selected workspace.
    pub(super) fn add_workspace(
        &self,
        workspace: Option<PathBuf>,
        state: &Arc<DaemonState>,
        outbox: &Outbox,
    ) {
        let mut backlog = state.watchers.collect_status_events();
        backlog.retain(|event| !self.is_selected(event));
        let events = lock(&self.0).is_empty().then(|| state.events.subscribe());
        lock(&self.0).insert(workspace);
        let (subscription, state, outbox) = (self.clone(), state.clone(), outbox.clone());
        tokio::spawn(async move {
            subscription.send_events(&outbox, &backlog).await;
            if let Some(events) = events {
                select! {
                    () = subscription.forward_events(&state, &outbox, events) => {}
                    () = outbox.closed() => {}
                }
            }
        });
    }

    fn is_selected(&self, event: &Event) -> bool {
        let roots = lock(&self.0);
        event.workspace.is_none() || roots.contains(&None) || roots.contains(&event.workspace)
    }

    async fn send_events(&self, outbox: &Outbox, events: &[Event]) {
        for event in events {
            if self.is_selected(event) {
                outbox.send(&Call::new(None, "event", event)).await;
            }
        }
    }

    /// Sends each new event to `outbox` until the daemon stops.
    async fn forward_events(
        &self,
        state: &DaemonState,
        outbox: &Outbox,
        mut events: Receiver<Arc<Event>>,
    ) {
        loop {
            let result = select! {
                biased;
                result = events.recv() => result,
                () = state.wait_for_shutdown() => Err(RecvError::Closed),
            };
            match result {
                Ok(event) => self.send_events(outbox, std::slice::from_ref(&*event)).await,
                Err(RecvError::Lagged(_)) => {
                    events = events.resubscribe();
                    let mut backlog = vec![Event::now(None, EventKind::Lagged)];
                    backlog.extend(state.watchers.collect_status_events());
                    self.send_events(outbox, &backlog).await;
                }
                Err(RecvError::Closed) => {
                    return self
                        .send_events(outbox, &[Event::now(None, EventKind::Stopping)])
                        .await;
                }
            }
        }
    }
}
