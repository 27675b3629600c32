//! Confines the current process and executes the program.
//!
//! All allocation happens in [`PreparedExec::prepare`]. [`PreparedExec::exec`] only makes system
//! calls, because it may run in a child that shares the memory of a multithreaded parent.

use std::{
    convert::Infallible,
    ffi::{CString, OsStr, c_char},
    iter,
    os::{
        fd::{AsRawFd, OwnedFd, RawFd},
        unix::ffi::OsStrExt,
    },
    ptr,
    sync::Arc,
};

use rustix::{
    io::Errno,
    process::{Resource, Rlimit, chdir, getrlimit, setrlimit},
    thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_no_new_privs},
};
use seccompiler::BpfProgram;

use super::{broker::Broker, errno::check_errno, landlock, mounts::Mounts, network, seccomp};
use crate::{Confinement, Error, HostFilter, IsolationLevel, invocation::Invocation};

/// Confines this process, which must have a single thread, and executes the program in it. Only
/// such a process can fork a broker or a proxy, so [`PreparedExec::exec`] may allocate here.
pub(crate) fn exec_confined(
    command: &Invocation<'_>,
    confinement: &Confinement,
) -> Result<Infallible, Error> {
    let broker = Broker::prepare(confinement)?;
    let mut confinement = confinement.clone();
    // A filter allows sockets only together with the namespace that isolates them.
    let host_filter = confinement.host_filter.take();
    if host_filter.is_some() {
        confinement.allows_network = confinement.level == IsolationLevel::Subpaths;
    }
    PreparedExec { broker, host_filter, ..PreparedExec::prepare(command, &confinement)? }.exec()
}

/// A command and its confinement, in the form that the kernel takes.
pub(crate) struct PreparedExec {
    program: CString,
    argv: CStringArray,
    envp: CStringArray,
    dir: CString,
    inherited_fd: Option<RawFd>,
    memory_limit: Option<u64>,
    mounts: Option<Mounts>,
    broker: Option<Broker>,
    host_filter: Option<Arc<dyn HostFilter>>,
    ruleset: Option<OwnedFd>,
    filter: Option<BpfProgram>,
    is_best_effort: bool,
}

impl PreparedExec {
    pub(crate) fn prepare(
        command: &Invocation<'_>,
        confinement: &Confinement,
    ) -> Result<Self, Error> {
        let is_enabled = |level| confinement.level >= level;
        let args = command.args.iter().map(AsRef::as_ref);
        let is_best_effort = confinement.is_best_effort;
        Ok(Self {
            program: to_c_string(&command.program)?,
            argv: CStringArray::new(iter::once(command.program.as_os_str()).chain(args))?,
            envp: CStringArray::new(command.env.iter().map(AsRef::as_ref))?,
            dir: to_c_string(&command.dir)?,
            inherited_fd: command.inherited_file.map(|file| file.as_raw_fd()),
            memory_limit: confinement.memory_limit,
            ruleset: is_enabled(IsolationLevel::Paths)
                .then(|| tolerate_failure(is_best_effort, landlock::build_ruleset(confinement)))
                .transpose()?
                .flatten(),
            mounts: is_enabled(IsolationLevel::Subpaths)
                .then(|| Mounts::prepare(confinement))
                .transpose()?,
            broker: None,
            host_filter: None,
            filter: tolerate_failure(is_best_effort, seccomp::build_filter(confinement))?,
            is_best_effort,
        })
    }

