//! Renames commands that would replace a harness's built-in command.

use diagnostics::{Diagnostic, Severity};

use super::{Collector, ParsedComponent};
use crate::{Kind, Name};

/// Commands that control a session in Claude Code, Gemini or OpenCode.
const BUILTIN_COMMANDS: &str = "add-dir agents clear compact config context cost doctor exit \
    export help hooks init login logout mcp memory model permissions plugin quit resume rewind \
    settings skills status theme usage";

/// Claude Code's bundled skills and further commands, which a project's skill of that name replaces.
const BUNDLED_SKILLS: &str = "batch claude-api code-review color dataviz debug deep-research \
    design-sync effort fast focus goal insights loop plugin-authoring recap rename run \
    security-review simplify update-config verify";

/// Returns the name of Claude Code's copy of the skill or command `name` of `plugin`. The copy must
/// not shadow a built-in, because the plugin's namespaced original does not.
pub(super) fn choose_copy_name(plugin: &Name, name: &Name) -> Name {
    let is_bundled = BUNDLED_SKILLS.split(' ').any(|bundled| bundled == name.as_str());
    let prefixed_name = is_bundled.then(|| Name::slugify(&format!("{plugin}-{name}")));
    prefixed_name.flatten().unwrap_or_else(|| name.clone())
}

impl Collector {
    /// Prefixes each command that has a built-in's name with the name of its package, unless
    /// `rename` has a selector for the command.
    pub(super) fn rename_builtin_commands(&self, selected: &mut [ParsedComponent]) {
        for parsed in selected.iter_mut().filter(|parsed| parsed.kind == Kind::Command) {
            let is_builtin =
                BUILTIN_COMMANDS.split(' ').any(|name| name.eq_ignore_ascii_case(&parsed.name));
            if !is_builtin || self.selection.get_new_name(parsed).is_some() {
                continue;
            }
            let prefix =
                self.plugins.get(&parsed.scope).map_or(&parsed.scope, |plugin| &plugin.name);
            if let Some(name) = Name::slugify(&format!("{prefix}-{}", parsed.name)) {
                let message = format!(
                    "`/{}` is a built-in command, so this command is named `{name}`",
                    parsed.name
                );
                parsed.add_remark(Diagnostic::new(Severity::Repaired, message));
                parsed.rename(name);
            }
        }
    }
}
