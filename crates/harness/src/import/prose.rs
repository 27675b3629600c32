//! Converts agents, commands and instructions of any dialect to Claude Code's format.

use std::path::Path;

use package::{FrontMatterDocument, Kind, Tool};
use serde_json::{Map, Value};

use super::{Converted, ImportedBody, markup};
use crate::{AgentFormat, CommandFormat, Layout, ToolNames, render::document::Fields};

/// Front matter keys that execute programs. They may contain secrets, and are not imported.
const EXECUTABLE_KEYS: [&str; 3] = ["hooks", "mcpServers", "permissionMode"];
const RULE_SCOPE_KEYS: [&str; 3] = ["paths", "applyTo", "globs"];

/// Parses a component file. Returns `name`, or the name that the file declares, and the result.
pub(super) fn parse_component(
    kind: Kind,
    name: String,
    bytes: &[u8],
    layout: &Layout,
) -> (String, Result<Converted, String>) {
    let document = match (kind, layout.dialect.agent.format, layout.dialect.command.format) {
        (Kind::Agent, AgentFormat::Toml, _) => parse_toml_document(bytes, "developer_instructions"),
        (Kind::Agent, AgentFormat::Profile, _) => parse_toml_document(bytes, "instructions"),
        (Kind::Command, _, CommandFormat::Toml) => parse_toml_document(bytes, "prompt"),
        _ => FrontMatterDocument::parse(Path::new(&name), bytes).map_err(|error| error.message),
    };
    match (kind, document) {
        (_, Err(reason)) => (name, Err(reason)),
        (Kind::Agent, Ok(document)) => {
            // Copilot's `name` may be a title.
            let declared_name = document
                .fields
                .get("name")
                .and_then(Value::as_str)
                .filter(|name| !name.contains(' '));
            let name = declared_name.map_or(name, str::to_owned);
            let converted_agent = convert_agent(&name, document, layout);
            (name, converted_agent)
        }
        (Kind::Command, Ok(document)) => (name, convert_command(document, layout)),
        (_, Ok(document)) => (name, convert_rule(document)),
    }
}

/// Converts the user's text of an instruction file, unless it only imports the shared file.
pub(super) fn convert_user_text(text: &str) -> Option<Converted> {
    let is_import = |line: &&str| matches!(line.trim(), "@AGENTS.md" | "@./AGENTS.md");
    let text = text.lines().filter(|line| !is_import(line)).collect::<Vec<_>>().join("\n");
    let converted_document =
        build_markdown(Map::new(), &text, "").ok().filter(|_| !text.trim().is_empty())?;
    Some(Converted {
        keep_reason: Some("a hand-written instruction file is never rewritten".into()),
        ..converted_document
    })
}

/// Converts the agent or command `entry` of OpenCode's config file.
pub(super) fn convert_inline_entry(
    kind: Kind,
    name: &str,
    entry: Value,
    layout: &Layout,
) -> Result<Converted, String> {
    let body_key = if kind == Kind::Agent { "prompt" } else { "template" };
    let Value::Object(mut fields) = entry else { return Err("the entry is not an object".into()) };
    let Some(Value::String(body)) = fields.shift_remove(body_key) else {
        return Err(format!("the entry has no string `{body_key}`"));
    };
    if body.contains("{file:") || body.contains("{env:") {
        return Err(format!("its `{body_key}` has a `{{file:…}}` or `{{env:…}}` substitution"));
    }
    let document = FrontMatterDocument { fields, body };
    let converted = match kind {
        Kind::Agent => convert_agent(name, document, layout)?,
        _ => convert_command(document, layout)?,
    };
    // An entry may override a built-in agent or command, which an installed file would not.
    let keep_reason = Some("it is defined inside the harness's config file".into());
    Ok(Converted { keep_reason, ..converted })
}

fn parse_toml_document(bytes: &[u8], body_key: &str) -> Result<FrontMatterDocument, String> {
    let mut fields: Map<String, Value> = toml_edit::de::from_slice(bytes)
        .map_err(|error| format!("invalid TOML: {}", error.message()))?;
    match fields.shift_remove(body_key) {
        Some(Value::String(body)) => {
            Ok(FrontMatterDocument { fields, body: body.replace("\r\n", "\n") })
        }
        _ => Err(format!("missing key `{body_key}`")),
    }
}

/// Builds a Markdown component whose fingerprint covers `body` and `fingerprint_suffix`.
fn build_markdown(
    fields: Map<String, Value>,
    body: &str,
    fingerprint_suffix: &str,
) -> Result<Converted, String> {
    let text = Fields::from(fields).to_markdown(body).map_err(|skip| skip.message)?;
    Ok(Converted::new(ImportedBody::Markdown(text), [body.trim(), fingerprint_suffix].join("\0")))
}

/// Removes the entries of `fields` that fail `is_kept`, and returns their keys.
fn drop_fields(fields: &mut Map<String, Value>, is_kept: impl Fn(&str) -> bool) -> Vec<String> {
    let dropped_keys = fields.keys().filter(|key| !is_kept(key)).cloned().collect();
    fields.retain(|key, _| is_kept(key));
    dropped_keys
}

