//! Reads hooks in the schema that Claude Code and most other harnesses share.

mod script;

use diagnostics::{Diagnostic, Severity};
pub(crate) use script::anchor_scripts;
use serde_json::Value;

use crate::{Hook, HookOrigin, Name, syntax::Node};

/// The handler keys that have a field of their own in [`Hook`].
const MODELED_KEYS: [&str; 10] =
    ["type", "command", "bash", "args", "env", "timeout", "timeoutSec", "matcher", "if", "async"];

/// The events that only Gemini has.
const GEMINI_EVENTS: [&str; 8] = [
    "BeforeTool",
    "AfterTool",
    "BeforeAgent",
    "AfterAgent",
    "BeforeModel",
    "AfterModel",
    "BeforeToolSelection",
    "PreCompress",
];

/// The events that have the same name in Gemini and Claude Code.
const COMMON_EVENTS: [&str; 3] = ["SessionStart", "SessionEnd", "Notification"];

/// Reads the hooks in `node`: a map by event, at the top level or under `hooks`.
pub(crate) fn read(node: Node<'_>, remarks: &mut Vec<Diagnostic>) -> Result<Vec<Hook>, Diagnostic> {
    let mut hooks = Vec::new();
    let mut events = node.get("hooks").unwrap_or(node).entries()?;
    events.retain(|entry| !["description", "$schema", "version"].contains(&entry.key));
    // Only Claude Code runs a plugin's modules.
    remarks.extend(
        events.extract_if(.., |entry| entry.key == "modules").map(Node::to_unsupported_remark),
    );
    let mut specific_events = events.iter().filter(|event| !COMMON_EVENTS.contains(&event.key));
    let is_gemini_file = specific_events.clone().next().is_some()
        && specific_events.all(|event| GEMINI_EVENTS.contains(&event.key));
    for event in events {
        for group in event.items()? {
            let matcher = group.get("matcher").map(Node::as_str).transpose()?;
            let matcher = matcher.filter(|matcher| !matches!(*matcher, "" | "*"));
            let handlers = group.get("hooks").map_or_else(|| Ok(vec![group]), Node::items)?;
            for handler in handlers {
                let harness = detect_harness(event.key, handler, is_gemini_file);
                hooks.extend(read_hook(event.key, harness, matcher, handler, remarks)?);
            }
        }
    }
    Ok(hooks)
}

