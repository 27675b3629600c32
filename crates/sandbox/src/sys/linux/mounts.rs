//! Builds a mount namespace that is read-only outside the writable paths, and masks hidden paths.
//!
//! Landlock cannot mask a subpath, because an access right on a directory applies to all its
//! subpaths.

use std::{
    collections::BTreeSet,
    ffi::{CStr, CString},
    os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, RawFd},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, FileType, Mode, OFlags, lstat, mkdir, open},
    io::{Errno, write},
    mount::{
        MountFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount, move_mount, open_tree,
        unmount,
    },
    process::{getegid, geteuid},
    thread::{UnshareFlags, unshare_unsafe},
};

use super::{errno::check_errno, exec::to_c_string};
use crate::{Confinement, Error, IsolationLevel};

/// Temporary mount point of the tmpfs in which the masks are created. The directory exists on every
/// system and contains nothing to mask.
const MASK_MOUNT_POINT: &CStr = c"/proc";
const FILE_MASK: &CStr = c"/proc/file";
const DIRECTORY_MASK: &CStr = c"/proc/directory";

/// The mounts to create.
pub(crate) struct Mounts {
    uid_map: String,
    gid_map: String,
    /// Each writable path, with a slot for the descriptor of its detached mount tree.
    writable: Vec<(CString, RawFd)>,
    /// The writable directories that contain a hidden or protected path, children first.
    pinned: Vec<CString>,
    protected: Vec<CString>,
    hidden: Vec<CString>,
    /// The source and destination of each bind mount.
    binds: Vec<(CString, CString)>,
}

impl Mounts {
    pub(crate) fn prepare(confinement: &Confinement) -> Result<Self, Error> {
        let scope_root = confinement.write_scope.iter().map(|scope| &scope.root);
        let writable = find_roots(confinement.writable.iter().chain(scope_root));
        let restricted_paths = confinement.hidden.iter().chain(&confinement.protected);
        let pinned_directories: BTreeSet<&Path> = restricted_paths
            .flat_map(|path| path.ancestors().skip(1))
            .filter(|directory| {
                writable.iter().any(|root| directory.starts_with(root) && directory != root)
            })
            .collect();
        let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
        Ok(Self {
            uid_map: format!("{uid} {uid} 1"),
            gid_map: format!("{gid} {gid} 1"),
            writable: to_c_strings(&writable)?.into_iter().map(|path| (path, -1)).collect(),
            pinned: to_c_strings(pinned_directories.into_iter().rev())?,
            protected: to_c_strings(&confinement.protected)?,
            hidden: to_c_strings(&confinement.hidden)?,
            binds: (confinement.binds.iter())
                .map(|(source, destination)| Ok((to_c_string(source)?, to_c_string(destination)?)))
                .collect::<Result<_, Error>>()?,
        })
    }

    /// Moves this process into a new user namespace, with its own ids. Does not allocate.
    pub(crate) fn enter_user_namespace(&self) -> Result<(), Error> {
        self.unshare_user().map_err(Error::to_unavailable_error(IsolationLevel::Subpaths))
    }

    /// Moves this process, which is in its own user namespace, into a new mount namespace. Does not
    /// allocate.
    pub(crate) fn enter_mount_namespace(&mut self) -> Result<(), Error> {
        // SAFETY: only unsharing the file descriptor table can break other threads' assumptions.
        unsafe { unshare_unsafe(UnshareFlags::NEWNS) }
            .map_err(Error::to_unavailable_error(IsolationLevel::Subpaths))?;
        // Some systems allow the namespace, and then deny every mount in it.
        self.remount_read_only().map_err(Error::to_unavailable_error(IsolationLevel::Subpaths))?;
        self.attach_writable().map_err(Error::with_action("mount the writable paths"))?;
        for (source, destination) in &self.binds {
            bind_mount(source, destination).map_err(Error::with_action("mount a directory"))?;
        }
        self.mask_hidden_paths().map_err(Error::with_action("mask the hidden paths"))
    }

    fn unshare_user(&self) -> Result<(), Errno> {
        // SAFETY: only unsharing the file descriptor table can break other threads' assumptions.
        unsafe { unshare_unsafe(UnshareFlags::NEWUSER) }?;
        let settings = [
            (c"/proc/self/setgroups", "deny"),
            (c"/proc/self/uid_map", &self.uid_map),
            (c"/proc/self/gid_map", &self.gid_map),
        ];
        for (path, text) in settings {
            write(open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, text.as_bytes())?;
        }
        Ok(())
    }

