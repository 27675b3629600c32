//! Wraps the Unix extensions of `std` for files and paths. A `mode` is POSIX permission bits.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder, File, OpenOptions, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt, symlink},
    },
    path::Path,
};

/// Returns options that open a file for writing. A created file gets `mode` masked by the umask.
pub fn build_write_options(mode: u32) -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(mode);
    options
}

/// Creates the file `path`, which must not exist, with `mode` masked by the umask.
pub fn create_new_file(path: &Path, mode: u32) -> io::Result<File> {
    build_write_options(mode).create_new(true).open(path)
}

/// Creates the directory `path` and its parents, with `mode` masked by the umask.
pub fn create_dirs_with_mode(path: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(path)
}

/// Creates the symlink `link`, which points to `target`.
pub fn create_symlink(target: &Path, link: &Path) -> io::Result<()> {
    symlink(target, link)
}

/// Sets the permission bits of `path`, following symlinks.
pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Sets the permission bits of the open `file`.
pub fn set_file_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode))
}

/// Fills `buffer` from `offset` in `file`. Threads may share `file`.
pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Reads into `buffer` from `offset` in `file`, and returns the byte count.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

/// Writes `bytes` at `offset` in `file`.
pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Interprets `bytes`, such as the output of git, as a path.
pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}
