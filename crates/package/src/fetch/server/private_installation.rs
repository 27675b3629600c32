//! One server's own directory tree of an [`Installation`], which contains the data that the server
//! writes in its installation directory.
//!
//! The installed files are copies of those in the cache. An update or a repair replaces only those,
//! so the data stays at its path.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use diagnostics::{IoContext, Result};
use providerctl_fs::{Stat, create_symlink, durable};
use rayon::ThreadPoolBuilder;
use walkdir::{DirEntry, WalkDir};

use super::installation::{
    BYTECODE_DIRECTORY, FILES_DIRECTORY, Installation, LISTING_FILE, RECORD_FILE,
    list_changed_files, read_listing,
};

/// The file that has the path of the copied [`Installation`]. It is written last, and so marks
/// a complete copy.
const SOURCE_FILE: &str = "copied-from";

/// The extensions of the installed files that a server may rewrite to store its data.
const DATA_EXTENSIONS: [&str; 12] =
    ["csv", "db", "env", "ini", "json", "jsonl", "sqlite", "sqlite3", "toml", "txt", "yaml", "yml"];

/// The directory in which imported data is staged, so that an interrupted import is repeated.
const STAGING_DIRECTORY: &str = "staged";

/// The file to which an installed file is copied first, since a partial copy could count as data.
const STAGED_FILE: &str = "staged-file";

/// The prefix of a directory among the installed files that has a copy of a server's own package.
pub const ROOT_COPY_PREFIX: &str = "package-";

/// The directories whose content is derived from one version of the packages.
const CACHE_DIRECTORIES: [&str; 2] = [BYTECODE_DIRECTORY, ".cache"];

/// The number of threads that stat the installed files at each start.
const CHECK_THREAD_COUNT: usize = 4;

/// A private installation, which need not exist.
#[derive(Debug, PartialEq)]
pub struct PrivateInstallation {
    directory: PathBuf,
}

impl PrivateInstallation {
    /// Locates the private installation in `directory`.
    pub fn new(directory: PathBuf) -> Self {
        Self { directory }
    }

    /// Returns the directory of the private installation.
    pub fn get_directory(&self) -> &Path {
        &self.directory
    }

    /// Returns the copied installation, if it has the packages of `source` with unchanged code.
    pub fn open(&self, source: &Installation) -> Option<Installation> {
        let copied_path = fs::read(self.directory.join(SOURCE_FILE)).ok()?;
        let installation = source.with_directory(&self.directory);
        // A script may name its interpreter by the path in the cache, so `source` must exist too.
        if copied_path != get_path_bytes(source) || !source.exists() || !installation.exists() {
            return None;
        }
        // The global pool of `mcp run` has one thread, so this check starts a separate pool.
        let changed_paths = match ThreadPoolBuilder::new().num_threads(CHECK_THREAD_COUNT).build() {
            Ok(pool) => pool.install(|| list_changed_files(&self.directory)),
            Err(_) => list_changed_files(&self.directory),
        };
        let root = self.get_files_directory();
        changed_paths?.iter().all(|path| may_have_data(&root.join(path))).then_some(installation)
    }

    /// Copies the data files in `source` that were modified at or after `min_time`, unless the
    /// server already has its own directory tree. An earlier version ran the server in the cache.
    pub fn import_data(&self, source: &Installation, min_time: Option<SystemTime>) -> Result<()> {
        let (source_root, root) = (source.get_files_directory(), self.get_files_directory());
        if root.exists() {
            return Ok(());
        }
        let mut paths = list_cached_data(source.get_cache_entry());
        paths.retain(|path| path.metadata().and_then(|item| item.modified()).ok() >= min_time);
        if paths.is_empty() {
            return Ok(());
        }
        let _lock = self.lock_exclusive()?;
        if root.exists() {
            return Ok(());
        }
        let staging_directory = self.directory.join(STAGING_DIRECTORY);
        for path in &paths {
            let destination =
                staging_directory.join(path.strip_prefix(&source_root).unwrap_or(path));
            destination.parent().map_or(Ok(()), durable::create_dirs)?;
            durable::remove_file(&destination)?;
            fs::copy(path, &destination).path_context("write", &destination)?;
        }
        fs::rename(&staging_directory, &root).path_context("write", &root)
    }

