//! Reads the actual state of a target, following only symlinks that the policy allows.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock, PoisonError, RwLock},
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use entry::Document;
use foldhash::{HashMap, HashSet};
use package::Stat;
use protocol::{
    Digest, RelPath,
    delta::{FileState, Redirect, Slot, Syntax},
};
use providerctl_fs::{Dir, FileType, durable, resolve_path};
use workspace::create_parse_error;

use super::{case_folding::find_equivalent_paths, symlink_policy::SymlinkPolicy};

const MERGE_CONFLICT_HINT: &str = "it has merge conflict markers: keep one side and your own entries, and `apply` restores the rest";

/// A path with its symlinks resolved, and the stat of the result.
#[derive(Debug, Clone)]
pub(crate) struct ResolvedPath {
    pub real: PathBuf,
    /// The last symlink that was followed.
    pub link: Option<Arc<Redirect>>,
    pub stat: Option<Stat>,
    /// An ancestor that exists but is not a directory.
    pub blocking_file: Option<RelPath>,
}

/// The current content of a shared file.
pub(crate) struct SharedDocument {
    pub resolved: ResolvedPath,
    pub document: Document,
}

impl SharedDocument {
    pub(crate) fn compute_digest(&self, slot: &Slot) -> Result<Option<Digest>> {
        self.document
            .get_digest(slot)
            .map_err(|cause| create_parse_error(&self.resolved.real, &cause))
    }
}

/// A reader of one target directory, valid for one plan because it caches directory lookups.
pub(crate) struct TargetReader {
    dir: PathBuf,
    external_paths: Vec<(RelPath, PathBuf)>,
    symlink_policy: Arc<SymlinkPolicy>,
    handle: OnceLock<Option<Dir>>,
    dir_cache: RwLock<HashMap<RelPath, Arc<ResolvedPath>>>,
    /// The paths that resolve as missing; see [`mask_equivalent_paths`](Self::mask_equivalent_paths).
    masked_paths: OnceLock<HashSet<RelPath>>,
}

impl TargetReader {
    pub(crate) fn new(
        dir: PathBuf,
        external_paths: Vec<(RelPath, PathBuf)>,
        symlink_policy: Arc<SymlinkPolicy>,
    ) -> Self {
        Self {
            dir,
            external_paths,
            symlink_policy,
            handle: OnceLock::new(),
            dir_cache: RwLock::default(),
            masked_paths: OnceLock::new(),
        }
    }

    /// Makes each of `added` resolve as missing if it differs from a file in `removed` only by case
    /// or normalization. A rename by letter case is then a deletion and a creation on every file
    /// system. Only the first call with a `removed` path has an effect.
    pub(crate) fn mask_equivalent_paths(
        &self,
        removed: &[RelPath],
        added: impl Iterator<Item = RelPath>,
    ) {
        if removed.is_empty() {
            return;
        }
        let get_inode = |path: &RelPath| self.stat(path, None).map(|stat| stat.inode);
        self.masked_paths.get_or_init(|| {
            find_equivalent_paths(removed, added, |old, new| get_inode(old) == get_inode(new))
        });
    }

    /// Returns the path at which the harness reads `path`, if that is outside the target.
    pub(crate) fn find_external_path(&self, path: &RelPath) -> Option<&PathBuf> {
        self.external_paths
            .iter()
            .find(|(name, _)| name == path)
            .map(|(_, external_path)| external_path)
    }

    /// Returns the absolute form of `path` for messages, without resolving symlinks.
    pub(crate) fn get_display_path(&self, path: &RelPath) -> PathBuf {
        self.find_external_path(path).cloned().unwrap_or_else(|| self.dir.join(path))
    }

    /// Returns the stat of `path`, or of the file `name` in it, with one system call.
    pub(crate) fn stat(&self, path: &RelPath, name: Option<&RelPath>) -> Option<Stat> {
        if let Some(external_path) = self.find_external_path(path) {
            return Stat::read(external_path).ok();
        }
        let dir = self.handle.get_or_init(|| Dir::open(&self.dir).ok()).as_ref()?;
        match name {
            Some(name) => dir.stat(&[path.as_str(), name.as_str()].join("/")).ok(),
            None => dir.stat(path.as_str()).ok(),
        }
    }

    /// Resolves `path`, and fails if the symlink policy rejects the result.
    pub(crate) fn resolve(&self, path: &RelPath) -> Result<ResolvedPath> {
        let resolved_path = self.resolve_without_policy(path)?;
        // The policy applies to the symlinks that a project can contain.
        if let Some(link) =
            resolved_path.link.as_ref().filter(|_| self.find_external_path(path).is_none())
        {
            self.symlink_policy.check_symlink(link, &resolved_path.real)?;
        }
        Ok(resolved_path)
    }

