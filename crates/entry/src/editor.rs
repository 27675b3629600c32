//! Edits one container by removing, inserting and restoring members.

use std::{borrow::Cow, mem};

use crate::{
    container::{Container, Kind, Role, Segment},
    fragment::{SavedMember, hash_path},
    trivia::{MemberPosition, Trivia},
};

/// The path, role and text of one member.
pub(crate) struct MemberText<'a> {
    pub(crate) path: &'a [Segment],
    pub(crate) role: Role,
    pub(crate) text: Cow<'a, str>,
}

/// The whitespace around new members.
pub(crate) struct Spacing {
    /// Whitespace before the only member.
    pub(crate) opening: String,
    /// Whitespace before any other member.
    pub(crate) separator: String,
    /// Whitespace after the only member.
    pub(crate) closing: String,
}

/// A list of members, with trivia before each and at the end.
pub(crate) struct ContainerEditor<'a> {
    kind: Kind,
    pub(crate) members: Vec<MemberText<'a>>,
    pub(crate) trivia: Vec<Trivia<'a>>,
    has_trailing_comma: bool,
}

impl<'a> ContainerEditor<'a> {
    pub(crate) fn new(text: &'a str, container: &'a Container) -> Self {
        let parsed_members = &container.members;
        let members = parsed_members
            .iter()
            .map(|member| MemberText {
                path: &member.path,
                role: member.role,
                text: text[member.span.clone()].into(),
            })
            .collect();
        let trivia: Vec<Trivia> = (0..=parsed_members.len())
            .map(|index| Trivia::read(text, container.get_trivia(index)))
            .collect();
        Self {
            kind: container.kind,
            members,
            has_trailing_comma: trivia[parsed_members.len()].has_comma(),
            trivia,
        }
    }

    /// Returns `true` if the container has only whitespace.
    pub(crate) fn is_blank(&self) -> bool {
        self.members.is_empty() && self.trivia[0].comment_count() == 0
    }

    /// Removes each member whose flag in `removed` is set.
    pub(crate) fn remove(&mut self, removed: &[bool]) {
        let members = mem::take(&mut self.members);
        let mut trivia = mem::take(&mut self.trivia).into_iter();
        let mut before = trivia.next().unwrap_or_default();
        for (index, (member, after)) in members.into_iter().zip(trivia).enumerate() {
            if removed[index] {
                before = before.merge(
                    after,
                    MemberPosition {
                        is_first: self.members.is_empty(),
                        is_last: index + 1 == removed.len(),
                    },
                );
            } else {
                self.members.push(member);
                self.trivia.push(mem::replace(&mut before, after));
            }
        }
        self.trivia.push(before);
    }

    /// Appends `member` after all members and comments.
    pub(crate) fn push(&mut self, member: MemberText<'a>, spacing: &Spacing) {
        self.insert(self.members.len(), member, spacing);
    }

