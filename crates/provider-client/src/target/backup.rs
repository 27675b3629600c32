//! Records the files that a third-party provider changes, so that its changes can be verified in
//! the working copy and rolled back in the target.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use diagnostics::{IoContext, Result};
use protocol::{Classification, Digest, RelPath, STAGING_PREFIX, classify, delta::FileState};
use providerctl_fs::{copy_metadata, durable, get_mode, set_mode};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use workspace::Stored;

use crate::process::client::Client;

/// Mode bits allowed on a path that a provider creates: neither setuid nor world-writable.
const SAFE_MODE_MASK: u32 = 0o2775;

/// A whole file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileContent {
    /// The digest and executable bit.
    pub state: FileState,
    /// The exact permission bits, if they must be preserved.
    pub mode: Option<u32>,
    /// The content.
    pub bytes: Vec<u8>,
}

/// The state of a path on disk.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PathState {
    /// The path does not exist.
    Missing,
    /// A readable regular file, with its permission bits.
    File(FileState, u32),
    /// A directory.
    Directory,
    /// A symlink at the path or in an ancestor, or a special or unreadable file.
    Other,
}

impl PathState {
    /// Reads the state of `path` without following symlinks, which the provider may have created.
    pub fn read(target: &Path, path: &RelPath) -> Result<Self> {
        if has_symlink_ancestor(target, path.as_ref()) {
            return Ok(Self::Other);
        }
        let path = target.join(path);
        let read_state = || {
            io::Result::Ok(match durable::ignore_not_found(path.symlink_metadata())? {
                None => Self::Missing,
                Some(metadata) if metadata.is_dir() => Self::Directory,
                Some(metadata) if metadata.is_file() && get_mode(&metadata) & 0o400 != 0 => {
                    let mode = get_mode(&metadata);
                    let (digest, _) = Digest::from_reader(File::open(&path)?)?;
                    Self::File(FileState { digest, executable: mode & 0o100 != 0 }, mode)
                }
                Some(_) => Self::Other,
            })
        };
        read_state().path_context("read", &path)
    }

    /// Returns `true` if this is a file with `state`, or is not a file and `state` is `None`.
    pub fn matches(self, state: Option<FileState>) -> bool {
        match self {
            Self::Missing | Self::Directory => state.is_none(),
            Self::File(actual, _) => state == Some(actual),
            Self::Other => false,
        }
    }
}

/// The state of a target before a provider ran, and the requested state.
#[derive(Debug, Serialize, Deserialize)]
pub struct TargetBackup {
    /// The files before the provider ran.
    pub before: BTreeMap<RelPath, FileContent>,
    /// The requested files, each with its exact mode if the mode must be preserved.
    pub after: BTreeMap<RelPath, (FileState, Option<u32>)>,
    /// The target and the ancestors of its files, each with its mode if it existed.
    #[serde(rename = "folders")]
    directories: BTreeMap<PathBuf, Option<u32>>,
    /// The other existing paths, as bytes because names need not be UTF-8.
    restricted_paths: BTreeSet<Vec<u8>>,
    /// `true` if the provider had state files in the target.
    pub had_state_files: bool,
}

impl Stored for TargetBackup {
    const HEADER: &str = "providerctl snapshot 1\n";
}

impl TargetBackup {
    /// Captures the target of `client`, whose writes are restricted to `before` and `after`.
    pub fn capture(
        client: &Client<'_>,
        before: BTreeMap<RelPath, FileContent>,
        after: BTreeMap<RelPath, (FileState, Option<u32>)>,
    ) -> Result<Self> {
        let paths = before.keys().chain(after.keys()).chain(&client.profile()?.native_namespaces);
        let directories: BTreeSet<_> =
            paths.flat_map(|path| Path::new(path.as_str()).ancestors().skip(1)).collect();
        let directories = directories
            .into_iter()
            .map(|directory| {
                (directory.to_owned(), read_dir_mode(client.get_directory(), directory))
            })
            .collect();
        let restricted_paths = client
            .list_restricted_paths()?
            .into_iter()
            .map(|path| path.into_os_string().into_encoded_bytes());
        let had_state_files = !client.list_state_files()?.is_empty();
        Ok(Self {
            before,
            after,
            directories,
            restricted_paths: restricted_paths.collect(),
            had_state_files,
        })
    }

    /// Restores directory modes, which a provider can change so as to deny the host access.
    pub fn restore_dir_modes(&self, target: &Path) -> Result<()> {
        for (directory, original_mode) in &self.directories {
            let Some(actual) = read_dir_mode(target, directory) else { continue };
            update_mode(
                &target.join(directory),
                actual,
                original_mode.unwrap_or((actual | 0o700) & SAFE_MODE_MASK),
            )?;
        }
        Ok(())
    }

