//! Parses single components into values, independent of the package format.

pub(crate) mod agent;
pub(crate) mod codex_agent;
pub(crate) mod command;
mod gemini_command;
pub(crate) mod hook;
pub(crate) mod instruction;
mod invocation_policy;
mod native;
mod permission_rules;
pub(crate) mod prompt;
pub(crate) mod reference;
pub(crate) mod repair;
pub(crate) mod rule;
pub(crate) mod server;
mod server_options;
pub(crate) mod setting;
pub(crate) mod skill;
pub(crate) mod skill_links;
pub(crate) mod tool;

use std::mem;

use diagnostics::{Diagnostic, Position, Severity};
use serde_json::Value;

use crate::{
    Name,
    syntax::{Markdown, Node, YamlMode, hidden},
    tree::SourceDir,
};

/// Returns the file name of `path` without its extension and without Copilot's kind suffix.
pub(crate) fn get_stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    let extensions = [".md", ".toml", rule::EXTENSION];
    let name =
        extensions.iter().find_map(|extension| strip_suffix(name, extension)).unwrap_or(name);
    let kinds = [".agent", ".instructions", ".prompt", ".chatmode"];
    kinds.iter().find_map(|kind| strip_suffix(name, kind)).unwrap_or(name)
}

/// Strips `suffix` from `name`, ignoring ASCII case.
pub(crate) fn strip_suffix<'a>(name: &'a str, suffix: &str) -> Option<&'a str> {
    let (head, tail) = name.split_at_checked(name.len().checked_sub(suffix.len())?)?;
    tail.eq_ignore_ascii_case(suffix).then_some(head)
}

/// Reads the Markdown file `path`, and returns it with its text-level diagnostics.
pub(crate) fn read_markdown(
    files: &SourceDir,
    path: &str,
) -> Result<(Markdown, Vec<Diagnostic>), Diagnostic> {
    let mut markdown = files.read_markdown(path, YamlMode::Lenient)?;
    let mut remarks = mem::take(&mut markdown.repairs);
    remarks.extend(hidden::find(&markdown.text).map(|remark| remark.in_file(markdown.file())));
    Ok((markdown, remarks))
}

/// Reads the TOML file `path`, with a warning if it has hidden characters.
fn read_toml(files: &SourceDir, path: &str) -> Result<(Value, Vec<Diagnostic>), Diagnostic> {
    let text = files.read_text(path)?;
    let fields: Value =
        parse_toml(&text).map_err(|error| error.in_file(files.get_absolute_path(path)))?;
    // TOML's escapes can encode a hidden character, so the decoded values are checked.
    let warning = hidden::find(&text).or_else(|| hidden::find(&fields.to_string()));
    Ok((fields, Vec::from_iter(warning)))
}

/// Parses the TOML `text`.
pub(crate) fn parse_toml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, Diagnostic> {
    toml::from_str(text).map_err(|error| {
        let position = error.span().map(|span| Position::from_offset(text, span.start));
        Diagnostic::error(error.message().trim()).at(position)
    })
}

/// Trims leading blank lines and trailing whitespace from `body`.
pub(crate) fn trim_body(body: &str) -> &str {
    let start =
        body[..body.len() - body.trim_start().len()].rfind('\n').map_or(0, |index| index + 1);
    body[start..].trim_end()
}

/// Converts `text` to a name that every harness accepts. A change is reported at `node`.
fn slugify_name(
    text: &str,
    node: Node<'_>,
    remarks: &mut Vec<Diagnostic>,
) -> Result<Name, Diagnostic> {
    let unchanged_name = Name::new(text).ok().filter(|_| !text.contains(char::is_uppercase));
    let name = unchanged_name.or_else(|| Name::slugify(text)).ok_or_else(|| {
        node.error(format!("`{text}` cannot be converted to a valid name"))
            .hint("use letters, digits and `-`")
    })?;
    if name.as_str() != text {
        remarks.push(
            node.create_diagnostic(Severity::Repaired, format!("`{text}` is named `{name}`")),
        );
    }
    Ok(name)
}

/// Converts `value` back to its source text: YAML parses `[file]` as a list and `2` as a number.
fn to_text(value: &serde_json::Value) -> String {
    match value {
        serde_json::Value::String(text) => text.trim().to_owned(),
        serde_json::Value::Array(items) => {
            format!("[{}]", items.iter().map(to_text).collect::<Vec<_>>().join(", "))
        }
        serde_json::Value::Object(members) => {
            let pairs = members.iter().map(|(key, value)| format!("{key}: {}", to_text(value)));
            pairs.collect::<Vec<_>>().join(" ")
        }
        serde_json::Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// Returns the first line of prose in `body`, or else its heading, as a fallback description.
fn find_summary(body: &str) -> Option<&str> {
    let mut lines = body.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric));
    let prose = lines.clone().find(|line| line.starts_with(char::is_alphanumeric));
    let line = prose.or_else(|| lines.next())?.trim_start_matches(['#', ' ']);
    Some(&line[..line.floor_char_boundary(200)])
}
