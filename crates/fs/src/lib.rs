//! Provides file operations for the host and providers, on files that other programs also use.

pub mod durable;
mod lock_mode;
mod partial_copy;
mod racy;
mod real_path;
mod shebang;
mod stat;
mod sys;
mod writers;

pub use lock_mode::LockMode;
pub use partial_copy::is_partial_copy;
pub use racy::CLOCK_TICK;
pub use real_path::{RealPathCache, resolve_path};
pub use shebang::read_shebang;
pub use stat::{FileId, FileType, Stat, Time};
pub use sys::*;
pub use writers::is_being_written;
