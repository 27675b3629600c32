//! Selects the project directories that get an `AGENTS.md` of their own.

use harness::{SHARED, TargetProbe, list_scope_directories};
use ignore::gitignore::Gitignore;
use package::{Body, Component};
use protocol::RelPath;
use providerctl_fs::FileType;

use crate::target::context::TargetSet;

/// The file that some harnesses read only in a directory without an `AGENTS.md`.
const FALLBACK_FILE: &str = "CLAUDE.md";

/// Returns the directories that the instruction `component` is scoped to, if each can contain a
/// copy: the directory exists, is not reached through a symlink, and is committed.
pub(super) fn select_directories(component: &Component, targets: &TargetSet) -> Vec<RelPath> {
    let Body::Instruction(instruction) = &component.body else { return Vec::new() };
    let directories = list_scope_directories(instruction);
    let is_usable = |directory: &RelPath| {
        let context =
            targets.contexts.iter().find(|context| context.target.harness.as_str() == SHARED)?;
        let (writer, root) = (&context.target.harness, &context.target.dir);
        let file = directory.join(context.layout.project.instructions.as_ref()?.as_str()).ok()?;
        let stat = context.reader.resolve_dir(directory.as_str()).ok()?.stat?;
        let hides_fallback = targets.exists(writer, &directory.join(FALLBACK_FILE).ok()?)
            && !targets.has_user_text(writer, &file);
        let (rules, _) = Gitignore::new(root.join(".gitignore"));
        Some(
            context.layout.is_nested_instruction_file(context.scope, &file)
                && stat.file_type() == FileType::Directory
                && context.reader.resolve_without_policy(&file).ok()?.link.is_none()
                && !hides_fallback
                && !rules.matched_path_or_any_parents(directory.as_str(), true).is_ignore(),
        )
    };
    if directories.iter().all(|directory| is_usable(directory) == Some(true)) {
        directories
    } else {
        Vec::new()
    }
}