    /// Clones the mount trees of the writable paths, and makes everything else read-only.
    fn remount_read_only(&mut self) -> Result<(), Errno> {
        for (path, tree_fd) in &mut self.writable {
            // A raw descriptor, which the parent must not close after spawning. `execve` closes it.
            *tree_fd = open_tree(CWD, path.as_c_str(), get_clone_flags())?.into_raw_fd();
        }
        make_read_only(c"/")
    }

    /// Attaches the writable clones on top of the pinned directories.
    ///
    /// A mount point cannot be renamed; a rename would move a mask and expose its path at the next
    /// start. The pins are mounted below the clones so that, in the visible tree, renames into a
    /// pinned directory do not cross a mount.
    fn attach_writable(&self) -> Result<(), Errno> {
        for directory in &self.pinned {
            ignore_not_found(bind_mount(directory, directory))?;
        }
        for (path, tree_fd) in &self.writable {
            // SAFETY: `remount_read_only` opened `tree_fd`, and nothing closes it before `execve`.
            attach_mount(unsafe { BorrowedFd::borrow_raw(*tree_fd) }, path)?;
        }
        for path in &self.protected {
            ignore_not_found(bind_mount(path, path).and_then(|()| make_read_only(path)))?;
        }
        Ok(())
    }

    fn mask_hidden_paths(&self) -> Result<(), Errno> {
        if self.hidden.is_empty() {
            return Ok(());
        }
        mount(c"tmpfs", MASK_MOUNT_POINT, c"tmpfs", MountFlags::empty(), None)?;
        mkdir(DIRECTORY_MASK, Mode::empty())?;
        open(FILE_MASK, OFlags::CREATE | OFlags::CLOEXEC, Mode::empty())?;
        make_read_only(MASK_MOUNT_POINT)?;
        for path in &self.hidden {
            ignore_not_found(lstat(path).and_then(|stat| {
                let is_directory = FileType::from_raw_mode(stat.st_mode).is_dir();
                bind_mount(if is_directory { DIRECTORY_MASK } else { FILE_MASK }, path)
            }))?;
        }
        unmount(MASK_MOUNT_POINT, UnmountFlags::DETACH)
    }
}

/// Returns the files and directories in `paths` that are not inside another. Devices are omitted,
/// because they are writable on any mount.
fn find_roots<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    let real_paths: BTreeSet<_> = paths.filter_map(|path| path.canonicalize().ok()).collect();
    let mut roots: Vec<_> =
        real_paths.into_iter().filter(|path| path.is_dir() || path.is_file()).collect();
    roots.dedup_by(|path, root| path.starts_with(root));
    roots
}

fn to_c_strings(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<CString>, Error> {
    paths.into_iter().map(|path| to_c_string(path.as_ref())).collect()
}

fn ignore_not_found(result: Result<(), Errno>) -> Result<(), Errno> {
    result.or_else(|error| if error == Errno::NOENT { Ok(()) } else { Err(error) })
}

fn get_clone_flags() -> OpenTreeFlags {
    let clone_flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    clone_flags | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_SYMLINK_NOFOLLOW
}

/// Bind-mounts `source` on `path`. Unlike `mount`, this does not follow a symlink at `path`.
fn bind_mount(source: &CStr, path: &CStr) -> Result<(), Errno> {
    attach_mount(open_tree(CWD, source, get_clone_flags())?.as_fd(), path)
}

fn attach_mount(tree_fd: BorrowedFd<'_>, path: &CStr) -> Result<(), Errno> {
    move_mount(tree_fd, c"", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
}

/// Makes `path` recursively read-only and private, so later writable mounts do not propagate in.
fn make_read_only(path: &CStr) -> Result<(), Errno> {
    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: 0,
    };
    // SAFETY: the path is a C string, and the size is that of the attributes.
    check_errno(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            CWD.as_raw_fd(),
            path.as_ptr(),
            libc::AT_RECURSIVE | libc::AT_SYMLINK_NOFOLLOW,
            &raw const attributes,
            size_of_val(&attributes),
        )
    })?;
    Ok(())
}
