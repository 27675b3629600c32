//! Defines the line and column positions that messages report.

use serde::{Deserialize, Serialize};

/// A line and a column, both 1-based.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The column, in characters.
    pub column: usize,
}

impl Position {
    /// Returns the position of byte `offset` in `text`.
    pub fn from_offset(text: &str, offset: usize) -> Self {
        let prefix = &text[..text.floor_char_boundary(offset)];
        let line_start = prefix.rfind('\n').map_or(0, |newline| newline + 1);
        Self {
            line: prefix.matches('\n').count() + 1,
            column: prefix[line_start..].chars().count() + 1,
        }
    }
}
