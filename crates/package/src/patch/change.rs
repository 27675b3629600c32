//! The change that a patch makes to one file, and its three-way merge with the source.

use std::borrow::Cow;

use protocol::Digest;

use super::{
    MergeStrategy,
    merge::{MergeConflict, merge_lines},
};

/// The bytes and executable bit of a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileContent {
    /// The bytes.
    pub bytes: Vec<u8>,
    /// `true` if the file is executable.
    pub executable: bool,
}

impl FileContent {
    /// Returns the text with LF line endings, or `None` if the file is binary.
    pub(super) fn to_text(&self) -> Option<String> {
        decode_text(&self.bytes)
    }

    /// Returns the bytes, with LF line endings if they are text.
    pub(super) fn normalize(&self) -> Cow<'_, [u8]> {
        self.to_text().map_or(Cow::Borrowed(&self.bytes), |text| Cow::Owned(text.into_bytes()))
    }

    /// Returns `true` if `other` differs at most in its line endings.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self.executable == other.executable && self.normalize() == other.normalize()
    }
}

pub(super) fn decode_text(bytes: &[u8]) -> Option<String> {
    let text = str::from_utf8(bytes).ok()?.replace("\r\n", "\n");
    (!text.contains(['\0', '\r'])).then_some(text)
}

/// The source's version of a file when the patch was made.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Base {
    /// The patch adds the file.
    Absent,
    /// The patch deletes the file or replaces it whole.
    Digest(Digest),
    /// The patch changes lines of this text.
    Text(String),
}

/// The change to one file. Text has LF line endings.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct FileChange {
    pub(super) base: Base,
    /// The new bytes, or `None` for a deletion.
    pub(super) bytes: Option<Vec<u8>>,
    /// The new executable bit, if the patch sets it.
    pub(super) executable: Option<bool>,
}

impl FileChange {
    /// Returns the change from `old` to `new`, or `None` if they are equivalent.
    pub(super) fn compute(old: Option<&FileContent>, new: Option<&FileContent>) -> Option<Self> {
        let base = match (old, new) {
            (None, None) => return None,
            (Some(old), Some(new)) if old.is_equivalent(new) => return None,
            (None, Some(_)) => Base::Absent,
            (Some(old), new) => match old.to_text().zip(new.and_then(FileContent::to_text)) {
                Some((text, _)) => Base::Text(text),
                None => Base::Digest(Digest::of(old.normalize())),
            },
        };
        let executable = new.map(|new| new.executable);
        Some(Self {
            base,
            bytes: new.map(|new| new.normalize().into_owned()),
            executable: executable.filter(|bit| Some(*bit) != old.map(|old| old.executable)),
        })
    }

    /// Returns the change from the base of `self` that also has the edits of `other`, or `None` if
    /// they conflict. `other` may have another base.
    pub(super) fn merge(&self, other: &Self) -> Option<Self> {
        let content = self.bytes.clone().map(|bytes| FileContent { bytes, executable: false });
        let merged_content = other.apply(content.as_ref(), MergeStrategy::Fail).ok()?;
        let bytes = merged_content.map(|content| content.bytes);
        // The format of a change depends on its base, which cannot express every result.
        let is_text =
            |bytes: &Option<Vec<u8>>| bytes.as_deref().map(|bytes| decode_text(bytes).is_some());
        (is_text(&bytes) == is_text(&self.bytes)).then(|| Self {
            base: self.base.clone(),
            bytes,
            executable: self.executable.or(other.executable),
        })
    }

    /// Merges the change into `source`, the current version of the file.
    pub(super) fn apply(
        &self,
        source: Option<&FileContent>,
        strategy: MergeStrategy,
    ) -> Result<Option<FileContent>, MergeConflict> {
        let current = source.map(FileContent::normalize);
        let is_base_current = match (&self.base, current.as_deref()) {
            (Base::Absent, None) => true,
            (Base::Digest(digest), Some(bytes)) => *digest == Digest::of(bytes),
            (Base::Text(text), Some(bytes)) => text.as_bytes() == bytes,
            _ => false,
        };
        let texts =
            self.bytes.as_deref().and_then(decode_text).zip(source.and_then(FileContent::to_text));
        let bytes = match (&self.base, texts, strategy) {
            _ if is_base_current || current.as_deref() == self.bytes.as_deref() => {
                self.bytes.clone()
            }
            (Base::Text(base), Some((patched, source)), _) => {
                Some(merge_lines(base, &patched, &source, strategy)?.into_bytes())
            }
            (_, _, MergeStrategy::Fail) => return Err(MergeConflict::File),
            (_, _, MergeStrategy::PreferPatch) => self.bytes.clone(),
            (_, _, MergeStrategy::PreferSource) => return Ok(source.cloned()),
        };
        let executable = self.executable.or(source.map(|file| file.executable)).unwrap_or(false);
        Ok(bytes.map(|bytes| FileContent { bytes: match_line_endings(bytes, source), executable }))
    }
}

/// Converts `bytes` to CRLF if they are text and the first line of `source` ends with CRLF.
fn match_line_endings(bytes: Vec<u8>, source: Option<&FileContent>) -> Vec<u8> {
    let first_line = source.and_then(|file| file.bytes.split_inclusive(|b| *b == b'\n').next());
    match decode_text(&bytes).filter(|_| first_line.is_some_and(|line| line.ends_with(b"\r\n"))) {
        Some(text) => text.replace('\n', "\r\n").into_bytes(),
        None => bytes,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_file(text: Option<&str>) -> Option<FileContent> {
        text.map(|text| FileContent { bytes: text.into(), executable: false })
    }

    #[test]
    fn a_change_merges_with_the_source_unless_both_change_the_same_part() {
        let (base, edited) = (Some("a\nb\nc\n"), Some("A\nb\nc\n"));
        let cases = [
            (base, edited, base, Ok(edited)),
            (base, edited, edited, Ok(edited)),
            (base, edited, Some("a\nb\nC\n"), Ok(Some("A\nb\nC\n"))),
            (base, edited, Some("a\r\nb\r\nC\r\n"), Ok(Some("A\r\nb\r\nC\r\n"))),
            (base, edited, Some("x\nb\nc\n"), Err(())),
            (base, edited, None, Err(())),
            (base, None, Some("a\r\nb\r\nc\r\n"), Ok(None)),
            (base, None, None, Ok(None)),
            (base, None, edited, Err(())),
            (None, edited, None, Ok(edited)),
            (None, edited, base, Err(())),
            (Some("\0a"), Some("\0b"), Some("\0a"), Ok(Some("\0b"))),
            (Some("\0a"), Some("\0b"), Some("\0c"), Err(())),
        ];
        for (old, new, source, expected) in cases {
            let change = FileChange::compute(to_file(old).as_ref(), to_file(new).as_ref()).unwrap();
            let merge_result = change.apply(to_file(source).as_ref(), MergeStrategy::Fail);
            assert_eq!(
                merge_result.map_err(drop),
                expected.map(to_file),
                "{old:?} {new:?} {source:?}"
            );
        }
    }
}
