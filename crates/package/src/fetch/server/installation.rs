//! The directory in the cache that has the installed packages of one pin.

use std::{
    collections::BTreeMap,
    env::consts::{ARCH, OS},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use diagnostics::{Diagnostic, Error, ErrorKind, IoContext, Result, join_quoted};
use protocol::Digest;
use providerctl_fs::{Dir, durable};
use rayon::prelude::*;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use walkdir::WalkDir;

use super::{describe_failure, npm, pypi};
use crate::{DependencyPin, DependencyTree, Ecosystem, ServerPackage, fetch::cache::Cache};

/// The prefix of an installation's directory name, which includes the format version.
const PREFIX: &str = "server-v1-";

/// The file of the [`Record`], which is written last and so marks a complete installation.
pub(super) const RECORD_FILE: &str = "record.json";

/// The file that lists each [`InstalledFile`].
pub(super) const LISTING_FILE: &str = "listing.json";

/// The directory that is the npm project or the virtual environment.
pub(super) const FILES_DIRECTORY: &str = "files";

/// The directory in which Python caches bytecode.
pub(super) const BYTECODE_DIRECTORY: &str = "__pycache__";

/// The paths that start each program, relative to the installed files. The empty name is
/// the default program, if the package has one.
pub(super) type Programs = BTreeMap<String, Vec<PathBuf>>;

#[derive(Serialize, Deserialize)]
struct Record {
    programs: Programs,
    has_pending_scripts: bool,
}

/// A path, and for a regular file its length, modification time and digest.
pub(super) type InstalledFile = (String, Option<(u64, SystemTime, Digest)>);

/// The installation of one pin, which need not exist. Methods use only the threads of the caller's
/// rayon pool, since a process that confines itself must have a single thread.
pub struct Installation {
    cache: Cache,
    directory: PathBuf,
    has_scripts: bool,
}

impl Installation {
    /// Locates the installation of `pin` under `cache_directory`.
    pub fn locate(cache_directory: &Path, pin: &DependencyPin) -> Self {
        let cache = Cache::new(cache_directory);
        let key =
            Digest::of(serde_json::json!([pin.digest, pin.install_scripts, OS, ARCH]).to_string());
        let directory = cache.dir.join([PREFIX, &key.to_hex()[..32]].concat());
        Self { cache, directory, has_scripts: !pin.install_scripts.is_empty() }
    }

    /// Returns the installation of the same pin in `directory`.
    pub(super) fn with_directory(&self, directory: &Path) -> Self {
        Self { cache: self.cache.clone(), directory: directory.to_owned(), ..*self }
    }

    /// Returns the path of the cache's entry.
    pub fn get_cache_entry(&self) -> &Path {
        &self.directory
    }

    /// Returns the directory that is the npm project or the virtual environment.
    pub fn get_files_directory(&self) -> PathBuf {
        self.directory.join(FILES_DIRECTORY)
    }

    /// Lists the directories with the programs of all installed packages.
    pub fn list_program_directories(&self) -> impl Iterator<Item = PathBuf> {
        let directories = [npm::PROGRAM_DIRECTORY, pypi::PROGRAM_DIRECTORY];
        directories
            .map(|path| self.get_files_directory().join(path))
            .into_iter()
            .filter(|path| path.is_dir())
    }

    /// Returns `true` if the packages were installed. Reads no installed file.
    pub fn exists(&self) -> bool {
        self.read_record().is_ok()
    }

    /// Returns `true` if the packages are installed and unchanged. Added files are ignored.
    pub fn is_intact(&self) -> bool {
        self.exists() && list_changed_files(&self.directory).is_some_and(|paths| paths.is_empty())
    }

    /// Restarts the retention period after which garbage collection deletes an unused installation.
    pub fn mark_used(&self) {
        // The cache may be read-only.
        let _ = File::open(&self.directory).and_then(|entry| entry.set_modified(SystemTime::now()));
    }

    /// Installs `tree`, unless it is intact. `package` provides the programs.
    pub fn install_tree(
        &self,
        tree: &DependencyTree,
        package: Option<&ServerPackage>,
        is_offline: bool,
    ) -> Result<()> {
        let _lock = self.lock_exclusive()?;
        if self.is_intact() {
            return Ok(());
        }
        let root = self.get_files_directory();
        durable::remove_file(&self.directory.join(RECORD_FILE))?;
        durable::remove_dir_all(&root)?;
        let programs = match package {
            Some(package) if package.ecosystem == Ecosystem::Pypi => {
                pypi::install_tree(tree, package.get_name(), is_offline, &root)
            }
            _ => npm::install_tree(tree, package.map(ServerPackage::get_name), is_offline, &root),
        };
        let programs = programs.map_err(|error| describe_failure("install", error))?;
        self.write_record(&Record { programs, has_pending_scripts: self.has_scripts })
    }

    /// Calls `run_scripts` with the files' directory, unless the pin's install scripts have run.
    pub fn finish_scripts(&self, run_scripts: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        if !self.has_scripts {
            return Ok(());
        }
        let _lock = self.lock_exclusive()?;
        let record = self.read_record()?;
        if !record.has_pending_scripts {
            return Ok(());
        }
        // If a script fails, the next attempt starts from a new installation.
        durable::remove_file(&self.directory.join(RECORD_FILE))?;
        run_scripts(&self.get_files_directory())?;
        self.write_record(&Record { has_pending_scripts: false, ..record })
    }

    /// Returns the absolute paths that start the program of `package`.
    pub fn find_program(&self, package: &ServerPackage) -> Result<Vec<PathBuf>> {
        let programs = self.read_record()?.programs;
        let short_name =
            pypi::normalize_name(package.get_name().rsplit('/').next().unwrap_or_default());
        let is_default = |name: &String| {
            programs.len() == 1 || name.is_empty() || pypi::normalize_name(name) == short_name
        };
        let selected_program = programs.iter().find(|(name, _)| match &package.bin {
            Some(bin) => bin == *name,
            None => is_default(name),
        });
        if let Some((_, paths)) = selected_program {
            let root = self.get_files_directory();
            return Ok(paths.iter().map(|path| root.join(path)).collect());
        }
        let (name, choices) =
            (package.get_name(), join_quoted(programs.keys().filter(|name| !name.is_empty())));
        let problem = match &package.bin {
            _ if programs.is_empty() => Diagnostic::error(format!("`{name}` has no program"))
                .hint("name the package that has the server, not a library"),
            Some(bin) => Diagnostic::error(format!("`{name}` has no program `{bin}`"))
                .hint(format!("set `bin` to one of {choices}")),
            None => Diagnostic::error(format!("`{name}` has several programs"))
                .hint(format!("set `bin` to one of {choices}")),
        };
        Err(problem.into())
    }

    /// Waits until no other process is changing the installation, and creates its directory.
    pub fn lock_exclusive(&self) -> Result<File> {
        let lock_directory = || -> io::Result<File> {
            self.cache.lock_shared()?;
            fs::create_dir_all(&self.directory)?;
            let directory = File::open(&self.directory)?;
            directory.lock().map(|()| directory)
        };
        lock_directory().path_context("lock", &self.directory)
    }

    fn read_record(&self) -> Result<Record> {
        read_json(&self.directory.join(RECORD_FILE)).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "its packages are not installed")
                .hint("run `providerctl apply`")
        })
    }

    fn write_record(&self, record: &Record) -> Result<()> {
        let root = self.get_files_directory();
        let listing = list_files(&root).path_context("list", &root)?;
        let files = [
            (LISTING_FILE, serde_json::to_vec(&listing)),
            (RECORD_FILE, serde_json::to_vec(record)),
        ];
        files.into_iter().try_for_each(|(name, bytes)| {
            let path = self.directory.join(name);
            durable::replace_unsynced(&path, &bytes.path_context("write", &path)?)
        })
    }
}

