//! The paths from which one harness loads each kind of component.

mod declaration;
pub(crate) mod dialect;
pub(crate) mod gate;
pub(crate) mod home;
pub(crate) mod hook_dialect;
pub(crate) mod loaded_paths;
pub(crate) mod server_options;

use std::collections::BTreeMap;

use package::{Kind, Name};
use protocol::{
    RelPath,
    delta::{Locking, Syntax},
};
use serde::{Deserialize, Serialize};

use crate::{Dialect, Gate, Home};

/// The writer ID of the paths that several harnesses read.
pub const SHARED: &str = "agents";

/// The harness ID of Claude Code.
pub const CLAUDE_CODE: &str = "claude-code";
/// The writer ID of Claude Code's local files. A manifest cannot enable it as a harness.
pub const CLAUDE_LOCAL: &str = "claude-code-local";

/// The level at which configuration applies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// One project.
    Project,
    /// All projects of the user.
    User,
}

impl Scope {
    /// Returns the text to append to a command in a hint, so that it runs in this scope.
    pub fn get_flag(self) -> &'static str {
        match self {
            Self::Project => "",
            Self::User => " --global",
        }
    }
}

/// Description of one harness. Omitted paths are unsupported; omitted formats are Claude Code's.
///
/// ```
/// # use providerctl_harness::Layout;
/// let layout: Layout = serde_json::from_str(r#"{
///     "id": "kiro",
///     "home": { "path": ".kiro" },
///     "user": { "skills": "skills" },
///     "project": { "skills": ".kiro/skills", "rules": ".kiro/steering" }
/// }"#)?;
/// layout.validate()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    /// Name of the harness in a manifest.
    pub id: Name,
    /// Names of the harness's executable.
    #[serde(default)]
    pub programs: Vec<String>,
    /// Configuration directory in the user's home.
    pub home: Home,
    /// Project paths, relative to the project root.
    #[serde(default)]
    pub project: ScopePaths,
    /// User paths, relative to `home`.
    #[serde(default)]
    pub user: ScopePaths,
    /// File formats.
    #[serde(default)]
    pub dialect: Dialect,
    /// Approvals that the harness requires before loading components.
    #[serde(default)]
    pub gates: Vec<Gate>,
}

/// The paths that one harness owns in one scope, and the other writers that it reads there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScopePaths {
    /// The skills directory. Also used for commands if `commands` is `None`.
    pub skills: Option<RelPath>,
    /// The directory of subagents.
    pub agents: Option<RelPath>,
    /// The directory of commands.
    pub commands: Option<RelPath>,
    /// The directory with one file per instruction. Takes precedence over `instructions`.
    pub rules: Option<RelPath>,
    /// The Markdown file with one region for each instruction.
    pub instructions: Option<RelPath>,
    /// The instruction file to use if the harness's settings name it and not `instructions`.
    pub alternate_instructions: Option<RelPath>,
    /// The Pi extension that loads the user's own `APPEND_SYSTEM.md`, which `instructions` shadows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions_extension: Option<RelPath>,
    /// The Markdown file with the regions of one user, which git ignores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub personal_instructions: Option<RelPath>,
    /// A user file that the harness reads instead of the instruction file.
    pub overridden_by: Option<RelPath>,
    /// Instructions that the harness reads only if its own instruction file does not exist.
    pub fallback: Option<Fallback>,
    /// The file of MCP servers.
    pub servers: Option<ConfigFile>,
    /// The file of hooks.
    pub hooks: Option<ConfigFile>,
    /// The directory with one file for each set of hooks.
    pub hook_files: Option<RelPath>,
    /// The file of settings.
    pub settings: Option<ConfigFile>,
    /// The directory of whole packages.
    pub packages: Option<RelPath>,
    /// The other writers whose paths the harness also reads, by kind.
    pub reads: BTreeMap<Kind, Vec<Name>>,
}

/// A configuration file that contains both managed and unmanaged entries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfigFile {
    /// Path of the file.
    pub path: RelPath,
    /// Syntax of the file.
    pub syntax: Syntax,
    /// Locking protocol that the harness uses for the file.
    #[serde(default)]
    pub locking: Locking,
    /// Equivalent files. One of them is used if it exists and `path` does not.
    #[serde(default)]
    #[serde(rename = "twins")]
    pub alternate_paths: Vec<RelPath>,
    /// `true` if the file is directly in the user's home, unless the harness's home is overridden.
    #[serde(default)]
    pub beside_home: bool,
}

