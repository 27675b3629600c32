//! Opens and fully validates a bundle, with one file in memory at a time.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader},
};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Contribution, DIGEST_DOMAIN, DOCUMENT_NAMES, FILES, FORMAT, FileRecord, MAX_BYTES, Manifest,
    Setup, manifest::EXECUTABLE_MODE, zip,
};
use crate::{
    BundleFile, Digest, ProviderInfo, Reason, Refusal, RelPath, TargetScope,
    delta::{Extent, FileState},
    hash_with_domain,
};

/// A validated bundle.
#[derive(Debug)]
pub struct Bundle {
    /// The ZIP, which the members' extents point into.
    pub file: File,
    /// The destination scope.
    pub scope: Option<TargetScope>,
    /// Name and version of the setup.
    pub setup: Setup,
    /// The files, sorted by path.
    pub members: Vec<Member>,
}

/// One file of a [`Bundle`].
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    /// Destination path, relative to the target.
    pub path: RelPath,
    /// Digest and executable bit of the file.
    pub state: FileState,
    /// Byte range of the content in the ZIP.
    pub extent: Extent,
    /// The key that the member sets, if it is part of a shared file.
    pub contribution: Option<Contribution>,
}

impl Bundle {
    /// Opens `bundle` for the provider of `info`, or returns the first rule violation.
    pub fn open(bundle: &BundleFile, info: &ProviderInfo) -> Result<Self, Refusal> {
        let file = open_artifact(bundle)?;
        let entries =
            zip::read_members(&file, bundle.echo.bundle_size).map_err(create_format_error)?;
        if !entries.iter().map(|(name, _)| name).take(DOCUMENT_NAMES.len()).eq(DOCUMENT_NAMES) {
            return Err(create_format_error(format!(
                "it does not start with {}",
                DOCUMENT_NAMES.join(", ")
            )));
        }
        let (manifest, digest) = read_manifest(&file, entries[0].1)?;
        let setup_bytes = entries[1].1.read(&file).map_err(create_format_error)?;
        let mut unlisted_files = index_files(entries)?;

        let mut members = Vec::with_capacity(manifest.files.len());
        let profile = manifest.check_with_content(info, |path, record| {
            members.push(check_member(&file, path, record, &unlisted_files)?);
            Ok(())
        })?;
        for member in &members {
            unlisted_files.remove(member.path.as_str());
        }
        if let Some((name, _)) = unlisted_files.first_key_value() {
            let detail = format!("the bundle contains {name:?}, which its manifest does not list");
            return Err(Reason::UnsupportedNativeSurface.with_detail(detail));
        }
        if digest != Some(bundle.echo.bundle_digest) {
            let expected = bundle.echo.bundle_digest;
            let detail = format!("the manifest does not match `bundle_digest` {expected}");
            return Err(Reason::DigestMismatch.with_detail(detail));
        }
        members.sort_by(|a, b| a.path.cmp(&b.path));
        // The setup document is informational, and may be empty.
        let setup = serde_json::from_slice(&setup_bytes).unwrap_or_default();
        Ok(Self { file, scope: profile.target_scope, setup, members })
    }
}

fn create_format_error(cause: impl std::fmt::Display) -> Refusal {
    Reason::UnsupportedBundleFormat.with_detail(format!("the bundle is not an `{FORMAT}`: {cause}"))
}

fn open_artifact(BundleFile { path, echo }: &BundleFile) -> Result<File, Refusal> {
    if echo.bundle_format != FORMAT {
        return Err(create_format_error(format!("its format is {:?}", echo.bundle_format)));
    }
    let create_read_error = |error: io::Error| {
        Reason::ProviderUnavailable
            .with_detail(format!("cannot read `{}`: {error}", path.display()))
    };
    let file = File::open(path).map_err(create_read_error)?;
    if file.metadata().map_err(create_read_error)?.len() > MAX_BYTES {
        return Err(Reason::LimitExceeded.with_detail("the bundle is over 64 MiB"));
    }
    let reader = BufReader::with_capacity(1 << 16, io::Read::take(&file, MAX_BYTES + 1));
    let (digest, size) = Digest::from_reader(reader).map_err(create_read_error)?;
    if (digest, size) != (echo.artifact_digest, echo.bundle_size) {
        return Err(Reason::DigestMismatch.with_detail(format!(
            "`artifact_digest` or `bundle_size` does not match the bundle: {digest}, {size} bytes"
        )));
    }
    Ok(file)
}

/// Reads the manifest at `extent`, and its declared digest if that matches the content.
fn read_manifest(file: &File, extent: Extent) -> Result<(Manifest, Option<Digest>), Refusal> {
    let bytes = extent.read(file).map_err(create_format_error)?;
    let mut document: Value = serde_json::from_slice(&bytes).map_err(create_format_error)?;
    let manifest = Manifest::deserialize(&document).map_err(create_format_error)?;
    if manifest.bundle_format != FORMAT {
        return Err(create_format_error(format!(
            "its manifest declares {:?}",
            manifest.bundle_format
        )));
    }
    let declared_digest =
        document.as_object_mut().and_then(|members| members.remove("bundle_digest"));
    let declared_digest = declared_digest.and_then(|value| Digest::deserialize(value).ok());
    Ok((
        manifest,
        declared_digest.filter(|digest| *digest == hash_with_domain(DIGEST_DOMAIN, &document)),
    ))
}

/// Returns the extent of each file in `entries`, keyed by its path in the target.
fn index_files(entries: Vec<(String, Extent)>) -> Result<BTreeMap<String, Extent>, Refusal> {
    let mut names: Vec<_> = entries.iter().map(|(name, _)| name).collect();
    names.sort();
    if let Some([name, _]) = names.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(
            Reason::PathDuplicate.with_detail(format!("the bundle contains {name:?} twice"))
        );
    }
    let files = entries.iter().filter(|(name, _)| !name.ends_with('/'));
    let parse_path = |name: &str| name.strip_prefix(FILES).map(str::to_owned);
    Ok(files.filter_map(|(name, extent)| Some((parse_path(name)?, *extent))).collect())
}

fn check_member(
    file: &File,
    path: &RelPath,
    record: &FileRecord,
    extents: &BTreeMap<String, Extent>,
) -> Result<Member, Refusal> {
    let create_mismatch_error = || {
        Reason::DigestMismatch.with_detail(format!("`{path}` does not match its manifest record"))
    };
    let extent = extents.get(path.as_str()).filter(|extent| extent.len == record.byte_length);
    let extent = *extent.ok_or_else(create_mismatch_error)?;
    if Digest::of(extent.read(file).map_err(create_format_error)?) != record.digest {
        return Err(create_mismatch_error());
    }
    let state = FileState { digest: record.digest, executable: record.mode == EXECUTABLE_MODE };
    Ok(Member { path: path.clone(), state, extent, contribution: record.contribution.clone() })
}
