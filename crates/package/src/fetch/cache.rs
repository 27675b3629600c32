//! Names the directories of the cache, and stores whole sources, which are verified when opened.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use diagnostics::lock;
use protocol::{Digest, Hasher};
use rayon::prelude::*;
use tempfile::TempDir;
use walkdir::WalkDir;

use super::{Pin, derive_name, git::redact_url};

/// The file that caches a commit's `ls-tree` output, next to the directory of its checkout.
pub(super) const LISTING_FILE: &str = ".listing";

/// The prefix of the directory of a remote's clone.
pub(super) const CLONE_PREFIX: &str = "git-";

/// The shared locks of this process, by cache. A plan refers to cached files until it is applied, so
/// a lock is held until the process exits or collects garbage.
static USAGE_LOCKS: Mutex<BTreeMap<PathBuf, File>> = Mutex::new(BTreeMap::new());

/// Name of the directory of sources in the cache.
const SOURCES_DIR: &str = "sources-v1";

/// Returns the `path` of a cached file as `SOURCE_NAME/PATH_IN_SOURCE`, or `None` for another file.
pub fn strip_cache_prefix(path: &Path) -> Option<&Path> {
    let entry = path
        .ancestors()
        .find(|entry| entry.parent().is_some_and(|dir| dir.ends_with(SOURCES_DIR)))?;
    path.strip_prefix(entry).ok()
}

#[derive(Clone)]
pub(super) struct Cache {
    pub(super) dir: PathBuf,
}

impl Cache {
    pub(super) fn new(cache: &Path) -> Self {
        Self { dir: cache.join(SOURCES_DIR) }
    }

    /// Prevents other processes from deleting entries.
    pub(super) fn lock_shared(&self) -> io::Result<()> {
        let mut locks = lock(&USAGE_LOCKS);
        if !locks.contains_key(&self.dir) {
            fs::create_dir_all(&self.dir)?;
            let directory = File::open(&self.dir)?;
            directory.lock_shared()?;
            locks.insert(self.dir.clone(), directory);
        }
        Ok(())
    }

    /// Releases this process's shared lock, and takes the exclusive lock unless another process is
    /// using the cache.
    pub(super) fn try_lock_exclusive(&self) -> io::Result<Option<File>> {
        lock(&USAGE_LOCKS).remove(&self.dir);
        let directory = File::open(&self.dir)?;
        match directory.try_lock() {
            Ok(()) => Ok(Some(directory)),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }

    /// Returns the directory of `pin`, if it exists and matches the digest.
    pub(super) fn get(&self, pin: &Pin) -> Option<PathBuf> {
        Some(self.get_path(pin))
            .filter(|dir| hash_tree(dir).is_ok_and(|digest| digest == pin.digest))
    }

    /// Renames `content` into the cache atomically, unless another process has already added `pin`.
    pub(super) fn put(&self, pin: &Pin, content: &Path) -> io::Result<PathBuf> {
        let dir = self.get_path(pin);
        fs::create_dir_all(dir.parent().unwrap_or(&self.dir))?;
        if fs::rename(content, &dir).is_err() && self.get(pin).is_none() {
            // The existing entry is corrupt. Move it next to `content`, to be deleted with that directory.
            fs::rename(&dir, content.with_file_name("damaged"))?;
            fs::rename(content, &dir)?;
        }
        Ok(dir)
    }

    /// Creates a private temporary directory on the cache's file system.
    pub(super) fn create_temp_dir(&self) -> io::Result<TempDir> {
        let parent = self.get_temp_root();
        fs::create_dir_all(&parent)?;
        tempfile::tempdir_in(parent)
    }

    pub(super) fn get_temp_root(&self) -> PathBuf {
        self.dir.join("tmp")
    }

    /// Returns the path for the whole source of `pin`.
    pub(super) fn get_path(&self, pin: &Pin) -> PathBuf {
        self.get_source_path(&pin.source, &[&pin.resolved, &pin.digest.to_hex()])
    }

    /// Returns the path for the fetched files of `commit`.
    pub(super) fn get_checkout_path(&self, source: &str, commit: &str) -> PathBuf {
        self.get_source_path(source, &[commit])
    }

    /// Returns the directory for the clone of `url`.
    pub(super) fn get_clone_path(&self, url: &str) -> PathBuf {
        self.dir.join([CLONE_PREFIX, &Digest::of(redact_url(url)).to_hex()[..32]].concat())
    }

    /// Returns a path that ends with the source's name, because an unnamed skill is named after its
    /// directory.
    fn get_source_path(&self, source: &str, version: &[&str]) -> PathBuf {
        let key = Digest::of([&[source], version].concat().join("\0"));
        self.dir.join(&key.to_hex()[..32]).join(derive_name(source).as_str())
    }
}

/// Hashes the path, kind and content of every file and symlink. Symlinks are not followed.
pub(super) fn hash_tree(root: &Path) -> io::Result<Digest> {
    let mut paths = Vec::new();
    for entry in WalkDir::new(root).min_depth(1) {
        let entry = entry?;
        if !entry.file_type().is_dir() {
            paths.push(entry.path().strip_prefix(root).map_err(io::Error::other)?.to_owned());
        }
    }
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    let states: io::Result<Vec<_>> =
        paths.par_iter().map(|path| hash_entry(&root.join(path))).collect();
    let mut hasher = Hasher::default();
    for (path, (kind, digest)) in paths.iter().zip(states?) {
        hasher
            .update(path.as_os_str().as_encoded_bytes())
            .update([0, kind])
            .update(digest.as_bytes());
    }
    Ok(hasher.finish())
}

fn hash_entry(path: &Path) -> io::Result<(u8, Digest)> {
    let metadata = fs::symlink_metadata(path)?;
    if metadata.is_symlink() {
        return Ok((b'l', Digest::of(fs::read_link(path)?.as_os_str().as_encoded_bytes())));
    }
    let kind = if providerctl_fs::is_executable(&metadata) { b'x' } else { b'f' };
    Ok((kind, Digest::from_reader(File::open(path)?)?.0))
}
