//! Gives a program an empty network namespace, whose only egress is a proxy process.
//!
//! Every address is local in the namespace. The proxy answers the program's DNS queries, and
//! listens there on the real address of each allowed endpoint, so the program needs no proxy
//! settings. The kernel refuses any other connection, and a crash of the proxy thus only denies
//! access.

mod dns;
mod forward;
mod namespace;
mod proxy;
mod refusals;

use std::{
    io::{self, Write},
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::Arc,
};

use rustix::{
    process::{self, PidfdFlags, Resource, Rlimit},
    thread::{UnshareFlags, unshare_unsafe},
};

use self::{namespace::Namespace, proxy::Proxy};
use super::{
    errno::check_errno,
    helper_process::{read_integer, read_outcome, spawn_detached},
};
use crate::HostFilter;

/// A proxy that may still be opening its sockets.
#[must_use]
pub(super) struct StartingProxy(UnixStream);

impl StartingProxy {
    pub(super) fn wait_until_ready(mut self) -> io::Result<()> {
        read_outcome(&mut self.0)
    }
}

/// Forks the proxy, and moves this process into a new network namespace that the proxy serves. This
/// process must have a single thread, and be in its own user namespace.
pub(super) fn isolate_network(filter: &Arc<dyn HostFilter>) -> io::Result<StartingProxy> {
    let pidfd = process::pidfd_open(process::getpid(), PidfdFlags::empty())?;
    let (mut channel, proxy_channel) = UnixStream::pair()?;
    spawn_detached(|| run_proxy(pidfd, proxy_channel, filter.clone()))?;
    // SAFETY: only unsharing the file descriptor table can break other threads' assumptions.
    unsafe { unshare_unsafe(UnshareFlags::NEWNET) }?;
    channel.write_all(&0i32.to_ne_bytes())?;
    Ok(StartingProxy(channel))
}

/// Serves the namespace of the process `pidfd`, once `channel` signals that it exists.
fn run_proxy(pidfd: OwnedFd, channel: UnixStream, filter: Arc<dyn HostFilter>) -> io::Result<()> {
    let sources = [pidfd, channel.into()];
    // The program's pipes must close when it exits, so only standard error stays open.
    // SAFETY: `spawn_detached` exits this process before any other descriptor is used or dropped,
    // and 0 and 1 are unowned copies of `sources`.
    let (pidfd, mut channel) = unsafe {
        for (descriptor, source) in (0..).zip(sources) {
            check_errno(libc::dup2(source.as_raw_fd(), descriptor))?;
        }
        check_errno(libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0))?;
        (OwnedFd::from_raw_fd(0), UnixStream::from_raw_fd(1))
    };
    process::setsid()?;
    process::chdir("/")?;
    // Each connection of the program uses two descriptors in the proxy.
    let limit = process::getrlimit(Resource::Nofile);
    process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    read_integer(&mut channel)?;
    let proxy = Proxy::open(Namespace::new(pidfd), filter);
    let code = proxy.as_ref().map_or_else(|error| error.raw_os_error().unwrap_or(libc::EIO), |_| 0);
    channel.write_all(&code.to_ne_bytes())?;
    Arc::new(proxy?).serve()
}
