//! Defines relative paths that cannot escape the directory they are joined to.

use std::{borrow::Borrow, fmt, path::Path, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize};

const MAX_PATH_LEN: usize = 1024;
const MAX_SEGMENT_LEN: usize = 255;

/// A non-empty relative path with `/` separators, no `.` or `..` segment and no control character.
/// A clone shares the allocation.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct RelPath(Arc<str>);

/// The reason that text is not a valid [`RelPath`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    /// The path has a `..` segment.
    #[error("the path escapes its base directory")]
    Escapes,
    /// The path is absolute, or has an empty or `.` segment, a backslash or a control character.
    #[error("the path is not a plain relative path")]
    NotRelative,
    /// The path or one of its segments is too long.
    #[error("the path is over {MAX_PATH_LEN} bytes, or has a segment over {MAX_SEGMENT_LEN}")]
    TooLong,
}

impl RelPath {
    /// Validates `text` as a relative path.
    pub fn new(text: &str) -> Result<Self, PathError> {
        // Without an early exit, the compiler vectorizes this loop.
        let is_plain = text
            .bytes()
            .fold(true, |all, byte| all & (b' '..=b'~').contains(&byte) & (byte != b'\\'));
        if !is_plain && text.chars().any(|ch| ch == '\\' || ch.is_control()) {
            return Err(PathError::NotRelative);
        }
        for segment in text.as_bytes().split(|byte| *byte == b'/') {
            match segment {
                b".." => return Err(PathError::Escapes),
                b"" | b"." => return Err(PathError::NotRelative),
                _ if segment.len() > MAX_SEGMENT_LEN => return Err(PathError::TooLong),
                _ => {}
            }
        }
        if text.len() > MAX_PATH_LEN { Err(PathError::TooLong) } else { Ok(Self(text.into())) }
    }

    /// Returns the path as a string.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns this path with `tail` appended.
    pub fn join(&self, tail: impl AsRef<str>) -> Result<Self, PathError> {
        Self::new(&[self.as_str(), tail.as_ref()].join("/"))
    }

    /// Returns the parent directory, or `None` if the path has one segment.
    pub fn parent(&self) -> Option<Self> {
        self.0.rsplit_once('/').map(|(parent, _)| Self(parent.into()))
    }

    /// Returns the ancestor directories, nearest first, without this path itself.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(self.parent(), Self::parent)
    }

    /// Returns the last segment.
    pub fn file_name(&self) -> &str {
        self.0.rsplit_once('/').map_or(&self.0, |(_, name)| name)
    }

    /// Returns this path relative to `base`, if it is a strict descendant of `base`.
    pub fn strip_prefix(&self, base: &RelPath) -> Option<&str> {
        self.0.strip_prefix(base.as_str())?.strip_prefix('/')
    }

    /// Returns `true` if this path is `other` or a descendant of `other`.
    pub fn is_within(&self, other: &RelPath) -> bool {
        self == other || self.strip_prefix(other).is_some()
    }
}

impl<'de> Deserialize<'de> for RelPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::deserialize_parsed(deserializer)
    }
}

impl FromStr for RelPath {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        Self::new(text)
    }
}

impl AsRef<str> for RelPath {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for RelPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl AsRef<Path> for RelPath {
    fn as_ref(&self) -> &Path {
        Path::new(self.as_str())
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
