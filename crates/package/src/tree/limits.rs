//! Size limits for a package.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const MIB: u64 = 1 << 20;

/// Maximum size of a parsed file, such as a `SKILL.md` or a manifest.
pub(crate) const MAX_PARSED_LEN: u64 = 4 * MIB;
/// Maximum size of any file of a component.
pub(crate) const MAX_FILE_LEN: u64 = 64 * MIB;
/// Maximum directory nesting depth.
pub(crate) const MAX_DEPTH: usize = 32;

const MAX_ENTRIES: u64 = 250_000;
const MAX_PACKAGE_BYTES: u64 = 1024 * MIB;

/// Counters of the files and bytes of one source, checked against the limits.
#[derive(Default)]
pub(crate) struct Quota {
    entry_count: AtomicU64,
    byte_count: AtomicU64,
}

impl Quota {
    /// Counts one file or directory of `len` bytes.
    pub(crate) fn consume(&self, len: u64) -> Result<(), String> {
        if self.entry_count.fetch_add(1, Relaxed) >= MAX_ENTRIES {
            return Err(format!(
                "the package is over the limit of {MAX_ENTRIES} files and directories"
            ));
        }
        if len > MAX_PACKAGE_BYTES
            || self.byte_count.fetch_add(len, Relaxed) + len > MAX_PACKAGE_BYTES
        {
            return Err(format!(
                "the package is over the limit of {} MiB",
                MAX_PACKAGE_BYTES / MIB
            ));
        }
        Ok(())
    }
}

/// Rejects a file of `len` bytes if `len` exceeds `limit`.
pub(crate) fn check_len(len: u64, limit: u64) -> Result<(), String> {
    if len > limit {
        return Err(format!("the file has {len} bytes, over the limit of {} MiB", limit / MIB));
    }
    Ok(())
}
