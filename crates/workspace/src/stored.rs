//! Defines the container of the host's binary files: a header with a checksum, then postcard.
//!
//! The header line is `providerctl KIND VERSION crc32:XXXXXXXX`. The checksum covers kind, version
//! and body, which distinguishes a corrupt file from a newer version. A header without a checksum
//! is also accepted.

use std::path::Path;

use diagnostics::{Error, Result};
use protocol::Digest;
use providerctl_fs::durable;
use serde::{Serialize, de::DeserializeOwned};

const CHECKSUM_PREFIX: &str = " crc32:";

/// The result of reading a [`Stored`] file.
#[derive(Debug, PartialEq)]
pub enum LoadOutcome<T> {
    /// The decoded value.
    Intact(T),
    /// The file fails its checksum, or has none and does not decode.
    Corrupt,
    /// The file does not exist.
    Missing,
}

impl<T> LoadOutcome<T> {
    pub(crate) fn into_intact(self) -> Option<T> {
        match self {
            Self::Intact(value) => Some(value),
            Self::Corrupt | Self::Missing => None,
        }
    }
}

/// A value that the host stores in a binary file.
pub trait Stored: Serialize + DeserializeOwned {
    /// The kind and current version, with a final newline.
    const HEADER: &str;

    /// Decodes the `body` of an earlier version, whose [`HEADER`](Self::HEADER) was `header`.
    fn migrate(_header: &str, _body: &[u8]) -> Option<Self> {
        None
    }

    /// Encodes the value with its header and checksum.
    fn encode(&self) -> Result<Vec<u8>> {
        let label = Self::HEADER.trim_end();
        let placeholder = format_header(label, 0).into_bytes();
        let body_offset = placeholder.len();
        let mut bytes = postcard::to_extend(self, placeholder)
            .map_err(|cause| Error::new_invalid(format!("cannot encode {label}: {cause}")))?;
        let (header, body) = bytes.split_at_mut(body_offset);
        header.copy_from_slice(format_header(label, compute_checksum(label, body)).as_bytes());
        Ok(bytes)
    }

    /// Decodes `bytes`, unless they are corrupt or of an unknown version.
    fn decode(bytes: &[u8]) -> Option<Self> {
        Container::parse(bytes)?.decode()
    }

    /// Reads the file at `path`. An intact file of an unknown version is an error.
    fn load_checked(path: &Path) -> Result<LoadOutcome<Self>> {
        load_with_decoder(path, |container| container.decode())
    }

    /// Reads the file at `path`, if it exists. A corrupt file is an error.
    fn load(path: &Path) -> Result<Option<Self>> {
        match Self::load_checked(path)? {
            LoadOutcome::Corrupt => {
                Err(Error::new_invalid(format!("`{}` is corrupt", path.display())))
            }
            loaded => Ok(loaded.into_intact()),
        }
    }

    /// Checks the file at `path`, and decodes only its first field, which is a `T` in every version.
    fn load_head<T: DeserializeOwned>(path: &Path) -> Result<LoadOutcome<T>> {
        load_with_decoder(path, |container| {
            // Only decoding can show that a file is intact if it has no checksum.
            if !container.has_checksum || container.header != Self::HEADER {
                container.decode::<Self>()?;
            }
            postcard::from_bytes(container.body).ok()
        })
    }
}

/// Reads the small file at `path` and returns its digest, if it exists.
pub fn read_digest(path: &Path) -> Result<Option<Digest>> {
    Ok(durable::read_file(path)?.map(Digest::of))
}

/// A file whose checksum, if it has one, is correct.
struct Container<'a> {
    header: String,
    body: &'a [u8],
    has_checksum: bool,
}

impl<'a> Container<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (line, body) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n')? + 1);
        let line = str::from_utf8(line).ok()?;
        let Some((label, _)) = line.split_once(CHECKSUM_PREFIX) else {
            return Some(Self { header: line.to_owned(), body, has_checksum: false });
        };
        (line == format_header(label, compute_checksum(label, body))).then(|| Self {
            header: format!("{label}\n"),
            body,
            has_checksum: true,
        })
    }

    fn decode<T: Stored>(&self) -> Option<T> {
        if self.header != T::HEADER {
            return T::migrate(&self.header, self.body);
        }
        let (value, rest) = postcard::take_from_bytes(self.body).ok()?;
        rest.is_empty().then_some(value)
    }
}

fn load_with_decoder<T>(
    path: &Path,
    decode: impl FnOnce(&Container) -> Option<T>,
) -> Result<LoadOutcome<T>> {
    let Some(bytes) = durable::read_file(path)? else { return Ok(LoadOutcome::Missing) };
    let Some(container) = Container::parse(&bytes) else { return Ok(LoadOutcome::Corrupt) };
    match decode(&container) {
        Some(value) => Ok(LoadOutcome::Intact(value)),
        None if container.has_checksum => {
            let message = format!("`{}` was written by a newer providerctl", path.display());
            Err(Error::new_invalid(message).hint("upgrade providerctl"))
        }
        None => Ok(LoadOutcome::Corrupt),
    }
}

fn format_header(label: &str, checksum: u32) -> String {
    format!("{label}{CHECKSUM_PREFIX}{checksum:08x}\n")
}

fn compute_checksum(label: &str, body: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(label.as_bytes());
    hasher.update(body);
    hasher.finalize()
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Version1(u8, String);

    impl Stored for Version1 {
        const HEADER: &str = "providerctl sample 1\n";
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Version2(u8);

    impl Stored for Version2 {
        const HEADER: &str = "providerctl sample 2\n";

        fn migrate(header: &str, body: &[u8]) -> Option<Self> {
            let old: Version1 = postcard::from_bytes(body).ok()?;
            (header == Version1::HEADER).then_some(Self(old.0))
        }
    }

    fn load_bytes<T: Stored>(bytes: &[u8]) -> Result<LoadOutcome<T>> {
        let file = tempfile::NamedTempFile::new().expect("a temporary file");
        std::fs::write(&file, bytes).expect("a writable file");
        T::load_checked(file.path())
    }

    #[test]
    fn every_bit_flip_and_truncation_is_detected() -> Result<()> {
        let bytes = Version1(7, "text".into()).encode()?;
        assert_eq!(load_bytes(&bytes)?, LoadOutcome::Intact(Version1(7, "text".into())));
        for bit in 0..bytes.len() * 8 {
            let mut corrupted_bytes = bytes.clone();
            corrupted_bytes[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(
                load_bytes::<Version1>(&corrupted_bytes)?,
                LoadOutcome::Corrupt,
                "bit {bit}"
            );
        }
        for len in 0..bytes.len() {
            assert_eq!(
                load_bytes::<Version1>(&bytes[..len])?,
                LoadOutcome::Corrupt,
                "length {len}"
            );
        }
        Ok(())
    }

    #[test]
    fn earlier_version_without_checksum_is_migrated() -> Result<()> {
        let bytes = b"providerctl sample 1\n\x07\x01a";
        assert_eq!(load_bytes(bytes)?, LoadOutcome::Intact(Version1(7, "a".into())));
        assert_eq!(load_bytes(bytes)?, LoadOutcome::Intact(Version2(7)));
        Ok(())
    }

    #[test]
    fn newer_version_is_an_error() -> Result<()> {
        let error = load_bytes::<Version1>(&Version2(7).encode()?).expect_err("unknown version");
        assert!(error.to_string().contains("newer providerctl"), "{error}");
        Ok(())
    }
}
