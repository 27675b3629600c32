//! Records output for snapshots, with machine-dependent values replaced by placeholders.

use std::{fmt::Write, process::Command};

use providerctl_tests::{CommandOutput, TestEnv};
use serde_json::Value;

/// Members whose values are prose, or depend on the time, the build or the platform.
const REDACTED_MEMBERS: [&str; 16] = [
    "arch",
    "build",
    "expires_at",
    "failure",
    "fixes",
    "hints",
    "message",
    "operation_id",
    "pid",
    "provider_version",
    "restriction",
    "script",
    "size",
    "stays",
    "supported_arch",
    "time",
];

/// Regular expressions for volatile text, each with its replacement.
const FILTERS: [(&str, &str); 5] = [
    (r"ed25519:[A-Za-z0-9+/=_-]{40,}", "[key]"),
    (r"\b[0-9a-f]{64}\b", "[digest]"),
    (r"\b[0-9a-f]{24}\b", "[id]"),
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?Z?)?", "[time]"),
    (r"\b(in )\d+(\.\d+)? ?m?s\b", "${1}[duration]"),
];

/// Maximum length of a JSON value that is printed on one line.
const MAX_INLINE_WIDTH: usize = 110;

/// The JSON documents and the human-readable output of one scenario.
pub(super) struct Transcript<'a> {
    env: &'a TestEnv,
    json: String,
    text: String,
    placeholders: Vec<(String, &'static str)>,
}

impl<'a> Transcript<'a> {
    pub(super) fn new(env: &'a TestEnv) -> Self {
        let placeholders = vec![(env.root().display().to_string(), "[root]")];
        Self { env, json: String::new(), text: String::new(), placeholders }
    }

    /// Replaces `value` with `placeholder` in the snapshots.
    pub(super) fn redact(&mut self, value: impl Into<String>, placeholder: &'static str) {
        self.placeholders.push((value.into(), placeholder));
    }

    /// Runs `args` with `--json`, and records and returns the document.
    pub(super) fn record_json(&mut self, args: &str) -> Value {
        self.record_command(args, &mut self.env.build_command(args))
    }

    /// Runs `command` with `--json`, records the document under `title`, and returns it.
    pub(super) fn record_command(&mut self, title: &str, command: &mut Command) -> Value {
        let output = CommandOutput::capture(command.arg("--json"));
        let document = output.parse_json();
        self.record_value(&format_title(title, &output), document.clone());
        document
    }

    /// Records a JSON `value` under `title`.
    pub(super) fn record_value(&mut self, title: &str, mut value: Value) {
        redact_members(&mut value);
        let value = self.replace_placeholders(&value.to_string()).parse().unwrap();
        writeln!(self.json, "{title}\n{}\n", format_json(&value, "")).unwrap();
    }

    /// Runs `args`, and records both streams.
    pub(super) fn record_text(&mut self, args: &str) {
        let output = self.env.run(args);
        writeln!(self.text, "{}\n{}", format_title(args, &output), output.stdout).unwrap();
        if !output.stderr.is_empty() {
            writeln!(self.text, "[stderr]\n{}", output.stderr).unwrap();
        }
    }

    /// Records the text and JSON output of `args`, which runs twice and so must change nothing.
    pub(super) fn record_text_and_json(&mut self, args: &str) {
        self.record_text(args);
        self.record_json(args);
    }

    /// Compares the recorded output with the snapshots `{name}_json` and `{name}_text`.
    pub(super) fn assert_snapshots(&self, name: &str) {
        let mut settings = insta::Settings::clone_current();
        settings.set_filters(FILTERS);
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        let _guard = settings.bind_to_scope();
        for (suffix, content) in [("json", &self.json), ("text", &self.text)] {
            if !content.is_empty() {
                let content = self.replace_placeholders(content);
                insta::assert_snapshot!(format!("{name}_{suffix}"), content);
            }
        }
    }

    fn replace_placeholders(&self, text: &str) -> String {
        let placeholders = self.placeholders.iter();
        placeholders.fold(text.to_owned(), |text, (value, name)| text.replace(value, name))
    }
}

fn format_title(args: &str, output: &CommandOutput) -> String {
    format!("$ {args}  # exit {}", output.code.unwrap())
}

/// Replaces the value of each of [`REDACTED_MEMBERS`] with the name of its type.
fn redact_members(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(redact_members),
        Value::Object(members) => {
            for (name, member) in members {
                let is_redacted = REDACTED_MEMBERS.contains(&name.as_str());
                match member {
                    Value::String(_) if is_redacted => *member = "[string]".into(),
                    Value::Number(_) if is_redacted => *member = "[number]".into(),
                    Value::Array(_) if is_redacted => *member = "[array]".into(),
                    _ => redact_members(member),
                }
            }
        }
        _ => {}
    }
}

fn format_json(value: &Value, indent: &str) -> String {
    let (inline_text, inner_indent) = (value.to_string(), format!("{indent}  "));
    let (open, lines, close): (_, Vec<_>, _) = match value {
        _ if inline_text.len() <= MAX_INLINE_WIDTH => return inline_text,
        Value::Array(items) => {
            ('[', items.iter().map(|item| format_json(item, &inner_indent)).collect(), ']')
        }
        Value::Object(members) => {
            let lines = members
                .iter()
                .map(|(name, item)| format!("\"{name}\": {}", format_json(item, &inner_indent)));
            ('{', lines.collect(), '}')
        }
        _ => return inline_text,
    };
    format!("{open}\n{inner_indent}{}\n{indent}{close}", lines.join(&format!(",\n{inner_indent}")))
}
