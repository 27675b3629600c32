//! Converts hooks and permission rules to the format of Claude Code's settings.

use package::secret::scan_shell_text;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Converted, ImportedBody};
use crate::{Layout, hook_adapter::Matcher};

const SECRET_MESSAGE: &str = "it appears to contain a secret";

/// A hook group with only the fields that a package supports.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    matcher: Option<String>,
    hooks: Vec<Hook>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Hook {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(alias = "bash")]
    command: String,
    #[serde(alias = "timeoutSec")]
    timeout: Option<u64>,
    #[serde(rename = "if")]
    condition: Option<String>,
    #[serde(rename = "async")]
    is_async: Option<bool>,
    #[serde(rename = "statusMessage")]
    status_message: Option<String>,
    /// Gemini's label for the hook, which has no effect.
    #[serde(rename = "name")]
    _name: Option<String>,
}

/// Iterates over the items of each list in `map`, paired with the list's key.
pub(super) fn list_items(map: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let lists = map.as_object().into_iter().flatten();
    lists.flat_map(|(key, list)| {
        list.as_array().into_iter().flatten().map(|item| (key.as_str(), item))
    })
}

/// Converts one `item` of a harness's hook list for `event`.
pub(super) fn convert_hooks(
    event: &str,
    item: &Value,
    layout: &Layout,
) -> Result<Converted, String> {
    let dialect = &layout.dialect.hook;
    let claude_event = match dialect.events.iter().find(|(_, native)| native == event) {
        Some((claude, _)) => claude,
        None if dialect.events.is_empty() => event,
        None => return Err(format!("Claude Code has no event like `{event}`")),
    };
    let create_unsupported_error =
        || format!("a `{event}` hook is not a command, or has an unknown field");
    let group = Group::deserialize(item)
        .or_else(|_| Hook::deserialize(item).map(|hook| Group { matcher: None, hooks: vec![hook] }))
        .map_err(|_| create_unsupported_error())?;
    let mut hooks = Vec::new();
    for Hook { kind, command, timeout, condition, is_async, status_message, .. } in group.hooks {
        if kind.is_some_and(|kind| kind != "command") {
            return Err(create_unsupported_error());
        }
        if !scan_shell_text(&command).is_empty() {
            return Err(SECRET_MESSAGE.into());
        }
        let command = command.replace("GEMINI_PROJECT_DIR", "CLAUDE_PROJECT_DIR");
        let mut hook = json!({"type": "command", "command": command});
        if let Some(timeout) = timeout {
            hook["timeout"] = timeout.div_ceil(if dialect.milliseconds { 1000 } else { 1 }).into();
        }
        let options = [
            ("if", json!(condition)),
            ("async", json!(is_async)),
            ("statusMessage", json!(status_message)),
        ];
        for (key, value) in options.into_iter().filter(|(_, value)| !value.is_null()) {
            hook[key] = value;
        }
        hooks.push(hook);
    }
    let group = match group.matcher.filter(|matcher| !Matcher::matches_all(matcher)) {
        Some(native) => {
            json!({"matcher": translate_matcher(&native, claude_event, layout)?, "hooks": hooks})
        }
        None => json!({"hooks": hooks}),
    };
    let fingerprint = format!("{claude_event}{group}");
    // The native event name marks the hook's dialect, so that its script gets the input it expects.
    let body = if event == claude_event {
        ImportedBody::Hooks(claude_event.into(), group)
    } else {
        ImportedBody::Hooks(event.into(), item.clone())
    };
    Ok(Converted::new(body, fingerprint))
}

fn translate_matcher(native_matcher: &str, event: &str, layout: &Layout) -> Result<String, String> {
    let names = &layout.dialect.tools;
    if names.builtin.is_empty() || !event.ends_with("ToolUse") {
        return Ok(native_matcher.into());
    }
    let mut claude_names = Vec::new();
    for name in native_matcher.trim_matches(['^', '(', ')', '$']).split('|') {
        let translated_names = names.to_claude_names(name);
        if translated_names.is_empty() {
            return Err(format!("Claude Code has no tools that match `{native_matcher}`"));
        }
        claude_names.extend(translated_names);
    }
    claude_names.dedup();
    Ok(claude_names.join("|"))
}

/// Converts one `rule` of the permission list `list`.
pub(super) fn convert_rule(list: &str, rule: &Value) -> Result<Converted, String> {
    if !scan_shell_text(rule.as_str().ok_or("a permission rule is not a string")?).is_empty() {
        return Err(SECRET_MESSAGE.into());
    }
    Ok(Converted::new(ImportedBody::Rule(list.into(), rule.clone()), format!("{list}{rule}")))
}
