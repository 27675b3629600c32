//! Defines the messages that clients, the server and workers exchange.

pub(crate) mod job;
pub(crate) mod model;
pub(crate) mod params;
pub(crate) mod rpc;
pub(crate) mod schema;
