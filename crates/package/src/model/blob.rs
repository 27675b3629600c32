//! File contents, identified by digest and read on demand.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use protocol::{Digest, RelPath, delta::FileState};
use serde::{Deserialize, Serialize};

/// The content of one file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    /// The digest and the executable bit.
    pub state: FileState,
    /// Length in bytes.
    pub len: u64,
    /// The location of the bytes.
    pub data: BlobSource,
}

/// The location of the bytes of a [`Blob`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlobSource {
    /// Generated or repaired text, in memory.
    Text(Arc<str>),
    /// A file, which may have changed since it was hashed.
    File(Arc<Path>),
    /// A file that git checked out with CRLF line endings, which are read as LF.
    CrlfFile(Arc<Path>),
    /// The content of a patched file, in memory.
    Bytes(Arc<[u8]>),
}

/// The files of a directory, sorted by relative path.
pub type FileList = Arc<[(RelPath, Blob)]>;

impl Blob {
    /// Creates a non-executable blob that contains `text`.
    pub fn from_text(text: impl Into<Arc<str>>) -> Self {
        let text = text.into();
        let state = FileState { digest: Digest::of(text.as_bytes()), executable: false };
        Self { state, len: text.len() as u64, data: BlobSource::Text(text) }
    }

    /// Returns a blob that contains `text`, and has this blob's executable bit.
    pub fn with_text(&self, text: String) -> Self {
        let mut blob = Self::from_text(text);
        blob.state.executable = self.state.executable;
        blob
    }

    /// Creates a blob that contains `bytes`.
    pub(crate) fn from_bytes(bytes: &[u8], executable: bool) -> Self {
        let state = FileState { digest: Digest::of(bytes), executable };
        Self { state, len: bytes.len() as u64, data: BlobSource::Bytes(bytes.into()) }
    }

    /// Reads the content and verifies it against the digest.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let bytes = self.data.read(self.len)?;
        match &self.data {
            BlobSource::File(path) | BlobSource::CrlfFile(path)
                if Digest::of(&bytes) != self.state.digest =>
            {
                let message = format!("`{}` changed while it was being read", path.display());
                Err(io::Error::other(message))
            }
            _ => Ok(bytes),
        }
    }
}

impl BlobSource {
    /// Reads the content without verifying it. Stops reading a file once it exceeds `expected_len`.
    pub fn read(&self, expected_len: u64) -> io::Result<Vec<u8>> {
        match self {
            Self::Text(text) => Ok(text.as_bytes().to_vec()),
            Self::Bytes(bytes) => Ok(bytes.to_vec()),
            Self::File(path) => read_at_most(path, expected_len + 1),
            Self::CrlfFile(path) => Ok(convert_to_lf(&read_at_most(path, 2 * expected_len + 2)?)),
        }
    }
}

fn read_at_most(path: &Path, max_len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(max_len as usize);
    File::open(path)?.take(max_len).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Replaces each CRLF in `bytes` with LF.
pub fn convert_to_lf(bytes: &[u8]) -> Vec<u8> {
    let mut converted_bytes = Vec::with_capacity(bytes.len());
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        match line.strip_suffix(b"\r\n") {
            Some(text) => converted_bytes.extend(text.iter().chain(b"\n")),
            None => converted_bytes.extend(line),
        }
    }
    converted_bytes
}
