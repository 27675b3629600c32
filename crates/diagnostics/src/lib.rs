//! Diagnostics and errors, with their positions and hints.

mod diagnostic;
mod error;
mod poison;
mod position;
pub mod with_codes;

pub use diagnostic::{Code, Diagnostic, Severity, find_similar_name, join_quoted, join_truncated};
pub use error::{Error, ErrorKind, IoContext, Result};
pub use poison::lock;
pub use position::Position;
