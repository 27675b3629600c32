//! Signs a local package: inline for a plugin manifest, and otherwise with a detached signature.

mod published_files;

use std::path::{Path, PathBuf};

use diagnostics::Diagnostic;

use crate::{
    Format, PrivateKey,
    format::manifest_v1,
    signature::{file_list::SignedFileList, inline},
    syntax,
    tree::{SIGNATURE_FILE, SourceDir, create_read_error, open_local_package},
};

/// A signature, ready to be written.
#[derive(Debug)]
pub struct Signed {
    /// Path of the file to write.
    pub file: PathBuf,
    /// The new content of `file`.
    pub text: String,
    /// Number of files that the signature covers.
    pub file_count: usize,
    /// Problems that would invalidate or drop the signature on publication.
    pub warnings: Vec<Diagnostic>,
}

/// Signs the package at `path`, which was read as `format`.
pub fn sign(path: &Path, format: Format, key: &PrivateKey) -> Result<Signed, Diagnostic> {
    let (files, file) = open_local_package(path)?;
    if let Some(file) = file.as_ref().filter(|file| file.ends_with("gz")) {
        let error = files.error(file, "a tarball cannot be signed");
        return Err(error.hint("sign its directory, and pack it again"));
    }
    match manifest_v1::find(&files, file.as_deref()).filter(|_| format == Format::ManifestV1) {
        Some(manifest) => sign_manifest(&files, manifest, key),
        None if file.is_some() || !files.base().is_empty() => {
            let error = Diagnostic::error(
                "a signature covers a whole package, and this path is only part of a package",
            );
            Err(error.in_file(path).hint(format!("sign `{}` instead", files.root().display())))
        }
        None => sign_directory(&files, key),
    }
}

fn sign_manifest(
    files: &SourceDir,
    manifest: &str,
    key: &PrivateKey,
) -> Result<Signed, Diagnostic> {
    let (document, bytes) = (files.read_json(manifest)?, files.read_bytes(manifest)?);
    let text = inline::sign(document.root(), &syntax::decode(&bytes)?, key)?;
    let file =
        document.file.canonicalize().map_err(|error| create_read_error(&document.file, &error))?;
    Ok(Signed { file, text, file_count: 1, warnings: Vec::new() })
}

fn sign_directory(files: &SourceDir, key: &PrivateKey) -> Result<Signed, Diagnostic> {
    let mut warnings = Vec::new();
    let committed_files = published_files::list_committed_files(files, &mut warnings)?;
    let mut listing = SignedFileList { files: committed_files, ..SignedFileList::default() };
    published_files::add_npm_differences(files, &mut listing, &mut warnings);
    Ok(Signed {
        file: files.get_absolute_path(SIGNATURE_FILE),
        text: listing.sign(key),
        file_count: listing.files.len(),
        warnings,
    })
}
