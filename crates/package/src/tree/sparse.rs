//! Models a git commit whose listing is known, and whose files are only partly fetched.
//!
//! Listings and file types come from the commit. Reading a file that is absent or corrupt fails and
//! records the file, so that the loader can fetch it and read the package again. A symlink is stored
//! as a regular file that contains its target, so no write can follow a symlink.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fs::{self, File},
    io::{self, BufRead, BufReader},
    mem,
    path::{Path, PathBuf},
    sync::Mutex,
};

use diagnostics::lock;
use protocol::{Digest, Hasher};
use providerctl_fs::{FileType, path_from_bytes};
use rayon::prelude::*;

use super::{SourceDir, join, limits::MAX_PARSED_LEN, strip_dir};
use crate::Stat;

/// Maximum length of a symlink target, as in Linux.
pub(crate) const MAX_LINK_LEN: u64 = 4096;

/// Maximum number of symlinks in one path, as in Linux.
const MAX_LINK_COUNT: usize = 40;

const SHA1_HEX_LEN: usize = 40;

/// The path of an entry in a commit, which need not be UTF-8.
pub(crate) type EntryPath = Vec<u8>;

/// The type of an [`Entry`]. A submodule is an empty directory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EntryKind {
    File,
    Executable,
    Symlink,
    Directory,
}

/// A file or directory of a commit.
pub(crate) struct Entry {
    pub(crate) kind: EntryKind,
    /// The git object id, in hexadecimal.
    pub(crate) id: String,
}

/// The listing of a commit, and the directory that contains its fetched files.
pub(crate) struct SparseTree {
    root: PathBuf,
    root_stat: Stat,
    entries: BTreeMap<EntryPath, Entry>,
    children: HashMap<EntryPath, Vec<(String, FileType)>>,
    /// The digest and length of each file that matches its object id.
    verified: Mutex<HashMap<EntryPath, (Digest, u64)>>,
    accesses: Mutex<Accesses>,
}

/// The files that one read pass over a package requested.
#[derive(Default)]
pub(crate) struct Accesses {
    /// The files whose content the package depends on.
    pub(crate) used: BTreeSet<EntryPath>,
    /// The files that could not be read.
    pub(crate) missing: BTreeSet<EntryPath>,
    /// The files and directories to fetch together with `missing`, which avoids a round trip.
    pub(crate) prefetched: BTreeSet<EntryPath>,
}

/// The result of resolving the symlinks in a path.
pub(super) enum Resolved {
    /// An entry, by its path without symlinks.
    Inside(String),
    /// An absolute path outside the commit, to which a symlink resolves.
    Outside(PathBuf),
    NotFound,
}

