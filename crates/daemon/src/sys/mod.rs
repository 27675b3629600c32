//! Contains every call to the operating system. No interface here names a platform's type.

pub(crate) mod file_watcher;
pub(crate) mod memory;
pub(crate) mod permissions;
pub(crate) mod process;
pub(crate) mod service_manager;
pub(crate) mod signals;
pub(crate) mod socket;
