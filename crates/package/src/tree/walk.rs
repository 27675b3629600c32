//! Lists, walks and hashes the directories of a source.

use std::{io::Read, iter, mem, sync::Mutex};

use diagnostics::{Code, Diagnostic, lock};
use protocol::{Digest, RelPath, delta::FileState};
use providerctl_fs::FileType;
use rayon::prelude::*;

use super::{
    SourceDir, Tree, create_read_error,
    gitignore::GITIGNORE,
    join, lfs,
    limits::{MAX_DEPTH, MAX_FILE_LEN, MAX_PARSED_LEN},
    line_endings::list_converted_files,
    overlay::stat_blob,
    replace_empty_with_dot, strip_dir,
};
use crate::{Blob, BlobSource, FileList, Stat, model::convert_to_lf};

/// Minimum number of files per parallel task.
const BATCH_SIZE: usize = 16;

/// The treatment of LFS pointers and unpopulated submodules during a walk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WalkMode {
    /// A pointer or a submodule is an error, because the files are to be installed.
    Complete,
    /// A pointer is a file, and a submodule is an empty directory.
    AsStored,
}

/// A directory entry.
pub(crate) struct DirEntry {
    pub(crate) name: String,
    /// `true` for a directory or a symlink to one.
    pub(crate) is_dir: bool,
}

/// A file found by a recursive walk.
pub(crate) struct FileEntry {
    /// Path relative to the walked directory.
    pub(crate) path: RelPath,
    pub(crate) stat: Stat,
    /// Path relative to the tree, with symlinks resolved.
    real_path: String,
    /// The content, if a patch has changed the file.
    replacement: Option<Blob>,
}

impl SourceDir {
    /// Lists `dir`, sorted by name. The list is empty if `dir` is not a directory.
    pub(crate) fn list(&self, dir: &str) -> Result<Vec<DirEntry>, Diagnostic> {
        if !self.is_dir(dir) {
            return Ok(Vec::new());
        }
        let dir = self.normalize(dir)?;
        let mut names = match self.is_overlay_directory(&dir) {
            true => Vec::new(),
            false => self.read_directory(&self.resolve(&dir)?, WalkMode::Complete)?,
        };
        if self.iter_replacements(&dir).next().is_some() {
            let added_paths =
                self.iter_replacements(&dir).filter_map(|(path, _)| path.split('/').next());
            names.extend(added_paths.map(|name| (name.to_owned(), FileType::Unknown)));
            names.retain(|(name, _)| {
                !matches!(self.find_replacement(&join(&dir, name)), Some(None))
            });
            names.sort_by(|a, b| a.0.cmp(&b.0));
            names.dedup_by(|a, b| a.0 == b.0);
        }
        // Symlinks can multiply the entries, so the limit also applies to a search that hashes nothing.
        names.iter().try_for_each(|_| self.tree.consume_quota(0))?;
        let entries = names.into_iter().map(|(name, file_type)| {
            let file_type = match file_type {
                FileType::Symlink | FileType::Unknown => {
                    self.stat_unless_ignored(&join(&dir, &name)).map(|stat| stat.file_type())
                }
                other => Some(other),
            };
            DirEntry { name, is_dir: file_type == Some(FileType::Directory) }
        });
        Ok(entries.collect())
    }

    /// Lists every file under `dir`, sorted by path, without reading any.
    pub(crate) fn walk(&self, dir: &str, mode: WalkMode) -> Result<Vec<FileEntry>, Diagnostic> {
        self.walk_with_cycles(dir, mode).map(|(entries, _)| entries)
    }

    /// Returns `true` if `path` is a symlink to one of its ancestor directories.
    pub(crate) fn links_to_ancestor(&self, path: &str) -> bool {
        let resolve_path = |path: &str| self.tree.resolve(&self.normalize(path).ok()?).ok();
        let paths = resolve_path(path).zip(resolve_path(&join(path, "..")));
        paths.is_some_and(|(target, parent)| strip_dir(&parent, &target).is_some())
    }

