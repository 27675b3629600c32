//! A parsed JSON or YAML value with the source position of each of its nodes.

use std::{collections::BTreeMap, path::PathBuf, ptr};

use diagnostics::{Code, Diagnostic, Position, Severity};
use serde::Deserialize;
use serde_json::Value;

/// The parsed content of a file.
pub(crate) struct Document {
    pub(crate) file: PathBuf,
    pub(crate) value: Value,
    pub(super) positions: PositionTree,
}

/// The start position of a value or its key, in a tree that mirrors the value.
#[derive(Clone)]
pub(super) struct PositionTree {
    pub(super) position: Position,
    pub(super) members: BTreeMap<String, PositionTree>,
    pub(super) items: Vec<PositionTree>,
}

impl From<Position> for PositionTree {
    fn from(position: Position) -> Self {
        Self { position, members: BTreeMap::new(), items: Vec::new() }
    }
}

/// One value in a [`Document`].
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    pub(crate) value: &'a Value,
    /// The key of the value or of the list that contains it; empty for the root.
    pub(crate) key: &'a str,
    positions: &'a PositionTree,
    document: &'a Document,
}

impl Document {
    /// Returns the root node.
    pub(crate) fn root(&self) -> Node<'_> {
        Node { value: &self.value, key: "", positions: &self.positions, document: self }
    }
}

impl<'a> Node<'a> {
    /// Returns the member `key`, unless it is absent or null.
    pub(crate) fn get(self, key: &str) -> Option<Self> {
        self.get_member(key).filter(|node| !node.value.is_null())
    }

    /// Returns the member `key`, or an error if it is absent or null.
    pub(crate) fn require(self, key: &str) -> Result<Self, Diagnostic> {
        self.get(key).ok_or_else(|| self.error(format!("`{key}` is missing")))
    }

    /// Returns the member `key` if it is a string.
    pub(crate) fn get_str(self, key: &str) -> Option<&'a str> {
        self.value.get(key)?.as_str()
    }

    /// Returns the value as a string, or an error if it has another type.
    pub(crate) fn as_str(self) -> Result<&'a str, Diagnostic> {
        self.value.as_str().ok_or_else(|| self.create_type_error("a string"))
    }

    /// Returns the strings of a value that must be a string or a list of strings.
    pub(crate) fn to_strs(self) -> Result<Vec<&'a str>, Diagnostic> {
        self.to_list().into_iter().map(Self::as_str).collect()
    }

    /// Returns the items of a list, or else a list of only this node.
    pub(crate) fn to_list(self) -> Vec<Self> {
        if self.value.is_array() { self.items().unwrap_or_default() } else { vec![self] }
    }

    /// Returns the items, or an error if the value is not a list.
    pub(crate) fn items(self) -> Result<Vec<Self>, Diagnostic> {
        let items = self.value.as_array().ok_or_else(|| self.create_type_error("a list"))?;
        Ok((0..items.len()).filter_map(|index| self.get_item(index)).collect())
    }

    /// Returns the members in source order, or an error if the value is not an object.
    pub(crate) fn entries(self) -> Result<Vec<Self>, Diagnostic> {
        let members = self.value.as_object().ok_or_else(|| self.create_type_error("an object"))?;
        Ok(members.keys().filter_map(|key| self.get_member(key)).collect())
    }

    /// Deserializes the value as a `T`.
    pub(crate) fn parse<T: Deserialize<'a>>(self) -> Result<T, Diagnostic> {
        T::deserialize(self.value).map_err(|error| match self.key {
            "" => self.error(error.to_string()),
            key => self.error(format!("in `{key}`: {error}")),
        })
    }

    /// Returns the same node under the name `key`.
    pub(crate) fn with_key(self, key: &'a str) -> Self {
        Self { key, ..self }
    }

    /// Returns the path of the file that contains the value.
    pub(crate) fn file(self) -> &'a std::path::Path {
        &self.document.file
    }

    /// Returns the start position of the value or its key.
    pub(crate) fn position(self) -> Position {
        self.positions.position
    }

    /// Returns the keys and list indexes of this node's path, or `None` if the path has an alias.
    pub(crate) fn find_keys(self) -> Option<Vec<String>> {
        let is_self = |node: &Self| ptr::eq(node.positions, self.positions);
        let get_start = |tree: &PositionTree| (tree.position.line, tree.position.column);
        let precedes_self = |tree: &PositionTree| get_start(tree) <= get_start(self.positions);
        let (mut node, mut keys) = (self.document.root(), Vec::new());
        while !is_self(&node) {
            let PositionTree { members, items, .. } = node.positions;
            if let Some(index) = items.partition_point(precedes_self).checked_sub(1) {
                node = node.get_item(index)?;
                keys.push(index.to_string());
                continue;
            }
            node = node.get_member(self.key).filter(is_self).or_else(|| {
                let earlier_members = members.iter().filter(|(_, tree)| precedes_self(tree));
                node.get_member(earlier_members.max_by_key(|(_, tree)| get_start(tree))?.0)
            })?;
            keys.push(node.key.to_owned());
        }
        Some(keys)
    }

    /// Creates an error at this node.
    pub(crate) fn error(self, message: impl Into<String>) -> Diagnostic {
        self.create_diagnostic(Severity::Error, message)
    }

    /// Creates a diagnostic at this node.
    pub(crate) fn create_diagnostic(
        self,
        severity: Severity,
        message: impl Into<String>,
    ) -> Diagnostic {
        self.attach_position(Diagnostic::new(severity, message))
    }

    /// Sets the file and position of `diagnostic` to those of this node.
    pub(crate) fn attach_position(self, diagnostic: Diagnostic) -> Diagnostic {
        diagnostic.in_file(&self.document.file).at(self.position())
    }

    /// Creates the diagnostic for a member that no harness supports.
    pub(crate) fn to_unsupported_remark(self) -> Diagnostic {
        self.create_diagnostic(Severity::Unsupported, format!("`{}` is not supported", self.key))
    }

    /// Returns a [`Node::to_unsupported_remark`] for each member not in `known_keys`.
    pub(crate) fn report_unknown_keys(
        self,
        known_keys: &[&str],
    ) -> impl Iterator<Item = Diagnostic> {
        let members = self.entries().unwrap_or_default().into_iter();
        members.filter(|member| !known_keys.contains(&member.key)).map(Self::to_unsupported_remark)
    }

    /// Reports each member of a manifest whose key is not in `supported_keys`. A key that is in
    /// neither list gets the code [`Code::UnknownKey`].
    pub(crate) fn check_manifest_keys(
        self,
        supported_keys: &[&str],
        unsupported_keys: &[&str],
    ) -> Vec<Diagnostic> {
        let members = self.entries().unwrap_or_default().into_iter();
        let report_member = |member: Self| match unsupported_keys.contains(&member.key) {
            true => member.to_unsupported_remark(),
            false => member.to_unsupported_remark().with_code(Code::UnknownKey),
        };
        members.filter(|member| !supported_keys.contains(&member.key)).map(report_member).collect()
    }

    fn create_type_error(self, expected: &str) -> Diagnostic {
        match self.key {
            "" => self.error(format!("expected {expected}")),
            key => self.error(format!("expected {expected} in `{key}`")),
        }
    }

    fn get_member(self, key: &str) -> Option<Self> {
        let (key, positions) = self.positions.members.get_key_value(key)?;
        Some(Self { value: self.value.get(key)?, key, positions, ..self })
    }

    fn get_item(self, index: usize) -> Option<Self> {
        Some(Self {
            value: self.value.get(index)?,
            positions: self.positions.items.get(index)?,
            ..self
        })
    }
}
