//! Detects that another program is writing the file at a path.

use std::{fs::File, path::Path};

use crate::is_open_for_writing;

/// Returns `true` if `path` resolves to a regular file that [`is_open_for_writing`].
pub fn is_being_written(path: &Path) -> bool {
    path.is_file() && File::open(path).is_ok_and(|file| is_open_for_writing(&file))
}