    /// Returns every path that the provider may change.
    pub fn paths(&self) -> BTreeSet<&RelPath> {
        self.before.keys().chain(self.after.keys()).collect()
    }

    /// Returns the paths in `restricted` that did not exist before.
    pub fn find_new_paths(&self, restricted: BTreeSet<PathBuf>) -> Vec<PathBuf> {
        let is_new =
            |path: &PathBuf| !self.restricted_paths.contains(path.as_os_str().as_encoded_bytes());
        restricted.into_iter().filter(is_new).collect()
    }

    /// Returns the first path that does not have the requested state. Restores the exact modes of
    /// the other paths, because a bundle supports only two modes.
    pub fn verify(&self, target: &Path) -> Result<Option<&RelPath>> {
        let read_path_state = |path| Ok((path, PathState::read(target, path)?));
        for (path, actual_state) in
            self.paths().into_par_iter().map(read_path_state).collect::<Result<Vec<_>>>()?
        {
            let expected = self.after.get(path);
            if !actual_state.matches(expected.map(|(state, _)| *state)) {
                return Ok(Some(path));
            }
            if let (PathState::File(_, actual), Some((_, mode))) = (actual_state, expected) {
                update_mode(&target.join(path), actual, mode.unwrap_or(actual & SAFE_MODE_MASK))?;
            }
        }
        Ok(None)
    }

    /// Restores the files that are missing or unchanged since publication. Any other content is the
    /// user's edit, and is preserved. The operation is idempotent.
    pub fn restore(&self, target: &Path) -> Result<()> {
        let mut files_to_restore = Vec::new();
        for path in self.paths() {
            let before = self.before.get(path);
            let actual = match PathState::read(target, path)? {
                PathState::File(state, mode) => Some((state, Some(mode))),
                PathState::Missing | PathState::Directory => None,
                PathState::Other => continue,
            };
            // A published file is recognized by its state, regardless of its exact mode.
            let actual_mode = actual.and_then(|(_, mode)| mode);
            let published_state = self.after.get(path).map(|(state, _)| (*state, actual_mode));
            match classify(published_state, before.map(|file| (file.state, file.mode)), actual) {
                Classification::UpToDate | Classification::Diverged => {}
                Classification::AsExpected | Classification::Missing => match before {
                    Some(content) => files_to_restore.push((path, content)),
                    None => durable::remove_file(&target.join(path))?,
                },
            }
        }
        let new_directories = self.directories.iter().filter(|(_, mode)| mode.is_none());
        remove_empty_dirs(target, new_directories.map(|(directory, _)| directory).rev());
        for (path, content) in files_to_restore {
            let path = target.join(path);
            let persist_file = |file: NamedTempFile| Ok(file.persist(&path).map(drop)?);
            stage_file(&path, content).and_then(persist_file).path_context("restore", &path)?;
        }
        Ok(())
    }
}

/// Removes each empty directory in `directories`, in order.
pub fn remove_empty_dirs(target: &Path, directories: impl IntoIterator<Item = impl AsRef<Path>>) {
    for directory in directories {
        if read_dir_mode(target, directory.as_ref()).is_some() {
            // Removal fails for a non-empty directory, which must be kept.
            let _ = fs::remove_dir(target.join(directory));
        }
    }
}

/// Returns the permission bits of `directory`, unless it is missing or its path has a symlink.
fn read_dir_mode(target: &Path, directory: &Path) -> Option<u32> {
    let metadata = target.join(directory).symlink_metadata().ok().filter(fs::Metadata::is_dir)?;
    (!has_symlink_ancestor(target, directory)).then(|| get_mode(&metadata))
}

fn has_symlink_ancestor(target: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).any(|directory| target.join(directory).is_symlink())
}

fn update_mode(path: &Path, actual: u32, expected: u32) -> Result<()> {
    if actual == expected {
        return Ok(());
    }
    set_mode(path, expected).path_context("change", path)
}

/// Writes and syncs the replacement of `path`, with the ACL and attributes of the file there.
pub fn stage_file(path: &Path, content: &FileContent) -> io::Result<NamedTempFile> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let default_mode = if content.state.executable { 0o777 } else { 0o666 };
    let initial_mode = content.mode.map_or(default_mode, |_| 0o600);
    let mut file = tempfile::Builder::new()
        .prefix(STAGING_PREFIX)
        .make_in(directory, |path| providerctl_fs::create_new_file(path, initial_mode))?;
    match content.mode {
        Some(mode) if path.is_file() => copy_metadata(&File::open(path)?, file.as_file(), mode)?,
        Some(mode) => providerctl_fs::set_file_mode(file.as_file(), mode)?,
        None => {}
    }
    file.write_all(&content.bytes)?;
    file.as_file().sync_data().map(|()| file)
}
