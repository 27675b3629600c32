//! Overlays patched files on the files on disk.

use std::{collections::BTreeMap, ops::Bound, path::PathBuf};

use super::{SourceDir, StatFingerprint, strip_dir};
use crate::{Blob, Stat, Time};

/// The replacement of each file, by path in its source. `None` hides the file.
pub(crate) type Overlay = BTreeMap<String, Option<Blob>>;

/// The overlay of each source, by its root.
pub(crate) type Overlays = BTreeMap<PathBuf, Overlay>;

const DIRECTORY_MODE: u32 = 0o040_755;

impl SourceDir {
    /// Sets the overlay of the source. Must be called before any file is read.
    pub(crate) fn set_overlay(&self, overlay: Overlay) {
        self.tree.overlay.get_or_init(|| overlay);
    }

    /// Returns `true` if the overlay has an entry at or below a path of `fingerprint`.
    pub(crate) fn has_replacement_in(&self, fingerprint: &StatFingerprint) -> bool {
        let is_replaced = |path| {
            self.find_replacement(path).is_some() || self.iter_replacements(path).next().is_some()
        };
        self.tree.overlay.get().is_some() && fingerprint.paths().any(is_replaced)
    }

    /// Returns the overlay's entry for the file `tree_path`.
    pub(super) fn find_replacement(&self, tree_path: &str) -> Option<Option<&Blob>> {
        self.tree.overlay.get()?.get(tree_path).map(Option::as_ref)
    }

    /// Iterates over the overlay's entries below `tree_dir`, with paths relative to it.
    pub(super) fn iter_replacements<'a>(
        &'a self,
        tree_dir: &'a str,
    ) -> impl Iterator<Item = (&'a str, Option<&'a Blob>)> {
        let range = (Bound::Excluded(tree_dir), Bound::Unbounded);
        (self.tree.overlay.get().into_iter())
            .flat_map(move |overlay| overlay.range::<str, _>(range))
            .take_while(move |(path, _)| path.starts_with(tree_dir))
            .filter_map(move |(path, blob)| Some((strip_dir(path, tree_dir)?, blob.as_ref())))
    }

    /// Returns the `stat` of `tree_path` under the overlay, given its `original` on disk.
    pub(super) fn overlay_stat(&self, tree_path: &str, original: Option<Stat>) -> Option<Stat> {
        match self.find_replacement(tree_path) {
            Some(blob) => blob.map(stat_blob),
            None => original.or_else(|| {
                let has_file = self.iter_replacements(tree_path).any(|(_, blob)| blob.is_some());
                has_file.then(|| create_stat(0, DIRECTORY_MODE))
            }),
        }
    }

    /// Returns `true` if only the overlay has the directory `tree_dir`.
    pub(super) fn is_overlay_directory(&self, tree_dir: &str) -> bool {
        self.iter_replacements(tree_dir).next().is_some()
            && self.stat_without_overlay(tree_dir).is_none()
    }
}

pub(super) fn stat_blob(blob: &Blob) -> Stat {
    create_stat(blob.len, if blob.state.executable { 0o100_755 } else { 0o100_644 })
}

fn create_stat(len: u64, mode: u32) -> Stat {
    Stat { len, modified: Time::default(), changed: Time::default(), inode: 0, mode }
}
