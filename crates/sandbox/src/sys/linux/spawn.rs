//! Starts a child without copying this process's memory, as `posix_spawn` does.
//!
//! `std::process::Command` can only run code before `execve` in a forked child, and forking a large
//! process with busy threads takes longer than all other startup steps together.

use std::{
    convert::Infallible,
    ffi::{c_int, c_void},
    mem::MaybeUninit,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    ptr,
};

use rustix::{
    io::Errno,
    process::{self, Pid, PidfdFlags, Signal},
};

use super::{errno::check_errno, exec::PreparedExec};
use crate::{Confinement, Error, invocation::Invocation, sys::unix::child::Child};

/// Size of the child's stack, in `u128` units to keep it aligned.
const STACK_WORDS: usize = 64 * 1024 / size_of::<u128>();

/// The state that the child shares with its parent. The child reports an error in `failure`.
struct ChildContext<'a> {
    prepared: &'a mut PreparedExec,
    streams: [BorrowedFd<'a>; 3],
    parent: Pid,
    failure: Option<Error>,
}

impl ChildContext<'_> {
    fn exec_program(&mut self) -> Result<Infallible, Error> {
        self.detach().map_err(Error::with_action("set up the new process"))?;
        self.prepared.exec()
    }

    fn detach(&self) -> Result<(), Errno> {
        // A new session also detaches the controlling terminal.
        process::setsid()?;
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(self.parent) {
            return Err(Errno::SRCH);
        }
        for (descriptor, stream) in (0..).zip(self.streams) {
            // SAFETY: the call replaces a standard stream in the child's own file descriptor table.
            check_errno(unsafe { libc::dup2(stream.as_raw_fd(), descriptor) })?;
        }
        Ok(())
    }
}

/// Returns once the child has executed its program, with `streams` as its standard streams.
pub(crate) fn spawn_confined(
    invocation: &Invocation<'_>,
    confinement: &Confinement,
    streams: [OwnedFd; 3],
) -> Result<Child, Error> {
    let prepared = &mut PreparedExec::prepare(invocation, confinement)?;
    let streams = streams.each_ref().map(AsFd::as_fd);
    let mut context = ChildContext { prepared, streams, parent: process::getpid(), failure: None };
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_WORDS);
    let stack_top = stack.as_mut_ptr_range().end.cast();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    let pid = with_signals_blocked(|| {
        // SAFETY: `CLONE_VFORK` suspends this thread until the child executes or exits, so the
        // child is the only user of `stack` and `context`. The child takes no lock and does not
        // allocate.
        check_errno(unsafe { libc::clone(child_main, stack_top, flags, (&raw mut context).cast()) })
    });
    let pid = pid.and_then(|pid| Pid::from_raw(pid as i32).ok_or(Errno::CHILD));
    let pid = pid.map_err(Error::with_action("start a process"))?;
    let child = Child::new(pid, process::pidfd_open(pid, PidfdFlags::empty()).ok());
    context.failure.map_or(Ok(child), Err)
}

extern "C" fn child_main(context: *mut c_void) -> c_int {
    // SAFETY: `spawn_confined` passes its `ChildContext`, and does not access it while this runs.
    let context = unsafe { &mut *context.cast::<ChildContext<'_>>() };
    let Err(error) = context.exec_program();
    context.failure = Some(error);
    127
}

/// Runs `task` with all signals blocked, so that a child runs no handler before resetting them.
fn with_signals_blocked<T>(task: impl FnOnce() -> T) -> T {
    let mut all_signals = MaybeUninit::uninit();
    let mut old_mask = MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises `all_signals`, and the second call initialises `old_mask`.
    unsafe {
        libc::sigfillset(all_signals.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all_signals.as_ptr(), old_mask.as_mut_ptr());
    }
    let result = task();
    // SAFETY: `old_mask` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, old_mask.as_ptr(), ptr::null_mut()) };
    result
}