/// Returns the harness that `handler` was written for, or `None` for Claude Code.
fn detect_harness(event: &str, handler: Node<'_>, is_gemini_file: bool) -> Option<&'static str> {
    if event.starts_with(char::is_lowercase) {
        let is_copilot = ["bash", "timeoutSec"].iter().any(|key| handler.get(key).is_some())
            || ["userPromptSubmitted", "agentStop", "errorOccurred"].contains(&event);
        return Some(if is_copilot { "copilot" } else { "cursor" });
    }
    let uses_extension_path =
        handler.get_str("command").is_some_and(|command| command.contains("${extensionPath}"));
    // `import` writes the events that both harnesses have with timeouts in seconds.
    let timeout = handler.get("timeout").and_then(|timeout| timeout.value.as_f64());
    let is_gemini_file = is_gemini_file && timeout.is_none_or(|timeout| timeout >= 1000.0);
    let is_gemini = GEMINI_EVENTS.contains(&event)
        || COMMON_EVENTS.contains(&event) && (is_gemini_file || uses_extension_path);
    is_gemini.then_some("gemini")
}

fn read_hook(
    event: &str,
    harness: Option<&str>,
    matcher: Option<&str>,
    node: Node<'_>,
    remarks: &mut Vec<Diagnostic>,
) -> Result<Option<Hook>, Diagnostic> {
    if let Some(kind) = node.get_str("type").filter(|kind| *kind != "command") {
        let message = format!("a `{event}` hook of type `{kind}` is not supported");
        remarks.push(node.create_diagnostic(Severity::Unsupported, message));
        return Ok(None);
    }
    let units_per_second = if harness == Some("gemini") { 1000 } else { 1 };
    let timeout = node.get("timeout").or(node.get("timeoutSec")).map(parse_timeout).transpose()?;
    let fields = node.entries()?.into_iter().filter(|field| !MODELED_KEYS.contains(&field.key));
    let harness = harness.and_then(|harness| Name::new(harness).ok());
    Ok(Some(Hook {
        event: normalize_event(event),
        matcher: matcher.map(str::to_owned),
        command: read_command(node, harness.is_none())?,
        timeout: timeout.map(|timeout| timeout.div_ceil(units_per_second)),
        condition: node.get("if").map(Node::as_str).transpose()?.map(str::to_owned),
        is_async: node.get("async").map(Node::parse::<bool>).transpose()?.unwrap_or(false),
        origin: harness.map(|harness| HookOrigin { harness, event: event.to_owned() }),
        fields: fields.map(|field| (field.key.to_owned(), field.value.to_string())).collect(),
    }))
}

/// Reads the command with its `args` and `env` as one shell text, which the user then approves.
fn read_command(node: Node<'_>, has_claude_event: bool) -> Result<String, Diagnostic> {
    let program = node.get("bash").map_or_else(|| node.require("command"), Ok)?.as_str()?;
    // Claude Code ignores `env`, so in its plugins the key is intended for another program.
    let is_claude_hook = has_claude_event && program.contains("CLAUDE_PLUGIN_ROOT");
    let env = node.get("env").filter(|_| !is_claude_hook);
    let variables = env.map(Node::entries).transpose()?.unwrap_or_default();
    let variables = variables.iter().map(|variable| (variable.key, variable.value));
    let arguments = node.get("args").map(Node::to_strs).transpose()?;
    Ok(Hook::format_command(program, arguments, variables))
}

impl Hook {
    /// Formats a handler's `program`, its `args` and its `env` as one shell text.
    pub fn format_command<'a>(
        program: &str,
        arguments: Option<Vec<&str>>,
        variables: impl Iterator<Item = (&'a str, &'a Value)>,
    ) -> String {
        let mut command = String::new();
        for (name, value) in variables {
            let assignment = format!("{name}={}", super::to_text(value));
            command.push_str(&format!("export {}; ", quote_argument(&assignment)));
        }
        match arguments {
            Some(arguments) => {
                let words: Vec<_> =
                    [program].into_iter().chain(arguments).map(quote_argument).collect();
                command.push_str(&words.join(" "));
            }
            None => command.push_str(program),
        }
        // Gemini substitutes these two variables, which are unset in a shell.
        command.replace("${/}", "/").replace("${workspacePath}", "${CLAUDE_PROJECT_DIR}")
    }
}

/// Quotes `text` as one shell word, in which only the harness's path variables expand.
pub(crate) fn quote_argument(text: &str) -> String {
    let word = format!("'{}'", text.replace('\'', r"'\''"));
    word.replace("${CLAUDE_PROJECT_DIR}", r#"'"${CLAUDE_PROJECT_DIR}"'"#)
}

/// Parses a duration, which may be quoted, and rounds it up.
fn parse_timeout(node: Node<'_>) -> Result<u32, Diagnostic> {
    let duration = node.value.as_f64().or_else(|| node.value.as_str()?.trim().parse().ok());
    match duration.filter(|duration| duration.is_finite() && *duration >= 0.0) {
        Some(duration) => Ok(duration.ceil() as u32),
        None => Err(node.error(format!(
            "expected a non-negative number in `{}`, found {}",
            node.key, node.value
        ))),
    }
}

/// Maps a Copilot event name to Claude Code's. Other names are unchanged.
fn normalize_event(event: &str) -> String {
    let neutral_name = match event {
        "sessionStart" => "SessionStart",
        "sessionEnd" => "SessionEnd",
        "preToolUse" => "PreToolUse",
        "postToolUse" => "PostToolUse",
        "userPromptSubmitted" => "UserPromptSubmit",
        "agentStop" => "Stop",
        other => other,
    };
    neutral_name.to_owned()
}

/// Collects every `command` in `hooks`, at any depth.
pub(super) fn collect_commands(hooks: &Value) -> Vec<String> {
    match hooks {
        Value::Array(items) => items.iter().flat_map(collect_commands).collect(),
        Value::Object(members) => match members.get("command").or(members.get("url")) {
            Some(command) => vec![super::to_text(command)],
            None => members.values().flat_map(collect_commands).collect(),
        },
        _ => Vec::new(),
    }
}
