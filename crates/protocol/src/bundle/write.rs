//! Writes a bundle, one file at a time.

use std::io::{self, Write};

use super::{DIGEST_DOMAIN, DOCUMENT_NAMES, FILES, FileRecord, Manifest, Setup, zip};
use crate::{BundleRef, Digest, hash_with_domain, to_canonical_json};

const REGULAR_FILE: u32 = 0o100_000;
const DOCUMENT_MODE: u32 = REGULAR_FILE | 0o644;
const DIR_MODE: u32 = 0o040_755;

#[derive(serde::Serialize)]
struct ManifestWithDigest<'a> {
    #[serde(flatten)]
    manifest: &'a Manifest,
    bundle_digest: Digest,
}

impl Manifest {
    /// Writes the bundle to `out`, which should be buffered. `read_file` returns each file's bytes.
    ///
    /// The manifest is not validated: see [`Manifest::check`].
    pub fn write<B: AsRef<[u8]>>(
        &self,
        setup: &Setup,
        out: impl Write,
        mut read_file: impl FnMut(&FileRecord) -> io::Result<B>,
    ) -> io::Result<BundleRef> {
        let bundle_digest = hash_with_domain(DIGEST_DOMAIN, self);
        let manifest = to_canonical_json(&ManifestWithDigest { manifest: self, bundle_digest });
        let mut files: Vec<_> = self.files.iter().collect();
        files.sort_by_key(|file| &file.path);

        let mut zip = zip::Writer::new(out);
        for (name, text) in
            DOCUMENT_NAMES.iter().zip([&manifest, &to_canonical_json(setup), "{}", "{}"])
        {
            zip.add_member(name, DOCUMENT_MODE, text.as_bytes())?;
        }
        zip.add_member(FILES, DIR_MODE, &[])?;
        for file in files {
            zip.add_member(
                &[FILES, &file.path].concat(),
                REGULAR_FILE | file.mode,
                read_file(file)?.as_ref(),
            )?;
        }
        zip.add_member("attestations/", DIR_MODE, &[])?;
        let (artifact_digest, bundle_size) = zip.finish()?;
        let bundle_format = self.bundle_format.clone();
        Ok(BundleRef { bundle_format, bundle_digest, artifact_digest, bundle_size })
    }
}