impl SparseTree {
    /// Creates the tree of `entries`, whose files are under the existing directory `root`.
    pub(crate) fn new(root: &Path, entries: BTreeMap<EntryPath, Entry>) -> io::Result<Self> {
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        for (path, entry) in &entries {
            let parent = iter_ancestors(path).next_back().unwrap_or_default();
            let name = &path[parent.len() + usize::from(!parent.is_empty())..];
            let file_type = match entry.kind {
                EntryKind::File | EntryKind::Executable => FileType::RegularFile,
                EntryKind::Symlink => FileType::Symlink,
                EntryKind::Directory => FileType::Directory,
            };
            let name = String::from_utf8_lossy(name).into_owned();
            children.entry(parent.to_vec()).or_default().push((name, file_type));
        }
        let (root, root_stat) = (root.canonicalize()?, Stat::read(root)?);
        let (verified, accesses) = Default::default();
        Ok(Self { root, root_stat, entries, children, verified, accesses })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Iterates over the files at or under `path`, in byte order. The empty path is the root.
    pub(crate) fn iter_files(&self, path: &[u8]) -> impl Iterator<Item = (&EntryPath, &Entry)> {
        let prefix = if path.is_empty() { Vec::new() } else { [path, b"/"].concat() };
        let nested_entries = self.entries.range(prefix.clone()..);
        (self.entries.get_key_value(path).into_iter())
            .chain(nested_entries.take_while(move |(path, _)| path.starts_with(&prefix)))
            .filter(|(_, entry)| entry.kind != EntryKind::Directory)
    }

    /// Returns `true` if a file could not be read since the accesses were last taken.
    pub(crate) fn has_missing_files(&self) -> bool {
        !lock(&self.accesses).missing.is_empty()
    }

    /// Returns the accesses since the previous call.
    pub(crate) fn take_accesses(&self) -> Accesses {
        mem::take(&mut *lock(&self.accesses))
    }

    /// Returns the digest and length of the file `path`, unless it is absent or corrupt.
    pub(crate) fn verify_file(&self, path: &[u8]) -> Option<(Digest, u64)> {
        if let Some(state) = lock(&self.verified).get(path) {
            return Some(*state);
        }
        let entry = self.entries.get(path)?;
        let file = self.root.join(path_from_bytes(path));
        let stat = Stat::read_nofollow(&file).ok().filter(|stat| {
            stat.file_type() == FileType::RegularFile
                && stat.is_executable() == (entry.kind == EntryKind::Executable)
        })?;
        let object_id = hash_object(&file, stat.len, entry.id.len());
        let (_, digest) = object_id.ok().filter(|(id, _)| *id == entry.id)?;
        lock(&self.verified).insert(path.to_vec(), (digest, stat.len));
        Some((digest, stat.len))
    }

    /// Returns the digest of the files under `paths`, or under the root if there is no path.
    ///
    /// The error lists the files that are absent or corrupt.
    pub(crate) fn hash_paths(&self, paths: &[String]) -> Result<Digest, BTreeSet<EntryPath>> {
        let paths = paths.iter().map(String::as_str).chain(paths.is_empty().then_some(""));
        let files: BTreeMap<_, _> =
            paths.flat_map(|path| self.iter_files(path.as_bytes())).collect();
        let states: Vec<_> = files.par_iter().map(|(path, _)| self.verify_file(path)).collect();
        let (mut hasher, mut missing_files) = (Hasher::default(), BTreeSet::new());
        for ((path, entry), state) in files.into_iter().zip(states) {
            let kind = match entry.kind {
                EntryKind::Symlink => b'l',
                EntryKind::Executable => b'x',
                EntryKind::File | EntryKind::Directory => b'f',
            };
            match state {
                Some((digest, _)) => {
                    _ = hasher.update(path).update([0, kind]).update(digest.as_bytes())
                }
                None => _ = missing_files.insert(path.clone()),
            }
        }
        if missing_files.is_empty() { Ok(hasher.finish()) } else { Err(missing_files) }
    }

    /// Returns the fewest paths that contain exactly `files`; no path if `files` is the whole tree.
    pub(crate) fn collapse_paths(&self, files: &BTreeSet<EntryPath>) -> Vec<String> {
        let other_files = self.iter_files(b"").filter(|(path, _)| !files.contains(*path));
        let partial_dirs: HashSet<_> =
            other_files.flat_map(|(path, _)| iter_ancestors(path)).collect();
        let paths: BTreeSet<_> = (files.iter())
            .map(|file| {
                iter_ancestors(file).find(|dir| !partial_dirs.contains(dir)).unwrap_or(file)
            })
            .filter(|path| !path.is_empty())
            .collect();
        paths.into_iter().map(|path| String::from_utf8_lossy(path).into_owned()).collect()
    }

    pub(super) fn list_directory(&self, real_path: &str) -> Vec<(String, FileType)> {
        self.children.get(real_path.as_bytes()).cloned().unwrap_or_default()
    }

    /// Returns the `stat` of `path`, following symlinks. An absent file has the length 0.
    pub(super) fn stat_path(&self, path: &str) -> Option<Stat> {
        let real_path = match self.resolve_path(path) {
            Resolved::Inside(real_path) => real_path,
            Resolved::Outside(target) => return Stat::read(&target).ok(),
            Resolved::NotFound => return None,
        };
        let mode = match self.entries.get(real_path.as_bytes()).map(|entry| entry.kind) {
            Some(EntryKind::File) => 0o100_644,
            Some(EntryKind::Executable) => 0o100_755,
            _ => return Some(self.root_stat),
        };
        let absent_stat = Stat { len: 0, ..self.root_stat };
        Some(Stat { mode, ..Stat::read(self.root.join(real_path)).unwrap_or(absent_stat) })
    }

    pub(super) fn resolve_path(&self, path: &str) -> Resolved {
        let split_segments = |path: &str| path.rsplit('/').map(str::to_owned).collect::<Vec<_>>();
        let (mut real_path, mut segments, mut link_count) =
            (String::new(), split_segments(path), 0);
        let build_outside_path = |start: PathBuf, rest: &[String]| {
            Resolved::Outside(rest.iter().rev().fold(start, |path, segment| path.join(segment)))
        };
        while let Some(segment) = segments.pop() {
            match segment.as_str() {
                "" | "." => {}
                ".." if real_path.is_empty() => {
                    return build_outside_path(self.root.join(".."), &segments);
                }
                ".." => real_path.truncate(real_path.rfind('/').unwrap_or(0)),
                name => {
                    let next = join(&real_path, name);
                    let Some(entry) = self.entries.get(next.as_bytes()) else {
                        return Resolved::NotFound;
                    };
                    if entry.kind != EntryKind::Symlink {
                        real_path = next;
                        continue;
                    }
                    link_count += 1;
                    match self.read_link(&next).filter(|_| link_count <= MAX_LINK_COUNT) {
                        Some(target) if target.starts_with('/') => {
                            return build_outside_path(target.into(), &segments);
                        }
                        Some(target) => segments.extend(split_segments(&target)),
                        None => return Resolved::NotFound,
                    }
                }
            }
        }
        Resolved::Inside(real_path)
    }

    /// Records that the package depends on the file `real_path`. Fails unless it has `len` intact
    /// bytes.
    pub(super) fn use_file(&self, real_path: &str, len: u64) -> io::Result<()> {
        lock(&self.accesses).used.insert(real_path.into());
        if self.require_file(real_path) == Some(len) {
            return Ok(());
        }
        // The length differs if another process has fetched the file since its `stat`.
        lock(&self.accesses).missing.insert(real_path.into());
        Err(io::ErrorKind::NotFound.into())
    }

    /// Returns the length of the file `real_path`, or else records that it is missing.
    fn require_file(&self, real_path: &str) -> Option<u64> {
        let state = self.verify_file(real_path.as_bytes());
        if state.is_none() {
            lock(&self.accesses).missing.insert(real_path.into());
        }
        state.map(|(_, len)| len)
    }

    fn read_link(&self, real_path: &str) -> Option<String> {
        lock(&self.accesses).used.insert(real_path.into());
        self.require_file(real_path).filter(|len| *len <= MAX_LINK_LEN)?;
        fs::read_to_string(self.root.join(real_path)).ok()
    }
}

impl SourceDir {
    /// Returns `true` if the files of the source are fetched on demand.
    pub(crate) fn is_sparse(&self) -> bool {
        self.tree.sparse.is_some()
    }

