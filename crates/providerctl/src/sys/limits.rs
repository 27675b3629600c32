//! Reads this process's resource limits. `None` means unlimited.

use rustix::process::{Resource, getrlimit};

/// Returns the maximum number of processes and threads of this user.
pub(crate) fn get_process_limit() -> Option<u64> {
    getrlimit(Resource::Nproc).current
}

/// Returns the maximum size of the address space, in bytes.
pub(crate) fn get_address_space_limit() -> Option<u64> {
    getrlimit(Resource::As).current
}
