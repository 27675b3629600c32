//! Copies one connection of a confined program to and from its real destination.

use std::{
    io,
    net::{Shutdown, TcpStream},
    thread,
    time::Duration,
};

use socket2::SockRef;

use crate::Route;

/// The timeout of a connection attempt, if the route has another endpoint to try.
const FALLBACK_TIMEOUT: Duration = Duration::from_secs(4);

/// Forwards `client` along `route` until both directions end. Calls `on_sent` once the client has
/// finished sending.
pub(super) fn forward_connection(client: &TcpStream, route: &Route, on_sent: impl FnOnce()) {
    let Some(server) = connect_route(route) else { return abort_connection(client) };
    thread::scope(|scope| {
        if thread::Builder::new().spawn_scoped(scope, || copy_stream(&server, client)).is_ok() {
            copy_stream(client, &server);
        }
        on_sent();
    });
}

fn connect_route(route: &Route) -> Option<TcpStream> {
    let endpoints = [&[route.endpoint][..], &route.fallbacks].concat();
    let (last_endpoint, earlier_endpoints) = endpoints.split_last()?;
    (earlier_endpoints
        .iter()
        .find_map(|endpoint| TcpStream::connect_timeout(endpoint, FALLBACK_TIMEOUT).ok()))
    .or_else(|| TcpStream::connect(last_endpoint).ok())
}

fn copy_stream(mut source: &TcpStream, mut destination: &TcpStream) {
    // The sender has already batched its writes, so a second delay only adds latency.
    let result = (destination.set_nodelay(true))
        .and_then(|()| io::copy(&mut source, &mut destination))
        .and_then(|_| destination.shutdown(Shutdown::Write));
    if result.is_err() {
        [source, destination].into_iter().for_each(abort_connection);
    }
}

/// Ends the reads of `stream`, and makes closing it send a reset, which its peer can distinguish
/// from the end of the data.
fn abort_connection(stream: &TcpStream) {
    // These calls fail only if the connection has ended already.
    let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
    let _ = stream.shutdown(Shutdown::Read);
}
