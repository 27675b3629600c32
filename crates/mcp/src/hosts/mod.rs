//! Limits a confined server to the hosts that its definition lists.

mod access;
mod denials;

use std::{
    collections::VecDeque,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    path::Path,
    sync::{Arc, Mutex},
};

use diagnostics::{Diagnostic, Result, lock};
use package::HostRule;
use providerctl_fs::durable;
use sandbox::{Confinement, HostFilter, Route, paths};

use self::{
    access::HostAccess,
    denials::{Denial, DenialLog},
};
use crate::McpServer;

/// Maximum number of cached lookups, which are used to name the host of a refused connection.
const MAX_RECENT_LOOKUPS: usize = 64;

#[derive(Debug)]
struct ServerHostFilter {
    access: HostAccess,
    log: DenialLog,
    /// The latest lookups first, each with the address that the server got.
    recent_lookups: Mutex<VecDeque<(IpAddr, String)>>,
}

impl McpServer<'_> {
    /// Returns the only hosts that the server may connect to, if it has that limit.
    pub fn hosts(&self) -> Option<&[HostRule]> {
        self.approved.server.options.launch.hosts.as_deref()
    }

    /// Describes the most recently stored denials that the current `hosts` still denies.
    pub fn describe_denied_hosts(&self) -> Option<Diagnostic> {
        self.hosts().and_then(|_| DenialLog::new(self).describe_stored_denials())
    }

    /// Grants `confinement` the network destinations of `rules`.
    pub(crate) fn grant_hosts(
        &self,
        rules: &[HostRule],
        confinement: &mut Confinement,
    ) -> Result<()> {
        let directory = self.private_dir().join("resolver");
        durable::create_private_dir(&directory)?;
        for (destination, text) in paths::ISOLATED_RESOLVER_FILES {
            let destination = Path::new(destination);
            let source = directory.join(destination.file_name().unwrap_or_default());
            if durable::read_file(&source)?.as_deref() != Some(text.as_bytes()) {
                durable::replace_unsynced(&source, text.as_bytes())?;
            }
            if destination.exists() {
                confinement.read(&source).bind(source, destination);
            }
        }
        // Hosts inherited from a base get the project scope, since the user did not write them.
        let scope = match self.approved.server.options.launch.inherits_hosts {
            true => harness::Scope::Project,
            false => self.workspace.scope,
        };
        confinement.allow_hosts(Arc::new(ServerHostFilter {
            access: HostAccess { rules: rules.to_vec(), scope },
            log: DenialLog::new(self),
            recent_lookups: Mutex::default(),
        }));
        Ok(())
    }
}

impl HostFilter for ServerHostFilter {
    fn list_fixed_routes(&self) -> Vec<Route> {
        self.access.list_fixed_routes()
    }

    fn resolve_name(&self, name: &str) -> Vec<Route> {
        // A query for a denied name could exfiltrate data, so it is never sent to a resolver.
        if !self.access.allows_lookup(name) {
            // No entry can allow an invalid name.
            if let Ok(host) = name.parse() {
                let missing_rules = vec![HostRule { host, port: None }];
                self.log.report_denial(Denial { destination: name.into(), missing_rules });
            }
            return Vec::new();
        }
        let endpoints = (name, 0).to_socket_addrs().into_iter().flatten();
        let addresses: Vec<_> = endpoints.map(|endpoint| endpoint.ip().to_canonical()).collect();
        let routes = self.access.list_routes(name, &addresses);
        if let Some(route) = routes.first() {
            let mut lookups = lock(&self.recent_lookups);
            lookups.push_front((route.endpoint.ip(), name.to_owned()));
            lookups.truncate(MAX_RECENT_LOOKUPS);
        } else if let Some(address) = addresses.into_iter().min() {
            self.log.report_denial(Denial {
                destination: format!("{name}, which has the private address {address}"),
                missing_rules: self.access.suggest_rules_for_private_address(name, address),
            });
        }
        routes
    }

    fn report_refusal(&self, destination: SocketAddr) {
        let lookups = lock(&self.recent_lookups);
        let lookup = lookups.iter().find(|(address, _)| *address == destination.ip());
        let name = lookup.map(|(_, name)| name.as_str());
        let rule = self.access.suggest_rule_for_endpoint(name, destination);
        let destination = format!("{}:{}", rule.host, destination.port());
        self.log.report_denial(Denial { destination, missing_rules: vec![rule] });
    }
}