fn convert_agent(
    name: &str,
    FrontMatterDocument { mut fields, body }: FrontMatterDocument,
    layout: &Layout,
) -> Result<Converted, String> {
    let format = layout.dialect.agent.format;
    let mut dropped_keys = Vec::new();
    if format == AgentFormat::Claude {
        let is_plan_mode = fields.get("permissionMode").is_some_and(|mode| mode == "plan");
        dropped_keys = drop_fields(&mut fields, |key| {
            !EXECUTABLE_KEYS.contains(&key) || (is_plan_mode && key == "permissionMode")
        });
    } else {
        let is_default = |key: &str, value: &Value| match key {
            "mode" | "agent_type" => value == "subagent",
            "kind" => value == "local",
            "model" => value == "inherit",
            _ => false,
        };
        fields.retain(|key, value| !is_default(key, value));
        if let Some(tools) = fields.shift_remove("enabled_tools") {
            fields.insert("tools".into(), tools);
        }
        let mut tools =
            ToolPermissions::extract(&mut fields, &layout.dialect.tools, &mut dropped_keys);
        if fields.get("sandbox_mode").is_some_and(|mode| mode == "read-only") {
            tools.allowed = Some(Tool::READ_ONLY_NAMES.map(str::to_owned).into());
        }
        dropped_keys.extend(drop_fields(&mut fields, |key| matches!(key, "name" | "description")));
        fields.extend(tools.allowed.map(|allowed| ("tools".to_owned(), allowed.into())));
        if !tools.denied.is_empty() {
            fields.insert("disallowedTools".into(), tools.denied.into());
        }
    }
    fields.shift_insert(0, "name".into(), name.into());
    let capabilities = ["tools", "disallowedTools"].map(|key| fields.get(key).map(normalize_tools));
    Ok(build_markdown(fields, &body, &format!("{capabilities:?}"))?
        .with_dropped_keys(&dropped_keys))
}

/// An agent's tools under Claude Code's names.
#[derive(Default)]
struct ToolPermissions {
    allowed: Option<Vec<String>>,
    denied: Vec<String>,
}

impl ToolPermissions {
    /// Removes a tool list, or a map from tools to permissions, from `fields` and parses it.
    fn extract(
        fields: &mut Map<String, Value>,
        names: &ToolNames,
        dropped_keys: &mut Vec<String>,
    ) -> Self {
        let mut tools = Self::default();
        for key in ["tools", "permission"] {
            let permissions: Vec<_> = match fields.shift_remove(key) {
                None => continue,
                Some(Value::Object(permissions)) => permissions.into_iter().collect(),
                Some(list) => {
                    let granted_tools =
                        split_names(&list).into_iter().map(|name| (name, true.into()));
                    std::iter::once(("*".to_owned(), false.into())).chain(granted_tools).collect()
                }
            };
            for (name, permission) in permissions {
                if !tools.add_permission(&name, &permission, names) {
                    dropped_keys.push(format!("{key}.{name}"));
                }
            }
        }
        tools
    }

    /// Adds `permission` for the tool `name`. Returns `true` if it is preserved exactly; an
    /// unsupported value counts as a denial.
    fn add_permission(&mut self, name: &str, permission: &Value, names: &ToolNames) -> bool {
        let is_allowed = *permission == true || permission == "allow";
        let is_supported = is_allowed || *permission == false || permission == "deny";
        if name == "*" {
            self.allowed = (!is_allowed).then(Vec::new);
            return is_supported;
        }
        let claude_names = names.to_claude_names(name);
        let is_known = !claude_names.is_empty();
        let list = match (is_allowed, &mut self.allowed) {
            (true, None) => return true,
            (true, Some(allowed)) => allowed,
            (false, _) => &mut self.denied,
        };
        let added_names: Vec<_> =
            claude_names.into_iter().filter(|name| !list.contains(name)).collect();
        list.extend(added_names);
        is_supported && is_known
    }
}

/// Returns the names in a list or in a comma-separated string.
fn split_names(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(split_names).collect(),
        Value::String(text) => text.split(',').map(|name| name.trim().to_owned()).collect(),
        _ => Vec::new(),
    }
}

/// Normalizes `tools` to the coarsest granularity of any harness.
fn normalize_tools(tools: &Value) -> Vec<String> {
    let normalize_tool = |name: String| match name.as_str() {
        "Glob" => "Grep".into(),
        "Write" | "NotebookEdit" | "MultiEdit" => "Edit".into(),
        "WebSearch" => "WebFetch".into(),
        _ => name,
    };
    let mut names: Vec<_> = split_names(tools).into_iter().map(normalize_tool).collect();
    names.sort();
    names.dedup();
    names
}

fn convert_command(
    FrontMatterDocument { mut fields, body }: FrontMatterDocument,
    layout: &Layout,
) -> Result<Converted, String> {
    let dialect = &layout.dialect.command;
    let dropped_keys = drop_fields(&mut fields, |key| match dialect.format {
        CommandFormat::Claude => !EXECUTABLE_KEYS.contains(&key),
        _ => key == "description",
    });
    Ok(build_markdown(fields, &markup::to_claude_markup(&body, dialect.markup), "")?
        .with_dropped_keys(&dropped_keys))
}

fn convert_rule(
    FrontMatterDocument { mut fields, body }: FrontMatterDocument,
) -> Result<Converted, String> {
    let always_applies = fields.get("alwaysApply").is_none_or(|always| *always == true);
    fields.retain(|key, value| key != "trigger" || (*value != "always_on" && *value != "glob"));
    let mut dropped_keys = drop_fields(&mut fields, |key| RULE_SCOPE_KEYS.contains(&key));
    let is_conditional = !always_applies && fields.is_empty();
    dropped_keys.retain(|key| {
        key != "description" && key != "name" && (key != "alwaysApply" || is_conditional)
    });
    let scopes: Vec<_> =
        fields.values().flat_map(split_names).filter(|glob| glob != "**").collect();
    let mut converted =
        build_markdown(fields, &body, &scopes.join(","))?.with_dropped_keys(&dropped_keys);
    if body.split_whitespace().any(|word| word.starts_with('@') && word.contains('.')) {
        converted.keep_reason = Some("its imports are relative to its directory".into());
    }
    Ok(converted)
}