    /// Returns the blob of the file `path`, and its bytes as [`SourceDir::hash`] does.
    pub(crate) fn hash_file(&self, path: &str) -> Result<(Blob, Option<Vec<u8>>), Diagnostic> {
        let tree_path = self.normalize(path)?;
        let stat = (self.stat_unless_ignored(&tree_path))
            .ok_or_else(|| self.error(path, "there is no such file"))?;
        let replacement = self.find_replacement(&tree_path).flatten().cloned();
        let real_path =
            if replacement.is_some() { tree_path.clone() } else { self.resolve(&tree_path)? };
        self.tree.check_file(&tree_path, &stat, MAX_FILE_LEN)?;
        self.tree.consume_quota(stat.len)?;
        let path = RelPath::new(&tree_path).map_err(|error| self.error(path, error.to_string()))?;
        self.hash(&FileEntry { path, stat, real_path, replacement })
    }

    /// Lists files like [`SourceDir::walk`]. Also returns the symlinks that are not followed because
    /// they resolve to an ancestor directory.
    pub(crate) fn walk_with_cycles(
        &self,
        dir: &str,
        mode: WalkMode,
    ) -> Result<(Vec<FileEntry>, Vec<String>), Diagnostic> {
        if !self.is_dir(dir) {
            return Err(self.error(dir, "there is no such directory"));
        }
        let start_dir = self.normalize(dir)?;
        let cyclic_links = &Mutex::default();
        let mut entries = if self.is_overlay_directory(&start_dir) {
            Vec::new()
        } else {
            let real_path = self.resolve(&start_dir)?;
            Walk {
                files: self,
                start_dir: &start_dir,
                real_path: &real_path,
                mode,
                parent: None,
                cyclic_links,
            }
            .list_files("")?
        };
        self.replace_entries(&start_dir, &mut entries);
        entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        let mut cyclic_links: Vec<String> = mem::take(&mut lock(cyclic_links));
        cyclic_links.sort();
        Ok((entries, cyclic_links))
    }

    /// Applies the overlay to `entries`, the files under `tree_dir`.
    fn replace_entries(&self, tree_dir: &str, entries: &mut Vec<FileEntry>) {
        if self.iter_replacements(tree_dir).next().is_none() {
            return;
        }
        entries.retain(|file| self.find_replacement(&join(tree_dir, file.path.as_str())).is_none());
        entries.extend(self.iter_replacements(tree_dir).filter_map(|(path, blob)| {
            Some(FileEntry {
                path: RelPath::new(path).ok()?,
                stat: stat_blob(blob?),
                real_path: join(tree_dir, path),
                replacement: blob.cloned(),
            })
        }));
    }

    /// Hashes every file under `dir`. Only files that changed since the last load are read.
    pub(crate) fn hash_dir(&self, dir: &str, mode: WalkMode) -> Result<FileList, Diagnostic> {
        self.prefetch(dir);
        let files = self.walk(dir, mode)?;
        let hash_entry = |file: &FileEntry| {
            let cached_hash = self.tree.cached_hashes.get(&file.stat).copied();
            let blob = match cached_hash
                .or_else(|| lock(&self.tree.current_hashes).get(&file.stat).copied())
            {
                Some(digest) => self.tree.build_blob(file, digest),
                None => {
                    let (blob, bytes) = self.hash_stored_file(file)?;
                    match self.reject_pointer(file, bytes.as_deref()) {
                        Ok(()) => blob,
                        Err(error) if mode == WalkMode::Complete => return Err(error),
                        // Not cached, since a cached digest skips this check.
                        Err(_) => return Ok((file.path.clone(), blob)),
                    }
                }
            };
            if matches!(blob.data, BlobSource::File(_))
                && !self.tree.is_signed_with_crlf(&file.real_path)
                && file.stat.changed.wait_for_clock_tick()
            {
                lock(&self.tree.current_hashes).insert(file.stat, blob.state.digest);
            }
            Ok((file.path.clone(), blob))
        };
        let blobs: Result<Vec<_>, _> =
            files.par_iter().with_min_len(BATCH_SIZE).map(hash_entry).collect();
        blobs.map(FileList::from)
    }

    /// Returns the blob and bytes of `file`, which must be in this directory and small enough to parse.
    pub(crate) fn hash_parsed_file(&self, file: &FileEntry) -> Result<(Blob, Vec<u8>), Diagnostic> {
        self.tree.check_file(&join(&self.base, file.path.as_str()), &file.stat, MAX_PARSED_LEN)?;
        self.hash(file).map(|(blob, bytes)| (blob, bytes.unwrap_or_default()))
    }

