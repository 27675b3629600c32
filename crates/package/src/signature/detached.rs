//! Finds and verifies the signature file of a directory.

use std::{cell::LazyCell, collections::HashSet, fs, io, path::PathBuf};

use protocol::Digest;

use super::{
    PublicKey, Signature,
    file_list::{FileStates, SignedFileList},
};
use crate::{
    Blob, BlobSource, FileList,
    model::convert_to_lf,
    syntax,
    tree::{SIGNATURE_FILE, SourceDir, WalkMode, lfs},
};

/// A directory that contains a signature file, and the result of verifying it.
pub(crate) struct DetachedSignature {
    pub(crate) dir: SourceDir,
    pub(crate) signature: Signature,
}

impl DetachedSignature {
    /// Finds the signature of `package`, or else of its nearest ancestor within the source.
    pub(crate) fn find_nearest_signature(package: &SourceDir) -> Option<Self> {
        let level_counts = 0..=package.get_depth();
        level_counts
            .filter_map(|level_count| package.open_subdir(&"../".repeat(level_count)).ok())
            .find_map(Self::load)
    }

    /// Loads and verifies the signature file in `dir` itself.
    pub(crate) fn load(dir: SourceDir) -> Option<Self> {
        dir.record_rule_input(SIGNATURE_FILE);
        let signature = dir.is_file(SIGNATURE_FILE).then(|| verify_files(&dir))?;
        Some(Self { dir, signature: signature.map_or_else(Signature::Invalid, Signature::Valid) })
    }
}

fn verify_files(files: &SourceDir) -> Result<PublicKey, String> {
    let (key, listing) =
        read_listing(files).map_err(|cause| format!("`{SIGNATURE_FILE}` {cause}"))?;
    // Ignore rules are not signed, so they must not decide which signed files are installed.
    let committed_paths = listing.files.keys().filter(|path| !listing.not_in_git.contains(*path));
    files.override_ignore_rules(
        committed_paths.map(|path| path.as_str()),
        listing.not_in_git.iter().map(|path| path.as_str()),
    );
    let file_list = files
        .hash_dir("", WalkMode::AsStored)
        .map_err(|error| format!("its files cannot be checked: {error}"))?;
    listing.compare(&match_states(files, &file_list, &listing)?)?;
    Ok(key)
}

fn read_listing(files: &SourceDir) -> Result<(PublicKey, SignedFileList), String> {
    let bytes = files
        .read_large_file(SIGNATURE_FILE)
        .map_err(|cause| format!("cannot be read: {}", cause.message))?;
    let text = syntax::decode(&bytes).map_err(|_| "is not UTF-8 text")?;
    SignedFileList::parse(&syntax::normalize_newlines(&text))
}

/// Returns the states of `file_list`, with the signed digest for each file that differs from its
/// signed state only by git's checkout or npm's packing.
fn match_states(
    files: &SourceDir,
    file_list: &FileList,
    listing: &SignedFileList,
) -> Result<FileStates, String> {
    let forced_crlf_files = LazyCell::new(|| files.list_forced_crlf_files());
    let mut actual_states = collect_states(file_list);
    for (path, blob) in file_list.iter() {
        let (Some(signed_state), Some(state)) =
            (listing.files.get(path), actual_states.get_mut(path))
        else {
            continue;
        };
        if signed_state.digest == state.digest {
            continue;
        }
        if let BlobSource::CrlfFile(file) = &blob.data
            && fs::read(file).is_ok_and(|bytes| Digest::of(bytes) == signed_state.digest)
        {
            files.keep_crlf(file);
            state.digest = signed_state.digest;
        } else if listing.in_npm.get(path) == Some(&state.digest)
            || get_committed_digest(blob, &forced_crlf_files)
                .is_ok_and(|digest| digest == signed_state.digest)
        {
            state.digest = signed_state.digest;
        } else if blob
            .read()
            .is_ok_and(|bytes| lfs::parse_pointer(&bytes) == Some(signed_state.digest))
        {
            return Err(format!(
                "`{path}` is a Git LFS pointer, and its signed content is not in the source"
            ));
        }
    }
    Ok(actual_states)
}

/// Returns the states that a signature covers: every file except the signature file.
pub(crate) fn collect_states(file_list: &FileList) -> FileStates {
    let covered_files = file_list.iter().filter(|(path, _)| path.as_str() != SIGNATURE_FILE);
    covered_files.map(|(path, blob)| (path.clone(), blob.state)).collect()
}

/// Returns the digest of `blob` in a commit, which has LF for each of `forced_crlf_files`.
pub(crate) fn get_committed_digest(
    blob: &Blob,
    forced_crlf_files: &HashSet<PathBuf>,
) -> io::Result<Digest> {
    match &blob.data {
        BlobSource::File(path) if forced_crlf_files.contains(&**path) => {
            Ok(Digest::of(convert_to_lf(&blob.read()?)))
        }
        _ => Ok(blob.state.digest),
    }
}
