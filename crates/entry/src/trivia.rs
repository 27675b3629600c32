//! Edits trivia: the comments, whitespace and comma between two members.

use std::ops::Range;

use protocol::{Digest, Hasher};
use serde::{Deserialize, Serialize};

const LINE_BREAKS: [char; 2] = ['\r', '\n'];

/// Comments with a separator (whitespace and an optional comma) before, between and after them.
///
/// Edits change only the separators, so no comment is ever lost.
#[derive(Debug, Clone)]
pub(crate) struct Trivia<'a> {
    comments: Vec<&'a str>,
    separators: Vec<String>,
}

/// The separators that removing an adjacent member may change. Stores no comment text.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TriviaLayout {
    #[serde(rename = "comments")]
    comment_count: usize,
    digest: Digest,
    #[serde(rename = "joints")]
    separators: Vec<(usize, String)>,
}

/// The position of a member in its container, ignoring comments.
#[derive(Clone, Copy)]
pub(crate) struct MemberPosition {
    pub(crate) is_first: bool,
    pub(crate) is_last: bool,
}

impl Default for Trivia<'_> {
    fn default() -> Self {
        Self::new("")
    }
}

impl<'a> Trivia<'a> {
    pub(crate) fn new(separator: &str) -> Self {
        Self { comments: Vec::new(), separators: vec![separator.to_owned()] }
    }

    pub(crate) fn read(text: &'a str, (span, comments): (Range<usize>, &[Range<usize>])) -> Self {
        let start_offsets =
            [span.start].into_iter().chain(comments.iter().map(|comment| comment.end));
        let end_offsets = comments.iter().map(|comment| comment.start).chain([span.end]);
        Self {
            comments: comments.iter().map(|comment| &text[comment.clone()]).collect(),
            separators: start_offsets
                .zip(end_offsets)
                .map(|(start, end)| text[start..end].to_owned())
                .collect(),
        }
    }

    pub(crate) fn comment_count(&self) -> usize {
        self.comments.len()
    }

    /// Counts the comments of the preceding member: those before a blank line, else those on its line.
    pub(crate) fn count_trailing_comments(&self) -> usize {
        let blank_line_index =
            self.separators.iter().position(|separator| separator.matches('\n').count() > 1);
        let find_line_break =
            || self.separators.iter().position(|separator| separator.contains(LINE_BREAKS));
        blank_line_index.or_else(find_line_break).unwrap_or(self.comments.len())
    }

    pub(crate) fn is_multiline(&self) -> bool {
        self.separators.iter().any(|separator| separator.contains(LINE_BREAKS))
    }

    /// Returns the whitespace directly before the next member.
    pub(crate) fn final_whitespace(&self) -> &str {
        split_after_comma(&self.separators[self.comments.len()]).1
    }

    /// Returns the indentation of the next member, if that member starts a line.
    pub(crate) fn indentation(&self) -> Option<&str> {
        self.final_whitespace().rsplit_once(LINE_BREAKS).map(|(_, indentation)| indentation)
    }

    pub(crate) fn has_comma(&self) -> bool {
        self.separators.iter().any(|separator| separator.contains(','))
    }

    pub(crate) fn set_comma(&mut self, has_comma: bool) {
        if has_comma {
            if !self.has_comma() {
                self.separators[0].insert(0, ',');
            }
            return;
        }
        for separator in &mut self.separators {
            if let Some((leading, trailing)) = separator.split_once(',') {
                *separator = if starts_shared_line(leading, trailing) {
                    leading.to_owned()
                } else {
                    [get_space_before_newline(leading), trailing].concat()
                };
            }
        }
    }

    /// Splits the trivia for a member that follows `comment_count` comments and `separator`.
    /// Inverse of [`Self::merge`].
    pub(crate) fn split_at(
        mut self,
        comment_count: usize,
        separator: &str,
        is_first: bool,
    ) -> (Self, Self) {
        let mut after = self.split_off(comment_count);
        let original_separator = std::mem::take(&mut after.separators[0]);
        if is_first && comment_count == 0 {
            after.separators[0].push_str(separator);
        } else {
            let (comma, space) = split_after_comma(&original_separator);
            let retained_text =
                if separator.contains(LINE_BREAKS) { get_space_before_newline(space) } else { "" };
            self.separators[comment_count] = [comma, retained_text, separator].concat();
            after.separators[0].push_str(&space[retained_text.len()..]);
        }
        (self, after)
    }

