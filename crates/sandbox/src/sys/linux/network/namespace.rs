//! Configures a confined program's network namespace, and creates sockets in it.

use std::{
    io::{self, Read},
    net::{SocketAddr, TcpListener},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    thread,
};

use rustix::thread::{ThreadNameSpaceType, move_into_thread_name_spaces};
use socket2::{Domain, Socket, Type};

/// The index of the loopback interface, which is the same in every namespace.
const LOOPBACK_INDEX: u32 = 1;

/// The size of `struct nlmsghdr`.
const HEADER_LEN: usize = 16;

/// The network namespace of a process.
pub(super) struct Namespace {
    pidfd: OwnedFd,
}

impl Namespace {
    pub(super) fn new(pidfd: OwnedFd) -> Self {
        Self { pidfd }
    }

    /// Returns the descriptor that becomes readable when the process exits.
    pub(super) fn get_pidfd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }

    /// Runs `task` in the namespace, where its sockets stay. A thread cannot return to the original
    /// namespace, so each task gets a new thread.
    pub(super) fn run_task<T: Send>(
        &self,
        task: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, || {
                move_into_thread_name_spaces(self.get_pidfd(), ThreadNameSpaceType::NETWORK)?;
                task()
            })?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// Enables the loopback interface of this thread's namespace, and makes every address local.
pub(super) fn configure_loopback() -> io::Result<()> {
    let netlink = Socket::new(libc::AF_NETLINK.into(), Type::RAW, None)?;
    // The fields of `struct ifinfomsg`: family and type, index, flags, and the mask of the flags.
    let link = [0, LOOPBACK_INDEX, libc::IFF_UP as u32, libc::IFF_UP as u32];
    send_request(&netlink, libc::RTM_NEWLINK, 0, link.map(u32::to_ne_bytes).as_flattened())?;
    add_local_route(&netlink, libc::AF_INET)?;
    // The kernel may lack IPv6.
    let _ = add_local_route(&netlink, libc::AF_INET6);
    Ok(())
}

/// Performs the equivalent of `ip route add local default dev lo` for the address `family`.
fn add_local_route(netlink: &Socket, family: i32) -> io::Result<()> {
    // `struct rtmsg` with prefix lengths and flags of zero, then one attribute of eight bytes.
    let route = [
        &[family as u8, 0, 0, 0][..],
        &[libc::RT_TABLE_LOCAL, libc::RTPROT_STATIC, libc::RT_SCOPE_HOST, libc::RTN_LOCAL],
        &[0; 4],
        [8, libc::RTA_OIF].map(u16::to_ne_bytes).as_flattened(),
        &LOOPBACK_INDEX.to_ne_bytes(),
    ]
    .concat();
    send_request(netlink, libc::RTM_NEWROUTE, libc::NLM_F_CREATE, &route)
}

/// Sends the netlink message `kind` with `payload`, and waits for its acknowledgement.
fn send_request(mut netlink: &Socket, kind: u16, flags: i32, payload: &[u8]) -> io::Result<()> {
    let flags = (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
    let mut message = Vec::from(((HEADER_LEN + payload.len()) as u32).to_ne_bytes());
    message.extend([kind, flags].map(u16::to_ne_bytes).as_flattened());
    message.resize(HEADER_LEN, 0);
    message.extend(payload);
    netlink.send(&message)?;
    let mut reply = [0; HEADER_LEN + size_of::<i32>()];
    netlink.read_exact(&mut reply)?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(-code)),
    }
}

/// Creates a non-blocking listener on `endpoint` in this thread's namespace.
pub(super) fn bind_listener(endpoint: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(endpoint), Type::STREAM.nonblocking(), None)?;
    socket.set_reuse_address(true)?;
    if endpoint.is_ipv6() {
        // Unlike in IPv4, a local route does not permit binding to its addresses.
        socket.set_freebind_v6(true)?;
    }
    socket.bind(&endpoint.into())?;
    socket.listen(libc::SOMAXCONN)?;
    Ok(socket.into())
}
