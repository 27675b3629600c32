//! Projects an instruction that is scoped to directories into the `AGENTS.md` of each directory.
//!
//! Some harnesses load such a file only if they start in its directory, so the root file refers to it.

use diagnostics::join_quoted;
use package::{Instruction, Kind, Span};
use protocol::RelPath;

use super::{
    builder::{ProjectionBuilder, new_region},
    instructions::can_skip_region,
    resolved_layout::SHARED_INDEX,
};
use crate::render;

/// Maximum number of directories that get a copy of one instruction.
const MAX_DIRECTORIES: usize = 16;

/// Lists the outermost directories that contain every file that `instruction` applies to. The list
/// is empty if a glob can match outside a directory, or the text has a path relative to the root.
pub fn list_scope_directories(instruction: &Instruction) -> Vec<RelPath> {
    let find_directory = |glob: &String| {
        let glob = glob.trim_start_matches("./").trim_start_matches('/');
        let literal_prefix = glob.split(['*', '?', '[', '{', '(', '!', '\\']).next()?;
        RelPath::new(literal_prefix.rsplit_once('/')?.0).ok()
    };
    let directories: Option<Vec<_>> = instruction.applies_to.iter().map(find_directory).collect();
    let mut directories = directories.unwrap_or_default();
    directories.sort();
    directories.dedup();
    if directories.len() > MAX_DIRECTORIES
        || !instruction.text.0.iter().all(|span| matches!(span, Span::Literal(_)))
    {
        return Vec::new();
    }
    let is_outermost =
        |path: &&RelPath| !path.ancestors().any(|parent| directories.contains(&parent));
    directories.iter().filter(is_outermost).cloned().collect()
}

impl ProjectionBuilder<'_> {
    /// Adds `instruction` to the shared `file` in each of `directories`, if every selected harness
    /// that needs the shared file reads nested files. Returns the harnesses that were added.
    pub(super) fn add_nested_instruction(
        &mut self,
        instruction: &Instruction,
        file: &RelPath,
        directories: &[RelPath],
    ) -> Vec<usize> {
        let (readers, other_readers): (Vec<_>, Vec<_>) =
            self.selected.iter().partition(|&&index| {
                let resolved = self.get_resolved_layout(index);
                resolved.reads_shared_path(Kind::Instruction)
                    && resolved.layout.dialect.instruction.reads_nested
            });
        let needs_root =
            other_readers.iter().map(|&index| self.get_resolved_layout(index)).any(|resolved| {
                (resolved.reads_shared_path(Kind::Instruction) && resolved.paths.rules.is_none())
                    || resolved.linked.contains(&SHARED_INDEX)
            });
        let paths: Vec<_> = directories.iter().flat_map(|dir| dir.join(file.as_str())).collect();
        let Some(&first_reader) = readers.first().filter(|_| !needs_root && !paths.is_empty())
        else {
            return Vec::new();
        };
        // A comment hides the regions from a harness that gets a scoped rule instead.
        let uses_comment = render::instruction::fits_in_comment(instruction)
            && other_readers.iter().any(|&index| can_skip_region(self.get_resolved_layout(index)));
        let wrap_in_comment = |text: String| {
            if uses_comment { render::instruction::wrap_in_comment(&text) } else { text }
        };
        let reference = format!(
            "Before you work on files in {}, read and follow the `{file}` there, unless it is loaded already.",
            join_quoted(directories.iter().map(|directory| format!("{directory}/")))
        );
        let contents = self.run_renderer(SHARED_INDEX, first_reader, |context| {
            let text = render::instruction::render_region(instruction, "", context);
            let regions = paths.iter().map(|path| (path, &text)).chain([(file, &reference)]);
            let name = context.name.as_str();
            regions
                .map(|(path, text)| new_region(path, name, wrap_in_comment(text.clone())))
                .collect()
        });
        let Some(contents) = contents else { return Vec::new() };
        self.add_output(SHARED_INDEX, None, contents, first_reader);
        readers[1..]
            .iter()
            .for_each(|&reader_index| _ = self.try_reuse_shared_output(reader_index));
        readers
    }
}

#[cfg(test)]
mod tests {
    use package::Prompt;

    use super::*;

    #[test]
    fn the_directories_are_the_literal_prefixes_of_the_globs() {
        let cases: [(&[&str], &[&str]); 8] = [
            (&["web/**"], &["web"]),
            (&["./apps/web/**/*.ts", "/api/main.rs"], &["api", "apps/web"]),
            (&["web/src/**", "web/*.json", "web/"], &["web"]),
            (&["apps/w*/src/**"], &["apps"]),
            (&["web/**", "**/*.ts"], &[]),
            (&["{web,api}/**"], &[]),
            (&["../other/**"], &[]),
            (&["!web/**"], &[]),
        ];
        for (globs, expected) in cases {
            let applies_to = globs.iter().map(ToString::to_string).collect();
            let instruction = Instruction { text: Prompt::literal("Text."), applies_to };
            let directories = list_scope_directories(&instruction);
            assert_eq!(Vec::from_iter(directories.iter().map(RelPath::as_str)), expected);
        }
    }
}
