//! Runs a provider as a confined process, and calls the protocol on it.

pub(crate) mod access_policy;
pub(crate) mod client;
pub(crate) mod command;
pub(crate) mod grant;
