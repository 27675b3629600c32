//! Reads a base: a source whose manifest another manifest extends.

use diagnostics::Diagnostic;

use crate::{
    BasePatch, LoadError, MANIFEST_NAME, Name, PATCHES_NAME,
    collect::PackageScope,
    patch::{PatchFile, PatchName},
    tree::{SourceDir, join},
};

/// Reads the text of the file that the source names, or else of its `providerctl.toml`. The patches
/// in a directory belong to its `providerctl.toml`, and not to a manifest beside that.
pub(crate) fn read(scope: &mut PackageScope<'_>) -> Result<(), LoadError> {
    let name = scope.file.as_deref().unwrap_or(MANIFEST_NAME);
    if !scope.files.is_file(name) {
        let source = scope.context.fetcher.root_source;
        let error = Diagnostic::error(format!("the base `{source}` has no `{MANIFEST_NAME}`"));
        return Err(error
            .hint("to install a package, run `providerctl add SOURCE` instead")
            .into());
    }
    scope.package.base_manifest =
        Some((scope.files.get_absolute_path(name), scope.files.read_text(name)?));
    if name == MANIFEST_NAME {
        scope.package.base_patches = read_patches(&scope.files)?;
    }
    Ok(())
}

/// Reads the patches in `files`, except for the personal patches of the base's author.
fn read_patches(files: &SourceDir) -> Result<Vec<BasePatch>, Diagnostic> {
    let mut patches = Vec::new();
    for package_entry in files.list(PATCHES_NAME)? {
        let Ok(package) = Name::new(&package_entry.name) else { continue };
        let directory = join(PATCHES_NAME, &package_entry.name);
        files.prefetch(&directory);
        for entry in files.list(&directory)? {
            let relative_path = join(&directory, &entry.name);
            let path = files.get_absolute_path(&relative_path);
            if let Some(PatchName { key, is_personal: false }) = PatchName::parse(&path)? {
                let patch = PatchFile::decode(&path, &files.read_large_file(&relative_path)?)?;
                let (package, text) = (package.clone(), patch.text.to_string());
                patches.push(BasePatch { package, component: key, path, text });
            }
        }
    }
    Ok(patches)
}
