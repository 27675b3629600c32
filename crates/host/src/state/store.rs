//! Stores in packs, by digest, the file contents that an apply writes or overwrites.
//!
//! A pack is the concatenated contents, then their table, then the table's offset in eight bytes.

use std::{
    collections::hash_map::Entry,
    fs::{File, OpenOptions},
    io::{self, BufWriter, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use foldhash::{HashMap, HashMapExt, HashSet};
use package::BlobSource;
use protocol::{Digest, Hasher, delta::Extent};
use providerctl_fs::{durable, read_at, read_exact_at, write_all_at};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use workspace::Stored;

/// Number of bytes that one thread copies at a time.
const BATCH_BYTES: u64 = 256 << 10;

#[derive(Debug, Serialize, Deserialize)]
struct Table(Vec<(Digest, Extent)>);

impl Stored for Table {
    const HEADER: &str = "providerctl pack 1\n";
}

/// Bytes that can be copied into a pack.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Bytes {
    Data(BlobSource, u64),
    Packed(Arc<Path>, Extent),
}

impl Bytes {
    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Data(_, len) | Self::Packed(_, Extent { len, .. }) => *len,
        }
    }

    fn copy_to(&self, writer: &mut impl Write, buffer: &mut [u8]) -> Result<()> {
        let (path, offset) = match self {
            Self::Data(BlobSource::Text(text), _) => {
                return writer.write_all(text.as_bytes()).path_context("write", "the store");
            }
            Self::Data(BlobSource::Bytes(bytes), _) => {
                return writer.write_all(bytes).path_context("write", "the store");
            }
            Self::Data(data @ BlobSource::CrlfFile(path), len) => {
                let bytes = data.read(*len).path_context("read", path)?;
                if bytes.len() as u64 != *len {
                    return Err(create_stale_error(path));
                }
                return writer.write_all(&bytes).path_context("write", "the store");
            }
            Self::Data(BlobSource::File(path), _) => (path, 0),
            Self::Packed(path, extent) => (path, extent.offset),
        };
        let file = File::open(path).path_context("read", path)?;
        let mut copied_bytes = 0;
        while copied_bytes < self.len() {
            let size = buffer.len().min((self.len() - copied_bytes) as usize);
            match read_at(&file, &mut buffer[..size], offset + copied_bytes)
                .path_context("read", path)?
            {
                0 => return Err(create_stale_error(path)),
                count => {
                    writer.write_all(&buffer[..count]).path_context("write", "the store")?;
                    copied_bytes += count as u64;
                }
            }
        }
        Ok(())
    }

    fn has_digest(&self, digest: &Digest) -> bool {
        let mut hasher = Hasher::default();
        self.copy_to(&mut hasher, &mut [0; 16 << 10]).is_ok() && hasher.finish() == *digest
    }

    pub(crate) fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_to(&mut bytes, &mut [0; 16 << 10])?;
        Ok(bytes)
    }
}

pub(crate) fn create_stale_error(path: &Path) -> Error {
    Error::new(ErrorKind::Stale, format!("`{}` changed after the plan was made", path.display()))
}

/// The extent of each content in one pack.
pub(crate) type Extents = HashMap<Digest, Extent>;

/// Reads the extents of the pack at `path`, or returns `None` if it is missing or incomplete.
pub(crate) fn read_extents(path: &Path) -> Option<Extents> {
    read_table(path).ok()?.map(|Table(table)| table.into_iter().collect())
}

pub(crate) fn create_missing_content_error(digest: &Digest) -> Error {
    Error::new(
        ErrorKind::NotFound,
        format!("the content {digest} is missing from the store, or corrupt"),
    )
    .hint("a generation that needs it cannot be undone; other generations are not affected")
}

/// A pack whose layout is known before any of it is written.
pub(crate) struct Pack {
    pub path: PathBuf,
    pub extents: Extents,
    contents: Vec<(Digest, Extent, Bytes)>,
    end_offset: u64,
}

