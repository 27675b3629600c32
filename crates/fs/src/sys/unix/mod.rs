//! Implements the operations that every Unix provides.

mod dir;
mod executable;
mod file;
pub(super) mod lookup;
mod replace;
mod replaceable;
mod stat;

pub use self::{
    dir::{Dir, DirLookup, FileLookup, MountId},
    executable::create_self_command,
    file::*,
    replace::{replace_file, resume_replacement},
    stat::{get_link_count, get_mode, is_executable},
};
