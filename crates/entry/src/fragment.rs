//! Encodes the text of a [`Fragment`]: an entry's members and the layout of its containers.

use protocol::{Digest, Hasher, delta::Fragment};
use serde::{Deserialize, Serialize};

use crate::{
    Error,
    container::{Container, Kind, Role, Segment},
    trivia::{Trivia, TriviaLayout},
};

/// A saved entry. The variant is the version of the format.
#[derive(Debug, Serialize, Deserialize)]
enum Stored {
    V1(SavedEntry),
}

/// An entry with its original text and position.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SavedEntry {
    /// The entry as a desired value: the fallback if the saved text is invalid in the current file.
    pub(crate) value: String,
    /// The enclosing containers, outermost first.
    pub(crate) levels: Vec<Level>,
}

/// The part of one container that belongs to an entry.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Level {
    pub(crate) kind: Kind,
    /// Path length of the container.
    pub(crate) depth: usize,
    pub(crate) content: Content,
    /// Number of further path segments that had a TOML header. A deeper header was added later.
    #[serde(rename = "ancestor_steps")]
    pub(crate) ancestor_depth: usize,
    /// The TOML header above the content, which is removed with its last key.
    pub(crate) section: Option<SavedMember>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Content {
    /// The members that form the entry.
    Entry(Vec<SavedMember>),
    /// The member that encloses the next level, without its value.
    #[serde(rename = "Holder")]
    Parent(Box<SavedMember>),
}

/// One member with its original position and trivia.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SavedMember {
    pub(crate) path: Vec<Segment>,
    pub(crate) role: Role,
    pub(crate) text: String,
    pub(crate) index: usize,
    pub(crate) previous: Option<Digest>,
    pub(crate) next: Option<Digest>,
    pub(crate) before: TriviaLayout,
    pub(crate) after: TriviaLayout,
}

impl SavedEntry {
    pub(crate) fn from_fragment(fragment: &Fragment) -> Result<Self, Error> {
        match serde_json::from_str(&fragment.text) {
            Ok(Stored::V1(saved)) => Ok(saved),
            Err(_) => Err(Error::at_start(
                "the saved entry is corrupt, or from a newer version of providerctl",
            )),
        }
    }

    pub(crate) fn into_fragment(self, digest: Digest) -> Fragment {
        let text = serde_json::to_string(&Stored::V1(self))
            .expect("a saved entry has no map with non-string keys");
        Fragment { digest, text }
    }
}

impl Level {
    /// Saves the part of `container`, at `depth`, that belongs to the entry at the relative `path`.
    pub(crate) fn save(text: &str, container: &Container, depth: usize, path: &[Segment]) -> Self {
        let save_member = |index: usize| {
            SavedMember::save(text, container, index, &text[container.members[index].span.clone()])
        };
        let (first_index, content) = match container.find_parent(path) {
            Some(index) => {
                let prefix = container.members[index].prefix(text);
                (
                    Some(index),
                    Content::Parent(SavedMember::save(text, container, index, prefix).into()),
                )
            }
            None => {
                let members = container.find_entry(path);
                (
                    members.first().copied(),
                    Content::Entry(members.into_iter().map(save_member).collect()),
                )
            }
        };
        let section =
            first_index.and_then(|index| container.members[index].section).map(save_member);
        Self {
            kind: container.kind,
            depth,
            content,
            ancestor_depth: container.get_ancestor_depth(path),
            section,
        }
    }
}

impl SavedMember {
    fn save(text: &str, container: &Container, index: usize, member_text: &str) -> Self {
        let member = &container.members[index];
        let hash_member_path = |index: usize| {
            container.members.get(index).map(|adjacent_member| hash_path(&adjacent_member.path))
        };
        Self {
            path: member.path.clone(),
            role: member.role,
            text: member_text.to_owned(),
            index,
            previous: index.checked_sub(1).and_then(hash_member_path),
            next: hash_member_path(index + 1),
            before: Trivia::read(text, container.get_trivia(index)).to_layout(),
            after: Trivia::read(text, container.get_trivia(index + 1)).to_layout(),
        }
    }
}

/// Hashes `path`, to identify an adjacent member without storing its key.
pub(crate) fn hash_path(path: &[Segment]) -> Digest {
    let mut hasher = Hasher::default();
    for segment in path {
        match segment {
            Segment::Key(key) => hasher.update(key),
            Segment::Item(digest) => hasher.update(digest.as_bytes()),
        };
        hasher.update([0xff]);
    }
    hasher.finish()
}
