//! Projects instructions, which most harnesses read from files that shadow or repeat each other.
//!
//! The text is written once. If any harness needs the shared `AGENTS.md`, the others import it.
//! Claude Code gets rules and never a `CLAUDE.md`: that would shadow `AGENTS.md`, and Copilot would
//! follow an import there and read the text twice.

use package::{Blob, Instruction, Kind};
use protocol::RelPath;

use super::{
    NoteKind, OutputContent,
    builder::{PathContent, ProjectionBuilder, join_name, new_item, new_region, require_path},
    resolved_layout::{ResolvedLayout, SHARED_INDEX},
};
use crate::{
    RuleFormat,
    render::{self, RenderContext, Skip},
};

/// Name of the rule or region that imports the shared file. Not a valid component name.
const IMPORT_NAME: &str = "_agents";

/// Name of the region that refers the model to a shadowed file. Not a valid component name.
const FALLBACK_REGION: &str = "_fallback";

/// Directory among the rules for the copies that load from a subdirectory. Other harnesses that read
/// the rules skip a hidden directory.
const SUBDIRECTORY_RULES: &str = ".subdirectories";

impl ProjectionBuilder<'_> {
    pub(super) fn add_instruction(&mut self, instruction: &Instruction, directories: &[RelPath]) {
        let shared_file = self.get_resolved_layout(SHARED_INDEX).paths.instructions.as_ref();
        let shared_file = shared_file.filter(|_| self.needs_shared_file(instruction));
        // Regions are added first, since a harness's file may be a link to one that has a region.
        self.selected.sort_by_key(|&index| {
            let resolved = &self.projector.layouts[index];
            let has_other_sources = resolved
                .get_sources(Kind::Instruction)
                .iter()
                .any(|&source| source != SHARED_INDEX);
            (
                shared_file.is_some() && !resolved.reads_shared_path(Kind::Instruction),
                has_other_sources,
                resolved.paths.rules.is_some(),
                resolved.paths.fallback.is_some(),
            )
        });
        let nested_readers = shared_file
            .map(|file| self.add_nested_instruction(instruction, file, directories))
            .unwrap_or_default();
        for reader_index in self.selected.clone() {
            if nested_readers.contains(&reader_index) {
                self.check_reader(reader_index, instruction, true);
                continue;
            }
            if let Some(message) = &self.get_resolved_layout(reader_index).instruction_skip_reason {
                self.add_skip(reader_index, Skip::new(message));
                continue;
            }
            let is_rule = match shared_file.filter(|_| nested_readers.is_empty()) {
                Some(file) => self.add_shared_file_reader(reader_index, file, instruction),
                None => self.add_to_own_path(reader_index, instruction),
            };
            if self.has_output(reader_index) {
                let format = self.get_resolved_layout(reader_index).layout.dialect.instruction.rule;
                self.check_reader(reader_index, instruction, is_rule && format != RuleFormat::Bare);
            }
        }
        for (index, resolved) in self.iter_harnesses() {
            let lacks_output = !self.has_output(index);
            if let Some(file) = shared_file
                && lacks_output
                && resolved.layout.dialect.instruction.imports
                && !resolved.reads_shared_path(Kind::Instruction)
            {
                self.add_note(index, NoteKind::AlsoRead, format!("may also read `{file}`"));
            }
            if !lacks_output
                || (shared_file.is_some() && resolved.reads_shared_path(Kind::Instruction))
            {
                self.preserve_fallback(index);
            }
        }
    }

    /// Returns `true` if the shared file is needed. Unlike rules, it cannot be scoped to globs, so
    /// it is avoided for a scoped `instruction` where possible.
    fn needs_shared_file(&self, instruction: &Instruction) -> bool {
        let iter_layouts = || self.selected.iter().map(|&index| self.get_resolved_layout(index));
        let all_have_rules = iter_layouts().all(|resolved| resolved.paths.rules.is_some());
        iter_layouts().any(|resolved| resolved.reads_shared_path(Kind::Instruction))
            && (instruction.applies_to.is_empty() || !all_have_rules)
    }

    /// Adds the harness at `reader_index` as a reader of `instruction` in the shared `file`.
    /// Returns `true` if it gets a rule instead.
    fn add_shared_file_reader(
        &mut self,
        reader_index: usize,
        file: &RelPath,
        instruction: &Instruction,
    ) -> bool {
        let resolved = self.get_resolved_layout(reader_index);
        // A comment hides the region from a harness that gets a scoped rule instead.
        let uses_comment = !instruction.applies_to.is_empty()
            && render::instruction::fits_in_comment(instruction)
            && self.selected.iter().any(|&index| can_skip_region(self.get_resolved_layout(index)));
        if uses_comment && can_skip_region(resolved) {
            self.add_own_copy(reader_index, Kind::Instruction, |resolved, context| {
                Ok(vec![build_own_output(resolved, instruction, context)?])
            });
            return true;
        }
        if resolved.reads_shared_path(Kind::Instruction) || resolved.linked.contains(&SHARED_INDEX)
        {
            if !self.try_reuse_shared_output(reader_index)
                && let Some(output) = self.run_renderer(SHARED_INDEX, reader_index, |context| {
                    let text = render::instruction::render_region(instruction, "", context);
                    let text = if uses_comment {
                        render::instruction::wrap_in_comment(&text)
                    } else {
                        text
                    };
                    new_region(file, context.name.as_str(), text)
                })
            {
                self.add_output(SHARED_INDEX, Some(Kind::Instruction), vec![output], reader_index);
            }
            return false;
        }
        if !resolved.layout.dialect.instruction.imports
            || !self.try_reuse_shared_output(reader_index)
        {
            return self.add_to_own_path(reader_index, instruction);
        }
        if let Some(output) =
            self.run_renderer(reader_index, reader_index, |_| build_import(resolved, file))
        {
            self.add_output(reader_index, None, vec![output], reader_index);
        }
        if resolved.needs_subdirectory_rules {
            self.add_subdirectory_rule(reader_index, instruction);
        }
        false
    }

    /// Adds a copy of `instruction` that the settings exclude. The settings apply only to a session
    /// in the project's root, which follows the import.
    fn add_subdirectory_rule(&mut self, reader_index: usize, instruction: &Instruction) {
        let rules = self.get_resolved_layout(reader_index).paths.rules.as_ref();
        let Some(directory) = rules.and_then(|rules| rules.join(SUBDIRECTORY_RULES).ok()) else {
            return;
        };
        let render_rule =
            |context: &mut RenderContext| build_rule(&directory, instruction, context);
        if let Some(output) = self.run_renderer(reader_index, reader_index, render_rule) {
            self.add_output(reader_index, None, vec![output], reader_index);
            self.add_setting(reader_index, |file| {
                new_item(file, vec!["claudeMdExcludes".into()], &format!("**/{directory}/*").into())
            });
        }
    }

    /// Adds `instruction` to the own path of the harness at `reader_index`. Returns `true` if that
    /// path is a rules directory.
    fn add_to_own_path(&mut self, reader_index: usize, instruction: &Instruction) -> bool {
        let resolved = self.get_resolved_layout(reader_index);
        let layouts = &self.projector.layouts;
        let linked_group = self.groups.iter_mut().find(|group| {
            resolved.linked.contains(&group.writer_index)
                && layouts[group.writer_index].paths.rules.is_none()
        });
        if let Some(group) = linked_group {
            group.readers.push(reader_index);
            return false;
        }
        if !self.try_reuse_output(reader_index) {
            self.add_own_copy(reader_index, Kind::Instruction, |resolved, context| {
                Ok(vec![build_own_output(resolved, instruction, context)?])
            });
            if let Some(path) = &resolved.paths.instructions_extension
                && self.has_output(reader_index)
            {
                let text = include_str!("append_system.js").replace("\r\n", "\n");
                let output = (path.clone(), OutputContent::File(Blob::from_text(text)));
                self.add_output(reader_index, None, vec![output], reader_index);
            }
        }
        resolved.paths.rules.is_some()
    }

    pub(super) fn check_reader(
        &mut self,
        reader_index: usize,
        instruction: &Instruction,
        is_scoped: bool,
    ) {
        let resolved = self.get_resolved_layout(reader_index);
        self.run_renderer(reader_index, reader_index, |context| {
            render::instruction::record_losses(instruction, is_scoped, context);
            if let Some(file) = &resolved.paths.overridden_by {
                context.record_loss(format!("reads `{file}` instead while that file exists"));
            }
            Ok(())
        });
    }

    fn preserve_fallback(&mut self, reader_index: usize) {
        let paths = &self.get_resolved_layout(reader_index).paths;
        let Some(fallback) = &paths.fallback else { return };
        let Some((list, settings)) = fallback.list.as_ref().zip(paths.settings.as_ref()) else {
            return self.refer_to_fallback(reader_index, &fallback.item);
        };
        let build_item = |_: &mut RenderContext| {
            new_item(settings, vec![list.clone()], &fallback.item.as_str().into())
        };
        if let Some(output) = self.run_renderer(reader_index, reader_index, build_item) {
            self.add_output(reader_index, None, vec![output], reader_index);
        }
    }

    /// Adds a region that instructs the model to read `shadowed_file`, which `reader_index` no
    /// longer loads.
    fn refer_to_fallback(&mut self, reader_index: usize, shadowed_file: &str) {
        let is_shared = self.get_resolved_layout(reader_index).reads_shared_path(Kind::Instruction);
        let writer_index = if is_shared { SHARED_INDEX } else { reader_index };
        let paths = &self.get_resolved_layout(writer_index).paths;
        let build_region = |context: &mut RenderContext| {
            let file = require_path(&paths.instructions, "instructions")?;
            context.record_loss(format!(
                "loads `{file}` instead of your `{shadowed_file}`, so the model is asked to read that"
            ));
            let text = format!(
                "Read and follow `{shadowed_file}` in this file's directory, unless it is loaded already."
            );
            new_region(file, FALLBACK_REGION, text)
        };
        if let Some(output) = self.run_renderer(writer_index, reader_index, build_region) {
            self.add_output(writer_index, None, vec![output], reader_index);
        }
    }
}

