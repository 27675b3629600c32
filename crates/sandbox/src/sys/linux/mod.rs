//! Enforces a confinement with Landlock, seccomp and a mount namespace.

mod broker;
mod errno;
mod exec;
mod helper_process;
mod landlock;
mod mounts;
mod network;
mod seccomp;
mod spawn;

pub use self::seccomp::was_stopped_at_exec;
pub(crate) use self::{
    exec::exec_confined,
    landlock::{can_confine_signals, query_version as query_backend_version},
    spawn::spawn_confined,
};
use crate::IsolationLevel;

/// Describes how to make the level `missing` available on this system.
pub(crate) fn get_fix_hint(missing: IsolationLevel) -> &'static str {
    match missing {
        IsolationLevel::Process => {
            "use a kernel, or a container profile, that allows seccomp filters"
        }
        IsolationLevel::Paths => "boot a kernel with `landlock` in its `lsm=` list",
        IsolationLevel::Subpaths => {
            "allow unprivileged user namespaces: see `sysctl user.max_user_namespaces` and `kernel.apparmor_restrict_unprivileged_userns`"
        }
    }
}
