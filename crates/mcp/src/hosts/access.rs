//! Decides which endpoints the entries of `hosts` allow. This module performs no I/O.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use harness::Scope;
use package::{HostPattern, HostRule};
use sandbox::Route;

/// The ports of an entry without a port: HTTPS and HTTP.
const DEFAULT_PORTS: [u16; 2] = [443, 80];

const LOCALHOST: &str = "localhost";
const LOOPBACK_ADDRESSES: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// The `hosts` of one server.
#[derive(Debug)]
pub(super) struct HostAccess {
    pub rules: Vec<HostRule>,
    /// The scope of the manifest. Only the user scope can allow a private address by host name.
    pub scope: Scope,
}

impl HostAccess {
    /// Lists the routes of the entries that are an address or `localhost`.
    pub(super) fn list_fixed_routes(&self) -> Vec<Route> {
        let endpoints: BTreeSet<_> = (self.rules.iter())
            .flat_map(|rule| {
                let addresses = list_fixed_addresses(&rule.host);
                addresses.iter().flat_map(|address| {
                    list_ports(rule).iter().map(|port| SocketAddr::new(*address, *port))
                })
            })
            .collect();
        // A local service often listens on only one of the two loopback addresses.
        let to_route = |endpoint: &SocketAddr| {
            let other_addresses =
                LOOPBACK_ADDRESSES.map(|other| SocketAddr::new(other, endpoint.port()));
            let is_fallback = |other: &SocketAddr| {
                other != endpoint && other_addresses.contains(endpoint) && endpoints.contains(other)
            };
            Route {
                endpoint: *endpoint,
                fallbacks: other_addresses.into_iter().filter(is_fallback).collect(),
            }
        };
        endpoints.iter().map(to_route).collect()
    }

    /// Returns `true` if an entry matches `name`, which may then be looked up.
    pub(super) fn allows_lookup(&self, name: &str) -> bool {
        self.rules.iter().any(|rule| rule.host.matches_name(name))
    }

    /// Returns the routes to `name`, which has `addresses`. All routes have the same address, which
    /// is IPv4 if possible, because a confined program cannot detect whether IPv6 has connectivity.
    pub(super) fn list_routes(&self, name: &str, addresses: &[IpAddr]) -> Vec<Route> {
        let rules = self.rules.iter().filter(|rule| rule.host.matches_name(name));
        let ports: BTreeSet<u16> = rules.flat_map(list_ports).copied().collect();
        let list_endpoints = |port: u16| {
            let endpoints = addresses.iter().map(move |address| SocketAddr::new(*address, port));
            endpoints.filter(|endpoint| self.allows_endpoint(name, *endpoint))
        };
        let iter_allowed = || ports.iter().copied().flat_map(list_endpoints);
        let Some(primary) = iter_allowed().min_by_key(SocketAddr::is_ipv6) else {
            return Vec::new();
        };
        let to_route = |endpoint: SocketAddr| Route {
            endpoint,
            fallbacks: list_endpoints(endpoint.port()).filter(|other| *other != endpoint).collect(),
        };
        iter_allowed().filter(|endpoint| endpoint.ip() == primary.ip()).map(to_route).collect()
    }

    /// Returns `true` if `endpoint` may be reached through the allowed `name`.
    fn allows_endpoint(&self, name: &str, endpoint: SocketAddr) -> bool {
        let allows_private = |rule: &HostRule| {
            let is_exact_name = matches!(&rule.host, HostPattern::Name(exact) if exact == name);
            list_ports(rule).contains(&endpoint.port())
                && ((is_exact_name && self.scope == Scope::User)
                    || list_fixed_addresses(&rule.host).contains(&endpoint.ip()))
        };
        is_public(endpoint.ip()) || self.rules.iter().any(allows_private)
    }

    /// Returns the entries that would allow the private `address` of `name`.
    pub(super) fn suggest_rules_for_private_address(
        &self,
        name: &str,
        address: IpAddr,
    ) -> Vec<HostRule> {
        let rules = self.rules.iter().filter(|rule| rule.host.matches_name(name));
        rules
            .map(|rule| HostRule { host: HostPattern::Address(address), port: rule.port })
            .collect()
    }

    /// Returns the entry that would allow `endpoint`, to which the allowed `name` has resolved.
    pub(super) fn suggest_rule_for_endpoint(
        &self,
        name: Option<&str>,
        endpoint: SocketAddr,
    ) -> HostRule {
        let host = match name {
            Some(name) if is_public(endpoint.ip()) || self.scope == Scope::User => {
                HostPattern::Name(name.to_owned())
            }
            _ if LOOPBACK_ADDRESSES.contains(&endpoint.ip()) => {
                HostPattern::Name(LOCALHOST.to_owned())
            }
            _ => HostPattern::Address(endpoint.ip()),
        };
        HostRule { host, port: Some(endpoint.port()).filter(|port| !DEFAULT_PORTS.contains(port)) }
    }
}

