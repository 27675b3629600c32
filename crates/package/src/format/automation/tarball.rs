//! Packs a bundle reproducibly: the same files and values always produce the same bytes.

use std::io;

use diagnostics::Diagnostic;
use flate2::{Compression, write::GzEncoder};
use serde_json::Value;
use tar::{Builder, EntryType, Header};

use super::{model::Bundle, repository::Repository};

/// The file that is rendered from the form.
pub(super) const CONFIG_FILE: &str = "config.json";

/// Maximum name length in a plain ustar header, the only kind that the service's client writes.
pub(super) const MAX_NAME_LEN: usize = 100;

struct ArchiveEntry<'a> {
    name: &'a str,
    mode: u32,
    bytes: Vec<u8>,
}

pub(super) fn pack(
    bundle: &Bundle<'_>,
    config: &Value,
    repository: &Repository,
) -> Result<Vec<u8>, Diagnostic> {
    let mut files = Vec::new();
    for file in &bundle.files {
        let is_setup = bundle.setup_script.is_some_and(|script| script.value == file.key);
        let mode = if is_setup { 0o755 } else { 0o644 };
        files.push(ArchiveEntry {
            name: file.key,
            mode,
            bytes: repository.read_bundle_file(*file)?,
        });
    }
    files.sort_by_key(|file| file.name);
    files.push(ArchiveEntry {
        name: CONFIG_FILE,
        mode: 0o644,
        bytes: format!("{config:#}\n").into_bytes(),
    });
    build_archive(&files)
        .map_err(|cause| bundle.config.error(format!("cannot pack the bundle: {cause}")))
}

fn build_archive(files: &[ArchiveEntry<'_>]) -> io::Result<Vec<u8>> {
    let mut archive = Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for file in files {
        let mut header = Header::new_ustar();
        header.set_entry_type(EntryType::Regular);
        header.set_size(file.bytes.len() as u64);
        header.set_mode(file.mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        archive.append_data(&mut header, file.name, &file.bytes[..])?;
    }
    archive.into_inner()?.finish()
}