impl Pack {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, extents: HashMap::new(), contents: Vec::new(), end_offset: 0 }
    }

    /// Allocates an extent for `digest`. Calls `get_bytes` unless the pack already contains it.
    pub(crate) fn add(
        &mut self,
        digest: Digest,
        get_bytes: impl FnOnce() -> Result<Bytes>,
    ) -> Result<()> {
        if let Entry::Vacant(vacant) = self.extents.entry(digest) {
            let bytes = get_bytes()?;
            let extent = *vacant.insert(Extent { offset: self.end_offset, len: bytes.len() });
            self.end_offset += extent.len;
            self.contents.push((digest, extent, bytes));
        }
        Ok(())
    }

    pub(crate) fn contains(&self, digest: &Digest) -> bool {
        self.extents.contains_key(digest)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.contents.is_empty()
    }

    /// Writes the pack, and returns the file for the caller to sync.
    pub(crate) fn write(&self) -> Result<File> {
        let file = durable::create_private_file(&self.path)?;
        let batches: Vec<_> = self
            .contents
            .chunk_by(|a, b| a.1.offset / BATCH_BYTES == b.1.offset / BATCH_BYTES)
            .collect();
        batches.into_par_iter().try_for_each_init(
            || vec![0; 64 << 10],
            |buffer, batch| {
                let mut batch_file = OpenOptions::new()
                    .write(true)
                    .open(&self.path)
                    .path_context("write", &self.path)?;
                batch_file
                    .seek(SeekFrom::Start(batch[0].1.offset))
                    .path_context("write", &self.path)?;
                let mut writer = BufWriter::with_capacity(96 << 10, batch_file);
                batch.iter().try_for_each(|(_, _, bytes)| bytes.copy_to(&mut writer, buffer))?;
                writer.flush().path_context("write", &self.path)
            },
        )?;
        let mut trailer =
            Table(self.contents.iter().map(|(digest, extent, _)| (*digest, *extent)).collect())
                .encode()?;
        trailer.extend(self.end_offset.to_le_bytes());
        write_all_at(&file, &trailer, self.end_offset).path_context("write", &self.path)?;
        Ok(file)
    }

    /// Verifies every digest in the written pack, which fails if a source file has changed.
    pub(crate) fn verify(&self) -> Result<()> {
        let mut file = io::BufReader::new(File::open(&self.path).path_context("read", &self.path)?);
        for (digest, extent, bytes) in &self.contents {
            if Digest::from_reader(file.by_ref().take(extent.len))
                .path_context("read", &self.path)?
                .0
                != *digest
            {
                return Err(match bytes {
                    Bytes::Data(BlobSource::File(path) | BlobSource::CrlfFile(path), _) => {
                        create_stale_error(path)
                    }
                    _ => Error::new(ErrorKind::Io, format!("`{}` is corrupt", self.path.display())),
                });
            }
        }
        Ok(())
    }
}

/// The packs of one workspace. Content is returned only after its digest has been checked.
#[derive(Debug)]
pub(crate) struct Store {
    packs: Vec<(Arc<Path>, Table)>,
    /// Every copy of each content, as the index of its pack and its extent there.
    copies: HashMap<Digest, Vec<(usize, Extent)>>,
}

/// The size of the contents of a [`Store`].
#[derive(Default)]
pub(crate) struct StoreUsage {
    /// The size of one copy of each content.
    pub unique_bytes: u64,
    /// The size of all further copies.
    pub duplicate_bytes: u64,
}

