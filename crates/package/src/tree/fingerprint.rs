//! Detects changes to files from their `stat` results, without reading them.

use std::collections::HashSet;

use protocol::{Digest, Hasher};
use providerctl_fs::Dir;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Stat;

/// Total path length below which a sequential check is faster than waking a thread.
const PARALLEL_MIN_BYTES: usize = 2 << 10;

/// A list of paths, and a digest of their `stat` results.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StatFingerprint {
    /// NUL-terminated paths. One string decodes much faster than thousands.
    paths: String,
    digest: Digest,
    /// `true` if a path could change without its timestamps changing.
    is_racy: bool,
}

impl StatFingerprint {
    /// Iterates over the paths relative to the tree's root. Omits git's files, which are absolute.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.split_terminator('\0').filter(|path| !path.starts_with('/'))
    }

    /// Returns `true` if every path under `root` is guaranteed to be unchanged.
    pub(crate) fn is_fresh(&self, root: &Dir) -> bool {
        !self.is_racy && self.matches(root)
    }

    /// Returns `true` if the `stat` result of every path under `root` is unchanged.
    pub(crate) fn matches(&self, root: &Dir) -> bool {
        let mut hasher = Hasher::default();
        if self.paths.len() < PARALLEL_MIN_BYTES {
            self.paths
                .split_terminator('\0')
                .for_each(|path| hash_stat(&mut hasher, stat_path(root, path)));
        } else {
            let paths = self.paths.par_split_terminator('\0');
            let stats: Vec<_> = paths.map(|path| stat_path(root, path)).collect();
            stats.into_iter().for_each(|stat| hash_stat(&mut hasher, stat));
        }
        self.digest == hasher.finish()
    }
}

/// The builder of a [`StatFingerprint`].
#[derive(Default)]
pub(super) struct StatRecorder {
    paths: String,
    stats: Vec<Option<Stat>>,
    is_racy: bool,
}

impl StatRecorder {
    /// Records `stat` for `path`. Must be called before reading the file or listing the directory.
    pub(super) fn record_stat(&mut self, path: &str, stat: Option<Stat>) {
        self.paths.push_str(path);
        self.paths.push('\0');
        self.stats.push(stat);
        self.is_racy |= stat.is_some_and(|stat| !stat.changed.wait_for_clock_tick());
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.paths.push_str(&other.paths);
        self.stats.extend(other.stats);
        self.is_racy |= other.is_racy;
    }

    pub(super) fn build_fingerprint(&self) -> StatFingerprint {
        let (mut paths, mut hasher) = (String::new(), Hasher::default());
        // Format detection probes many paths more than once.
        let mut seen_records = HashSet::with_capacity(self.stats.len());
        for (path, &stat) in self.paths.split_inclusive('\0').zip(&self.stats) {
            if seen_records.insert((path, stat)) {
                paths.push_str(path);
                hash_stat(&mut hasher, stat);
            }
        }
        StatFingerprint { paths, digest: hasher.finish(), is_racy: self.is_racy }
    }
}

/// Stats `path`, following symlinks. A retargeted symlink yields a different inode.
pub(super) fn stat_path(root: &Dir, path: &str) -> Option<Stat> {
    root.stat(super::replace_empty_with_dot(path)).ok()
}

fn hash_stat(hasher: &mut Hasher, stat: Option<Stat>) {
    let fields = stat.map_or([0; 5], |Stat { len, modified, changed, inode, mode }| {
        [len, modified.0 as u64, changed.0 as u64, inode, mode.into()]
    });
    hasher.update(fields.map(u64::to_le_bytes).as_flattened());
}
