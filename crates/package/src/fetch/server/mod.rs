//! Resolves and installs the packages of a locked server with the user's own `npm` or `uv`.
//!
//! No code of any package runs here.

mod installation;
mod npm;
mod private_installation;
mod pypi;

use std::path::Path;

use diagnostics::Diagnostic;

pub use self::{
    installation::Installation,
    npm::NpmProject,
    private_installation::{PrivateInstallation, ROOT_COPY_PREFIX, list_cached_data},
};
use super::{FetchError, Upstream, Versions, cache::Cache};
use crate::{DependencyTree, Ecosystem, LoadError, ServerPackage};

/// The packages that a server needs, before they are resolved.
#[derive(Debug, Clone)]
pub enum DependencyRequest {
    /// A registry package that provides the server's program.
    Package(ServerPackage),
    /// The dependencies of a server that is part of an installed package.
    Project(NpmProject),
}

impl ServerPackage {
    /// Rejects a requirement that is not a registry package with an optional version range.
    pub fn check(&self) -> Result<(), Diagnostic> {
        let (is_valid, example) = match self.ecosystem {
            Ecosystem::Npm => (npm::is_requirement(&self.requirement), "@example/server@^1"),
            Ecosystem::Pypi => (pypi::is_requirement(&self.requirement), "example-server>=1,<2"),
        };
        if is_valid {
            return Ok(());
        }
        // The text is not quoted, because it may be a URL with a password.
        let message = format!("`{}` takes a package name with an optional range", self.ecosystem);
        Err(Diagnostic::error(message)
            .hint(format!("write it like `{example}`; for a path or a URL, use `command`")))
    }
}

impl DependencyRequest {
    /// Formats the request as [`DependencyTree::source`] records it.
    pub fn format_source(&self) -> String {
        match self {
            Self::Package(package) => package.to_string(),
            Self::Project(project) => project.format_source(),
        }
    }

    /// Selects the newest allowed version of each package. Temporary files go under `cache`.
    pub fn resolve_tree(&self, cache: &Path) -> Result<DependencyTree, Diagnostic> {
        let resolve_in_temp_dir = || {
            let temp_dir = create_temp_dir(cache)?;
            match self {
                Self::Project(project) => npm::resolve_project(project, temp_dir.path()),
                Self::Package(package) => match package.ecosystem {
                    Ecosystem::Npm => npm::resolve_package(package, temp_dir.path()),
                    Ecosystem::Pypi => pypi::resolve_package(package, temp_dir.path()),
                },
            }
        };
        let tree = resolve_in_temp_dir().map_err(|error| describe_failure("resolve", error))?;
        Ok(DependencyTree { source: self.format_source(), ..tree })
    }
}

impl Upstream<'_> {
    /// Compares the pinned version `current` of `package` with its registry.
    pub fn check_server(
        &self,
        package: &ServerPackage,
        current: &str,
    ) -> Result<Versions, LoadError> {
        package.check()?;
        if package.ecosystem == Ecosystem::Npm {
            return self.check_npm(&package.requirement, current);
        }
        let compare_versions =
            || pypi::compare_versions(package, current, create_temp_dir(self.cache)?.path());
        Ok(compare_versions().map_err(|error| error.with_source(&package.to_string()))?)
    }
}

fn create_temp_dir(cache: &Path) -> std::io::Result<tempfile::TempDir> {
    let cache = Cache::new(cache);
    cache.lock_shared()?;
    cache.create_temp_dir()
}

fn describe_failure(action: &str, error: FetchError) -> Diagnostic {
    let cause = match error {
        FetchError::Unavailable(cause) | FetchError::Rejected(cause) => cause,
        FetchError::Offline(source) => Diagnostic::error(format!("`{source}` is not cached")),
    };
    cause.with_prefix(format!("cannot {action} its packages"))
}

/// Creates the error for a tree that `resolve_tree` cannot have returned.
fn create_invalid_tree_error(key: &str) -> FetchError {
    let message = format!("the lockfile's entry `{}` is not valid", key.escape_debug());
    let hint = "restore the lockfile from git, or run `providerctl update` to pin the server again";
    FetchError::Rejected(Diagnostic::error(message).hint(hint))
}
