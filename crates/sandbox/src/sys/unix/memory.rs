//! Returns freed heap memory to the operating system.

/// Releases the pages that this process has freed, which the C library otherwise retains.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointer, and locks each arena that it trims.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Configures glibc's allocator so that freed memory can be released. Must be called at startup.
///
/// By default, glibc raises its mmap threshold as larger blocks are freed, and does not coalesce
/// small blocks.
pub fn configure_allocator() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the calls take no pointer, and lock the arena whose settings they change.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
        libc::mallopt(libc::M_MXFAST, 0);
        // Each further arena reserves 64 MiB of address space, which counts against `ulimit -v`.
        if rustix::process::getrlimit(rustix::process::Resource::As).current.is_some() {
            libc::mallopt(libc::M_ARENA_MAX, 1);
        } else {
            // Without padding, a worker's heap grows by one `mprotect` call for each page.
            libc::mallopt(libc::M_TOP_PAD, 16 << 20);
        }
    }
}
