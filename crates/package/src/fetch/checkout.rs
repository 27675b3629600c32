//! Caches the listing of a commit, and those of its files that a package has needed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io, mem,
    path::Path,
    sync::{Arc, Mutex},
};

use diagnostics::lock;
use protocol::Digest;
use providerctl_fs::{durable, path_from_bytes, set_file_mode};
use rayon::prelude::*;
use tempfile::NamedTempFile;

use super::{
    FetchError, Pin,
    cache::{Cache, LISTING_FILE},
    create_mismatch_error,
    repository::{Repository, is_full_commit_id},
    unpack::{check_path, create_rejection_error},
};
use crate::tree::{
    limits::Quota,
    sparse::{Accesses, Entry, EntryKind, EntryPath, SparseTree, iter_ancestors},
};

/// Maximum size of a commit's listing, which is about 500 bytes for each allowed entry.
const MAX_LISTING_LEN: u64 = 128 << 20;

/// Number of fetches of blobs after which the rest of the commit is fetched, to bound the round trips.
const MAX_ROUND_COUNT: usize = 12;

/// One commit of a git source, during one load.
pub(super) struct Checkout {
    source: String,
    commit: String,
    /// The tag of `commit` that a version range selected.
    pub(super) tag: Option<String>,
    /// The requested revision, or `None` if the loader is offline.
    fetched_rev: Option<String>,
    repository: Repository,
    pub(super) tree: Arc<SparseTree>,
    /// The lockfile's pin, once it is verified.
    locked_pin: Option<Pin>,
    quota: Quota,
    /// The missing files of each round so far.
    rounds: Mutex<Vec<BTreeSet<EntryPath>>>,
}

impl Checkout {
    /// Opens `commit` of `source`. Fetches nothing if `fetched_rev` is `None`.
    pub(super) fn open(
        repository: Repository,
        cache: &Cache,
        source: &str,
        commit: &str,
        fetched_rev: Option<&str>,
    ) -> Result<Self, FetchError> {
        if !is_full_commit_id(commit) {
            return Err(create_mismatch_error(format!(
                "the lockfile has `{commit}`, which is not a commit"
            )));
        }
        let root = cache.get_checkout_path(source, commit);
        let listing_path = root.with_file_name(LISTING_FILE);
        let entries = match read_listing(&listing_path) {
            Some(listing) => parse_listing(&listing)?,
            None if fetched_rev.is_none() && !repository.exists() => {
                return Err(FetchError::Offline(source.to_owned()));
            }
            None => {
                let listing = repository
                    .list_tree(commit, fetched_rev, MAX_LISTING_LEN)?
                    .ok_or_else(|| FetchError::Offline(source.to_owned()))?;
                let entries = parse_listing(&listing)?;
                write_listing(&listing_path, &listing)?;
                entries
            }
        };
        fs::create_dir_all(&root)?;
        Ok(Self {
            source: source.to_owned(),
            commit: commit.to_owned(),
            tag: None,
            fetched_rev: fetched_rev.map(str::to_owned),
            repository,
            tree: Arc::new(SparseTree::new(&root, entries)?),
            locked_pin: None,
            quota: Quota::default(),
            rounds: Mutex::default(),
        })
    }

    /// Fetches the files that `pin` covers, and keeps it if they match. Returns their digest.
    pub(super) fn verify_pin(&mut self, pin: &Pin) -> Result<Digest, FetchError> {
        let digest = self.hash_paths(&pin.paths)?;
        self.locked_pin = (digest == pin.digest).then(|| pin.clone());
        Ok(digest)
    }

    /// Returns the lockfile's pin if it covers `used_files`, or else a pin of exactly those files.
    pub(super) fn build_pin(&self, used_files: &BTreeSet<EntryPath>) -> Result<Pin, FetchError> {
        let is_sufficient =
            |pin: &&Pin| used_files.iter().all(|file| pin.covers(path_from_bytes(file)));
        if let Some(pin) = self.locked_pin.as_ref().filter(is_sufficient) {
            return Ok(Pin { tag: self.tag.clone(), ..pin.clone() });
        }
        let paths = self.tree.collapse_paths(used_files);
        let digest = self.hash_paths(&paths)?;
        let (source, resolved) = (self.source.clone(), self.commit.clone());
        Ok(Pin { source, resolved, digest, paths, tag: self.tag.clone() })
    }

    /// Fetches the files that were missing in the last read pass.
    pub(super) fn fetch_missing_files(&self, accesses: &Accesses) -> Result<(), FetchError> {
        let mut rounds = mem::take(&mut *lock(&self.rounds));
        if rounds.contains(&accesses.missing) {
            return Err(create_cache_mismatch_error(&accesses.missing));
        }
        rounds.push(accesses.missing.clone());
        let mut paths = accesses.missing.clone();
        if self.fetched_rev.is_some() {
            paths.extend(accesses.prefetched.iter().cloned());
            paths.extend((rounds.len() > MAX_ROUND_COUNT).then(EntryPath::new));
        }
        *lock(&self.rounds) = rounds;
        self.write_files(&paths)
    }