/// Another harness's instruction file, and the setting that keeps it loaded once it is shadowed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fallback {
    /// The harness that the file belongs to.
    pub writer: Name,
    /// The file, in that harness's target.
    pub path: RelPath,
    /// The key of the setting that lists more instruction files. If `None`, the instruction file
    /// instructs the model to read the shadowed file.
    #[serde(default)]
    pub list: Option<String>,
    /// The file as an item of that list, or relative to the instruction file.
    pub item: String,
}

impl Layout {
    /// Returns the paths in `scope`.
    pub fn get_paths(&self, scope: Scope) -> &ScopePaths {
        match scope {
            Scope::Project => &self.project,
            Scope::User => &self.user,
        }
    }

    /// Returns every path that the layout owns in `scope`, with the kind stored there.
    pub fn list_routes(&self, scope: Scope) -> Vec<(Kind, RelPath)> {
        let paths = self.get_paths(scope);
        let unshared_paths = [
            (Kind::Skill, &paths.skills),
            (Kind::Agent, &paths.agents),
            (Kind::Command, &paths.commands),
            (Kind::Instruction, &paths.instructions),
            (Kind::Instruction, &paths.alternate_instructions),
            (Kind::Instruction, &paths.instructions_extension),
            (Kind::Instruction, &paths.personal_instructions),
            (Kind::Instruction, &paths.rules),
            (Kind::Hook, &paths.hook_files),
            (Kind::Root, &paths.packages),
        ];
        let mut routes: Vec<_> = unshared_paths
            .into_iter()
            .filter_map(|(kind, path)| Some((kind, path.clone()?)))
            .collect();
        for (kind, file) in paths.iter_config_files() {
            routes.extend(file.paths().map(|path| (kind, path.clone())));
        }
        routes
    }

    /// Returns the sorted files and directories that the provider may write in `scope`.
    pub fn list_namespaces(&self, scope: Scope) -> Vec<RelPath> {
        let mut paths: Vec<_> = self.list_routes(scope).into_iter().map(|(_, path)| path).collect();
        paths.sort();
        paths.dedup();
        paths
    }

    /// Returns `true` if `path` is the shared instruction file of a project's subdirectory that is
    /// not hidden.
    pub fn is_nested_instruction_file(&self, scope: Scope, path: &RelPath) -> bool {
        let Some((directory, name)) = path.as_str().rsplit_once('/') else { return false };
        self.get_paths(scope).instructions.as_ref().is_some_and(|file| file.as_str() == name)
            && self.id.as_str() == SHARED
            && !directory.split('/').any(|segment| segment.starts_with('.'))
    }

    /// Returns the syntax and locking protocol of `path`, if it is edited entry by entry.
    pub fn find_shared_file(&self, scope: Scope, path: &RelPath) -> Option<(Syntax, Locking)> {
        let paths = self.get_paths(scope);
        let files =
            [&paths.instructions, &paths.alternate_instructions, &paths.personal_instructions];
        if files.into_iter().flatten().any(|file| file == path)
            || self.is_nested_instruction_file(scope, path)
        {
            return Some((Syntax::Markdown, Locking::None));
        }
        let (_, file) = paths
            .iter_config_files()
            .find(|(_, file)| file.paths().any(|candidate| candidate == path))?;
        Some((file.syntax, file.locking))
    }
}

impl ScopePaths {
    /// Returns the file of general settings. Defaults to the file of servers.
    pub fn get_settings_file(&self) -> Option<&ConfigFile> {
        self.settings.as_ref().or(self.servers.as_ref())
    }

    pub(crate) fn iter_config_files(&self) -> impl Iterator<Item = (Kind, &ConfigFile)> {
        [(Kind::Mcp, &self.servers), (Kind::Hook, &self.hooks), (Kind::Setting, &self.settings)]
            .into_iter()
            .filter_map(|(kind, file)| Some((kind, file.as_ref()?)))
    }
}

impl ConfigFile {
    /// Returns `path` followed by `alternate_paths`.
    pub fn paths(&self) -> impl Iterator<Item = &RelPath> {
        std::iter::once(&self.path).chain(&self.alternate_paths)
    }
}
