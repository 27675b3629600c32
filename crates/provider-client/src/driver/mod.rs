//! Drives a provider through an apply, with one driver for each bundle format.

pub(crate) mod bundle;
pub mod compose;
pub(crate) mod delta;
