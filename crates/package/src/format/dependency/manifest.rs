//! Reads the `[packages]` of a package's own `providerctl.toml` as its dependencies.

use std::collections::BTreeMap;

use diagnostics::Diagnostic;
use serde::Deserialize;

use super::{add_result, from_remote_source};
use crate::{
    Dependency, DependencySource, MANIFEST_NAME, Name, Permissions, Source, collect::PackageScope,
    tree::join,
};

/// The keys of a manifest that apply when its directory is a package.
#[derive(Deserialize)]
struct PackageManifest {
    #[serde(default)]
    packages: BTreeMap<Name, PackageTable>,
    mcp: Option<toml::Table>,
    extends: Option<toml::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PackageTable {
    path: Option<String>,
    git: Option<String>,
    npm: Option<String>,
    rev: Option<String>,
    subdir: Option<String>,
    only: Vec<String>,
    exclude: Vec<String>,
    rename: BTreeMap<String, Name>,
    permissions: Option<Permissions>,
    signer: Option<String>,
}

/// Adds the dependencies in the manifest of the package's directory, if that manifest exists.
///
/// A manifest that installs its own directory describes a project, so it declares no dependency.
pub(crate) fn add(scope: &mut PackageScope<'_>) {
    if !scope.files.is_file(MANIFEST_NAME) {
        return;
    }
    let file = scope.files.get_absolute_path(MANIFEST_NAME);
    let text = scope.files.read_text(MANIFEST_NAME);
    let manifest: PackageManifest = match text.and_then(|text| crate::parse::parse_toml(&text)) {
        Ok(manifest) => manifest,
        Err(error) => return add_result(scope, Err(error.in_file(file))),
    };
    if manifest.packages.values().any(PackageTable::is_own_directory) {
        return;
    }
    for (key, is_set) in [("mcp", manifest.mcp.is_some()), ("extends", manifest.extends.is_some())]
    {
        if is_set {
            scope.report_unsupported_content(MANIFEST_NAME, &format!("`{key}`"));
        }
    }
    for (name, table) in manifest.packages {
        add_result(scope, table.into_dependency(name).map_err(|error| error.in_file(&file)));
    }
}

impl PackageTable {
    fn is_own_directory(&self) -> bool {
        self.subdir.is_none() && self.path.as_deref().is_some_and(|path| matches!(path, "." | "./"))
    }

    fn into_dependency(self, name: Name) -> Result<Dependency, Diagnostic> {
        let Self { path, git, npm, rev, mut subdir, only, exclude, rename, permissions, signer } =
            self;
        let dependency = match (path, git, npm) {
            (Some(path), None, None) => {
                let path = join(&path, &subdir.take().unwrap_or_default());
                Dependency::new(name, DependencySource::Path(path))
            }
            (None, Some(url), None) if url.starts_with(['.', '~']) => {
                Dependency { rev, ..Dependency::new(name, DependencySource::Git(url)) }
            }
            (None, Some(url), None) => from_remote_source(name, Source::Git { url, rev })?,
            (None, None, Some(spec)) => from_remote_source(name, Source::Npm(spec))?,
            _ => {
                let message = format!("`{name}` needs exactly one of `path`, `git` and `npm`");
                return Err(Diagnostic::error(message));
            }
        };
        Ok(Dependency { subdir, only, exclude, rename, permissions, signer, ..dependency })
    }
}
