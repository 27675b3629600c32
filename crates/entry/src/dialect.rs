//! Abstracts over the differences between JSON, TOML and Markdown.

use std::ops::Range;

use serde_json::Value;

use crate::{
    Error,
    container::{Container, Kind, Member, Segment},
    editor::{ContainerEditor, MemberText, Spacing},
};

/// The formatting conventions of one file, which new entries follow.
pub(crate) struct Style {
    pub(crate) newline: &'static str,
    /// One level of indentation, unless new containers stay on one line.
    pub(crate) indent: Option<String>,
    /// Whitespace after a comma within a line.
    pub(crate) space: &'static str,
    /// Whitespace inside the braces of a single-line table.
    pub(crate) padding: &'static str,
}

impl Style {
    /// Returns a style with the line ending of `text` and no indentation.
    pub(crate) fn from_text(text: &str) -> Self {
        let is_crlf = text.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
        Self { newline: if is_crlf { "\r\n" } else { "\n" }, indent: None, space: " ", padding: "" }
    }

    /// Returns the spacing that puts `line_break_count` newlines and `indentation` before each
    /// top-level member.
    pub(crate) fn build_spacing(&self, line_break_count: usize, indentation: &str) -> Spacing {
        let separator = self.newline.repeat(line_break_count) + indentation;
        Spacing { opening: String::new(), separator, closing: self.newline.to_owned() }
    }
}

/// A parser and serializer for the members of one file.
pub(crate) trait Dialect: Send + Sync {
    fn style(&self) -> &Style;

    /// Fails if the container at `body` has too many tokens to parse.
    fn check_container_size(&self, _text: &str, _body: &Range<usize>) -> Result<(), Error> {
        Ok(())
    }

    /// Parses the members in `body`, the range between a pair of brackets.
    fn parse_container(&self, text: &str, kind: Kind, body: Range<usize>) -> Container;

    /// Parses the value of the entry at `path`, whose first member is `member`.
    fn parse_value(&self, text: &str, path: &[Segment], member: &Member) -> Result<Value, Error>;

    /// Serializes the text that precedes the value of a member at `path`.
    fn serialize_prefix(&self, path: &[Segment]) -> String;

    /// Serializes `value` for a member at `path`. `indentation` is set if the member starts a line.
    fn serialize_value(
        &self,
        path: &[Segment],
        value: &str,
        indentation: Option<&str>,
    ) -> Result<String, Error>;

    /// Serializes `value` under its own header, or returns `None` if `value` cannot have a header.
    fn serialize_section(&self, _path: &[Segment], _value: &str) -> Result<Option<String>, Error> {
        Ok(None)
    }

    /// Returns the depth of the top-level brackets that a new entry at `path` needs, if any.
    fn get_bracket_depth(&self, path: &[Segment], value: &str) -> Option<usize>;

    /// Adds the top-level `members` to `file`. The text of a [`Role::Value`] has no prefix yet.
    ///
    /// [`Role::Value`]: crate::container::Role::Value
    fn add_to_file<'a>(&self, file: &mut ContainerEditor<'a>, members: Vec<MemberText<'a>>) {
        let spacing = self.style().build_spacing(2, "");
        members.into_iter().for_each(|member| file.push(member, &spacing));
    }
}
