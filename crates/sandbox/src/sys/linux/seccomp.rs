//! Builds and installs the seccomp filter.
//!
//! The filter is a denylist, since the confined programs may be written in any language.

use std::{collections::BTreeMap, io, os::unix::process::ExitStatusExt, process::ExitStatus};

use libc::c_long;
use rustix::io::Errno;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use super::errno::check_errno;
use crate::{Confinement, Error};

/// System calls that access other processes or the kernel, or that bypass the Landlock rules.
const ALWAYS_DENIED_CALLS: &[c_long] = &[
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_semget,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_mount_setattr,
    // Landlock restricts `truncate` only from ABI version 3.
    libc::SYS_truncate,
];

/// System calls that create or signal processes. Without children, a process needs no signals.
const PROCESS_CALLS: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_fork,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_vfork,
    libc::SYS_kill,
    libc::SYS_pidfd_send_signal,
];

// System calls with one number on every architecture, which `libc` does not always define.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
const FILE_SETATTR: c_long = 469;

const METADATA_BY_PATH_CALLS: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
    libc::SYS_fchmodat,
    libc::SYS_fchownat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    FCHMODAT2,
    SETXATTRAT,
    REMOVEXATTRAT,
    FILE_SETATTR,
];

pub(crate) fn build_filter(confinement: &Confinement) -> Result<BpfProgram, Error> {
    let denylist = Denylist::new(confinement).and_then(Denylist::compile);
    let denylist =
        denylist.map_err(io::Error::other).map_err(Error::with_action("build the filter"))?;
    let mut filter = build_enosys_filter();
    if confinement.stops_at_exec {
        filter.extend(build_return_if(
            libc::BPF_JEQ,
            libc::SYS_execve,
            libc::SECCOMP_RET_KILL_PROCESS,
        ));
    }
    if confinement.skips_sync {
        // With the error number 0, the call succeeds without running.
        for call in [libc::SYS_fsync, libc::SYS_fdatasync] {
            filter.extend(build_return_if(libc::BPF_JEQ, call, libc::SECCOMP_RET_ERRNO));
        }
    }
    filter.extend(denylist);
    Ok(filter)
}

/// Returns `true` if `status` is that of a process killed by [`Confinement::stop_at_exec`].
pub fn was_stopped_at_exec(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGSYS)
}

pub(crate) fn enforce_filter(filter: &BpfProgram) -> Result<(), Errno> {
    install_filter(filter, 0).map(drop)
}

/// Adds `filter` to this process with the `SECCOMP_FILTER_FLAG_*` bits in `flags`.
pub(crate) fn install_filter(filter: &BpfProgram, flags: libc::c_ulong) -> Result<i64, Errno> {
    let len = filter.len().try_into().map_err(|_| Errno::TOOBIG)?;
    let program = libc::sock_fprog { len, filter: filter.as_ptr().cast_mut().cast() };
    // SAFETY: both crates' `sock_filter` is the kernel's, and the kernel only copies the program.
    check_errno(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    })
}

/// Builds a filter prefix that returns `ENOSYS` for calls that seccomp cannot inspect, so that
/// programs fall back to other calls: `clone3`, io_uring, and the x32 ABI.
///
/// `seccompiler` allows one action per filter, and a second filter would double the startup cost.
fn build_enosys_filter() -> BpfProgram {
    const X32_SYSCALL_BIT: c_long = 0x4000_0000;
    let enosys_action = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
    let load_number = new_instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0);
    let mut filter = vec![load_number];
    filter.extend(build_return_if(libc::BPF_JGE, X32_SYSCALL_BIT, enosys_action));
    filter.extend(build_return_if(libc::BPF_JEQ, libc::SYS_clone3, enosys_action));
    filter.extend(build_return_if(libc::BPF_JEQ, libc::SYS_io_uring_setup, enosys_action));
    filter
}

/// Builds instructions that return `action` if `comparison` of the accumulator with `number` is
/// true.
pub(crate) fn build_return_if(comparison: u32, number: c_long, action: u32) -> [sock_filter; 2] {
    let skip_unless =
        sock_filter { jf: 1, ..new_instruction(libc::BPF_JMP | comparison, number as u32) };
    [skip_unless, new_instruction(libc::BPF_RET, action)]
}

pub(crate) fn new_instruction(code: u32, operand: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k: operand }
}

/// A condition on one argument: its index, the comparison, and the value to compare with.
struct ArgCondition(u8, SeccompCmpOp, u64);

fn arg_eq(index: u8, value: impl Into<i128>) -> ArgCondition {
    ArgCondition(index, SeccompCmpOp::Eq, value.into() as u64)
}

fn arg_ne(index: u8, value: i32) -> ArgCondition {
    ArgCondition(index, SeccompCmpOp::Ne, value as u64)
}

