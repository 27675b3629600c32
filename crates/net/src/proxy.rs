//! Selects the proxy that environment variables name.

use std::net::IpAddr;

use diagnostics::{Error, ErrorKind, Result};
use ureq::Proxy;
use url::{Host, Url};

/// Selects the proxy for `url` by the conventions of curl. The selection in `ureq` ignores the
/// scheme, and the subdomains, ports and address ranges of `NO_PROXY`.
pub fn select_proxy(url: &Url, get_var: impl Fn(&str) -> Option<String>) -> Result<Option<Proxy>> {
    let find_var = |prefix: &str| {
        let name = format!("{prefix}_proxy");
        let names = [name.clone(), name.to_uppercase()];
        names
            .into_iter()
            .find_map(|name| Some((get_var(&name).filter(|value| !value.is_empty())?, name)))
    };
    if find_var("no").is_some_and(|(patterns, _)| is_excluded(url, &patterns)) {
        return Ok(None);
    }
    let Some((address, name)) = find_var(url.scheme()).or_else(|| find_var("all")) else {
        return Ok(None);
    };
    let to_error = |_| Error::new(ErrorKind::Invalid, format!("`{name}` is not a proxy URL"));
    Proxy::new(&address).map(Some).map_err(to_error)
}

/// Returns `true` if one of `patterns`, the value of `NO_PROXY`, matches `url`.
fn is_excluded(url: &Url, patterns: &str) -> bool {
    let port_suffix = format!(":{}", url.port_or_known_default().unwrap_or_default());
    let is_match = |pattern: &str| {
        let pattern = pattern.strip_suffix(&port_suffix).unwrap_or(pattern);
        match url.host() {
            _ if pattern == "*" => true,
            Some(Host::Ipv4(address)) => is_in_range(address.into(), pattern),
            Some(Host::Ipv6(address)) => is_in_range(address.into(), pattern),
            Some(Host::Domain(host)) => {
                let domain = pattern.trim_start_matches('*').trim_matches('.').to_lowercase();
                let prefix = host.trim_end_matches('.').strip_suffix(&domain);
                prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
            }
            None => false,
        }
    };
    patterns.split([',', ' ']).any(is_match)
}

/// Returns `true` if `range`, an address or a CIDR block, contains `address`.
fn is_in_range(address: IpAddr, range: &str) -> bool {
    let (base, prefix_len) = range.split_once('/').unwrap_or((range, "128"));
    let common_len = match (address, base.trim_matches(['[', ']']).parse()) {
        (address, Ok(base)) if address == base => return true,
        (IpAddr::V4(a), Ok(IpAddr::V4(b))) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), Ok(IpAddr::V6(b))) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    prefix_len.parse().is_ok_and(|prefix_len: u32| prefix_len <= common_len)
}

#[cfg(test)]
mod tests {
    use super::is_excluded;

    #[test]
    fn no_proxy_matches_domains_ports_and_ranges() {
        for (url, patterns, expected) in [
            ("https://a.example", "*", true),
            ("https://a.example", "", false),
            ("https://a.example", "b.example, A.Example", true),
            ("https://mcp.a.example", "a.example", true),
            ("https://a.example", ".a.example", true),
            ("https://mcp.a.example", "*.a.example", true),
            ("https://aa.example", "a.example", false),
            ("https://a.example", "a.example:443", true),
            ("https://a.example", "a.example:80", false),
            ("http://192.0.2.7:81", "192.0.2.7:81", true),
            ("http://192.0.2.7", "192.0.2.0/24", true),
            ("http://192.0.2.7", "192.0.2.0/30", false),
            ("http://192.0.2.7", "2.7", false),
            ("http://[2001:db8::1]", "2001:db8::/32", true),
            ("http://[2001:db8::1]:81", "[2001:db8::1]:81", true),
        ] {
            let url = url.parse().expect("the URL is valid");
            assert_eq!(is_excluded(&url, patterns), expected, "{url} with `{patterns}`");
        }
    }
}
