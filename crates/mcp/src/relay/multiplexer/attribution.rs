//! Finds the recipient of a request from a server of the session era.
//!
//! Such a request does not name the call that caused it. But that call was running when the request
//! arrived, and cannot end before the request is answered. So the request is deferred until the
//! remaining calls belong to one client, and is refused rather than sent to an arbitrary client.

use std::{
    collections::BTreeSet,
    mem,
    time::{Duration, Instant},
};

use super::{Call, CallKind, CallNumber, ClientId, Handshake, Multiplexer, RELATED_TASK_PATH};
use crate::relay::message::{
    INTERNAL_ERROR, LIST_ROOTS, METHOD_NOT_FOUND, Message, Request, get_client_capability,
};

/// Time after which a request that several clients may have caused is refused.
const DEFERRAL_TIMEOUT: Duration = Duration::from_secs(20);

/// Time for which a cancelled call is presumed to continue. A server need not report its
/// completion.
const CANCELLATION_GRACE_PERIOD: Duration = Duration::from_secs(60);

/// Time for which a call that may cause a request delays such calls of other clients. Two calls
/// that start together would make both of their requests ambiguous.
const EXCLUSIVE_PERIOD: Duration = Duration::from_millis(200);

/// Limit on the total delay of one request.
const MAX_DELAY: Duration = Duration::from_secs(1);

/// A request from the server whose recipient is not known yet.
pub(super) struct DeferredRequest {
    pub(super) request: Request,
    /// The calls that were running when the request arrived.
    causes: Vec<CallNumber>,
    receive_time: Instant,
}

/// A client's request that has not been sent to the server yet.
pub(super) struct DelayedRequest {
    pub(super) client: ClientId,
    pub(super) request: Request,
    pub(super) kind: CallKind,
    pub(super) receive_time: Instant,
}

impl Multiplexer {
    /// Returns the time at which [`Self::resume_waiting_requests`] must be called, if any.
    pub(in crate::relay) fn find_next_deadline(&self) -> Option<Instant> {
        let delays =
            self.delayed_requests.iter().filter_map(|delayed| self.find_delay_end(delayed));
        let deferrals =
            self.deferred_requests.iter().map(|deferred| deferred.receive_time + DEFERRAL_TIMEOUT);
        delays.chain(deferrals).chain(self.cancelled_calls.values().map(|(_, end)| *end)).min()
    }

    /// Sends or refuses each deferred or delayed request that need not wait after `now`.
    pub(in crate::relay) fn resume_waiting_requests(&mut self, now: Instant) {
        self.cancelled_calls.retain(|_, (_, end)| *end > now);
        for deferred in mem::take(&mut self.deferred_requests) {
            self.resolve_deferred_request(deferred, now);
        }
        // The requests of one client keep their order.
        let mut blocked_clients = BTreeSet::new();
        for delayed in mem::take(&mut self.delayed_requests) {
            if blocked_clients.contains(&delayed.client)
                || self.find_delay_end(&delayed).is_some_and(|end| end > now)
            {
                blocked_clients.insert(delayed.client);
                self.delayed_requests.push_back(delayed);
            } else {
                self.start_call(delayed, now);
            }
        }
    }

    pub(super) fn defer_server_request(&mut self, request: Request, now: Instant) {
        if request.method == "ping" {
            return self.send_to_server(Message::new_empty_result(request.id));
        }
        if let Some(owner) = self.find_task_owner(&request) {
            return self.deliver_server_request(owner, request);
        }
        self.calls.values_mut().for_each(|call| call.has_server_request = true);
        let causes = self.list_active_calls();
        let caller_count = self.list_callers(&causes).len();
        // If each caller may be waiting for a deferred request, none of them would ever finish.
        if caller_count > 1 && self.deferred_requests.len() + 1 >= caller_count {
            return self.refuse_ambiguous_request(request);
        }
        self.deferred_requests.push(DeferredRequest { request, causes, receive_time: now });
    }

    pub(super) fn cancel_calls(&mut self, is_selected: impl Fn(&Call) -> bool, now: Instant) {
        for (number, call) in self.calls.extract_if(.., |_, call| is_selected(call)) {
            if call.is_active() {
                self.cancelled_calls.insert(number, (call.client, now + CANCELLATION_GRACE_PERIOD));
            }
            self.output.push_back((None, Message::new_cancellation(&number.into())));
        }
    }

