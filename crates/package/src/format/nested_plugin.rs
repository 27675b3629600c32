//! Finds the plugin of a repository that publishes it in a subdirectory, without a marketplace.

use protocol::RelPath;

use super::READERS;
use crate::{
    MANIFEST_NAME,
    collect::PackageScope,
    tree::{SIGNATURE_FILE, SourceDir, join},
};

/// Returns the directory of the only plugin in `plugin` or `plugins/NAME`, if no file at the root
/// of `scope` declares a package.
pub(crate) fn find_directory(scope: &PackageScope<'_>) -> Option<RelPath> {
    let files = &scope.files;
    let entries = files.list("plugins").unwrap_or_default();
    let directories = entries.iter().map(|entry| join("plugins", &entry.name));
    let mut plugins = directories.chain(["plugin".to_owned()]).filter(|dir| is_plugin(files, dir));
    let directory = plugins.next().filter(|_| plugins.next().is_none())?;
    let declares_package = scope.file.is_some()
        || [MANIFEST_NAME, SIGNATURE_FILE].iter().any(|name| files.is_file(name))
        || READERS.iter().any(|(_, detect, _)| detect(scope));
    RelPath::new(&directory).ok().filter(|_| !declares_package)
}

/// Returns `true` if `dir` has the manifest of a Claude Code plugin.
pub(super) fn is_plugin(files: &SourceDir, dir: &str) -> bool {
    files.is_file(&join(dir, ".claude-plugin/plugin.json"))
}