    /// Returns the blob of `file`, and its bytes unless it is too large to keep in memory.
    pub(crate) fn hash(&self, file: &FileEntry) -> Result<(Blob, Option<Vec<u8>>), Diagnostic> {
        let (blob, bytes) = self.hash_stored_file(file)?;
        self.reject_pointer(file, bytes.as_deref())?;
        Ok((blob, bytes))
    }

    fn reject_pointer(&self, file: &FileEntry, bytes: Option<&[u8]>) -> Result<(), Diagnostic> {
        lfs::reject_pointer(bytes.unwrap_or_default())
            .map_err(|error| error.in_file(self.root().join(&file.real_path)))
    }

    /// Lists the directory `real_path` without the entries that git ignores.
    fn read_directory(
        &self,
        real_path: &str,
        mode: WalkMode,
    ) -> Result<Vec<(String, FileType)>, Diagnostic> {
        let mut names = self.tree.list_names(real_path)?;
        if names.is_empty() && mode == WalkMode::Complete {
            self.reject_submodule(real_path)?;
        }
        names.retain(|(name, file_type)| {
            let path = join(real_path, name);
            let is_dir = *file_type == FileType::Directory
                || *file_type == FileType::Unknown && self.root().join(&path).is_dir();
            let is_ignored = self.is_git_ignored(&path, is_dir);
            if is_ignored && name == GITIGNORE {
                self.record_stat(&path);
            }
            !is_ignored
        });
        Ok(names)
    }

    /// Hashes `file` like [`SourceDir::hash`], but accepts an LFS pointer.
    fn hash_stored_file(&self, file: &FileEntry) -> Result<(Blob, Option<Vec<u8>>), Diagnostic> {
        let FileEntry { real_path, stat, replacement, .. } = file;
        if let Some(blob) = replacement {
            return Ok((blob.clone(), blob.read().ok()));
        }
        let hash_result = if stat.len <= MAX_PARSED_LEN || self.tree.is_converted(real_path) {
            self.tree.read(real_path, stat.len).map(|bytes| (Digest::of(&bytes), Some(bytes)))
        } else {
            let stream_result = self
                .tree
                .open(real_path, stat.len)
                .and_then(|input| Digest::from_reader(input.take(stat.len)));
            stream_result.map(|(digest, _)| (digest, None))
        };
        let (digest, bytes) =
            hash_result.map_err(|error| create_read_error(&self.root().join(real_path), &error))?;
        let blob = self.tree.build_blob(file, digest);
        let Some(crlf_bytes) =
            bytes.as_ref().filter(|data| has_crlf(data) && self.tree.is_converted(real_path))
        else {
            return Ok((blob, bytes));
        };
        let bytes = convert_to_lf(crlf_bytes);
        let blob = Blob {
            state: FileState { digest: Digest::of(&bytes), ..blob.state },
            len: bytes.len() as u64,
            data: BlobSource::CrlfFile(self.root().join(real_path).into()),
        };
        Ok((blob, Some(bytes).filter(|data| data.len() as u64 <= MAX_PARSED_LEN)))
    }
}

/// Returns `true` if `bytes` contain no NUL and at least one CRLF.
fn has_crlf(bytes: &[u8]) -> bool {
    bytes.contains(&b'\r') && !bytes.contains(&0) && bytes.windows(2).any(|pair| pair == b"\r\n")
}

impl Tree {
    fn is_converted(&self, real_path: &str) -> bool {
        self.converted_files.get_or_init(|| list_converted_files(&self.root)).contains(real_path)
            && !self.is_signed_with_crlf(real_path)
    }

    fn consume_quota(&self, len: u64) -> Result<(), Diagnostic> {
        self.quota
            .consume(len)
            .map_err(|cause| self.error("", cause).with_code(Code::LimitExceeded))
    }

    fn build_blob(&self, file: &FileEntry, digest: Digest) -> Blob {
        let state = FileState { digest, executable: file.stat.is_executable() };
        Blob {
            state,
            len: file.stat.len,
            data: BlobSource::File(self.root.join(&file.real_path).into()),
        }
    }