    /// Lists the calls that can cause a message from the server.
    pub(super) fn list_active_calls(&self) -> Vec<CallNumber> {
        let running_calls = self.calls.iter().filter(|(_, call)| call.is_active());
        running_calls
            .map(|(number, _)| number)
            .chain(self.cancelled_calls.keys())
            .copied()
            .collect()
    }

    /// Lists the client of each unfinished call in `calls`.
    pub(super) fn list_callers(&self, calls: &[CallNumber]) -> BTreeSet<ClientId> {
        let find_client = |number| {
            let cancelled_client = self.cancelled_calls.get(number).map(|(client, _)| *client);
            self.calls.get(number).map(|call| call.client).or(cancelled_client)
        };
        calls.iter().filter_map(find_client).collect()
    }

    fn resolve_deferred_request(&mut self, deferred: DeferredRequest, now: Instant) {
        let DeferredRequest { request, causes, receive_time } = &deferred;
        let is_capable = |id: &&ClientId| self.can_answer(**id, request);
        let mut candidates = self.list_callers(causes);
        // A task outlives its call, so a running call does not identify the task's owner.
        let has_task = request.params.contains(RELATED_TASK_PATH) && self.last_client_id > 1;
        if candidates.is_empty() && request.method == LIST_ROOTS {
            // No call has caused the request, and all clients have the same workspace.
            candidates.extend(self.roots_source.iter().chain(self.clients.keys()).find(is_capable));
        } else if causes.is_empty() {
            candidates.extend(self.clients.keys());
        }
        let only_candidate = candidates.first().filter(|_| candidates.len() == 1 && !has_task);
        if let Some(client) = self.find_task_owner(request).or(only_candidate.copied()) {
            self.deliver_server_request(client, deferred.request);
        } else if !candidates.iter().any(|id| is_capable(&id)) {
            self.refuse_unsupported_request(deferred.request);
        } else if causes.is_empty() || now >= *receive_time + DEFERRAL_TIMEOUT {
            self.refuse_ambiguous_request(deferred.request);
        } else {
            self.deferred_requests.push(deferred);
        }
    }

    fn find_task_owner(&self, request: &Request) -> Option<ClientId> {
        self.task_owners.get(&request.params.get::<String>(RELATED_TASK_PATH)?).copied()
    }

    fn can_answer(&self, client: ClientId, request: &Request) -> bool {
        let capability = ["capabilities", get_client_capability(&request.method)];
        self.clients.get(&client).is_some_and(|client| client.profile.contains(&capability))
    }

    fn deliver_server_request(&mut self, client: ClientId, request: Request) {
        if !self.can_answer(client, &request) {
            return self.refuse_unsupported_request(request);
        }
        self.server_requests.insert(request.id.clone(), client);
        self.send_to_client(client, Message::Request(request));
    }

    fn refuse_unsupported_request(&mut self, Request { id, method, .. }: Request) {
        let message = format!("no client can answer `{method}`");
        self.send_to_server(Message::new_error(id, METHOD_NOT_FOUND, &message));
    }

    fn refuse_ambiguous_request(&mut self, Request { id, method, .. }: Request) {
        let message = format!(
            "several sessions use this shared server, so `{method}` has no unique recipient; \
             repeat the call, or set `shared = false`"
        );
        self.send_to_server(Message::new_error(id, INTERNAL_ERROR, &message));
    }

    /// Returns the time until which another client's call delays `delayed`, if one does.
    fn find_delay_end(&self, delayed: &DelayedRequest) -> Option<Instant> {
        let may_cause_request = |kind: &CallKind| matches!(kind, CallKind::Tool(name) if !self.noninteractive_tools.contains(name));
        if !matches!(self.handshake, Handshake::Complete(_)) || !may_cause_request(&delayed.kind) {
            return None;
        }
        let competing_calls = self.calls.values().filter(|call| {
            call.client != delayed.client
                && !call.has_server_request
                && may_cause_request(&call.kind)
        });
        let end = competing_calls.map(|call| call.start_time + EXCLUSIVE_PERIOD).max()?;
        Some(end.min(delayed.receive_time + MAX_DELAY))
    }
}

impl Call {
    fn is_active(&self) -> bool {
        matches!(self.kind, CallKind::Tool(_) | CallKind::Other)
    }
}
