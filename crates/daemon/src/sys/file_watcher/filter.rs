//! Decides which directories to watch, and which of their events are relevant.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ffi::{OsStr, OsString},
    path::Path,
};

use host::Watchlist;

/// Filter for the events of one directory. A move or deletion of the directory always matches.
#[derive(Default, PartialEq)]
pub(super) struct WatchFilter {
    pub match_all: bool,
    /// `true` if writes to `names` match; otherwise only creation, deletion and renaming do.
    pub match_writes: bool,
    pub names: BTreeSet<OsString>,
}

impl WatchFilter {
    /// Checks an event for the entry `name`, or for the directory itself if `name` is `None`.
    pub(super) fn matches(&self, name: Option<&OsStr>) -> bool {
        self.match_all || name.is_none_or(|name| self.names.contains(name))
    }

    pub(super) fn merge(&mut self, mut other: Self) {
        self.match_all |= other.match_all;
        self.match_writes |= other.match_writes;
        self.names.append(&mut other.names);
        if self.match_all {
            self.names.clear();
        }
    }
}

/// Returns the directories to watch for `watchlist`. Files are watched through their parent
/// directories, since editors save by rename.
pub(super) fn build_filters(watchlist: &Watchlist) -> HashMap<&Path, WatchFilter> {
    let mut filters = HashMap::<&Path, WatchFilter>::new();
    for dir in &watchlist.directories {
        filters.entry(dir).or_default().match_all = true;
    }
    for (dir, name) in watchlist.files.iter().filter_map(|file| split_path(file)) {
        let filter = filters.entry(dir).or_default();
        filter.match_writes = true;
        filter.names.insert(name.to_owned());
    }
    let direct_paths: HashSet<&Path> = filters.keys().copied().collect();
    let mut indirect_paths = HashSet::new();
    for path in &direct_paths {
        for ancestor in path.ancestors().skip(1) {
            if direct_paths.contains(ancestor) || !indirect_paths.insert(ancestor) {
                break;
            }
        }
    }
    // A deleted directory emits its event only once no process uses it, so its parent is watched
    // too. Higher ancestors such as `/tmp` emit many events, so they are watched only for a symlink
    // or missing entry.
    let is_dir = |path: &Path| path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
    for &path in direct_paths.iter().chain(&indirect_paths) {
        let Some((parent, name)) = split_path(path) else { continue };
        let filter = filters.entry(parent).or_default();
        if !filter.match_all && (!indirect_paths.contains(path) || !is_dir(path)) {
            filter.names.insert(name.to_owned());
        }
    }
    filters
}

fn split_path(path: &Path) -> Option<(&Path, &OsStr)> {
    path.parent().zip(path.components().next_back().map(|name| name.as_os_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_match_only_events_that_affect_a_watched_path() {
        let temp_dir = tempfile::tempdir().unwrap();
        let root = temp_dir.path();
        std::fs::create_dir_all(root.join("home/project/skills")).unwrap();
        let files = ["home/project/manifest", "home/missing/nested/config"];
        let watchlist = Watchlist {
            files: files.map(|path| root.join(path)).into(),
            directories: [root.join("home/project/skills")].into(),
        };
        let filters = build_filters(&watchlist);
        for (dir, name, expected) in [
            ("home/project/skills", Some("any"), true),
            ("home/project", Some("manifest"), true),
            ("home/project", Some("skills"), true),
            ("home/project", Some("other"), false),
            ("home/project", None, true),
            ("home", Some("project"), true),
            ("home", Some("missing"), true),
            ("home", Some("other"), false),
            ("", Some("home"), false),
            ("", None, true),
        ] {
            let actual = filters[root.join(dir).as_path()].matches(name.map(OsStr::new));
            assert_eq!(actual, expected, "{dir} {name:?}");
        }
        assert!(filters[root.join("home/project").as_path()].match_writes);
        assert!(!filters[root.join("home").as_path()].match_writes);
    }
}
