//! Calls the operating system. No exported signature names a platform type.
//!
//! `unix` is common to all systems. `linux` and `macos` add what POSIX lacks. `posix` has portable
//! replacements for Linux's faster calls, and the feature `posix` selects them on Linux too.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(any(not(target_os = "linux"), feature = "posix"))]
mod posix;
mod unix;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
#[cfg(any(not(target_os = "linux"), feature = "posix"))]
pub use posix::*;
pub use unix::*;
