//! The proxy and TLS settings of providerctl's HTTP clients.

mod proxy;
mod tls;

pub use proxy::select_proxy;
pub use tls::build_tls_config;
