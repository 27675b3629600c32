//! Reads the files of a source, confined to its root and recording every access.

mod fingerprint;
pub(crate) mod git_index;
pub(crate) mod gitignore;
pub(crate) mod lfs;
pub(crate) mod limits;
mod line_endings;
mod overlay;
mod package_path;
pub(crate) mod sparse;
mod submodules;
mod usage;
mod walk;
pub(crate) mod work_tree;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use diagnostics::{Code, Diagnostic, lock};
use protocol::Digest;
use providerctl_fs::{Dir, FileType};

pub use self::git_index::GitIndexes;
pub(crate) use self::{
    fingerprint::StatFingerprint,
    overlay::Overlays,
    package_path::{
        MANIFEST_DIRS, SIGNATURE_FILE, find_source_root, open_local_package, split_file,
    },
    walk::{DirEntry, FileEntry, WalkMode},
};
use self::{
    fingerprint::StatRecorder,
    gitignore::IgnoreRules,
    limits::{MAX_FILE_LEN, MAX_PARSED_LEN, Quota},
    sparse::{Resolved, SparseTree},
};
use crate::{
    Stat,
    syntax::{self, Document, Markdown, YamlMode},
};

/// File digests, keyed by the file's `stat` at the time of hashing.
pub(crate) type Hashes = HashMap<Stat, Digest>;

/// The origin of a source's files, which determines if git's rules apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A user directory, read as git would commit it.
    Local,
    /// A copy in the cache.
    Fetched,
    /// Any directory, read without git's rules.
    Unfiltered,
}

/// One source on disk.
struct Tree {
    /// The canonical path.
    root: PathBuf,
    dir: Dir,
    /// Present for a git source, whose files are fetched on demand.
    sparse: Option<Arc<SparseTree>>,
    /// Relative paths that are treated as absent.
    ignored: Vec<String>,
    origin: Origin,
    /// Present for [`Origin::Local`].
    ignore_rules: Option<IgnoreRules>,
    /// The submodules in `.gitmodules` that have no files.
    submodules: BTreeSet<String>,
    /// The files that a signature covers with CRLF, and that are therefore not converted.
    signed_crlf_files: Mutex<HashSet<PathBuf>>,
    quota: Quota,
    /// The files that were parsed, and the directories that were read whole.
    used_paths: Mutex<BTreeSet<String>>,
    /// Digests from the previous load.
    cached_hashes: Hashes,
    current_hashes: Mutex<Hashes>,
    /// The files that are read with LF in place of CRLF. Git is queried on first use.
    converted_files: OnceLock<HashSet<String>>,
    /// The patched files, if there are any.
    overlay: OnceLock<overlay::Overlay>,
}

/// A directory of a source. Paths are relative to it, and may ascend up to the source's root.
#[derive(Clone)]
pub(crate) struct SourceDir {
    tree: Arc<Tree>,
    /// The directory's path in the tree; empty for the root.
    base: String,
    recorder: Arc<Mutex<StatRecorder>>,
}

impl SourceDir {
    /// Opens the source at `root`.
    pub(crate) fn open(root: &Path, origin: Origin) -> Result<Self, Diagnostic> {
        Self::open_with_options(root, origin, &[], Hashes::new(), None)
    }

    /// Opens the source at `root` without `ignored_paths`.
    pub(crate) fn open_with_options(
        root: &Path,
        origin: Origin,
        ignored_paths: &[PathBuf],
        cached_hashes: Hashes,
        sparse: Option<Arc<SparseTree>>,
    ) -> Result<Self, Diagnostic> {
        let original_root = root;
        let root = fs::canonicalize(original_root)
            .map_err(|error| create_read_error(original_root, &error))?;
        let dir = Dir::open(&root).map_err(|error| create_read_error(original_root, &error))?;
        let ignored = ignored_paths
            .iter()
            .filter_map(|path| {
                path.strip_prefix(&root).or(path.strip_prefix(original_root)).ok()?.to_str()
            })
            .filter(|path| !path.is_empty())
            .map(str::to_owned)
            .collect();
        let is_local = origin == Origin::Local;
        let tree = Tree {
            origin,
            ignore_rules: is_local.then(|| IgnoreRules::new(&root)),
            submodules: match sparse {
                Some(_) => BTreeSet::new(),
                None => submodules::find_unpopulated_submodules(&root),
            },
            converted_files: if is_local { OnceLock::new() } else { HashSet::new().into() },
            root,
            dir,
            sparse,
            ignored,
            cached_hashes,
            signed_crlf_files: Mutex::default(),
            quota: Quota::default(),
            used_paths: Mutex::default(),
            current_hashes: Mutex::default(),
            overlay: OnceLock::new(),
        };
        let files = Self { tree: Arc::new(tree), base: String::new(), recorder: Arc::default() };
        files.include_package("");
        Ok(files)
    }

