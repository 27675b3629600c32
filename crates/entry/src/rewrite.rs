//! Applies a batch of changes, rebuilding each affected container once.

use std::collections::{HashMap, HashSet};

use protocol::delta::ContainerSnapshot;

use crate::{
    Error,
    container::{Container, Kind, Role, Segment},
    container_snapshot,
    dialect::Style,
    editor::{ContainerEditor, MemberText, Spacing},
    fragment::{Content, Level, SavedMember},
    tree::Tree,
};

/// A change to the entry at `path`.
#[derive(Clone, Copy)]
pub(crate) struct Change<'a> {
    pub(crate) path: &'a [Segment],
    pub(crate) action: Action<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Action<'a> {
    /// Sets the entry to `value`, using the text in `saved` if that matches the file's structure.
    Put {
        value: &'a str,
        saved: &'a [Level],
    },
    Remove(&'a ContainerSnapshot),
}

impl<'a> Change<'a> {
    fn snapshot(&self) -> Option<&'a ContainerSnapshot> {
        match self.action {
            Action::Put { .. } => None,
            Action::Remove(snapshot) => Some(snapshot),
        }
    }
}

/// Returns the text of `tree` after applying `changes`.
pub(crate) fn apply_changes(tree: &Tree, changes: &[Change]) -> Result<String, Error> {
    Ok(Rewriter::new(tree, &tree.file, 0, None).run(changes)?.text)
}

struct Rewritten {
    text: String,
    is_blank: bool,
}

/// A member that is pending insertion.
enum Insertion<'a> {
    Value { path: &'a [Segment], value: &'a str },
    Container { path: &'a [Segment], text: String },
}

/// The changes to one container. Until `finish`, `editor` has the same indices as `container`.
struct Rewriter<'a> {
    tree: &'a Tree,
    container: &'a Container,
    /// Path length of the container.
    depth: usize,
    editor: ContainerEditor<'a>,
    /// The indentation of members, if each starts a line.
    line_indent: Option<String>,
    spacing: Spacing,
    removed: Vec<bool>,
    restored: Vec<(&'a SavedMember, String)>,
    inserted: Vec<Insertion<'a>>,
}

impl<'a> Rewriter<'a> {
    fn new(
        tree: &'a Tree,
        container: &'a Container,
        depth: usize,
        outer_indent: Option<&str>,
    ) -> Self {
        let editor = ContainerEditor::new(&tree.text, container);
        let (line_indent, spacing) =
            infer_layout(tree.dialect.style(), container.kind, &editor, outer_indent);
        let removed = vec![false; container.members.len()];
        Self {
            tree,
            container,
            depth,
            editor,
            line_indent,
            spacing,
            removed,
            restored: Vec::new(),
            inserted: Vec::new(),
        }
    }

