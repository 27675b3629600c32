//! Merges the log levels and resource subscriptions of the clients, since a server stores one set
//! of them.

use serde_json::json;

use super::{Client, ClientId, DelayedRequest, Multiplexer};
use crate::relay::message::{Message, Request, SUBSCRIBE, UNSUBSCRIBE, get_log_severity};

impl Multiplexer {
    /// Records the level in `request`, and replaces it with the least severe level of any client.
    pub(super) fn merge_log_level(&mut self, client: ClientId, request: &mut Request) {
        let level = request.params.get::<String>(&["level"]);
        let Some(level) = level.filter(|level| get_log_severity(level).is_some()) else { return };
        self.clients.entry(client).or_default().log_level = Some(level);
        let levels = self.clients.values().filter_map(|client| client.log_level.as_deref());
        request.params.set(&["level"], &levels.min_by_key(|level| get_log_severity(level)));
    }

    /// Records a request to subscribe or unsubscribe. Returns `true` if the server must receive it.
    pub(super) fn update_subscription(&mut self, client: ClientId, request: &Request) -> bool {
        let uri = request.params.get::<String>(&["uri"]).unwrap_or_default();
        let uris = &mut self.clients.entry(client).or_default().subscribed_uris;
        if request.method == SUBSCRIBE {
            uris.insert(uri.clone());
            self.complete_delayed_unsubscriptions(&uri);
            return true;
        }
        uris.remove(&uri);
        !self.has_subscriber(&uri)
    }

    /// Answers the delayed requests to unsubscribe from `uri`, which would end a newer subscription.
    fn complete_delayed_unsubscriptions(&mut self, uri: &str) {
        self.delayed_requests.retain(|DelayedRequest { client, request, .. }| {
            let is_obsolete = request.method == UNSUBSCRIBE
                && request.params.get::<String>(&["uri"]).as_deref() == Some(uri);
            if is_obsolete {
                self.output
                    .push_back((Some(*client), Message::new_empty_result(request.id.clone())));
            }
            !is_obsolete
        });
    }

    /// Unsubscribes from the resources that only `removed_client` had subscribed to.
    pub(super) fn release_subscriptions(&mut self, removed_client: Client) {
        for uri in removed_client.subscribed_uris {
            if !self.has_subscriber(&uri) {
                self.last_call_number += 1;
                let params = json!({ "uri": uri });
                self.send_to_server(Message::new_request(
                    self.last_call_number.into(),
                    UNSUBSCRIBE,
                    params,
                ));
            }
        }
    }

    fn has_subscriber(&self, uri: &str) -> bool {
        self.clients.values().any(|client| client.subscribed_uris.contains(uri))
    }
}
