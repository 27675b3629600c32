//! Defines errors: a machine-readable kind, and diagnostics with hints for the user.

use std::{fmt, io, path::Path};

use serde::{Deserialize, Serialize};

use crate::Diagnostic;

/// The result type of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The reason that an operation failed or was refused.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Error {
    /// Category of the failure.
    pub kind: ErrorKind,
    /// Every problem that was detected; never empty.
    pub problems: Vec<Diagnostic>,
}

/// The kinds of [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// A manifest, package, config or argument is malformed.
    Invalid,
    /// A named item does not exist.
    NotFound,
    /// A signature, permission, policy or symlink check failed.
    Refused,
    /// The change would overwrite content that providerctl does not manage.
    Conflict,
    /// An input of the plan has changed.
    Stale,
    /// Another apply committed between planning and applying. Replanning resolves the error.
    Overtaken,
    /// A provider failed or violated the protocol.
    Provider,
    /// The file system or the network failed.
    Io,
    /// The user declined, or pressed Ctrl-C.
    Cancelled,
}

impl Error {
    /// Creates an error with one `message`.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::from_diagnostic(kind, Diagnostic::error(message))
    }

    /// Creates an error for invalid input.
    pub fn new_invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// Creates an error from `problem`, which may have a position.
    pub fn from_diagnostic(kind: ErrorKind, problem: Diagnostic) -> Self {
        Self { kind, problems: vec![problem] }
    }

    /// Returns the error of an operation that was cancelled before it changed anything.
    pub fn new_interrupted() -> Self {
        Self::new(ErrorKind::Cancelled, "interrupted; nothing was changed")
    }

    /// Fails with all of `problems`, if there are any.
    pub fn check_problems(kind: ErrorKind, problems: Vec<Diagnostic>) -> Result<()> {
        if problems.is_empty() { Ok(()) } else { Err(Self { kind, problems }) }
    }

    /// Adds `hint` to the last problem.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        if let Some(last) = self.problems.last_mut() {
            last.hints.push(hint.into());
        }
        self
    }

    /// Starts the message of each problem with `prefix` and a colon.
    pub fn with_prefix(self, prefix: impl fmt::Display) -> Self {
        let problems = self.problems.into_iter().map(|problem| problem.with_prefix(&prefix));
        Self { kind: self.kind, problems: problems.collect() }
    }

    /// Adds a hint that names the item of `candidates` most similar to `input`, if any.
    pub fn with_suggestion(
        self,
        input: &str,
        candidates: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let candidates: Vec<_> = candidates.into_iter().collect();
        let iter_names = || candidates.iter().map(AsRef::as_ref);
        let find_completion =
            || iter_names().find(|name| name.split('-').any(|word| word == input));
        match crate::find_similar_name(input, iter_names()).or_else(find_completion) {
            Some(name) => self.hint(format!("did you mean `{name}`?")),
            None => self,
        }
    }
}

impl From<Diagnostic> for Error {
    fn from(problem: Diagnostic) -> Self {
        Self::from_diagnostic(ErrorKind::Invalid, problem)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problems: Vec<_> = self.problems.iter().map(Diagnostic::to_string).collect();
        f.write_str(&problems.join("; "))
    }
}

impl std::error::Error for Error {}

/// An extension trait that converts an I/O failure to an [`Error`] with the action and the path.
pub trait IoContext<T> {
    /// Converts an error to one with the message "cannot `action` `path`: cause".
    fn path_context(self, action: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn path_context(self, action: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| {
            let message =
                format!("cannot {action} `{}`: {}", path.as_ref().display(), cause.into());
            Error::new(ErrorKind::Io, message)
        })
    }
}
