//! Reads and writes the ZIP subset of bundles: stored members, without flags, times or extra fields.
//!
//! ZIP libraries set the UTF-8 flag for non-ASCII names, which providers reject.

use std::{
    fs::File,
    io::{self, Write},
};

use crate::{Digest, Hasher, delta::Extent};

const LOCAL_SIGNATURE: &[u8] = b"PK\x03\x04";
const CENTRAL_SIGNATURE: &[u8] = b"PK\x01\x02";
const END_SIGNATURE: &[u8] = b"PK\x05\x06";
const MADE_ON_UNIX: &[u8] = &[0x14, 0x03];
const VERSION_NEEDED: &[u8] = &[20, 0];
/// Fixed header fields: no flags, no compression, and a time of midnight on 1 January 1980.
const FIXED_FIELDS: &[u8] = &[0, 0, 0, 0, 0, 0, 0x21, 0];

const LOCAL_HEADER_LEN: usize = 30;
const CENTRAL_HEADER_LEN: usize = 46;
const END_RECORD_LEN: usize = 22;

/// A sequential ZIP writer that hashes its output.
pub(super) struct Writer<W> {
    out: W,
    hasher: Hasher,
    len: u64,
    member_count: u64,
    directory: Vec<u8>,
}

impl<W: Write> Writer<W> {
    pub(super) fn new(out: W) -> Self {
        Self { out, hasher: Hasher::default(), len: 0, member_count: 0, directory: Vec::new() }
    }

    pub(super) fn add_member(&mut self, name: &str, mode: u32, data: &[u8]) -> io::Result<()> {
        let size = encode_little_endian::<4>(data.len() as u64)?;
        let crc = crc32fast::hash(data).to_le_bytes();
        let name_len = encode_little_endian::<2>(name.len() as u64)?;
        let header =
            [VERSION_NEEDED, FIXED_FIELDS, &crc, &size, &size, &name_len, &[0; 2]].concat();
        let (attributes, offset) =
            ((mode << 16).to_le_bytes(), encode_little_endian::<4>(self.len)?);
        for part in [
            CENTRAL_SIGNATURE,
            MADE_ON_UNIX,
            &header,
            &[0; 6],
            &attributes,
            &offset,
            name.as_bytes(),
        ] {
            self.directory.extend(part);
        }
        self.member_count += 1;
        self.write_parts(&[LOCAL_SIGNATURE, &header, name.as_bytes(), data])
    }

    /// Writes the central directory, and returns the digest and size of the archive.
    pub(super) fn finish(mut self) -> io::Result<(Digest, u64)> {
        let directory = std::mem::take(&mut self.directory);
        let member_count = encode_little_endian::<2>(self.member_count)?;
        let (size, offset) = (
            encode_little_endian::<4>(directory.len() as u64)?,
            encode_little_endian::<4>(self.len)?,
        );
        self.write_parts(&[
            &directory,
            END_SIGNATURE,
            &[0; 4],
            &member_count,
            &member_count,
            &size,
            &offset,
            &[0; 2],
        ])?;
        self.out.flush()?;
        Ok((self.hasher.finish(), self.len))
    }

    fn write_parts(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        for part in parts {
            self.out.write_all(part)?;
            self.hasher.update(part);
            self.len += part.len() as u64;
        }
        Ok(())
    }
}

/// Encodes `value` as a little-endian field of `N` bytes.
fn encode_little_endian<const N: usize>(value: u64) -> io::Result<[u8; N]> {
    if value >> (8 * N) != 0 {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "the bundle is too large for ZIP"));
    }
    Ok(std::array::from_fn(|index| value.to_le_bytes()[index]))
}

fn decode_little_endian(field: &[u8]) -> u64 {
    field.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte))
}

/// Reads the name and extent of each member of the archive in `file`, which is `len` bytes long.
pub(super) fn read_members(file: &File, len: u64) -> io::Result<Vec<(String, Extent)>> {
    let end_offset = len
        .checked_sub(END_RECORD_LEN as u64)
        .ok_or_else(|| create_format_error("it is too short"))?;
    let end_record = Extent { offset: end_offset, len: END_RECORD_LEN as u64 }.read(file)?;
    let directory_extent = Extent {
        offset: decode_little_endian(&end_record[16..20]),
        len: decode_little_endian(&end_record[12..16]),
    };
    if !end_record.starts_with(END_SIGNATURE)
        || directory_extent.offset + directory_extent.len != end_offset
    {
        return Err(create_format_error("it does not end with a ZIP directory"));
    }
    let directory = directory_extent.read(file)?;
    let mut rest = directory.as_slice();
    let mut members = Vec::new();
    let mut offset = 0;
    while !rest.is_empty() {
        let (name, extent) = read_member(file, &mut rest, offset)?;
        offset = extent.offset + extent.len;
        members.push((name, extent));
    }
    if offset != directory_extent.offset
        || members.len() as u64 != decode_little_endian(&end_record[10..12])
    {
        return Err(create_format_error("its central directory does not list every member"));
    }
    Ok(members)
}

/// Consumes one record of `directory`, which must describe the member at `offset`.
fn read_member(file: &File, directory: &mut &[u8], offset: u64) -> io::Result<(String, Extent)> {
    let create_truncated_error = || create_format_error("its directory is truncated");
    let record = directory.split_off(..CENTRAL_HEADER_LEN).ok_or_else(create_truncated_error)?;
    let name = directory
        .split_off(..decode_little_endian(&record[28..30]) as usize)
        .ok_or_else(create_truncated_error)?;
    let has_extras = decode_little_endian(&record[30..34]) != 0;
    if !record.starts_with(CENTRAL_SIGNATURE) || &record[8..16] != FIXED_FIELDS || has_extras {
        return Err(create_format_error(
            "a member is compressed, or has a time, a flag or extra fields",
        ));
    }
    let header = Extent { offset, len: (LOCAL_HEADER_LEN + name.len()) as u64 };
    let expected = [LOCAL_SIGNATURE, &record[6..32], name].concat();
    if decode_little_endian(&record[42..46]) != offset || header.read(file)? != expected {
        return Err(create_format_error("a member differs from its record in the directory"));
    }
    let name =
        String::from_utf8(name.to_vec()).map_err(|_| create_format_error("a name is not UTF-8"))?;
    Ok((name, Extent { offset: offset + header.len, len: decode_little_endian(&record[20..24]) }))
}

fn create_format_error(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}
