//! Defines the error for a shared file that cannot be parsed or edited.

use diagnostics::Position;

/// An error at one position. The message never quotes the file, which may contain secrets.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {}, column {}: {message}", .position.line, .position.column)]
pub struct Error {
    /// Position of the error in the file.
    pub position: Position,
    /// The cause.
    pub message: String,
}

impl Error {
    /// Creates an error at byte `offset` of `text`.
    pub(crate) fn at_offset(text: &str, offset: usize, message: impl Into<String>) -> Self {
        Self { position: Position::from_offset(text, offset), message: message.into() }
    }

    /// Creates an error without a source position, which is reported at the start of the file.
    pub(crate) fn at_start(message: impl Into<String>) -> Self {
        Self::at_offset("", 0, message)
    }
}