    /// Replaces the packages with those of the intact `source`, and keeps the data.
    pub fn copy_packages(&self, source: &Installation) -> Result<Installation> {
        let _locks = (source.lock_exclusive()?, self.lock_exclusive()?);
        if let Some(installation) = self.open(source) {
            return Ok(installation);
        }
        self.delete_packages()?;
        durable::remove_file(&self.directory.join(STAGED_FILE))?;
        let (source_root, root) = (source.get_files_directory(), self.get_files_directory());
        let installed_paths = list_installed_paths(source.get_cache_entry());
        // Data at the path of installed code is kept under another name.
        let destinations = installed_paths.iter().map(|path| root.join(path));
        for path in destinations.filter(|path| !may_have_data(path)) {
            durable::ignore_not_found(fs::rename(&path, path.with_added_extension("orig")))
                .path_context("rename", &path)?;
        }
        // The listing precedes the copies, so that those of an interrupted run are removed.
        for name in [LISTING_FILE, RECORD_FILE] {
            let bytes = durable::read_file(&source.get_cache_entry().join(name))?;
            durable::replace_unsynced(&self.directory.join(name), &bytes.unwrap_or_default())?;
        }
        for entry in WalkDir::new(&source_root) {
            let entry = entry.map_err(io::Error::from).path_context("list", &source_root)?;
            let Ok(path) = entry.path().strip_prefix(&source_root) else { continue };
            let destination = root.join(path);
            let is_bytecode = || path.iter().any(|name| name == BYTECODE_DIRECTORY);
            let result = if entry.file_type().is_dir() {
                fs::create_dir_all(&destination)
            } else if (installed_paths.contains(path) || is_bytecode()) && !destination.exists() {
                copy_file(&entry, &self.directory.join(STAGED_FILE), &destination)
            } else {
                Ok(())
            };
            result.path_context("write", &destination)?;
        }
        durable::replace_unsynced(&self.directory.join(SOURCE_FILE), get_path_bytes(source))?;
        Ok(source.with_directory(&self.directory))
    }

    /// Lists the files that [`Self::remove_packages`] deletes, or returns `None` if no package is
    /// installed.
    pub fn list_package_files(&self) -> Option<Vec<PathBuf>> {
        let root = self.get_files_directory();
        let paths = self.list_package_paths().into_iter().map(|path| root.join(path));
        self.directory.join(LISTING_FILE).exists().then(|| paths.collect())
    }

    /// Returns `true` if the server has written a file that [`Self::remove_packages`] keeps.
    pub fn has_data(&self) -> bool {
        iter_data(&self.directory, self.list_package_paths()).next().is_some()
    }

    /// Deletes the packages, and keeps the data.
    pub fn remove_packages(&self) -> Result<()> {
        let _lock = self.lock_exclusive()?;
        self.delete_packages()
    }

    fn delete_packages(&self) -> Result<()> {
        durable::remove_file(&self.directory.join(SOURCE_FILE))?;
        let (installed_paths, root) = (self.list_package_paths(), self.get_files_directory());
        let entries = WalkDir::new(&root).min_depth(1).contents_first(true);
        for entry in entries.into_iter().flatten() {
            if entry.file_type().is_dir() {
                // The removal fails for a directory that has data.
                let _ = fs::remove_dir(entry.path());
            } else if !is_data(&entry, &root, &installed_paths) {
                durable::remove_file(entry.path())?;
            }
        }
        [RECORD_FILE, LISTING_FILE]
            .iter()
            .try_for_each(|name| durable::remove_file(&self.directory.join(name)))
    }

