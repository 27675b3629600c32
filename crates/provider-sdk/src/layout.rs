//! Describes a harness's paths once, for both the declaration and the `layout` response.

use protocol::{ComponentKind, Declaration, Surface, TargetScope, delta::Syntax};
use serde::Serialize;
use serde_json::{Value, json};

/// The paths from which a harness loads each kind of component.
///
/// ```
/// use providerctl_sdk::{Layout, Paths};
///
/// const LAYOUT: Layout = Layout::new("quill", ".quill")
///     .with_user_paths(Paths::new().with_skills("skills"))
///     .with_project_paths(Paths::new().with_skills(".quill/skills"));
///
/// let declaration = LAYOUT.to_declaration("quill-provider", "1.0.0");
/// assert_eq!(declaration.global.namespaces[0].as_str(), "skills");
/// ```
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Layout {
    harness_id: &'static str,
    home: &'static str,
    home_variable: Option<&'static str>,
    programs: &'static [&'static str],
    user: Paths,
    project: Paths,
    dialect: Option<fn() -> Value>,
}

/// The paths of one scope, relative and `/`-separated. A kind without a path is unsupported.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[must_use]
pub struct Paths {
    skills: Option<&'static str>,
    agents: Option<&'static str>,
    commands: Option<&'static str>,
    rules: Option<&'static str>,
    packages: Option<&'static str>,
    instructions: Option<&'static str>,
    servers: Option<ConfigFile>,
    hooks: Option<ConfigFile>,
    settings: Option<ConfigFile>,
}

/// A file that contains both managed entries and the user's own.
#[derive(Debug, Clone, Copy, Serialize)]
struct ConfigFile {
    path: &'static str,
    syntax: Syntax,
}

impl Layout {
    /// Creates a layout without paths. `home` is the harness's directory in the user's home.
    pub const fn new(harness_id: &'static str, home: &'static str) -> Self {
        let (user, project) = (Paths::new(), Paths::new());
        Self { harness_id, home, home_variable: None, programs: &[], user, project, dialect: None }
    }

    /// Sets the environment variable that overrides the harness's home.
    pub const fn with_home_variable(self, name: &'static str) -> Self {
        Self { home_variable: Some(name), ..self }
    }

    /// Sets the names of the harness's executable, by which providerctl detects it.
    pub const fn with_programs(self, programs: &'static [&'static str]) -> Self {
        Self { programs, ..self }
    }

    /// Sets the paths in the harness's home.
    pub const fn with_user_paths(self, user: Paths) -> Self {
        Self { user, ..self }
    }

    /// Sets the paths in a project.
    pub const fn with_project_paths(self, project: Paths) -> Self {
        Self { project, ..self }
    }

    /// Sets the function that builds the layout's `dialect`: the differences from Claude Code's
    /// formats.
    pub const fn with_dialect(self, build_dialect: fn() -> Value) -> Self {
        Self { dialect: Some(build_dialect), ..self }
    }

    /// Returns the declaration of a provider that writes exactly these paths.
    ///
    /// # Panics
    /// If a path is not a plain relative path.
    pub fn to_declaration(&self, provider_id: &str, provider_version: &str) -> Declaration {
        let project = Some(self.project.to_surface()).filter(|surface| !surface.kinds.is_empty());
        Declaration {
            provider_id: provider_id.to_owned(),
            provider_version: provider_version.to_owned(),
            harness_id: self.harness_id.to_owned(),
            global: self.user.to_surface(),
            scoped: Vec::from_iter(project.map(|surface| (TargetScope::Project, surface))),
            instruction_file: self.user.instructions.and_then(|path| path.parse().ok()),
        }
    }

    /// Returns the JSON for [`Provider::layout`](crate::Provider::layout).
    pub fn to_json(&self) -> String {
        let overrides = Vec::from_iter(self.home_variable.map(|name| json!({ "variable": name })));
        let layout = json!({
            "id": self.harness_id,
            "programs": self.programs,
            "home": { "path": self.home, "moved_by": overrides },
            "user": self.user,
            "project": self.project,
            "dialect": self.dialect.map_or_else(|| json!({}), |build_dialect| build_dialect()),
        });
        layout.to_string()
    }
}

impl Paths {
    /// Creates a scope without paths.
    pub const fn new() -> Self {
        Self {
            skills: None,
            agents: None,
            commands: None,
            rules: None,
            packages: None,
            instructions: None,
            servers: None,
            hooks: None,
            settings: None,
        }
    }

    /// Sets the directory of skills.
    pub const fn with_skills(self, directory: &'static str) -> Self {
        Self { skills: Some(directory), ..self }
    }

    /// Sets the directory of subagents.
    pub const fn with_agents(self, directory: &'static str) -> Self {
        Self { agents: Some(directory), ..self }
    }

    /// Sets the directory of commands.
    pub const fn with_commands(self, directory: &'static str) -> Self {
        Self { commands: Some(directory), ..self }
    }

    /// Sets the directory with one file for each instruction.
    pub const fn with_rules(self, directory: &'static str) -> Self {
        Self { rules: Some(directory), ..self }
    }

    /// Sets the directory of whole packages.
    pub const fn with_packages(self, directory: &'static str) -> Self {
        Self { packages: Some(directory), ..self }
    }

    /// Sets the Markdown file with one region for each instruction.
    pub const fn with_instructions(self, path: &'static str) -> Self {
        Self { instructions: Some(path), ..self }
    }

    /// Sets the file of MCP servers.
    pub const fn with_servers(self, path: &'static str, syntax: Syntax) -> Self {
        Self { servers: Some(ConfigFile { path, syntax }), ..self }
    }

    /// Sets the file of hooks.
    pub const fn with_hooks(self, path: &'static str, syntax: Syntax) -> Self {
        Self { hooks: Some(ConfigFile { path, syntax }), ..self }
    }

    /// Sets the file of settings.
    pub const fn with_settings(self, path: &'static str, syntax: Syntax) -> Self {
        Self { settings: Some(ConfigFile { path, syntax }), ..self }
    }

    fn to_surface(self) -> Surface {
        let paths = json!(self);
        Surface::of(&list_routes(&paths))
    }
}

/// Lists each path in `paths`, one scope of a layout's JSON, with the kind that is stored there.
pub(crate) fn list_routes(paths: &Value) -> Vec<(ComponentKind, &str)> {
    use ComponentKind::{Agent, Command, Hook, Instruction, Mcp, Plugin, Setting, Skill};
    let mut routes = Vec::new();
    for (kind, key) in [
        (Skill, "skills"),
        (Agent, "agents"),
        (Command, "commands"),
        (Instruction, "rules"),
        (Plugin, "packages"),
        (Instruction, "instructions"),
        (Instruction, "alternate_instructions"),
        (Instruction, "instructions_extension"),
        (Instruction, "personal_instructions"),
        (Hook, "hook_files"),
    ] {
        routes.extend(paths[key].as_str().map(|path| (kind, path)));
    }
    for (kind, key) in [(Mcp, "servers"), (Hook, "hooks"), (Setting, "settings")] {
        let alternate_paths = paths[key]["twins"].as_array().into_iter().flatten();
        let file_paths = [&paths[key]["path"]].into_iter().chain(alternate_paths);
        routes.extend(file_paths.filter_map(Value::as_str).map(|path| (kind, path)));
    }
    routes
}
