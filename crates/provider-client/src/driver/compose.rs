//! Writes an `ai-stp-bundle/2` for one provider, after checking it against the provider's limits.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Write},
    path::Path,
};

use diagnostics::{Error, IoContext, Result};
use protocol::{
    BundleFile, ComponentKind, Profile, ProviderInfo, RelPath,
    bundle::{self, FileRecord, Manifest, Setup},
};
use providerctl_fs::durable;

use crate::target::backup::FileContent;

/// The setup id under which providers record providerctl's bundles.
pub(crate) const SETUP_ID: &str = "setup_providerctl";

/// The files of one bundle.
pub(crate) type Files<'a> = BTreeMap<&'a RelPath, &'a FileContent>;

/// The directories in which each kind of component is stored.
pub(crate) type Routes = [(ComponentKind, RelPath)];

/// Builds the manifest record for each of `files`.
pub(crate) fn build_records<'a>(
    files: &Files<'a>,
) -> impl Iterator<Item = (&'a RelPath, FileRecord)> {
    files
        .iter()
        .map(|(&path, file)| (path, FileRecord::new(path, file.state, file.bytes.len() as u64)))
}

/// Builds a manifest of `records`, one component per kind. Fails if the provider would refuse it.
pub fn build_manifest<'a>(
    info: &ProviderInfo,
    profile: &Profile,
    routes: &Routes,
    records: impl Iterator<Item = (&'a RelPath, FileRecord)>,
) -> Result<Manifest> {
    let mut records_by_kind: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (path, record) in records {
        let route = routes.iter().find(|(_, directory)| path.is_within(directory));
        let (kind, _) = route.ok_or_else(|| {
            create_bundle_error(info, &format!("`{path}` is not of a supported kind"))
        })?;
        records_by_kind.entry(*kind).or_default().push(record);
    }
    let mut manifest = Manifest::new(&info.harness_id, profile);
    for (kind, records) in records_by_kind {
        manifest.add_component(&format!("component_{kind}"), kind, records);
    }
    manifest.check(info).map_err(|refusal| create_bundle_error(info, &refusal.detail))?;
    check_size(info, profile, manifest.files.iter().map(|file| file.byte_length).sum())?;
    Ok(manifest)
}

pub(crate) fn check_size(info: &ProviderInfo, profile: &Profile, size: u64) -> Result<()> {
    let limit = profile.max_bytes.min(bundle::MAX_BYTES);
    if size > limit {
        return Err(create_bundle_error(
            info,
            &format!("the bundle has {size} bytes, and the limit is {limit}"),
        ));
    }
    Ok(())
}

fn create_bundle_error(info: &ProviderInfo, cause: &str) -> Error {
    let message = format!("provider `{}` cannot accept these files: {cause}", info.provider_id);
    Error::new_invalid(message)
        .hint("add the component to `exclude`, or remove the provider from `[providers]`")
}

/// Writes the bundle to `path`. A file that `manifest` lists and `files` lacks is written empty.
pub(crate) fn write_bundle(
    manifest: &Manifest,
    files: &Files<'_>,
    path: &Path,
) -> Result<BundleFile> {
    let content_by_path: BTreeMap<_, _> =
        files.iter().map(|(path, content)| (path.as_str(), &content.bytes[..])).collect();
    let setup = Setup { stable_id: Some(SETUP_ID.to_owned()), version: Some("1.0".to_owned()) };
    let mut writer = BufWriter::with_capacity(1 << 16, durable::create_private_file(path)?);
    let read_bytes = |file: &FileRecord| {
        io::Result::Ok(content_by_path.get(file.path.as_str()).copied().unwrap_or_default())
    };
    let echo = manifest.write(&setup, &mut writer, read_bytes).path_context("write", path)?;
    writer.flush().path_context("write", path)?;
    Ok(BundleFile { path: path.to_owned(), echo })
}
