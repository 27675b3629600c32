//! The error type of a load.

use diagnostics::{Diagnostic, join_truncated};

use crate::Listing;

/// Maximum number of entries listed in an error message.
const MAX_LISTED_ENTRIES: usize = 100;

/// An error from loading a package.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The source is not in the cache, and the loader is offline.
    #[error("`{0}` is not in the cache")]
    Offline(String),
    /// The source is a marketplace or catalog with these entries, and `only` must select some.
    #[error("the source has {} entries to choose from", .0.len())]
    SelectionRequired(Vec<Listing>),
    /// The package could not be fetched or read, or was rejected. Contains at least one error.
    #[error("{}", .0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))]
    Invalid(Vec<Diagnostic>),
}

impl LoadError {
    /// Converts the error into diagnostics with hints.
    pub(crate) fn into_diagnostics(self) -> Vec<Diagnostic> {
        let error = Diagnostic::error(self.to_string());
        match self {
            Self::Offline(_) => vec![error.hint("run the command once without `--offline`")],
            Self::SelectionRequired(entries) => {
                let names =
                    join_truncated(entries.iter().map(|entry| &entry.name), MAX_LISTED_ENTRIES);
                let error = Diagnostic::error(format!("{}: {names}", error.message))
                    .hint("choose with `--only A,B`, or `only` in the manifest; `*` selects all entries")
                    .hint("`providerctl catalog search SOURCE [WORDS]` describes them");
                vec![error]
            }
            Self::Invalid(errors) => errors,
        }
    }
}

impl From<Diagnostic> for LoadError {
    fn from(error: Diagnostic) -> Self {
        Self::Invalid(vec![error])
    }
}

impl From<LoadError> for diagnostics::Error {
    fn from(cause: LoadError) -> Self {
        Self { kind: diagnostics::ErrorKind::Invalid, problems: cause.into_diagnostics() }
    }
}
