//! Writes the files of an archive into a new directory, and rejects paths outside it.

use std::{
    cell::Cell,
    fs,
    io::{self, BufRead, Read, Seek},
    path::{Component, Path, PathBuf},
};

use diagnostics::Diagnostic;
use flate2::bufread::GzDecoder;
use providerctl_fs::{create_new_file, create_symlink};
use tar::EntryType;
use zip::ZipArchive;

use super::FetchError;
use crate::tree::{limits::Quota, sparse::MAX_LINK_LEN};

/// Maximum path depth, which allows for a package nested deep in its repository.
const MAX_DEPTH: usize = 128;

/// Maximum bytes between two files of a tarball. Extended headers are read into memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

pub(super) struct Unpacker<'a> {
    root: &'a Path,
    quota: &'a Quota,
    /// Symlinks, which are created last so that nothing is written through one.
    links: Vec<(PathBuf, PathBuf)>,
}

impl<'a> Unpacker<'a> {
    pub(super) fn new(root: &'a Path, quota: &'a Quota) -> io::Result<Self> {
        fs::create_dir(root)?;
        Ok(Self { root, quota, links: Vec::new() })
    }

    /// Unpacks a plain or gzipped `tarball`, without the first `strip_count` segments of each path.
    pub(super) fn unpack_tarball(
        &mut self,
        mut tarball: impl BufRead,
        strip_count: usize,
    ) -> Result<(), FetchError> {
        let remaining_bytes = Cell::new(MAX_HEADER_BYTES);
        let inner: &mut dyn Read = match tarball.fill_buf()?.starts_with(GZIP_MAGIC) {
            true => &mut GzDecoder::new(tarball),
            false => &mut tarball,
        };
        let mut archive =
            tar::Archive::new(LimitedReader { inner, remaining_bytes: &remaining_bytes });
        for entry in archive.entries()? {
            let entry = entry?;
            let (full_path, header) = (entry.path()?.into_owned(), entry.header());
            self.check_entry(&full_path, entry.size())?;
            remaining_bytes.set(entry.size() + MAX_HEADER_BYTES);
            let stripped_path =
                full_path.components().skip_while(|part| part.as_os_str() == ".").skip(strip_count);
            let path: PathBuf = stripped_path.collect();
            match header.entry_type() {
                EntryType::Directory | EntryType::XGlobalHeader => {}
                _ if path.as_os_str().is_empty() => {}
                EntryType::Regular => self.write_file(&path, header.mode()? & 0o100 != 0, entry)?,
                EntryType::Symlink if entry.size() <= MAX_LINK_LEN => {
                    let target = entry.link_name()?.unwrap_or_default();
                    self.add_link(&path, &target)?;
                }
                _ => {
                    return Err(create_rejection_error(format!(
                        "`{}` is not a file, a directory or a symbolic link",
                        path.display()
                    )));
                }
            }
            remaining_bytes.set(MAX_HEADER_BYTES);
        }
        Ok(())
    }

    /// Unpacks a ZIP archive.
    pub(super) fn unpack_zip(&mut self, zip: impl Read + Seek) -> Result<(), FetchError> {
        let mut archive = ZipArchive::new(zip).map_err(io::Error::from)?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index).map_err(io::Error::from)?;
            // Some Windows programs write backslashes, although the format forbids them.
            let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
            let (path, len) = (Path::new(&name), entry.size());
            self.check_entry(path, len)?;
            if entry.is_symlink() {
                let target = io::read_to_string(entry.take(MAX_LINK_LEN))?;
                self.add_link(path, target.as_ref())?;
            } else if !name.ends_with('/') {
                let is_executable = entry.unix_mode().is_some_and(|mode| mode & 0o100 != 0);
                self.write_file(path, is_executable, entry.take(len))?;
            }
        }
        Ok(())
    }

    /// Checks the `path` and `len` of an entry before it is written.
    pub(super) fn check_entry(&self, path: &Path, len: u64) -> Result<(), FetchError> {
        check_path(path)?;
        self.quota.consume(len).map_err(create_rejection_error)
    }

    /// Writes a checked file. Fails if `path` already exists.
    pub(super) fn write_file(
        &self,
        path: &Path,
        executable: bool,
        mut content: impl Read,
    ) -> io::Result<()> {
        let mode = if executable { 0o755 } else { 0o644 };
        let mut file = create_new_file(&self.prepare_path(path)?, mode)?;
        io::copy(&mut content, &mut file).map(drop)
    }

    /// Queues a checked symlink. `target` is validated when a component uses the link.
    fn add_link(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        self.links.push((self.prepare_path(path)?, target.to_owned()));
        Ok(())
    }

    pub(super) fn finish(self) -> io::Result<()> {
        self.links.iter().try_for_each(|(path, target)| create_symlink(target, path))
    }

    fn prepare_path(&self, path: &Path) -> io::Result<PathBuf> {
        fs::create_dir_all(self.root.join(path.parent().unwrap_or(Path::new(""))))?;
        Ok(self.root.join(path))
    }
}

/// A reader that fails once `remaining_bytes` is exhausted.
struct LimitedReader<'a, R> {
    inner: R,
    remaining_bytes: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.inner.read(buffer)?;
        let remaining_bytes = self.remaining_bytes.get().checked_sub(len as u64);
        self.remaining_bytes.set(
            remaining_bytes
                .ok_or_else(|| io::Error::other("a header is over the limit of 1 MiB"))?,
        );
        Ok(len)
    }
}

/// Rejects a `path` that resolves outside its source or exceeds [`MAX_DEPTH`].
pub(super) fn check_path(path: &Path) -> Result<(), FetchError> {
    let is_normal = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if !path.components().all(is_normal) {
        return Err(create_rejection_error(format!(
            "the path `{}` resolves outside the source",
            path.display()
        )));
    }
    if path.components().count() > MAX_DEPTH {
        return Err(create_rejection_error(format!(
            "the directory depth is over the limit of {MAX_DEPTH}"
        )));
    }
    Ok(())
}

pub(super) fn create_rejection_error(cause: String) -> FetchError {
    FetchError::Rejected(Diagnostic::error(cause))
}