    fn run(mut self, changes: &[Change<'a>]) -> Result<Rewritten, Error> {
        for (parent, group) in self.group_changes(changes) {
            match parent {
                Some(path) => self.apply_nested_changes(path, &group)?,
                None => group.iter().try_for_each(|change| self.apply_to_entry(change))?,
            }
        }
        self.drop_emptied_sections(changes);
        self.finish()?;
        let is_blank = self.editor.is_blank();
        let text = if is_blank {
            container_snapshot::format_empty_container(
                self.container.kind,
                self.depth,
                changes.iter().filter_map(Change::snapshot),
            )
        } else {
            self.editor.serialize(self.tree.dialect.style().newline)
        };
        Ok(Rewritten { text, is_blank })
    }

    /// Groups `changes` by the existing or new member that encloses their entry, preserving order.
    fn group_changes(
        &self,
        changes: &[Change<'a>],
    ) -> Vec<(Option<&'a [Segment]>, Vec<Change<'a>>)> {
        let parents: HashSet<&[Segment]> =
            changes.iter().filter_map(|change| self.find_parent(change)).collect();
        let mut groups: Vec<(Option<&[Segment]>, Vec<Change>)> = Vec::new();
        let mut group_indices = HashMap::new();
        for change in changes {
            let path = self.get_relative_path(change);
            let parent =
                (0..path.len()).map(|len| &path[..len]).find(|prefix| parents.contains(prefix));
            let group_index = *group_indices.entry(parent.unwrap_or(path)).or_insert(groups.len());
            match groups.get_mut(group_index) {
                Some((_, group)) => group.push(*change),
                None => groups.push((parent, vec![*change])),
            }
        }
        groups
    }

    fn find_parent(&self, change: &Change<'a>) -> Option<&'a [Segment]> {
        let path = self.get_relative_path(change);
        if let Some(index) = self.container.find_parent(path) {
            return Some(&self.container.members[index].path);
        }
        let Action::Put { value, .. } = change.action else { return None };
        let depth = match (
            self.find_saved_level(change).map(|level| &level.content),
            self.container.kind,
        ) {
            (Some(Content::Parent(saved)), _) => saved.path.len(),
            (Some(Content::Entry(_)), _) => return None,
            (None, Kind::File) => self.tree.dialect.get_bracket_depth(path, value)?,
            (None, _) => self.container.get_common_prefix_len(path) + 1,
        };
        (depth < path.len()).then(|| &path[..depth])
    }

    /// Returns the path of `change` relative to this container.
    fn get_relative_path(&self, change: &Change<'a>) -> &'a [Segment] {
        &change.path[self.depth..]
    }

    fn find_saved_level(&self, change: &Change<'a>) -> Option<&'a Level> {
        let Action::Put { saved, .. } = change.action else { return None };
        saved.iter().find(|level| level.depth == self.depth && level.kind == self.container.kind)
    }

    /// Applies `changes` inside the member at `path`, which is created or removed with its content.
    fn apply_nested_changes(
        &mut self,
        path: &'a [Segment],
        changes: &[Change<'a>],
    ) -> Result<(), Error> {
        let depth = self.depth + path.len();
        let next_segment = &changes[0].path[depth];
        let Some(&index) = self.container.find_by_path(path).first() else {
            let empty_container = Container::empty(next_segment.container_kind());
            let rewritten_container =
                Rewriter::new(self.tree, &empty_container, depth, self.line_indent.as_deref())
                    .run(changes)?;
            match changes.iter().find_map(|change| self.find_saved_level(change)) {
                Some(level @ Level { content: Content::Parent(saved), .. }) => {
                    self.restore_section(level);
                    self.restored.push((saved, saved.text.clone() + &rewritten_container.text));
                }
                _ => self
                    .inserted
                    .push(Insertion::Container { path, text: rewritten_container.text }),
            }
            return Ok(());
        };
        let member = &self.container.members[index];
        let container = self.tree.get_container(member, next_segment)?;
        let rewritten_container =
            Rewriter::new(self.tree, container, depth, self.line_indent.as_deref()).run(changes)?;
        let is_created = |snapshot| !container_snapshot::had_container(snapshot, depth);
        self.removed[index] = rewritten_container.is_blank
            && changes.iter().filter_map(Change::snapshot).any(is_created);
        let mut text = rewritten_container.text;
        text.insert_str(0, member.prefix(&self.tree.text));
        self.editor.members[index].text = text.into();
        Ok(())
    }

    fn apply_to_entry(&mut self, change: &Change<'a>) -> Result<(), Error> {
        let path = self.get_relative_path(change);
        let members = self.container.find_entry(path);
        members.iter().for_each(|&index| self.removed[index] = true);
        let Action::Put { value, .. } = change.action else { return Ok(()) };
        if let Some(level @ Level { content: Content::Entry(saved_members), .. }) =
            self.find_saved_level(change)
        {
            match (members.as_slice(), saved_members.as_slice()) {
                (&[index], [saved]) if self.editor.members[index].role == saved.role => {
                    self.replace_member(index, &saved.path, saved.text.clone());
                }
                _ => {
                    self.restore_section(level);
                    self.restored
                        .extend(saved_members.iter().map(|saved| (saved, saved.text.clone())));
                }
            }
        } else if let Some(&first) = members.first()
            && let Some(text) = self.serialize_replacement(first, path, value)?
        {
            self.replace_member(first, path, text);
        } else {
            self.inserted.push(Insertion::Value { path, value });
        }
        Ok(())
    }

    fn replace_member(&mut self, index: usize, path: &'a [Segment], text: String) {
        self.removed[index] = false;
        self.editor.members[index].path = path;
        self.editor.members[index].text = text.into();
    }

    /// Serializes `value` as a replacement for the entry's first member, at `index`.
    fn serialize_replacement(
        &self,
        index: usize,
        path: &[Segment],
        value: &str,
    ) -> Result<Option<String>, Error> {
        let Tree { text, dialect, .. } = self.tree;
        let members = &self.container.members;
        let member = &members[index];
        let prefix = match member.role {
            Role::Header => return dialect.serialize_section(path, value),
            Role::Value if member.path == path => member.prefix(text).to_owned(),
            Role::Value => dialect.serialize_prefix(
                &path[member.section.map_or(0, |header| members[header].path.len())..],
            ),
        };
        Ok(Some(prefix + &dialect.serialize_value(path, value, self.line_indent.as_deref())?))
    }

    fn restore_section(&mut self, level: &'a Level) {
        let missing_header = level
            .section
            .iter()
            .filter(|header| self.container.find_by_path(&header.path).is_empty());
        self.restored.extend(missing_header.map(|header| (header, header.text.clone())));
    }

    /// Removes each TOML header that was created for a key, once its last key is removed.
    fn drop_emptied_sections(&mut self, changes: &[Change<'a>]) {
        let members = &self.container.members;
        let mut occupied_sections = HashSet::new();
        let mut emptied_sections = HashSet::new();
        for change in changes {
            let path = self.get_relative_path(change);
            let first_index = self
                .container
                .find_parent(path)
                .or_else(|| self.container.find_entry(path).first().copied());
            let snapshot_depth = change.snapshot().map(|snapshot| snapshot.depth);
            if let Some(original_depth) =
                snapshot_depth.or(self.find_saved_level(change).map(|level| level.ancestor_depth))
            {
                let section = first_index.and_then(|index| members[index].section);
                emptied_sections
                    .extend(section.filter(|&header| members[header].path.len() > original_depth));
            }
            occupied_sections.extend(self.find_target_section(change));
        }
        let retained_members =
            members.iter().zip(&self.removed).filter(|(_, is_removed)| !**is_removed);
        occupied_sections.extend(retained_members.filter_map(|(member, _)| member.section));
        emptied_sections
            .difference(&occupied_sections)
            .for_each(|&header| self.removed[header] = true);
    }

    /// Returns the header under which `change` inserts a key, unless the entry gets its own header.
    fn find_target_section(&self, change: &Change<'a>) -> Option<usize> {
        let Action::Put { value, .. } = change.action else { return None };
        let path = self.get_relative_path(change);
        let table = match self.find_saved_level(change) {
            Some(level) => &level.section.as_ref()?.path,
            None if Kind::from_prefix(value.trim_start()) == Some(Kind::Table) => return None,
            None => self.find_parent(change).unwrap_or(path).split_last()?.1,
        };
        self.container.find_by_path(table).first().copied()
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.editor.remove(&self.removed);
        self.restored.sort_by_key(|(saved, _)| (saved.index, &saved.path));
        self.restored.dedup_by_key(|(saved, _)| (saved.index, &saved.path));
        for (saved, text) in self.restored.drain(..) {
            self.editor.restore(
                saved,
                MemberText { path: &saved.path, role: saved.role, text: text.into() },
                &self.spacing,
            );
        }
        let insertions = std::mem::take(&mut self.inserted).into_iter();
        let members: Vec<_> = insertions
            .map(|insertion| self.serialize_insertion(insertion))
            .collect::<Result<_, _>>()?;
        let dialect = &self.tree.dialect;
        if self.container.kind == Kind::File {
            dialect.add_to_file(&mut self.editor, members);
        } else {
            for mut member in members {
                member.text.to_mut().insert_str(0, &dialect.serialize_prefix(member.path));
                self.editor.push(member, &self.spacing);
            }
        }
        Ok(())
    }

    /// Serializes `insertion` as a section with its header, or else as a value without its prefix.
    fn serialize_insertion(&self, insertion: Insertion<'a>) -> Result<MemberText<'a>, Error> {
        let dialect = &self.tree.dialect;
        let (path, role, text) = match insertion {
            Insertion::Container { path, text } => (path, Role::Value, text),
            Insertion::Value { path, value } => {
                if self.container.kind == Kind::File
                    && let Some(section) = dialect.serialize_section(path, value)?
                {
                    (path, Role::Header, section)
                } else {
                    let indentation = self.line_indent.as_deref();
                    (path, Role::Value, dialect.serialize_value(path, value, indentation)?)
                }
            }
        };
        Ok(MemberText { path, role, text: text.into() })
    }
}

/// Returns the indentation and spacing of new members: those of the last member, else of `style`.
fn infer_layout(
    style: &Style,
    kind: Kind,
    editor: &ContainerEditor,
    outer_indent: Option<&str>,
) -> (Option<String>, Spacing) {
    if kind == Kind::File {
        return (Some(String::new()), style.build_spacing(2, ""));
    }
    let last_trivia = &editor.trivia[editor.members.len().saturating_sub(1)];
    let line_indent = match (outer_indent, &style.indent) {
        _ if !editor.members.is_empty() => last_trivia.indentation().map(str::to_owned),
        (Some(outer), Some(indent)) if editor.is_blank() || last_trivia.is_multiline() => {
            Some([outer, indent].concat())
        }
        _ => None,
    };
    let spacing = match &line_indent {
        Some(line_indent) => {
            let separator = [style.newline, line_indent].concat();
            let closing_space = [style.newline, outer_indent.unwrap_or_default()].concat();
            Spacing { opening: separator.clone(), separator, closing: closing_space }
        }
        None => {
            let padding = if kind == Kind::Table { style.padding } else { "" };
            let separator =
                if editor.members.len() > 1 { last_trivia.final_whitespace() } else { style.space };
            Spacing {
                opening: padding.to_owned(),
                separator: separator.to_owned(),
                closing: padding.to_owned(),
            }
        }
    };
    (line_indent, spacing)
}
