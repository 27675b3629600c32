//! Reads values for Claude Code's `settings.json`.

use diagnostics::Diagnostic;
use serde_json::Value;

use crate::{Setting, syntax::Node};

/// Keys of the objects to which other packages and the user also add members.
const SHARED_KEYS: &[&str] = &["permissions", "env", "enabledPlugins", "extraKnownMarketplaces"];

/// Reads the settings in `node`, except for hooks.
pub(crate) fn read(node: Node<'_>) -> Result<Vec<Setting>, Diagnostic> {
    let mut settings = Vec::new();
    for member in
        node.entries()?.into_iter().filter(|entry| !["hooks", "$schema"].contains(&entry.key))
    {
        if SHARED_KEYS.contains(&member.key) {
            for inner in member.entries()? {
                add_setting(&mut settings, &[member.key, inner.key], inner.value);
            }
        } else {
            add_setting(&mut settings, &[member.key], member.value);
        }
    }
    Ok(settings)
}

fn add_setting(settings: &mut Vec<Setting>, key: &[&str], value: &Value) {
    let key: Vec<_> = key.iter().map(|&part| part.to_owned()).collect();
    let new_setting =
        |value: &Value, item| Setting { key: key.clone(), value: value.to_string(), item };
    match value {
        Value::Array(items) => settings.extend(items.iter().map(|item| new_setting(item, true))),
        other => settings.push(new_setting(other, false)),
    }
}
