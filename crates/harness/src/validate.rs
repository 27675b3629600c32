//! Validates a third-party layout.

use package::{Kind, Name};
use protocol::{RelPath, delta::Syntax};

use crate::{Layout, Scope, list_builtin_writers};

/// The reason why a [`Layout`] is invalid.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum LayoutError {
    /// The layout has no path in either scope.
    #[error("the layout has no path under `project` or `user`")]
    Empty,
    /// The layout declares a reserved path.
    #[error("`{0}` is reserved and cannot contain a harness's configuration")]
    Forbidden(RelPath),
    /// Two paths of the layout overlap.
    #[error("`{0}` and `{1}` overlap: use a separate path for each kind")]
    Overlap(RelPath, RelPath),
    /// The layout declares a path that another writer owns.
    #[error("`{path}` is written by `{writer}`: list `{writer}` under `reads` instead")]
    AlreadyOwned {
        /// The path.
        path: RelPath,
        /// The writer that owns the path.
        writer: Name,
    },
    /// A configuration file has a syntax without keys.
    #[error("`{0}` contains keys, so its syntax cannot be `markdown`")]
    NoKeys(RelPath),
    /// The agent suffix is not a valid file name suffix.
    #[error("`{0}` is not a file name suffix, such as `.md`")]
    Suffix(String),
}

impl Layout {
    /// Checks that no other writer owns the layout's paths, and that each path is valid for its
    /// kind.
    pub fn validate(&self) -> Result<(), LayoutError> {
        let (project, user) = (self.list_routes(Scope::Project), self.list_routes(Scope::User));
        if project.is_empty() && user.is_empty() {
            return Err(LayoutError::Empty);
        }
        let suffix = &self.dialect.agent.suffix;
        if !suffix.starts_with('.') || suffix.contains('/') || RelPath::new(suffix).is_err() {
            return Err(LayoutError::Suffix(suffix.clone()));
        }
        let mut files = self.project.iter_config_files().chain(self.user.iter_config_files());
        if let Some((_, file)) = files.find(|(_, file)| file.syntax == Syntax::Markdown) {
            return Err(LayoutError::NoKeys(file.path.clone()));
        }
        self.check_overlaps(Scope::Project, &project)?;
        self.check_overlaps(Scope::User, &user)?;
        project.iter().try_for_each(|(_, path)| self.check_path_ownership(path))
    }

    /// Rejects overlapping `routes`. Only a shared file may contain several kinds.
    fn check_overlaps(&self, scope: Scope, routes: &[(Kind, RelPath)]) -> Result<(), LayoutError> {
        for (index, (_, a)) in routes.iter().enumerate() {
            for (_, b) in &routes[..index] {
                if is_overlapping(a, b) && (a != b || self.find_shared_file(scope, a).is_none()) {
                    return Err(LayoutError::Overlap(b.clone(), a.clone()));
                }
            }
        }
        Ok(())
    }

    fn check_path_ownership(&self, path: &RelPath) -> Result<(), LayoutError> {
        let mut segments = path.as_str().split('/');
        if segments
            .any(|name| name.eq_ignore_ascii_case(".git") || name.starts_with("providerctl."))
        {
            return Err(LayoutError::Forbidden(path.clone()));
        }
        for other in list_builtin_writers().filter(|layout| layout.id != self.id) {
            if other.list_namespaces(Scope::Project).iter().any(|owned| is_overlapping(path, owned))
            {
                return Err(LayoutError::AlreadyOwned {
                    path: path.clone(),
                    writer: other.id.clone(),
                });
            }
        }
        Ok(())
    }
}

fn is_overlapping(a: &RelPath, b: &RelPath) -> bool {
    a.is_within(b) || b.is_within(a)
}
