//! A helper process that performs a confined program's writes in a [`WriteScope`], and opens the
//! files that it reads in a [`ReadScope`].
//!
//! Neither Landlock nor a mount can protect a path that does not exist while its siblings stay
//! accessible. So Landlock denies the program every such operation in a scope, and seccomp reports
//! each attempt to the broker. The broker performs a permitted operation itself, on a copy of the
//! arguments, and lets Landlock decide any other operation. A race or a broker crash can thus only
//! deny an operation.
//!
//! [`ReadScope`]: crate::ReadScope
//! [`WriteScope`]: crate::WriteScope

mod access;
mod listener;
mod operation;
mod request;

use std::{
    io::{self, Write},
    net::Shutdown,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::Arc,
    thread,
};

use rustix::{
    fs::Mode,
    io::Errno,
    process::{self, PidfdFlags, PidfdGetfdFlags},
    thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs},
};

use self::{access::Access, listener::Listener, operation::Response, request::Request};
use super::{
    helper_process::{read_integer, read_outcome, spawn_detached},
    landlock,
};
use crate::{Confinement, Error};

/// A broker that has not started yet.
pub(crate) struct Broker {
    access: Access,
    /// The program's Landlock rules, plus writing the write scope and reading `/proc`.
    ruleset: OwnedFd,
    /// The program's Landlock rules without reading the files of the read scope, if a read scope
    /// exists.
    program_ruleset: Option<OwnedFd>,
}

impl Broker {
    /// Returns the broker that `confinement` needs, if any.
    pub(crate) fn prepare(confinement: &Confinement) -> Result<Option<Self>, Error> {
        let Some(access) = Access::new(confinement) else { return Ok(None) };
        let mut broker_confinement = confinement.clone();
        broker_confinement.writable.extend(access.write_scope.iter().map(|_| access.root.clone()));
        let ruleset = landlock::build_ruleset(broker_confinement.read("/proc"))?;
        let program_ruleset = access.read_scope.as_ref().map(|scope| {
            let mut program_confinement = confinement.clone();
            program_confinement.readable.retain(|path| *path != scope.root);
            landlock::build_ruleset(&program_confinement)
        });
        Ok(Some(Self { program_ruleset: program_ruleset.transpose()?, access, ruleset }))
    }

    /// Forks the broker and routes this process's file operations to it. This process must have a
    /// single thread, be in its own user namespace, and enforce its own Landlock rules afterwards.
    pub(crate) fn start(mut self) -> io::Result<()> {
        // A program that only reads can run without the broker, restricted only by its mounts.
        let is_optional = self.access.write_scope.is_none();
        let reports_reads = self.access.read_scope.is_some();
        let pidfd = process::pidfd_open(process::getpid(), PidfdFlags::empty());
        let can_copy_descriptors = pidfd.as_ref().is_ok_and(|pidfd| {
            process::pidfd_getfd(pidfd, pidfd.as_raw_fd(), PidfdGetfdFlags::empty()).is_ok()
        });
        if is_optional && !can_copy_descriptors {
            return Ok(());
        }
        let pidfd = pidfd?;
        set_no_new_privs(true)?;
        // Landlock lets a process inspect only the processes whose rulesets are stacked on its
        // ruleset.
        landlock::enforce_ruleset(&self.ruleset)?;
        let (mut channel, broker_channel) = UnixStream::pair()?;
        spawn_detached(|| self.serve_requests(&pidfd, broker_channel))?;
        let listener = match listener::install_filter(reports_reads) {
            Ok(listener) => listener,
            Err(error) => {
                // The broker has a copy of `channel`, so only a shutdown ends its read.
                channel.shutdown(Shutdown::Both)?;
                return if is_optional { Ok(()) } else { Err(error.into()) };
            }
        };
        channel.write_all(&listener.as_raw_fd().to_ne_bytes())?;
        read_outcome(&mut channel)?;
        Ok(self.program_ruleset.as_ref().map_or(Ok(()), landlock::enforce_ruleset)?)
    }

    /// Handles requests until the program and all its descendants have exited.
    fn serve_requests(&mut self, pidfd: &OwnedFd, mut channel: UnixStream) -> io::Result<()> {
        // Yama requires this capability to read another process's system call arguments. The
        // capability applies only within the program's user namespace.
        let (ptrace, inheritable) = (CapabilitySet::SYS_PTRACE, CapabilitySet::empty());
        set_capabilities(
            None,
            CapabilitySets { effective: ptrace, permitted: ptrace, inheritable },
        )?;
        process::setsid()?;
        process::chdir("/")?;
        let descriptor = read_integer(&mut channel)?;
        let listener = process::pidfd_getfd(pidfd, descriptor, PidfdGetfdFlags::empty());
        let code = listener.as_ref().map_or_else(|error| error.raw_os_error(), |_| 0);
        channel.write_all(&code.to_ne_bytes())?;
        drop(channel);
        // SAFETY: `spawn_detached` exits this process before any other descriptor is used or
        // dropped.
        let listener = Arc::new(unsafe { Listener::from_sole_descriptor(listener?) }?);
        while let Some(notification) = listener.receive()? {
            let id = notification.id;
            match operation::perform_call(&Request::new(&notification), &mut self.access) {
                None => listener.respond(id, None),
                Some(Response::Complete(result)) => listener.respond(id, Some(result)),
                Some(Response::OpenFifo { entry, flags }) => {
                    let thread_listener = Arc::clone(&listener);
                    let open_fifo = move || {
                        let result = operation::open_entry(&entry, flags, Mode::empty());
                        thread_listener.respond(id, Some(result));
                    };
                    if thread::Builder::new().spawn(open_fifo).is_err() {
                        listener.respond(id, Some(Err(Errno::NOMEM)));
                    }
                }
            }
        }
        Ok(())
    }
}
