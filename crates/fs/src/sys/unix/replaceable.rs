//! Predicts the failures of a rename or unlink that creating a temporary file does not reveal.

use std::{ffi::OsStr, io};

use rustix::{
    fs::{AtFlags, Mode, Stat, fstat, statat},
    process::geteuid,
};

use crate::Dir;

impl Dir {
    /// Fails if entries can be added to the directory but not renamed or removed.
    pub fn check_entries_removable(&self) -> io::Result<()> {
        self.find_directory_restriction().map_or(Ok(()), |cause| Err(io::Error::other(cause)))
    }

    /// Fails if the file `name` exists and cannot be replaced or removed.
    pub fn check_replaceable(&self, name: &OsStr) -> io::Result<()> {
        let cause = self.find_file_restriction(name).or_else(|| {
            self.is_sticky_protected(name)
                .then_some("it belongs to another user, and its directory has the sticky bit")
        });
        cause.map_or(Ok(()), |cause| Err(io::Error::other(cause)))
    }

    fn is_sticky_protected(&self, name: &OsStr) -> bool {
        let is_foreign = |stat: &Stat| ![0, stat.st_uid].contains(&geteuid().as_raw());
        fstat(&self.0).is_ok_and(|parent| {
            Mode::from_raw_mode(parent.st_mode).contains(Mode::SVTX) && is_foreign(&parent)
        }) && statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).is_ok_and(|file| is_foreign(&file))
    }
}
