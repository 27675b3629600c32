//! Resolves the path of an entry in a parsed file.

use crate::{
    Error,
    container::{Container, Kind, Member, Role, Segment},
    dialect::Dialect,
};

pub(crate) struct Tree {
    /// The file without its byte order mark.
    pub(crate) text: String,
    pub(crate) dialect: Box<dyn Dialect>,
    pub(crate) file: Container,
}

/// A container on the path to an entry.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'t> {
    pub(crate) container: &'t Container,
    /// Path length of the container.
    pub(crate) depth: usize,
}

impl Tree {
    pub(crate) fn new(text: &str, (dialect, file): (impl Dialect + 'static, Container)) -> Self {
        Self { text: text.to_owned(), dialect: Box::new(dialect), file }
    }

    /// Returns the container that is the value of `member`. Fails if `segment` cannot index it.
    pub(crate) fn get_container<'t>(
        &self,
        member: &'t Member,
        segment: &Segment,
    ) -> Result<&'t Container, Error> {
        let kind = segment.container_kind();
        if Kind::from_prefix(member.value(&self.text)) != Some(kind) {
            return Err(self.build_type_error(member, segment));
        }
        let body = member.value_start + 1..member.span.end - 1;
        if member.inner.get().is_none() {
            self.dialect.check_container_size(&self.text, &body)?;
        }
        Ok(member.inner.get_or_init(|| self.dialect.parse_container(&self.text, kind, body)))
    }

    /// Returns the deepest existing container on `path`. Calls `visit` on each container along the
    /// path, including the deepest.
    pub(crate) fn walk<'t>(
        &'t self,
        path: &[Segment],
        mut visit: impl FnMut(Cursor<'t>),
    ) -> Result<Cursor<'t>, Error> {
        let mut cursor = Cursor { container: &self.file, depth: 0 };
        loop {
            let rest = &path[cursor.depth..];
            visit(cursor);
            let Some(parent) = cursor.container.find_parent(rest) else {
                self.check_unique_key(cursor.container, rest)?;
                self.check_types(cursor.container, rest)?;
                return Ok(cursor);
            };
            let parent = &cursor.container.members[parent];
            self.check_unique_key(cursor.container, &parent.path)?;
            let depth = cursor.depth + parent.path.len();
            cursor = Cursor { container: self.get_container(parent, &path[depth])?, depth };
        }
    }

    /// Returns the first member of the entry at `path`.
    pub(crate) fn find_member(&self, path: &[Segment]) -> Result<Option<&Member>, Error> {
        let Cursor { container, depth } = self.walk(path, |_| {})?;
        Ok(container.find_by_prefix(&path[depth..]).first().map(|&index| &container.members[index]))
    }

    fn check_unique_key(&self, container: &Container, path: &[Segment]) -> Result<(), Error> {
        match (container.find_by_path(path), path.last()) {
            ([_, second, ..], Some(Segment::Key(_))) => Err(Error::at_offset(
                &self.text,
                container.members[*second].span.start,
                "duplicate key",
            )),
            _ => Ok(()),
        }
    }

    /// Checks the tables and lists that TOML headers and dotted keys define without brackets.
    fn check_types(&self, container: &Container, path: &[Segment]) -> Result<(), Error> {
        let prefix_len = container.get_common_prefix_len(path);
        let (Some(expected), Some(&index)) =
            (path.get(prefix_len), container.find_by_prefix(&path[..prefix_len]).first())
        else {
            return Ok(());
        };
        let member = &container.members[index];
        let header_kind = (member.role == Role::Header).then_some(Kind::Table);
        match member.path.get(prefix_len).map(Segment::container_kind).or(header_kind) {
            Some(actual) if actual != expected.container_kind() => {
                Err(self.build_type_error(member, expected))
            }
            _ => Ok(()),
        }
    }

    fn build_type_error(&self, member: &Member, expected: &Segment) -> Error {
        let message = match expected {
            Segment::Key(_) => "expected a table of keys here",
            Segment::Item(_) => "expected a list here",
        };
        Error::at_offset(&self.text, member.value_start, message)
    }
}
