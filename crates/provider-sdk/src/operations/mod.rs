//! Implements the operations of the protocol, one module per group.

pub(crate) mod delta;
pub(crate) mod software;
pub(crate) mod stateful;
