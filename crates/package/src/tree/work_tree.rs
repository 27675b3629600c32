//! Determines which paths of a git work tree are tracked, without starting git where possible.

use std::{
    collections::HashMap,
    fs, io,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use diagnostics::{IoContext, lock};

use super::git_index::{
    GitIndex, find_common_directory, find_work_tree, get_exclude_file, get_git_directory,
};

/// The length of an index entry before its flags: ten 32-bit fields and a SHA-1 object id.
const ENTRY_HEADER_LENGTH: usize = 60;
const EXTENDED_FLAG: u16 = 0x4000;
const NAME_LENGTH_MASK: u16 = 0x0fff;

/// A git work tree. Its index is read at the first query.
pub struct WorkTree {
    root: PathBuf,
    tracked_paths: OnceLock<PathList>,
}

/// Sorted, relative paths. They share one buffer, because an index can have a million paths.
#[derive(Default)]
struct PathList {
    bytes: Vec<u8>,
    ranges: Vec<Range<usize>>,
}

impl PathList {
    fn push(&mut self, path: &[u8]) {
        self.ranges.push(self.bytes.len()..self.bytes.len() + path.len());
        self.bytes.extend_from_slice(path);
    }

    /// Returns the first path that is not less than `start`.
    fn find_lower_bound(&self, start: &[u8]) -> Option<&[u8]> {
        let get_path = |range: &Range<usize>| &self.bytes[range.clone()];
        self.ranges.get(self.ranges.partition_point(|range| get_path(range) < start)).map(get_path)
    }
}

impl WorkTree {
    /// Finds the innermost work tree that contains the canonical `directory`.
    pub fn find(directory: &Path) -> Option<Self> {
        find_work_tree(directory).map(Self::new)
    }

    fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), tracked_paths: OnceLock::new() }
    }

    /// Returns the root of the work tree.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Returns the git directory. A linked work tree or a submodule has its own.
    pub fn get_git_directory(&self) -> PathBuf {
        get_git_directory(&self.root)
    }

    /// Returns the path of `info/exclude`, whose ignore rules are not committed.
    pub fn get_exclude_file(&self) -> PathBuf {
        get_exclude_file(&self.root)
    }

    /// Returns the root of the main work tree if this one is linked to it, and else its own root.
    pub fn find_main_root(&self) -> PathBuf {
        let common_directory = find_common_directory(&self.get_git_directory())
            .and_then(|path| path.canonicalize().ok());
        let main_root = common_directory
            .as_deref()
            .filter(|path| path.ends_with(".git"))
            .and_then(Path::parent);
        main_root.unwrap_or(&self.root).to_owned()
    }

    /// Returns `true` if git tracks the canonical `path`, or a file below it.
    pub fn is_tracked(&self, path: &Path) -> io::Result<bool> {
        let Ok(relative_path) = path.strip_prefix(&self.root) else { return Ok(false) };
        let paths = match self.tracked_paths.get() {
            Some(paths) => paths,
            None => {
                let paths = self.read_tracked_paths()?;
                self.tracked_paths.get_or_init(|| paths)
            }
        };
        let file = relative_path.as_os_str().as_encoded_bytes();
        let directory = [file, b"/"].concat();
        Ok(paths.find_lower_bound(file) == Some(file)
            || paths.find_lower_bound(&directory).is_some_and(|path| path.starts_with(&directory)))
    }

    fn read_tracked_paths(&self) -> io::Result<PathList> {
        let bytes = match fs::read(self.get_git_directory().join("index")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(PathList::default()),
            bytes => bytes?,
        };
        if let Some(paths) = parse_index(&bytes) {
            return Ok(paths);
        }
        let GitIndex { tracked, error, .. } = GitIndex::read(&self.root);
        error.map_or(Ok(()), |error| Err(io::Error::other(error)))?;
        let relative_paths = tracked.iter().filter_map(|path| path.strip_prefix(&self.root).ok());
        let mut paths: Vec<_> =
            relative_paths.map(|path| path.as_os_str().as_encoded_bytes()).collect();
        paths.sort_unstable();
        let mut path_list = PathList::default();
        paths.into_iter().for_each(|path| path_list.push(path));
        Ok(path_list)
    }
}

/// A work tree and those that are nested in it, such as submodules.
pub struct WorkTrees {
    outer: Arc<WorkTree>,
    /// The innermost work tree of each directory that was queried.
    by_directory: Mutex<HashMap<PathBuf, Arc<WorkTree>>>,
}

impl WorkTrees {
    /// Finds the work tree that contains the canonical `directory`.
    pub fn find(directory: &Path) -> Option<Self> {
        let outer = Arc::new(WorkTree::find(directory)?);
        let directories = directory.ancestors().take_while(|path| path.starts_with(&outer.root));
        let by_directory = directories.map(|path| (path.to_owned(), outer.clone())).collect();
        Some(Self { outer, by_directory: Mutex::new(by_directory) })
    }

    /// Returns the work tree that contains the others.
    pub fn outer(&self) -> &WorkTree {
        &self.outer
    }

    /// Finds the work tree whose index would list the canonical `path`. Returns `None` if `path` is
    /// outside the outer work tree.
    pub fn find_innermost(&self, path: &Path) -> Option<Arc<WorkTree>> {
        let directory = path.parent().filter(|parent| parent.starts_with(&self.outer.root))?;
        if let Some(work_tree) = lock(&self.by_directory).get(directory) {
            return Some(work_tree.clone());
        }
        let work_tree = match directory.join(".git").exists() {
            true => Arc::new(WorkTree::new(directory)),
            false => self.find_innermost(directory)?,
        };
        lock(&self.by_directory).insert(directory.to_owned(), work_tree.clone());
        Some(work_tree)
    }

    /// Returns `true` if one of the work trees tracks the canonical `path`, or a file below it.
    pub fn is_tracked(&self, path: &Path) -> diagnostics::Result<bool> {
        let Some(work_tree) = self.find_innermost(path) else { return Ok(false) };
        work_tree.is_tracked(path).path_context("read the git index of", work_tree.root())
    }
}

/// Lists the paths in `index`, if it has git's default form: version 2 or 3, SHA-1, and no
/// mandatory extension such as that of a split or sparse index.
fn parse_index(index: &[u8]) -> Option<PathList> {
    let (&version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (&entry_count, mut rest) = rest.split_first_chunk()?;
    if !matches!(u32::from_be_bytes(version), 2 | 3) {
        return None;
    }
    let mut paths = PathList::default();
    for _ in 0..u32::from_be_bytes(entry_count) {
        let flags = u16::from_be_bytes(*rest.get(ENTRY_HEADER_LENGTH..)?.first_chunk()?);
        let start = ENTRY_HEADER_LENGTH + if flags & EXTENDED_FLAG == 0 { 2 } else { 4 };
        let length = memchr::memchr(0, rest.get(start..)?)?;
        if length == 0 || length != usize::from(flags & NAME_LENGTH_MASK) {
            return None;
        }
        paths.push(&rest[start..start + length]);
        rest = rest.get((start + length + 1).next_multiple_of(8)..)?;
    }
    // Only the checksum follows the extensions, whose signature is in upper case if they are optional.
    while rest.len() != 20 {
        let size = u32::from_be_bytes(*rest.get(4..)?.first_chunk()?);
        rest = rest
            .get(8..)?
            .get(usize::try_from(size).ok()?..)
            .filter(|_| rest[0].is_ascii_uppercase())?;
    }
    Some(paths)
}
