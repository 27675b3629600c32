//! Contains the code that depends on the operating system.

use std::{fs::File, io};

use crate::enums::{Arch, Os, Platform};

impl Platform {
    /// The platform that this program was built for.
    pub const CURRENT: Self = Self {
        os: if cfg!(target_os = "macos") { Os::Macos } else { Os::Linux },
        arch: if cfg!(target_arch = "aarch64") { Arch::Arm64 } else { Arch::X86_64 },
    };
}

/// Fills `buffer` from `offset` in `file`. Threads may share `file`.
#[cfg(unix)]
pub(crate) fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}