    /// Resolves `path` without checking the symlink policy.
    pub(crate) fn resolve_without_policy(&self, path: &RelPath) -> Result<ResolvedPath> {
        if let Some(external_path) = self.find_external_path(path) {
            return follow_symlink(path, external_path);
        }
        let text = path.as_str();
        let mut parent = None;
        for (end, _) in text.match_indices('/') {
            let dir = self.resolve_dir(&text[..end])?;
            if dir.stat.is_none_or(|stat| stat.file_type() != FileType::Directory) {
                let (real, link) = (dir.real.join(&text[end + 1..]), dir.link.clone());
                let blocking_file = dir.stat.and_then(|_| RelPath::new(&text[..end]).ok());
                return Ok(ResolvedPath { real, link, stat: None, blocking_file });
            }
            parent = Some(dir);
        }
        let real = parent.as_ref().map_or(&self.dir, |dir| &dir.real).join(path.file_name());
        let is_masked = self.masked_paths.get().is_some_and(|paths| paths.contains(path));
        match lstat(&real)?.filter(|_| !is_masked) {
            Some(stat) if stat.file_type() == FileType::Symlink => follow_symlink(path, &real),
            stat => {
                let link = parent.and_then(|dir| dir.link.clone());
                Ok(ResolvedPath { real, link, stat, blocking_file: None })
            }
        }
    }

    /// Resolves the directory `path` like [`resolve_without_policy`](Self::resolve_without_policy), and
    /// caches the result.
    pub(crate) fn resolve_dir(&self, path: &str) -> Result<Arc<ResolvedPath>> {
        if let Some(cached) =
            self.dir_cache.read().unwrap_or_else(PoisonError::into_inner).get(path)
        {
            return Ok(cached.clone());
        }
        let path = RelPath::new(path).map_err(|cause| Error::new_invalid(cause.to_string()))?;
        let resolved_path = Arc::new(self.resolve_without_policy(&path)?);
        self.dir_cache
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(path, resolved_path.clone());
        Ok(resolved_path)
    }

    /// Reads and parses a shared file. A missing file is empty; a malformed file is an error.
    pub(crate) fn read_shared_file(
        &self,
        path: &RelPath,
        syntax: Syntax,
    ) -> Result<SharedDocument> {
        let resolved = self.resolve(path)?;
        let is_irregular = |stat: Stat| stat.file_type() != FileType::RegularFile;
        if resolved.stat.is_some_and(is_irregular) || resolved.blocking_file.is_some() {
            let message = format!("`{}` is not a regular file", resolved.real.display());
            return Err(Error::new(ErrorKind::Conflict, message).hint("move or delete that path"));
        }
        entry::check_file_size(syntax, resolved.stat.map_or(0, |stat| stat.len))
            .map_err(|cause| create_parse_error(&resolved.real, &cause))?;
        let bytes =
            if resolved.stat.is_some() { durable::read_file(&resolved.real)? } else { None };
        let document = Document::parse(syntax, bytes.as_deref()).map_err(|cause| {
            let error = create_parse_error(&resolved.real, &cause);
            let mut lines = bytes.iter().flat_map(|bytes| bytes.split(|byte| *byte == b'\n'));
            match lines.any(|line| line.starts_with(b"<<<<<<< ")) {
                true => error.hint(MERGE_CONFLICT_HINT),
                false => error,
            }
        })?;
        Ok(SharedDocument { resolved, document })
    }
}

impl ResolvedPath {
    /// Reads the digest and executable bit, or returns `None` if this is not a regular file.
    pub(crate) fn read_state(&self) -> Result<Option<FileState>> {
        read_file_state(&self.real, self.stat)
    }
}

/// Reads the state of `path`, or returns `None` if `stat` is not that of a regular file.
pub(crate) fn read_file_state(path: &Path, stat: Option<Stat>) -> Result<Option<FileState>> {
    let Some(stat) = stat.filter(|stat| stat.file_type() == FileType::RegularFile) else {
        return Ok(None);
    };
    let (digest, _) = File::open(path).and_then(Digest::from_reader).path_context("read", path)?;
    Ok(Some(FileState { digest, executable: stat.is_executable() }))
}

fn follow_symlink(path: &RelPath, link: &Path) -> Result<ResolvedPath> {
    let real = resolve_path(link).path_context("follow", link)?;
    let link = Some(Arc::new(Redirect { path: path.clone(), real: real.clone() }));
    Ok(ResolvedPath { stat: lstat(&real)?, real, link, blocking_file: None })
}

fn lstat(path: &Path) -> Result<Option<Stat>> {
    durable::ignore_not_found(Stat::read_nofollow(path)).path_context("inspect", path)
}
