//! Detects that another program is writing a file.

#![expect(unsafe_code, reason = "file leases have no safe wrapper")]

use std::{fs::File, io, os::fd::AsRawFd};

use libc::c_int;

/// An `fcntl` command with one value on all Linux architectures. `libc` omits it on some.
const F_SETSIG: c_int = 10;

/// Magic numbers of NFS and SMB, which refuse a lease without a delegation, even with no writer.
const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];

/// Returns `true` if any process has `file`, which must be open read-only, open for writing.
///
/// The kernel refuses a read lease in exactly that case. The result is `false` where leases are
/// unavailable: on a network file system, and for a file of another user.
pub fn is_open_for_writing(file: &File) -> bool {
    // An open for writing during the lease raises a signal. Unlike SIGIO, SIGURG is ignored.
    let lease = call_fcntl(file, F_SETSIG, libc::SIGURG)
        .and_then(|()| call_fcntl(file, libc::F_SETLEASE, libc::F_RDLCK))
        .and_then(|()| call_fcntl(file, libc::F_SETLEASE, libc::F_UNLCK));
    lease.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        && rustix::fs::fstatfs(file)
            .is_ok_and(|stat| !NETWORK_FILE_SYSTEMS.contains(&(stat.f_type as u32)))
}

fn call_fcntl(file: &File, command: c_int, argument: c_int) -> io::Result<()> {
    // SAFETY: the descriptor is open, and the commands of this module take an integer argument.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
