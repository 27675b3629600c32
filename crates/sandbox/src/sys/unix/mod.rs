//! Implements the operations that every Unix provides.

mod allocator;
pub(super) mod child;
mod memory;
pub mod paths;
mod process;
mod supervise;

pub(crate) use self::supervise::Supervisor;
pub use self::{
    allocator::ExitOnFailure,
    memory::{configure_allocator, release_free_memory},
    process::*,
};
