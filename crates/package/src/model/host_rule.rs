//! The entries of `hosts`, each of which allows a confined server to reach some destinations.

use std::{
    fmt,
    net::{IpAddr, Ipv6Addr},
    num::NonZeroU16,
    str::FromStr,
};

use url::Host;

/// One entry of `hosts`, such as `*.example.org` or `localhost:5432`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostRule {
    /// The allowed hosts.
    pub host: HostPattern,
    /// The only allowed port, if the entry names one.
    pub port: Option<u16>,
}

/// The host part of a [`HostRule`]. A name is in lowercase ASCII, without a final dot.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostPattern {
    /// Exactly this name.
    Name(String),
    /// Every name below this domain, at any depth, but not the domain itself.
    Subdomains(String),
    /// One IP address.
    Address(IpAddr),
}

/// The error for text that is not a valid [`HostRule`]. The text is not quoted, because a pasted URL
/// may contain a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostRuleError {
    /// The text has a scheme, user or path.
    #[error("an entry of `hosts` takes no scheme, user or path: write `HOST` or `HOST:PORT`")]
    Url,
    /// The port is not a number in range.
    #[error("the port in an entry of `hosts` must be a number from 1 to 65535")]
    Port,
    /// The text has a `*` elsewhere than as its first label.
    #[error(
        "`*` in `hosts` can only replace the first label of a domain, as in `*.example.org`; for every host, use the permission `network.access` instead"
    )]
    Wildcard,
    /// The host is neither a domain name nor an address.
    #[error("an entry of `hosts` must be a domain name or an IP address, with an optional port")]
    Host,
}

impl HostPattern {
    /// Returns `true` if the pattern matches `name`, which is in lowercase.
    pub fn matches_name(&self, name: &str) -> bool {
        match self {
            Self::Name(expected) => name == expected,
            Self::Subdomains(domain) => name
                .strip_suffix(domain.as_str())
                .is_some_and(|prefix| prefix.len() > 1 && prefix.ends_with('.')),
            Self::Address(_) => false,
        }
    }
}

impl FromStr for HostPattern {
    type Err = HostRuleError;

    fn from_str(text: &str) -> Result<Self, HostRuleError> {
        let domain = text.strip_prefix("*.");
        let host = domain.unwrap_or(text);
        if host.contains('*') {
            return Err(HostRuleError::Wildcard);
        }
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        match (Host::parse(host.strip_suffix('.').unwrap_or(host)), domain) {
            (Ok(Host::Domain(name)), _) if !name.split('.').all(is_label) => {
                Err(HostRuleError::Host)
            }
            (Ok(Host::Domain(name)), None) => Ok(Self::Name(name)),
            (Ok(Host::Domain(name)), Some(_)) => Ok(Self::Subdomains(name)),
            (Ok(Host::Ipv4(address)), None) => Ok(Self::Address(address.into())),
            (Ok(Host::Ipv6(address)), None) => Ok(Self::Address(address.to_canonical())),
            _ => Err(HostRuleError::Host),
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Subdomains(domain) => write!(f, "*.{domain}"),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

impl FromStr for HostRule {
    type Err = HostRuleError;

    fn from_str(text: &str) -> Result<Self, HostRuleError> {
        let text = text.trim();
        if text.contains(['/', '@']) {
            return Err(HostRuleError::Url);
        }
        if let Ok(address) = text.parse::<Ipv6Addr>() {
            return Ok(Self { host: HostPattern::Address(address.to_canonical()), port: None });
        }
        let Some((host, port)) = text.rsplit_once(':').filter(|_| !text.ends_with(']')) else {
            return Ok(Self { host: text.parse()?, port: None });
        };
        let port: NonZeroU16 = port.parse().map_err(|_| HostRuleError::Port)?;
        Ok(Self { host: host.parse()?, port: Some(port.get()) })
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.host.fmt(f)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

serde_plain::derive_serialize_from_display!(HostRule);

impl<'de> serde::Deserialize<'de> for HostRule {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        protocol::deserialize_parsed(deserializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_rules_are_normalized_or_rejected() {
        for (text, expected) in [
            (" API.Example.com. ", Ok("api.example.com")),
            ("*.example.org:8443", Ok("*.example.org:8443")),
            ("bücher.example", Ok("xn--bcher-kva.example")),
            ("10.0.0.5:5432", Ok("10.0.0.5:5432")),
            ("::1", Ok("[::1]")),
            ("[::1]:80", Ok("[::1]:80")),
            ("[::ffff:10.0.0.5]", Ok("10.0.0.5")),
            ("https://example.com", Err(HostRuleError::Url)),
            ("10.0.0.0/8", Err(HostRuleError::Url)),
            ("example.com:0", Err(HostRuleError::Port)),
            ("example.com:https", Err(HostRuleError::Port)),
            ("*", Err(HostRuleError::Wildcard)),
            ("api.*.com", Err(HostRuleError::Wildcard)),
            ("*.10.0.0.5", Err(HostRuleError::Host)),
            ("a..b", Err(HostRuleError::Host)),
            ("${HOST}", Err(HostRuleError::Host)),
            ("", Err(HostRuleError::Host)),
        ] {
            let actual = text.parse::<HostRule>().map(|rule| rule.to_string());
            assert_eq!(actual, expected.map(str::to_owned), "{text}");
        }
    }

    #[test]
    fn host_wildcard_matches_only_subdomains() {
        let pattern: HostPattern = "*.example.org".parse().unwrap();
        for (name, expected) in [
            ("a.example.org", true),
            ("a.b.example.org", true),
            ("example.org", false),
            ("badexample.org", false),
            ("a.example.org.test", false),
        ] {
            assert_eq!(pattern.matches_name(name), expected, "{name}");
        }
    }
}