/// Reads the listing of the installation in `directory`.
pub(super) fn read_listing(directory: &Path) -> Option<Vec<InstalledFile>> {
    read_json(&directory.join(LISTING_FILE))
}

/// Lists the installed files in `directory` that are missing or changed, by their relative paths.
pub(super) fn list_changed_files(directory: &Path) -> Option<Vec<PathBuf>> {
    let root = directory.join(FILES_DIRECTORY);
    let root_directory = Dir::open(&root).ok()?;
    let is_unchanged = |(path, content): &InstalledFile| {
        root_directory.stat(path).is_ok_and(|stat| {
            content.is_none_or(|(len, modified, digest)| {
                stat.len == len
                    && (stat.modified == modified.into()
                        || hash_file(&root.join(path)).is_ok_and(|actual| actual == digest))
            })
        })
    };
    let listing = read_listing(directory)?;
    Some(
        listing
            .par_iter()
            .filter(|file| !is_unchanged(file))
            .map(|(path, _)| path.into())
            .collect(),
    )
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Lists the files under `root`, except for bytecode, which Python rewrites, and dangling symlinks.
fn list_files(root: &Path) -> io::Result<Vec<InstalledFile>> {
    let mut files = Vec::new();
    for entry in
        WalkDir::new(root).into_iter().filter_entry(|entry| entry.file_name() != BYTECODE_DIRECTORY)
    {
        let entry = entry?;
        let Some(path) = entry.path().strip_prefix(root).ok().and_then(Path::to_str) else {
            continue;
        };
        if entry.file_type().is_file() {
            let metadata = entry.metadata()?;
            let content = (metadata.len(), metadata.modified()?, hash_file(entry.path())?);
            files.push((path.to_owned(), Some(content)));
        } else if entry.path_is_symlink() && entry.path().exists() {
            files.push((path.to_owned(), None));
        }
    }
    Ok(files)
}

fn hash_file(path: &Path) -> io::Result<Digest> {
    Ok(Digest::from_reader(File::open(path)?)?.0)
}