    pub(super) fn list_names(
        &self,
        real_path: &str,
    ) -> Result<Vec<(String, FileType)>, Diagnostic> {
        let mut names = match &self.sparse {
            Some(sparse) => sparse.list_directory(real_path),
            None => match self.dir.list(replace_empty_with_dot(real_path)) {
                Err(_) if self.is_virtual_directory(real_path) => Vec::new(),
                entries => (entries
                    .map_err(|error| create_read_error(&self.root.join(real_path), &error))?)
                .into_iter()
                .map(|(name, file_type)| (name.to_string_lossy().into_owned(), file_type))
                .collect(),
            },
        };
        names.retain(|(name, _)| !self.ignores(&join(real_path, name)));
        names.extend(
            self.list_virtual_directories(real_path)
                .map(|name| (name.to_owned(), FileType::Directory)),
        );
        names.sort_by(|a, b| a.0.cmp(&b.0));
        names.dedup_by(|a, b| a.0 == b.0);
        Ok(names)
    }
}

/// One directory of a recursive walk.
struct Walk<'a> {
    files: &'a SourceDir,
    /// Path of the walk's starting directory, relative to the tree.
    start_dir: &'a str,
    /// Path of this directory relative to the tree, with symlinks resolved.
    real_path: &'a str,
    mode: WalkMode,
    parent: Option<&'a Walk<'a>>,
    /// The symlinks that were not followed, relative to `start_dir`.
    cyclic_links: &'a Mutex<Vec<String>>,
}

impl Walk<'_> {
    /// Lists the files under this directory, whose path relative to `start_dir` is `dir`.
    fn list_files(&self, dir: &str) -> Result<Vec<FileEntry>, Diagnostic> {
        let tree = &self.files.tree;
        let iter_ancestors = || iter::successors(self.parent, |walk| walk.parent);
        if iter_ancestors().any(|walk| strip_dir(walk.real_path, self.real_path).is_some()) {
            lock(self.cyclic_links).push(dir.to_owned());
            return Ok(Vec::new());
        }
        if iter_ancestors().count() > MAX_DEPTH {
            let message = format!("the directory depth is over the limit of {MAX_DEPTH}");
            return Err(tree
                .error(&join(self.start_dir, dir), message)
                .with_code(Code::LimitExceeded));
        }
        let visit_entry = |(name, file_type): &(String, FileType)| {
            let real_path = match file_type {
                FileType::Symlink | FileType::Unknown => {
                    let link = join(self.real_path, name);
                    tree.follow_link(&link).and_then(|target| {
                        self.files.check_link_target(&link, &target).map(|()| target)
                    })
                }
                _ => Ok(join(self.real_path, name)),
            };
            self.visit(&join(dir, name), real_path)
        };
        let names = self.files.read_directory(self.real_path, self.mode)?;
        let entries: Vec<_> =
            names.par_iter().with_min_len(BATCH_SIZE).map(visit_entry).collect::<Result<_, _>>()?;
        Ok(entries.into_iter().flatten().collect())
    }

    fn visit(
        &self,
        path: &str,
        real_path: Result<String, Diagnostic>,
    ) -> Result<Vec<FileEntry>, Diagnostic> {
        let tree = &self.files.tree;
        let tree_path = join(self.start_dir, path);
        let (stat, real_path) = (self.files.record_stat(&tree_path), real_path?);
        let stat = stat.ok_or_else(|| {
            tree.error(&tree_path, "cannot read the file: it was deleted, or its name is not UTF-8")
        })?;
        let is_dir = stat.file_type() == FileType::Directory;
        if !is_dir {
            tree.check_file(&tree_path, &stat, MAX_FILE_LEN)?;
        }
        tree.consume_quota(if is_dir { 0 } else { stat.len })?;
        if is_dir {
            return Walk { real_path: &real_path, parent: Some(self), ..*self }.list_files(path);
        }
        let path = RelPath::new(path).map_err(|error| {
            tree.error(&tree_path, error.to_string())
                .hint("rename the file without special characters")
        })?;
        Ok(vec![FileEntry { path, stat, real_path, replacement: None }])
    }
}
