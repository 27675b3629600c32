//! Exact directory snapshots, for asserting that no other path changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

/// All entries under a directory, keyed by relative path.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tree(pub BTreeMap<String, Node>);

/// One entry of a [`Tree`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Node {
    /// A directory.
    Dir,
    /// A file's permission bits and bytes.
    File(u32, Vec<u8>),
    /// A symbolic link's destination.
    Link(PathBuf),
}

impl Tree {
    /// Reads `root` recursively, excluding every `.git` directory.
    pub fn snapshot(root: &Path) -> Self {
        let mut tree = Self::default();
        tree.read_dir(root, "");
        tree
    }

    fn read_dir(&mut self, dir: &Path, prefix: &str) {
        for entry in fs::read_dir(dir)
            .unwrap()
            .map(Result::unwrap)
            .filter(|entry| entry.file_name() != ".git")
        {
            let name = format!("{prefix}{}", entry.file_name().display());
            let metadata = entry.metadata().unwrap();
            let node = if metadata.is_dir() {
                self.read_dir(&entry.path(), &format!("{name}/"));
                Node::Dir
            } else if metadata.is_symlink() {
                Node::Link(fs::read_link(entry.path()).unwrap())
            } else if metadata.is_file() {
                Node::File(metadata.permissions().mode() & 0o7777, fs::read(entry.path()).unwrap())
            } else {
                continue;
            };
            self.0.insert(name, node);
        }
    }

    /// Returns the paths at which `other` differs.
    pub fn diff_paths(&self, other: &Self) -> BTreeSet<String> {
        self.0
            .keys()
            .chain(other.0.keys())
            .filter(|path| self.0.get(*path) != other.0.get(*path))
            .cloned()
            .collect()
    }

    /// Asserts that this tree equals `expected`.
    #[track_caller]
    pub fn assert_equals(&self, expected: &Self) {
        let format_node = |tree: &Self, path: &str| match tree.0.get(path) {
            Some(Node::File(mode, bytes)) => {
                format!("{mode:o} {:?}", String::from_utf8_lossy(bytes))
            }
            other => format!("{other:?}"),
        };
        let lines: Vec<_> = (self.diff_paths(expected).iter().take(20))
            .map(|path| {
                format!(
                    "{path}\n  expected {}\n  actual   {}",
                    format_node(expected, path),
                    format_node(self, path)
                )
            })
            .collect();
        assert!(lines.is_empty(), "the trees differ:\n{}", lines.join("\n"));
    }

    /// Returns the paths of the files that contain `text`.
    pub fn find_files_containing(&self, text: &str) -> Vec<&str> {
        let has_text =
            |bytes: &[u8]| bytes.windows(text.len()).any(|window| window == text.as_bytes());
        self.0
            .iter()
            .filter(|(_, node)| matches!(node, Node::File(_, bytes) if has_text(bytes)))
            .map(|(path, _)| &**path)
            .collect()
    }
}
