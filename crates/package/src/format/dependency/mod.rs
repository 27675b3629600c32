//! Reads the dependencies that a package declares.
//!
//! A malformed declaration is a warning, so that the package's own components stay installable.

pub(super) mod apm;
pub(super) mod manifest;
pub(super) mod plugin;

use diagnostics::Diagnostic;

use crate::{
    Dependency, DependencySource, Name, Source, VersionRange, collect::PackageScope, tree::join,
};

/// The prefix of an `exclude` selector that omits a dependency.
const SELECTOR_PREFIX: &str = "dependency:";

/// Adds the dependency in `result` unless it is excluded, or reports why it cannot be installed.
fn add_result(scope: &mut PackageScope<'_>, result: Result<Dependency, Diagnostic>) {
    match result {
        Ok(dependency) => {
            if scope
                .collector
                .register_optional_selector(format!("{SELECTOR_PREFIX}{}", dependency.name))
            {
                scope.package.dependencies.push(dependency);
            }
        }
        Err(error) => {
            scope.report(error.with_prefix("a dependency is not installed").into_warning())
        }
    }
}

/// Creates the dependency `name` on a git or npm `source`.
fn from_remote_source(name: Name, source: Source) -> Result<Dependency, Diagnostic> {
    source.check()?;
    let (source, rev) = match source {
        Source::Git { url, rev } => (DependencySource::Git(url), rev),
        Source::Npm(spec) => {
            let (name, version) = Source::split_npm_spec(&spec);
            (DependencySource::Npm(name.to_owned()), version.map(to_range_rev))
        }
        other => return Err(Diagnostic::error(format!("`{other}` is not a git or npm source"))),
    };
    Ok(Dependency { rev, ..Dependency::new(name, source) })
}

/// Returns `version` as a `rev`, in which a bare version needs an operator to be a range.
fn to_range_rev(version: &str) -> String {
    let is_bare =
        VersionRange::from_rev(version).is_none() && VersionRange::parse(version).is_some();
    if is_bare { format!("={version}") } else { version.to_owned() }
}

/// Makes the paths of the dependencies from `start_index` relative to the source that `scope`
/// names. `directory` is the dependent's directory, or `None` if the dependent is in another
/// source.
pub(super) fn rebase_paths(
    scope: &mut PackageScope<'_>,
    start_index: usize,
    directory: Option<&str>,
) {
    let to_directory = "../".repeat(scope.file.iter().flat_map(|file| file.split('/')).count());
    for dependency in &mut scope.package.dependencies[start_index..] {
        match (&mut dependency.source, directory) {
            (DependencySource::Path(path), _) if path.starts_with(['/', '~']) => {}
            (DependencySource::Path(path), Some(directory)) => {
                *path = format!("{to_directory}{}", join(directory, path));
            }
            (source @ DependencySource::Path(_), None) => *source = DependencySource::Unknown,
            _ => {}
        }
    }
}