    /// Confines this process and executes the program.
    pub(crate) fn exec(&mut self) -> Result<Infallible, Error> {
        let mut proxy = None;
        if let Some(mounts) = &mut self.mounts {
            mounts.enter_user_namespace()?;
            // The proxy starts before the mounts, because it needs the system's resolver files.
            proxy = (self.host_filter.as_ref().map(network::isolate_network).transpose())
                .map_err(Error::with_action("create a network namespace"))?;
            mounts.enter_mount_namespace()?;
            if let Some(broker) = self.broker.take() {
                broker.start().map_err(Error::with_action("start the file broker"))?;
            }
        }
        // Changing directory before mounting would keep the masked paths visible.
        chdir(&self.dir).map_err(Error::with_action("enter the working directory"))?;
        if let Some(bytes) = self.memory_limit {
            limit_memory(bytes).map_err(Error::with_action("limit memory"))?;
        }
        tolerate_failure(self.is_best_effort, self.drop_privileges())
            .map_err(Error::with_action("drop privileges"))?;
        set_close_on_exec();
        if let Some(file) = self.inherited_fd {
            // SAFETY: the call takes no pointer, and the command still borrows the file.
            check_errno(unsafe { libc::fcntl(file, libc::F_SETFD, 0) })
                .map_err(Error::with_action("pass a file descriptor"))?;
        }
        if let Some(ruleset) = &self.ruleset {
            tolerate_failure(self.is_best_effort, landlock::enforce_ruleset(ruleset))
                .map_err(Error::with_action("enforce the Landlock rules"))?;
        }
        if let Some(filter) = &self.filter {
            tolerate_failure(self.is_best_effort, seccomp::enforce_filter(filter))
                .map_err(Error::to_unavailable_error(IsolationLevel::Process))?;
        }
        proxy
            .map_or(Ok(()), network::StartingProxy::wait_until_ready)
            .map_err(Error::with_action("start the network proxy"))?;
        reset_signals();
        let (program, argv, envp) = (self.program.as_ptr(), self.argv.as_ptr(), self.envp.as_ptr());
        // Uses `execveat`, because the filter may kill the process on `execve`.
        // SAFETY: `self` owns the C string `program` and the null-terminated `argv` and `envp`.
        unsafe { libc::syscall(libc::SYS_execveat, libc::AT_FDCWD, program, argv, envp, 0) };
        Err(Error::with_action("execute the program")(std::io::Error::last_os_error()))
    }

    /// Drops capabilities. Root may still bypass file modes, unless the masks rely on those modes.
    fn drop_privileges(&self) -> Result<(), Errno> {
        let allowed_capabilities = match self.mounts {
            Some(_) => CapabilitySet::empty(),
            None => CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::CHOWN,
        };
        set_no_new_privs(true)?;
        let kept_capabilities = capabilities(None)?.permitted & allowed_capabilities;
        let inheritable = CapabilitySet::empty();
        set_capabilities(
            None,
            CapabilitySets {
                effective: kept_capabilities,
                permitted: kept_capabilities,
                inheritable,
            },
        )
    }
}

/// Converts a failure in `result` to `None` if `is_best_effort` is `true`.
fn tolerate_failure<T, E>(is_best_effort: bool, result: Result<T, E>) -> Result<Option<T>, E> {
    if is_best_effort { Ok(result.ok()) } else { result.map(Some) }
}

/// Limits memory to `bytes`, and disables core dumps, which could be as large as that limit.
fn limit_memory(bytes: u64) -> Result<(), Errno> {
    lower_limit(Resource::Data, bytes)?;
    // Unlike zero, a limit of one byte also stops dumps that are piped to a crash reporter.
    lower_limit(Resource::Core, 1)
}

fn lower_limit(resource: Resource, limit: u64) -> Result<(), Errno> {
    let limit = Some(getrlimit(resource).maximum.map_or(limit, |maximum| maximum.min(limit)));
    setrlimit(resource, Rlimit { current: limit, maximum: limit })
}

/// Marks inherited descriptors close-on-exec. Every kernel with Landlock has this call, and without
/// Landlock an open descriptor grants no additional access.
fn set_close_on_exec() {
    // SAFETY: the call takes no pointer, and closes nothing before `execve` succeeds.
    let _ = check_errno(unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)
    });
}

/// Resets the handlers before unblocking signals, so that no parent handler runs on shared memory.
fn reset_signals() {
    // SAFETY: the default action runs no code of this process, and an all-zero set is empty.
    unsafe {
        for signal in 1..32 {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &std::mem::zeroed(), ptr::null_mut());
    }
}

pub(crate) fn to_c_string(text: impl AsRef<OsStr>) -> Result<CString, Error> {
    CString::new(text.as_ref().as_bytes())
        .map_err(Error::with_action("pass a string with a NUL byte"))
}

/// A null-terminated array of C strings.
struct CStringArray {
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl CStringArray {
    fn new<'a>(texts: impl Iterator<Item = &'a OsStr>) -> Result<Self, Error> {
        let strings = texts.map(to_c_string).collect::<Result<Vec<_>, _>>()?;
        let pointers = strings.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect();
        Ok(Self { pointers, _strings: strings })
    }

    fn as_ptr(&self) -> *const *const c_char {
        self.pointers.as_ptr()
    }
}
