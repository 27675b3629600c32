//! Implements the operations for which the provider tracks ownership: those of `ai-stp-bundle/2`,
//! backups and the instruction region.
//!
//! Each is converted to a delta, journaled, and run in the same transaction as a host's delta.

mod backup;
mod builder;
mod context;
mod journal;
mod operation;
mod record;
mod region;
mod status;

pub(crate) use self::{
    context::OperationContext,
    journal::{apply, recover},
    operation::build_delta,
    status::read_status,
};
