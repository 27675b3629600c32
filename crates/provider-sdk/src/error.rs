//! Builds the refusals that several operations return.

use std::path::Path;

use protocol::{Reason, Refusal};

pub(crate) type Result<T> = std::result::Result<T, Refusal>;

/// Returns the refusal for a `path` whose state differs from what the operation requires.
pub(crate) fn create_stale_error(path: &Path, cause: impl std::fmt::Display) -> Refusal {
    Reason::Stale.with_detail(format!("`{}` {cause}", path.display()))
}

/// Returns the refusal for a shared file that does not parse or cannot store an entry.
pub(crate) fn create_edit_error(path: &Path, error: &entry::Error) -> Refusal {
    create_stale_error(path, format_args!("cannot be edited: {error}"))
}

/// Returns the refusal for a `feature` that this provider does not support.
pub(crate) fn create_unsupported_error(feature: impl std::fmt::Display) -> Refusal {
    Reason::UnsupportedOperation.with_detail(format!("this provider does not support {feature}"))
}
