//! Starts a process under a confinement.
//!
//! A [`Confinement`] lists what the process may access; all else is denied. A [`Command`] then
//! [runs](Command::run) as a supervised child, [starts](Command::start) as one that takes requests,
//! or [replaces](Command::exec) this process.
//!
//! ```
//! use std::time::Duration;
//! use sandbox::{Command, Confinement, IsolationLevel, Limits};
//! # use providerctl_sandbox as sandbox;
//!
//! let mut confinement = Confinement::new(IsolationLevel::Paths);
//! confinement.allow_libraries().execute("/bin/cat");
//! let timeout = Duration::from_secs(5);
//! let limits = Limits { timeout, max_stdout_bytes: 4096, max_stderr_bytes: 4096 };
//! let output = Command::new("/bin/cat").arg("/etc/passwd").run(&confinement, &limits)?;
//! assert!(output.stdout.is_empty() && !output.status.success());
//! # Ok::<(), sandbox::Error>(())
//! ```

mod command;
mod confinement;
mod error;
mod host_filter;
mod invocation;
mod probe;
pub mod process;
mod read_scope;
mod session;
mod sys;
mod write_scope;

pub use command::Command;
pub use confinement::{Confinement, IsolationLevel};
pub use error::{Error, Stream};
pub use host_filter::{HostFilter, Route};
pub use invocation::Limits;
pub use probe::{Support, probe_support};
pub use read_scope::{FileFilter, ReadScope};
pub use session::Session;
pub use sys::{ExitOnFailure, configure_allocator, paths, release_free_memory};
pub use write_scope::WriteScope;
