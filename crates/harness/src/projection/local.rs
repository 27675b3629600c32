//! Moves one user's outputs to the files that a harness reads in addition to a project's own.

use package::{Component, Kind, Name, Plugin};
use protocol::{RelPath, delta::Slot};
use serde_json::{Value, json};

use super::{
    Output, OutputContent,
    builder::{new_item, new_key},
};
use crate::{
    CLAUDE_CODE, CLAUDE_LOCAL, ConfigFile,
    builtin::{to_name, to_path},
    get_builtin_layout,
};

/// The harnesses that merge the alternates of their configuration file.
const MERGING_HARNESSES: [&str; 2] = ["opencode", "kilo"];

/// Moves each of the `outputs` of `component` to the corresponding local file of Claude Code.
/// `project_key` is the directory under which Claude Code stores the project.
pub fn move_to_claude_files(component: &Component, outputs: &mut Vec<Output>, project_key: &str) {
    let is_server = |output: &Output| {
        output.path.as_str() == ".mcp.json"
            && matches!(&output.readers[..], [reader] if reader.as_str() == CLAUDE_CODE)
    };
    let hides_server = |output: &Output| matches!(&output.content, OutputContent::Entry { slot: Slot::Item { list, .. }, .. } if list[..] == ["disabledMcpjsonServers"]);
    // No setting hides a local server where the plugin loads, so it would start twice.
    if component.plugin.is_some() && outputs.iter().any(hides_server) {
        outputs.retain(|output| !is_server(output) && !hides_server(output));
    }
    for output in outputs {
        if is_server(output) {
            if let OutputContent::Entry { slot: Slot::Key(key), .. } = &mut output.content {
                key.splice(..0, ["projects".to_owned(), project_key.to_owned()]);
                (output.writer, output.path) = (to_name(CLAUDE_LOCAL), to_path(".claude.json"));
            }
        } else if output.path.as_str() == ".claude/settings.json" {
            (output.writer, output.path) =
                (to_name(CLAUDE_LOCAL), to_path(".claude/settings.local.json"));
        }
    }
}

/// Returns the configuration file of `writer`, and the alternate file that stores its personal
/// entries.
///
/// The personal file is the last alternate, whose existence is relevant only if no other path
/// exists.
pub fn find_personal_alternate(writer: &Name) -> Option<(ConfigFile, RelPath)> {
    let id = MERGING_HARNESSES.into_iter().find(|id| *id == writer.as_str())?;
    let file = get_builtin_layout(id)?.project.settings.clone()?;
    let alternate = file.alternate_paths.last()?.clone();
    Some((file, alternate))
}

/// Returns `output` in another file that its harness merges with the file of `output`, if any.
pub fn move_to_alternate_file(output: &Output) -> Option<Output> {
    let (file, path) = find_personal_alternate(&output.writer)?;
    let is_in_file = file.paths().any(|other| *other == output.path);
    is_in_file.then(|| Output { path, ..output.clone() })
}

/// Returns the setting that disables the installed `component` in `harness`, if there is one.
pub fn build_disabling_setting(component: &Component, harness: &Name) -> Option<Output> {
    let (name, kind) = (component.name.as_str(), component.kind());
    let file = get_builtin_layout(harness.as_str())?.project.settings.as_ref()?;
    let to_keys = |keys: &[&str]| keys.iter().map(|key| (*key).to_owned()).collect();
    let set_key = |keys: &[&str], value: Value| new_key(file, to_keys(keys), &value);
    let add_deny_rule =
        |rule: String| new_item(file, to_keys(&["permissions", "deny"]), &rule.into());
    let member = component.plugin.as_deref();
    let entry = match (harness.as_str(), kind, member) {
        (CLAUDE_CODE, Kind::Skill | Kind::Command, Some(member)) => {
            add_deny_rule(format!("Skill({})", member.reference))
        }
        (CLAUDE_CODE, Kind::Agent, Some(member)) => {
            add_deny_rule(format!("Agent({})", member.reference))
        }
        (CLAUDE_CODE, Kind::Mcp, Some(member)) => {
            add_deny_rule(Plugin::format_tool_prefix(member.plugin.as_str(), member.name.as_str()))
        }
        (CLAUDE_CODE, Kind::Skill | Kind::Command, None) => {
            set_key(&["skillOverrides", name], json!("off"))
        }
        (CLAUDE_CODE, Kind::Agent, None) => add_deny_rule(format!("Agent({name})")),
        (CLAUDE_CODE, Kind::Mcp, None) => {
            new_item(file, to_keys(&["disabledMcpjsonServers"]), &name.into())
        }
        (CLAUDE_CODE, Kind::Plugin, _) => {
            set_key(&["enabledPlugins", &format!("{name}@skills-dir")], json!(false))
        }
        ("opencode", Kind::Skill, _) => set_key(&["permission", "skill", name], json!("deny")),
        ("opencode", Kind::Agent, _) => set_key(&["agent", name], json!({"disable": true})),
        ("opencode", Kind::Mcp, _) => set_key(&["mcp", name], json!({"enabled": false})),
        _ => return None,
    };
    let (path, content) = entry.ok()?;
    Some(Output { writer: harness.clone(), path, content, readers: [harness.clone()].into() })
}
