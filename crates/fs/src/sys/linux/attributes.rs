//! Reads the file attributes that prevent a rename or unlink.

use std::ffi::OsStr;

use rustix::fs::{AtFlags, StatxAttributes, StatxFlags, statx};

use crate::Dir;

const FILE_RESTRICTIONS: [(StatxAttributes, &str); 3] = [
    (StatxAttributes::MOUNT_ROOT, "it is a mount point; mount its directory instead"),
    (StatxAttributes::IMMUTABLE, "it is immutable; clear the attribute with `chattr -i`"),
    (StatxAttributes::APPEND, "it is append-only; clear the attribute with `chattr -a`"),
];

impl Dir {
    /// Describes the attribute that prevents removing entries of the directory, if it has one.
    pub(crate) fn find_directory_restriction(&self) -> Option<&'static str> {
        self.read_attributes("".as_ref())?
            .contains(StatxAttributes::APPEND)
            .then_some("the directory is append-only; clear the attribute with `chattr -a`")
    }

    /// Describes the attribute that prevents replacing the file `name`, if it has one.
    pub(crate) fn find_file_restriction(&self, name: &OsStr) -> Option<&'static str> {
        let attributes = self.read_attributes(name)?;
        FILE_RESTRICTIONS
            .into_iter()
            .find_map(|(flag, cause)| attributes.contains(flag).then_some(cause))
    }

    fn read_attributes(&self, name: &OsStr) -> Option<StatxAttributes> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
        statx(&self.0, name, flags, StatxFlags::empty()).ok().map(|stat| stat.stx_attributes)
    }
}