fn list_ports(rule: &HostRule) -> &[u16] {
    rule.port.as_ref().map_or(&DEFAULT_PORTS, std::slice::from_ref)
}

fn list_fixed_addresses(host: &HostPattern) -> &[IpAddr] {
    match host {
        HostPattern::Address(address) => std::slice::from_ref(address),
        HostPattern::Name(name) if name == LOCALHOST => &LOOPBACK_ADDRESSES,
        HostPattern::Name(_) | HostPattern::Subdomains(_) => &[],
    }
}

/// Returns `true` unless `address` belongs to this machine, its link or a private network.
fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            // "This network", carrier-grade NAT, IETF assignments, multicast and reserved ranges.
            let is_special = matches!(
                address.octets(),
                [0, ..] | [100, 64..128, ..] | [192, 0, 0, _] | [224..=255, ..]
            );
            !(is_special
                || address.is_loopback()
                || address.is_private()
                || address.is_link_local())
        }
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 embed an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
            }
            [prefix, ..] => (0x2000..0x4000).contains(&prefix),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_access(rules: &str, scope: Scope) -> HostAccess {
        HostAccess { rules: rules.split(' ').map(|rule| rule.parse().unwrap()).collect(), scope }
    }

    fn format_routes(routes: &[Route]) -> String {
        let format_route = |route: &Route| {
            let fallbacks = route.fallbacks.iter().map(|fallback| format!("|{fallback}"));
            format!("{}{}", route.endpoint, fallbacks.collect::<String>())
        };
        routes.iter().map(format_route).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn addresses_are_classified_as_public_or_private() {
        let public_addresses = "203.0.113.7 172.32.0.1 100.128.0.1 2001:db8::1 64:ff9b::cb00:7107";
        let private_addresses = "127.0.0.2 10.1.2.3 172.16.0.1 192.168.1.1 169.254.10.10 100.64.0.1 0.0.0.0 \
            224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:10.0.0.1 \
            64:ff9b::a00:1 2002:a00:1::1";
        for (addresses, expected) in [(public_addresses, true), (private_addresses, false)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn host_name_reaches_a_private_address_only_if_an_entry_allows_it() {
        use Scope::{Project, User};
        for (rules, scope, addresses, expected) in [
            ("db.example", Project, "203.0.113.7", "203.0.113.7:80 203.0.113.7:443"),
            ("other.example", User, "203.0.113.7", ""),
            ("*.example:1", Project, "2001:db8::1 203.0.113.7", "203.0.113.7:1|[2001:db8::1]:1"),
            ("db.example:1", Project, "10.0.0.5 203.0.113.7", "203.0.113.7:1"),
            ("db.example:1", Project, "10.0.0.5", ""),
            ("db.example:1", Project, "169.254.10.10", ""),
            ("db.example:1", User, "10.0.0.5", "10.0.0.5:1"),
            ("*.example:1", User, "10.0.0.5", ""),
            ("*.example:1 db.example:2", User, "10.0.0.5", "10.0.0.5:2"),
            ("db.example:1 10.0.0.5:1", Project, "10.0.0.5", "10.0.0.5:1"),
            ("db.example:1 10.0.0.5:2", Project, "10.0.0.5", ""),
            ("*.example:1 localhost:1", Project, "127.0.0.1", "127.0.0.1:1"),
        ] {
            let addresses: Vec<_> =
                addresses.split(' ').map(|text| text.parse().unwrap()).collect();
            let routes = create_access(rules, scope).list_routes("db.example", &addresses);
            assert_eq!(format_routes(&routes), expected, "{rules} in {scope:?}");
        }
    }

    #[test]
    fn host_addresses_and_localhost_have_fixed_routes() {
        for (rules, expected) in [
            ("db.example *.example", ""),
            ("10.0.0.5", "10.0.0.5:80 10.0.0.5:443"),
            ("127.0.0.1:1", "127.0.0.1:1"),
            ("localhost:1 127.0.0.1:1", "127.0.0.1:1|[::1]:1 [::1]:1|127.0.0.1:1"),
        ] {
            let routes = create_access(rules, Scope::Project).list_fixed_routes();
            assert_eq!(format_routes(&routes), expected, "{rules}");
        }
    }
}
