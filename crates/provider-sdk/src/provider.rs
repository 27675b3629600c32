//! Defines the traits that a provider's author implements.

use std::{
    error::Error, fmt::Display, fs::File, io, path::Path, process::Command, sync::mpsc::Sender,
};

use protocol::{Declaration, Digest, RelPath, TargetScope, delta::Extent};

/// An error with a user-facing message, such as a validation failure.
pub type Problem = Box<dyn Error>;

/// A provider: the harness-specific behavior that the SDK requires.
pub trait Provider {
    /// Returns the provider's identity and writable paths. The SDK accesses no other path.
    fn declaration(&self) -> Declaration;

    /// Validates a file before planning. Any error rejects the bundle, and all errors are reported.
    /// [`Incoming::warn`] reports a problem without rejecting it.
    fn validate(&self, _file: &Incoming<'_>) -> Result<(), Problem> {
        Ok(())
    }

    /// Returns the `layout` response: a JSON object that gives the harness's path for each kind of
    /// component, as [`Layout::to_json`](crate::Layout::to_json) builds it.
    /// If `None`, users pass a layout to `providerctl provider add --layout`.
    fn layout(&self) -> Option<String> {
        None
    }

    /// Returns `Some(self)` to support `launch`.
    fn launcher(&self) -> Option<&dyn Launch> {
        None
    }

    /// Returns `Some(self)` to support installing, updating and removing the harness program.
    fn software(&self) -> Option<&dyn Software> {
        None
    }
}

/// Optional support for starting the harness.
pub trait Launch {
    /// Returns the command for the program under `prefix`, configured to use `home`.
    /// The SDK appends the user's arguments and calls `exec`.
    fn command(&self, home: &Path, prefix: &Path) -> Command;
}

/// Optional support for installing the harness program. The host downloads it; the SDK verifies the
/// download, unpacks it into `PREFIX/VERSION` and symlinks `PREFIX/bin/NAME` to it.
pub trait Software {
    /// Returns the program's name.
    fn name(&self) -> &str;

    /// Returns the versions that can be installed on this machine, with the default first.
    fn downloads(&self) -> Vec<Download>;

    /// Unpacks the verified `artifact` into the empty `dir`. Returns the program's relative path.
    fn unpack(&self, artifact: &Path, dir: &Path) -> Result<RelPath, Problem>;
}

/// One version of the harness program.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Download {
    /// The version, which is also the name of its directory.
    pub version: String,
    /// The HTTPS URL of the artifact.
    pub url: String,
    /// The digest of the artifact.
    pub digest: Digest,
    /// The size of the artifact in bytes.
    pub size: u64,
}

/// A file that a host requests to write.
#[derive(Debug)]
pub struct Incoming<'a> {
    /// The destination path, relative to the target.
    pub path: &'a RelPath,
    /// The target's scope; `None` for the harness's home.
    pub scope: Option<TargetScope>,
    /// `true` if the file will be executable.
    pub executable: bool,
    pub(crate) pack: &'a File,
    pub(crate) extent: Extent,
    pub(crate) warnings: &'a Sender<String>,
}

impl Incoming<'_> {
    /// Reports `message` about this file to the user. The file is still installed.
    pub fn warn(&self, message: impl Display) {
        // The receiver outlives every request.
        let _ = self.warnings.send(format!("`{}`: {message}", self.path));
    }

    /// Returns the file's size in bytes.
    pub fn size(&self) -> u64 {
        self.extent.len
    }

    /// Reads the file's content.
    pub fn bytes(&self) -> io::Result<Vec<u8>> {
        self.extent.read(self.pack)
    }

    /// Reads the file's content, which must be UTF-8.
    pub fn text(&self) -> io::Result<String> {
        String::from_utf8(self.bytes()?).map_err(io::Error::other)
    }
}