    /// Lists the files of a sparse source that are under this directory and have one of `names`.
    pub(crate) fn find_sparse_files(&self, names: &[&str]) -> Vec<String> {
        let Some((sparse, directory)) = self.resolve_sparse_path("") else { return Vec::new() };
        (sparse.iter_files(directory.as_bytes()))
            .filter_map(|(path, _)| strip_dir(str::from_utf8(path).ok()?, &directory))
            .filter(|path| path.rsplit('/').next().is_some_and(|name| names.contains(&name)))
            .map(str::to_owned)
            .collect()
    }

    /// Marks all of `dir` for prefetching, so that it is fetched in one round trip.
    pub(crate) fn prefetch(&self, dir: &str) {
        if let Some((sparse, real_path)) = self.resolve_sparse_path(dir) {
            lock(&sparse.accesses).prefetched.insert(real_path.into());
        }
    }

    /// Reads a small file of a sparse source, and excludes it from the pin and the fingerprint.
    pub(crate) fn peek_file(&self, path: &str) -> Option<Vec<u8>> {
        let (sparse, real_path) = self.resolve_sparse_path(path)?;
        sparse
            .entries
            .get(real_path.as_bytes())
            .filter(|entry| entry.kind != EntryKind::Directory)?;
        sparse.require_file(&real_path).filter(|len| *len <= MAX_PARSED_LEN)?;
        fs::read(sparse.root.join(real_path)).ok()
    }

    fn resolve_sparse_path(&self, path: &str) -> Option<(&SparseTree, String)> {
        let sparse = self.tree.sparse.as_deref()?;
        match sparse.resolve_path(&self.normalize(path).ok()?) {
            Resolved::Inside(real_path) => Some((sparse, real_path)),
            Resolved::Outside(_) | Resolved::NotFound => None,
        }
    }
}

/// Iterates over the directories that contain `path`, starting with the root, which is empty.
pub(crate) fn iter_ancestors(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    [0].into_iter().chain(memchr::memchr_iter(b'/', path)).map(move |end| &path[..end])
}

/// Returns the git object id, of `id_len` digits, and the digest of the file `path` of `len` bytes.
pub(crate) fn hash_object(path: &Path, len: u64, id_len: usize) -> io::Result<(String, Digest)> {
    match id_len {
        SHA1_HEX_LEN => hash_blob::<sha1::Sha1>(path, len),
        _ => hash_blob::<sha2::Sha256>(path, len),
    }
}

fn hash_blob<H: sha2::Digest>(path: &Path, len: u64) -> io::Result<(String, Digest)> {
    let (mut id_hasher, mut digest_hasher) =
        (H::new_with_prefix(format!("blob {len}\0")), Hasher::default());
    let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
    while let chunk @ [_, ..] = file.fill_buf()? {
        let chunk_len = chunk.len();
        id_hasher.update(chunk);
        digest_hasher.update(chunk);
        file.consume(chunk_len);
    }
    Ok((
        id_hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect(),
        digest_hasher.finish(),
    ))
}
