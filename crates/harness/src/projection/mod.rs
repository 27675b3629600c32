//! Selects the files and entries with which each enabled harness loads a component exactly once.

mod builder;
mod config;
mod files;
mod hooks;
mod instructions;
pub mod local;
mod nested_instructions;
mod output;
mod personal_instructions;
mod plugin;
mod resolved_layout;
mod servers;

use std::path::PathBuf;

pub use nested_instructions::list_scope_directories;
pub use output::{Note, NoteKind, Output, OutputContent, Projection};
use package::{Body, Component, Name};
pub use personal_instructions::InstructionFiles;
pub(crate) use plugin::copies::PLUGIN_SESSION_TEST;
pub use plugin::{InstalledMember, PluginMode};
use protocol::RelPath;
pub use resolved_layout::lists_file_name;

use self::{builder::ProjectionBuilder, resolved_layout::ResolvedLayout};
use crate::{ConfigFile, Homes, Layout, Scope};

/// Queries about the user's existing files, for any built-in harness, enabled or not.
pub trait TargetProbe: Sync {
    /// Returns `true` if `path` exists in the target of `writer`.
    fn exists(&self, writer: &Name, path: &RelPath) -> bool;

    /// Returns `true` if the Markdown file `path` has non-whitespace text outside managed regions.
    fn has_user_text(&self, writer: &Name, path: &RelPath) -> bool;

    /// Returns the value of `key` in the settings `file` of `writer`, if it is set.
    fn read_setting(
        &self,
        writer: &Name,
        file: &ConfigFile,
        key: &[String],
    ) -> Option<serde_json::Value>;

    /// Returns `true` if `a` and `b` resolve to the same path, which need not exist.
    fn is_same_file(&self, a: (&Name, &RelPath), b: (&Name, &RelPath)) -> bool;
}

/// The manifest's options for one component.
#[derive(Debug, Clone, Copy, Default)]
pub struct ProjectionOptions<'a> {
    /// Harnesses to install into; `None` selects all enabled harnesses.
    pub harnesses: Option<&'a [Name]>,
    /// `true` to install even where a restriction cannot be enforced.
    pub accept_loss: bool,
    /// `true` if the component is a command and a skill with the same name is also installed.
    pub has_same_named_skill: bool,
    /// `true` if the component is a skill and a command with the same name is also installed.
    pub has_same_named_command: bool,
    /// `true` if a local server must start through the launcher, which checks revocations.
    pub require_launcher: bool,
    /// The mode of the plugin that the component is, or is a member of.
    pub plugin: PluginMode<'a>,
    /// The directories whose own `AGENTS.md` may contain an instruction instead of the root's.
    pub directories: &'a [RelPath],
    /// The files that an instruction may be written to.
    pub instruction_files: InstructionFiles,
}

/// Projects components into one set of harnesses. Only the constructor reads the disk.
pub struct Projector {
    scope: Scope,
    /// The shared writer, then the enabled harnesses.
    layouts: Vec<ResolvedLayout>,
    /// Directory of whole packages, as written in outputs.
    packages_dir: PathBuf,
    /// Directories of a skill that is installed for all harnesses.
    skill_roots: Vec<files::SkillRoot>,
    /// Notes for the harnesses that skip such a skill.
    skill_notes: Vec<Note>,
    /// `true` if no output may call providerctl.
    is_standalone: bool,
}

impl Projector {
    /// Resolves which paths each of the `enabled` harnesses reads and writes.
    pub fn new(enabled: &[Layout], scope: Scope, homes: &Homes, probe: &dyn TargetProbe) -> Self {
        let layouts = resolved_layout::resolve_layouts(enabled, scope, homes, probe);
        let shared_layout = &layouts[resolved_layout::SHARED_INDEX].layout;
        let mut packages_dir = match scope {
            Scope::Project => PathBuf::new(),
            Scope::User => shared_layout.home.resolve_dir(homes),
        };
        packages_dir.extend(&shared_layout.get_paths(scope).packages);
        let (skill_roots, skill_notes) = Default::default();
        let mut projector =
            Self { scope, layouts, packages_dir, skill_roots, skill_notes, is_standalone: false };
        (projector.skill_roots, projector.skill_notes) = files::compute_skill_roots(&projector);
        projector
    }

    /// Returns a projector whose outputs do not call providerctl. A restriction that is dropped for
    /// that reason gets a note that is both [`NoteKind::Lost`] and waivable.
    pub fn into_standalone(self) -> Self {
        Self { is_standalone: true, ..self }
    }

    /// Returns the outputs and notes of `component`. Reads no file.
    pub fn project(&self, component: &Component, options: &ProjectionOptions) -> Projection {
        if let Some(projection) = self.project_common_skill(component, options) {
            return projection;
        }
        let mut builder = ProjectionBuilder::new(self, component, options);
        if let (Some(member), PluginMode::Whole(_)) = (&component.plugin, options.plugin) {
            builder.add_plugin_member(component, member, options);
        }
        match &component.body {
            Body::Skill(skill) => {
                builder.add_skill(skill);
                if !skill.shell.is_empty() && !options.has_same_named_command {
                    builder.add_skill_wrappers();
                }
            }
            Body::Agent(agent) => builder.add_agent(agent),
            Body::Command(command) => builder.add_command(command, options.has_same_named_skill),
            Body::Instruction(instruction) => match options.instruction_files {
                InstructionFiles::Any => builder.add_instruction(instruction, options.directories),
                InstructionFiles::Personal { has_shared_file } => {
                    builder.add_personal_instruction(instruction, has_shared_file)
                }
            },
            Body::Mcp(server) => builder.add_server(server),
            Body::Hook(hooks) => builder.add_hooks(hooks),
            Body::Setting(settings) => builder.add_settings(settings),
            Body::Root(files) => builder.add_root(files),
            Body::Plugin(plugin) => builder.add_plugin(plugin, options),
        }
        builder.build()
    }

    /// Returns the outputs that the hooks of `component` would have without `providerctl hook run`,
    /// or `None` for another kind. They change only if the hooks or the harnesses do.
    pub fn project_unadapted_hooks(
        &self,
        component: &Component,
        options: &ProjectionOptions,
    ) -> Option<Vec<Output>> {
        let Body::Hook(hooks) = &component.body else { return None };
        let mut builder = ProjectionBuilder::new(self, component, options);
        builder.add_unadapted_hooks(hooks);
        Some(builder.build().outputs)
    }

    /// Fast path for the most common component: a skill for all harnesses, with precomputed roots.
    fn project_common_skill(
        &self,
        component: &Component,
        options: &ProjectionOptions,
    ) -> Option<Projection> {
        let Body::Skill(skill) = &component.body else { return None };
        let is_for_all = options.harnesses.is_none() && component.unsupported.is_empty();
        let uses_package = component.root.is_some() || component.plugin.is_some();
        if !is_for_all || uses_package || !skill.shell.is_empty() || skill.is_user_only {
            return None;
        }
        let outputs = self.skill_roots.iter().map(|(writer, directory, readers)| {
            Some(Output {
                writer: writer.clone(),
                path: directory.join(&component.name).ok()?,
                content: OutputContent::Directory(skill.files.clone()),
                readers: readers.clone(),
            })
        });
        let outputs = outputs.collect::<Option<_>>()?;
        Some(Projection { outputs, notes: self.skill_notes.clone(), uses_launcher: false })
    }
}
