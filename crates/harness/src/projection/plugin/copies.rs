//! Projects the copies of a project's plugin components, for sessions that load no plugins.
//!
//! Claude Code loads a project's plugins only if it starts in the root of a trusted project. Its
//! settings also apply in an untrusted one, so they cannot hide the copies. A second plugin hides
//! them.

use package::{Agent, Blob, Body, Component, FileList, Name, PluginMember, SKILL_FILE};
use serde_json::{Map, json};

use super::InstalledMember;
use crate::{
    CommandFormat,
    builtin::to_path,
    projection::{
        builder::{ProjectionBuilder, new_directory},
        files::choose_command_name,
    },
};

/// The name of the plugin that hides the copies.
pub(super) const HIDING_PLUGIN: &str = "providerctl-plugins";

/// The file in each plugin from which [`HIDING_PLUGIN`] reads the names of the copies.
pub(super) const INDEX_PATH: &str = ".claude-plugin/copies.json";

/// Shell prefix that makes the copy of a hook exit if the session has loaded [`HIDING_PLUGIN`].
pub(crate) const PLUGIN_SESSION_TEST: &str = r#"sh "${CLAUDE_PROJECT_DIR:-.}/.claude/skills/providerctl-plugins/hooks/session_marker.sh" test 2>/dev/null && exit 0; "#;

/// Builds the files of [`HIDING_PLUGIN`].
pub(super) fn build_hiding_plugin() -> FileList {
    let manifest = json!({
        "name": HIDING_PLUGIN,
        "description": "Hides providerctl's copies of the components of this project's plugins",
    });
    let command = r#"sh "${CLAUDE_PLUGIN_ROOT}/hooks/session_marker.sh" create || true"#;
    let hooks = json!({
        "modules": ["./hide_copies.js"],
        "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]},
    });
    let files = [
        (".claude-plugin/plugin.json", format!("{manifest:#}\n")),
        ("hooks/hide_copies.js", include_str!("hide_copies.js").replace("\r\n", "\n")),
        ("hooks/hooks.json", format!("{hooks:#}\n")),
        ("hooks/session_marker.sh", include_str!("session_marker.sh").replace("\r\n", "\n")),
    ];
    files.map(|(path, text)| (to_path(path), Blob::from_text(text))).into()
}

/// Builds the content of [`INDEX_PATH`], or returns `None` if no copy of `members` needs hiding.
pub(super) fn build_index(members: &[InstalledMember<'_>]) -> Option<Blob> {
    let (mut skills, mut agents, mut has_other_copies) = (Map::new(), Map::new(), false);
    for InstalledMember { component, has_same_named_skill } in members {
        let Some(member) = &component.plugin else { continue };
        let reference = member.reference.as_str().into();
        match (&component.body, &member.standalone) {
            (Body::Hook(_), _) => has_other_copies = true,
            (Body::Mcp(_), _) => has_other_copies |= member.uses_options,
            (Body::Agent(_), _) => _ = agents.insert(component.name.to_string(), reference),
            (_, Some((name, _))) => {
                let name = choose_standalone_name(name, *has_same_named_skill);
                skills.insert(name.to_string(), reference);
            }
            _ => {}
        }
    }
    (has_other_copies || !skills.is_empty() || !agents.is_empty())
        .then(|| Blob::from_text(format!("{:#}\n", json!({"skills": skills, "agents": agents}))))
}

fn choose_standalone_name(name: &Name, has_same_named_skill: bool) -> Name {
    choose_command_name(name, CommandFormat::Claude, has_same_named_skill)
}

impl ProjectionBuilder<'_> {
    /// Adds the copy of a skill, command, agent or hook for the harness at `host_index`.
    pub(super) fn add_member_copy(
        &mut self,
        host_index: usize,
        component: &Component,
        member: &PluginMember,
        has_same_named_skill: bool,
    ) {
        match (member.copy.as_ref().unwrap_or(&component.body), &member.standalone) {
            (Body::Hook(hooks), _) => self.add_hook_entries(host_index, hooks, PLUGIN_SESSION_TEST),
            (Body::Agent(agent), _) => {
                let mut agent = Agent::clone(agent);
                // A session in a subdirectory also loads the entries of other harnesses' servers.
                if let Body::Agent(separate_agent) = &component.body {
                    let mut missing_denials = separate_agent.denied_tools.clone();
                    missing_denials.retain(|tool| !agent.denied_tools.contains(tool));
                    agent.denied_tools.extend(missing_denials);
                }
                let previous_selection = std::mem::replace(&mut self.selected, vec![host_index]);
                self.add_agent(&agent);
                self.selected = previous_selection;
            }
            (_, Some((name, text))) => {
                let name = choose_standalone_name(name, has_same_named_skill);
                // No other harness finds a skill in the commands directory.
                let directory = &self.get_resolved_layout(host_index).paths.commands;
                let files = [(to_path(SKILL_FILE), text.clone())].into();
                let output = new_directory(directory, "commands", &name, files);
                self.add_result(host_index, None, output, host_index);
            }
            _ => {}
        }
    }
}
