//! The interface through which a caller decides which hosts a confined program reaches.

use std::{fmt::Debug, net::SocketAddr};

/// Decides the TCP destinations of a program in an isolated network. The methods run in a helper
/// process, which is outside the sandbox.
pub trait HostFilter: Debug + Send + Sync {
    /// Lists the routes that need no name lookup.
    fn list_fixed_routes(&self) -> Vec<Route>;

    /// Returns the routes to the host `name`, which is in lowercase. The program gets the address
    /// of the first route, or "no such host" if the list is empty.
    fn resolve_name(&self, name: &str) -> Vec<Route>;

    /// Reports that the program could not connect to `destination`, because no route has that
    /// endpoint.
    fn report_refusal(&self, destination: SocketAddr);
}

/// An endpoint that a confined program may connect to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Route {
    /// The address and port, which are the same inside and outside the sandbox.
    pub endpoint: SocketAddr,
    /// Other endpoints of the same host, which are tried in order if `endpoint` does not respond.
    pub fallbacks: Vec<SocketAddr>,
}