    fn hash_paths(&self, paths: &[String]) -> Result<Digest, FetchError> {
        self.tree.hash_paths(paths).or_else(|missing| {
            self.write_files(&missing)?;
            self.tree.hash_paths(paths).map_err(|missing| create_cache_mismatch_error(&missing))
        })
    }

    /// Writes the files under `paths` that are absent or corrupt, each with an atomic rename.
    fn write_files(&self, paths: &BTreeSet<EntryPath>) -> Result<(), FetchError> {
        let files: BTreeMap<_, _> =
            paths.iter().flat_map(|path| self.tree.iter_files(path)).collect();
        let files: Vec<_> = files
            .into_par_iter()
            .filter(|(path, _)| self.tree.verify_file(path).is_none())
            .collect();
        if files.is_empty() {
            return Ok(());
        }
        let create_offline_error = || FetchError::Offline(self.source.clone());
        if self.fetched_rev.is_none() && !self.repository.exists() {
            return Err(create_offline_error());
        }
        let ids: Vec<_> = files.iter().map(|(_, entry)| entry.id.as_str()).collect();
        let (commit, rev) = (&self.commit, self.fetched_rev.as_deref());
        let is_complete = self.repository.read_blobs(&ids, commit, rev, |index, content| {
            self.quota.consume(content.limit()).map_err(create_rejection_error)?;
            let (path, entry) = files[index];
            let mode = if entry.kind == EntryKind::Executable { 0o755 } else { 0o644 };
            Ok(replace_file(&self.tree.root().join(path_from_bytes(path)), mode, content)?)
        })?;
        is_complete.then_some(()).ok_or_else(create_offline_error)
    }
}

fn replace_file(path: &Path, mode: u32, content: &mut impl io::Read) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let mut file = NamedTempFile::new_in(directory)?;
    io::copy(content, file.as_file_mut())?;
    set_file_mode(file.as_file(), mode)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// Reads a listing, unless it does not match the digest that precedes it.
fn read_listing(path: &Path) -> Option<Vec<u8>> {
    let bytes = durable::read_file(path).ok()??;
    let (digest, listing) = bytes.split_first_chunk()?;
    (Digest::of(listing).as_bytes() == digest).then(|| listing.to_vec())
}

fn write_listing(path: &Path, listing: &[u8]) -> io::Result<()> {
    replace_file(path, 0o644, &mut &*[&Digest::of(listing).as_bytes()[..], listing].concat())
}

/// Parses the output of `ls-tree`, and checks its paths and the number of its entries.
fn parse_listing(listing: &[u8]) -> Result<BTreeMap<EntryPath, Entry>, FetchError> {
    let (mut entries, quota) = (BTreeMap::<EntryPath, Entry>::new(), Quota::default());
    for record in listing.split(|byte| *byte == 0).filter(|record| !record.is_empty()) {
        let (path, entry) = parse_record(record).ok_or_else(|| {
            create_rejection_error("`git ls-tree` printed a malformed record".into())
        })?;
        check_path(path_from_bytes(path))?;
        quota.consume(0).map_err(create_rejection_error)?;
        let parent = iter_ancestors(path).next_back().unwrap_or_default();
        let is_in_directory = parent.is_empty()
            || entries.get(parent).is_some_and(|parent| parent.kind == EntryKind::Directory);
        if !is_in_directory || entries.insert(path.to_vec(), entry).is_some() {
            return Err(create_rejection_error(format!(
                "`{}` is listed twice, or its parent is not a directory",
                path_from_bytes(path).display()
            )));
        }
    }
    Ok(entries)
}

/// Parses `MODE TYPE ID`, a tab, and the path.
fn parse_record(record: &[u8]) -> Option<(&[u8], Entry)> {
    let tab = memchr::memchr(b'\t', record)?;
    let mut fields = str::from_utf8(&record[..tab]).ok()?.split(' ');
    let kind = match fields.next()? {
        "040000" | "160000" => EntryKind::Directory,
        "120000" => EntryKind::Symlink,
        "100755" => EntryKind::Executable,
        _ => EntryKind::File,
    };
    Some((&record[tab + 1..], Entry { kind, id: fields.nth(1)?.to_owned() }))
}

/// Creates the error for files that differ from the commit although they have been written.
fn create_cache_mismatch_error(files: &BTreeSet<EntryPath>) -> FetchError {
    let file = path_from_bytes(files.first().map_or(&[], Vec::as_slice)).display();
    create_rejection_error(format!(
        "the cache cannot store `{file}`: its file system ignores letter case or the executable bit"
    ))
}