    /// Returns a handle to the directory `dir`, which need not exist.
    pub(crate) fn open_subdir(&self, dir: &str) -> Result<Self, Diagnostic> {
        Ok(Self { base: self.normalize(dir)?, ..self.clone() })
    }

    /// Returns the same directory with an empty, separate recorder.
    pub(crate) fn with_new_recorder(self) -> Self {
        Self { recorder: Arc::default(), ..self }
    }

    /// Merges the records of `other`, which came from [`SourceDir::with_new_recorder`].
    pub(crate) fn merge_recorder(&self, other: &Self) {
        let other_recorder = std::mem::take(&mut *lock(&other.recorder));
        lock(&self.recorder).merge(other_recorder);
    }

    /// Returns `true` if `other` is a directory of the same source.
    pub(crate) fn is_same_source(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.tree, &other.tree)
    }

    /// Returns the canonical path of the source.
    pub(crate) fn root(&self) -> &Path {
        &self.tree.root
    }

    /// Returns the path of this directory relative to the source.
    pub(crate) fn base(&self) -> &str {
        &self.base
    }

    /// Returns the number of directory levels between the source and this directory.
    pub(crate) fn get_depth(&self) -> usize {
        self.base.split_terminator('/').count()
    }

    /// Returns the name of this directory.
    pub(crate) fn name(&self) -> &str {
        let path = if self.base.is_empty() { self.root() } else { Path::new(&self.base) };
        path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// Returns the absolute form of `path`, for messages.
    pub(crate) fn get_absolute_path(&self, path: &str) -> PathBuf {
        let parts = [self.root(), self.base.as_ref(), path.as_ref()];
        parts.iter().collect::<PathBuf>().components().collect()
    }

    /// Creates an error about `path`.
    pub(crate) fn error(&self, path: &str, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).in_file(self.get_absolute_path(path))
    }

    /// Returns `true` if `path` exists and does not resolve to a directory.
    pub(crate) fn is_file(&self, path: &str) -> bool {
        self.stat_relative_path(path).is_some_and(|stat| stat.file_type() != FileType::Directory)
    }

    /// Returns `true` if `path` resolves to a directory.
    pub(crate) fn is_dir(&self, path: &str) -> bool {
        self.stat_relative_path(path).is_some_and(|stat| stat.file_type() == FileType::Directory)
    }

    /// Returns `true` if `name` is a file in this directory. Records no `stat`, so the caller must
    /// read the directory next.
    pub(crate) fn has_file(&self, name: &str) -> bool {
        let path = join(&self.base, name);
        let stat = match &self.tree.sparse {
            Some(sparse) => sparse.stat_path(&path),
            None => fingerprint::stat_path(&self.tree.dir, &path),
        };
        self.overlay_stat(&path, stat).is_some_and(|stat| stat.file_type() != FileType::Directory)
    }

    /// Reads a file that is small enough to parse.
    pub(crate) fn read_bytes(&self, path: &str) -> Result<Vec<u8>, Diagnostic> {
        self.read_file(path, MAX_PARSED_LEN)
    }

    /// Reads a file that may be as large as any file of a component.
    pub(crate) fn read_large_file(&self, path: &str) -> Result<Vec<u8>, Diagnostic> {
        self.read_file(path, MAX_FILE_LEN)
    }

    fn read_file(&self, path: &str, max_len: u64) -> Result<Vec<u8>, Diagnostic> {
        let tree_path = self.normalize(path)?;
        self.mark_used(path);
        let stat = self
            .stat_unless_ignored(&tree_path)
            .ok_or_else(|| self.error(path, "there is no such file"))?;
        if let Some(blob) = self.find_replacement(&tree_path).flatten() {
            self.tree.check_file(&tree_path, &stat, max_len)?;
            return blob
                .read()
                .map_err(|error| create_read_error(&self.get_absolute_path(path), &error));
        }
        let real_path = self.resolve(&tree_path)?;
        self.tree.check_file(&tree_path, &stat, max_len)?;
        let bytes = self
            .tree
            .read(&real_path, stat.len)
            .map_err(|error| create_read_error(&self.get_absolute_path(path), &error))?;
        lfs::reject_pointer(&bytes).map_err(|error| error.in_file(self.get_absolute_path(path)))?;
        Ok(bytes)
    }

    /// Reads a text file, removing any byte order mark and normalizing line endings to LF.
    pub(crate) fn read_text(&self, path: &str) -> Result<String, Diagnostic> {
        let bytes = self.read_bytes(path)?;
        let text =
            syntax::decode(&bytes).map_err(|error| error.in_file(self.get_absolute_path(path)))?;
        Ok(syntax::normalize_newlines(&text))
    }

    /// Reads and parses a JSON file.
    pub(crate) fn read_json(&self, path: &str) -> Result<Document, Diagnostic> {
        Document::parse_json(self.get_absolute_path(path), &self.read_text(path)?)
    }

    /// Reads and parses a Markdown file and its front matter.
    pub(crate) fn read_markdown(&self, path: &str, mode: YamlMode) -> Result<Markdown, Diagnostic> {
        Markdown::parse(self.get_absolute_path(path), self.read_text(path)?, mode)
    }

    /// Returns the fingerprint of every accessed path.
    pub(crate) fn build_fingerprint(&self) -> StatFingerprint {
        lock(&self.recorder).build_fingerprint()
    }

    /// Returns the digests that [`SourceDir::hash_dir`] computed or reused, for the next load.
    pub(crate) fn clone_hashes(&self) -> Hashes {
        lock(&self.tree.current_hashes).clone()
    }

    fn stat_relative_path(&self, path: &str) -> Option<Stat> {
        self.stat_unless_ignored(&self.normalize(path).ok()?)
    }

    /// Returns the `stat` of `tree_path`, unless the path is absent or ignored.
    fn stat_unless_ignored(&self, tree_path: &str) -> Option<Stat> {
        self.overlay_stat(tree_path, self.stat_without_overlay(tree_path))
    }

    /// Returns the `stat` like [`SourceDir::stat_unless_ignored`], without the overlay.
    fn stat_without_overlay(&self, tree_path: &str) -> Option<Stat> {
        let is_dir = |stat: &Stat| stat.file_type() == FileType::Directory;
        self.record_stat(tree_path).filter(|stat| !self.is_git_ignored(tree_path, is_dir(stat)))
    }

    /// Returns and records the `stat` of `tree_path`, without applying git's rules.
    fn record_stat(&self, tree_path: &str) -> Option<Stat> {
        if self.tree.ignores(tree_path) {
            return None;
        }
        let stat = fingerprint::stat_path(&self.tree.dir, tree_path);
        lock(&self.recorder).record_stat(tree_path, stat);
        if let Some(sparse) = &self.tree.sparse {
            if let Resolved::Inside(real_path) = sparse.resolve_path(tree_path)
                && real_path != tree_path
            {
                // No symlink is on disk, so the fingerprint needs the target itself.
                let target = self.root().join(real_path).display().to_string();
                lock(&self.recorder)
                    .record_stat(&target, fingerprint::stat_path(&self.tree.dir, &target));
            }
            return sparse.stat_path(tree_path);
        }
        if stat.is_none() && self.tree.is_virtual_directory(tree_path) {
            return fingerprint::stat_path(&self.tree.dir, "");
        }
        stat
    }

    /// Resolves the symlinks in `tree_path`. Fails if git ignores the target.
    fn resolve(&self, tree_path: &str) -> Result<String, Diagnostic> {
        let real_path = self.tree.resolve(tree_path)?;
        self.check_link_target(tree_path, &real_path)?;
        Ok(real_path)
    }

    /// Returns `path` relative to the root of the tree, without `.` and `..`.
    fn normalize(&self, path: &str) -> Result<String, Diagnostic> {
        let create_escape_error = || {
            let message = format!("the path `{path}` resolves outside the source");
            self.error("", message).with_code(Code::PathEscape).hint(SUBDIR_HINT)
        };
        if path.starts_with('/') || path.contains('\0') {
            return Err(create_escape_error());
        }
        normalize_path(&self.base, path).ok_or_else(create_escape_error)
    }
}

