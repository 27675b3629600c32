//! Selects the root certificates.

use std::{fs, io, path::Path};

use diagnostics::{IoContext, Result};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

/// Builds a TLS config that trusts the certificates in the file `roots`, or else the bundled ones.
pub fn build_tls_config(roots: Option<&Path>) -> Result<TlsConfig> {
    let mut tls = TlsConfig::builder();
    if let Some(path) = roots {
        let pem = fs::read(path).path_context("read", path)?;
        let items = parse_pem(&pem)
            .collect::<Result<Vec<_>, _>>()
            .map_err(io::Error::other)
            .path_context("read", path)?;
        let certificates = items.into_iter().filter_map(|item| match item {
            PemItem::Certificate(certificate) => Some(certificate),
            _ => None,
        });
        tls = tls.root_certs(RootCerts::from(certificates));
    }
    Ok(tls.build())
}
