//! Resolves a harness's home directory, and detects whether the harness is installed.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use protocol::{RelPath, TargetScope};
use serde::{Deserialize, Serialize};

use super::CLAUDE_LOCAL;
use crate::{Layout, SHARED, Scope};

/// A harness's directory for user-level configuration.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Home {
    /// Default path, relative to the user's home.
    pub path: RelPath,
    /// Environment variables that override the path. The first variable that is set takes
    /// precedence.
    #[serde(default)]
    pub moved_by: Vec<HomeOverride>,
}

/// An environment variable that overrides the path of a [`Home`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HomeOverride {
    /// Name of the variable.
    pub variable: String,
    /// Path of the home relative to the variable's value, unless the value is the home itself.
    #[serde(default)]
    pub beneath: Option<RelPath>,
    /// `true` if the harness then stops reading other writers' directories in the user's home.
    #[serde(default)]
    pub isolates: bool,
    /// The only configuration file that the variable relocates; `None` for the whole home.
    #[serde(default)]
    pub only_file: Option<RelPath>,
}

/// The user's home, and the environment variables that override harness homes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Homes {
    /// The user's home.
    pub home: PathBuf,
    /// The variables that are set and not empty.
    pub vars: BTreeMap<String, OsString>,
}

/// The directory that a provider writes to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    /// Path of the directory.
    pub dir: PathBuf,
    /// Scope in the provider protocol; `None` is global.
    pub scope: Option<TargetScope>,
    /// Layout paths that resolve outside the directory, each with its absolute path.
    pub external_paths: Vec<(RelPath, PathBuf)>,
}

impl Homes {
    /// Captures the variables that override the home of `layout`.
    pub fn capture_overrides(
        &mut self,
        layout: &Layout,
        lookup: impl Fn(&str) -> Option<OsString>,
    ) {
        for HomeOverride { variable, .. } in &layout.home.moved_by {
            self.capture_variable(variable, &lookup);
        }
    }

    pub(crate) fn capture_variable(
        &mut self,
        name: &str,
        lookup: impl Fn(&str) -> Option<OsString>,
    ) {
        if let Some(value) = lookup(name).filter(|value| !value.is_empty()) {
            self.vars.insert(name.into(), value);
        }
    }
}

impl Home {
    pub(crate) fn resolve_dir(&self, homes: &Homes) -> PathBuf {
        self.find_override(homes).map_or_else(|| homes.home.join(&self.path), |(_, dir)| dir)
    }

    /// Returns `true` if the home is at its default path, where other harnesses read it.
    pub(crate) fn is_at_default_path(&self, homes: &Homes) -> bool {
        self.resolve_dir(homes) == homes.home.join(&self.path)
    }

    pub(crate) fn is_isolated(&self, homes: &Homes) -> bool {
        // An override that resolves to the user's actual home has no effect.
        self.find_override(homes).is_some_and(|(active_override, _)| {
            active_override.isolates
                && (active_override.beneath.is_none() || !self.is_at_default_path(homes))
        })
    }

    fn find_override(&self, homes: &Homes) -> Option<(&HomeOverride, PathBuf)> {
        let mut candidates = self.moved_by.iter().filter(|candidate| candidate.only_file.is_none());
        candidates.find_map(|candidate| Some((candidate, candidate.resolve_dir(homes)?)))
    }

    /// Returns each file that a variable relocates outside the home, with its absolute path.
    fn list_moved_files(&self, homes: &Homes) -> impl Iterator<Item = (RelPath, PathBuf)> {
        self.moved_by.iter().filter_map(|candidate| {
            let file = candidate.only_file.as_ref()?;
            Some((file.clone(), candidate.resolve_dir(homes)?.join(file)))
        })
    }
}

impl HomeOverride {
    /// Returns the directory that the variable selects, if it is set.
    fn resolve_dir(&self, homes: &Homes) -> Option<PathBuf> {
        let mut dir = homes.home.join(homes.vars.get(&self.variable)?);
        dir.extend(&self.beneath);
        Some(dir)
    }
}

impl Layout {
    /// Returns the provider's target in `scope`, or `None` if the layout owns no path there.
    pub fn resolve_target(
        &self,
        scope: Scope,
        homes: &Homes,
        project_root: &Path,
    ) -> Option<Target> {
        if self.list_routes(scope).is_empty() {
            return None;
        }
        if scope == Scope::Project {
            let home = self.home.find_override(homes).map_or(homes.home.clone(), |(_, dir)| dir);
            let external_files = (self.project.servers.iter())
                .filter(|file| file.beside_home && self.id.as_str() == CLAUDE_LOCAL);
            return Some(Target {
                dir: project_root.to_owned(),
                scope: Some(TargetScope::Project),
                external_paths: external_files
                    .map(|file| (file.path.clone(), home.join(&file.path)))
                    .collect(),
            });
        }
        let is_default = self.home.find_override(homes).is_none();
        let external_files =
            self.user.iter_config_files().filter(|(_, file)| file.beside_home && is_default);
        Some(Target {
            dir: self.home.resolve_dir(homes),
            scope: (self.id.as_str() == SHARED).then_some(TargetScope::UserRoot),
            external_paths: external_files
                .map(|(_, file)| (file.path.clone(), homes.home.join(&file.path)))
                .chain(self.home.list_moved_files(homes))
                .collect(),
        })
    }

    /// Returns `true` if the harness is installed, has a home, or is configured in the project.
    /// Executes nothing.
    pub fn is_present(&self, homes: &Homes, project_root: &Path, search_path: &OsStr) -> bool {
        let is_on_path =
            |program| which::which_in(program, Some(search_path), project_root).is_ok();
        let is_installed = self.programs.iter().any(is_on_path);
        let is_configured = self
            .list_namespaces(Scope::Project)
            .iter()
            .any(|path| project_root.join(path).exists());
        is_installed || is_configured || self.has_home(homes)
    }

    /// Returns `true` if this harness can read the paths of `other` in `scope`, given the overrides
    /// in `homes`.
    pub fn can_read(&self, other: &Self, scope: Scope, homes: &Homes) -> bool {
        scope == Scope::Project
            || (other.home.is_at_default_path(homes) && !self.home.is_isolated(homes))
    }

    /// Returns `true` if the home exists. A home that harnesses share must contain this harness's
    /// subdirectory.
    pub fn has_home(&self, homes: &Homes) -> bool {
        let mut dir = self.home.resolve_dir(homes);
        dir.extend(self.user.skills.as_ref().and_then(RelPath::parent));
        dir.is_dir()
    }
}

impl Target {
    /// Returns the absolute path of the layout's `path`, without resolving symlinks.
    pub fn resolve_path(&self, path: &RelPath) -> PathBuf {
        let external_entry = self.external_paths.iter().find(|(name, _)| name == path);
        external_entry
            .map_or_else(|| self.dir.join(path), |(_, absolute_path)| absolute_path.clone())
    }
}
