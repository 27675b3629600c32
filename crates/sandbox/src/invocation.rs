//! Describes the program that a back end starts, and its limits.

use std::{ffi::OsString, fs::File, path::PathBuf, time::Duration};

/// A program with its arguments, environment and working directory.
#[derive(Clone)]
pub(crate) struct Invocation<'a> {
    pub(crate) program: PathBuf,
    pub(crate) args: Vec<OsString>,
    /// Entries of the form `NAME=value`.
    pub(crate) env: Vec<OsString>,
    pub(crate) dir: PathBuf,
    pub(crate) inherited_file: Option<&'a File>,
}

/// Limits on a child's running time and output size.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Maximum running time, or maximum time for one reply of a session.
    pub timeout: Duration,
    /// Maximum number of bytes on standard output.
    pub max_stdout_bytes: usize,
    /// Maximum number of bytes on standard error.
    pub max_stderr_bytes: usize,
}
