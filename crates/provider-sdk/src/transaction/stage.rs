//! Copies new files from the pack into a staging tree with the layout of their destination.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::LazyLock,
    sync::OnceLock,
};

use diagnostics::IoContext;
use fail::fail_point;
use protocol::{
    Classification, Digest, Hasher, Reason,
    delta::{Extent, NewFile},
};
use providerctl_fs::{durable::ignore_not_found, read_exact_at, set_file_mode};
use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

use super::{ActualState, actual::backdate_mtime, tree::ChangeTree};
use crate::{dir::Dir, error::Result};

const BUFFER_SIZE: usize = 64 << 10;

/// Minimum directory count for parallel staging. Below it, thread startup takes longer than
/// sequential staging.
const MIN_PARALLEL_DIRS: usize = 16;

/// The staging threads, or `None` if a resource limit forbids them, in which case rayon's global
/// pool would panic.
static THREAD_POOL: LazyLock<Option<ThreadPool>> =
    LazyLock::new(|| ThreadPoolBuilder::new().build().ok());

/// The file that contains the content of the new files. Opened on first use.
pub(super) struct Pack<'a> {
    path: &'a Path,
    file: OnceLock<io::Result<File>>,
}

impl<'a> Pack<'a> {
    pub(super) fn new(path: &'a Path) -> Self {
        Self { path, file: OnceLock::new() }
    }

    /// Copies `extent` to `writer`, and returns its digest.
    pub(super) fn copy(&self, extent: Extent, mut writer: impl Write) -> io::Result<Digest> {
        let create_read_error = |cause: &io::Error| {
            io::Error::other(format!("cannot read `{}`: {cause}", self.path.display()))
        };
        let file =
            self.file.get_or_init(|| File::open(self.path)).as_ref().map_err(create_read_error)?;
        let mut buffer = vec![0; extent.len.min(BUFFER_SIZE as u64) as usize];
        let mut hasher = Hasher::default();
        for offset in (0..extent.len).step_by(BUFFER_SIZE) {
            let chunk = &mut buffer[..(extent.len - offset).min(BUFFER_SIZE as u64) as usize];
            read_exact_at(file, chunk, extent.offset.saturating_add(offset))
                .map_err(|cause| create_read_error(&cause))?;
            hasher.update(&chunk);
            writer.write_all(chunk)?;
        }
        Ok(hasher.finish())
    }
}

/// The staging area of one tree.
pub(super) struct Staging {
    /// The destination directory.
    base: PathBuf,
    /// The parent of the staging directory.
    parent: Dir,
    name: OsString,
    /// Name of the file that marks staging as complete. Includes the boot ID, as nothing is synced.
    completion_marker: OsString,
}

impl Staging {
    /// Stages in `root`, where no harness searches for skills, unless `base` is on another mount.
    pub(super) fn new(root: &Path, base: &Path, name: OsString, boot_id: &str) -> Result<Self> {
        let (root, nearest) =
            (Dir::open_nearest_existing_dir(root)?, Dir::open_nearest_existing_dir(base)?);
        let parent = if root.get_mount_id()? == nearest.get_mount_id()? { root } else { nearest };
        Ok(Self {
            base: base.to_owned(),
            parent,
            name,
            completion_marker: format!(".whole-{boot_id}").into(),
        })
    }

    /// Stages every file of `tree`.
    pub(super) fn prepare(&self, tree: &ChangeTree<'_>, pack: &Pack<'_>) -> Result<()> {
        let staging_dir = self.create()?;
        stage_tree(tree, &staging_dir, Path::new(""), None, pack)?;
        Ok(staging_dir
            .handle
            .create_file(&self.completion_marker, 0o600)
            .map(drop)
            .path_context("write in", staging_dir.path())?)
    }

    /// Returns the staging directory with every unpublished file of `tree`, and removes its marker.
    pub(super) fn reuse_or_restage(&self, tree: &ChangeTree<'_>, pack: &Pack<'_>) -> Result<Dir> {
        if let Some(staging_dir) = self.parent.open_child(&self.name)?.into_dir()
            && staging_dir.remove_file(&self.completion_marker)?
        {
            return Ok(staging_dir);
        }
        let staging_dir = self.create()?;
        let published_dir = Dir::open_nofollow(&self.base)?.into_dir();
        stage_tree(tree, &staging_dir, Path::new(""), published_dir.as_ref(), pack)?;
        Ok(staging_dir)
    }

    fn create(&self) -> Result<Dir> {
        self.remove()?;
        self.parent.create_dir(&self.name, 0o700)
    }

    pub(super) fn remove(&self) -> Result<()> {
        // An earlier run staged in a higher ancestor if `base` did not exist at that time.
        for ancestor in self.parent.path().ancestors() {
            let staging_dir = ancestor.join(&self.name);
            if staging_dir.exists() {
                // Remove the marker first, so that a partly deleted directory never counts as
                // complete.
                ignore_not_found(fs::remove_file(staging_dir.join(&self.completion_marker)))
                    .path_context("remove", &staging_dir)?;
                fs::remove_dir_all(&staging_dir).path_context("remove", &staging_dir)?;
            }
        }
        Ok(())
    }
}

/// Stages `tree` in `subdir` of `staging_dir`, skipping files that `published_dir` already
/// contains.
///
/// `staging_dir` is private and new, so it has no symlinks and its subdirectories need no handles.
fn stage_tree(
    tree: &ChangeTree<'_>,
    staging_dir: &Dir,
    subdir: &Path,
    published_dir: Option<&Dir>,
    pack: &Pack<'_>,
) -> Result<()> {
    for (name, change) in tree.files() {
        let Some(new) = &change.desired else { continue };
        if published_dir.is_some_and(|dir| {
            ActualState::read(dir, name)
                .is_ok_and(|actual| actual.classify(change) == Classification::UpToDate)
        }) {
            continue;
        }
        let digest = stage_file(staging_dir, subdir.join(name).as_os_str(), new, pack);
        if digest.path_context("stage", &change.path)? != new.state.digest {
            let detail = format!("the content of `{}` does not match its digest", change.path);
            return Err(Reason::DigestMismatch.with_detail(detail));
        }
        fail_point!("sdk.staging");
    }
    let stage_subdir = |(name, tree): (&&OsStr, _)| {
        let subdir = subdir.join(name);
        staging_dir.ensure_dir(subdir.as_os_str(), 0o777)?;
        let published_dir = published_dir.and_then(|dir| dir.open_child(name).ok()?.into_dir());
        stage_tree(tree, staging_dir, &subdir, published_dir.as_ref(), pack)
    };
    match (tree.subdirs.len() >= MIN_PARALLEL_DIRS).then(|| THREAD_POOL.as_ref()).flatten() {
        Some(pool) => pool.install(|| tree.subdirs.par_iter().try_for_each(stage_subdir)),
        None => tree.subdirs.iter().try_for_each(stage_subdir),
    }
}

fn stage_file(
    staging_dir: &Dir,
    name: &OsStr,
    new: &NewFile,
    pack: &Pack<'_>,
) -> io::Result<Digest> {
    let file =
        staging_dir.handle.create_file(name, if new.state.executable { 0o777 } else { 0o666 })?;
    if let Some(mode) = new.mode {
        set_file_mode(&file, mode & 0o777)?;
    }
    let digest = pack.copy(new.extent, &file)?;
    backdate_mtime(&file, Some(digest))?;
    Ok(digest)
}