/// Resolves `path` against `dir`. Returns `None` if the result is above the root of `dir`.
pub(crate) fn normalize_path(dir: &str, path: &str) -> Option<String> {
    let mut segments = Vec::new();
    for segment in dir.split('/').chain(path.split('/')) {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop()?,
            _ => segments.push(segment),
        }
    }
    Some(segments.join("/"))
}

const SUBDIR_HINT: &str = "if it belongs to the package, make the directory that contains both the source, and name the package with `subdir`";

impl Tree {
    fn ignores(&self, path: &str) -> bool {
        path.split('/').any(|segment| segment == ".git")
            || self
                .ignored
                .iter()
                .filter_map(|ignored| path.strip_prefix(ignored))
                .any(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Resolves the symlinks in `path`, and returns the result relative to the root.
    fn resolve(&self, path: &str) -> Result<String, Diagnostic> {
        let is_link = |end: usize| {
            self.dir.lstat(&path[..end]).is_ok_and(|stat| stat.file_type() == FileType::Symlink)
        };
        let mut end_offsets = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
        if self.sparse.is_some() || end_offsets.any(is_link) {
            self.follow_link(path)
        } else {
            Ok(path.to_owned())
        }
    }

    fn follow_link(&self, path: &str) -> Result<String, Diagnostic> {
        let link = self.root.join(path);
        let real_path = match self.sparse.as_ref().map(|sparse| sparse.resolve_path(path)) {
            None => fs::canonicalize(&link),
            Some(Resolved::Inside(real_path)) => Ok(self.root.join(real_path)),
            // A path that exits the source and re-enters it depends on the cache's layout.
            Some(Resolved::Outside(target)) => fs::metadata(&target).map(|_| target),
            Some(Resolved::NotFound) => Err(io::ErrorKind::NotFound.into()),
        };
        let real_path = real_path.map_err(|error| {
            Diagnostic::error(format!("cannot resolve the link: {error}")).in_file(&link)
        })?;
        match real_path.strip_prefix(&self.root).ok().and_then(Path::to_str) {
            Some(relative_path)
                if !relative_path.split('/').any(|segment| matches!(segment, ".git" | "..")) =>
            {
                Ok(relative_path.to_owned())
            }
            _ => {
                let message =
                    format!("a symlink resolves outside the source, to `{}`", real_path.display());
                Err(Diagnostic::error(message)
                    .with_code(Code::PathEscape)
                    .in_file(link)
                    .hint(SUBDIR_HINT))
            }
        }
    }

    fn check_file(&self, path: &str, stat: &Stat, limit: u64) -> Result<(), Diagnostic> {
        if stat.file_type() != FileType::RegularFile {
            return Err(self.error(path, "this is not a regular file"));
        }
        limits::check_len(stat.len, limit)
            .map_err(|cause| self.error(path, cause).with_code(Code::LimitExceeded))
    }

    /// Opens the resolved path `real_path`. A symlink or FIFO created at it after resolution has no
    /// effect.
    fn open(&self, real_path: &str, len: u64) -> io::Result<File> {
        if let Some(sparse) = &self.sparse {
            sparse.use_file(real_path, len)?;
        }
        self.dir.open_file(replace_empty_with_dot(real_path))
    }

    fn read(&self, real_path: &str, len: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len as usize];
        self.open(real_path, len)?.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn error(&self, path: &str, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).in_file(self.root.join(path))
    }
}

/// Joins `dir`, which may be empty, and `name`.
pub(crate) fn join(dir: &str, name: &str) -> String {
    if dir.is_empty() { name.to_owned() } else { [dir, name].join("/") }
}

/// Returns `path` relative to `dir`, if it is that directory or below it.
pub(crate) fn strip_dir<'a>(path: &'a str, dir: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(dir)?;
    if dir.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// Creates the diagnostic for an I/O `error` from reading `path`.
pub(crate) fn create_read_error(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot read it: {error}")).in_file(path)
}

fn replace_empty_with_dot(path: &str) -> &str {
    if path.is_empty() { "." } else { path }
}
