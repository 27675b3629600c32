//! Errors, warnings and notes about a file, with a position and hints.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize, Serializer};

use crate::Position;

/// The severity of a [`Diagnostic`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The input is invalid and cannot be used.
    Error,
    /// The input is usable, but probably does not behave as its author intended.
    Warning,
    /// The input was modified so that every harness loads it.
    Repaired,
    /// No harness supports the field or file.
    #[serde(rename = "not_carried")]
    Unsupported,
}

/// The cause of a [`Diagnostic`], for the causes on which a decision depends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    /// A path or symlink resolves outside its source.
    PathEscape,
    /// A source exceeds a limit of size, file count or depth.
    LimitExceeded,
    /// A text contains invisible or bidirectional control characters.
    HiddenText,
    /// A server definition contains a secret instead of a reference to one.
    LiteralSecret,
    /// A manifest has a key that its format does not define.
    UnknownKey,
    /// A selector of `only` matches nothing in the package.
    UnmatchedSelector,
}

/// An error, warning or note.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    /// The severity.
    pub severity: Severity,
    /// The file that the diagnostic refers to.
    #[serde(serialize_with = "serialize_lossy_path")]
    pub file: Option<PathBuf>,
    /// The position in `file`.
    pub position: Option<Position>,
    /// The cause: lower case, no final full stop, literals in backticks.
    pub message: String,
    /// Suggested fixes.
    pub hints: Vec<String>,
    /// The machine-readable cause. Serialized only through [`with_codes`](crate::with_codes).
    #[serde(skip)]
    pub code: Option<Code>,
}

/// Serializes `path` with replacement characters, since serde fails for a path that is not UTF-8.
fn serialize_lossy_path<S: Serializer>(
    path: &Option<PathBuf>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}

impl Diagnostic {
    /// Creates a diagnostic with no file, position or hint.
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { severity, file: None, position: None, message, hints: Vec::new(), code: None }
    }

    /// Creates a diagnostic with [`Severity::Error`].
    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    /// Creates a diagnostic with [`Severity::Warning`].
    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message)
    }

    /// Sets the code.
    pub fn with_code(mut self, code: Code) -> Self {
        self.code = Some(code);
        self
    }

    /// Sets the file.
    pub fn in_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.file = Some(file.into());
        self
    }

    /// Sets the position in the file.
    pub fn at(mut self, position: impl Into<Option<Position>>) -> Self {
        self.position = position.into();
        self
    }

    /// Adds a suggested fix.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    /// Starts the message with `prefix` and a colon.
    pub fn with_prefix(self, prefix: impl fmt::Display) -> Self {
        Self { message: format!("{prefix}: {}", self.message), ..self }
    }

    /// Changes the severity to [`Severity::Warning`].
    pub fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{}", file.display())?;
            if let Some(Position { line, column }) = self.position {
                write!(f, ":{line}:{column}")?;
            }
            f.write_str(": ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Diagnostic {}

/// Joins `items` with commas, each in backticks.
pub fn join_quoted(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| format!("`{item}`")).collect();
    items.join(", ")
}

/// Joins the first `max_count` of `items` with commas, and appends the number of omitted items.
pub fn join_truncated(
    items: impl IntoIterator<Item = impl fmt::Display>,
    max_count: usize,
) -> String {
    let mut items = items.into_iter().fuse();
    let shown_items: Vec<_> = items.by_ref().take(max_count).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown_items.join(", "),
        omitted_count => format!("{} and {omitted_count} more", shown_items.join(", ")),
    }
}

/// Returns the item of `candidates` that `name` is most likely a typo of.
pub fn find_similar_name<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let name = name.to_lowercase();
    let max_distance = (name.len() / 3).clamp(1, 3);
    let compute_distance = |candidate: &str| strsim::osa_distance(&name, &candidate.to_lowercase());
    let scored_candidates =
        candidates.into_iter().map(|candidate| (compute_distance(candidate), candidate));
    scored_candidates
        .min()
        .filter(|(distance, _)| *distance <= max_distance)
        .map(|(_, candidate)| candidate)
}
