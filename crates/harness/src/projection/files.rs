//! Projects the kinds that are whole files or directories: skills, agents, commands and packages.

use std::sync::Arc;

use package::{
    Agent, Blob, BlobSource, Body, Command, Component, FileList, Kind, Name, Prompt, ROOT_VARIABLE,
    Skill, Span,
};
use protocol::RelPath;

use super::{
    Note, NoteKind, OutputContent, ProjectionOptions, Projector,
    builder::{PathContent, ProjectionBuilder, join_name, new_directory, require_path},
    resolved_layout::{ResolvedLayout, SHARED_INDEX},
};
use crate::{
    CommandFormat, Markup,
    render::{self, RenderContext, Root, Skip},
};

const COLLISION_SUFFIX: &str = "-command";
const NO_SHELL_MESSAGE: &str = "does not run its inline shell text";
const MAX_NAME_LEN: usize = 64;

/// A writer, its skills directory, and the harnesses that read that directory.
pub(super) type SkillRoot = (Name, RelPath, Arc<[Name]>);

/// Returns the directories of a skill for all harnesses, and notes for the harnesses that skip it.
pub(super) fn compute_skill_roots(projector: &Projector) -> (Vec<SkillRoot>, Vec<Note>) {
    let skill = Skill {
        files: FileList::default(),
        shell: Vec::new(),
        allowed_tools: Vec::new(),
        is_user_only: false,
        description_len: 0,
    };
    let sample_component =
        Component::new(projector.layouts[SHARED_INDEX].id().clone(), Body::Skill(skill.clone()));
    let mut builder =
        ProjectionBuilder::new(projector, &sample_component, &ProjectionOptions::default());
    builder.add_skill(&skill);
    let projection = builder.build();
    let roots = projection.outputs.into_iter();
    let roots =
        roots.filter_map(|output| Some((output.writer, output.path.parent()?, output.readers)));
    (roots.collect(), projection.notes)
}