    /// Merges the trivia around a removed member, dropping its comma and leading whitespace.
    pub(crate) fn merge(mut self, mut after: Self, position: MemberPosition) -> Self {
        if after.has_comma() {
            after.set_comma(false);
        } else {
            self.set_comma(false);
        }
        let separator = self.separators.pop().unwrap_or_default();
        let (comma, leading) = split_after_comma(&separator);
        let trailing = &after.separators[0];
        let is_followed = !position.is_last || !after.comments.is_empty();
        let is_at_start = position.is_first && self.comments.is_empty();
        after.separators[0] =
            if is_followed && (is_at_start || starts_shared_line(leading, trailing)) {
                separator.clone()
            } else {
                [comma, get_space_before_newline(leading), trailing].concat()
            };
        self.comments.append(&mut after.comments);
        self.separators.append(&mut after.separators);
        self
    }

    /// Keeps `count` comments and returns the rest. Both halves get the separator between them.
    fn split_off(&mut self, count: usize) -> Self {
        let separators = self.separators.split_off(count);
        self.separators.push(separators[0].clone());
        Self { comments: self.comments.split_off(count), separators }
    }

    pub(crate) fn to_layout(&self) -> TriviaLayout {
        let comment_count = self.comments.len();
        let may_change = |(index, separator): &(usize, String)| {
            *index == 0 || *index == comment_count || separator.contains(',')
        };
        let separators = self.separators.iter().cloned().enumerate().filter(may_change).collect();
        TriviaLayout { comment_count, digest: hash_comments(&self.comments), separators }
    }

    /// Applies `layout` and returns the remainder, if the trivia starts with the comments of `layout`.
    pub(crate) fn apply_layout(&mut self, layout: &TriviaLayout) -> Option<Self> {
        if hash_comments(self.comments.get(..layout.comment_count)?) != layout.digest {
            return None;
        }
        let rest = self.split_off(layout.comment_count);
        self.set_comma(false);
        for (index, separator) in &layout.separators {
            self.separators.get_mut(*index)?.clone_from(separator);
        }
        Some(rest)
    }

    /// Applies `layout` and returns `true`, if the trivia has exactly the comments of `layout`.
    pub(crate) fn apply_exact_layout(&mut self, layout: &TriviaLayout) -> bool {
        self.comments.len() == layout.comment_count && self.apply_layout(layout).is_some()
    }

    /// Replaces the first separator, for a member inserted at the start of the container.
    pub(crate) fn set_first_separator(&mut self, separator: &str) {
        separator.clone_into(&mut self.separators[0]);
    }

    /// Appends the trivia to `out`. `newline`, if set, terminates an unterminated line comment.
    pub(crate) fn write(&self, out: &mut String, newline: Option<&str>) {
        out.push_str(&self.separators[0]);
        for (comment, separator) in self.comments.iter().zip(&self.separators[1..]) {
            out.push_str(comment);
            let is_line_comment = !comment.starts_with("/*");
            // Spaces that remain from a removed member would become part of a line comment.
            let separator =
                if is_line_comment { separator.trim_start_matches([' ', '\t']) } else { separator };
            if is_line_comment && !separator.starts_with(LINE_BREAKS) {
                out.push_str(newline.unwrap_or_default());
            }
            out.push_str(separator);
        }
    }
}

/// Splits `separator` after its comma.
fn split_after_comma(separator: &str) -> (&str, &str) {
    separator.split_at(separator.find(',').map_or(0, |comma| comma + 1))
}

/// Returns the whitespace before the first line break of `space`, or an empty string if it has no
/// line break.
fn get_space_before_newline(space: &str) -> &str {
    &space[..space.find(LINE_BREAKS).unwrap_or(0)]
}

/// Returns `true` if the token between `leading` and `trailing` starts a line but does not end it.
fn starts_shared_line(leading: &str, trailing: &str) -> bool {
    leading.contains(LINE_BREAKS) && !trailing.contains(LINE_BREAKS)
}

fn hash_comments(comments: &[&str]) -> Digest {
    let mut hasher = Hasher::default();
    for comment in comments {
        hasher.update(comment).update("\n");
    }
    hasher.finish()
}
