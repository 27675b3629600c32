//! The event loop of the proxy: DNS queries, new connections, refusals and the program's exit.

use std::{
    collections::VecDeque,
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket},
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    thread,
    time::Duration,
};

use rustix::{
    buffer::spare_capacity,
    event::epoll::{self, CreateFlags, EventData, EventFlags},
    io::retry_on_intr,
};
use socket2::Domain;

use super::{
    dns::{self, Answer, Query},
    forward::forward_connection,
    namespace::{Namespace, bind_listener, configure_loopback},
    refusals::RefusalMonitor,
};
use crate::{HostFilter, Route};

const DNS_PORT: u16 = 53;

/// Maximum number of listeners that lookups keep open. Above this limit, the least recently
/// resolved listener is closed.
const MAX_RESOLVED_LISTENERS: usize = 512;

/// The time for which data that the program sent before its exit is still forwarded.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// The keys of the two kinds of event. After an event of either kind, every socket is polled.
const SOCKET_READY_KEY: u64 = 0;
const PROGRAM_EXITED_KEY: u64 = 1;

pub(super) struct Proxy {
    namespace: Namespace,
    filter: Arc<dyn HostFilter>,
    epoll: OwnedFd,
    resolver: UdpSocket,
    monitors: Vec<RefusalMonitor>,
    fixed_listeners: Vec<Listener>,
    /// The listeners that lookups have opened, from the least to the most recently resolved.
    resolved_listeners: Mutex<VecDeque<Listener>>,
}

struct Listener {
    socket: TcpListener,
    route: Route,
}

impl Proxy {
    /// Configures `namespace`, and opens the resolver and the fixed routes of `filter` in it.
    pub(super) fn open(namespace: Namespace, filter: Arc<dyn HostFilter>) -> io::Result<Self> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        watch_descriptor(&epoll, namespace.get_pidfd(), PROGRAM_EXITED_KEY)?;
        let routes = filter.list_fixed_routes();
        let (resolver, monitors, fixed_listeners) = namespace.run_task(|| {
            configure_loopback()?;
            let resolver = UdpSocket::bind((Ipv4Addr::LOCALHOST, DNS_PORT))?;
            resolver.set_nonblocking(true)?;
            watch_descriptor(&epoll, &resolver, SOCKET_READY_KEY)?;
            // The kernel may lack IPv6.
            let mut monitors = vec![RefusalMonitor::open(Domain::IPV4)?];
            monitors.extend(RefusalMonitor::open(Domain::IPV6));
            for monitor in &monitors {
                watch_descriptor(&epoll, monitor, SOCKET_READY_KEY)?;
            }
            let mut listeners = Vec::new();
            for route in routes {
                let is_ipv6 = route.endpoint.is_ipv6();
                match Listener::open(route, &epoll) {
                    Err(_) if is_ipv6 => {}
                    listener => listeners.push(listener?),
                }
            }
            Ok((resolver, monitors, listeners))
        })?;
        let resolved_listeners = Mutex::default();
        Ok(Self {
            namespace,
            filter,
            epoll,
            resolver,
            monitors,
            fixed_listeners,
            resolved_listeners,
        })
    }

    /// Handles events until the program has exited.
    pub(super) fn serve(self: Arc<Self>) -> io::Result<()> {
        // Each connection holds a clone of `drain_guard` until it has forwarded the program's data.
        let (drain_guard, drain_receiver) = mpsc::channel::<()>();
        let mut events = Vec::with_capacity(16);
        while !events.iter().any(|event: &epoll::Event| event.data.u64() == PROGRAM_EXITED_KEY) {
            events.clear();
            retry_on_intr(|| epoll::wait(&self.epoll, spare_capacity(&mut events), None))?;
            self.receive_queries();
            for listener in self.fixed_listeners.iter().chain(self.lock_listeners().iter()) {
                listener.accept_connections(&drain_guard);
            }
            for monitor in &self.monitors {
                while let Some(destination) = monitor.receive_destination() {
                    self.filter.report_refusal(destination);
                }
            }
        }
        drop(drain_guard);
        let _ = drain_receiver.recv_timeout(DRAIN_TIMEOUT);
        Ok(())
    }

    /// Answers each pending query on its own thread, because a lookup can block.
    fn receive_queries(self: &Arc<Self>) {
        let mut message = [0; dns::MAX_QUERY_LEN];
        while let Ok((message_len, sender)) = self.resolver.recv_from(&mut message) {
            let Some(query) = Query::parse(&message[..message_len]) else { continue };
            let proxy = Arc::clone(self);
            // The program repeats a query that gets no reply.
            let _ = thread::Builder::new().spawn(move || {
                proxy.resolver.send_to(&query.encode_reply(&proxy.answer_query(&query)), sender)
            });
        }
    }

    fn answer_query(&self, query: &Query) -> Answer {
        let Some(name) = &query.name else { return Answer::NoSuchHost };
        if !query.is_address_query() {
            return Answer::NoRecord;
        }
        let routes = self.filter.resolve_name(name);
        let answer =
            routes.first().map_or(Answer::NoSuchHost, |route| Answer::Address(route.endpoint.ip()));
        routes.into_iter().for_each(|route| self.open_route(route));
        answer
    }

    fn open_route(&self, route: Route) {
        let mut listeners = self.lock_listeners();
        let index = listeners.iter().position(|listener| listener.has_endpoint(route.endpoint));
        let listener = match index.and_then(|index| listeners.remove(index)) {
            Some(listener) => Some(Listener { route, ..listener }),
            // Binding fails if a fixed route or the program itself is bound to the endpoint.
            None => self.namespace.run_task(|| Listener::open(route, &self.epoll)).ok(),
        };
        listeners.extend(listener);
        if listeners.len() > MAX_RESOLVED_LISTENERS {
            listeners.pop_front();
        }
    }

    fn lock_listeners(&self) -> MutexGuard<'_, VecDeque<Listener>> {
        self.resolved_listeners.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Listener {
    fn open(route: Route, epoll: &OwnedFd) -> io::Result<Self> {
        let socket = bind_listener(route.endpoint)?;
        watch_descriptor(epoll, &socket, SOCKET_READY_KEY)?;
        Ok(Self { socket, route })
    }

    fn has_endpoint(&self, endpoint: SocketAddr) -> bool {
        self.route.endpoint == endpoint
    }

    fn accept_connections(&self, drain_guard: &mpsc::Sender<()>) {
        while let Ok((client, _)) = self.socket.accept() {
            let (route, drain_guard) = (self.route.clone(), drain_guard.clone());
            // If the thread cannot be spawned, the connection is closed.
            let _ = thread::Builder::new()
                .spawn(move || forward_connection(&client, &route, || drop(drain_guard)));
        }
    }
}

/// Registers `descriptor` as edge-triggered, so that a socket that keeps failing causes no busy
/// loop.
fn watch_descriptor(epoll: &OwnedFd, descriptor: impl AsFd, key: u64) -> io::Result<()> {
    Ok(epoll::add(epoll, descriptor, EventData::new_u64(key), EventFlags::IN | EventFlags::ET)?)
}
