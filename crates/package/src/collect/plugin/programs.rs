//! Finds the programs that Claude Code runs for a plugin's directory.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{directory::PluginDirectory, name_map::read_text, options::OptionDefaults};
use crate::{
    PluginProgram,
    syntax::{Markdown, YamlMode},
};

/// The keys of a JSON object that make Claude Code run code or send data.
const EXECUTING_KEYS: [&str; 3] = ["command", "url", "modules"];

/// Lists the commands of hooks, language servers and monitors, and the files in `bin`.
pub(super) fn list_programs(
    directory: &PluginDirectory,
    defaults: &OptionDefaults,
) -> BTreeSet<PluginProgram> {
    let (mut programs, mut config_paths) = (BTreeSet::new(), BTreeSet::new());
    let manifest = &directory.manifest;
    for (declared, default_path) in [
        (&manifest["hooks"], "hooks/hooks.json"),
        (&manifest["lspServers"], ".lsp.json"),
        (&manifest["monitors"], "monitors/monitors.json"),
        (&manifest["experimental"]["monitors"], "monitors/monitors.json"),
    ] {
        collect_programs(declared, None, &mut programs);
        let paths = super::directory::list_paths(declared).chain([default_path.into()]);
        config_paths.extend(paths.map(|path| path.to_lowercase()));
    }
    let mut commands = Vec::new();
    for (path, blob) in &directory.files {
        // The file system may ignore letter case.
        let lowercase_path = path.to_lowercase();
        commands.extend(lowercase_path.starts_with("bin/").then(|| path.clone()));
        if config_paths.contains(&lowercase_path) {
            let text = read_text(blob).unwrap_or_default();
            match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
                Ok(value) => collect_programs(&value, None, &mut programs),
                // Claude Code's parser may accept text that `serde_json` rejects.
                Err(_) => commands.push(path.clone()),
            }
        }
    }
    let prompts = directory.prompt_paths.iter().filter_map(|path| directory.files.get(path));
    for text in prompts.filter_map(read_text) {
        commands.extend(defaults.list_added_commands(&text));
        if let Ok(markdown) = Markdown::parse(Default::default(), text, YamlMode::Lenient) {
            collect_programs(&markdown.front_matter.value["hooks"], None, &mut programs);
        }
    }
    programs.extend(commands.into_iter().map(|command| PluginProgram { event: None, command }));
    programs
}

/// Collects the programs in `value`, at any depth. `event` is the enclosing hook event.
fn collect_programs(value: &Value, event: Option<&str>, programs: &mut BTreeSet<PluginProgram>) {
    match value {
        Value::Array(items) => {
            items.iter().for_each(|item| collect_programs(item, event, programs))
        }
        Value::Object(members) => {
            for target in EXECUTING_KEYS.iter().filter_map(|key| members.get(*key)) {
                let arguments = members.get("args").and_then(Value::as_array).into_iter().flatten();
                let words: Vec<_> = ([target].into_iter().chain(arguments))
                    .map(|word| word.as_str().map_or_else(|| word.to_string(), Into::into))
                    .collect();
                programs.insert(PluginProgram {
                    event: event.map(Into::into),
                    command: words.join(" "),
                });
            }
            for (key, member) in members {
                let is_event = key.starts_with(char::is_uppercase) && member.is_array();
                collect_programs(member, event.or(is_event.then_some(key.as_str())), programs);
            }
        }
        _ => {}
    }
}
