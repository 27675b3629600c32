//! Defines the structure that all syntaxes share: members with paths, separated by trivia.

use std::{ops::Range, sync::OnceLock};

use protocol::Digest;
use serde::{Deserialize, Serialize};

/// One segment of the path to an entry.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Segment {
    /// A key, or the name of a region.
    Key(String),
    /// The list item with this digest.
    Item(Digest),
}

impl Segment {
    pub(crate) fn key(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key),
            Self::Item(_) => None,
        }
    }

    /// Returns the kind of container that this segment indexes.
    pub(crate) fn container_kind(&self) -> Kind {
        match self {
            Self::Key(_) => Kind::Table,
            Self::Item(_) => Kind::List,
        }
    }
}

/// The delimiter syntax of a container.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// The whole file, whose members are on separate lines.
    File,
    /// Comma-separated members in braces.
    Table,
    /// Comma-separated members in square brackets.
    List,
}

impl Kind {
    /// Returns the kind of container whose opening bracket starts `text`, if any.
    pub(crate) fn from_prefix(text: &str) -> Option<Self> {
        [Self::Table, Self::List].into_iter().find(|kind| text.starts_with(kind.brackets().0))
    }

    pub(crate) fn brackets(self) -> (&'static str, &'static str) {
        match self {
            Self::File => ("", ""),
            Self::Table => ("{", "}"),
            Self::List => ("[", "]"),
        }
    }
}

/// The syntactic role of a member.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Role {
    /// A value with its key, if it has one.
    Value,
    /// A TOML header, which owns the keys that follow.
    Header,
}

/// A key with its value, a list item, a region or a TOML header.
#[derive(Debug)]
pub(crate) struct Member {
    /// Path relative to the container. TOML headers and dotted keys have several segments.
    pub(crate) path: Vec<Segment>,
    pub(crate) role: Role,
    pub(crate) span: Range<usize>,
    /// Byte offset of the value.
    pub(crate) value_start: usize,
    /// Index of the enclosing TOML header.
    pub(crate) section: Option<usize>,
    /// The nested container, parsed lazily.
    pub(crate) inner: OnceLock<Container>,
}

impl Member {
    pub(crate) fn new(path: Vec<Segment>, span: Range<usize>, value_start: usize) -> Self {
        Self { path, role: Role::Value, span, value_start, section: None, inner: OnceLock::new() }
    }

    /// Returns the part of `text` from the start of the member to its value.
    pub(crate) fn prefix<'t>(&self, text: &'t str) -> &'t str {
        &text[self.span.start..self.value_start]
    }

    pub(crate) fn value<'t>(&self, text: &'t str) -> &'t str {
        &text[self.value_start..self.span.end]
    }
}

/// One nesting level of a file.
#[derive(Debug)]
pub(crate) struct Container {
    pub(crate) kind: Kind,
    /// Byte range between the brackets.
    pub(crate) body: Range<usize>,
    pub(crate) members: Vec<Member>,
    /// The comments between the members. In Markdown, these are the user's lines.
    pub(crate) comments: Vec<Range<usize>>,
    /// Indices of `members`, sorted by path.
    sorted_indices: Vec<usize>,
}

impl Container {
    pub(crate) fn new(
        kind: Kind,
        body: Range<usize>,
        members: Vec<Member>,
        comments: Vec<Range<usize>>,
    ) -> Self {
        let mut sorted_indices: Vec<usize> = (0..members.len()).collect();
        sorted_indices.sort_by_key(|&index| &members[index].path);
        Self { kind, body, members, comments, sorted_indices }
    }

    pub(crate) fn empty(kind: Kind) -> Self {
        Self::new(kind, 0..0, Vec::new(), Vec::new())
    }

    /// Returns `true` if the container has only whitespace.
    pub(crate) fn is_blank(&self) -> bool {
        self.members.is_empty() && self.comments.is_empty()
    }

    /// Returns the indices of the members whose path starts with `path`, sorted by path.
    pub(crate) fn find_by_prefix(&self, path: &[Segment]) -> &[usize] {
        let start = self
            .sorted_indices
            .partition_point(|&index| self.members[index].path.as_slice() < path);
        let rest = &self.sorted_indices[start..];
        &rest[..rest.partition_point(|&index| self.members[index].path.starts_with(path))]
    }

    /// Returns the indices of the members whose path is `path`, in file order.
    pub(crate) fn find_by_path(&self, path: &[Segment]) -> &[usize] {
        let matches = self.find_by_prefix(path);
        &matches[..matches.partition_point(|&index| self.members[index].path.len() == path.len())]
    }

    /// Returns the index of the deepest member whose path is a proper prefix of `path`.
    pub(crate) fn find_ancestor(&self, path: &[Segment]) -> Option<usize> {
        (0..path.len()).rev().find_map(|len| self.find_by_path(&path[..len]).last().copied())
    }

    /// Returns the path length of the deepest ancestor of `path`, or 0 if it has no ancestor.
    pub(crate) fn get_ancestor_depth(&self, path: &[Segment]) -> usize {
        self.find_ancestor(path).map_or(0, |index| self.members[index].path.len())
    }

    /// Returns the index of the member whose brackets enclose `path`.
    pub(crate) fn find_parent(&self, path: &[Segment]) -> Option<usize> {
        self.find_ancestor(path).filter(|&index| self.members[index].role == Role::Value)
    }

    /// Returns the members of the entry at `path` in file order. Selects the last of equal items.
    pub(crate) fn find_entry(&self, path: &[Segment]) -> Vec<usize> {
        let last_equal_item = self
            .find_by_path(path)
            .last()
            .filter(|_| matches!(path.last(), Some(Segment::Item(_))));
        let mut members: Vec<usize> = self
            .find_by_prefix(path)
            .iter()
            .copied()
            .filter(|index| Some(index) >= last_equal_item)
            .collect();
        members.sort_unstable();
        members
    }

    /// Returns the length of the longest prefix that `path` shares with a member.
    pub(crate) fn get_common_prefix_len(&self, path: &[Segment]) -> usize {
        (1..=path.len())
            .rev()
            .find(|&len| !self.find_by_prefix(&path[..len]).is_empty())
            .unwrap_or(0)
    }

    /// Returns the span and comments of the trivia before member `index`, or after the last member.
    pub(crate) fn get_trivia(&self, index: usize) -> (Range<usize>, &[Range<usize>]) {
        let start = index
            .checked_sub(1)
            .map_or(self.body.start, |previous| self.members[previous].span.end);
        let end = self.members.get(index).map_or(self.body.end, |member| member.span.start);
        let first = self.comments.partition_point(|comment| comment.start < start);
        let last = self.comments.partition_point(|comment| comment.start < end);
        (start..end, &self.comments[first..last])
    }
}