fn arg_masked_eq(index: u8, mask: i32, value: i32) -> ArgCondition {
    ArgCondition(index, SeccompCmpOp::MaskedEq(mask as u64), value as u64)
}

/// The calls that fail with `EPERM`: always if they have no rule, otherwise if any rule matches.
#[derive(Default)]
struct Denylist(BTreeMap<i64, Vec<SeccompRule>>);

impl Denylist {
    fn new(confinement: &Confinement) -> Result<Self, BackendError> {
        let mut denylist = Self::default();
        denylist.deny_all(ALWAYS_DENIED_CALLS);
        denylist.deny_if(
            libc::SYS_clone,
            [arg_masked_eq(0, libc::CLONE_NEWUSER, libc::CLONE_NEWUSER)],
        )?;
        denylist.deny_if(libc::SYS_prlimit64, [arg_ne(0, 0)])?;
        // These two requests inject terminal input.
        denylist.deny_if(libc::SYS_ioctl, [arg_eq(1, libc::TIOCSTI)])?;
        denylist.deny_if(libc::SYS_ioctl, [arg_eq(1, libc::TIOCLINUX)])?;
        denylist.deny_sockets(confinement.allows_network)?;
        if !confinement.allows_processes {
            denylist.deny_all(PROCESS_CALLS);
            denylist.deny_if(libc::SYS_clone, [arg_masked_eq(0, libc::CLONE_THREAD, 0)])?;
            denylist.deny_if(libc::SYS_prctl, [arg_eq(0, libc::PR_SET_PDEATHSIG)])?;
        }
        if confinement.memory_limit.is_some() {
            denylist.deny_uncounted_memory()?;
        }
        if !confinement.allows_metadata_by_path {
            denylist.deny_metadata_by_path()?;
        }
        Ok(denylist)
    }

    fn deny_sockets(&mut self, allows_network: bool) -> Result<(), BackendError> {
        // Unlike other socket types, one end of a datagram pair can send to a named socket.
        const TYPE_MASK: i32 = 0xf;
        self.deny_if(libc::SYS_socketpair, [arg_masked_eq(1, TYPE_MASK, libc::SOCK_DGRAM)])?;
        self.deny_if(libc::SYS_socketpair, [arg_masked_eq(1, TYPE_MASK, libc::SOCK_RAW)])?;
        self.deny_if(libc::SYS_socketpair, [arg_ne(0, libc::AF_UNIX)])?;
        if !allows_network {
            self.deny_all(&[libc::SYS_socket]);
            return Ok(());
        }
        // Name resolution queries the machine's addresses over netlink.
        let families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
        self.deny_if(libc::SYS_socket, families.map(|family| arg_ne(0, family)))?;
        self.deny_if(
            libc::SYS_socket,
            [arg_eq(0, libc::AF_NETLINK), arg_ne(2, libc::NETLINK_ROUTE)],
        )
    }

    /// Denies the kinds of memory that `RLIMIT_DATA` does not count.
    fn deny_uncounted_memory(&mut self) -> Result<(), BackendError> {
        let map_flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
        self.deny_all(&[libc::SYS_memfd_create]);
        self.deny_if(libc::SYS_mmap, [arg_masked_eq(3, map_flags, map_flags)])?;
        self.deny_if(libc::SYS_mmap, [arg_masked_eq(3, libc::MAP_GROWSDOWN, libc::MAP_GROWSDOWN)])
    }

    fn deny_metadata_by_path(&mut self) -> Result<(), BackendError> {
        self.deny_all(METADATA_BY_PATH_CALLS);
        // With a null path, `utimensat` sets the times of a file that is open already.
        let has_path = SeccompCondition::new(1, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)?;
        self.0.insert(libc::SYS_utimensat, vec![SeccompRule::new(vec![has_path])?]);
        Ok(())
    }

    fn deny_all(&mut self, calls: &[c_long]) {
        self.0.extend(calls.iter().map(|&call| (call, Vec::new())));
    }

    /// Denies `call` if all conditions in `arguments` match, comparing the low 32 bits.
    fn deny_if(
        &mut self,
        call: c_long,
        arguments: impl IntoIterator<Item = ArgCondition>,
    ) -> Result<(), BackendError> {
        let conditions = arguments.into_iter().map(|ArgCondition(index, comparison, value)| {
            SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value)
        });
        let rule = SeccompRule::new(conditions.collect::<Result<_, _>>()?)?;
        self.0.entry(call).or_default().push(rule);
        Ok(())
    }

    fn compile(self) -> Result<BpfProgram, BackendError> {
        let eperm_action = SeccompAction::Errno(libc::EPERM as u32);
        let architecture = std::env::consts::ARCH.try_into()?;
        SeccompFilter::new(self.0, SeccompAction::Allow, eperm_action, architecture)?.try_into()
    }
}
