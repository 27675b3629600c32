//! A global allocator that reports a failed allocation as an ordinary error.

use std::alloc::{GlobalAlloc, Layout, System};

const MESSAGE: &str = "error: out of memory: an allocation failed\n\
    hint: raise the memory limit (`ulimit -v`), then run `providerctl recover` if an apply was running\n";

/// The system allocator, except that a failed allocation prints an error and exits with status 1.
///
/// The standard library aborts instead, which dumps core and prints no hint.
pub struct ExitOnFailure;

fn exit_if_null(pointer: *mut u8) -> *mut u8 {
    if pointer.is_null() {
        // SAFETY: `MESSAGE` is valid for its length, and neither call allocates.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(1);
        }
    }
    pointer
}

// SAFETY: every method forwards its arguments to `System`, and returns that result or never
// returns.
unsafe impl GlobalAlloc for ExitOnFailure {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        exit_if_null(unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        exit_if_null(unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        exit_if_null(unsafe { System.realloc(pointer, layout, new_size) })
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller upholds the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}