impl ProjectionBuilder<'_> {
    /// Adds `skill`. A harness that reads the shared directory always uses it, so enabling another
    /// harness moves no file. Harnesses that also read Claude Code's directory deduplicate by name.
    pub(super) fn add_skill(&mut self, skill: &Skill) {
        let files = self
            .root
            .as_ref()
            .map_or_else(|| skill.files.clone(), |root| expand_root(&skill.files, root));
        for reader_index in self.selected.clone() {
            let resolved = self.get_resolved_layout(reader_index);
            let dialect = &resolved.layout.dialect;
            if !skill.shell.is_empty()
                && !matches!(dialect.command.markup, Markup::Claude | Markup::OpenCode)
            {
                self.add_note(reader_index, NoteKind::Lost, NO_SHELL_MESSAGE);
            }
            if skill.is_user_only && dialect.skill.ignores_user_only {
                let message = "lets the model invoke a skill that is meant only for you";
                self.add_note(reader_index, NoteKind::Lost, message);
            }
            let is_shared = resolved.reads_shared_path(Kind::Skill);
            let has_copy = if is_shared {
                self.try_reuse_shared_output(reader_index)
            } else {
                self.try_reuse_output(reader_index)
            };
            if has_copy {
                continue;
            }
            let writer_index = if is_shared { SHARED_INDEX } else { reader_index };
            let directory = &self.get_resolved_layout(writer_index).paths.skills;
            let output = new_directory(directory, "skills", self.name, files.clone());
            self.add_result(writer_index, Some(Kind::Skill), output, reader_index);
        }
    }

    /// Adds a command that loads the skill, for each harness that would run the skill's shell text
    /// without a permission check. The command takes precedence when the user invokes that name.
    pub(super) fn add_skill_wrappers(&mut self) {
        let name = self.name;
        let request = format!(
            "Load the `{name}` skill with your skill tool, and follow it. Where its text has an \
             exclamation mark before a command, run that command with your shell tool.\n\nArguments: "
        );
        let command = Command {
            description: Some(format!("Runs the {name} skill.")),
            prompt: Prompt(vec![Span::Literal(request), Span::Arguments]),
            ..Command::default()
        };
        for (reader_index, resolved) in self.iter_harnesses() {
            let loads_skill = self.has_output(reader_index)
                || self.groups.iter().any(|group| group.is_read_by(resolved));
            if !loads_skill || resolved.layout.dialect.command.markup != Markup::OpenCode {
                continue;
            }
            self.add_own_copy(reader_index, Kind::Command, |resolved, context| {
                context.record_loss(
                    "would run its shell text despite your permission rules, so the model is asked to run it",
                );
                Ok(vec![build_command_output(&command, resolved, context)?])
            });
        }
    }

    pub(super) fn add_agent(&mut self, agent: &Agent) {
        for reader_index in self.selected.clone() {
            // A harness prefers its own file, and only that file preserves restrictions and native fields.
            let is_native = |native: &package::Native| {
                native.harness == *self.get_resolved_layout(reader_index).id()
            };
            let needs_own_copy =
                render::agent::is_restricted(agent) || agent.native.as_ref().is_some_and(is_native);
            if !needs_own_copy && self.try_reuse_output(reader_index) {
                continue;
            }
            self.add_own_copy(reader_index, Kind::Agent, |resolved, context| {
                let directory = require_path(&resolved.paths.agents, "agents")?;
                let path =
                    join_name(directory, context.name, &resolved.layout.dialect.agent.suffix)?;
                let text = render::agent::render(agent, context)?;
                Ok(vec![(path, OutputContent::File(Blob::from_text(text)))])
            });
        }
    }

    /// Adds `command`. A command installed as a skill uses the harness's own directory, since the
    /// readers of the shared directory already have the command.
    pub(super) fn add_command(&mut self, command: &Command, has_same_named_skill: bool) {
        for reader_index in self.selected.clone() {
            if self.try_reuse_output(reader_index) {
                self.check_reused_command(command, reader_index);
                continue;
            }
            let format = self.get_resolved_layout(reader_index).layout.dialect.command.format;
            let path_kind = if format.is_skill() { Kind::Skill } else { Kind::Command };
            self.add_own_copy(reader_index, path_kind, |resolved, context| {
                let name = choose_command_name(context.name, format, has_same_named_skill);
                if name != *context.name {
                    // The first message has no name, so a plan shows it once for many commands.
                    context.record_loss(match has_same_named_skill {
                        true => "has a skill of that name, so the command is `NAME-command` there"
                            .into(),
                        false => format!("runs it as a skill, so it is called `{name}` there"),
                    });
                }
                let mut renamed_context =
                    RenderContext { name: &name, losses: Vec::new(), ..*context };
                let output = build_command_output(command, resolved, &mut renamed_context)?;
                context.losses.append(&mut renamed_context.losses);
                Ok(vec![output])
            });
        }
    }

    /// Records the losses of a `reader_index` that loads another harness's command as a skill, without
    /// markup.
    fn check_reused_command(&mut self, command: &Command, reader_index: usize) {
        let has_span = |predicate: fn(&Span) -> bool| command.prompt.0.iter().any(predicate);
        if has_span(|span| matches!(span, Span::Shell(_))) {
            self.add_note(reader_index, NoteKind::Lost, NO_SHELL_MESSAGE);
        }
        if has_span(|span| matches!(span, Span::Arguments | Span::Argument(_) | Span::File(_))) {
            self.add_note(
                reader_index,
                NoteKind::Lost,
                "loads it as a skill, and may not substitute its placeholders",
            );
        }
    }

    pub(super) fn add_root(&mut self, files: &FileList) {
        let directory = &self.get_resolved_layout(SHARED_INDEX).paths.packages;
        for reader_index in self.selected.clone() {
            if self.try_reuse_shared_output(reader_index) {
                continue;
            }
            let output = new_directory(directory, "packages", self.name, files.clone());
            self.add_result(SHARED_INDEX, None, output, reader_index);
        }
    }
}

fn build_command_output(
    command: &Command,
    resolved: &ResolvedLayout,
    context: &mut RenderContext,
) -> Result<PathContent, Skip> {
    let format = resolved.layout.dialect.command.format;
    let directory =
        if format.is_skill() { &resolved.paths.skills } else { &resolved.paths.commands };
    let path = join_name(require_path(directory, "commands")?, context.name, format.suffix())?;
    let text = render::command::render(command, context)?;
    let content = if format.is_skill() {
        OutputContent::Directory(render::command::build_skill_files(text, format))
    } else {
        OutputContent::File(Blob::from_text(text))
    };
    Ok((path, content))
}

/// Returns a name that is valid for `format` and is not shadowed by a skill.
pub(super) fn choose_command_name(
    name: &Name,
    format: CommandFormat,
    has_same_named_skill: bool,
) -> Name {
    let name = Name::slugify(name.as_str()).filter(|_| format.is_skill()).unwrap_or(name.clone());
    if !has_same_named_skill || !(format.is_skill() || format == CommandFormat::Claude) {
        return name;
    }
    let stem = &name.as_str()[..name.as_str().len().min(MAX_NAME_LEN - COLLISION_SUFFIX.len())];
    Name::new(&[stem.trim_end_matches('-'), COLLISION_SUFFIX].concat()).unwrap_or(name)
}

/// Expands the package root in a skill's `files`. The loader keeps files that use it in memory.
fn expand_root(files: &FileList, root: &Root) -> FileList {
    let expand_blob = |blob: &Blob| match &blob.data {
        BlobSource::Text(text) if text.contains(ROOT_VARIABLE) => {
            blob.with_text(text.replace(ROOT_VARIABLE, &root.dir))
        }
        _ => blob.clone(),
    };
    files.iter().map(|(path, blob)| (path.clone(), expand_blob(blob))).collect()
}
