//! The seccomp filter that reports file operations, and the descriptor on which they arrive.

use std::{
    io, mem,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
};

use libc::{seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::{Errno, retry_on_intr},
};
use seccompiler::sock_filter;

use super::operation::{OPEN_CALLS, Outcome, WRITE_CALLS, WRITE_FLAGS};
use crate::sys::linux::{
    errno::check_errno,
    seccomp::{self, build_return_if, new_instruction},
};

/// Installs the filter in this process, and returns its listener. The filter reports each write,
/// and with `reports_reads` each call that may open a file for reading.
pub(super) fn install_filter(reports_reads: bool) -> Result<OwnedFd, Errno> {
    const NO_CONTENT_FLAGS: i32 = libc::O_PATH | libc::O_DIRECTORY;
    let load_word =
        |offset: usize| new_instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32);
    let (notify_action, allow_action) = (libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_RET_ALLOW);
    let read_action = if reports_reads { notify_action } else { allow_action };
    let mut filter = vec![load_word(mem::offset_of!(libc::seccomp_data, nr))];
    // A filter cannot read the flags of `openat2`, so programs must fall back to `openat`.
    let enosys_action = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
    filter.extend(build_return_if(libc::BPF_JEQ, libc::SYS_openat2, enosys_action));
    for &call in WRITE_CALLS {
        filter.extend(build_return_if(libc::BPF_JEQ, call, notify_action));
    }
    for &(call, flags_index) in OPEN_CALLS {
        let mut block =
            vec![load_word(mem::offset_of!(libc::seccomp_data, args) + 8 * flags_index)];
        block.extend(build_return_if(libc::BPF_JSET, WRITE_FLAGS.bits() as _, notify_action));
        block.extend(build_return_if(libc::BPF_JSET, NO_CONTENT_FLAGS.into(), allow_action));
        block.push(new_instruction(libc::BPF_RET, read_action));
        let comparison = new_instruction(libc::BPF_JMP | libc::BPF_JEQ, call as u32);
        filter.push(sock_filter { jf: block.len() as u8, ..comparison });
        filter.extend(block);
    }
    filter.push(new_instruction(libc::BPF_RET, allow_action));
    // Without the second flag, a signal would restart a call that the broker has already performed.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let descriptor = seccomp::install_filter(&filter, flags)?;
    // SAFETY: with `NEW_LISTENER`, the call returns a new descriptor that nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) })
}

/// The seccomp notification descriptor, owned by the broker.
pub(super) struct Listener(OwnedFd);

impl Listener {
    /// Closes every descriptor but `listener`, so that the program's pipes close when it exits.
    ///
    /// # Safety
    ///
    /// The caller must not use or drop any other descriptor afterwards.
    pub(super) unsafe fn from_sole_descriptor(listener: OwnedFd) -> Result<Self, Errno> {
        // SAFETY: the caller no longer uses any other descriptor, and 0 is an unowned copy of
        // `listener`.
        unsafe {
            for stream in 0..3 {
                check_errno(libc::dup2(listener.as_raw_fd(), stream))?;
            }
            drop(listener);
            check_errno(libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0))?;
            Ok(Self(OwnedFd::from_raw_fd(0)))
        }
    }

    /// Waits for a system call. Returns `None` once no process uses the filter.
    pub(super) fn receive(&self) -> io::Result<Option<seccomp_notif>> {
        loop {
            let mut descriptors = [PollFd::new(&self.0, PollFlags::IN)];
            retry_on_intr(|| poll(&mut descriptors, None))?;
            if !descriptors[0].revents().contains(PollFlags::IN) {
                return Ok(None);
            }
            // SAFETY: the structure holds only integers, and the kernel requires it to be zeroed.
            let mut notification: seccomp_notif = unsafe { mem::zeroed() };
            // SAFETY: this request takes a `seccomp_notif`.
            match unsafe { self.call_ioctl(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification) } {
                Ok(_) => return Ok(Some(notification)),
                Err(Errno::NOENT | Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Completes the system call `id` with `outcome`. For `None`, the kernel runs the call.
    pub(super) fn respond(&self, id: u64, outcome: Option<Result<Outcome, Errno>>) {
        let result = outcome.map(|outcome| match outcome? {
            Outcome::Done => Ok(0),
            Outcome::Opened { file, close_on_exec } => {
                let newfd_flags = if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 };
                let srcfd = file.as_raw_fd() as u32;
                let mut request =
                    seccomp_notif_addfd { id, flags: 0, srcfd, newfd: 0, newfd_flags };
                // SAFETY: this request takes a `seccomp_notif_addfd`.
                unsafe { self.call_ioctl(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) }
            }
        });
        let (val, error, flags) = match result {
            Some(Ok(value)) => (value, 0, 0),
            Some(Err(error)) => (0, -error.raw_os_error(), 0),
            None => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        };
        let mut response = seccomp_notif_resp { id, val, error, flags };
        // SAFETY: this request takes a `seccomp_notif_resp`. The call fails only if the process has
        // exited.
        let _ = unsafe { self.call_ioctl(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// # Safety
    ///
    /// `T` must be the argument type of `request`.
    unsafe fn call_ioctl<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i64, Errno> {
        // SAFETY: the caller guarantees the type, and the reference is valid for writes.
        check_errno(unsafe {
            libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument))
        })
    }
}
