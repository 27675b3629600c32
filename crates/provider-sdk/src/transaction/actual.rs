//! Reads the on-disk state of the files in a delta.

use std::{
    ffi::OsStr,
    fs::{File, Metadata},
    io,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use diagnostics::IoContext;
use protocol::{
    Classification, Digest, classify,
    delta::{FileChange, FileState},
};
use providerctl_fs::{get_mode, is_executable};

use crate::{
    dir::{Dir, FileLookup},
    error::Result,
};

const NANOS_PER_MILLI: u32 = 1_000_000;

pub(crate) enum ActualState {
    File(FileState, Box<Metadata>),
    Missing,
    Directory,
    /// A symlink or a special file.
    Other,
}

impl ActualState {
    pub(crate) fn read(dir: &Dir, name: &OsStr) -> Result<Self> {
        Ok(match dir.open(name)? {
            FileLookup::File(file, metadata) => {
                let (digest, _) = Digest::from_reader(file).path_context("read", dir.join(name))?;
                let state = FileState { digest, executable: is_executable(&metadata) };
                Self::File(state, Box::new(metadata))
            }
            FileLookup::Missing => Self::Missing,
            FileLookup::Directory => Self::Directory,
            FileLookup::Other => Self::Other,
        })
    }

    /// Classifies this state for `change`. A directory counts as an absent file.
    pub(super) fn classify(&self, change: &FileChange) -> Classification {
        let actual = match self {
            Self::File(state, _) => Some(*state),
            Self::Missing | Self::Directory => None,
            Self::Other => return Classification::Diverged,
        };
        classify(change.prior, change.desired.map(|new| new.state), actual)
    }
}

/// Returns the permission bits of `old`, with only the execute bits adjusted to `executable`.
pub(super) fn derive_mode(old: &Metadata, executable: bool) -> u32 {
    let mode = get_mode(old) & 0o777;
    match (is_executable(old), executable) {
        (false, true) => mode | 0o100 | (mode & 0o044) >> 2,
        (true, false) => mode & !0o111,
        _ => mode,
    }
}

/// Sets the modification time of a finished `file` to before the current clock tick. Any later edit
/// then changes the mtime, so a host can cache the stat that it reads after the commit.
///
/// The digits below one millisecond are a tag of `digest`, if it is given; see [`has_time_tag`].
pub(super) fn backdate_mtime(file: &File, digest: Option<Digest>) -> io::Result<()> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_err(io::Error::other)?;
    let remainder = Duration::from_nanos((now.subsec_nanos() % NANOS_PER_MILLI).into());
    let tag = Duration::from_nanos(digest.map_or(0, compute_time_tag).into());
    file.set_modified(UNIX_EPOCH + now - remainder - Duration::from_millis(51) + tag)
}

/// Returns `true` if `metadata` has the modification time that [`backdate_mtime`] set for `digest`.
///
/// A power failure preserves that time, but an edit or a replacement does not. On a filesystem with
/// coarse timestamps the result is `false`, so a corrupt file is reported instead of rewritten.
pub(super) fn has_time_tag(metadata: &Metadata, digest: Digest) -> bool {
    providerctl_fs::Stat::from(metadata).modified.0.rem_euclid(i64::from(NANOS_PER_MILLI))
        == i64::from(compute_time_tag(digest))
}

/// Derives an odd number of nanoseconds from `digest`, which no rounded timestamp has.
fn compute_time_tag(digest: Digest) -> u32 {
    let prefix = digest.as_bytes().iter().take(4).fold(0, |sum, byte| sum << 8 | u32::from(*byte));
    (prefix % NANOS_PER_MILLI) | 1
}
