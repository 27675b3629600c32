//! Distinguishes a write that a power failure lost from a file that the user edited or replaced.

use std::fs;

use package::Stat;
use workspace::AppliedEntry;

use crate::{state::store::Store, target::reader::ResolvedPath};

/// Returns `true` if `resolved` is the file that was written for `entry`, with some data lost.
///
/// Returns `false` if the file is unreadable, or if `store` lacks its expected content.
pub(super) fn is_torn(entry: &AppliedEntry, resolved: &ResolvedPath, store: &Store) -> bool {
    let Some(stat) = resolved.stat.filter(|stat| is_unmodified_inode(entry, stat)) else {
        return false;
    };
    let stored_bytes = store.find(&entry.state.digest).filter(|bytes| stat.len <= bytes.len());
    stored_bytes.and_then(|bytes| bytes.read().ok()).is_some_and(|expected| {
        fs::read(&resolved.real).is_ok_and(|actual| is_partial_write(&actual, &expected))
    })
}

/// Returns `true` if `stat` has the inode and modification time of the unsynced write.
fn is_unmodified_inode(entry: &AppliedEntry, stat: &Stat) -> bool {
    entry.cached_stat.zip(entry.unsynced_write_time).is_some_and(|(cached_stat, write_time)| {
        cached_stat.inode == stat.inode
            && (cached_stat.modified..=write_time).contains(&stat.modified)
    })
}

/// Returns `true` if `actual` is `expected` with its tail truncated or some bytes zeroed.
fn is_partial_write(actual: &[u8], expected: &[u8]) -> bool {
    actual != expected && providerctl_fs::is_partial_copy(actual, expected)
}

#[cfg(test)]
mod tests {
    use super::is_partial_write;

    #[test]
    fn partial_write_contains_no_foreign_bytes() {
        let cases = [
            ("", true),
            ("ab", true),
            ("\0\0\0\0", true),
            ("a\0\0d", true),
            ("abcd", false),
            ("ax", false),
            ("abcd\0", false),
        ];
        for (actual, expected) in cases {
            assert_eq!(is_partial_write(actual.as_bytes(), b"abcd"), expected, "{actual:?}");
        }
    }
}
