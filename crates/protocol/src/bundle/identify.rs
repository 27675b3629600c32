//! Reads the identity of a bundle that another program wrote.

use std::{fs::File, io, path::Path};

use serde::Deserialize;

use super::zip;
use crate::{BundleRef, Digest};

/// Returns the identity that the bundle at `path` declares. The provider verifies it.
pub fn read_identity(path: &Path) -> io::Result<BundleRef> {
    #[derive(Deserialize)]
    struct Identity {
        bundle_format: String,
        bundle_digest: Digest,
    }

    let file = File::open(path)?;
    let (artifact_digest, bundle_size) = Digest::from_reader(&file)?;
    let members = zip::read_members(&file, bundle_size)?;
    let (_, manifest) = members.first().ok_or_else(|| io::Error::other("the archive is empty"))?;
    let Identity { bundle_format, bundle_digest } = serde_json::from_slice(&manifest.read(&file)?)?;
    Ok(BundleRef { bundle_format, bundle_digest, artifact_digest, bundle_size })
}
