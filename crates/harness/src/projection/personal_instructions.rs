//! Projects one user's instructions into personal files, which git ignores.
//!
//! Git can ignore a personal output only by its path. It would therefore also ignore any text that
//! the user adds to a file such as `AGENTS.md`, so no such file is written here.

use package::{Instruction, Kind};
use serde_json::Value;

use super::{
    builder::{ProjectionBuilder, new_item, new_region, require_path},
    instructions::{build_root_prefix, build_rule},
    resolved_layout::SHARED_INDEX,
};
use crate::{
    RuleFormat,
    render::{self, Skip},
};

/// The files that an instruction may be written to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum InstructionFiles {
    /// Any file that a harness reads, including those that a project commits.
    #[default]
    Any,
    /// Only rules and personal instruction files.
    Personal {
        /// `true` if the project has its own `AGENTS.md`.
        has_shared_file: bool,
    },
}

/// The setting that makes a harness load a personal instruction file.
struct LoadSetting {
    /// The key of a list.
    key: &'static [&'static str],
    /// `true` if the list has the directory of the file, and not the file.
    lists_directory: bool,
    /// `true` if the harness ignores the list in a project that has an `AGENTS.md`.
    is_fallback: bool,
}

fn find_load_setting(harness: &str) -> Option<LoadSetting> {
    let (key, lists_directory, is_fallback): (&[_], _, _) = match harness {
        "codex" => (&["project_doc_fallback_filenames"], false, true),
        "gemini" => (&["context", "includeDirectories"], true, false),
        "opencode" | "kilo" => (&["instructions"], false, false),
        _ => return None,
    };
    Some(LoadSetting { key, lists_directory, is_fallback })
}

impl ProjectionBuilder<'_> {
    pub(super) fn add_personal_instruction(
        &mut self,
        instruction: &Instruction,
        has_shared_file: bool,
    ) {
        for reader_index in self.selected.clone() {
            let resolved = self.get_resolved_layout(reader_index);
            match &resolved.paths.rules {
                _ if self.try_reuse_output(reader_index) => {}
                Some(directory) => {
                    self.add_own_copy(reader_index, Kind::Instruction, |_, context| {
                        Ok(vec![build_rule(directory, instruction, context)?])
                    })
                }
                None => {
                    if let Err(skip) =
                        self.add_personal_region(reader_index, instruction, has_shared_file)
                    {
                        self.add_skip(reader_index, skip);
                    }
                }
            }
            if self.has_output(reader_index) {
                let is_scoped = resolved.paths.rules.is_some()
                    && resolved.layout.dialect.instruction.rule != RuleFormat::Bare;
                self.check_reader(reader_index, instruction, is_scoped);
            }
        }
    }

    /// Adds a region of the personal instruction file of `reader_index`, and the setting that loads it.
    fn add_personal_region(
        &mut self,
        reader_index: usize,
        instruction: &Instruction,
        has_shared_file: bool,
    ) -> Result<(), Skip> {
        let resolved = self.get_resolved_layout(reader_index);
        let setting = find_load_setting(resolved.id().as_str());
        let writer_index = match (&resolved.paths.personal_instructions, &setting) {
            (Some(_), _) => reader_index,
            (None, Some(LoadSetting { is_fallback: true, .. })) if has_shared_file => {
                return Err(Skip::new(
                    "has no personal file for it in a project with an `AGENTS.md`",
                ));
            }
            (None, Some(_)) => SHARED_INDEX,
            (None, None) => {
                return Err(Skip::new(
                    "has no personal file for it, and `AGENTS.md` must stay visible to git",
                ));
            }
        };
        let paths = &self.get_resolved_layout(writer_index).paths;
        let file = require_path(&paths.personal_instructions, "personal instructions")?;
        let directory = file.parent();
        if let Some(LoadSetting { key, lists_directory, .. }) = setting {
            let settings = *require_path(&resolved.paths.get_settings_file(), "settings")?;
            let path = directory.as_ref().filter(|_| lists_directory).unwrap_or(file);
            let key = key.iter().map(ToString::to_string).collect();
            let item = new_item(settings, key, &Value::from(path.as_str()))?;
            self.add_output(reader_index, None, vec![item], reader_index);
        }
        if writer_index == SHARED_INDEX && self.try_reuse_shared_output(reader_index) {
            return Ok(());
        }
        let root_prefix = directory.as_ref().map(build_root_prefix).unwrap_or_default();
        if let Some(region) = self.run_renderer(writer_index, reader_index, |context| {
            let text = render::instruction::render_region(instruction, &root_prefix, context);
            new_region(file, context.name.as_str(), text)
        }) {
            self.add_output(writer_index, None, vec![region], reader_index);
        }
        Ok(())
    }
}