    /// Lists the relative paths of the installed files, except those that now have data.
    fn list_package_paths(&self) -> BTreeSet<PathBuf> {
        let (mut paths, root) = (list_installed_paths(&self.directory), self.get_files_directory());
        for path in list_changed_files(&self.directory).into_iter().flatten() {
            if may_have_data(&root.join(&path)) {
                paths.remove(&path);
            }
        }
        paths
    }

    fn get_files_directory(&self) -> PathBuf {
        self.directory.join(FILES_DIRECTORY)
    }

    /// Waits until no other process is changing the packages, and creates the directory.
    fn lock_exclusive(&self) -> Result<File> {
        durable::create_private_dir(&self.directory)?;
        File::open(&self.directory)
            .and_then(|directory| directory.lock().map(|()| directory))
            .path_context("lock", &self.directory)
    }
}

/// Lists the files that a server wrote into `cache_entry`, where an earlier version ran it.
pub fn list_cached_data(cache_entry: &Path) -> Vec<PathBuf> {
    // Without a record, the added files are those of an unfinished installation.
    if !cache_entry.join(RECORD_FILE).exists() {
        return Vec::new();
    }
    let root = cache_entry.join(FILES_DIRECTORY);
    let is_root_copy = |path: &Path| {
        let relative_path = path.strip_prefix(&root).unwrap_or(path);
        relative_path.to_string_lossy().starts_with(ROOT_COPY_PREFIX)
    };
    let files = iter_data(cache_entry, list_installed_paths(cache_entry))
        .filter(|entry| entry.file_type().is_file());
    files.map(DirEntry::into_path).filter(|path| !is_root_copy(path)).collect()
}

/// Iterates over the data in the installation in `directory`, whose packages have `installed_paths`.
fn iter_data(
    directory: &Path,
    installed_paths: BTreeSet<PathBuf>,
) -> impl Iterator<Item = DirEntry> {
    let root = directory.join(FILES_DIRECTORY);
    let entries = WalkDir::new(&root).into_iter().flatten();
    entries.filter(move |entry| is_data(entry, &root, &installed_paths))
}

/// Returns `true` if `entry` is a file or symlink below `root` that is neither installed, nor cached,
/// nor an executable, which the server has downloaded for its version.
fn is_data(entry: &DirEntry, root: &Path, installed_paths: &BTreeSet<PathBuf>) -> bool {
    let is_added = |path: &Path| {
        !installed_paths.contains(path)
            && !CACHE_DIRECTORIES.iter().any(|cache| path.iter().any(|name| name == *cache))
    };
    let is_plain_file = || {
        entry.file_type().is_file()
            && !Stat::read(entry.path()).is_ok_and(|stat| stat.is_executable())
    };
    entry.path().strip_prefix(root).is_ok_and(is_added)
        && (entry.path_is_symlink() || is_plain_file())
}

/// Returns `true` if a change to the installed file `path` is data rather than corruption. An empty
/// file may result from a power failure.
fn may_have_data(path: &Path) -> bool {
    path.extension().is_some_and(|extension| DATA_EXTENSIONS.iter().any(|name| extension == *name))
        && !path.ends_with("package.json")
        && path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
}

fn get_path_bytes(installation: &Installation) -> &[u8] {
    installation.get_cache_entry().as_os_str().as_encoded_bytes()
}

fn list_installed_paths(directory: &Path) -> BTreeSet<PathBuf> {
    read_listing(directory).into_iter().flatten().map(|(path, _)| path.into()).collect()
}

/// Copies the file or symlink of `entry`. A hard link would let a server write to other projects.
fn copy_file(entry: &DirEntry, staged_path: &Path, destination: &Path) -> io::Result<()> {
    if entry.path_is_symlink() {
        return create_symlink(&fs::read_link(entry.path())?, destination);
    }
    fs::copy(entry.path(), staged_path)?;
    // With the same modification time, a start does not have to hash the copy.
    File::open(staged_path)?.set_modified(entry.metadata()?.modified()?)?;
    fs::rename(staged_path, destination)
}
