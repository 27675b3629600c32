//! Declares the resources that a process may access.

use std::{path::PathBuf, sync::Arc};

use crate::{HostFilter, ReadScope, WriteScope};

/// The extent to which a [`Confinement`] is enforced. Each level includes the lower levels.
/// Starting fails with [`Error::Unavailable`](crate::Error::Unavailable) instead of using a lower
/// level, unless the confinement is [best-effort](Confinement::allow_best_effort).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum IsolationLevel {
    /// Network, processes and memory are restricted, but not files. macOS cannot limit memory.
    Process,
    /// Only granted paths can be opened. Their subpaths cannot be
    /// [hidden](Confinement::hide) or [protected](Confinement::protect).
    Paths,
    /// Subpaths are restricted too, and all but the writable paths are read-only. On Linux, this
    /// requires unprivileged user namespaces.
    Subpaths,
}

/// The resources that a process may access.
///
/// The default grants no file, no socket except a connected pair, and no new process; threads are
/// allowed. Named Unix sockets, tracing, mounting and the kernel keyring are never granted. Paths
/// are absolute, a grant on a directory is recursive, and a path that does not exist at startup is
/// skipped.
#[derive(Debug, Clone)]
pub struct Confinement {
    pub(crate) level: IsolationLevel,
    pub(crate) is_best_effort: bool,
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) executable: Vec<PathBuf>,
    pub(crate) writable: Vec<PathBuf>,
    pub(crate) read_scope: Option<ReadScope>,
    pub(crate) write_scope: Option<WriteScope>,
    pub(crate) hidden: Vec<PathBuf>,
    pub(crate) protected: Vec<PathBuf>,
    pub(crate) binds: Vec<(PathBuf, PathBuf)>,
    pub(crate) allows_network: bool,
    pub(crate) host_filter: Option<Arc<dyn HostFilter>>,
    pub(crate) allows_processes: bool,
    pub(crate) allows_metadata_by_path: bool,
    pub(crate) stops_at_exec: bool,
    pub(crate) skips_sync: bool,
    pub(crate) memory_limit: Option<u64>,
}

impl Confinement {
    /// Creates a confinement that grants nothing.
    pub fn new(level: IsolationLevel) -> Self {
        Self {
            level,
            is_best_effort: false,
            readable: Vec::new(),
            executable: Vec::new(),
            writable: Vec::new(),
            read_scope: None,
            write_scope: None,
            hidden: Vec::new(),
            protected: Vec::new(),
            binds: Vec::new(),
            allows_network: false,
            host_filter: None,
            allows_processes: false,
            allows_metadata_by_path: true,
            stops_at_exec: false,
            skips_sync: false,
            memory_limit: None,
        }
    }

    /// Returns the isolation level.
    pub fn get_level(&self) -> IsolationLevel {
        self.level
    }

    /// Sets the isolation level.
    pub fn level(&mut self, level: IsolationLevel) -> &mut Self {
        self.level = level;
        self
    }

    /// Enforces each restriction of [`IsolationLevel::Paths`] only if the system supports it.
    /// Intended for trusted programs, whose confinement only limits the effects of a bug.
    pub fn allow_best_effort(&mut self) -> &mut Self {
        self.is_best_effort = true;
        self
    }

    /// Grants reading `path`. For [`exec`](crate::Command::exec), `/proc/self` grants only
    /// the entry of the process itself.
    pub fn read(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.readable.push(path.into());
        self
    }

    /// Grants reading and executing `path`. A script also needs its interpreter.
    pub fn execute(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.executable.push(path.into());
        self
    }

    /// Grants reading and changing `path`, but not executing it.
    pub fn write(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.writable.push(path.into());
        self
    }

    /// Grants reading `scope`, except its hidden files, which need not exist. Hiding them requires
    /// [`IsolationLevel::Subpaths`], a seccomp listener and [`exec`](crate::Command::exec), which
    /// then starts a helper process that ends with the program. Otherwise, all files are readable.
    /// A program can circumvent the filter where another grant covers a file.
    pub fn read_within(&mut self, scope: ReadScope) -> &mut Self {
        self.readable.push(scope.root.clone());
        self.read_scope = Some(scope);
        self
    }

    /// Grants reading `scope`, and changing all but its protected paths, which need not exist.
    /// Writing requires [`IsolationLevel::Subpaths`] and [`exec`](crate::Command::exec), which then
    /// starts a helper process that ends with the program.
    pub fn write_within(&mut self, scope: WriteScope) -> &mut Self {
        self.readable.push(scope.root.clone());
        self.write_scope = Some(scope);
        self
    }

    /// Masks `path`, a subpath of a grant, so that it cannot be read, changed or moved. A symlink
    /// is masked, not its target. Only [`IsolationLevel::Subpaths`] enforces this.
    pub fn hide(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.hidden.push(path.into());
        self
    }

    /// Prevents changing or moving `path`, a subpath of a writable directory. A symlink is
    /// protected, not its target. Only [`IsolationLevel::Subpaths`] enforces this.
    pub fn protect(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.protected.push(path.into());
        self
    }

    /// Mounts the file or directory `source` over `destination`, with the access that `source` is
    /// granted.
    /// Only [`IsolationLevel::Subpaths`] performs the mount.
    pub fn bind(
        &mut self,
        source: impl Into<PathBuf>,
        destination: impl Into<PathBuf>,
    ) -> &mut Self {
        self.binds.push((source.into(), destination.into()));
        self
    }

    /// Grants IPv4 and IPv6 sockets.
    pub fn allow_network(&mut self) -> &mut Self {
        self.allows_network = true;
        self
    }

    /// Grants TCP connections along the routes of `filter`, and no other traffic. Requires
    /// [`IsolationLevel::Subpaths`] and [`exec`](crate::Command::exec), which then starts a helper
    /// process that ends with the program. Name lookups need the
    /// [resolver files](crate::paths::ISOLATED_RESOLVER_FILES).
    pub fn allow_hosts(&mut self, filter: Arc<dyn HostFilter>) -> &mut Self {
        self.host_filter = Some(filter);
        self
    }

    /// Grants starting processes, which inherit the confinement.
    pub fn allow_processes(&mut self) -> &mut Self {
        self.allows_processes = true;
        self
    }

    /// Denies changing any file's mode, owner, times or attributes by path.
    /// [`IsolationLevel::Paths`] does not restrict those calls, so this substitutes for read-only
    /// mounts.
    pub fn deny_metadata_by_path(&mut self) -> &mut Self {
        self.allows_metadata_by_path = false;
        self
    }

    /// Kills the process when it executes another program, before that program runs.
    /// [`was_stopped_at_exec`](crate::process::was_stopped_at_exec) detects the attempt.
    pub fn stop_at_exec(&mut self) -> &mut Self {
        self.stops_at_exec = true;
        self
    }

    /// Makes `fsync` and `fdatasync` succeed without flushing, for a process whose files need not
    /// be durable. Only the Linux back end implements this.
    pub fn skip_sync(&mut self) -> &mut Self {
        self.skips_sync = true;
        self
    }

    /// Limits the memory that each process can allocate to `bytes`.
    pub fn limit_memory(&mut self, bytes: u64) -> &mut Self {
        self.memory_limit = Some(bytes);
        self
    }
}