impl Store {
    /// Reads the table of every pack in `dir`, and skips a pack whose table is corrupt.
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        let read_pack = |path: PathBuf| Some((read_table(&path).ok()??, path));
        let packs: Vec<_> = durable::list_dir(dir)?
            .into_iter()
            .filter_map(read_pack)
            .map(|(table, path)| (path.into(), table))
            .collect();
        let mut copies: HashMap<_, Vec<_>> =
            HashMap::with_capacity(packs.iter().map(|(_, Table(table))| table.len()).sum());
        for (pack_index, (_, Table(table))) in packs.iter().enumerate() {
            for (digest, extent) in table {
                copies.entry(*digest).or_default().push((pack_index, *extent));
            }
        }
        Ok(Self { packs, copies })
    }

    /// Finds an intact copy of `digest`, with the index of its pack.
    fn find_copy(&self, digest: &Digest) -> Option<(usize, Bytes)> {
        (self.copies.get(digest)?.iter())
            .map(|&(pack_index, extent)| {
                (pack_index, Bytes::Packed(self.packs[pack_index].0.clone(), extent))
            })
            .find(|(_, bytes)| bytes.has_digest(digest))
    }

    pub(crate) fn find(&self, digest: &Digest) -> Option<Bytes> {
        self.find_copy(digest).map(|(_, bytes)| bytes)
    }

    /// Returns those of `digests` that have no intact copy.
    pub(crate) fn find_missing_digests(&self, mut digests: Vec<Digest>) -> Vec<Digest> {
        let mut seen_digests = HashSet::default();
        digests.retain(|digest| seen_digests.insert(*digest));
        digests.into_par_iter().filter(|digest| self.find(digest).is_none()).collect()
    }

    pub(crate) fn get(&self, digest: &Digest) -> Result<Bytes> {
        self.find(digest).ok_or_else(|| create_missing_content_error(digest))
    }

    pub(crate) fn list_digests(&self) -> HashSet<Digest> {
        self.copies.keys().copied().collect()
    }

    pub(crate) fn measure_usage(&self) -> StoreUsage {
        let mut usage = StoreUsage::default();
        for copies in self.copies.values() {
            let mut lens = copies.iter().map(|(_, extent)| extent.len);
            usage.unique_bytes += lens.next().unwrap_or(0);
            usage.duplicate_bytes += lens.sum::<u64>();
        }
        usage
    }

    /// Keeps one copy of each of `live_digests`. Packs with some dead content are merged into
    /// `destination`.
    pub(crate) fn retain(
        &self,
        live_digests: &HashSet<Digest>,
        destination: PathBuf,
    ) -> Result<()> {
        let mut compacted_pack = Pack::new(durable::get_staged_path(&destination));
        let mut obsolete_paths = Vec::new();
        let choose_pack = |digest: &Digest| match self.copies.get(digest)?[..] {
            [(pack_index, _)] => Some((*digest, pack_index)),
            _ => self.find_copy(digest).map(|(pack_index, _)| (*digest, pack_index)),
        };
        let chosen_packs: HashMap<_, _> = live_digests.iter().filter_map(choose_pack).collect();
        for (pack_index, (path, Table(table))) in self.packs.iter().enumerate() {
            let is_live =
                |(digest, _): &&(Digest, Extent)| chosen_packs.get(digest) == Some(&pack_index);
            if table.iter().filter(is_live).count() < table.len() {
                for (digest, extent) in table.iter().filter(is_live) {
                    compacted_pack.add(*digest, || Ok(Bytes::Packed(path.clone(), *extent)))?;
                }
                obsolete_paths.push(path);
            }
        }
        if !compacted_pack.is_empty() {
            compacted_pack.write()?.sync_data().path_context("write", &destination)?;
            durable::publish_file(&destination)?;
            durable::fsync(destination.parent().unwrap_or(&destination))?;
        }
        obsolete_paths.into_iter().try_for_each(|path| durable::remove_file(path))
    }
}

fn read_table(path: &Path) -> io::Result<Option<Table>> {
    let mut file = File::open(path)?;
    let mut offset = [0; 8];
    let end = file.seek(SeekFrom::End(-8))?;
    file.read_exact(&mut offset)?;
    let offset = u64::from_le_bytes(offset);
    let Some(len) = end.checked_sub(offset) else { return Ok(None) };
    let mut bytes = vec![0; len as usize];
    read_exact_at(&file, &mut bytes, offset)?;
    Ok(Table::decode(&bytes))
}
