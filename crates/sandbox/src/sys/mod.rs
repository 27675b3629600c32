//! Calls the operating system. No exported signature names a platform type.
//!
//! `unix` is common to the two back ends, `linux` and `posix`, which export the same items. The
//! feature `posix` selects the latter on Linux. A back end enforces an
//! [`IsolationLevel`](crate::IsolationLevel), or reports that level as unavailable.

#![expect(unsafe_code, reason = "some system calls have no safe wrapper")]

#[cfg(all(target_os = "linux", not(feature = "posix")))]
mod linux;
#[cfg(any(not(target_os = "linux"), feature = "posix"))]
mod posix;
mod unix;

#[cfg(all(target_os = "linux", not(feature = "posix")))]
pub use linux::*;
#[cfg(any(not(target_os = "linux"), feature = "posix"))]
pub use posix::*;
pub use unix::*;
