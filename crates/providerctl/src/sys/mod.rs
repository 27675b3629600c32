//! The command line's interface to the operating system and the desktop.

pub(crate) mod directories;
pub(crate) mod keyring;
pub(crate) mod limits;
pub(crate) mod root_guard;
pub(crate) mod signals;
