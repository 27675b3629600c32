//! Indexes the sections of a TOML file, to find the section into which a new key is inserted.

use std::collections::HashMap;

use crate::{
    container::{Role, Segment},
    editor::MemberText,
};

/// A header and its keys, or the keys before the first header.
pub(super) struct Section {
    /// Path length of the header, or 0 if the section has no header.
    pub(super) header_depth: usize,
    /// Index that follows the section's last member.
    pub(super) end: usize,
    /// `true` if the section has neither a header nor a key.
    pub(super) is_empty: bool,
}

/// The sections of a file, by the tables that they define.
pub(super) struct SectionIndex<'a> {
    sections: Vec<Section>,
    /// The index of the first section that defines each table, by its header or by a dotted key.
    by_table: HashMap<&'a [Segment], usize>,
}

impl<'a> SectionIndex<'a> {
    pub(super) fn new(members: &[MemberText<'a>]) -> Self {
        let root_section = Section { header_depth: 0, end: 0, is_empty: true };
        let mut index =
            Self { sections: vec![root_section], by_table: HashMap::from([(&[][..], 0)]) };
        members.iter().for_each(|member| index.push(member));
        index
    }

    /// Records that `member` was appended to the file.
    pub(super) fn push(&mut self, member: &MemberText<'a>) {
        let (path, last_index) = (member.path, self.sections.len() - 1);
        let section = &mut self.sections[last_index];
        let end = section.end + 1;
        if member.role == Role::Header {
            self.sections.push(Section { header_depth: path.len(), end, is_empty: false });
            self.by_table.entry(path).or_insert(last_index + 1);
        } else {
            (section.end, section.is_empty) = (end, false);
            for len in section.header_depth..path.len() {
                self.by_table.entry(&path[..len]).or_insert(last_index);
            }
        }
    }

    /// Returns the section that contains the keys of `table`, unless the table needs a new header.
    pub(super) fn find_section_mut(&mut self, table: &'a [Segment]) -> Option<&mut Section> {
        self.sections.get_mut(*self.by_table.get(table)?)
    }
}
