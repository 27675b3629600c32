//! Edits a marked block of patterns in a file of git's ignore rules, and preserves all other bytes.

use std::{collections::BTreeSet, ops::Range, path::Path};

const END_MARKER: &str = "# providerctl: end";
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A block, identified by its first line.
pub(crate) struct IgnoreBlock<'a>(pub &'a str);

impl IgnoreBlock<'_> {
    /// Returns the byte range of the block in `text`, or else an empty range at the start, where
    /// the block needs no separator and the user's own rules override it.
    fn locate(&self, text: &str) -> Range<usize> {
        let text_start = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let (mut start, mut offset) = (None, text_start);
        for line in text[text_start..].split_inclusive('\n') {
            match (line.trim_end(), start) {
                // The rules after an earlier start marker that has no end marker are the user's.
                (marker, _) if marker == self.0.trim_end() => start = Some(offset),
                (END_MARKER, Some(start)) => return start..offset + line.len(),
                _ => {}
            }
            offset += line.len();
        }
        text_start..text_start
    }

    /// Returns the patterns of the block in `text`.
    pub(crate) fn list_patterns<'t>(&self, text: &'t str) -> BTreeSet<&'t str> {
        text[self.locate(text)].lines().filter(|line| !line.starts_with('#')).collect()
    }

    /// Returns `text` with exactly `patterns` in the block, which is removed if `patterns` is
    /// empty.
    pub(crate) fn replace_patterns(&self, text: &str, patterns: &BTreeSet<&str>) -> String {
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let lines = [self.0].into_iter().chain(patterns.iter().copied()).chain([END_MARKER]);
        let block: String =
            lines.filter(|_| !patterns.is_empty()).flat_map(|line| [line, newline]).collect();
        let range = self.locate(text);
        [&text[..range.start], &block, &text[range.end..]].concat()
    }
}

/// Returns the pattern that matches exactly the relative `path`. No pattern matches a line break.
pub(crate) fn format_pattern(path: &Path) -> String {
    let mut pattern = String::from("/");
    for character in path.to_string_lossy().chars() {
        match character {
            '\n' | '\r' => pattern.push('?'),
            '\\' | '*' | '?' | '[' | ' ' => pattern.extend(['\\', character]),
            _ => pattern.push(character),
        }
    }
    pattern
}

/// Returns the relative path of a `pattern` from [`format_pattern`].
pub(super) fn parse_pattern(pattern: &str) -> String {
    let mut characters = pattern.trim_start_matches('/').chars();
    let unescape_next = || match characters.next()? {
        '\\' => characters.next(),
        character => Some(character),
    };
    std::iter::from_fn(unescape_next).collect()
}
