//! Moves paths from a target into archives: files that a provider wrote outside its namespaces, and
//! state files that no longer match the target.

use std::{
    fs::{self},
    io,
    path::{Path, PathBuf},
};

use diagnostics::{Error, IoContext, Result};
use providerctl_fs::{durable, get_mode, set_mode};
use workspace::Dirs;

use crate::process::client::new_operation_id;

/// A directory of archives in the state directory, created when the first path is quarantined.
pub struct Quarantine {
    directory: PathBuf,
    archive_count: usize,
}

impl Quarantine {
    /// Chooses a new quarantine directory, without creating it.
    pub fn new(dirs: &Dirs) -> Self {
        Self { directory: dirs.state.join("set-aside").join(new_operation_id()), archive_count: 0 }
    }

    /// Returns the quarantine directory, if it contains any archive.
    pub fn directory(&self) -> Option<&Path> {
        (self.archive_count > 0).then_some(&self.directory)
    }

    /// Adds the quarantine directory to `error` as a hint, if it contains any archive.
    pub(crate) fn add_location_hint(&self, error: Error) -> Error {
        let Some(directory) = self.directory() else { return error };
        error.hint(format!(
            "the files removed from the target are in `{}`; `tar -xf FILE -C TARGET` restores them",
            directory.display()
        ))
    }

    /// Quarantines and returns `paths`, except empty directories, which are only removed.
    pub(crate) fn archive_unexpected_paths<'a>(
        &mut self,
        target: &Path,
        paths: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<Vec<&'a PathBuf>> {
        let remove_if_empty = |path: &PathBuf| fs::remove_dir(target.join(path)).is_ok();
        let paths: Vec<_> = paths.into_iter().filter(|path| !remove_if_empty(path)).collect();
        paths.iter().try_for_each(|path| self.archive_and_remove(target, path))?;
        Ok(paths)
    }

    /// Archives `path`, which is relative to `target`, and then deletes it.
    pub fn archive_and_remove(&mut self, target: &Path, path: &Path) -> Result<()> {
        let source = target.join(path);
        durable::create_private_dir(&self.directory)?;
        self.archive_count += 1;
        let mut archive = tar::Builder::new(durable::create_private_file(
            &self.directory.join(format!("{}.tar", self.archive_count)),
        )?);
        archive.follow_symlinks(false);
        let write_archive = || {
            restore_access(&source)?;
            if source.symlink_metadata()?.is_dir() {
                archive.append_dir_all(path, &source)?;
            } else {
                archive.append_path_with_name(&source, path)?;
            }
            archive.into_inner()?.sync_all()
        };
        write_archive().path_context("quarantine", &source)?;
        durable::fsync(&self.directory)?;
        durable::remove_path(&source)
    }
}

/// Restores the owner permissions required to archive and delete everything beneath `path`.
pub fn restore_access(path: &Path) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    let (mode, required_bits) =
        (get_mode(&metadata), if metadata.is_dir() { 0o700 } else { 0o400 });
    if mode & required_bits != required_bits {
        set_mode(path, mode | required_bits)?;
    }
    if metadata.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| restore_access(&entry?.path()))?;
    }
    Ok(())
}
