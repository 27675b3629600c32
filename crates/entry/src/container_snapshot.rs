//! Records a file's containers before an insertion, to restore them when the entry is removed.
//!
//! [`ContainerSnapshot::blank`] is the text of an empty container with its brackets. Without
//! brackets it denotes a file that had no members. The text never contains a comment.

use protocol::delta::ContainerSnapshot;

use crate::{
    container::{Kind, Segment},
    tree::{Cursor, Tree},
};

pub(crate) fn capture_snapshot(tree: &Tree, path: &[Segment]) -> ContainerSnapshot {
    let Ok(Cursor { container, depth }) = tree.walk(path, |_| {}) else {
        return ContainerSnapshot::default();
    };

    let blank = if container.is_blank() {
        let (open, close) = container.kind.brackets();
        Some([open, &tree.text[container.body.clone()], close].concat())
    } else {
        (container.kind == Kind::File && container.members.is_empty()).then(String::new)
    };
    ContainerSnapshot { depth: depth + container.get_ancestor_depth(&path[depth..]), blank }
}

/// Returns `true` if the container at `depth` existed when `snapshot` was captured.
pub(crate) fn had_container(snapshot: &ContainerSnapshot, depth: usize) -> bool {
    let had_no_members =
        snapshot.blank.as_deref().is_some_and(|blank| Kind::from_prefix(blank).is_none());
    depth <= snapshot.depth && !had_no_members
}

/// Returns the text of an emptied container, with the whitespace recorded in `snapshots`.
pub(crate) fn format_empty_container<'v>(
    kind: Kind,
    depth: usize,
    snapshots: impl Iterator<Item = &'v ContainerSnapshot>,
) -> String {
    let (open, close) = kind.brackets();
    let body = snapshots
        .filter(|snapshot| snapshot.depth == depth)
        .filter_map(|snapshot| snapshot.blank.as_deref()?.strip_prefix(open)?.strip_suffix(close))
        .find(|body| body.trim_ascii().is_empty());
    [open, body.unwrap_or_default(), close].concat()
}