pub(super) fn can_skip_region(resolved: &ResolvedLayout) -> bool {
    resolved.layout.dialect.instruction.strips_comments && resolved.paths.rules.is_some()
}

fn build_own_output(
    resolved: &ResolvedLayout,
    instruction: &Instruction,
    context: &mut RenderContext,
) -> Result<PathContent, Skip> {
    if let Some(directory) = &resolved.paths.rules {
        return build_rule(directory, instruction, context);
    }
    let file = require_path(&resolved.paths.instructions, "instructions")?;
    new_region(
        file,
        context.name.as_str(),
        render::instruction::render_region(instruction, "", context),
    )
}

pub(super) fn build_rule(
    directory: &RelPath,
    instruction: &Instruction,
    context: &mut RenderContext,
) -> Result<PathContent, Skip> {
    let path =
        join_name(directory, context.name, context.layout.dialect.instruction.rule.suffix())?;
    let text =
        render::instruction::render_rule(instruction, &build_root_prefix(directory), context)?;
    Ok((path, OutputContent::File(Blob::from_text(text))))
}

fn build_import(resolved: &ResolvedLayout, shared_file: &RelPath) -> Result<PathContent, Skip> {
    if let Some(directory) = &resolved.paths.rules {
        let name = [IMPORT_NAME, resolved.layout.dialect.instruction.rule.suffix()].concat();
        let path = directory.join(name).map_err(|error| Skip::new(error.to_string()))?;
        let line = format!("@{}{shared_file}\n", build_root_prefix(directory));
        return Ok((path, OutputContent::File(Blob::from_text(line))));
    }
    let file = require_path(&resolved.paths.instructions, "instructions")?;
    let prefix = file.parent().as_ref().map(build_root_prefix).unwrap_or_default();
    new_region(file, IMPORT_NAME, format!("@{prefix}{shared_file}"))
}

/// Returns the relative path, a repetition of `../`, from `directory` to the target root.
pub(super) fn build_root_prefix(directory: &RelPath) -> String {
    "../".repeat(directory.as_str().split('/').count())
}