    /// Inserts each member of `insertions` before the member that is now at its index, in one pass.
    pub(crate) fn insert_members(
        &mut self,
        mut insertions: Vec<(usize, MemberText<'a>, &Spacing)>,
    ) {
        insertions.sort_by_key(|(index, ..)| *index);
        let mut remaining = mem::take(&mut self.members).into_iter().zip(self.trivia.split_off(1));
        for (inserted_count, (index, member, spacing)) in insertions.into_iter().enumerate() {
            let index = index + inserted_count;
            // Only the successor is moved back, so the insertion shifts no other member.
            let missing_count = index + 1 - self.members.len();
            self.append_members(remaining.by_ref().take(missing_count));
            self.insert(index, member, spacing);
        }
        self.append_members(remaining);
    }

    /// Appends `members` unchanged, each with the trivia that follows it.
    fn append_members(&mut self, members: impl Iterator<Item = (MemberText<'a>, Trivia<'a>)>) {
        for (member, trivia) in members {
            self.members.push(member);
            self.trivia.push(trivia);
        }
    }

    /// Inserts `member` at `index`, keeping comments adjacent to the members that they describe.
    fn insert(&mut self, index: usize, member: MemberText<'a>, spacing: &Spacing) {
        let trivia = &self.trivia[index];
        let comment_count = if index == self.members.len() {
            trivia.comment_count()
        } else {
            trivia.count_trailing_comments()
        };
        self.insert_after_comments(index, comment_count, member, spacing);
    }

    fn insert_after_comments(
        &mut self,
        index: usize,
        comment_count: usize,
        member: MemberText<'a>,
        spacing: &Spacing,
    ) {
        let (mut before, mut after) = if self.is_blank() {
            (Trivia::new(&spacing.opening), Trivia::new(&spacing.closing))
        } else {
            mem::take(&mut self.trivia[index]).split_at(
                comment_count,
                &spacing.separator,
                index == 0,
            )
        };
        before.set_comma(self.kind != Kind::File && index > 0);
        after.set_comma(self.needs_comma_after(index));
        self.insert_with_trivia(index, before, member, after);
    }

    /// Restores `saved` as `member`, with its original trivia where the comments still match.
    ///
    /// Members that were saved together are restored exactly if this is called in their old order.
    pub(crate) fn restore(
        &mut self,
        saved: &SavedMember,
        member: MemberText<'a>,
        spacing: &Spacing,
    ) {
        let index = self.find_index(saved);
        let mut before = self.trivia[index].clone();
        let after = self
            .has_same_predecessor(index, saved)
            .then(|| before.apply_layout(&saved.before))
            .flatten();
        let Some(mut after) = after else {
            return match (self.kind, saved.role) {
                // Inside the user's text, the only safe insertion point is the end.
                (Kind::File, Role::Value) => {
                    self.insert_after_comments(
                        index,
                        self.trivia[index].comment_count(),
                        member,
                        spacing,
                    );
                }
                _ => self.insert(index, member, spacing),
            };
        };
        let has_same_successor =
            self.members.get(index).map(|next| hash_path(next.path)) == saved.next;
        if !(has_same_successor && after.apply_exact_layout(&saved.after)) {
            if self.is_blank() {
                after.set_first_separator(&spacing.closing);
            } else if index == 0 && before.comment_count() == 0 {
                after.set_first_separator(&spacing.separator);
            }
            after.set_comma(self.needs_comma_after(index));
        }
        self.insert_with_trivia(index, before, member, after);
    }

    /// Returns the index for `saved`: after its original predecessor, else its original index.
    fn find_index(&self, saved: &SavedMember) -> usize {
        let len = self.members.len();
        let old_index = saved.index.min(len);
        let index = [old_index]
            .into_iter()
            .chain(0..=len)
            .find(|&index| self.has_same_predecessor(index, saved))
            .unwrap_or(old_index);
        match saved.role {
            Role::Value => index,
            // At any other index, a header would capture the keys that follow.
            Role::Header => self.find_section_end(index),
        }
    }

    fn has_same_predecessor(&self, index: usize, saved: &SavedMember) -> bool {
        index.checked_sub(1).map(|previous| hash_path(self.members[previous].path))
            == saved.previous
    }

    /// Returns the index of the first header at or after `start`, or the member count.
    fn find_section_end(&self, start: usize) -> usize {
        start + self.members[start..].iter().take_while(|member| member.role == Role::Value).count()
    }

    fn needs_comma_after(&self, index: usize) -> bool {
        self.kind != Kind::File && (index < self.members.len() || self.has_trailing_comma)
    }

    fn insert_with_trivia(
        &mut self,
        index: usize,
        before: Trivia<'a>,
        member: MemberText<'a>,
        after: Trivia<'a>,
    ) {
        self.trivia[index] = before;
        self.members.insert(index, member);
        self.trivia.insert(index + 1, after);
    }

    /// Returns the text of the container, including its brackets.
    pub(crate) fn serialize(&self, newline: &str) -> String {
        let (open, close) = self.kind.brackets();
        let newline = (self.kind != Kind::File).then_some(newline);
        let mut out = String::from(open);
        for (index, trivia) in self.trivia.iter().enumerate() {
            trivia.write(&mut out, newline);
            out.extend(self.members.get(index).map(|member| &*member.text));
        }
        out + close
    }
}
